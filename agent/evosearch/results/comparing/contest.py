"""Runs each policy on each seed. A folder that holds some of the runs is completed."""

import logging
import re
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from evosearch.errors import TaskError
from evosearch.evolution.candidate import Family
from evosearch.results.comparing.plot import plot
from evosearch.results.comparing.table import Table, Trial, table_of
from evosearch.results.result import Result
from evosearch.results.stored import reading
from evosearch.runs import folder as folders
from evosearch.runs import journal
from evosearch.runs.kinds import plugin_for
from evosearch.task import Task
from evosearch.task.file import revise_task

log = logging.getLogger(__name__)

POLICIES = ("sampling", "greedy", "beam", "even", "adaptive")
_LOCAL_SEARCHES = ("greedy", "beam")
MAX_SEEDS = 1000
_SPLIT = re.compile(r"([\d.]+):([\d.]+):([\d.]+)")


def contest(
    task: Task,
    origin: Path,
    out: Path | None,
    policies: Sequence[str] | None,
    seeds: int,
    epsilon: float | None,
    run_one: Callable[[list[str], Path, str], Result],
) -> Table:
    """`run_one` starts or completes a run, with some overrides, in a folder, with a policy."""
    if policies == [] or not 1 <= seeds <= MAX_SEEDS or not (epsilon or 0) >= 0:
        raise TaskError(f"give a policy, 1 to {MAX_SEEDS} seeds, and no negative epsilon")
    if any(map(callable, vars(task).values())):
        raise TaskError(
            "a comparison needs its evaluator in a file, so that every run has the same"
        )
    plugin = plugin_for(task, origin.parent, Path())
    own, climbs = (
        list(plugin.policies(task.pool.size)),
        any(op.arity == 1 for op in plugin.make_operators()),
    )
    if policies is None:
        policies = [*(p for p in POLICIES if climbs or p not in _LOCAL_SEARCHES), *own]
    elif not climbs and set(policies) & set(_LOCAL_SEARCHES):
        raise TaskError("greedy and beam need a mutation, and the plug-in has none")
    plans = {name: _plan(name, own) for name in policies}
    tasks = {name: revise_task(dict(task), origin, split) for name, (_, split) in plans.items()}
    folder = out or folders.invent(origin, "compare-")
    log.info(
        "%d runs of up to %d queries each, in %s", len(plans) * seeds, task.budget.queries, folder
    )
    trials: dict[str, list[Trial]] = {name: [] for name in plans}
    for seed, name in product(range(task.seed, task.seed + seeds), plans):
        run = folder / f"{name.replace(':', '-')}-seed{seed}"
        log.info("%s, seed %d", name, seed)
        if (run / journal.FILE).exists():
            _require_same(run, tasks[name].model_copy(update={"seed": seed}))
        policy, split = plans[name]
        result = run_one([*split, f"seed={seed}"], run, policy)
        with reading(run) as stored:
            trials[name].append(Trial.of(stored.history, result))
    table = table_of(trials, task, epsilon, folder)
    folders.write(folder / "compare.json", table.model_dump_json(indent=2) + "\n")
    plot(table, trials, task)
    return table


def _plan(name: str, own: Sequence[str]) -> tuple[str, list[str]]:
    """The engine's name for a policy, and the settings that make it this one."""
    if name in own or (name := name.lower()) in ("sampling", *_LOCAL_SEARCHES):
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
    """Only the limits may differ from that of a run which is already there."""
    free: dict[str, Any] = {"budget": True, "model": {"timeout"}}
    with reading(run) as stored:
        was, wanted = (one.model_dump(mode="json", exclude=free) for one in (stored.task, task))
    if changed := [key for key in was if was[key] != wanted.get(key)]:
        raise TaskError(f"{run} was run with another {changed[0]}: give another --out")
