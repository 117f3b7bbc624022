"""Findings on amounts, tiers, rankings, segments and periods."""

import re

import numpy as np
import pytest

from audit_lib import InputError
from tests.findings.reports import reported
from tests.measure.test_kinds import prices
from tests.measure.test_segments import jobs, months


def test_a_breach_in_one_job_is_a_finding_that_names_it():
    (found,) = reported(jobs(), decision="d", by=["job"]).findings
    assert (found.id, found.group, found.segment) == ("gap-g-engineering", "B", "Engineering")
    assert "Engineering" in found.title and "within its limit" in found.claim
    # B is an eighth of the rows there, and 20 points behind.
    assert found.people["low"] < 12_000 / 8 * 0.2 < found.people["high"]


def test_a_job_that_drives_the_whole_gap_is_named_in_its_finding():
    (found,) = reported(jobs(0.49), decision="d", by=["job"]).findings
    assert (found.id, found.severity) == ("gap-g", "critical")
    assert "Engineering" in found.title


def test_many_jobs_in_breach_are_few_findings():
    rows = jobs(0, 40_000).assign(job=lambda rows: rows.index % 20)
    rows.loc[(rows["g"] == "B") == (rows["job"] < 10), "d"] = False
    findings = reported(rows, decision="d", by=["job"]).findings
    told = " ".join(line for one in findings for line in one.echoes)
    assert len(findings) == 5
    assert {str(job) for job in range(20)} == {one.segment for one in findings} | {
        *re.findall(r"job is (\d+),", told)
    }


def test_strata_that_disagree_give_a_finding_that_names_the_job():
    conclusion = reported(jobs(), decision="d", strata=["job"])
    assert conclusion.verdict == "cannot_say"
    assert "Engineering" in conclusion.findings[0].title and "Engineering" in conclusion.summary


def test_a_stage_within_a_job_is_found_though_a_later_one_makes_up_for_it():
    rows = jobs(0.2, 24_000).rename(columns={"d": "screen"})
    behind = (rows["job"] == "Engineering") & (rows["g"] == "B")
    rows["offer"] = (np.random.default_rng(1).random(len(rows)) < np.where(behind, 0.5, 0.3)) & rows["screen"]
    findings = reported(rows, stages=["screen", "offer"], by=["job"]).findings
    (found,) = (one for one in findings if one.group == "B")
    assert re.search("screen.*Engineering.*lower.*“B”", found.title)
    with pytest.raises(InputError, match="in the order"):
        reported(rows, stages=["offer", "screen"])


@pytest.mark.parametrize(("worse", "rates"), [("higher", (0.007, 0.078)), ("lower", (0.993, 0.922))])
def test_a_rare_harm_in_an_own_metric_blocks(worse, rates):
    rows = jobs(0)
    rows["m"] = np.random.default_rng(1).random(len(rows)) < np.where(rows["g"] == "A", *rates)
    own = {"appeals": {"of": "m", "worse": worse}}
    (found,) = reported(rows, decision="d", own_metrics=own, metrics=["appeals"]).findings
    assert (found.group, found.metric) == ("B", "appeals")


def test_the_months_after_a_move_are_one_finding():
    (found,) = reported(months(0.4), decision="d", score="s", time="when", annual_volume=10_000).findings
    assert (found.kind, found.group, found.segment, found.severity) == ("change", "B", "2025-07", "high")
    assert found.cause.startswith("The treatment changed")
    assert found.people["low"] < 5000 * 0.155 < found.people["high"]


def test_an_amount_is_told_in_its_own_unit_a_year():
    rows = prices(shift=0.8)
    (found,) = reported(rows, amount="price", actual="true", adverse=True, annual_volume=5000).findings
    means = rows.groupby("g")["price"].mean()
    assert (found.group, found.people["unit"]) == ("B", "amount")
    assert found.people["value"] == pytest.approx(
        5000 * (rows["g"] == "B").mean() * (means["B"] - means["A"])
    )
    assert "points" not in found.claim
    # Where more is better, it is the other group that loses.
    assert reported(rows, amount="price").findings[0].group == "A"


def test_tiers_are_one_finding():
    rows = prices(shift=-1.5).assign(
        tier=lambda rows: (rows["price"] // 3).clip(2, 4).map({2: "c", 3: "b", 4: "a"})
    )
    (found,) = reported(rows, decision="tier", tiers=["c", "b", "a"]).findings
    assert (found.group, found.level) == ("B", "a") and "for “b”" in " ".join(found.echoes)
