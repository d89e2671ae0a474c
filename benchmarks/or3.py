"""Bin packing with `tune`: searched on generated instances, and then scored once on OR3.

Usage: python benchmarks/or3.py OR3.json MODEL URL FOLDER SEED...

OR3.json is a list of instances, each with its `capacity` and `items`. Runs are kept in FOLDER.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from scoring import scores

import evosearch

TASK = Path(__file__).parents[1] / "tasks" / "bin_packing"
SETTINGS = ["budget.queries=200", "budget.seconds=880", "tune.evaluations=3200"]
BEST_FIT = "def priority(item, free):\n    return -free\n"


def on_or3(data: Path, programs: list[str]) -> list[float]:
    instances = [
        {"capacity": one["capacity"], "stream": one["items"]}
        for one in json.loads(data.read_text())
    ]
    with tempfile.TemporaryDirectory() as scratch:
        task = shutil.copytree(TASK, Path(scratch, "task"))
        (task / "arrivals.py").write_text(
            f"SEEDS = dict.fromkeys(['train', 'test'], range({len(instances)}))\n"
            f"instance = {instances!r}.__getitem__\n"
        )
        return scores(task, programs)


def main(data: str, model: str, url: str, folder: str, *seeds: str) -> None:
    runs = [Path(folder, f"tuned-{seed}") for seed in seeds]
    for seed, run in zip(seeds, runs, strict=True):
        if not (run / "result.json").exists():
            settings = [*SETTINGS, f"model.name={model}", f"model.base_url={url}", f"seed={seed}"]
            evosearch.search(TASK, run, force=True, overrides=settings)
    programs = [(run / "best.py").read_text() for run in runs]
    best_fit, *bins = on_or3(Path(data), [BEST_FIT, *programs])
    for seed, run, score in zip(seeds, runs, bins, strict=True):
        result = json.loads((run / "result.json").read_text())
        spent = result["spent"]
        print(
            f"seed {seed}: {score:.2f} bins on OR3, {result['best']['score']:.2f} in training; "
            f"{spent['queries']} queries, {spent['tuning_evaluations']} trials, "
            f"{spent['seconds']:.0f} s"
        )
    print(f"median {median(bins):.2f}; best-fit {best_fit:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
