"""Circles in the unit square, checked in exact arithmetic."""

from fractions import Fraction
from itertools import combinations
from types import ModuleType


def instances(split: str) -> list[int]:
    return [26] if split == "train" else []


def run(program: ModuleType, count: int) -> list[list[float]]:
    return [[float(value) for value in circle] for circle in program.pack()]


def score(count: int, output: list[list[float]]) -> float:
    if len(output) != count or any(len(circle) != 3 for circle in output):
        raise ValueError(f"pack() must return {count} circles, each (x, y, radius)")
    circles = [[Fraction(float(value)) for value in circle] for circle in output]
    for number, (x, y, radius) in enumerate(circles):
        if not 0 <= radius <= min(x, y, 1 - x, 1 - y):
            raise ValueError(f"circle {number} is not inside the square")
    for (i, (x, y, r)), (j, (u, v, s)) in combinations(enumerate(circles), 2):
        if (x - u) ** 2 + (y - v) ** 2 < (r + s) ** 2:
            raise ValueError(f"circles {i} and {j} overlap")
    return float(sum(radius for _, _, radius in circles))
