"""Each verdict beside its outcome, with a real model: screen, then force the search.

python benchmarks/verdicts.py FOLDER TASK SEED [key.path=value]...    one more run
python benchmarks/verdicts.py FOLDER                                  the table of all
"""

import json
import sys
from pathlib import Path

import evosearch
from evosearch.task.bundled import bundled


def row(run: Path) -> str:
    result = evosearch.Result(**json.loads((run / "result.json").read_text()), folder=run)
    screen = result.screen
    if not (screen.hindsight and screen.ledger):
        return f"| {run.name} | {result.verdict}: {result.reason} |"
    share, interval = screen.hindsight.cheap_share, screen.interval
    cells = [
        run.name,
        f"{screen.ledger.spent.queries} of {result.spent.queries}",
        *(f"{score:.5g}" for score in (screen.floor, screen.cheap, result.best.score)),
        "{:.2f} ({:.2f}-{:.2f})".format(screen.r_screen, *interval) if interval else "undefined",
        "undefined" if share is None else f"{share:.2f}",
        ("refused" if screen.refused else "passed")
        + ("" if screen.hindsight.verdict_right else ", **wrongly**"),
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if sys.argv[2:]:
        task, seed, *overrides = sys.argv[2:]
        tuned = "-tune" * any(override.startswith("tune") for override in overrides)
        out = folder / f"{task}{tuned}-{seed}"
        evosearch.search(bundled("tasks") / task, out, True, overrides=[*overrides, f"seed={seed}"])
        print(row(out))
    else:
        print(
            "| Run | Screen's queries | Floor | Cheap | Result | R_screen | Its share | Verdict |"
        )
        print("|---" * 8 + "|")
        print(*(row(result.parent) for result in sorted(folder.glob("*/result.json"))), sep="\n")
