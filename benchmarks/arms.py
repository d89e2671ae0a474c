"""What each arm earned in stored runs, and what dropping candidates early cost.

Usage: python benchmarks/arms.py RUN...

Each dropped candidate is scored in full, to see whether it would have been a new best.
"""

import json
import sys
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from scoring import scores

from evosearch.runs.history import History
from evosearch.runs.journal import Journal


def missed_bests(run: Path) -> int:
    with closing(Journal(run)) as journal:
        history = History(journal)
    best, dropped = -float("inf"), []
    for candidate in history.candidates.values():
        if candidate.viable:
            best = max(best, candidate.utility)
        elif candidate.evaluation.partial and not candidate.duplicate:
            dropped.append((candidate.genome, best))
    task = Path(history.opening["origin"]).parent
    sign = -1 if history.opening["task"]["direction"] == "minimize" else 1
    in_full = scores(task, [genome for genome, _ in dropped], held_out=False)
    return sum(sign * score > best for score, (_, best) in zip(in_full, dropped, strict=True))


def main(*runs: str) -> None:
    arms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    spent: Counter[str] = Counter()
    for run in map(Path, runs):
        result = json.loads((run / "result.json").read_text())
        for name, arm in result["arms"].items():
            counted = ("queries", "improvements", "duplicates", "failures", "tokens")
            arms[name].update({key: arm[key] for key in counted})
        counted = ("queries", "evaluations", "duplicates", "twins", "failures", "dropped")
        spent.update({key: result["spent"][key] for key in counted})
        spent["dropped, and would have led"] += missed_bests(run)
    for name, counts in [*arms.items(), ("all, with the screen", spent)]:
        print(f"{name}: {dict(counts)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
