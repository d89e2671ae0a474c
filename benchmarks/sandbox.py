"""What confinement adds to an evaluation, beside no confinement and a fresh interpreter.

All three have NumPy ready to use.

Usage: python benchmarks/sandbox.py
"""

import asyncio
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from evosearch.programs.judge import Case
from evosearch.programs.panel import Panel
from evosearch.programs.secrets import Secrets
from evosearch.runs import journal
from evosearch.task import ProgramTask

ROUNDS, IN_A_ROW = 4, 50
EVALUATOR = (
    "def evaluate(path):\n    exec(open(path).read(), names := {})\n    return names['VALUE']"
)


def panel(home: Path, confine: bool) -> Panel:
    files = {"program": home / "start.py", "evaluator": home / "evaluator.py"}
    settings = {
        "kind": "program",
        "goal": "-",
        "model": {"name": "-"},
        "sandbox": {"confine": confine},
    }
    task = ProgramTask.model_validate(settings | files)
    return Panel(task, home, Secrets(task, journal.FILE), size=1)


async def main(home: Path) -> None:
    (home / "start.py").write_text("VALUE = 0")
    (home / "evaluator.py").write_text(EVALUATOR)
    panels = {"confined": panel(home, True), "unconfined": panel(home, False)}
    times: dict[str, list[float]] = {name: [] for name in [*panels, "fresh interpreter"]}
    for judges in panels.values():
        await judges.open(None)
    for _ in range(ROUNDS):
        for name, number in itertools.product(times, range(IN_A_ROW)):
            began = time.perf_counter()
            if name in panels:
                outcome = await panels[name].evaluate(Case({"start.py": f"VALUE = {number}"}))
                assert outcome.evaluation.utility == number, outcome
            else:
                subprocess.run([sys.executable, "-c", "import numpy"], check=True)
            times[name].append(time.perf_counter() - began)
    for name, seconds in times.items():
        ratio = median(seconds) / median(times["confined"])
        print(f"{name:18} {median(seconds) * 1000:6.2f} ms  {ratio:5.2f}x")
    for judges in panels.values():
        judges.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
