"""Exemplar search beside random search on vLLM: in a tenth of its time, and in all of it.

Usage: python benchmarks/exemplars.py LABELLED.csv GOAL MODEL VLLM_URL FOLDER SEED...

Each result is kept in FOLDER, and is not run again. The server is idle while evo runs. It scores
every winner, evo's from its exported prompt, on rows that no method has seen.
"""

import json
import shutil
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from random_search import ITEMS, Vllm, random_search

import evosearch
from evosearch.exemplars.data import load_splits
from evosearch.exemplars.prompt import FewShot
from evosearch.task import ExemplarTask

IMPORTS = [
    "evosearch.models.embedded",
    "evosearch.exemplars.problem",
    "transformers.models.llama.modeling_llama",
]
TEST_ITEMS = 1000
UNSEEN_FROM = 336  # the item after the last that any method can use
QUICK = ["data.search=32", "data.validation=32", "screen.queries=6", "arms=model-free"]
# Each method's share of the peer's time, and its settings. The screen is the default task's.
METHODS = {"tenth": (0.1, QUICK), "same": (1.0, ["screen.queries=56"])}


class Contest:
    def __init__(self, data: str, goal: str, model: str, url: str, seed: int) -> None:
        self._settings = [
            f"data.path={data}",
            f"goal={goal}",
            f"model.name={model}",
            f"seed={seed}",
        ]
        rows = len(pd.read_csv(data))
        sizes = {"search": ITEMS, "validation": UNSEEN_FROM - ITEMS}
        sizes["test"] = min(TEST_ITEMS, rows - 64 - UNSEEN_FROM)
        self._task = ExemplarTask(
            kind="exemplars",
            goal=goal,
            data={"path": data, **sizes},
            model={"name": model},
            seed=seed,
        )
        self._splits = load_splits(self._task)
        assert len(self._splits.search) == ITEMS, "the file has too few distinct rows"
        self._prompt = FewShot(self._task, self._splits)
        self._server = Vllm(url, model, self._splits.labels)

    def peer(self) -> dict[str, Any]:
        task, items = self._task, self._splits.search
        truth = [self._splits.labels.index(item.label) for item in items]

        def prompts(exemplars: list[int]) -> list[str]:
            return [self._prompt.render(exemplars, item.text) for item in items]

        best = random_search(self._server, prompts, truth, task.candidates, task.shots, task.seed)
        return self.peer_result(best, self._server.seconds)

    def peer_result(self, best: list[int], seconds: float) -> dict[str, Any]:
        prefix, suffix = self._prompt.render(best, "\0").split("\0")
        return {"seconds": seconds, "right": self._right(prefix, suffix)}

    def evo(self, seconds: float, settings: list[str], folder: Path) -> dict[str, Any]:
        """The whole run is timed, from reading the data and loading the model."""
        shutil.rmtree(folder, ignore_errors=True)
        budget = [f"budget.seconds={seconds}", "budget.queries=10000", "data.test=1"]
        task = Path(__file__).parents[1] / "tasks" / "ag_news"
        time.sleep(3)  # vLLM spins for 2 s after its last request
        began = time.perf_counter()
        result = evosearch.search(task, folder, True, overrides=self._settings + budget + settings)
        seconds = time.perf_counter() - began
        best = json.loads((folder / "best.json").read_text("utf-8"))
        return {
            "seconds": seconds,
            "right": self._right(best["prefix"], best["suffix"]),
            "sets": result.spent.evaluations,
            "items a set": result.spent.item_scores / result.spent.evaluations,
            "arms": {name: arm.model_dump() for name, arm in result.arms.items()},
        }

    def _right(self, prefix: str, suffix: str) -> list[bool]:
        items, labels = self._splits.test, self._splits.labels
        log_probs = self._server.log_probs([prefix + item.text + suffix for item in items])
        return [
            labels[at] == item.label for at, item in zip(log_probs.argmax(1), items, strict=True)
        ]


def kept(path: Path, work: Any) -> dict[str, Any]:
    if not path.exists():
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())


def main(data: str, goal: str, model: str, url: str, folder: str, *seeds: str) -> None:
    for module in IMPORTS:  # not timed, as the start of the server is not
        import_module(module)
    Path(folder).mkdir(parents=True, exist_ok=True)
    leads: dict[str, list[Any]] = {name: [] for name in METHODS}
    for seed in map(int, seeds):
        contest = Contest(data, goal, model, url, seed)
        peer = kept(Path(folder, f"peer-{seed}.json"), contest.peer)
        print(f"seed {seed}  peer   {np.mean(peer['right']):.3f} in {peer['seconds']:5.1f} s")
        for name, (share, settings) in METHODS.items():
            run = Path(folder, f"{name}-{seed}")
            work = partial(contest.evo, share * peer["seconds"], settings, run)
            ours = kept(run.with_suffix(".json"), work)
            leads[name].append(np.array(ours["right"], float) - peer["right"])
            print(
                f"seed {seed}  {name:6} {np.mean(ours['right']):.3f} in {ours['seconds']:5.1f} s, "
                f"{ours['sets']} sets, {ours['items a set']:.1f} items a set",
                flush=True,
            )
    for name, differences in leads.items():
        by_seed = ", ".join(f"{100 * lead.mean():+.1f}" for lead in differences)
        print(f"{name}: {100 * np.mean(differences):+.1f} points over the peer ({by_seed})")


if __name__ == "__main__":
    main(*sys.argv[1:])
