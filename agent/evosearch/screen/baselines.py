"""The cheap tier for candidates that mutate whole: sample, then refine the best samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evosearch.search.candidate import Candidate, fittest
from evosearch.search.operator import Operator
from evosearch.search.policies import Policy, Refinement, Sampling
from evosearch.search.problem import Quotas
from evosearch.task import Task

MAX_ROUNDS = 24  # rounds wait for each other, so a larger screen widens them instead


@dataclass
class RefiningBaselines:
    task: Task
    sampler: Operator
    steps: Sequence[Operator]
    repair: Operator | None = None
    heuristics: Sequence[Operator] = ()
    least_queries: int = 12  # four rounds of greedy search
    floor: float | None = None

    @property
    def ceiling(self) -> float:
        """A cost is taken to end at zero."""
        return 0 if self.task.sign < 0 else math.inf

    def single_shots(self, queries: int) -> int:
        return queries - 2 * (queries // 3) if self.steps else queries

    def climbers(self, seeds: Sequence[Candidate], queries: int) -> Quotas:
        each = queries // 2
        widths = {"greedy": 1, "beam": min(2, self.task.pool.size)} if self.steps else {}
        return [(self._climber(name, seeds, width, each), each) for name, width in widths.items()]

    def measurer(self, seeds: Sequence[Candidate], queries: int) -> Policy:
        if not self.steps:
            return Sampling("frontier", self.sampler)
        return self._climber("frontier", seeds, 1, queries)

    def _climber(self, name: str, seeds: Sequence[Candidate], width: int, queries: int) -> Policy:
        tries = max(width, queries // MAX_ROUNDS)
        return Refinement(name, self.steps, fittest(seeds, self.task.pool.size), width, tries)
