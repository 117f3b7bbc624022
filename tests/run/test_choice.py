"""Which params a notebook or the runner settles on, and which of a draft's steps still stand."""

import re
import shutil
from contextlib import chdir

import nbformat
import pandas as pd
import pytest

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.internals import in_editor, kernels_replaced_by
from tests.support import ROOT, cut_short, edit_cell, main, messy_people, visible_text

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


def opened(project, number, *, injected=None, executed=None, **typed):
    """The run of a notebook that is opened in an editor, or with `injected` under papermill.

    The earlier notebooks that would have to run first are added to `executed` instead.
    """
    path, executed = notebook(project, number), [] if executed is None else executed
    with in_editor(path, injected), kernels_replaced_by(lambda _, paths: executed.extend(paths)):
        return wb.open_run(**typed)


def status(run):
    """What the notebook's first cell shows."""
    return visible_text(run._repr_html_())


def started(*words):
    """The run that `bias-audit run` begins, or its exit status if it begins none."""
    return cut_short(lambda: main(["run", *words]))


def test_saved_settings_lie_above_the_file_and_under_set(project, capsys):
    save(project, "02", "settings = {}", 'settings = {"threshold": 0.7, "min_count": 5}')
    save(project, "03", 'params_file = ""', 'params_file = "../other.yaml"')
    params = started("mine.yaml", "--set=min_count=9").params
    assert (params.name, params.threshold, params.min_count) == ("mine", 0.7, 9)
    assert "threshold = 0.7 (saved in 02_score_model)" in capsys.readouterr().err
    assert started().params.name == "other"
    save(project, "04", 'params_file = ""', 'params_file = "../mine.yaml"')
    assert started() == 2 and re.search(r"other\.yaml.*mine\.yaml", capsys.readouterr().err)


def test_an_error_names_the_place_that_is_at_fault(project, capsys):
    assert started("mine.yaml", "--set=min_count=5", "--set=synthetic.rows=x") == 2
    assert "bias-audit: --set: Parameter 'synthetic.rows" in capsys.readouterr().err
    save(project, "02", "settings = {}", 'settings = {"min_count": "many"}')
    with pytest.raises(InputError, match=r"^settings \(saved in 02_score_model\): Parameter 'min_count'"):
        opened(project, "03")
    (project / "mine.yaml").write_text(PARAMS + "seed: x")
    assert started("mine.yaml", "--set=min_count=5") == 2
    assert re.fullmatch(r"bias-audit: mine.yaml: Parameter 'seed'[^()]*", capsys.readouterr().err)


def test_a_saved_cell_is_never_executed(project):
    save(project, "02", "settings = {}", 'settings = {"name": open("ran", "w").name}')
    assert started("mine.yaml").params.name == "mine"
    assert not (project / "ran").exists()


def test_an_unsaved_setting_holds_for_the_editor_until_it_is_taken_out(project):
    plain = opened(project, "01")
    changed = opened(project, "02", settings={"threshold": 0.7})
    assert opened(project, "01").folder == opened(project, "05").folder == changed.folder != plain.folder
    assert opened(project, "05", injected={"min_count": 5}).params.threshold == 0.5
    assert started("mine.yaml").params.threshold == 0.5
    opened(project, "02")
    assert opened(project, "01").folder == opened(project, "05").folder == plain.folder


def test_the_later_of_two_settings_wins_and_says_so(project):
    save(project, "01", "settings = {}", 'settings = {"threshold": 0.6}')
    run = opened(project, "02", settings={"threshold": 0.7})
    assert run.params.threshold == 0.7
    assert "threshold = 0.6 (saved in 01_build_dataset) is overridden" in status(run)


def test_the_latest_init_gives_the_params_unless_a_notebook_names_others(project):
    assert opened(project, "01").params.name == started().params.name == "mine"
    with chdir(project):
        assert main(["init"]) == 0
    assert "synthetic.yaml" in status(opened(project, "01"))
    opened(project, "01", params_file="../other.yaml")
    assert "other.yaml" in status(opened(project, "03"))


def test_changed_data_gets_another_draft(project):
    before = opened(project, "03").folder
    messy_people(201).to_csv("mine.csv", index=False)
    assert opened(project, "03").folder != before


def test_copies_and_additions_run_where_the_params_name_no_notebooks(project):
    (project / "mine.yaml").write_text(PARAMS.replace("notebooks: notebooks", ""))
    shutil.copy(notebook(project, "03"), project / "notebooks/03b_mine.ipynb")
    notebook(project, "01").unlink()
    opened(project, "04", executed=(series := []))
    assert [path.name[:3] for path in series] == ["01_", "02_", "03_", "03b"]
    assert [path.parent for path in series[:2]] == [ROOT / "notebooks", project / "notebooks"]


def test_columns_are_left_to_the_kernel_once_the_first_notebook_is_edited(project, capsys):
    save(project, "01", "settings = {}", 'settings = {"min_count": 5}')
    assert started("mine.yaml", "--set=groups=derived") == 2 and "'derived'" in capsys.readouterr().err
    edit_cell(notebook(project, "01"), "open-run", "run = ", "mine = 1\nrun = ")
    assert started("mine.yaml", "--set=groups=derived").params.groups == ["derived"]


@pytest.fixture
def work(project):
    """Open a notebook as an editor would. Returns its run, and the notebooks that had to run first."""

    def work_on(number):
        executed = []
        return opened(project, number, executed=executed), [path.name[:2] for path in executed]

    for number in ("01", "02", "03"):
        run, executed = work_on(number)
        assert not executed
        run.save(**{f"of_{number}": pd.DataFrame({"n": [1]})})
        wb.close_run(run)
    return work_on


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


def test_a_scratch_notebook_reads_the_draft_and_leaves_it_alone(project, work):
    report = work("04")[0].folder / "report.html"
    report.touch()
    (project / "notebooks/Untitled.ipynb").write_text(nbformat.writes(nbformat.v4.new_notebook()))
    with in_editor(project / "notebooks/Untitled.ipynb"):
        assert len(wb.open_run().load("of_03")) == 1
    assert report.exists()


def test_span_notebooks_keep_to_their_own_draft(project):
    opened(project, "02", settings={"threshold": 0.7})
    with in_editor(next(project.glob("notebooks/spans/01*"))):
        params = wb.open_span_run().params
        assert (params.gold, params.threshold) == ("golden", None)
        with pytest.raises(InputError, match="name gold documents"):
            wb.open_span_run(params_file="../../mine.yaml")
