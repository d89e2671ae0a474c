"""OpenEvolve 0.4.0 on a bundled task, with the task's own text and evaluator.

Usage: python benchmarks/openevolve_peer.py TASK MODEL URL QUERIES SEED FOLDER

It needs an environment that has `openevolve`, and runs candidates unconfined, as OpenEvolve does.
This file is also the evaluator that OpenEvolve loads. The winner is FOLDER/best.py.
"""

import asyncio
import json
import multiprocessing
import os
import runpy
import signal
import sys
from functools import cache
from pathlib import Path
from statistics import fmean
from types import ModuleType, SimpleNamespace
from typing import Any

import yaml
from openevolve import OpenEvolve
from openevolve.config import Config
from openevolve.evaluation_result import EvaluationResult

WORKERS = 16  # evo's concurrency
IMPORTS = "import math\nimport numpy as np\n"  # a rewrite often leaves them out
# With the stock prompt a small model rambles, and half of its replies hold no valid program.
TEMPLATES = {
    "full_rewrite_user": (
        "{evolution_history}\n{artifacts}\nCurrent version (fitness {fitness_score}):\n"
        "```python\n{current_program}\n```\nWrite an improved version with a new formula in its "
        "return statement, in this form, and nothing else:\n```python\nFORM\n```"
    ),
    "evolution_history": "{top_programs}",
    "top_program": "A good version (fitness {score}):\n```python\n{program_snippet}\n```",
}


@cache
def _evaluator() -> SimpleNamespace:
    sys.path.insert(0, task := os.environ["PEER_TASK"])
    return SimpleNamespace(**runpy.run_path(f"{task}/evaluator.py"))


def _scores(path: str) -> list[float]:
    evaluator, program, scores = _evaluator(), ModuleType("program"), []
    exec(IMPORTS + Path(path).read_text(), vars(program))
    for instance in evaluator.instances("train"):
        output = evaluator.run(program, instance)
        if callable(output):
            output = [output(item) for item in instance["stream"]]
        scores.append(evaluator.score(instance, output))
    return scores


def evaluate(path: str) -> EvaluationResult:
    """OpenEvolve maximises and gives a failure 0, so fitness is the start's score over this one."""
    _evaluator()
    scores, error = [], ""
    # OpenEvolve cannot end an endless loop, and would take the child's SIGTERM for its own.
    fork = multiprocessing.get_context("fork")
    with fork.Pool(1, signal.signal, [signal.SIGTERM, signal.SIG_DFL]) as child:
        try:
            scores = child.apply_async(_scores, [path]).get(10)
        except Exception as failure:
            error = repr(failure)
    with Path(os.environ["PEER_LOG"]).open("a") as log:
        log.write(json.dumps(scores) + "\n")
    if error:
        return EvaluationResult({"combined_score": 0.0}, {"error": error})
    return EvaluationResult({"combined_score": float(os.environ["PEER_START"]) / fmean(scores)})


def main(task: str, model: str, url: str, queries: str, seed: str, out: str) -> None:
    folder, start = Path(out).absolute(), f"{task}/start.py"
    (folder / "templates").mkdir(parents=True)
    stated = yaml.safe_load(Path(task, "task.yaml").read_text())
    opening = stated["opening"].rstrip()  # what evo begins its replies with
    form = opening + ("<new terms>]" if opening.endswith("[") else " <new formula>")
    for name, text in TEMPLATES.items():
        (folder / "templates" / f"{name}.txt").write_text(text.replace("FORM", form))
    os.environ |= {"PEER_TASK": task, "PEER_LOG": str(folder / "scores.jsonl")}
    os.environ["PEER_START"] = str(fmean(_scores(start)))
    settings: dict[str, Any] = {
        "random_seed": None,  # it would go on every request, and make all replies alike
        "language": "python",
        "diff_based_evolution": False,
        "checkpoint_interval": 10_000,
        "llm": {
            "api_base": url,
            "api_key": "none",
            "models": [{"name": model}],
            "temperature": 1.0,
            "max_tokens": 96,
            "timeout": 600,
        },
        "prompt": {
            "system_message": stated["goal"],
            "template_dir": str(folder / "templates"),
            "num_top_programs": 2,
            "num_diverse_programs": 0,
        },
        "database": {
            "population_size": 50,
            "archive_size": 20,
            "num_islands": 3,
            "migration_interval": 10,
            "random_seed": int(seed),
        },
        "evaluator": {"parallel_evaluations": WORKERS, "cascade_evaluation": False},
    }
    peer = OpenEvolve(start, __file__, Config.from_dict(settings), str(folder))
    best = asyncio.run(peer.run(int(queries)))
    (folder / "best.py").write_text(IMPORTS + best.code)


if __name__ == "__main__":
    main(*sys.argv[1:])
