"""Dropping a candidate once a few instances show that it cannot match a rival."""

import math
from collections.abc import Iterator, Mapping
from random import Random
from typing import NamedTuple

import numpy as np


class Bar(NamedTuple):
    rival: tuple[float, ...]  # its utility on each instance
    lenient: bool = True  # or else strict, for trials that cost no query

    def missed_by(self, utilities: Mapping[int, float]) -> float | None:
        """An estimate of the whole utility, if those on these instances fall short."""
        if len(utilities) < (4 if self.lenient else 2):
            return None
        leads = np.array([utility - self.rival[n] for n, utility in utilities.items()])
        lead, error = leads.mean(), leads.std(ddof=1) / math.sqrt(len(leads))
        # One instance won shows a strength, and a tie may only mean an easy instance.
        hopeless = (
            leads.max() < 0 and lead + 2 * error < 0 if self.lenient else lead + error / 2 <= 0
        )
        return float(np.mean(self.rival) + lead) if hopeless else None


def rungs(count: int) -> Iterator[list[int]]:
    """All instances, in growing batches. They are shuffled, as people sort theirs by size."""
    order, done = Random(0).sample(range(count), count), 0
    while done < count:
        yield order[done : (done := max(done * 3 // 2, done + 1, 2))]
