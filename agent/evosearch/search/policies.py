"""Policies decide what to ask next.

A policy changes only in `tell`. Telling it a journal's candidates again therefore restores it,
which is all that resuming a run takes.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import cycle
from random import Random
from typing import NamedTuple, Protocol

from evosearch.search.allocator import Allocator
from evosearch.search.candidate import Candidate, Family, Query, fittest
from evosearch.search.operator import Operator
from evosearch.search.pool import Pool


class Move(NamedTuple):
    operator: Operator
    parents: Sequence[Candidate] = ()


class Policy(Protocol):
    name: str

    def ask(self, pending: Sequence[Query], rng: Random) -> Move | None:
        """The next move, or None to wait for one of this policy's `pending` queries."""

    def tell(self, candidate: Candidate) -> None: ...


class Sampling:
    """Independent draws from one generator."""

    def __init__(self, name: str, generator: Operator) -> None:
        self.name = name
        self._generator = generator

    def ask(self, pending: Sequence[Query], rng: Random) -> Move:
        return Move(self._generator)

    def tell(self, candidate: Candidate) -> None:
        """Sampling does not learn."""


class Rounds:
    """Applies `step` to a beam of candidates, `tries` times a round. Width 1 is greedy search."""

    def __init__(
        self, name: str, step: Operator, beam: Sequence[Candidate], width: int, tries: int
    ) -> None:
        self.name = name
        self._step = step
        self._beam = list(beam)
        self._width = width
        self._tries = tries
        self._children: list[Candidate] = []

    def ask(self, pending: Sequence[Query], rng: Random) -> Move | None:
        tried = len(self._children) + len(pending)
        if tried >= self._tries:
            return None
        return Move(self._step, [self._beam[tried % len(self._beam)]])

    def tell(self, candidate: Candidate) -> None:
        self._children.append(candidate)
        if len(self._children) == self._tries:
            self._beam = self._next_beam(self._children)
            self._children = []

    def _next_beam(self, children: list[Candidate]) -> list[Candidate]:
        raise NotImplementedError


class Refinement(Rounds):
    """Keeps the best of parents and children, and restarts from the next seed when it stalls."""

    PATIENCE = 6  # rounds without a gain

    def __init__(
        self, name: str, step: Operator, seeds: Sequence[Candidate], width: int, tries: int
    ) -> None:
        super().__init__(name, step, seeds[:width], width, tries)
        self._restarts = cycle([*seeds[width:], *seeds[:width]])
        self._stalled = 0

    def _next_beam(self, children: list[Candidate]) -> list[Candidate]:
        beam = fittest(self._beam + children, self._width)
        self._stalled = 0 if beam[0].utility > self._beam[0].utility else self._stalled + 1
        if self._stalled < self.PATIENCE:
            return beam
        self._stalled = 0
        return fittest([next(self._restarts) for _ in beam], self._width)


class Construction(Rounds):
    """Grows partial candidates by marginal gain, and starts over once they are whole."""

    def __init__(self, name: str, step: Operator, empty: Candidate, width: int, tries: int) -> None:
        super().__init__(name, step, [empty], width, tries)
        self._empty = empty

    def _next_beam(self, children: list[Candidate]) -> list[Candidate]:
        growing = (child for child in children if child.evaluation.partial)
        return fittest(growing, self._width) or [self._empty]


class Evolution:
    """The allocator picks an operator, and the live pool supplies its parents."""

    name = "evolution"

    def __init__(
        self,
        operators: Sequence[Operator],
        allocator: Allocator,
        pool: Pool,
        seeds: Iterable[Candidate],
    ) -> None:
        self._operators = operators
        self._allocator = allocator
        self._pool = pool
        self._told: Counter[Family] = Counter()
        for seed in seeds:
            pool.add(seed)

    def ask(self, pending: Sequence[Query], rng: Random) -> Move:
        possible = [op for op in self._operators if op.arity <= len(self._pool.members)]
        asked = self._told + Counter(query.family for query in pending)
        operator = self._allocator.choose(possible, asked, rng)
        return Move(operator, self._pool.select(operator.arity, rng))

    def tell(self, candidate: Candidate) -> None:
        self._told[candidate.query.family] += 1
        self._allocator.credit(candidate.query.operator, self._gain(candidate), candidate.cost)
        self._pool.add(candidate)

    def _gain(self, child: Candidate) -> float:
        """By rank, so that it means the same on any scale of scores."""
        members = self._pool.members
        if child.duplicate or not child.viable:
            return 0
        if not members or child.utility > members[0].utility:
            return 1
        rivals = [m for m in members if m.id in child.query.parents] + [members[len(members) // 2]]
        novel = all(m.evaluation.behaviour != child.evaluation.behaviour for m in members)
        return 0.25 if novel and all(child.utility > m.utility for m in rivals) else 0
