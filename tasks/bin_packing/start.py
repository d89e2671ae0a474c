import numpy as np


# EVOLVE-BLOCK-START
def priority(item, bins):
    return np.zeros(len(bins))
# EVOLVE-BLOCK-END
