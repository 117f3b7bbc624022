import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit_lib import check
from tests.findings.reports import reported
from tests.support import main, one, printed_by_check

# Bickel, Hammel and O'Connell (1975): (admitted, rejected) in the six largest departments.
BERKELEY = {
    "men": [(512, 313), (353, 207), (120, 205), (138, 279), (53, 138), (22, 351)],
    "women": [(89, 19), (17, 8), (202, 391), (131, 244), (94, 299), (24, 317)],
}
KEYS = {"groups": ["sex"], "decision": "yes", "count": "n", "strata": ["dept"]}


def counted(groups):
    rows = [
        (sex, f"d{dept}", yes, n)
        for sex, cells in groups.items()
        for dept, cell in enumerate(cells)
        for yes, n in zip((1, 0), cell, strict=True)
    ]
    return pd.DataFrame(rows, columns=["sex", "dept", "yes", "n"])


def within(groups, **keys):
    return check(counted(groups), **KEYS | keys).to_dict()["stratified"]


def test_berkeley_matches_the_published_figures():
    [row] = within(BERKELEY, reference={"sex": "women"})
    # R's mantelhaen.test(UCBAdmissions, correct = FALSE), and the Breslow-Day statistic 18.83 on 5 df.
    assert (row["odds_ratio"], row["low"], row["high"]) == pytest.approx((0.9047, 0.7719, 1.0603), abs=1e-4)
    assert (row["p_value"], row["agreement_p"]) == pytest.approx((0.2169, 0.0021), abs=1e-4)
    assert row["pooled_odds_ratio"] == pytest.approx(1198 * 1278 / (1493 * 557))
    assert (row["group"], row["reading"], row["strata_differ"]) == ("men", "vanishes", True)


def test_the_sentence_reads_from_either_side():
    assert re.search(r"women are 1\.11 times.*0\.94 to 1\.30", printed_by_check(counted(BERKELEY), **KEYS))
    said = printed_by_check(counted(BERKELEY), **KEYS, reference={"sex": "women"})
    assert "vanishes" in said and "0.90 times" in said and "1.84 times overall" in said
    assert "odds" not in printed_by_check(counted(BERKELEY), **KEYS | {"strata": []})


@pytest.mark.parametrize(("adverse", "odds"), [(False, "women are 1.11"), (True, "men are 0.90")])
def test_a_finding_gives_it_from_the_harmed_side_and_warns_of_a_proxy(adverse, odds):
    findings = reported(
        counted(BERKELEY), **KEYS, adverse=adverse, names={"men": "men", "women": "women"}
    ).findings
    (gap,) = (own for own in findings if own.kind == "gap")
    assert f"for {odds} times" in gap.rejected and "proxy for sex" in gap.rejected


@pytest.mark.parametrize(
    ("a", "b", "reading"),
    [
        ([(640, 160), (40, 160)], [(180, 20), (280, 520)], "reverses"),
        ([(400, 100), (200, 300)], [(300, 200), (100, 400)], "remains"),
        ([(120, 80), (160, 640)], [(320, 480), (10, 190)], "reverses"),
        ([(160, 40), (240, 560)], [(360, 240), (40, 360)], "appears"),
        ([(50, 50), (30, 70)], [(50, 50), (30, 70)], "no_gap"),
        ([(80, 0), (0, 20)], [(20, 0), (0, 80)], "vanishes"),
        ([(30, 12), (4, 6)], [(12, 10), (9, 16)], "unclear"),
        ([(80, 20), (1, 1)], [(0, 0), (20, 80)], "insufficient"),
        ([(80, 20), (0, 0)], [(0, 0), (20, 80)], "insufficient"),
        ([(40, 60), (20, 80)], [(0, 100), (0, 100)], "remains"),
    ],
)
def test_readings(a, b, reading):
    audit = check(counted({"a": a, "b": b}), **KEYS)
    assert audit.stratified["reading"].tolist() == [reading]
    said = printed_by_check(counted({"a": a, "b": b}), **KEYS)
    assert "the same dept" in said and not re.search(r"\b(nan|inf)\b", said)
    json.dumps(audit.to_dict(), allow_nan=False)


def test_one_gap_among_many_groups_can_be_chance():
    pair = {"big": [(500, 500)], "low": [(39, 61)]}
    assert [row["reading"] for row in within(pair)] == ["remains"]
    assert {row["reading"] for row in within(pair | {name: [(50, 50)] for name in "abcde"})} == {"no_gap"}


def test_strata_that_are_alike_agree():
    [row] = within({"a": [(50, 50), (30, 70)], "b": [(50, 50), (30, 70)]})
    assert (row["odds_ratio"], row["agreement_p"]) == pytest.approx((1, 1), abs=1e-3)


def test_the_screens_other_pairs_are_compared_too():
    audit = check(counted({"big": [(500, 500)], "high": [(80, 20)], "low": [(20, 80)]}), **KEYS)
    assert audit.stratified["reference"].tolist() == ["big", "big"]
    row = one(audit.stratified_others, group="low", reference="high")
    assert row.odds_ratio == pytest.approx((20 / 80) / (80 / 20))


def test_repeating_each_person_does_not_narrow_the_interval():
    table = counted(BERKELEY)
    once = table.loc[table.index.repeat(table["n"])].reset_index(drop=True)
    repeated = once.assign(who=once.index, n=4)
    row = check(repeated, **KEYS, cluster="who").stratified.iloc[0]
    assert (row["odds_ratio"], row["low"], row["high"]) == pytest.approx((1.1053, 0.9431, 1.2955), abs=2e-3)


def test_a_hidden_group_has_no_figures():
    groups = BERKELEY | {"other": [(3, 40)], "more": [(30, 40)]}
    rows = {row["group"]: row for row in within(groups, hide_counts_under=11)}
    assert not any(isinstance(value, float) for value in rows["other"].values())
    assert rows["women"]["odds_ratio"] == pytest.approx(1.1053, abs=1e-4) and rows["women"]["overlap"] is None


def test_one_group_has_nothing_to_compare():
    assert within({"a": [(50, 50)]}) == []


CELLS = st.lists(st.tuples(*[st.integers(1, 80)] * 4), min_size=1, max_size=5)


@pytest.mark.slow
@settings(max_examples=10)
@given(CELLS)
def test_the_odds_ratio_is_the_formula_and_turns_over_with_the_reference(cells):
    groups = {"a": [cell[:2] for cell in cells], "b": [cell[2:] for cell in cells]}
    [own], [other] = (within(groups, reference={"sex": name}) for name in "ba")
    top, bottom = (sum(c[i] * c[j] / sum(c) for c in cells) for i, j in ((0, 3), (1, 2)))
    assert own["odds_ratio"] == pytest.approx(top / bottom)
    assert (own["low"] * other["high"], own["reading"]) == (pytest.approx(1), other["reading"])


def test_the_terminal_says_it_and_statsmodels_loads_only_for_strata(tmp_path, capsys):
    counted(BERKELEY).to_csv(tmp_path / "b.csv", index=False)
    words = ["check", str(tmp_path / "b.csv"), "--groups", "sex", "--decision", "yes", "--count", "n"]
    assert main([*words, "--strata", "dept"]) == 0
    assert re.search("women and men[^.]*vanishes", capsys.readouterr().out)
    script = (
        f"import sys; from audit_lib.cli.main import main; main({words}); print('statsmodels' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")
