"""Both kinds of task, end to end, on SmolLM2-135M-Instruct."""

import json
from pathlib import Path
from random import Random

import pytest

from conftest import events, evo

pytestmark = pytest.mark.real_model
MODEL = "model.name=HuggingFaceTB/SmolLM2-135M-Instruct"

# Written for this test, so that it needs no outside data.
TOPICS = {
    "Sports": (["The striker", "Our goalkeeper", "The tennis champion"], ["won the final", "scored twice in the match", "lost the league game"]),
    "Business": (["The bank", "A retail chain", "The oil company"], ["reported higher profits", "saw its shares fall", "agreed to a merger"]),
}  # fmt: skip
DAYS = ["on Monday", "on Tuesday", "on Friday", "last week", "yesterday", "in March", "today"]


def search(task, *overrides):
    assert evo("init", task, task).returncode == 0
    settings = [word for override in (MODEL, *overrides) for word in ("--set", override)]
    done = evo("search", task, "--force", "--json", "--out", "run", *settings)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_programs():
    result = search("symbolic_regression", "budget.queries=24", "model.max_tokens=64")
    spent = result["spent"]
    assert (result["verdict"], spent["queries"]) == ("searched", 24)
    assert spent["evaluations"] > 0
    assert spent["completion_tokens"] > 24
    assert result["best"]["score"] <= result["start"]["score"]
    assert result["best"]["test_score"] is not None
    assert "def terms(" in Path("run/best.py").read_text()


def test_exemplars():
    rows = [
        f"{who} {what} {when}.,{topic}"
        for topic, (subjects, deeds) in TOPICS.items()
        for who in subjects
        for what in deeds
        for when in DAYS
    ]
    Random(0).shuffle(rows)
    Path("news.csv").write_text("\n".join(["text,label", *rows]))
    result = search(
        "ag_news", "data.path=news.csv", "shots=4", "candidates=16", "budget.queries=40"
    )
    assert set(result["spent"]["by_policy"]["evolution"]) == {
        "generation",
        "mutation",
        "recombination",
    }
    assert all(candidate["genome"] is not None for candidate in events(Path("run"), "candidate"))
    assert 0 < result["screen"]["r_screen"] <= 1
    assert result["best"]["test_score"] >= 0.8
