"""Simulated landscapes for scoring the screen. No model is involved.

On a line, a candidate is its own score. The rest are classic search spaces with real crossover.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from random import Random
from typing import Any

from evosearch.plugins import Plugin, operator

Draw = Callable[[Random], Any]
Step = Callable[[Random, Any], Any]


@dataclass(frozen=True)
class Landscape:
    family: str
    start: Any
    generate: Draw
    mutate: Step
    recombine: Callable[[Random, Any, Any], Any]
    score: Callable[[Any], float] = float
    direction: str = "maximize"
    budget: int = 200
    noise: float = 0  # of a score; a second opinion has a third of it
    failures: float = 0


def line(family: str, generate: Draw, mutate: Step, start: float = 0, **more: Any) -> Landscape:
    better = min if more.get("direction") == "minimize" else max
    return Landscape(
        family, start, generate, mutate, lambda rng, *both: mutate(rng, better(both)), **more
    )


def independent(family: str, draw: Draw, **more: Any) -> Landscape:
    """A parent is no help."""
    return line(family, draw, lambda rng, x: draw(rng), **more)


def normal(mean: float, spread: float) -> Draw:
    return lambda rng: rng.gauss(mean, spread)


def levels(*values: float) -> Draw:
    return lambda rng: rng.choice(values)


def steps(chance: float, gain: float, harm: float, top: float = math.inf) -> Step:
    """Gains of exponential size. Of the other children, a third change nothing."""

    def mutate(rng: Random, x: float) -> float:
        if rng.random() < chance:
            return min(x + gain * rng.expovariate(1), top)
        return x if rng.random() < 1 / 3 else x - harm * rng.expovariate(1)

    return mutate


def closing(chance: float, rate: float, limit: float) -> Step:
    """A good step closes a share of the gap to the limit, and a bad one widens it."""

    def mutate(rng: Random, x: float) -> float:
        return limit + (x - limit) * (
            1 + rng.random() * (-2 * rate if rng.random() < chance else 1)
        )

    return mutate


def vectors(
    family: str, size: int, gene: Draw, change: Step, score: Callable[[Any], float], **more: Any
) -> Landscape:
    def generate(rng: Random) -> list[Any]:
        return [gene(rng) for _ in range(size)]

    def mutate(rng: Random, genes: list[Any]) -> list[Any]:
        for locus in rng.sample(range(size), rng.randint(1, 2)):
            genes[locus] = change(rng, genes[locus])
        return genes

    def recombine(rng: Random, *both: list[Any]) -> list[Any]:
        return [rng.choice(pair) for pair in zip(*both, strict=True)]

    return Landscape(family, generate(Random(1)), generate, mutate, recombine, score, **more)


def bits(family: str, size: int, score: Callable[[Any], float], **more: Any) -> Landscape:
    return vectors(family, size, levels(0, 1), lambda rng, bit: 1 - bit, score, **more)


def reals(size: int, cost: Callable[[float], float], **more: Any) -> Landscape:
    def total(genes: Sequence[float]) -> float:
        return sum(map(cost, genes))

    return vectors(
        "minimising", size, normal(0, 2), Random.gauss, total, direction="minimize", **more
    )


def nk(genes: list[int]) -> float:
    """Kauffman's rugged landscape, with K = 3."""
    return sum(Random(f"{n}{(genes * 2)[n : n + 4]}").random() for n in range(len(genes)))


def knapsack(genes: list[int]) -> float:
    weight = sum(bit * (3 + n * 7 % 11) for n, bit in enumerate(genes))
    return sum(bit * (2 + n * 5 % 13) for n, bit in enumerate(genes)) - 3 * max(weight - 100, 0)


def royal_road(genes: list[int]) -> float:
    return sum(all(genes[n : n + 4]) for n in range(0, len(genes), 4))


def tour(keys: list[float]) -> float:
    """Of cities visited in the order of their keys."""
    cities = [(n * 0.618 % 1, n * n * 0.414 % 1) for n in range(len(keys))]
    path = [city for _, city in sorted(zip(keys, cities, strict=True))]
    return sum(math.dist(*leg) for leg in pairwise([*path, path[0]]))


MINIMISE: dict[str, Any] = {"direction": "minimize"}
LANDSCAPES = {
    "one level": line("plateaus", levels(3, 7, 10, 10), steps(0, 0, 3)),
    "a scarce top level": independent("plateaus", levels(2, 4, 4, 6, 6, 6, 8, 10)),
    "a near ceiling": line("plateaus", normal(8, 0.5), steps(0.5, 1, 1, top=10)),
    "harmful mutation": line("plateaus", normal(10, 0.15), steps(0, 0, 1)),
    "an unbeatable start": line("plateaus", normal(-3, 0.5), steps(0, 0, 1)),
    "polishing": line("plateaus", normal(10, 0.05), steps(0.3, 0.005, 0.5)),
    "a quick approach": line("plateaus", normal(8, 0.4), closing(0.6, 0.4, 10), budget=500),
    "8 bits": bits("plateaus", 8, sum, budget=400),
    "a steady climb": line("climbs", normal(10, 0.1), steps(0.9, 0.05, 0.05)),
    "a slow climb": line("climbs", normal(10, 0.05), steps(0.3, 0.04, 0.3), budget=1000),
    "a random walk": line("climbs", normal(10, 0.1), lambda rng, x: rng.gauss(x, 0.3)),
    "a far ceiling": line("climbs", normal(3, 0.5), steps(0.25, 0.6, 1, top=10)),
    "a slow approach": line("climbs", normal(3, 0.5), closing(0.3, 0.08, 10), budget=120),
    "many failures": line("climbs", normal(2, 1), steps(0.3, 0.5, 1), failures=0.6),
    "OneMax": bits("climbs", 80, sum),
    "NK": bits("climbs", 32, nk),
    "knapsack": bits("climbs", 40, knapsack, budget=300),
    "frequent jumps": line("jumps", normal(10, 0.1), steps(0.2, 1.5, 0.5)),
    "rare jumps": line("jumps", normal(1, 0.3), steps(0.04, 1.5, 0.5)),
    "jumps from the start": line("jumps", normal(-2, 0.5), steps(0.03, 1, 0.5)),
    "a plateau, then jumps": line("jumps", levels(0, 0, 0.5, 1), steps(0.03, 1, 0.5)),
    "a heavy tail": independent("jumps", lambda rng: rng.paretovariate(1.5)),
    "an exponential tail": independent("jumps", lambda rng: rng.expovariate(1), budget=500),
    "royal road": bits("jumps", 32, royal_road, budget=400),
    "a narrow spread": independent("noise", normal(10, 0.1)),
    "a wide spread": independent("noise", normal(0, 1), budget=1000),
    "a uniform spread": independent("noise", lambda rng: rng.uniform(5, 10), budget=400),
    "a noisy plateau": line("noise", normal(10, 0.01), steps(0, 0, 0.5), noise=0.3),
    "a noisy climb": line("noise", normal(5, 0.3), steps(0.4, 0.4, 0.4), noise=0.3),
    "noisy OneMax": replace(bits("noise", 60, sum), noise=1.5),
    "a solved loss": line("minimising", normal(1.5, 0.2), closing(0.5, 0.3, 0), 20, **MINIMISE),
    "a falling loss": line("minimising", normal(9, 0.5), closing(0.3, 0.08, 0), 10, **MINIMISE),
    "a floor of 100": line("minimising", normal(104, 1), closing(0.4, 0.3, 100), 150, **MINIMISE),
    "a cost through zero": line(
        "minimising", normal(4, 0.5), closing(0.4, 0.01, -50), 6, **MINIMISE
    ),
    "sphere": reals(12, lambda x: x * x),
    "Rastrigin": reals(8, lambda x: x * x + 10 - 10 * math.cos(math.tau * x), budget=300),
    "a tour": vectors(
        "minimising", 20, Random.random, lambda rng, _: rng.random(), tour, **MINIMISE
    ),
}


class Simulated(Plugin):
    """A genome carries a tag, so that two can score alike and still differ, as programs do."""

    name: str

    @cached_property
    def landscape(self) -> Landscape:
        return LANDSCAPES[self.name]

    def starts(self) -> list[Any]:
        return [(self.landscape.start, 0)]

    def score(self, genome: Any) -> float | None:
        return self._observed(genome, self.landscape.noise)

    def validation_score(self, genome: Any) -> float | None:
        return self._observed(genome, self.landscape.noise / 3)

    @operator
    def generation(self, rng: Random) -> Any:
        return self._tagged(rng, self.landscape.generate(rng))

    @operator
    def mutation(self, rng: Random, parent: Any) -> Any:
        return self._tagged(rng, self.landscape.mutate(rng, parent[0]))

    @operator
    def recombination(self, rng: Random, one: Any, other: Any) -> Any:
        return self._tagged(rng, self.landscape.recombine(rng, one[0], other[0]))

    def _tagged(self, rng: Random, point: Any) -> Any:
        return None if rng.random() < self.landscape.failures else (point, rng.getrandbits(32))

    def _observed(self, genome: Any, noise: float) -> float:
        point, tag = genome
        return self.landscape.score(point) + (noise and Random(f"{tag}{noise}").gauss(0, noise))
