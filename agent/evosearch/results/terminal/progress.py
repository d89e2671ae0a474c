"""Shows progress on standard error: a live view in a terminal, and plain lines when piped."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from evosearch.errors import shortened
from evosearch.results.progress import MILESTONES, Progress
from evosearch.results.terminal.process import printable
from evosearch.runs.history import History, Watcher
from evosearch.runs.journal import Event
from evosearch.task.units import dollars, duration, number

QUIET_SECONDS = 15  # the longest that piped output stays silent while queries are answered


@contextmanager
def progress() -> Iterator[Watcher]:
    display = _Display(
        Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    )
    logger = logging.getLogger("evosearch")
    logger.setLevel(logging.INFO)
    logger.addHandler(display)
    try:
        yield display.watch
    finally:
        logger.removeHandler(display)
        display.live.stop()


class _Display(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._now: Progress | None = None
        self._spinner = Spinner("dots")
        self._last_line = 0.0
        self._reasons: set[str] = set()
        self.live = Live(console=console, get_renderable=self._view, transient=True)

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(printable(record.getMessage()))

    def watch(self, history: History, event: Event) -> None:
        if event.kind not in MILESTONES:
            return
        now = self._now = Progress.of(history, event)
        if self._console.is_terminal:
            self.live.start(refresh=True)
        quiet = not self._console.is_terminal and event.seconds - self._last_line > QUIET_SECONDS
        if (news := self._news(history, event)) or quiet:
            self._last_line = event.seconds
            place = f"{event.seconds:5.0f}s  {now.phase} {now.queries}/{now.budget}"
            line = f"{place}  best {number(now.best)}  {news or _left(now)}"
            self._console.print(printable(line.rstrip()))

    def _view(self) -> Group:
        if not (now := self._now):
            return Group()
        bar = Table.grid(padding=(0, 1))
        bar.add_row(
            self._spinner,
            Text(printable(now.phase), "bold"),
            ProgressBar(now.budget, now.queries, width=24),
            f"{now.queries:,}/{now.budget:,} queries",
            _left(now),
        )
        spent = f"  {now.tokens:,} tokens{dollars(now.dollars)}" if now.tokens else ""
        split = (f"{name} {n / max(now.queries, 1):.0%}" for name, n in now.by_operator.items())
        return Group(
            bar,
            Text.assemble("  best ", (number(now.best), "bold"), spent),
            Text(f"  {', '.join(split)}", "dim"),
        )

    def _news(self, history: History, event: Event) -> str:
        if event.kind == "open":
            return "resumed" if history.candidates else "started"
        if event.kind == "standing":
            chosen = event.data["role"] == "best" and "test_utility" not in event.data
            return f"the winner is query {event.data['id']}; testing" if chosen else ""
        if history.verdict and event.kind == "verdict":
            r_screen = history.verdict.r_screen
            return "R_screen is undefined" if r_screen is None else f"R_screen = {r_screen:.2f}"
        candidate = history.candidates[event.data["id"]]
        if candidate is history.leader:
            return f"by {candidate.query.operator}" if candidate.id > 0 else "the start"
        error = candidate.evaluation.error
        if (
            error
            and (reason := error.partition(":")[0]) not in self._reasons
            and len(self._reasons) < 8
        ):
            self._reasons.add(reason)  # each kind of failure is shown once
            return f"query {candidate.id} failed: {shortened(error, 240)}"
        return ""


def _left(now: Progress) -> str:
    return "" if now.seconds_left is None else f"about {duration(now.seconds_left)} left"
