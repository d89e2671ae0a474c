"""Applies the screen's rule: refuse if the cheap methods got most of what is reachable."""

from dataclasses import dataclass

LEAST_QUERIES = 12  # a screen of fewer does not refuse


def recovery(floor: float, cheap: float, frontier: float) -> float | None:
    """R_screen, which is undefined if nothing beat the floor."""
    if frontier <= floor:
        return None
    return max(cheap - floor, 0) / (max(frontier, cheap) - floor)


def reaches(ratio: float, threshold: float) -> bool:
    """0.72 of 0.8 is 90%, whatever floats say."""
    return ratio >= threshold - 1e-12


def result_ratio(cheap: float, frontier: float, sign: int) -> float | None:
    """The worse score over the better or, for a cost, its inverse. Both must be positive."""
    lower, higher = sorted([sign * cheap, sign * max(frontier, cheap)])
    return lower / higher if lower >= 0 and higher > 0 else None


@dataclass(frozen=True)
class Verdict:
    """In utilities, so higher is better."""

    floor: float
    cheap: float
    frontier: float
    frontier_interval: tuple[float, float]
    threshold: float
    champion: int  # the candidate that scored `cheap`
    baselines: dict[str, float | None]  # the best of each, on the split that the search uses
    enough: bool  # whether it had the queries to judge
    leader: int  # the best of all that the screen tried

    @property
    def r_screen(self) -> float | None:
        return recovery(self.floor, self.cheap, self.frontier)

    @property
    def interval(self) -> tuple[float, float] | None:
        if (point := self.r_screen) is None:
            return None
        if not self.enough:
            return 0, 1 if point else 0
        high, low = (recovery(self.floor, self.cheap, end) for end in self.frontier_interval)
        return min(point, low or 0), max(point, high or 0)

    @property
    def refused(self) -> bool:
        return self.enough and self.r_screen is not None and reaches(self.r_screen, self.threshold)

    @property
    def in_doubt(self) -> bool:
        """Whether more queries could change it."""
        low, high = self.interval or (0, 0)
        return reaches(high, self.threshold) and not (self.enough and reaches(low, self.threshold))
