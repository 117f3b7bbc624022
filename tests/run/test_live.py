"""Several notebooks open at once, each on a live kernel that is driven as JupyterLab drives it."""

import os
import re
import sys
from contextlib import ExitStack
from dataclasses import dataclass

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

from tests.run.series import without_diagnosis
from tests.support import Stored, visible_text

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class Series:
    """`model` is an edit to notebook 02, and `name` is the model that it gives."""

    folder: str
    params: str
    model: tuple[str, str, str]
    name: str
    setting: str


FOREST = "__import__('sklearn.ensemble').ensemble.RandomForestClassifier(10)"
DECISIONS = Series(
    "notebooks",
    "data: synthetic\nsynthetic: {rows: 600}\ngroups: [group]\nlabel: approved\nfeatures: [credit_score]\n",
    ("classifier", "LogisticRegression(max_iter=1000)", FOREST),
    "RandomForestClassifier",
    '{"threshold": 0.7}',
)
SPANS = Series(
    "notebooks/spans",
    "gold: golden\nmodel: example\n",
    (
        "masker",
        "masker = None",
        "def first_half(text):\n    return [(0, len(text) // 2, 'PERSON')]\nmasker = first_half",
    ),
    "first_half",
    '{"match": "exact"}',
)


class Stopped(Exception):
    pass


class Tab:
    """A notebook in an editor. Its edits reach the file only when it is saved."""

    def __init__(self, path, kernels):
        self.path, self.notebook = path, nbformat.read(path, 4)
        environment = os.environ | {"JPY_SESSION_NAME": str(path)}
        self.kernel, self.client = start_new_kernel(cwd=path.parent, env=environment)
        kernels.callback(self.close)

    def close(self):
        if self.kernel.has_kernel:
            self.client.stop_channels()
            self.kernel.shutdown_kernel(now=True)

    def cell(self, name):
        return next(cell for cell in self.notebook.cells if cell.id == name)

    def edit(self, name, old, new):
        assert old in self.cell(name).source
        self.cell(name).source = self.cell(name).source.replace(old, new, 1)

    def add(self, name, source):
        self.notebook.cells.append(nbformat.v4.new_code_cell(source, id=name))

    def save(self):
        nbformat.write(self.notebook, self.path)

    def run(self, *names):
        """The text that these cells show. An error raises Stopped, with the traceback that the user sees."""
        shown = []
        for name in names:
            content = {"code": self.cell(name).source, "silent": False}
            request = self.client.session.msg("execute_request", content, metadata={"cellId": name})
            self.client.shell_channel.send(request)
            errors, said = [], {}
            while said.get("execution_state") != "idle":
                message = self.client.get_iopub_msg(timeout=600)
                said = message["content"] if message["parent_header"] == request["header"] else {}
                shown += [said.get("text", ""), said.get("data", {}).get("text/html", "")]
                errors += said.get("traceback", [])
            if errors:
                raise Stopped(re.sub(r"\x1b\[[\d;]*m", "", "\n".join(errors)))
        return visible_text(" ".join(shown))

    def run_all(self, *, until=None):
        names = [cell.id for cell in self.notebook.cells if cell.cell_type == "code"]
        return self.run(*names[: names.index(until) + 1 if until else None])


class Project:
    def __init__(self, root, series, kernels):
        self.root, self.series, self._kernels = root, series, kernels
        without_diagnosis(root)
        (root / "audit.yaml").write_text(f"{series.params}notebooks: notebooks\n")
        for path in (root / series.folder).glob("0*.ipynb"):
            notebook = nbformat.read(path, 4)
            (first,) = (cell for cell in notebook.cells if cell.id == "parameters")
            first.source = first.source.replace(
                'params_file = ""', f"params_file = {str(root / 'audit.yaml')!r}"
            )
            nbformat.write(notebook, path)

    def open(self, number):
        return Tab(next((self.root / self.series.folder).glob(f"{number}_*.ipynb")), self._kernels)

    @property
    def draft(self):
        (manifest,) = self.root.glob("outputs/drafts/*/manifest.json")
        return Stored(manifest.parent)

    @property
    def report(self):
        return visible_text((self.draft.folder / "report.html").read_text())


@pytest.fixture
def project(request, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    with ExitStack() as kernels:
        yield Project(tmp_path, request.param, kernels)


decisions_only = pytest.mark.parametrize("project", [DECISIONS], ids=["decisions"], indirect=True)
spans_only = pytest.mark.parametrize("project", [SPANS], ids=["spans"], indirect=True)


@spans_only
def test_the_report_is_of_the_model_that_was_run_and_has_the_cells_below_close_run(project):
    """test_lab.py does the same to the main series."""
    series, second, third = project.series, project.open("02"), project.open("03")
    second.edit(*series.model)
    second.run_all(until="predict")
    shown = third.run_all()
    assert series.name in shown and "02_" in shown and "code that is not saved" in shown
    assert "First running" not in shown
    second.run("close-run")
    second.save()

    third.close()
    third = project.open("03")
    third.add("mine", "run.save(mine=rates.head(2))")
    shown = third.run_all()
    assert series.name in shown and "not saved" not in shown and "First running" not in shown

    last = project.open("05")
    last.add("mine", "wb.say(f\"My table has {len(run.load('mine'))} rows.\")")
    assert "Save this notebook" in last.run_all()
    assert "My table" not in project.report
    last.save()
    last.run("mine")
    assert "My table has 2 rows." in project.report and series.name in project.report
    # Nothing that a later notebook stores makes an earlier one run again.
    assert "First running" not in last.run_all() + second.run_all(until="open-run")


@spans_only
def test_results_from_before_a_change_of_settings_cannot_be_used(project):
    second, third = project.open("02"), project.open("03")
    third.run_all(until="rates")
    second.edit("parameters", "settings = {}", f"settings = {project.series.setting}")
    second.run_all()
    with pytest.raises(Stopped, match=r"out of date.*settings"):
        third.run("rates")
    assert "(run in 02_" in third.run("parameters", "open-run")
    with pytest.raises(Stopped, match=r"`counts` is out of date.*from the top"):
        third.run("rates")
    assert "Value" in third.run("counts", "rates")


@decisions_only
def test_a_notebook_is_run_as_saved_until_its_own_results_are_complete(project):
    second, third = project.open("02"), project.open("03")
    second.edit(*DECISIONS.model)
    second.run_all(until="classifier")
    assert "LogisticRegression" in third.run_all(until="rates")
    second.run("model", "close-run")
    second.save()
    assert DECISIONS.name in third.run_all(until="rates")

    # A model that is saved, but not trained, replaces the stored one.
    second.edit("classifier", FOREST, FOREST.replace("RandomForest", "ExtraTrees"))
    second.run("classifier", "close-run")
    second.save()
    with pytest.raises(Stopped, match=r"02_score_model.*changed"):
        third.run("rates")
    assert "ExtraTreesClassifier" in third.run_all(until="rates")

    # The forest has no seed of its own, and decides alike when it is trained again on another kernel.
    behind_the_scenes = (project.draft.folder / "data/audited.parquet").read_bytes()
    second.run_all()
    assert (project.draft.folder / "data/audited.parquet").read_bytes() == behind_the_scenes


@decisions_only
def test_mistakes_are_shown_where_they_were_made(project):
    first = project.open("01")
    first.edit("parameters", "settings = {}", 'settings = {"min_cuont": 50}')
    with pytest.raises(Stopped) as stop:
        first.run_all()
    assert str(stop.value) == (
        "InputError: settings (in this notebook): Unknown parameter 'min_cuont'. Did you mean 'min_count'?"
    )
    first.add("mine", "share = 1\nshare / 0")
    with pytest.raises(Stopped, match=r"-> 2 share / 0"):
        first.run("mine")
