"""What must never change a number."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import audit_lib

KEYS = {"groups": ["a", "b"], "label": "y", "decision": "p", "min_count": 5}
TABLES = ("rates", "gaps", "impact", "parity", "data_gaps")


@st.composite
def people(draw):
    draws, rows = np.random.default_rng(draw(st.integers(0, 10_000))), draw(st.integers(8, 300))
    return pd.DataFrame(
        {
            "a": draws.choice(["x", "y", "NA"], rows, p=draws.dirichlet([2, 2, 2])),
            "b": draws.choice(["u", "v", ""], rows),
            "y": draws.choice([0, 1, np.nan], rows, p=[0.5, 0.45, 0.05]),
            "p": draws.binomial(1, draws.random(), rows),
        }
    )


def assert_same(first, second):
    for name in TABLES:
        pd.testing.assert_frame_equal(first[name], second[name])


@settings(max_examples=8)
@given(people())
def test_row_order(frame):
    assert_same(audit_lib.check(frame, **KEYS), audit_lib.check(frame.sample(frac=1, random_state=0), **KEYS))


@settings(max_examples=8)
@given(people())
def test_counts_in_place_of_rows(frame):
    counted = frame.value_counts(dropna=False).reset_index(name="n")
    assert_same(audit_lib.check(frame, **KEYS), audit_lib.check(counted, count="n", **KEYS))


@settings(max_examples=3)
@given(frame=people())
def test_file_format(frame, tmp_path):
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_csv(tmp_path / "t.tsv.gz", index=False, sep="\t")
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    expected = audit_lib.check(frame, **KEYS)
    for source in (*tmp_path.iterdir(), pl.from_pandas(frame)):
        assert_same(expected, audit_lib.check(source, **KEYS))


@settings(max_examples=8)
@given(people())
def test_renamed_groups(frame):
    original = audit_lib.check(frame, **KEYS)
    renamed = audit_lib.check(frame.replace({"x": "zebra", "y": "ant", "u": "w"}), **KEYS)
    for name in TABLES:
        first, second = (
            audit[name].select_dtypes(["number", "bool"]).astype(float).round(9)
            for audit in (original, renamed)
        )
        np.testing.assert_allclose(*(table.sort_values(list(table)) for table in (first, second)))
    assert original.verdict == renamed.verdict


@settings(max_examples=8)
@given(people())
def test_cells_add_up_to_their_attribute(frame):
    confusion, boxes = (
        audit_lib.check(frame, **KEYS).confusion,
        ["people", "selected", "tp", "fp", "fn", "tn"],
    )
    cells = confusion[confusion["attribute"] == "a+b"]
    for attribute, part in (("a", "first_group"), ("b", "second_group")):
        whole = confusion[confusion["attribute"] == attribute].set_index("group")[boxes]
        assert (
            cells.groupby(part)[boxes].sum().loc[whole.index].to_numpy().tolist() == whole.to_numpy().tolist()
        )
        assert whole["people"].sum() == len(frame)


@settings(max_examples=8)
@given(people())
def test_swapping_the_positive_class_swaps_the_rates(frame):
    plain, swapped = (
        audit_lib.check(frame, **KEYS, **keys).rates.pivot(
            index=["attribute", "group"], columns="metric", values="value"
        )
        for keys in ({}, {"label_positive": 0, "decision_positive": 0})
    )
    for before, after in (("tpr", "tnr"), ("fpr", "fnr"), ("ppv", "npv"), ("accuracy", "accuracy")):
        np.testing.assert_allclose(plain[before], swapped[after])
    assert swapped["selection_rate"].to_numpy() == pytest.approx(1 - plain["selection_rate"].to_numpy())
