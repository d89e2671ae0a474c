"""The benchmarks that reach past the public interface still run. Nothing here is timed."""

import asyncio
import math
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


def test_a_peers_winner_is_scored_on_the_test_split():
    start = (ROOT / "tasks/tsp/start.py").read_text()
    tour, broken = import_module("scoring").scores(ROOT / "tasks/tsp", [start, "1 / 0"])
    assert tour == pytest.approx(7, abs=0.01)
    assert math.isnan(broken)


def test_the_sandbox_is_compared_with_two_others(monkeypatch, home, capsys):
    monkeypatch.setattr(benchmark := import_module("sandbox"), "IN_A_ROW", 1)
    asyncio.run(benchmark.main(home))
    assert capsys.readouterr().out.count(" ms ") == 3
