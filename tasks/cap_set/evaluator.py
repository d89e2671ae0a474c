"""A cap set, built greedily by priority as in FunSearch. A vector is named by its base-3 value."""

from itertools import product
from types import ModuleType

import numpy as np


def instances(split: str) -> list[int]:
    return [8] if split == "train" else []


def run(program: ModuleType, dimension: int) -> list[int]:
    space = list(product(range(3), repeat=dimension))
    priorities = np.array([float(program.priority(vector)) for vector in space])
    vectors, blocked = np.array(space), np.zeros(len(space), bool)
    chosen: list[int] = []
    for number in np.argsort(-priorities, kind="stable"):
        if not blocked[number]:
            blocked[_thirds(vectors[number], vectors[chosen])] = True
            chosen.append(int(number))
    return chosen


def score(dimension: int, chosen: list[int]) -> int:
    if any(type(n) is not int for n in chosen) or len(set(chosen)) < len(chosen):
        raise ValueError("the set must list distinct vectors")
    vectors = np.column_stack(np.unravel_index(chosen, [3] * dimension))
    for at, vector in enumerate(vectors):
        if not set(_thirds(vector, vectors[:at]).tolist()).isdisjoint(chosen):
            raise ValueError("three of the vectors sum to zero")
    return len(chosen)


def _thirds(vector: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The vectors that would sum to zero with this one and one of the others."""
    return np.ravel_multi_index((-(vector + others) % 3).T, [3] * len(vector))
