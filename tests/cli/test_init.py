import numpy as np
import pandas as pd
import pytest

from audit_lib.api import check_with
from audit_lib.cli.init import init
from audit_lib.cli.main import main
from audit_lib.errors import InputError
from audit_lib.params.files import load_params
from audit_lib.store.locate import packaged_notebooks

ROWS = np.arange(120)
SEX = np.where(ROWS % 2, "F", "M")
YES = (ROWS % 3 == 0).astype(int)


@pytest.fixture
def guessed(tmp_path):
    def guessed(columns, **saving):
        pd.DataFrame(columns).to_csv(tmp_path / "my export.csv", index=False, **saving)
        assert init("my export.csv", tmp_path) == 0
        return load_params(tmp_path / "my_export.yaml")

    return guessed


def selected(params, attribute, group):
    rates = check_with(params.data, params).rates.set_index(["attribute", "group", "metric"])
    return tuple(rates.loc[attribute, group, "selection_rate"][["numerator", "denominator"]])


def test_an_ordinary_export_runs_as_written(guessed, tmp_path):
    params = guessed(
        {
            "Patient ID": ROWS // 2,
            "Gender": SEX,
            "Age": 18 + ROWS // 2,
            "account_age": ROWS,
            "ModelDecision": np.where(YES, "Declined", "Approved"),
            "probability": ROWS / 120,
            "repaid": np.where(ROWS % 4, "yes", "no"),
        },
        sep=";",
        decimal=",",
    )
    assert (params.groups, params.bands) == (["Gender", "Age"], {"Age": [25, 45, 65]})
    assert (params.decision, params.decision_positive) == ("ModelDecision", ["Approved"])
    assert (params.score, params.label, params.cluster) == ("probability", "repaid", "Patient ID")
    assert selected(params, "Gender", "F") == (40, 60)
    lines = (tmp_path / "my_export.yaml").read_text().splitlines()
    assert all("GUESS" in line for line in lines if line.startswith(("groups", "decision", "label", "bands")))


def test_a_score_gets_a_threshold(guessed):
    params = guessed({"sex": SEX, "fraud_score": ROWS / 120, "label": YES})
    assert (params.score, params.threshold, params.adverse) == ("fraud_score", 0.5, True)
    assert selected(params, "sex", "M") == (30, 60)


def test_a_label_alone_gets_features(guessed):
    params = guessed(
        {"id": ROWS, "race": SEX, "credit_score": ROWS + 500, "name": ROWS.astype(str), "target": YES}
    )
    assert (params.label, params.features, params.score) == ("target", ["credit_score"], None)


def test_names_alone_do_not_mislead(guessed):
    params = guessed({"sex": SEX, "size": SEX, "risk_decision": np.where(YES, "good", "bad")})
    assert (params.groups, params.decision_positive, params.adverse) == (["sex"], ["good"], False)


def test_a_counted_table(guessed):
    params = guessed({"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 30, 20, 20]})
    assert selected(params, "sex", "F") == (10, 40)


def test_names_and_values_that_yaml_would_misread(guessed):
    params = guessed({"sex: #1, [x]": SEX, "decision": np.where(YES, "null\nor: 010", "~")})
    assert (params.groups, params.decision_positive) == (["sex: #1, [x]"], ["null\nor: 010"])


def test_a_file_with_no_header(guessed):
    params = guessed({"a": SEX, "b": YES}, header=False)
    assert params.columns == ["column_1", "column_2"]
    assert selected(params, "column_1", "F") == (20, 60)


def test_what_could_not_be_guessed_is_said(guessed, capsys):
    assert guessed({"a": ROWS, "b": ROWS}).groups == []
    assert "No column looked like `groups` or `decision`" in capsys.readouterr().err


def test_no_file_gives_the_synthetic_example_and_the_notebooks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["init"]) == 0
    params = load_params(tmp_path / "synthetic.yaml")
    assert (params.data, params.notebooks) == ("synthetic", str(tmp_path / "notebooks"))
    first = "01_build_dataset.ipynb"
    assert (tmp_path / "notebooks" / first).read_bytes() == (packaged_notebooks() / first).read_bytes()


def test_nothing_is_overwritten(tmp_path):
    edited = tmp_path / "notebooks/01_build_dataset.ipynb"
    edited.parent.mkdir()
    edited.write_text("mine")
    init(None, tmp_path)
    (tmp_path / "synthetic.yaml").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        init(None, tmp_path)
    assert edited.read_text() == (tmp_path / "synthetic.yaml").read_text() == "mine"


def test_a_bad_file_leaves_nothing_behind(tmp_path):
    with pytest.raises(InputError, match="no file"):
        init("absent.csv", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("label", "adverse"), [("default", True), ("is_fraud", True), ("repaid", False)])
def test_the_label_says_whether_a_plain_prediction_harms(guessed, label, adverse):
    assert guessed({"sex": SEX, "prediction": YES, label: YES[::-1]}).adverse is adverse


def test_an_approval_is_favourable_whatever_the_label(guessed):
    assert not guessed({"sex": SEX, "approved": YES, "default": YES[::-1]}).adverse


@pytest.mark.parametrize(
    ("decision", "label", "turned"),
    [
        ("approved", "default", True),
        ("rejected", "repaid", True),
        ("approved", "repaid", False),
        ("prediction", "default", False),
        ("approved", "no_default", False),
    ],
)
def test_a_label_that_points_the_other_way_is_turned(guessed, decision, label, turned):
    params = guessed({"sex": SEX, decision: ROWS % 2, label: (ROWS % 3 == 0).astype(int)})
    assert params.label_positive == (["0"] if turned else [])


def test_a_rank_gets_a_warning(guessed, capsys):
    guessed({"sex": SEX, "score_rank": ROWS + 1})
    assert "'score_rank' is named like a rank" in capsys.readouterr().err


def test_applicants_and_hires_are_recognised(guessed):
    params = guessed({"Race": ["White", "Black"], "Applicants": [400, 200], "Hired": [120, 30]})
    assert (params.count, params.selected) == ("Applicants", "Hired")


DRAWS = np.random.default_rng(0)
MONEY, SHARE = DRAWS.lognormal(6, 0.3, 120).round(2), DRAWS.random(120).round(3)
THREE = np.array(["Low", "Medium", "High"])[ROWS % 3]
KINDS = {
    "a price": (
        {"smoker": YES, "Premium": [f"${one:,.2f}" for one in 3 * MONEY]},
        {"amount": "Premium", "adverse": True},
    ),
    "a limit": ({"income": MONEY, "credit_limit": 9 * MONEY}, {"amount": "credit_limit", "adverse": False}),
    "a rate": ({"interest_rate": SHARE / 9}, {"amount": "interest_rate", "adverse": True}),
    "a regression": (
        {"salary": MONEY, "predicted_salary": MONEY[::-1]},
        {"amount": "predicted_salary", "actual": "salary"},
    ),
    "y and its estimate": (
        {"y_true": SHARE, "y_pred": SHARE[::-1]},
        {"amount": "y_pred", "actual": "y_true"},
    ),
    "a price beside a decision": (
        {"price": MONEY, "approved": YES},
        {"decision": "approved", "amount": None},
    ),
    "risk tiers": (
        {"risk_level": THREE, "default": YES},
        {"tiers": ["High", "Medium", "Low"], "label_positive": ["0"]},
    ),
    "three decisions": (
        {"decision": np.array(["Refer", "Approve", "Decline"])[ROWS % 3]},
        {"tiers": ["Decline", "Refer", "Approve"], "decision_positive": []},
    ),
    "classes": (
        {"true_job": np.array(list("xyz"))[ROWS % 3], "predicted_job": np.array(list("xyz"))[ROWS // 40]},
        {"multiclass": True, "decision": "predicted_job", "label": "true_job"},
    ),
    "ranks": ({"query_id": ROWS // 6, "position": ROWS % 6 + 1}, {"rank": "position", "list_id": "query_id"}),
    "scores in lists": ({"list_id": ROWS // 6, "score": SHARE}, {"list_id": "list_id", "threshold": None}),
    "a weight": ({"hired": YES, "sample_weight": MONEY}, {"weight": "sample_weight", "count": None}),
    "a body's weight": ({"hired": YES, "weight": 60 + ROWS / 3}, {"weight": None}),
    "probabilities": (
        {"prob_white": SHARE, "prob_black": 1 - SHARE, "approved": YES},
        {"probabilities": {"race": {"white": "prob_white", "black": "prob_black"}}, "score": None},
    ),
    "a funnel": (
        {"screen": np.where(YES, "fail", "pass"), "hired": np.where(YES, None, ROWS % 5 == 0)},
        {"stages": ["screen", "hired"], "decision": None},
    ),
    "a label known only for the approved": (
        {"approved": 1 - YES, "repaid": np.where(YES, None, ROWS % 5 > 0)},
        {"stages": [], "decision": "approved"},
    ),
}


@pytest.mark.parametrize(("columns", "expected"), KINDS.values(), ids=KINDS)
def test_each_kind_is_recognised_and_checks_as_written(guessed, columns, expected):
    params = guessed({"sex": SEX, **columns})
    assert {key: getattr(params, key) for key in expected} == expected
    assert check_with(params.data, params).rows == len(ROWS)


def test_segments_and_dates_are_only_suggested(guessed, tmp_path):
    days = [f"2025-0{1 + at % 3}-15" for at in ROWS]
    params = guessed({"sex": SEX, "dob": days, "applied_on": days, "Job Title": THREE, "hired": YES})
    assert not params.divided
    path = tmp_path / "my_export.yaml"
    path.write_text(path.read_text().replace("# by:", "by:").replace("# time:", "time:"))
    assert (load_params(path).by, load_params(path).time) == (["Job Title"], "applied_on")


@pytest.mark.parametrize("name", ["succeeded", "job_success"])
def test_a_success_is_a_label(guessed, name):
    assert guessed({"sex": SEX, "hired": YES, name: ROWS % 5 == 0}).label == name
