"""Draws compare.png, which shows each policy's best score against the queries spent."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from evosearch.results.comparing.table import Table, Trial, curves
from evosearch.task import Task


def plot(table: Table, trials: Mapping[str, Sequence[Trial]], task: Task) -> None:
    figure = Figure(figsize=(8, 4.5), dpi=150, layout="constrained")
    axes = figure.subplots()
    for name, utilities in curves(trials).items():
        steps = np.unique(np.linspace(0, utilities.shape[1] - 1, 2000).round().astype(int))
        scores = task.sign * utilities[:, steps]
        [line] = axes.step(steps, scores.mean(axis=0), where="post", label=name)
        # Not the mean's interval, which with a few seeds would cover the plot.
        band = scores.min(axis=0), scores.max(axis=0)
        axes.fill_between(steps, *band, step="post", color=line.get_color(), alpha=0.15, lw=0)
    if table.target is not None:
        axes.axhline(table.target, color="grey", linestyle=":", label="within ε of the best")
    axes.set_xlabel("Queries")
    axes.set_ylabel(f"Best score ({'higher' if task.sign > 0 else 'lower'} is better)")
    axes.set_title("Mean and range over seeds", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(table.folder / "compare.png")
