"""compare.png: each policy's best score against queries."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from evosearch.comparing.table import Table, Trial, curves, mean_and_margin
from evosearch.task import Task


def plot(table: Table, trials: Mapping[str, Sequence[Trial]], task: Task) -> None:
    figure = Figure(figsize=(8, 4.5), dpi=150, layout="constrained")
    axes = figure.subplots()
    queries = max(len(trial.curve) for runs in trials.values() for trial in runs) - 1
    steps = np.unique(np.linspace(0, queries, 2000).round().astype(int))
    bands = []
    for name, runs in trials.items():
        scores = task.sign * curves(runs, queries)[:, steps]
        mean, margin = mean_and_margin(scores)
        [line] = axes.step(steps, mean, where="post", label=name)
        axes.update_datalim([(0, score) for score in scores[:, -1]])
        bands.append((mean - margin, mean + margin, line.get_color()))
    if table.target is not None:
        axes.axhline(table.target, color="grey", linestyle=":", label="within ε of the best")
    axes.autoscale_view()
    axes.set_autoscale_on(False)  # with few seeds, the bands would dwarf the curves
    for low, high, colour in bands:
        axes.fill_between(steps, low, high, step="post", color=colour, alpha=0.12, linewidth=0)
    axes.set_xlabel("Queries")
    axes.set_ylabel(f"Best score ({'higher' if task.sign > 0 else 'lower'} is better)")
    axes.set_title("Mean over seeds, with 95% intervals", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(table.folder / "compare.png")
