"""The live pool: the only candidates that can be parents."""

from random import Random

import numpy as np

from evosearch.search.candidate import Candidate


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
        # Ranks, because instances differ in scale and one wild score is not diversity.
        ranks = (scores[:, None] > scores[None]).sum(axis=1)
        distance = np.abs(ranks[:, None] - ranks[None]).sum(axis=2)
        elite = (self.size + 1) // 2
        return min(range(self.size, elite - 1, -1), key=lambda i: distance[i, :i].min())
