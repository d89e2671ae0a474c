"""Describes a result, one of its candidates, or a check, for the terminal."""

from evosearch.results.check import Check
from evosearch.results.held_out import Comparison
from evosearch.results.records import Record
from evosearch.results.result import Result, Standing
from evosearch.results.terminal.process import printable
from evosearch.results.terminal.verdict import verdict
from evosearch.runs.folder import REPORT
from evosearch.task.units import dollars, duration, number


def summary(result: Result) -> str:
    best, spent = result.best, result.spent
    split = ", ".join(f"{count} {family}" for family, count in spent.by_operator.items())
    tokens = spent.prompt_tokens + spent.completion_tokens
    lines = [
        *verdict(result),
        "",
        *(_comparison(result.comparison) if result.comparison else ()),
        f"Start   {_standing(result.start)}",
        f"Best    {_standing(best)}",
        f"Spent   {spent.queries} queries ({split})",
        f"        {tokens:,} tokens{dollars(spent.dollars)}, {spent.seconds:.0f} s",
        *_arms(result),
        *[f"Tuned   with {spent.tuning_evaluations:,} evaluations"]
        * bool(spent.tuning_evaluations),
        f"Wasted  {spent.duplicates} duplicates, {spent.twins} that behaved like another, "
        f"{spent.dropped} dropped early, {spent.failures} failures",
        f"Winner  {result.folder / best.path if best.path else 'none yet'}",
        *[f"Report  {result.folder / REPORT}"] * (result.folder / REPORT).exists(),
    ]
    return printable("\n".join(lines))


def described(record: Record) -> str:
    parents = f" of {', '.join(map(str, record.parents))}" if record.parents else ""
    origin = f"{record.operator}{parents}, for {record.policy}: " if record.family else ""
    parts = {
        "Prompt": record.prompt,
        "Reply": record.reply,
        "Candidate": record.candidate,
        "Metrics": "\n".join(f"{name}: {number(value)}" for name, value in record.metrics.items()),
        "Feedback": record.feedback,
        "Error": record.error,
    }
    heading = f"Query {record.query}, {origin}{record.fate}, score {number(record.score)}"
    return printable("\n\n".join([heading, *(_part(*part) for part in parts.items() if part[1])]))


def checked(check: Check) -> str:
    tokens = f"{check.tokens:,} tokens{dollars(check.dollars)} and " if check.tokens else ""
    lines = [
        *[_part("The first prompt", check.prompt), "---", ""] * bool(check.prompt),
        "The task is valid.",
        f"Start     {number(check.start)}",
        f"Estimate  about {tokens}{duration(check.seconds)} for {check.queries:,} queries,",
        f"          {check.basis}",
        *check.advice,
    ]
    return printable("\n".join(lines))


def _part(title: str, text: str | None) -> str:
    return f"--- {title}\n{(text or '').rstrip()}"


def _comparison(comparison: Comparison) -> list[str]:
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


def _arms(result: Result) -> list[str]:
    return [
        f"{'' if row else 'Earned':8}{name} ({arm.kind}): "
        f"{arm.improvements} of {arm.queries} gave a new best, gaining {number(arm.gain)}"
        for row, (name, arm) in enumerate(result.arms.items())
    ]


def _standing(standing: Standing) -> str:
    held_out = (
        "" if standing.test_score is None else f"  (test split: {number(standing.test_score)})"
    )
    metrics = "".join(
        f"\n{'':8}{name}: {number(value)}" for name, value in standing.metrics.items()
    )
    return number(standing.score) + held_out + metrics
