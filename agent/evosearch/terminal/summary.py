"""A result in plain words."""

import re
import shlex
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evosearch.runs.result import Result, Standing


def summary(result: "Result") -> str:
    best, spent = result.best, result.spent
    split = ", ".join(f"{count} {family}" for family, count in spent.by_operator.items())
    tokens = spent.prompt_tokens + spent.completion_tokens
    dollars = "" if spent.dollars is None else f", ${spent.dollars:.4f}"
    lines = [
        *_verdict(result),
        "",
        f"Start   {_standing(result.start)}",
        f"Best    {_standing(best)}",
        f"Spent   {spent.queries} queries ({split})",
        f"        {tokens:,} tokens{dollars}, {spent.seconds:.0f} s",
        f"Wasted  {spent.duplicates} duplicates, {spent.failures} failures",
        f"Winner  {result.folder / best.path if best.path else 'none yet'}",
    ]
    return printable("\n".join(lines))


def command(*words: object) -> str:
    return shlex.join(["evo", *map(str, words)])


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"


def printable(text: str) -> str:
    """Without control characters, through which a model's text could drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda char: repr(char[0])[1:-1], text)


def _verdict(result: "Result") -> list[str]:
    screen, go_on = result.screen, command("resume", result.folder)
    if screen.cheap is None:
        finding = "The screen did not finish."
    elif screen.r_screen is None or screen.interval is None:
        finding = "Nothing beat the floor: R_screen is undefined, so the screen cannot refuse."
    else:
        low, high = screen.interval
        finding = (
            f"The cheap baselines reached {number(screen.cheap)}. From a floor of "
            f"{number(screen.floor)}, that is {screen.r_screen:.1%} of the way to "
            f"{number(screen.frontier)}, the frontier for this budget.\n"
            f"R_screen = {screen.r_screen:.3f} "
            f"(interval {low:.2f} to {high:.2f}); the screen refuses at {screen.threshold:.2f}."
        )
    overridden = screen.forced and (screen.r_screen or 0) >= screen.threshold
    headline, advice = {
        "searched": ("Searched, by --force." if overridden else "Searched.", None),
        "passed": (
            "Passed: a search looks worth its cost.",
            f"To search, keeping this work: {go_on}",
        ),
        "refused": (
            "Refused: a search is unlikely to pay here. The winner is the best cheap candidate.",
            f"To search anyway, keeping this work: {go_on} --force",
        ),
        "stopped": ("Stopped early.", None),
    }[result.verdict]
    reason = result.reason and f"Ended because: {result.reason}"
    return [line for line in (headline, finding, reason, advice) if line]


def _standing(standing: "Standing") -> str:
    held_out = (
        "" if standing.test_score is None else f"  (test split: {number(standing.test_score)})"
    )
    return number(standing.score) + held_out
