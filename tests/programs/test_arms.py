"""The prompts for programs, and how the allocator splits queries among them. Scripted models."""

import itertools
import re
from collections import Counter
from random import Random

import pytest

import evosearch
from conftest import EVALUATOR, START, events
from evaluating import WHOLE
from scripted import Raw, climbing, plateau, program, prompt_of


def values_in(body):
    return [float(value) for value in re.findall(r"return (-?[\d.]+)\n", prompt_of(body))]


def only_paying(arity):
    """Each query to one family adds 1 to the best so far, a third of the time."""
    steps = itertools.count(1)

    def script(body):
        rng = Random(body["seed"])
        pays = len(values_in(body)) == arity and rng.random() < 1 / 3
        return program(next(steps) if pays else f"{-rng.random():.6f}")

    return script


@pytest.mark.parametrize("arity", range(3))
def test_adaptive_gains_half_as_much_again_as_an_even_split(serve, program_task, arity):
    def gain(**allocator):
        settings = {"budget": {"queries": 400}, "concurrency": 1, "rescore": 0}
        task = program_task(
            serve(only_paying(arity)), evaluator=WHOLE, allocator=allocator, **settings
        )
        return evosearch.search(task, force=True).best.score

    even = gain(split={"generation": 1, "mutation": 1, "recombination": 1})
    assert gain() >= 1.5 * even > 30


LONG = START.replace("def value", "# " + "long " * 150 + "\ndef value")


@pytest.mark.parametrize("can_edit", [False, True])
def test_the_allocator_learns_whether_a_model_can_write_edits(serve, program_task, can_edit):
    def script(body):
        [*_, value] = [0, *values_in(body)]
        if "SEARCH" not in prompt_of(body):
            worse = -Random(body["seed"]).random()
            return f"```python\n{LONG.replace('0.0', f'{worse:.6f}')}```"
        if not can_edit:
            return "I would make it larger."
        return (
            f"<<<<<<< SEARCH\n    return {value}\n=======\n    return {value + 1}\n>>>>>>> REPLACE"
        )

    task = program_task(serve(script), LONG, budget={"queries": 200}, concurrency=1, rescore=0)
    result = evosearch.search(task, force=True)
    share = result.arms["edit"].queries / 180
    assert share > 0.6 if can_edit else share < 0.12
    assert (result.best.score > 20) == can_edit


def test_a_failure_is_repaired_once_from_its_error(serve, program_task):
    def script(body):
        if "NameError: name 'oops" in prompt_of(body):
            return program(100 + Random(body["seed"]).random())
        return program(f"oops{body['seed']}") if body["seed"] % 2 else plateau(body)

    result = evosearch.search(program_task(serve(script), pool={"size": 4}), force=True)
    repaired = [
        q["parents"][0] for q in events(result.folder, "query") if q["operator"] == "repair"
    ]
    assert result.best.score > 100
    assert len(set(repaired)) == len(repaired) > 0
    assert result.pool.peak == 4


def test_repeats_raise_the_temperature_and_stalling_brings_new_tactics(serve, program_task):
    def run(script):
        server = serve(script)
        result = evosearch.search(program_task(server, concurrency=1), force=True)
        return result, [body["temperature"] for body in server.requests]

    result, temperatures = run(lambda body: program(f"5 + 0 * {body['seed']}"))
    assert (temperatures[0], max(temperatures)) == (0.8, 1.2)
    assert (result.spent.twins, result.spent.duplicates) == (59, 0)
    assert result.arms["rethink"].queries > 0
    steps = itertools.count(1)
    result, temperatures = run(lambda body: program(next(steps)))
    assert set(temperatures) == {0.8}
    assert "rethink" not in result.arms


def test_prompts_start_alike_and_carry_the_evaluators_feedback(serve, program_task):
    evaluator = EVALUATOR.replace(
        "output + (instance == 100)", "{'score': output, 'size': 7, 'feedback': '{{ too }} slow'}"
    )
    server = serve(climbing)
    evosearch.search(program_task(server, evaluator=evaluator), force=True)
    for body in server.requests:
        assert prompt_of(body).startswith("Return a large value.\n")
        assert prompt_of(body).count("size 7.\nThe evaluator says:\n{{ too }} slow") == len(
            values_in(body)
        )


@pytest.mark.parametrize(("dear", "skill", "favoured"), [(30, 1, "small"), (1, 0, "large")])
def test_models_are_arms_weighed_by_gain_and_price(serve, program_task, dear, skill, favoured):
    steps = itertools.count(1)
    server = serve(lambda body: program(next(steps) * (skill or body["model"] == "large")))
    small, large = (
        {"name": name, "base_url": server.url, "price": {"prompt": price, "completion": price}}
        for name, price in [("small", 1), ("large", dear)]
    )
    task = program_task(
        server, model=small, other_models=[large], concurrency=1, budget={"queries": 100}
    )
    result = evosearch.search(task, force=True)
    asked = Counter(body["model"] for body in server.requests[12:])
    assert asked[favoured] > 0.7 * asked.total()
    assert all(arm.tokens == 60 * arm.queries for arm in result.arms.values())
    with pytest.raises(evosearch.TaskError, match="other_models"):
        evosearch.resume(result.folder, overrides=["other_models=[]"])


def test_a_reply_begins_with_its_parents_formula_where_the_server_allows(serve, program_task):
    def script(body):
        prefill = body["messages"][-1]["content"]
        return " 3" if "return" in prefill else "\n    return 1"

    server = serve(script)
    listing = {"data": [{"id": "scripted", "owned_by": "vllm"}]}
    server.routes["/v1/models"] = lambda body: Raw(200, listing)
    result = evosearch.search(program_task(server), force=True)
    assert result.arms["extension"].improvements > 0
    assert result.spent.failures == 0
    plain = evosearch.search(
        program_task(serve(climbing), arms=["generation", "mutation", "extension"])
    )
    assert set(plain.arms) == {"generation", "mutation"}
