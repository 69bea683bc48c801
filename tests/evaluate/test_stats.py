import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats
from scipy.stats import nct

from skillos.evaluate import stats
from tests.evaluate.world import script


def test_equal_methods_are_seldom_told_apart_and_a_detectable_gain_is_found_four_times_in_five():
    found = script("bench_statistics")["simulate"](trials=500, streams=3, tasks=140)
    assert found["false_claims"] <= 0.07
    assert found["power"] == pytest.approx(0.8, abs=0.075)  # three standard errors of 500 trials
    assert found["false_claims_if_tasks_were_independent"] > 0.15  # so the simulation can tell good from bad


def test_the_interval_over_streams_is_the_paired_t_interval():
    values = np.random.default_rng(0).integers(-1, 2, size=(4, 30))
    ours = stats.over_streams(values.ravel().tolist(), np.repeat(range(4), 30).tolist())
    theirs = scipy_stats.ttest_1samp(values.mean(axis=1), 0)
    assert ours.p == pytest.approx(theirs.pvalue)
    assert ours.mean + ours.margin() == pytest.approx(theirs.confidence_interval().high)


def test_streams_that_tie_by_chance_prove_nothing():
    assert stats.over_streams([1, 0, 0, 0] * 3, np.repeat(range(3), 4).tolist()).p > 0.1
    assert stats.over_streams([0] * 12, np.repeat(range(3), 4).tolist()).margin() > 0.2


def test_the_bootstrap_draws_tasks_and_not_their_repeats():
    values = np.random.default_rng(0).integers(-1, 2, size=100).tolist()
    once, thrice = stats.over_tasks(values, range(100)), stats.over_tasks(values * 3, [*range(100)] * 3)
    assert once.error == pytest.approx(scipy_stats.sem(values), rel=0.05)
    assert thrice.error == pytest.approx(once.error)
    assert stats.over_tasks([1], ["only"]).p == 1


def test_the_detectable_gain_is_the_textbook_one_given_many_streams():
    assert stats.Estimate(0, 0.01, 10_000).detectable() == pytest.approx(0.028, abs=1e-4)


def test_holm():
    assert [p for p, _ in stats.holm([0.01, 0.04, 0.03, 0.005])] == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(1e-6, 0.1), min_size=1, max_size=8))
def test_an_interval_excludes_zero_exactly_when_its_corrected_p_is_small(ps):
    for p, (corrected, level) in zip(ps, stats.holm(ps), strict=True):
        assert (corrected < stats.ALPHA) == (p < level) or p == pytest.approx(level)


def test_the_macro_average_is_welchs():
    a, b = np.array([0.1, 0.3, 0.2]), np.array([0.5, 0.0, 0.1, 0.4])
    both = stats.macro([stats.over_streams(x.tolist(), range(len(x))) for x in (a, b)])
    assert both.mean == pytest.approx(0.225)
    assert both.p == pytest.approx(scipy_stats.ttest_ind(a, -b, equal_var=False).pvalue)


def test_wilson():
    assert stats.wilson(0.15, 20) == pytest.approx(
        scipy_stats.binomtest(3, 20).proportion_ci(method="wilson")
    )


def test_the_smallest_samples():
    two, one = stats.over_streams([0, 4], "ab"), stats.over_streams([1, 3], "aa")
    assert (two.error, two.dof) == (2, 1) and (one.dof, one.margin()) == (0, math.inf)
    assert stats.macro([two, one]).dof == 0 and stats.over_tasks([0, 1, 1], "abc").dof == 2


def test_curators_and_streams_both_add_noise():
    estimate = stats.over_curators([0, 2, 6, 8], "aabb", "xyxy")
    assert (estimate.mean, estimate.error**2, estimate.dof) == pytest.approx((4, 10, 100 / 82))


@pytest.mark.parametrize("dof", [2, 10])
def test_the_detectable_gain_has_the_power_of_the_noncentral_t(dof):
    # An error that is estimated runs low on average, by this factor.
    bias = math.sqrt(2 / dof) * math.gamma((dof + 1) / 2) / math.gamma(dof / 2)
    estimate = stats.Estimate(0, bias, dof)
    assert nct.sf(estimate.margin() / bias, dof, estimate.detectable()) == pytest.approx(0.8, abs=0.002)
