"""A data scientist changes the method in a cell of notebooks 01 to 03, and reads about any name."""

import inspect
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import RandomForestClassifier

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.support import (
    ROOT,
    edit_cell,
    facts_of,
    insert_cell,
    messy_people,
    new_run,
    visible_text,
    work_through,
)

KEYS = {"groups": ["sex"], "features": ["merit", "area", "job"], "label": "paid"}


@pytest.fixture
def notebooks(tmp_path):
    """Copies of the first three."""
    folder = tmp_path / "notebooks"
    folder.mkdir()
    for path in ROOT.glob("notebooks/0[123]*.ipynb"):
        shutil.copy(path, folder / path.name)
    return lambda number: next(folder.glob(f"{number}*"))


def run_in(folder, frame=None, *, brief=True, **keys):
    return work_through(folder, frame, brief=brief, notebooks=str(folder / "notebooks"), **keys)


def test_the_recipe_in_the_cell_is_the_default_and_can_be_changed(tmp_path, notebooks):
    keys = {"data": "synthetic", "synthetic": {"rows": 600}}
    for later in ("02", "03"):
        notebooks(later).unlink()
    run = run_in(tmp_path, **keys).run
    drawn = pd.read_parquet(run.data("table.parquet"))
    default = new_run(tmp_path / "default", **keys)
    expected = wb.to_frame(default, wb.read_rows(default)).reset_index(drop=True)
    pd.testing.assert_frame_equal(
        drawn[["income", "approved", "repaid"]], expected[["income", "approved", "repaid"]], check_dtype=False
    )
    edit_cell(notebooks("01"), "recipe", "p=[0.6, 0.4]", "p=[0.1, 0.9]")
    drawn = pd.read_parquet(run_in(tmp_path, **keys).run.data("table.parquet"))
    assert (drawn["group"] == "F").mean() == pytest.approx(0.9, abs=0.04)


def test_an_exclusion_is_applied_counted_and_judged(tmp_path, notebooks):
    people, keys = messy_people(), {"groups": ["sex"], "decision": "paid"}
    insert_cell(notebooks("01"), "exclusions", """exclusions["in the north"] = "area == 'north'\"""")
    run = run_in(tmp_path, people, **keys).run
    north = people["area"] == "north"
    assert re.search(f"in the north[^.]*{north.sum():,}", " ".join(facts_of(run, "audit")["notes"]))
    row = run.load("further_comparisons").query("kind == 'range'").iloc[0]
    assert (row["group"], row["group_value"]) == ("female", north[people["sex"] == "female"].mean())
    insert_cell(notebooks("01"), "exclusions", """exclusions["typo"] = "aera == 'south'\"""")
    with pytest.raises(InputError, match=r"'typo'.*aera"):
        run_in(tmp_path, people, **keys)


def test_the_split_is_the_cell_s(tmp_path, notebooks):
    edit_cell(notebooks("02"), "splitter", "test_size=0.3", "test_size=0.5")
    run = run_in(tmp_path, messy_people(), **KEYS).run
    assert facts_of(run, "audit")["rows"] == 1500
    assert run.load("cell_sizes").groupby("part")["people"].sum().to_dict() == {
        "all": 3000,
        "held out": 1500,
        "training": 1500,
    }


@pytest.mark.parametrize("line", ["classifier = forest", "classifier.set_params(classify=forest)"])
def test_another_classifier_is_trained_and_seeded_from_the_params(tmp_path, notebooks, line):
    cell = f"from sklearn.ensemble import RandomForestClassifier\nforest = RandomForestClassifier(10)\n{line}"
    insert_cell(notebooks("02"), "classifier", cell)
    notebooks("03").unlink()
    first, again = (run_in(tmp_path, messy_people(), seed=7, **KEYS).run for _ in range(2))
    path = first.data("reference_model.skops")
    fitted = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))[-1]
    assert (type(fitted), fitted.random_state) == (RandomForestClassifier, 7)
    assert facts_of(first, "provenance")["model_version"] == facts_of(again, "provenance")["model_version"]


def test_a_metric_added_to_the_metric_frame_is_shown_beside_our_rates(tmp_path, notebooks):
    people = messy_people()
    insert_cell(
        notebooks("03"),
        "metrics",
        "from sklearn.metrics import cohen_kappa_score\nmetrics['kappa'] = cohen_kappa_score",
    )
    page = visible_text(
        run_in(tmp_path, people, brief=False, groups=["sex"], decision="granted", label="paid").pages[
            "03_measure_gaps"
        ]
    )
    women = people[people["sex"] == "female"]
    rate, base = women["granted"].mean(), women["paid"].mean()
    chance = rate * base + (1 - rate) * (1 - base)
    kappa = (np.mean(women["granted"] == women["paid"]) - chance) / (1 - chance)
    assert f"female selection_rate {rate:.3f} {rate:.3f}" in page and f"female kappa {kappa:.3f}" in page


@pytest.mark.parametrize("name", wb.__all__)
def test_each_name_has_a_signature_and_a_docstring_with_an_example(name):
    function = getattr(wb, name)
    doc, signature = inspect.getdoc(function), inspect.signature(function)
    assert f"wb.{name}(" in doc.partition("Examples\n--------")[2]
    described = doc.partition("Parameters\n----------")[2].partition("Examples\n")[0]
    assert [one for one in signature.parameters if one not in described] == []


def test_importing_the_workbook_loads_no_modelling_library():
    libraries = "{'sklearn', 'statsmodels', 'shap', 'fairlearn', 'matplotlib'}"
    script = f"import sys, audit_lib.workbook; print(sorted({libraries} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
