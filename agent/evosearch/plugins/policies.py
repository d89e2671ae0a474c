"""Defines the policies that a plug-in can supply, and runs them within the pool's limit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

from evosearch.evolution import policies
from evosearch.evolution.candidate import Candidate, Query
from evosearch.evolution.operator import Operator

Move = tuple[str, Sequence[Candidate]]  # an operator's name, and its parents


class Policy(Protocol):
    """The paper's pool-based policy: the live pool and the turn, from 0, are all that it knows."""

    def ask(self, pool: Sequence[Candidate], turn: int, rng: Random) -> Move | None:
        """The next query, or None to stop."""

    def keep(self, pool: Sequence[Candidate], turn: int, child: Candidate) -> Sequence[Candidate]:
        """The next pool, chosen from this one and the child."""


@dataclass
class PoolBased:
    """Runs a plug-in's policy on the loop, one query at a time, and holds it to its pool."""

    name: str
    policy: Policy
    operators: Mapping[str, Operator]
    size: int
    members: tuple[Candidate, ...] = ()
    peak: int = 0
    _turn: int = 0

    def ask(self, pending: Sequence[Query], rng: Random) -> policies.Move | None:
        if pending or (move := self.policy.ask(self.members, self._turn, rng)) is None:
            return None
        name, parents = move
        if name not in self.operators:
            raise ValueError(f"{self.name} asked for {name!r}, which is not an operator")
        self._require_live(parents, self.members)
        return policies.Move(self.operators[name], parents)

    def tell(self, candidate: Candidate) -> None:
        if candidate.genome is not None:
            kept = tuple(self.policy.keep(self.members, self._turn, candidate))
            self._require_live(kept, [*self.members, candidate])
            self.hold(kept)
        self._turn += 1

    def hold(self, pool: Sequence[Candidate]) -> None:
        if len(pool) > self.size:
            raise ValueError(f"{self.name} kept {len(pool)}, and pool.size is {self.size}")
        self.members, self.peak = tuple(pool), max(self.peak, len(pool))

    def _require_live(self, used: Sequence[Candidate], live: Sequence[Candidate]) -> None:
        if not set(map(id, used)) <= set(map(id, live)):
            raise ValueError(f"{self.name} used something that is not in the live pool")
