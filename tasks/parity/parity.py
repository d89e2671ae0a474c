"""Theorem 3 of arXiv 2606.12279: learning a hidden x takes a live pool of about n equations.

The equation a . x = b over GF(2) is the pair (a, b), with the bits of a in one integer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import xor
from random import Random

from pydantic import Field, PositiveInt

from evosearch.plugins import Candidate, Move, Plugin, Policy, operator

Equation = Sequence[int]


class Parity(Plugin):
    n: int = Field(gt=0, le=1024)
    islands: PositiveInt = 1  # an equation is drawn from one of so many blocks of coordinates

    @cached_property
    def x(self) -> int:
        return Random(f"hidden {self.seed}").getrandbits(self.n)

    def score(self, equation: Equation) -> float:
        return tuple(equation) == self.true_of(self.x)

    def behaviour(self, equation: Equation) -> list[int]:
        return [equation[0] >> bit & 1 for bit in range(self.n)]

    def true_of(self, a: int) -> Equation:
        return a, (a & self.x).bit_count() % 2

    @operator
    def generation(self, rng: Random) -> Equation:
        island = rng.randrange(self.islands)
        low, high = (self.n * edge // self.islands for edge in (island, island + 1))
        return self.true_of(rng.getrandbits(high - low) << low)

    @operator
    def xor(self, rng: Random, one: Equation, other: Equation) -> Equation:
        return one[0] ^ other[0], one[1] ^ other[1]

    @operator
    def sum(self, rng: Random, *equations: Equation) -> Equation:
        """Takes the unit equations (e_i, x_i) to (x, x . x)."""
        chosen = [a for a, b in equations if b]
        return reduce(xor, chosen, 0), len(chosen) % 2

    def policies(self, pool_size: int) -> dict[str, Policy]:
        return {"paper": Elimination(rank=min(self.n, pool_size))}


@dataclass(frozen=True)
class Elimination:
    """Collects independent equations, reduces them by Gauss-Jordan, and sums them."""

    rank: int

    def ask(self, pool: Sequence[Candidate], turn: int, rng: Random) -> Move:
        if len(pool) < self.rank:
            return "generation", []
        for row in pool:
            pivot = row.genome[0] & -row.genome[0]
            for other in pool:
                if other is not row and other.genome[0] & pivot:
                    return "xor", [other, row]
        return "sum", pool

    def keep(self, pool: Sequence[Candidate], turn: int, child: Candidate) -> Sequence[Candidate]:
        if child.query.operator == "generation":
            return [*pool, child] if independent([*pool, child]) else pool
        if child.query.operator == "xor":
            return [child if row.id == child.query.parents[0] else row for row in pool]
        return []  # if that sum was wrong, the pool was too small, and only luck can help


def independent(equations: Sequence[Candidate]) -> bool:
    basis: list[int] = []
    for equation in equations:
        basis.append(reduce(lambda a, row: min(a, a ^ row), basis, equation.genome[0]))
    return all(basis)
