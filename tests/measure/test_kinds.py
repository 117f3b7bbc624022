"""Amounts, tiers, classes, rankings, weights, estimated groups and users' own metrics."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

from audit_lib import InputError, check
from tests.support import main, one

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def prices(rows=2000, shift=0.0, noise=1.0, seed=0):
    draws = np.random.default_rng(seed)
    group = draws.choice(["A", "B"], rows, p=[0.6, 0.4])
    true = draws.normal(10, 2, rows)
    error = draws.normal(size=rows) * np.where(group == "B", noise, 1)
    weight = draws.lognormal(0, 0.7, rows)
    return pd.DataFrame(
        {"g": group, "true": true, "price": true + error + shift * (group == "B"), "w": weight}
    )


def test_law_school_figures(shared_data):
    rows = pd.read_csv(shared_data / "law_school.csv.gz")
    rows["fit"] = sm.OLS(rows["ZFYA"], sm.add_constant(rows[["LSAT", "UGPA"]])).fit().fittedvalues
    audit = check(rows, groups=["race"], amount="fit", actual="ZFYA")
    assert one(audit.gaps, group="Black", metric="rmse")["ratio"] == pytest.approx(1.234627, abs=1e-6)
    assert one(audit.gaps, group="Black", metric="mean")["difference"] == pytest.approx(-0.454211, abs=1e-6)


def test_resume_ranking_figures(shared_data):
    audit = check(shared_data / "resume_ranks.csv", groups=["demo"], rank="rank", list_id="list", top_k=1)
    exposure = audit.rates.query("metric == 'exposure'")["value"]
    assert exposure.min() / exposure.max() == pytest.approx(0.879621, abs=1e-6)
    worst = one(audit.impact, group="B_M")
    assert (worst["reference"], worst["ratio"], worst["significant"]) == ("A_W", 76 / 172, True)


def test_voter_figures(shared_data):
    groups = ("white", "black", "api", "native", "multiple", "hispanic")
    chances = {"race": {name: f"p_{name}" for name in groups}}
    audit = check(shared_data / "voter_probabilities.csv.gz", decision="turnout", probabilities=chances)
    rates = audit.rates.set_index("group").loc[["white", "black"]]
    assert rates["value"].tolist() == pytest.approx([0.691, 0.637], abs=5e-4)
    assert rates["weighted"].tolist() == pytest.approx([0.687, 0.667], abs=5e-4)
    assert audit.rates["value"].between(0, 1).all()


def test_compas_tiers(shared_data):
    tiers = ["High", "Medium", "Low"]
    audit = check(shared_data / "compas.csv", groups=["race"], decision="score_text", tiers=tiers)
    low = one(audit.rates, group="African-American", level="Low", metric="selection_rate")
    assert (low["numerator"], low["denominator"]) == (990 + 532, 990 + 805 + 532 + 1369)
    assert set(audit.impact["level"]) == {"Medium", "Low"}
    assert audit.verdict == "do_not_deploy"


def test_amounts_agree_with_arithmetic():
    rows = prices(shift=0.8, noise=1.5)
    audit = check(rows, groups=["g"], amount="price", actual="true", adverse=True)
    a, b = (rows[rows["g"] == name] for name in "AB")
    error = b["price"] - b["true"]
    wanted = [b["price"].mean(), error.mean(), error.abs().mean(), np.sqrt((error**2).mean())]
    assert audit.rates.query("group == 'B'")["value"].tolist() == pytest.approx(wanted)
    gap = one(audit.gaps, metric="mean")
    sd = np.sqrt(((len(a) - 1) * a["price"].var() + (len(b) - 1) * b["price"].var()) / (len(rows) - 2))
    assert gap["standardised"] == pytest.approx(gap["difference"] / sd)
    welch = stats.ttest_ind(b["price"], a["price"], equal_var=False).confidence_interval()
    assert [gap["low"], gap["high"]] == pytest.approx(list(welch), abs=0.005)
    assert (audit.gaps["status"] == "fail").all() and audit.gaps["significant"].all()
    assert audit.gaps["limit"].tolist() == [0.2, 0.2, 1.25, 1.25]
    assert json.dumps(audit.to_dict(), allow_nan=False)


def test_arrays_and_flags_give_the_same_amounts(tmp_path, capsys):
    rows = prices(shift=0.8).assign(a=lambda rows: rows["w"] / rows["w"].max()).eval("b = 1 - a")
    arrays = check(y_true=rows["true"], y_pred=rows["price"], sensitive_features=rows["g"], amount=True)
    rows.to_csv(tmp_path / "prices.csv", index=False, sep=";", decimal=",")
    flags = (
        "--groups g --amount price --actual true --probabilities r=A:a,B:b --own-metrics m=of:w,worse:lower"
    )
    assert main(["check", str(tmp_path / "prices.csv"), *flags.split(), "--json", "--gate"]) == 1
    gaps = pd.DataFrame(json.loads(capsys.readouterr().out)["gaps"])
    assert gaps["difference"][:4].tolist() == pytest.approx(arrays.gaps["difference"].tolist())
    assert (set(gaps["attribute"]), gaps["metric"][4]) == ({"g", "r"}, "m")


def test_whole_euros_are_not_taken_for_fractions(tmp_path):
    (path := tmp_path / "premiums.csv").write_text("g;premium\n" + "A;986\nB;1.397\n" * 40)
    with pytest.raises(InputError, match="decimal"):
        check(path, groups=["g"], amount="premium")
    assert check(path, groups=["g"], amount="premium", decimal=",").gaps["difference"].abs().max() == 411


def test_even_amounts_clear_and_targets_apply():
    keys = {"groups": ["g"], "amount": "price", "actual": "true"}
    assert check(prices(8000), **keys).verdict == "no_gap_found"
    assert check(prices(8000, noise=1.15), **keys, metrics=["mae"]).verdict == "no_gap_found"
    assert check(prices(8000, noise=1.15), **keys, targets={"mae": 1.05}).verdict == "do_not_deploy"
    # The reference is the one with the larger errors.
    assert check(prices(8000, noise=0.6), **keys, metrics=["mae"]).verdict == "do_not_deploy"


@pytest.mark.parametrize(("b", "verdict"), [(0.1, "cannot_say"), (0.3, "do_not_deploy")])
def test_amounts_with_no_spread(b, verdict):
    rows = pd.DataFrame({"g": ["A"] * 70 + ["B"] * 50, "price": [0.1] * 70 + [b] * 50})
    audit = check(rows, groups=["g"], amount="price")
    assert (audit.verdict, bool(audit.untested)) == (verdict, b == 0.1)
    assert json.dumps(audit.to_dict(), allow_nan=False)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(1e-6, 1e6), st.floats(-1e6, 1e6))
def test_the_unit_of_an_amount_changes_no_judgement(factor, offset):
    rows = prices(300, shift=0.5)
    before, after = (
        one(check(table, groups=["g"], amount="price").gaps, metric="mean")
        for table in (rows, rows.assign(price=(rows["price"] + offset) * factor))
    )
    names = ["standardised", "bound", "p_value"]
    assert after[names].tolist() == pytest.approx(before[names].tolist(), rel=1e-5)


def test_small_groups_that_are_all_overcharged_are_found_together():
    rows = prices(3000)
    rows.loc[:299, "g"] = np.repeat([f"small {at}" for at in range(12)], 25)
    rows.loc[:299, "price"] += 1.1
    audit = check(rows, groups=["g"], amount="price", adverse=True)
    assert "pooled" in set(audit.comparisons.query("standing == 'breach'")["role"])


@pytest.mark.parametrize("sentinels", [1, 80])
def test_extreme_values_do_not_clear_a_gap(sentinels):
    rows = prices(8000, shift=2)
    rows.loc[: sentinels - 1, "price"] = 999_999
    audit = check(rows, groups=["g"], amount="price")
    assert audit.verdict == "cannot_say" and "999999" in audit.warnings[0]
    assert check(rows, groups=["g"], amount="price", missing="999999").verdict == "do_not_deploy"


def test_even_skewed_amounts_clear():
    rows = prices(20_000).assign(price=np.random.default_rng(0).lognormal(size=20_000))
    assert check(rows, groups=["g"], amount="price").verdict == "no_gap_found"


def test_those_who_got_no_amount_or_place_are_not_forgotten():
    rows = prices(6000, shift=-1.5).assign(list=lambda rows: rows.index // 10)
    rows["place"] = rows.groupby("list")["price"].rank(ascending=False)
    shown = rows.assign(
        place=rows["place"].where(rows["place"] <= 3), true=rows["true"].where(rows["place"] <= 3)
    )
    assert check(shown, groups=["g"], rank="place", list_id="list").verdict == "do_not_deploy"
    rows.loc[(rows["g"] == "B") & (rows.index % 2 == 0), "true"] = None
    assert check(rows, groups=["g"], amount="true").verdict == "do_not_deploy"


def test_a_gap_down_one_long_list_blocks():
    rows = prices(4000, shift=-1.5).assign(place=lambda rows: rows["price"].rank(ascending=False))
    assert check(rows, groups=["g"], rank="place").verdict == "do_not_deploy"
    assert check(rows, groups=["g"], rank="place", targets={"exposure": 0.8}).gaps["limit"].tolist() == [1.25]


def test_tiers_that_nobody_has_hold_nothing_back():
    rows = pd.DataFrame({"g": list("AB") * 3000, "t": ["low", "mid", "top"] * 2000})
    audit = check(rows, groups=["g"], decision="t", label="t", tiers=["none", "low", "mid", "top", "super"])
    assert audit.verdict == "no_gap_found"


def test_the_gate_names_the_worse_off_first():
    with pytest.raises(AssertionError, match=r"failed.\s+g, A against B: the mean is over[^\n]*$"):
        check(prices(shift=1), groups=["g"], amount="price").assert_passes()


def test_heavy_tails_point_to_mae():
    rows = prices()
    assert not check(rows, groups=["g"], amount="price", actual="true").warnings
    rows["price"] = rows["true"] + np.random.default_rng(1).lognormal(size=len(rows))
    assert "MAE" in check(rows, groups=["g"], amount="price", actual="true").warnings[0]


def test_repeated_people_add_no_certainty_to_an_amount():
    rows = prices(400, shift=0.3).reset_index(names="person")
    once, often = (
        check(table, groups=["g"], amount="price", cluster="person").gaps.iloc[0]
        for table in (rows, pd.concat([rows] * 10))
    )
    assert [often["low"], often["high"]] == pytest.approx([once["low"], once["high"]], abs=0.01)


@pytest.mark.parametrize("keys", [{"amount": "price"}, {"decision": "high"}])
def test_weights_agree_with_statsmodels(keys):
    rows = prices(shift=0.3).assign(
        high=lambda rows: 1 * (rows["price"] > 10), w=lambda rows: 1e5 * rows["w"]
    )
    audit = check(rows, groups=["g"], weight="w", **keys)
    own = rows[rows["g"] == "B"]
    fit = sm.WLS(own[next(iter(keys.values()))], np.ones(len(own)), own["w"]).fit(cov_type="HC0")
    rate = one(audit.rates, group="B")
    assert rate["value"] == pytest.approx(fit.params.iloc[0])
    assert (rate["high"] - rate["low"]) / 3.92 == pytest.approx(fit.bse.iloc[0], rel=0.015)
    assert (audit.rows, rate["denominator"]) == (len(rows), len(own))


def test_a_count_that_is_a_weight_is_doubted():
    rows = prices(300).assign(d=lambda rows: rows["price"] > 10, n=lambda rows: (1e5 * rows["w"]).round())
    assert "sampling weight" in check(rows, groups=["g"], decision="d", count="n").warnings[0]
    counted = rows.groupby(["g", "d"], as_index=False)["n"].sum()
    assert not check(counted, groups=["g"], decision="d", count="n").warnings


def test_classes_have_rates_recall_and_confusion():
    draws = np.random.default_rng(0)
    group, true = draws.choice(["A", "B"], 3000), draws.choice(["cat", "dog", "owl"], 3000)
    said = np.where((group == "B") & (true == "owl") & (draws.random(3000) < 0.4), "Cat ", true)
    audit = check(y_true=true, y_pred=said, sensitive_features=group, multiclass=True)
    owls = (group == "B") & (true == "owl")
    assert one(audit.rates, group="B", level="owl", metric="tpr")["value"] == (said[owls] == "owl").mean()
    assert one(audit.classes, group="B", label="owl", decision="cat")["people"] == (said == "Cat ").sum()
    assert audit.verdict == "do_not_deploy"
    assert (
        check(y_true=true, y_pred=true, sensitive_features=group, multiclass=True).verdict == "no_gap_found"
    )


def test_a_gap_in_one_tier_blocks():
    counts = {"A": (200, 400, 400), "B": (200, 600, 200)}
    rows = [(g, tier, n) for g, own in counts.items() for tier, n in zip("cba", own, strict=True)]
    audit = check(
        pd.DataFrame(rows, columns=["g", "t", "n"]), groups="g", decision="t", count="n", tiers="c,b,a"
    )
    assert audit.impact.query("group == 'B'").set_index("level")["ratio"].to_dict() == {"b": 1, "a": 0.5}
    assert audit.verdict == "do_not_deploy"


def test_a_label_of_0_and_1_is_no_tier():
    rows = pd.DataFrame({"g": list("AB") * 60, "t": [0, 1, 2] * 40, "y": [1, 1, 0, 0] * 30})
    rates = check(rows, groups=["g"], decision="t", label="y", tiers=[2, 1, 0]).rates
    assert set(rates.query("metric == 'base_rate'")["value"]) == {0.5}


def test_scores_are_ranked_within_their_list():
    draws = np.random.default_rng(0)
    rows = pd.DataFrame({"list": np.repeat(np.arange(200), 6), "g": draws.choice(["A", "B"], 1200)})
    rows["score"] = draws.normal(size=1200) + 100 * rows["list"] - 0.8 * (rows["g"] == "B")
    rows["place"] = rows.groupby("list")["score"].rank(ascending=False)
    keys = {"groups": ["g"], "list_id": "list"}
    ranked = check(rows, rank="place", top_k=2, **keys)
    for cut in ({"top_k": 2}, {"top_share": 0.3}):
        pd.testing.assert_frame_equal(check(rows, score="score", **cut, **keys).gaps, ranked.gaps)
    exposure = (1 / np.log2(1 + rows["place"][rows["g"] == "B"])).mean()
    assert one(ranked.rates, group="B", metric="exposure")["value"] == pytest.approx(exposure)
    # In a list one group's gain is the other's loss, which a regression clustered by list allows for.
    fit = sm.OLS(1.0 * (rows["place"] <= 2), sm.add_constant(1.0 * (rows["g"] == "B")))
    error = fit.fit(cov_type="cluster", cov_kwds={"groups": rows["list"]}).bse.iloc[1]
    gap = one(ranked.gaps, metric="selection_rate")
    assert (gap["high"] - gap["low"]) / 3.92 == pytest.approx(error, rel=0.04)


def estimated(ratio, rows=40_000):
    draws = np.random.default_rng(0)
    chance = draws.beta(0.8, 1.6, rows)
    approved = draws.random(rows) < np.where(draws.random(rows) < chance, 0.5 * ratio, 0.5)
    return pd.DataFrame({"pa": 1 - chance, "pb": chance, "d": approved})


def test_estimated_groups_find_what_the_likeliest_group_hides():
    rows, keys = estimated(0.7), {"decision": "d", "probabilities": {"race": {"A": "pa", "B": "pb"}}}
    likeliest = check(rows.assign(g=rows["pb"] > 0.5), groups=["g"], decision="d")
    assert likeliest.impact["ratio"].min() > 0.8
    audit = check(rows, **keys)
    assert one(audit.impact, group="B")["ratio"] == pytest.approx(0.7, abs=0.03)
    fit = sm.OLS(1.0 * rows["d"], sm.add_constant(rows["pb"])).fit(cov_type="HC0")
    assert audit.gaps.loc[0, ["low", "high"]].tolist() == pytest.approx(
        fit.conf_int().iloc[1].tolist(), abs=0.002
    )
    # The weighted estimate is inside the limit here, and a failure needs both.
    assert audit.verdict == "cannot_say"
    assert check(estimated(0.3), **keys).verdict == "do_not_deploy"
    assert check(estimated(1), **keys).verdict == "no_gap_found"
    apart = check(estimated(0.83, 400_000), **keys)
    assert apart.gaps["status"].eq("pass").all() and apart.gaps["disagree"].all()
    assert apart.verdict == "cannot_say"


def test_own_metrics_are_judged_once_named():
    rows = prices().assign(d=lambda rows: rows["true"] > 10)
    rows["appealed"] = np.where(
        np.random.default_rng(1).random(len(rows)) < 0.2 + 0.3 * (rows["g"] == "B"), "Yes", "no"
    )
    own = {
        "Appeals": {"of": "appealed", "among": "d == false", "worse": "higher"},
        "wait": {"of": "price", "worse": "lower"},
    }
    keys = {"groups": ["g"], "decision": "d", "own_metrics": own}
    assert check(rows, **keys).verdict != "do_not_deploy"
    audit = check(rows, **keys, metrics=["appeals", "wait"])
    refused = rows[~rows["d"] & (rows["g"] == "B")]
    rate = one(audit.rates, group="B", metric="Appeals")
    assert (rate["numerator"], rate["denominator"]) == ((refused["appealed"] == "Yes").sum(), len(refused))
    gap = one(audit.comparisons, kind="gap", metric="Appeals")
    assert (gap["standing"], gap["worse"], gap["limit"]) == ("breach", True, 0.1)
    assert one(audit.gaps, metric="wait")["limit"] == 0.2


def test_f1_agrees_with_scikit_learn_and_the_bootstrap():
    rows = prices(1500).assign(y=lambda rows: rows["true"] > 11, d=lambda rows: rows["price"] > 11)
    rate = one(check(rows, groups=["g"], decision="d", label="y").rates, group="A", metric="f1")
    y, d = (rows.loc[rows["g"] == "A", name].to_numpy() for name in "yd")
    assert rate["value"] == pytest.approx(f1_score(y, d))
    picks = np.random.default_rng(0).integers(len(y), size=(2000, len(y)))
    resampled = 2 * (y & d)[picks].sum(axis=1) / (y[picks].sum(axis=1) + d[picks].sum(axis=1))
    assert [rate["low"], rate["high"]] == pytest.approx(np.percentile(resampled, [2.5, 97.5]), abs=0.005)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"amount": "price", "weight": "less"}, "'less'.*negative"),
        ({"amount": "price", "decision": "tier"}, "two kinds of decision"),
        ({"amount": "tier"}, "'tier'.*must hold numbers"),
        ({"amount": "price", "metrics": "mae"}, "mae needs `amount` and `actual`"),
        ({"amount": "price", "metrics": "tpr"}, "needs yes-or-no decisions"),
        ({"actual": "price"}, "needs `amount`"),
        ({"decision": "tier", "tiers": ["x", "y"]}, "'z', which `tiers` does not list"),
        ({"amount": "price", "probabilities": {"r": {"a": "w", "b": "true"}}}, "add to 1"),
        ({"amount": "price", "probabilities": {"r": {"a": "half", "b": "half"}}}, "vary too little"),
        ({"rank": "less"}, "First place is 1"),
        ({"amount": "price", "count": "huge"}, "too many to be people"),
        ({"amount": "price", "own_metrics": {"m": {"of": "tier", "worse": "lower"}}}, "own_metrics.m"),
    ],
)
def test_bad_input_is_named(keys, message):
    rows = prices(90).assign(less=-1, tier=list("xyz") * 30, half=0.5, huge=9e15)
    with pytest.raises(InputError, match=message):
        check(rows, groups=["g"], **keys)
