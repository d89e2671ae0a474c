"""Seeded property tests of the pool, the allocators, the budget and the policies."""

import asyncio
from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest

from evosearch.evolution.allocator import Adaptive, FixedSplit
from evosearch.evolution.budget import Budget, Cost, Exhausted
from evosearch.evolution.candidate import FAILED, Candidate, Evaluation, Family, Query
from evosearch.evolution.policies import Construction, Refinement
from evosearch.evolution.pool import Pool

OPERATORS = [SimpleNamespace(name=family.value, arity=n) for n, family in enumerate(Family)]


def candidate(number, *behaviour, partial=False):
    utility = sum(behaviour) if behaviour else FAILED
    evaluation = Evaluation(utility, behaviour, partial=partial)
    return Candidate(Query(number, "test", "test"), number, evaluation, str(number))


@pytest.mark.parametrize("seed", range(30))
def test_the_pool_is_bounded_distinct_and_keeps_the_best(seed):
    rng = Random(seed)
    pool, best = Pool(rng.randint(1, 12)), FAILED
    for number in range(100):
        child = candidate(number, *(rng.randint(-3, 3) for _ in range(rng.choice([0, 3, 3, 5]))))
        pool.add(child)
        best = max(best, child.utility)
        behaviours = [member.evaluation.behaviour for member in pool.members]
        assert len(set(behaviours)) == len(behaviours) <= pool.size
        assert () not in behaviours
        if pool.members:
            assert pool.members[0].utility == best
            parents = {parent.id for parent in pool.select(min(2, len(pool)), rng)}
            assert parents <= {member.id for member in pool.members}
            assert len(parents) == min(2, len(pool.members))


def test_the_pool_keeps_a_specialist_over_a_fitter_lookalike():
    pool = Pool(3)
    for number, behaviour in enumerate([(9, 1), (8.9, 0.9), (8.8, 0.8), (0, 5)]):
        pool.add(candidate(number, *behaviour))
    assert [member.id for member in pool.members] == [0, 1, 3]


def test_a_mate_wins_where_the_first_parent_loses():
    pool = Pool(4)
    for number, behaviour in enumerate([(9, 1), (8.9, 0.9), (0, 5)]):
        pool.add(candidate(number, *behaviour))
    mates = Counter(pool.complement(pool.members[0], Random(n)).id for n in range(100))
    assert mates[2] > 80


def test_a_failure_holds_a_place_until_its_one_repair():
    def failure(number, *parents):
        return Candidate(Query(number, "test", "test", parents), "code", Evaluation(error="no"))

    pool = Pool(3, lambda child: bool(child.evaluation.error))
    for number in range(3):
        pool.add(candidate(number, number))
    pool.add(failure(3))
    assert (pool.members[0].id, pool.retained.id, len(pool)) == (2, 3, 3)
    pool.add(failure(4, 3))
    assert pool.retained is None


def allocate(allocator, gain, cost=lambda name: 1):
    rng, asked = Random(0), Counter()
    for turn in range(400):
        name = allocator.choose(OPERATORS, asked, rng).name
        asked[Family(name)] += 1
        allocator.credit(name, rng.random() < gain(name, turn), cost(name))
    return asked


@pytest.mark.parametrize("paying", Family)
def test_adaptive_follows_the_gain_and_starves_no_one(paying):
    asked = allocate(Adaptive(0.1), lambda name, turn: 0.3 * (name == paying))
    assert asked[paying] > 300
    assert min(asked.values()) >= 39


def test_adaptive_prefers_the_cheaper_of_equal_gains():
    asked = allocate(Adaptive(0.1), lambda *_: 0.3, lambda name: 100 if name == "mutation" else 500)
    assert asked[Family.MUTATION] > 280


def test_adaptive_notices_a_change():
    asked = allocate(Adaptive(0.1), lambda name, turn: 0.5 * (name == list(Family)[turn > 100]))
    assert asked[Family.MUTATION] > 200


def test_a_fixed_split_ignores_gain():
    split = FixedSplit({Family.GENERATION: 1, Family.MUTATION: 3})
    asked = allocate(split, lambda name, turn: name == "generation")
    assert asked == {Family.GENERATION: 100, Family.MUTATION: 300}


@pytest.mark.parametrize("seed", range(30))
def test_no_cap_is_passed_at_any_concurrency(seed):
    rng = Random(seed)
    cap = Cost(rng.randint(200, 5000), rng.uniform(0.1, 5), float("inf"))
    budget, unit, spent = Budget(1, cap), Cost(1, 0.002), [Cost()]

    async def spend():
        while True:
            fixed = Cost(rng.randint(1, 80), 0.01)
            room = await budget.reserve(fixed, unit, 10, 100)
            assert 10 <= room <= 100
            for _ in range(rng.randint(0, 5)):
                await asyncio.sleep(0)
            actual = fixed.plus(unit, rng.choice([room, rng.randint(0, room)]))
            spent[0] = spent[0].plus(actual)
            budget.settle(fixed.plus(unit, room), actual)

    async def crowd():
        spenders = (spend() for _ in range(rng.randint(1, 32)))
        return await asyncio.gather(*spenders, return_exceptions=True)

    assert all(isinstance(ending, Exhausted) for ending in asyncio.run(crowd()))
    left = cap.plus(spent[0], -1)
    assert left.tokens >= 0
    assert left.dollars >= -1e-12
    assert left.tokens < 90 or left.dollars < 0.03


def parent_of(policy):
    return policy.ask([], Random(0)).parents[0].id


def test_greedy_climbs_and_restarts_when_it_stalls():
    greedy = Refinement("greedy", OPERATORS[1:2], [candidate(1, 5), candidate(2, 4)], 1, 1)
    greedy.tell(candidate(3, 6))
    assert greedy.ask([Query(4, "greedy", "mutation")], Random(0)) is None
    for number in range(Refinement.PATIENCE):
        assert parent_of(greedy) == 3
        greedy.tell(candidate(10 + number, 0))
    assert parent_of(greedy) == 2


def test_construction_grows_the_best_addition_and_then_starts_over():
    greedy = Construction("greedy", OPERATORS[1], candidate(0, 9, partial=True), 1, 2)
    greedy.tell(candidate(1, 1, partial=True))
    greedy.tell(candidate(2, 2, partial=True))
    assert parent_of(greedy) == 2
    greedy.tell(candidate(3, 3))
    greedy.tell(candidate(4, 4))
    assert parent_of(greedy) == 0
