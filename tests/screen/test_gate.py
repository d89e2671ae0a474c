import json
from pathlib import Path

import pytest

import evosearch
from conftest import evo


def table(text, name="results.csv"):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


@pytest.mark.parametrize(
    ("cheap", "frontier", "r_screen", "verdict"),
    [
        (0.324, 0.302, 1, "refused"),
        (0.762, 0.785, 0.971, "refused"),
        (0.002, 0.559, 0.004, "passed"),
    ],
    ids=["masks", "AG News", "the router"],
)
def test_the_papers_cases(cheap, frontier, r_screen, verdict):
    file = table(f"method,tier,score\none,cheap,{cheap}\nother,frontier,{frontier}\n")
    done = evo("gate", file, "--json")
    ruled = json.loads(done.stdout)
    assert (done.returncode, round(ruled["r_screen"], 3), ruled["verdict"]) == (
        0,
        r_screen,
        verdict,
    )


def test_seeds_are_averaged_and_each_tier_counts_its_best():
    rows = "warm,floor,10\na,cheap,9\na,cheap,5\nb,cheap,6\nfull,frontier,2\nother,frontier,3\n"
    file = table(f"method,tier,score\n{rows}")
    ruled = evosearch.gate(file, direction="minimize")
    assert (ruled.cheap, ruled.methods["cheap"]["a"], ruled.headroom, ruled.r_screen) == (
        6,
        7,
        4,
        0.5,
    )
    assert evo("gate", file, "--minimize", "--threshold", "0.5").stdout.startswith("Refused")
    assert (evosearch.gate(file).verdict, evosearch.gate(file).r_screen) == ("passed", None)


@pytest.mark.parametrize(
    "text",
    [
        "method,tier,score\na,cheap,0.72\nb,frontier,0.8\n",
        "\ufeffMy results\r\n\r\nScore;Tier ;METHOD\r\n0,72; Cheap;a\r\n;;\r\n0,8;FRONTIER;b\r\n",
        "method\ttier\tscore\tnotes\na\tcheap\t72 %\t\nb\tfrontier\t80%\tslow\n",
        'method,tier,score\na,cheap,"1,080.0"\nb,frontier,1.2e3\n',
    ],
)
def test_a_table_as_people_save_it(text):
    ruled = evosearch.gate(table(text))
    assert (ruled.verdict, ruled.r_screen) == ("refused", pytest.approx(0.9))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,cheap,1", "no row whose tier is frontier"),
        ("a,cheep,1", "row 2: the tier is 'cheep'"),
        ("a,cheap,1\nb,frontier,nan", "row 3: the score is 'nan'"),
        ("a,cheap,\nb,frontier,1", "row 2: the score is ''"),
        ('a,cheap,"1,234"', "write 1234 or 1.234"),
        ("a,cheap,76%\nb,frontier,78", "some scores in per cent"),
        ("a,cheap,-5\nb,frontier,-4", "needs a floor row"),
    ],
)
def test_a_bad_table_is_explained(rows, message):
    with pytest.raises(evosearch.TaskError, match=message):
        evosearch.gate(table(f"method,tier,score\n{rows}\n"))


def test_a_missing_file_or_column_exits_2():
    assert evo("gate", "none.csv").returncode == 2
    done = evo("gate", table("method,score\na,1\n"))
    assert (done.returncode, "needs the columns method, tier, score" in done.stderr) == (2, True)
