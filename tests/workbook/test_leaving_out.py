"""Rows and findings that an analyst leaves out are told on the first screen."""

import re

import numpy as np
import pandas as pd
import pytest

from audit_lib import InputError
from audit_lib import workbook as wb
from tests.support import gate_of, visible_text
from tests.workbook.test_editing import counted, opened


def applicants():
    """C is hired a fifth of the time and has no bureau score. The others are hired three times as often."""
    at = np.arange(9000)
    race = np.array(list("ABC"))[at % 3]
    frame = pd.DataFrame({"name": [f"Person {one}" for one in at], "race": race, "n": 1})
    hired = at // 3 % 5 < np.where(race == "C", 1, 3)
    return frame.assign(hired=hired.astype(int), bureau=np.where(race == "C", np.nan, at), at=at)


def reported(run, edit, keep=lambda findings: findings):
    cells, counts = counted(run, edit)
    rates = wb.rates(counts, run.params)
    wb.save_audit(run, cells, rates, wb.compare(rates, run.params))
    report = wb.conclude(run, keep(wb.find(run)))
    return report.conclusion, visible_text(report.first_screen().markup)


@pytest.mark.parametrize("keys", [{}, {"count": "n"}])
@pytest.mark.parametrize(
    "edit",
    [
        lambda rows: rows.dropna(),
        lambda rows: rows.dropna().reset_index(drop=True),
        lambda rows: rows.dropna().replace({"race": {"A": "a1"}}),
        lambda rows: rows.assign(race=rows["race"].map({"A": "A", "B": "B", "c": "C"})),
        lambda rows: rows.replace({"race": {"C": "Unknown"}}).reset_index(drop=True),
    ],
)
def test_dropping_a_whole_group_is_no_pass(tmp_path, edit, keys):
    run = opened(tmp_path, applicants(), groups=["race"], decision="hired", **keys)
    conclusion, screen = reported(run, edit)
    assert conclusion.verdict == "do_not_deploy" and re.search(r"100\.0%[^.]*“C”", screen)
    assert not gate_of(run).passed


@pytest.mark.parametrize("keys", [{}, {"count": "n"}])
def test_running_again_without_the_edit_leaves_nobody_out(tmp_path, keys):
    run = opened(tmp_path, applicants(), groups=["race"], decision="hired", **keys)
    assert "left out" in reported(run, lambda rows: rows.dropna())[1]
    assert "left out of the audit" not in reported(run, None)[1]


@pytest.mark.parametrize(
    ("edit", "verdict", "said"),
    [
        (
            lambda rows: rows.query("race != 'A' or at > 3000"),
            "do_not_deploy",
            "is 33.4% for the “A” group",
        ),
        (lambda rows: rows.query("at >= 3000"), "no_gap_found", "No gap found"),
        (
            lambda rows: rows.head(6000).assign(race=lambda x: x["race"] + "1").reset_index(drop=True),
            "cannot_say",
            "cannot tell",
        ),
    ],
)
def test_only_an_even_drop_can_pass(tmp_path, edit, verdict, said):
    run = opened(tmp_path, applicants().query("race != 'C'"), groups=["race"], decision="hired")
    conclusion, screen = reported(run, lambda rows: edit(rows).head(5999))
    assert conclusion.verdict == verdict and said in screen


def test_dropping_rows_that_the_filter_leaves_out_anyway_is_no_harm(tmp_path):
    people = (
        applicants()
        .query("race != 'C'")
        .assign(open=lambda rows: 1 * ((rows["race"] == "A") & (rows["at"] < 3000)))
    )
    run = opened(tmp_path, people, groups=["race"], decision="hired", filter="open == 0")
    assert reported(run, lambda rows: rows.query("open == 0"))[0].verdict == "no_gap_found"


def test_dropping_those_with_no_group_is_not_warned_of(tmp_path):
    run = opened(tmp_path, applicants().replace({"race": {"C": None}}), groups=["race"], decision="hired")
    conclusion, screen = reported(run, lambda rows: rows.dropna(subset="race"))
    assert conclusion.verdict == "no_gap_found" and "The analyst" not in screen


def test_a_finding_that_was_taken_out_is_named(tmp_path):
    run = opened(tmp_path, applicants(), groups=["race"], decision="hired")
    assert "gap-race (critical)" in reported(run, None, lambda _: [])[1]
    assert "left findings out" not in reported(run, None)[1]


def test_a_summary_that_quotes_a_name_is_about_a_person(tmp_path):
    run = opened(tmp_path, applicants(), groups=["race"], decision="hired")
    rows = wb.to_frame(run, wb.read_rows(run))
    with pytest.raises(InputError, match="rows about people"):
        run.save(mine=rows.describe(include="all"))
    run.save(numbers=rows.describe(), races=rows[["race"]].describe())


def test_a_column_that_an_edit_dropped_is_named_beside_the_user_s_own_columns(tmp_path):
    run = opened(tmp_path, applicants(), groups=["race"], decision="hired")
    with pytest.raises(InputError, match=r"Choose from 'name', 'race', 'n', 'bureau', 'at'\."):
        counted(run, lambda rows: rows.drop(columns="hired"))
