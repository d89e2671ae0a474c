"""Every model call passes here: it is reserved, journalled, retried, and never paid for twice."""

import asyncio
import hashlib
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol
from weakref import WeakValueDictionary

from evosearch.errors import RunError
from evosearch.evolution.budget import NOTHING, Budget, Cost
from evosearch.evolution.memo import Memo
from evosearch.models.base import (
    Answer,
    CutOff,
    Declined,
    Failed,
    Model,
    PrefillIgnored,
    Prompt,
    Reader,
    Reply,
    Request,
    token_bound,
    without_reasoning,
)
from evosearch.models.retries import Retries
from evosearch.task import ModelSettings, Price

log = logging.getLogger(__name__)

LEAST_REPLY_TOKENS = 128  # the budget's last request may get this little room, but no less
DEFAULT_ROOM, MOST_ROOM, GROWTH = 8192, 131_072, 4
PROPOSAL, ANSWER = "proposal", "answer"  # replies for these two uses differ greatly in length
_FREE = Price(prompt=0, completion=0)


class Habits(NamedTuple):
    """What a model's replies have shown, which decides how much the next request reserves."""

    room: int = 0  # what they need, once some have been cut off
    longest: int = 0  # the most tokens billed for one, which a server may not hold to its room
    markup: float = 1  # the most that a server has charged, over the task's prices
    continues: bool = True  # false once the server has ignored the start that we gave a reply


class Ledger(Protocol):
    """The meter's view of the journal."""

    answers: dict[str, dict[str, Any]]
    memo: Memo

    def record(self, kind: str, **data: Any) -> None: ...


class Meter:
    def __init__(
        self,
        model: Model,
        settings: ModelSettings,
        budget: Budget,
        ledger: Ledger,
        concurrency: int,
    ) -> None:
        self.model = model
        self.settings = settings
        self._budget = budget
        self._ledger = ledger
        self._slots = asyncio.Semaphore(concurrency)
        self._retries = Retries(settings.patience)
        self._locks = WeakValueDictionary[str, asyncio.Lock]()
        self._cut_offs: list[bool] = []  # of the proposals, since their room last grew

    @property
    def begins_replies(self) -> bool:
        return (
            self.model.continues and self.settings.begin_reply and self._habits(PROPOSAL).continues
        )

    @property
    def has_proposed(self) -> bool:
        return self._has_billed(PROPOSAL)

    def max_tokens(self, answer: int) -> int:
        """Room for an answer of this many tokens, and for thinking unless we begin the reply."""
        thinking = 0 if self.begins_replies else max(DEFAULT_ROOM, self._habits(PROPOSAL).room)
        return self.settings.max_tokens or max(answer, thinking)

    async def ask(self, prompt: str, seed: int = 0) -> str:
        """The model's answer. A run pays only once for the same prompt and seed."""
        request = Request(prompt, seed, self.max_tokens(DEFAULT_ROOM))
        reply = await self.generate(_key(f"{self.settings.name} {seed}", [prompt]), request)
        return without_reasoning(reply.text)

    async def generate(self, key: str, request: Request) -> Reply:
        """After PrefillIgnored, `begins_replies` is false, and the request must be made anew."""
        try:
            answer = await self._call(
                key,
                PROPOSAL,
                lambda room: self.model.generate(replace(request, max_tokens=room)),
                Answer(token_bound(request.prompt + request.prefill), request.max_tokens),
                notes={"prompt": request.prompt},
            )
        except PrefillIgnored as error:
            if self.begins_replies:
                log.warning("From now on the model writes whole replies: %s.", error)
            self._learn(PROPOSAL, continues=False)
            raise
        if not (request.prefill or self.settings.max_tokens):
            self._note_cut_off(request.max_tokens, answer["cut_off"])
        return Reply(
            **{name: answer[name] for name in Reply.__dataclass_fields__ if name in answer}
        )

    async def read(self, purpose: str, reader: Reader, prompts: Sequence[Prompt]) -> dict[str, Any]:
        """The fields of the reader's answer. One that is cut off is asked for with more room."""
        if (answer := self.recall(purpose, prompts)) is not None:
            return answer
        if reader.room and not self.settings.max_tokens:
            reader.room = max(reader.room, self._habits(ANSWER).room)
        bound, room = reader.bound(prompts), reader.room
        while answer is None:
            notes = {"purpose": purpose, "bound": bound.prompt_tokens + bound.completion_tokens}
            send = partial(reader.read, prompts)
            try:
                answer = await self._call(_key(purpose, prompts), ANSWER, send, bound, notes)
            except CutOff as error:
                if self.settings.max_tokens:
                    raise RunError(f"{error}: raise model.max_tokens") from None
                if (room := GROWTH * room) > MOST_ROOM:
                    raise Declined(f"{error}, with room for {room // GROWTH:,}") from None
                bound = replace(bound, completion_tokens=room)
        if room > reader.room:
            self._give_room(ANSWER, room)
            reader.room = room
        return answer

    @property
    def readings(self) -> list[dict[str, Any]]:
        return [answer for answer in self._ledger.answers.values() if "bound" in answer]

    def recall(self, purpose: str, prompts: Sequence[Prompt]) -> dict[str, Any] | None:
        answers = self._ledger.answers
        # The first release spelt a prompt with `repr`, which changes with Python's Unicode tables.
        return answers.get(_key(purpose, prompts)) or answers.get(_key(purpose, prompts, repr))

    def cost(self, answer: Answer) -> Cost:
        """At the price that the server reports, or else at the task's."""
        dollars = self._at_list_price(answer) if answer.dollars is None else answer.dollars
        return Cost(answer.prompt_tokens + answer.completion_tokens, dollars)

    def weigh(self, answer: Answer) -> float:
        """What an allocator charges: tokens, or millionths of a dollar if they have a price."""
        cost = self.cost(answer)
        return max(cost.dollars * 1e6 if self.settings.price else cost.tokens, 1)

    async def _call(
        self,
        key: str,
        use: str,
        send: Callable[[int], Awaitable[Answer]],
        bound: Answer,
        notes: dict[str, Any],
    ) -> dict[str, Any]:
        """`send` is told how many completion tokens it may use, which is at most `bound`'s."""

        async def attempt() -> None:
            reserved, room = await self._reserve(use, bound)
            spent = reserved
            try:
                self._ledger.record(
                    "sent", key=key, tokens=reserved.tokens, dollars=reserved.dollars
                )
                answer = await send(room)
            except RunError as error:
                billed = isinstance(error, Failed) and error.billed
                if isinstance(billed, Answer):
                    spent = self.cost(billed)
                    self._ledger.record("charge", key=key, **self._bill(billed))
                    self._observe(use, billed, replace(bound, completion_tokens=room))
                elif not billed:
                    spent = NOTHING
                    self._ledger.record("released", key=key)
                raise
            else:
                spent = self.cost(answer)
                self._ledger.record("answer", key=key, **vars(answer) | notes | self._bill(answer))
                self._observe(use, answer, replace(bound, completion_tokens=room))
            finally:
                self._budget.settle(reserved, spent)

        # Until one bill has come, the next may be far above its reservation.
        cautious = self._budget.caps_spending and self.settings.served
        async with self._locks.setdefault(key, asyncio.Lock()), AsyncExitStack() as alone:
            if key not in self._ledger.answers:
                if cautious and not self._has_billed(use):
                    await alone.enter_async_context(self._locks.setdefault(use, asyncio.Lock()))
                if self._has_billed(use):
                    await alone.aclose()
                async with self._slots:
                    await self._retries.run(attempt)
        return self._ledger.answers[key]

    async def _reserve(self, use: str, bound: Answer) -> tuple[Cost, int]:
        """What was reserved, and the room that the reply gets for it."""
        _, longest, markup, _ = self._habits(use)
        prompt, room = bound.prompt_tokens, bound.completion_tokens
        price = self.settings.price or _FREE
        # A token for each byte leaves more than enough for a cache write at the usual price.
        fixed = Cost(prompt, markup * prompt * max(price.prompt, price.cache_write or 0) / 1e6)
        unit = Cost(1, markup * price.completion / 1e6)
        most = room if longest <= room else 2 * longest
        least = min(max(LEAST_REPLY_TOKENS, 2 * longest), most) if use == PROPOSAL else most
        granted = await self._budget.reserve(fixed, unit, least, most)
        return fixed.plus(unit, granted), min(granted, room)

    def _at_list_price(self, answer: Answer) -> float:
        price = self.settings.price or _FREE
        cache = answer.cached_tokens, answer.cache_write_tokens
        tokens = answer.prompt_tokens - sum(cache), answer.completion_tokens, *cache
        return math.sumprod(tokens, (price.prompt, price.completion, *price.cache_prices)) / 1e6

    def _bill(self, answer: Answer) -> dict[str, Any]:
        priced = self.settings.price or answer.dollars is not None
        return answer.usage | {"dollars": self.cost(answer).dollars if priced else None}

    def _observe(self, use: str, answer: Answer, bound: Answer) -> None:
        habits, listed = self._habits(use), self._at_list_price(answer)
        length = answer.completion_tokens + max(answer.prompt_tokens - bound.prompt_tokens, 0)
        if length == bound.completion_tokens:  # that shows only that the limit holds
            length = 0
        markup = self.cost(answer).dollars / listed if listed else 1
        self._learn(use, longest=max(habits.longest, length), markup=max(habits.markup, markup))

    def _note_cut_off(self, room: int, cut_off: bool) -> None:
        """A reply that runs on for ever now and then is no reason to give all of them more room."""
        if self.max_tokens(0) <= room < MOST_ROOM:
            self._cut_offs.append(cut_off)
            del self._cut_offs[:-12]
            if sum(self._cut_offs) >= 3:
                self._cut_offs.clear()
                self._give_room(PROPOSAL, min(GROWTH * room, MOST_ROOM))

    def _give_room(self, use: str, room: int) -> None:
        log.warning("Replies were cut off, so each now has room for %s tokens.", f"{room:,}")
        self._learn(use, room=room)

    def _learn(self, use: str, **habits: Any) -> None:
        if (now := list(self._habits(use)._replace(**habits))) != self._ledger.memo.get(
            key := self._habits_key(use)
        ):
            self._ledger.memo[key] = now

    def _habits(self, use: str) -> Habits:
        return Habits(*self._ledger.memo.get(self._habits_key(use), ()))

    def _has_billed(self, use: str) -> bool:
        return self._habits_key(use) in self._ledger.memo

    def _habits_key(self, use: str) -> str:
        return f"{use}s of {self.settings.name}"


def _key(purpose: str, prompts: Sequence[Prompt], spelt: Callable[[Any], str] = ascii) -> str:
    return f"{purpose} {hashlib.sha256(spelt(list(prompts)).encode()).hexdigest()[:24]}"
