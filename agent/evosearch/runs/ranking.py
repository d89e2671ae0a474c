"""The end of a run: picks the winner, and only then scores it and its rivals on the test split."""

from evosearch.evolution.candidate import Candidate
from evosearch.evolution.selection import Selection
from evosearch.plugins.base import Plugin, Test
from evosearch.runs.history import History


async def rank(plugin: Plugin, selection: Selection, history: History) -> None:
    if not (candidates := list(history.candidates.values())):
        return
    verdict = history.verdict
    incumbent = history.candidates[verdict.champion] if verdict else None
    validated = [c for c in candidates if verdict and c.id in (verdict.champion, verdict.leader)]
    best, utility = await selection.winner(candidates, *validated)
    controls = plugin.control_candidates(candidates, incumbent)
    for role, control in controls.items():  # so that a resume knows they are owed
        history.record("standing", role=role, id=control.id, utility=None)
    await _stand(plugin, history, "best", best, utility)
    if start := history.start:
        await _stand(plugin, history, "start", start, await plugin.validate_candidate(start))
    for role, control in controls.items():
        await _stand(plugin, history, role, control, None)


async def _stand(
    plugin: Plugin, history: History, role: str, candidate: Candidate, utility: float | None
) -> None:
    failed = candidate.evaluation.error
    standing = {"role": role, "id": candidate.id, "utility": None if failed else utility}
    earlier = history.standings.values()
    if same := [s for s in earlier if s["id"] == candidate.id and "findings" in s]:
        test = Test(same[0]["test_utility"], same[0].get("test_error"), same[0]["findings"])
    else:
        history.record("standing", **standing)
        test = Test() if failed else await plugin.test_candidate(candidate)
    tested = {"test_utility": test.utility, "test_error": test.error, "findings": test.findings}
    history.record("standing", **standing, **tested)
