"""The whole workbook on users' tables and models."""

import json

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.explain.steps import examined, repaired, sampled
from tests.support import facts_of, messy_people, one, work_through

FEATURES = ["merit", "area", "job"]


def assert_shares_add_up(worked, explainer):
    shares = wb.gap_shares(wb.draw_sample(worked.run))
    assert set(shares["explainer"]) == {explainer}
    for _, rows in shares.groupby(["attribute", "group"]):
        assert rows["share"].sum() == pytest.approx(rows["gap"].iat[0], abs=1e-6)
    by_sex = shares[shares["attribute"] == "sex"]
    assert by_sex.loc[by_sex["share"].abs().idxmax(), "feature"] in ("area", "sex")


@pytest.mark.slow
def test_a_text_proxy_and_a_biased_label_are_named(tmp_path):
    keys = {"groups": ["sex", "age"], "bands": {"age": [30, 45, 60]}, "label": "granted", "outcome": "paid"}
    worked = examined(tmp_path, messy_people(5000), features=[*FEATURES, "sex"], **keys)
    assert (worked.kinds["proxy"].severity, "area" in worked.kinds["proxy"].title) == ("high", True)
    assert (worked.kinds["label"].severity, worked.kinds["label"].group) == ("high", "female")
    assert "direct_use" not in worked.mechanisms
    effect = one(worked.run.load("label_effects"), attribute="sex")
    assert effect.odds_low < np.exp(1.2) < effect.odds_high
    assert_shares_add_up(worked, "linear")


def test_linear_shares_are_those_of_shaps_linear_explainer(tmp_path):
    import shap

    people = messy_people().assign(noise=np.random.default_rng(1).normal(size=3000))
    people["pay"] = people["merit"].fillna(0) * 3 + people["noise"]
    sample = sampled(tmp_path, people, groups=["sex"], actual="pay", features=["merit", "area", "noise"])
    shares = wb.gap_shares(sample)
    encoder, ridge = sample.model.estimator
    encoded, sex = encoder.transform(sample.audited.stored[sample.inputs]), sample.audited.group("sex")
    values = shap.LinearExplainer(ridge, shap.maskers.Independent(encoded, len(encoded))).shap_values(encoded)
    for row in shares.itertuples():
        own = values[:, [row.feature in name for name in encoder.get_feature_names_out()]].sum(axis=1)
        assert row.share == pytest.approx(own[sex == row.group].mean() - own[sex == row.reference].mean())
    assert list(shares["explainer"]) == ["linear"] * 3


@pytest.mark.slow
def test_a_linear_model_with_sparse_coefficients_is_explained_by_calls(tmp_path):
    sample = sampled(tmp_path, messy_people(), groups=["sex"], label="granted", features=["merit", "area"])
    sample.model.estimator[-1].sparsify()
    shares = wb.gap_shares(sample)
    assert set(shares["explainer"]) == {"kernel"}
    assert shares["share"].sum() == pytest.approx(shares["gap"].iat[0])


@pytest.mark.slow
@pytest.mark.usefixtures("no_repairs")
@pytest.mark.parametrize("outcome", [None, "paid"])
def test_label_bias_is_not_established_without_a_complete_outcome(tmp_path, outcome):
    people = messy_people().assign(paid=lambda frame: frame["paid"].where(frame["granted"] == 1))
    worked = work_through(
        tmp_path, people, brief=True, groups=["sex"], label="granted", outcome=outcome, features=["merit"]
    )
    finding = worked.kinds["label"]
    assert (finding.severity, "consistent with label bias" in finding.claim) == ("medium", True)
    assert "was not ruled out" in finding.rejected
    assert facts_of(worked.run, "audit")["rows"] == 900
    assert ("follow the past decision" in worked.report) == bool(outcome)


@pytest.mark.parametrize(
    ("slope", "shift", "reading"),
    [(1, 0, "matches the outcome"), (1, 3, "consistent"), (0.4, 0, "consistent")],
)
def test_a_real_difference_that_the_features_miss_never_establishes_label_bias(
    tmp_path, slope, shift, reading
):
    """Also where the outcome is far more common than the label, or noisier, which shrinks its gap."""
    people = messy_people(6000)
    log_odds = slope * (1.5 * people["merit"].fillna(0) + 1.2 * (people["sex"] == "male")) + shift
    people["paid"] = np.random.default_rng(1).random(6000) < 1 / (1 + np.exp(-log_odds))
    sample = sampled(
        tmp_path,
        people,
        groups=["sex"],
        decision="granted",
        label="granted",
        outcome="paid",
        features=["merit"],
    )
    assert one(wb.label_effects(sample)).reading == reading


def test_dropping_the_only_feature_is_no_repair(tmp_path):
    sample = sampled(
        tmp_path, messy_people(2000), groups=["sex"], label="granted", features=["area"], threshold=0.6
    )
    repairs, verdicts = repaired(sample, {"Drop": wb.Drop(), "Reweight": wb.Reweight()})
    assert one(verdicts, repair="Drop area").result == "not tried"
    reweighted = repairs.query("repair == 'Reweight'").set_index("measure")
    assert reweighted.loc[["group_favourable", "reference_favourable"], "change"].mean() == pytest.approx(
        0, abs=0.06
    )


def test_a_stray_word_in_a_numeric_feature_is_named(tmp_path):
    people = messy_people(300).astype({"merit": object})
    people.loc[0, "merit"] = "unknown"
    with pytest.raises(InputError, match=r"'merit'.*'unknown'.*`missing`"):
        work_through(tmp_path, people, groups=["sex"], label="paid", features=["merit"])


def test_a_saved_forest(tmp_path):
    encode = make_column_transformer(
        (SimpleImputer(), ["merit"]), (OneHotEncoder(handle_unknown="ignore"), ["area", "job"])
    )
    past = messy_people(seed=1).replace({None: np.nan})
    model = make_pipeline(encode, RandomForestClassifier(8, min_samples_leaf=40, random_state=0)).fit(
        past[FEATURES], past["granted"]
    )
    skops.io.dump(model, tmp_path / "model.skops")
    people = messy_people(1500)
    worked = examined(
        tmp_path,
        people,
        groups=["sex"],
        label="granted",
        model=str(tmp_path / "model.skops"),
        trusted_types=skops.io.get_untrusted_types(file=tmp_path / "model.skops"),
    )
    log = pd.read_parquet(worked.run.data("output_log.parquet"))
    assert log["score"].to_numpy() == pytest.approx(
        model.predict_proba(people[FEATURES].replace({None: np.nan}))[:, 1]
    )
    assert facts_of(worked.run, "provenance")["model_version"].startswith("sha256:")
    assert worked.kinds["proxy"].severity == "high"
    assert_shares_add_up(worked, "tree")


@pytest.mark.slow
@pytest.mark.parametrize(("permitted", "severity"), [({}, "critical"), ({"sex": "dosage differs"}, "low")])
def test_a_function_that_uses_the_attribute(tmp_path, permitted, severity):
    (tmp_path / "rule.py").write_text(
        "def decide(rows):\n    return rows['merit'].fillna(0) + 0.5 * (rows['sex'] == 'male') > 0\n"
    )
    people = messy_people(1000)
    keys = {"model": f"{tmp_path / 'rule.py'}:decide", "features": ["merit", "sex"], "permitted": permitted}
    worked = examined(tmp_path, people, groups=["sex"], **keys)
    flips = one(worked.run.load("direct_use"))
    assert flips.flips == people["merit"].fillna(0).between(-0.5, 0, inclusive="right").sum()
    assert worked.kinds["direct_use"].severity == severity
    if not permitted:
        assert_shares_add_up(worked, "kernel")


def test_a_slice_that_the_groups_average_away(tmp_path):
    people = messy_people(9000).assign(site=np.random.default_rng(1).choice(list("abcdefghij"), 9000))
    harmed = (people["sex"] == "female") & (people["site"] == "c")
    people["chosen"] = np.random.default_rng(2).random(9000) < np.where(harmed, 0.3, 0.8)
    keys = {"label": "paid", "features": ["site", "job"], "limits": {"harm_ratio": 1.5}}
    worked = examined(tmp_path, people, groups=["sex"], decision="chosen", **keys)
    (finding,) = (one for one in worked.conclusion.findings if one.severity == "high")
    assert finding.group == "female" and "site is c" in finding.title
    assert finding.people["low"] < 0.5 * (harmed & (people["paid"] == 1)).sum() < finding.people["high"]


def test_checks_without_inputs_say_what_they_need(tmp_path):
    worked = work_through(tmp_path, messy_people(300), groups=["sex"], decision="paid")
    assert "needs features" in worked.report
    assert "no label" in worked.conclusion.summary


def test_five_rows_and_one_group_give_a_report_that_cannot_say(tmp_path):
    people = messy_people(5).assign(sex="female")
    worked = work_through(
        tmp_path,
        people,
        groups=["sex", "granted"],
        score="age",
        threshold=40,
        label="paid",
        features=FEATURES,
    )
    assert (worked.conclusion.verdict, worked.mechanisms) == ("cannot_say", {"representation"})


def test_an_attribute_that_is_blank_for_everyone_cannot_be_cleared(tmp_path):
    worked = work_through(
        tmp_path, messy_people(200).assign(sex=None), groups=["sex"], decision="granted", label="paid"
    )
    assert worked.conclusion.verdict == "cannot_say"
    assert worked.conclusion.summary.startswith("Nothing was tested")
    assert "none is ruled out" in worked.report


@pytest.mark.slow
@pytest.mark.usefixtures("no_repairs")
def test_a_log_a_filter_top_share_and_repeated_people(tmp_path):
    people = messy_people(1200).assign(visit=range(1200), patient=np.arange(1200) // 3)
    log = people[["visit"]].assign(risk=people["merit"].fillna(0)).iloc[5:].sample(frac=1, random_state=0)
    log.to_csv(tmp_path / "log.csv", index=False)
    keys = {
        "id": "visit",
        "log": str(tmp_path / "log.csv"),
        "cluster": "patient",
        "filter": "age >= 21",
        "adverse": True,
    }
    worked = work_through(
        tmp_path,
        people,
        groups=["sex"],
        score="risk",
        top_share=0.25,
        label="paid",
        features=FEATURES,
        **keys,
    )
    kept = people.iloc[5:].query("age >= 21")
    assert facts_of(worked.run, "audit")["rows"] == len(kept)
    assert worked.run.load("confusion")["selected"].sum() == np.ceil(len(kept) / 4)
    assert facts_of(worked.run, "sample")["rows"] == kept["patient"].nunique()
    assert json.loads(worked.run.data("unmatched_ids.json").read_text()) == {"missing": list("01234")}


def test_the_label_cannot_be_a_feature(tmp_path):
    with pytest.raises(InputError, match=r"'paid'.*judged against"):
        work_through(tmp_path, messy_people(300), groups=["sex"], label="paid", features=["merit", "paid"])
