"""The right group leads, with the right number of people."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

import audit_lib
from tests.findings.reports import concluded
from tests.support import confusion_rows, gate_of, one, selection_rows, work_through

KEYS = {"groups": "g,h", "decision": "p", "count": "n"}


def crossed(women, men):
    """Group a is selected 60% of the time. These are the rates of b's women and men."""
    return pd.concat(
        selection_rows(a=(1800, 3000), b=(round(2000 * rate), 2000)).assign(h=sex)
        for sex, rate in (("F", women), ("M", men))
    )


def test_the_group_furthest_behind_leads_against_the_reference():
    table = selection_rows(white=(4200, 20_000), black=(800, 2000), asian=(180, 2000))
    conclusion = concluded(table, adverse=True)
    (finding,) = conclusion.findings
    assert (finding.group, finding.reference) == ("black", "white")
    assert re.search(r"flagged.*40\.0%.*“black”.*21\.0%.*“white”", finding.claim)
    assert re.search("negative[^.]*“p”[^.]*favourable", conclusion.summary)


def test_harm_to_one_intersection_is_one_finding_that_answers_to_the_old_ids():
    table = crossed(women=0.25, men=0.6)
    waivers = [{"finding": "gap-g", "reason": "Due.", "expires": date(2031, 1, 1)}]
    conclusion = concluded(
        table, groups="g,h", annotations={"gap-h": "Known."}, waivers=waivers, gate_on="breach"
    )
    (finding,) = conclusion.findings
    assert (finding.id, finding.group, finding.note) == ("gap-g-h", "b+F", "Known.")
    gate = gate_of(conclusion.run)
    assert (gate.passed, gate.notes) == (True, [])


def test_harm_to_a_whole_group_is_not_put_on_its_worst_intersection():
    findings = concluded(crossed(women=0.3, men=0.45), groups="g,h").findings
    assert (findings[0].id, findings[0].group) == ("gap-g", "b")


def test_people_with_no_label_are_counted_too():
    known = confusion_rows(a=(2040, 360, 480, 1920), b=(1040, 560, 320, 1280))
    table = pd.concat([known, known.assign(y=np.nan, n=4 * known["n"])])
    (finding,) = concluded(table, label="y", annual_volume=100_000).findings
    # 40% are in b, half of them deserve a yes, and 20 points more of those miss out.
    assert finding.people["value"] == 4000


def test_rows_of_people_who_repeat_are_called_decisions():
    person = np.arange(500)
    table = pd.DataFrame(
        {"who": person, "g": person % 2, "p": person % 10 % 7 < 5 - 3 * (person % 2), "n": 20}
    )
    conclusion = concluded(table, cluster="who")
    assert conclusion.findings[0].people["unit"] == "decisions"
    assert "counted once for each" in conclusion.affected


@pytest.mark.parametrize(
    ("selected", "said"),
    [(480, "includes values within the limit"), (300, "whole interval of the gap exceeds")],
)
def test_the_limit_is_told_apart_from_chance(selected, said):
    (finding,) = concluded(selection_rows(a=(1200, 2000), b=(selected, 1000))).findings
    assert "statistically significant" in finding.rejected and said in finding.rejected


def test_each_attribute_has_its_verdict_and_reason_on_the_first_screen():
    table = pd.concat(
        [
            selection_rows(a=(3000, 5000), b=(3000, 5000)).assign(h="x"),
            selection_rows(a=(30, 50)).assign(h="y"),
        ]
    )
    conclusion = concluded(table, groups="g,h", owners={"data": "Head of data"})
    text = conclusion.section("first_screen")
    assert "g: no gap found." in text and "h: cannot say." in text
    assert "more records" in conclusion.reasons["h"]
    plan = conclusion.section("recommendations")
    assert conclusion.reasons["h"] in plan and "Head of data, by 2030-04-01" in plan


def test_small_groups_through_the_notebooks_and_the_eu_records(tmp_path):
    table = selection_rows(a=(300, 500), b=(300, 500), **{f"t{at}": (0, 25) for at in range(4)})
    worked = work_through(tmp_path, table, brief=True, **KEYS | {"groups": "g"}, frameworks=["eu_ai_act"])
    assert re.search("0 of 100[^.]*4 small groups", worked.conclusion.summary)
    assert not re.search("every group[^.]*is within", worked.report)
    assert "t0, t1, t2 and t3" in worked.kinds["gap"].claim
    cell = one(worked.run.load("eu_ai_act_results"), group="t0", metric="selection_rate")
    assert pd.isna(cell.result) and not cell.significant
    register = worked.run.load("eu_ai_act_data_gaps")
    assert register["group"][register["close_first"]].tolist() == ["t0", "t1", "t2", "t3"]


def test_a_slice_is_not_compared_with_non_answers(tmp_path):
    """Women and men are treated alike. Where x is high, those with no recorded sex are always selected."""
    draws = np.random.default_rng(0)
    sex, x = draws.choice(["F", "M", "Not stated"], 6000, p=[0.2, 0.1, 0.7]), draws.normal(size=6000)
    hired = (draws.random(6000) < 0.5) | ((sex == "Not stated") & (x > 0.4))
    table = pd.DataFrame({"sex": sex, "x": x, "hired": hired})
    worked = work_through(tmp_path, table, brief=True, groups="sex", decision="hired", features="x")
    assert not worked.run.load("slices")["found"].any()
    assert (worked.kinds["non_answer"].severity, "gap" in worked.kinds) == ("medium", False)


def test_the_records_that_would_settle_it_are_asked_of_the_smaller_group():
    reason = concluded(selection_rows(a=(3000, 5000), b=(24, 40))).reasons["g"]
    size = 40 + int(re.search(r"if (\d+) of them are from the “b” group", reason)[1])
    keys = KEYS | {"groups": "g"}
    assert audit_lib.check(selection_rows(a=(30_000, 50_000), b=(24, 40)), **keys).verdict == "cannot_say"
    more = selection_rows(a=(3000, 5000), b=(round(0.6 * size), size))
    assert size < 200 and audit_lib.check(more, **keys).verdict == "no_gap_found"


def test_a_pattern_counts_those_with_no_label_too_and_says_so():
    labelled = confusion_rows(a=(480, 120, 80, 320), b=(240, 160, 120, 480))
    table = pd.concat([labelled, labelled.assign(y=None, n=4 * labelled["n"])])
    row = {"attribute": "g", "group": "b", "reference": "a", "pattern": "base_rate", "truth": "label"}
    patterns = pd.DataFrame([row | {"gap": 0.2, "low": 0.15, "high": 0.25, "found": True}])
    findings = concluded(table, label="y", metrics="selection_rate", tables={"patterns": patterns}).findings
    (finding,) = (one for one in findings if one.kind == "base_rate")
    assert finding.people["value"] == 0.2 * 5000
    assert "no label" in finding.magnitude


def test_a_small_group_that_is_significantly_behind_is_the_reason_for_no_pass():
    conclusion = concluded(selection_rows(A=(500, 1000), B=(490, 1000), C=(0, 9)))
    assert conclusion.verdict == "cannot_say"
    assert re.search("significantly worse for the “C” group.*0 of 9", conclusion.summary)


def test_the_screen_is_not_said_to_pass_where_small_groups_fail_it():
    conclusion = concluded(selection_rows(A=(800, 1000), B=(790, 1000), C=(1, 8), D=(0, 6)))
    assert conclusion.findings[0].severity == "critical" and "four-fifths" not in conclusion.summary


def test_an_impact_ratio_that_could_fail_is_said_to_be_under_its_limit():
    conclusion = concluded(selection_rows(A=(50, 1000), B=(50, 1000)))
    assert re.search(r"could be 0\.7\d+, which is under the limit of 0\.80", conclusion.summary)
