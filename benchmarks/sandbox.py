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

from evosearch.execution.evaluator_process import Case
from evosearch.execution.local_executor import LocalExecutor
from evosearch.execution.secrets import Secrets
from evosearch.programs.scoring import setup_of
from evosearch.task import ProgramTask

ROUNDS, IN_A_ROW = 4, 50
EVALUATOR = (
    "def evaluate(path):\n    exec(open(path).read(), names := {})\n    return names['VALUE']"
)


def executor_in(home: Path, confine: bool) -> LocalExecutor:
    files = {"program": home / "start.py", "evaluator": home / "evaluator.py"}
    settings = {
        "kind": "program",
        "goal": "-",
        "model": {"name": "-"},
        "sandbox": {"confine": confine},
    }
    task = ProgramTask.model_validate(settings | files)
    setup = setup_of(task, home)
    return LocalExecutor(setup, Secrets(setup, set()), size=1)


async def main(home: Path) -> None:
    (home / "start.py").write_text("VALUE = 0")
    (home / "evaluator.py").write_text(EVALUATOR)
    executors = {"confined": executor_in(home, True), "unconfined": executor_in(home, False)}
    times: dict[str, list[float]] = {name: [] for name in [*executors, "fresh interpreter"]}
    for executor in executors.values():
        await executor.open(None)
    for _ in range(ROUNDS):
        for name, number in itertools.product(times, range(IN_A_ROW)):
            began = time.perf_counter()
            if name in executors:
                outcome = await executors[name].evaluate(Case({"start.py": f"VALUE = {number}"}))
                assert outcome.evaluation.utility == number, outcome
            else:
                subprocess.run([sys.executable, "-c", "import numpy"], check=True)
            times[name].append(time.perf_counter() - began)
    for name, seconds in times.items():
        ratio = median(seconds) / median(times["confined"])
        print(f"{name:18} {median(seconds) * 1000:6.2f} ms  {ratio:5.2f}x")
    for executor in executors.values():
        executor.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
