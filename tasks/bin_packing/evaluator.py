"""Online bin packing: each item is placed before the next is revealed."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np


def instances(split: str) -> list[dict[str, Any]]:
    from arrivals import SEEDS, instance  # private, so not imported where `run` runs

    return [instance(seed) for seed in SEEDS[split]]


def run(program: ModuleType, instance: dict[str, Any]) -> Callable[[int], int]:
    capacity = instance["capacity"]
    free = np.array([capacity])  # the last bin is always empty

    def place(item: int) -> int:
        nonlocal free
        fitting = np.flatnonzero(free >= item)
        spaces = free[fitting].tolist()
        priority = {space: float(program.priority(item, space)) for space in dict.fromkeys(spaces)}
        chosen = int(fitting[spaces.index(max(priority, key=priority.__getitem__))])
        free[chosen] -= item
        if chosen == len(free) - 1:
            free = np.append(free, capacity)
        return chosen

    return place


def score(instance: dict[str, Any], placements: list[int]) -> int:
    loads: dict[int, int] = {}
    for item, chosen in zip(instance["stream"], placements, strict=True):
        if type(chosen) is not int:
            raise ValueError("a bin is named by a whole number")
        loads[chosen] = loads.get(chosen, 0) + item
    if max(loads.values()) > instance["capacity"]:
        raise ValueError("a bin is over its capacity")
    return len(loads)
