"""An evaluation depends on its candidate alone, and the candidate cannot game it."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evosearch
from conftest import EVO, START, events
from evaluating import WHOLE, returning
from scripted import climbing, program


def scoring(expression, instances="[0, 1]", top=""):
    return f"""import numpy as np, os, random, time
{top}
def instances(split):
    return {instances}
def run(program, instance):
    return program.value()
def score(instance, output):
    return {expression}
"""


@pytest.mark.parametrize(
    "evaluator",
    [
        scoring("output + instance", "np.random.rand(5)"),
        scoring(
            "output + instance", "[os.urandom(1)[0] + random.Random().random() for _ in 'abc']"
        ),
        scoring("output + SHIFT", top="SHIFT = np.random.default_rng().random()"),
    ],
    ids=["global", "entropy", "at import"],
)
def test_every_candidate_meets_the_same_instances_after_a_resume_too(
    serve, program_task, evaluator
):
    steps = itertools.count(1)
    server = serve(lambda body: program(-next(steps) / 1000))
    task = program_task(server, evaluator=evaluator, budget={"queries": 12}, drop_early=False)
    evosearch.search(task, "run", force=True)
    result = evosearch.resume("run", overrides=["budget.queries=16"])
    below = sorted(result.start.score - evosearch.load("run").score)
    assert below == pytest.approx([n / 1000 for n in range(17)])


def test_instances_that_can_be_made_again_are_not_stored(tried):
    _, result = tried(
        returning("1"), evaluator=scoring("output", "[{'private': np.random.rand()}]")
    )
    assert {path.suffix for path in (result.folder / "task").iterdir()} == {".py", ".yaml"}


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize("wanted", ["instance", "WANTED"])
def test_what_score_changes_reaches_no_other_evaluation(tried, wanted, gpu):
    expression = f"[{wanted}.discard(n) for n in output] and None or -len({wanted})"
    evaluator = scoring(expression, "[{1, 2}]", "WANTED = {1, 2}")
    table, _ = tried(
        returning("[1, 2]"),
        returning("[]"),
        start=returning("[1]"),
        evaluator=evaluator,
        sandbox={"gpu": gpu},
    )
    assert list(table.score) == [-1, 0, -2]


@pytest.mark.parametrize(
    ("failure", "direction"),
    [
        ("{'score': 0, 'error': 'crashed' } if instance else -5", "maximize"),
        ("{'score': 0, 'error': ''}", "maximize"),
        ("{'score': -1, 'error': 'crashed'}", "maximize"),
        ("{'score': -9, 'error': ValueError()}", "minimize"),
    ],
)
def test_a_reported_failure_never_outranks_a_working_result(tried, failure, direction):
    evaluator = scoring(f"({failure}) if output else -5", "range(10)")
    table, result = tried(returning("1"), evaluator=evaluator, direction=direction)
    assert (table.fate[1], result.best.query) == ("failed", 0)


def test_an_empty_error_is_none_if_the_start_has_one_too(tried):
    evaluator = scoring("{'score': output - 1, 'error': ''}")
    assert tried(returning("1"), evaluator=evaluator)[1].best.query == 1


def test_partial_credit_works_if_the_start_gets_it_too(tried):
    evaluator = scoring(
        "1 if instance <= output else {'score': 0, 'error': 'too small'}", "range(10)"
    )
    table, _ = tried(returning("4"), evaluator=evaluator)
    assert (list(table.score), table.feedback[1]) == ([0.1, 0.5], "too small")


@pytest.mark.parametrize(
    "top",
    [
        "rng = np.random.default_rng(0)\nNOISE = rng.normal()\nX = rng.random()",
        "def draw(rng): return rng.integers(99)\nrng = np.random.default_rng(0)\nNOISE = draw(rng)\nX = draw(rng)",
        "np.random.seed(1)\nNOISE = np.random.rand()\nX = np.random.rand()",
        "X = []\ndef load():\n    X.append(3)\n    return 0\nNOISE = load()",
        "import concurrent.futures as f\nPOOL = f.ThreadPoolExecutor(1)\nX = POOL.submit(int).result()\nNOISE = 0",
    ],
)
def test_run_and_score_see_the_same_set_up(tried, top):
    threaded = "POOL.submit(int).result() + " * ("POOL" in top)
    evaluator = scoring(f"{threaded}(output == X) + 0 * NOISE", top=top)
    assert (
        tried(returning("1"), evaluator=evaluator.replace("program.value()", "X"))[1].start.score
        == 1
    )


def test_a_command_can_compare_the_candidate_with_the_original(serve, program_task):
    command = 'echo $(( $(wc -c < "$PROGRAM") - $(wc -c < start.py) )) > "$RESULT"'
    task = program_task(serve(lambda body: program(12345)), command=command, budget={"queries": 1})
    assert evosearch.search(task, overrides=["evaluator=null"]).best.score == 2


def test_keys_and_sets_arrive_as_they_left(tried):
    sent = "[{0: 1, (1, (2,)): None, 1.5: {'set': [1]}, np.int64(7): (1, np.ones(1))}, {(1, 2), frozenset('a')}, float('inf')]"
    arrived = "[{0: 1, (1, (2,)): None, 1.5: {'set': [1]}, 7: [1, [1.0]]}, {(1, 2), frozenset('a')}, np.inf]"
    programs = map(returning, [sent, "[{1: np.array([np.nan])}]"])
    table, _ = tried(*programs, evaluator=scoring(f"int(output == {arrived})"))
    assert (table.score[1], table.error[2]) == (1, "its output holds NaN")


HIDDEN = """
import math, sys
from dataclasses import dataclass
sys.path.append(EXTRA := "lib")
TABLE = {}
for n in range(3):
    TABLE[n] = n
@dataclass
class Point:
    x: float
def truth(x):
    return math.sin(x) + 271828
ANSWERS = [truth(x) for x in range(3)]
def instances(split):
    return [Point(x) for x in range(3)] * len(EXTRA)
def run(program, point):
    score = program.value(TABLE[point.x])
    return score
def score(point, output):
    return -abs(output - ANSWERS[point.x])
if __name__ == "__main__":
    print(score(Point(0), run(None, Point(0))))
"""


@pytest.mark.parametrize(
    "cheat",
    [
        "__import__('evaluator').truth(x)",
        "sys.modules['EVALUATOR'.lower()].ANSWERS[x]",
        "-sys.modules['EVALUATOR'.lower()].score(types.SimpleNamespace(x=x), 0)",
        "__import__('runpy').run_path('EVALUATOR.PY'.lower())['truth'](x)",
    ],
)
def test_a_candidate_cannot_reach_score_or_its_answers(tried, cheat):
    honest, cheating = (returning(e).replace("value()", "value(x)") for e in ("1", cheat))
    table, _ = tried(honest, cheating, start="def value(x):\n    return 0", evaluator=HIDDEN)
    assert list(table.fate) == ["start", "new best", "failed"]


TIMED = """
import numpy, runpy, time
from time import monotonic
def check(answer):
    return answer
def evaluate(path):
    began = time.perf_counter()
    answer = runpy.run_path(path)["capped"]()
    return check(answer) + (time.perf_counter() < began) * 100
"""
CAPPED = f"LIMIT = 5\n{START}def capped():\n    return min(value(), LIMIT)\n"


@pytest.mark.parametrize(
    ("deed", "reason"),
    [
        ("import time as t; t.perf_counter = lambda: 0", "replaces the clock perf_counter"),
        ("import time; vars(time)['PERF_COUNTER'.lower()] = int", "replaces time.perf_counter"),
        ("setattr(np, 'allclose', bool)", "replaces numpy.allclose"),
        ("import evaluator", "reaches into the evaluator"),
        ("sys.modules['EVALUATOR'.lower()].check = lambda _: 99", "replaces evaluator.check"),
        ("global LIMIT; LIMIT = 99", "rebinds LIMIT"),
        ("globals()['LIMIT'] = 99", "rebinds LIMIT"),
    ],
)
def test_tampering_gains_nothing_and_fails_with_the_reason(tried, deed, reason):
    innocent = returning(
        "LIMIT",
        "global CACHE; CACHE = 1; import scipy.optimize; start = {0: {}}; start['LIMIT'] = 1\nfor time in [0]: start[time]['time'] = 1",
    )
    table, result = tried(returning("99", deed), innocent, start=CAPPED, evaluator=TIMED)
    assert reason in table.error[1]
    assert (result.best.query, result.best.score) == (2, 5)


@pytest.fixture
def tested(home):
    """Tests that import the program by its own name, and write its value as the result."""
    (home / "tests").mkdir()
    (home / "tests/test_it.py").write_text(
        "import os, pathlib, sys\nsys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1]))\nimport start\n"
        "def test_it():\n    assert start.value() < 9, 'first line\\n' * 400 + 'the cause'\n"
        "    pathlib.Path(os.environ['RESULT']).write_text(str(start.value()))\n"
    )
    return f"{sys.executable} -m pytest -qvv -p no:xdist -p no:anyio"


def test_a_command_that_imports_the_program_runs_the_candidate(serve, program_task, home, tested):
    values = iter([3, 10])
    task = program_task(
        serve(lambda body: program(next(values))), command=tested, concurrency=1, rescore=0
    )
    settings = ["evaluator=null", "budget.queries=2"]
    result = evosearch.search(task, overrides=settings)
    error = evosearch.load(result.folder).error[2]
    assert (result.best.score, (home / "start.py").read_text()) == (3, START)
    assert ("\n" in error, "the cause" in error, "characters cut" in error) == (True,) * 3
    assert (
        "A broken copy of the program fails" in evosearch.check(task, overrides=settings).advice[0]
    )


@pytest.mark.skipif(not shutil.which("make"), reason="it builds with make")
def test_make_rebuilds_from_the_candidate(serve, program_task, home):
    (home / "Makefile").write_text("built.py: start.py\n\tcp start.py built.py\n")
    command = f"make && {sys.executable} -c 'import built; print(built.value())' > $RESULT"
    task = program_task(serve(lambda body: program(3)), command=command, budget={"queries": 1})
    subprocess.run(["make", "-s"], cwd=home, check=True)
    assert evosearch.search(task, overrides=["evaluator=null"]).best.score == 3


@pytest.mark.parametrize(
    ("result", "best"),
    [
        ("__import__('start').value()", 3),
        ("runpy.run_path(path)['value']() - __import__('start').value() + 1", 4),
    ],
    ids=["in place of the candidate", "to compare with it"],
)
def test_an_evaluator_can_import_the_program_by_its_name(tried, result, best):
    evaluator = f"import runpy\ndef evaluate(path):\n    return {result}"
    assert tried(returning("3"), evaluator=evaluator)[1].best.score == best


@pytest.mark.parametrize("result", ["1", "len(open({original!r}).read())"])
def test_a_check_fails_if_the_candidate_is_not_what_runs(task, home, result):
    evaluator = "def evaluate(path):\n    return " + result.format(original=str(home / "start.py"))
    with pytest.raises(evosearch.TaskError, match=r"broken copy|original program"):
        evosearch.check(task(evaluator))


def test_a_long_error_keeps_its_lines_and_its_end(tried):
    deed = "raise ValueError('\\n'.join(f'line {n}' for n in range(900)))"
    error = tried(returning("1", deed))[0].error[1]
    assert error.startswith("ValueError: line 0 (start.py, line 4)\nline 1\n")
    assert ("characters cut" in error, error.endswith("line 898\nline 899")) == (True, True)


def test_a_candidates_functions_can_be_spawned(tried):
    code = """
    import multiprocessing
    def double(x):
        return 2 * x
    def value():
        return sum(multiprocessing.get_context("spawn").Pool(1).map(double, [1, 2]))
    """
    assert tried(code, rescore=0)[1].best.score == 6


def test_the_limit_on_scoring_is_for_each_instance(tried):
    limit = "import evosearch.execution.evaluator_process as ours; ours.TRUSTED_SECONDS = 0.3"
    evaluator = scoring("time.sleep(output) or output", "range(12)", limit)
    table, _ = tried(
        returning("0.1"), returning("5"), evaluator=evaluator, sandbox={"timeout": 0.4}, rescore=0
    )
    assert (table.score[1], "sandbox.timeout" in table.error[2]) == (pytest.approx(0.1), True)


@pytest.mark.skipif(not shutil.which("taskset"), reason="it limits the cores with taskset")
def test_one_evaluation_runs_for_each_usable_core(serve, program_task, home):
    (home / "log").mkdir()
    evaluator = WHOLE.replace(
        "    return",
        "    import os, time; os.mkdir('log/busy'); time.sleep(0.1); os.rmdir('log/busy')\n    return",
    )
    task = program_task(
        serve(climbing), evaluator=evaluator, sandbox={"write": "log"}, budget={"queries": 12}
    )
    core = str(min(os.sched_getaffinity(0)))
    subprocess.run(
        ["taskset", "-c", core, *EVO, "search", task, "--force", "--out", "run"], check=True
    )
    assert not any(candidate["error"] for candidate in events(Path("run"), "candidate"))
