"""A repair is judged by every rule of the next audit, and the plan follows from the causes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import audit_lib
from audit_lib import workbook as wb
from tests.explain.steps import decided, measure, sampled
from tests.support import one


def applicants(rows=9000):
    """B is ahead in grade and scores the same, so the score holds it back. Its threshold is stricter too."""
    draws = np.random.default_rng(0)
    in_b = draws.random(rows) < 0.5
    grade = draws.normal(0.8 * in_b, 1)
    score = grade - 0.8 * in_b + draws.normal(0, 0.5, rows)
    return pd.DataFrame(
        {
            "sex": np.where(in_b, "B", "A"),
            "grade": grade,
            "band": np.clip(np.round(2 * grade), -3, 5).astype(int),
            "score": expit(score),
            "hired": (score > 0.5 * in_b).astype(int),
            "good": (draws.random(rows) < expit(2 * score)).astype(int),
        }
    )


KEYS = {"decision": "hired", "score": "score", "label": "good"}


@pytest.mark.parametrize(
    ("held", "result"),
    [
        ({}, "works"),
        ({"controls": ["grade"]}, "not enough"),
        ({"strata": ["band"]}, "not enough"),
    ],
)
def test_a_repair_that_leaves_a_gap_between_people_who_are_alike_does_not_work(tmp_path, held, result):
    sample, none = sampled(tmp_path, applicants(), **KEYS, **held), pd.DataFrame()
    focus = wb.repair_focus(sample, direct_use=none, neutralised=none, label_effects=none)
    _, verdicts = wb.try_repairs(sample, focus, none, {"One threshold": wb.OneThreshold()})
    repair = one(verdicts, repair="One threshold")
    assert repair.ratio == pytest.approx(1, abs=0.08)
    assert repair.result == result
    assert ("like with like" in repair.remark.replace("is compared ", "")) == bool(held)


def test_a_cell_s_own_check_can_be_the_cause_of_a_gap(tmp_path):
    run = decided(tmp_path, applicants(2000), decision="hired")
    wb.finish_diagnosis(run, measure(run))
    keys = {"title": "One office is stricter", "claim": "It is.", "action": "Retrain that office."}
    with pytest.raises(ValueError, match="`attribute` and `group`"):
        wb.add_finding(run, is_cause=True, **keys)
    wb.add_finding(run, is_cause=True, attribute="sex", group="B", mechanisms=["threshold"], **keys)
    gap, own = wb.find(run)
    assert (gap.id, own.source) == ("gap-sex", "analyst")
    assert gap.mechanisms == ["threshold"] and keys["title"] in gap.cause
    assert gap.steps[0] == keys["action"]


@pytest.mark.parametrize("controls", [["job"], ["job", "badge"]])
def test_an_adjusted_gap_decides_when_its_control_also_divides_the_audit(controls):
    """240 people cannot show that a gap is within 0.2 standard deviations. A badge cannot be held equal."""
    draws = np.random.default_rng(1)
    staff = pd.DataFrame({"sex": ["A", "B"] * 120, "job": np.repeat(["x", "y", "z"], 80)})
    staff["badge"] = [f"badge {number}" for number in staff.index]
    staff["pay"] = 100 + 10 * (staff["job"] == "x") + draws.normal(0, 10, 240) - 1.5 * (staff["sex"] == "B")
    audit = audit_lib.check(staff, groups="sex", amount="pay", controls=controls, by="job")
    assert audit.verdict == "cannot_say"
    assert set(audit.further_comparisons["scope"]) == {"at equal job"}
