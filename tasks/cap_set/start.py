import math


# EVOLVE-BLOCK-START
def priority(vector):
    return 0
# EVOLVE-BLOCK-END
