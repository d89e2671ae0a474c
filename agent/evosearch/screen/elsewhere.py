"""Applies the screen's rule to a table of results that were measured without evo."""

import math
import re
from collections import defaultdict
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from evosearch.errors import TaskError
from evosearch.evolution.candidate import MAX_UTILITY
from evosearch.screen.gate import reaches, recovery, result_ratio
from evosearch.task import Direction, sign_of
from evosearch.task.tables import Schema, picked, read_file

TIERS = ("floor", "cheap", "frontier")
_SCHEMA = Schema(["method", "tier", "score"])
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")  # 1,234.5


class Ruling(BaseModel):
    verdict: Literal["passed", "refused"]
    r_screen: float | None
    threshold: float
    floor: float
    cheap: float
    frontier: float  # never worse than `cheap`
    headroom: float
    result_ratio: float | None
    methods: dict[str, dict[str, float]]  # by tier, each one's mean score


def gate(
    results: str | PathLike[str], threshold: float = 0.9, direction: Direction = "maximize"
) -> Ruling:
    """A method's rows are averaged, as seeds are. Each tier then counts its best method."""
    if not 0 < threshold <= 1 or direction not in ("maximize", "minimize"):
        raise TaskError("give a threshold above 0 and at most 1, and maximize or minimize")
    sign, methods = sign_of(direction), defaultdict[str, dict[str, float]](dict)
    for (tier, method), scores in _read(Path(results)).items():
        methods[tier][method] = fmean(scores)
    best = {tier: max(sign * mean for mean in means.values()) for tier, means in methods.items()}
    if missing := [tier for tier in TIERS[1:] if tier not in best]:
        raise TaskError(f"{results} has no row whose tier is {missing[0]}")
    best["frontier"] = max(best["frontier"], best["cheap"])
    floor, cheap, frontier = (best.get(tier, 0.0) for tier in TIERS)
    if "floor" not in best and frontier < 0:
        raise TaskError(f"{results} needs a floor row, since its scores are all worse than 0")
    r_screen = recovery(floor, cheap, frontier)
    return Ruling(
        verdict="refused" if r_screen is not None and reaches(r_screen, threshold) else "passed",
        r_screen=r_screen,
        threshold=threshold,
        floor=sign * floor + 0.0,
        cheap=sign * cheap + 0.0,
        frontier=sign * frontier + 0.0,
        headroom=frontier - cheap,
        result_ratio=result_ratio(cheap, frontier, sign),
        methods=methods,
    )


def _read(path: Path) -> dict[tuple[str, str], list[float]]:
    table = picked(read_file(path, _SCHEMA), _SCHEMA, path, "They go in its header")
    rows = {
        f"{path}, row {number + 1}": [cell.strip() for cell in cells]
        for number, *cells in table.itertuples()
        if "".join(cells).strip()
    }
    if len({score.endswith("%") for *_, score in rows.values() if score.strip("0.,")}) > 1:
        raise TaskError(f"{path} has some scores in per cent and some not: write them all alike")
    scores = defaultdict(list)
    for place, (method, tier, score) in rows.items():
        if tier.casefold() not in TIERS:
            raise TaskError(f"{place}: the tier is {tier!r:.40}, not one of {', '.join(TIERS)}")
        scores[tier.casefold(), method].append(_number(score, place))
    return scores


def _number(cell: str, place: str) -> float:
    text = re.sub(r"\s*%$|\s(?=\d{3}\b)", "", cell).replace("\N{MINUS SIGN}", "-")
    if _GROUPED.fullmatch(text) and text.count(",") == 1 and "." not in text:
        raise TaskError(
            f"{place}: {cell} could be thousands or a decimal: "
            f"write {text.replace(',', '')} or {text.replace(',', '.')}"
        )
    try:
        value = float(text.replace(",", "" if _GROUPED.fullmatch(text) else "."))
    except ValueError:
        value = math.nan
    if not abs(value) <= MAX_UTILITY:
        raise TaskError(f"{place}: the score is {cell!r:.40}, not a finite number")
    return value / 100 if cell.endswith("%") else value
