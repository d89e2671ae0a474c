"""Progress on standard error: a live bar in a terminal, and plain lines when piped."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

from evosearch.runs.history import History, Watcher
from evosearch.runs.journal import Event
from evosearch.terminal.text import number, printable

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
        display.bar.live.stop()


class _Display(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self.bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[status]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
        )
        self._row = self.bar.add_task("", status="")
        self._console = console
        self._last_line = 0.0
        self._reasons: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(printable(record.getMessage()))

    def watch(self, history: History, event: Event) -> None:
        if event.kind not in ("open", "candidate", "verdict", "standing"):
            return
        task, leader = history.opening["task"], history.leader
        sign = -1 if task.get("direction") == "minimize" else 1
        phase = history.opening.get("policy") or ("search" if history.verdict else "screen")
        done, total = history.count - len(history.pending), task["budget"]["queries"]
        status = f"best {number(sign * leader.utility + 0.0 if leader else None)}"
        self.bar.update(self._row, description=phase, completed=done, total=total, status=status)
        if self._console.is_terminal:
            self.bar.start()
        quiet = not self._console.is_terminal and event.seconds - self._last_line > QUIET_SECONDS
        if (news := self._news(history, event)) or quiet:
            self._last_line = event.seconds
            line = f"{event.seconds:5.0f}s  {phase} {done}/{total}  {status}  {news}"
            self._console.print(printable(line.rstrip()))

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
            return f"query {candidate.id} failed: {error[:240]}"
        return ""
