"""No false pass and no false alarm: each kind of input that would tempt one."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from statsmodels.stats.proportion import confint_proportions_2indep

import audit_lib
from tests.explain.steps import measured
from tests.support import confusion_rows, one, passes, printed_by_check, selection_rows

KEYS = {"groups": "g", "decision": "p", "count": "n"}
LARGE = {"a": (3000, 5000), "b": (2400, 4000)}


def check(table, **keys):
    return audit_lib.check(table, **KEYS | keys)


@pytest.mark.parametrize("selected", [0, 1000])
def test_one_decision_for_everyone_is_no_pass(selected):
    audit = check(selection_rows(a=(selected, 1000), b=(selected, 1000)))
    assert (audit.verdict, passes(audit)) == ("cannot_say", False)
    assert ("everyone is" if selected else "nobody is") in audit.untested


def test_a_cut_below_every_score_is_named():
    table = pd.DataFrame({"g": list("aabb"), "s": [20, 70] * 2, "n": 500})
    assert "at or below every score" in check(table, decision=None, score="s", threshold=0.5).untested


def test_decisions_that_differ_only_for_non_answers_test_nothing():
    audit = check(selection_rows(**{"a": (0, 500), "b": (0, 500), "": (300, 300)}))
    assert (audit.verdict, passes(audit)) == ("cannot_say", False)


def test_one_untestable_attribute_does_not_fail_the_gate():
    audit = check(table := selection_rows(**LARGE).assign(h="all alike"), groups="g,h")
    assert (audit.verdict, audit.verdicts["g"], passes(audit)) == ("cannot_say", "no_gap_found", True)
    assert re.search("By h:[^.]*fewer than two", printed_by_check(table, **KEYS | {"groups": "g,h"}))


def test_small_groups_that_are_shut_out_are_found_and_stay_insufficient():
    audit = check(selection_rows(**LARGE, **{f"t{at}": (0, 25) for at in range(12)}))
    row = one(audit.gaps, group="t0", metric="selection_rate")
    assert (audit.verdict, passes(audit), row.status) == ("do_not_deploy", False, "insufficient")
    assert row.p_value == pytest.approx(fisher_exact([[0, 25], [3000, 2000]]).pvalue)
    assert len(audit.impact) == 14


def test_groups_too_small_to_test_alone_are_pooled():
    audit = check(selection_rows(**LARGE, **{f"t{at}": (1, 6) for at in range(12)}))
    row = one(audit.comparisons, role="pooled", kind="gap")
    assert (row.group_numerator, row.group_denominator, row.standing) == (12, 72, "breach")
    assert not audit.gaps["significant"].any()


@pytest.mark.parametrize(
    ("small", "verdict"),
    [
        ((0, 4), "no_gap_found"),
        ((0, 9), "cannot_say"),
        ((11, 25), "no_gap_found"),
        ((25, 25), "no_gap_found"),
    ],
)
def test_a_small_group_blocks_nothing_unless_it_is_surely_behind(small, verdict):
    assert check(selection_rows(**LARGE, t=small)).verdict == verdict


def test_a_pool_is_hidden_with_any_of_its_groups():
    audit = check(selection_rows(**LARGE, s=(0, 25), t=(0, 25), u=(1, 8)), hide_counts_under=11)
    pooled = audit.comparisons[audit.comparisons["role"] == "pooled"]
    assert audit.verdict == "do_not_deploy"
    assert pooled["group_denominator"].isna().tolist() == [True] * len(pooled) != []


def test_rare_refusals_fail_in_either_coding():
    approved = selection_rows(a=(9900, 10_000), b=(9200, 10_000))
    for audit in (check(approved), check(approved.assign(p=1 - approved["p"]), adverse=True)):
        assert (audit.verdict, passes(audit)) == ("do_not_deploy", False)
        assert one(audit.harm_ratios, group="b").ratio == pytest.approx(8)


def test_rare_wrongful_flags_fail_in_either_coding():
    flagged = confusion_rows(a=(800, 200, 200, 19_800), b=(160, 40, 832, 19_968))
    cleared = flagged.assign(p=1 - flagged["p"], y=1 - flagged["y"])
    for audit in (check(flagged, label="y", adverse=True), check(cleared, label="y")):
        row = one(audit.comparisons, kind="rare")
        assert (row.group, row.value, audit.verdict) == ("b", pytest.approx(4), "do_not_deploy")


@pytest.mark.parametrize(("people", "refused"), [(100_000, (100, 300)), (2000, (40, 90))])
def test_a_slight_or_uncertain_ratio_of_wrongful_decisions_blocks_nothing(people, refused):
    table = confusion_rows(
        **{name: (people - n, n, 0, people) for name, n in zip("ab", refused, strict=True)}
    )
    assert check(table, label="y", metrics=["tpr"]).verdict == "no_gap_found"


def test_clearing_bounds_every_two_groups():
    """Each is surely within 10 points of the reference, and the highest of the lowest. `d` is not, of `b`."""
    table = selection_rows(a=(6500, 10_000), b=(5600, 8000), c=(4960, 8000), d=(252, 400))
    audit = check(table, limits={"harm_ratio": 2})
    bound = confint_proportions_2indep(5600, 8000, 252, 400, method="newcomb", alpha=0.1)[1]
    row = one(audit.comparisons, role="widest")
    assert (audit.gaps["bound"] < 0.1).all()
    assert (row.group, row.reference, row.bound) == ("d", "b", pytest.approx(bound))
    assert audit.verdict == "cannot_say"
    assert re.search(
        r"d against b.*7\.0 points.*11\.1", printed_by_check(table, **KEYS, limits={"harm_ratio": 2})
    )


@pytest.mark.parametrize("seed", range(8))
def test_an_attribute_clears_exactly_when_every_pair_does(seed):
    draws = np.random.default_rng(seed)
    people = draws.integers(300, 3000, 4)
    groups = list(zip(draws.binomial(people, draws.uniform(0.66, 0.74, 4)), people, strict=True))
    bounds = [
        confint_proportions_2indep(*own, *other, method="newcomb", alpha=0.1)[1]
        for own in groups
        for other in groups
        if own is not other
    ]
    audit = check(selection_rows(**dict(zip("abcd", groups, strict=True))), limits={"harm_ratio": 2})
    assert (audit.verdict == "no_gap_found") == (max(bounds) <= 0.1)


def test_the_records_that_would_settle_it_do():
    audit = check(selection_rows(a=(140, 200), b=(134, 200)))
    times = int(np.ceil(1 + audit.comparisons["records_to_settle"].max() / 400))
    assert audit.verdict == "cannot_say"
    assert (
        check(selection_rows(a=(140 * times, 200 * times), b=(134 * times, 200 * times))).verdict
        == "no_gap_found"
    )


def test_a_thin_group_needs_far_more_to_settle_than_to_compare():
    row = one(check(selection_rows(a=(5000, 10_000), b=(9, 18))).data_gaps, group="b")
    # (1.645 + 1.282)² × 0.25 / 0.1² is 214 people, and the reference's own noise adds a few.
    assert (row.records_needed, row.records_to_settle) == (12, pytest.approx(214 - 18, abs=8))


def test_intersections_need_not_clear():
    cells = [selection_rows(a=(30, 50), b=(30, 50)).assign(h=h, i=i) for h in range(8) for i in range(8)]
    audit = check(pd.concat(cells), groups="g,h,i", gate_on="unsettled")
    assert (audit.verdicts["h+i"], audit.verdict) == ("cannot_say", "no_gap_found")
    assert passes(audit)


def test_a_screen_that_was_set_aside_is_told_and_not_judged(tmp_path):
    table = confusion_rows(f=(320, 80, 360, 3240), m=(1600, 400, 200, 1800))
    keys = KEYS | {"label": "y", "metrics": "tpr,fpr", "gate_on": "unsettled"}
    audit = check(table, **keys)
    assert (audit.verdict, passes(audit)) == ("no_gap_found", True)
    assert re.search(r"impact ratio.*“f”.*“m”.*0\.378", audit.notes[0])
    assert (
        one(measured(tmp_path, table, **keys, frameworks=["nyc_ll144"]).load("parity")).verdict
        == "do_not_deploy"
    )


@pytest.mark.parametrize("selected", [30, 290])
def test_a_gap_against_a_non_answer_blocks_nothing(selected):
    audit = check(selection_rows(**LARGE, **{"Prefer not to say": (selected, 300)}))
    assert (audit.verdict, passes(audit)) == ("no_gap_found", True)
    assert set(audit.impact["reference"]) == {"a"}


def test_gaps_give_the_ratio_to_the_reference():
    row = one(check(selection_rows(a=(56, 70), b=(24, 40), c=(36, 40))).gaps, group="b")
    low, high = confint_proportions_2indep(24, 40, 56, 70, compare="ratio", method="score", correction=False)
    assert (row.ratio, row.ratio_low, row.ratio_high) == pytest.approx((0.75, low, high), abs=1e-3)
    assert row.segment is row.level is None


def test_strata_with_clusters_rest_on_the_people():
    """The strata at either end decide everyone alike, so only the middle one informs, once a person."""
    person = np.arange(200)
    middle = pd.DataFrame({"who": person, "g": person % 2, "s": "middle", "p": person % 5 < 2, "n": 10})
    table = pd.concat([middle, middle.assign(s="top", p=True), middle.assign(s="bottom", p=False)])
    row = check(table, cluster="who", strata="s").stratified.iloc[0]
    assert np.log(row.high / row.odds_ratio) == pytest.approx(1.96 * np.sqrt(2 / 40 + 2 / 60), rel=0.03)


def test_rare_hits_that_miss_the_largest_clusters_keep_a_wide_interval():
    rows = np.array([2] * 95 + [200] * 5)
    table = pd.DataFrame({"who": range(100), "g": "a", "p": np.arange(100) < 5, "n": rows})
    rate = one(check(table, cluster="who").rates, metric="selection_rate")
    assert rate.effective <= rows.sum() ** 2 / (rows**2).sum()


@pytest.mark.parametrize("positives", [2, 5, 10, 30])
def test_auc_on_few_positives_covers(positives):
    """Each group is an audit of its own."""
    audits, size = 400, positives + 100
    truth = np.tile(np.arange(size) < positives, audits)
    score = np.random.default_rng(0).normal(truth)
    rows = pd.DataFrame({"g": np.repeat([f"g{at}" for at in range(audits)], size), "y": truth, "s": score})
    rates = audit_lib.check(
        rows, groups="g", label="y", score="s", threshold=0.5, metrics="auc", min_count=1
    ).rates
    auc = rates[rates["metric"] == "auc"]
    # Scores one standard deviation apart have an AUC of Φ(1/√2).
    assert len(auc) == audits and np.mean((auc["low"] <= 0.7602) & (auc["high"] >= 0.7602)) >= 0.93
