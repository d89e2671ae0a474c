"""Starting and stopping vLLM, on a stand-in. test_conformance.py can launch the real one."""

import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import evosearch
from conftest import EVO, evo
from evosearch.models import backends
from evosearch.task import ModelSettings


@pytest.fixture
def launching(task, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = tmp_path / "other env" / "vllm"
    command.parent.mkdir()
    words = [sys.executable, str(Path(__file__).parents[1] / "stand_in_vllm.py")]
    command.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"')
    command.chmod(0o755)

    def write(**options):
        vllm = {"command": str(command), "options": options}
        return task(model={"base_url": None, "vllm": vllm}, budget={"queries": 30})

    return write


def started():
    return json.loads(Path("started.json").read_text())


def all_gone(within):
    def alive(pid):
        return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + within
    while any(map(alive, started()["pids"])) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(alive, started()["pids"]))


def test_it_is_served_privately_with_the_tasks_options_and_then_stopped(launching, tmp_path):
    options = {"max_model_len": 512, "enforce-eager": True, "cache": False, "extra": {"a": 1}}
    done = evo("search", launching(**options), "--json", "--out", "run")
    argv, env = started()["argv"], started()["env"]

    assert json.loads(done.stdout)["spent"]["queries"] == 30
    assert argv[:2] == ["serve", "scripted"]
    flags = {"--max-model-len=512", "--enforce-eager", "--no-cache", '--extra={"a": 1}'}
    assert flags | {"--host=127.0.0.1"} <= set(argv)
    assert (env["VLLM_NO_USAGE_STATS"], len(env["VLLM_API_KEY"]) >= 32) == ("1", True)
    files = [path.read_bytes() for path in Path("run").rglob("*") if path.is_file()]
    assert env["VLLM_API_KEY"] not in repr([done, argv, files])
    assert all_gone(within=1)
    assert not list(tmp_path.glob("evo-vllm-*"))


def test_it_leaves_memory_for_an_evaluator_on_the_gpu_and_says_how_it_runs(launching):
    done = evo("search", launching(), "--set", "sandbox.gpu=true", "--set", "budget.queries=1")
    assert "--gpu-memory-utilization=0.6" in started()["argv"]
    assert "device cuda, precision bfloat16" in done.stderr


@pytest.mark.parametrize("setting", ["ray=auto", "model={name: any, backend: vllm}"])
@pytest.mark.skipif(sys.version_info < (3, 15), reason="both have builds for this Python")
def test_an_extra_without_a_build_says_which_python_to_use(task, setting):
    done = evo("search", task(), "--set", setting)
    assert (done.returncode, done.stderr.count("\n"), "use 3.14" in done.stderr) == (2, 1, True)


def test_a_failure_to_start_shows_its_cause(launching):
    done = evo("search", launching(act="fail"))
    assert done.returncode == 1
    assert "vLLM did not start: ValueError: no room [key]" in done.stderr
    assert all_gone(within=1)


def test_a_death_shows_its_cause_and_the_run_resumes(launching):
    done = evo("search", launching(act="die"), "--out", "run")
    assert (done.returncode, "vLLM died: ValueError: no room" in done.stderr) == (1, True)
    resumed = evosearch.resume("run", overrides=["model.vllm.options.act=behave"])
    assert (resumed.spent.queries, resumed.spent.failures) == (30, 0)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_it_ends_with_evo_even_if_it_ignores_sigterm(launching, stop):
    command = [*EVO, "search", launching(act="linger")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if "the start" in line)
        run.send_signal(stop)
    assert all_gone(within=15)


@pytest.mark.parametrize(
    ("gpu", "installed", "visible", "expected"),
    [(1, 1, "0", True), (0, 1, "0", False), (1, 0, "0", False), (1, 1, "", False)],
)
def test_naming_a_model_is_enough_with_vllm_and_a_gpu(
    monkeypatch, gpu, installed, visible, expected
):
    monkeypatch.setattr(Path, "glob", lambda *_: [Path("nvidia0")] * gpu)
    monkeypatch.setattr(backends, "_installed", lambda: Path("vllm") if installed else None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert backends.runs_on_vllm(ModelSettings(name="any")) is expected
    assert not backends.runs_on_vllm(ModelSettings(name="any", backend="transformers"))


def test_it_cannot_be_opened_to_the_network(launching):
    with pytest.raises(evosearch.TaskError, match="evo sets host"):
        evosearch.search(launching(host="example"))
