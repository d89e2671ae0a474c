"""Reading and splitting labelled data."""

import json
from collections import Counter

import pandas as pd
import pytest

from evosearch import TaskError
from evosearch.exemplars.data import load_splits
from evosearch.task import ExemplarTask

ROWS = [
    (f"Row {n}, with “commas”; and more", ["no", "1.0", "NA"][n * 3 // 120]) for n in range(120)
]
TABLE = pd.DataFrame(ROWS, columns=["text", "label"])


def splits(path, **data):
    data = {"path": str(path), **data}
    task = ExemplarTask(
        kind="exemplars", goal="g", model={"name": "m"}, data=data, shots=3, candidates=12
    )
    return load_splits(task)


@pytest.fixture
def clean(tmp_path):
    TABLE.to_csv(tmp_path / "clean.csv", index=False)
    return splits(tmp_path / "clean.csv")


def test_splits_of_a_sorted_file_are_disjoint_and_stratified(clean):
    parts = [clean.candidates, clean.search, clean.validation, clean.test]
    texts = [example.text for part in parts for example in part]
    assert clean.labels == ["1.0", "NA", "no"]
    assert len(set(texts)) == len(texts) > 110
    for part in [*parts, clean.search[:8]]:
        counts = Counter(example.label for example in part)
        assert len(counts) == 3
        assert max(counts.values()) - min(counts.values()) <= 2


SAVED = {
    "semicolons.csv": TABLE.to_csv(index=False, sep=";"),
    "tabs.TSV": TABLE.to_csv(index=False, sep="\t"),
    "windows.csv": "\ufeff" + TABLE.to_csv(index=False, lineterminator="\r\n"),
    "title.csv": "My export\n\n" + TABLE.to_csv(index=False, header=["Text ", "LABEL"]) + ",\n\n",
    "numbered.csv": TABLE.to_csv().replace("\n", "\n\n"),
    "respelt.csv": TABLE.to_csv(index=False)
    .replace(",no\n", ", No. \n", 3)
    .replace(",NA\n", ",\uff2e\uff21\n", 1),
    "repeated.csv": TABLE.to_csv(index=False)
    + TABLE.to_csv(index=False, header=False).replace("Row", "ROW "),
    "lines.jsonl": TABLE.to_json(orient="records", lines=True),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, clean, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    assert splits(tmp_path / name) == clean


def test_a_data_set_gets_the_names_of_its_class_labels(tmp_path, clean, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    dataset = datasets.Dataset.from_pandas(TABLE).class_encode_column("label")
    (tmp_path / "set").mkdir()
    dataset.to_parquet(tmp_path / "set" / "train.parquet")
    assert splits(tmp_path / "set") == clean


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"body,label\nx,y\n", "needs the columns text, label .* has: body, label"),
        ("a.csv", b"text,label\nx,y\nx,y,z\n", "line 3"),
        ("a.csv", "text,label\né,y\n".encode("latin-1"), "not UTF-8"),
        ("a.csv", b"text,label\nx,y\nz,y\n", "1 labels"),
        ("a.csv", b"text,label\nx,y\nz,w\n", "2 distinct rows"),
        ("a.csv", b"", "cannot read"),
        ("a.json", json.dumps(3).encode(), "cannot read"),
        ("a.pdf", b"", "save it as"),
    ],
)
def test_bad_files_are_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TaskError, match=message):
        splits(tmp_path / name)


def test_a_missing_file_is_not_looked_up_on_the_hub():
    with pytest.raises(TaskError, match="no such file"):
        splits("data/gone.csv")
