import numpy as np


# EVOLVE-BLOCK-START
def terms(x, y, z):
    return [x, y, z]
# EVOLVE-BLOCK-END
