import hashlib
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

from audit_lib import InputError
from tests.support import model_of

X = pd.DataFrame({"a": np.arange(20.0), "b": np.arange(20.0) % 3})
HIGH = X["a"].to_numpy() >= 10


@pytest.fixture
def loaded(tmp_path):
    def loaded(estimator, **params):
        skops.io.dump(estimator, tmp_path / "m.skops")
        return model_of(model=str(tmp_path / "m.skops"), **params)

    return loaded


def halve(values):
    return values / 2


def test_scores_inputs_and_version(loaded, tmp_path):
    fitted = LogisticRegression().fit(X, HIGH)
    model = loaded(fitted)
    assert model.inputs == ("a", "b")
    assert model.version == "sha256:" + hashlib.sha256((tmp_path / "m.skops").read_bytes()).hexdigest()
    np.testing.assert_allclose(model.score(X), fitted.predict_proba(X)[:, 1])
    assert loaded(fitted, model_version="v7").version == "v7"


@pytest.mark.parametrize(
    ("high", "low", "params"),
    [
        ("approved", "denied", {"decision_positive": "Approved"}),
        (1, 2, {"label": "y", "label_positive": 1}),
        (0, 1, {"decision_positive": 0}),
        (1, 0, {"label": "y", "label_positive": "good", "decision_positive": 1}),
        ("Yes", "no", {}),
    ],
)
@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_the_positive_class_is_chosen_by_meaning(loaded, kind, high, low, params):
    model = loaded(kind().fit(X, np.where(HIGH, high, low)), **params)
    assert list(model.score(X.iloc[[0, 19]]) >= 0.5) == [False, True]


@pytest.mark.parametrize(
    ("classes", "params"), [((1, 2), {}), (("a", "b"), {}), ((0, 1), {"decision_positive": "hired"})]
)
def test_a_positive_class_is_never_guessed(loaded, classes, params):
    with pytest.raises(InputError, match="decision_positive"):
        loaded(LogisticRegression().fit(X, np.where(HIGH, *classes)), **params)


def test_an_estimators_own_threshold_decides(loaded):
    fitted = FixedThresholdClassifier(LogisticRegression(), threshold=0.99).fit(X, HIGH)
    assert list(loaded(fitted).decide(X, 0.5)) == list(fitted.predict(X)) != list(HIGH)


def test_a_regressor_needs_a_threshold(loaded):
    fitted = LinearRegression().fit(X, 2 * X["a"])
    np.testing.assert_allclose(loaded(fitted, threshold=5).score(X), 2 * X["a"], atol=1e-9)
    with pytest.raises(InputError, match="Set `threshold`"):
        loaded(fitted).score(X)


def test_features_in_another_order_or_case(loaded):
    fitted = LogisticRegression().fit(X, HIGH)
    scores = loaded(fitted, features="B,A").score(X.rename(columns=str.upper))
    np.testing.assert_allclose(scores, fitted.predict_proba(X)[:, 1])
    with pytest.raises(InputError, match="also takes 'b'"):
        loaded(fitted, features="a")


def test_an_estimator_fitted_on_an_array_needs_features(loaded):
    fitted = LogisticRegression().fit(X.to_numpy(), HIGH)
    np.testing.assert_allclose(
        loaded(fitted, features="a,b").score(X), fitted.predict_proba(X.to_numpy())[:, 1]
    )
    with pytest.raises(InputError, match="features"):
        loaded(fitted)


def test_a_pipeline_trained_on_read_csv_sees_what_it_was_trained_on(loaded):
    lines = "1, Clerk,None,True,01\n,  ?,Gold,False,x\n3, Nurse,Blue,True,02\n4, Nurse,,False,01\n"
    raw = pd.read_csv(io.StringIO("n,job,card,flag,code\n" + lines))
    imputed = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer(
        (SimpleImputer(), ["n"]),
        (imputed, ["job"]),
        (OneHotEncoder(handle_unknown="ignore"), ["card", "code"]),
        remainder="passthrough",
    )
    fitted = make_pipeline(columns, LogisticRegression()).fit(raw, [1, 0, 0, 1])
    audited = pd.DataFrame(
        {
            "n": [1, np.nan, 3, 4],
            "job": ["Clerk", np.nan, "Nurse", "Nurse"],
            "card": ["None", "Gold", "Blue", np.nan],
            "flag": ["True", "False", "True", "False"],
            "code": ["01", "x", "02", "01"],
        }
    )
    model, expected = loaded(fitted, missing="?"), fitted.predict_proba(raw)[:, 1]
    np.testing.assert_allclose(model.score(audited), expected)
    np.testing.assert_allclose(model.score(audited.iloc[2:].assign(code=[2.0, 1.0])), expected[2:])


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(3),
        GradientBoostingClassifier(n_estimators=3),
        HistGradientBoostingClassifier(max_iter=3),
    ],
    ids=lambda each: type(each).__name__,
)
def test_tree_ensembles_load_with_the_types_that_the_manual_lists(loaded, estimator):
    trees = ["sklearn.tree._tree.Tree", "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"]
    model = loaded(estimator.fit(X, HIGH), trusted_types=trees)
    np.testing.assert_allclose(model.score(X), estimator.predict_proba(X)[:, 1])


def test_an_untrusted_type_is_named_and_can_be_trusted(loaded):
    fitted = make_pipeline(FunctionTransformer(halve), LogisticRegression()).fit(X, HIGH)
    with pytest.raises(InputError, match=r"trusted_types: \[.*\.halve\]"):
        loaded(fitted)
    model = loaded(fitted, trusted_types=f"{__name__}.halve")
    np.testing.assert_allclose(model.score(X), fitted.predict_proba(X)[:, 1])


@pytest.mark.parametrize("name", ["m.pkl", "m.skops"])
def test_a_pickle_needs_consent_whatever_its_name(tmp_path, name):
    fitted = LogisticRegression().fit(X, HIGH)
    (tmp_path / name).write_bytes(pickle.dumps(fitted))
    with pytest.raises(InputError, match="allow_pickle"):
        model_of(model=str(tmp_path / name))
    model = model_of(model=str(tmp_path / name), allow_pickle=True)
    np.testing.assert_allclose(model.score(X), fitted.predict_proba(X)[:, 1])


def test_files_that_hold_no_model(loaded, tmp_path):
    with pytest.raises(InputError, match="holds a dict"):
        loaded({"weights": [1]})
    with pytest.raises(InputError, match="there is no file"):
        model_of(model=str(tmp_path / "absent.skops"))
    (tmp_path / "bad.pkl").write_bytes(b"\x80\x04 cut")
    with pytest.raises(InputError, match=r"cannot load bad\.pkl"):
        model_of(model=str(tmp_path / "bad.pkl"), allow_pickle=True)
