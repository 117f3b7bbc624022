"""The notebooks outside the runner."""

import ast
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from unittest.mock import patch

import nbformat
import pytest
from nbclient import NotebookClient
from papermill import PapermillExecutionError, execute_notebook

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.internals import in_editor
from tests.run.test_runner import CONCLUDE
from tests.support import ROOT, Stored, edit_cell, edit_manifest, file_hashes, main, manifest_of, new_run, one


def papermill(notebook, folder, *arguments):
    command = [sys.executable, "-m", "papermill", ROOT / "notebooks" / notebook, "out.ipynb", *arguments]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=False, env=os.environ | {"PATH": path}
    )


def executed(notebook, folder, **parameters):
    """papermill as a library."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    with chdir(folder), patch.dict(os.environ, PATH=path):
        execute_notebook(ROOT / "notebooks" / notebook, "out.ipynb", parameters, progress_bar=False)


def only_draft(folder):
    (draft,) = (folder / "outputs/drafts").iterdir()
    return Stored(draft)


@pytest.mark.slow
def test_a_later_notebook_with_a_params_file_runs_the_earlier_ones_first(tmp_path):
    result = papermill(
        "02_score_model.ipynb", tmp_path, "-f", ROOT / "params/loans.yaml", "-p", "min_count", "50"
    )
    assert result.returncode == 0, result.stderr
    run = only_draft(tmp_path)
    assert (run.params.min_count, run.params.annual_volume, len(manifest_of(run)["steps"])) == (50, 18_000, 2)
    assert one(run.load("cell_sizes"), part="all", group="F").people == 1951


@pytest.mark.slow
def test_a_misspelt_parameter_is_an_error(tmp_path):
    with pytest.raises(PapermillExecutionError, match="Did you mean 'min_count'"):
        executed("01_build_dataset.ipynb", tmp_path, min_cuont=50)


@pytest.mark.slow
def test_working_against_an_earlier_run_leaves_it_unchanged(loans_run, tmp_path):
    before = file_hashes(loans_run)
    executed("05_write_findings.ipynb", tmp_path, run_folder=str(loans_run))
    assert file_hashes(loans_run) == before
    assert "label_bias" in (only_draft(tmp_path).folder / "findings.json").read_text()
    assert "Do not deploy" in (only_draft(tmp_path).folder / "report.html").read_text()
    shown = (tmp_path / "out.ipynb").read_text()
    assert "First running" not in shown
    assert f'href=\\"outputs/drafts/{only_draft(tmp_path).folder.name}/report.html' in shown


def test_a_folder_that_is_no_run(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        wb.open_run(str(tmp_path), "", {})


@pytest.mark.slow
def test_a_notebook_with_no_file_is_known_by_what_it_reads_and_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    notebook = nbformat.read(ROOT / "notebooks/02_score_model.ipynb", 4)
    shown = "print('first'); display('second'); 'third'"
    notebook.cells.insert(-1, nbformat.v4.new_code_cell(shown))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    steps = manifest_of(only_draft(tmp_path))["steps"]
    assert [step["notebook"] for step in steps] == ["01_build_dataset", "02_score_model"]
    kept = nbformat.read(only_draft(tmp_path).folder / "notebooks/02_score_model.ipynb", 4)
    (outputs,) = (cell.outputs for cell in kept.cells if cell.source == shown)
    assert [one.get("text") or one.data["text/plain"] for one in outputs] == [
        "first\n",
        "'second'",
        "'third'",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1", "2"])
def test_a_run_of_an_earlier_format_is_worked_on_from_its_stored_rows(tmp_path, monkeypatch, version):
    """Its source file is gone, so the first two notebooks must not run again."""
    monkeypatch.chdir(tmp_path)
    with in_editor(ROOT / "notebooks/04_diagnose_mechanisms.ipynb", from_papermill={}):
        run = wb.open_run(str(ROOT / "tests/formats" / version / "run"), "", {})
    assert [step["code"] for step in manifest_of(run)["steps"][:2]] == [None, None]
    assert one(run.load("gaps"), attribute="group", metric="tpr").difference == -0.24


@pytest.mark.parametrize("status", ["finished", "draft", "running"])
@pytest.mark.parametrize(
    "code",
    [
        {"model": "https://127.0.0.1/score"},
        {"notebooks": str(ROOT / "notebooks")},
        {"trusted_types": ["a.B"]},
    ],
)
def test_code_that_another_s_run_names_needs_repeating(tmp_path, monkeypatch, status, code):
    monkeypatch.chdir(tmp_path)
    edit_manifest(own := new_run(tmp_path / "mine", data="synthetic", **code), status=status)
    own.data("table.json").touch()
    assert wb.open_run(str(own.folder), "", {}).params == own.params
    received = str(shutil.copytree(own.folder, tmp_path / "received"))
    with pytest.raises(InputError, match="trust") as refusal:
        wb.open_run(received, "", {})
    settings = ast.literal_eval(re.search(r"settings = (\{.*\})", str(refusal.value))[1])
    assert settings == code
    if status != "running":
        assert wb.open_run(received, "", settings).params == own.params
        with pytest.raises(InputError, match="has its own params"):
            wb.open_run(received, "", settings | {"min_count": 5})


@pytest.mark.slow
def test_the_runner_applies_saved_settings_and_a_rerun_keeps_to_the_recorded_ones(tmp_path, capsys):
    (tmp_path / "mine").mkdir()
    first = shutil.copy(ROOT / "notebooks/01_build_dataset.ipynb", tmp_path / "mine")
    edit_cell(first, "parameters", "settings = {}", 'settings = {"synthetic.rows": 700}')
    notebook = nbformat.read(first, 4)
    notebook.cells += [nbformat.v4.new_code_cell(source) for source in ("run", CONCLUDE)]
    nbformat.write(notebook, first)
    assert main(["run", "--set", f"notebooks={tmp_path / 'mine'}", "--outputs", str(tmp_path / "out")]) == 0
    run, said = Stored(tmp_path / "out/latest"), "synthetic.rows = 700 (saved in 01_build_dataset)"
    report = (run.folder / "report.html").read_text()
    assert run.params.synthetic.rows == 700
    assert said in capsys.readouterr().err and said in report and str(tmp_path) not in report
    edit_cell(first, "parameters", "700", "900")
    assert main(["verify", str(run.folder), "--rerun", "--trust"]) == 0
