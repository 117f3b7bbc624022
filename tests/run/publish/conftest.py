import json
import shutil

import nbformat
import pytest

import audit_lib
from audit_lib import workbook as wb
from tests.explain.steps import decide, measure_gaps
from tests.internals import kernels_replaced_by
from tests.run.publish.receiver import receiving
from tests.support import selection_rows


@pytest.fixture(autouse=True)
def no_webhook_of_the_user(monkeypatch):
    monkeypatch.delenv("BIAS_AUDIT_INCIDENT_WEBHOOK", raising=False)


@pytest.fixture
def webhook(monkeypatch):
    with receiving() as server:
        monkeypatch.setenv("BIAS_AUDIT_INCIDENT_WEBHOOK", server.address)
        yield server


@pytest.fixture
def publish(tmp_path):
    """Gives the run of an audit of `{group: (selected, people)}` with these findings and no diagnosis.

    With no groups it has no tables, and only a verdict.
    """
    last = tmp_path / "notebooks" / "01_only.ipynb"
    last.parent.mkdir()
    nbformat.write(nbformat.v4.new_notebook(), last)

    def execute(run, series):
        shutil.copytree(last.parent, run.folder / "notebooks")
        if run.params.data == "synthetic":
            result = {"verdict": "cannot_say", "summary": run.params.title, "findings": []}
            (run.folder / "findings.json").write_text(json.dumps(result))
        else:
            measure_gaps(decide(run))
            wb.conclude(run, [one for one in wb.find(run) if one.source == "analyst"])

    def publish(groups=None, **keys):
        data = "synthetic"
        if groups:
            data = selection_rows(**groups).rename(columns={"g": "sex"})
            keys |= {"groups": "sex", "decision": "p", "count": "n"}
        return audit_lib.audit(data, notebooks=last.parent, outputs=tmp_path / "outputs", **keys)

    with kernels_replaced_by(execute):
        yield publish
