"""Blank, zero and impossible weights and amounts, wherever they are and however they are stored."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit_lib import InputError, check
from tests.support import one

KEYS = {"groups": "g", "amount": "x", "actual": "y", "weight": "w"}
TYPES = [pa.float64(), pa.float32(), pa.string()]


def people(rows, draws):
    numbers = {name: draws.integers(1, 50, rows) / 2 for name in "xyw"}
    return pd.DataFrame({"g": np.resize(["a", "b"], rows), **numbers})


def stored(frame, kind):
    """NaN stays NaN, where pandas would hand it over as null."""
    return pa.table({"g": frame["g"]} | {name: pa.array(frame[name].to_numpy()).cast(kind) for name in "xyw"})


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.sampled_from(TYPES), st.sampled_from([np.nan, 999.0]))
def test_means_and_exclusions_are_those_of_plain_arithmetic(seed, kind, blank):
    draws = np.random.default_rng(seed)
    frame = people(200, draws)
    for name, odd in (("x", blank), ("y", blank), ("w", 0), ("x", 0), ("y", -3)):
        frame.loc[draws.random(200) < 0.15, name] = odd
    audit = check(stored(frame, kind), missing=["999"] if blank == 999 else [], **KEYS)
    kept = frame.replace(999, np.nan).dropna(subset="x").query("w > 0")
    assert audit.rows == len(kept)
    for group, rows in kept.groupby("g"):
        known = rows.dropna(subset="y")
        mean, error = (one(audit.rates, group=group, metric=name).value for name in ("mean", "mae"))
        assert mean == pytest.approx(np.average(rows["x"], weights=rows["w"]))
        assert error == pytest.approx(np.average((known["x"] - known["y"]).abs(), weights=known["w"]))


@pytest.mark.parametrize(
    ("column", "value", "parameter"),
    [
        *(("w", value, "weight") for value in (np.nan, -0.5, np.inf)),
        *(("x", value, "amount") for value in (np.inf, -np.inf, 1e31)),
        ("y", -np.inf, "actual"),
    ],
)
def test_one_bad_number_after_the_first_rows_is_refused_unless_filtered_out(
    tmp_path, column, value, parameter
):
    frame, path = people(6000, np.random.default_rng(0)).assign(keep="yes"), tmp_path / "people.parquet"
    frame.loc[5999, [column, "keep"]] = value, "no"
    frame.to_parquet(path)
    with pytest.raises(InputError, match=f"{parameter}: column '{column}'"):
        check(path, **KEYS)
    assert check(path, filter="keep == yes", **KEYS).rows == 5999
