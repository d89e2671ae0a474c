"""Learns from past sets how a new one will do.

A set mostly shifts each label's logit by the same amount on every item:

    logit(set, item, label) = item effect(item, label) + shift(set, label) + noise

A few items measure the shift well, and the item effects then give the accuracy on all of them.
What a set scores beyond that is its surplus. Both are regressed on the set's make-up, so that
they can be forecast for sets that were never scored.
"""

from collections import deque
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from evosearch.exemplars.grading import Grades
from evosearch.exemplars.metrics import Floats, Ints, leads
from evosearch.exemplars.prompt import ExemplarSet
from evosearch.exemplars.regression import Regression

MEMORY = 256  # sets, so that the cost of a query stays flat
SURPLUS_ITEMS = 32  # a surplus seen on this many items is believed by half


class Trial(NamedTuple):
    shift: Floats
    surplus: float
    items: int


class Surrogate:
    def __init__(self, labels: Ints, truth: Ints, choices: int, evenly: bool) -> None:
        """Takes each candidate's label and each item's. `evenly`: all labels weigh the same."""
        self.tried: set[tuple[int, ...]] = set()
        self._labels = labels
        self._truth = truth
        self._shares = np.ones(choices) if evenly else np.bincount(truth, minlength=choices)
        self._effects = np.zeros((len(truth), choices))
        self._views = np.zeros(len(truth))  # of each item; the seen ones come first
        self._noise = (1e-6, 1e-6)  # a sum of squares, and its degrees of freedom
        self._trials: deque[tuple[ExemplarSet, Trial]] = deque(maxlen=MEMORY)
        self._regression: Regression | None = None

    def estimate(self, grades: Grades) -> float:
        """A set's score on all the items, from its grades on the first few."""
        trial, effects = self._explain(grades)
        belief = trial.items / (trial.items + SURPLUS_ITEMS)
        usual = fmean(past.surplus for _, past in self._trials or [((), trial)])
        surplus = belief * trial.surplus + (1 - belief) * usual
        return float(self._score(effects, trial.shift[None])[0] + surplus)

    def forecast(self, sets: Sequence[ExemplarSet]) -> Floats:
        if not self._trials:
            return np.zeros(len(sets))
        if self._regression is None:
            past, trials = zip(*self._trials, strict=True)
            shifts, surpluses, items = map(np.array, zip(*trials, strict=True))
            noise = SURPLUS_ITEMS / items
            self._regression = Regression(self._labels, np.array(past), shifts, surpluses, noise)
        shifts, surpluses = self._regression.predict(np.array(sets))
        return self._score(self._effects[self._views > 0], shifts) + surpluses

    def learn(self, exemplars: ExemplarSet, grades: Grades) -> None:
        trial, _ = self._explain(grades)
        effects, views = self._effects[: trial.items], self._views[: trial.items]
        residuals = _centred(grades.logits) - trial.shift - effects
        squares, degrees = self._noise
        self._noise = (
            squares + (residuals[views > 0] ** 2).sum(),
            degrees + np.count_nonzero(views) * (len(self._shares) - 1),
        )
        views += 1
        effects += residuals / views[:, None]
        self.tried.add(tuple(exemplars))
        self._trials.append((exemplars, trial))
        self._regression = None

    def _explain(self, grades: Grades) -> tuple[Trial, Floats]:
        """Also returns the item effects, with this set's own for the items that are new."""
        logits, known = _centred(grades.logits), self._effects[self._views > 0]
        both = min(len(logits), len(known))
        shift = (logits[:both] - known[:both]).sum(axis=0) / max(both, 1)
        effects = np.concatenate([known, logits[both:] - shift])
        expected = self._chances(effects[: len(logits)], shift[None])[0]
        surplus = float((grades.marks - expected) @ self._weights(len(logits)))
        return Trial(shift, surplus, len(logits)), effects

    def _score(self, effects: Floats, shifts: Floats) -> Floats:
        return self._chances(effects, shifts) @ self._weights(len(effects))

    def _chances(self, effects: Floats, shifts: Floats) -> Floats:
        """[set][item]: that the right label leads, given the noise."""
        ahead = leads(effects + shifts[:, None], self._truth[: len(effects)])
        squares, degrees = self._noise
        return np.asarray(ndtr(ahead / np.sqrt(2 * squares / degrees)))

    def _weights(self, items: int) -> Floats:
        """For the first items, which are label-balanced, to stand for the metric on all."""
        truth = self._truth[:items]
        weights = self._shares[truth] / np.bincount(truth)[truth]
        return np.asarray(weights / weights.sum())


def _centred(logits: Floats) -> Floats:
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))
