"""Estimates what a run will cost, from its prompts and the time of one evaluation."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from itertools import cycle, islice, product
from statistics import fmean
from typing import Any, NamedTuple

from evosearch.evolution.budget import Cost
from evosearch.evolution.candidate import START, Candidate, Query
from evosearch.evolution.operator import Operator
from evosearch.models.base import Answer, Request
from evosearch.models.meter import Meter
from evosearch.plugins.context import RunContext
from evosearch.plugins.operators import ModelOperator
from evosearch.screen.registration import Plan

CHARACTERS = 3.5  # in a token, where none has been counted
TOKENS_A_SECOND = 50  # taken for a server that is not timed
MAX_SAMPLE = 16  # requests at once
SCREEN_WIDTH = 3  # queries in flight during the screen's local searches


class Forecast(NamedTuple):
    cost: Cost  # of all the budget's queries
    basis: str  # how that was found, in words
    prompt: str | None = None
    advice: tuple[str, ...] = ()


async def forecast(
    operators: Sequence[Operator],
    evaluate: Callable[[Any], Awaitable[object]],
    start: Candidate | None,
    plan: Plan,
    context: RunContext,
    sample: bool,
) -> Forecast:
    asking = [op for op in operators if isinstance(op, ModelOperator) and (start or not op.arity)]
    began, genome = time.monotonic(), start and start.genome
    if not asking:
        genome = (await next(op for op in operators if not op.arity).propose(START, [])).genome
    if genome is not None:
        await evaluate(genome)
    scoring = Cost(seconds=(time.monotonic() - began) * plan.budget)
    if not asking:
        return Forecast(scoring, "from making and scoring one candidate")
    found = await of_proposals(asking, start, plan, context, sample)
    return found._replace(cost=found.cost.plus(scoring))


async def of_proposals(
    operators: Sequence[ModelOperator],
    start: Candidate | None,
    plan: Plan,
    context: RunContext,
    sample: bool,
) -> Forecast:
    model, width = operators[0].model, min(context.concurrency, MAX_SAMPLE)
    requests = [
        op.question(Query(n, "check", op.name, seed=n), [start] * op.arity if start else []).request
        for n, op in enumerate(islice(cycle(operators), max(width + 1, len(operators))))
    ]
    if sample or not model.settings.served:
        _, alone = await _timed(model, requests[:1])
        answers, together = await _timed(model, requests[1 : width + 1])
        basis = f"from {width + 1} real requests, with the start as their parent"
    else:
        written = len(str(start and start.genome)) / CHARACTERS + 32
        answers = [
            Answer(round(len(r.prompt) / CHARACTERS), round(min(written, r.max_tokens)))
            for r in requests
        ]
        alone = together = fmean(a.completion_tokens for a in answers) / TOKENS_A_SECOND
        basis = (
            f"taking replies to be as long as the start, at {TOKENS_A_SECOND} tokens a second and "
            f"with no reasoning; --sample measures that with {width + 1} requests"
        )
    screened = min(plan.queries + plan.extra + plan.measured, plan.budget)
    screening = screened * alone / min(SCREEN_WIDTH, context.concurrency)
    lanes = context.concurrency if model.settings.served else width
    cost = Cost(seconds=screening + plan.budget * together / lanes)
    for payer, answer in product(context.models, answers):
        cost = cost.plus(payer.cost(answer), plan.budget / len(answers) / len(context.models))
    if len(context.models) > 1:
        basis += "; the models are taken to share the queries evenly, at the first one's pace"
    prefill = requests[0].prefill and f"\n\n[evo begins the reply:]\n{requests[0].prefill}"
    return Forecast(cost, basis, requests[0].prompt + prefill)


async def _timed(model: Meter, requests: Sequence[Request]) -> tuple[Sequence[Answer], float]:
    began = time.monotonic()
    answers = await asyncio.gather(*(model.generate(f"check {r.seed}", r) for r in requests))
    return answers, time.monotonic() - began
