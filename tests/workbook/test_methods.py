"""A data scientist changes the methods in a copy of notebook 04, and adds a check."""

import json
import re
import shutil
import traceback

import numpy as np
import pandas as pd
import pytest
import skops.io
import statsmodels.formula.api as smf
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.explain.test_search import FEATURES, against_b, applicants, sample_of
from tests.support import (
    ROOT,
    insert_cell,
    messy_people,
    new_run,
    one,
    work_through,
)

NOTEBOOK, NONE = "04_diagnose_mechanisms", pd.DataFrame()
MESSY = {"groups": ["sex"], "label": "granted", "outcome": "paid", "features": ["merit", "area", "job"]}
SMALL_PROBE = "probe_model.set_params(n_estimators=20)"
LOGISTIC_PROBE = "from sklearn.linear_model import LogisticRegression\nprobe_model = LogisticRegression()"


def edited(folder, cells):
    """A copy of the notebooks, with each of `cells` straight after the cell whose id is its key."""
    copy = shutil.copytree(ROOT / "notebooks", folder / "notebooks")
    for after, source in ({"probe-model": SMALL_PROBE} | cells).items():
        insert_cell(copy / f"{NOTEBOOK}.ipynb", after, source)
    return str(copy)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    return sample_of(folder, applicants(6000, bias=1.2), label="granted", features=FEATURES)


@pytest.mark.slow
def test_the_cells_hold_the_defaults(loans_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = wb.open_run(str(loans_run))
    sample = wb.draw_sample(run)
    probe, importance = wb.proxy_probe(sample)
    effects, moves = wb.label_effects(sample), wb.neutralise_proxies(sample, importance)
    focus = wb.repair_focus(sample, direct_use=NONE, neutralised=moves, label_effects=effects)
    tables = {"probe": probe, "probe_importance": importance, "label_effects": effects}
    tables |= {"shap": wb.gap_shares(sample), "repairs": wb.try_repairs(sample, focus, importance)[0]}
    for name, table in tables.items():
        numbers = table.select_dtypes(float).dropna(axis="columns")
        assert numbers.to_numpy() == pytest.approx(run.load(name)[numbers.columns].to_numpy()), name


@pytest.mark.slow
def test_another_probe_and_formula_give_what_the_libraries_give(tmp_path):
    cells = {"probe-model": LOGISTIC_PROBE, "label-formula": 'formula += " + merit:pay + I(zip ** 2)"'}
    cells |= {"focus": "focus = None"}
    keys = {"groups": ["g"], "label": "granted", "features": FEATURES, "notebooks": edited(tmp_path, cells)}
    worked = work_through(tmp_path, applicants(3000, bias=1.2), brief=True, **keys)
    sample = wb.draw_sample(worked.run)
    train, held = (
        rows.fields.assign(b=rows.group("g") == "B") for rows in (sample.training, sample.held_out)
    )
    direct = LogisticRegression().fit(train[FEATURES], train["b"])
    auc = roc_auc_score(held["b"], direct.decision_function(held[FEATURES]))
    assert one(worked.run.load("probe")).auc == pytest.approx(auc, abs=1e-4)
    falls = permutation_importance(direct, held[FEATURES], held["b"], scoring="roc_auc", random_state=0)
    importance = worked.run.load("probe_importance").set_index("feature").loc[FEATURES, "importance"]
    assert list(importance) == pytest.approx(falls.importances_mean, abs=0.04)
    assert "was LogisticRegression" in worked.report and "RandomForest" not in worked.report

    train["granted"] = sample.training.fact("label")
    fit = smf.logit("granted ~ b + merit * pay + zip + I(zip ** 2)", train).fit(disp=False)
    effect = one(worked.run.load("label_effects"))
    expected = np.exp([-fit.params["b[T.True]"], *-fit.conf_int().loc["b[T.True]"].to_numpy()[::-1]])
    assert [effect.odds_ratio, effect.odds_low, effect.odds_high] == pytest.approx(expected, rel=1e-5)
    assert "label ~ attribute + features + merit:pay" in worked.report


def test_an_interaction_with_the_attribute_gives_the_odds_ratio_at_the_mean(sample):
    rows = sample.training.fields.assign(
        label=sample.training.fact("label"), a=1 * (sample.training.group("g") == "A")
    )
    fit = smf.logit("label ~ a * center(zip) + merit + pay", rows).fit(disp=False)
    effects = wb.label_effects(
        sample, lambda rows, _: smf.logit("label ~ attribute * zip + merit + pay", rows)
    )
    assert one(effects).odds_ratio == pytest.approx(np.exp(fit.params["a"]), rel=1e-5)


def test_another_learner_finds_the_planted_bias(sample):
    default, other = (
        one(wb.label_effects(sample)),
        one(wb.label_effects(sample, learner=LogisticRegression())),
    )
    assert (other.learner, other.group, other.reading) == ("LogisticRegression", "B", "consistent")
    assert other.gap != default.gap and default.low < other.gap < default.high


@pytest.mark.slow
@pytest.mark.parametrize("model", ["reference", "saved", "logged"])
def test_added_candidates_are_judged_with_missing_values_and_categories_and_no_budget(tmp_path, model):
    people, keys = messy_people(3000), MESSY | {"repair_candidates": 1}
    encoder = make_column_transformer((SimpleImputer(), ["merit"]), (OneHotEncoder(), ["area", "job"]))
    people["job"] = people["job"].fillna("other") if model == "saved" else people["job"]
    fitted = make_pipeline(encoder, LogisticRegression()).fit(people[MESSY["features"]], people["granted"])
    if model == "saved":
        skops.io.dump(fitted, tmp_path / "model.skops")
        keys |= {"model": str(tmp_path / "model.skops")}
    elif model == "logged":
        people["score"] = fitted.predict_proba(people[MESSY["features"]])[:, 1]
        keys |= {"score": "score", "threshold": 0.6}
    added = """
from fairlearn.reductions import ExponentiatedGradient
from sklearn.svm import LinearSVC
del candidates["Constrained fit"]
candidates["forest"] = RandomForestClassifier(20, min_samples_leaf=20)
candidates["margin"] = LinearSVC()
candidates["gradient"] = ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=8)
candidates["thresholds"] = ThresholdOptimizer(estimator=LogisticRegression())
candidates["penalty"] = wb.Penalise([0.3, 0.6])"""
    notebooks = edited(tmp_path, {"probe-model": LOGISTIC_PROBE, "candidates": added})
    worked = work_through(tmp_path, people, brief=True, notebooks=notebooks, **keys)
    assert one(worked.run.load("probe")).auc == pytest.approx(0.85, abs=0.04)
    verdicts = worked.run.load("repair_verdicts").query("result != 'not tried'").set_index("repair")
    for name in ("forest", "margin", "gradient", "thresholds", "penalty, strength 0.3"):
        assert verdicts.at[name, "auc"] > 0.65 and name.partition(",")[0] in worked.report
    assert abs(verdicts.at["gradient", "ratio"] - 1) < abs(verdicts.at["margin", "ratio"] - 1)
    assert verdicts.at["thresholds", "ratio"] == pytest.approx(1, abs=0.15)
    assert re.search(r"“repair_candidates”[^.]*\b1\b", worked.report)


def test_a_plain_estimator_scores_as_it_does_alone(sample):
    forest = RandomForestClassifier(20, min_samples_leaf=20)
    candidates = {"Forest": forest, "Drop zip": wb.Drop(["pay"]), "Drop": wb.Drop()}
    _, verdicts = wb.try_repairs(sample, against_b(sample, drivers=("zip", "merit")), NONE, candidates)
    assert list(verdicts["repair"]) == ["Forest", "Drop zip", "Drop merit", "Drop zip and merit"]
    assert not hasattr(forest, "estimators_")
    rows = sample.held_out
    forest.set_params(random_state=sample.params.seed).fit(
        sample.training.fields, sample.training.fact("label")
    )
    auc = roc_auc_score(rows.fact("label"), forest.predict_proba(rows.fields)[:, 1])
    # A random two thirds of those rows give the figure.
    assert one(verdicts, repair="Forest").auc == pytest.approx(auc, abs=0.015)


class Broken(LogisticRegression):
    def fit(self, *rows, **weights):
        raise ZeroDivisionError("a slip of the user's")


def slip(*_):
    raise ZeroDivisionError("a slip of the user's")


def repaired(sample, repair):
    return wb.try_repairs(sample, against_b(sample), NONE, {"Mine": repair})


def reduced(sample):
    from fairlearn.reductions import DemographicParity, GridSearch

    return repaired(sample, GridSearch(Broken(), DemographicParity()))


@pytest.mark.parametrize(
    "step",
    [
        lambda sample: wb.proxy_probe(sample, Broken()),
        lambda sample: wb.label_effects(sample, slip),
        lambda sample: wb.label_effects(sample, learner=Broken()),
        lambda sample: wb.gap_shares(sample, {"linear": slip}),
        lambda sample: repaired(sample, Broken()),
        lambda sample: repaired(sample, wb.Penalise([1], Broken())),
        reduced,
    ],
)
def test_an_error_in_a_method_reaches_the_user_from_their_own_line(sample, step):
    with pytest.raises(ZeroDivisionError) as raised:
        step(sample)
    assert traceback.extract_tb(raised.tb)[-1].filename == __file__


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda sample: wb.proxy_probe(sample, LogisticRegression), r"as in LogisticRegression\(\)"),
        (lambda sample: repaired(sample, "forest"), r"candidates\['Mine'\] is a str"),
        (lambda sample: repaired(sample, wb.Drop(["zipp"])), "Did you mean 'zip'"),
        (lambda sample: wb.gap_shares(sample, {"trees": slip}), "Did you mean 'tree'"),
        (
            lambda sample: wb.label_effects(sample, lambda rows, _: smf.logit("label ~ pay", rows)),
            "Add `attribute`",
        ),
    ],
)
def test_a_method_that_cannot_work_is_refused_with_the_way_out(sample, step, message):
    with pytest.raises(InputError, match=message):
        step(sample)


@pytest.mark.parametrize("model", [smf.probit, smf.ols])
def test_only_a_logistic_regression_gives_an_odds_ratio(sample, model):
    with pytest.raises(InputError, match="needs a logistic regression"):
        wb.label_effects(
            sample, lambda rows, features: model("label ~ attribute + merit", rows.astype({"label": int}))
        )


def test_a_table_grouped_by_the_decision_keeps_its_row_labels(sample, tmp_path):
    run = new_run(tmp_path, groups="g")
    means = sample.rows.fields.groupby(sample.rows.fact("decision")).mean()
    shown = wb.add_finding(run, title="Means", claim="They differ.", table=means)
    assert re.findall(r'data-label="Index"[^>]*>(\d)<', shown.markup) == ["0", "1"]


def test_notebook_04_leaves_the_tables_of_03_alone(loans_run):
    """In JupyterLab, rewriting one would make 03 run again."""
    written = {
        path.name.partition(".")[0]: path.stat().st_mtime_ns for path in loans_run.glob("tables/*.parquet")
    }
    of_03 = json.loads((loans_run / "manifest.json").read_text())["wrote"]["03_measure_gaps"]
    of_03 = [name for name in written if f"tables/{name}.parquet" in of_03]
    assert "rates" in of_03 and [name for name in of_03 if written[name] > written["direct_use"]] == []
