"""Grades a model's responses: label scores, or free-form answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evosearch.exemplars.data import Example, Splits
from evosearch.exemplars.metrics import (
    LABEL_METRICS,
    UNANSWERED,
    Floats,
    Ints,
    exact_match,
    own_metric,
)
from evosearch.exemplars.prompt_scorer import Response
from evosearch.models.base import NOT_CHOSEN, Model, Prompt, Reader, without_reasoning
from evosearch.models.completions import Completions
from evosearch.task import ExemplarTask


@dataclass(frozen=True)
class Grades:
    logits: Floats  # [item][choice]
    truth: Ints  # the right choice for each item
    marks: Floats  # how right each response is, from 0 to 1
    credits: dict[str, Floats]  # by metric; the task's own comes first
    predicted: Ints | None = None  # each item's label, if there are labels

    @property
    def scores(self) -> dict[str, float]:
        return {name: round(float(credits.mean()), 12) for name, credits in self.credits.items()}

    @property
    def score(self) -> float:
        return next(iter(self.scores.values()))


class LabelGrader:
    def __init__(self, labels: Sequence[str], metric: str) -> None:
        self._labels = {label: index for index, label in enumerate(labels)}
        self._metrics = {metric: LABEL_METRICS[metric]} | LABEL_METRICS

    async def reader(self, model: Model, prompt: Prompt) -> Reader:
        return await model.label_reader(prompt, list(self._labels))

    def truth(self, items: Sequence[Example]) -> Ints:
        return np.array([self._labels[item.label] for item in items])

    def grade(
        self, responses: Sequence[Response], items: Sequence[Example], offsets: Floats | None
    ) -> Grades:
        logits, truth = np.array(responses), self.truth(items)
        if offsets is not None:
            logits[_graded(logits)] += offsets
        predicted = np.where(np.ptp(logits, axis=1) > 0, logits.argmax(axis=1), UNANSWERED)
        credits = {name: metric(predicted, truth) for name, metric in self._metrics.items()}
        return Grades(logits, truth, credits["accuracy"][0], credits, predicted)

    def offsets(self, responses: Sequence[Response], items: Sequence[Example]) -> Floats | None:
        """What cancels each label's bias: minus its mean log-probability. Each label's items weigh
        the same in all, or a common label's own evidence would pass for bias.
        """
        log_probs, truth = np.array(responses), self.truth(items)
        if not (usable := _graded(log_probs)).any():
            return None
        weights = 1 / np.bincount(truth[usable])[truth[usable]]
        return np.asarray(-np.average(log_probs[usable], axis=0, weights=weights).round(4))


class TextGrader:
    """A reply is a choice between right and wrong, so that it can be raced like a label."""

    def __init__(self, task: ExemplarTask, splits: Splits, separator: str) -> None:
        self._name = task.metric_file.name if task.metric_file else task.metric
        self._metric = own_metric(task.metric_file) if task.metric_file else exact_match
        answers = [example.label for example in splits.candidates + splits.search]
        self._metric(answers[0], answers[0])  # a broken one fails before any request
        self._one_line = not any("\n" in answer for answer in answers)
        self._separator = "\n\n" if separator.isspace() else separator
        self._room = task.model.max_tokens or 32 + max(len(answer.encode()) for answer in answers)

    async def reader(self, model: Model, prompt: Prompt) -> Reader:
        stop = ("\n",) if self._one_line and isinstance(prompt, str) else (self._separator,)
        return Completions(model, self._room, tuple(filter(None, stop)), not model.continues)

    def truth(self, items: Sequence[Example]) -> Ints:
        return np.zeros(len(items), np.intp)

    def grade(
        self, responses: Sequence[Response], items: Sequence[Example], offsets: Floats | None
    ) -> Grades:
        pairs = zip(responses, items, strict=True)
        marks = np.array(
            [self._metric(self._answer_in(reply), item.label) for reply, item in pairs]
        )
        logits = np.column_stack([marks, 1 - marks])
        return Grades(logits, self.truth(items), marks, {self._name: marks[None]})

    def offsets(self, responses: Sequence[Response], items: Sequence[Example]) -> None:
        """There are no labels to be biased towards."""

    def _answer_in(self, reply: str) -> str:
        answer = without_reasoning(reply).strip()
        end = "\n" if self._one_line else self._separator
        return (answer.partition(end)[0] if end else answer).strip()


Grader = LabelGrader | TextGrader


def _graded(log_probs: Floats) -> NDArray[np.bool_]:
    """Which rows say more than which label was named."""
    return np.asarray(~np.isin(log_probs, (0, NOT_CHOSEN)).all(axis=1))
