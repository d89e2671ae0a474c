"""Builds a run's state by applying its journal's events in order, live and on a resume alike."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, Literal

from evosearch.evolution.budget import NOTHING, Cost
from evosearch.evolution.candidate import FAILED, START, Candidate, Evaluation, Family, Query
from evosearch.evolution.memo import TUNING_EVALUATIONS, Memo
from evosearch.runs.journal import Event, Journal
from evosearch.screen.gate import Verdict

Outcome = Literal["searched", "refused", "stopped", "passed", "unfinished"]
Watcher = Callable[["History", Event], None]

_QUERY, _EVALUATION = ([field.name for field in fields(kind)] for kind in (Query, Evaluation))


class History:
    def __init__(self, journal: Journal) -> None:
        self.watcher: Watcher | None = None
        self.opening: dict[str, Any] = {}  # the task and the flags, as last given
        self.openings: list[dict[str, Any]] = []  # at each start, from the registration on
        self.registration: dict[str, Any] = {}
        self.candidates: dict[int, Candidate] = {}
        self.pending: dict[int, Query] = {}
        self.count = 0  # of the queries asked
        self.families: Counter[Family] = Counter()  # of the queries answered and scored
        self.phase_began = 0, NOTHING  # those queries and the cost, at the latest start or verdict
        self.start: Candidate | None = None  # the best of the starts
        self.leader: Candidate | None = None
        self.tokens: Counter[int] = Counter()  # by query
        self.answers: dict[str, dict[str, Any]] = {}
        self.memo = Memo(lambda key, value: self.record("memo", key=key, value=value))
        self.usage: Counter[str] = Counter()
        self.dollars: float | None = None
        self.verdict: Verdict | None = None
        # Its queries, all that it cost, and the part of that which more queries would repeat.
        self.screen_cost = 0, NOTHING, NOTHING
        self.standings: dict[str, dict[str, Any]] = {}  # final scores, by role
        self.ending: dict[str, Any] = {}
        self._unanswered: dict[str, Cost] = {}
        self._lost = NOTHING
        self._validation_tokens = 0
        self._registered_at = 0.0
        self._journal = journal
        self._earlier_seconds = 0.0
        for event in journal.read():
            self._apply(event)
            self._earlier_seconds = event.seconds
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        running = 0 if self._journal.read_only else time.monotonic() - self._began
        return self._earlier_seconds + running

    @property
    def unconfirmed(self) -> Cost:
        """The most that requests which were sent and never answered can have cost."""
        total = self._lost
        for reserved in self._unanswered.values():
            total = total.plus(reserved)
        return total

    @property
    def committed(self) -> Cost:
        tokens = self.usage["prompt_tokens"] + self.usage["completion_tokens"]
        return Cost(tokens, self.dollars or 0).plus(self.unconfirmed)

    @property
    def ranked(self) -> bool:
        """Whether the final scores are in, and no candidate has come since."""
        roles = {"best", *self.standings, *(["start"] if self.start else ())}
        return all("test_utility" in self.standings.get(role, ()) for role in roles)

    @property
    def winner(self) -> Candidate | None:
        ranked = self.standings.get("best")
        best = self.candidates[ranked["id"]] if ranked else self.leader or self.start
        return None if best is None or best.evaluation.error else best

    @property
    def queries(self) -> list[Query]:
        """Those that are spent: evaluated, or at least answered."""
        answered = [q for q in self.pending.values() if q.key in self.answers]
        return [c.query for c in self.candidates.values() if c.id > 0] + answered

    def exchanges(self) -> dict[str, tuple[str, str]]:
        """Each query's prompt and reply, by its key. They are too bulky to keep all the time."""
        answers = (event.data for event in self._journal.read("answer"))
        return {a["key"]: (a["prompt"], a["text"]) for a in answers if "prompt" in a}

    def record(self, kind: str, **data: Any) -> None:
        event = Event(self.seconds, kind, data)
        self._journal.append(event)
        self._apply(event)
        if self.watcher:
            self.watcher(self, event)

    def asked(self, query: Query) -> None:
        self.record("query", **{name: getattr(query, name) for name in _QUERY})

    def told(self, candidate: Candidate) -> None:
        evaluation = {name: getattr(candidate.evaluation, name) for name in _EVALUATION}
        self.record(
            "candidate",
            id=candidate.id,
            genome=candidate.genome,
            identity=candidate.identity,
            duplicate=candidate.duplicate,
            cost=candidate.cost,
            **evaluation | {"utility": candidate.utility if candidate.utility > FAILED else None},
        )

    def _apply(self, event: Event) -> None:
        data = event.data
        match event.kind:
            case "task" | "open":
                self.opening, self.ending = data, {}
                self.openings += [data] * (event.kind == "open")
                self._begin_phase(event.seconds)
            case "registration":
                self.registration, self._registered_at = data, event.seconds
            case "query":
                self.count += 1
                self.pending[data["id"]] = Query(
                    data["id"],
                    data["policy"],
                    data["operator"],
                    tuple(data["parents"]),
                    data["seed"],
                )
            case "sent":
                if lost := self._unanswered.get(data["key"]):
                    self._lost = self._lost.plus(lost)
                self._unanswered[data["key"]] = Cost(data["tokens"], data["dollars"])
            case "released":
                self._unanswered.pop(data["key"], None)
            case "memo":
                self.memo.data[data["key"]] = data["value"]
            case "charge":
                self._add_charge(data)
            case "candidate":
                self._add_candidate(data)
            case "trials":  # the first release had these two where later ones use the memo
                self.memo.data[TUNING_EVALUATIONS] = (
                    self.memo.get(TUNING_EVALUATIONS, 0) + data["count"]
                )
            case "answer" if "decision" in data:
                self.memo.data[data["key"]] = data["decision"]
            case "answer":
                self._add_answer(data)
            case "verdict":
                self._add_verdict(data, event.seconds)
            case "standing":
                self.standings[data["role"]] = data
            case "end":
                self.ending = data

    def _begin_phase(self, seconds: float) -> None:
        self.phase_began = self.families.total(), self.committed._replace(seconds=seconds)

    def _add_verdict(self, data: dict[str, Any], seconds: float) -> None:
        self.verdict = Verdict(**data)
        self._begin_phase(seconds)
        _, spent = self.phase_began
        once = self._validation_tokens / (spent.tokens or 1)
        recurring = NOTHING.plus(spent._replace(seconds=seconds - self._registered_at), 1 - once)
        self.screen_cost = self.count, spent, recurring

    def _add_charge(self, data: dict[str, Any]) -> None:
        self._unanswered.pop(data["key"], None)
        self.usage["prompt_tokens"] += data["prompt_tokens"]
        self.usage["completion_tokens"] += data["completion_tokens"]
        if data["dollars"] is not None:
            self.dollars = (self.dollars or 0) + data["dollars"]

    def _add_answer(self, data: dict[str, Any]) -> None:
        self._add_charge(data)
        self.answers[data["key"]] = data
        if data.get("purpose") == "validation":
            self._validation_tokens += data["prompt_tokens"] + data["completion_tokens"]
        if data.get("purpose") == "race":
            self.usage["item_scores"] += len(data["log_probs"]) if "log_probs" in data else 1

    def _add_candidate(self, data: dict[str, Any]) -> None:
        retried = self.candidates.get(data["id"])
        query = retried.query if retried else self.pending.pop(data["id"], None)
        query = query or replace(START, id=data["id"])
        if answer := self.answers.pop(query.key, None):  # only the journal needs it now
            self.tokens[query.id] = answer["prompt_tokens"] + answer["completion_tokens"]
        stored = {name: data[name] for name in _EVALUATION if data.get(name) is not None}
        stored |= {name: tuple(stored.get(name, ())) for name in ("behaviour", "ties")}
        evaluation = Evaluation(**stored)
        candidate = self.candidates[query.id] = Candidate(
            query, data["genome"], evaluation, data["identity"], data["duplicate"], data["cost"]
        )
        if candidate.beats(self.leader):
            self.leader = candidate
        if query.id <= START.id:
            self.start = max(self.start or candidate, candidate, key=lambda start: start.merit)
        elif not retried:
            self.families[query.family] += 1
        self.standings.pop("best", None)
