"""Runs each policy on each seed. A folder that holds some of the runs is completed."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from evosearch import api
from evosearch.comparing.plot import plot
from evosearch.comparing.table import Table, Trial, table_of
from evosearch.errors import TaskError
from evosearch.plugins.problem import PluginProblem
from evosearch.runs import folder as folders
from evosearch.runs import journal
from evosearch.runs.history import Watcher
from evosearch.runs.stored import reading
from evosearch.search.candidate import Family
from evosearch.task import PluginTask, ProgramTask, Task

log = logging.getLogger(__name__)

POLICIES = ("sampling", "greedy", "beam", "even", "adaptive")
_CLIMBERS = ("greedy", "beam")
MAX_SEEDS = 1000
_SPLIT = re.compile(r"([\d.]+):([\d.]+):([\d.]+)")


def compare(
    task: api.TaskLike,
    out: api.StrPath | None = None,
    policies: Sequence[str] = POLICIES,
    seeds: int = 3,
    *,
    epsilon: float | None = None,
    overrides: Iterable[str] = (),
    watcher: Watcher | None = None,
) -> Table:
    """Each run gets the task's whole budget and no screen. Seeds count up from the task's own."""
    settings, origin = api.settings_of(task, overrides := list(overrides))
    if not policies or not 1 <= seeds <= MAX_SEEDS or not (epsilon or 0) >= 0:
        raise TaskError(f"give a policy, 1 to {MAX_SEEDS} seeds, and no negative epsilon")
    if isinstance(settings, ProgramTask) and callable(settings.evaluator):
        raise TaskError(
            "a comparison needs its evaluator in a file, so that every run has the same"
        )
    own: list[str] = []
    if isinstance(settings, PluginTask):
        own = list((problem := PluginProblem(settings)).policies)
        if policies is POLICIES:
            policies = [*(p for p in POLICIES if problem.climbs or p not in _CLIMBERS), *own]
        elif not problem.climbs and set(policies) & set(_CLIMBERS):
            raise TaskError(f"greedy and beam need a mutation, and {settings.plugin} has none")
    plans = {name: _plan(name, own) for name in policies}
    for _, split in plans.values():  # a mistake in any of them is found before the first query
        api.settings_of(task, [*overrides, *split])
    folder = folders.invent(origin, "compare-") if out is None else Path(out)
    runs = len(plans) * seeds
    log.info("%d runs of up to %d queries each, in %s", runs, settings.budget.queries, folder)
    trials: dict[str, list[Trial]] = {name: [] for name in plans}
    for seed in range(settings.seed, settings.seed + seeds):
        for name, (policy, split) in plans.items():
            run = folder / f"{name.replace(':', '-')}-seed{seed}"
            changes = [*overrides, *split, f"seed={seed}"]
            log.info("%s, seed %d", name, seed)
            if (run / journal.FILE).exists():
                _require_same(run, api.settings_of(task, changes)[0])
                changes.append(f"budget={settings.budget.model_dump_json()}")
                result = api.reopen(run, changes, watcher)
            else:
                result = api.begin(task, run, changes, watcher, policy=policy)
            with reading(run) as stored:
                trials[name].append(Trial.of(stored.history, result))
    table = table_of(trials, settings, epsilon, folder)
    folders.write(folder / "compare.json", table.model_dump_json(indent=2) + "\n")
    plot(table, trials, settings)
    return table


def _plan(name: str, own: Sequence[str]) -> tuple[str, list[str]]:
    """The engine's name for a policy, and the settings that make it this one."""
    if name in own or (name := name.lower()) in ("sampling", *_CLIMBERS):
        return name, []
    if name == "adaptive":
        return "evolution", ["allocator.split=null"]
    if not (split := _SPLIT.fullmatch("1:1:1" if name == "even" else name)):
        raise TaskError(
            f"no policy is named {name}; choose from {', '.join([*POLICIES, *own])}, "
            "or give a split of generation, mutation and recombination such as 1:8:1"
        )
    shares = ", ".join(f"{f}: {share}" for f, share in zip(Family, split.groups(), strict=True))
    return "evolution", [f"allocator.split={{{shares}}}"]


def _require_same(run: Path, task: Task) -> None:
    """Only the budget may differ from that of a run which is already there."""
    with reading(run) as (_, history, _):
        stored = history.opening["task"]
    wanted = task.model_dump(mode="json")
    if changed := [key for key in stored if key != "budget" and stored[key] != wanted.get(key)]:
        raise TaskError(f"{run} was run with another {changed[0]}: give another --out")
