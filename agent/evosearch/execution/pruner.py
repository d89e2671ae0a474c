"""Stops evaluating a candidate once a few instances show that it cannot match a rival."""

import math
from collections.abc import Iterator, Mapping
from random import Random
from typing import NamedTuple

import numpy as np


class Pruner(NamedTuple):
    rival: tuple[float, ...]  # its utility on each instance
    # How far the pool's utilities range on each. Without it it is strict, as suits trials
    # that cost no query.
    spread: tuple[float, ...] = ()

    def prunes(self, utilities: Mapping[int, float]) -> float | None:
        """An estimate of the whole utility, if those on these instances fall short."""
        if len(utilities) < (4 if self.spread else 2):
            return None
        seen, rival = list(utilities), np.array(self.rival)
        leads = np.array(list(utilities.values())) - rival[seen]
        lead, error = leads.mean(), leads.std(ddof=1) / math.sqrt(len(leads))
        if self.spread:
            # An unseen instance can swing by its spread, or by as large a share of its size.
            share = np.abs(leads).sum() / (np.abs(rival[seen]).sum() or math.inf)
            swings = np.delete(np.maximum(self.spread, share * np.abs(rival)), seen)
            error = math.hypot(error, math.hypot(*swings) / len(rival))
        # One instance won shows a strength, and a tie may only mean an easy instance.
        hopeless = (
            leads.max() < 0 and lead + 2 * error < 0 if self.spread else lead + error / 2 <= 0
        )
        return float(rival.mean() + lead) if hopeless else None


def rungs(count: int) -> Iterator[list[int]]:
    """All instances, in growing batches. They are shuffled, as people sort theirs by size."""
    order, done = Random(0).sample(range(count), count), 0
    while done < count:
        yield order[done : (done := max(done * 3 // 2, done + 1, 2))]
