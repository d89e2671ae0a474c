"""Retries the requests that a server fails, and slows all of them down to its rate limit."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

import tenacity

from evosearch.models.base import Unavailable

log = logging.getLogger(__name__)

MAX_RETRY_AFTER = 3600  # seconds
MAX_ATTEMPTS = 30  # of one request, while no other succeeds
LEAST_GAP, MOST_GAP = 0.02, 10  # seconds between requests
_BACKOFF = tenacity.wait_exponential(0.25, max=8) + tenacity.wait_random(0, 0.25)


class Retries:
    """One model's. Patience runs out only while none of its requests succeeds."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._throttle = _Throttle()
        self._succeeded_at = self._quiet_until = 0.0

    async def run(self, request: Callable[[], Awaitable[None]]) -> None:
        failures: list[float] = []  # when each came, plus any wait that the server asked for

        def wait(state: tenacity.RetryCallState) -> float:
            error: Any = state.outcome and state.outcome.exception()
            told: float = (
                error.retry_after if 0 < (error.retry_after or 0) <= MAX_RETRY_AFTER else 0
            )
            now = time.monotonic()
            failures[:] = [*(at for at in failures if at > self._succeeded_at), now]
            if told:  # a server that names a wait is not down
                failures[0] = now + told
            if state.attempt_number >= 3 and now > self._quiet_until:
                self._quiet_until = now + 30
                log.warning("Retrying: %s", error)
            return told or _BACKOFF(state)

        def stop(state: tenacity.RetryCallState) -> bool:
            return len(failures) >= MAX_ATTEMPTS or time.monotonic() - failures[0] >= self._patience

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Unavailable), wait=wait, stop=stop, reraise=True
        )
        try:
            await retrying(self._throttle.run, request)
        except Unavailable:
            self._throttle.gap = 0  # the run is ending, so the others need not wait their turn
            raise
        self._succeeded_at = time.monotonic()


class _Throttle:
    """Keeps a gap between requests, which a 429 widens and each success narrows."""

    def __init__(self) -> None:
        self.gap = 0.0
        self._queue = asyncio.Lock()
        self._next = self._widened_at = 0.0
        self._streak = 0  # successes since it was widened

    async def run(self, request: Callable[[], Awaitable[None]]) -> None:
        if self.gap:
            async with self._queue:
                while self.gap and (left := self._next - time.monotonic()) > 0:
                    await asyncio.sleep(min(left, self.gap / 4))  # a 429 can bring it forward
                self._next = time.monotonic() + self.gap
        sent_at = time.monotonic()
        try:
            await request()
        except Unavailable as error:
            if error.status == 429 and sent_at > self._widened_at:  # once for a whole burst
                self.gap = min(max(self.gap * (1.2 if self._streak else 1.5), LEAST_GAP), MOST_GAP)
                self._widened_at, self._streak = time.monotonic(), 0
                self._next = self._widened_at + self.gap / 4  # it used none of the quota
            raise
        self._streak += 1
        narrower = self.gap * 0.97**self._streak
        self.gap = narrower if narrower > LEAST_GAP / 2 else 0
