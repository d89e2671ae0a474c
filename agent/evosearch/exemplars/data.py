"""Splits labelled rows into candidates and three sets of items, which share no text."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from evosearch.errors import TaskError
from evosearch.exemplars.rows import name_rare_labels, one_spelling, repeated, tidied, whole_rows
from evosearch.exemplars.sources import read_table
from evosearch.task import ExemplarTask
from evosearch.task.fields import MAX_ITEMS

log = logging.getLogger(__name__)

MAX_LABELS = 1000
LEAST_ITEMS = 8  # in each split
RARE = 0.02  # a label's share of the rows
SOURCE = "path"


class Example(NamedTuple):
    text: str
    label: str  # or the free-form answer


@dataclass(frozen=True)
class Splits:
    labels: list[str]  # none for free-form answers
    candidates: list[Example]
    search: list[Example]
    validation: list[Example]
    test: list[Example]


def load_splits(task: ExemplarTask) -> Splits:
    rows = _distinct_rows(task)
    labels = [] if task.free_form else _labels(rows["label"], task)
    # The texts stay behind until the few that are needed are known.
    strata = pd.Series(0, rows.index) if task.free_form else rows["label"].cat.codes
    supply = strata[rows["part"] == SOURCE]
    sizes = _sizes(task, len(supply))
    rng = np.random.default_rng(task.seed)
    supply = supply.sample(frac=1, random_state=rng)
    candidates = _candidates(supply, task.candidates)
    parts = {"candidates": candidates}
    items = _in_proportion(supply.drop(candidates), rng)
    for name in ("search", "validation", "test"):
        if name in sizes:
            parts[name] = _first(items, sizes[name], every_label=task.metric == "macro_f1")
            items = items.drop(parts[name])
        else:
            own = strata[rows["part"] == name]
            _check_own(own, supply, f"data.{name}: {getattr(task.data, name)}")
            parts[name] = own.index
    return Splits(labels, **{name: _examples(rows.iloc[part]) for name, part in parts.items()})


def _distinct_rows(task: ExemplarTask) -> pd.DataFrame:
    """Of the texts that repeat, the test split keeps its own first, and then the validation."""
    data = task.data
    sources = {"test": data.test, "validation": data.validation, SOURCE: data.path}
    tables = {
        part: whole_rows(read_table(data, part), source, data.label_names)
        for part, source in sources.items()
        if isinstance(source, str)
    }
    rows = pd.concat(tables.values(), ignore_index=True)
    parts = np.repeat(np.arange(len(tables)), list(map(len, tables.values())))
    rows["part"] = pd.Categorical.from_codes(parts, pd.Index(tables))
    if not task.free_form:
        rows["label"] = one_spelling(rows["label"])
    if (repeats := repeated(rows)).any():
        log.info("Left out %d rows whose text repeats an earlier one.", repeats.sum())
        return rows[~repeats].reset_index(drop=True)
    return rows


def _labels(column: pd.Series[str], task: ExemplarTask) -> list[str]:
    labels = sorted(column.unique())
    most = min(MAX_LABELS, max(len(column) // 2, 2))
    if not 2 <= len(labels) <= most:
        raise TaskError(
            f"{task.data.path} has {len(labels)} labels in {task.data.label}; its {len(column)} "
            f"rows allow 2 to {most}. For free-form answers, set metric: exact_match"
        )
    name_rare_labels(column)
    return labels


def _sizes(task: ExemplarTask, rows: int) -> dict[str, int]:
    """Of the splits that are cut from the source. A small one is shared out in proportion."""
    data = task.data
    wanted = {"search": data.search, "validation": data.validation, "test": data.test}
    sizes = {name: size for name, size in wanted.items() if isinstance(size, int)}
    least, total = task.candidates + LEAST_ITEMS * len(sizes), sum(sizes.values())
    if rows < least:
        raise TaskError(
            f"{data.path} has {rows} distinct rows; {task.candidates} candidates need {least}. "
            "Lower `candidates`"
        )
    if rows - task.candidates >= total:
        return sizes
    return {name: LEAST_ITEMS + (rows - least) * size // total for name, size in sizes.items()}


def _candidates(supply: pd.Series[int], count: int) -> pd.Index:
    """The labels evenly, except that a rare one keeps most of its rows to be scored on."""
    by_label = supply.groupby(supply)
    allowed = by_label.transform("size") * max(count / len(supply), 0.25)
    turns = by_label.cumcount()
    return turns[turns < allowed].sort_values(kind="stable").index[:count]


def _first(items: pd.Series[int], count: int, every_label: bool) -> pd.Index:
    owed = items.drop_duplicates().index[:count] if every_label else items.index[:0]
    top = items.index[:count]
    return top.difference(owed, sort=False)[: count - len(owed)].append(owed)


def _check_own(own: pd.Series[int], supply: pd.Series[int], name: str) -> None:
    if not 1 <= len(own) <= MAX_ITEMS:
        raise TaskError(
            f"{name} has {len(own)} rows that no other split has; a split needs 1 to {MAX_ITEMS:,}"
        )
    if own.isin(supply.unique()).mean() < 0.5:
        raise TaskError(f"{name} mostly has labels that data.path lacks: see data.label_names")


def _in_proportion(strata: pd.Series[int], rng: np.random.Generator) -> pd.Series[int]:
    """Ordered so that any stretch has the labels in the table's proportions."""
    sizes = np.bincount(strata)
    # A label too rare for every stretch starts at a random point, or the first would have none.
    starts = np.where(sizes < RARE * len(strata), rng.random(len(sizes)), 0.5)
    turns = (strata.groupby(strata).cumcount().to_numpy() + starts[strata]) / sizes[strata]
    return strata.iloc[np.argsort(turns, kind="stable")]


def _examples(rows: pd.DataFrame) -> list[Example]:
    return list(
        map(Example, tidied(rows["text"]), tidied(rows["label"].astype("string")), strict=True)
    )
