"""Counts what each operator earned, and why queries were wasted."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evosearch.evolution.candidate import Family
from evosearch.results.records import Record

MAX_CAUSES = 4  # for one fate
WASTE = {
    "duplicate": "It repeated an earlier candidate",
    "twin": "It scored exactly like an earlier candidate",
    "dropped": "It was hopeless after a few instances",
    "failed": "It failed when it was scored",
    "unusable": "No candidate came of it",
}


@dataclass
class Earning:
    queries: int = 0
    tokens: int = 0
    bests: int = 0
    gain: float = 0
    wasted: int = 0


class Waste(NamedTuple):
    fate: str
    meaning: str
    queries: int
    causes: list[tuple[str, int]]


def earnings(rows: Sequence[Record]) -> dict[str, dict[str | None, Earning]]:
    """By family: its total under None, then its operators."""
    earned = {family.value: defaultdict[str | None, Earning](Earning) for family in Family}
    for row in rows:
        for name in (None, row.operator):
            if row.family:
                earning = earned[row.family][name]
                earning.queries += 1
                earning.tokens += row.tokens
                earning.bests += row.fate == "new best"
                earning.gain += row.gain
                earning.wasted += row.fate in WASTE
    return {family: dict(operators) for family, operators in earned.items() if operators}


def waste(rows: Sequence[Record]) -> list[Waste]:
    counts = Counter(row.fate for row in rows)
    causes = defaultdict[str, Counter[str]](Counter)
    for row in rows:
        if row.error and row.fate != "duplicate":
            causes[row.fate][re.split(r":| \(", row.error, maxsplit=1)[0][:80]] += 1
    return [
        Waste(fate, WASTE[fate], queries, causes[fate].most_common(MAX_CAUSES))
        for fate, queries in counts.most_common()
        if fate in WASTE
    ]
