"""Says how far a run has come, for the live view and for a caller's callback."""

from dataclasses import dataclass
from typing import Self

from evosearch.evolution.candidate import Family
from evosearch.runs.history import History
from evosearch.runs.journal import Event
from evosearch.task import sign_of

MILESTONES = ("open", "candidate", "verdict", "standing")  # the events that change it


@dataclass(frozen=True)
class Progress:
    phase: str  # screen, search or final scores; or the policy that runs alone
    queries: int
    budget: int
    best: float | None  # on the split that the search uses
    by_operator: dict[str, int]
    tokens: int
    dollars: float | None
    seconds: float
    seconds_left: float | None  # until a cap is reached, at this phase's pace

    @classmethod
    def of(cls, history: History, event: Event) -> Self:
        opening, leader = history.opening, history.leader
        sign = sign_of(opening["task"].get("direction", "maximize"))
        phase = opening["policy"] or ("search" if history.verdict else "screen")
        closing = event.kind == "standing"
        return cls(
            phase="final scores" if closing else phase,
            queries=history.families.total(),
            budget=opening["task"]["budget"]["queries"],
            best=sign * leader.utility + 0.0 if leader else None,
            by_operator={family.value: history.families[family] for family in Family},
            tokens=history.usage["prompt_tokens"] + history.usage["completion_tokens"],
            dollars=history.dollars,
            seconds=history.seconds,
            seconds_left=None if closing else _seconds_left(history),
        )


def _seconds_left(history: History) -> float | None:
    caps, (queries, spent) = history.opening["task"]["budget"], history.phase_began
    now = history.committed._replace(seconds=history.seconds)
    if history.families.total() <= queries:
        return None
    done = history.families.total() + len(history.pending) / 2  # those in flight are half done
    plan, screen_only = history.registration["plan"], history.opening["screen_only"]
    most = plan["queries"] + plan["measured"] + plan["extra"]
    limits = [most if screen_only else caps["queries"], *map(caps.get, now._fields)]
    return min(
        max(limit - used, 0) / (used - before) * float(now.seconds - spent.seconds)
        for limit, used, before in zip(limits, (done, *now), (queries, *spent), strict=True)
        if limit and used > before
    )
