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


def splits(path, metric="accuracy", **data):
    settings = {"data": {"path": str(path), **data}, "shots": 3, "candidates": 12, "metric": metric}
    return load_splits(ExemplarTask(kind="exemplars", goal="g", model={"name": "m"}, **settings))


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
    "joined.csv": TABLE[:50].to_csv(index=False)
    + "\ufeff"
    + TABLE[50:].to_csv(index=False, header=["Text", "Label"]),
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
    dataset.select(range(35, 45)).to_parquet(tmp_path / "set" / "test.parquet")
    assert sorted(splits(tmp_path / "set", test="test").test) == sorted(ROWS[35:45])


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(tmp_path, clean):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["Read me"]}).to_excel(book, sheet_name="notes")
        TABLE.to_excel(book, sheet_name="rows", startrow=2, startcol=1)
    assert splits(tmp_path / "a.xlsx") == clean


@pytest.mark.parametrize(
    "name",
    ["a.csv", "semicolons.csv", "trailing.csv", "titled.tsv", "headed.csv", "a.xlsx", "a.parquet"],
)
def test_columns_without_a_header_and_labels_without_names(tmp_path, name):
    table = pd.DataFrame(
        [(n % 2 + 1, f"Title {n}", f"A, b\n{n}") for n in range(60)],
        columns=["class", "title", "body"],
    )
    path = tmp_path / name
    {
        "a.csv": lambda: table.to_csv(path, index=False, header=False),
        "titled.tsv": lambda: path.write_text(
            "News\n\n" + table.to_csv(sep="\t", index=False, header=False)
        ),
        "semicolons.csv": lambda: table.to_csv(path, sep=";", index=False, header=False),
        "trailing.csv": lambda: table.assign(end="").to_csv(path, index=False, header=False),
        "headed.csv": lambda: table.to_csv(path, index=False),
        "a.xlsx": lambda: table.to_excel(path, index=False, header=False),
        "a.parquet": lambda: table.astype({"class": float}).to_parquet(path),
    }[name]()
    data = {"columns": list(table), "input": ["title", "body"], "label": "class"}
    read = splits(path, label_names={1: "World", 2: "Sports"}, **data)
    assert read.labels == ["Sports", "World"]
    for text, label in read.candidates + read.test:
        number = int(text.split()[1])
        assert (text, label) == (f"Title {number}\nA, b\n{number}", ["World", "Sports"][number % 2])
    with pytest.raises(TaskError, match=r"row [234]: .* no name for the label '2"):
        splits(path, label_names={1: "World"}, **data)


def test_own_splits_are_used_whole_and_their_texts_nowhere_else(tmp_path):
    TABLE.to_csv(tmp_path / "train.csv", index=False)
    TABLE[::5].assign(text=TABLE["text"].str.upper()).to_json(
        tmp_path / "test.jsonl", orient="records", lines=True
    )
    TABLE[::4].to_csv(tmp_path / "dev.csv", index=False)
    read = splits(
        tmp_path / "train.csv", validation=tmp_path / "dev.csv", test=tmp_path / "test.jsonl"
    )
    parts = read.candidates, read.search, read.validation, read.test
    numbers = [{int(text.split()[1][:-1]) for text, _ in part} for part in parts]
    assert numbers[3] == set(range(0, 120, 5))
    assert numbers[2] == set(range(0, 120, 4)) - numbers[3]
    assert sum(map(len, parts)) == len(set().union(*numbers)) == 120
    with pytest.raises(TaskError, match="0 rows that no other split has"):
        splits(tmp_path / "train.csv", validation=tmp_path / "dev.csv", test=tmp_path / "dev.csv")


def test_an_own_split_with_other_codes_for_the_labels_is_refused(tmp_path):
    TABLE[:100].to_csv(tmp_path / "train.csv", index=False)
    TABLE[100:].assign(label=3).to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(TaskError, match="mostly has labels that"):
        splits(tmp_path / "train.csv", test=tmp_path / "test.csv")


def test_a_long_tail_of_labels_has_its_share_of_the_test(tmp_path):
    labels = ["a", "b"] * 7500 + [f"tail {n % 900}" for n in range(5000)]
    pd.DataFrame({"text": range(20_000), "label": labels}).to_csv(tmp_path / "a.csv", index=False)
    assert 80 < sum("tail" in label for _, label in splits(tmp_path / "a.csv").test) < 120


@pytest.mark.parametrize("quotes", [1, 2])
def test_a_tsv_that_quotes_nothing_keeps_its_rows(tmp_path, quotes):
    rows = [('"' * (n in (7, 30)[:quotes]) + f"Row {n}", "ab"[n % 2]) for n in range(60)]
    (tmp_path / "a.tsv").write_text("".join(f"{t}\t{x}\n" for t, x in [("text", "label"), *rows]))
    read = splits(tmp_path / "a.tsv", search=16, validation=16, test=16)
    assert {*read.candidates, *read.search, *read.validation, *read.test} == set(rows)


def test_texts_that_differ_in_where_they_have_spaces_are_not_repeats(tmp_path):
    rows = [(f"{a} {b}", "ab"[a % 2]) for a in (1, 11, 12, 2) for b in range(1, 23)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(TaskError, match="88 distinct rows"):
        load_splits(
            ExemplarTask(
                kind="exemplars",
                goal="g",
                model={"name": "m"},
                data={"path": str(tmp_path / "a.csv")},
                candidates=80,
            )
        )


def test_a_rare_label_is_not_used_up_as_candidates(tmp_path):
    table = pd.DataFrame(
        [(f"Row {n}", "rare" if n < 6 else "common") for n in range(120)], columns=["text", "label"]
    )
    table.to_csv(tmp_path / "a.csv", index=False)
    read = splits(tmp_path / "a.csv")
    assert Counter(label for _, label in read.candidates)["rare"] == 2
    assert "rare" in {label for _, label in read.test}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"body,label\nx,y\n", "needs the columns text, label, and has: body, label"),
        ("a.csv", b"My data\n\nbody;mood\nx, y;z\n", "and has: body, mood"),
        ("a.csv", b"text,label\nx,y\nx,y,z\n", "line 3 has 3 fields.* quotes around"),
        ("a.csv", b'Title\ntext;label\n"a\nb";y\nx;y;z\n', "line 5 has 3 fields"),
        ("a.csv", b'text,label\nx,y\n"a,y\nb,z\n', "line 3 opens a quote"),
        ("a.csv", b'text,label\nx,y\n"a,y', "line 3 opens a quote"),
        ("a.csv", b'text,label\nx,y\n"a,q\nb,r\n"c, d",s\n', "line 3 opens a quote"),
        ("a.csv", b'text,label\nx,y\nw,z\n"a,y\nb,z\nc 12",y\n', "line 4 opens a quote"),
        ("a.csv", b'label,text\ny,x\nz,w\ny,"a\nz,b\ny,c 12"\n', "line 4 opens a quote"),
        (
            "a.csv",
            "text,label\né,y\n".encode("latin-1"),
            "line 2: this is not UTF-8.*data.encoding",
        ),
        ("a.csv", b"text,label\nx,y\nz,y\n", "1 labels"),
        ("a.csv", b"text,label\nx,y\nz,w\n", "2 distinct rows"),
        ("a.csv", b"text,label\na,1\nb,2\nc,3\n", "set metric: exact_match"),
        ("a.csv", b"text,label\nx,\n", "no row with both"),
        ("a.csv", b"", "and has: none"),
        ("a.json", json.dumps(3).encode(), "cannot read"),
        ("a.jsonl", b'{"text": "x", "label": 1}\n\n{"text": oops}', "line 3, column 10"),
        ("a.jsonl", b"[1, 2]", "line 1 is not a JSON object"),
        ("a.xlsx", b"text,label", "cannot read"),
        ("a.csv", b"1,First\n2,Second\n", "if it has no header, in data.columns"),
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


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_files_encoding_can_be_named(tmp_path, clean, name, encoding):
    lines = TABLE.to_json(orient="records", lines=True, force_ascii=False)
    (tmp_path / name).write_text(TABLE.to_csv(index=False) if name == "a.csv" else lines, encoding)
    assert splits(tmp_path / name, encoding=encoding) == clean


def test_texts_of_several_lines_are_no_stray_quotes(tmp_path):
    table = TABLE.assign(text=TABLE["text"] + '\nsaid "yes", no, or\n\nno, not at all')
    table.to_csv(tmp_path / "a.csv", index=False)
    assert {item.text for item in splits(tmp_path / "a.csv").test} <= set(table["text"])


@pytest.mark.parametrize(
    ("row", "warning"),
    [
        ("odd,biling", "'biling' is on only 1 of the rows. Is it 'billing'?"),
        ("odd,N/A", "'N/A' is on only 1"),
        ("Row 1,billing", "'Row 1' has two labels: keeping 'MB', not 'billing'"),
        ("odd,mb", "Read the label 'mb' as 'MB'"),
        ("Row 1,MB", None),
    ],
)
def test_suspect_labels_are_named(tmp_path, caplog, row, warning):
    rows = [f"Row {n},{'MB' if n % 2 else 'billing'}" for n in range(80)]
    (tmp_path / "a.csv").write_text("\n".join(["text,label", *rows, row]))
    splits(tmp_path / "a.csv")
    assert warning in caplog.text if warning else not caplog.text
