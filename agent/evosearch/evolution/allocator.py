"""Decides which operator gets the next query: by a fixed split, or by what each has earned."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from random import Random
from typing import Protocol

from evosearch.evolution.candidate import Family
from evosearch.evolution.operator import Operator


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

    DECAY = 0.99  # evidence halves in 69 queries
    # Gains are too rare to learn from at face value, so each counts several times over.
    WEIGHT, PRIOR = 8, 2

    def __init__(self, min_share: float, overhead: float = 1) -> None:
        self.min_share = min_share
        self._overhead = overhead  # even a free operator uses up a query and an evaluation
        self._gain: defaultdict[str, float] = defaultdict(float)
        self._cost: defaultdict[str, float] = defaultdict(float)

    def choose(
        self, operators: Sequence[Operator], asked: Counter[Family], rng: Random
    ) -> Operator:
        least = self.min_share * (asked.total() + 1)
        starved = [op for op in operators if asked[Family.of(op.arity)] < least]
        # An untried operator is presumed to earn what all of them have, taken together.
        pooled = (sum(self._gain.values()) + self.PRIOR) / (sum(self._cost.values()) or 1)

        def rate(operator: Operator) -> float:
            exposure = self.PRIOR / pooled + self._cost[operator.name]
            return rng.gammavariate(self.PRIOR + self._gain[operator.name], 1 / exposure)

        return max(starved or operators, key=rate)

    def credit(self, operator: str, gain: float, cost: float) -> None:
        for evidence in (self._gain, self._cost):
            for name in evidence:
                evidence[name] *= self.DECAY
        self._gain[operator] += self.WEIGHT * gain
        self._cost[operator] += cost + self._overhead
