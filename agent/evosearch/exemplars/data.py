"""Splits a labelled table into candidates and three sets of items, which share no text."""

import logging
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from evosearch.errors import TaskError
from evosearch.exemplars.tables import read_table
from evosearch.task import ExemplarTask

log = logging.getLogger(__name__)

MAX_LABELS = 1000
LEAST_ITEMS = 8  # in each split
_ODD_SPACE = r"\s{2,}|[^\S ]"


class Example(NamedTuple):
    text: str
    label: str


@dataclass(frozen=True)
class Splits:
    labels: list[str]
    candidates: list[Example]
    search: list[Example]
    validation: list[Example]
    test: list[Example]


def load_splits(task: ExemplarTask) -> Splits:
    data = task.data
    rows = _clean(read_table(data), data.path)
    labels = sorted(rows["label"].unique())
    if not 2 <= len(labels) <= MAX_LABELS:
        raise TaskError(
            f"{data.path} has {len(labels)} labels in {data.label}; a task needs 2 to {MAX_LABELS}"
        )
    sizes = np.array([data.search, data.validation, data.test])
    spare = len(rows) - task.candidates
    if spare < sizes.sum():  # a small file is shared out in the same proportions
        sizes = LEAST_ITEMS + (spare - 3 * LEAST_ITEMS) * sizes // sizes.sum()
    if spare < 3 * LEAST_ITEMS:
        raise TaskError(
            f"{data.path} has {len(rows)} distinct rows; {task.candidates} candidates need "
            f"{task.candidates + 3 * LEAST_ITEMS}. Lower `candidates`"
        )
    rows = rows.sample(frac=1, random_state=np.random.default_rng(task.seed))
    candidates = _interleaved(rows, evenly=True).head(task.candidates)
    items = _interleaved(rows.drop(candidates.index), evenly=False)
    ends = sizes.cumsum()
    parts = [items.iloc[end - size : end] for size, end in zip(sizes, ends, strict=True)]
    return Splits(
        labels, *(list(map(Example, p["text"], p["label"])) for p in [candidates, *parts])
    )


def _clean(table: pd.DataFrame, path: str) -> pd.DataFrame:
    """Distinct texts, each with one spelling of its label."""
    *inputs, label = (
        _normalised(column, "NFC").str.replace("\r\n", "\n").str.strip()
        for _, column in table.items()
    )
    text = inputs[0]
    for column in inputs[1:]:
        text = (text + "\n" + column).str.strip()
    rows = pd.DataFrame({"text": text, "label": label.str.replace(_ODD_SPACE, " ", regex=True)})
    rows = rows[(rows != "").any(axis="columns")]
    whole = (rows != "").all(axis="columns")
    if not whole.all():
        first = rows.index[~whole][0] + 1
        log.warning(
            "%s: left out %d rows without a text or a label, first row %d.",
            path,
            (~whole).sum(),
            first,
        )
    rows = rows[whole]
    spellings = rows["label"].value_counts().index.to_series()
    commonest = spellings.groupby(_folded(spellings).str.rstrip(".")).transform("first")
    rows = rows.assign(label=rows["label"].map(commonest))
    return rows[~_folded(rows["text"]).duplicated()]


def _folded(texts: "pd.Series[str]") -> "pd.Series[str]":
    return _normalised(texts, "NFKC").str.lower().str.replace(_ODD_SPACE, " ", regex=True)


def _normalised(texts: "pd.Series[str]", form: Literal["NFC", "NFKC"]) -> "pd.Series[str]":
    """Only rows outside ASCII can change, and skipping the rest saves seconds on a large file."""
    wide = texts.str.contains(r"[^\x00-\x7f]")
    return texts.mask(wide, texts[wide].str.normalize(form))


def _interleaved(rows: pd.DataFrame, evenly: bool) -> pd.DataFrame:
    """Ordered so that any stretch has the labels evenly, or else in the table's proportions."""
    by_label = rows.groupby("label")["label"]
    turn = (by_label.cumcount() + 0.5) / (1 if evenly else by_label.transform("size"))
    return rows.iloc[np.argsort(turn.to_numpy(), kind="stable")]
