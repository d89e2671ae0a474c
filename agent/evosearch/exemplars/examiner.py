"""Puts items to the model under a set's prompt, in calls that the journal remembers."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from evosearch.exemplars.data import Example
from evosearch.exemplars.prompt import ExemplarSet, FewShot
from evosearch.models.base import PREFIX, Prompt, Reader
from evosearch.models.meter import Meter
from evosearch.search.budget import NOTHING, Cost

Response = Any  # each label's log-probability, or a free-form reply

MARGIN = 1.25  # on estimates


class Examiner:
    def __init__(self, prompt: FewShot, meter: Meter, reader: Reader) -> None:
        self.reader = reader
        self._prompt = prompt
        self._meter = meter
        self._paces: defaultdict[str, _Pace] = defaultdict(_Pace)
        self._tokens: Counter[str] = Counter()
        for answer in meter.readings:
            self._tally(answer)

    async def responses(
        self, exemplars: ExemplarSet, items: Sequence[Example], purpose: str
    ) -> list[Response]:
        calls = (self._call(purpose, exemplars, p) for p in self._batches(exemplars, items))
        responses = []
        for batch in await asyncio.gather(*calls, return_exceptions=True):  # all are paid for
            if isinstance(batch, BaseException):
                raise batch
            responses += batch
        return responses

    def recalled(
        self, exemplars: ExemplarSet, items: Sequence[Example], purpose: str
    ) -> list[Response]:
        """What `responses` gave before a resume, as far as the journal has it."""
        answers = (self._meter.recall(purpose, p) for p in self._batches(exemplars, items))
        return [response for answer in answers if answer for response in _responses(answer)]

    def bound(self, exemplars: ExemplarSet, items: Sequence[Example]) -> Cost:
        """What is reserved for one of these items, on average."""
        prompts = [self._prompt.render(exemplars, item.text) for item in items]
        return NOTHING.plus(self._meter.cost(self.reader.bound(prompts)), 1 / len(items))

    def estimate(self, bound: Cost, items: int) -> Cost:
        """What items with this bound should really cost, going by the calls so far."""
        billed, bounded = self._tokens["billed"], self._tokens["bounded"]
        # Racing is slower than the final scores, as it reads a new prefix for every few items.
        pace = self._paces["validation"].seconds or self._paces["race"].seconds
        share = min(MARGIN * billed / bounded, 1) if bounded else 1
        return Cost(seconds=MARGIN * pace * items).plus(bound, share)

    def forget_pace(self) -> None:
        self._paces.clear()

    def _batches(self, exemplars: ExemplarSet, items: Sequence[Example]) -> list[list[Prompt]]:
        prompts, size = [self._prompt.render(exemplars, i.text) for i in items], self.reader.batch
        return [prompts[at : at + size] for at in range(0, len(prompts), size)]

    async def _call(
        self, purpose: str, exemplars: ExemplarSet, prompts: list[Prompt]
    ) -> list[Response]:
        PREFIX.set(tuple(exemplars))  # each call is a task of its own
        if (answer := self._meter.recall(purpose, prompts)) is None:
            self._paces[purpose].begin()
            answer = await self._meter.read(purpose, self.reader, prompts)
            self._paces[purpose].end(len(prompts))
            self._tally(answer)
        return _responses(answer)

    def _tally(self, answer: dict[str, Any]) -> None:
        self._tokens["bounded"] += answer["bound"]
        self._tokens["billed"] += answer["prompt_tokens"] + answer["completion_tokens"]


class _Pace:
    """Seconds for an item, over the time when calls were under way."""

    def __init__(self) -> None:
        self.seconds = self._busy = self._since = 0.0
        self._open = self._items = 0

    def begin(self) -> None:
        self._since = self._since if self._open else time.monotonic()
        self._open += 1

    def end(self, items: int) -> None:
        now = time.monotonic()
        self._busy, self._since = self._busy + now - self._since, now
        self._open, self._items = self._open - 1, self._items + items
        self.seconds = self._busy / self._items


def _responses(answer: dict[str, Any]) -> list[Response]:
    return list(answer["log_probs"]) if "log_probs" in answer else [answer["text"]]
