"""A next-city rule for the travelling salesman, on 50 random cities in the unit square."""

from types import ModuleType

import numpy as np


def instances(split: str) -> list[np.ndarray]:
    from maps import SEEDS, cities  # private, so not imported where `run` runs

    return [cities(seed) for seed in SEEDS[split]]


def run(program: ModuleType, cities: np.ndarray) -> list[int]:
    distances = np.linalg.norm(cities[:, None] - cities, axis=2)
    between = distances.tolist()
    tour, unvisited = [0], list(range(1, len(cities)))
    while len(unvisited) > 1:
        to_rest = distances[np.ix_(unvisited, unvisited)].sum(axis=1) / (len(unvisited) - 1)
        left = len(unvisited) / len(cities)
        costs = [
            float(program.cost(between[tour[-1]][city], between[0][city], rest, left))
            for city, rest in zip(unvisited, to_rest.tolist(), strict=True)
        ]
        tour.append(unvisited.pop(int(np.argmin(costs))))
    return tour + unvisited


def score(cities: np.ndarray, tour: list[int]) -> float:
    if any(type(city) is not int for city in tour) or sorted(tour) != list(range(len(cities))):
        raise ValueError("a tour must visit every city once")
    stops = cities[tour]
    return float(np.linalg.norm(stops - np.roll(stops, 1, axis=0), axis=1).sum())
