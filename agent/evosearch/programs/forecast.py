"""What a program search should cost, from its prompts and the time of one evaluation."""

import asyncio
import time
from collections.abc import Sequence
from itertools import cycle, islice, product
from statistics import fmean

from evosearch.forecast import CHARACTERS, Forecast
from evosearch.models.base import Answer, Request
from evosearch.models.meter import Meter
from evosearch.programs.panel import usable_cores
from evosearch.prompting import Prompted
from evosearch.search.budget import Cost
from evosearch.search.candidate import Candidate, Query
from evosearch.task import ProgramTask, TuneSettings
from evosearch.text import duration

TOKENS_A_SECOND = 50  # taken for a server that is not timed
MAX_SAMPLE = 16  # requests at once
SCREEN_WIDTH = 3  # queries in flight while the baselines climb
FAST = 0.5  # seconds for an evaluation, below which tuning is affordable


async def forecast(
    task: ProgramTask,
    arms: Sequence[Prompted],
    meters: Sequence[Meter],
    start: Candidate,
    evaluation: float,
    screen_queries: int,
    sample: bool,
) -> Forecast:
    """`arms` are those of the first model, generation first."""
    meter, width = arms[0].meter, min(task.concurrency, MAX_SAMPLE)
    requests = [
        arm.pose(Query(n, "check", arm.name, seed=n), [start] * arm.arity).request
        for n, arm in enumerate(islice(cycle(arms), max(width + 1, len(arms))))
    ]
    if sample or not meter.settings.served:
        _, alone = await _timed(meter, requests[:1])
        answers, together = await _timed(meter, requests[1 : width + 1])
        basis = f"from {width + 1} real requests, with the start as their parent"
    else:
        written = len(str(start.genome)) / CHARACTERS + 32
        answers = [
            Answer(round(len(r.prompt) / CHARACTERS), round(min(written, r.max_tokens)))
            for r in requests
        ]
        alone = together = fmean(a.completion_tokens for a in answers) / TOKENS_A_SECOND
        basis = (
            f"taking replies to be as long as the start, at {TOKENS_A_SECOND} tokens a second and "
            f"with no reasoning; --sample measures that with {width + 1} requests"
        )
    queries, cores = task.budget.queries, min(task.concurrency, usable_cores())
    climbing = min(screen_queries, queries) * alone / min(SCREEN_WIDTH, task.concurrency)
    lanes = task.concurrency if meter.settings.served else width
    evaluations = queries + (task.tune.evaluations if task.tune else 0)
    cost = Cost(seconds=climbing + queries * together / lanes + evaluations * evaluation / cores)
    for payer, answer in product(meters, answers):
        cost = cost.plus(payer.cost(answer), queries / len(answers) / len(meters))
    if len(meters) > 1:
        basis += "; the models are taken to share the queries evenly, at the first one's pace"
    prompt = requests[0].prompt
    if requests[0].begun:
        prompt += f"\n\n[evo begins the reply:]\n{requests[0].begun}"
    return Forecast(cost, basis, prompt, _advice(task, evaluation, cores))


async def _timed(meter: Meter, requests: Sequence[Request]) -> tuple[Sequence[Answer], float]:
    began = time.monotonic()
    answers = await asyncio.gather(*(meter.generate(f"check {r.seed}", r) for r in requests))
    return answers, time.monotonic() - began


def _advice(task: ProgramTask, evaluation: float, cores: int) -> tuple[str, ...]:
    takes = f"An evaluation takes {duration(evaluation)}"
    if evaluation > task.sandbox.timeout / 2:
        return (f"{takes}, so a slower candidate would pass sandbox.timeout: raise it.",)
    if evaluation < FAST and not task.tune:
        trials = TuneSettings().evaluations
        return (
            f"{takes}. If the program's numbers matter, `tune: {{}}` tries {trials:,} settings of "
            f"them without the model, in about {duration(trials * evaluation / cores)}.",
        )
    return (f"{takes}.",)
