"""Makes exemplar sets a kind of candidate. A genome is a list of rows, by their numbers."""

import asyncio
import hashlib
import json
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from statistics import fmean
from typing import Any

from evosearch.errors import TaskError
from evosearch.evolution.budget import NOTHING, Cost
from evosearch.evolution.candidate import START, Candidate, Evaluation
from evosearch.evolution.operator import Operator
from evosearch.evolution.selection import FINALISTS
from evosearch.exemplars.baselines import Addition, ExemplarBaselines, RandomSet
from evosearch.exemplars.context import require_room
from evosearch.exemplars.data import Example, load_splits
from evosearch.exemplars.export import exported
from evosearch.exemplars.grading import Grader, Grades, LabelGrader, TextGrader
from evosearch.exemplars.holdout import Holdout
from evosearch.exemplars.moves import guided_moves
from evosearch.exemplars.operators import MenuChoice
from evosearch.exemplars.prompt import PLACEHOLDER, ExemplarSet, FewShot
from evosearch.exemplars.prompt_scorer import MARGIN, RACE, PromptScorer, Response, Unshowable
from evosearch.exemplars.racing import FIRST_RUNG, PARTIAL_ITEMS, Race, balanced
from evosearch.exemplars.surrogate import Surrogate
from evosearch.models.base import Answer, messages_of
from evosearch.plugins.base import Plugin, Test
from evosearch.plugins.context import RunContext
from evosearch.plugins.forecast import CHARACTERS, Forecast
from evosearch.screen.baselines import Baselines
from evosearch.screen.registration import Plan
from evosearch.task import ExemplarTask

log = logging.getLogger(__name__)

TYPICAL_ITEMS = 20  # that a set is raced on


class Exemplars(Plugin):
    task: ExemplarTask
    screen_floor = 0.0  # the paper's result ratio

    def model_post_init(self, _: object) -> None:
        task = self.task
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

        self._llm = [MenuChoice(arity, task, splits.candidates) for arity in range(3)]
        self._cheap = RandomSet(task.candidates, task.shots), Addition(task.candidates)
        self._raced: set[str | None] = set()  # since the run last started

    def starts(self) -> Sequence[ExemplarSet]:
        return [[]]  # the zero-shot prompt

    def make_operators(self) -> Sequence[Operator]:
        task, memo = self.task, lambda: self.run_context.memo
        moves = guided_moves(task.candidates, task.shots, self._surrogate, memo, task.arms != "llm")
        return [*self._llm, *moves, *self._cheap]

    def screen_baselines(self, operators: Sequence[Operator]) -> Baselines:
        return ExemplarBaselines(*self._cheap)

    def utility_noise(self) -> float:
        return 0.5 / math.sqrt(len(self._items))  # an accuracy's standard error, at most

    def evaluation_lanes(self) -> int:
        """A set brings 8 requests or more, and each one in flight is one not yet learnt from."""
        return max(self.task.concurrency // 8, 1)

    def query_overhead(self) -> float:
        item_tokens = fmean(len(item.text.encode()) / 4 + 8 for item in self._items)
        return (self.task.shots + FIRST_RUNG) * item_tokens

    async def open_run(self, context: RunContext) -> None:
        await super().open_run(context)
        splits, task, self._meter = self._splits, self.task, context.models[0]
        if not context.stored_start:  # a run that is only opened again sends nothing
            await self._check_context()
        sample = self._prompt.render([0], self._items[0].text)
        reader = await self._grader.reader(self._meter.model, sample)
        self._scorer = PromptScorer(self._prompt, splits, self._meter, reader, context.memo)
        self._holdout = Holdout(task, splits, self._scorer, self._grader)
        self._race = Race(self._scorer, self._grade, self._items, self._surrogate)
        log.info(
            "%s; %d search, %d validation and %d test items.",
            f"{len(splits.labels)} labels" if splits.labels else "Free-form answers",
            *map(len, (splits.search, splits.validation, splits.test)),
        )

    def genome_identity(self, genome: ExemplarSet) -> str:
        return ",".join(map(str, genome))

    async def evaluate_genome(self, genome: ExemplarSet) -> Evaluation:
        await self._check_context()
        self._raced.add(self.genome_identity(genome))
        whole = len(genome) == self.task.shots
        try:
            evaluation = await (self._race.run(genome) if whole else self._race.glance(genome))
        except Unshowable as reason:
            return Evaluation(error=str(reason))
        if not genome:  # by now the server has shown what it offers
            log.info("Scoring by %s.", self._scorer.reader.method)
        return evaluation

    def observe_candidate(self, candidate: Candidate) -> None:
        if candidate.viable and not candidate.duplicate and candidate.identity not in self._raced:
            self._race.restore(candidate)

    async def validate_candidate(self, candidate: Candidate) -> float:
        await self._check_context()
        return await self._holdout.validate(candidate.genome)

    async def test_candidate(self, candidate: Candidate) -> Test:
        utility, findings = await self._holdout.test(candidate.genome)
        return Test(utility, findings=findings)

    async def forecast_run(
        self, operators: Sequence[Operator], start: Candidate | None, plan: Plan, sample: bool
    ) -> Forecast:
        """The start has been validated, which shows the model's pace."""
        task, shown = self.task, range(self.task.shots)
        basis = "from scoring the start, whose prompt is shorter; --sample times a whole set"
        if sample or not self._meter.settings.served:
            self._scorer.forget_pace()
            await self._scorer.responses(shown, self._items[:PARTIAL_ITEMS], RACE)
            basis = f"from scoring one set on {PARTIAL_ITEMS} items"
        items = min(TYPICAL_ITEMS, len(self._items)) * task.budget.queries
        each = self._scorer.bound(shown, self._items[:32])
        cost = self._scorer.estimate(NOTHING.plus(each, items), items).plus(
            self.closing_cost_estimate()
        )
        prompt = self._meter.model.text_of(self._prompt.render(shown, self._items[0].text))
        proposer, share = self._llm[0], {"llm": 1, "all": 0.5, "model-free": 0}[task.arms]
        asked = len(proposer.question(START, []).request.prompt) / CHARACTERS
        proposal = proposer.model.cost(Answer(round(asked), 4 * task.shots))
        cost = NOTHING.plus(cost, 1 / MARGIN).plus(proposal, share * (plan.budget - plan.queries))
        return Forecast(cost, f"{basis}, at {TYPICAL_ITEMS} items a set", prompt)

    def control_candidates(
        self, candidates: Sequence[Candidate], cheap: Candidate | None
    ) -> dict[str, Candidate]:
        sampler = self._cheap[0].name
        drawn = [c for c in candidates if c.query.operator == sampler]
        typical = sorted(drawn, key=lambda c: c.utility)[len(drawn) // 2] if drawn else None
        return {role: c for role, c in {"random": typical, "cheap": cheap}.items() if c}

    def closing_cost_estimate(self) -> Cost:
        return self._holdout.cost(validated=FINALISTS, tested=3)

    def input_fingerprint(self, registered: Iterable[str]) -> Mapping[str, Any]:
        task, prompt = self.task, self._prompt.render([0], PLACEHOLDER)
        own_metric = task.metric_file.read_bytes() if task.metric_file else b""
        return {
            "the data": hashlib.sha256(json.dumps(vars(self._splits)).encode()).hexdigest(),
            "candidates": list(map(list, self._splits.candidates)),  # what a set's numbers mean
            "model.name": task.model.name,
            "prompts.few_shot": prompt if isinstance(prompt, str) else messages_of(prompt),
            "the metric": hashlib.sha256(own_metric).hexdigest(),
            "racing": "label-balanced",
        }

    def export_genome(self, genome: ExemplarSet, findings: Mapping[str, Any]) -> dict[str, str]:
        offsets = findings.get("offsets") if self.task.calibrate else None
        extras = {"format": self.task.format, "offsets": offsets}
        tested = filterfalse(self._scorer.is_left_out, self._splits.test)
        text_of = self._meter.model.text_of
        return exported(genome, self._prompt, self._splits, text_of, tested, extras)

    @classmethod
    def genome_parts(cls, genome: ExemplarSet, fingerprint: Mapping[str, Any]) -> list[list[str]]:
        return [fingerprint["candidates"][index] for index in genome]

    @classmethod
    def render_genome(cls, genome: ExemplarSet, fingerprint: Mapping[str, Any]) -> str:
        return "\n".join(
            f"[{label}] {text}" for text, label in cls.genome_parts(genome, fingerprint)
        )

    async def _check_context(self) -> None:
        async with self._checking:
            if not self._checked:
                await require_room(self._prompt, self._splits, self.task.shots, self._meter)
                self._checked = True

    def _grade(self, responses: Sequence[Response], items: Sequence[Example]) -> Grades:
        offsets = self._grader.offsets(responses, items) if self.task.calibrate else None
        if self.task.calibrate and offsets is None and any(0 in row for row in responses):
            raise TaskError("calibrate needs log-probabilities, and the server gives none")
        return self._grader.grade(responses, items, offsets)
