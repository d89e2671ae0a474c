"""Scores each set on a few items, and only promising sets on more (successive halving)."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from evosearch.evolution.candidate import Candidate, Evaluation
from evosearch.exemplars.data import Example
from evosearch.exemplars.grading import Grades
from evosearch.exemplars.metrics import Ints, leads
from evosearch.exemplars.prompt import ExemplarSet
from evosearch.exemplars.prompt_scorer import RACE, PromptScorer, Response
from evosearch.exemplars.surrogate import Surrogate

FIRST_RUNG = 8
PARTIAL_ITEMS = 16
BAR = 0.7  # the share of its rivals that a set must beat, to go on
MEAN_ITEMS = 40  # for a set, at most
RIVALS = 32  # the latest sets at a rung, so that the standard rises with the search

Grade = Callable[[Sequence[Response], Sequence[Example]], Grades]


def balanced(labels: Ints) -> Ints:
    """An order in which the labels take turns, for as long as each has items."""
    turns = pd.Series(labels).groupby(labels).cumcount()
    return np.argsort(turns.to_numpy(), kind="stable")


class Race:
    def __init__(
        self, scorer: PromptScorer, grade: Grade, items: Sequence[Example], surrogate: Surrogate
    ) -> None:
        self._scorer = scorer
        self._grade = grade
        self._items = list(items)
        self._surrogate = surrogate
        doublings = ((len(items) - 1) // FIRST_RUNG).bit_length()
        self._stages = list(pairwise([0, *(FIRST_RUNG << n for n in range(doublings)), len(items)]))
        self._merits: defaultdict[int, deque[float]] = defaultdict(lambda: deque(maxlen=RIVALS))
        self._allowance = 3 * MEAN_ITEMS  # on account, so that the first set can finish
        self._opening = asyncio.Lock()
        self._running: defaultdict[int, set[asyncio.Event]] = defaultdict(set)

    def restore(self, candidate: Candidate) -> None:
        """Learn from a set that was raced before a resume."""
        self._allowance += MEAN_ITEMS - len(candidate.evaluation.behaviour)
        responses, grades = [], None
        for start, rung in self._stages:
            if rung <= len(candidate.evaluation.behaviour):
                items = self._usable(start, rung)
                responses += self._scorer.recalled(candidate.genome, items, RACE)
            if len(responses) < rung:
                break
            grades = self._enter(responses)
        if grades:
            self._surrogate.learn(candidate.genome, grades)

    async def glance(self, exemplars: ExemplarSet) -> Evaluation:
        """A partial set is only compared with its siblings, on a few items."""
        responses = await self._responses(exemplars, 0, PARTIAL_ITEMS)
        grades = self._grade(responses, self._items[:PARTIAL_ITEMS])
        margins = _margins(grades)
        # Accuracy, softened so that confidence can tell sets apart on so few.
        return Evaluation(float(np.mean(1 + np.tanh(margins)) / 2), margins, partial=True)

    async def run(self, exemplars: ExemplarSet) -> Evaluation:
        async with self._opening:
            if not self._merits:  # the first runs alone, and is the yardstick for the rest
                return await self._climb(exemplars)
        return await self._climb(exemplars)

    async def _climb(self, exemplars: ExemplarSet) -> Evaluation:
        responses: list[Response] = []
        self._allowance += MEAN_ITEMS
        for start, rung in self._stages:
            self._allowance -= rung - start
            self._running[rung].add(scored := asyncio.Event())
            try:
                responses += await self._responses(exemplars, start, rung)
                grades = self._enter(responses)
            finally:
                self._running[rung].remove(scored)
                scored.set()
            merit = self._merits[rung][-1]
            if rung == len(self._items) or not await self._promoted(merit, rung):
                break
        self._surrogate.learn(exemplars, grades)
        if rung < len(self._items):
            # An estimate from a few items must not outrank the best result earned on the most.
            earned = max(self._merits[max(self._merits)])
            merit = max(min(merit, earned) - 0.25 / rung, 0)
        return Evaluation(merit, _margins(grades))

    async def _responses(self, exemplars: ExemplarSet, start: int, end: int) -> list[Response]:
        while True:
            responses = await self._scorer.responses(exemplars, self._usable(start, end), RACE)
            if None not in responses:
                return responses

    def _usable(self, start: int, end: int) -> Sequence[Example]:
        """Sets are compared by position, so an item that is left out gives its place to another.

        That one has the same label if possible, and then counts twice.
        """
        for place, item in enumerate(self._items[start:end], start):
            if self._scorer.is_left_out(item):
                others = [other for other in self._items if not self._scorer.is_left_out(other)]
                self._items[place] = max(reversed(others), key=lambda o: o.label == item.label)
        return self._items[start:end]

    def _enter(self, responses: Sequence[Response]) -> Grades:
        grades = self._grade(responses, self._items[: len(responses)])
        finished = len(responses) == len(self._items)
        merit = grades.score if finished else self._surrogate.estimate(grades)
        self._merits[len(responses)].append(merit)
        return grades

    async def _promoted(self, merit: float, rung: int) -> bool:
        for rival in list(self._running[rung]):  # or the early would win for want of rivals
            await rival.wait()
        merits = np.array(self._merits[rung])
        beaten = (np.mean(merits < merit) + np.mean(merits <= merit)) / 2
        ahead = len(merits) == 1 or beaten >= BAR
        return bool(ahead) and min(rung, len(self._items) - rung) <= self._allowance


def _margins(grades: Grades) -> tuple[float, ...]:
    return tuple(float(f"{lead:.4g}") for lead in leads(grades.logits, grades.truth))
