"""Program search beside OpenEvolve, on one vLLM server, judged on held-out instances.

Usage: python benchmarks/programs.py MODEL URL PEER_PYTHON FOLDER [TASK:METHOD...]

PEER_PYTHON is an interpreter that has OpenEvolve. Each run is kept in FOLDER and is not made
again. With no TASK:METHOD, all are run. Every task here minimises.
"""

import json
import shutil
import subprocess
import sys
import time
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scoring import scores

from evosearch.results.comparing.table import Estimate, reach
from evosearch.runs.journal import Journal

HERE = Path(__file__).absolute().parent
TASKS = ("tsp", "symbolic_regression", "bin_packing")
SEEDS = (0, 1, 2)
QUERIES = 128
SETTINGS = {
    "evo": [],
    "even": ["allocator.split={generation: 1, mutation: 1, recombination: 1}"],
    "sampling": [],
}
METHODS = ("openevolve", *SETTINGS)


def command(
    method: str, task: Path, seed: int, out: Path, model: str, url: str, peer: str
) -> list[Any]:
    if method == "openevolve":
        return [peer, HERE / "openevolve_peer.py", task, model, url, QUERIES, seed, out]
    settings = [f"model.name={model}", f"model.base_url={url}", f"budget.queries={QUERIES}"]
    sets = [f"--set={setting}" for setting in [*settings, f"seed={seed}", *SETTINGS[method]]]
    if method == "sampling":
        alone = ["--policies=sampling", "--seeds=1"]
        return [sys.executable, "-m", "evosearch", "compare", task, *alone, "--out", out, *sets]
    return [sys.executable, "-m", "evosearch", "search", task, "--force", "--out", out, *sets]


def progress(task: Path, out: Path) -> dict[str, Any]:
    """The held-out score of the leader after each query, and after each second."""
    seconds = float((out / "seconds").read_text())
    if not (journals := list(out.rglob("journal.sqlite"))):
        return {"seconds": seconds, "final": scores(task, [(out / "best.py").read_text()])[0]}
    with closing(Journal(journals[0].parent)) as journal:
        events = list(journal.read())
    unseen = seconds - events[-1].seconds  # starting Python; it counts as if it all came first
    scored = [
        (event.data["id"], int(np.ceil(event.seconds + unseen)), event.data)
        for event in events
        if event.kind == "candidate" and event.data["utility"] and not event.data["partial"]
    ]

    def curve(clock: int, length: int) -> list[float]:
        leaders = [
            max((c for c in scored if c[clock] <= now or not c[0]), key=lambda c: c[2]["utility"])
            for now in range(length + 1)
        ]
        programs = list(dict.fromkeys(leader[2]["genome"] for leader in leaders))
        by_program = dict(zip(programs, scores(task, programs), strict=True))
        return [by_program[leader[2]["genome"]] for leader in leaders]

    by_query = curve(0, QUERIES)
    return {"seconds": seconds, "final": by_query[-1], "queries": by_query, "time": curve(1, 600)}


def shown(values: list[float]) -> str:
    estimate = Estimate.of(values)
    each = ", ".join(f"{value:.5g}" for value in values)
    return f"{estimate.mean:.5g} +/- {estimate.interval[1] - estimate.mean:.2g} ({each})"


def report(name: str, results: dict[str, list[dict[str, Any]]]) -> None:
    print(name)
    for method, runs in results.items():
        seconds = np.mean([run["seconds"] for run in runs])
        print(f"  {method:13}{shown([run['final'] for run in runs])} in {seconds:.0f} s")
    if peer := results.get("openevolve"):
        target = np.mean([run["final"] for run in peer])
        totals = {"queries": QUERIES, "time": np.mean([run["seconds"] for run in peer])}
        for (method, runs), (clock, total) in product(results.items(), totals.items()):
            if clock in runs[0]:
                found = reach(-np.array([run[clock] for run in runs]), -target)
                share = f"{found.queries / total:.2f}" if found.queries else "never"
                print(
                    f"  {method} reaches OpenEvolve's mean in {clock}: {share} of its own; {found}"
                )


def main(model: str, url: str, peer: str, folder: str, *chosen: str) -> None:
    pairs = [pair.split(":") for pair in chosen] or list(product(TASKS, METHODS))
    results: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for seed, (name, method) in product(SEEDS, pairs):
        task, out = HERE.parent / "tasks" / name, Path(folder, f"{name}-{method}-{seed}")
        if not (out / "seconds").exists():
            shutil.rmtree(out, ignore_errors=True)
            words = map(str, command(method, task, seed, out, model, url, peer))
            began = time.perf_counter()
            subprocess.run(list(words), check=True, capture_output=True)
            (out / "seconds").write_text(str(time.perf_counter() - began))
        if not (kept := out / "progress.json").exists():
            kept.write_text(json.dumps(progress(task, out)))
        results.setdefault(name, {}).setdefault(method, []).append(json.loads(kept.read_text()))
    for name, by_method in results.items():
        report(name, by_method)


if __name__ == "__main__":
    main(*sys.argv[1:])
