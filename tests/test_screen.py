import numpy as np
import pytest

from evosearch.screen.frontier import headroom
from evosearch.screen.gate import Verdict, recovery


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
