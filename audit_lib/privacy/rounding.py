"""The default protection: no result is shared for fewer than five people.

Such a group's figures are hidden, and its size stays. Where they would follow by subtraction, the groups
beside it are rounded, so that no large group's result is lost. Verdicts rest on the exact figures.
"""

from typing import Any

import numpy as np
import pandas as pd

from audit_lib.measure.rules import differences, screen, sizes
from audit_lib.params.decisions import FEWEST_SHARED, CheckParams
from audit_lib.privacy.marks import CELL, GROUP_METRICS, SIZES
from audit_lib.text import last_word

# The last words of columns that say which row it is.
_KEYS = ("limit", "rank", "threshold", "band", "score", "draws")
_FIGURES = (
    *("numerator", "denominator", "people", "value", "low", "high", "sd", "effective", "represented"),
    *("support", "hits", "skew", "df", "variance", "weighted", "least_squares"),
)
# A count of fewer people than this is hidden, because rounding would leave nothing of it.
FEWEST_ROUNDED = 2 * FEWEST_SHARED


def mark_small_groups(sums: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """The sums with the marks `hidden` and `rounded`, if any result is about too few people."""
    if "rounded" in sums or not params.fewest_shared or "segment_of" not in sums:
        return sums
    few = sums["support"].between(1, params.fewest_shared - 1)
    whole = few & sums["metric"].isin(GROUP_METRICS)
    alone = few & ((sums["scale"] != "share") | sums["metric"].isin(params.own_metrics))
    if not (whole | alone).any():
        return sums
    cell = sums[CELL].fillna("").groupby(CELL, sort=False).ngroup().to_numpy()
    cells = sums.drop_duplicates(CELL).reset_index(drop=True).assign(small=np.bincount(cell, whole) > 0)
    # Another attribute gives the total over everyone, and so does a fixed number of places.
    fixed = params.top_k or params.top_share or params.measured.ranked or params.stages
    beside = _neighbours(cells, totalled=bool(fixed) or len(params.groups) > 1)
    # A whole group that is small is inside some group of every other attribute, and at every stage. An exact
    # count of those would narrow a rounded one to a few values.
    place = cells["segment"].fillna("").mask(cells["segment_of"].isin(params.stages), "")
    lone = cells["small"] & cells["second_group"].isna() & cells["segment"].isna()
    if not params.measured.continuous and (fixed or len(params.groups) > 1):
        beside |= place.isin(place[lone]) & ~cells["small"]
    hidden = (cells["small"] | (beside & (cells["people"] < FEWEST_ROUNDED))).to_numpy()[cell] | alone
    hidden |= beside.to_numpy()[cell] & sums["support"].between(1, FEWEST_ROUNDED - 1)
    return sums.assign(hidden=hidden, rounded=beside.to_numpy()[cell] & ~hidden)


def _neighbours(cells: pd.DataFrame, *, totalled: bool) -> pd.Series:
    """The cells from which a small one could be subtracted.

    Each division of an attribute is a grid, of segments by groups or of one attribute by another, whose lines
    and columns add up to other tables. A line with a small cell is rounded, and so is the line of the largest
    other cell in that column. A lone attribute's lines have no shared total, so each cell is its own line.
    """
    segment, crossed = cells["segment"].fillna(""), cells["segment"].isna() & cells["second_group"].notna()
    line = segment.mask(crossed, cells["first_group"]) if totalled else pd.Series(cells.index)
    grid = cells.assign(line=line, column=cells["group"].mask(crossed, cells["second_group"]))
    beside = pd.Series(False, cells.index)
    for _, own in grid.groupby([cells["segment_of"].fillna(""), "attribute"], sort=False):
        small, others = own[own["small"]], own[~own["small"]]
        covered = others["column"][others["line"].isin(small["line"])]
        exposed = others[others["column"].isin(small["column"]) & ~others["column"].isin(covered)]
        largest = exposed.sort_values("people", kind="stable").drop_duplicates("column", keep="last")
        beside[others.index] = others["line"].isin([*small["line"], *largest["line"]])
    return beside


def _multiple(values: Any, step: Any) -> Any:
    return np.round(np.round(values / step) * step, 12)


def _step(least: Any) -> Any:
    """The smallest of 1, 2, 5, 10 and so on, in any decade, that is at least this."""
    least = np.maximum(np.nan_to_num(least), 1e-12)
    decade = 10 ** np.floor(np.log10(least))
    return decade * np.select([least <= decade, least <= 2 * decade, least <= 5 * decade], [1, 2, 5], 10)


def _digits(values: Any, digits: int = 2) -> Any:
    return np.array([float(f"{value:.{digits}g}") for value in values])


def _rounded_side(table: pd.DataFrame, rows: np.ndarray, side: str = "") -> pd.DataFrame:
    """Counts go to a multiple of five, and a mean to a step that leaves its total unsure by a deviation."""
    old = {name: table[side + name].to_numpy(float)[rows] for name in _FIGURES if side + name in table}
    hits, total, people = old["numerator"], old["denominator"], old["people"]
    sd = _digits(old.get("sd", np.full(len(hits), np.nan)))
    counted = np.isnan(sd) & (table["metric"] != "auc").to_numpy()[rows]
    with np.errstate(all="ignore"):
        value = old.get("value", hits / total)
        size = np.where(counted, np.minimum(_multiple(total, FEWEST_SHARED), people), _digits(total))
        size = np.where((total == people) | ~np.isnan(sd), total, size)
        step = np.where(np.isnan(sd), 0.01, _step(2 * np.fmax(sd, _digits(np.abs(value), 1) / 10) / total))
        hits = np.minimum(_multiple(hits, FEWEST_SHARED), size)
        rounded = np.where(counted, hits / size, _multiple(value, step))
        new = {
            "numerator": np.where(counted, hits, rounded * size),
            "denominator": size,
            "value": rounded,
            "sd": sd,
        }
        for end in {"low", "high"} & set(old):
            limit = rounded + _digits(old[end] - value)
            new[end] = np.where(np.isnan(sd), limit.clip(0, 1), limit)
        for name in set(old) - set(new) - {"people"}:
            new[name] = np.where(old[name] == total, size, _digits(old[name]))
    table = table.copy()
    for name in set(old) & set(new):
        table[side + name] = table[side + name].astype(float)
        table.loc[rows, side + name] = new[name]
    return table


def rounded_rates(rates: pd.DataFrame) -> pd.DataFrame:
    """Sums or rates with their `rounded` rows rounded."""
    if not {"rounded", "numerator", "denominator", "people", "metric"} <= set(rates):
        return rates
    return _rounded_side(rates, rows) if (rows := rates["rounded"].eq(True).to_numpy()).any() else rates


def rounded_comparisons(
    table: pd.DataFrame, sides: dict[str, np.ndarray], params: CheckParams
) -> pd.DataFrame:
    """The sizes worked out again from rounded rates. `sides` marks them, for `group` and for `reference`."""
    if not (rows := sides["group"] | sides["reference"]).any():
        return table
    for side, own in sides.items():
        table = _rounded_side(table, own, f"{side}_")
    pairs = {str(name): column.to_numpy()[rows] for name, column in table.items()}
    pairs |= (figures := differences(pairs))
    figures |= sizes(pairs, params)
    del figures["worse"]
    figures |= screen(pairs | {"sufficient": pairs["status"] != "insufficient"}, params)
    figures |= {name: _digits(pairs[name], 1) for name in ("p_value", "p_adjusted", "records_to_settle")}
    figures |= {
        name: _digits(pairs[name]) for name in pairs if name.startswith("raw") and name != "raw_scope"
    }
    if "limit_unit" in pairs:
        figures["limit"] = np.where(pairs["scale"] == "amount", _digits(pairs["limit"]), pairs["limit"])
    for name, values in figures.items():
        table.loc[rows, name] = values
    return table


def rounded_rows(table: pd.DataFrame, people: np.ndarray) -> pd.DataFrame:
    """Any other table, with a row's figures rounded where `people` gives the size of its rounded group."""
    rows, table = ~np.isnan(people), table.copy()
    for at, (name, column) in enumerate(table.items() if rows.any() else ()):
        if column.dtype.kind in "iuf" and last_word(name) not in (*SIZES, *_KEYS):
            values = column.to_numpy(float, na_value=np.nan)
            is_share = (np.abs(values) <= 1).all(where=~np.isnan(values))
            step = _step((FEWEST_SHARED if is_share else np.abs(values) / 2) / people)
            rounded = _multiple(values, step if column.dtype.kind == "f" else np.maximum(step, FEWEST_SHARED))
            table.isetitem(at, column.mask(rows, rounded))
    return table
