"""Which params a notebook or the runner settles on, and which of a draft's steps still stand."""

import shutil
from contextlib import chdir

import nbformat
import pandas as pd
import pytest

from audit_lib import InputError
from audit_lib.run import session
from audit_lib.run.choice import Request, choose_for_runner
from audit_lib.run.drafts import Frontend
from audit_lib.run.notebooks import Parameters, preflight, saved_parameters
from tests.support import ROOT, edit_cell, main, messy_people

PARAMS = "data: mine.csv\ngroups: [sex]\nscore: merit\nthreshold: 0.5\nnotebooks: notebooks\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    messy_people(200).to_csv("mine.csv", index=False)
    with chdir(tmp_path):
        assert main(["init", "mine.csv"]) == 0
    for name in ("mine", "other"):
        (tmp_path / f"{name}.yaml").write_text(PARAMS)
    return tmp_path


def notebook(project, number):
    return next(project.glob(f"notebooks/{number}_*.ipynb"))


def save(project, number, old, new):
    edit_cell(notebook(project, number), "parameters", old, new)


def opened(project, number, *, injected=None, **typed):
    """The plan of a notebook opened in an editor, or with `injected` under papermill."""
    path = notebook(project, number)
    given = Parameters(**(vars(saved_parameters(path)) | typed))
    request = Request(given, Frontend(path, injected is None, injected or {}), False, path.parent)
    plan = request.plan()
    request.remember()
    return plan


def test_saved_settings_lie_above_the_file_and_under_set(project):
    save(project, "02", "settings = {}", 'settings = {"threshold": 0.7, "min_count": 5}')
    save(project, "03", 'params_file = ""', 'params_file = "../other.yaml"')
    choice = choose_for_runner("mine.yaml", ["min_count=9"])
    assert (choice.params.name, choice.params.threshold, choice.params.min_count) == ("mine", 0.7, 9)
    assert choice.settings["threshold"] == "threshold = 0.7 (saved in 02_score_model)"
    assert choose_for_runner(None, []).params.name == "other"
    save(project, "04", 'params_file = ""', 'params_file = "../mine.yaml"')
    with pytest.raises(InputError, match="Keep one"):
        choose_for_runner(None, [])


def test_an_error_names_the_place_that_is_at_fault(project):
    with pytest.raises(InputError, match=r"^--set: Parameter 'synthetic.rows"):
        choose_for_runner("mine.yaml", ["min_count=5", "synthetic.rows=x"])
    save(project, "02", "settings = {}", 'settings = {"min_count": "many"}')
    with pytest.raises(InputError, match=r"^settings \(saved in 02_score_model\): Parameter 'min_count'"):
        opened(project, "03")
    (project / "mine.yaml").write_text(PARAMS + "seed: x")
    with pytest.raises(InputError, match=r"^mine.yaml: Parameter 'seed'[^()]*$"):
        choose_for_runner("mine.yaml", ["min_count=5"])


def test_a_saved_cell_is_never_executed(project):
    save(project, "02", "settings = {}", 'settings = {"name": open("ran", "w").name}')
    assert choose_for_runner("mine.yaml", []).params.name == "mine"
    assert not (project / "ran").exists()


def test_an_unsaved_setting_holds_for_the_editor_until_it_is_taken_out(project):
    plain = opened(project, "01")
    changed = opened(project, "02", settings={"threshold": 0.7})
    assert opened(project, "01").key == opened(project, "05").key == changed.key != plain.key
    assert opened(project, "05", injected={"min_count": 5}).choice.params.threshold == 0.5
    assert choose_for_runner("mine.yaml", []).params.threshold == 0.5
    opened(project, "02")
    assert opened(project, "01").key == opened(project, "05").key == plain.key


def test_the_later_of_two_settings_wins_and_says_so(project):
    save(project, "01", "settings = {}", 'settings = {"threshold": 0.6}')
    choice = opened(project, "02", settings={"threshold": 0.7}).choice
    assert choice.params.threshold == 0.7
    assert choice.cautions == ["threshold = 0.6 (saved in 01_build_dataset) is overridden."]


def test_the_latest_init_gives_the_params_unless_a_notebook_names_others(project):
    assert opened(project, "01").choice.source == choose_for_runner(None, []).source == "mine.yaml"
    with chdir(project):
        assert main(["init"]) == 0
    assert opened(project, "01").choice.source == "synthetic.yaml"
    opened(project, "01", params_file="../other.yaml")
    assert opened(project, "03").choice.source == "other.yaml"


def test_changed_data_gets_another_draft(project):
    before = opened(project, "03").key
    messy_people(201).to_csv("mine.csv", index=False)
    assert opened(project, "03").key != before


def test_copies_and_additions_run_where_the_params_name_no_notebooks(project):
    (project / "mine.yaml").write_text(PARAMS.replace("notebooks: notebooks", ""))
    shutil.copy(notebook(project, "03"), project / "notebooks/03b_mine.ipynb")
    notebook(project, "01").unlink()
    plan = opened(project, "04")
    assert [path.name[:3] for path in plan.series[: plan.place]] == ["01_", "02_", "03_", "03b"]
    assert [path.parent for path in plan.series[:2]] == [ROOT / "notebooks", project / "notebooks"]


def test_columns_are_left_to_the_kernel_once_the_first_notebook_is_edited(project):
    params = choose_for_runner("mine.yaml", ["groups=derived"]).params
    save(project, "01", "settings = {}", 'settings = {"min_count": 5}')
    with pytest.raises(InputError, match="derived"):
        preflight(params)
    edit_cell(notebook(project, "01"), "open-run", "run = ", "mine = 1\nrun = ")
    assert preflight(params) is None


@pytest.fixture
def work(project, monkeypatch):
    """Open a notebook as an editor would. Returns its run, and the notebooks that had to run first."""

    def open_in_editor(number):
        executed = []
        monkeypatch.setattr(session, "current_frontend", lambda: Frontend(notebook(project, number), True))
        monkeypatch.setattr(
            "audit_lib.run.runner.execute_series", lambda _, paths, say: executed.extend(paths)
        )
        return session.open_run("", "", {}), [path.name[:2] for path in executed]

    for number in ("01", "02", "03"):
        run, executed = open_in_editor(number)
        assert not executed
        run.save(**{f"of_{number}": pd.DataFrame({"n": [1]})})
        session.close_run(run)
    return open_in_editor


def test_prose_changes_nothing_but_code_runs_again_from_there(project, work):
    content = nbformat.read(notebook(project, "02"), 4)
    content.cells.append(nbformat.v4.new_markdown_cell("A thought."))
    nbformat.write(content, notebook(project, "02"))
    assert work("04")[1] == []
    edit_cell(notebook(project, "02"), "model", "(run, classifier)", "(run, mine)")
    run, executed = work("04")
    assert (executed, len(run.load("of_01"))) == (["02", "03"], 1)
    with pytest.raises(InputError, match="No table"):
        run.load("of_03")


def test_a_notebook_left_half_run_is_run_again(work):
    work("02")
    assert work("04")[1] == ["02", "03"]


def test_a_scratch_notebook_reads_the_draft_and_leaves_it_alone(project, work, monkeypatch):
    report = work("04")[0].folder / "report.html"
    report.touch()
    monkeypatch.setattr(
        session, "current_frontend", lambda: Frontend(project / "notebooks/Untitled.ipynb", True)
    )
    (project / "notebooks/Untitled.ipynb").write_text(nbformat.writes(nbformat.v4.new_notebook()))
    assert len(session.open_run("", "", {}).load("of_03")) == 1
    assert report.exists()


def test_span_notebooks_keep_to_their_own_draft(project, monkeypatch):
    opened(project, "02", settings={"threshold": 0.7})
    first = next(project.glob("notebooks/spans/01*"))
    monkeypatch.setattr(session, "current_frontend", lambda: Frontend(first, True))
    params = session.open_span_run("", "", {}).params
    assert (params.gold, params.threshold) == ("golden", None)
    with pytest.raises(InputError, match="name gold documents"):
        session.open_span_run("", "../../mine.yaml", {})
