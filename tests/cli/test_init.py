"""`init` lists the columns, and fills in only the keys that are plain."""

import numpy as np
import pandas as pd
import pytest
import yaml

import audit_lib
from tests.support import ROOT, main, one

ROWS = np.arange(120)
SEX = np.where(ROWS % 2, "F", "M")
YES = (ROWS % 3 == 0).astype(int)
FIRST_NOTEBOOK = "notebooks/01_build_dataset.ipynb"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def filled(tmp_path):
    """The keys that `init` fills in for these columns."""

    def filled(columns, **saving):
        pd.DataFrame(columns).to_csv("my export.csv", index=False, **saving)
        assert main(["init", "my export.csv"]) == 0
        keys = yaml.safe_load((tmp_path / "my_export.yaml").read_text())
        assert (keys.pop("data"), keys.pop("notebooks")) == ("my export.csv", "notebooks")
        return keys

    return filled


def selected(keys, group):
    row = one(audit_lib.check("my export.csv", **keys).rates, group=group, metric="selection_rate")
    return row.numerator, row.denominator


def test_two_plain_columns_run_as_written(filled):
    keys = filled({"sex": SEX, "hired": YES})
    assert keys == {"groups": ["sex"], "decision": "hired"}
    assert selected(keys, "F") == (20, 60)
    assert main(["check", "my_export.yaml"]) == 0


def test_an_ordinary_export(filled, tmp_path):
    people = {"Gender": SEX, "Age": 18 + ROWS // 2, "account_age": ROWS, "probability": ROWS / 120}
    keys = filled(people | {"ModelDecision": np.where(YES, "Declined", "Approved")}, sep=";", decimal=",")
    assert keys == {"groups": ["Gender"]}
    assert selected(keys | {"decision": "ModelDecision", "decision_positive": "Approved"}, "F") == (40, 60)
    written = (tmp_path / "my_export.yaml").read_text()
    assert "Gender: text: 'F', 'M'\n" in written
    assert "probability: number\n" in written


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"wage": 10 + ROWS / 7, "union": YES}, {}),
        ({"hired": YES, "prediction": YES[::-1]}, {}),
        ({"hired": YES, "promoted": YES[::-1]}, {}),
        ({"hired": YES, "n": ROWS}, {}),
        ({"hired": YES, "sample_weight": 1 + ROWS / 3}, {}),
        ({"not_hired": YES}, {}),
        ({"screened": YES, "hired": pd.Series(YES[::-1]).where(YES == 1)}, {}),
        ({"decision": np.where(YES, "null\nor: 010", "~"), "x: #1, [y]": SEX}, {}),
        ({"approved": YES, "default": YES[::-1]}, {"decision": "approved"}),
    ],
)
def test_only_what_is_plain_is_filled_in(filled, columns, expected):
    assert filled({"sex": SEX, **columns}) == {"groups": ["sex"], **expected}


def test_a_file_with_no_header_gets_column_names_and_the_rest_is_asked_for(filled, capsys):
    assert filled({"a": SEX, "b": YES}, header=False) == {"columns": ["column_1", "column_2"]}
    said = capsys.readouterr().err
    assert "`groups`" in said and "`decision`" in said


def test_typed_columns_are_listed(tmp_path):
    days = pd.date_range("2025-01-01", periods=120, tz="UTC")
    pd.DataFrame(
        {"sex": SEX, "marital.status": SEX, "hired": YES == 1, "day": days, "note": None}
    ).to_parquet("a.parquet")
    assert main(["init", "a.parquet"]) == main(["check", "a.yaml"]) == 0
    assert "day: date\n#   note: empty\n" in (tmp_path / "a.yaml").read_text()


def test_no_file_gives_the_synthetic_example_and_the_notebooks(tmp_path):
    assert main(["init"]) == 0
    assert yaml.safe_load((tmp_path / "synthetic.yaml").read_text())["data"] == "synthetic"
    assert (tmp_path / FIRST_NOTEBOOK).read_bytes() == (ROOT / FIRST_NOTEBOOK).read_bytes()


def test_nothing_is_overwritten(tmp_path):
    edited = tmp_path / FIRST_NOTEBOOK
    edited.parent.mkdir()
    edited.write_text("mine")
    assert main(["init"]) == 0
    (tmp_path / "synthetic.yaml").write_text("mine")
    assert main(["init"]) == 2
    assert edited.read_text() == (tmp_path / "synthetic.yaml").read_text() == "mine"


def test_a_bad_file_leaves_nothing_behind(tmp_path):
    assert main(["init", "absent.csv"]) == 2
    assert not list(tmp_path.iterdir())
