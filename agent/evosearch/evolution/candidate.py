"""Defines a query, the candidate that it yields, and how candidates are ranked."""

import heapq
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

FAILED = float("-inf")
MAX_UTILITY = 1e150  # so that arithmetic on scores cannot overflow
_TRANSIENT = re.compile(
    r"(?i)sandbox\.(timeout|memory|disk|processes)|time(d | ?)out|crashed|killed|out of memory"
)


class Family(StrEnum):
    GENERATION = "generation"
    MUTATION = "mutation"
    RECOMBINATION = "recombination"

    @classmethod
    def of(cls, arity: int) -> Family:
        return _BY_ARITY[min(arity, 2)]


_BY_ARITY = tuple(Family)


@dataclass(frozen=True, slots=True)
class Query:
    """One proposal, asked for by a policy. Its seed decides whatever in it is random."""

    id: int
    policy: str
    operator: str
    parents: tuple[int, ...] = ()
    seed: int = 0

    @property
    def key(self) -> str:
        """What its model's reply is filed under."""
        return f"query {self.id}"

    @property
    def text_key(self) -> str:
        """What its candidate's text is filed under, if a user's plug-in renders that."""
        return f"text {self.id}"

    @property
    def family(self) -> Family:
        return Family.of(len(self.parents))


START = Query(0, policy="start", operator="start")  # costs no query; more starts count down from 0


@dataclass(frozen=True, slots=True)
class Evaluation:
    """`utility` is the paper's U: higher is better, whatever the task's direction."""

    utility: float = FAILED
    behaviour: tuple[float, ...] = ()  # one value for each instance scored
    error: str | None = None
    partial: bool = False  # it is unfinished, or its scoring is, so it cannot win
    ties: tuple[float, ...] = ()  # decide between equal utilities; higher is better
    noise: float = 0  # the utility's standard error, if it was scored more than once
    luck: float = 0  # how far its first score then lay above the utility
    metrics: dict[str, float] = field(default_factory=dict)
    feedback: str = ""
    improved: Any = None  # a better variant, which takes the genome's place and has these scores

    @property
    def merit(self) -> tuple[float, ...]:
        """The one order in which candidates are ranked."""
        return self.utility, *self.ties

    @property
    def is_transient(self) -> bool:
        """Whether its error blames a limit or the machine's load, so that a retry could succeed."""
        return bool(self.error and _TRANSIENT.search(self.error))


@dataclass(frozen=True, slots=True)
class Candidate:
    query: Query
    genome: Any  # JSON data; None when the query produced nothing
    evaluation: Evaluation
    identity: str | None = None  # equal for genomes that need only one evaluation
    duplicate: bool = False
    cost: float = 0

    @property
    def id(self) -> int:
        return self.query.id

    @property
    def utility(self) -> float:
        return self.evaluation.utility

    @property
    def merit(self) -> tuple[float, ...]:
        return self.evaluation.merit

    @property
    def viable(self) -> bool:
        return self.utility > FAILED and not self.evaluation.partial

    def beats(self, best: Candidate | None) -> bool:
        """Whether it takes the place of the best so far. Among equals the earliest stays."""
        return self.viable and (best is None or self.merit > best.merit)


def fittest(candidates: Iterable[Candidate], count: int) -> list[Candidate]:
    """The best distinct candidates, best first. Among equals the earliest leads."""
    distinct: dict[str | None, Candidate] = {}
    for candidate in candidates:
        if candidate.utility > FAILED:
            distinct.setdefault(candidate.identity, candidate)
    return heapq.nlargest(count, distinct.values(), key=lambda candidate: candidate.merit)
