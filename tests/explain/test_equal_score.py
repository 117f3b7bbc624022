"""Cuts by group behind strata and controls, and what a finding may claim of them."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.causes import diagnosed, named
from benchmarks.families import Invented
from tests.support import one, visible_text, work_through

SCORED = {"score": "score", "decision": "decision", "label": None}


def applicants(lead=0.5, rows=3000):
    """B is better qualified by `lead`, and needs 0.68 where A needs 0.50."""
    draws = np.random.default_rng(0)
    in_b = draws.random(rows) < 0.4
    merit = draws.normal(size=rows) + lead * in_b
    return pd.DataFrame(
        {
            "side": np.where(in_b, "B", "A"),
            "merit": merit,
            "score": expit(1.5 * merit),
            "decision": expit(1.5 * merit) >= np.where(in_b, 0.68, 0.5),
            "town": [f"town {code}" for code in draws.integers(300, size=rows)],
            "branch": np.where(in_b, "east", "west"),
            "luck": draws.random(rows),
        }
    )


@pytest.mark.parametrize(
    ("lead", "keys"),
    [(0.5, {"controls": ["town"]}), (1, {"strata": ["town"]}), (0.5, {"strata": ["branch"]})],
)
def test_small_or_segregated_cells_do_not_hide_cuts_by_group(tmp_path, lead, keys):
    findings, _ = diagnosed(Invented(applicants(lead), SCORED | keys), tmp_path)
    assert named(findings)[0] == {("threshold", "side", "B")}
    assert re.match("At equal score.*not selected", findings[0].claim)


def test_blind_cuts_by_many_small_towns_are_no_cause(tmp_path):
    people = applicants(0)
    hard = people["town"].str[-1] < "5"
    people["side"] = np.where(people["luck"] < np.where(hard, 0.8, 0.2), "B", "A")
    people["decision"] = people["score"] >= np.where(hard, 0.68, 0.5)
    findings, _ = diagnosed(Invented(people, SCORED | {"controls": ["town"]}), tmp_path)
    assert named(findings)[0] == set()


def test_a_difference_at_equal_features_admits_what_the_audit_was_not_given(tmp_path):
    people = applicants(0)
    hard = people["luck"] < np.where(people["side"] == "B", 0.8, 0.2)
    people["decision"] = people["score"] >= np.where(hard, 0.68, 0.5)
    findings, _ = diagnosed(Invented(people, SCORED | {"features": ["merit"]}), tmp_path)
    (finding,) = (finding for finding in findings if "threshold" in finding.mechanisms)
    assert "not given" in finding.cause
    assert "loose" in finding.claim


@pytest.mark.usefixtures("no_repairs")
def test_a_permitted_cut_in_a_run_that_hides_counts_and_has_no_features(tmp_path):
    keys = {"groups": ["side"], "permitted": {"side": "By statute"}, "hide_counts_under": 11}
    worked = work_through(tmp_path, applicants(0), **keys, **SCORED, controls=["branch"])
    assert "not excuse" in worked.kinds["gap"].action
    assert re.match("At equal score.*not selected", worked.kinds["threshold"].claim)
    assert one(worked.run.load("patterns"), pattern="threshold").p_adjusted == 0.001
    assert "nothing to show" not in visible_text(worked.pages["04_diagnose_mechanisms"])


def test_cuts_that_are_all_but_equal_do_not_account_for_a_difference(tmp_path):
    """Both groups' best cut is the main product's, and it gets nearly every decision right."""
    people = applicants(0)
    hard = people["luck"] < np.where(people["side"] == "B", 0.3, 0.03)
    people["decision"] = people["score"] >= np.where(hard, 0.68, 0.5)
    people.loc[people["score"].between(0.5, 0.502), "decision"] = people["side"] == "A"
    findings, run = diagnosed(Invented(people, SCORED), tmp_path)
    row = one(run.load("patterns"), pattern="threshold")
    assert (row.found, row.agreement > 0.95) == (True, True)
    assert named(findings)[0] == set()
