"""Builds the screen's part of result.json: its verdict, its cost, and whether it was right."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from evosearch.evolution.budget import Cost
from evosearch.evolution.policies import Evolution
from evosearch.runs.history import History
from evosearch.runs.kinds import class_of
from evosearch.runs.relocation import rebased
from evosearch.screen.gate import Verdict, reaches, recovery, result_ratio
from evosearch.task import Task


class Bill(BaseModel):
    queries: int = 0
    tokens: int = 0
    seconds: float = 0
    dollars: float | None = None


class Ledger(BaseModel):
    spent: Bill  # by the screen
    search: Bill  # the rest of the budget, at the screen's rates
    avoided: Bill  # that, if the refusal stood


class Hindsight(BaseModel):
    """The paper's test of its own rule. Evolution beat nothing unless it made the winner."""

    beat_cheap: bool
    beat_frontier: bool
    gain: float  # over the cheap tier, positive if better
    cheap_share: float | None  # R_screen, with the search's result as the frontier
    verdict_right: bool


class Screen(BaseModel):
    r_screen: float | None = None
    interval: tuple[float, float] | None = None
    floor: float | None = None
    cheap: float | None = None
    frontier: float | None = None
    forced: bool
    threshold: float
    refused: bool | None = None
    too_small: bool = False
    result_ratio: float | None = None
    gain_ratio: float | None = None
    headroom: float | None = None
    method: Literal["projected", "measured"]
    baselines: dict[str, float | None] = {}
    ledger: Ledger | None = None
    hindsight: Hindsight | None = None
    registration: str | None
    amended: list[str]  # settings that a resume changed


def screen_of(history: History, task: Task) -> Screen:
    screen = Screen(
        forced=history.opening["force"],
        threshold=task.screen.threshold,
        method=task.screen.frontier,
        registration=history.registration.get("hash"),
        amended=sorted(set(_amended(history.openings))),
    )
    if not (verdict := history.verdict):
        return screen
    searched = any(query.policy == Evolution.name for query in history.queries)
    start = history.standings.get("start", {}).get("utility")
    floor_is_start = class_of(task).screen_floor is None
    origin = verdict.floor if floor_is_start or start is None else start
    return screen.model_copy(
        update={
            "r_screen": verdict.r_screen,
            "interval": verdict.interval,
            "floor": task.score_of(verdict.floor),
            "cheap": task.score_of(verdict.cheap),
            "frontier": task.score_of(verdict.frontier),
            "refused": verdict.refused,
            "too_small": not verdict.enough,
            "result_ratio": result_ratio(verdict.cheap, verdict.frontier, task.sign),
            "gain_ratio": recovery(origin, verdict.cheap, verdict.frontier),
            "headroom": verdict.frontier - verdict.cheap,
            "baselines": {
                name: None if best is None else task.score_of(best)
                for name, best in verdict.baselines.items()
            },
            "ledger": _ledger(history, task, saved=verdict.refused and not searched),
            "hindsight": _hindsight(verdict, history) if searched else None,
        }
    )


def _ledger(history: History, task: Task, saved: bool) -> Ledger:
    def bill(queries: float, cost: Cost) -> Bill:
        return Bill(
            queries=int(queries),
            tokens=round(cost.tokens),
            seconds=round(cost.seconds, 2),
            dollars=None if history.dollars is None else cost.dollars,
        )

    queries, spent, recurring = history.screen_cost
    each, caps = Cost().plus(recurring, 1 / max(queries, 1)), task.budget
    limits = zip((caps.tokens, caps.dollars, caps.seconds), spent, each, strict=True)
    affordable = [(cap - used) / price for cap, used, price in limits if cap and price]
    rest = max(min([caps.queries - queries, *affordable]), 0)
    search = bill(rest, Cost().plus(each, rest))
    return Ledger(
        spent=bill(queries, spent), search=search, avoided=search if saved else bill(0, Cost())
    )


def _hindsight(verdict: Verdict, history: History) -> Hindsight | None:
    winner = history.standings.get("best", {})
    if (ended := winner.get("utility")) is None:
        return None
    evolved = history.candidates[winner["id"]].query.policy == Evolution.name
    ours, theirs = (history.candidates[n].evaluation.ties for n in (winner["id"], verdict.champion))
    beat_cheap = evolved and (ended, *ours) > (verdict.cheap, *theirs)
    share = recovery(verdict.floor, verdict.cheap, ended)
    sufficed = not beat_cheap if share is None else reaches(share, verdict.threshold)
    return Hindsight(
        beat_cheap=beat_cheap,
        beat_frontier=evolved and ended > verdict.frontier,
        gain=ended - verdict.cheap if evolved else 0,
        cheap_share=share,
        verdict_right=verdict.refused == sufficed,
    )


def _amended(openings: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """A path that has moved with the task's folder has not changed."""
    for later in openings[1:]:
        old, new = (Path(opening["origin"]).parent for opening in (openings[0], later))
        moved = rebased(first := openings[0]["task"], old, new)
        yield from set(_changes(first, later["task"])) & set(_changes(moved, later["task"]))


def _changes(first: Mapping[str, Any], later: Mapping[str, Any]) -> Iterator[str]:
    """A setting that is newer than the run is not among the first, and has not changed."""
    for key, value in first.items():
        if isinstance(value, dict) and value and isinstance(later.get(key), dict):
            yield from (f"{key}.{inner}" for inner in _changes(value, later[key]))
        elif later.get(key) != value:
            yield key
