"""Turns every candidate into a row of plain values, for the report, `evo show` and `load`."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from evosearch.evolution.candidate import FAILED, START, Candidate
from evosearch.runs.history import History
from evosearch.runs.kinds import class_of
from evosearch.task import Task

Fate = Literal[
    "start", "new best", "scored", "partial", "dropped", "twin", "duplicate", "failed", "unusable"
]


class Record(NamedTuple):
    query: int  # starts count down from 0
    policy: str
    operator: str
    family: str | None
    parents: tuple[int, ...]
    score: float | None  # on the split that the search uses; an estimate, if it was dropped
    fate: Fate
    gain: float  # by how much it beat the best before it
    error: str | None
    tokens: int  # for proposing it
    metrics: dict[str, float]
    feedback: str
    candidate: str | None
    prompt: str | None
    reply: str | None


def records(history: History, task: Task) -> Iterator[Record]:
    """In the order in which they were scored."""
    exchanges = history.exchanges()
    for candidate, fate, gain in fates(history):
        query, evaluation, genome = candidate.query, candidate.evaluation, candidate.genome
        yield Record(
            query.id,
            query.policy,
            query.operator,
            None if fate == "start" else query.family.value,
            query.parents,
            task.score_of(candidate.utility) if candidate.utility > FAILED else None,
            fate,
            gain,
            evaluation.error,
            history.tokens[query.id],
            evaluation.metrics,
            evaluation.feedback,
            None if genome is None else text_of(candidate, history, task),
            *exchanges.pop(query.key, (None, None)),
        )


def fates(history: History) -> Iterator[tuple[Candidate, Fate, float]]:
    best: Candidate | None = None
    seen = set[tuple[float, ...]]()
    for candidate in history.candidates.values():
        fate = _fate(candidate, best, seen)
        gain = candidate.utility - best.utility if best and fate == "new best" else 0.0
        yield candidate, fate, gain
        best = candidate if candidate.beats(best) else best
        if candidate.viable:
            seen.add(candidate.evaluation.behaviour)


def text_of(candidate: Candidate, history: History, task: Task) -> str:
    kept: str | None = history.memo.get(candidate.query.text_key)
    return kept or class_of(task).render_genome(candidate.genome, history.registration["sources"])


def _fate(candidate: Candidate, best: Candidate | None, seen: set[tuple[float, ...]]) -> Fate:
    evaluation = candidate.evaluation
    if candidate.id <= START.id:
        return "start"
    if candidate.genome is None:
        return "unusable"
    if candidate.duplicate:
        return "duplicate"
    if evaluation.error:
        return "failed"
    if evaluation.partial:
        return "partial" if evaluation.behaviour else "dropped"
    if candidate.beats(best):
        return "new best"
    return "twin" if evaluation.behaviour in seen else "scored"
