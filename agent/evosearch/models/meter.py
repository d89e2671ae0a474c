"""Every model call passes here: it is reserved, journalled, retried, and never paid for twice."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import tenacity

from evosearch.errors import RunError
from evosearch.models.base import (
    Answer,
    Failed,
    Model,
    Prompt,
    Reader,
    Reply,
    Request,
    Unavailable,
    token_bound,
)
from evosearch.search.budget import NOTHING, Budget, Cost
from evosearch.task import ModelSettings

log = logging.getLogger(__name__)

LEAST_REPLY_TOKENS = 128  # the budget's last request may get this little room, but no less
MAX_RETRY_AFTER = 3600


class Ledger(Protocol):
    """The meter's view of the journal."""

    answers: dict[str, dict[str, Any]]

    def sent(self, key: str, reserved: Cost) -> None: ...

    def released(self, key: str) -> None: ...

    def answered(self, key: str, answer: dict[str, Any]) -> None: ...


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
        self._quiet_until = 0.0

    @property
    def begins_replies(self) -> bool:
        return self.model.continues and self.settings.begin_reply

    def max_tokens(self, answer: int) -> int:
        """Room for an answer of this many tokens, and for thinking unless we begin the reply."""
        return self.settings.max_tokens or (answer if self.begins_replies else max(answer, 8192))

    async def generate(self, key: str, request: Request) -> Reply:
        answer = await self._call(
            key,
            lambda room: self.model.generate(replace(request, max_tokens=room)),
            Answer(token_bound(request.prompt + request.begun), request.max_tokens),
            least=min(request.max_tokens, LEAST_REPLY_TOKENS),
            notes={"prompt": request.prompt},
        )
        return Reply(
            answer["prompt_tokens"], answer["completion_tokens"], answer["text"], answer["cut_off"]
        )

    async def read(self, purpose: str, reader: Reader, prompts: Sequence[Prompt]) -> dict[str, Any]:
        """The fields of the reader's answer."""
        key, bound = _key(purpose, prompts), reader.bound(prompts)
        notes = {"purpose": purpose, "bound": bound.prompt_tokens + bound.completion_tokens}
        return await self._call(
            key, lambda _: reader.read(prompts), bound, bound.completion_tokens, notes
        )

    @property
    def readings(self) -> list[dict[str, Any]]:
        return [answer for answer in self._ledger.answers.values() if "bound" in answer]

    def recall(self, purpose: str, prompts: Sequence[Prompt]) -> dict[str, Any] | None:
        return self._ledger.answers.get(_key(purpose, prompts))

    def decide(self, key: str, decision: Callable[[], Any]) -> Any:
        """A choice that needs no model, journalled so that a resume scores the same one."""
        if key not in self._ledger.answers:
            free = vars(Answer(0, 0)) | {"dollars": None}
            self._ledger.answered(key, free | {"decision": decision()})
        return self._ledger.answers[key]["decision"]

    def cost(self, answer: Answer) -> Cost:
        read, written, price = answer.prompt_tokens, answer.completion_tokens, self.settings.price
        dollars = (read * price.prompt + written * price.completion) / 1e6 if price else 0
        return Cost(read + written, dollars)

    def weigh(self, answer: Answer) -> float:
        """What an allocator charges: tokens, or millionths of a dollar if they have a price."""
        cost = self.cost(answer)
        return max(cost.dollars * 1e6 if self.settings.price else cost.tokens, 1)

    async def _call(
        self,
        key: str,
        send: Callable[[int], Awaitable[Answer]],
        bound: Answer,
        least: int,
        notes: dict[str, Any],
    ) -> dict[str, Any]:
        """`send` is told how many completion tokens it may use: from `least` to `bound`'s."""
        fixed, unit = self.cost(Answer(bound.prompt_tokens, 0)), self.cost(Answer(0, 1))

        async def attempt() -> None:
            room = await self._budget.reserve(fixed, unit, least, bound.completion_tokens)
            reserved = spent = fixed.plus(unit, room)
            try:
                self._ledger.sent(key, reserved)
                answer = await send(room)
            except RunError as error:
                if not (isinstance(error, Failed) and error.billed):
                    spent = NOTHING
                    self._ledger.released(key)
                raise
            else:
                spent = self.cost(answer)
                dollars = spent.dollars if self.settings.price else None
                self._ledger.answered(key, vars(answer) | notes | {"dollars": dollars})
            finally:
                self._budget.settle(reserved, spent)

        if key not in self._ledger.answers:
            async with self._slots:
                await self._retrying()(attempt)
        return self._ledger.answers[key]

    def _retrying(self) -> tenacity.AsyncRetrying:
        backoff = tenacity.wait_exponential(0.25, max=8) + tenacity.wait_random(0, 0.25)
        paused = 0.0  # without being told to; a server that names a wait is not down

        def wait(state: tenacity.RetryCallState) -> float:
            nonlocal paused
            error: Any = state.outcome and state.outcome.exception()
            told = error.retry_after is not None and 0 < error.retry_after <= MAX_RETRY_AFTER
            pause: float = error.retry_after if told else backoff(state)
            paused += 0 if told else pause
            if state.attempt_number >= 3 and time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + 30
                log.warning("Retrying: %s", error)
            return pause

        return tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            wait=wait,
            stop=lambda state: paused > self.settings.patience or state.attempt_number >= 30,
            reraise=True,
        )


def _key(purpose: str, prompts: Sequence[Prompt]) -> str:
    return f"{purpose} {hashlib.sha256(repr(list(prompts)).encode()).hexdigest()[:24]}"
