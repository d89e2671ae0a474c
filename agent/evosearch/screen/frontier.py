"""Projects what the baselines would reach with the whole budget, from their first queries.

Two projections are needed. Any hill climber beats random search, so a tail of independent draws
would alone refuse the very tasks on which iteration pays.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

TAIL = 6  # how many leading scores the tail is fitted to
# The interval's ends were set on simulated landscapes, to hold most outcomes.
SURE_SHARE, HIGH_FACTOR, UNSEEN_JUMPS = 0.1, 6, 3


class Trial(NamedTuple):
    """A query of the screen, in utilities."""

    child: float | None  # None if it failed, or is unfinished
    parent: float | None = None
    climbing: bool = False


class Frontier(NamedTuple):
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Scale:
    """Under a ceiling, steps are shares of the gap that is left, so no projection passes it."""

    ceiling: float

    def height(self, utility: float) -> float:
        return utility if self.ceiling == math.inf else -math.log(self.ceiling - utility)

    def raised(self, utility: float, by: float) -> float:
        gap = self.ceiling - utility
        return utility + (by if self.ceiling == math.inf else -gap * math.expm1(-by))


def project(
    trials: Sequence[Trial],
    floor: float,
    reached: float,
    ceiling: float,
    budget: int,
    noisy: bool = False,
) -> Frontier:
    """`reached` is the best of the trials, once validated."""
    top = max(floor, reached, *(floor if t.child is None else t.child for t in trials))
    if ceiling == 0 and _heading_through(_gains(trials, floor), ceiling - top):
        ceiling = math.inf
    if top == ceiling or reached <= floor:
        return Frontier(reached, reached, ceiling if top == ceiling else reached)
    scale = Scale(ceiling if top < ceiling else math.inf)
    ground = scale.height(floor)

    def lifted(utility: float | None) -> float | None:
        return None if utility is None else scale.height(max(utility, floor))

    trials = [Trial(lifted(t.child), lifted(t.parent), t.climbing) for t in trials]
    # A child that scores like its parent is a copy, which says nothing about what lies above.
    fresh = [ground, *(c for c, parent, _ in trials if c is not None and c != parent)]
    leaders = sorted(fresh, reverse=True)
    done, gains = len(trials), _gains(trials, ground)
    growth = max(budget / done, 1)
    plateau = 1 if noisy else _routes(trials, leaders[0]) ** 3  # noisy scores tie by chance
    likely = max(_tail(leaders, growth), _climb(gains, done, growth)) / plateau
    # No single gain is sure to be repeated, and a jump like the one from the floor may lie unseen.
    steady = list(gains)
    if gains:
        steady[gains.index(max(gains))] = 0
    low = SURE_SHARE * _climb(steady, done, growth) / plateau
    unseen = UNSEEN_JUMPS * (scale.height(reached) - ground) * math.log(growth) / done
    return Frontier(
        *(scale.raised(reached, by) for by in (likely, low, HIGH_FACTOR * likely + unseen))
    )


def _heading_through(gains: Sequence[float], gap: float) -> bool:
    """A cost that ends at zero slows as it nears it. One that keeps its pace may go below."""
    early, late = gains[: len(gains) // 2], gains[len(gains) // 2 :]
    return sum(map(bool, late)) >= 3 and sum(late) > max(gap, sum(early) * 2 / 3)


def _tail(leaders: Sequence[float], growth: float) -> float:
    """In an exponential tail, each e-fold of draws raises the best by the mean excess."""
    *above, threshold = leaders[: TAIL + 1]
    return (fmean(above) - threshold) * math.log(growth) if above else 0


def _climb(gains: Sequence[float], done: int, growth: float) -> float:
    """The recent gain per query, continued so that the total grows like the root of the queries."""
    recency = [turn**2 for turn in range(1, len(gains) + 1)]
    return fmean(gains, recency) * 2 * done * (math.sqrt(growth) - 1) if gains else 0


def _routes(trials: Sequence[Trial], top: float) -> int:
    """Count the independent routes to the best score. Many routes suggest a plateau."""
    parents = [parent for child, parent, _ in trials if child == top != parent]
    return max(parents.count(None) + len(set(parents) - {None}), 1)


def _gains(trials: Sequence[Trial], ground: float) -> list[float]:
    """Each climbing query's lead over its parent, if that was once the best, or else over the best.

    So all the tries of a wide round count, and a laggard's catching up does not.
    """
    best, records, gains = ground, {ground}, []
    for child, parent, climbing in trials:
        reference = parent if parent is not None and parent in records else best
        if climbing:
            gains.append(0 if child is None else max(child - reference, 0))
        records.add(best := best if child is None else max(best, child))
    return gains
