import math


# EVOLVE-BLOCK-START
def cost(distance, to_start, to_rest, left):
    return distance
# EVOLVE-BLOCK-END
