"""Holds what a run gives to its kind of candidate: the models, the live pool and the memo."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from evosearch.evolution.candidate import Candidate, Evaluation
from evosearch.evolution.memo import Memo
from evosearch.models.meter import Meter


class RunContext(NamedTuple):
    models: Sequence[Meter]  # in the task's order; every call is budgeted and journalled
    memo: Memo
    pool: Callable[[], tuple[Candidate, ...]]  # the live pool's members now, best first
    pool_size: int
    sign: int  # turns a score into a utility, for which higher is better
    concurrency: int
    stored_start: Evaluation | None  # how the first start scored, if the run is being resumed
