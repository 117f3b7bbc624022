import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import audit_lib
from audit_lib import workbook as wb
from tests.explain.steps import decided, measure_gaps
from tests.support import confusion_rows, one

KEYS = {"label": "y", "decision": "p", "count": "n"}
BOXES = ["people", "selected", "tp", "fp", "fn", "tn"]


def test_a_second_group_is_hidden_so_that_the_total_tells_nothing():
    table = confusion_rows(a=(400, 100, 100, 400), b=(90, 60, 30, 120), c=(40, 20, 3, 50))
    audit = audit_lib.check(table, groups="g", hide_counts_under=11, **KEYS)
    assert audit.confusion["tp"].isna().tolist() == [False, True, True]
    assert one(audit.rates, group="c", metric="selection_rate").numerator == 43
    assert one(audit.rates, group="c", metric="fpr")[["numerator", "value", "low", "high"]].isna().all()
    hidden = one(audit.gaps, group="b", metric="tpr")
    assert (np.isnan(hidden.difference), np.isnan(hidden.p_value), hidden.status) == (True, True, "fail")


@given(st.integers(0, 10_000))
def test_no_hidden_count_is_shown_or_follows_from_the_totals(seed):
    draws = np.random.default_rng(seed)
    table = pd.MultiIndex.from_product(
        [list("abcd"), list("wxyz"), [0, 1], [0, 1]], names=list("ghyp")
    ).to_frame(index=False)
    table["n"] = np.where(
        draws.random(len(table)) < 0.04, draws.integers(1, 11, len(table)), draws.integers(11, 90, len(table))
    )
    full, shared = (
        audit_lib.check(table, groups="g,h", hide_counts_under=limit, **KEYS) for limit in (0, 11)
    )
    assert full.verdict == shared.verdict
    for shown in (shared.confusion[BOXES], shared.rates[["numerator", "denominator"]]):
        assert not ((shown > 0) & (shown < 11)).any(axis=None)

    # Each shown figure is a sum of the 16 cells. A hidden one is safe if it is outside their span.
    cells = full.confusion[full.confusion["attribute"] == "g+h"]
    sums = np.array(
        [
            (cells["first_group"] == row.group)
            | (cells["second_group"] == row.group)
            | (cells["group"] == row.group)
            for row in full.confusion.itertuples()
        ],
        dtype=float,
    )
    for box in BOXES:
        hidden = shared.confusion[box].isna().to_numpy()
        known = np.vstack([np.ones(len(cells)), sums[~hidden]])
        for row in sums[hidden]:
            assert np.linalg.matrix_rank(np.vstack([known, row])) > np.linalg.matrix_rank(known)


def test_a_few_people_with_many_rows_are_hidden():
    rows = np.arange(2080)
    visits = pd.DataFrame(
        {"g": np.where(rows < 80, "rare", np.where(rows < 1000, "a", "b")), "who": rows // 40, "p": rows % 2}
    )
    audit = audit_lib.check(visits, groups="g", decision="p", cluster="who", hide_counts_under=11)
    assert one(audit.rates, group="rare")[["value", "support"]].isna().all()


def test_score_bands_cannot_be_subtracted_from_the_confusion_matrix(tmp_path):
    # The sixth band opens at 0.5, so a cut at 0.501 leaves two or three of its people a group unselected.
    frame = pd.DataFrame({"g": ["a", "b"] * 2000, "s": np.arange(4000) / 4000})

    def bands(threshold, **keys):
        keys |= {"groups": ["g"], "score": "s", "threshold": threshold, "hide_counts_under": 11}
        run = decided(tmp_path, frame, **keys)
        return len(wb.score_bands(wb.group_by(run), measure_gaps(run), run.params))

    assert (bands(0.501), bands(0.55), bands(0.55, frameworks=["nyc_ll144"])) == (0, 20, 0)


def solvable(shown, cells):
    """Which rows, each a 0-or-1 sum of unknown cells, follow from the `shown` ones and the grand total."""
    known = np.vstack([np.ones(cells.shape[1]), cells[shown]])
    return np.abs(cells - cells @ np.linalg.pinv(known) @ known).max(axis=1) < 1e-8


def members(rates, people):
    """For each row of the rates, which rows of `people` it is about."""
    pair = people["g"] + "+" + people["h"]
    named = people.assign(**{"g+h": pair}, day=people["day"].str[:7] if "day" in people else None)
    return np.array(
        [
            (named[row.attribute] == row.group)
            & (pd.isna(row.segment) or named[row.segment_of] == row.segment)
            for row in rates.itertuples()
        ]
    )


def crossed(seed, rare=0.03, **columns):
    draws = np.random.default_rng(seed)
    table = pd.MultiIndex.from_product(columns.values(), names=list(columns)).to_frame(index=False)
    few, many = draws.integers(0, 5, len(table)), draws.integers(11, 90, len(table))
    return table.assign(n=np.where(draws.random(len(table)) < rare, few, many))


@settings(max_examples=10)
@given(st.integers(0, 10_000), st.booleans())
def test_segments_cannot_be_subtracted_from_the_whole_or_from_each_other(seed, dated):
    table = crossed(seed, 0.05, g=list("abc"), h=list("xyz"), job=list("1234"), p=[0, 1])
    table = table[table["n"] > 0].drop(
        table.index[table["job"].eq("4") & table["g"].eq("c")], errors="ignore"
    )
    table["day"] = np.random.default_rng(seed).choice(["2025-01-09", "2025-02-09"], len(table))
    table.iloc[0, -2:] = 3, None
    keys = {"groups": "g,h", "decision": "p", "count": "n", "by": "job", "time": "day" if dated else None}
    audit = audit_lib.check(table, hide_counts_under=11, **keys)
    assert audit.verdict == audit_lib.check(table, **keys).verdict
    rates = audit.rates
    shown, who = rates["value"].notna().to_numpy(), members(rates, table)
    assert rates.loc[~shown, ["people", "numerator", "denominator", "support"]].isna().all(axis=None)
    totals = audit.segments.dropna(subset="people").query("segment_of == 'job'")
    jobs = [table["job"] == job for job in totals["segment"]]
    undated = [table["day"].isna()] * dated
    found = solvable(
        np.r_[shown, [True] * len(jobs), [False] * dated].astype(bool),
        np.vstack([who, *jobs, *undated]) * 1.0,
    )
    assert not found[: len(rates)][~shown].any() and not (dated and found[-1])
    for side in (0, 1):
        assert not np.isin(who[shown] @ (table["n"] * (table["p"] == side)), range(1, 11)).any()
    hidden = rates[~shown].fillna({"segment": ""})[["attribute", "group", "segment"]]
    assert audit.impact.fillna({"segment": ""}).merge(hidden)["ratio"].isna().all()


def test_one_small_segment_leaves_the_whole_and_most_segments_shown():
    table = crossed(0, 0, g=list("ab"), job=[f"job {at}" for at in range(300)], p=[0, 1])
    table.loc[0, "n"] = 4
    rates = audit_lib.check(table, groups="g", decision="p", count="n", by="job", hide_counts_under=11).rates
    hidden = rates[rates["value"].isna()]
    assert len(hidden) == 4 and hidden["segment"].nunique() == 2 and hidden["segment"].notna().all()


def hidden_groups(table, **keys):
    rates = audit_lib.check(table, groups="g", hide_counts_under=11, **keys).rates
    gone = rates["value"].isna().groupby(rates["group"])
    assert (gone.all() == gone.any()).all()
    return "".join(gone.all().index[gone.all()])


def test_the_few_in_a_middle_tier_are_hidden():
    people = {"a": (50, 3, 50), "b": (60, 40, 60), "c": (200, 200, 205)}
    rows = [(g, tier, n) for g in people for tier, n in zip(("low", "mid", "top"), people[g], strict=True)]
    table = pd.DataFrame(rows, columns=["g", "p", "n"])
    assert hidden_groups(table, decision="p", tiers="low,mid,top", count="n") == "ab"
    table.loc[1, "n"] = 52
    assert hidden_groups(table, decision="p", multiclass=True, count="n") == ""


def test_the_few_who_left_between_stages_are_hidden():
    paths = [(0, None), (1, None), (1, 0), (1, 1)]
    people = {"a": (50, 2, 40, 40), "b": (90, 30, 40, 40), "c": (300, 0, 200, 200)}
    rows = [(g, *path, n) for g in people for path, n in zip(paths, people[g], strict=True)]
    table = pd.DataFrame(rows, columns=["g", "screen", "offer", "n"])
    assert hidden_groups(table, stages="screen,offer", count="n") == "ab"


def test_a_heavy_weight_does_not_make_three_people_many():
    rows = [
        ("a", 1, 3, 40),
        ("a", 0, 97, 1),
        ("b", 1, 60, 1),
        ("b", 0, 60, 2),
        ("c", 1, 99, 1),
        ("c", 0, 99, 1),
    ]
    table = pd.DataFrame(rows, columns=["g", "p", "n", "w"])
    assert hidden_groups(table.loc[table.index.repeat(table["n"])], decision="p", weight="w") == "ab"


def test_a_mean_is_hidden_for_few_people_and_not_for_a_small_total():
    table = pd.DataFrame({"g": list("a" * 4 + "b" * 40 + "c" * 90), "price": np.linspace(0, 0.1, 134)})
    assert hidden_groups(table, amount="price") == "ab"
    assert hidden_groups(table[4:], amount="price") == ""


def test_an_estimated_group_of_a_few_people_is_hidden():
    group = np.repeat([0, 1, 2], [6, 200, 400])
    table = pd.DataFrame(np.eye(3)[group], columns=list("abc")).assign(p=np.arange(606) % 2)
    assert hidden_groups(table, decision="p", probabilities={"g": {name: name for name in "abc"}}) == "ab"


def test_a_small_cell_of_label_against_class_takes_its_groups_table():
    table = crossed(0, 0, g=list("abc"), y=list("uvw"), p=list("uvw"))
    table.loc[1, "n"] = 2
    audit = audit_lib.check(table, groups="g", multiclass=True, hide_counts_under=11, **KEYS)
    gone = audit.classes["people"].isna().groupby(audit.classes["group"]).sum()
    assert gone["a"] == 9 and sorted(gone) == [0, 9, 9]


def test_a_users_table_by_segment_loses_the_rates_that_ours_hide(tmp_path):
    table = crossed(0, 0, g=list("ab"), job=list("xyz"), p=[0, 1])
    table.loc[0, "n"] = 4
    run = decided(tmp_path, table, groups="g", decision="p", count="n", by="job", hide_counts_under=11)
    audit = measure_gaps(run)
    run.save(own=table.groupby(["g", "job"])[["p"]].mean())
    shared = pd.read_csv(run.folder / "metrics/own.csv", index_col=["g", "job"])
    assert set(shared.index[shared["p"].isna()]) == set(
        audit.rates[audit.rates["value"].isna()].set_index(["group", "segment"]).index
    )


@pytest.mark.parametrize(
    ("header", "is_size"),
    [
        ("people", True),
        ("n", True),
        (("pay", "count"), True),
        ("household_size", False),
        ("loan_count", False),
    ],
)
def test_only_a_column_that_is_named_as_a_size_hides_a_users_row(tmp_path, header, is_size):
    run = decided(tmp_path, crossed(0, 0, g=list("ab"), p=[0, 1]), groups="g", decision="p", count="n")
    measure_gaps(run)
    mean = ("pay", "mean") if isinstance(header, tuple) else "pay"
    run.save(own=pd.DataFrame({mean: [10.5, 20.5], header: [3, 40]}, pd.Index(["x", "y"], name="site")))
    assert pd.read_csv(run.folder / "metrics/own.csv").iloc[:, 1].isna().tolist() == [is_size, False]


def test_a_change_over_a_hidden_period_keeps_its_date_and_loses_its_figures():
    table = crossed(0, 0, g=list("ab"), day=[f"2025-0{month}-15" for month in range(1, 7)], p=[0, 1])
    table["n"] = np.where((table["g"] == "b") & (table["day"] > "2025-04") & (table["p"] == 1), 100, 900)
    table.loc[23, "n"] = 5
    audit = audit_lib.check(table, groups="g", decision="p", count="n", time="day", hide_counts_under=11)
    change = one(audit.changes, metric="selection_rate")
    assert (change.segment, change.significant) == ("2025-04", True)
    assert change[["before", "after", "change", "low", "high"]].isna().all()
    with pytest.raises(AssertionError) as failure:
        audit.assert_passes()
    assert "nan" not in str(failure.value)


def test_two_hidden_people_are_not_left_as_the_only_way_to_make_up_a_total():
    """The totals leave 2 for x+c and y+d together, although no one total does."""
    cells = {"fa": 400, "fb": 400, "fc": 30, "fd": 30, "ma": 400, "mb": 400, "mc": 32, "md": 32}
    cells |= {"xa": 4, "xb": 4, "ya": 40, "yb": 40, "xc": 1, "yd": 1}
    rows = [(*key, p, (n + p) // 2) for key, n in cells.items() for p in (0, 1)]
    table = pd.DataFrame(rows, columns=["s", "r", "p", "n"]).query("n > 0")
    audit = audit_lib.check(table, groups="s,r", decision="p", count="n", hide_counts_under=11)
    shown = audit.confusion.dropna(subset="people")["group"]
    known = np.array([[set(group) - {"+"} <= set(key) for key in cells] for group in ["", *shown]], float)
    for key in ("xc", "yd"):
        most = linprog(
            [-float(key == one) for one in cells],
            A_eq=known,
            b_eq=known @ [*cells.values()],
            bounds=(1, None),
        )
        assert -most.fun > 1.5


def test_weights_do_not_make_a_small_cell_of_label_against_class_look_large():
    table = crossed(0, 0, g=list("abc"), y=list("uvw"), p=list("uvw")).assign(w=50.0)
    table.loc[1, "n"] = 2
    audit = audit_lib.check(table, groups="g", multiclass=True, weight="w", hide_counts_under=11, **KEYS)
    assert audit.classes.query("group == 'a'")["people"].isna().all()
