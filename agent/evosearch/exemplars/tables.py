"""Reads the wanted columns of a local file or a hub data set, as text."""

import csv
import itertools
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError

from evosearch.errors import TaskError
from evosearch.task import DataSettings

_TOP = 50  # the rows in which a header is looked for
_JSON = json.JSONDecoder(parse_int=str, parse_float=str)  # a label 1 must not become 1.0


def read_table(data: DataSettings, setting: str) -> pd.DataFrame:
    """The input columns and then the label column, of the source that `setting` names.

    The index numbers the rows as a person would, from 0.
    """
    source: str = getattr(data, setting)
    path = Path(source)
    reader = _READERS.get(path.suffix.lower())
    try:
        if path.is_file() and reader:
            table = reader(path, data)
        elif path.is_file():
            raise TaskError(f"cannot read {path}: save it as one of {', '.join(_READERS)}")
        elif reader or (path.is_absolute() and not path.is_dir()):
            raise TaskError(f"data.{setting}: no such file: {path}")
        elif setting != "path" and Path(data.path).is_file():
            raise TaskError(f"data.{setting}: {source} is neither a number of items nor a file")
        else:
            table = _read_hub(data, data.split if setting == "path" else source)
    except UnicodeError:
        raise TaskError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    except (OSError, ValueError, csv.Error, CalamineError) as error:
        raise TaskError(f"cannot read {path}: {_first_line(error)}") from None
    if (positions := _find(data.wanted, table.columns)) is None:
        found = ", ".join(f"{name!s:.40}" for name in table.columns)[:300]
        raise TaskError(
            f"{path} needs the columns {', '.join(data.wanted)} (data.input, data.label), "
            f"and has: {found}. If it has no header, name its columns in data.columns"
        )
    return table.iloc[:, positions].astype("string").fillna("")


def _read_delimited(path: Path, data: DataSettings) -> pd.DataFrame:
    """The separator is the one under which most lines at the top could start the table."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        top = list(itertools.islice(file, _TOP))

    def starts(separator: str) -> list[int]:
        rows = (
            csv.reader(top[n:], delimiter=separator, skipinitialspace=True) for n in range(len(top))
        )
        return [number for number, row in enumerate(map(next, rows)) if _starts(row, data)]

    separator = max(",\t;|", key=lambda separator: len(starts(separator)))
    skipped = min(starts(separator), default=0)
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
        encoding="utf-8-sig",
    )
    cells = _tabbed(read) if separator == "\t" else read()
    return _headed(cells.set_axis(cells.index + skipped), data)


def _tabbed(read: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    """Many TSV files quote nothing, and then a text that opens a quote swallows the next rows."""
    with suppress(pd.errors.ParserError):
        cells = read()
        tabbed = pd.concat([column[column.str.contains("\t")] for _, column in cells.items()])
        if not tabbed.str.contains("\n").any():
            return cells
    return read(quoting=csv.QUOTE_NONE)


def _read_workbook(path: Path, data: DataSettings) -> pd.DataFrame:
    """The first sheet that has the table."""
    sheets = pd.read_excel(
        path, None, header=None, dtype=str, keep_default_na=False, engine="calamine"
    )
    for cells in sheets.values():
        for number, row in enumerate(cells.head(_TOP).to_numpy().tolist()):
            if _starts(row, data):
                return _headed(cells.iloc[number:], data)
    return _headed(next(iter(sheets.values())), data)


def _read_lines(path: Path, data: DataSettings) -> pd.DataFrame:
    records = {}
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file):
            if line.strip():
                records[number] = _record(line, number + 1)
    return pd.DataFrame(list(records.values()), list(records))


def _read_json(path: Path, data: DataSettings) -> pd.DataFrame:
    return pd.DataFrame(_JSON.decode(path.read_text("utf-8-sig")))


def _read_parquet(path: Path, data: DataSettings) -> pd.DataFrame:
    return pd.read_parquet(path, dtype_backend="numpy_nullable").reset_index(drop=True)


def _read_hub(data: DataSettings, split: str) -> pd.DataFrame:
    import datasets

    try:
        dataset = datasets.load_dataset(data.path, data.config, split=split)
    except Exception as error:  # the hub's client raises many kinds
        raise TaskError(
            f"cannot load the data set {data.path}: {_first_line(error)} "
            "(a local file works too: --set data.path=FILE)"
        ) from None
    table: pd.DataFrame = dataset.to_pandas()
    for column, feature in dataset.features.items():
        if isinstance(feature, datasets.ClassLabel):
            table[column] = table[column].map(dict(enumerate(feature.names)))
    return table


_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], _read_delimited),
    ".xlsx": _read_workbook,
    ".jsonl": _read_lines,
    ".json": _read_json,
    ".parquet": _read_parquet,
}


def _starts(row: Sequence[str], data: DataSettings) -> bool:
    """Whether a row is the header or, in a table that has none, the first record."""
    if not data.columns:
        return bool(_find(data.wanted, row))
    width = len(data.columns)
    return len(row) >= width and not any(row[width:]) and sum(map(bool, row)) > 1


def _headed(cells: pd.DataFrame, data: DataSettings) -> pd.DataFrame:
    if cells.empty:
        return cells
    if not data.columns or _find(data.wanted, cells.iloc[0]):
        return cells.set_axis(list(cells.iloc[0]), axis="columns").iloc[1:]
    width = len(data.columns)
    if cells.shape[1] < width or cells.iloc[:, width:].fillna("").ne("").any(axis=None):
        raise ValueError(f"it has {cells.shape[1]} columns, and data.columns names {width}")
    return cells.iloc[:, :width].set_axis(data.columns, axis="columns")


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


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
