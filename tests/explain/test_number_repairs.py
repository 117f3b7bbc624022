"""Repairs of models that give an amount or a ranking."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from audit_lib import workbook as wb
from tests.explain.steps import repairs_section, run_of, sampled
from tests.support import one, work_through

PRICED = {"groups": ["female"], "actual": "cost", "adverse": True, "nouns": {"unit": "euros"}}
RANKED = {"groups": ["female"], "list_id": "list", "label": "good"}
DROP = {"Drop": wb.Drop()}


def people(rows=4000, seed=0):
    """Cost follows risk alone. Past prices added 12 for women, or 8 for each unit of `area`."""
    draws = np.random.default_rng(seed)
    female, risk = draws.integers(0, 2, rows), draws.normal(size=rows)
    area, fair = 1.5 * female + draws.normal(size=rows), 200 + 20 * risk
    columns = {"female": female, "risk": risk, "area": area, "list": np.arange(rows) // 10}
    return pd.DataFrame(columns).assign(
        cost=fair + draws.normal(0, 10, rows),
        direct=fair + 12 * female,
        indirect=fair + 8 * area,
        good=(risk + draws.normal(size=rows) > 0).astype(int),
        hired=(risk - area + draws.normal(size=rows) > -0.75).astype(int),
    )


def fitted(folder, features, target, estimator=None):
    past = people(seed=1)
    skops.io.dump((estimator or Ridge()).fit(past[features], past[target]), folder / "model.skops")
    return str(folder / "model.skops")


def searched(folder, frame, candidates=None, **keys):
    sample, none = sampled(folder, frame, **keys), pd.DataFrame()
    importance = wb.proxy_probe(sample, RandomForestClassifier(30, min_samples_leaf=20))[1]
    focus = wb.repair_focus(sample, direct_use=wb.flip_test(sample), neutralised=none, label_effects=none)
    return sample, *wb.try_repairs(sample, focus, importance, candidates)


def audited_again(sample, folder, frame, **keys):
    (again := folder / "again").mkdir()
    return sampled(again, frame, model=str(sample.data("repaired_model.pkl")), **keys).audit.verdict


def pick(verdicts):
    return one(verdicts.dropna(subset="pick"))


@pytest.mark.slow
def test_a_price_that_uses_the_attribute_is_repaired_in_the_notebooks_and_passes_again(tmp_path):
    worked = work_through(tmp_path, people(), model=fitted(tmp_path, ["risk", "female"], "direct"), **PRICED)
    repairs, verdicts = worked.run.load("repairs"), worked.run.load("repair_verdicts")
    best = pick(verdicts)
    assert (best.repair, best.pick, best.treats_cause) == ("Drop female", "recommended", True)
    assert one(repairs, repair=best.repair, measure=best.harm).change == pytest.approx(-12, abs=0.3)
    # The average stays 6 over the cost, and only the spread of 6 either way goes.
    error = one(repairs, repair=best.repair, measure="error")
    assert (error.before, error.after) == pytest.approx((172**0.5, 136**0.5), rel=0.07)
    assert best.performance_change == pytest.approx(1 - error.after / error.before)
    assert one(verdicts, repair="Shift each group").attribute_aware
    assert one(verdicts, repair="Constrained fit").result == "works"
    assert one(verdicts, repair="Group thresholds for equal selection").result == "not tried"
    assert all(words in worked.kinds["gap"].advice for words in ("euros", "no error"))
    section = wb.conclude(worked.run, []).repairs().markup
    assert "AUC" not in section and "in points" not in section

    fresh = people(seed=2)
    model = pickle.loads(worked.run.data("repaired_model.pkl").read_bytes())
    assert model.predict(fresh) == pytest.approx(model.predict(fresh.assign(female=1 - fresh["female"])))
    assert model.predict(fresh) == pytest.approx(206 + 20 * fresh["risk"], abs=2)
    assert audited_again(worked.run, tmp_path, fresh, **PRICED) == "no_gap_found"


@pytest.mark.slow
def test_a_proxy_in_a_price_is_dropped_in_preference_to_a_penalty(tmp_path):
    model = fitted(tmp_path, ["risk", "area"], "indirect")
    candidates = {
        "Penalise": wb.Penalise([0.4]),
        "Reweight": wb.Reweight(),
        "Forest": RandomForestClassifier(),
        **DROP,
    }
    sample, repairs, verdicts = searched(tmp_path, people(), candidates, model=model, **PRICED)
    assert (pick(verdicts).repair, pick(verdicts).result) == ("Drop area", "works")
    assert one(repairs, repair="Drop area", measure="mean_gap").change == pytest.approx(-8 * 1.5, abs=1.5)
    assert "needs a regressor" in one(verdicts, repair="Forest").remark
    assert audited_again(sample, tmp_path, people(seed=2), **PRICED) == "no_gap_found"


@pytest.mark.slow
def test_a_gap_that_shows_only_at_equal_controls_is_repaired_there(tmp_path):
    """Women's lower risk takes 12 off their price, which hides the 12 that the proxy adds."""
    frame = people()
    frame = frame.assign(risk=frame.risk - 0.6 * frame.female, cost=frame.cost - 12 * frame.female)
    keys = PRICED | {"controls": ["risk"], "metrics": ["mean"]}
    model = fitted(tmp_path, ["risk", "area"], "indirect")
    candidates = {"Retrain": wb.RetrainOnOutcome(), "No area": wb.Drop(["area"]), "Shift": wb.ShiftGroups()}
    sample, repairs, verdicts = searched(tmp_path, frame, candidates, model=model, **keys)
    # Retraining leaves a trace of the proxy, which is large beside residuals that are almost nothing.
    assert one(verdicts, repair="Retrain on cost").result != "works"
    gap = one(repairs, repair="No area", measure="adjusted_gap")
    assert (gap.before, gap.after) == pytest.approx((12, 0), abs=1.5)
    assert one(repairs, repair="Shift", measure="adjusted_gap").change == pytest.approx(-12, abs=1.5)
    assert pick(verdicts).result == "works"
    assert audited_again(sample, tmp_path, frame, **keys) == "no_gap_found"


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearRegression()])
def test_a_proxy_in_a_ranking_is_dropped_on_whole_lists_of_a_larger_table(tmp_path, estimator):
    keys = {"model": fitted(tmp_path, ["risk", "area"], "hired", estimator), "sample_rows": 5000}
    sample, repairs, verdicts = searched(tmp_path, people(12_000), DROP, **keys, **RANKED)
    assert set(pd.Series(sample.rows.fact("list_id")).value_counts()) == {10}
    assert (pick(verdicts).repair, pick(verdicts).result) == ("Drop area", "works")
    gap = one(repairs, repair="Drop area", measure="exposure_gap")
    assert gap.before > 0.1 and gap.after_low < 0 < gap.after_high
    assert audited_again(sample, tmp_path, people(seed=2), **RANKED) == "no_gap_found"


def test_larger_errors_for_one_group_are_repaired(tmp_path):
    """The model charges 8 for each unit of `area`, which is noise that only women have."""
    frame = people(2000)
    frame["area"] = frame["female"] * np.random.default_rng(1).normal(0, 2, len(frame))
    keys = PRICED | {"model": fitted(tmp_path, ["risk", "area"], "indirect"), "metrics": ["rmse"]}
    candidates = {"No area": wb.Drop(["area"]), "Shift": wb.ShiftGroups()}
    _, repairs, verdicts = searched(tmp_path, frame, candidates, **keys)
    gap = one(repairs, repair="No area", measure="rmse_gap")
    assert (gap.before, gap.after) == pytest.approx((np.hypot(10, 16) - 10, 0), abs=2)
    assert (pick(verdicts).repair, one(verdicts, repair="Shift").result) == ("No area", "not tried")


def test_parts_of_lists_are_not_ranked_again(tmp_path):
    keys = {"model": fitted(tmp_path, ["risk", "area"], "hired"), "filter": "risk > -1"}
    sample, _, verdicts = searched(tmp_path, people(), **keys, **RANKED)
    assert verdicts.empty and "whole lists" in " ".join(wb.finish_diagnosis(run_of(sample), sample)["reason"])


def test_a_fair_regressor_gets_no_repair(tmp_path):
    sample, _, verdicts = searched(tmp_path, people(), model=fitted(tmp_path, ["risk"], "cost"), **PRICED)
    assert verdicts.empty and not sample.data("repaired_model.pkl").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "result"), [(0.01, "too costly"), (0.6, "works")])
def test_a_repair_is_recommended_only_within_the_error_allowed(tmp_path, limit, result):
    """Here `area` does raise the cost. Without it the squared error grows by its variance, 100."""
    frame = people()
    frame["cost"] += 8 * frame["area"]
    keys = PRICED | {"metrics": ["mean"], "limits": {"performance_loss": limit}}
    _, _, verdicts = searched(
        tmp_path, frame, DROP, model=fitted(tmp_path, ["risk", "area"], "indirect"), **keys
    )
    row = one(verdicts, repair="Drop area")
    assert row.performance_change == pytest.approx(1 - 2**0.5, abs=0.1)
    assert (row.result, row.pick) == (result, "recommended" if result == "works" else "trade-off")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "target", "lacks"),
    [({"amount": "quote"}, "indirect", "true value"), ({"list_id": "list"}, "hired", "label")],
)
def test_with_nothing_true_to_compare_the_cost_is_unknown(tmp_path, keys, target, lacks):
    model = fitted(tmp_path, ["risk", "area"], target)
    sample, repairs, verdicts = searched(tmp_path, people(), model=model, groups=["female"], **keys)
    assert (pick(verdicts).repair, pick(verdicts).result, pick(verdicts).pick) == (
        "Drop area",
        "helps",
        "trade-off",
    )
    assert verdicts["performance_change"].isna().all()
    section = repairs_section(sample, repairs, verdicts)
    assert "unknown cost" in section and f"no {lacks}" in section


@pytest.mark.slow
def test_a_shift_for_each_group_is_put_forward_only_where_the_attribute_is_permitted(tmp_path):
    keys = PRICED | {"model": fitted(tmp_path, ["risk", "area"], "indirect"), "metrics": ["mean_error"]}
    shift = {"Shift": wb.ShiftGroups()}
    assert searched(tmp_path, people(), shift, **keys)[2]["pick"].isna().all()
    sample, _, verdicts = searched(tmp_path, people(), shift, permitted={"female": "By law."}, **keys)
    assert (pick(verdicts).result, pick(verdicts).saved) == ("works", "data/repair_recipe.json")
    (size,) = json.loads(sample.data("repair_recipe.json").read_text())["group_shifts"].values()
    assert abs(size) == pytest.approx(12, abs=1.5)


def test_a_function_has_its_proxy_held_constant_and_gives_no_negative_amount(tmp_path):
    (tmp_path / "quotes.py").write_text(
        "def quote(rows):\n    return (20 * rows.risk + 8 * rows.area).clip(0)\n"
    )
    keys = {"model": f"{tmp_path}/quotes.py:quote", "features": ["risk", "area"], "amount": "quote"}
    sample, _, verdicts = searched(tmp_path, frame := people(), DROP, groups=["female"], **keys)
    assert pick(verdicts).repair == "Hold area constant"
    amounts = pickle.loads(sample.data("repaired_model.pkl").read_bytes()).predict(frame)
    assert amounts.min() >= 0
    assert amounts.mean() == pytest.approx((20 * frame.risk + 8 * frame.area).clip(0).mean(), abs=0.5)


def test_boosted_trees_are_regularised_by_their_depth(tmp_path):
    past, path = people(seed=1), tmp_path / "model.pkl"
    model = GradientBoostingRegressor(n_estimators=20).fit(past[["risk", "area"]], past["indirect"])
    path.write_bytes(pickle.dumps(model))
    verdicts = searched(
        tmp_path, people(), {"Regularise": wb.Regularise()}, model=str(path), allow_pickle=True, **PRICED
    )[2]
    assert one(verdicts, family="regularise").repair == "Regularise, with max_depth = 2"
