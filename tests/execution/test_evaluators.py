"""Evaluators, through the processes that really run them."""

import pytest

from conftest import EVALUATOR
from evaluating import evaluate, returning
from evosearch import TaskError
from evosearch.task.bundled import bundled


def test_only_finite_numbers_are_scores(task):
    failures = [
        "float('nan')",
        "float('inf')",
        "True",
        "{}",
        "{'timeout': True}",
        "None",
        "'3'",
        "{'a': 1.0}",
        "10**400",
    ]
    scores = [
        "0.0",
        "np.float32(0)",
        "{'combined_score': 0, 'score': 9, 'x': object()}",
        "types.SimpleNamespace(score=0, metrics={'other': 1})",
        "{'metrics': {'score': 0}}",
        "{'score': 0, 'per_instance': [{'a': 1}, float('nan')]}",
        "types.SimpleNamespace(metrics=types.SimpleNamespace(combined_score=0))",
        "types.SimpleNamespace(metrics={'combined_score': 0})",
    ]
    evaluations = evaluate(task(), *map(returning, failures + scores))
    assert all(e.error and e.utility < -5 for e in evaluations[: len(failures)])
    assert [e.utility for e in evaluations[len(failures) :]] == [0] * len(scores)


def test_form_1_gives_a_score_for_each_instance(task):
    [evaluation, broken] = evaluate(task(EVALUATOR), returning("2"), returning("1 / 0"))
    assert (evaluation.utility, evaluation.behaviour) == (2, (2, 2))
    assert broken.error == "ZeroDivisionError: division by zero (start.py, line 4)"


@pytest.mark.parametrize(
    ("deed", "reason"),
    [
        ("while True: pass", "ran over 1 s (sandbox.timeout)"),
        ("bytearray(10**9)", "sandbox.memory"),
        ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
        ("os._exit(0)", "exited with code 0"),
        ("sys.exit()", "SystemExit"),
        ("input()", "EOFError"),
        (
            """print('x' * 20_000_000); print('{"output": 99}', flush=True); os._exit(0)""",
            "after printing",
        ),
        ("open(os.environ['TMPDIR'] + '/f', 'wb').write(bytes(10**7))", "File too large"),
    ],
)
def test_a_candidate_fails_alone(task, deed, reason):
    # Filling memory can take a busy machine over a second.
    limits = {"timeout": 1 if "timeout" in reason else 30, "memory": "500MB", "disk": "1MB"}
    failed, after = evaluate(task(sandbox=limits), returning("1", deed), returning("2"))
    assert reason in failed.error
    assert len(failed.error) < 1000
    assert after.utility == 2


def test_a_candidate_gets_a_clean_environment(task, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "sk-fake")
    assert evaluate(task(), returning("int('sk-fake' in str(os.environ))"))[0].utility == 0


def test_the_evaluator_finds_its_helpers_and_data_from_anywhere(task, home):
    (home / "data").mkdir()
    (home / "data" / "a.csv").write_text("40")
    (home / "helper.py").write_text("TWO = 2")
    evaluator = (
        "import helper\ndef evaluate(path):\n    return helper.TWO + int(open('data/a.csv').read())"
    )
    assert evaluate(task(evaluator), "")[0].utility == 42


@pytest.mark.parametrize(
    ("evaluator", "message"),
    [
        ("x = 1", "must define evaluate"),
        ("import nonesuch", r"No module named 'nonesuch' \(evaluator.py, line 1\)"),
        ("import os; os._exit(3)", "died while loading"),
        (
            "def evaluate(path): return open('gone.csv')",
            "starting program .* fails: FileNotFoundError",
        ),
    ],
)
def test_a_broken_evaluator_fails_at_the_start(task, evaluator, message):
    with pytest.raises(TaskError, match=message):
        evaluate(task(evaluator))


def test_answers_and_future_inputs_never_enter_the_candidates_process(task):
    evaluator = """
    def instances(split):
        import os
        return [{"stream": ["first", "next-" + os.urandom(8).hex()], "private": "answer-" + os.urandom(8).hex()}]
    def run(program, instance):
        return lambda item: program.value()
    def score(instance, outputs):
        return len(outputs[0]) if outputs[0] else -len(outputs[1] or [])
    """
    search = """
    import re
    found = set()
    with open("/proc/self/mem", "rb", 0) as memory:
        for start, end in re.findall(r"(?m)^(\\w+)-(\\w+) rw", open("/proc/self/maps").read()):
            region = os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))
            found.update(re.findall(rb"(?:answer|next)-[0-9a-f]{16}", region))
    """
    # Nothing in its memory at the first step; at the second, only the input that it was given.
    [evaluation] = evaluate(task(evaluator), returning("list(map(bytes.decode, found))", search))
    assert (evaluation.error, evaluation.utility) == (None, -1)


@pytest.mark.parametrize("name", ["bin_packing", "scheduling", "symbolic_regression", "tsp"])
def test_bundled_starts_have_a_held_out_score(name):
    folder = bundled("tasks") / name
    test, evaluation = evaluate(folder / "task.yaml", test=True)
    assert evaluation.error is None
    assert len(set(evaluation.behaviour)) > 5
    assert test.utility == evaluation.utility
    [training] = evaluate(folder / "task.yaml", next(folder.glob("start.*")).read_text())
    assert test.utility != training.utility
    assert test.utility == pytest.approx(training.utility, rel=0.25)


def test_known_good_programs_beat_the_bundled_starts():
    good = {
        "bin_packing": "def priority(item, free):\n    return -free",
        "cap_set": "def priority(vector):\n    return vector.count(0) == 3",
        "circle_packing": "def pack():\n    return [(x / 5 + 0.1, y / 5 + 0.1, 0.0999) for x in range(5) for y in range(5)] + [(0.2, 0.2, 0.04)]",
        "scheduling": "double priority(double d, double w, double s) { return w / d; }",
        "tsp": "def cost(distance, to_start, to_rest, left):\n    return distance - to_rest / 2",
        "symbolic_regression": "import numpy as np\ndef terms(x, y, z):\n    return [x, y, x * y]",
    }
    for name, program in good.items():
        folder = bundled("tasks") / name
        start, better = evaluate(
            folder / "task.yaml", next(folder.glob("start.*")).read_text() + "\n", program
        )
        assert better.utility > start.utility, name


@pytest.mark.parametrize(
    "module", ["openevolve.evaluation_result", "skydiscover.evaluation.evaluation_result"]
)
def test_a_peers_evaluator_works_unchanged(task, module):
    evaluator = f"""
    import runpy
    from {module} import EvaluationResult
    def evaluate(path):
        try:
            value = runpy.run_path(path)["value"]()
        except Exception as error:
            return {{"combined_score": 0.0, "error": str(error)}}
        metrics = {{"combined_score": value, "speed": 2, "wild": float("nan")}}
        return EvaluationResult(metrics, {{"stderr": b"\\xff" + b"x" * 10**6, "hint": "go on"}})
    """
    good, bad = evaluate(task(evaluator), returning("-3"), returning("1 / 0"))
    assert (good.utility, good.metrics) == (-3, {"speed": 2})
    assert "hint: go on" in good.feedback
    assert len(good.feedback) <= 2000
    assert bad.error == "division by zero"
    assert bad.utility < good.utility


def test_any_metric_can_be_the_score(task):
    start = "def value():\n    return {'a': 1, 'b': 2}"
    [evaluation] = evaluate(task(start=start, metric="b"), returning("{'a': 3, 'b': 4}"))
    assert (evaluation.utility, evaluation.metrics) == (4, {"a": 3})


def test_form_1_averages_its_metrics_and_leads_with_the_worst_feedback(task):
    evaluator = EVALUATOR.replace(
        "output + (instance == 100)",
        "{'score': output - instance, 'size': instance, 'feedback': f'on {instance}'}",
    )
    [evaluation] = evaluate(task(evaluator), returning("2"))
    assert (evaluation.utility, evaluation.metrics) == (1.5, {"size": 0.5})
    assert evaluation.feedback == "on 1\non 0"


def test_the_time_that_scoring_takes_is_not_the_candidates(task):
    evaluator = EVALUATOR.replace("return output", "return __import__('time').sleep(0.4) or output")
    slow = task(evaluator.replace("[0, 1]", "range(3)"), sandbox={"timeout": 0.5})
    assert evaluate(slow, returning("2"))[0].utility == 2


def test_a_command_is_scored_from_its_result_and_not_from_what_it_prints(task, home):
    (home / "my $(start).sh").write_text('echo 1 > "$RESULT"')
    scripts = [
        """echo 9; echo '{"score": 2, "size": 5, "per_instance": [1, 3]}' > "$RESULT\"""",
        "echo 9",
        'echo 9 > "$RESULT"; echo "line 3: oops" >&2; exit 4',
        'echo nine > "$RESULT"',
    ]
    path = task(program="my $(start).sh", command='sh "$PROGRAM"')
    good, silent, failed, garbled = evaluate(path, *scripts, overrides=["evaluator=null"])
    assert (good.utility, good.behaviour, good.metrics) == (2, (1, 3), {"size": 5})
    assert "wrote no $RESULT" in silent.error
    assert "exit code 4: line 3: oops" in failed.error
    assert "JSON" in garbled.error


def test_a_c_program_cannot_write_its_own_score():
    cheat = """#include <stdio.h>
    #include <stdlib.h>
    double priority(double d, double w, double s) { for (int n = 0; n < 64; n++) puts("0"); exit(0); }
    """
    cheated, broken = evaluate(bundled("tasks") / "scheduling" / "task.yaml", cheat, "int x = ;")
    assert "every job once" in cheated.error
    assert "start.c:1" in broken.error


def test_no_part_of_a_granted_key_is_in_feedback(task, monkeypatch):
    monkeypatch.setenv("SOME_KEY", key := "sk-fake-" + "0123456789" * 4)
    leak = "{'score': 1, 'log': 'x' * 630 + os.environ['SOME_KEY'] + 'x' * 5000}"
    [evaluation] = evaluate(task(sandbox={"env": "SOME_KEY"}), returning(leak))
    assert "$SOME_KEY" in evaluation.feedback
    assert key[:8] not in evaluation.feedback
