"""Parts become the sums behind each metric, and sums become one long table."""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.counts import UNSPECIFIED
from audit_lib.measure.groups import Partition
from audit_lib.measure.intervals import share
from audit_lib.metrics import METRICS

Columns = dict[str, np.ndarray]
# From each unit's cell and what it adds to a numerator and a denominator: each cell's effective size and
# number of clusters.
Sizer = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

# Which part of the audit a row is of. Both are missing for everyone, without tiers or classes.
WHERE = ["segment", "level"]
SIDES = ("group", "reference")
WHO = ["attribute", "group", "first_attribute", "second_attribute", "first_group", "second_group"]


def decision_parts(decision: np.ndarray, truth: np.ndarray | None) -> Columns:
    """Whether each row is in each part that the metrics name. A missing truth is in no box."""
    selected = decision == 1
    parts = {"people": np.ones(len(decision), dtype=bool), "selected": selected}
    if truth is not None:
        yes, no = truth == 1, truth == 0
        parts |= {"tp": selected & yes, "fp": selected & no, "fn": ~selected & yes, "tn": ~selected & no}
    return parts


def measurable(parts: Mapping[str, Any]) -> list[str]:
    return [name for name, metric in METRICS.items() if {*metric.numerator, *metric.denominator} <= {*parts}]


def sides(metric: str, parts: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """What each entry of `parts` adds to a metric's numerator, and to its denominator."""
    above, below = (
        np.sum([parts[name] for name in side], axis=0)
        for side in (METRICS[metric].numerator, METRICS[metric].denominator)
    )
    return above, below


def tally(cell: np.ndarray, cells: int, parts: Columns, sizer: Sizer | None = None) -> dict[str, Columns]:
    """For each metric that the parts allow, a few columns with an entry a cell.

    `support` is what `min_count` applies to, and `effective` the denominator that intervals and tests use.
    Both are the denominator itself unless a `sizer` allows for clusters.
    """
    totals = {name: np.bincount(cell, part, cells).astype(np.int64) for name, part in parts.items()}
    measured = {}
    for metric in measurable(parts):
        hits, total = sides(metric, totals)
        effective, support = sizer(cell, *sides(metric, parts)) if sizer and len(cell) else (total, total)
        if len(set(below := METRICS[metric].denominator)) < len(below):
            alone, people = _counted_twice(metric, totals)
            effective, support = alone * np.minimum(share(effective, total), 1), np.minimum(support, people)
        measured[metric] = {
            "numerator": hits,
            "denominator": total,
            "support": support,
            "effective": np.nan_to_num(effective.astype(float)),
        }
    return measured


def _counted_twice(metric: str, totals: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Where some parts count double, as in F1: the size that gives the ratio's variance, and the people."""
    hits, total = sides(metric, totals)
    above, below = (
        sum(side.count(name) ** 2 * totals[name] for name in set(side))
        for side in (METRICS[metric].numerator, METRICS[metric].denominator)
    )
    value, people = (
        share(hits, total),
        np.sum([totals[name] for name in set(METRICS[metric].denominator)], axis=0),
    )
    size = share(hits * (total - hits).astype(float), (1 - value) ** 2 * above + value**2 * (below - above))
    return np.where(size > 0, size, people), people


def long_form(who: Mapping[str, Any], measured: Mapping[str, Columns]) -> Columns:
    """A row for each cell and metric. `who` has an entry a cell, or one value for all, in each column."""
    cells = len(next(iter(measured.values()))["numerator"])
    columns = {
        name: np.broadcast_to(np.asarray(values, dtype=_kind(values)), cells).repeat(len(measured))
        for name, values in who.items()
    }
    columns["metric"] = np.tile(np.array(list(measured), dtype=object), cells)
    for name in dict.fromkeys(name for figures in measured.values() for name in figures):
        by_metric = [figures.get(name, np.full(cells, np.nan)) for figures in measured.values()]
        columns[name] = np.column_stack(by_metric).ravel()
    return columns


def _kind(values: Any) -> Any:
    return values.dtype if isinstance(values, (np.ndarray, np.generic)) else object


def coded(*columns: Any) -> np.ndarray:
    """A whole number for each distinct combination of the columns' values, in order of first appearance."""
    codes = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        own, values = pd.factorize(np.asarray(column) if isinstance(column, list | range) else column)
        codes = pd.factorize(codes * (len(values) + 1) + own)[0]
    return codes


def first_row(family: np.ndarray, among: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """For each row, the row of its `family` that sorts first by the keys `among` those marked, or else -1."""
    rows = np.flatnonzero(among)
    rows = rows[np.lexsort([key[rows] for key in reversed(keys)])] if keys else rows
    families, first = np.unique(family[rows], return_index=True)
    found = np.full(family.max(initial=0) + 1, -1)
    found[families] = rows[first]
    return found[family]


def family_total(family: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the sum of the values over its family."""
    return np.bincount(family, values)[family]


def for_each(names: Any, function: Callable[[str], Any], kind: type = bool) -> np.ndarray:
    """The function of each row's name, such as its metric. It is called once for each distinct name."""
    codes, distinct = pd.factorize(names)
    return np.array([function(name) for name in distinct], dtype=kind)[codes]


def labels_of(column: pd.Series) -> np.ndarray:
    """A column of text as an array in which equal values are one object, and a missing one is None."""
    codes, distinct = pd.factorize(column)
    return np.array([*distinct, None], dtype=object)[codes]


def tuples(table: pd.DataFrame, *only: str) -> list[Any]:
    """What `itertuples` gives, several times faster on columns of text, and faster still for `only` some."""
    names = only or [str(name) for name in table if str(name).isidentifier() and str(name)[0] != "_"]
    chosen = table if len(names) == table.shape[1] and not only else table[list(names)]
    columns = chosen.to_numpy(dtype=object).T.tolist()
    return list(map(_row_type(("Index", *names))._make, zip(table.index, *columns, strict=True)))


@cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names, rename=True)


def parts_of(row: Any) -> list[tuple[str, str]]:
    """The attribute and group of each of a row's one or two parts."""
    parts = [(row.first_attribute, row.first_group), (row.second_attribute, row.second_group)]
    return [part for part in parts if isinstance(part[0], str)]


def where_of(row: Any) -> tuple[str, str]:
    """A row's segment and level, each empty where it has none."""
    segment, level = getattr(row, "segment", None), getattr(row, "level", None)
    return segment if isinstance(segment, str) else "", level if isinstance(level, str) else ""


def filled(table: pd.DataFrame, *names: str) -> list[str]:
    """Those of the columns in which the table has any value."""
    return [name for name in names if name in table and table[name].notna().any()]


def undivided(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that are about everyone, and no one segment."""
    return table[table["segment"].isna()] if filled(table, "segment") else table


def stacked(blocks: Sequence[Columns]) -> Columns:
    """A column that a block lacks is missing there."""
    return {
        name: np.concatenate([block.get(name, np.full(len(block["metric"]), np.nan)) for block in blocks])
        for name in dict.fromkeys(name for block in blocks for name in block)
    }


def named_cells(part: Partition, non_answers: Set[str] = frozenset({UNSPECIFIED})) -> dict[str, Any]:
    """The `WHO` columns of a partition's groups, and whether a part of each was not disclosed."""
    first, second = (*part.of, None)[:2]
    return {
        "attribute": part.attribute,
        "group": part.names,
        "first_attribute": first,
        "second_attribute": second,
        "first_group": [parts[0] for parts in part.parts],
        "second_group": [parts[1] for parts in part.parts] if second else None,
        "unspecified": np.array([not non_answers.isdisjoint(parts) for parts in part.parts], dtype=bool),
    }
