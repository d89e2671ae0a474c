"""Puts a run's verdict and warnings into sentences, for the terminal and the report."""

from collections.abc import Iterator

from evosearch.evolution.budget import TARGET_REACHED
from evosearch.results.result import Result, Standing
from evosearch.results.screening import Hindsight, Screen
from evosearch.screen.gate import LEAST_QUERIES
from evosearch.task.units import number

MOST_WARNINGS = 5
REFUSED = "Refused: a search is unlikely to pay here."
UNDEFINED = "Nothing beat the floor: R_screen is undefined, so the screen cannot refuse."


def headline(result: Result) -> str:
    screen = result.screen
    if result.reason == TARGET_REACHED:
        return "Reached the target."
    return {
        "searched": "Searched, by --force." if screen.refused else "Searched.",
        "passed": "Passed, for want of evidence."
        if screen.too_small or screen.r_screen is None
        else "Passed: a search looks worth its cost.",
        "refused": f"{REFUSED} The winner is the screen's best.",
        "stopped": "Stopped early.",
        "unfinished": "Still running, or killed. This is the run so far.",
    }[result.verdict]


def outcome(result: Result) -> str:
    """The winner against the start, on the held-out split if there is one."""
    best, start, held_out = result.best, result.start, result.best.test_score is not None
    ours, theirs = (best.test_score, start.test_score) if held_out else (best.score, start.score)
    if ours is None:
        return ""
    digits = next((n for n in range(4, 11) if number(ours, n) != number(theirs, n)), 4)
    against = "" if theirs is None else f", against {number(theirs, digits)} for the start"
    tie = (
        ", and wins a tie-break"
        if best.score == start.score and best.metrics != start.metrics
        else ""
    )
    return (
        f"The best candidate scores {number(ours, digits)}{' held out' * held_out}{against}{tie}."
    )


def warnings(result: Result) -> Iterator[str]:
    yield from (f"Warning: {warning}" for warning in result.warnings[:MOST_WARNINGS])
    if (more := len(result.warnings) - MOST_WARNINGS) > 0:
        yield f"result.json has {more} more warnings."


def findings(result: Result) -> Iterator[str]:
    screen = result.screen
    if screen.cheap is not None:
        yield _finding(screen)
    elif result.reason == TARGET_REACHED:
        yield "The screen was not needed."
    elif result.verdict == "searched":
        yield "One policy ran alone, without the screen."
    elif result.verdict == "stopped":
        yield "The screen did not finish."
    if screen.amended and screen.cheap is not None:
        yield f"Changed since the screen's terms were registered: {', '.join(screen.amended)}."
    if result.reason:
        yield f"Ended because: {result.reason}"
    if screen.hindsight:
        yield from _hindsight(screen.hindsight, screen)
    if _reverses(result.start, result.best):
        yield "On the test split the winner is worse than the start, so its gain may be luck."
    projected = result.verdict == "refused" and screen.method == "projected"
    if projected and 0 <= (screen.frontier or 0) < (screen.floor or 0) / 10:
        yield "This takes 0 as the least possible score."


def baselines(screen: Screen) -> dict[str, float | None]:
    """The policy that measures the frontier goes on where the cheap tier ended."""
    return {"continued" if n == "frontier" else n: best for n, best in screen.baselines.items()}


def _reverses(start: Standing, best: Standing) -> bool:
    """Whether the test split ranks them the other way round."""
    match best.score, start.score, best.test_score, start.test_score:
        case float(won), float(lost), float(held), float(held_start):
            return (won - lost) * (held - held_start) < 0
    return False


def _finding(screen: Screen) -> str:
    if screen.too_small:
        return (
            f"The budget is too small to judge: the screen needs {LEAST_QUERIES} queries to see a "
            "trend, and does not refuse on fewer. Raise budget.queries, or screen.queries."
        )
    if screen.r_screen is None or screen.interval is None:
        return UNDEFINED
    low, high = screen.interval
    return (
        f"R_screen = {screen.r_screen:.3f} (interval {low:.2f} to {high:.2f}): the cheap tier's "
        f"share of what is reachable. The screen refuses at {screen.threshold:.2f}."
    )


def _hindsight(hindsight: Hindsight, screen: Screen) -> Iterator[str]:
    share = hindsight.cheap_share
    margin = f"by {number(hindsight.gain)}" if hindsight.gain else "on a tie-break"
    if hindsight.beat_cheap:
        yield (
            f"Evolution beat the cheap tier {margin}, and "
            f"{'beat' if hindsight.beat_frontier else 'did not beat'} the {screen.method} frontier."
        )
    elif share is not None and share < 1:
        yield "Evolution did not make the winner: a baseline did, as the screen continued it."
    else:
        yield "Evolution beat neither the cheap tier nor the frontier."
    had = "Only a tie-break gained" if hindsight.beat_cheap else "Nothing gained"
    if share is not None:
        had = f"The cheap tier had {share:.1%} of the result"
    choice = "refusing" if screen.refused else "passing"
    yield f"{had}, so {choice} was {'right' if hindsight.verdict_right else 'wrong'}."
