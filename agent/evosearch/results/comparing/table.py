"""Builds compare.json. Its scores are in the task's own direction, with 95% intervals."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from scipy.stats import t as student

from evosearch.evolution.candidate import FAILED
from evosearch.results.result import Result
from evosearch.runs.history import History
from evosearch.task import Task

Floats = NDArray[np.float64]
DEFAULT_EPSILON = 0.05  # of the best policy's gain
RESAMPLES = 400


class Trial(NamedTuple):
    curve: Floats  # the best utility after 0, 1, 2... queries; NaN until a candidate works
    result: Result

    @classmethod
    def of(cls, history: History, result: Result) -> Trial:
        utilities = np.full(history.count + 1, FAILED)
        for candidate in history.candidates.values():
            if candidate.viable:
                at = max(candidate.id, 0)
                utilities[at] = max(utilities[at], candidate.utility)
        curve = np.maximum.accumulate(utilities)
        return cls(np.where(curve > FAILED, curve, np.nan), result)


class Estimate(BaseModel):
    """Of a mean over seeds. It is null if a seed has no value, and one seed gives no interval."""

    mean: float | None
    interval: tuple[float, float] | None
    by_seed: list[float | None]

    @classmethod
    def of(cls, values: Sequence[float | None] | Floats) -> Estimate:
        sample = np.array(values, float)
        count, mean, half = len(sample), sample.mean(), math.nan
        if count > 1:
            half = student.ppf(0.975, count - 1) * sample.std(ddof=1) / math.sqrt(count)
        return cls(
            mean=None if np.isnan(mean) else float(mean),
            interval=None if np.isnan(half) else (float(mean - half), float(mean + half)),
            by_seed=[None if math.isnan(value) else value for value in sample],
        )


class Reach(BaseModel):
    """When the mean curve comes within epsilon of the best policy's end; null if it never does."""

    queries: int | None
    interval: tuple[int | None, int | None] | None
    by_seed: list[int | None]


class Row(BaseModel):
    best_after: dict[int, Estimate]
    test_score: Estimate
    to_reach: Reach
    tokens: Estimate
    seconds: Estimate


class Table(BaseModel):
    best_policy: str | None
    target: float | None  # the best policy's mean final score, less epsilon
    epsilon: float | None
    policies: dict[str, Row]
    folder: Path = Field(exclude=True)


def table_of(
    trials: Mapping[str, Sequence[Trial]], task: Task, epsilon: float | None, folder: Path
) -> Table:
    utilities = curves(trials)
    queries = next(iter(utilities.values())).shape[1] - 1
    finals = {name: end for name, c in utilities.items() if not np.isnan(end := c[:, -1].mean())}
    best = max(finals, key=finals.__getitem__, default=None)
    target = None
    if best is not None:
        gain = finals[best] - np.nanmin(utilities[best], axis=1).mean()
        epsilon = float(DEFAULT_EPSILON * gain) if epsilon is None else epsilon
        target = float(finals[best] - epsilon)
    marks = sorted({math.ceil(queries * share) for share in (0.125, 0.25, 0.5, 1)})
    rows = {}
    for name, runs in trials.items():
        spent = [trial.result.spent for trial in runs]
        rows[name] = Row(
            best_after={n: Estimate.of(task.sign * utilities[name][:, n] + 0.0) for n in marks},
            test_score=Estimate.of([trial.result.best.test_score for trial in runs]),
            to_reach=reach(utilities[name], math.inf if target is None else target),
            tokens=Estimate.of([one.prompt_tokens + one.completion_tokens for one in spent]),
            seconds=Estimate.of([one.seconds for one in spent]),
        )
    shown = None if target is None else task.score_of(target)
    return Table(best_policy=best, target=shown, epsilon=epsilon, policies=rows, folder=folder)


def curves(trials: Mapping[str, Sequence[Trial]]) -> dict[str, Floats]:
    """A row for each seed. A run that ended early, at another limit, stays at its best."""
    length = max(len(trial.curve) for runs in trials.values() for trial in runs)
    return {
        name: np.array([np.pad(t.curve, (0, length - len(t.curve)), "edge") for t in runs])
        for name, runs in trials.items()
    }


def reach(utilities: Floats, target: float) -> Reach:
    """The interval is from a bootstrap over the seeds."""

    def first(curve: Floats) -> int | None:
        reached = (curve >= target) | np.isclose(curve, target, rtol=1e-12, atol=0)
        return int(reached.argmax()) if reached.any() else None

    rng = np.random.default_rng(0)
    drawn = [first(rng.choice(utilities, len(utilities)).mean(axis=0)) for _ in range(RESAMPLES)]
    drawn.sort(key=lambda queries: math.inf if queries is None else queries)
    tail = RESAMPLES // 40
    return Reach(
        queries=first(utilities.mean(axis=0)),
        interval=(drawn[tail], drawn[-tail - 1]) if len(utilities) > 1 else None,
        by_seed=list(map(first, utilities)),
    )
