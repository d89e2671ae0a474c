"""Compares the winning prompt with simpler ones on the test split, item by item.

Credits are [view][item]. Each view's mean is the score, and the noisiest view sets the error.
"""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

ERROR_RATE = 0.05
PROMPTS = {"start": "zero-shot", "random": "random", "cheap": "cheap", "best": "winner"}


class Row(BaseModel):
    prompt: str
    calibrated: bool
    test_score: float
    interval: tuple[float, float]
    metrics: dict[str, float]
    # The winner's lead over this row; null in the winner's own.
    gain: float | None = None
    gain_interval: tuple[float, float] | None = None
    winner_is: Literal["better", "worse", "within noise"] | None = None


class Comparison(BaseModel):
    metric: str
    items: int
    scoring: str
    rows: list[Row]


def comparison_of(standings: Mapping[str, Mapping[str, Any]]) -> Comparison | None:
    findings = {role: standings.get(role, {}).get("findings", {}) for role in PROMPTS}
    left_out = {place for found in findings.values() for place in found.get("left_out", ())}
    readings = [
        (role, reading | {"credits": _shared(reading["credits"], found, left_out)})
        for role, found in findings.items()
        for reading in found.get("readings", ())
    ]
    winner = next((r for role, r in readings if role == "best" and r["own"]), None)
    if winner is None:
        return None
    rows = []
    for role, reading in sorted(readings, key=lambda pair: not pair[1]["own"]):
        credits = reading["credits"]
        score = next(iter(reading["metrics"].values()))
        row = Row(
            prompt=PROMPTS[role],
            calibrated=reading["calibrated"],
            test_score=score,
            interval=wilson(score, credits),
            metrics=reading["metrics"],
        )
        if not (role == "best" and reading["own"]):
            gain, margin = paired(winner["credits"] - credits, claims=len(readings) - 1)
            row.gain, row.gain_interval = gain, (gain - margin, gain + margin)
            row.winner_is = (
                "within noise" if abs(gain) <= margin else "better" if gain > 0 else "worse"
            )
        rows.append(row)
    return Comparison(
        metric=next(iter(winner["metrics"])),
        items=len(winner["credits"][0]),
        scoring=standings["best"]["findings"]["scoring"],
        rows=rows,
    )


def _shared(
    credits: list[list[float]], findings: Mapping[str, Any], left_out: set[int]
) -> NDArray[np.float64]:
    """The credits for the items that every prompt was scored on."""
    own = findings.get("left_out", ())
    scored = [place for place in range(len(credits[0]) + len(own)) if place not in own]
    return np.array(credits)[:, [place not in left_out for place in scored]]


def wilson(score: float, credits: NDArray[np.float64]) -> tuple[float, float]:
    """Wilson's interval, for as many coin flips as would have the credits' standard error."""
    spread, flips = float(credits.var(axis=1).max()), float(credits.shape[1])
    if spread > 1e-12 and 0 < score < 1:
        flips *= score * (1 - score) / spread
    pull = _z(ERROR_RATE) ** 2 / flips
    half = math.sqrt(pull * score * (1 - score) + pull**2 / 4)
    return max((score + pull / 2 - half) / (1 + pull), 0), min(
        (score + pull / 2 + half) / (1 + pull), 1
    )


def paired(differences: NDArray[np.float64], claims: int) -> tuple[float, float]:
    """The mean, and the most that chance explains in so many claims (McNemar, Bonferroni)."""
    error = float(np.linalg.norm(differences, axis=1).max()) / differences.shape[1]
    return float(differences.mean()), _z(ERROR_RATE / claims) * error


def _z(error_rate: float) -> float:
    return NormalDist().inv_cdf(1 - error_rate / 2)
