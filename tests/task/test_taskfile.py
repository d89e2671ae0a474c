from pathlib import Path

import pytest

from evosearch import TaskError
from evosearch.task.file import load_task

TASK = "kind: program\ngoal: Win.\nprogram: a.py\nevaluator: a.py\nmodel:\n  name: some/model\n"


@pytest.fixture
def load(home):
    def read(text, *overrides):
        (home / "a.py").touch()
        (home / "task.yaml").write_bytes(text.encode())
        return load_task(home / "task.yaml", overrides)

    return read


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        (
            "  temprature: 0.2",
            r"task.yaml:7: unknown key model.temprature; did you mean temperature",
        ),
        ("goal: Lose.", r"task.yaml:7: goal is given twice"),
        ("sandbox:\n  timeout: -1", r"task.yaml:8: sandbox.timeout: .* greater than 0"),
        ("shots: 8", r"task.yaml:7: unknown key shots"),
        ("budget: 200", r"task.yaml:7: budget should hold"),
        ("budget: {queries: yes}", r"task.yaml:7: budget.queries"),
        ("budget: {dollars: 5}", r"needs each model's price"),
        ("budget: {seconds: nan}", r"finite"),
        ("screen: {queries: 999}", r"more than budget.queries"),
        ("allocator: {split: {}}", r"at least one operator"),
        ("  base_url: localhost:8000", r"give a URL"),
        ("  base_url: http://me:secret@127.0.0.1/v1", r"api_key_env"),
        ("pool: [", r"task.yaml:\d: not valid YAML"),
        ("loop: &a [*a]", r"levels deep"),
        ("deep: " + "[" * 600, r"nested|YAML"),
        ("#" * 300_000, r"the limit for a task file"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            r"values",
        ),
    ],
    ids=lambda text: text[:24],
)
def test_mistakes_are_named_with_their_place(load, addition, message):
    with pytest.raises(TaskError, match=message):
        load(TASK + addition)


def test_values_mean_what_a_person_meant(load):
    text = (
        TASK.replace("Win.", "no")
        + "  temperature: 1e-3\nbudget: {tokens: 1e6}\nsandbox: {memory: 512MB}\n"
    )
    task = load("\ufeff" + text.replace("\n", "\r\n"))
    assert (task.goal, task.model.temperature) == ("no", 0.001)
    assert (task.budget.tokens, task.sandbox.memory) == (10**6, 512 * 10**6)


def test_extra_body_keeps_its_types(load):
    served = "  base_url: http://127.0.0.1:1/v1\n"
    task = load(TASK + served + "  extra_body: {a: 1e-3, b: [False, '2', low], c: {d: null}}")
    assert task.model.extra_body == {"a": 0.001, "b": [False, "2", "low"], "c": {"d": None}}


def test_paths_resolve_against_the_task_and_overrides_against_the_working_folder(load, home):
    Path("a.py").touch()
    task = load(TASK, "program=a.py", "budget.queries=7", "allocator.split={mutation: 1}")
    assert (task.program, task.evaluator) == ([Path.cwd() / "a.py"], home / "a.py")
    assert (task.budget.queries, task.allocator.split.mutation) == (7, 1)
