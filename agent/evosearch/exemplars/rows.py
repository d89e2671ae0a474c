"""Tidies tables into rows of a text and a label, no two of which have the same text."""

import logging
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Literal

import pandas as pd

from evosearch.errors import TaskError

log = logging.getLogger(__name__)

MOST_NAMED = 5  # of the suspect labels or texts of one kind
_ODD_SPACE = r"\s{2,}|[^\S ]"


def whole_rows(table: pd.DataFrame, source: str, names: Mapping[str, str]) -> pd.DataFrame:
    """The rows that have both a text and a label, from the input columns and then the label's."""
    text, *others, label = (column.str.strip() for _, column in table.items())
    for column in others:
        text = (text + "\n" + column).str.strip()
    rows = pd.DataFrame({"text": text, "label": label})
    filled = rows != ""
    whole = filled.all(axis="columns")
    if not whole.any():
        raise TaskError(f"{source} has no row with both a text and a label")
    if len(halves := rows.index[filled.any(axis="columns") & ~whole]):
        log.warning(
            "%s: left out %d rows without a text or a label, first row %d.",
            source,
            len(halves),
            halves[0] + 1,
        )
    rows = rows if whole.all() else rows[whole]
    return rows.assign(label=_named(rows["label"], source, names)) if names else rows


def one_spelling(labels: pd.Series[str]) -> pd.Series[Any]:
    """Each label as it is most often spelt, as a category."""
    codes, written = labels.factorize()
    spellings = tidied(pd.Series(written)).str.replace(_ODD_SPACE, " ", regex=True)
    counts = pd.Series(codes).value_counts().sort_index().groupby(spellings, sort=False).sum()
    ranked = counts.sort_values(ascending=False, kind="stable").index.to_series()
    commonest = ranked.groupby(_lowered(ranked).str.rstrip(".")).transform("first")
    for spelling, label in commonest[commonest != commonest.index].head(MOST_NAMED).items():
        log.warning("Read the label %.60r as %.60r. If they differ, rename one.", spelling, label)
    return spellings.map(commonest).astype("category").iloc[codes].set_axis(labels.index)


def name_rare_labels(labels: pd.Series[Any]) -> None:
    """A label far rarer than the others is often a slip of the pen, or stands for no label."""
    counts = labels.value_counts().loc[lambda count: count > 0]
    rare = counts[counts <= max(counts.iloc[: (len(counts) + 1) // 2].median() / 50, 1)]
    if counts.iloc[0] >= 5:
        common = list(counts.index.difference(rare.index))
        for label, count in rare.tail(MOST_NAMED).items():
            hint = "".join(f" Is it {near!r}?" for near in get_close_matches(str(label), common, 1))
            log.warning("The label %.60r is on only %d of the rows.%s", label, count, hint)


def repeated(rows: pd.DataFrame) -> pd.Series[bool]:
    """Whether each row's text came earlier, but for its case, spacing or Unicode form."""
    lowered = _lowered(rows["text"])
    # Folding the spaces of a million rows takes seconds, so only those that may match get it.
    unspaced = [hash(text.encode().translate(None, b" \t\n\f\r")) for text in lowered.tolist()]
    alike = lowered[pd.Index(unspaced).duplicated(keep=False)]
    folded = alike.str.replace(_ODD_SPACE, " ", regex=True)
    pairs = pd.DataFrame({"text": folded, "label": rows["label"][folded.index]}).drop_duplicates()
    for place, text, other in pairs[pairs.duplicated("text")].head(MOST_NAMED).itertuples():
        shown, kept = rows["text"][place], pairs["label"][pairs["text"] == text].iloc[0]
        log.warning("The text %.80r has two labels: keeping %.60r, not %.60r.", shown, kept, other)
    return folded.duplicated().reindex(rows.index, fill_value=False)


def tidied(texts: pd.Series[str]) -> pd.Series[str]:
    return _normalised(texts, "NFC").str.replace("\r\n", "\n")


def _named(labels: pd.Series[str], source: str, names: Mapping[str, str]) -> pd.Series[str]:
    known = {label.lower(): label for label in names.values()}
    # A spreadsheet may have saved the label 1 as 1.0.
    known |= {code.lower() + end: label for end in (".0", "") for code, label in names.items()}
    named = labels.str.lower().map(known)
    if len(unknown := labels[named.isna()]):
        raise TaskError(
            f"{source}, row {unknown.index[0] + 1}: "
            f"data.label_names has no name for the label {unknown.iloc[0]!r:.60}"
        )
    return named


def _lowered(texts: pd.Series[str]) -> pd.Series[str]:
    return _normalised(texts, "NFKC").str.lower()


def _normalised(texts: pd.Series[str], form: Literal["NFC", "NFKC"]) -> pd.Series[str]:
    """Only rows outside ASCII can change, and skipping the rest saves seconds on a large file."""
    wide = ~texts.str.isascii()
    return texts.mask(wide, texts[wide].str.normalize(form)) if wide.any() else texts
