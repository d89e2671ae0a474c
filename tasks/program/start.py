import math


# EVOLVE-BLOCK-START
def minutes(distance, stops):
    return 2 * distance
# EVOLVE-BLOCK-END
