"""Both kinds of task, end to end, on SmolLM2-135M-Instruct."""

import json
from pathlib import Path
from random import Random

import pytest
import transformers

from conftest import events, evo

pytestmark = pytest.mark.real_model
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = f"model.name={NAME}"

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
    result = search("symbolic_regression", "budget.queries=14", "model.max_tokens=64")
    spent = result["spent"]
    assert (result["verdict"], spent["queries"]) == ("searched", 14)
    assert spent["evaluations"] > 0
    assert spent["completion_tokens"] > 14
    assert result["best"]["score"] <= result["start"]["score"]
    assert result["best"]["test_score"] is not None
    assert "def terms(" in Path("run/best.py").read_text()


@pytest.fixture
def news():
    rows = [
        f"{who} {what} {when}.,{topic}"
        for topic, (subjects, deeds) in TOPICS.items()
        for who in subjects
        for what in deeds
        for when in DAYS
    ]
    Random(0).shuffle(rows)
    Path("news.csv").write_text("\n".join(["text,label", *rows]))
    return ["data.path=news.csv", "shots=4", "candidates=16"]


def test_exemplars(news):
    result = search("ag_news", *news, "budget.queries=40")
    assert {arm["kind"] for arm in result["arms"].values()} == {"llm", "model-free"}
    assert all(candidate["genome"] is not None for candidate in events(Path("run"), "candidate"))
    assert 0 < result["screen"]["r_screen"] <= 1
    assert result["best"]["test_score"] >= 0.8


@pytest.mark.parametrize("settings", [["format=chat", "calibrate=true"], ["metric=exact_match"]])
def test_the_exported_prompt_scores_the_same_in_plain_transformers(news, settings):
    sizes = ["data.search=8", "data.validation=8", "data.test=12", "budget.queries=3"]
    result = search("ag_news", *news, *sizes, "model.dtype=float32", *settings)
    best = json.loads(Path("run/best.json").read_text())
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")

    def answer(text):
        prompt = best["prefix"] + text + best["suffix"]
        tokens = tokenizer(prompt, return_tensors="pt")
        if not best["labels"]:
            written = model.generate(**tokens, max_new_tokens=8, do_sample=False)
            return tokenizer.decode(written[0, tokens.input_ids.shape[1] :]).split("\n")[0].strip()
        chat = [*best["messages"][:-1], {"role": "user", "content": text}]
        assert prompt == tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True
        )
        logits, offsets = model(**tokens).logits[0, -1].tolist(), best["offsets"] or {}
        return max(best["labels"], key=lambda x: logits[tokenizer.encode(x)[0]] + offsets.get(x, 0))

    items = list(map(json.loads, Path("run/best.test.jsonl").read_text().splitlines()))
    right = [answer(item["text"]) == item["label"] for item in items]
    assert sum(right) / 12 == pytest.approx(result["best"]["test_score"])
