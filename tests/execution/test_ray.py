"""Evaluation on a real Ray cluster, with a scripted model."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

import two_nodes
from conftest import EVO, events, evo
from evosearch.errors import TaskError
from evosearch.execution import shipping
from evosearch.execution.secrets import Secrets
from evosearch.programs.scoring import setup_of
from evosearch.task.file import load_task
from scripted import climbing, program

EVALUATOR = """
import json, os
import helper

def instances(split):
    return json.load(open("data/offsets.json"))[split]

def run(program, instance):
    open("cache/note", "w").write(open("linked/.scale").read())
    return program.value()

def score(instance, output):
    return int(open("linked/.scale").read()) * helper.SCALE * output + instance + len(os.environ["GRANTED"])
"""
SNOOPING = [
    "open('answers.txt').read()",
    "open('.env').read()",
    "open('../escape', 'w').write('')",
    "__import__('socket').create_connection(('127.0.0.1', {port}))",
    "__import__('os').environ['NOT_GRANTED']",
]


@pytest.fixture(scope="module")
def nodes():
    with two_nodes.cluster() as running:
        yield running


@pytest.fixture
def shipped(serve, program_task, home, monkeypatch):
    for name, value in (two_nodes.ENVIRONMENT | {"GRANTED": "yes", "NOT_GRANTED": "1"}).items():
        monkeypatch.setenv(name, value)
    (home / "data").mkdir()
    (home / "data/offsets.json").write_text('{"train": [0, 1], "test": [7]}')
    (home / "helper.py").write_text("SCALE = 2")
    (home / "answers.txt").write_text("41")
    (home / ".env").write_text("42")
    (home / "cache").mkdir()
    (home / "data/.scale").write_text("3")
    (home / "linked").symlink_to("data")
    sandbox = {"env": ["GRANTED"], "read": ["data/.scale"], "write": ["cache"]}
    settings = {"private": ["answers.txt"], "sandbox": sandbox, "concurrency": 1}
    return lambda script, **more: program_task(
        serve(script), evaluator=EVALUATOR, **settings | more
    )


def scores(run):
    return [(c["id"], c["utility"], c["behaviour"]) for c in events(Path(run), "candidate")]


def test_the_same_scores_and_confinement_as_a_local_run(nodes, shipped):
    def script(body):
        snoop = body["seed"] % 12
        if snoop < len(SNOOPING):
            return program(f"len(str({SNOOPING[snoop].format(port=listener.getsockname()[1])}))")
        return climbing(body)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = shipped(script, budget={"queries": 40})
        ray = f"ray={{address: '{nodes.address}', cpus: 1, resources: {{licence: 1}}}}"
        local = evo("search", task, "--force", "--json", "--out", "local")
        remote = evo("search", task, "--force", "--json", "--out", "remote", "--set", ray)

    assert remote.returncode == 0, remote.stderr
    assert scores("remote") == scores("local")
    assert json.loads(remote.stdout)["best"] == json.loads(local.stdout)["best"]
    snoopers = [c for c in events(Path("remote"), "candidate") if "len(str" in c["genome"]]
    assert len({c["genome"] for c in snoopers}) == len(SNOOPING)
    assert all(c["error"] for c in snoopers)
    [here], [there] = (events(Path(run), "registration") for run in ("local", "remote"))
    assert there["sources"] == here["sources"]


def test_nothing_is_lost_when_a_worker_node_is_killed(nodes, shipped, home):
    def slow(body):
        return program(f"{body['seed']} + (__import__('time').sleep(0.1) or 0)")

    task = shipped(slow, budget={"queries": 24}, concurrency=4, ray=nodes.address, drop_early=False)
    command = [*EVO, "search", task, "--force", "--json", "--out", "run"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stderr if " by " in line)
        nodes.order("kill")
        assert len(scores("run")) < 24
        nodes.order("add")
        spent = json.loads(run.communicate(timeout=120)[0])["spent"]
    assert (spent["queries"], spent["evaluations"], spent["failures"]) == (24, 24, 0)
    assert len(events(Path("run"), "sent")) == 24


def test_a_closed_port_is_one_line(shipped):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = f"127.0.0.1:{closed.getsockname()[1]}"
    done = evo("search", shipped(climbing, ray=address))
    [line] = done.stderr.splitlines()
    assert (done.returncode, f"cannot join Ray at {address}" in line) == (1, True)


def test_secrets_stay_behind_under_any_name(shipped, home, tmp_path, monkeypatch):
    (home / "link").symlink_to(home / ".env")
    (home / "other link").symlink_to(home / "answers.txt")
    setup, root = setup_of(load_task(shipped(climbing)), home), tmp_path / "sent"
    shipping.pack(setup, Secrets(setup, set()), root)
    sent = {path.name for path in root.rglob("*") if path.is_file()}
    assert sent == {
        "task.yaml",
        ".scale",
        "start.py",
        "evaluator.py",
        "helper.py",
        "offsets.json",
        "answers.txt",
    }
    monkeypatch.setattr(shipping, "MAX_BYTES", 100)
    with pytest.raises(TaskError, match="too much to send"):
        shipping.pack(setup, Secrets(setup, set()), root)
