"""Instances drawn as Falkenauer's uniform ones (OR3) are. Candidates cannot read this file."""

import numpy as np

SEEDS = {"train": range(16), "test": range(100, 120)}


def instance(seed: int) -> dict[str, object]:
    items = np.random.default_rng(seed).integers(20, 100, 500, endpoint=True)
    return {"capacity": 150, "stream": items.tolist()}
