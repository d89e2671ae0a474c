import math
import numpy as np


def with_radii(centres):
    """(x, y, radius) for each centre, each radius in turn as large as fits."""
    centres = np.clip(np.array(centres, dtype=float), 0, 1)
    apart = np.linalg.norm(centres[:, None] - centres, axis=2) + np.eye(len(centres)) * 9
    edge = np.minimum(centres, 1 - centres).min(axis=1)
    radii = np.minimum(edge, apart.min(axis=1) / 2)
    for i in range(len(centres)):
        radii[i] = min(edge[i], (apart[i] - radii).min())
    return np.column_stack([centres, np.maximum(radii - 1e-12, 0)]).tolist()


# EVOLVE-BLOCK-START
def pack():
    return with_radii([((i % 6 + 0.5) / 6, (i // 6 + 0.5) / 5) for i in range(26)])
# EVOLVE-BLOCK-END
