"""A row is marked `hidden` or `rounded`, and keeps its figures until it is shown or saved.

So statuses and verdicts are reached on the full figures, and they stay.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from audit_lib.measure.sums import coded, filled
from audit_lib.tables import column_names

CELL = ["segment_of", "segment", "attribute", "group"]
# The names of columns that say how many people a row is about: ours, and those of pandas' aggregations.
SIZES = ("people", "count", "size", "n", "rows")
# The metrics whose denominator is the whole group.
GROUP_METRICS = ("selection_rate", "mean", "median", "exposure")
_SAFE = "columns that are safe to share"


def is_small(counts: np.ndarray, limit: int) -> np.ndarray:
    return (counts > 0) & (counts < limit)


def declared(table: pd.DataFrame) -> pd.DataFrame:
    """One of our tables, which has hidden what it must. A table that gains a column is no longer that."""
    table = table.copy(deep=False)
    table.attrs[_SAFE] = column_names(table)
    return table


def is_declared(table: pd.DataFrame) -> bool:
    return "hidden" in table or set(table.columns) <= set(table.attrs.get(_SAFE, "").splitlines())


def marks_of(table: pd.DataFrame, mark: str = "hidden") -> np.ndarray:
    return table[mark].eq(True).to_numpy(copy=True) if mark in table else np.zeros(len(table), dtype=bool)


def text_of(table: pd.DataFrame, key: str) -> np.ndarray:
    """A key's values, which are empty where the table lacks them."""
    return table[key].to_numpy(dtype=object, na_value="") if key in table else np.full(len(table), "", object)


def hidden_rates(rates: pd.DataFrame) -> pd.DataFrame:
    """The keys of the rates that are marked, for `marked`."""
    return _keys_of(rates, marks_of(rates))


def rounded_groups(rates: pd.DataFrame) -> pd.DataFrame:
    """The keys and sizes of the groups that are rounded."""
    keys = _keys_of(rates, marks_of(rates, "rounded")).drop(columns=["truth", "metric"]).drop_duplicates()
    return keys.assign(people=rates["people"][keys.index])


def _keys_of(rates: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    divided = ["segment_of", "segment"] if filled(rates, "segment_of") else []
    return rates.loc[rows, ["truth", "attribute", "group", "metric", *divided]].drop_duplicates()


def marked(
    table: pd.DataFrame, hidden: pd.DataFrame, sides: Sequence[str] = ("group", "reference")
) -> pd.DataFrame:
    """Mark the rows in which a group on either side is among `hidden`, by whichever keys both tables have.

    A table that names no segments is about everyone.
    """
    keys = [key for key in ("truth", "attribute", "metric") if key in table and key in hidden]
    keys += ["segment"] if "segment" in hidden else []
    rows = marks_of(table)
    for side in filter(table.columns.__contains__, sides):
        columns = zip((*keys, side), (*keys, "group"), strict=True)
        codes = coded(*(np.concatenate([text_of(table, own), text_of(hidden, key)]) for own, key in columns))
        rows |= np.isin(codes[: len(table)], codes[len(table) :])
    return table.assign(hidden=rows)
