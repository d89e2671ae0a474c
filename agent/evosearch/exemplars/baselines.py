"""The cheap tier for exemplars, which needs no model to propose: random sets, greedy and beam."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from evosearch.search.candidate import Candidate, Query
from evosearch.search.operator import Operator, Proposal
from evosearch.search.policies import Construction, Policy, Sampling
from evosearch.search.problem import Quotas

_WIDTHS = {"greedy": 1, "beam": 2}
_LEAST_SINGLE_SHOTS = 16


@dataclass
class RandomSet(Operator):
    candidates: int
    shots: int
    name: str = "random"
    arity: int = 0

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal:
        return Proposal(Random(query.seed).sample(range(self.candidates), self.shots))


@dataclass
class Addition(Operator):
    """Appends a random candidate. Trying them all at each step would cost a whole search."""

    candidates: int
    name: str = "addition"
    arity: int = 1

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal:
        [chosen] = (parent.genome for parent in parents)
        unused = [index for index in range(self.candidates) if index not in chosen]
        return Proposal([*chosen, Random(query.seed).choice(unused)])


class ExemplarBaselines:
    floor: float | None = 0.0  # the paper's result ratio
    ceiling = 1.0
    repair: Operator | None = None
    heuristics: Sequence[Operator] = ()

    def __init__(self, candidates: int, shots: int) -> None:
        self.sampler: Operator = RandomSet(candidates, shots)
        self.addition = Addition(candidates)
        self.least_queries = _LEAST_SINGLE_SHOTS + shots * sum(w + 1 for w in _WIDTHS.values())
        self._shots = shots

    def single_shots(self, queries: int) -> int:
        return queries - sum(self._quotas(queries * 3 // 4).values())

    def climbers(self, seeds: Sequence[Candidate], queries: int) -> Quotas:
        climbers = []
        for name, quota in self._quotas(queries).items():
            steps = quota // self._shots
            restarts = max(round(steps**0.5 / 2), 1)  # a larger screen both tries more and restarts
            policy = Construction(name, self.addition, seeds[0], _WIDTHS[name], steps // restarts)
            climbers.append((policy, quota))
        return climbers

    def measurer(self, seeds: Sequence[Candidate], queries: int) -> Policy:
        return Sampling("frontier", self.sampler)

    def _quotas(self, queries: int) -> dict[str, int]:
        """Whole constructions only. A step needs more tries than the beam is wide, to choose."""
        tries = queries // self._shots
        if tries < 5:
            return {"greedy": tries * self._shots} if tries >= 2 else {}
        return {"greedy": tries // 2 * self._shots, "beam": (tries - tries // 2) * self._shots}
