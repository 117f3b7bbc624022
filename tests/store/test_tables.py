import csv
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from audit_lib import InputError
from tests.support import new_run

names = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r"), min_size=1)


@given(groups=st.lists(names, min_size=1, max_size=6), value=st.floats(allow_nan=False, allow_infinity=False))
@example(groups=["NA", "01", "True", "'=1", "-1", "=1+1", "1e5"], value=0.1)
def test_tables_load_back_unchanged(run, groups, value):
    run.save(mine=pd.DataFrame({"group": groups, "value": value, "low": np.nan, "found": False}))
    table = run.load("mine")
    assert (table["group"].tolist(), float(table["value"][0])) == (groups, value)
    assert table["low"].isna().all()
    assert table["found"].tolist() == [False] * len(groups)


def test_a_spreadsheet_gets_no_formula(run):
    run.save(mine=pd.DataFrame({"group": ["=1+1", "@x", "+1", "-1+1", "-1"], "value": -0.5}))
    rows = list(csv.reader((run.folder / "metrics/mine.csv").read_text().splitlines()))[1:]
    assert [row[:2] for row in rows] == [[name, "-0.5"] for name in ("'=1+1", "'@x", "'+1", "'-1+1", "-1")]


def test_a_column_of_mixed_types_comes_back_as_text(run):
    run.save(mine=pd.DataFrame({"mixed": [1, "a", date(2025, 1, 2)]}))
    assert run.load("mine")["mixed"].tolist() == ["1", "a", "2025-01-02"]


PEOPLE = pd.DataFrame(
    {
        "code": ["01", "NA", "", None],
        "flag": [True, None, False, True],
        "nullable": pd.array([True, None, False, True]),
        "count": pd.array([1, None, 3, 2**62 + 1]),
        "whole": [1.0, 2.0, np.inf, np.nan],
        "size": pd.Categorical(["01", "=big", None, "01"], ["=big", "01", "unused"], ordered=True),
        "band": pd.cut([1, 20, 40, 99], [0, 18, 65.5, np.inf]),
        "day": pd.to_datetime(["2025-06-01", None, "2025-06-03", "2025-06-04"]),
        "zoned": pd.date_range("2025-03-29", periods=4, tz="Europe/Paris"),
        "month": pd.period_range("2025-01", periods=4, freq="M"),
        "wait": pd.to_timedelta([1, -2, None, 4], unit="h"),
        "id": [True, False, True, False],
        "model_version": ["a", "b", "c", "d"],
    }
)
SAVED = {
    "types": PEOPLE,
    "no_rows": PEOPLE[:0],
    "sorted": PEOPLE.iloc[[3, 1, 0, 0]],
    "named": PEOPLE.set_index("code", drop=False),
    "levels": PEOPLE.set_index(["size", "day"]),
    "crosstab": pd.crosstab(PEOPLE["model_version"], PEOPLE["id"]),
    "pivot": PEOPLE.groupby("id")[["whole", "count"]].agg(["min", "size"]),
    "described": PEOPLE[["count"]].describe(),
    "numbered": pd.DataFrame(np.eye(2, dtype="float32") / 3),
    "series": PEOPLE["code"].value_counts(),
    "unnamed": PEOPLE.groupby(["id", "band"]).size(),
}


@pytest.fixture
def run(tmp_path):
    return new_run(tmp_path, hide_counts_under=0)


@pytest.mark.parametrize("name", SAVED)
def test_a_run_gives_back_what_was_saved(run, name):
    run.save(mine=SAVED[name])
    same = pd.testing.assert_series_equal if SAVED[name].ndim == 1 else pd.testing.assert_frame_equal
    same(run.load("mine"), SAVED[name], check_exact=True)


def test_a_spreadsheet_sees_labels_but_no_row_numbers(run):
    table = pd.DataFrame({"sex": ["f", "m"], "n": [1, 2]})
    run.save(labelled=table.set_index("sex"), reversed=table[::-1])
    for name in ("labelled", "reversed"):
        assert (run.folder / f"metrics/{name}.csv").read_text().startswith("sex,n,protocol_version,")


def test_a_misspelt_table_is_an_error_and_an_empty_one_is_not(run):
    run.save(by_region=PEOPLE, nothing=pd.DataFrame())
    assert run.load("nothing").empty and run.load("bootstrap").empty
    with pytest.raises(InputError, match="Did you mean 'by_region'"):
        run.load("by_regoin")
