"""Runs that have moved, that another Python wrote, or that the first release wrote.

That release wrote those in tests/released, under Python 3.11. Never regenerate them.
"""

import json
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import evosearch
from conftest import EVALUATOR, START, events, evo
from evosearch.programs import function
from scripted import classifier, climbing, program


def released(kind, was_in=None):
    """The folder of its run, which says that it was made in `was_in`, or else where it is."""
    project = Path(shutil.copytree(Path(__file__).parents[1] / "released" / kind, kind)).resolve()
    script = (project / "run/journal.sql").read_text("utf-8")
    with closing(sqlite3.connect(project / "run/journal.sqlite")) as journal:
        journal.executescript(script.replace("$PROJECT", str(was_in or project)))
    return project / "run"


def includes(written, expected):
    """Later releases may add fields."""
    if not isinstance(expected, dict):
        return written == expected
    return all(includes(written[key], value) for key, value in expected.items() if key != "seconds")


@pytest.mark.parametrize("kind", ["program", "function", "exemplars", "plugin"])
def test_a_released_run_opens_whole_and_reports(kind):
    expected = json.loads(((run := released(kind)) / "result.json").read_text())
    assert includes(json.loads(evo("show", run, "--json").stdout), expected)
    assert len(evosearch.load(run).query("query > 0")) == expected["spent"]["queries"]
    assert evosearch.report(run).exists()


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize(
    ("kind", "script"), [("program", climbing), ("exemplars", classifier), ("plugin", None)]
)
def test_a_released_run_resumes_and_pays_for_nothing_twice(serve, tmp_path, kind, script, moved):
    run, server = released(kind, tmp_path / "gone" if moved else None), serve(script)
    before = json.loads((run / "result.json").read_text())
    opened = evosearch.resume(run, overrides=[f"model.base_url={server.url}"] * bool(script))
    assert (server.requests, opened.best.score) == ([], before["best"]["score"])
    assert opened.screen.amended == ["model.base_url"] * bool(script)
    more = opened.spent.queries + 5
    assert evosearch.resume(run, overrides=[f"budget.queries={more}"]).spent.queries == more
    keys = [answer["key"] for answer in events(run, "answer")]
    assert len(keys) == len(set(keys))


def test_a_program_that_another_python_scored_is_still_a_duplicate(serve):
    server = serve(lambda body: program(4))
    result = evosearch.resume(
        released("program"), overrides=[f"model.base_url={server.url}", "budget.queries=17"]
    )
    assert evosearch.load(result.folder).fate[17] == "duplicate"


def test_a_function_from_another_python_is_never_loaded_and_can_be_given_again(serve):
    def evaluate(path):
        return runpy.run_path(path)["value"]()

    run, more = released("function"), [f"model.base_url={serve(climbing).url}", "budget.queries=9"]
    done = evo("resume", run)
    assert (done.returncode, "version was not recorded" in done.stderr) == (2, True)
    with pytest.raises(evosearch.TaskError, match="the start scores 1, not 0"):
        evosearch.resume(
            run, overrides=more, evaluator=lambda path: runpy.run_path(path)["value"]() + 1
        )
    assert evosearch.resume(run, overrides=more, evaluator=evaluate).spent.queries == 9
    assert evosearch.resume(run, overrides=["budget.queries=10"]).spent.queries == 10


def test_both_versions_are_named_where_they_are_known(serve, monkeypatch):
    Path("start.py").write_text(START)
    model = {"name": "scripted", "base_url": serve(climbing).url}
    task = evosearch.ProgramTask(
        goal="More.",
        program="start.py",
        evaluator=lambda path: len(Path(path).read_text()),
        model=model,
        budget={"queries": 1},
    )
    evosearch.search(task, "run")
    ours = function.PYTHON
    monkeypatch.setattr(function, "PYTHON", "3.99")
    with pytest.raises(
        evosearch.TaskError, match=f"saved by Python {ours}, and this is Python 3.99"
    ):
        evosearch.resume("run")


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("out", ["my task/runs/a", "runs/a"])
def test_a_run_resumes_with_the_files_beside_it(serve, program_task, tmp_path, move, out):
    task = program_task(serve(climbing), budget={"queries": 4})
    shutil.move(task.parent, (old := tmp_path / "old") / "my task")
    evosearch.search(old / "my task", old / out)
    move(old, new := tmp_path / "deeper" / "new")
    if old.exists():
        (old / "my task/evaluator.py").write_text("")
    result = evosearch.resume(new / out, overrides=["budget.queries=6"])
    assert (result.spent.queries, result.screen.amended) == (6, ["budget.queries"])
    (new / "my task/evaluator.py").write_text(EVALUATOR + "# changed")
    with pytest.raises(evosearch.TaskError, match=r"evaluator\.py has changed"):
        evosearch.resume(new / out)


def test_a_run_that_moves_alone_keeps_its_task(serve, program_task):
    evosearch.search(program_task(serve(climbing), budget={"queries": 4}), "run")
    Path("start.py").write_text("another task's")
    assert (
        evosearch.resume(shutil.move("run", "kept"), overrides=["budget.queries=6"]).spent.queries
        == 6
    )
