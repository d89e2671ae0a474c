"""The hidden formula. Candidates cannot read this file."""

import numpy as np

SEEDS = {"train": range(6), "test": range(100, 112)}
POINTS = 200


def experiment(seed: int) -> dict[str, object]:
    """Every experiment has the same three terms, with weights of its own, and a little noise."""
    rng = np.random.default_rng(seed)
    x, y, z = rng.uniform(0.2, 6, (3, POINTS))
    terms = np.array([(x - 3) * (y - 3), np.sin(2 * z), np.log(y)])
    weights = rng.uniform(0.5, 1.5, 3) / terms.std(axis=1)
    measured = weights @ terms + rng.normal(0, 0.05, POINTS)
    return {"variables": (x, y, z), "private": measured}
