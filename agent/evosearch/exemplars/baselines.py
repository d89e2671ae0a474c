"""Runs the screen's cheap methods on exemplar sets: random sets, greedy search and beam search."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from evosearch.evolution.candidate import Candidate, Query
from evosearch.evolution.operator import Operator, Proposal
from evosearch.evolution.policies import Construction, Policy, Quotas, Sampling
from evosearch.screen.baselines import Baselines

_WIDTHS = {"greedy": 1, "beam": 2}
_LEAST_SINGLE_SHOTS = 16


@dataclass
class RandomSet(Operator):
    candidates: int
    shots: int
    name, arity, in_search = "random", 0, False

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal:
        return Proposal(Random(query.seed).sample(range(self.candidates), self.shots))


@dataclass
class Addition(Operator):
    """Appends a random candidate. Trying them all at each step would cost a whole search."""

    candidates: int
    name, in_search = "addition", False

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal:
        [chosen] = (parent.genome for parent in parents)
        unused = [index for index in range(self.candidates) if index not in chosen]
        return Proposal([*chosen, Random(query.seed).choice(unused)])


class ExemplarBaselines(Baselines):
    sampler: RandomSet

    def __init__(self, sampler: RandomSet, addition: Addition) -> None:
        self.sampler, self.addition = sampler, addition
        self.ceiling, self.heuristics, self._searching = 1.0, [], []
        self.least_queries = _LEAST_SINGLE_SHOTS + sampler.shots * sum(
            w + 1 for w in _WIDTHS.values()
        )

    def single_shots(self, queries: int) -> int:
        return queries - sum(self._quotas(queries * 3 // 4).values())

    def local_searches(self, seeds: Sequence[Candidate], queries: int) -> Quotas:
        local_searches = []
        for name, quota in self._quotas(queries).items():
            steps = quota // self.sampler.shots
            restarts = max(round(steps**0.5 / 2), 1)  # a larger screen both tries more and restarts
            policy = Construction(name, self.addition, seeds[0], _WIDTHS[name], steps // restarts)
            local_searches.append((policy, quota))
        return local_searches

    def measurer(self, seeds: Sequence[Candidate], queries: int) -> Policy:
        return Sampling("frontier", self.sampler)

    def _quotas(self, queries: int) -> dict[str, int]:
        """Whole constructions only. A step needs more tries than the beam is wide, to choose."""
        tries = queries // self.sampler.shots
        if tries < 5:
            return {"greedy": tries * self.sampler.shots} if tries >= 2 else {}
        return {
            "greedy": tries // 2 * self.sampler.shots,
            "beam": (tries - tries // 2) * self.sampler.shots,
        }
