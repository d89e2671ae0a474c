"""Records the screen's terms before its first query, and holds a resumed run to them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from evosearch.errors import TaskError
from evosearch.screen.baselines import Baselines
from evosearch.task import Task
from evosearch.task.fields import FUNCTION_FILE

MEASURED_FACTOR = 10  # the paper's frontier gets ten times the screen's queries
# Scores already in the journal, or the screen's verdict, would no longer hold if these changed.
_FIXED = """
    kind direction seed screen shots candidates format metric calibrate program starts evaluator
    command constraints tie_breaks plugin parameters policy
"""
_METRIC = {"metric", "direction", "constraints", "calibrate", "parameters"}


@dataclass(frozen=True)
class Plan:
    queries: int
    budget: int
    threshold: float
    measured: int  # queries for measuring the frontier; 0 to project it
    known_best: float | None  # as a utility
    extra: int = 0  # the most queries for narrowing a projection

    @classmethod
    def of(cls, task: Task, baselines: Baselines) -> Plan:
        screen, budget = task.screen, task.budget.queries
        known_best = None if screen.known_best is None else task.sign * screen.known_best
        least = baselines.least_queries + len(baselines.heuristics)
        if screen.frontier == "projected":
            queries = screen.queries or min(max(budget // 10, least), max(budget // 2, 1))
            extra = min(queries, max(budget * 2 // 3 - queries, 0))  # a search must be left
            return cls(queries, budget, screen.threshold, 0, known_best, extra)
        share = 1 + 2 * MEASURED_FACTOR  # the screen, the frontier, and a search as large
        queries = screen.queries or max(budget // share, least)
        if budget < share * queries:
            raise TaskError(
                f"frontier: measured with a screen of {queries} queries needs "
                f"budget.queries of {share * queries}, not {budget}"
            )
        return cls(queries, budget, screen.threshold, MEASURED_FACTOR * queries, known_best)


def register(task: Task, baselines: Baselines, sources: Mapping[str, Any]) -> dict[str, Any]:
    """`sources` stand for the evaluator, or for the data and its splits."""
    terms = {
        "plan": asdict(Plan.of(task, baselines)),
        "metric": task.model_dump(mode="json", include=_METRIC),
        "seed": task.seed,
        "sources": dict(sources),
    }
    return terms | {"hash": hashlib.sha256(json.dumps(terms, sort_keys=True).encode()).hexdigest()}


def require_unchanged(stored: Mapping[str, Any], task: Task) -> None:
    """That the task of a resume differs from the `stored` one only where it may."""
    revised = task.model_dump(mode="json")
    for key in _FIXED.split():
        if revised.get(key) != stored.get(key):
            raise TaskError(f"{key} was fixed when this run began, and cannot change")
    if len(revised.get("other_models", ())) < len(stored.get("other_models", ())):
        raise TaskError("other_models can change, but not shrink: each is an arm of this run")


def _was_replaced(name: str, registered: Any, now: Any) -> bool:
    """A function can be given again, and a model's folder can move with its project."""
    if name == "model.name" and (old := Path(registered)).is_absolute():
        return not old.exists() and old.name == Path(now).name
    return bool(FUNCTION_FILE.fullmatch(Path(name).name))


def honour(registration: Mapping[str, Any], sources: Mapping[str, Any]) -> Plan:
    """The registered plan, if the scores still mean what they did."""
    for name, digest in registration["sources"].items():
        if sources.get(name) != digest and not _was_replaced(name, digest, sources.get(name)):
            raise TaskError(f"{name} has changed since this run began: restore it, or start anew")
    return Plan(**registration["plan"])
