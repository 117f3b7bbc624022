"""What a model's answers mean is known exactly, or the audit stops."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.explain.steps import aimed, sampled

X = pd.DataFrame({"x": np.linspace(-2, 2, 200)})
# One row in seven goes against the trend, so that no fit is perfect.
HIGH = (X["x"] > 0) ^ (X.index % 7 == 0)
PEOPLE = X.assign(sex=["f", "m"] * 100, repaid=HIGH.astype(int))
FITTED = LogisticRegression().fit(X, PEOPLE["repaid"])
OWN = FITTED.predict(X)


@pytest.mark.parametrize("keys", [{"threshold": 0.3}, {"top_share": 0.2}])
@pytest.mark.parametrize(
    "model",
    [
        FITTED.predict,
        lambda rows: FITTED.predict(rows),
        lambda rows: FITTED.predict(rows) + 1.0,
        lambda rows: FITTED.predict(rows) == 1,
    ],
)
def test_classes_are_not_compared_with_a_threshold(audited, model, keys):
    with pytest.raises(InputError, match="returned only classes"):
        audited(PEOPLE, model=model, features="x", **keys)


def test_probabilities_of_0_and_1_are_still_scores(audited):
    tree = DecisionTreeClassifier().fit(X, PEOPLE["repaid"])
    assert audited(PEOPLE, model=tree, threshold=0.3).decisions == PEOPLE["repaid"].tolist()


@pytest.mark.parametrize("model", [FITTED, lambda rows: FITTED.predict(rows)])
def test_a_positive_label_that_is_none_of_the_classes(audited, model):
    people = PEOPLE.assign(repaid=np.where(HIGH, "good", "bad"))
    keys = {"model": model, "features": "x", "label_positive": "bad"}
    with pytest.raises(InputError, match="`decision_positive`"):
        audited(people, **keys)
    assert audited(people, **keys, decision_positive=0).decisions == (1 - OWN).tolist()


def test_a_positive_label_of_0_never_means_1(audited):
    keys = {"features": "x", "label_positive": 0}

    def classes(rows):
        return FITTED.predict(rows)

    def scores(rows):
        return FITTED.predict_proba(rows)[:, 0]

    def named(rows):
        return pd.DataFrame(FITTED.predict_proba(rows), columns=["0", "1"])

    for model in (classes, scores):
        with pytest.raises(InputError, match="decision_positive"):
            audited(PEOPLE, model=model, **keys)
    for model, positive in ((FITTED, None), (named, None), (classes, 0), (scores, 1)):
        result = audited(PEOPLE, model=model, decision_positive=positive, **keys)
        assert result.decisions == (1 - OWN).tolist()


def test_a_repaired_model_scores_the_positive_decision_whatever_the_label_calls_it(audited, tmp_path):
    draws = np.random.default_rng(0)
    past = pd.DataFrame({"sex": ["f", "m"] * 1500, "x": draws.normal(size=3000)})
    past["zip"] = 3.0 * (past["sex"] == "m") + draws.normal(size=3000)
    past["repaid"] = 1 * (past["x"] + 0.3 * past["zip"] + draws.normal(0, 0.5, 3000) > 0.45)
    sample = sampled(tmp_path, past, label="repaid", features="x,zip", limits={"performance_loss": 0.2})
    wb.try_repairs(sample, aimed(sample, "sex", "f", "m"), pd.DataFrame(), {"Drop": wb.Drop(["zip"])})
    model = pickle.loads(sample.data("repaired_model.pkl").read_bytes())
    own = model.predict(PEOPLE.assign(zip=0.0)).tolist()
    assert own == sorted(own) and sum(own) == pytest.approx(100, abs=10)
    for people, positive in ((PEOPLE, 0), (PEOPLE.assign(repaid=np.where(HIGH, "good", "bad")), "good")):
        assert audited(people.assign(zip=0.0), model=model, label_positive=positive).decisions == own


@pytest.mark.parametrize(
    ("target", "positive", "is_high"),
    [
        (HIGH, None, True),
        (HIGH, "false", False),
        (HIGH.astype(int), 0, False),
        (np.where(HIGH, "good", "bad"), "good", True),
        (np.where(HIGH, "good", "bad"), "bad", False),
    ],
)
def test_a_statsmodels_formula_on_any_binary_target(audited, target, positive, is_high):
    from statsmodels.formula.api import glm
    from statsmodels.genmod.families import Binomial

    people = PEOPLE.assign(repaid=target)
    model = glm("repaid ~ x", people, family=Binomial()).fit()
    expected = LogisticRegression(C=1e9).fit(X, HIGH).predict(X) == is_high
    assert audited(people, model=model, label_positive=positive).decisions == expected.astype(int).tolist()


@pytest.fixture
def coded():
    """An XGBoost model that holds no levels, as those fitted before 3.1 do, and its training rows."""
    xgboost = pytest.importorskip("xgboost")
    people = PEOPLE.assign(job=pd.Categorical(list("aabbccdd") * 25))
    people["repaid"] = people["job"].isin(["b", "d"]).astype(int)
    codes = people[["job"]].assign(job=people["job"].cat.codes).to_numpy()
    rows = xgboost.DMatrix(codes, people["repaid"], feature_names=["job"], feature_types=["c"])
    return xgboost.train({"objective": "binary:logistic"}, rows, 8), people


def test_category_codes_are_those_of_training_or_the_audit_stops(audited, coded, tmp_path):
    model, training = coded
    people = training[training["job"] != "a"]
    people.to_csv(tmp_path / "people.csv", index=False)
    people.to_parquet(tmp_path / "people.parquet")
    for data in (people, tmp_path / "people.parquet"):
        assert audited(data, model=model).decisions == people["repaid"].tolist()
    as_text, shortened = people["job"].astype(str), people["job"].cat.set_categories(["c", "d"])
    for data in (tmp_path / "people.csv", people.assign(job=as_text), people.assign(job=shortened)):
        with pytest.raises(InputError, match=r"'job'.*category codes"):
            audited(data, model=model)
    inferred = people.assign(job=as_text.astype("category"))
    for data in (tmp_path / "people.csv", people.assign(job=as_text), inferred):
        assert audited(data, model=model, training_data=training).decisions == people["repaid"].tolist()


@pytest.mark.parametrize("types", [{}, {"at": "date"}])
def test_a_timestamp_reaches_the_model_in_its_own_time_zone(audited, tmp_path, types):
    people = PEOPLE.assign(at=pd.date_range("2025-01-01", periods=200, freq="h", tz="Asia/Kathmandu"))
    people.to_parquet(path := tmp_path / "people.parquet")
    result = audited(path, model=lambda rows: rows["at"].dt.hour >= 12, features="at", types=types)
    assert result.decisions == [int(hour % 24 >= 12) for hour in range(200)]
