"""Plots the model problems of arXiv 2606.12279: python benchmarks/papers.py FOLDER [SEEDS]

Every point is a run of a bundled task, by the paper's policy or by our allocator and pool.
"""

import math
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from evosearch import api
from evosearch.evolution.candidate import Family
from evosearch.runs.history import History
from evosearch.runs.journal import Event
from evosearch.task.bundled import bundled

POLICIES = {"paper": "the paper's policy", "evolution": "our allocator and pool"}
SEEDS = int(sys.argv[2]) if sys.argv[2:] else 20


def curve(task: str, policy: str, overrides: list[str], seed: int) -> list[float]:
    """The best score after each query."""
    bests: list[float] = []

    def watch(history: History, event: Event) -> None:
        if event.kind == "candidate" and history.leader:
            bests.append(history.leader.utility)

    with TemporaryDirectory() as folder:
        settings = [*overrides, f"seed={seed}"]
        api.begin(
            bundled("tasks") / task,
            Path(folder, "run"),
            settings,
            watch,
            policy=policy,
        )
    return bests


def curves(task: str, policy: str, *overrides: str) -> list[list[float]]:
    return list(pool.map(partial(curve, task, policy, list(overrides)), range(SEEDS)))


def ends(task: str, policy: str, *overrides: str) -> NDArray[np.float64]:
    finals = np.array([bests[-1] for bests in curves(task, policy, *overrides)])
    print(f"{task}, {policy}, {', '.join(overrides)}: {finals.mean():.3f}", flush=True)
    return finals


def gaussian(executors: list[Axes]) -> None:
    n = np.arange(1, 1001)
    regimes = {
        0.5: "like √(2 ln n) / \N{GREEK SMALL LETTER ALPHA}",
        1: "linearly",
        1.05: "exponentially",
    }
    for axes, (mu, growth) in zip(executors, regimes.items(), strict=True):
        for policy, label in POLICIES.items():
            best = np.median(curves("gaussian", policy, f"parameters.mu={mu}"), axis=0)
            print(f"gaussian, {policy}, mu={mu}: {best[[9, 99, 499, 999]]}", flush=True)
            axes.plot(n, best, label=label)
        axes.set(title=f"μ = {mu}: {growth}", xlabel="Queries, n")
    executors[0].plot(n, 2 * np.sqrt(2 * np.log(n)), "k:", label="the limiting rate")
    executors[0].set(xscale="log", ylabel="Best of n (median)", ylim=(0, 9.5))
    executors[2].set(yscale="log", ylim=(1, None))


def three_operators(executors: list[Axes]) -> None:
    needs = {"generation": 100, "mutation": 10, "recombination": 4}
    for family, need in needs.items():
        counts = sorted({math.ceil(need * share) for share in (0, 0.01, 0.1, 0.25, 0.5, 0.75, 1)})
        allowed = (f"parameters.allow.{family}={count}" for count in counts)
        best = [ends("three_operators", "paper", allow).mean() for allow in allowed]
        executors[0].plot(np.divide(counts, need), best, "o-", label=family)
    executors[0].set(title="The paper's policy, with one operator cut", ylabel="Best score (mean)")
    executors[0].set(xlabel="Share of that operator's 10G, M or R queries")
    budgets = [114, 250, 500, 1000]
    splits = {f"no {f}": ", ".join(f"{g}: {int(g != f)}" for g in Family) for f in Family}
    settings = {name: f"allocator.split={{{split}}}" for name, split in splits.items()}
    for name, setting in (settings | {"adaptive": "allocator.split="}).items():
        runs = np.array(curves("three_operators", "evolution", setting, "budget.queries=1000"))
        best = runs.mean(axis=0)
        print(f"three_operators, {name}: {best[[n - 1 for n in budgets]]}", flush=True)
        executors[1].plot(np.arange(1, 1001), best, label=name)
    executors[1].set(title="Our allocator and pool", xlabel="Queries")
    executors[1].legend(frameon=False, loc=(0.03, 0.56), ncols=2)
    for axes in executors:
        axes.axhline(2.75, color="black", linestyle=":")
        axes.set(ylim=(-0.1, 3.1))


def parity(executors: list[Axes]) -> None:
    sizes = [2, 4, 8, 10, 12, 14, 15, 16, 24]
    for axes, islands in zip(executors, (1, 2), strict=True):
        for policy, label in POLICIES.items():
            run = partial(ends, "parity", policy, f"parameters.islands={islands}")
            axes.plot(sizes, [run(f"pool.size={size}").mean() for size in sizes], "o-", label=label)
        title = "n = 16, in 288 queries" + f", on {islands} islands" * (islands > 1)
        axes.set(title=title, xlabel="pool.size", xticks=[2, 4, 8, 12, 16, 24])
    executors[0].set(ylabel="Share of runs that find x")


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        plots = [
            (gaussian, 3, "upper left"),
            (three_operators, 2, (0.35, 0.12)),
            (parity, 2, "best"),
        ]
        for draw, count, legend in plots:
            figure = Figure(figsize=(10, 3.4), dpi=110, layout="constrained")
            draw(executors := list(figure.subplots(1, count)))
            executors[0].legend(frameon=False, loc=legend)
            for axes in executors:
                axes.spines[["top", "right"]].set_visible(False)
            figure.savefig(Path(sys.argv[1], f"{draw.__name__}.png"))
