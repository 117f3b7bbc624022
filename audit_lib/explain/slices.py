"""Harm that a group's totals hide: uneven missing values, and the most harmed slice.

A slice is two or three conditions, at least one on a protected attribute. It is compared with everyone
else of a disclosed group who meets its conditions on features, because a low credit score alone is a reason
and not a bias.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations, pairwise, product, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from audit_lib.data.counts import NOT_RECORDED
from audit_lib.data.sample import Rows
from audit_lib.explain.estimates import CrossFit, rate_gap
from audit_lib.explain.learners import is_category
from audit_lib.explain.sample import Sample, corrected, largest_first, most_significant_first, subset
from audit_lib.measure.intervals import ALPHA, share
from audit_lib.measure.stratified import FEW_COMPARED
from audit_lib.model.model import unprotected
from audit_lib.params.schema import Params

_MOST_LEVELS, _MOST_FEATURES, _CANDIDATES = 20, 15, 3


def uneven_blanks(sample: Sample) -> pd.DataFrame:
    """Compare the groups' shares of missing values in each feature and other field.

    Where no field has any, the first field's rows are kept to show that the check ran.

    Parameters
    ----------
    sample : Sample
        What `draw_sample` gave.

    Returns
    -------
    DataFrame
        One row a group and field, most uneven first, turned so that `group` has more missing values.

    Examples
    --------
    >>> run.save(missingness=wb.uneven_blanks(sample))
    """
    params, records = sample.params, []
    fields = dict.fromkeys([*sample.features, *unprotected(params.other_fields, params)])
    missing = sample.rows.fields[list(fields)].isna()
    for attribute, feature in product(
        params.groups, list(missing.columns[missing.any()]) or missing.columns[:1]
    ):
        values = missing[feature].to_numpy()
        for pair in sample.pairs_of(attribute, sample.rows):
            rate, other_rate = (values[side].mean() for side in pair.sides(sample.rows))
            turned = pair.worse_first(rate - other_rate, better=-1)
            own, other = (values[side] for side in turned.sides(sample.rows))
            record = turned._asdict() | {"feature": feature, "is_input": feature in sample.inputs}
            for prefix, side in (("", own), ("reference_", other)):
                counts = {
                    "blanks": side.sum(),
                    "filled": (~side).sum(),
                    "rows": len(side),
                    "share": side.mean(),
                }
                record |= {prefix + name: float(count) for name, count in counts.items()}
            records.append(record | rate_gap(own, other))
    if not records:
        return sample.shareable("missingness")
    table = pd.DataFrame(records)
    table["p_adjusted"] = corrected(table["p_value"])
    table["found"] = (table["p_adjusted"] <= ALPHA) & (table["gap"] >= params.limits.pattern)
    return sample.shareable("missingness", most_significant_first(table))


class _Column:
    """The commonest `levels` as codes. Other rows have the next code. Only `disclosed` rows are used."""

    def __init__(self, name: str, values: pd.Series, disclosed: np.ndarray | None = None) -> None:
        self.name, self.protected = name, disclosed is not None
        self.disclosed = np.ones(len(values), dtype=bool) if disclosed is None else disclosed
        commonest = largest_first(values[self.disclosed]).index[:_MOST_LEVELS]
        self.levels = list(map(str, commonest))
        self.codes = commonest.get_indexer(pd.Index(values)) % (len(commonest) + 1)


class _Slice(NamedTuple):
    """Each condition is a column and the code of one level. `z` is the evidence in the searched half."""

    z: float
    conditions: list[tuple[_Column, int]]

    def named(self, *, protected: bool) -> tuple[tuple[str, str], ...]:
        return tuple((one.name, one.levels[at]) for one, at in self.conditions if one.protected == protected)

    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the slice, and the others that meet its conditions on features."""
        alike = np.all(
            [one.disclosed if one.protected else one.codes == at for one, at in self.conditions], axis=0
        )
        inside = np.all([one.codes == at for one, at in self.conditions], axis=0)
        return inside, alike & ~inside


def hidden_slices(sample: Sample) -> pd.DataFrame:
    """Search half of the rows for a slice that is treated worse, and test it on the other half.

    Where wrong treatment is judged and can be measured, only those who deserved better are counted.

    Parameters
    ----------
    sample : Sample
        What `draw_sample` gave.

    Returns
    -------
    DataFrame
        Up to three slices, with their rates of the unfavourable decision in the second half.

    Examples
    --------
    >>> run.save(slices=wb.hidden_slices(sample))
    """
    params, rows = sample.params, sample.audited
    metrics = (*(params.measured.opportunity if sample.truth else ()), "selection_rate")
    metric = next(filter(params.metrics.__contains__, metrics), None)
    if not (metric and params.measured.binary and sample.recorded):
        return sample.shareable("slices")
    truth, population = None if metric == "selection_rate" else sample.truth, len(rows)
    if truth:
        population, rows = (
            (rows.fact(truth) != NOT_RECORDED).sum(),
            subset(rows, sample.favourable(rows.fact(truth))),
        )
    if len(rows) < 4 * params.min_count:
        return sample.shareable("slices")
    harmed = ~sample.favourable(rows.fact("decision"))
    searched = np.random.default_rng(params.seed).permutation(len(rows)) % 2 == 0
    if not (slices := _search(sample, rows, harmed, searched)):
        return sample.shareable("slices")
    table = pd.DataFrame([_confirmed(one, harmed, ~searched) for one in slices]).assign(truth=truth)
    table["p_adjusted"], limit = corrected(table["p_value"]), params.target(metric)
    table["insufficient"] = table[["rows", "other_rows"]].min(axis=1) < params.min_count
    table["found"] = ~table["insufficient"] & (table["p_adjusted"] <= ALPHA) & (table["gap"] > limit)
    table["population_share"] = 2 * table["rows"] / population
    table["accounted_for"] = [
        bool(found and params.controls and _most_at_equal_controls(one, rows, harmed, params) < limit)
        for found, one in zip(table["found"], slices, strict=True)
    ]
    return sample.shareable("slices", table)


def _search(sample: Sample, rows: Rows, harmed: np.ndarray, searched: np.ndarray) -> list[_Slice]:
    """The slices with the most evidence of harm, each about different groups."""
    params = sample.params
    worst = partial(_worst_cell, harmed=harmed, rows=searched, fewest=params.min_count)
    attributes = [
        _Column(name, pd.Series(rows.group(name)), rows.counts.answered(rows.group(name)))
        for name in sample.recorded
    ]
    features = [
        _Column(name, _banded(rows.fields[name], searched)) for name in unprotected(list(rows.fields), params)
    ]
    features.sort(key=lambda feature: -max(worst([attribute, feature]).z for attribute in attributes))
    found = [
        worst(columns)
        for size in (2, 3)
        for columns in combinations(attributes + features[:_MOST_FEATURES], size)
        # A pair of attributes is left to the tables by group, which judge it on all the rows.
        if columns[0].protected and not (size == 2 and columns[1].protected and params.intersectional)
    ]
    best: dict[tuple, _Slice] = {}
    for one in sorted((one for one in found if one.z > 0), key=lambda one: -one.z):
        best.setdefault(one.named(protected=True), one)
    return list(best.values())[:_CANDIDATES]


def _banded(values: pd.Series, searched: np.ndarray) -> pd.Series:
    """Values as text. A number falls into thirds, with edges rounded so that none is one person's value."""
    if not is_category(values) and values.nunique() > 3 and values[searched].notna().any():
        edges = sorted({float(f"{edge:.3g}") for edge in values[searched].quantile([1 / 3, 2 / 3])})
        shown = [f"{edge:,.10g}" for edge in edges]
        middle = [f"over {low} and at most {high}" for low, high in pairwise(shown)]
        names = np.array([f"at most {shown[0]}", *middle, f"over {shown[-1]}"], dtype=object)
        values = pd.Series(names[np.searchsorted(edges, values.fillna(0))]).where(values.notna())
    elif not is_category(values):
        values = values.map("{:g}".format, na_action="ignore")
    return values.astype(object).fillna("missing")


def _worst_cell(columns: Sequence[_Column], harmed: np.ndarray, rows: np.ndarray, fewest: int) -> _Slice:
    """The combination of levels whose rate of harm is furthest above that of others with its features."""
    rows = np.all([rows, *(column.disclosed for column in columns)], axis=0)
    shape = [len(column.levels) + 1 for column in columns]
    cell = np.ravel_multi_index([column.codes[rows] for column in columns], shape)
    hits, total = (np.bincount(cell, one, math.prod(shape)).reshape(shape) for one in (harmed[rows], None))
    axes = tuple(axis for axis, column in enumerate(columns) if column.protected)
    all_hits, all_total = hits.sum(axis=axes, keepdims=True), total.sum(axis=axes, keepdims=True)
    pooled, rest = share(all_hits, all_total), all_total - total
    error = np.sqrt(pooled * (1 - pooled) * (share(1, total) + share(1, rest)))
    z = np.nan_to_num(share(share(hits, total) - share(all_hits - hits, rest), error))
    z = np.where((total >= fewest) & (rest >= fewest), z, 0)[(slice(-1),) * len(shape)]
    if not z.size:
        return _Slice(0, [])
    return _Slice(z.max(), list(zip(columns, map(int, np.unravel_index(z.argmax(), z.shape)), strict=True)))


def _confirmed(found: _Slice, harmed: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    groups, features = found.named(protected=True), found.named(protected=False)
    own, other = (harmed[side & rows] for side in found.sides())
    counts = {
        "harmed": own.sum(),
        "spared": (~own).sum(),
        "rows": len(own),
        "rate": share(own.sum(), len(own)),
    }
    counts |= {
        "other_harmed": other.sum(),
        "other_rows": len(other),
        "other_rate": share(other.sum(), len(other)),
    }
    record = rate_gap(own, other) | {name: float(count) for name, count in counts.items()}
    for order, (attribute, group) in zip_longest(
        ("first", "second", "third"), groups, fillvalue=(None, None)
    ):
        record |= {f"{order}_attribute": attribute, f"{order}_group": group}
    return record | {
        "slice": " and ".join(map(" is ".join, groups + features)),
        "other_slice": " and ".join(map(" is ".join, features)),
        "attribute": "+".join(name for name, _ in groups),
        "group": "+".join(level for _, level in groups),
        "p_value": record["p_value"] if record["gap"] > 0 else 1.0,
    }


def _most_at_equal_controls(found: _Slice, rows: Rows, harmed: np.ndarray, params: Params) -> float:
    """The upper end of the slice's gap at equal `controls`, or infinity where few have a counterpart."""
    inside, others = found.sides()
    held = rows.fields.loc[inside | others, unprotected(params.controls, params)]
    fit = CrossFit(held, inside[inside | others], min_count=params.min_count, seed=params.seed)
    gap = fit.difference(harmed[inside | others].astype(int))
    return gap.high if gap and fit.overlap >= FEW_COMPARED else np.inf
