"""Theorem 2 of arXiv 2606.12279: a peak that takes generation, recombination and mutation."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from evosearch.plugins import Candidate, Move, Plugin, Policy, operator

Point = Sequence[float]


class ThreeOperators(Plugin):
    G: PositiveInt
    R: int = Field(gt=0, le=1000)
    M: PositiveInt
    # To starve the paper's policy: fewer of these than its 10G, R and M.
    allow: dict[Literal["generation", "recombination", "mutation"], NonNegativeInt] = Field({})

    def score(self, point: Point) -> float:
        (x, y), steepness = point, 16 * 2.0**self.R
        return 3 * 2 ** (-steepness * abs(x - 2**-self.R)) * max(0, 1 - abs(y - 0.5))

    def behaviour(self, point: Point) -> Point:
        return point

    @operator
    def generation(self, rng: Random) -> Point:
        return float(rng.random() < 1 / (2 * self.G)), 0.0

    @operator
    def mutation(self, rng: Random, point: Point) -> Point:
        return point[0], point[1] + 1 / (2 * self.M)

    @operator
    def recombination(self, rng: Random, one: Point, other: Point) -> Point:
        return (one[0] + other[0]) / 2, 0.0

    def policies(self, pool_size: int) -> dict[str, Policy]:
        needs = {"generation": 10 * self.G, "recombination": self.R, "mutation": self.M}
        return {"paper": Phases(**needs | self.allow)}


@dataclass
class Phases:
    """Finds both ends of the axis, halves the way to the origin, then climbs."""

    generation: int
    recombination: int
    mutation: int

    def ask(self, pool: Sequence[Candidate], turn: int, rng: Random) -> Move | None:
        if turn < self.generation or not pool:
            return "generation", []
        if turn < self.generation + self.recombination:
            return "recombination", [pool[0], pool[-1]]
        if turn < self.generation + self.recombination + self.mutation:
            return "mutation", [pool[-1]]
        return None

    def keep(self, pool: Sequence[Candidate], turn: int, child: Candidate) -> list[Candidate]:
        if turn < self.generation:
            points = sorted([*pool, child], key=lambda member: member.genome)
            return [points[0], points[-1]]
        return [*pool[:1], child]
