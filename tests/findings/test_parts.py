"""Findings on amounts, tiers, rankings, segments and periods."""

import re
from datetime import date

import numpy as np
import pytest

from audit_lib import InputError
from audit_lib.api import check_with
from audit_lib.findings.gather import workbook_findings
from audit_lib.findings.record import finalised
from audit_lib.findings.summary import conclude
from audit_lib.params.files import load_params
from audit_lib.params.schema import Params
from tests.measure.test_kinds import prices
from tests.measure.test_segments import jobs, months
from tests.support import ROOT, work_through


def concluded(rows, **keys):
    params = Params(groups=["g"], **keys)
    audit = check_with(rows, params)
    conclusion = conclude(
        finalised(workbook_findings(audit, params), params, date(2026, 1, 1)), audit, params
    )
    return conclusion


def test_a_breach_in_one_job_is_a_finding_that_names_it():
    (found,) = concluded(jobs(), decision="d", by=["job"]).findings
    assert (found.id, found.group, found.segment) == ("gap-g-engineering", "B", "Engineering")
    assert "Engineering" in found.title and "within its limit" in found.claim
    # B is an eighth of the rows there, and 20 points behind.
    assert found.people["low"] < 12_000 / 8 * 0.2 < found.people["high"]


def test_a_job_that_drives_the_whole_gap_is_named_in_its_finding():
    (found,) = concluded(jobs(0.49), decision="d", by=["job"]).findings
    assert (found.id, found.severity) == ("gap-g", "critical")
    assert found.title.endswith("most of all in Engineering")


def test_many_jobs_in_breach_are_few_findings():
    rows = jobs(0, 40_000).assign(job=lambda rows: rows.index % 20)
    rows.loc[(rows["g"] == "B") == (rows["job"] < 10), "d"] = False
    findings = concluded(rows, decision="d", by=["job"]).findings
    told = " ".join(line for one in findings for line in one.echoes)
    assert len(findings) == 5
    assert {str(job) for job in range(20)} == {one.segment for one in findings} | {
        *re.findall(r"job is (\d+),", told)
    }


def test_strata_that_disagree_give_a_finding_that_names_the_job():
    conclusion = concluded(jobs(), decision="d", strata=["job"])
    assert conclusion.verdict == "cannot_say"
    assert "Engineering" in conclusion.findings[0].title and "Engineering" in conclusion.summary


def test_a_stage_within_a_job_is_found_though_a_later_one_makes_up_for_it():
    rows = jobs(0.2, 24_000).rename(columns={"d": "screen"})
    behind = (rows["job"] == "Engineering") & (rows["g"] == "B")
    rows["offer"] = (np.random.default_rng(1).random(len(rows)) < np.where(behind, 0.5, 0.3)) & rows["screen"]
    findings = concluded(rows, stages=["screen", "offer"], by=["job"]).findings
    (found,) = (one for one in findings if one.group == "B")
    assert (
        "at the screen stage in Engineering, the share put through is lower for the “B” group" in found.title
    )
    with pytest.raises(InputError, match="in the order"):
        concluded(rows, stages=["offer", "screen"])


@pytest.mark.parametrize(("worse", "rates"), [("higher", (0.007, 0.078)), ("lower", (0.993, 0.922))])
def test_a_rare_harm_in_an_own_metric_blocks(worse, rates):
    rows = jobs(0)
    rows["m"] = np.random.default_rng(1).random(len(rows)) < np.where(rows["g"] == "A", *rates)
    own = {"appeals": {"of": "m", "worse": worse}}
    (found,) = concluded(rows, decision="d", own_metrics=own, metrics=["appeals"]).findings
    assert (found.group, found.metric) == ("B", "appeals")


def test_the_months_after_a_move_are_one_finding():
    (found,) = concluded(months(0.4), decision="d", score="s", time="when", annual_volume=10_000).findings
    assert (found.kind, found.group, found.segment, found.severity) == ("change", "B", "2025-07", "high")
    assert found.cause.startswith("The treatment changed")
    assert found.people["low"] < 5000 * 0.155 < found.people["high"]


def test_an_amount_is_told_in_its_own_unit_a_year():
    rows = prices(shift=0.8)
    (found,) = concluded(rows, amount="price", actual="true", adverse=True, annual_volume=5000).findings
    means = rows.groupby("g")["price"].mean()
    assert (found.group, found.people["unit"]) == ("B", "amount")
    assert found.people["value"] == pytest.approx(
        5000 * (rows["g"] == "B").mean() * (means["B"] - means["A"])
    )
    assert "points" not in found.claim
    # Where more is better, it is the other group that loses.
    assert concluded(rows, amount="price").findings[0].group == "A"


def test_tiers_are_one_finding():
    rows = prices(shift=-1.5).assign(
        tier=lambda rows: (rows["price"] // 3).clip(2, 4).map({2: "c", 3: "b", 4: "a"})
    )
    (found,) = concluded(rows, decision="tier", tiers=["c", "b", "a"]).findings
    assert (found.group, found.level) == ("B", "a") and "for “b”" in " ".join(found.echoes)


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("pricing", ["The average premium is higher for migrant drivers", "The spread in each group"]),
        ("ranking", ["the share shortlisted is lower for the “50+” group", "Average exposure"]),
        (
            "funnel",
            [
                "most of all in Engineering",
                "At the screen stage in Engineering",
                "The gap against women is widest at the screen stage",
            ],
        ),
        ("monitoring", ["The gap against women has widened since 2025-09", "The treatment changed"]),
    ],
)
@pytest.mark.slow
def test_the_examples_tell_what_was_planted(name, told, tmp_path):
    worked = work_through(tmp_path, **load_params(ROOT / f"params/{name}.yaml").model_dump())
    assert worked.conclusion.verdict == "do_not_deploy"
    assert [text for text in told if text not in worked.report] == []
