"""A verdict rule still applies when other keys are given beside the one that asks for it."""

import numpy as np
import pandas as pd
import pytest

from audit_lib import InputError, check
from tests.findings.reports import reported
from tests.support import work_through


def applicants(size, seed=0):
    """Two equal groups over a year. `late` marks the latest three months, and men more often have `skill`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"sex": random.choice(["f", "m"], size), "month": random.integers(1, 13, size)})
    frame["date"] = "2025-" + frame["month"].astype(str).str.zfill(2) + "-15"
    return frame.assign(late=frame["month"] > 9, woman=frame["sex"] == "f"), random


def failed(audit):
    rows = audit.further_comparisons
    return set(rows["basis"][rows["standing"] == "breach"])


def masked_lately():
    """Lately women apply for the easy job more often, and are 14 points behind in each job."""
    frame, random = applicants(48_000)
    behind = frame["late"] & frame["woman"]
    frame["easy"] = random.random(len(frame)) < np.where(frame["late"], 0.325 + 0.35 * frame["woman"], 0.5)
    frame["hired"] = random.random(len(frame)) < 0.3 + 0.4 * frame["easy"] - 0.14 * behind
    return frame


def test_the_latest_periods_must_pass_at_equal_controls():
    audit = check(masked_lately(), groups=["sex"], decision="hired", controls=["easy"], time="date")
    assert audit.verdict == "do_not_deploy"
    assert failed(audit) == {"controls"}
    assert len(audit.adjusted) == 1


def test_the_top_of_a_long_list_must_pass_in_the_latest_periods():
    frame, random = applicants(60_000)
    frame["score"] = random.normal(size=len(frame)) * np.where(frame["late"] & frame["woman"], 0.78, 1)
    audit = check(frame, groups=["sex"], score="score", list_id="month", time="date")
    rows = audit.further_comparisons
    assert "in the top 10% from 2025-10 to 2025-12" in set(rows["scope"][rows["standing"] == "breach"])


def part_behind_lately(part, gap=0.07):
    """Over everyone the sexes fare alike in every month. Returns the rows and the keys that name the part."""
    frame, random = applicants(120_000)
    frame["side"] = random.choice(["a", "b"], len(frame))
    behind = (
        np.where(frame["woman"] == ((frame["side"] == "a") | (part == "stage")), gap, -gap) * frame["late"]
    )
    frame["hired"] = random.random(len(frame)) < 0.5 - behind
    offered = random.random(len(frame)) < 0.25 / (0.5 - behind)
    frame["offer"] = pd.Series(offered, dtype="boolean").where(frame["hired"])
    keys = {
        "intersection": {"groups": ["sex", "side"], "decision": "hired"},
        "segment": {"groups": ["sex"], "decision": "hired", "by": ["side"]},
        "stage": {"groups": ["sex"], "stages": ["hired", "offer"]},
    }
    return frame, keys[part] | {"time": "date"}


@pytest.mark.parametrize("part", ["intersection", "segment", "stage"])
@pytest.mark.parametrize(("gap", "verdict"), [(0.07, "do_not_deploy"), (0, "no_gap_found")])
def test_every_part_is_compared_in_the_latest_periods(part, gap, verdict):
    frame, keys = part_behind_lately(part, gap)
    audit = check(frame, **keys)
    assert (audit.verdict, failed(audit)) == (verdict, {"latest"} if gap else set())


def test_a_latest_intersection_beside_a_small_one_is_shared_rounded(tmp_path):
    """Three women of a third side applied lately. Exact counts of the others would give their result away."""
    frame, keys = part_behind_lately("intersection")
    frame.loc[frame.index[~frame["late"]][:400], "side"] = "c"
    frame.loc[frame.index[frame["late"] & frame["woman"]][:3], "side"] = "c"
    frame.loc[frame.index[frame["late"] & ~frame["woman"]][:90], "side"] = "c"
    run = work_through(tmp_path, frame.drop(columns=["late", "woman", "offer"]), brief=True, **keys).run
    parts = run.load("further_comparisons").query("attribute == 'sex+side'")
    assert len(parts)
    assert (parts[["group_numerator", "reference_numerator"]] % 5 == 0).all(axis=None)


def pay_behind_in(part, gap, late=False):
    """In one team of eight, women earn `gap` less than men at equal years. No raw gap exceeds a limit."""
    frame, random = applicants(16_000)
    frame["team"] = random.choice(list("abcdefgh"), len(frame))
    frame["years"] = random.integers(0, 30, len(frame))
    behind = (frame["woman"] - 0.5) * (frame["team"] == "a") * (frame["late"] | (not late))
    frame["pay"] = random.normal(50_000, 2000, len(frame)) + 2000 * frame["years"] - gap * behind
    keys = {"groups": ["sex"], "by": ["team"]} if part == "segment" else {"groups": ["sex", "team"]}
    return frame, keys | {"amount": "pay", "controls": ["years"]} | ({"time": "date"} if late else {})


@pytest.mark.parametrize("late", [False, True], ids=["all year", "lately"])
@pytest.mark.parametrize("part", ["intersection", "segment"])
def test_pay_is_compared_at_equal_controls_in_every_part(part, late):
    frame, keys = pay_behind_in(part, 1500, late)
    rows = check(frame, **keys).further_comparisons.query("standing == 'breach' and not required")
    against = rows["group"].where(rows["worse"], rows["reference"])
    assert ("f+a" if part == "intersection" else "f") in set(against)
    assert set(rows["basis"]) == {"controls"}
    assert rows["difference"].abs().max() == pytest.approx(1500, abs=500)
    assert not failed(check(pay_behind_in(part, 0, late)[0], **keys))


def test_a_segments_adjusted_gap_is_added_up_over_that_segment_alone(tmp_path):
    frame, keys = pay_behind_in("segment", 1500, late=True)
    women = (frame["woman"] & frame["late"] & (frame["team"] == "a")).sum()
    stored = work_through(
        tmp_path, frame.drop(columns=["late", "woman", "month"]), brief=True, **keys
    ).conclusion
    assert stored.findings[0].people["value"] == pytest.approx(1500 * women, rel=0.35)
    assert "decides the verdict" not in stored.summary


def test_a_raw_gap_of_the_latest_periods_gives_way_to_the_adjusted_one_in_a_segment():
    frame, keys = pay_behind_in("segment", 0, late=True)
    junior = 8 * (frame["woman"] & (frame["team"] == "a") & frame["late"] & (frame["years"] >= 8))
    audit = check(frame.assign(years=frame["years"] - junior, pay=frame["pay"] - 2000 * junior), **keys)
    assert "adjusted" in set(
        audit.further_comparisons.query("basis == 'latest' and segment == 'a'")["standing"]
    )
    assert not failed(audit)


def test_a_pool_of_small_groups_is_adjusted_like_any_group():
    """In each of five teams, three small groups hold the lower grades, and grade alone sets pay."""
    frame, random = applicants(1000)
    frame["team"] = random.choice(list("abcde"), len(frame))
    frame["race"] = random.choice(list("wxyz"), len(frame), p=[0.7, 0.1, 0.1, 0.1])
    frame["grade"] = random.normal(3 + (frame["race"] == "w"), 1).round()
    frame["pay"] = random.normal(30_000 + 5000 * frame["grade"], 1000)
    keys = {"groups": ["race"], "amount": "pay", "by": ["team"]}
    assert "breach" in set(check(frame, **keys).comparisons.query("role == 'pooled'")["standing"])
    assert check(frame, **keys, controls=["grade"]).verdict != "do_not_deploy"


def test_a_decision_is_compared_at_equal_controls_in_a_segment():
    """In one team of eight, women are 0.5 higher in skill, which the bar that they are held to cancels."""
    frame, random = applicants(12_000)
    frame["team"] = random.choice(list("abcdefgh"), len(frame))
    ahead = 0.5 * (frame["woman"] & (frame["team"] == "a"))
    frame["skill"] = random.normal(ahead, 1)
    frame["hired"] = frame["skill"] - ahead + random.normal(0, 0.5, len(frame)) > 0
    audit = check(frame, groups=["sex"], decision="hired", by=["team"], controls=["skill"])
    rows = audit.further_comparisons.query("standing == 'breach'")
    assert set(zip(rows["basis"], rows["segment"], strict=True)) == {("controls", "a")}


def test_everyone_on_a_monthly_payroll_counts_in_the_latest_periods():
    staff, random = applicants(600)
    staff = staff.assign(person=staff.index, years=random.integers(0, 30, len(staff)))
    staff["pay"] = random.normal(50_000, 2000, len(staff)) + 500 * staff["years"]
    frame = pd.concat(staff.assign(date=f"2025-{month:02}-28") for month in range(1, 13))
    audit = check(frame, groups=["sex"], amount="pay", controls=["years"], time="date", cluster="person")
    latest = audit.further_comparisons.query("basis == 'controls' and raw_scope != '' and kind == 'gap'")
    assert latest["raw_rows"].tolist() == [600]


def test_the_share_left_out_is_weighted():
    """One woman in twenty has no decision, and stands for 30 people: 1.5 in 2.45 of all women."""
    frame, random = applicants(20_000)
    frame["stands_for"] = np.where(frame.index % 20, 1, 30)
    frame["hired"] = pd.Series(random.random(len(frame)) < 0.5, dtype="boolean")
    frame.loc[frame["woman"] & (frame["stands_for"] > 1), "hired"] = None
    audit = check(frame, groups=["sex"], decision="hired", weight="stands_for")
    assert failed(audit) == {"undecided"}
    assert audit.further_comparisons["difference"].abs().max() == pytest.approx(1.5 / 2.45, abs=0.03)


def pay_masked_by_job(size=12_000):
    """Women are paid 4,000 less in each job, and more of them hold the better one."""
    frame, random = applicants(size)
    frame["job"] = np.where(random.random(size) < 0.3 + 0.4 * frame["woman"], "senior", "junior")
    frame["pay"] = random.normal(50_000, 8000, size) + 10_000 * (frame["job"] == "senior")
    return frame.assign(pay=frame["pay"] - 4000 * frame["woman"])


def test_a_median_alone_is_also_compared_within_segments():
    frame = pay_masked_by_job()
    frame["team"] = frame["job"] + (frame.index % 400).astype(str)
    audit = check(frame, groups=["sex"], amount="pay", metrics=["median"], by=["team"])
    assert audit.verdict == "do_not_deploy"
    assert failed(audit) == {"by"}


def test_a_target_for_the_median_applies_at_equal_controls():
    frame, random = applicants(20_000)
    frame["years"] = random.integers(0, 10, len(frame))
    frame["pay"] = random.normal(50_000, 9000, len(frame)) + 500 * frame["years"] - 1200 * frame["woman"]
    keys = {"groups": ["sex"], "amount": "pay", "controls": ["years"]}
    assert check(frame, **keys).verdict == "no_gap_found"
    assert check(frame, **keys, targets={"median": "1%"}).verdict == "do_not_deploy"


def test_a_group_with_few_counterparts_is_judged_as_a_small_group():
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"race": ["a"] * 400 + ["b"] * 399 + ["c"] * 50})
    frame["job"] = random.choice(["clerk", "driver"], len(frame))
    frame.loc[len(frame) - 23 :, "job"] = "porter"
    frame["pay"] = random.normal(50_000, 3000, len(frame)) - 15_000 * (frame["race"] == "c")
    assert check(frame, groups=["race"], amount="pay", controls=["job"]).verdict == "do_not_deploy"


@pytest.mark.parametrize("key", ["by", "strata", "controls"])
def test_estimated_groups_do_not_pass_a_comparison_that_cannot_be_made(key):
    random = np.random.default_rng(2)
    chance = random.beta(0.3, 0.3, 20_000)
    member = random.random(len(chance)) < chance
    easy = random.random(len(chance)) < 0.325 + 0.35 * member
    frame = pd.DataFrame(
        {"p_b": chance, "p_a": 1 - chance, "job": easy * 300 + random.integers(0, 300, 20_000)}
    )
    frame["hired"] = random.random(len(chance)) < 0.3 + 0.4 * easy - 0.14 * member
    keys = {"decision": "hired", "probabilities": {"race": {"a": "p_a", "b": "p_b"}}}
    assert check(frame, **keys).verdict == "no_gap_found"
    assert check(frame, **keys, **{key: ["job"]}).verdict != "no_gap_found"


def test_decisions_are_compared_within_their_lists():
    frame, random = applicants(20_000)
    easy = random.random(len(frame)) < 0.325 + 0.35 * frame["woman"]
    frame["vacancy"] = easy * 500 + random.integers(0, 500, len(frame))
    frame["hired"] = random.random(len(frame)) < 0.3 + 0.4 * easy - 0.14 * frame["woman"]
    audit = check(frame, groups=["sex"], decision="hired", list_id="vacancy")
    assert audit.verdict == "do_not_deploy"
    assert failed(audit) == {"lists"}


def test_exposure_is_adjusted_where_selection_is_not_judged():
    frame, random = applicants(10_000)
    frame["skill"] = random.normal(size=len(frame)) + frame["woman"]
    frame["score"] = frame["skill"] - frame["woman"] + random.normal(size=len(frame))
    frame["search"] = frame.index // 10
    keys = {"score": "score", "list_id": "search", "top_k": 3, "metrics": ["exposure"]}
    audit = check(frame, groups=["sex"], controls=["skill"], **keys)
    assert audit.verdict == "do_not_deploy"


def test_a_parity_limit_applies_within_strata():
    frame, random = applicants(30_000)
    frame["easy"] = random.random(len(frame)) < 0.325 + 0.35 * frame["woman"]
    frame["hired"] = random.random(len(frame)) < 0.3 + 0.4 * frame["easy"] - 0.14 * frame["woman"]
    frame["able"] = frame["hired"]
    keys = {"label": "able", "metrics": ["tpr"], "limits": {"statistical_parity": 0.05}}
    assert check(frame, groups=["sex"], decision="hired", strata=["easy"], **keys).verdict == "do_not_deploy"


@pytest.mark.parametrize("hidden", [0, 20])
def test_hiding_counts_does_not_open_the_gate(hidden):
    audit = check(
        pay_masked_by_job(), groups=["sex"], amount="pay", controls=["job"], hide_counts_under=hidden
    )
    assert audit.verdict == "do_not_deploy"
    with pytest.raises(AssertionError):
        audit.assert_passes()


@pytest.mark.parametrize("hidden", [0, 5])
def test_a_stage_is_compared_within_a_segment_when_counts_are_hidden(hidden):
    """In one job of four, the screen halves women's chances and the offer restores them."""
    frame, random = applicants(20_000)
    frame["job"] = random.choice(list("abcd"), len(frame))
    behind = frame["woman"] & (frame["job"] == "a")
    frame["screen"] = random.random(len(frame)) < np.where(behind, 0.3, 0.5)
    offered = random.random(len(frame)) < np.where(behind, 0.667, 0.4)
    frame["offer"] = pd.Series(offered, dtype="boolean").where(frame["screen"])
    audit = check(frame, groups=["sex"], stages=["screen", "offer"], by=["job"], hide_counts_under=hidden)
    assert audit.verdict == "do_not_deploy"


@pytest.mark.parametrize("hidden", [0, 11])
def test_a_stage_is_compared_within_a_segment_in_the_latest_periods_when_counts_are_hidden(hidden):
    frame, random = applicants(60_000)
    frame["job"] = random.choice(list("abcd"), len(frame))
    behind = frame["woman"] & (frame["job"] == "a") & frame["late"]
    frame["screen"] = random.random(len(frame)) < np.where(behind, 0.35, 0.5)
    offered = random.random(len(frame)) < np.where(behind, 0.2 / 0.35, 0.4)
    frame["offer"] = pd.Series(offered, dtype="boolean").where(frame["screen"])
    keys = {"stages": ["screen", "offer"], "by": ["job"], "time": "date", "hide_counts_under": hidden}
    assert check(frame, groups=["sex"], **keys).verdict == "do_not_deploy"


def test_the_first_screen_names_the_intersection_that_holds_a_groups_pay_gap(tmp_path):
    frame, random = applicants(3000)
    frame = frame.assign(race=random.choice(list("ab"), len(frame), p=[0.7, 0.3]), years=frame["month"])
    behind = frame["woman"] & (frame["race"] == "b")
    frame["pay"] = random.normal(50_000, 2000, len(frame)) + 3000 * frame["years"] - 2000 * behind
    keys = {"groups": ["sex", "race"], "amount": "pay", "controls": ["years"]}
    worked = work_through(tmp_path, frame[["sex", "race", "years", "pay"]], brief=True, **keys)
    summary = worked.conclusion.summary
    assert "widest for the “f, b” group" in summary
    assert "may still fail" in summary


@pytest.mark.parametrize(
    ("key", "value"),
    [("by", ["site"]), ("time", "date"), ("weight", "w")],
)
def test_a_de_identification_audit_refuses_a_key_that_it_would_ignore(tmp_path, key, value):
    with pytest.raises(InputError, match=f"^{key} .*decisions"):
        work_through(tmp_path, gold="golden", model="example", **{key: value})


def payroll(size=6000, *, demoted=False):
    """Grade alone sets pay, and women hold lower grades. If `demoted`, they lately hold lower ones still."""
    frame, random = applicants(size)
    lower = frame["woman"] * (1 + demoted * frame["late"])
    frame["grade"] = random.normal(5 - 0.8 * lower, 1.4).round()
    frame["team"] = random.choice(list("abcde"), size)
    return frame.assign(pay=random.normal(30_000 + 4000 * frame["grade"], 2500))


PAY = {"groups": ["sex"], "amount": "pay", "controls": ["grade"]}


@pytest.mark.parametrize(("cut", "fails"), [(0, False), (2000, True)])
def test_a_raw_pay_gap_that_widens_fails_only_with_the_adjusted_gap(cut, fails):
    frame = payroll(demoted=True)
    frame["pay"] -= cut * (frame["woman"] & frame["late"])
    audit = check(frame, time="date", **PAY)
    (change,) = audit.changes.itertuples()
    assert (change.significant, change.segment, change.breach) == (True, "2025-10", fails)
    assert (audit.verdict == "do_not_deploy") == fails


def test_a_pay_gap_that_is_wider_lately_is_added_up_over_the_latest_periods():
    frame = payroll(12_000)
    behind = frame["woman"] & frame["late"] & (frame["team"] == "a")
    frame["pay"] -= 4000 * behind
    first = reported(frame, time="date", by=["team"], **PAY).findings[0]
    assert "from 2025-10 to 2025-12" in first.magnitude
    assert first.people["low"] < 4000 * behind.sum() < first.people["high"]


def test_a_monthly_payroll_s_rows_are_not_counted_as_people():
    staff = payroll(1000).assign(pay=lambda rows: rows["pay"] - 2000 * rows["woman"])
    frame = pd.concat([staff.assign(person=staff.index)] * 3)
    (found,) = reported(frame, cluster="person", **PAY).findings
    assert f"{3 * staff['woman'].sum():,} records" in found.magnitude


def test_a_finding_on_one_period_does_not_swallow_the_segment_that_caused_it():
    """Team a is far behind in the last month, which shows in that month's total too."""
    frame, random = applicants(36_000)
    frame["team"] = random.choice(list("abcd"), len(frame))
    behind = frame["woman"] & (frame["team"] == "a") & (frame["month"] == 12)
    frame["hired"] = random.random(len(frame)) < 0.5 - 0.5 * behind
    findings = reported(frame, groups=["sex"], decision="hired", by=["team"], time="date").findings
    assert any("team is a" in one.title for one in findings)
