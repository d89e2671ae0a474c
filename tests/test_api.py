"""The Python interface, and reading a run back."""

import asyncio
import base64
import itertools
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import evosearch
from conftest import START, evo
from scripted import climbing, plateau

SCRIPT = """
import runpy, sys
import evosearch
import helper

bonus = 100

def evaluate(path):
    return helper.doubled(runpy.run_path(path)["value"]()) + bonus

model = {"name": "scripted", "base_url": sys.argv[1]}
task = evosearch.ProgramTask(goal="More.", program="start.py", evaluator=evaluate, model=model)
print(evosearch.search(task, "run", True, overrides=["budget.queries=14"]).start.score)
"""


def test_a_function_is_an_evaluator_and_its_run_resumes_without_the_script(serve, home):
    (home / "script.py").write_text(SCRIPT)
    (home / "helper.py").write_text(
        "import os\nKEY = os.getenv('KEY')\ndef doubled(x):\n    return 2 * x"
    )
    Path("start.py").write_text(START.replace("0.0", "1.0"))
    command = [sys.executable, home / "script.py", serve(climbing).url]
    assert (
        subprocess.check_output(command, text=True, env=os.environ | {"KEY": "hunter2"})
        == "102.0\n"
    )
    assert "hunter2" not in str(
        base64.b64decode(next(Path("run/task").glob("pickled-*")).read_text().split("'")[-2])
    )
    (home / "script.py").unlink()
    result = json.loads(evo("resume", "run", "--set", "budget.queries=20", "--json").stdout)
    assert (result["spent"]["queries"], result["spent"]["failures"]) == (20, 0)


def test_a_function_runs_in_the_sandbox_and_must_be_picklable(serve, tmp_path):
    Path("start.py").write_text(START)
    task = {"kind": "program", "goal": "More.", "program": "start.py"}
    task |= {"model": {"name": "scripted", "base_url": serve(climbing).url}}
    outside, lock = str(tmp_path / "outside"), threading.Lock()
    with pytest.raises(evosearch.TaskError, match="Permission denied"):
        evosearch.search(task | {"evaluator": lambda path: Path(outside).write_text("")}, "run")
    with pytest.raises(evosearch.TaskError, match="cannot be sent"):
        evosearch.search(task | {"evaluator": lambda path: lock.locked()}, "run")
    assert not Path("run").exists()


def test_progress_is_reported_inside_a_running_event_loop(serve, program_task):
    seen = []

    async def cell():
        task = program_task(serve(climbing), direction="minimize")
        return evosearch.search(task, force=True, on_progress=seen.append)

    result = asyncio.run(cell())
    assert list(dict.fromkeys(now.phase for now in seen)) == ["screen", "search", "final scores"]
    last = seen[-1]
    assert (last.queries, last.budget, last.best) == (60, 60, result.best.score)
    assert (last.by_operator, last.tokens) == (result.spent.by_operator, 60 * 60)
    assert all(
        now.seconds_left > 0 for now in seen if now.phase == "search" and 30 < now.queries < 60
    )


def test_an_interrupt_inside_a_running_event_loop_saves_the_run(serve, program_task):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    turns = itertools.count(1)

    def script(body):
        if next(turns) == 5:
            os.kill(os.getpid(), signal.SIGINT)
        return climbing(body)

    async def cell():
        with pytest.raises(evosearch.Interrupted) as stop:
            evosearch.search(program_task(serve(script)), "run")
        return pickle.loads(pickle.dumps(stop.value)).result

    loop = asyncio.new_event_loop()  # which, as a notebook's, leaves SIGINT be
    assert loop.run_until_complete(cell()).verdict == "stopped"
    loop.close()
    assert evosearch.resume("run", force=True).spent.queries == 60


def test_a_moved_run_is_read_without_its_task(serve, program_task, home):
    server = serve(plateau)
    result = evosearch.search(program_task(server, concurrency=1), "run")
    shutil.rmtree(home)
    Path("run").rename("a 100% moved run?")
    run, table = "a 100% moved run?", evosearch.load("a 100% moved run?")

    assert list(table.index) == list(range(result.spent.queries + 1))
    assert table.score.idxmax() == result.best.query
    assert list(table.prompt[1:]) == [body["messages"][0]["content"] for body in server.requests]
    assert table.gain.sum() == pytest.approx(result.best.score - result.start.score)
    shown, stored = json.loads(evo("show", run, "--json").stdout), result.model_dump(mode="json")
    assert shown == stored
    assert evo("show", run).stdout.startswith("Refused")
    best = json.loads(evo("show", run, "best", "--json").stdout)
    assert best["candidate"] == Path(run, "best.py").read_text()
    assert table.prompt[3] in evo("show", run, 3).stdout
    missing = evo("show", run, 999)
    assert (missing.returncode, "no candidate 999" in missing.stderr) == (2, True)
    assert evo("report", ".").returncode == 2
    assert evosearch.report(run).stat().st_size > 10**6
