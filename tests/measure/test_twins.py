"""Twins in `check`, against SciPy, enumeration and planted truths."""

import re
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from audit_lib import InputError, check
from tests.explain.steps import repaired, sampled
from tests.support import main, one, printed_by_check

KEYS = {"groups": ["race"], "twins": "pair", "decision": "called"}


def pairs(both, neither, against, in_favour):
    """B is the group, and A the reference."""
    kinds = np.repeat([[1, 1], [0, 0], [1, 0], [0, 1]], [both, neither, against, in_favour], axis=0)
    sets = np.repeat(np.arange(len(kinds)), 2)
    return pd.DataFrame({"pair": sets, "race": ["A", "B"] * len(kinds), "called": kinds.ravel()})


def scored(shift, sets=400):
    """Scores lie far from the cut, so nothing flips."""
    frame = pairs(sets, sets, 0, 0)
    own = np.random.default_rng(0).uniform(-0.05, 0.05, 2 * sets).repeat(2)
    return frame.assign(score=0.2 + 0.6 * frame["called"] + own - shift * (frame["race"] == "B"))


def test_one_sided_flips_block_inside_every_target():
    frame = pairs(1362, 1500, 138, 0).rename(columns={"pair": "applicant_id"})
    assert check(frame, groups=["race"], decision="called").verdict == "no_gap_found"
    checked = check(frame, **KEYS | {"twins": "applicant_id"})
    row = one(checked.twins, group="B", reference="A", against=138, in_favour=0, significant=True)
    assert row.p_value == pytest.approx(2 * 0.5**138, rel=1e-9, abs=0)
    assert (checked.verdict, checked.warnings) == ("do_not_deploy", ())
    with pytest.raises(AssertionError, match=r"against the “B” group.*138\D*0\b"):
        checked.assert_passes()


@pytest.mark.parametrize(("keys", "against"), [({"adverse": True}, 5), ({}, 60)])
def test_against_follows_the_favourable_decision_and_either_side_blocks(keys, against):
    checked = check(pairs(900, 900, 60, 5), **KEYS, reference={"race": "A"}, **keys)
    assert (one(checked.twins).against, checked.verdict) == (against, "do_not_deploy")
    with pytest.raises(
        AssertionError, match=f"use, against the “{'A' if keys else 'B'}” group.*60 went against it"
    ):
        checked.assert_passes()


def p_value(frame):
    return one(check(frame, **KEYS, reference={"race": "A"}).twins).p_value


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(1, 400), st.integers(0, 400))
def test_pairs_get_the_exact_binomial_test(against, in_favour):
    found = p_value(pairs(3, 3, against, in_favour))
    assert found == pytest.approx(stats.binomtest(against, against + in_favour).pvalue, rel=1e-6, abs=1e-140)


def test_uneven_sets_match_every_reassignment_of_groups():
    sets, mine = [(1, 0, 0), (1, 1, 0), (1, 0, 0, 0), (1, 1, 0, 0, 0), (0, 1, 0)], [2, 1, 3, 3, 2]
    seen = sum(sum(values[-size:]) for values, size in zip(sets, mine, strict=True))
    ways = [list(map(sum, combinations(values, size))) for values, size in zip(sets, mine, strict=True)]
    totals = np.array(list(map(sum, product(*ways))))
    own = [
        at >= len(values) - size for values, size in zip(sets, mine, strict=True) for at in range(len(values))
    ]
    frame = pd.DataFrame({"called": np.concatenate(sets), "race": np.where(own, "B", "A")})
    found = p_value(frame.assign(pair=np.repeat(range(5), list(map(len, sets)))))
    assert found == pytest.approx(2 * (totals <= seen).mean())


def test_a_noisy_blind_model_with_more_twins_of_one_group_is_not_flagged():
    called = np.random.default_rng(1).random(8000) < 0.1
    frame = pd.DataFrame({"pair": np.arange(8000) // 4, "race": list("ABBB") * 2000, "called": called})
    row = one(check(frame, **KEYS, reference={"race": "A"}).twins)
    assert row.in_favour > 1.5 * row.against
    assert not row.significant


def test_records_given_twice_add_no_evidence():
    frame = pairs(50, 50, 12, 4)
    once, twice = (one(check(rows, **KEYS).twins).p_value for rows in (frame, pd.concat([frame, frame])))
    assert twice == pytest.approx(once)


def test_balanced_flips_clear_only_with_enough_sets():
    assert check(pairs(1400, 1400, 100, 104), **KEYS).verdict == "no_gap_found"
    frame = pairs(1500, 1500, 0, 0)
    frame["pair"] = frame["pair"].where(frame["pair"] % 300 == 0)
    checked = check(frame, **KEYS, gate_on="unsettled")
    assert (checked.verdict, one(checked.twins).sets) == ("cannot_say", 10)
    with pytest.raises(AssertionError, match="cannot settle race"):
        checked.assert_passes()


def test_an_attribute_that_twins_share_is_left_to_the_gaps_even_with_blanks():
    frame = pairs(1400, 1400, 0, 0)
    frame["sex"] = frame["pair"].mod(2).map({0: "f", 1: "m"}).mask(frame.index % 501 == 0)
    checked = check(frame, **KEYS | {"groups": ["race", "sex"]})
    assert (list(checked.twins["attribute"]), checked.verdict) == (["race"], "no_gap_found")


def test_a_sample_of_one_record_from_each_set_can_be_audited_again(tmp_path):
    sample = sampled(tmp_path, scored(0.35, 600), groups=["race"], twins="pair", score="score", threshold=0.5)
    verdicts = repaired(sample)[1]
    assert one(verdicts, repair="Group thresholds for equal selection").verdict != "do_not_deploy"


def test_a_few_sets_can_still_block():
    checked = check(pairs(2, 2, 14, 0), **KEYS)
    assert (checked.verdict, checked.untested) == ("do_not_deploy", "")


@pytest.mark.parametrize(("shift", "verdict"), [(0.01, "no_gap_found"), (0.1, "do_not_deploy")])
def test_a_shift_in_score_blocks_only_past_its_limit(shift, verdict):
    checked = check(scored(shift), **KEYS, score="score", reference={"race": "A"})
    row = one(checked.twins, significant=False, shift_significant=True)
    assert (row["shift"], checked.verdict) == (pytest.approx(-shift), verdict)


def test_the_shift_has_the_paired_t_interval():
    frame = scored(0.01, 20)
    frame["score"] += np.random.default_rng(2).normal(0, 0.03, len(frame))
    row = one(check(frame, **KEYS, score="score", reference={"race": "A"}).twins)
    expected = stats.ttest_rel(frame["score"][1::2], frame["score"][::2]).confidence_interval()
    assert (row.shift_low, row.shift_high) == pytest.approx(expected)


def test_amounts_tiers_and_ranks_count_the_sets_in_which_the_group_did_worse():
    frame = pairs(200, 200, 30, 2)
    frame = frame.assign(
        price=100 + frame["pair"] - 3 * frame["called"],
        band=np.array(["low", "mid", "top"])[frame["called"] + frame["pair"] % 2],
        place=5 - frame["called"],
    )
    for keys in (
        {"amount": "price", "adverse": True},
        {"decision": "band", "tiers": ["low", "mid", "top"]},
        {"rank": "place"},
    ):
        checked = check(frame, groups=["race"], twins="pair", reference={"race": "A"}, **keys)
        assert one(checked.twins, against=30, in_favour=2).breach


def test_the_attribute_that_flips_is_named_and_its_neighbour_is_not():
    rows = [(at, *who) for at in range(600) for who in [("A", "m"), ("B", "f"), ("A", "f")][: 2 + at % 2]]
    frame = pd.DataFrame(rows, columns=["pair", "race", "sex"])
    frame["called"] = frame["pair"] % 50 > 20 + 6 * (frame["sex"] == "f")
    twins = check(frame, **KEYS | {"groups": ["race", "sex"]}).twins
    assert dict(zip(twins["attribute"], twins["significant"], strict=True)) == {"sex": True, "race": False}
    together = check(frame[frame["pair"] % 2 == 0], **KEYS | {"groups": ["race", "sex"]})
    assert together.verdict == "do_not_deploy"
    assert "could be due to either" in together.warnings[0]


def test_flips_that_cancel_between_jobs_are_found_in_each():
    jobs = [pairs(700, 700, 40, 0).assign(job="cook"), pairs(700, 700, 0, 40).assign(job="clerk")]
    frame = pd.concat(jobs).assign(pair=lambda rows: rows["job"] + rows["pair"].astype(str))
    checked = check(frame, **KEYS, by=["job"])
    assert set(checked.twins.query("significant")["segment"]) == {"cook", "clerk"}
    assert checked.verdict == "do_not_deploy"


@pytest.mark.parametrize(
    ("counts", "hidden"),
    [
        ((500, 500, 60, 0), False),
        ((500, 500, 60, 3), True),
        ((4, 500, 60, 20), True),
        ((0, 500, 60, 5), True),
    ],
)
def test_no_small_count_can_be_worked_out(counts, hidden):
    checked = check(pairs(*counts), **KEYS, hide_counts_under=11)
    row = one(checked.twins, breach=True, hidden=hidden)
    assert checked.twins.select_dtypes("number").isna().all().all() == hidden
    with pytest.raises(AssertionError, match=r"“A” group\.($|\n)" if row.hidden else "60 went against"):
        checked.assert_passes()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"twins": "pairs"}, "twins: the frame has no column 'pairs'"),
        ({"twins": "row"}, "no set in 'row' holds two groups of race"),
        ({"twins": "race"}, "among groups"),
        ({"multiclass": True}, "twins cannot go with multiclass"),
        ({"count": "row"}, "twins cannot go with count"),
    ],
)
def test_what_cannot_be_twins_is_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        check(pairs(20, 20, 5, 0).assign(row=range(90)), **KEYS | keys)


def test_the_command_prints_the_flips_and_fails_the_gate(tmp_path, capsys):
    pairs(1362, 1500, 138, 0).to_csv(path := tmp_path / "pairs.csv", index=False)
    assert main(["check", str(path), "--groups=race", "--decision=called", "--twins=pair", "--gate"]) == 1
    assert re.search(r"3,000\D*138\b", capsys.readouterr().out)


@pytest.mark.parametrize(("unanswered", "verdict"), [(["B"], "cannot_say"), (["A", "B"], "no_gap_found")])
def test_pairs_cannot_pass_where_one_group_gets_fewer_replies(unanswered, verdict):
    frame = pairs(1000, 1000, 5, 5)
    frame["called"] = frame["called"].mask(frame["race"].isin(unanswered) & (frame["pair"] % 25 == 0))
    assert check(frame, **KEYS).verdict == verdict


def test_a_group_that_is_in_no_pair_prevents_a_pass():
    alone = pd.DataFrame({"pair": 5000 + np.arange(1000), "race": "C", "called": [0, 1] * 500})
    said = printed_by_check(pd.concat([pairs(900, 900, 0, 0), alone]), **KEYS, reference={"race": "A"})
    assert re.search(r"Cannot say.*30 matched sets to compare the “C” group.*there are 0", said)


@pytest.mark.parametrize(
    ("cluster", "fails"),
    [
        (lambda rows: rows["race"] + (rows["pair"] % 10).astype(str), True),
        (lambda rows: rows["race"] + (rows["pair"] // 200).astype(str), False),
        (lambda rows: rows["pair"] // 20, False),
    ],
    ids=["every name", "one name", "two employers"],
)
def test_flips_that_come_from_few_clusters_do_not_fail(cluster, fails):
    checked = check(pairs(900, 900, 40, 0).assign(unit=cluster), **KEYS, cluster="unit")
    assert (one(checked.twins).significant, checked.verdict == "do_not_deploy") == (fails, fails)


def test_very_many_flips_agree_with_the_binomial_test():
    assert p_value(pairs(0, 0, 50_600, 50_000)) == pytest.approx(
        stats.binomtest(50_600, 100_600).pvalue, 1e-3
    )
