"""How often the screen is right, on simulated landscapes: python benchmarks/screen.py [SEEDS]

Accuracy: screen, force the search, and see whether the cheap tier had 90% of the result.
Projection: screen one task twice, with a projected and a measured frontier.
"""

import json
import math
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import landscapes
from landscapes import LANDSCAPES

import evosearch
from evosearch.screen.gate import recovery
from evosearch.task import sign_of


class Trial(NamedTuple):
    right: bool
    wrongly_refused: bool
    wrongly_passed: bool
    right_if_all_is_cheap: bool | None  # counting the further queries; scores without noise only
    agrees: bool  # with the measured frontier's verdict
    covered: bool | None  # whether the interval held the cheap tier's share
    close: bool  # whether that share was within 0.05 of the threshold
    cost: float  # of the projected screen, over the measured one's


def run(name: str, seed: int, force: bool, **settings: Any) -> Any:
    task = {
        "kind": "plugin",
        "plugin": landscapes.__file__,
        "parameters": {"name": name},
        "direction": LANDSCAPES[name].direction,
        "seed": seed,
    }
    with TemporaryDirectory() as folder:
        (file := Path(folder, "task.yaml")).write_text(json.dumps(task | settings))
        return evosearch.search(file, Path(folder, "run"), force, screen_only=not force)


def strictly_right(name: str, result: evosearch.Result) -> bool:
    screen, sign = result.screen, sign_of(LANDSCAPES[name].direction)
    in_hand = max(sign * best for best in screen.baselines.values() if best is not None)
    share = recovery(sign * screen.floor, in_hand, sign * result.best.score)
    return screen.refused == (share is None or share >= screen.threshold)


def trial(name: str, seed: int) -> Trial:
    budget = LANDSCAPES[name].budget
    result = run(name, seed, True, budget={"queries": budget})
    forced = result.screen
    queries = max(budget // 10, 12)
    projected, measured = (
        run(
            name,
            seed,
            False,
            budget={"queries": 21 * queries},
            screen={"queries": queries, "frontier": frontier},
        ).screen
        for frontier in ("projected", "measured")
    )
    right, share = forced.hindsight.verdict_right, forced.hindsight.cheap_share
    known = share is not None and forced.interval
    return Trial(
        right_if_all_is_cheap=None if LANDSCAPES[name].noise else strictly_right(name, result),
        right=right,
        wrongly_refused=forced.refused and not right,
        wrongly_passed=not forced.refused and not right,
        agrees=projected.refused == measured.refused,
        covered=forced.interval[0] - 1e-9 <= share <= forced.interval[1] + 1e-9 if known else None,
        close=share is not None and abs(share - forced.threshold) < 0.05,
        cost=projected.ledger.spent.queries / measured.ledger.spent.queries,
    )


def row(label: str, trials: list[Trial]) -> str:
    means = (
        fmean([v for v in c if v is not None] or [math.nan]) for c in zip(*trials, strict=True)
    )
    return f"| {label} | {len(trials)} | {' | '.join(f'{mean:.1%}' for mean in means)} |"


if __name__ == "__main__":
    jobs = list(product(LANDSCAPES, range(int(sys.argv[1]) if sys.argv[1:] else 30)))
    groups: defaultdict[str, list[Trial]] = defaultdict(list)
    with ProcessPoolExecutor() as pool:
        for (name, _), done in zip(jobs, pool.map(trial, *zip(*jobs, strict=True)), strict=True):
            for group in (name, LANDSCAPES[name].family.upper(), "ALL"):
                groups[group].append(done)
    print(f"| | runs | {' | '.join(Trial._fields)} |")
    print(*(row(label, groups[label]) for label in sorted(groups, key=str.isupper)), sep="\n")
