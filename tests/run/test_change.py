import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.proportion import confint_proportions_2indep

from audit_lib.api import check_with
from audit_lib.data.counts import Counts
from audit_lib.measure.audit import measure
from audit_lib.params.decisions import CheckParams
from audit_lib.run.changes import changes
from audit_lib.run.compare import change_words
from audit_lib.run.pairing import paired_moments
from tests.measure.test_kinds import prices
from tests.measure.test_segments import jobs

PARAMS = CheckParams(groups=["g"], decision="d")


def counts_of(rows, *facts):
    table = pd.DataFrame(rows, columns=["g", *facts, "n"]).query("n > 0").reset_index(drop=True)
    return Counts(table[["g"]].astype("category"), table.drop(columns="g"))


def audit_of(params=PARAMS, **groups):
    rows = [(g, yes, n) for g, (k, total) in groups.items() for yes, n in ((1, k), (0, total - k))]
    return measure(counts_of(rows, "decision"), params)


def row_of(table, kind="gap"):
    [row] = table[table["kind"] == kind].itertuples()
    return row


def paired(counts, params=PARAMS):
    later = counts.with_facts(decision=counts.facts["decision_after"])
    return changes(measure(counts, params), measure(later, params), params, paired_moments(counts, params))


@pytest.mark.parametrize(
    ("before", "after", "result"),
    [
        (300, 480, "closed"),
        (480, 300, "opened"),
        (350, 200, "widened"),
        (200, 350, "narrowed"),
        (300, 700, "reversed"),
        (390, 410, "unchanged"),  # It crosses the limit, but chance explains that.
    ],
)
def test_results(before, after, result):
    first, second = (audit_of(a=(1000, 2000), b=(k, 1000)) for k in (before, after))
    table = changes(first, second, PARAMS)
    assert (row_of(table).result, row_of(table, "impact").result) == (result, result)
    assert row_of(table).change == pytest.approx((after - before) / 1000)


def test_an_unpaired_interval_is_as_wide_as_agresti_and_caffos():
    table = changes(audit_of(a=(60, 100), b=(15, 50)), audit_of(a=(70, 120), b=(30, 60)), PARAMS)
    widths = [
        np.diff(confint_proportions_2indep(*gap, method="agresti-caffo"))[0]
        for gap in ((15, 50, 60, 100), (30, 60, 70, 120))
    ]
    assert row_of(table).high - row_of(table).low == pytest.approx(math.hypot(*widths))


def test_the_same_two_groups_are_compared_when_the_reference_changes_hands():
    row = row_of(changes(audit_of(a=(100, 200), b=(30, 100)), audit_of(a=(50, 100), b=(60, 200)), PARAMS))
    assert (row.group, row.reference, row.before, row.after) == (
        "b",
        "a",
        pytest.approx(-0.2),
        pytest.approx(-0.2),
    )


def test_small_groups_get_no_figures_and_a_rate_of_zero_gets_a_result():
    first, second = (
        audit_of(a=(100, 200), b=(0, 100), c=(1, 9)),
        audit_of(a=(100, 200), b=(48, 100), c=(9, 9)),
    )
    table = changes(first, second, PARAMS).set_index(["group", "kind"])
    assert table.loc["c", "result"].eq("insufficient").all() and table.loc["c", "change"].isna().all()
    assert table.loc[("b", "impact"), ["before", "after", "result"]].tolist() == [0, 0.96, "closed"]


def test_pairing_finds_a_move_that_independent_samples_would_miss():
    cells = [
        ("a", 1, 1, 300),
        ("a", 0, 0, 300),
        ("b", 1, 1, 190),
        ("b", 0, 1, 30),
        ("b", 1, 0, 5),
        ("b", 0, 0, 275),
    ]
    row = row_of(paired(counts_of(cells, "decision", "decision_after")))
    # The variance of a paired difference, (b + c - (b - c)² / n) / n², with one more of b and of c.
    error = math.sqrt((30 + 5 + 2 - 25**2 / 500) / 500**2 + 2 / 600**2)
    assert (row.change, row.high - row.change) == pytest.approx((0.05, 1.959964 * error))
    assert row.result == "closed"
    apart = changes(audit_of(a=(300, 600), b=(195, 500)), audit_of(a=(300, 600), b=(220, 500)), PARAMS)
    assert row_of(apart).result == "unchanged"


def test_repeating_each_person_does_not_narrow_a_paired_interval():
    cells = [("a", 1, 1)] * 50 + [("a", 0, 0)] * 50 + [("b", 0, 1)] * 8 + [("b", 1, 1), ("b", 0, 0)] * 30
    once = row_of(paired(counts_of([(*cell, 1) for cell in cells], "decision", "decision_after")))
    rows = [(*cell, who, 5) for who, cell in enumerate(cells)]
    repeated = row_of(paired(counts_of(rows, "decision", "decision_after", "cluster")))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


@pytest.mark.slow
def test_paired_intervals_cover_the_truth():
    """Two models that are equally good, and differ on a fifth of the people."""
    params = CheckParams(groups=["g"], decision="d", label="y", metrics=["tpr", "ppv"])
    cells = [(g, y, d, e) for g in "ab" for y in (0, 1) for d in (0, 1) for e in (0, 1)]
    chance = np.array([0.1 if d != e else 0.6 if d == y else 0.2 for _, y, d, e in cells]) / 4
    draws, tables = np.random.default_rng(0), []
    for _ in range(60):
        rows = [(*cell, n) for cell, n in zip(cells, draws.multinomial(600, chance), strict=True)]
        tables.append(paired(counts_of(rows, "label", "decision", "decision_after"), params))
    table = pd.concat(tables)
    truth = (table["kind"] == "impact").astype(float)
    assert 0.91 <= ((table["low"] <= truth) & (truth <= table["high"])).mean() <= 0.99
    assert sum(one["significant"].any() for one in tables) <= 6


@settings(max_examples=10)
@given(*[st.integers(1, 99)] * 4)
def test_swapping_the_runs_turns_each_change_over(a1, b1, a2, b2):
    first, second = audit_of(a=(a1, 200), b=(b1, 100)), audit_of(a=(a2, 200), b=(b2, 100))
    forth, back = row_of(changes(first, second, PARAMS)), row_of(changes(second, first, PARAMS))
    assert (forth.change, forth.low, forth.p_value) == pytest.approx((-back.change, -back.high, back.p_value))
    assert set(changes(first, first, PARAMS)["result"]) == {"unchanged"}


def test_a_gap_in_an_amount_closes_and_one_in_a_segment_opens():
    params = CheckParams(groups=["g"], amount="price", actual="true")
    audits = [check_with(prices(8000, shift, seed=seed), params) for seed, shift in enumerate((0.9, 0))]
    row = next(changes(*audits, params).query("metric == 'mean'").itertuples())
    # The amounts have a standard deviation of √5.
    assert row.result == "closed" and row.low < -0.9 / 5**0.5 < row.high
    assert change_words(row)["change"].endswith(" SD")
    params = CheckParams(groups=["g"], decision="d", by=["job"])
    row = next(changes(check_with(jobs(0), params), check_with(jobs(), params), params).itertuples())
    assert row.result == "opened" and change_words(row)["measure"].endswith("in Engineering")
