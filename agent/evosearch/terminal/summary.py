"""A result in plain words."""

import re
import shlex
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evosearch.runs.comparison import Comparison
    from evosearch.runs.result import Result, Standing


def summary(result: "Result") -> str:
    best, spent = result.best, result.spent
    split = ", ".join(f"{count} {family}" for family, count in spent.by_operator.items())
    tokens = spent.prompt_tokens + spent.completion_tokens
    dollars = "" if spent.dollars is None else f", ${spent.dollars:.4f}"
    lines = [
        *_verdict(result),
        "",
        *(_comparison(result.comparison) if result.comparison else ()),
        f"Start   {_standing(result.start)}",
        f"Best    {_standing(best)}",
        f"Spent   {spent.queries} queries ({split})",
        f"        {tokens:,} tokens{dollars}, {spent.seconds:.0f} s",
        *_arms(result),
        *[f"Tuned   with {spent.tuning_evaluations:,} evaluations"]
        * bool(spent.tuning_evaluations),
        f"Wasted  {spent.duplicates} duplicates, {spent.twins} that behaved like another, "
        f"{spent.failures} failures",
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
    if screen.cheap is None and result.verdict == "searched":
        finding = "One policy ran alone, without the screen."
    elif screen.cheap is None:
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


def _comparison(comparison: "Comparison") -> list[str]:
    lines = [
        f"On {comparison.items} test items, scored by {comparison.scoring}:",
        f"  {'':24}{comparison.metric + ' (95%)':24}the winner's gain",
    ]
    for row in comparison.rows:
        name = row.prompt + ", calibrated" * row.calibrated
        line = f"  {name:24}{row.test_score:.3f} ({row.interval[0]:.3f}-{row.interval[1]:.3f})"
        if row.gain is not None and row.gain_interval:
            line += (
                f"     {row.gain:+.3f} +/- {row.gain_interval[1] - row.gain:.3f}  {row.winner_is}"
            )
        lines.append(line)
    if "accuracy" in comparison.rows[0].metrics and not any(r.calibrated for r in comparison.rows):
        lines.append("Calibration is not shown: the server gives no log-probabilities.")
    if all(row.winner_is != "better" for row in comparison.rows):
        lines.append("No gain is shown: the winner beats none of these by more than noise.")
    return [*lines, ""]


def _arms(result: "Result") -> list[str]:
    return [
        f"{'' if row else 'Earned':8}{name} ({arm.kind}): {arm.queries} queries, "
        f"{arm.improvements} new bests, gaining {number(arm.gain)}"
        for row, (name, arm) in enumerate(result.arms.items())
    ]


def _standing(standing: "Standing") -> str:
    held_out = (
        "" if standing.test_score is None else f"  (test split: {number(standing.test_score)})"
    )
    metrics = "".join(
        f"\n{'':8}{name}: {number(value)}" for name, value in standing.metrics.items()
    )
    return number(standing.score) + held_out + metrics
