"""Audits by job, by stage and by period."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from audit_lib import InputError, check
from tests.support import one

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def jobs(harm=0.2, rows=12_000):
    draws = np.random.default_rng(0)
    group, job = (
        draws.choice(["A", "B"], rows),
        draws.choice(["Engineering", "Sales", "Stores", "Support"], rows),
    )
    chance = 0.5 - harm * ((job == "Engineering") & (group == "B"))
    return pd.DataFrame({"g": group, "job": job, "d": draws.random(rows) < chance})


def test_one_bad_job_blocks_and_comes_first():
    rows = jobs()
    assert check(rows, groups=["g"], decision="d").verdict == "no_gap_found"
    audit = check(rows, groups=["g"], decision="d", by=["job"])
    assert audit.verdict == "do_not_deploy"
    assert audit.segments.loc[0, ["segment", "standing"]].tolist() == ["Engineering", "breach"]
    alone = check(rows, groups=["g"], decision="d", filter="job == Engineering")
    figures = ["ratio", "low", "high", "shortfall"]
    assert one(audit.impact, segment="Engineering", group="B")[figures].equals(
        one(alone.impact, group="B")[figures]
    )
    assert audit.within("Engineering").rates["value"].equals(alone.rates["value"])
    assert check(jobs(0), groups=["g"], decision="d", by=["job"]).verdict == "no_gap_found"


def test_strata_that_disagree_are_named_and_clear_nothing():
    audit = check(jobs(), groups=["g"], decision="d", strata=["job"])
    assert audit.verdict == "cannot_say"
    assert audit.stratified.loc[0, ["worst_stratum", "worst_group"]].tolist() == ["Engineering", "B"]
    assert check(jobs(0), groups=["g"], decision="d", strata=["job"]).verdict == "no_gap_found"


def test_a_segment_with_nothing_to_test_fails_nothing():
    rows = jobs(0)
    rows.loc[rows["job"] == "Sales", "d"] = False
    rows.loc[:4, "job"] = None
    audit = check(rows, groups=["g"], decision="d", by="job", gate_on="unsettled")
    audit.assert_passes()
    assert audit.segments["people"].sum() == len(rows)


def test_a_repeated_encounter_is_warned_of():
    rows = jobs(rows=400).assign(encounter_id=lambda rows: rows.index // 2)
    assert "rates are per row" in check(rows, groups=["g"], decision="d").warnings[0]


def test_two_columns_that_share_a_value_stay_apart():
    rows = jobs().assign(site=lambda rows: np.where(rows.index % 2, "Sales", "North"))
    segments = set(check(rows, groups=["g"], decision="d", by=["job", "site"]).segments["segment"])
    assert {"job: Sales", "site: Sales"} <= segments


@pytest.mark.parametrize("unreached", [None, 0])
def test_stages_that_each_pass_fail_together(unreached):
    rows = []
    for group, reached in (("A", (10_000, 5000, 2500, 1250)), ("B", (10_000, 4400, 1936, 852))):
        for passed, people in enumerate(-np.diff([*reached, 0])):
            rows.append([group, people, *([1] * passed + [0] + [unreached] * 2)[:3]])
    table = pd.DataFrame(rows, columns=["g", "n", "screen", "interview", "offer"])
    audit = check(table, groups=["g"], count="n", stages=["screen", "interview", "offer"])
    ratios = audit.impact.query("group == 'B'")
    assert ratios["ratio"].tolist() == pytest.approx([852 / 1250, 0.88, 0.88, 0.88], abs=1e-3)
    assert ratios["status"].tolist() == ["warning", "pass", "pass", "pass"]
    assert one(audit.rates, group="B", segment="interview")["denominator"] == 4400
    assert audit.verdict == "do_not_deploy"


def months(drift, *, how="decisions", count=12, rows=2000):
    """From July, B's decisions, scores or true merit fall."""
    draws = np.random.default_rng(0)
    month, group = np.repeat(np.arange(1, count + 1), rows), draws.choice(["A", "B"], count * rows)
    hit = drift * ((group == "B") & (month >= 7))
    merit = draws.normal(size=len(month)) - hit * (how == "merit")
    score = merit - hit * (how == "scores")
    table = {"when": [f"2025-{one:02}-15" for one in month], "g": group, "s": score}
    return pd.DataFrame(
        table | {"d": score > hit * (how == "decisions"), "y": merit + draws.normal(size=len(month)) > 0}
    )


@pytest.mark.parametrize(
    ("how", "cause"), [("decisions", "treatment"), ("scores", "scoring"), ("merit", "applicants")]
)
def test_a_drift_is_dated_and_explained(how, cause):
    audit = check(months(0.4, how=how), groups=["g"], decision="d", score="s", label="y", time="when")
    moved = one(audit.changes, metric="selection_rate")
    assert moved[["group", "segment", "significant", "cause"]].tolist() == ["B", "2025-07", True, cause]
    assert moved["low"] < stats.norm.sf(0.4) - 0.5 < moved["high"]
    assert audit.verdict == "do_not_deploy"


def test_a_steady_gap_has_not_moved():
    audit = check(months(0), groups=["g"], decision="d", label="y", time="when")
    assert len(audit.changes) == 3 and not audit.changes["significant"].any()
    assert audit.verdict == "no_gap_found"
    assert check(months(0, count=1), groups=["g"], decision="d", time="when").changes.empty


def test_a_drift_in_an_amount_is_dated():
    audit = check(
        months(0.4, how="scores").eval("t = s + y"), groups=["g"], amount="s", actual="t", time="when"
    )
    moved = one(audit.changes, metric="mean")
    assert (moved["segment"], moved["breach"], moved["worse"]) == ("2025-07", True, True)
    assert moved["change"] == pytest.approx(-0.4, abs=0.06)


def dated(days, **keys):
    rows = pd.DataFrame({"when": days}).merge(
        pd.DataFrame({"g": list("AABB"), "d": [0, 1, 0, 1]}), how="cross"
    )
    return check(rows, groups=["g"], decision="d", **keys)


@pytest.mark.parametrize(
    "days",
    [
        ["2025-03-04", "2025-06-30T23:59:59Z"],
        ["04/03/2025", "30/06/2025 17:05"],
        ["3/4/25 9:05 AM", "6/30/25 12:00:01 PM"],
        ["4 March 2025", "Jun 30, 2025"],
        ["04.03.2025", "30.06.2025"],
        ["04-Mar-25", "30-JUN-2025"],
        ["2025/03/04", "2025/06/30"],
        [20250304, 20250630],
        [202503, 202506],
        ["2025-03", "June 2025"],
        pd.to_datetime(["2025-03-04 10:00", "2025-06-30 23:00"]),
    ],
)
def test_dates_are_read_as_people_write_them(days):
    assert sorted(dated(days, time="when").segments["segment"]) == ["2025-03", "2025-06"]
    assert dated(days, filter="when >= 2025-04-01").rows == 4
    assert dated(days, filter="when <= 2025-06").rows == 8


@pytest.mark.parametrize(
    ("period", "name"),
    [("day", "2024-12-30"), ("week", "2025-W01"), ("quarter", "2024-Q4"), ("year", "2024")],
)
def test_periods_are_named(period, name):
    assert dated(["2024-12-30"], time="when", period=period).segments["segment"].tolist() == [name]


def test_a_week_begins_on_its_monday():
    """That of 2021's first week is 4 January."""
    weeks = dated(["2020-W53", "2021W01"], time="when", period="week", filter="when >= 2021-01-04")
    assert weeks.segments["segment"].tolist() == ["2021-W01"]


@pytest.mark.parametrize(
    ("days", "message"),
    [
        (["03/04/2025", "05/06/2025"], "'when'.*ambiguous.*day_first"),
        (["13/04/2025", "04/13/2025"], "day first in '13/04/2025'"),
        (["2025-02-30"], "must hold dates"),
        ([f"24-09-{day:02}" for day in range(1, 29)], "year first"),
        (["March"], "must hold dates"),
        ([45000], "must hold dates"),
        ([2024, 2025], "period: year"),
    ],
)
def test_doubtful_dates_are_refused(days, message):
    with pytest.raises(InputError, match=message):
        dated(days, time="when")


def test_day_first_settles_an_ambiguous_date():
    assert dated(["03/04/2025"], time="when", day_first=True).segments["segment"].tolist() == ["2025-04"]
