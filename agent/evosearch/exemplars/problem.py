"""Choosing and ordering few-shot exemplars, as a problem for the engine."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import filterfalse
from statistics import fmean
from typing import Any

from evosearch.errors import TaskError
from evosearch.exemplars.baselines import ExemplarBaselines
from evosearch.exemplars.context import require_room
from evosearch.exemplars.data import Example, load_splits
from evosearch.exemplars.examiner import MARGIN, RACE, Examiner, Response, Unshowable
from evosearch.exemplars.export import exported
from evosearch.exemplars.grading import Grader, Grades, LabelGrader, TextGrader
from evosearch.exemplars.holdout import Holdout
from evosearch.exemplars.moves import guided_moves
from evosearch.exemplars.operators import ExemplarPrompts
from evosearch.exemplars.prompt import PLACEHOLDER, ExemplarSet, FewShot
from evosearch.exemplars.racing import FIRST_RUNG, PARTIAL_ITEMS, Race, balanced
from evosearch.exemplars.surrogate import Surrogate
from evosearch.forecast import CHARACTERS, Forecast
from evosearch.models.base import Answer, messages_of
from evosearch.models.meter import Meter
from evosearch.prompting import Prompted
from evosearch.screen.registration import Plan
from evosearch.search.budget import NOTHING, Cost
from evosearch.search.candidate import START, Candidate, Evaluation, Family
from evosearch.search.operator import Operator
from evosearch.search.problem import Baselines, Memo, Test
from evosearch.task import ExemplarTask, ModelSettings

log = logging.getLogger(__name__)

TYPICAL_ITEMS = 20  # that a set is raced on


class ExemplarProblem:
    finalists = 3

    def __init__(
        self,
        task: ExemplarTask,
        connect: Callable[[ModelSettings], Meter],
        past: Iterable[Candidate],
        memo: Memo,
    ) -> None:
        self.starts: Sequence[ExemplarSet] = [[]]  # the zero-shot prompt
        self.policies: Mapping[str, Any] = {}
        self._task = task
        self._memo = memo
        self._past = list(past)
        self._splits = splits = load_splits(task)
        self._prompt = FewShot(task, splits)
        self._grader: Grader = (
            TextGrader(task, splits, self._prompt.separator())
            if task.free_form
            else LabelGrader(splits.labels, task.metric)
        )
        order = balanced(self._grader.truth(splits.search))
        self._items = [splits.search[index] for index in order]
        self._checking, self._checked = asyncio.Lock(), False
        self._surrogate = Surrogate(
            self._grader.truth(splits.candidates),
            self._grader.truth(self._items),
            choices=max(len(splits.labels), 2),
            evenly=task.metric == "macro_f1",
        )

        prompts = ExemplarPrompts(task, splits.candidates)
        self._meter, proposer = map(connect, task.models)
        self._llm = llm = [
            Prompted(family.value, arity, proposer, partial(prompts.pose, proposer))
            for arity, family in enumerate(Family)
        ]
        moves = guided_moves(task.candidates, task.shots, self._surrogate, self._meter)
        baselines = ExemplarBaselines(task.candidates, task.shots)
        self.baselines: Baselines = baselines
        arms: dict[str, list[Operator]] = {
            "llm": [*llm],
            "model-free": moves,
            "all": [*llm, *moves],
        }
        self.operators: Sequence[Operator] = arms[task.arms]
        self.repertoire: Sequence[Operator] = [*arms["all"], baselines.sampler, baselines.addition]
        self.noise = 0.5 / len(self._items) ** 0.5  # an accuracy's standard error, at most
        # A set brings 8 requests or more, and each one in flight is one not yet learnt from.
        self.lanes = max(task.concurrency // 8, 1)
        item_tokens = fmean(len(item.text.encode()) / 4 + 8 for item in self._items)
        self.overhead = (task.shots + FIRST_RUNG) * item_tokens

    async def open(self) -> None:
        splits, task = self._splits, self._task
        if not self._past:  # a run that is only opened again sends nothing
            await self._check_context()
        sample = self._prompt.render([0], self._items[0].text)
        reader = await self._grader.reader(self._meter.model, sample)
        self._examiner = Examiner(self._prompt, splits, self._meter, reader, self._memo)
        self._holdout = Holdout(task, splits, self._examiner, self._grader)
        self._race = Race(self._examiner, self._grade, self._items, self._surrogate)
        self._race.restore(c for c in self._past if c.viable and not c.duplicate)
        log.info(
            "%s; %d search, %d validation and %d test items.",
            f"{len(splits.labels)} labels" if splits.labels else "Free-form answers",
            *map(len, (splits.search, splits.validation, splits.test)),
        )

    def identity(self, genome: ExemplarSet) -> str:
        return ",".join(map(str, genome))

    async def evaluate(self, genome: ExemplarSet) -> Evaluation:
        await self._check_context()
        whole = len(genome) == self._task.shots
        try:
            evaluation = await (self._race.run(genome) if whole else self._race.glance(genome))
        except Unshowable as reason:
            return Evaluation(error=str(reason))
        if not genome:  # by now the server has shown what it offers
            log.info("Scoring by %s.", self._examiner.reader.method)
        return evaluation

    def is_passing(self, failure: Evaluation) -> bool:
        return False

    def tell(self, candidate: Candidate) -> None:
        """The race has learnt from it already."""

    async def validate(self, candidate: Candidate) -> float:
        await self._check_context()
        return await self._holdout.validate(candidate.genome)

    async def test(self, candidate: Candidate) -> Test:
        utility, findings = await self._holdout.test(candidate.genome)
        return Test(utility, findings=findings)

    async def forecast(self, plan: Plan, sample: bool) -> Forecast:
        """The start has been validated, which shows the model's pace."""
        task, shown = self._task, range(self._task.shots)
        basis = "from scoring the start, whose prompt is shorter; --sample times a whole set"
        if sample or not self._meter.settings.served:
            self._examiner.forget_pace()
            await self._examiner.responses(shown, self._items[:PARTIAL_ITEMS], RACE)
            basis = f"from scoring one set on {PARTIAL_ITEMS} items"
        items = min(TYPICAL_ITEMS, len(self._items)) * task.budget.queries
        each = self._examiner.bound(shown, self._items[:32])
        cost = self._examiner.estimate(NOTHING.plus(each, items), items).plus(self.closing_cost())
        prompt = self._meter.model.text_of(self._prompt.render(shown, self._items[0].text))
        proposer, share = self._llm[0], {"llm": 1, "all": 0.5, "model-free": 0}[task.arms]
        asked = len(proposer.pose(START, []).request.prompt) / CHARACTERS
        proposal = proposer.meter.cost(Answer(round(asked), 4 * task.shots))
        cost = NOTHING.plus(cost, 1 / MARGIN).plus(proposal, share * (plan.budget - plan.queries))
        return Forecast(cost, f"{basis}, at {TYPICAL_ITEMS} items a set", prompt)

    def controls(
        self, candidates: Sequence[Candidate], cheap: Candidate | None
    ) -> dict[str, Candidate]:
        sampler = self.baselines.sampler.name
        drawn = [c for c in candidates if c.query.operator == sampler]
        typical = sorted(drawn, key=lambda c: c.utility)[len(drawn) // 2] if drawn else None
        return {role: c for role, c in {"random": typical, "cheap": cheap}.items() if c}

    def closing_cost(self) -> Cost:
        return self._holdout.cost(validated=self.finalists, tested=3)

    def fingerprint(self, registered: Iterable[str]) -> Mapping[str, Any]:
        task, prompt = self._task, self._prompt.render([0], PLACEHOLDER)
        own_metric = task.metric_file.read_bytes() if task.metric_file else b""
        return {
            "the data": hashlib.sha256(json.dumps(vars(self._splits)).encode()).hexdigest(),
            "candidates": list(map(list, self._splits.candidates)),  # what a set's numbers mean
            "model.name": task.model.name,
            "prompts.few_shot": prompt if isinstance(prompt, str) else messages_of(prompt),
            "the metric": hashlib.sha256(own_metric).hexdigest(),
            "racing": "label-balanced",
        }

    def export(self, genome: ExemplarSet, findings: Mapping[str, Any]) -> dict[str, str]:
        offsets = findings.get("offsets") if self._task.calibrate else None
        extras = {"format": self._task.format, "offsets": offsets}
        tested = filterfalse(self._examiner.is_left_out, self._splits.test)
        text_of = self._meter.model.text_of
        return exported(genome, self._prompt, self._splits, text_of, tested, extras)

    def close(self) -> None:
        """Only the models hold anything."""

    async def _check_context(self) -> None:
        async with self._checking:
            if not self._checked:
                await require_room(self._prompt, self._splits, self._task.shots, self._meter)
                self._checked = True

    def _grade(self, responses: Sequence[Response], items: Sequence[Example]) -> Grades:
        offsets = self._grader.offsets(responses, items) if self._task.calibrate else None
        if self._task.calibrate and offsets is None and any(0 in row for row in responses):
            raise TaskError("calibrate needs log-probabilities, and the server gives none")
        return self._grader.grade(responses, items, offsets)
