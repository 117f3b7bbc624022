"""From a notebook of the user's own: `audit`, arrays, `assert_passes` and the scorer."""

import json
import os
import shutil
import sys
import zipfile

import nbformat
import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.metrics import MetricFrame, demographic_parity_ratio, true_positive_rate
from nbclient import NotebookClient
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline

import audit_lib
from audit_lib import InputError
from tests.model.zoo import NUMBERS, applicants
from tests.support import file_hashes, main

IN_A_NOTEBOOK = """
import audit_lib, pandas as pd

frame = pd.read_parquet(here + "/applicants.parquet").head(400)

def rule(cut):
    return lambda rows: (rows["income"] > cut) & (rows["grade"].cat.codes != 0)

result = audit_lib.audit(frame, model=rule(0.5), features=["income", "grade"], groups="sex", outputs=here)
assert result.report.is_file() and result.findings[0].group == "female"
result
"""


@pytest.mark.slow
def test_a_closure_in_a_running_kernel_gives_a_run_like_any_other(tmp_path, monkeypatch, capsys, no_kernels):
    applicants().to_parquet(tmp_path / "applicants.parquet")
    cells = [nbformat.v4.new_code_cell(code) for code in (f"here = {str(tmp_path)!r}", IN_A_NOTEBOOK)]
    monkeypatch.setenv("PATH", os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    shown = (
        NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=900)
        .execute()
        .cells[-1]
        .outputs[-1]
        .data["text/html"]
    )
    assert 'class="verdict do_not_deploy"' in shown

    folder, frame = shutil.move((tmp_path / "latest").resolve(), tmp_path / "moved"), applicants().head(400)
    own = (frame["income"] > 0.5) & (frame["grade"] != "low")
    assert pd.read_parquet(folder / "data/output_log.parquet")["decision"].tolist() == own.tolist()
    assert main(["verify", str(folder), "--rerun", "--trust"]) == 0
    assert main(["export", str(folder), "--output", str(tmp_path / "run.zip")]) == 0
    assert not [name for name in zipfile.ZipFile(tmp_path / "run.zip").namelist() if "/data/" in name]

    # To someone else it is a stranger's pickle, whatever the folder's own params allow.
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "someone else"))
    params, manifest = folder / "params.yaml", folder / "manifest.json"
    params.write_text(params.read_text().replace("allow_pickle: false", "allow_pickle: true"))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"files": file_hashes(folder)}))
    assert main(["verify", str(folder)]) == 0
    assert main(["verify", str(folder), "--rerun"]) == 2
    assert "--trust" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "said"), [({"a": 1}, "is a dict"), (len, "features: "), (LogisticRegression(), "features: ")]
)
def test_what_is_no_model_is_refused_before_any_run(tmp_path, model, said):
    with pytest.raises(InputError, match=said):
        audit_lib.audit(applicants(), model=model, groups="sex", outputs=tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


def test_no_model_audits_the_frames_decisions(audited):
    assert audited(applicants(), decision="owner").decisions == applicants()["owner"].tolist()


@pytest.mark.parametrize(
    "shape",
    [
        list,
        np.asarray,
        lambda values: values.set_axis(values.index[::-1]),
        lambda values: values.to_frame().set_axis([7] * len(values)),
        lambda values: {"sex": list(values), "other": np.arange(len(values)) % 2},
        lambda values: np.c_[values, np.arange(len(values)) % 2],
    ],
)
def test_arrays_are_paired_by_position_as_in_fairlearn(shape):
    frame = applicants()
    arrays = {"y_true": frame["repaid"], "y_pred": list(frame["income"] > 0.5)}
    rates = audit_lib.check(**arrays, sensitive_features=shape(frame["sex"])).rates
    found = rates.query("metric == 'tpr' and group in ('female', 'male')").set_index("group")["value"]
    expected = MetricFrame(metrics=true_positive_rate, sensitive_features=frame["sex"], **arrays).by_group
    assert found.to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"y_pred": [1, 0]}, "both y_pred and sensitive_features"),
        ({"y_pred": [1, 0], "sensitive_features": ["a"]}, "y_pred has 2"),
        ({"y_pred": np.ones((2, 2)), "sensitive_features": ["a", "b"]}, "shape"),
        ({"y_pred": [1], "sensitive_features": ["a"], "data": "people.csv"}, "either a table"),
        ({"y_pred": [1], "sensitive_features": pd.DataFrame([[1, 2]], columns=["a", "a"])}, "repeat"),
    ],
)
def test_bad_arrays(arrays, said):
    with pytest.raises(InputError, match=said):
        audit_lib.check(**arrays)


def test_assert_passes():
    def checked(decisions, each=200):
        return audit_lib.check(
            y_pred=decisions * each, sensitive_features=["ant", "ant", "bee", "bee"] * each
        )

    checked([1, 0, 1, 0]).assert_passes()
    with pytest.raises(AssertionError, match="bee"):
        checked([1, 0, 0, 0]).assert_passes()
    for untested in (checked([1, 1, 1, 1]), checked([1, 0, 1, 0], each=3)):
        with pytest.raises(AssertionError):
            untested.assert_passes()


@pytest.mark.parametrize("given", ["name", "series"])
def test_a_search_chooses_the_fairer_model(given):
    frame = applicants().sample(frac=1, random_state=0).assign(repaid=lambda rows: rows.income > rows.debt)
    choices = [make_column_transformer(("passthrough", columns)) for columns in (["income"], ["debt"])]
    scorer = audit_lib.make_fairness_scorer("sex" if given == "name" else applicants()["sex"])
    pipeline = Pipeline([("columns", choices[0]), ("classify", LogisticRegression())])
    search = GridSearchCV(pipeline, {"columns": choices}, scoring=scorer, cv=2).fit(frame, frame["repaid"])
    assert search.best_index_ == 1
    own = demographic_parity_ratio(frame["repaid"], search.predict(frame), sensitive_features=frame["sex"])
    assert scorer(search, frame, frame["repaid"]) == pytest.approx(own)


@pytest.mark.parametrize(("label", "positive"), [("result", "good"), ("repaid", 0)])
def test_label_positive_names_the_predicted_class_too(label, positive):
    frame = applicants()
    model = LogisticRegression().fit(frame[NUMBERS], frame[label])
    predicted = model.predict(frame[NUMBERS])
    own = pd.Series(predicted == positive).groupby(frame["sex"]).mean()
    scorer = audit_lib.make_fairness_scorer(frame["sex"], label_positive=positive)
    assert scorer(model, frame[NUMBERS], frame[label]) == pytest.approx(own.min() / own.max())
    if positive == "good":
        arrays = {"y_true": frame[label], "y_pred": predicted, "sensitive_features": frame["sex"]}
        rates = audit_lib.check(**arrays, label_positive=positive).rates.query("metric == 'selection_rate'")
        assert rates.set_index("group")["value"][own.index].tolist() == pytest.approx(own.tolist())


@pytest.mark.parametrize(
    ("keys", "said"), [({"threshold": 0.2}, "own predict"), ({"sensitive_features": np.ones(9)}, "a fold")]
)
def test_a_scorer_that_could_not_work_is_refused_before_a_search_hides_the_error(keys, said):
    with pytest.raises(InputError, match=said):
        audit_lib.make_fairness_scorer(**{"sensitive_features": "sex"} | keys)


def test_the_scorer_takes_routed_arrays_and_a_gap():
    rows, truth, sex = (applicants()[names].to_numpy() for names in (NUMBERS, "repaid", "sex"))
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = audit_lib.make_fairness_scorer(metric="tpr")
        options = {"scoring": scorer, "cv": KFold(2), "params": {"sensitive_features": sex}}
        found = cross_val_score(LogisticRegression(), rows, truth, error_score="raise", **options)[0]
    decided = LogisticRegression().fit(rows[450:], truth[450:]).predict(rows[:450])
    first = {"y_true": truth[:450], "y_pred": decided, "sensitive_features": sex[:450]}
    assert found == pytest.approx(-MetricFrame(metrics=true_positive_rate, **first).difference())
