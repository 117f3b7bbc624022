"""What a release stored keeps opening."""

import json
import shutil

import pytest

import audit_lib
from audit_lib.service.evaluation import evaluations, result_of
from audit_lib.spans.report import load_report
from audit_lib.store.folder import FORMAT_VERSION
from audit_lib.store.results import load_audit, load_conclusion
from tests.support import ROOT, existing_run, load_params, main, one

FORMATS = [ROOT / "tests" / "formats" / str(version) for version in range(1, FORMAT_VERSION + 1)]


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture
def first(tmp_path):
    return shutil.copytree(FORMATS[0], tmp_path / "first")


def test_a_stored_run_opens_whole_and_verifies(stored):
    run = existing_run(stored / "run")
    assert main(["verify", str(run.folder)]) == 0
    assert one(load_audit(run).gaps, attribute="group", metric="tpr").difference == -0.24
    assert load_conclusion(run).findings[0].people["value"] == 691
    assert run.params.annual_volume == load_params(stored / "worked_example.yaml").annual_volume == 18_000


@pytest.mark.slow
def test_a_stored_run_compares_with_one_made_today(stored, finished, tmp_path, capsys):
    today = finished("worked", ROOT / "params/worked_example.yaml")
    assert main(["compare", str(stored / "run"), str(today), "--html", str(tmp_path / "change.html")]) == 0
    assert "worked_example" in (tmp_path / "change.html").read_text()


def test_a_run_from_a_later_release_is_refused(stored, capsys):
    path = stored / "run" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": FORMAT_VERSION + 1}))
    assert main(["verify", str(stored / "run")]) == 2
    assert "Upgrade" in capsys.readouterr().err


def test_a_stored_span_run_opens_whole_and_verifies(first):
    run = existing_run(first / "span_run")
    assert main(["verify", str(run.folder)]) == 0
    report = load_report(run)
    assert (report.documents, report.worst_group, report.verdict) == (360, "Turkish", "do_not_deploy")
    assert report.per_group["English"].total_chars == 1524
    assert load_conclusion(run).findings[0].group == "Turkish"


def test_a_stored_evaluation_is_listed_and_verifies(first):
    (run,) = evaluations(first / "evaluations", name="loans")
    assert main(["verify", str(run.folder)]) == 0
    assert (result_of(run)["overall_pass"], result_of(run)["model_version"]) == (False, "3")
    assert one(load_audit(run).gaps, attribute="group", metric="tpr").difference == -0.24


def test_the_public_names():
    assert audit_lib.__all__ == ["InputError", "audit", "check", "fairness_report", "make_fairness_scorer"]
    assert all(callable(getattr(audit_lib, name)) for name in audit_lib.__all__)
