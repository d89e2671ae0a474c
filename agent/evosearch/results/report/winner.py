"""Prepares the winner for the report: its text, its diff, its pictures and its mistakes."""

import base64
import difflib
from collections.abc import Sequence
from typing import Any, NamedTuple

from evosearch.results.records import text_of
from evosearch.results.stored import Run
from evosearch.runs.kinds import class_of

MAX_LABELS = 16  # in a confusion matrix; with more, the most confused are shown
UNANSWERED = "(no label)"


class Confusion(NamedTuple):
    rows: dict[str, list[int]]  # by true label: how often each column was predicted
    columns: list[str]
    omitted: int  # labels


class Shown(NamedTuple):
    text: str
    diff: list[str]  # against the start
    exemplars: list[list[str]]
    confusion: Confusion | None
    pictures: dict[str, str]  # SVG in base64, which as an image can run no script


def shown(run: Run) -> Shown | None:
    task, history, _ = run
    if (best := history.winner) is None:
        return None
    text, diff = text_of(best, history, task), []
    if history.start and "\n" in (start := text_of(history.start, history, task)):
        diff = list(difflib.unified_diff(start.splitlines(), text.splitlines(), n=6))[2:]
    ranked = history.standings if "best" in history.standings else {}
    findings = {role: ranked.get(role, {}).get("findings", {}) for role in ("start", "best")}
    pairs = findings["best"].get("confusion")
    return Shown(
        text,
        diff,
        class_of(task).genome_parts(best.genome, history.registration["sources"]),
        _confusion(pairs) if pairs else None,
        {
            role: base64.b64encode(found["picture"].encode()).decode()
            for role, found in findings.items()
            if "picture" in found
        },
    )


def _confusion(pairs: Sequence[Sequence[Any]]) -> Confusion:
    counts = {(true, said or UNANSWERED): n for true, said, n in pairs}
    worst_first = sorted(counts, key=lambda pair: (pair[0] == pair[1], -counts[pair]))
    labels = list(dict.fromkeys(label for pair in worst_first for label in pair))
    columns = sorted(labels[:MAX_LABELS], key=lambda label: (label == UNANSWERED, label))
    rows = {
        true: [counts.get((true, said), 0) for said in columns]
        for true in columns
        if true != UNANSWERED
    }
    return Confusion(rows, columns, len(labels) - len(columns))
