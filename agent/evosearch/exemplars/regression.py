"""Predicts how a set will move the model's answers, from its exemplars and their positions."""

import numpy as np

from evosearch.exemplars.metrics import Floats, Ints

NUGGET = 0.15  # the share of a set's effect that no likeness to other sets explains


class Regression:
    """Most of a label's shift follows from how often and where the set shows that label, by a
    rule that all labels share and that a few sets reveal. A Gaussian process takes the rest.
    """

    def __init__(
        self, labels: Ints, sets: Ints, shifts: Floats, surpluses: Floats, noise: Floats
    ) -> None:
        """`labels` are the candidates'. `noise` is that of each surplus, against its prior."""
        self._labels = labels
        self._sets = sets
        self._choices = shifts.shape[1]
        exposures = self._exposures(sets)
        self._typical = exposures.mean(axis=0), shifts.mean(axis=0)
        x = (exposures - self._typical[0]).reshape(shifts.size, -1)
        y = (shifts - self._typical[1]).ravel()
        self._rule = np.linalg.solve(x.T @ x + 0.1 * np.eye(x.shape[1]), x.T @ y)

        kernel = self._kernel(sets) + NUGGET * np.eye(len(sets))
        self._shifts = np.linalg.solve(kernel, shifts - self._by_rule(sets))
        usual = np.average(surpluses, weights=1 / (1 + noise))
        self._surpluses = np.linalg.solve(kernel + np.diag(noise), surpluses - usual)

    def predict(self, sets: Ints) -> tuple[Floats, Floats]:
        kernel = self._kernel(sets)
        return self._by_rule(sets) + kernel @ self._shifts, kernel @ self._surpluses

    def _by_rule(self, sets: Ints) -> Floats:
        exposure, shift = self._typical
        return np.asarray(shift + (self._exposures(sets) - exposure) @ self._rule)

    def _exposures(self, sets: Ints) -> Floats:
        """[set][label]: whether and how often it is shown, how late, and if first or last."""
        labels, shots = self._labels[sets], sets.shape[1]
        counts = _tally(labels, self._choices)
        lateness = _tally(labels, self._choices, np.linspace(-1, 1, shots))
        ends = (_tally(labels[:, [end]], self._choices) for end in (0, -1))
        exposures = np.stack([counts > 0, np.log1p(counts), lateness, *ends], axis=2)
        return np.asarray(exposures - exposures.mean(axis=1, keepdims=True))

    def _kernel(self, sets: Ints) -> Floats:
        """Two sets are alike by their exemplars, by those in the same place, and by such labels."""
        known, count = self._sets, len(self._labels)
        shared = _tally(sets, count)[:, known].sum(axis=2)
        placed = (sets[:, None] == known).sum(axis=2)
        patterned = (self._labels[sets][:, None] == self._labels[known]).sum(axis=2)
        return np.asarray((shared + placed + patterned) * (1 - NUGGET) / (3 * sets.shape[1]))


def _tally(rows: Ints, size: int, weights: Floats | float = 1.0) -> Floats:
    """For each row, the total weight of each of `size` values."""
    totals = np.zeros((len(rows), size))
    np.add.at(totals, (np.arange(len(rows))[:, None], rows), np.broadcast_to(weights, rows.shape))
    return totals
