"""An operator of arity k maps k parents to a child."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Protocol

from evosearch.search.candidate import Candidate, Query
from evosearch.search.pool import Pool


@dataclass(frozen=True, slots=True)
class Proposal:
    genome: Any = None
    error: str | None = None  # why there is no genome
    cost: float = 0  # in any unit that the problem's operators share
    excused: bool = False  # the cause of the error has been dealt with, so it should not recur


class Operator(Protocol):
    name: str
    arity: int

    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        """Those to apply it to next, or None if the pool has none that suit it."""
        return pool.select(self.arity, rng) if self.arity <= len(pool.members) else None

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal: ...
