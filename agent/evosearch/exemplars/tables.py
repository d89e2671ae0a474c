"""Reads the wanted columns of a local file or a hub data set, as text."""

import csv
import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from evosearch.errors import TaskError
from evosearch.task import DataSettings

_DELIMITED = (".csv", ".tsv", ".txt")
_SUFFIXES = (*_DELIMITED, ".jsonl", ".json", ".parquet")
_HEADER_WITHIN = 50  # lines
_JSON = json.JSONDecoder(parse_int=str, parse_float=str)  # a label 1 must not become 1.0


def read_table(data: DataSettings) -> pd.DataFrame:
    """The input columns and then the label column. The index numbers the rows for a person."""
    path, wanted = Path(data.path), [*data.input, data.label]
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            if suffix in _SUFFIXES or (path.is_absolute() and not path.is_dir()):
                raise TaskError(f"data.path: no such file: {path}")
            table = _read_hub(data)
        elif suffix in _DELIMITED:
            table = _read_delimited(path, wanted)
        elif suffix == ".parquet":
            table = pd.read_parquet(path, dtype_backend="numpy_nullable")
        elif suffix in _SUFFIXES:
            text = path.read_text("utf-8-sig")
            records = map(_JSON.decode, filter(str.strip, text.split("\n")))
            table = pd.DataFrame(list(records) if suffix == ".jsonl" else _JSON.decode(text))
        else:
            raise TaskError(f"cannot read {path}: save it as one of {', '.join(_SUFFIXES)}")
    except UnicodeError:
        raise TaskError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    except (OSError, ValueError, csv.Error) as error:
        raise TaskError(f"cannot read {path}: {_first_line(error)}") from None
    positions = _find(wanted, table.columns)
    if positions is None:
        found = ", ".join(map(str, table.columns))[:300]
        raise TaskError(
            f"{path} needs the columns {', '.join(wanted)} "
            f"(data.input, data.label), and has: {found}"
        )
    return table.iloc[:, positions].astype("string").fillna("")


def _find(wanted: Sequence[str], header: Iterable[Any]) -> list[int] | None:
    names = [str(name).strip().casefold() for name in header]
    folded = [name.strip().casefold() for name in wanted]
    return [names.index(name) for name in folded] if set(folded) <= set(names) else None


def _read_delimited(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """The header is the first line that names the wanted columns, and it shows the separator."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        top = enumerate(itertools.islice(file, _HEADER_WITHIN))
        headers = (
            (number, separator)
            for (number, line), separator in itertools.product(top, ",\t;|")
            if _find(wanted, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        )
        skipped, separator = next(headers, (0, ","))
    table = pd.read_csv(
        path,
        sep=separator,
        skiprows=skipped,
        header=None,  # so that a row longer than the header is an error, not an index
        dtype=str,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        encoding="utf-8-sig",
    )
    table.columns = pd.Index(table.iloc[0])
    table.index += skipped
    return table.iloc[1:]


def _read_hub(data: DataSettings) -> pd.DataFrame:
    import datasets

    try:
        dataset = datasets.load_dataset(data.path, split=data.split)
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


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
