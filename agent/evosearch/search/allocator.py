"""Allocators split the queries among the operators."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from random import Random
from typing import Protocol

from evosearch.search.candidate import Family
from evosearch.search.operator import Operator


class Allocator(Protocol):
    def choose(
        self, operators: Sequence[Operator], asked: Counter[Family], rng: Random
    ) -> Operator:
        """One of `operators`, given how many queries each family has had."""

    def credit(self, operator: str, gain: float, cost: float) -> None: ...


class FixedSplit:
    """The control: each family gets its share, whatever it earns."""

    def __init__(self, weights: Mapping[Family, float]) -> None:
        total = sum(weights.values())
        self.shares = {family: weights.get(family, 0) / total for family in Family}

    def choose(
        self, operators: Sequence[Operator], asked: Counter[Family], rng: Random
    ) -> Operator:
        def owed(operator: Operator) -> tuple[bool, float, float]:
            family = Family.of(operator.arity)
            share = self.shares[family]
            return share > 0, share * (asked.total() + 1) - asked[family], rng.random()

        return max(operators, key=owed)

    def credit(self, operator: str, gain: float, cost: float) -> None:
        """A fixed split does not learn."""


class Adaptive:
    """Thompson sampling on recent gain per unit of cost.

    Each family keeps `min_share` of the queries, since starving one can be fatal (Theorem 2).
    """

    DECAY = 0.98  # evidence halves in 34 queries
    PRIOR_GAIN, PRIOR_QUERIES = 0.5, 2.0

    def __init__(self, min_share: float, overhead: float = 1) -> None:
        self.min_share = min_share
        self._overhead = overhead  # even a free operator uses up a query and an evaluation
        self._gain: defaultdict[str, float] = defaultdict(float)
        self._cost: defaultdict[str, float] = defaultdict(float)
        self._queries = 0.0

    def choose(
        self, operators: Sequence[Operator], asked: Counter[Family], rng: Random
    ) -> Operator:
        least = self.min_share * (asked.total() + 1)
        starved = [op for op in operators if asked[Family.of(op.arity)] < least]
        return max(starved or operators, key=lambda op: self._sample_rate(op.name, rng))

    def credit(self, operator: str, gain: float, cost: float) -> None:
        for evidence in (self._gain, self._cost):
            for name in evidence:
                evidence[name] *= self.DECAY
        self._queries = self._queries * self.DECAY + 1
        self._gain[operator] += gain
        self._cost[operator] += cost + self._overhead

    def _sample_rate(self, operator: str, rng: Random) -> float:
        typical_cost = sum(self._cost.values()) / self._queries if self._queries else 1
        exposure = self.PRIOR_QUERIES + self._cost[operator] / typical_cost
        return rng.gammavariate(self.PRIOR_GAIN + self._gain[operator], 1 / exposure)
