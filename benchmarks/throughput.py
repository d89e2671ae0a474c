"""What the engine itself costs, on a scripted model and a trivial evaluator, with the sandbox on.

python benchmarks/throughput.py instant PEER_PYTHON    3,000 instant replies, beside OpenEvolve
python benchmarks/throughput.py busy PEER_PYTHON       replies of 1 s, 128 in flight
python benchmarks/throughput.py before OLD_PYTHON      the same 3,000, beside another evo
python benchmarks/throughput.py long QUERIES           the rate as a run grows, and its resume
python benchmarks/throughput.py ray ADDRESS            evaluations on a Ray cluster
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import psutil
from scripted_server import PROGRAM, Scripted

EVO = [sys.executable, "-m", "evosearch"]
TURNS = 3
EVALUATOR = """
import runpy

def evaluate(path):
    return {"combined_score": runpy.run_path(path)["value"]()}
"""
TUNED = {"population_size": 50, "archive_size": 20, "num_islands": 3}
PEER = """
import asyncio, json, sys
from openevolve import OpenEvolve
from openevolve.config import Config
if __name__ == "__main__":
    config = Config.from_dict(json.loads(sys.argv[1]))
    asyncio.run(OpenEvolve("start.py", "evaluator.py", config, "peer").run(int(sys.argv[2])))
"""


class Timing(NamedTuple):
    began: float
    seconds: float
    megabytes: float  # the peak over all of its processes, counting shared pages once
    driver: float  # seconds of CPU in the main process


def timed(command: list[str], folder: Path, memory: bool = False) -> Timing:
    began, peak, cpu = time.monotonic(), 0, 0.0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(command, cwd=folder, **quiet)
    while process.poll() is None:
        with suppress(psutil.Error):
            cpu = sum(process.cpu_times()[:2])
            family = [process, *process.children(recursive=True)] if memory else []
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.5)
    if process.returncode:
        raise RuntimeError(f"{command} exited with {process.returncode}")
    return Timing(began, time.monotonic() - began, peak / 1e6, cpu)


def evo(
    folder: Path,
    server: Scripted,
    queries: int,
    memory: bool = False,
    python: str = sys.executable,
    **more: Any,
) -> Timing:
    task = {
        "kind": "program",
        "goal": "Return a large value.",
        "program": "start.py",
        "evaluator": "evaluator.py",
        "model": {"name": "scripted", "base_url": server.url},
        "budget": {"queries": queries},
    }
    (folder / "task.yaml").write_text(json.dumps(task | more))
    shutil.rmtree(folder / "run", ignore_errors=True)
    return timed(
        [python, "-m", "evosearch", "search", "task.yaml", "--force", "--out", "run"],
        folder,
        memory,
    )


def peer(
    folder: Path, server: Scripted, queries: int, workers: int, tuned: bool, memory: bool = False
) -> Timing:
    config = {
        "diff_based_evolution": False,
        "llm": {"api_base": server.url, "api_key": "none", "models": [{"name": "scripted"}]},
        "evaluator": {"parallel_evaluations": workers, "cascade_evaluation": False},
    }
    if tuned:
        config |= {"database": TUNED, "checkpoint_interval": 10_000, "log_level": "WARNING"}
    (folder / "peer.py").write_text(PEER)
    return timed([sys.argv[2], "peer.py", json.dumps(config), str(queries)], folder, memory)


def instant(folder: Path) -> None:
    """The set-ups take turns, since the machine's speed drifts. Each figure is a median."""
    ours, waits, theirs = [], [], defaultdict(list)
    for _ in range(TURNS):
        for workers in (4, 16):
            ours.append(evo(folder, server := Scripted(), 3000))
            waits.append(server.arrivals[0] - ours[-1].began)
            theirs[f"tuned, {workers} workers"].append(
                peer(folder, Scripted(), 3000, workers, True)
            )
    theirs["default"].append(peer(folder, Scripted(), 3000, 1, False))
    seconds, driver = median(t.seconds for t in ours), median(t.driver for t in ours)
    print(f"evo: {3000 / seconds:.0f} a second; driver {driver / 3:.2f} ms a query")
    print(f"Its first request came after {median(waits):.2f} s")
    for setup, timings in theirs.items():
        took = median(timing.seconds for timing in timings)
        print(f"OpenEvolve, {setup}: {3000 / took:.0f} a second; ratio {took / seconds:.2f}")


def before(folder: Path) -> None:
    seconds = defaultdict(list)
    for _ in range(TURNS):
        for python in (sys.executable, sys.argv[2]):
            seconds[python].append(evo(folder, Scripted(), 3000, python=python).seconds)
    ours, theirs = (3000 / median(times) for times in seconds.values())
    print(f"evo: {ours:.0f} a second; the other: {theirs:.0f}; ratio {ours / theirs:.2f}")


def busy(folder: Path) -> None:
    def report(name: str, server: Scripted, timing: Timing, skipped: int) -> None:
        """From the search's first request to its last."""
        arrivals = np.array(server.arrivals[skipped:])
        served = np.minimum(arrivals[-1] - arrivals, 1).sum()
        share = served / (arrivals[-1] - arrivals[0]) / 128
        print(f"{name}: {share:.1%} busy, {timing.megabytes:.0f} MB", flush=True)

    ours = evo(folder, server := Scripted(1), 3000, True, concurrency=128, screen={"queries": 12})
    result = json.loads((folder / "run/result.json").read_text())
    report("evo", server, ours, result["screen"]["ledger"]["spent"]["queries"])
    theirs = peer(folder, server := Scripted(1), 3000, 128, tuned=True, memory=True)
    report("OpenEvolve, tuned", server, theirs, 128)


def long(folder: Path) -> None:
    evo(folder, Scripted(), queries := int(sys.argv[2]), screen={"queries": 100})
    with closing(sqlite3.connect(folder / "run/journal.sqlite")) as journal:
        rows = journal.execute("SELECT seconds FROM events WHERE kind = 'candidate'")
        times = [seconds for (seconds,) in rows]
    for end in (1000, queries // 10, queries // 2, queries):
        print(f"Up to query {end:,}: {(times[end] - times[end - 800]) / 0.8:.2f} ms a query")
    more, server = ["--set", f"budget.queries={queries + 1}", "--set"], Scripted()
    resumed = timed([*EVO, "resume", "run", *more, f"model.base_url={server.url}"], folder)
    print(f"Resumed, it sent its next request after {server.arrivals[0] - resumed.began:.1f} s")
    print(f"and had written its result and report after {resumed.seconds:.1f} s")


def ray(folder: Path) -> None:
    ours = evo(folder, server := Scripted(), 2000, ray=sys.argv[2], screen={"queries": 12})
    rate = 1500 / (server.arrivals[-1] - server.arrivals[-1501])
    print(f"{rate:.0f} evaluations a second; driver {ours.driver / 2:.2f} ms a query")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        Path(scratch, "start.py").write_text(PROGRAM.format(0.0))
        Path(scratch, "evaluator.py").write_text(EVALUATOR)
        {f.__name__: f for f in (instant, before, busy, long, ray)}[sys.argv[1]](Path(scratch))
