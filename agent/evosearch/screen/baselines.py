"""Defines the cheap methods that the screen tries: sampling, greedy search and beam search."""

from collections.abc import Sequence

from evosearch.evolution.candidate import Candidate, fittest
from evosearch.evolution.operator import Operator
from evosearch.evolution.policies import Policy, Quotas, Refinement, Sampling

MAX_ROUNDS = 24  # rounds wait for each other, so a larger screen widens them instead


class Baselines:
    """The cheap methods that the screen runs. A kind can override them."""

    least_queries = 12  # for each to finish once: here, four rounds of greedy search

    def __init__(self, operators: Sequence[Operator], pool_size: int, ceiling: float) -> None:
        """`ceiling` is the highest utility there can be, which is believed until one passes it."""
        self.ceiling = ceiling
        self._pool_size = pool_size
        self._searching = [op for op in operators if op.in_search]
        self.heuristics = [op for op in operators if op.in_screen and not op.in_search]
        self.sampler = next(op for op in self._searching if op.in_screen and op.arity == 0)
        self.steps = [op for op in self._searching if op.in_screen and op.arity == 1]

    def single_shot(self, starts: Sequence[Candidate]) -> tuple[Operator, Sequence[Candidate]]:
        """How each is drawn. If no start works, an operator may be able to mend the first."""
        broken = [] if fittest(starts, 1) else starts[:1]
        menders = ((op, broken) for op in self._searching if any(map(op.retains, broken)))
        return next(menders, (self.sampler, []))

    def single_shots(self, queries: int) -> int:
        """How many of the screen's `queries` the local searches leave."""
        return queries - 2 * (queries // 3) if self.steps else queries

    def local_searches(self, seeds: Sequence[Candidate], queries: int) -> Quotas:
        """Greedy and beam search, on at most `queries`, from the starts and the single shots."""
        each = queries // 2
        widths = {"greedy": 1, "beam": min(2, self._pool_size)} if self.steps else {}
        return [
            (self._local_search(name, seeds, width, each), each) for name, width in widths.items()
        ]

    def measurer(self, seeds: Sequence[Candidate], queries: int) -> Policy:
        """The baseline that runs on to measure the frontier."""
        if not self.steps:
            return Sampling("frontier", self.sampler)
        return self._local_search("frontier", seeds, 1, queries)

    def _local_search(
        self, name: str, seeds: Sequence[Candidate], width: int, queries: int
    ) -> Policy:
        tries = max(width, queries // MAX_ROUNDS)
        return Refinement(name, self.steps, fittest(seeds, self._pool_size), width, tries)
