"""Keeps the live pool, the few good and varied candidates from which parents are drawn."""

from bisect import insort
from collections.abc import Callable
from functools import cache
from operator import gt, neg
from random import Random

import numpy as np
from numpy.typing import NDArray

from evosearch.evolution.candidate import Candidate

NEIGHBOURS = 32
AT_ONCE = 256  # instances compared, which bounds the memory


class Pool:
    """At most `size` candidates: members, best first, no two of which behave alike.

    The latest candidate that an operator `retains` has one of the places, until it has had a child.
    """

    def __init__(self, size: int, retains: Callable[[Candidate], bool] = lambda _: False) -> None:
        self.size = size
        self.members: list[Candidate] = []
        self.retained: Candidate | None = None
        self.stalled = 0  # candidates since the last new best
        self.peak = 0  # the most that it has held
        self._retains = retains

    def __len__(self) -> int:
        return len(self.members) + (self.retained is not None)

    def add(self, candidate: Candidate) -> None:
        self.stalled += 1
        if self.retained and self.retained.id in candidate.query.parents:
            self.retained = None
        elif self.size > 1 and self._retains(candidate):
            self.retained = candidate
        if candidate.viable and not candidate.duplicate:
            self._admit(candidate)
        if len(self) > self.size:
            del self.members[self._most_redundant()]
        self.peak = max(self.peak, len(self))

    @property
    def best(self) -> Candidate | None:
        return self.members[0] if self.members else None

    def select(self, count: int, rng: Random) -> list[Candidate]:
        """Distinct parents, favouring the fit."""
        unused = list(self.members)
        return [
            unused.pop(*rng.choices(range(len(unused)), _by_rank(len(unused))))
            for _ in range(count)
        ]

    def complement(self, parent: Candidate, rng: Random) -> Candidate:
        """Another member, favouring the fit and those that win the instances `parent` loses."""
        others = [member for member in self.members if member is not parent]
        theirs = parent.evaluation.behaviour
        wins = (
            sum(map(gt, m.evaluation.behaviour, theirs, strict=False)) / len(theirs) for m in others
        )
        weights = [w * (won + 0.02) for w, won in zip(_by_rank(len(others)), wins, strict=True)]
        return rng.choices(others, weights)[0]

    def _admit(self, candidate: Candidate) -> None:
        if candidate.beats(self.best):
            self.stalled = 0
        behaviour = candidate.evaluation.behaviour
        if behaviour in (known := [member.evaluation.behaviour for member in self.members]):
            alike = candidate, self.members.pop(known.index(behaviour))
            # The shorter stays, or additions that change nothing would pile up.
            candidate = max(alike, key=lambda one: (one.merit, -len(str(one.genome))))
        insort(self.members, candidate, key=lambda member: tuple(map(neg, member.merit)))

    def _most_redundant(self) -> int:
        """Outside the better half, the member that behaves most like a fitter one."""
        behaviours = [member.evaluation.behaviour for member in self.members]
        shared = min(map(len, behaviours))
        last = len(behaviours) - 1
        if shared == 1 or not last:  # by rank, each is then as near to the next as any
            return last
        ranks = _ranks(np.array([behaviour[:shared] for behaviour in behaviours]))
        elite = (last + 1) // 2
        # Lookalikes score alike, so a large pool need only compare neighbours.
        gaps = np.arange(1, min(NEIGHBOURS, last) + 1)
        fitter = np.maximum(np.arange(elite, last + 1)[:, None] - gaps, 0)
        parts = (ranks[:, at : at + AT_ONCE] for at in range(0, shared, AT_ONCE))
        distances = np.sum([np.abs(p[fitter] - p[elite:, None]).sum(axis=2) for p in parts], 0)
        return last - int(distances.min(axis=1)[::-1].argmin())


@cache
def _by_rank(count: int) -> list[float]:
    return [rank**-1.5 for rank in range(1, count + 1)]


def _ranks(scores: NDArray[np.float64]) -> NDArray[np.int64]:
    """Within each instance, since instances differ in scale and a wild score is not diversity."""
    order = scores.argsort(axis=0)
    rising = np.take_along_axis(scores, order, axis=0)
    ranks = np.empty(scores.shape, np.int64)
    np.put_along_axis(
        ranks, order, (np.diff(rising, axis=0, prepend=rising[:1]) > 0).cumsum(axis=0), 0
    )
    return ranks
