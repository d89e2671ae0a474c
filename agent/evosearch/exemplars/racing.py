"""Asynchronous successive halving: only promising sets are scored on many items."""

import bisect
import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from evosearch.exemplars.data import Example
from evosearch.exemplars.prompt import ExemplarSet, Scorer, accuracy
from evosearch.search.candidate import Evaluation

FIRST_RUNG = 8
PARTIAL_ITEMS = 16


class Race:
    def __init__(
        self, scorer: Scorer, items: Sequence[Example], past: Iterable[Evaluation]
    ) -> None:
        self._scorer = scorer
        self._items = items
        doublings = math.ceil(math.log2(len(items) / FIRST_RUNG))
        # For each rung but the last, the sorted merits of the sets that reached it.
        self._rungs: dict[int, list[float]] = {FIRST_RUNG << n: [] for n in range(doublings)}
        self._finishers: list[float] = []
        for evaluation in past:
            margins = evaluation.behaviour
            for rung, merits in self._rungs.items():
                if rung <= len(margins):
                    bisect.insort(merits, _merit(margins[:rung]))
            if len(margins) == len(items):
                self._finishers.append(evaluation.utility)

    async def glance(self, exemplars: ExemplarSet) -> Evaluation:
        """A partial set is only compared with its siblings, on a few items."""
        margins = await self._scorer.margins(exemplars, self._items[:PARTIAL_ITEMS], "race")
        return Evaluation(_merit(margins), tuple(margins), partial=True)

    async def run(self, exemplars: ExemplarSet) -> Evaluation:
        margins: list[float] = []
        for rung in [*self._rungs, len(self._items)]:
            margins += await self._scorer.margins(
                exemplars, self._items[len(margins) : rung], "race"
            )
            if rung in self._rungs and not self._promoted(rung, _merit(margins)):
                # Luck on a few items must not outrank a result earned on all of them.
                typical = median(self._finishers or [accuracy(margins)])
                return Evaluation(min(accuracy(margins), typical - 1 / rung), tuple(margins))
        self._finishers.append(accuracy(margins))
        return Evaluation(accuracy(margins), tuple(margins))

    def _promoted(self, rung: int, merit: float) -> bool:
        """Whether it beats half of the sets that came this far before it."""
        merits = self._rungs[rung]
        beaten, rivals = bisect.bisect_left(merits, merit), len(merits)
        tied = bisect.bisect_right(merits, merit) - beaten
        merits.insert(beaten, merit)
        return beaten + tied / 2 >= rivals / 2


def _merit(margins: Sequence[float]) -> float:
    """Accuracy, softened so that confidence can tell sets apart on a few items."""
    return fmean((1 + math.tanh(margin)) / 2 for margin in margins)
