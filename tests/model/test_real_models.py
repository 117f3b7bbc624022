"""The audit's decisions are the model's own, on every row, whatever holds the table."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from fairlearn.reductions import DemographicParity, GridSearch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.explain.steps import aimed, measure, measure_gaps
from tests.internals import lower_limits
from tests.model.zoo import NUMBERS, ZOO, applicants, catboost, lightgbm, xgboost

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:sklearn", "ignore:The argument 'eval_set'")


@cache
def specimen(name):
    return ZOO[name]()


def held_in(source, frame, folder):
    if source == "memory":
        return frame
    getattr(frame, f"to_{source}")(folder / f"applicants.{source}", index=False)
    return folder / f"applicants.{source}"


def reasons_after_every_call(run):
    """Call and refit the model in each way that notebook 04 does, and give all that was not tried."""
    sample = measure(run)
    flips, moves = wb.flip_test(sample), wb.neutralise_proxies(sample, pd.DataFrame({"attribute": ["sex"]}))
    run.save(direct_use=flips, neutralised=moves, shap=wb.gap_shares(sample))
    candidates = {
        "Drop": wb.Drop(sample.inputs[:1]),
        "Penalise": wb.Penalise([0.2], LogisticRegression()),
        "Reweight": wb.Reweight(),
        "Regularise": wb.Regularise(),
        "Constrain": GridSearch(None, DemographicParity(), grid_size=2, grid_limit=0.6),
    }
    _, verdicts = wb.try_repairs(sample, aimed(sample, "sex", "female", "male"), pd.DataFrame(), candidates)
    assert (verdicts["result"] != "not tried").any()
    return " ".join([*wb.finish_diagnosis(run, sample)["reason"], *verdicts["remark"]])


def refit_changes_scores(run):
    """Where it does, the repairs stand beside a control, which is the model refitted as it is."""
    sample = measure(run)
    focus = aimed(sample, "sex", "female", "male")
    _, verdicts = wb.try_repairs(sample, focus, pd.DataFrame(), {"Drop": wb.Drop(sample.inputs[:1])})
    assert "drop" in set(verdicts["family"])
    return "control" in set(verdicts["result"])


@pytest.mark.slow
@pytest.mark.parametrize("source", ["memory", "parquet", "csv"])
@pytest.mark.parametrize("name", ZOO)
def test_the_decisions_are_the_models_own(audited, tmp_path, name, source):
    one, frame = specimen(name), applicants()
    data, keys = held_in(source, frame, tmp_path), one.keys | (one.csv if source == "csv" else {})
    own = np.asarray(one.decide(frame)).astype(int)
    assert 0.05 < own.mean() < 0.95
    result = audited(data, model=one.model, **keys)
    assert result.decisions == own.tolist()
    if source == "memory":
        assert "Refitting the model raised" not in reasons_after_every_call(result.run)


@pytest.mark.parametrize(
    "name",
    [
        *("lightgbm categories", "lightgbm ordered", "lightgbm stopped", "xgboost categories"),
        *("xgboost stopped", "histogram categories", "smote", "class_weight by name", "frozen"),
        "catboost cat_features",
    ],
)
def test_a_refit_on_the_training_rows_is_the_model_again(audited, name):
    one, frame = specimen(name), applicants()
    assert not refit_changes_scores(audited(frame, model=one.model, training_data=frame, **one.keys).run)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "explainer"),
    [
        *((kind, "tree") for kind in ("lightgbm", "xgboost", "catboost", "subclass")),
        ("bent", "kernel"),
        ("histogram", "kernel"),
    ],
)
def test_a_gap_is_traced_to_the_category_that_carries_it(audited, monkeypatch, kind, explainer):
    """A subclass that changes its scores, and splits that shap misreads, are explained by their calls."""

    class Subclass(type(lightgbm())):
        def predict_proba(self, X, **options):
            chances = super().predict_proba(X, **options)
            return chances**3 / (chances**3).sum(axis=1, keepdims=True) if kind == "bent" else chances

    frame, columns = applicants(), ["debt", "area", "grade"]
    area = np.where(frame["sex"] == "male", "north", np.where(frame["owner"], "east", "west"))
    frame = frame.assign(area=pd.Categorical(area), repaid=(frame["debt"] < (area == "north")).astype(int))
    models = {"lightgbm": lightgbm(), "histogram": HistGradientBoostingClassifier(max_iter=8)}
    models |= {"xgboost": xgboost(enable_categorical=True), "catboost": catboost(cat_features=columns[1:])}
    model = models.get(kind, Subclass(**lightgbm().get_params())).fit(frame[columns], frame["repaid"])
    lower_limits(monkeypatch, rows_for_kernel_shap=100)
    shares = wb.gap_shares(measure(audited(frame, model=model).run)).set_index("feature")
    assert set(shares["explainer"]) == {explainer}
    assert shares["share"].abs().idxmax() == "area"
    assert shares["share"].sum() == pytest.approx(shares["gap"].iat[0], abs=1e-6)


def test_a_diagnosis_without_its_audit_names_the_missing_cell(audited):
    with pytest.raises(InputError, match="Run notebook 03, with its `save_audit` cell"):
        wb.draw_sample(audited(applicants(), features=NUMBERS).run)


@pytest.mark.parametrize("columns", [[*NUMBERS, "repaid"], [*NUMBERS, "repaid", "sex"]])
def test_refits_learn_from_training_data(audited, columns):
    training = applicants(700, seed=5)
    model = LogisticRegression().fit(training[NUMBERS], training["repaid"])
    assert not refit_changes_scores(audited(applicants(), model=model, training_data=training[columns]).run)
    assert refit_changes_scores(audited(applicants(), model=model, training_data=training[columns][:200]).run)


def test_training_data_without_a_feature_is_refused_before_any_diagnosis(audited):
    model = LogisticRegression().fit(applicants()[NUMBERS], applicants()["repaid"])
    with pytest.raises(InputError, match=r"training_data: .* no column 'debt'"):
        audited(applicants(), model=model, training_data=applicants().drop(columns="debt"))


@pytest.mark.parametrize("source", ["memory", "parquet", "csv"])
@pytest.mark.parametrize("learnt", [False, True])
def test_missing_makes_blanks_in_a_file_unless_the_model_learnt_the_value(audited, tmp_path, source, learnt):
    frame = applicants().assign(code=applicants()["children"] - 1, word=["?", "a", "b"] * 300)
    marked = (frame["code"] == -1) ^ (frame["word"] == "?")

    def blank_in_one(rows):
        return rows["code"].isna() ^ rows["word"].isna()

    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(frame[["code", "word"]], marked)
    keys = {"model": model if learnt else blank_in_one, "features": ["code", "word"], "missing": ["?", -1]}
    result = audited(held_in(source, frame, tmp_path), **keys)
    blanked = source != "memory" and not learnt
    assert result.decisions == (marked & (learnt or blanked)).tolist()
    notes = " ".join(measure_gaps(result.run).notes)
    assert ("In code and word" in notes) == blanked


class FitsOnce(LogisticRegression):
    def fit(self, *_, **__):
        raise RuntimeError("no licence")


@pytest.mark.slow
def test_a_failed_refit_is_not_tried_and_the_audit_goes_on(audited):
    frame = applicants()
    model = LogisticRegression.fit(FitsOnce(), frame[NUMBERS], frame["repaid"])
    result = audited(frame, model=model, whole=True)
    repairs = result.run.load("repair_verdicts").set_index("repair")
    assert repairs.loc["Regularise", "result"] == "not tried"
    assert "RuntimeError: no licence" in result.report


@pytest.mark.slow
@pytest.mark.parametrize("far", [False, True])
def test_logged_scores_stay_what_is_audited(audited, far):
    frame = applicants()

    def model(rows):
        return 1 / (1 + np.exp(-rows["income"] - (rows["sex"] == "male")))

    scores = model(frame)
    logged = scores.sample(frac=1, random_state=0).to_numpy() if far else scores - 0.02
    keys = {"score": "logged", "threshold": 0.6, "features": ["income", "sex"]}
    result = audited(frame.assign(logged=logged), model=model, whole=True, **keys)
    assert result.decisions == (logged >= 0.6).astype(int).tolist()
    assert f"does not reproduce {((logged >= 0.6) != (scores >= 0.6)).mean():.1%} of them" in result.report
    assert ("Not tried: “Flipping the attribute”" in result.report) == far
    assert ("far from the logged" in result.report) == far
    assert result.run.load("direct_use")["found"].any() != far


def typed_frame():
    frame = applicants().head(80)[["sex", "repaid", "children", "owner", "zip", "grade", "band", "status"]]
    return frame.assign(
        code=[" 007 ", ""] * 40,
        narrow=np.float32(0.7),
        big=pd.array([2**60 + 1, None] * 40, dtype="Int64"),
        maybe=pd.array([True, None] * 40, dtype="boolean"),
        day=pd.date_range("2025-01-01", periods=80),
        moment=pd.date_range("2025-01-01", periods=80, tz="Europe/Paris"),
    )


@pytest.fixture
def received(audited, tmp_path):
    """What a function is last given, in the run itself."""
    path = tmp_path / "received.pkl"

    def model(rows):
        rows.to_pickle(path)
        return np.arange(len(rows)) % 2

    def received(data, features, **keys):
        audited(data, model=model, features=features, **keys)
        return pd.read_pickle(path)

    return received


@pytest.mark.parametrize("source", ["memory", "parquet"])
def test_columns_arrive_as_they_are_stored(received, tmp_path, source):
    frame = typed_frame()
    if source == "memory":
        frame["term"] = pd.Categorical([36, 60] * 40, [60, 12, 36], ordered=True)
    frame.to_parquet(tmp_path / "typed.parquet")
    data = frame if source == "memory" else tmp_path / "typed.parquet"
    pd.testing.assert_frame_equal(received(data, list(frame)), frame, check_exact=True)


def test_a_text_file_goes_by_types_and_then_by_its_values(received, tmp_path):
    header = "sex,repaid,whole,point,zeros,text,forced,kind,flag,day\n"
    lines = "f,1,3,1.0,02134,10001,007,2,True,2025-01-31\nm,0,-4,2.0,10001,60601,8,10,False,2025-02-01\n"
    (tmp_path / "rows.csv").write_text(header + lines * 40)
    types = {"Text": "text", "forced": "number", "kind": "category", "flag": "boolean", "day": "date"}
    expected = {
        "whole": [3, -4],
        "point": [1.0, 2.0],
        "zeros": ["02134", "10001"],
        "text": ["10001", "60601"],
        "forced": [7, 8],
        "kind": pd.Categorical([2, 10]),
        "flag": [True, False],
        "day": pd.to_datetime(["2025-01-31", "2025-02-01"]),
    }
    found = received(tmp_path / "rows.csv", list(expected), types=types)
    pd.testing.assert_frame_equal(found.head(2), pd.DataFrame(expected))
    with pytest.raises(InputError, match=r"types: column 'sex' .* not all numbers"):
        received(tmp_path / "rows.csv", ["sex"], types={"sex": "number"})


def test_a_frame_that_storing_would_change_is_refused(audited):
    frame = applicants().assign(mixed=[1, "one"] * 450)
    with pytest.raises(InputError, match="once 'mixed' has been stored"):
        audited(frame, model=lambda rows: rows["mixed"] == 1, features="mixed")


def test_the_lightgbm_trial_on_mortgages(audited, shared_data):
    loans = pd.read_csv(shared_data / "hmda_pricing.zip")
    races = ["black", "asian", "white"]
    loans["race"] = np.select([loans[race] == 1 for race in races], races, None)
    loans["term"] = loans["term_360"].astype("category")
    loans["debt"] = loans["debt_to_income_ratio_std"].mask(loans["debt_to_income_ratio_missing"] == 1)
    scaled = ("loan_amount", "loan_to_value_ratio", "property_value", "income", "intro_rate_period")
    features = ["term", "conforming", "debt", *(f"{name}_std" for name in scaled)]
    train, test = train_test_split(loans, test_size=0.3, stratify=loans["high_priced"], random_state=0)
    model = lightgbm(n_estimators=150, learning_rate=0.05, num_leaves=15)
    model.fit(train[features], train["high_priced"])
    result = audited(test, model=model, groups="race", label="high_priced", adverse=True, threshold=0.2)
    assert result.decisions == (model.predict_proba(test[features])[:, 1] >= 0.2).tolist()
    flagged = pd.Series(result.decisions, index=test.index).groupby(test["race"]).mean()
    assert flagged[races].tolist() == pytest.approx([0.399, 0.087, 0.207], abs=0.005)
