"""An operator of arity k maps k parents to a child."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from evosearch.search.candidate import Candidate, Query


@dataclass(frozen=True, slots=True)
class Proposal:
    genome: Any = None
    error: str | None = None  # why there is no genome
    cost: float = 0  # in any unit that the problem's operators share


class Operator(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def arity(self) -> int: ...

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal: ...
