"""Tables that someone has counted already: applicants and hires, and pivot tables."""

import pandas as pd
import pytest

import audit_lib
from tests.support import one, work_through

HIRES = pd.DataFrame(
    {"Race": ["White", "Black", "Asian"], "Applied": [400, 200, 100], "Hired": [120, 30, 30]}
)
KEYS = {"groups": "Race", "count": "Applied"}
PIVOT = [
    *(("Female", "No", 210), (None, "Yes", 90), ("Female Total", None, 300)),
    *(("Male", "No", 150), (None, "Yes", 150), ("Male Total", None, 300), ("Grand Total", None, 600)),
]
PIVOT_KEYS = {"groups": "Sex", "decision": "Hired", "count": "People"}


def test_applicants_and_hires():
    audit = audit_lib.check(HIRES, **KEYS, selected="Hired")
    assert (audit.rows, one(audit.impact, group="Black").ratio) == (700, 0.5)


def test_a_run_reads_them_too(tmp_path):
    worked = work_through(tmp_path, HIRES, **KEYS, selected="Hired")
    assert (worked.conclusion.verdict, worked.kinds["gap"].group) == ("do_not_deploy", "Black")
    assert "the one that “Hired” counts" in worked.report


@pytest.mark.parametrize(
    ("keys", "hired", "message"),
    [
        ({"decision": "Hired"}, 30, "give it as `selected`"),
        ({"selected": "Hired"}, 101, "with 'Hired' the smaller"),
        ({"selected": "Hired"}, None, "whole numbers"),
        ({"selected": "Hired", "count": None}, 30, "selected needs count"),
        ({"selected": "Hired", "decision": "Race"}, 30, "leave out decision"),
    ],
)
def test_mistakes_name_the_way_out(keys, hired, message):
    with pytest.raises(audit_lib.InputError, match=message):
        audit_lib.check(HIRES.assign(Hired=[120, 30, hired]), **KEYS | keys)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("rows", [PIVOT, [row for row in PIVOT if row[1]]])
def test_a_pivot_table_is_read_from_excel_and_refused_as_text(tmp_path, rows, order):
    table = pd.DataFrame(rows, columns=["Sex", "Hired", "People"]).iloc[:, ::order]
    table.to_excel(tmp_path / "pivot.xlsx", index=False)
    table.to_csv(tmp_path / "pivot.csv", index=False)
    rates = audit_lib.check(tmp_path / "pivot.xlsx", **PIVOT_KEYS).rates
    assert rates[["group", "numerator", "denominator"]].to_numpy().tolist() == [
        ["Female", 90, 300],
        ["Male", 150, 300],
    ]
    with pytest.raises(audit_lib.InputError, match="pivot table"):
        audit_lib.check(tmp_path / "pivot.csv", **PIVOT_KEYS)


def test_blanks_among_repeated_labels_stay_blank(tmp_path):
    rows = [(sex, hired, 50) for hired in ("No", "Yes") for sex in ("Female", None, "Male")]
    pd.DataFrame(rows, columns=["Sex", "Hired", "People"]).to_excel(tmp_path / "counts.xlsx", index=False)
    assert (
        one(audit_lib.check(tmp_path / "counts.xlsx", **PIVOT_KEYS).confusion, group="unspecified").people
        == 100
    )


@pytest.mark.parametrize("name", ["All applicants", "Overall", "TOTAL"])
def test_a_row_of_totals_is_no_group(name):
    rows = pd.DataFrame(
        {"Race": [name, "White", "Black"], "Applied": [600, 400, 200], "Hired": [150, 120, 30]}
    )
    with pytest.raises(audit_lib.InputError, match=f"'{name}' looks like a total.*`filter`"):
        audit_lib.check(rows, **KEYS, selected="Hired")
    assert audit_lib.check(rows, **KEYS, selected="Hired", filter=f'Race != "{name}"').rows == 600
    assert audit_lib.check(rows.replace(name, "All others"), **KEYS, selected="Hired").rows == 1200
