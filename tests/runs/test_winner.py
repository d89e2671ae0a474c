"""The best candidate that was measured wins, and every account of the run agrees on it."""

import itertools
import json

import pytest

import evosearch
from conftest import EVALUATOR, evo
from evaluating import WHOLE, returning
from evosearch.evolution.pool import Pool
from scripted import climbing, program

SIZED = EVALUATOR.replace(
    "output + (instance == 100)", "{'score': 5, 'size': output * (1 + instance // 2)}"
)


def test_a_timeout_is_tried_again_under_a_longer_limit(serve, program_task):
    slow = program("__import__('time').sleep(0.3) or 9")
    task = program_task(serve(lambda body: slow), budget={"queries": 1}, sandbox={"timeout": 0.2})
    assert evosearch.search(task, "run").best.query == 0
    result = evosearch.resume("run", overrides=["sandbox.timeout=5"])
    assert (result.best.score, result.spent.queries, result.spent.failures) == (9, 1, 0)


def test_a_failure_from_load_is_tried_again_when_the_program_comes_back(tried, home):
    (home / "log").mkdir()
    once = returning("9", "import time\nif not os.listdir('log'): os.mkdir('log/a'); time.sleep(9)")
    table, _ = tried(once, once, once, sandbox={"timeout": 0.3, "write": "log"})
    assert list(table.fate) == ["start", "failed", "new best", "duplicate"]


def test_a_score_that_was_measured_is_not_lost_at_the_time_cap(serve, program_task):
    evaluator = WHOLE.replace(
        "    return",
        "    import random, time; time.sleep(0.3 if random.random() > 0.8 or '0.0' in open(path).read() else 60)\n    return",
    )
    steps = itertools.count(1)
    server = serve(lambda body: program(next(steps)))
    task = program_task(
        server, evaluator=evaluator, budget={"queries": 400, "seconds": 5}, sandbox={"timeout": 99}
    )
    result = evosearch.search(task)
    assert (result.reason, result.best.score > 0) == ("budget.seconds is used up", True)


def test_rescoring_goes_ahead_of_new_work(serve, program_task, home):
    (home / "log").mkdir()
    evaluator = WHOLE.replace(
        "    return",
        "    import time; time.sleep(0.03); print(open(path).read().split()[-3], file=open('log/order', 'a'), flush=True)\n    return",
    )
    steps = itertools.count(1)
    server = serve(lambda body: program(-next(steps) % 100))
    evosearch.search(
        program_task(
            server,
            evaluator=evaluator,
            sandbox={"write": "log"},
            budget={"queries": 60},
            screen={"queries": 60},
        )
    )
    order = (home / "log/order").read_text().split()[2:]
    assert order.index(order[0], 1) < 12


@pytest.mark.parametrize("seed", range(4))
def test_the_winner_never_rescores_worse_than_the_start(serve, program_task, seed):
    evaluator = f"import random\ndef evaluate(path):\n    return random.Random(f'{seed}{{random.random()}}' + open(path).read()).gauss(0, 1)"
    result = evosearch.search(
        program_task(serve(climbing), evaluator=evaluator, budget={"queries": 16}, concurrency=1),
        force=True,
    )
    assert result.best.score >= result.start.score


@pytest.mark.parametrize("large", [0, 7, 19])
def test_no_program_is_dropped_while_a_large_instance_is_unseen(tried, large):
    evaluator = (
        EVALUATOR.replace("[0, 1]", "range(20)")
        .replace("value()", "value(instance)")
        .replace("output + (instance == 100)", f"output * (1000 if instance == {large} else 1)")
    )
    values = ["1.01", "1.02", "1.03", f"2 if n == {large} else 0.5"]
    programs = [f"def value(n):\n    return {value}" for value in values]
    _, result = tried(
        *programs, start="def value(n):\n    return 1", evaluator=evaluator, pool={"size": 3}
    )
    assert result.best.query == 4


def test_a_better_tie_break_is_a_new_best_everywhere(serve, program_task):
    sizes = itertools.count(1)
    task = program_task(
        serve(lambda body: program(next(sizes))),
        evaluator=SIZED,
        tie_breaks={"size": "maximize"},
        budget={"queries": 30},
        concurrency=1,
    )
    done = evo("search", task, "--out", "run")
    result = json.loads(evo("show", "run", "--json").stdout)
    assert (result["best"]["query"], result["spent"]["twins"]) == (30, 0)
    assert all(arm["improvements"] == arm["queries"] for arm in result["arms"].values())
    assert result["screen"]["hindsight"]["beat_cheap"]
    assert ("on a tie-break" in done.stdout, "Nothing gained" in done.stdout) == (True, False)


def test_the_peak_is_that_of_the_real_pool(serve, program_task, monkeypatch):
    monkeypatch.setattr(Pool, "_most_redundant", lambda pool: slice(0))  # which evicts nothing
    assert evosearch.search(program_task(serve(climbing)), force=True).pool.peak == 61


def test_a_constraint_that_is_broken_on_the_test_split_is_said_first(tried):
    _, result = tried(
        returning("2"),
        evaluator=SIZED,
        constraints={"size": {"max": 2}},
        tie_breaks={"size": "maximize"},
    )
    warning = "The winner fails on the test split: it breaks a constraint: size is 102, and must be at most 2"
    assert (result.warnings, result.best.test_score) == ([warning], 5)
    assert warning in evo("show", result.folder).stdout.splitlines()[1]
    assert warning in (result.folder / "report.html").read_text().partition("</header>")[0]


@pytest.mark.parametrize("target", [0, 1])
def test_a_target_that_is_reached_within_the_screen_is_a_success(serve, program_task, target):
    done = evo("search", program_task(serve(climbing), budget={"target": target}), "--out", "run")
    assert done.stdout.startswith("Reached the target.")
    assert json.loads(evo("show", "run", "--json").stdout)["verdict"] == "searched"


def test_an_extreme_reply_is_one_failed_query_at_worst(tried):
    deep = "def value():\n    return math.floor(" + " + ".join(["1"] * 350) + ")"
    table, _ = tried(
        deep,
        "def value():\n    return " + "-" * 20_000 + "1",
        f"def value():\n    return 0x{'f' * 3600} % 2",
    )
    assert list(table.score.fillna(-1)) == [0, 350, -1, 1]
