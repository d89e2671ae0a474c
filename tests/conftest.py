import json
import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest

import evosearch
from evaluating import WHOLE
from scripted import ScriptedServer

START = "# EVOLVE-BLOCK-START\ndef value():\n    return 0.0\n# EVOLVE-BLOCK-END\n"
EVALUATOR = """
def instances(split):
    return [0, 1] if split == "train" else [100]

def run(program, instance):
    return program.value()

def score(instance, output):
    return output + (instance == 100)
"""
os.environ["OMP_NUM_THREADS"] = "1"  # the tests already run on every core
EVO = [sys.executable, "-m", "evosearch"]


def pytest_addoption(parser):
    parser.addoption("--model", help="A task's `model`, as YAML, for test_conformance.py.")


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


@pytest.fixture
def serve():
    servers = []

    def start(script):
        servers.append(ScriptedServer(script))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def home(tmp_path):
    (tmp_path / "my task").mkdir()
    return tmp_path / "my task"


def _write_task(home, server, settings):
    model = {"name": "scripted", "base_url": server.url} | settings.pop("model", {})
    (home / "task.yaml").write_text(json.dumps(settings | {"model": model}, indent=1))
    return home / "task.yaml"


@pytest.fixture
def program_task(home):
    def write(server, start=START, evaluator=EVALUATOR, **settings):
        (home / "start.py").write_text(textwrap.dedent(start))
        (home / "evaluator.py").write_text(textwrap.dedent(evaluator))
        files = {"program": "start.py", "evaluator": "evaluator.py"}
        task = {"kind": "program", "goal": "Return a large value.", "budget": {"queries": 60}}
        return _write_task(home, server, task | files | settings)

    return write


@pytest.fixture
def task(serve, program_task):
    """A task for evaluating programs, whose model is never asked."""
    return lambda evaluator=WHOLE, **settings: program_task(
        serve(None), evaluator=evaluator, **settings
    )


@pytest.fixture
def exemplar_task(home):
    def write(server, **settings):
        weather = [("sunny", "yes"), ("rainy", "no")] * 60
        rows = [
            f"{'vague' if n % 3 else 'clear'} {sky} day {n},{label}"
            for n, (sky, label) in enumerate(weather)
        ]
        (home / "days.csv").write_text("\n".join(["text,label", *rows]))
        data = {"path": "days.csv", "search": 16, "validation": 16, "test": 16}
        task = {
            "kind": "exemplars",
            "goal": "Is it dry?",
            "data": data,
            "shots": 4,
            "candidates": 24,
        }
        return _write_task(home, server, task | {"budget": {"queries": 60}} | settings)

    return write


@pytest.fixture
def plugin_task(home):
    def write(code, **settings):
        (home / "problem.py").write_text(code)
        task = {"kind": "plugin", "plugin": "problem.py"} | settings
        (home / "task.yaml").write_text(json.dumps(task))
        return home / "task.yaml"

    return write


def evo(*arguments, **options):
    command = [*EVO, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def events(folder, kind):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal:
        rows = journal.execute("SELECT data FROM events WHERE kind = ? ORDER BY number", [kind])
        return [json.loads(data) for (data,) in rows]


@pytest.fixture
def tried(serve, program_task):
    """Runs a search whose model replies with these programs in turn. Gives its table and result."""

    def run(*programs, **settings):
        replies = iter(programs)
        server = serve(lambda body: f"```python\n{textwrap.dedent(next(replies))}\n```")
        settings = {"budget": {"queries": len(programs)}, "concurrency": 1} | settings
        result = evosearch.search(program_task(server, **settings), force=True)
        return evosearch.load(result.folder).fillna({"error": ""}), result

    return run
