"""The live pool: the only candidates that can be parents."""

from operator import gt
from random import Random

import numpy as np
from numpy.typing import NDArray

from evosearch.search.candidate import Candidate

NEIGHBOURS = 32


class Pool:
    """At most `size` candidates: members, best first, no two of which behave alike.

    With `repairs`, the latest candidate that failed holds one of the places.
    """

    def __init__(self, size: int, repairs: bool = False) -> None:
        self.size = size
        self.members: list[Candidate] = []
        self.broken: Candidate | None = None
        self.stalled = 0  # candidates since the best utility rose
        self._repairs = repairs and size > 1

    def __len__(self) -> int:
        return len(self.members) + (self.broken is not None)

    def add(self, candidate: Candidate) -> None:
        self.stalled += 1
        if self.broken and self.broken.id in candidate.query.parents:
            self.broken = None  # it has had its one repair
        elif self._repairs and _is_broken(candidate):
            self.broken = candidate
        if candidate.viable and not candidate.duplicate:
            self._admit(candidate)
        if len(self) > self.size:
            del self.members[self._most_redundant()]

    def select(self, count: int, rng: Random) -> list[Candidate]:
        """Distinct parents, favouring the fit."""
        parents: list[Candidate] = []
        for _ in range(count):
            unused = [m for m in self.members if all(m is not p for p in parents)]
            parents += rng.choices(unused, _by_rank(unused))
        return parents

    def complement(self, parent: Candidate, rng: Random) -> Candidate:
        """Another member, favouring the fit and those that win the instances `parent` loses."""
        others = [member for member in self.members if member is not parent]
        theirs = parent.evaluation.behaviour
        wins = (sum(map(gt, m.evaluation.behaviour, theirs)) / len(theirs) for m in others)
        weights = [w * (won + 0.02) for w, won in zip(_by_rank(others), wins, strict=True)]
        return rng.choices(others, weights)[0]

    def _admit(self, candidate: Candidate) -> None:
        if not self.members or candidate.utility > self.members[0].utility:
            self.stalled = 0
        behaviour = candidate.evaluation.behaviour
        others = [m for m in self.members if m.evaluation.behaviour != behaviour]
        twins = [m for m in self.members if m.evaluation.behaviour == behaviour]
        # Of twins the shorter stays, or additions that change nothing would pile up.
        others.append(max([candidate, *twins], key=lambda m: (m.merit, -len(str(m.genome)))))
        self.members = sorted(others, key=lambda member: member.merit, reverse=True)

    def _most_redundant(self) -> int:
        """Outside the better half, the member that behaves most like a fitter one."""
        behaviours = [member.evaluation.behaviour for member in self.members]
        shared = min(map(len, behaviours))
        scores = np.array([behaviour[:shared] for behaviour in behaviours])
        ranks = _ranks(scores)
        nearest = np.full(len(ranks), np.inf)
        # Lookalikes score alike, so a large pool need only compare neighbours.
        last = len(ranks) - 1
        for gap in range(1, min(NEIGHBOURS, last) + 1):
            distance = np.abs(ranks[gap:] - ranks[:-gap]).sum(axis=1)
            nearest[gap:] = np.minimum(nearest[gap:], distance)
        elite = (last + 1) // 2
        return last - int(nearest[elite:][::-1].argmin())


def _is_broken(candidate: Candidate) -> bool:
    return bool(candidate.genome and candidate.evaluation.error) and not candidate.duplicate


def _by_rank(members: list[Candidate]) -> list[float]:
    return [rank**-1.5 for rank in range(1, len(members) + 1)]


def _ranks(scores: NDArray[np.float64]) -> NDArray[np.int64]:
    """Within each instance, since instances differ in scale and a wild score is not diversity."""
    order = scores.argsort(axis=0)
    rising = np.take_along_axis(scores, order, axis=0)
    ranks = np.empty(scores.shape, np.int64)
    np.put_along_axis(
        ranks, order, (np.diff(rising, axis=0, prepend=rising[:1]) > 0).cumsum(axis=0), 0
    )
    return ranks
