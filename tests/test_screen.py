import asyncio
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from random import Random

import numpy as np
import pytest

from evosearch.programs.baselines import ProgramBaselines
from evosearch.runs.history import History
from evosearch.runs.journal import Journal
from evosearch.screen.frontier import headroom
from evosearch.screen.gate import Verdict, recovery
from evosearch.screen.tier import Plan, run_screen
from evosearch.search.budget import Budget
from evosearch.search.candidate import Evaluation
from evosearch.search.loop import Loop
from evosearch.search.operator import Proposal


def test_recovery_is_a_ratio_of_gains():
    assert recovery(0, 0.762, 0.785) == pytest.approx(0.97, abs=0.001)
    assert recovery(-10, -9, -6) == 0.25
    assert recovery(0, 0.324, 0.302) == 1
    assert recovery(1, 1, 1) is None


@pytest.mark.parametrize(("cheap", "refused"), [(9, True), (8.99, False)])
def test_the_threshold_itself_refuses(cheap, refused):
    verdict = Verdict(0, cheap, 10, (9.5, 12), threshold=0.9, champion=1, baselines={})
    assert verdict.refused is refused
    assert verdict.interval == pytest.approx((cheap / 12, cheap / 9.5))


def test_a_plateau_has_no_headroom():
    assert headroom([1, 3, 5, 5, 5, 5], [[5] * 8], 1000, seed=0)[0] == 0


def test_the_projection_of_sampling_is_about_right_for_normal_draws():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(60, 1000))
    projected = [row[:30].max() + headroom(list(row[:30]), [], 1000, seed=0)[0] for row in draws]
    assert np.mean(projected) == pytest.approx(draws.max(axis=1).mean(), abs=0.25)


def test_a_steady_climb_goes_on_and_a_lucky_step_does_not():
    steady, low, high = headroom([10] * 7, [[10 + n / 10 for n in range(8)]] * 2, 200, seed=0)
    lucky, _, _ = headroom([10] * 7, [[10] * 7 + [10.7], [10] * 8], 200, seed=0)
    assert 12 < steady < 19.3
    assert low <= steady + 1e-9 and steady <= high + 1e-9
    assert lucky < steady / 4


@dataclass
class Draw:
    name: str
    arity: int
    step: Callable

    async def propose(self, query, parents):
        return Proposal(self.step(Random(query.seed), *(parent.genome for parent in parents)))


class Numbers:
    """A third kind of candidate, which the loop and the screen take as they are."""

    starts, finalists, noise, lanes, identity = (0.0,), 1, 0, 8, repr

    def __init__(self, generate, mutate):
        self.repertoire = [Draw("generation", 0, generate), Draw("mutation", 1, mutate)]
        self.baselines = ProgramBaselines(self.repertoire[0], self.repertoire[1:], None, 16)

    def tell(self, candidate):
        """Numbers need no memory."""

    async def evaluate(self, genome):
        return Evaluation(genome, (genome,))

    async def validate(self, candidate):
        return candidate.utility


def refusals(folder, generate, mutate, seeds=40):
    count = 0
    for seed in range(seeds):
        (folder / str(seed)).mkdir()
        with closing(Journal(folder / str(seed))) as journal:
            loop = Loop(Numbers(generate, mutate), Budget(200), History(journal), 4, seed)
            count += asyncio.run(run_screen(loop, Plan(20, 200, 0.9, 0, None))).refused
    return count / seeds


def noisy(rng, *parents):
    return rng.gauss(10, 0.1)


@pytest.mark.parametrize(
    ("generate", "mutate"),
    [
        (noisy, noisy),
        (noisy, lambda rng, x: x - rng.random()),
        (lambda rng: rng.choice([3, 7, 10, 10]), lambda rng, x: rng.choice([3, 7, 10])),
        (lambda rng: rng.uniform(9, 10), lambda rng, x: min(10, x + rng.random())),
    ],
    ids=["noise", "harmful mutation", "plateau", "ceiling"],
)
def test_simulated_landscapes_where_iteration_is_useless_are_refused(tmp_path, generate, mutate):
    assert refusals(tmp_path, generate, mutate) >= 0.8


@pytest.mark.parametrize(
    ("generate", "mutate"),
    [
        (noisy, lambda rng, x: x + rng.gauss(0, 0.3)),
        (noisy, lambda rng, x: x + 0.03),
        (noisy, lambda rng, x: x + (rng.random() < 0.3) - rng.random() / 100),
        (lambda rng: rng.expovariate(1), lambda rng, x: rng.expovariate(1)),
    ],
    ids=["random walk", "slow climb", "jumps", "heavy tail"],
)
def test_simulated_landscapes_where_more_queries_pay_are_searched(tmp_path, generate, mutate):
    assert refusals(tmp_path, generate, mutate) <= 0.2
