"""Rows and findings that an analyst leaves out are told on the first screen."""

import numpy as np
import pandas as pd
import pytest

from audit_lib import workbook as wb
from audit_lib.publish.gate import judge_run
from audit_lib.store.sharing import people_in
from tests.support import visible_text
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
    assert conclusion.verdict == "cannot_say" and "too little is left of race C" in screen
    assert not judge_run(run, conclusion).passed
    assert "left out rows" not in reported(run, None)[1]


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda rows: rows.query("race != 'A' or at > 3000"), "fall most on race A (33.4% against 0.0%"),
        (lambda rows: rows.query("at >= 3000"), None),
        (
            lambda rows: rows.head(6000).assign(race=lambda x: x["race"] + "1").reset_index(drop=True),
            "cannot tell",
        ),
    ],
)
def test_only_an_uneven_drop_is_warned_of(tmp_path, edit, said):
    run = opened(tmp_path, applicants().query("race != 'C'"), groups=["race"], decision="hired")
    conclusion, screen = reported(run, lambda rows: edit(rows).head(5999))
    assert conclusion.verdict == "no_gap_found"
    assert said in screen if said else "left out rows" not in screen


def test_dropping_those_with_no_group_is_not_warned_of(tmp_path):
    run = opened(tmp_path, applicants().replace({"race": {"C": None}}), groups=["race"], decision="hired")
    conclusion, screen = reported(run, lambda rows: rows.dropna(subset="race"))
    assert conclusion.verdict == "no_gap_found" and "The analyst" not in screen


def test_a_finding_that_was_taken_out_is_named(tmp_path):
    run = opened(tmp_path, applicants(), groups=["race"], decision="hired")
    assert "left findings out of this report: gap-race (critical)" in reported(run, None, lambda _: [])[1]
    assert "left findings out" not in reported(run, None)[1]


def test_a_summary_that_quotes_a_name_is_about_a_person(tmp_path):
    run = opened(tmp_path, applicants(), groups=["race"], decision="hired")
    rows = wb.to_frame(run, wb.read_rows(run))
    assert people_in(rows.describe(include="all")) is not None
    assert people_in(rows.describe()) is None and people_in(rows[["race"]].describe()) is None
