"""Theorem 1 of arXiv 2606.12279: how fast the best of n grows, for linear Gaussian operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from pydantic import NonNegativeFloat, PositiveFloat

from evosearch.plugins import Candidate, Move, Plugin, Policy, operator


class Gaussian(Plugin):
    mu: NonNegativeFloat
    sigma_m: PositiveFloat
    lambda_1: NonNegativeFloat
    lambda_2: NonNegativeFloat
    sigma_r: PositiveFloat

    def score(self, x: float) -> float:
        return x

    @operator
    def generation(self, rng: Random) -> float:
        return rng.gauss()

    @operator
    def mutation(self, rng: Random, x: float) -> float:
        return self.mu * x + self.sigma_m * rng.gauss()

    @operator
    def recombination(self, rng: Random, x: float, y: float) -> float:
        return self.lambda_1 * x + self.lambda_2 * y + self.sigma_r * rng.gauss()

    def policies(self, pool_size: int) -> dict[str, Policy]:
        alphas = {
            ("generation", 0): 1,
            ("mutation", 1): (1 - self.mu) / self.sigma_m,
            ("recombination", 2): (1 - self.lambda_1 - self.lambda_2) / self.sigma_r,
        }
        return {"paper": Climb(*min(alphas, key=alphas.__getitem__))}


@dataclass
class Climb:
    """What the proof's three policies share: the operator that attains alpha, over and over."""

    operator: str
    arity: int

    def ask(self, pool: Sequence[Candidate], turn: int, rng: Random) -> Move:
        if not pool or pool[0].genome <= 0:
            return "generation", []
        return self.operator, [pool[0]] * self.arity

    def keep(self, pool: Sequence[Candidate], turn: int, child: Candidate) -> list[Candidate]:
        return [max([*pool, child], key=lambda member: member.utility)]
