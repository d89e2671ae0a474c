"""The screen's verdict in plain words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evosearch.screen.gate import LEAST_QUERIES
from evosearch.terminal.text import command, number, printable

if TYPE_CHECKING:
    from evosearch.runs.result import Result
    from evosearch.runs.screening import Bill, Hindsight, Screen
    from evosearch.screen.elsewhere import Ruling

_REFUSED = "Refused: a search is unlikely to pay here."
_UNDEFINED = "Nothing beat the floor: R_screen is undefined, so the screen cannot refuse."


def verdict(result: "Result") -> Iterator[str]:
    screen, go_on = result.screen, command("resume", result.folder)
    yield {
        "searched": "Searched, by --force." if screen.refused else "Searched.",
        "passed": "Passed, for want of evidence."
        if screen.too_small or screen.r_screen is None
        else "Passed: a search looks worth its cost.",
        "refused": f"{_REFUSED} The winner is the screen's best.",
        "stopped": "Stopped early.",
    }[result.verdict]
    if screen.cheap is not None:
        yield _finding(screen)
    elif result.verdict == "searched":
        yield "One policy ran alone, without the screen."
    else:
        yield "The screen did not finish."
    if screen.amended and screen.cheap is not None:
        yield f"Changed since the screen's terms were registered: {', '.join(screen.amended)}."
    if result.reason:
        yield f"Ended because: {result.reason}"
    if screen.hindsight:
        yield _hindsight(screen.hindsight, screen)
    if result.verdict == "passed":
        yield f"To search, keeping this work: {go_on}"
    if result.verdict == "refused":
        if screen.method == "projected" and 0 <= (screen.frontier or 0) < (screen.floor or 0) / 10:
            yield "This takes 0 as the least possible score."
        yield f"To search anyway, keeping this work: {go_on} --force"
    if screen.ledger:
        yield ""
        yield "Screen  " + ", ".join(
            f"{'continued' if name == 'frontier' else name} {number(best)}"
            for name, best in screen.baselines.items()
        )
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


def ruling(ruled: "Ruling") -> str:
    finding = _UNDEFINED
    if ruled.r_screen is not None:
        finding = f"R_screen = {ruled.r_screen:.3f}; the screen refuses at {ruled.threshold:.2f}."
    lines = [
        _REFUSED if ruled.verdict == "refused" else "Passed: a search may be worth its cost.",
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


def _finding(screen: "Screen") -> str:
    if screen.too_small:
        return (
            f"The budget is too small to judge: the screen needs {LEAST_QUERIES} queries to see a "
            "trend, and does not refuse on fewer. Raise budget.queries, or screen.queries."
        )
    if screen.r_screen is None or screen.interval is None:
        return _UNDEFINED
    low, high = screen.interval
    return (
        f"R_screen = {screen.r_screen:.3f} (interval {low:.2f} to {high:.2f}): the cheap tier's "
        f"share of what is reachable. The screen refuses at {screen.threshold:.2f}."
    )


def _hindsight(hindsight: "Hindsight", screen: "Screen") -> str:
    outcome = "Evolution beat neither the screen's best nor the frontier."
    if hindsight.beat_cheap:
        outcome = (
            f"Evolution beat the cheap tier by {number(hindsight.gain)}, and "
            f"{'beat' if hindsight.beat_frontier else 'did not beat'} the {screen.method} frontier."
        )
    share = hindsight.cheap_share
    had = "Nothing gained" if share is None else f"The cheap tier had {share:.1%} of the result"
    choice = "refusing" if screen.refused else "passing"
    return f"{outcome}\n{had}, so {choice} was {'right' if hindsight.verdict_right else 'wrong'}."


def _bill(bill: "Bill") -> str:
    dollars = "" if bill.dollars is None else f", ${bill.dollars:.4f}"
    return f"{bill.queries:,} queries, {bill.tokens:,} tokens, {bill.seconds:,.0f} s{dollars}"
