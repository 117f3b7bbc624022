"""The commands and the service, used as a user would."""

import re
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from uuid import uuid4

import pytest
import requests

from tests.service.processes import environment, eventually, running
from tests.support import Stored

TOKEN = "t0ken-of-the-tests"
COMMAND = [sys.executable, "-m", "audit_lib"]
needs_extra = pytest.mark.skipif(
    not all(map(find_spec, ("fastapi", "uvicorn", "mlflow"))), reason="the service extra is not installed"
)


def bias_audit(*arguments, **variables):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, env=environment(**variables), capture_output=True, text=True, timeout=600)


def request_for(uri, model_id="fraud", **keys):
    columns = {"label_column": "outcome", "prediction_column": "prediction"}
    return {"model_id": model_id, "dataset_uri": str(uri), "protected_features": ["gender"]} | columns | keys


class Service:
    def __init__(self, process, outputs):
        self.process, self.outputs = process, outputs
        self.root = eventually(lambda: re.search(r"http://\S+", process.log.read_text()), process)[0]
        self.api = f"{self.root}/api/v1/bias"

    def call(self, method, path, **keys):
        keys.setdefault("headers", {"Authorization": f"Bearer {TOKEN}"})
        return requests.request(method, f"{self.api}/{path}", timeout=300, **keys)

    def evaluate(self, *arguments, **keys):
        return self.call("POST", "evaluate", json=request_for(*arguments, **keys))

    def evaluate_rows(self, folder, frame, **keys):
        """The answer for a frame, which is written to an allowed folder."""
        frame.to_csv(path := folder / f"{uuid4().hex}.csv", index=False)
        answer = self.evaluate(path.as_uri(), **keys)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def run_of(self, result):
        return Stored(self.outputs / result["evaluation_id"])

    def listed(self, **query):
        return self.call("GET", "evaluations", params=query).json()["evaluations"]


@contextmanager
def serving(folder, *flags, **variables):
    command = [*COMMAND, "serve", "--port", "0", "--outputs", folder / "runs", *flags]
    with running(
        command, folder / "service.log", environment(BIAS_AUDIT_TOKEN=TOKEN, **variables)
    ) as process:
        yield Service(process, folder / "runs")
