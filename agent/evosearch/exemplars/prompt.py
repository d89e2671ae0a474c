"""The few-shot prompt that a set of exemplars makes, and how a model does with it."""

from collections.abc import Sequence

import numpy as np

from evosearch.exemplars.data import Example, Splits
from evosearch.models.meter import Meter
from evosearch.prompting import Template
from evosearch.search.budget import NOTHING, Cost
from evosearch.task import ExemplarTask

ExemplarSet = Sequence[int]  # positions among the candidates, in the order shown


class FewShot:
    def __init__(self, task: ExemplarTask, splits: Splits) -> None:
        self._template = Template("exemplars", "few_shot", task.prompts)
        self._goal = task.goal.strip()
        self._splits = splits

    def render(self, exemplars: ExemplarSet, text: str) -> str:
        shown = [self._splits.candidates[index] for index in exemplars]
        labels = self._splits.labels
        return self._template.render(goal=self._goal, labels=labels, exemplars=shown, text=text)


class Scorer:
    def __init__(self, prompt: FewShot, labels: Sequence[str], meter: Meter) -> None:
        self._prompt = prompt
        self._labels = {label: index for index, label in enumerate(labels)}
        self._meter = meter

    async def open(self, longest_set: ExemplarSet, longest_text: str) -> None:
        prompt = self._prompt.render(longest_set, longest_text)
        space = "" if prompt[-1:].isspace() else " "
        await self._meter.model.learn_labels(prompt, [space + label for label in self._labels])

    async def margins(
        self, exemplars: ExemplarSet, items: Sequence[Example], purpose: str
    ) -> list[float]:
        """For each item, how far its label's log-probability leads. Positive means right."""
        prompts = [self._prompt.render(exemplars, item.text) for item in items]
        log_probs = np.array(await self._meter.score(purpose, prompts))
        truth = np.arange(len(items)), [self._labels[item.label] for item in items]
        right = log_probs[truth]
        log_probs[truth] = -np.inf
        return [float(f"{margin:.4g}") for margin in right - log_probs.max(axis=1)]

    def bound(self, exemplars: ExemplarSet, items: Sequence[Example]) -> Cost:
        """What is reserved for scoring one of these items, on average."""
        prompts = [self._prompt.render(exemplars, item.text) for item in items]
        return NOTHING.plus(
            self._meter.cost(self._meter.model.score_bound(prompts)), 1 / len(items)
        )


def accuracy(margins: Sequence[float]) -> float:
    return sum(margin > 0 for margin in margins) / len(margins)
