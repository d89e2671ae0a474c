"""The rule: refuse when the cheap tier already has most of what is reachable."""

from dataclasses import dataclass


def recovery(floor: float, cheap: float, frontier: float) -> float | None:
    """R_screen, which is undefined if nothing beat the floor."""
    if frontier <= floor:
        return None
    return max(cheap - floor, 0) / (max(frontier, cheap) - floor)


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

    @property
    def r_screen(self) -> float | None:
        return recovery(self.floor, self.cheap, self.frontier)

    @property
    def interval(self) -> tuple[float, float] | None:
        if (point := self.r_screen) is None:
            return None
        high, low = (recovery(self.floor, self.cheap, end) for end in self.frontier_interval)
        return min(point, low or 0), max(point, high or 0)

    @property
    def refused(self) -> bool:
        return self.r_screen is not None and self.r_screen >= self.threshold
