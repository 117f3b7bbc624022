"""The intervals and tests that `check` gives, against papers and libraries."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint, proportions_ztest

from audit_lib import check
from tests.support import one, selection_rows

KEYS = {"groups": "g", "decision": "p", "count": "n", "min_count": 1, "reference": {"g": "r"}}


def against(own, reference):
    """The row of `gaps` for two rates, each given as (selected, of)."""
    return one(check(selection_rows(a=own, r=reference), **KEYS).gaps)


@pytest.mark.parametrize(("counts", "published"), [((81, 263), (0.2553, 0.3662)), ((0, 20), (0, 0.1611))])
def test_wilsons_limits_are_the_published_ones(counts, published):
    rate = one(check(selection_rows(r=counts), **KEYS).rates)
    assert (rate.low, rate.high) == pytest.approx(published, abs=5e-5)


@pytest.mark.parametrize(
    ("own", "reference", "published"),
    [((56, 70), (48, 80), (0.0524, 0.3339)), ((10, 10), (0, 20), (0.6791, 1))],
)
def test_so_are_newcombes(own, reference, published):
    gap = against(own, reference)
    assert (gap.low, gap.high) == pytest.approx(published, abs=5e-5)


def test_so_are_koopmans():
    gap = against((36, 40), (16, 80))
    assert (gap.ratio_low, gap.ratio_high) == pytest.approx((2.940, 7.152), abs=5e-4)


def test_ratio_where_one_rate_is_certain():
    # These are Miettinen and Nurminen's limits, whose z is Koopman's scaled by sqrt(66 / 65).
    gap = against((29, 55), (11, 11))
    assert 0.397 < gap.ratio_low < 0.397 + 0.002 and 0.742 - 0.004 < gap.ratio_high < 0.742


def test_undefined_and_unbounded_ratios():
    assert against((0, 10), (0, 10))[["ratio_low", "ratio_high"]].isna().all()
    assert against((0, 10), (5, 10)).ratio_low == 0
    # With everyone selected on both sides, each limit is one side's Wilson limit.
    gap, low = against((40, 40), (40, 40)), proportion_confint(40, 40, method="wilson")[0]
    assert (gap.ratio_low, gap.ratio_high) == pytest.approx((low, 1 / low))
    assert not np.isfinite(against((5, 10), (0, 10)).ratio_high)


@pytest.fixture(params=[(1, 1), (7, 60), (150, 400), (400, 400)])
def many(request):
    """Forty groups of any size, some with nobody or everybody selected, and their audit."""
    draws = np.random.default_rng(request.param)
    sizes = [*draws.integers(1, 60, 20), *draws.integers(60, 400, 20)]
    counts = {f"g{at}": (int(np.clip(draws.integers(-3, n + 4), 0, n)), int(n)) for at, n in enumerate(sizes)}
    counts["r"] = request.param
    return counts, check(selection_rows(**counts), **KEYS)


def test_intervals_and_fishers_test_agree_with_the_libraries(many):
    counts, audit = many
    assert (len(audit.rates), len(audit.gaps), len(audit.impact)) == (41, 40, 41)
    for row in audit.rates.itertuples():
        theirs = proportion_confint(*counts[row.group], method="wilson")
        assert (row.low, row.high) == pytest.approx(theirs, abs=1e-9)
    for row in audit.gaps.itertuples():
        theirs = confint_proportions_2indep(*counts[row.group], *counts["r"], method="newcomb")
        assert (row.low, row.high) == pytest.approx(theirs, abs=1e-9)
        assert row.ratio_low <= row.ratio <= row.ratio_high
    for row in audit.impact.query("group != reference").itertuples():
        cells = [(k, n - k) for k, n in (counts[row.group], counts[row.reference])]
        assert row.exact_p == pytest.approx(stats.fisher_exact(cells).pvalue, rel=1e-6)


@pytest.mark.parametrize(("first", "second"), [((1, 1), (3, 400)), ((7, 60), (150, 399)), ((40, 40), (1, 9))])
def test_a_ratios_interval_inverts_with_it(first, second):
    forth, back = against(first, second), against(second, first)
    assert (back.ratio_low, back.ratio_high) == pytest.approx(
        (1 / forth.ratio_high, 1 / forth.ratio_low), rel=1e-6
    )


def test_large_counts_take_the_score_test_and_small_ones_the_exact_test():
    assert against((378, 450), (144, 240)).p_value == pytest.approx(
        proportions_ztest([378, 144], [450, 240])[1]
    )
    assert against((1, 40), (7, 40)).p_value == pytest.approx(stats.fisher_exact([[1, 39], [7, 33]]).pvalue)


def test_equal_weights_give_holm():
    """Each attribute has two groups, and so one test."""
    draws = np.random.default_rng(0)
    rows = pd.DataFrame(draws.integers(0, 2, (2000, 6)), columns=list("abcdef"))
    rows["p"] = draws.random(2000) < 0.3 + rows @ np.linspace(0, 0.08, 6)
    gaps = check(rows, groups=list("abcdef"), decision="p", intersectional=False).gaps
    assert gaps["p_adjusted"].tolist() == pytest.approx(multipletests(gaps["p_value"], method="holm")[1])


def test_weighted_holm_by_hand():
    """Three tests against the reference weigh 1/6 each, and the six pairs of groups 1/12 each."""
    gaps = check(selection_rows(r=(500, 1000), a=(38, 100), b=(40, 100), c=(45, 100)), **KEYS).gaps
    p = gaps["p_value"].to_numpy()
    # Each test is both, and weighs 1/4. The three pairs that were not tested never release their 1/4.
    assert gaps["p_adjusted"].tolist() == pytest.approx(p * [1, 3 / 4, 2 / 4] / (1 / 4))


def auc_of(score, truth):
    rows = pd.DataFrame({"g": "r", "s": score, "y": truth})
    return one(check(rows, groups="g", score="s", label="y", threshold=0.5, min_count=1).rates, metric="auc")


@pytest.mark.parametrize("seed", range(3))
def test_auc_and_its_interval_match_the_pairwise_definition(seed):
    truth = np.arange(600) % 3 == 0
    score = (np.random.default_rng(seed).normal(size=600) + truth).round(1)
    wins = np.sign(score[truth][:, None] - score[~truth]) / 2 + 0.5
    variance = wins.mean(axis=1).var(ddof=1) / 200 + wins.mean(axis=0).var(ddof=1) / 400
    found, auc = auc_of(score, truth), roc_auc_score(truth, score)
    assert found.value == pytest.approx(auc)
    assert (found.low, found.high) == pytest.approx(stats.norm.interval(0.95, auc, variance**0.5))


def test_perfect_separation_is_not_certainty():
    found = auc_of(np.arange(20.0), np.arange(20) >= 10)
    assert (found.low, found.high) == pytest.approx(proportion_confint(10, 10, method="wilson"))


@pytest.mark.parametrize(
    ("selected", "rows_each", "worth"),
    [([1] * 60 + [0] * 140, 10, pytest.approx(200, rel=0.03)), ([0] * 50, 10, 50), ([1, 0, 1], 1, 3)],
)
def test_identical_rows_of_one_person_are_worth_about_one(selected, rows_each, worth):
    rows = pd.DataFrame({"g": "r", "p": selected, "n": rows_each, "who": range(len(selected))})
    assert one(check(rows, **KEYS, cluster="who").rates).effective == worth
