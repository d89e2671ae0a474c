"""Policies decide what to ask next.

A policy changes only in `tell`. Telling it a journal's candidates again therefore restores it,
which is all that resuming a run takes.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from random import Random
from typing import NamedTuple, Protocol

from evosearch.evolution.allocator import Allocator
from evosearch.evolution.candidate import Candidate, Family, Query, fittest
from evosearch.evolution.operator import Operator
from evosearch.evolution.pool import Pool

Steps = Sequence[Operator]
NEW_BEST, PROMISING, NOVEL, WORKS = 1, 0.15, 0.01, 0.003  # what a child earns its operator


class Move(NamedTuple):
    operator: Operator
    parents: Sequence[Candidate] = ()


class Policy(Protocol):
    name: str

    def ask(self, pending: Sequence[Query], rng: Random) -> Move | None:
        """The next move, or None to wait for one of this policy's `pending` queries."""

    def tell(self, candidate: Candidate) -> None: ...


Quotas = Sequence[tuple[Policy, int]]  # policies that run side by side, and the queries of each


class Sampling:
    """Independent draws from one operator, always on the same parents."""

    def __init__(self, name: str, operator: Operator, parents: Sequence[Candidate] = ()) -> None:
        self.name = name
        self._move = Move(operator, parents)

    def ask(self, pending: Sequence[Query], rng: Random) -> Move:
        return self._move

    def tell(self, candidate: Candidate) -> None:
        """Sampling does not learn."""


class Rounds:
    """Applies any of `steps` to a beam, `tries` times a round. Width 1 is greedy search."""

    def __init__(
        self, name: str, steps: Steps, beam: Sequence[Candidate], width: int, tries: int
    ) -> None:
        self.name = name
        self._steps = steps
        self._beam = list(beam)
        self._width = width
        self._tries = tries
        self._children: list[Candidate] = []

    def ask(self, pending: Sequence[Query], rng: Random) -> Move | None:
        tried = len(self._children) + len(pending)
        if tried >= self._tries:
            return None
        return Move(rng.choice(self._steps), [self._beam[tried % len(self._beam)]])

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
        self, name: str, steps: Steps, seeds: Sequence[Candidate], width: int, tries: int
    ) -> None:
        super().__init__(name, steps, seeds[:width], width, tries)
        self._restarts = cycle([*seeds[width:], *seeds[:width]])
        self._stalled = 0

    def _next_beam(self, children: list[Candidate]) -> list[Candidate]:
        beam = fittest(self._beam + children, self._width)
        self._stalled = 0 if beam[0].beats(self._beam[0]) else self._stalled + 1
        if self._stalled < self.PATIENCE:
            return beam
        self._stalled = 0
        return fittest([next(self._restarts) for _ in beam], self._width)


class Construction(Rounds):
    """Grows partial candidates by marginal gain, and starts over once they are whole."""

    def __init__(self, name: str, step: Operator, empty: Candidate, width: int, tries: int) -> None:
        super().__init__(name, [step], [empty], width, tries)
        self._empty = empty

    def _next_beam(self, children: list[Candidate]) -> list[Candidate]:
        growing = (child for child in children if child.evaluation.partial)
        return fittest(growing, self._width) or [self._empty]


class Evolution:
    """The allocator picks an operator, and the live pool supplies its parents."""

    name = "evolution"

    def __init__(self, operators: Sequence[Operator], allocator: Allocator, pool: Pool) -> None:
        self._operators = operators
        self._allocator = allocator
        self._pool = pool
        self._told: Counter[Family] = Counter()

    def ask(self, pending: Sequence[Query], rng: Random) -> Move:
        taken = {parent for query in pending for parent in query.parents}
        moves = {
            op.name: Move(op, parents)
            for op in self._operators
            if (parents := op.parents(self._pool, rng)) is not None
            and all(p.viable or p.id not in taken for p in parents)  # a retained one has one child
        }
        asked = self._told + Counter(query.family for query in pending)
        return moves[self._allocator.choose([m.operator for m in moves.values()], asked, rng).name]

    def tell(self, candidate: Candidate) -> None:
        self._told[candidate.query.family] += 1

    def observe(self, candidate: Candidate) -> None:
        """Learn from any policy's candidate, so that the screen's work is not wasted."""
        if any(op.name == candidate.query.operator for op in self._operators):
            self._allocator.credit(candidate.query.operator, self._gain(candidate), candidate.cost)
        self._pool.add(candidate)

    def _gain(self, child: Candidate) -> float:
        """By rank, so that it means the same on any scale of scores."""
        members = self._pool.members
        if child.duplicate or child.evaluation.error:
            return 0
        if child.beats(self._pool.best):
            return NEW_BEST
        if not child.viable or any(
            m.evaluation.behaviour == child.evaluation.behaviour for m in members
        ):
            return WORKS
        rivals = [m for m in members if m.id in child.query.parents] + [members[len(members) // 2]]
        return PROMISING if all(map(child.beats, rivals)) else NOVEL
