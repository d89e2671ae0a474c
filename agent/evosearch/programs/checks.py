"""Checks that a program task works as its author meant, before any query is paid for."""

import logging
import math

from evosearch.errors import TaskError
from evosearch.evolution.candidate import Evaluation
from evosearch.execution.evaluator_process import Outcome
from evosearch.task import ProgramTask, TuneSettings
from evosearch.task.units import duration, number

log = logging.getLogger(__name__)

BROKEN_COPY = "This ) is no ] program.\n"
FAST = 0.5  # seconds for an evaluation, below which tuning is affordable
_UNOPENED = "so the candidate is not what runs: use the path that the evaluator or command is given"


def check_start(
    task: ProgramTask, outcome: Outcome, is_empty: bool, stored: Evaluation | None
) -> None:
    """A start that cannot be scored points to a broken task, unless it is empty."""
    if not (start := outcome.evaluation).behaviour:
        if not is_empty:
            raise TaskError(f"the starting program {task.program[0]} fails: {start.error}")
        return
    if unknown := [m for m in [*task.constraints, *task.tie_breaks] if m not in start.metrics]:
        given = ", ".join(start.metrics) or "none"
        raise TaskError(f"the evaluator gives no metric {unknown[0]}; its others are: {given}")
    # A function that is given again has no file to compare, so the start's score must do.
    is_comparable = task.evaluates_by_function and task.rescore and stored and not stored.noise
    if stored and is_comparable and not math.isclose(start.utility, stored.utility, rel_tol=1e-6):
        new, old = (number(task.score_of(e.utility)) for e in (start, stored))
        raise TaskError(f"the evaluator has changed: the start scores {new}, not {old}")
    if outcome.unopened:
        log.warning("Nothing opened the program while it was scored, %s.", _UNOPENED)
    if start.error:
        log.warning("The starting program is ruled out: %s", start.error)


def proof(task: ProgramTask, broken: Evaluation, start: Outcome, is_code: bool) -> str:
    """That the candidate is what runs, from the evaluation of a broken copy."""
    if broken.error:
        return "A broken copy of the program fails, so the candidate is what runs."
    if start.unopened or (is_code and 0 != broken.utility == start.evaluation.utility):
        raise TaskError(f"a broken copy of the program scores like the start, {_UNOPENED}")
    score = number(task.score_of(broken.utility))
    return f"A broken copy of the program scores {score}, and the evaluator gives no `error`."


def advice(task: ProgramTask, seconds: float, cores: int) -> str:
    takes, trials = f"An evaluation takes {duration(seconds)}", TuneSettings().evaluations
    if seconds > task.sandbox.timeout / 2:
        return f"{takes}, so a slower candidate would pass sandbox.timeout: raise it."
    if seconds < FAST and not task.tune:
        return (
            f"{takes}. If the program's numbers matter, `tune: {{}}` tries {trials:,} settings of "
            f"them without the model, in about {duration(trials * seconds / cores)}."
        )
    return f"{takes}."
