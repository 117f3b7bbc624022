"""How `compare` judges the change in a gap. Each job is a comparison of its own, so few runs are needed."""

import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep

from tests.measure.test_kinds import prices
from tests.report.records.runs import make_run
from tests.support import compared, one, selection_rows, visible_text

KEYS = {"groups": "g", "decision": "p", "count": "n", "by": "job"}
MOVES = {
    "closed": (300, 480),
    "opened": (480, 300),
    "widened": (350, 200),
    "narrowed": (200, 350),
    "reversed": (300, 700),
    "unchanged": (390, 410),  # It crosses the limit, but not significantly.
}
# Each job's (selected, of) by group, before and after.
JOBS = {name: [{"a": (1000, 2000), "b": (k, 1000)} for k in move] for name, move in MOVES.items()} | {
    "small": [{"a": (60, 100), "b": (15, 50)}, {"a": (70, 120), "b": (30, 60)}],
    "zero": [{"a": (100, 200), "b": (0, 100), "c": (1, 9)}, {"a": (100, 200), "b": (48, 100), "c": (9, 9)}],
    "apart": [{"a": (300, 600), "b": (195, 500)}, {"a": (300, 600), "b": (220, 500)}],
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    tables = (
        pd.concat(selection_rows(**own[at]).assign(job=job) for job, own in JOBS.items()) for at in (0, 1)
    )
    return [make_run(folder, table, **KEYS) for table in tables]


@pytest.fixture(scope="module")
def changes(runs):
    return compared(*runs).changes


def row_of(changes, job, kind="gap", group="b"):
    return one(changes, segment=job, kind=kind, group=group)


@pytest.mark.parametrize("result", MOVES)
def test_results(changes, result):
    before, after = MOVES[result]
    assert (row_of(changes, result).result, row_of(changes, result, "impact").result) == (result, result)
    assert row_of(changes, result).change == pytest.approx((after - before) / 1000)


def test_an_unpaired_interval_is_as_wide_as_agresti_and_caffos(changes):
    widths = [
        np.diff(confint_proportions_2indep(*own["b"], *own["a"], method="agresti-caffo"))[0]
        for own in JOBS["small"]
    ]
    assert row_of(changes, "small").high - row_of(changes, "small").low == pytest.approx(math.hypot(*widths))


def test_small_groups_get_no_figures_and_a_rate_of_zero_gets_a_result(changes):
    small = changes.query("group == 'c'")
    assert set(small["result"]) == {"insufficient"} and small["change"].isna().all()
    assert row_of(changes, "zero", "impact")[["before", "after", "result"]].tolist() == [0, 0.96, "closed"]


def test_swapping_the_runs_turns_each_change_over(runs, changes):
    back = compared(*runs[::-1]).changes
    for job in JOBS:
        own, other = row_of(changes, job), row_of(back, job)
        assert (own.change, own.low, own.p_value) == pytest.approx(
            (-other.change, -other.high, other.p_value)
        )
    assert set(compared(runs[0], runs[0]).changes["result"]) == {"unchanged", "insufficient"}


def test_the_same_two_groups_are_compared_when_the_reference_changes_hands(tmp_path):
    tables = selection_rows(a=(100, 200), b=(30, 100)), selection_rows(a=(50, 100), b=(60, 200))
    row = one(
        compared(*(make_run(tmp_path, table, **KEYS | {"by": []}) for table in tables)).changes, kind="gap"
    )
    assert (row.group, row.reference) == ("b", "a")
    assert (row.before, row.after) == pytest.approx((-0.2, -0.2))


def paired(folder, table, **keys):
    """The changes from the decisions `old` to the decisions `new`, in one file."""
    table.to_csv(path := folder / "both.csv", index=False)
    comparison = compared(
        *(make_run(folder, path, **KEYS | keys | {"decision": name}) for name in ("old", "new"))
    )
    assert comparison.paired
    return comparison.changes


def test_pairing_finds_a_move_that_independent_samples_would_miss(tmp_path, changes):
    cells = [
        ("a", 1, 1, 300),
        ("a", 0, 0, 300),
        ("b", 1, 1, 190),
        ("b", 0, 1, 30),
        ("b", 1, 0, 5),
        ("b", 0, 0, 275),
    ]
    row = one(paired(tmp_path, pd.DataFrame(cells, columns=["g", "old", "new", "n"]), by=[]), kind="gap")
    # The variance of a paired difference, (b + c - (b - c)² / n) / n², with one more of b and of c.
    error = math.sqrt((30 + 5 + 2 - 25**2 / 500) / 500**2 + 2 / 600**2)
    assert (row.change, row.high - row.change) == pytest.approx((0.05, 1.959964 * error))
    assert (row.result, row_of(changes, "apart").p_value > 0.05) == ("closed", True)


def test_repeating_each_person_does_not_narrow_a_paired_interval(tmp_path):
    cells = [("a", 1, 1)] * 50 + [("a", 0, 0)] * 50 + [("b", 0, 1)] * 8 + [("b", 1, 1), ("b", 0, 0)] * 30
    table = pd.DataFrame(cells, columns=["g", "old", "new"]).assign(who=range(len(cells)), n=5)
    row = one(paired(tmp_path, table, by=[], cluster="who"), kind="gap")
    error = math.sqrt((8 + 2 - 8**2 / 68) / 68**2 + 2 / 100**2)
    assert row.high - row.change == pytest.approx(1.959964 * error)


@pytest.mark.slow
def test_paired_intervals_cover_the_truth(tmp_path):
    """Two models are equally good in each of 60 groups, and differ on a fifth of the people.

    The reference is so large that the groups' comparisons with it are all but independent.
    """
    cells = pd.DataFrame(product((0, 1), repeat=3), columns=["y", "old", "new"])
    chance = np.where(cells["old"] != cells["new"], 0.1, np.where(cells["old"] == cells["y"], 0.6, 0.2)) / 2
    draws, sizes = np.random.default_rng(0), {"r": 100_000} | {f"g{at}": 300 for at in range(60)}
    rows = pd.concat(cells.assign(g=name, n=draws.multinomial(size, chance)) for name, size in sizes.items())
    table = paired(tmp_path, rows, by=[], label="y", metrics=["tpr", "ppv"]).query("reference == 'r'")
    assert len(table) >= 120 and not table["significant"].any()
    assert 0.91 <= ((table["low"] <= 0) & (table["high"] >= 0)).mean() <= 0.99


def test_a_gap_in_an_amount_closes(tmp_path):
    keys = {"groups": "g", "amount": "price", "actual": "true"}
    tables = (prices(8000, shift, seed=seed) for seed, shift in enumerate((0.9, 0)))
    comparison = compared(*(make_run(tmp_path, table, **keys) for table in tables))
    row = comparison.changes.query("metric == 'mean'").iloc[0]
    # The amounts have a standard deviation of √5.
    assert row.result == "closed" and row.low < -0.9 / 5**0.5 < row.high
    assert " SD" in visible_text(comparison.page)


def test_the_page_names_the_job(runs):
    assert "in opened" in visible_text(compared(*runs).page)
