"""Total weighted tardiness, recomputed from the order that the C program printed."""

import numpy as np
from orders import SEEDS, jobs


def instances(split: str) -> list[str]:
    return [jobs(seed) for seed in SEEDS[split]]


def score(instance: str, output: str) -> int:
    table = np.array(instance.split(), int).reshape(-1, 3)
    order = list(map(int, output.split()))
    if sorted(order) != list(range(len(table))):
        raise ValueError("the order must hold every job once")
    durations, weights, due = table[order].T
    return int(weights @ np.maximum(durations.cumsum() - due, 0))
