"""An operator of arity k makes a child from k parents."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from evosearch.evolution.candidate import Candidate, Query
from evosearch.evolution.pool import Pool


@dataclass(frozen=True, slots=True)
class Proposal:
    genome: Any = None
    error: str | None = None  # why there is no genome
    cost: float = 0  # in any unit that the operators share
    excused: bool = False  # the cause of the error has been dealt with, so it should not recur


class Operator(ABC):
    name: str
    arity: int = 1
    in_search: bool = True  # whether the allocator can choose it
    in_screen: bool = True  # whether the screen's baselines can use it

    def parents(self, pool: Pool, rng: Random) -> Sequence[Candidate] | None:
        """Those to apply it to next, or None if the pool has none that suit it."""
        return pool.select(self.arity, rng) if self.arity <= len(pool.members) else None

    def retains(self, candidate: Candidate) -> bool:
        """Whether the pool should hold this one as a parent for it, though it cannot compete."""
        return False

    @abstractmethod
    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal: ...
