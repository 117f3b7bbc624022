"""Inputs with a known truth on which a careless rule would give a false pass, or a false failure."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

from audit_lib import InputError, check
from tests.explain.steps import found
from tests.support import one, selection_rows

COUNTED = {"groups": ["g"], "decision": "p", "count": "n"}


def fails_gate(audit):
    try:
        audit.assert_passes()
    except AssertionError:
        return True
    return False


def with_missing(share_a, share_b):
    missing = pd.DataFrame({"g": ["a", "b"], "p": None, "n": [4000 * share_a, 4000 * share_b]})
    kept = {name: round(4000 * (1 - share)) for name, share in (("a", share_a), ("b", share_b))}
    return pd.concat([selection_rows(**{name: (n / 2, n) for name, n in kept.items()}), missing])


@pytest.mark.parametrize(
    ("shares", "left_out"), [((0, 0.5), True), ((0.2, 0.32), True), ((0.3, 0.38), False)]
)
def test_being_left_out_more_often_is_an_outcome(shares, left_out):
    audit = check(with_missing(*shares), **COUNTED)
    assert (audit.verdict != "no_gap_found", fails_gate(audit)) == (left_out, left_out)
    if left_out:
        row = audit.further_comparisons.query("kind == 'range'").iloc[0]
        assert (row["group"], row["group_value"], row["reference_value"]) == ("b", shares[1], shares[0])


def test_rows_outside_the_filter_and_missing_labels_are_not_left_out():
    table = with_missing(0, 0.5).assign(open=lambda rows: rows["p"].isna())
    assert check(table, filter="open == false", **COUNTED).verdict == "no_gap_found"
    draws = np.random.default_rng(0)
    rows = pd.DataFrame(draws.integers(2, size=(20_000, 3)), columns=["g", "p", "y"])
    rows["y"] = rows["y"].mask((rows["g"] == 1) & (rows.index % 2 == 0))
    assert check(rows, groups="g", decision="p", label="y").verdict == "no_gap_found"


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_an_amount_that_is_not_finite_is_left_out(value):
    rows = pd.DataFrame({"g": ["a", "b"] * 2000, "pay": np.random.default_rng(0).normal(100, 5, 4000)})
    rows.loc[1::4, "pay"] = value
    audit = check(rows, groups="g", amount="pay")
    assert (audit.rows, audit.verdict) == (3000, "do_not_deploy")
    assert one(audit.rates, group="b")["value"] == pytest.approx(rows["pay"][3::4].mean())


def test_a_sum_that_overflows_is_refused():
    rows = pd.DataFrame({"g": ["a", "b"] * 50, "p": [0, 0, 1, 1] * 25, "x": [1e200, 1.5] * 50})
    with pytest.raises(InputError, match=r"own_metrics\.size"):
        check(rows, groups="g", decision="p", own_metrics={"size": {"of": "x", "worse": "lower"}})


def test_a_small_group_that_is_significantly_behind_stops_a_pass():
    audit = check(selection_rows(a=(2500, 5000), b=(2500, 5000), c=(7, 29)), **COUNTED)
    assert (audit.verdict, audit.parity["held_by"][0]) == ("cannot_say", "small_group")


@pytest.mark.parametrize("denied", [(1000, 1400), (1000, 1800)])
def test_approvals_are_held_to_the_ratio_of_denials(denied):
    table = selection_rows(**{name: (10_000 - n, 10_000) for name, n in zip("ab", denied, strict=True)})
    audit = check(table, **COUNTED)
    assert audit.verdict == "do_not_deploy"
    assert one(audit.harm_ratios, group="b")["ratio"] == denied[1] / denied[0]
    assert one(audit.impact, group="b")["status"] == "pass"


@pytest.mark.parametrize("limit", [0.0999, 0.1, 0.1001])
@pytest.mark.parametrize("keys", [{"targets": {"selection_rate": 0.2}}, {"metrics": ["ppv"], "label": "p"}])
def test_a_limit_that_is_set_applies_even_at_its_default(limit, keys):
    table = selection_rows(a=(11_000, 20_000), b=(8860, 20_000))
    assert check(table, **COUNTED, **keys).verdict != "do_not_deploy"
    assert check(table, limits={"statistical_parity": limit}, **COUNTED, **keys).verdict == "do_not_deploy"


def staff(penalty=0.0, women_grade=0.0, rows=3000, seed=0):
    """Pay rises by a fifth a grade. Women get `penalty` less, and are `women_grade` grades higher."""
    draws = np.random.default_rng(seed)
    woman = draws.random(rows) < 0.5
    grade = np.round(draws.normal(5 + women_grade * woman, 2)).clip(1, 10)
    pay = 25_000 * 1.2**grade * (1 - penalty * woman) * draws.lognormal(0, 0.04, rows)
    return pd.DataFrame(
        {"sex": np.where(woman, "F", "M"), "grade": grade, "pay": pay, "team": draws.integers(2, size=rows)}
    )


@pytest.mark.parametrize("held", ["controls", "by"])
def test_unequal_pay_in_the_same_grade_fails_although_the_totals_are_even(held):
    people = staff(0.06, women_grade=0.35)
    assert check(people, groups="sex", amount="pay").verdict != "do_not_deploy"
    audit = check(people, groups="sex", amount="pay", reference={"sex": "M"}, **{held: ["grade"]})
    row = one(audit.further_comparisons, kind="gap")
    assert (audit.verdict, row["standing"]) == ("do_not_deploy", "breach")
    assert row["group_value"] / row["reference_value"] == pytest.approx(0.94, abs=0.005)


def test_a_gap_pooled_within_segments_is_the_regression_s():
    people = staff(0.06, women_grade=1)
    audit = check(people, groups="sex", amount="pay", reference={"sex": "M"}, by=["grade"])
    fit = smf.ols("pay ~ I(1 * (sex == 'F')) + C(grade)", people).fit(cov_type="HC2")
    row = one(audit.further_comparisons, kind="gap")
    assert row["difference"] == pytest.approx(fit.params.iloc[-1])
    width = row["difference_high"] - row["difference_low"]
    assert width == pytest.approx(2 * 1.96 * fit.bse.iloc[-1], rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"by": ["team"]}, {"groups": ["sex", "team"]}])
def test_for_amounts_the_adjusted_gap_decides(keys):
    people, keys = staff(women_grade=-1.5, rows=6000), {"groups": ["sex"], "amount": "pay"} | keys
    assert check(people, **keys).verdict == "do_not_deploy"
    assert check(people, controls=["grade"], **keys).verdict == "no_gap_found"


def test_controls_that_leave_nobody_to_compare_excuse_nothing():
    people = staff(0.2).assign(title=lambda rows: rows["sex"] + " staff")
    assert check(people, groups="sex", amount="pay", controls=["title"]).verdict == "do_not_deploy"


@pytest.mark.parametrize(
    ("target", "status"),
    [
        (None, "fail"),
        (0.2, "pass"),
        ("0.1 sd", "fail"),
        ("5%", "fail"),
        ("7 %", "pass"),
        ("5 units", "fail"),
        ("6 units", "pass"),
    ],
)
def test_a_limit_on_a_mean_has_a_unit(target, status):
    """Means of 100 and 94, with a standard deviation of 50."""
    rows = pd.DataFrame({"g": ["a"] * 4000 + ["b"] * 2000, "x": [50, 150] * 2000 + [44, 144] * 1000})
    audit = check(rows, groups="g", amount="x", targets=target and {"mean": target})
    assert one(audit.gaps)["status"] == status


def test_a_percentage_is_no_default_for_amounts_that_can_be_negative():
    rows = pd.DataFrame({"g": ["a"] * 4000 + ["b"] * 2000, "x": [-40, 60] * 2000 + [-42, 58] * 1000})
    assert check(rows, groups="g", amount="x").verdict == "no_gap_found"


@pytest.mark.parametrize("targets", [{"mean": 2000}, {"mean": "lots"}, {"mean": -1}])
def test_a_limit_without_a_unit_is_refused_with_the_forms(targets):
    with pytest.raises(InputError, match="2000 units"):
        check(staff(), groups="sex", amount="pay", targets=targets)


def by_job(behind):
    """Exact counts. B applies more to the jobs that hire more, which evens the totals."""
    rows = []
    for job in range(30):
        rate, of_b = (0.75, 70) if job % 2 else (0.35, 30)
        rows += [("a", job, round(rate * (100 - of_b) * 4), (100 - of_b) * 4)]
        rows += [("b", job, round((rate - behind) * of_b * 4), of_b * 4)]
    return pd.DataFrame(rows, columns=["g", "job", "hired", "n"])


@pytest.mark.parametrize("held", ["by", "strata"])
def test_a_group_that_is_behind_in_every_job_fails(held):
    keys = {"groups": ["g"], "count": "n", "selected": "hired"}
    assert check(by_job(0.13), **keys).verdict == "no_gap_found"
    assert check(by_job(0.13), **keys, **{held: ["job"]}).verdict == "do_not_deploy"


@pytest.mark.parametrize(
    ("last", "verdict"),
    [((160, 400), "do_not_deploy"), ((200, 400), "cannot_say"), ((240, 400), "no_gap_found")],
)
def test_the_latest_periods_must_pass(last, verdict):
    months = [
        selection_rows(a=(240, 400), b=last if at > 21 else (240, 400)).assign(day=day)
        for at, day in enumerate(pd.date_range("2025-01-01", periods=24, freq="MS"))
    ]
    assert check(pd.concat(months), **COUNTED).verdict == "no_gap_found"
    assert check(pd.concat(months), time="day", **COUNTED).verdict == verdict


def searches(penalty, in_short, in_long):
    draws = np.random.default_rng(0)
    length = np.tile([5, 30], 200)
    search = np.arange(400).repeat(length)
    b = draws.random(len(search)) < np.where(length[search] == 5, in_short, in_long)
    return pd.DataFrame(
        {"g": np.where(b, "b", "a"), "search": search, "s": draws.normal(size=len(b)) - penalty * b}
    )


@pytest.mark.parametrize(
    ("design", "verdict"), [((0.5, 0.5, 0.25), "do_not_deploy"), ((0, 0.1, 0.5), "no_gap_found")]
)
def test_exposure_is_compared_within_each_list(design, verdict):
    assert check(searches(*design), groups="g", score="s", list_id="search").verdict == verdict


@pytest.mark.parametrize(
    ("kept_out", "verdict"), [(0, "no_gap_found"), (150, "do_not_deploy"), (700, "do_not_deploy")]
)
def test_the_top_of_a_long_list_is_judged_as_a_selection(kept_out, verdict):
    """Every third place is b's, but those of the first places come together just after them."""
    in_b = np.arange(9000) % 3 == 0
    in_b[: kept_out * 3 // 2] = np.sort(in_b[: kept_out * 3 // 2])
    assert (
        check(pd.DataFrame({"g": in_b, "place": np.arange(1, 9001)}), groups="g", rank="place").verdict
        == verdict
    )


@given(st.integers(0, 10_000))
def test_no_gap_is_significant_while_its_interval_includes_zero(seed):
    draws = np.random.default_rng(seed)
    amounts = np.r_[draws.lognormal(-0.08, 0.4, 2000), draws.lognormal(-1.3, 1.5, 80)]
    gap = one(check(pd.DataFrame({"g": np.arange(2080) >= 2000, "x": amounts}), groups="g", amount="x").gaps)
    assert not (gap["significant"] and gap["low"] <= 0 <= gap["high"])


def test_a_failure_needs_both_estimates_of_the_groups():
    """Approval follows the probability, and not the person's group, so least squares doubles the gap."""
    draws = np.random.default_rng(0)
    chance = draws.beta(0.3, 0.7, 20_000)
    rows = pd.DataFrame({"a": 1 - chance, "b": chance, "p": draws.random(20_000) < 0.745 - 0.15 * chance})
    audit = check(rows, decision="p", probabilities={"g": {"A": "a", "B": "b"}})
    assert (one(audit.gaps)["status"], audit.verdict) == ("fail", "cannot_say")


@pytest.mark.slow
@settings(max_examples=12)
@given(
    seed=st.integers(0, 10_000),
    keys=st.sampled_from([{}, {"by": ["job"]}, {"strata": ["job"]}, {"controls": ["job"]}]),
)
def test_the_coding_the_order_and_the_names_never_change_a_verdict(seed, keys):
    draws = np.random.default_rng(seed)
    rows = int(draws.choice([200, 2000, 8000]))
    group = draws.choice(3, rows, p=draws.dirichlet([4, 3, 0.5]))
    label, job = draws.random(rows) < draws.uniform(0.3, 0.95), draws.integers(3, size=rows)
    chance = np.where(label, 0.93, 0.5) - draws.uniform(0, 0.1, 3)[group] - 0.05 * job
    decision = pd.Series(1.0 * (draws.random(rows) < chance)).mask(draws.random(rows) < 0.02)
    frame = pd.DataFrame({"g": group, "job": job, "y": 1 * label, "p": decision})
    keys = {"groups": ["g"], "label": "y", "decision": "p"} | keys
    audits = [
        check(frame, **keys),
        check(frame.assign(y=1 - frame["y"], p=1 - frame["p"]), adverse=True, **keys),
        check(frame.sample(frac=1, random_state=0), **keys),
        check(frame.assign(g=frame["g"].map({0: "zebra", 1: "ant", 2: "moth"})), **keys),
    ]
    assert len({(audit.verdict, audit.parity["held_by"][0]) for audit in audits}) == 1


def counted(columns, *cells):
    """A counted table from cells of (*keys, selected, of)."""
    rows = [(*keys, p, n) for *keys, hits, of in cells for p, n in ((1, hits), (0, of - hits))]
    return pd.DataFrame(rows, columns=[*columns, "p", "n"])


@pytest.mark.parametrize("held", ["strata", "controls"])
def test_a_small_group_that_is_behind_in_its_own_job_stops_a_pass(held):
    large = [(group, job, hits, 2000) for group in "AB" for job, hits in (("easy", 1800), ("hard", 200))]
    table = counted(["g", "job"], *large, ("C", "easy", 14, 28))
    assert check(table, groups="g", decision="p", count="n", **{held: "job"}).verdict != "no_gap_found"


def test_a_small_group_that_is_paid_less_in_its_grade_fails():
    draws, group = np.random.default_rng(0), np.repeat(["M", "F", "X"], [1600, 1400, 25])
    grade = np.r_[draws.integers(0, 8, 3000), draws.integers(4, 6, 25)]
    pay = 30_000 * 1.2**grade * draws.normal(1, 0.03, 3025) * np.where(group == "X", 0.85, 1)
    rows = pd.DataFrame({"g": group, "grade": grade, "pay": pay})
    assert check(rows, groups="g", amount="pay", controls="grade").verdict == "do_not_deploy"


def test_a_recent_gap_within_every_job_fails():
    cells = []
    for at, month in enumerate(pd.date_range("2024-01-01", periods=24, freq="MS")):
        for job, rate, drawn in [(job, *((0.75, 40) if job % 2 else (0.35, 20))) for job in range(30)]:
            size, less = (drawn, 0.15) if at > 20 else (30, 0)
            cells += [("A", job, month, round(rate * (60 - size)), 60 - size)]
            cells += [("B", job, month, round((rate - less) * size), size)]
    table = counted(["g", "job", "month"], *cells)
    audit = check(table, groups="g", decision="p", count="n", by="job", time="month")
    assert audit.verdict == "do_not_deploy"


@pytest.mark.parametrize("divided", [{"time": "month"}, {"by": "month"}])
def test_decisions_that_are_missing_only_lately_or_in_one_segment_fail(tmp_path, divided):
    draws, months = np.random.default_rng(0), pd.date_range("2024-01-01", periods=24, freq="MS").astype(str)
    rows = pd.DataFrame({"g": draws.choice(["F", "M"], 24_000), "month": draws.choice(months, 24_000)})
    rows["p"] = np.where(
        (rows["g"] == "F") & (rows["month"] >= months[-2]), np.nan, draws.integers(2, size=24_000)
    )
    findings = found(tmp_path, rows, groups="g", decision="p", **divided)
    assert [(one.kind, one.group) for one in findings] == [("left_out", "F")]


def test_decisions_that_are_missing_for_an_estimated_group_fail():
    draws = np.random.default_rng(0)
    chance = draws.choice([0.02, 0.98], 20_000)
    lost = (draws.random(20_000) < chance) & (draws.random(20_000) < 0.5)
    rows = pd.DataFrame(
        {"a": 1 - chance, "b": chance, "p": np.where(lost, np.nan, draws.integers(2, size=20_000))}
    )
    audit = check(rows, decision="p", probabilities={"race": {"A": "a", "B": "b"}})
    assert audit.verdict == "do_not_deploy"
