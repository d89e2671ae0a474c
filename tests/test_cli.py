import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import EVALUATOR, EVO, evo
from scripted import climbing, plateau


def test_json_is_the_contract_and_alone_on_standard_output(serve, program_task):
    done = evo("search", program_task(serve(climbing)), "--json", "--out", "here")
    result = json.loads(done.stdout)

    assert done.returncode == 0
    assert result == json.loads(Path("here/result.json").read_text())
    assert {"r_screen", "interval", "floor", "cheap", "frontier", "forced"} <= set(result["screen"])
    assert set(result["spent"]["by_operator"]) == {"generation", "mutation", "recombination"}
    assert (result["best"]["path"], result["spent"]["dollars"]) == ("best.py", None)
    assert Path("here/task/task.yaml").exists()
    assert "screen 0/60" in done.stderr
    assert "\x1b" not in done.stderr


def test_a_refusal_exits_0_and_says_how_to_override_it(serve, program_task):
    done = evo("search", program_task(serve(plateau)))
    [folder] = Path("runs").iterdir()
    assert done.returncode == 0
    assert done.stdout.startswith("Refused")
    assert "--force" in done.stdout
    assert evo("resume", folder, "--force").stdout.startswith("Searched, by --force")


@pytest.mark.parametrize("held_out", [1, -1])
def test_a_winner_that_loses_on_the_test_split_is_said_to(serve, program_task, held_out):
    evaluator = EVALUATOR.replace("+ (instance == 100)", f"* ({held_out} if instance > 1 else 1)")
    done = evo("search", program_task(serve(climbing), evaluator=evaluator))
    assert ("its gain may be luck" in done.stdout) == (held_out < 0)


def test_screen_stops_at_the_verdict_and_resume_goes_on(serve, program_task):
    server = serve(climbing)
    screened = json.loads(evo("screen", program_task(server), "--json", "--out", "run").stdout)
    assert (screened["verdict"], len(server.requests)) == ("passed", 12)
    assert json.loads(evo("resume", "run", "--json").stdout)["verdict"] == "searched"
    assert len(server.requests) == 60


def test_a_terminal_gets_a_live_bar(serve, program_task):
    screen, terminal = pty.openpty()
    command = [*EVO, "screen", program_task(serve(plateau))]
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    assert "━" in os.read(screen, 1 << 16).decode()


@pytest.mark.parametrize(
    ("override", "code", "message"),
    [
        ("program=gone.py", 2, "no such file"),
        ("model.temprature=1", 2, "did you mean temperature?"),
        ("model.api_key_env=NO_SUCH_KEY", 2, "NO_SUCH_KEY"),
        ("model.base_url={closed}", 1, "cannot reach"),
    ],
)
def test_a_mistake_is_one_line_before_any_query(serve, program_task, override, code, message):
    server, closed = serve(climbing), serve(climbing)
    closed.stop()
    done = evo(
        "search", program_task(server), "--out", "run", "--set", override.format(closed=closed.url)
    )
    [line] = done.stderr.splitlines()
    assert (done.returncode, server.requests, done.stdout) == (code, [], "")
    assert message in line
    assert not Path("run").exists()


def test_a_run_is_never_overwritten(serve, program_task):
    task = program_task(serve(plateau))
    evo("screen", task, "--out", "run")
    before = Path("run/result.json").read_text()
    assert evo("screen", task, "--out", "run").returncode == 2
    assert Path("run/result.json").read_text() == before


def test_init_copies_and_never_overwrites():
    listed = [line.split(maxsplit=1) for line in evo("init").stdout.splitlines()[1:]]
    assert [name for name, _ in listed[:3]] == ["exemplars", "program", "ag_news"]
    assert all(about.endswith(".") and len(about) < 70 for _, about in listed)
    assert evo("init", "tsp", "mine").returncode == 0
    Path("mine/start.py").write_text("mine")
    assert evo("init", "tsp", "mine").returncode == 2
    assert Path("mine/start.py").read_text() == "mine"
    assert "bin_packing" in evo("init", "nonesuch", "other").stderr


def test_a_search_through_a_server_never_imports_torch(serve, program_task):
    code = "import sys, evosearch; evosearch.search(sys.argv[1]); print('torch' in sys.modules)"
    command = [sys.executable, "-c", code, program_task(serve(plateau))]
    assert subprocess.check_output(command, text=True) == "False\n"
