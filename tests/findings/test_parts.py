"""Findings on amounts, tiers, rankings, segments and periods."""

import re

import numpy as np
import pandas as pd
import pytest

from audit_lib import InputError
from tests.findings.reports import concluded, reported
from tests.measure.test_kinds import prices
from tests.measure.test_segments import jobs, months
from tests.support import selection_rows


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


def test_a_pass_says_that_it_does_not_cover_each_job():
    conclusion = reported(jobs(0), decision="d", by=["job"])
    assert conclusion.verdict == "no_gap_found" and "No single job" in conclusion.paragraphs[0]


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


@pytest.mark.parametrize(("keys", "people"), [({}, 6000 * 0.2), ({"annual_volume": 10_000}, 5000 * 0.2)])
def test_a_change_counts_the_group_as_it_has_been_since(keys, people):
    """From April B falls 20 points behind, and grows from a fifth of those who apply to half."""
    table = pd.concat(
        selection_rows(A=(1000, 2000), B=(600, 2000) if month > 3 else (250, 500)).assign(t=f"2025-0{month}")
        for month in range(1, 7)
    )
    (found,) = (one for one in concluded(table, time="t", **keys).findings if one.kind == "change")
    assert (found.segment, found.people["value"]) == ("2025-04", people)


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


@pytest.mark.parametrize("metric", ["mae", "rmse"])
def test_larger_errors_are_given_as_a_ratio(metric):
    """Every error is 2 for A and 5 for B, either way."""
    rows = pd.DataFrame({"g": ["A"] * 300 + ["B"] * 200, "true": np.arange(500) + 100})
    rows["price"] = rows["true"] + np.resize([1, -1], 500) * rows["g"].map({"A": 2, "B": 5})
    (found,) = reported(rows, amount="price", actual="true", metrics=[metric]).findings
    assert (found.group, found.metric) == ("B", metric) and re.search(r"2\.50.*limit is 1\.25", found.claim)
    # Absolute errors add up over people, and their root mean square does not.
    assert found.people["value"] == pytest.approx(200 * 3 if metric == "mae" else 200)


def test_a_gap_between_estimated_groups_gives_both_estimates():
    """A's rate is 60% and B's 30%. Half of the people are 90% likely to be A, and the others 90% B."""
    table = selection_rows(a=(1140, 2000), b=(660, 2000))
    table = table.assign(in_a=table["g"].map({"a": 0.9, "b": 0.1})).eval("in_b = 1 - in_a").drop(columns="g")
    (found,) = concluded(table, probabilities={"g": {"A": "in_a", "B": "in_b"}}).findings
    assert found.group == "B" and found.people["value"] == 2000 * 0.3
    # The weighted rates are 0.9 * 33 + 0.1 * 57 and 0.9 * 57 + 0.1 * 33.
    assert re.search(r"30\.0%.*60\.0%.*weighted.*35\.4%.*54\.6%", found.claim)


def lists(*orders, times):
    """Each order gives a list's groups, from the first place to the last."""
    places = [
        (number, place, group)
        for number, order in enumerate(orders * times)
        for place, group in enumerate(order, 1)
    ]
    return pd.DataFrame(places, columns=["list", "place", "g"])


def test_a_group_that_misses_only_the_top_of_long_lists_is_found():
    """B has none of the first 10 places of 100, and makes up for it with the next 34."""
    rows = lists("A" * 10 + "B" * 34 + "AB" * 16 + "A" * 24, times=20)
    (found,) = reported(rows, rank="place", list_id="list").findings
    assert (found.kind, found.group, found.severity) == ("top", "B", "critical")
    assert re.search(r"top 10% is 0\.0%.*20\.0%", found.claim) and found.people["value"] == 20 * 10


def test_a_critical_ratio_at_the_top_is_still_critical_beside_a_gap_in_exposure():
    rows = lists("A" * 10 + "AB" * 40 + "B" * 10, times=20)
    (found,) = reported(rows, rank="place", list_id="list").findings
    assert (found.metric, found.group, found.severity) == ("exposure", "B", "critical")


def test_a_gap_in_exposure_that_comes_from_longer_lists_passes_and_is_still_reported():
    """Within a list, each group has every place as often as its size would give it."""
    short, long = (["ABAA", "BAAA", "AABA", "AAAB"], ["BABB" * 5, "ABBB" * 5, "BBAB" * 5, "BBBA" * 5])
    conclusion = reported(lists(*short * 3, *long, times=20), rank="place", list_id="list")
    (found,) = conclusion.findings
    assert (conclusion.verdict, found.kind, found.group) == ("no_gap_found", "explained", "B")
    assert "within each list the gap is within its limit" in conclusion.summary


def test_a_raw_gap_is_not_put_down_to_the_controls_while_the_adjusted_gap_is_open():
    """B has fewer seniors, and at each grade is paid 2 less, where pay varies by 10 either way."""
    cells = {("A", "senior"): 70, ("A", "junior"): 30, ("B", "senior"): 30, ("B", "junior"): 70}
    rows = pd.DataFrame([cell for cell, size in cells.items() for _ in range(size)], columns=["g", "grade"])
    rows["pay"] = 100 + 30 * (rows["grade"] == "senior") - 2 * (rows["g"] == "B") + np.resize([10, -10], 200)
    conclusion = reported(rows, amount="pay", controls=["grade"])
    (found,) = conclusion.findings
    assert (conclusion.verdict, found.kind, found.severity) == ("cannot_say", "explained", "medium")
    assert found.people["value"] == pytest.approx(100 * (0.4 * 30 + 2)) and "not ruled out" in found.cause
