"""Totals that hide a gap, and totals that show one where there is none."""

import re

import numpy as np
import pandas as pd
import pytest

import audit_lib
from audit_lib import workbook as wb
from tests.explain.steps import examined
from tests.support import gate_of

KEYS = {"groups": ["sex"], "decision": "hired"}


def gap_in(finding):
    return next(float(figure.split()[0]) for what, figure in finding.figures if what.startswith("Gap in"))


def applicants(penalty, *, easy=(0.75, 0.25), rates=(0.45, 0.75)):
    """Exact counts. `easy` is the share of women and of men who apply for the job with the higher rate."""
    rows = []
    for sex, share, less in zip(("women", "men"), easy, (penalty, 0), strict=True):
        for job, people, rate in zip(
            ("hard", "easy"), (4000 * (1 - share), 4000 * share), rates, strict=True
        ):
            hired = round(people * (rate - less))
            rows += [(sex, job, 1)] * hired + [(sex, job, 0)] * (round(people) - hired)
    frame = pd.DataFrame(rows, columns=["sex", "job", "hired"])
    return frame.sample(frac=1, random_state=0, ignore_index=True)


@pytest.mark.parametrize("held", ["controls", "strata"])
@pytest.mark.parametrize(("adverse", "reference"), [(False, "men"), (True, "women")])
def test_a_penalty_that_the_totals_hide_is_no_pass(tmp_path, monkeypatch, held, adverse, reference):
    people = applicants(0.15)
    assert people.groupby("sex")["hired"].mean().tolist() == [0.525, 0.525]
    # Among a few jobs, the search for slices would find the gap too.
    monkeypatch.setattr(wb, "hidden_slices", lambda sample: pd.DataFrame())
    people["hired"] = 1 - people["hired"] if adverse else people["hired"]
    keys = KEYS | {held: ["job"], "adverse": adverse, "reference": {"sex": reference}}
    worked = examined(tmp_path, people, **keys)
    found = worked.kinds["adjusted"]
    assert (worked.conclusion.verdict, found.group, found.reference) == ("do_not_deploy", "women", "men")
    assert gap_in(found) == pytest.approx(15, abs=1)
    assert found.gist in worked.conclusion.summary
    assert not gate_of(worked.run).passed


def test_an_amount_that_the_totals_hide_is_no_pass(tmp_path):
    people = applicants(0)
    noise = np.random.default_rng(0).normal(0, 10, len(people))
    people["pay"] = 100 + 20 * (people["job"] == "easy") - 10 * (people["sex"] == "women") + noise
    worked = examined(tmp_path, people, groups=["sex"], amount="pay", controls=["job"])
    assert (worked.conclusion.verdict, worked.kinds["adjusted"].group) == ("do_not_deploy", "women")
    assert gap_in(worked.kinds["adjusted"]) == pytest.approx(10, abs=1)


@pytest.mark.parametrize(
    ("people", "keys", "verdict"),
    [
        (applicants(0.15), {}, "do_not_deploy"),
        (applicants(0.15), {"hide_counts_under": 11}, "do_not_deploy"),
        # Six points are inside the target, and 0.4 of the other group's rate in the hard job.
        (applicants(0.06, rates=(0.1, 0.22)), {}, "do_not_deploy"),
        (applicants(0.05, rates=(0.6, 0.7)), {}, "no_gap_found"),
        (applicants(0, easy=(0.5, 0.5)), {}, "no_gap_found"),
        (
            applicants(0.15),
            {"targets": {"selection_rate": 0.2}, "limits": {"impact_warning": 0.7, "harm_ratio": 1.6}},
            "no_gap_found",
        ),
    ],
)
def test_only_a_hidden_gap_past_a_limit_stops_a_check(people, keys, verdict):
    assert audit_lib.check(people, **KEYS, strata=["job"], **keys).verdict == verdict


@pytest.mark.parametrize("held", ["controls", "strata"])
def test_a_gap_that_goes_with_the_job_says_so_and_still_blocks(tmp_path, held):
    worked = examined(tmp_path, applicants(0, easy=(0.25, 0.75)), **KEYS, **{held: ["job"]})
    assert worked.conclusion.verdict == "do_not_deploy" and "adjusted" not in worked.kinds
    assert re.match("[^.]*differ in job", worked.kinds["gap"].cause)


def three_groups(apart):
    """All are hired at 60%. In each job, B is `apart` behind W, and A as far ahead."""
    rows = []
    for race, sign in (("W", 0), ("B", -1), ("A", 1)):
        easy = 0.5 - sign * apart / 0.4
        for job, share, rate in (("hard", 1 - easy, 0.4), ("easy", easy, 0.8)):
            people = round((4000 if race == "W" else 3000) * share)
            hired = round(people * (rate + sign * apart))
            rows += [(race, job, 1)] * hired + [(race, job, 0)] * (people - hired)
    frame = pd.DataFrame(rows, columns=["race", "job", "hired"])
    return frame.sample(frac=1, random_state=0, ignore_index=True)


@pytest.mark.parametrize(("held", "adverse"), [("controls", False), ("controls", True), ("strata", False)])
def test_two_groups_on_either_side_of_the_reference_are_compared(tmp_path, monkeypatch, held, adverse):
    people = three_groups(0.07)
    assert people.groupby("race")["hired"].mean().tolist() == pytest.approx([0.6] * 3, abs=0.001)
    monkeypatch.setattr(wb, "hidden_slices", lambda sample: pd.DataFrame())
    people["hired"] = 1 - people["hired"] if adverse else people["hired"]
    worked = examined(tmp_path, people, groups=["race"], decision="hired", adverse=adverse, **{held: ["job"]})
    found = worked.kinds["adjusted"]
    assert (worked.conclusion.verdict, found.group, found.reference) == ("do_not_deploy", "B", "A")
    assert gap_in(found) == pytest.approx(14, abs=1)


def test_two_groups_that_are_inside_the_limit_of_each_other_clear(tmp_path):
    worked = examined(tmp_path, three_groups(0.03), groups=["race"], decision="hired", controls=["job"])
    assert "adjusted" not in worked.kinds
    assert worked.run.load("adjusted")["group"].sort_values().tolist() == ["A", "B"]


def test_a_small_group_is_adjusted_on_more_than_its_share_of_the_sample(tmp_path):
    few = applicants(0.15).query("sex == 'women'").head(1200)
    people = pd.concat([few, *[applicants(0.15).query("sex == 'men'")] * 25])
    worked = examined(tmp_path, people, **KEYS, controls=["job"], sample_rows=5000)
    (row,) = worked.run.load("adjusted").itertuples()
    # The usual sample has 59 of them, and an interval over 20 points wide.
    assert row.low < -0.15 < row.high < row.low + 0.08
    assert worked.kinds["adjusted"].group == "women"


@pytest.mark.parametrize(("penalty", "severity"), [(0, "medium"), (1, "high")])
def test_a_slice_blocks_only_beyond_the_controls(tmp_path, penalty, severity):
    """Women have the better credit and men the better income, so at like credit women are declined more."""
    draws = np.random.default_rng(0)
    women = draws.random(8000) < 0.5
    credit, income = draws.normal(size=(2, 8000)) + np.outer([0.6, -0.6], women)
    # The penalty falls on women of low credit, and those of high credit gain as much.
    merit = credit + income + penalty * women * np.sign(credit - 0.6)
    people = pd.DataFrame({"sex": np.where(women, "F", "M"), "credit": credit, "income": income})
    worked = examined(tmp_path, people.assign(hired=merit > 0), **KEYS, controls=["credit", "income"])
    slices = [one for one in worked.conclusion.findings if one.kind == "slice"]
    assert slices[0].severity == severity
    assert (worked.conclusion.verdict == "do_not_deploy") == bool(penalty)
