"""Asks the model about items under one set's prompt, and estimates what more would cost."""

import asyncio
import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

from evosearch.errors import RunError
from evosearch.evolution.budget import NOTHING, Cost
from evosearch.evolution.memo import Memo
from evosearch.exemplars.data import Example, Splits
from evosearch.exemplars.prompt import ExemplarSet, FewShot
from evosearch.models.base import PREFIX, Declined, Overflow, Prompt, Reader
from evosearch.models.meter import Meter

Response = Any  # each label's log-probability, or a free-form reply; None for an item left out

RACE = "race"  # the purpose of the calls that score sets during the search
MARGIN = 1.25  # on estimates
MOST_LEFT_OUT = 0.25  # of the items; past that, the scores would describe another task


class Unshowable(Exception):
    """A set has an exemplar that the server will not take."""


class PromptScorer:
    def __init__(
        self, prompt: FewShot, splits: Splits, meter: Meter, reader: Reader, memo: Memo
    ) -> None:
        self._splits = splits
        self._memo = memo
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
        if purpose == RACE:
            self._require_showable(exemplars)
        calls = (self._answers(purpose, exemplars, batch) for batch in self._batches(items))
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
        prompts = (self._prompts(exemplars, batch) for batch in self._batches(items))
        answers = (self._meter.recall(purpose, batch) for batch in prompts)
        return [response for answer in answers if answer for response in _responses(answer)]

    def is_left_out(self, example: Example) -> bool:
        return self._memo.has_warned(_warning_key(example))

    def bound(self, exemplars: ExemplarSet, items: Sequence[Example]) -> Cost:
        """What is reserved for one of these items, on average."""
        bound = self.reader.bound(self._prompts(exemplars, items))
        return NOTHING.plus(self._meter.cost(bound), 1 / len(items))

    def estimate(self, bound: Cost, items: int) -> Cost:
        """What items with this bound should really cost, going by the calls so far."""
        billed, bounded = self._tokens["billed"], self._tokens["bounded"]
        # Racing is slower than the final scores, as it reads a new prefix for every few items.
        pace = self._paces["validation"].seconds or self._paces[RACE].seconds
        share = min(MARGIN * billed, max(billed, bounded)) / bounded if bounded else 1
        return Cost(seconds=MARGIN * pace * items).plus(bound, share)

    def forget_pace(self) -> None:
        self._paces.clear()

    def _batches(self, items: Sequence[Example]) -> Iterator[Sequence[Example]]:
        return batched(items, self.reader.batch, strict=False)

    def _prompts(self, exemplars: ExemplarSet, items: Sequence[Example]) -> list[Prompt]:
        return [self._prompt.render(exemplars, item.text) for item in items]

    async def _answers(
        self, purpose: str, exemplars: ExemplarSet, items: Sequence[Example]
    ) -> list[Response]:
        """Only chat servers decline a prompt, and they are asked about one item at a time."""
        if len(items) == 1 and self.is_left_out(items[0]):
            return [None]
        try:
            return await self._call(purpose, exemplars, self._prompts(exemplars, items))
        except Declined as refusal:
            if isinstance(refusal, Overflow) or len(items) > 1:
                raise
            if exemplars and purpose == RACE and not await self._declined_alone(items[0]):
                for index in exemplars:  # a set that has been raced is known to be showable
                    await self._declined_alone(self._splits.candidates[index])
                self._require_showable(exemplars)
            self._leave_out(items[0], refusal)
            return [None]

    async def _declined_alone(self, example: Example) -> bool:
        """Asks about it without exemplars, and leaves it out if that is declined too."""
        return await self._answers("probe", (), [example]) == [None]

    def _leave_out(self, example: Example, refusal: Declined) -> None:
        for split in (self._splits.search, self._splits.validation, self._splits.test):
            if example in split and sum(map(self.is_left_out, split)) > MOST_LEFT_OUT * len(split):
                raise RunError(f"the model declines too many items to score a prompt: {refusal}")
        self._memo.warn(_warning_key(example), f"Left out the row {example.text!r:.120}: {refusal}")

    def _require_showable(self, exemplars: ExemplarSet) -> None:
        for exemplar in (self._splits.candidates[index] for index in exemplars):
            if self.is_left_out(exemplar):
                raise Unshowable(f"the server declines its exemplar {exemplar.text!r:.120}")

    async def _call(
        self, purpose: str, exemplars: ExemplarSet, prompts: list[Prompt]
    ) -> list[Response]:
        PREFIX.set(tuple(exemplars))  # each call is a task of its own
        if (answer := self._meter.recall(purpose, prompts)) is None:
            self._paces[purpose].begin()
            try:
                answer = await self._meter.read(purpose, self.reader, prompts)
            finally:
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


def _warning_key(example: Example) -> str:
    return f"left out {hashlib.sha256(example.text.encode()).hexdigest()[:16]}"


def _responses(answer: dict[str, Any]) -> list[Response]:
    return list(answer["log_probs"]) if "log_probs" in answer else [answer["text"]]
