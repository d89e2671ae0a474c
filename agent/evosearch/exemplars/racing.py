"""Asynchronous successive halving: only promising sets are scored on many items."""

import asyncio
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
        self._running: dict[int, set[asyncio.Event]] = {rung: set() for rung in self._rungs}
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
        for rung in self._rungs:
            if not await self._heat(exemplars, margins, rung):
                # Luck on a few items must not outrank a result earned on all of them.
                typical = median(self._finishers or self._rungs[FIRST_RUNG])
                return Evaluation(min(accuracy(margins), typical - 1 / rung), tuple(margins))
        margins += await self._scorer.margins(exemplars, self._items[len(margins) :], "race")
        self._finishers.append(accuracy(margins))
        return Evaluation(accuracy(margins), tuple(margins))

    async def _heat(self, exemplars: ExemplarSet, margins: list[float], rung: int) -> bool:
        """Extend `margins` to the rung, and say if the set beats half of those that got there."""
        merits, running = self._rungs[rung], self._running[rung]
        running.add(scored := asyncio.Event())
        try:
            margins += await self._scorer.margins(
                exemplars, self._items[len(margins) : rung], "race"
            )
            bisect.insort(merits, merit := _merit(margins))
        finally:
            running.remove(scored)
            scored.set()
        for rival in list(running):  # or the first to arrive would win for want of rivals
            await rival.wait()
        midrank = (bisect.bisect_left(merits, merit) + bisect.bisect_right(merits, merit)) / 2
        return midrank >= len(merits) / 2


def _merit(margins: Sequence[float]) -> float:
    """Accuracy, softened so that confidence can tell sets apart on a few items."""
    return fmean((1 + math.tanh(margin)) / 2 for margin in margins)
