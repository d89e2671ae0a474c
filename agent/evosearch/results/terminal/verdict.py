"""Describes the screen's verdict for the terminal, with its figures and what to do next."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evosearch.results import wording
from evosearch.results.result import Result
from evosearch.results.screening import Bill
from evosearch.results.terminal.process import command, printable
from evosearch.task.units import dollars, number

if TYPE_CHECKING:
    from evosearch.screen.elsewhere import Ruling


def verdict(result: Result) -> Iterator[str]:
    screen, go_on = result.screen, command("resume", result.folder)
    yield wording.headline(result)
    yield from wording.warnings(result)
    yield from wording.findings(result)
    if result.verdict == "passed":
        yield f"To search, keeping this work: {go_on}"
    if result.verdict == "refused":
        yield f"To search anyway, keeping this work: {go_on} --force"
    if screen.ledger:
        bests = wording.baselines(screen).items()
        yield ""
        yield "Screen  " + ", ".join(f"{name} {number(best)}" for name, best in bests)
        yield (
            f"        floor {number(screen.floor)}, cheap {number(screen.cheap)}, "
            f"{screen.method} frontier {number(screen.frontier)}, "
            f"headroom {number(screen.headroom)}"
        )
        yield f"        {_ratios(screen.gain_ratio, screen.result_ratio)}"
        yield f"Ledger  the screen spent {_bill(screen.ledger.spent)}"
        if screen.ledger.avoided.queries:
            yield f"        and avoided about {_bill(screen.ledger.avoided)}"
        elif result.verdict == "passed":
            yield f"        the search would add about {_bill(screen.ledger.search)}"


def ruling(ruled: Ruling) -> str:
    finding = wording.UNDEFINED
    if ruled.r_screen is not None:
        finding = f"R_screen = {ruled.r_screen:.3f}; the screen refuses at {ruled.threshold:.2f}."
    lines = [
        wording.REFUSED
        if ruled.verdict == "refused"
        else "Passed: a search may be worth its cost.",
        finding,
        *(
            f"{tier.capitalize():10}{number(score)}  {method}"
            for tier in ("floor", "cheap", "frontier")
            for method, score in ruled.methods.get(tier, {"": 0}).items()
        ),
        f"Headroom  {number(ruled.headroom)}; {_ratios(ruled.r_screen, ruled.result_ratio)}",
    ]
    return printable("\n".join(line.rstrip() for line in lines))


def _ratios(gain: float | None, result: float | None) -> str:
    shown = ("undefined" if ratio is None else f"{ratio:.3f}" for ratio in (gain, result))
    return "gain ratio {}, result ratio {}".format(*shown)


def _bill(bill: Bill) -> str:
    return (
        f"{bill.queries:,} queries, {bill.tokens:,} tokens, {bill.seconds:,.0f} s"
        f"{dollars(bill.dollars)}"
    )
