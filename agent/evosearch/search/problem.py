"""What the engine needs to know about a kind of candidate."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from evosearch.search.budget import Cost
from evosearch.search.candidate import FAILED, START, Candidate, Evaluation, fittest
from evosearch.search.operator import Operator
from evosearch.search.policies import Policy

Quotas = Sequence[tuple[Policy, int]]  # policies that run side by side, and the queries of each


class Test(NamedTuple):
    utility: float | None = None  # None if there is no test split, or the candidate failed on it
    error: str | None = None
    findings: Mapping[str, Any] = {}  # JSON, for the result


class Memo(Protocol):
    """What a run remembers across resumes, besides its candidates."""

    memo: dict[str, Any]
    warnings: dict[str, str]  # for the result

    def remember(self, key: str, value: Any) -> None: ...

    def warn(self, key: str, text: str) -> None: ...


class Baselines(Protocol):
    """The cheap methods that the screen runs."""

    least_queries: int  # enough for each to finish once
    sampler: Operator  # draws the single shots
    repair: Operator | None  # draws them instead, from a start that is ruled out
    heuristics: Sequence[Operator]  # single shots of their own, each tried once
    floor: float | None  # None: the start's own utility

    @property
    def ceiling(self) -> float:
        """The highest utility there can be, which is believed until one passes it."""

    def climbers(self, seeds: Sequence[Candidate], queries: int) -> Quotas:
        """Greedy and beam search, on at most `queries`, from the start and the single shots."""

    def single_shots(self, queries: int) -> int:
        """How many of the screen's `queries` the climbers leave."""

    def measurer(self, seeds: Sequence[Candidate], queries: int) -> Policy:
        """The baseline that runs on to measure the frontier."""


class Problem(Protocol):
    starts: Sequence[Any]
    operators: Sequence[Operator]  # evolution's
    repertoire: Sequence[Operator]  # those, and the baselines' own
    baselines: Baselines
    finalists: int  # how many leaders are validated to pick a winner
    noise: float  # how far a utility can trail the best by luck alone
    lanes: int  # how many evaluations are worth having under way

    @property
    def overhead(self) -> float:
        """What any query costs besides its proposal, in the same unit."""

    def identity(self, genome: Any) -> str:
        """Equal for genomes that are bound to score the same."""

    async def evaluate(self, genome: Any) -> Evaluation: ...

    def is_passing(self, failure: Evaluation) -> bool:
        """Whether it may be due to a limit or to load, so that another try could succeed."""

    def tell(self, candidate: Candidate) -> None:
        """Hear of each candidate in turn, those before a resume too."""

    async def validate(self, candidate: Candidate) -> float:
        """A utility free of the luck that made this candidate a leader. It may now fail."""

    async def test(self, candidate: Candidate) -> Test: ...

    def controls(
        self, candidates: Sequence[Candidate], cheap: Candidate | None
    ) -> Mapping[str, Candidate]:
        """Those to test besides the winner and the start, by role."""

    def closing_cost(self) -> Cost:
        """An estimate for validating the finalists and for every test."""


async def champion(
    problem: Problem, candidates: Sequence[Candidate], *incumbents: Candidate
) -> tuple[Candidate, float]:
    """The finalist that validates best, and its validated utility. The start is always one."""
    viable = [candidate for candidate in candidates if candidate.viable]
    leaders = fittest(viable, problem.finalists)
    finalists = fittest((c for c in viable if c.id <= START.id), 1)
    finalists += [c for c in leaders if c.utility >= leaders[0].utility - problem.noise]
    finalists += [c for c in incumbents if c.viable]
    distinct = {c.id: c for c in finalists or candidates[:1]}.values()
    validated = [(c, await problem.validate(c)) for c in distinct]
    best = max(validated, key=lambda pair: (pair[1], *pair[0].evaluation.ties))
    if best[1] == FAILED and (others := [c for c in viable if c not in distinct]):
        return await champion(problem, others)
    return best if best[1] > FAILED else (best[0], best[0].utility)
