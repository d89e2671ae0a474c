"""The live pool: the only candidates that can be parents."""

from random import Random

import numpy as np
from numpy.typing import NDArray

from evosearch.search.candidate import Candidate

NEIGHBOURS = 32


class Pool:
    """At most `size` candidates, best first, no two of which behave alike."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.members: list[Candidate] = []

    def add(self, candidate: Candidate) -> None:
        if not candidate.viable or candidate.duplicate:
            return
        # A newcomer replaces its twin, so that the search can drift across a plateau.
        behaviour = candidate.evaluation.behaviour
        others = [m for m in self.members if m.evaluation.behaviour != behaviour]
        twins = [m for m in self.members if m.evaluation.behaviour == behaviour]
        others.append(max([candidate, *twins], key=lambda member: member.utility))
        self.members = sorted(others, key=lambda member: -member.utility)
        if len(self.members) > self.size:
            del self.members[self._most_redundant()]

    def select(self, count: int, rng: Random) -> list[Candidate]:
        """Parents, favouring the fit. They repeat only if the pool has too few."""
        parents: list[Candidate] = []
        while len(parents) < count:
            unused = [m for m in self.members if all(m is not p for p in parents)] or self.members
            weights = [rank**-1.5 for rank in range(1, len(unused) + 1)]
            parents += rng.choices(unused, weights)
        return parents

    def _most_redundant(self) -> int:
        """Outside the better half, the member that behaves most like a fitter one."""
        behaviours = [member.evaluation.behaviour for member in self.members]
        shared = min(map(len, behaviours))
        scores = np.array([behaviour[:shared] for behaviour in behaviours])
        ranks = _ranks(scores)
        nearest = np.full(len(ranks), np.inf)
        # Lookalikes score alike, so a large pool need only compare neighbours.
        for gap in range(1, min(NEIGHBOURS, self.size) + 1):
            distance = np.abs(ranks[gap:] - ranks[:-gap]).sum(axis=1)
            nearest[gap:] = np.minimum(nearest[gap:], distance)
        elite = (self.size + 1) // 2
        return self.size - int(nearest[elite:][::-1].argmin())


def _ranks(scores: NDArray[np.float64]) -> NDArray[np.int64]:
    """Within each instance, since instances differ in scale and a wild score is not diversity."""
    order = scores.argsort(axis=0)
    rising = np.take_along_axis(scores, order, axis=0)
    ranks = np.empty(scores.shape, np.int64)
    np.put_along_axis(
        ranks, order, (np.diff(rising, axis=0, prepend=rising[:1]) > 0).cumsum(axis=0), 0
    )
    return ranks
