"""Measures how varied the live pool was, by replaying the run's candidates into a new one."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from operator import gt
from statistics import fmean
from typing import NamedTuple

from evosearch.evolution.candidate import Candidate
from evosearch.evolution.pool import Pool
from evosearch.results.stored import Run

MOMENTS = 80
MEMBERS = 8  # compared at each, spread over the pool's ranks
_WORD = re.compile(r"[\w.]+")


class Moment(NamedTuple):
    query: int
    members: int
    content: float  # the mean Jaccard distance between two members' words and numbers
    behaviour: float | None  # the share of instances on which the less fit of two wins


def moments(run: Run) -> Iterator[Moment]:
    task, history, _ = run
    pool, queries = Pool(task.pool.size), 0
    every = max(len(history.candidates) // MOMENTS, 1)
    for candidate in history.candidates.values():
        pool.add(candidate)
        queries += candidate.id > 0
        if queries % every == 0 and len(members := pool.members) > 1:
            sample = members[:: -(-len(members) // MEMBERS)]
            yield Moment(queries, len(members), _content(sample), _behaviour(sample))


def _content(members: Sequence[Candidate]) -> float:
    words = [set(_WORD.findall(str(member.genome))) for member in members]
    return fmean(len(a ^ b) / max(len(a | b), 1) for a, b in combinations(words, 2))


def _behaviour(members: Sequence[Candidate]) -> float | None:
    pairs = list(combinations((member.evaluation.behaviour[:256] for member in members), 2))
    if any(min(len(fitter), len(other)) < 2 for fitter, other in pairs):
        return None
    return fmean(fmean(list(map(gt, other, fitter, strict=False))) for fitter, other in pairs)
