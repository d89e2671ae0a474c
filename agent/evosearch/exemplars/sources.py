"""Reads the wanted columns of a local file or a hub data set, as text."""

from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from evosearch.errors import TaskError, first_line, missing_extra
from evosearch.task import DataSettings
from evosearch.task.tables import READERS, Schema, picked, read_file


def read_table(data: DataSettings, setting: str) -> pd.DataFrame:
    """The input columns and then the label column, of the source that `setting` names."""
    source: str = getattr(data, setting)
    path, schema = Path(source), Schema(data.wanted, data.columns, data.encoding)
    if path.is_file():
        table = read_file(path, schema)
    elif path.suffix.lower() in READERS or (path.is_absolute() and not path.is_dir()):
        raise TaskError(f"data.{setting}: no such file: {path}")
    elif setting != "path" and Path(data.path).is_file():
        raise TaskError(f"data.{setting}: {source} is neither a number of items nor a file")
    else:
        table = _read_hub(data, data.split if setting == "path" else source)
    advice = "Name yours in data.input and data.label or, if it has no header, in data.columns"
    return picked(table, schema, path, advice)


def _read_hub(data: DataSettings, split: str) -> pd.DataFrame:
    if not find_spec("datasets"):
        raise missing_extra("datasets", f"the data set {data.path}, which is not a file here,")
    import datasets

    try:
        dataset = datasets.load_dataset(data.path, data.config, split=split)
    except Exception as error:  # the hub's client raises many kinds
        raise TaskError(
            f"cannot load the data set {data.path}: {first_line(error)} "
            "(a local file works too: --set data.path=FILE)"
        ) from None
    table: pd.DataFrame = dataset.to_pandas()
    for column, feature in dataset.features.items():
        if isinstance(feature, datasets.ClassLabel):
            table[column] = table[column].map(dict(enumerate(feature.names)))
    return table
