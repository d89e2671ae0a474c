"""Enforces the caps. Money and tokens are reserved before they are spent, so no cap is passed."""

import asyncio
import math
from collections.abc import Callable
from typing import NamedTuple

from evosearch.evolution.candidate import Candidate


class Exhausted(Exception):
    """The budget allows no more."""

    def __init__(self, setting: str, state: str) -> None:
        super().__init__(f"budget.{setting} is {state}")
        self.setting = setting


TARGET_REACHED = str(Exhausted("target", "reached"))


class Cost(NamedTuple):
    tokens: float = 0
    dollars: float = 0
    seconds: float = 0

    def plus(self, other: Cost, times: float = 1) -> Cost:
        return Cost(
            self.tokens + times * other.tokens,
            self.dollars + times * other.dollars,
            self.seconds + times * other.seconds,
        )


NOTHING = Cost()
UNLIMITED = Cost(math.inf, math.inf, math.inf)


class Budget:
    def __init__(
        self, queries: int, cap: Cost = UNLIMITED, spent: Cost = NOTHING, target: float = math.inf
    ) -> None:
        self.queries = queries
        self.cap = cap
        self.target = target  # a utility that is good enough
        self.set_aside: Callable[[], Cost] = lambda: NOTHING  # what scoring the winner will need
        self._committed = spent
        self._open = 0
        self._settled = asyncio.Event()

    @property
    def left(self) -> Cost:
        return self.cap.plus(self._committed, -1).plus(self.set_aside(), -1)

    @property
    def caps_spending(self) -> bool:
        return min(self.cap.tokens, self.cap.dollars) < math.inf

    def is_met_by(self, leader: Candidate | None) -> bool:
        return leader is not None and leader.utility >= self.target

    async def reserve(self, fixed: Cost, unit: Cost, least: int, most: int) -> int:
        """Reserve `fixed` and `most` units, waiting while open reservations may free enough.

        With none open, as few as `least` units will do. Returns how many were reserved.
        """
        while True:
            units, limit = self._affordable(fixed, unit)
            if units >= (most if self._open else least):
                granted = int(min(units, most))
                self._committed = self._committed.plus(fixed).plus(unit, granted)
                self._open += 1
                return granted
            if not self._open:
                raise self._exhausted(limit, fixed.plus(unit, least))
            self._settled.clear()
            await self._settled.wait()

    def settle(self, reserved: Cost, actual: Cost) -> None:
        self._committed = self._committed.plus(reserved, -1).plus(actual)
        self._open -= 1
        self._settled.set()

    def _exhausted(self, limit: str, needed: Cost) -> Exhausted:
        need, left, aside = (getattr(cost, limit) for cost in (needed, self.left, self.set_aside()))
        kept = f", once {aside:.7g} are set aside for the final scores" if aside else ""
        return Exhausted(
            limit,
            f"used up: the next request needs up to {need:.7g}, "
            f"and {max(left, 0):.7g} are left{kept}",
        )

    def _affordable(self, fixed: Cost, unit: Cost) -> tuple[float, str]:
        """How many units fit beside `fixed`, and which cap decides that."""
        rooms = self.left.plus(fixed, -1)
        return min(
            (room / price if price else math.copysign(math.inf, room), name)
            for name, room, price in zip(("tokens", "dollars"), rooms, unit, strict=False)
        )
