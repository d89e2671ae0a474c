"""Computes accuracy, macro-F1 and text metrics as a credit for each item.

The credits' mean is the metric, and their spread gives its sampling error. A metric may have
several rows of credits, called views, when there are several ways to estimate that error.
"""

import numbers
import runpy
import unicodedata
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evosearch.errors import TaskError

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
TextMetric = Callable[[str, str], float]  # of a prediction and the answer

UNANSWERED = -1


def leads(logits: Floats, truth: Ints) -> Floats:
    """How far each item's right choice is ahead of the next. `logits` end in [item][choice]."""
    right, rivals = (..., np.arange(len(truth)), truth), logits.copy()
    rivals[right] = -np.inf
    return np.asarray(logits[right] - rivals.max(axis=-1))


def accuracy(predicted: Ints, truth: Ints) -> Floats:
    return np.array([predicted == truth], float)


def macro_f1(predicted: Ints, truth: Ints) -> Floats:
    """Over the labels that are true or predicted.

    One view is each item's influence (the delta method). That is blind to a label so rare that its
    F1 is 0 or 1, so the other hands each label's F1 to the items that earned it.
    """
    size = max(predicted.max(), truth.max()) + 2  # the last place takes UNANSWERED
    answered = predicted[predicted != UNANSWERED]
    uses = np.bincount(answered, minlength=size) + np.bincount(truth, minlength=size)
    per_use = np.divide(1, uses, out=np.zeros(size), where=uses > 0)
    earned = 2 * (predicted == truth) * per_use[truth]
    f1 = np.bincount(truth, earned, size)
    influence = earned - (f1 * per_use)[truth] - (f1 * per_use)[predicted]
    views = [f1.sum() + len(truth) * influence, len(truth) * earned]
    return np.asarray(np.divide(views, np.count_nonzero(uses)))


LABEL_METRICS = {"accuracy": accuracy, "macro_f1": macro_f1}


def exact_match(prediction: str, answer: str) -> float:
    def folded(text: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")

    return float(folded(prediction) == folded(answer))


def own_metric(path: Path) -> TextMetric:
    """The function `score` of the user's file, held to its contract."""
    try:
        score = runpy.run_path(str(path)).get("score")
    except Exception as error:
        raise TaskError(f"{path}: {type(error).__name__}: {error}") from None
    if not callable(score):
        raise TaskError(f"{path} must define score(prediction, answer)")

    def checked(prediction: str, answer: str) -> float:
        call = f"{path}: score({prediction!r:.80}, {answer!r:.80})"
        try:
            value = score(prediction, answer)
        except Exception as error:
            raise TaskError(f"{call} raised {type(error).__name__}: {error}") from None
        if not isinstance(value, numbers.Real | np.bool_) or not 0 <= float(value) <= 1:
            raise TaskError(f"{call} returned {value!r:.80}, not a number from 0 to 1")
        return float(value)

    return checked
