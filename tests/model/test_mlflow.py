"""A model that MLflow saved: behind MLflow's own scoring server, in a folder and in a registry."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import requests

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.model.zoo import applicants
from tests.service.processes import OFFLINE, environment, eventually, free_ports, program, running
from tests.support import facts_of, model_of

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("mlflow models")]

FEATURES = ["zip", "children", "income"]
RULE = """
import mlflow

class Rule(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input):
        listed = (model_input["zip"] == "10001") | (model_input["children"].astype(str) == "3")
        return (listed & (model_input["income"] > 0)).to_numpy()

mlflow.models.set_model(Rule())
"""
SAVE = """
import mlflow, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

frame = pd.read_parquet("applicants.parquet")
rows = frame[["zip", "children", "income"]]
mlflow.pyfunc.save_model("bare", python_model="rule.py", pip_requirements=[])
signature = mlflow.models.infer_signature(rows)
mlflow.pyfunc.save_model("signed", python_model="rule.py", pip_requirements=[], signature=signature)
encoder = make_column_transformer((OneHotEncoder(), ["zip"]), remainder="passthrough")
pipeline = make_pipeline(encoder, LogisticRegression()).fit(rows, frame["repaid"])
mlflow.sklearn.save_model(pipeline, "pipeline", pip_requirements=[], serialization_format="cloudpickle")
frame.assign(own=pipeline.predict(rows)).to_parquet("predicted.parquet")
"""


def rule(rows):
    return (((rows["zip"] == "10001") | (rows["children"] == 3)) & (rows["income"] > 0)).astype(int).tolist()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    applicants().to_parquet(folder / "applicants.parquet")
    applicants().to_csv(folder / "applicants.csv", index=False)
    (folder / "rule.py").write_text(RULE)
    python = Path(program("mlflow", "mlflow")).with_name("python")
    subprocess.run([python, "-c", SAVE], cwd=folder, env=environment(), check=True)
    return folder


@contextmanager
def served(model):
    mlflow, [port] = program("mlflow", "mlflow"), free_ports(1)
    command = [mlflow, "models", "serve", "-m", model, "--env-manager", "local"]
    variables = environment(PATH=f"{Path(mlflow).parent}{os.pathsep}{os.environ['PATH']}")
    with running([*command, "-h", "127.0.0.1", "-p", port], model.with_suffix(".log"), variables) as process:
        eventually(lambda: requests.get(f"http://127.0.0.1:{port}/ping", timeout=5).ok, process)
        yield f"http://127.0.0.1:{port}/invocations"


@pytest.fixture(scope="module")
def address(saved):
    """With no signature, the server converts nothing, so a wrong type changes decisions silently."""
    with served(saved / "bare") as found:
        yield found


@pytest.fixture
def client(monkeypatch, tmp_path):
    for name, value in (OFFLINE | {"MLFLOW_TRACKING_URI": (tmp_path / "mlruns").as_uri()}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    return pytest.importorskip("mlflow").MlflowClient()


@pytest.mark.parametrize("source", ["memory", "parquet", "csv"])
def test_behind_the_scoring_server(audited, saved, address, source):
    data = applicants() if source == "memory" else saved / f"applicants.{source}"
    types = {"zip": "text"} if source == "csv" else {}
    result = audited(data, model=address, features=FEATURES, types=types, whole=source == "memory")
    assert result.decisions == rule(applicants())
    assert requests.get(address.replace("invocations", "version"), timeout=30).text[0].isdigit()
    assert facts_of(result.run, "provenance")["model_version"] == "not given"


def test_a_folder_is_typed_by_its_signature(audited, saved, client):
    result = audited(saved / "applicants.csv", model=saved / "signed", allow_pickle=True)
    assert result.decisions == rule(applicants())
    assert (
        facts_of(result.run, "provenance")["model_version"].removeprefix("mlflow:")
        in (saved / "signed/MLmodel").read_text()
    )


def test_a_registered_pipeline(audited, saved, client):
    client.create_registered_model("loans")
    client.create_model_version("loans", str(saved / "pipeline"))
    result = audited(saved / "applicants.csv", model="models:/loans/1", allow_pickle=True)
    assert result.decisions == pd.read_parquet(saved / "predicted.parquet")["own"].tolist()
    assert wb.load_model(result.run).estimator is not None


def test_loading_needs_consent(tmp_path):
    (tmp_path / "MLmodel").touch()
    for model in (str(tmp_path), "models:/loans@champion"):
        with pytest.raises(InputError, match="allow_pickle"):
            model_of(model=model)


def test_a_served_classifier_gives_no_scores_for_a_threshold(audited, saved, client):
    with served(saved / "pipeline") as address, pytest.raises(InputError, match="pyfunc_predict_fn"):
        audited(applicants(), model=address, features=FEATURES, threshold=0.3)
