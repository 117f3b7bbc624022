"""What a release stored keeps opening."""

import io
import json
import re
import shutil
from contextlib import redirect_stdout

import pytest

import audit_lib
from tests.support import ROOT, Stored, compared, main, manifest_of, new_run, one, params_of

FORMATS = sorted((ROOT / "tests" / "formats").glob("[0-9]"))


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture
def first(tmp_path):
    return shutil.copytree(FORMATS[0], tmp_path / "first")


def tpr_gap(run):
    """As today's code reads it from the run."""
    return one(compared(run, run).changes, attribute="group", metric="tpr", kind="gap").before


def first_finding(run):
    """Its id, as `history` reads it."""
    with redirect_stdout(io.StringIO()) as said:
        outputs = run.folder.with_name("outputs")
        shutil.copytree(run.folder, outputs / "2026-01-01T000000Z_stored")
        assert main(["history", str(outputs), "--json"]) == 0
    return re.search(r'"id": "([^"]*)"', said.getvalue())[1]


def test_todays_format_has_a_stored_run(tmp_path):
    assert manifest_of(new_run(tmp_path))["format_version"] == len(FORMATS)


def test_a_stored_run_opens_whole_and_verifies(stored):
    run = Stored(stored / "run")
    assert main(["verify", str(run.folder)]) == 0
    assert tpr_gap(run) == pytest.approx(-0.24)
    assert first_finding(run) == "gap-group"
    assert params_of(stored / "worked_example.yaml").annual_volume == 18_000


@pytest.mark.slow
def test_a_stored_run_compares_with_one_made_today(stored, finished, tmp_path, capsys):
    today = finished("worked", ROOT / "params/worked_example.yaml")
    assert main(["compare", str(stored / "run"), str(today), "--html", str(tmp_path / "change.html")]) == 0
    assert "worked_example" in (tmp_path / "change.html").read_text()


def test_a_run_from_a_later_release_is_refused(stored, capsys):
    path = stored / "run" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": len(FORMATS) + 1}))
    assert main(["verify", str(stored / "run")]) == 2
    assert "Upgrade" in capsys.readouterr().err


def test_a_stored_span_run_opens_whole_and_verifies(first):
    run = Stored(first / "span_run")
    assert main(["verify", str(run.folder)]) == 0
    comparison = compared(run, run)
    worst = comparison.changes.query("metric == 'leakage_rate'").nlargest(1, "before")
    assert (worst["group"].item(), first_finding(run)) == ("Turkish", "gap-group")
    assert "360 documents" in comparison.page and "do not deploy" in comparison.page.lower()


def test_a_stored_evaluation_opens_whole_and_verifies(first):
    (folder,) = (first / "evaluations").iterdir()
    assert main(["verify", str(folder)]) == 0
    assert tpr_gap(Stored(folder)) == pytest.approx(-0.24)


def test_the_public_names():
    assert audit_lib.__all__ == ["InputError", "audit", "check", "fairness_report", "make_fairness_scorer"]
    assert all(callable(getattr(audit_lib, name)) for name in audit_lib.__all__)
