import math


# EVOLVE-BLOCK-START
def priority(item, free):
    return 0
# EVOLVE-BLOCK-END
