"""Exemplar searches on scripted models, from the task to the exported prompt."""

import json
import re
from collections import Counter
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest

import evosearch
from conftest import events, evo
from evosearch.errors import Unusable
from evosearch.evolution.candidate import Candidate, Evaluation, Query
from evosearch.exemplars.data import Example, load_splits
from evosearch.exemplars.operators import MenuChoice
from evosearch.models.base import Reply
from evosearch.results.terminal.summary import summary
from evosearch.task import ExemplarTask
from evosearch.task.file import load_task
from scripted import biased, classifier, completion, error, prompt_of

LARGER = {"path": "days.csv", "search": 16, "validation": 16, "test": 64}


def exported(result):
    items = (result.folder / "best.test.jsonl").read_text().splitlines()
    return json.loads((result.folder / "best.json").read_text()), list(map(json.loads, items))


def rows_of(result):
    return {(row.prompt, row.calibrated): row for row in result.comparison.rows}


def test_exemplars_are_screened_searched_and_exported(serve, exemplar_task):
    server = serve(classifier)
    result = evosearch.search(exemplar_task(server, budget={"queries": 120}), force=True)

    assert set(result.spent.by_policy) >= {"single-shot", "greedy", "beam", "evolution"}
    assert result.screen.floor == 0
    assert result.screen.r_screen == result.screen.cheap / result.screen.frontier
    assert result.best.test_score > result.start.test_score + 0.2
    assert result.best.score >= result.screen.cheap
    kinds = Counter(arm.kind for arm in result.arms.values())
    assert kinds == {"llm": 3, "model-free": 4}
    assert {name: arm.queries for name, arm in result.arms.items()} == result.spent.by_policy[
        "evolution"
    ]

    prompts = [prompt_of(body) for body in server.requests if prompt_of(body).endswith("Label:")]
    assert len(set(prompts)) == len(prompts) > result.spent.item_scores > 0
    best, items = exported(result)
    assert len(best["exemplars"]) == 4
    assert {best["prefix"] + item["text"] + best["suffix"] for item in items} <= set(prompts)
    text = (result.folder / "best.txt").read_text()
    assert text == best["prefix"] + "{input}\nLabel:"
    assert best["messages"] == [{"role": "user", "content": text}]
    assert [row.prompt for row in result.comparison.rows] == [
        "zero-shot",
        "random",
        "cheap",
        "winner",
    ]
    assert result.comparison.scoring == "generated labels"


def test_another_model_can_propose_the_sets(serve, exemplar_task):
    scorer, proposer = serve(classifier), serve(classifier)
    other = {"name": "other", "base_url": proposer.url}
    result = evosearch.search(exemplar_task(scorer, operator_model=other, arms="llm"), force=True)
    assert len(proposer.requests) == sum(result.spent.by_policy["evolution"].values())
    assert all(prompt_of(body).endswith("Label:") for body in scorer.requests)


def test_guided_moves_cancel_a_bias_and_calibration_is_shown_beside_them(serve, exemplar_task):
    server = serve(biased)
    task = exemplar_task(
        server, data=LARGER, arms="model-free", screen={"queries": 4}, budget={"queries": 16}
    )
    result = evosearch.search(task, force=True)
    rows, (best, _) = rows_of(result), exported(result)
    assert not any(prompt_of(body).startswith("We are") for body in server.requests)
    assert Counter(exemplar["label"] for exemplar in best["exemplars"]) == {"no": 3, "yes": 1}
    assert (rows["zero-shot", False].test_score, rows["zero-shot", False].winner_is) == (
        0.5,
        "better",
    )
    assert rows["zero-shot", True].test_score > 0.9
    assert rows["zero-shot", True].winner_is == "within noise"
    assert rows["winner", False].test_score == result.best.test_score > 0.9
    assert best["offsets"] is None


def test_a_calibrated_chat_prompt_scores_the_same_outside(serve, exemplar_task):
    server = serve(biased)
    task = exemplar_task(server, data=LARGER, calibrate=True, format="chat", budget={"queries": 6})
    result = evosearch.search(task, force=True)
    best, items = exported(result)
    roles = [message["role"] for message in best["messages"]]
    assert roles == ["system", *["user", "assistant"] * 4, "user"]
    right = 0
    for item in items:
        chat = [*best["messages"][:-1], {"role": "user", "content": item["text"]}]
        assert chat in [body["messages"] for body in server.requests]
        [token] = biased({"messages": chat}).body["choices"][0]["logprobs"]["content"]
        top = max(token["top_logprobs"], key=lambda t: t["logprob"] + best["offsets"][t["token"]])
        right += top["token"] == item["label"]
    assert (
        right / len(items) == result.best.test_score == rows_of(result)["winner", True].test_score
    )
    assert result.start.test_score > 0.9
    with pytest.raises(evosearch.TaskError, match="calibrate was fixed"):
        evosearch.resume(result.folder, overrides=["calibrate=false"])


def test_calibration_needs_log_probabilities(serve, exemplar_task):
    server = serve(classifier)
    with pytest.raises(evosearch.RunError, match="calibrate needs log-probabilities"):
        evosearch.search(exemplar_task(server, calibrate=True))
    assert len(server.requests) < 25


def test_a_set_that_is_lucky_in_the_race_loses_on_validation(serve, exemplar_task):
    task = exemplar_task(serve(classifier), budget={"queries": 1})
    raced = {item.text for item in load_splits(load_task(task)).search}
    first = []

    def script(body):
        *shots, item = re.findall(r"Text: (.*)", prompt_of(body))
        if len(shots) == 4 and item in raced and len(server.requests) > 8:
            first.append(shots)
        lucky = shots in first[:1]
        right = item in raced if lucky else not item.endswith("7")
        return "yes" if ("sunny" in item) == right else "no"

    server = serve(script)
    settings = {"budget": {"queries": 8}, "arms": "model-free", "concurrency": 1}
    result = evosearch.search(exemplar_task(server, **settings), force=True)
    assert events(result.folder, "candidate")[1]["utility"] == 1
    assert result.best.query != 1
    assert result.best.test_score > 0.7


@pytest.mark.parametrize("seed", range(4))
def test_with_random_labels_no_gain_is_claimed(serve, exemplar_task, seed):
    server = serve(lambda body: Random(prompt_of(body)).choice(["yes", "no"]))
    task = exemplar_task(server, data=LARGER, arms="model-free", seed=seed, budget={"queries": 20})
    result = evosearch.search(task, force=True)
    assert [row.winner_is for row in result.comparison.rows] == [*["within noise"] * 3, None]
    assert "No gain is shown" in summary(result)


def shouting(body):
    """Repeats the text's last word, in capitals once it has seen an example, and rambles on."""
    *shots, item = re.findall(r"Text: .* (\w+)\nAnswer:", prompt_of(body))
    return f" {item.upper() if shots else item[:-1]}.\nText: more"


@pytest.fixture
def words(serve, exemplar_task, home):
    def write(**settings):
        task = exemplar_task(serve(shouting), arms="model-free", budget={"queries": 6}, **settings)
        rows = [f"say word{n}x,Word{n}x" for n in range(1200)]
        (home / "days.csv").write_text("\n".join(["text,label", *rows]))
        return task

    return write


def test_free_form_answers_are_matched(words):
    with pytest.raises(evosearch.TaskError, match="set metric: exact_match"):
        evosearch.search(words())
    result = evosearch.search(words(metric="exact_match"), force=True)
    assert (result.start.test_score, result.best.test_score) == (0, 1)
    assert result.spent.item_scores == sum(
        len(c["behaviour"]) for c in events(result.folder, "candidate") if not c["duplicate"]
    )


def test_free_form_answers_take_the_users_metric(words, home):
    (home / "mine.py").write_text(
        "def score(p, a):\n    return 0.75 if p.isupper() else p[0] == 'x'"
    )
    result = evosearch.search(words(metric="mine.py"), "run", force=True)
    assert (result.start.test_score, result.best.test_score) == (0, 0.75)
    assert result.comparison.metric == "mine.py"
    (home / "mine.py").write_text("def score(p, a):\n    return 1")
    with pytest.raises(evosearch.TaskError, match="the metric has changed"):
        evosearch.resume("run")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def grade(): pass", "must define score"),
        ("def score(", "SyntaxError"),
        ("def score(p, a): return 7", "not a number from 0 to 1"),
        ("def score(p, a): return float('nan')", "not a number from 0 to 1"),
        ("def score(p): pass", "raised TypeError"),
    ],
)
def test_a_broken_metric_fails_before_any_request(words, home, source, message):
    (home / "mine.py").write_text(source)
    with pytest.raises(evosearch.TaskError, match=message):
        evosearch.search(words(metric="mine.py"), "run")
    assert not Path("run").exists()


def test_many_labels_in_another_script_under_macro_f1(serve, exemplar_task, home):
    def script(body):
        number = int(re.findall(r"Text: 问题 (\d+)", prompt_of(body))[-1])
        return f"答案是类别 {number % 77 if number % 77 else 1}号"

    data = {"path": "days.csv", "search": 80, "validation": 80, "test": 80}
    task = exemplar_task(
        serve(script),
        data=data,
        shots=8,
        metric="macro_f1",
        arms="model-free",
        budget={"queries": 4},
    )
    rows = [f"问题 {n},类别 {n % 77}号" for n in range(77 * 20) if n % 77 > 5 or n < 77 * 4]
    (home / "days.csv").write_text("\n".join(["text,label", *rows]), "utf-8")
    result = evosearch.search(task, force=True)
    assert len({item["label"] for item in exported(result)[1]}) == 77
    assert result.best.test_score == pytest.approx((75 + 2 / 3) / 77)
    assert rows_of(result)["winner", False].metrics["accuracy"] == 79 / 80


def within(context, how):
    """A server that counts words, and keeps to its context in one of three ways."""

    def script(body):
        sizes = [len(message["content"].split()) for message in body["messages"]]
        if how == "refuses" and sum(sizes) > context:
            return error(400, "This model's maximum context length is small")
        while how == "drops turns" and sum(sizes) > context:
            del sizes[1]
        return completion("yes", prompt_tokens=min(sum(sizes), context))

    return script


@pytest.mark.parametrize("how", ["refuses", "cuts", "drops turns"])
def test_a_prompt_past_the_context_is_refused_before_any_query(serve, exemplar_task, how):
    settings = {"format": "chat", "arms": "model-free", "budget": {"queries": 2}}
    server = serve(within(28, how))
    done = evo("search", exemplar_task(server, **settings))
    assert (done.returncode, "Lower `shots`" in done.stderr) == (2, True)
    assert len(server.requests) <= 3
    assert not list(Path().glob("runs/*"))
    assert (
        evosearch.search(
            exemplar_task(serve(within(60, how)), **settings), force=True
        ).spent.queries
        == 2
    )


def test_a_resume_checks_the_context_of_another_server(serve, exemplar_task):
    task = exemplar_task(serve(within(60, "cuts")), format="chat", budget={"queries": 1})
    evosearch.search(task, "run", force=True)
    smaller = [f"model.base_url={serve(within(28, 'cuts')).url}", "budget.queries=4"]
    with pytest.raises(evosearch.Stopped, match="reads only 28 tokens"):
        evosearch.resume("run", overrides=smaller)


def test_a_template_can_be_replaced_and_an_exemplar_stays_text(serve, exemplar_task, home):
    server = serve(lambda body: "yes")
    task = exemplar_task(
        server, prompts={"few_shot": "mine.jinja"}, arms="model-free", budget={"queries": 2}
    )
    (home / "days.csv").write_text(
        (home / "days.csv").read_text().replace("day", "{input} {{ x }}")
    )
    (home / "mine.jinja").write_text("{{ goal }}")
    with pytest.raises(evosearch.TaskError, match="must show both"):
        evosearch.search(task)
    (home / "mine.jinja").write_text(
        "{{ text }}?{% for e in exemplars %} {{ e.text }}={{ e.label }}{% endfor %}"
    )
    best, items = exported(evosearch.search(task))
    assert (best["prefix"], best["suffix"].count("{input} {{ x }}")) == ("", 4)
    assert items[0]["text"] + best["suffix"] in map(prompt_of, server.requests)


def propose(said, *parents):
    """The set that a reply makes, with `said` given each candidate's number on the menu."""
    task = ExemplarTask(
        kind="exemplars", goal="g", model={"name": "m"}, data={"path": "d"}, shots=3
    )
    operator = MenuChoice(len(parents), task, [Example(f"text{n}", "a") for n in range(6)])
    operator.model = SimpleNamespace(begins_replies=False, max_tokens=lambda tokens: tokens)
    pool = [Candidate(None, parent, Evaluation(0.5)) for parent in parents]
    request, read = operator.question(Query(1, "p", "o", (0,) * len(parents), 5), pool)
    lines = [line for line in request.prompt.splitlines() if line[:1].isdigit()]
    numbers = {line.split()[-1]: line.split(".")[0] for line in lines}
    return read(Reply(0, 0, said.format(**numbers), False))


def test_replies_become_sets():
    assert propose("{text4}, {text0} and {text2}") == [4, 0, 2]
    assert propose("Replace {text1} with {text5}.", [0, 1, 2]) == [0, 5, 2]
    assert propose("Replace {text2} with {text0}.", [0, 1, 2]) == [2, 1, 0]
    assert propose("{text5}, {text1}, {text0}", [0, 1, 2]) == [5, 1, 0]
    assert propose("<think>1, 2</think>{text3} {text1} {text5}", [0, 1, 2], [3, 4, 5]) == [3, 1, 5]


def test_a_list_with_repeats_is_filled_up_and_the_lazy_recombination_keeps_positions():
    assert len(set(propose("1, 1, 99"))) == 3
    assert [index % 3 for index in propose("1, 2, 3", [0, 1, 2], [3, 4, 5])] == [0, 1, 2]


@pytest.mark.parametrize("said", ["No idea.", "Replace {text1}.", "Replace {text4} with {text5}."])
def test_a_mutation_must_name_a_change(said):
    with pytest.raises(Unusable):
        propose(said, [0, 1, 2])
