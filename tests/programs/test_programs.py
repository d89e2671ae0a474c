"""Programs of several parts, several starts or none, and secondary metrics. Scripted models."""

import itertools
import json
import re
from random import Random

import pytest

import evosearch
from conftest import EVALUATOR, START, events
from scripted import climbing, landscape, program, prompt_of

MAIN = """import helper
# EVOLVE-BLOCK-START
def a():
    return 0
# EVOLVE-BLOCK-END
def value():
    return a() + b() + helper.c()
# EVOLVE-BLOCK-START
def b():
    return 0
# EVOLVE-BLOCK-END
"""


def test_every_block_of_every_file_evolves(serve, program_task, home):
    def script(body):
        *_, block = re.findall(r"```python\n(.*?)```", prompt_of(body), re.DOTALL)
        name, value = re.match(r"def (\w)\(\):\s+(?:return (\d+))?", block).groups("0")
        return f"```python\ndef {name}():\n    return {int(value) + 1}\n```"

    (home / "helper.py").write_text("def c():\n    return 0\n")
    task = program_task(serve(script), MAIN, program=["start.py", "helper.py"], concurrency=2)
    result = evosearch.search(task, force=True)
    main, helper = (
        (result.folder / "best" / name).read_text() for name in ("start.py", "helper.py")
    )
    values = list(map(int, re.findall(r"return (\d+)", main + helper)))
    assert result.best.path == "best/start.py"
    assert (len(values), sum(values)) == (3, result.best.score)
    assert min(values) > 0
    assert re.sub(r"\d+", "0", main) == MAIN
    assert evosearch.resume(result.folder, overrides=["budget.queries=65"]).spent.queries == 65


def test_the_best_of_several_starts_is_the_floor_and_none_costs_a_query(serve, program_task, home):
    for name, value in {"b.py": "7.0", "c.py": "3.0", "d.py": "oops"}.items():
        (home / name).write_text(START.replace("0.0", value))
    server = serve(climbing)
    result = evosearch.search(program_task(server, starts=["b.py", "c.py", "d.py"]), force=True)
    assert (result.start.score, result.start.test_score, result.screen.floor) == (7, 8, 7)
    assert result.spent.queries == len(server.requests) == 60
    assert any("return 7.0" in prompt_of(body) for body in server.requests)
    (home / "b.py").write_text(START)
    with pytest.raises(evosearch.TaskError, match=r"b\.py has changed"):
        evosearch.resume(result.folder)


def test_a_search_can_start_from_nothing(serve, program_task):
    replies = iter([program("oops")] * 6)
    server = serve(lambda body: next(replies, None) or climbing(body))
    result = evosearch.search(program_task(server, program=None, concurrency=1), force=True)
    assert (result.start.score, result.spent.queries) == (None, 60)
    assert result.best.score > result.screen.floor > 1
    assert "def value" in (result.folder / "best.py").read_text()


def test_no_winner_is_claimed_if_nothing_ever_works(serve, program_task):
    task = program_task(serve(lambda body: program("oops")), program=None, budget={"queries": 8})
    result = evosearch.search(task)
    assert (result.verdict, result.best.score, result.best.path) == ("stopped", None, None)
    assert "no candidate works" in result.reason


SIZED = EVALUATOR.replace("output + (instance == 100)", "{'score': min(output, 5), 'size': output}")


def test_a_constraint_rules_candidates_out_and_the_start_too(serve, program_task):
    server = serve(landscape(lambda parents, rng: rng.uniform(0, 9)))
    task = program_task(server, evaluator=SIZED, constraints={"size": {"min": 1, "max": 4}})
    result = evosearch.search(task, force=True)
    assert 3 < result.best.score == result.best.metrics["size"] <= 4
    assert result.start.score is None
    assert "size must be at most 4." in prompt_of(server.requests[0])


@pytest.mark.parametrize(("direction", "size"), [("minimize", 6), ("maximize", 9)])
def test_a_tie_break_decides_between_equal_scores_only(serve, program_task, direction, size):
    sizes = itertools.cycle([7, 9, 6, 8, 2])
    task = program_task(
        serve(lambda body: program(next(sizes))), evaluator=SIZED, tie_breaks={"size": direction}
    )
    result = evosearch.search(task, force=True)
    assert (result.best.score, result.best.metrics) == (5, {"size": size})
    assert evosearch.resume(result.folder).best == result.best


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"constraints": {"sise": {"max": 1}}}, "no metric sise; its others are: size"),
        ({"constraints": {"size": {"mx": 1}}}, "did you mean max"),
        ({"other_models": [{"name": "a", "temprature": 1}]}, "did you mean temperature"),
        ({"arms": ["edit"]}, "must include generation and mutation"),
        ({"command": "true"}, "wrote no"),
    ],
)
def test_mistakes_are_found_before_any_query(task, settings, message):
    with pytest.raises(evosearch.TaskError, match=message):
        evosearch.search(task(SIZED, **settings))


MANY = """
def instances(split):
    return range(40) if split == "train" else []
def run(program, instance):
    with open("log/runs", "a") as log:
        log.write(".")
    return program.value(instance)
def score(instance, output):
    return output
"""


def test_the_hopeless_are_dropped_early_but_not_one_that_starts_badly(serve, program_task, home):
    def run(drop_early):
        (home / "log" / "runs").write_text("")
        bodies = iter(["1", "2", "3", *(f"-{n}" for n in range(1, 20)), "n - 15"])
        server = serve(lambda body: f"def value(n):\n    return {next(bodies)}")
        settings = {"pool": {"size": 3}, "budget": {"queries": 23}, "sandbox": {"write": "log"}}
        task = program_task(
            server,
            "def value(n):\n    return 0",
            MANY,
            drop_early=drop_early,
            concurrency=1,
            **settings,
        )
        result = evosearch.search(task, force=True)
        assert result.best.score == 4.5
        return result.spent.dropped, (home / "log" / "runs").stat().st_size

    (home / "log").mkdir()
    (dropped, runs), (none, all_runs) = run(True), run(False)
    assert (dropped, none, all_runs - runs) == (19, 0, 19 * 36)


def test_a_lucky_score_does_not_win(serve, program_task):
    luck = Random(0).gauss(0, 1)  # which each first evaluation draws

    def script(body):
        gamble = f"{Random(body['seed']).random():.3f} + 3 * (random.gauss(0, 1) == {luck})"
        return f"import random\ndef value():\n    return {gamble if body['seed'] % 2 else 2}"

    evaluator = EVALUATOR.replace("[0, 1]", "[0]")
    trusting, careful = (
        evosearch.search(program_task(serve(script), evaluator=evaluator, rescore=n), force=True)
        for n in (0, 4)
    )
    assert trusting.best.score > 3
    assert careful.best.score == 2


def test_the_reported_score_of_a_noisy_winner_is_a_fresh_one(serve, program_task):
    evaluator = "import random\ndef evaluate(path):\n    return random.Random(f'{random.random()}' + open(path).read()).gauss(0, 1)"
    result = evosearch.search(program_task(serve(climbing), evaluator=evaluator), force=True)
    searched = {c["id"]: c for c in events(result.folder, "candidate")}[result.best.query]
    assert result.best.score != searched["utility"]
    assert abs(result.best.score) < 1.8
    assert (
        json.loads((result.folder / "result.json").read_text())["best"]["score"]
        == result.best.score
    )


def test_a_hard_first_seed_hides_no_improvement(serve, program_task):
    evaluator = "import random, runpy\ndef evaluate(path):\n    return runpy.run_path(path)['value']() - random.random()"
    steps = itertools.count(1)
    server = serve(lambda body: program(next(steps) / 100))
    task = program_task(server, evaluator=evaluator, budget={"queries": 8}, concurrency=1)
    assert evosearch.search(task, force=True).best.query == 8


def test_a_start_that_is_ruled_out_is_repaired(serve, program_task):
    server = serve(
        lambda body: program(
            2 if "must be at least 1" in prompt_of(body).partition("The error")[2] else 0
        )
    )
    task = program_task(
        server, evaluator=SIZED, constraints={"size": {"min": 1}}, budget={"queries": 8}
    )
    assert evosearch.search(task).best.score == 2


def test_an_error_that_quotes_the_answer_reaches_no_model(serve, program_task):
    evaluator = """
    def instances(split):
        return [{"private": 271828}]
    def run(program, instance):
        return program.value()
    def score(instance, output):
        assert output <= 0, f"expected {instance['private']}"
        return output
    """
    server = serve(climbing)
    result = evosearch.search(program_task(server, evaluator=evaluator, budget={"queries": 30}))
    assert result.arms["repair"].queries > 0
    assert "271828" not in str(server.requests)
    assert "271828" in events(result.folder, "candidate")[-1]["error"]


def test_an_edit_cannot_redefine_a_frozen_name(serve, program_task):
    start = f"LIMIT = 5\n# {'long ' * 150}\n" + START.replace("0.0", "LIMIT")
    server = serve(
        lambda body: (
            "<<<<<<< SEARCH\ndef value():\n=======\nLIMIT = 999\ndef value():\n>>>>>>> REPLACE"
        )
    )
    result = evosearch.search(program_task(server, start, budget={"queries": 40}))
    assert (result.arms["edit"].queries > 0, result.best.score) == (True, 5)
    assert "rebinds LIMIT" in events(result.folder, "candidate")[-1]["error"]


def test_a_resume_cannot_swap_the_evaluator_for_another_file(serve, program_task, home):
    result = evosearch.search(program_task(serve(climbing), budget={"queries": 4}))
    (home / "other.py").write_text(SIZED)
    with pytest.raises(evosearch.TaskError, match="evaluator was fixed"):
        evosearch.resume(result.folder, overrides=[f"evaluator={home / 'other.py'}"])
