"""Reads a table from a CSV, JSON, Parquet or Excel file, in the many forms that people save."""

import codecs
import csv
import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from python_calamine import CalamineError

from evosearch.errors import TaskError, first_line
from evosearch.task.delimited import Labels, check_records

_TOP = 50  # the rows in which a header is looked for
_SEPARATORS = ",\t;|"
_JSON = json.JSONDecoder(parse_int=str, parse_float=str)  # a label 1 must not become 1.0


class Schema(NamedTuple):
    wanted: Sequence[str]
    columns: Sequence[str] = ()  # all of them, for a table that has no header
    encoding: str = "utf-8"

    @property
    def codec(self) -> str:
        """Windows starts a UTF-8 file with a byte-order mark."""
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding


def read_file(path: Path, schema: Schema) -> pd.DataFrame:
    """The index numbers the rows as a person would, from 0."""
    if not (reader := READERS.get(path.suffix.lower())):
        raise TaskError(f"cannot read {path}: save it as one of {', '.join(READERS)}")
    try:
        return reader(path, schema)
    except UnicodeError:
        text = path.read_bytes().decode(schema.codec, errors="replace")
        line = text.count("\n", 0, text.find("\N{REPLACEMENT CHARACTER}")) + 1
        raise TaskError(
            f"{path}, line {line}: this is not {schema.encoding.upper()} text. Save it as UTF-8, "
            "or name its encoding, as in data.encoding: windows-1252"
        ) from None
    except (OSError, ValueError, csv.Error, CalamineError) as error:
        raise TaskError(f"cannot read {path}: {first_line(error)}") from None


def picked(table: pd.DataFrame, schema: Schema, source: Path, advice: str) -> pd.DataFrame:
    """The wanted columns, in that order and as text."""
    if (positions := _find(schema.wanted, table.columns)) is None:
        found = ", ".join(f"{name!s:.40}" for name in table.columns)[:300] or "none"
        raise TaskError(
            f"{source} needs the columns {', '.join(schema.wanted)}, and has: {found}. {advice}"
        )
    table = table.iloc[:, positions].astype("string").fillna("")
    header = table  # files that were joined end to end repeat theirs
    for place, name in reversed(list(enumerate(schema.wanted))):
        cells = header.iloc[:, place].str.strip(' \ufeff"')
        header = header[cells.str.lower() == name.strip().lower()]
    return table.drop(header.index) if len(header) else table


def _read_delimited(path: Path, schema: Schema) -> pd.DataFrame:
    """The separator is the one under which most lines at the top could start the table."""
    with path.open(encoding=schema.codec, newline="") as file:
        top = list(itertools.islice(file, _TOP))

    def starts(separator: str) -> list[int]:
        rows = (
            csv.reader(top[n:], delimiter=separator, skipinitialspace=True) for n in range(len(top))
        )
        return [number for number, row in enumerate(map(next, rows)) if _starts(row, schema)]

    found = {separator: starts(separator) for separator in _SEPARATORS}
    separator = max(found, key=lambda separator: len(found[separator]))
    if not found[separator] and not schema.columns:
        return _misnamed(
            re.split(f"[{_SEPARATORS}]", line.strip().replace('"', "")) for line in top
        )
    skipped = min(found[separator], default=0)
    read: Callable[..., Any] = partial(
        pd.read_csv,
        path,
        sep=separator,
        skiprows=skipped,
        header=None,  # so that a row longer than the first is an error, not an index
        dtype=str,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        encoding=schema.codec,
    )

    def check(labels: Labels) -> None:
        with path.open(encoding=schema.codec, newline="") as file:
            check_records(file.readlines(), skipped, separator, labels)

    try:
        cells = _tabbed(read) if separator == "\t" else read()
    except pd.errors.ParserError:
        check({})
        raise
    table = _headed(cells.set_axis(cells.index + skipped), schema)
    if any(column.str.contains("\n", regex=False).any() for _, column in cells.items()):
        last = _find(schema.wanted[-1:], table.columns) or []
        check({place: set(table.iloc[:, place]) - {""} for place in last})
    return table


def _tabbed(read: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    """Many TSV files quote nothing, and then a text that opens a quote swallows the next rows."""
    with suppress(pd.errors.ParserError):
        cells = read()
        tabbed = pd.concat([column[column.str.contains("\t")] for _, column in cells.items()])
        if not tabbed.str.contains("\n").any():
            return cells
    return read(quoting=csv.QUOTE_NONE)


def _read_workbook(path: Path, schema: Schema) -> pd.DataFrame:
    """The first sheet that has the table."""
    sheets = pd.read_excel(
        path, None, header=None, dtype=str, keep_default_na=False, engine="calamine"
    )
    for cells in sheets.values():
        for number, row in enumerate(cells.head(_TOP).to_numpy().tolist()):
            if _starts(row, schema):
                return _headed(cells.iloc[number:], schema)
    cells = next(iter(sheets.values()))
    return _headed(cells, schema) if schema.columns else _misnamed(cells.head(_TOP).to_numpy())


def _read_lines(path: Path, schema: Schema) -> pd.DataFrame:
    records = {}
    with path.open(encoding=schema.codec) as file:
        for number, line in enumerate(file):
            if line.strip():
                records[number] = _record(line, number + 1)
    return pd.DataFrame(list(records.values()), list(records))


def _read_json(path: Path, schema: Schema) -> pd.DataFrame:
    return pd.DataFrame(_JSON.decode(path.read_text(schema.codec)))


def _read_parquet(path: Path, schema: Schema) -> pd.DataFrame:
    return pd.read_parquet(path, dtype_backend="numpy_nullable").reset_index(drop=True)


READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], _read_delimited),
    ".xlsx": _read_workbook,
    ".jsonl": _read_lines,
    ".json": _read_json,
    ".parquet": _read_parquet,
}


def _starts(row: Sequence[str], schema: Schema) -> bool:
    """Whether a row is the header or, in a table that has none, the first record."""
    if not schema.columns:
        return bool(_find(schema.wanted, row))
    width = len(schema.columns)
    return len(row) >= width and not any(row[width:]) and sum(map(bool, row)) > 1


def _headed(cells: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    if cells.empty:
        return cells
    if not schema.columns or _find(schema.wanted, cells.iloc[0]):
        return cells.set_axis(list(cells.iloc[0]), axis="columns").iloc[1:]
    width = len(schema.columns)
    if cells.shape[1] < width or cells.iloc[:, width:].fillna("").ne("").any(axis=None):
        raise ValueError(f"it has {cells.shape[1]} columns, and data.columns names {width}")
    return cells.iloc[:, :width].set_axis(list(schema.columns), axis="columns")


def _misnamed(top: Iterable[Iterable[str]]) -> pd.DataFrame:
    """No row has the wanted names, so only the likeliest header is kept, for an error to show."""
    rows = [list(filter(None, row)) for row in top]
    return pd.DataFrame(columns=max(rows, key=lambda row: min(len(row), 2), default=[]))


def _find(wanted: Sequence[str], header: Iterable[Any]) -> list[int] | None:
    names = [str(name).strip().casefold() for name in header]
    folded = [name.strip().casefold() for name in wanted]
    return [names.index(name) for name in folded] if set(folded) <= set(names) else None


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        if isinstance(record := _JSON.decode(line), dict):
            return record
        raise ValueError(f"line {number} is not a JSON object")
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number}, column {error.pos + 1}: {error.msg}") from None
