import json
import re
from dataclasses import replace

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from audit_lib import workbook as wb
from tests.explain.steps import aimed, examined, repairs_section, sampled
from tests.support import compared, finish, one, work_through

FEATURES = ["merit", "pay", "zip"]


def applicants(rows, seed=0, *, behind=0.0, bias=0.0):
    """`zip` tells the groups apart and earns nothing. B is `behind` in merit, and `bias` lowers its label."""
    draws = np.random.default_rng(seed)
    in_b = draws.random(rows) < 0.4
    merit, pay, zip_code = draws.normal(size=(3, rows)) + np.outer([-behind, 0, 1.5], in_b)
    odds = 1.5 * merit + 0.5 * pay
    people = pd.DataFrame({"g": np.where(in_b, "B", "A"), "merit": merit, "pay": pay, "zip": zip_code})
    paid, granted = (draws.random(rows) < expit(odds - lean * in_b) for lean in (0, bias))
    return people.assign(paid=paid.astype(int), granted=granted.astype(int))


def sample_of(folder, people, **keys):
    return sampled(folder, people, **{"groups": ["g"]} | keys)


def against_b(sample, **fields):
    return aimed(sample, "g", "B", "A", **fields)


def searched(sample, **fields):
    return wb.try_repairs(sample, against_b(sample, **fields), pd.DataFrame())


def reported(sample, **fields):
    """The verdicts on the repairs, and what the report says of them."""
    repairs, verdicts = searched(sample, **fields)
    return verdicts, repairs_section(sample, repairs, verdicts)


@pytest.mark.slow
def test_a_biased_label_is_repaired_at_its_root_and_the_saved_model_passes_a_full_audit(tmp_path):
    keys = {"groups": ["g"], "features": FEATURES, "sample_rows": 6000}
    first = work_through(
        tmp_path, applicants(6000, bias=1.2), brief=True, label="granted", outcome="paid", **keys
    )
    verdicts = first.run.load("repair_verdicts")
    best = one(verdicts, pick="recommended")
    assert (best.repair, best.result, best.treats_cause) == ("Retrain on paid", "works", True)
    assert set(verdicts.query("treats_cause")["family"]) == {"retrain"}
    assert verdicts["treats_cause"].dtype == bool
    assert "Retrain on paid" in first.conclusion.findings[0].steps[0]
    assert json.loads(first.run.data("repair_recipe.json").read_text())["refit_on"] == "paid"

    (later := tmp_path / "later").mkdir()
    model = str(first.run.folder / best.saved)
    adopted = examined(later, applicants(6000, 1), model=model, label="paid", **keys)
    assert (first.conclusion.verdict, adopted.conclusion.verdict) == ("do_not_deploy", "no_gap_found")
    finish(first.run), finish(adopted.run)
    selection = one(compared(first.run, adopted.run).performance, metric="selection_rate")
    assert selection.change == pytest.approx(0, abs=0.03)


def test_dropping_the_main_predictor_does_not_work(tmp_path):
    sample = sample_of(tmp_path, applicants(8000, behind=0.8), label="paid", features=["merit", "pay"])
    verdicts, said = reported(sample, drivers=("merit",))
    dropped = one(verdicts, repair="Drop merit")
    assert dropped.result == "too costly" and dropped.performance_change < -0.15
    assert not verdicts["treats_cause"].any() and "We recommend “Drop merit”" not in said
    works = verdicts.query("result == 'works'")
    assert (works["performance_change"] >= -0.01).all() and (works["selection_change"].abs() <= 0.02).all()


def test_with_one_logged_score_nothing_works_and_cut_offs_by_group_are_not_put_forward(tmp_path):
    people = applicants(8000, bias=1).eval("score = merit - 0.8 * (g == 'B')", engine="python")
    keys = {"label": "paid", "score": "score", "threshold": 0}
    verdicts, said = reported(sample_of(tmp_path, people, **keys))
    assert one(verdicts, repair="Group thresholds for equal selection").result == "works"
    assert verdicts["pick"].isna().all()
    assert "could test use g" in said and "needs “features”" in said
    permitted = sample_of(tmp_path, people, **keys, permitted={"g": "A lawful programme."})
    _, verdicts = searched(permitted)
    assert one(verdicts, pick="recommended").family == "group cut-offs"
    cuts = json.loads(permitted.data("repair_recipe.json").read_text())["group_cuts"]
    assert cuts["A"] - cuts["B"] == pytest.approx(0.8, abs=0.15)


def test_a_logged_score_is_penalised_through_its_features_and_kept_without_the_attribute(tmp_path):
    people = applicants(8000).eval("score = 1.5 * merit + 0.5 * pay - 0.6 * zip")
    sample = sample_of(tmp_path, people, label="paid", score="score", threshold=0, features=FEATURES)
    verdicts, said = reported(sample)
    assert one(verdicts, pick="recommended").family == "penalise" and "take legal advice" in said
    model = cloudpickle.loads(sample.data("repaired_model.pkl").read_bytes())
    fresh = applicants(20_000, 1).eval("score = 1.5 * merit + 0.5 * pay - 0.6 * zip")
    today, after = fresh["score"] >= 0, pd.Series(model.predict(fresh[["score", *FEATURES]]))
    gaps = [abs(selected.groupby(fresh["g"]).mean().diff().iat[1]) for selected in (today, after)]
    assert gaps[1] < gaps[0] / 2 and after.mean() == pytest.approx(today.mean(), abs=0.02)


def test_training_data_teaches_and_all_figures_come_from_rows_that_chose_nothing(tmp_path):
    training, people = applicants(3000, 1, bias=1.5), applicants(4000, 2, bias=1.5)
    fitted = LogisticRegression().fit(training[FEATURES], training["granted"])
    skops.io.dump(fitted, tmp_path / "model.skops")
    training.to_csv(tmp_path / "training.csv", index=False)
    files = {"model": str(tmp_path / "model.skops"), "training_data": str(tmp_path / "training.csv")}
    keys = {"label": "granted", "outcome": "paid", "sample_rows": 500, "repair_candidates": 2}
    sample = sample_of(tmp_path, people, **files, **keys)
    repairs, verdicts = searched(sample, cause="label_bias", proxies=("zip",))
    said = repairs_section(sample, repairs, verdicts)
    rows, paid = people, people["paid"]
    blind = LogisticRegression().fit(training[FEATURES[:2]], training["granted"])
    scores = fitted.predict_proba(rows[FEATURES])[:, 1], blind.predict_proba(rows[FEATURES[:2]])[:, 1]
    before, after = (roc_auc_score(paid, score) for score in scores)
    dropped = one(verdicts, repair="Drop zip")
    # A random two thirds of the 4,000 rows give the figures.
    assert dropped.performance_change == pytest.approx(after - before, abs=0.008)
    assert (dropped.treats_cause, one(verdicts, pick="recommended").repair) == (False, "Retrain on paid")
    assert re.search(r"“repair_candidates”[^.]*\b2\b", said)


@pytest.mark.slow
def test_a_repair_that_moves_the_harm_to_another_attribute_does_not_work(tmp_path):
    """`zip` is higher for B and for men, and `club` makes up for that to men alone."""
    people, draws = applicants(10_000), np.random.default_rng(1)
    people["sex"] = draws.choice(["f", "m"], len(people))
    people["club"] = (people["sex"] == "m") * 1.0
    people["zip"] += 3 * people["club"]
    people["paid"] = (draws.random(len(people)) < expit(people.eval("merit - 0.6 * (zip - 3 * club)"))) * 1
    keys = {"groups": ["g", "sex"], "label": "paid", "limits": {"performance_loss": 0.2}}
    sample = sample_of(tmp_path, people, **keys, features=["merit", "zip", "club"])
    repairs, verdicts = searched(sample, drivers=("club",))
    dropped = one(verdicts, repair="Drop club")
    assert dropped.result == "shifts harm" and "m (sex)" in dropped.remark
    assert one(repairs, repair="Drop club", measure="other_favourable").group == "m"


def test_equal_selection_shifts_harm_where_the_outcome_supports_the_gap(tmp_path):
    """The score depends only on repayment, so today those who repay are treated alike."""
    draws = np.random.default_rng(0)
    in_b = draws.random(3000) < 0.5
    paid = 1 * (draws.random(3000) < np.where(in_b, 0.35, 0.65))
    people = pd.DataFrame({"g": np.where(in_b, "B", "A"), "paid": paid, "granted": paid})
    people["score"] = 2 * paid + draws.normal(size=3000)
    keys = {"label": "granted", "outcome": "paid", "score": "score", "threshold": 1}
    sample = sample_of(tmp_path, people, **keys, metrics=["selection_rate"], limits={"performance_loss": 0.2})
    row = one(searched(sample)[1], repair="Group thresholds for equal selection")
    assert row.result == "shifts harm" and "trusted outcome" in row.remark


def test_a_repair_that_leaves_a_gap_in_one_segment_only_helps(tmp_path):
    people = applicants(8000).assign(job=np.resize(["sales", *"abcdefg"], 8000))
    people["score"] = people["merit"] - (people["g"] == "B") * np.where(people["job"] == "sales", 1.6, 0.4)
    sample = sample_of(tmp_path, people, label="paid", score="score", threshold=0, by=["job"])
    row = one(searched(sample)[1], repair="Group thresholds for equal selection")
    assert row.result == "helps" and "B (g) in sales" in row.remark


def test_hidden_counts_leave_no_ratio_to_work_back_from(tmp_path):
    people = applicants(2000).eval("score = merit - 2.6 * (g == 'B')", engine="python")
    sample = sample_of(tmp_path, people, label="paid", score="score", threshold=0, hide_counts_under=11)
    repairs, verdicts = searched(sample)
    assert repairs.query("measure == 'selection_gap'")["before"].isna().all()
    assert verdicts["ratio"].isna().all()


@pytest.mark.parametrize("usable", [True, False])
def test_where_nothing_works_a_nearby_threshold_for_everyone_is_offered(tmp_path, usable):
    """The ratio is 30/40 today. At 3 it is 36/42, or else 56/64, which selects far more people."""
    third = (2, 6) if usable else (24, 26)
    shares = {"A": [30, 30 - third[0], third[0], 20, 20], "B": [35, 35 - third[1], third[1], 15, 15]}
    cells = [(name, score + 1, 40 * n) for name, own in shares.items() for score, n in enumerate(own)]
    people = pd.DataFrame(cells, columns=["g", "score", "n"])
    sample = sample_of(tmp_path, people, score="score", threshold=4, count="n")
    _, said = reported(sample)
    assert bool(re.search(r"threshold of 3\b.*ratio of 0\.8", said)) == usable


def test_a_gap_against_a_biased_label_is_not_the_aim(tmp_path):
    """A blind rule selects more of the B whom the biased label refused, so by that label A looks wronged."""
    keys = {"label": "granted", "outcome": "paid", "score": "merit", "threshold": 0}
    sample, none = sample_of(tmp_path, applicants(8000, bias=2.5), **keys), pd.DataFrame()
    biased = pd.DataFrame([{"attribute": "g", "group": "B", "reference": "A", "reading": "established"}])
    aims = [
        wb.repair_focus(sample, direct_use=none, neutralised=none, label_effects=label, patterns=none)
        for label in (none, biased)
    ]
    assert [(aim.group, aim.cause) for aim in aims] == [("A", ""), ("B", "label_bias")]


def test_a_penalty_through_a_copy_of_the_attribute_is_not_put_forward(tmp_path):
    """`title` names the group, so a penalty on it is a cut-off for each group."""
    people = applicants(4000).eval("score = 1.5 * merit + 0.5 * pay - 0.8 * (g == 'B')", engine="python")
    people["title"] = people["g"].map({"A": "Mr", "B": "Ms"})
    keys = {"label": "paid", "score": "score", "threshold": 0, "features": ["merit", "pay", "title"]}
    verdicts, said = reported(sample_of(tmp_path, people, **keys))
    assert verdicts["pick"].isna().all() and "features give the group away" in said


def test_a_repair_that_takes_a_small_group_past_its_limit_does_not_work(tmp_path):
    """The old are too few for their gap to be significant, but their loss is the same people's."""
    people = applicants(8000)
    people["age"] = np.where(np.arange(len(people)) % 16, "young", "old")
    people["pension"] = (people["age"] == "old") * 1.0
    people["zip"] -= 0.7 * people["pension"]
    people["score"] = people.eval("1.5 * merit + 0.5 * pay - 0.6 * zip - 0.45 * pension")
    keys = {"groups": ["g", "age"], "label": "paid", "score": "score", "threshold": 0}
    sample = sample_of(tmp_path, people, **keys, features=FEATURES)
    repairs, verdicts = searched(sample)
    strong = one(verdicts, repair="Penalise what predicts the group, strength 0.4")
    old = one(repairs, repair=strong.repair, measure="other_favourable", group="old")
    assert old.after / 0.42 < 0.8 < old.before / 0.42
    assert strong.result == "helps" and "old (age)" in strong.remark
    assert one(verdicts, pick="recommended").ratio < strong.ratio


def function_of_the_group(rows):
    return expit(1.5 * rows["merit"] + 0.5 * rows["pay"] - 0.6 * rows["zip"] - (rows["g"] == "B"))


def test_a_function_that_takes_the_attribute_is_penalised_without_it(tmp_path):
    model = "tests.explain.test_search:function_of_the_group"
    sample = sample_of(tmp_path, applicants(5000), label="paid", model=model, features=[*FEATURES, "g"])
    verdicts, said = reported(sample, cause="direct_use", proxies=("zip",))
    assert set(verdicts.query("attribute_aware")["family"]) == {"group cut-offs"}
    assert one(verdicts, repair="Hold g constant").result == "not enough"
    assert one(verdicts, pick="recommended").repair == "Hold g and zip constant"
    assert "Who gains and who loses" in said


@pytest.mark.slow
def test_a_repaired_model_says_so_and_its_cost_counts_towards_the_next_repair(tmp_path):
    people = applicants(8000).eval("score = 1.5 * merit + 0.5 * pay - 0.6 * zip")
    (tmp_path / "first").mkdir()
    first = sample_of(tmp_path / "first", people, label="paid", score="score", threshold=0, features=FEATURES)
    repairs, verdicts = searched(first)
    picked, path = one(verdicts, pick="recommended"), first.data("repaired_model.pkl")
    model = cloudpickle.loads(path.read_bytes())
    assert "estimates g" in model.repair_note_
    assert model.auc_lost == pytest.approx(max(-picked.performance_change, 0))
    assert one(repairs, repair=picked.repair, measure="gain", group="B").decisions > 0

    path.write_bytes(cloudpickle.dumps(replace(model, auc_lost=0.05)))
    again = sample_of(tmp_path, people, label="paid", model=str(path), allow_pickle=True, threshold=0.5)
    assert "result of the repair" in again.model.estimator.repair_note_
    later = searched(again)[1].dropna(subset="performance_change")
    assert len(later) and (later["performance_change"] < -0.03).all()
