"""Choosing and ordering few-shot exemplars, as a problem for the engine."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from evosearch.exemplars.baselines import ExemplarBaselines
from evosearch.exemplars.data import load_splits
from evosearch.exemplars.operators import ExemplarPrompts
from evosearch.exemplars.prompt import ExemplarSet, FewShot, Scorer, accuracy
from evosearch.exemplars.racing import Race
from evosearch.models.meter import Meter
from evosearch.prompting import Prompted
from evosearch.search.budget import NOTHING, Cost
from evosearch.search.candidate import Candidate, Evaluation, Family
from evosearch.search.operator import Operator
from evosearch.search.problem import Baselines
from evosearch.task import ExemplarTask, ModelSettings

log = logging.getLogger(__name__)

PLACEHOLDER = "{input}"


class ExemplarProblem:
    finalists = 3

    def __init__(
        self,
        task: ExemplarTask,
        connect: Callable[[ModelSettings], Meter],
        past: Iterable[Candidate],
    ) -> None:
        self.start: ExemplarSet = []  # the zero-shot prompt
        self._task = task
        self._splits = splits = load_splits(task)
        self._prompt = FewShot(task, splits)
        prompts = ExemplarPrompts(task, splits.candidates)

        self._meter, proposer = map(connect, task.models)
        self._scorer = Scorer(self._prompt, splits.labels, self._meter)
        raced = (c.evaluation for c in past if c.viable and not c.duplicate)
        self._race = Race(self._scorer, splits.search, raced)
        baselines = ExemplarBaselines(task.candidates, task.shots)
        self.baselines: Baselines = baselines
        self.operators: Sequence[Operator] = [
            Prompted(family.value, arity, proposer, partial(prompts.pose, proposer))
            for arity, family in enumerate(Family)
        ]
        self.repertoire: Sequence[Operator] = [
            *self.operators,
            baselines.sampler,
            baselines.addition,
        ]

    async def open(self) -> None:
        splits = self._splits
        by_length = sorted(
            range(len(splits.candidates)), key=lambda i: -len(splits.candidates[i].text)
        )
        texts = (item.text for item in splits.search + splits.validation + splits.test)
        await self._scorer.open(by_length[: self._task.shots], max(texts, key=len))
        log.info(
            "%d labels; %d search, %d validation and %d test items; scored by %s.",
            len(splits.labels),
            len(splits.search),
            len(splits.validation),
            len(splits.test),
            self._meter.model.scoring,
        )

    def identity(self, genome: ExemplarSet) -> str:
        return ",".join(map(str, genome))

    async def evaluate(self, genome: ExemplarSet) -> Evaluation:
        whole = len(genome) == self._task.shots
        return await (self._race.run(genome) if whole else self._race.glance(genome))

    async def validate(self, candidate: Candidate) -> float:
        items = self._splits.validation
        return accuracy(await self._scorer.margins(candidate.genome, items, "validation"))

    async def test(self, candidate: Candidate) -> Evaluation:
        margins = await self._scorer.margins(candidate.genome, self._splits.test, "test")
        return Evaluation(accuracy(margins), tuple(margins))

    def closing_cost(self) -> Cost:
        validations, tests = len(self._splits.validation), len(self._splits.test)
        winners, starts = (self.finalists + 1) * validations + tests, validations + tests
        few_shot, zero_shot = self._item_bounds
        bound = NOTHING.plus(few_shot, winners).plus(zero_shot, starts)
        # The last request must fit as it is reserved, which is more than it will cost.
        return self._meter.estimate(bound, winners + starts).plus(few_shot, self._meter.model.batch)

    @cached_property
    def _item_bounds(self) -> list[Cost]:
        sample = self._splits.validation[:32]
        return [
            self._scorer.bound(shown, sample) for shown in (range(self._task.shots), self.start)
        ]

    def fingerprint(self, registered: Iterable[str]) -> Mapping[str, Any]:
        return {
            "the data": hashlib.sha256(json.dumps(vars(self._splits)).encode()).hexdigest(),
            "candidates": list(map(list, self._splits.candidates)),  # what a set's numbers mean
            "model.name": self._task.model.name,
            "prompts.few_shot": self._prompt.render([0], PLACEHOLDER),
        }

    def export(self, genome: ExemplarSet) -> dict[str, str]:
        prompt = self._prompt.render(genome, PLACEHOLDER)
        exemplars = [self._splits.candidates[index]._asdict() for index in genome]
        # The two halves stay exact even if an exemplar happens to contain the placeholder.
        prefix, _, suffix = prompt.rpartition(PLACEHOLDER)
        parts = {
            "prefix": prefix,
            "suffix": suffix,
            "labels": self._splits.labels,
            "exemplars": exemplars,
        }
        return {
            "best.txt": prompt,
            "best.json": json.dumps(parts, indent=2, ensure_ascii=False) + "\n",
        }

    def close(self) -> None:
        """Only the models hold anything."""
