"""From a wheel and from a git URL, in a clean environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripted import completion

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="it installs with uv")


def run(*command):
    clean = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "PYTHONPATH")}
    return subprocess.check_output(list(map(str, command)), text=True, env=clean)


def wheel():
    run("uv", "build", "--quiet", "--out-dir", "dist", ROOT)  # by way of the source archive
    [built] = Path("dist").glob("*.whl")
    return built


def git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a clone")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_init_then_search(source, serve):
    # The versions that are here already, so that nothing large is fetched again.
    Path("pins").write_text(run("uv", "pip", "freeze", "--exclude-editable", "-p", sys.executable))
    run("uv", "venv", "--quiet", "-p", sys.executable, "env")
    run("uv", "pip", "install", "--quiet", "-p", "env", "--constraint", "pins", source())
    [package] = Path("env").glob("lib/*/site-packages/evosearch")
    assert (package / "py.typed").exists()
    assert not (package.parent / "torch").exists()
    assert sum(file.stat().st_size for file in Path("env").rglob("*") if file.is_file()) < 10**9

    reply = "def minutes(distance, stops):\n    return distance + 3.{} * stops + 9"
    server = serve(lambda body: completion(reply.format(body["seed"])))
    run("env/bin/evo", "init", "program", "mine")
    refused = subprocess.run(["env/bin/evo", "search", "mine"], capture_output=True, text=True)
    [line] = refused.stderr.splitlines()
    assert (refused.returncode, "pip install" in line, "evosearch[local] @ " in line) == (
        2,
        True,
        True,
    )
    assert not list(Path("runs").iterdir())
    settings = "--set", f"model.base_url={server.url}", "--set", "budget.queries=16"
    result = json.loads(run("env/bin/evo", "search", "mine", "--json", "--out", "run", *settings))
    assert result["best"]["test_score"] < result["start"]["test_score"]
    assert Path("run/report.html").exists()
