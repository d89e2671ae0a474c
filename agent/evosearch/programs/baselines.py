"""The cheap tier for programs: sample, then refine the best samples by mutation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evosearch.search.candidate import Candidate, fittest
from evosearch.search.operator import Operator
from evosearch.search.policies import Policy, Refinement
from evosearch.search.problem import Quotas

MAX_ROUNDS = 24  # rounds wait for each other, so a larger screen widens them instead


@dataclass
class ProgramBaselines:
    sampler: Operator
    steps: Sequence[Operator]
    repair: Operator | None
    pool_size: int
    least_queries: int = 12
    floor: float | None = None
    ceiling: float = math.inf

    def single_shots(self, queries: int) -> int:
        return queries - 2 * (queries // 3)

    def climbers(self, seeds: Sequence[Candidate], queries: int) -> Quotas:
        each = queries // 2
        widths = {"greedy": 1, "beam": min(2, self.pool_size)}
        return [(self._climber(name, seeds, width, each), each) for name, width in widths.items()]

    def measurer(self, seeds: Sequence[Candidate], queries: int) -> Policy:
        return self._climber("frontier", seeds, 1, queries)

    def _climber(self, name: str, seeds: Sequence[Candidate], width: int, queries: int) -> Policy:
        tries = max(width, queries // MAX_ROUNDS)
        return Refinement(name, self.steps, fittest(seeds, self.pool_size), width, tries)
