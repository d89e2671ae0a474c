"""The cities. Candidates cannot read this file."""

import numpy as np

SEEDS = {"train": range(32), "test": range(100, 164)}


def cities(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).random((50, 2))
