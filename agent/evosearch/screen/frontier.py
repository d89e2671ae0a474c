"""Projects what the baselines would reach with the whole budget, from the cheap tier alone.

Two projections are needed. Any hill climber beats random search, so random search alone would
refuse the very tasks on which iteration pays.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
RESAMPLES = 400


def headroom(
    samples: Sequence[float], climbs: Sequence[Sequence[float]], budget: int, seed: int
) -> tuple[float, float, float]:
    """How far the frontier lies above the cheap tier's best: the estimate and its 90% interval.

    `samples` are the single shots' utilities. Each of `climbs` is a best-so-far curve, from
    where that baseline began to its last query.
    """
    rng = np.random.default_rng(seed)
    shots = np.array(samples)
    best = max([*samples, *(climb[-1] for climb in climbs)])
    climbs = [climb for climb in climbs if len(climb) > 1]
    # Early gains are the easy ones, so only the last two thirds of each curve count.
    recent = np.array([gain for c in climbs for gain in np.diff(c)[(len(c) - 1) // 3 :]])
    horizon = _horizon(climbs, len(samples), budget)
    ties = samples.count(max(samples))  # a best that keeps recurring is a ceiling, not a tail

    def project(shots: Floats, gains: Floats) -> float:
        sampled = max(samples) + _sampling_gain(shots, budget) / ties**2
        return max(sampled - best, float(gains.mean()) * horizon if len(gains) else 0, 0)

    resampled = [
        project(rng.choice(shots, len(shots)), rng.choice(recent, len(recent)))
        for _ in range(RESAMPLES)
    ]
    low, high = np.quantile(resampled, [0.05, 0.95])
    return project(shots, recent), float(low), float(high)


def _sampling_gain(samples: Floats, budget: int) -> float:
    """What the best of `budget` draws adds to the best of these.

    The upper half is fitted to a normal tail. Failures do not bend it, and a plateau flattens it.
    """
    count = len(samples)
    top = np.sort(samples)[-max(count // 2, 3) :]
    if top[0] == top[-1]:
        return 0
    scores = [_normal_score(rank, count) for rank in range(count - len(top) + 1, count + 1)]
    spread = np.polyfit(scores, top - top[0], 1)[0]
    return float(spread * (_normal_score(budget, budget) - scores[-1]))


def _normal_score(rank: int, count: int) -> float:
    """The expected value of the `rank`th smallest of `count` normal draws (Blom)."""
    return NormalDist().inv_cdf((rank - 0.375) / (count + 0.25))


def _horizon(climbs: Sequence[Sequence[float]], samples: int, budget: int) -> float:
    """How many queries at the recent rate of gain the rest of the budget is worth.

    The nth independent draw sets a record with probability 1/n. A climber with no more records
    than that is only lucky, and gains like log n; one with far more gains linearly.
    """
    if not climbs:
        return 0
    records = sum(np.count_nonzero(np.diff(climb)) for climb in climbs)
    by_luck = sum(1 / (samples + n) for climb in climbs for n in range(1, len(climb)))
    power = max(1 - by_luck / max(records, by_luck), 1e-6)
    done = samples + max(map(len, climbs)) - 1
    return done * math.expm1(power * math.log(max(budget / done, 1))) / power
