"""What `evo check` reports: the start's score, the first prompt, and what a run should cost."""

from typing import Self

from pydantic import BaseModel

from evosearch.errors import TaskError
from evosearch.evolution.budget import NOTHING, Cost
from evosearch.plugins.forecast import Forecast
from evosearch.task import Task
from evosearch.task.units import dollars


class Check(BaseModel):
    start: float | None  # its score
    prompt: str | None
    queries: int  # as many as the budget's other caps allow
    tokens: int
    dollars: float | None
    seconds: float
    basis: str
    advice: list[str]

    @classmethod
    def of(cls, task: Task, start: float | None, forecast: Forecast, spent: Cost) -> Self:
        caps, advice = task.budget, list(forecast.advice)
        share, limit = min(
            (cap / need if (cap := getattr(caps, name)) and need else 1, name)
            for name, need in forecast.cost._asdict().items()
        )
        if caps.queries * share < 1:
            raise TaskError(f"budget.{limit} is too small for one query")
        if spent.tokens and any(model.served for model in task.models):
            price = dollars(spent.dollars or None)
            advice.append(f"This check itself used {spent.tokens:,.0f} tokens{price}.")
        if share < 1:
            advice.append(f"budget.{limit} will end the run before its {caps.queries:,} queries.")
        cost = NOTHING.plus(forecast.cost, share := min(share, 1))
        return cls(
            start=None if start is None else task.score_of(start),
            prompt=forecast.prompt,
            queries=int(caps.queries * share),
            tokens=round(cost.tokens),
            dollars=cost.dollars if any(model.price for model in task.models) else None,
            seconds=round(cost.seconds, 2),
            basis=forecast.basis,
            advice=advice,
        )
