"""Splitting a million labelled rows, beside only reading them.

Usage: python benchmarks/data.py LABELLED.csv
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from evosearch.exemplars.data import load_splits
from evosearch.task import ExemplarTask

ROWS = 1_000_000


def main(data: str) -> None:
    table = pd.read_csv(data).sample(ROWS, replace=True, random_state=0, ignore_index=True)
    table["text"] += " #" + table.index.astype(str)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(csv := Path(folder, "rows.csv"), index=False)
        table.to_parquet(parquet := Path(folder, "rows.parquet"))
        for path, read in {csv: pd.read_csv, parquet: pd.read_parquet}.items():
            task = ExemplarTask(
                kind="exemplars", goal="g", model={"name": "m"}, data={"path": str(path)}
            )
            began = time.perf_counter()
            read(path)
            between = time.perf_counter()
            load_splits(task)
            reading, ours = between - began, time.perf_counter() - between
            print(f"{path.suffix}: {ours:.1f} s, against {reading:.1f} s ({ours / reading:.1f}x)")


if __name__ == "__main__":
    main(*sys.argv[1:])
