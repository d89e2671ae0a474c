"""Reads what an evaluator returns: a score, and perhaps other metrics, feedback and an error."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from statistics import fmean
from typing import Any

import numpy as np

from evosearch.errors import shortened
from evosearch.evolution.candidate import FAILED, MAX_UTILITY, Evaluation

MAX_METRICS = 64
MAX_FEEDBACK = MAX_ERROR = 2000  # characters, each of which a prompt pays for

PLAIN_SCORE = "the score"  # its field in `Report.plain`, where no metric can shadow it

_SCORES = ("combined_score", "score")
_PARTS = (*_SCORES, "metrics", "artifacts", "feedback", "error", "per_instance")


class Unscored(ValueError):
    """The result holds no score. The message says why."""


@dataclass(frozen=True)
class Report:
    score: float
    per_instance: list[float]
    metrics: dict[str, float]
    feedback: str
    error: str | None  # if the evaluator reports one, which may have no text

    @classmethod
    def of(cls, result: Any, metric: str | None = None) -> Report:
        """The score is `metric`, if one is named. Other metrics never stand in for it."""
        fields = _fields(result)
        artifacts = _mapping(fields.pop("artifacts", None))
        error = _error_in(fields, artifacts)
        if error and re.search("Permission denied|Network is down", error):
            raise Unscored(
                shortened(f"PermissionError: {error}", MAX_ERROR)
            )  # hidden behind a score
        wanted = [metric] if metric else _SCORES
        if not (given := [name for name in wanted if fields.get(name) is not None]):
            unscored = f"the evaluator gave no {' or '.join(wanted)}: {fields!r:.300}"
            raise Unscored(shortened(error or unscored, MAX_ERROR))
        score = _finite(fields.pop(given[0]))
        each = fields.pop("per_instance", ())
        listed = isinstance(each, list | tuple) or np.ndim(each) == 1
        numbers = [(str(k), float(v)) for k, v in fields.items() if _is_metric(v)]
        texts = {k: v for k, v in fields.items() if isinstance(v, str)} | artifacts
        return cls(
            score,
            list(map(float, each)) if listed and all(map(_is_metric, each)) else [],
            {_text(name)[:64]: value for name, value in numbers[:MAX_METRICS]},
            _feedback(texts),
            error and shortened(error, MAX_ERROR),
        )

    def plain(self) -> dict[str, Any]:
        """As JSON, from which `of` makes the same report."""
        return {
            PLAIN_SCORE: self.score,
            "per_instance": self.per_instance,
            "metrics": self.metrics,
            "artifacts": {"feedback": self.feedback},
            "error": self.error,
        }


def summed(reports: Sequence[Report], sign: int, suspicions: dict[str, str]) -> Evaluation:
    """The mean over instances, with the feedback on the worst of them first.

    An error whose score could flatter is a failure. Any other goes into `suspicions`, since some
    evaluators give an empty one for success, and some give partial credit with one.
    """
    utilities = [sign * report.score for report in reports]
    behaviour = [sign * score for report in reports for score in report.per_instance]
    shared = [name for name in reports[0].metrics if all(name in r.metrics for r in reports)]
    worst_first = sorted(reports, key=lambda report: sign * report.score)
    remarks = dict.fromkeys(text for r in worst_first if (text := r.feedback or r.error))
    failed = [report for report in reports if report.error]
    worst = min((sign * r.score for r in reports if not r.error), default=math.inf)
    unranked = sign < 0 or len(failed) == len(reports)  # a 0 is then no penalty
    flattering = (r for r in failed if sign * r.score > worst or (unranked and r.score == 0))
    error = next((report.error for report in flattering), None)
    if failed:
        suspicions["an error"] = failed[0].error or ""
    if any(report.error == "" for report in reports):
        suspicions["an empty error"] = "the evaluator reports an error, with no text"
    return Evaluation(
        FAILED if error else fmean(utilities),
        tuple(behaviour if len(reports) == 1 and behaviour else utilities),
        error,
        metrics={name: fmean(report.metrics[name] for report in reports) for name in shared},
        feedback=shortened("\n".join(list(remarks)[:3]), MAX_FEEDBACK),
    )


def _fields(result: Any) -> dict[Any, Any]:
    """A number, a dict or an object, with whatever is under `metrics` beside the rest."""
    fields = _mapping(result) or {"score": result}
    nested = _mapping(fields.pop("metrics", None))
    if any(fields.get(name) is not None for name in _SCORES):
        nested.pop(_SCORES[0], None)  # the outer score wins
    return nested | {name: value for name, value in fields.items() if value is not None}


def _mapping(value: Any) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    return {name: getattr(value, name) for name in _PARTS if hasattr(value, name)}


def _feedback(texts: Mapping[Any, Any]) -> str:
    """Each text gets an equal share, so that one long log cannot crowd out the others."""
    named = {_text(name): text for name, value in texts.items() if (text := _text(value).strip())}
    lines = [text if name == "feedback" else f"{name}: {text}" for name, text in named.items()]
    return "\n".join(shortened(line, MAX_FEEDBACK // len(lines)) for line in lines[:50])


def _error_in(*holders: dict[Any, Any]) -> str | None:
    """Takes it out of them. A number under that name is a metric, such as a mean error."""
    reported = [
        holder.pop("error")
        for holder in holders
        if isinstance(error := holder.get("error"), str | bytes | BaseException) or error is True
    ]
    texts = (
        repr(error) if isinstance(error, BaseException) else _text(error).strip()
        for error in reported
    )
    return max(texts, key=len, default=None)


def _text(value: Any) -> str:
    raw = value if isinstance(value, bytes) else str(value).encode(errors="replace")
    return raw.decode(errors="replace")


def _is_metric(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) and abs(float(value)) <= MAX_UTILITY


def _finite(score: Any) -> float:
    if isinstance(score, bool) or not isinstance(score, Real) or not math.isfinite(score):
        raise Unscored(f"the score is {score!r:.100}, not a finite number")
    return max(-MAX_UTILITY, min(float(score), MAX_UTILITY))
