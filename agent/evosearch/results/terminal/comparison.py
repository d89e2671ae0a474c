"""Formats a comparison of policies as a table of text."""

from evosearch.results.comparing.table import Estimate, Reach, Table
from evosearch.results.terminal.process import printable
from evosearch.task.units import number


def tabulated(table: Table) -> str:
    rows = table.policies.values()
    marks = next(iter(rows)).best_after
    lines = [
        ["", *table.policies],
        *([f"Best after {n}", *(_estimate(row.best_after[n]) for row in rows)] for n in marks),
        ["Test split", *(_estimate(row.test_score) for row in rows)],
        ["Queries to target", *(_reach(row.to_reach) for row in rows)],
        ["Tokens", *(f"{row.tokens.mean:,.0f}" for row in rows)],
        ["Seconds", *(f"{row.seconds.mean:,.0f}" for row in rows)],
    ]
    widths = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
    text = ["".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines]
    if table.best_policy:
        text.append(
            f"\nThe target is {number(table.target)}: within {number(table.epsilon)} of "
            f"{table.best_policy}, which ended best. Means over seeds, with 95% intervals."
        )
    return printable("\n".join([*text, f"Plot: {table.folder / 'compare.png'}"]))


def _estimate(estimate: Estimate) -> str:
    if estimate.mean is None or estimate.interval is None:
        return number(estimate.mean)
    return f"{estimate.mean:.5g} +/- {estimate.interval[1] - estimate.mean:.2g}"


def _reach(reach: Reach) -> str:
    point, *ends = ("never" if n is None else n for n in (reach.queries, *(reach.interval or ())))
    return f"{point} ({ends[0]} to {ends[1]})" if ends and ends[0] != "never" else str(point)
