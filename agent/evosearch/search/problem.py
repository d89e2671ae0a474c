"""What the engine needs to know about a kind of candidate."""

from collections.abc import Sequence
from typing import Any, Protocol

from evosearch.search.budget import Cost
from evosearch.search.candidate import Candidate, Evaluation, fittest
from evosearch.search.operator import Operator
from evosearch.search.policies import Policy

Quotas = Sequence[tuple[Policy, int]]  # policies that run side by side, and the queries of each


class Baselines(Protocol):
    """The cheap methods that the screen runs."""

    least_queries: int  # enough for each to finish once
    sampler: Operator  # draws the single shots
    floor: float | None  # None: the start's own utility
    ceiling: float

    def climbers(self, seeds: Sequence[Candidate], queries: int) -> Quotas:
        """Greedy and beam search, on at most `queries`, from the start and the single shots."""

    def single_shots(self, queries: int) -> int:
        """How many of the screen's `queries` the climbers leave."""

    def measurer(self, seeds: Sequence[Candidate], queries: int) -> Policy:
        """The baseline that runs on to measure the frontier."""


class Problem(Protocol):
    start: Any
    operators: Sequence[Operator]  # evolution's
    repertoire: Sequence[Operator]  # those, and the baselines' own
    baselines: Baselines
    finalists: int  # how many leaders are validated to pick a winner

    def identity(self, genome: Any) -> str:
        """Equal for genomes that are bound to score the same."""

    async def evaluate(self, genome: Any) -> Evaluation: ...

    async def validate(self, candidate: Candidate) -> float:
        """A utility free of the luck that made this candidate a leader."""

    async def test(self, candidate: Candidate) -> Evaluation | None:
        """The evaluation on the test split, if there is one."""

    def closing_cost(self) -> Cost:
        """An estimate for validating the finalists and testing the winner and the start."""


async def champion(
    problem: Problem, candidates: Sequence[Candidate], incumbent: Candidate | None = None
) -> tuple[Candidate, float]:
    """The finalist that validates best, and its validated utility. The start is a last resort."""
    leaders = fittest((c for c in candidates if c.viable), problem.finalists)
    finalists = [incumbent, *leaders] if incumbent and incumbent.viable else leaders
    validated = [(c, await problem.validate(c)) for c in finalists or candidates[:1]]
    return max(validated, key=lambda pair: pair[1])
