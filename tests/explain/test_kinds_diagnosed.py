"""Notebooks 01, 02 and 04 on amounts, tiers, rankings, weights, estimated groups and segments."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import skops.io
import statsmodels.formula.api as smf
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import DecisionTreeClassifier

import audit_lib
from audit_lib import workbook as wb
from tests.explain.steps import decided, measure, repaired, sampled
from tests.support import facts_of, main, new_run, one, run_cells


@pytest.fixture
def diagnosed(tmp_path):
    """Notebook 03 is slow to draw, so its tables are made directly."""

    def diagnosed(frame, **keys):
        frame.to_csv(path := tmp_path / "people.csv", index=False)
        run = new_run(tmp_path / "outputs", **{"data": str(path), "groups": ["sex"]} | keys)
        run_cells(run, 1, 2)
        measure(run)
        run.save(cross_check=wb.cross_check(run))
        return run_cells(run, 4).run

    return diagnosed


def people(rows=1500, seed=0):
    draws = np.random.default_rng(seed)
    female, merit = draws.random(rows) < 0.5, draws.normal(size=rows)
    area = female + draws.normal(size=rows)
    price = 100 + 10 * merit + 4 * area + 5 * female
    chance = 1 / (1 + np.exp(0.5 - area))
    first = merit - 0.6 * female + draws.normal(size=rows) > 0
    return pd.DataFrame(
        {
            "sex": np.where(female, "female", "male"),
            "female": female.astype(int),
            "merit": merit,
            "area": area,
            "price": price.round(2),
            "cost": price + draws.normal(0, 3, rows),
            "tier": pd.cut(merit - 0.5 * female, [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"]),
            "good": (merit + draws.normal(size=rows) > 0).astype(int),
            "score": 1 / (1 + np.exp(0.6 * area - merit)),
            "list": np.arange(rows) // 10,
            "job": draws.choice(["01", "02"], rows),
            "day": draws.choice(["2025-01-15", "2025-02-15"], rows),
            "w": draws.uniform(1, 3, rows),
            "p_f": chance,
            "p_m": 1 - chance,
            "screen": np.where(first, "pass", "fail"),
            "offer": np.where(first, np.where(merit > 0.5, "yes", "no"), None),
        }
    )


def saved(model, folder):
    skops.io.dump(model, folder / "model.skops")
    return str(folder / "model.skops")


def log_of(run):
    return pd.read_parquet(run.data("output_log.parquet"))


def reason(run, check):
    return one(run.load("skipped"), check=check)["reason"]


@pytest.mark.slow
def test_a_regressor_gives_the_amount_and_its_use_of_the_attribute_is_measured(diagnosed, tmp_path):
    frame = people()
    fields = frame[["merit", "area", "female"]]
    model = LinearRegression().fit(fields, frame["price"])
    keys = {
        "groups": ["female"],
        "adverse": True,
        "controls": ["merit", "area"],
        "scenarios": {"top": "merit > 0"},
    }
    run = diagnosed(frame, model=saved(model, tmp_path), actual="cost", reference={"female": "0"}, **keys)
    assert log_of(run)["amount"].to_numpy() == pytest.approx(model.predict(fields))
    flips = one(run.load("direct_use"))
    assert (flips["group"], flips["share"], flips["change"]) == ("1", 1, pytest.approx(5, abs=0.01))
    adjusted = one(run.load("adjusted"))
    assert adjusted["difference"] == pytest.approx(5, abs=0.4) and adjusted["reading"] == "remains"
    shares = run.load("shap").set_index("feature")
    means = fields.groupby(frame["female"].to_numpy()).mean()
    assert shares["share"].to_numpy() == pytest.approx(model.coef_ * means.diff().iloc[1].to_numpy())
    assert one(run.load("probe"))["found"]
    assert set(run.load("cross_check")["metric"]) == {"mean", "mean_error", "mae", "rmse"}
    assert "needs yes-or-no decisions" in reason(run, "Harm in a slice")
    assert one(run.load("repair_verdicts"), repair="Drop female")["result"] == "too costly"
    assert set(wb.scenario_rates(run)["metric"]) >= {"mix", "mean", "mae"}


@pytest.mark.slow
def test_logged_amounts_are_audited_and_the_share_not_reproduced_is_kept(diagnosed, tmp_path):
    frame = people()
    model = RandomForestRegressor(5, max_depth=4, random_state=0).fit(
        frame[["merit", "area"]], frame["price"]
    )
    frame["price"] = model.predict(frame[["merit", "area"]]).round(2) + 3 * (frame.index % 5 == 0)
    run = diagnosed(
        frame, model=saved(model, tmp_path), amount="price", trusted_types=["sklearn.tree._tree.Tree"]
    )
    assert log_of(run)["amount"].to_numpy() == pytest.approx(frame["price"])
    assert facts_of(run, "sample")["model_agreement"] == pytest.approx(0.8)
    assert set(run.load("shap")["explainer"]) == {"tree"}


def test_a_function_gives_an_amount_under_a_new_name_but_not_under_a_misspelt_one(tmp_path):
    (tmp_path / "quotes.py").write_text("def quote(rows):\n    return 50 + rows['merit']\n")
    keys = {"model": f"{tmp_path}/quotes.py:quote", "features": ["merit"]}
    frame = people(600)
    assert log_of(decided(tmp_path, frame, amount="quote", **keys))["amount"].to_numpy() == pytest.approx(
        50 + frame["merit"]
    )
    with pytest.raises(audit_lib.InputError, match="Did you mean 'price'"):
        decided(tmp_path, frame, amount="prices", **keys)


def test_features_and_a_true_value_train_a_reference_regression(tmp_path):
    frame = people()
    log = log_of(decided(tmp_path, frame, features=["merit", "area", "sex"], actual="cost"))
    blind = smf.ols("cost ~ merit + area", frame).fit().predict(frame)
    assert len(log) == 450
    assert log["amount"].to_numpy() == pytest.approx(blind[log["record"] - 1], abs=1.5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [{"tiers": ["low", "mid", "high"]}, {"multiclass": True}])
def test_a_classifier_of_several_classes_is_a_model(diagnosed, tmp_path, kind):
    frame = people()
    fields = frame[["merit", "female"]]
    model = LogisticRegression().fit(fields, frame["tier"].astype(str))
    keys = {"groups": ["female"], "label": "tier", "controls": ["merit"], "scenarios": {"top": "merit > 0"}}
    run = diagnosed(frame, model=saved(model, tmp_path), **keys, **kind)
    assert list(log_of(run)["decision"]) == list(model.predict(fields))
    swapped = model.predict(fields.assign(female=1 - fields["female"])) != model.predict(fields)
    assert one(run.load("direct_use"))["flips"] == swapped.sum()
    assert facts_of(run, "sample")["model_agreement"] == 1
    assert len(run.load("adjusted")) == (2 if "tiers" in kind else 3)
    assert {"selection_rate", "tpr"} <= set(run.load("cross_check")["metric"])
    assert "level" in wb.scenario_rates(run)


def test_a_reference_model_learns_tiers(tmp_path):
    frame = people()
    log = log_of(decided(tmp_path, frame, features=["merit"], label="tier", tiers=["low", "mid", "high"]))
    assert (log["decision"].to_numpy() == frame["tier"].astype(str)[log["record"] - 1]).mean() > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("cut", [{}, {"top_k": 3}])
def test_a_models_scores_are_ranked_within_each_list(diagnosed, tmp_path, cut):
    (tmp_path / "ranker.py").write_text("def fit(rows):\n    return 9 * rows['merit'] - 9 * rows['area']\n")
    frame = people(3000)
    keys = {"model": f"{tmp_path}/ranker.py:fit", "features": ["merit", "area"], "label": "good"}
    run = diagnosed(frame, list_id="list", controls=["merit"], **keys, **cut)
    ranks = (frame["merit"] - frame["area"]).groupby(frame["list"]).rank(ascending=False)
    log = log_of(run).sort_values("record")
    assert list(log["rank"]) == list(ranks)
    assert "exposure" in set(run.load("cross_check")["metric"])
    if cut:
        assert list(log["decision"]) == list(ranks <= 3)
        assert one(run.load("neutralised"), feature="area")["role"] == "proxy"
        assert not one(run.load("patterns"), pattern="threshold")["found"]
        assert "within lists" in reason(run, "Repairs")


def test_ranks_in_the_table_need_no_score(diagnosed):
    frame = people(600).assign(place=lambda rows: rows.groupby("list")["score"].rank(ascending=False))
    run = diagnosed(frame, rank="place", list_id="list", top_k=2, label="good", features=["merit"])
    assert log_of(run)["decision"].sum() == 120


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("column", "ranked"), [("merit", True), ("area", False)])
def test_a_model_with_tied_scores_is_tested_only_if_it_gives_the_logged_order(tmp_path, column, ranked):
    """`merit` sets the places, of which the first five are shown."""
    (tmp_path / f"by_{column}.py").write_text(f"def fit(rows):\n    return 1.0 * (rows['{column}'] > 0.5)\n")
    frame = people(600).assign(place=lambda rows: rows.groupby("list")["merit"].rank(ascending=False))
    frame["place"] = frame["place"].where(frame["place"] <= 5)
    keys = {"model": f"{tmp_path}/by_{column}.py:fit", "features": [column]}
    agreement = sampled(tmp_path, frame, rank="place", list_id="list", **keys).agreement
    assert (agreement.share == 1, not agreement.fault) == (ranked, ranked)


def test_a_funnel_is_logged_end_to_end_and_no_one_model_repairs_it(diagnosed):
    frame = people().assign(
        offer=lambda rows: rows["offer"].mask((rows["female"] == 1) & (rows["merit"] < 1.2), "no")
    )
    run = diagnosed(
        frame, stages=["screen", "offer"], decision_positive=["pass"], score="score", label="good"
    )
    assert list(log_of(run)["decision"]) == list(frame["offer"] == "yes")
    assert "in several stages" in reason(run, "Repairs") and run.load("repair_verdicts").empty


def test_nobody_is_put_in_an_estimated_group(diagnosed):
    frame = people(3000).drop(columns="sex")
    chances = {"sex": {"f": "p_f", "m": "p_m"}}
    keys = {
        "features": ["merit", "area"],
        "label": "good",
        "controls": ["merit"],
        "scenarios": {"a": "merit > 0"},
    }
    run = diagnosed(frame, probabilities=chances, score="score", threshold=0.5, **keys)
    assert one(run.load("cell_sizes"), group="f")["people"] == round(frame["p_f"].sum())
    assert all(run.load(name).empty for name in ("probe", "patterns", "adjusted", "slices", "repairs"))
    assert "no attribute is inferred" in one(run.load("skipped"))["reason"]


def decided_by_cell(cells, size, *, noise, penalty, seed=0):
    """Each cell has a cut of its own, and women crowd into the strict ones and score lower."""
    draws = np.random.default_rng(seed)
    cell = np.arange(cells * size) // size
    cut = np.linspace(-1, 1, cells)[cell]
    female = draws.random(len(cell)) < 0.5 + 0.35 * cut
    score = draws.normal(size=len(cell)) - 0.5 * female
    hired = score - penalty * female + noise * draws.normal(size=len(cell)) > cut
    return pd.DataFrame({"sex": np.where(female, "f", "m"), "cell": cell, "score": score, "hired": hired})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "cells", "noise"), [("by", 2, 0), ("by", 3, 0.4), ("list_id", 500, 0), ("list_id", 500, 0.4)]
)
@pytest.mark.parametrize("penalty", [0, 0.6])
def test_a_blind_cut_may_differ_by_segment_or_list(tmp_path, key, cells, noise, penalty):
    frame = decided_by_cell(cells, 4000 // cells, noise=noise, penalty=penalty)
    sample = sampled(tmp_path, frame, score="score", decision="hired", **{key: "cell"})
    row = one(wb.gap_patterns(sample), pattern="threshold")
    assert row["found"] == bool(penalty)
    assert row["group"] == "f" or not penalty


def test_causes_stand_for_the_weighted_population(tmp_path):
    """Refused women were sampled four times as often, which alone looks like a stricter cut."""
    frame = decided_by_cell(1, 12_000, noise=1, penalty=0)
    frame["w"] = np.where((frame["sex"] == "f") & ~frame["hired"], 1, 4)
    frame = frame[np.random.default_rng(1).random(len(frame)) < 1 / frame["w"]]
    keys = {"score": "score", "decision": "hired", "controls": ["score"]}
    assert one(wb.gap_patterns(sampled(tmp_path, frame, **keys)), pattern="threshold")["found"]
    sample = sampled(tmp_path, frame, weight="w", **keys)
    assert not one(wb.gap_patterns(sample), pattern="threshold")["found"]
    assert not one(wb.adjusted_gaps(sample))["significant"]


def test_a_breach_in_one_segment_gets_no_repair_from_the_whole(diagnosed):
    frame = people(6000).assign(job=np.arange(6000) % 8)
    frame["hired"] = frame["merit"] - 1.0 * frame["female"] * (frame["job"] == 0) > 0
    run = diagnosed(frame, decision="hired", score="merit", by=["job"], time="day", label="good")
    assert run.load("repair_verdicts").empty
    assert "everyone together" in reason(run, "Causes and repairs within 0")


def test_an_own_metric_leaves_a_repair_unproven(tmp_path):
    own = {"paid": {"of": "price", "worse": "higher"}}
    keys = {
        "metrics": ["selection_rate", "paid"],
        "own_metrics": own,
        "by": ["job"],
        "time": "day",
        "weight": "w",
    }
    sample = sampled(tmp_path, people(5000), score="score", threshold=0.5, label="good", **keys)
    results = set(repaired(sample)[1]["result"])
    assert "helps" in results and "works" not in results


def test_an_adjusted_amount_agrees_with_least_squares_on_real_mortgages(tmp_path, shared_data):
    frame = (
        pd.read_csv(shared_data / "hmda_pricing.zip")
        .query("black == 1 or white == 1")
        .sample(8000, random_state=0)
    )
    keys = {"groups": ["black"], "amount": "loan_to_value_ratio_std", "controls": ["term_360", "conforming"]}
    row = one(wb.adjusted_gaps(sampled(tmp_path, frame, **keys)))
    fit = smf.ols("loan_to_value_ratio_std ~ black + term_360 * conforming", frame).fit(cov_type="HC0")
    expected = [fit.params["black"], *fit.conf_int().loc["black"]]
    assert list(row[["difference", "low", "high"]]) == pytest.approx(expected, abs=0.015)


def test_the_probe_gets_levels_encoded_as_scikit_learn_encodes_them(tmp_path):
    seen = []

    class Probe(DecisionTreeClassifier):
        def predict_proba(self, X):
            seen.append(X)
            return super().predict_proba(X)

    draws = np.random.default_rng(0)
    frame = pd.DataFrame(draws.integers(0, [3, 150], (400, 2)), columns=["few", "many"]).map(
        "level {}".format
    )
    frame = frame.assign(sex=np.where(draws.random(400) < 0.3, "female", "male"), hired=frame.index % 2)
    sample = sampled(tmp_path, frame, decision="hired", features="few,many")
    wb.proxy_probe(sample, Probe())
    men = 1.0 * (sample.training.group("sex") == "male")
    theirs = TargetEncoder(target_type="continuous").fit(sample.training.fields, men)
    assert seen[0] == pytest.approx(theirs.transform(sample.held_out.fields) - theirs.target_mean_)


def test_changed_training_data_stops_the_run(tmp_path):
    frame, path = people(600), tmp_path / "training.csv"
    frame.to_csv(path, index=False)
    model = saved(LogisticRegression().fit(frame[["merit"]], frame["good"]), tmp_path)
    run = decided(tmp_path, frame, model=model, label="good", training_data=str(path))
    measure(run)
    frame.head(500).to_csv(path, index=False)
    with pytest.raises(audit_lib.InputError, match=r"training.*changed"):
        wb.draw_sample(run)


@pytest.mark.slow
def test_a_fitted_regressor_alone_gives_an_amount_in_a_run_that_verifies_and_exports(tmp_path, no_kernels):
    frame = people(600)
    model = LinearRegression().fit(frame[["merit", "area", "female"]], frame["price"])
    done = audit_lib.audit(frame, model=model, groups=["female"], adverse=True, outputs=tmp_path)
    means = frame.groupby("female")["price"].mean()
    assert one(done.load("rates"), group="1", metric="mean")["value"] == pytest.approx(means[1])
    assert "5.00 higher" in done.findings[0].gist
    assert main(["verify", str(done.folder)]) == 0
    assert main(["export", str(done.folder), "--output", str(tmp_path / "run.zip")]) == 0
    assert not [name for name in ZipFile(tmp_path / "run.zip").namelist() if "/data/" in name]
