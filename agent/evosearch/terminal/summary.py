"""A result in plain words."""

from typing import TYPE_CHECKING

from evosearch.terminal.text import number, printable
from evosearch.terminal.verdict import verdict

if TYPE_CHECKING:
    from evosearch.runs.comparison import Comparison
    from evosearch.runs.result import Result, Standing


def summary(result: "Result") -> str:
    best, spent = result.best, result.spent
    split = ", ".join(f"{count} {family}" for family, count in spent.by_operator.items())
    tokens = spent.prompt_tokens + spent.completion_tokens
    dollars = "" if spent.dollars is None else f", ${spent.dollars:.4f}"
    lines = [
        *verdict(result),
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
