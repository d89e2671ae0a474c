"""Builds result.json from the journal. Its scores are in the task's own direction."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from evosearch.evolution.candidate import Candidate, Family
from evosearch.evolution.memo import TUNING_EVALUATIONS
from evosearch.evolution.policies import Evolution
from evosearch.evolution.pool import Pool
from evosearch.results.held_out import Comparison, comparison_of
from evosearch.results.records import fates
from evosearch.results.screening import Screen, screen_of
from evosearch.runs.history import History, Outcome
from evosearch.task import Task


class Standing(BaseModel):
    score: float | None = None
    test_score: float | None = None
    metrics: dict[str, float] = {}  # secondary ones


class Best(Standing):
    path: str | None = None  # inside the run's folder
    query: int | None = None


class PoolSize(BaseModel):
    size: int
    peak: int


class Spent(BaseModel):
    queries: int
    evaluations: int
    duplicates: int
    twins: int
    dropped: int
    failures: int
    tuning_evaluations: int
    item_scores: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    unconfirmed_tokens: int
    dollars: float | None
    seconds: float
    by_operator: dict[str, int]
    by_policy: dict[str, dict[str, int]]


class Arm(BaseModel):
    """What one of evolution's operators cost and earned."""

    kind: Literal["llm", "model-free"] = "model-free"
    queries: int = 0
    tokens: int = 0  # for proposing
    failures: int = 0
    duplicates: int = 0
    improvements: int = 0  # new bests on the search's own split
    gain: float = 0  # their sum


class Result(BaseModel):
    verdict: Outcome
    reason: str | None  # what cut the run short
    warnings: list[str]
    screen: Screen
    start: Standing
    best: Best
    comparison: Comparison | None
    arms: dict[str, Arm]
    pool: PoolSize
    spent: Spent
    folder: Path = Field(exclude=True)


def result_of(history: History, task: Task, folder: Path, path: str | None) -> Result:
    def score(utility: float | None) -> float | None:
        return None if utility is None else task.score_of(utility)

    def standing(role: str, candidate: Candidate | None) -> dict[str, Any]:
        so_far = candidate.utility if candidate and candidate.viable else None
        final = history.standings.get(role, {"utility": so_far})
        return {
            "score": score(final["utility"]),
            "test_score": score(final.get("test_utility")),
            "metrics": candidate.evaluation.metrics if candidate else {},
        }

    best = history.winner
    return Result(
        verdict=history.ending.get("verdict", "unfinished"),
        reason=history.ending.get("reason"),
        warnings=_warnings(history),
        screen=screen_of(history, task),
        start=Standing(**standing("start", history.start)),
        best=Best(path=path, query=best.id if best else None).model_copy(
            update=standing("best", best)
        ),
        comparison=comparison_of(history.standings),
        arms=_arms(history),
        pool=PoolSize(size=task.pool.size, peak=_peak(history, task)),
        spent=_spent(history),
        folder=folder,
    )


def _arms(history: History) -> dict[str, Arm]:
    arms: defaultdict[str, Arm] = defaultdict(Arm)
    for candidate, fate, gain in fates(history):
        if candidate.query.policy == Evolution.name:
            arm = arms[candidate.query.operator]
            arm.queries += 1
            arm.duplicates += fate == "duplicate"
            arm.failures += fate in ("failed", "unusable")
            arm.improvements += fate == "new best"
            arm.gain += gain
            if candidate.cost:
                arm.kind, arm.tokens = "llm", arm.tokens + history.tokens[candidate.id]
    return dict(sorted(arms.items()))


def _peak(history: History, task: Task) -> int:
    """That of the pool that ran. If none did, or it was killed, that of one filled in its place."""
    if (measured := history.ending.get("peak")) is not None:
        return int(measured)
    pool = Pool(task.pool.size)
    for candidate in history.candidates.values():
        pool.add(candidate)
    return pool.peak


def _warnings(history: History) -> list[str]:
    failures = [
        f"The {name} fails on the test split: {error}"
        for role, name in (("best", "winner"), ("start", "start"))
        if (error := history.standings.get(role, {}).get("test_error"))
    ]
    return [*failures, *history.memo.warnings]


def _spent(history: History) -> Spent:
    queries = history.queries
    fate = Counter(fate for _, fate, _ in fates(history))
    families = Counter(query.family for query in queries)
    by_policy: dict[str, dict[str, int]] = {}
    for (policy, operator), count in Counter((q.policy, q.operator) for q in queries).items():
        by_policy.setdefault(policy, {})[operator] = count
    return Spent(
        queries=len(queries),
        evaluations=fate.total() - fate["start"] - fate["duplicate"] - fate["unusable"],
        duplicates=fate["duplicate"],
        twins=fate["twin"],
        dropped=fate["dropped"],
        tuning_evaluations=history.memo.get(TUNING_EVALUATIONS, 0),
        failures=fate["failed"] + fate["unusable"],
        unconfirmed_tokens=int(history.unconfirmed.tokens),
        dollars=history.dollars,
        seconds=round(history.seconds, 2),
        by_operator={family.value: families[family] for family in Family},
        by_policy=by_policy,
        **history.usage,
    )
