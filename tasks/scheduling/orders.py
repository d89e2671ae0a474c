"""The jobs. Candidates cannot read this file."""

import numpy as np

SEEDS = {"train": range(64), "test": range(100, 228)}
JOBS = 40


def jobs(seed: int) -> str:
    rng = np.random.default_rng(seed)
    durations, weights = rng.integers(1, 101, JOBS), rng.integers(1, 11, JOBS)
    due = (rng.uniform(0.2, 0.8, JOBS) * durations.sum()).astype(int)
    return " ".join(map(str, np.column_stack([durations, weights, due]).ravel()))
