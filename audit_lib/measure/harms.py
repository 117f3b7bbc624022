"""Comparisons turned so that `group` is the worse off, and which of them matters most."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import RATIOS, of_kind
from audit_lib.measure.intervals import smoothed_rate
from audit_lib.measure.sums import parts_of, tuples, where_of
from audit_lib.measure.views import past_by
from audit_lib.metrics import DECISION_METRICS, DEFAULT_TARGET
from audit_lib.params.decisions import CheckParams

# An attribute and one of its groups.
Who = tuple[str, str]
_SURE_Z, _NOISE_Z, _SLIGHT, _MOST_LEFT = 3.0, 2.5, 0.05, 1 / 3


class _Gap(NamedTuple):
    size: float
    variance: float


def confining_cells(failures: pd.DataFrame, rates: pd.DataFrame) -> dict[Who, Who]:
    """For a single attribute's failing group, the failing cell without which it has no gap to speak of.

    `failures` have the worse off as `group`.
    """
    harmed = set(zip(failures["attribute"], failures["group"], strict=True))
    pairs = set(failures["attribute"][~failures["single"]])
    if not pairs:
        return {}
    rates = rates[rates["metric"].isin(failures["metric"])]
    by_parts: dict[tuple, Any] = {
        (rate.truth, rate.metric, frozenset(parts_of(rate))): rate for rate in tuples(rates)
    }
    cells = {
        (rate.attribute, rate.group): set(parts_of(rate))
        for rate in by_parts.values()
        if rate.attribute in pairs
    }
    found = {}
    singles = failures[failures["single"] & (failures["status"] != "insufficient")]
    for who, rows in singles.groupby(["attribute", "group"], sort=False):
        for cell, parts in cells.items():
            if cell in harmed and who in parts:
                (other,) = parts - {who}
                splits = [_split(row, other, by_parts) for row in tuples(rows)]
                if _is_confined(splits):
                    found[who] = cell
    return found


def _split(row: Any, level: Who, by_parts: dict[tuple, Any]) -> tuple[_Gap, _Gap]:
    """The row's gap among those in `level` of another attribute, and among everyone else."""
    inside, outside = [], []
    for name in (row.group, row.reference):
        whole = by_parts[row.truth, row.metric, frozenset({(row.attribute, name)})]
        cell = by_parts.get((row.truth, row.metric, frozenset({(row.attribute, name), level})))
        if cell is None or row.metric == "auc" or not cell.denominator < whole.denominator:
            return _Gap(math.nan, math.nan), _Gap(math.nan, math.nan)
        rest = whole.denominator - cell.denominator
        inside.append((cell.value, cell.effective))
        outside.append(
            ((whole.numerator - cell.numerator) / rest, whole.effective * rest / whole.denominator)
        )
    sign = 1 if row.group_value > row.reference_value else -1
    return _gap(inside, sign), _gap(outside, sign)


def _gap(sides: list[tuple[float, float]], sign: int) -> _Gap:
    return _Gap(sign * (sides[0][0] - sides[1][0]), sum(smoothed_rate(*side)[1] for side in sides))


def _is_confined(splits: list[tuple[_Gap, _Gap]]) -> bool:
    """Outside the cell each gap is slight or could be chance, and one is surely far larger inside it."""
    quiet = all(
        rest.size <= max(_NOISE_Z * math.sqrt(rest.variance), min(_SLIGHT, _MOST_LEFT * cell.size))
        for cell, rest in splits
    )
    return quiet and any(
        rest.size <= _MOST_LEFT * cell.size
        and cell.size - rest.size > _SURE_Z * math.sqrt(cell.variance + rest.variance)
        for cell, rest in splits
    )


def worse_first(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Put the worse off first, and add `gap`, the difference's size, with `gap_low` and `gap_high`.

    A comparison of means has its `value` turned to match.
    """
    rows = comparisons[comparisons["group"] != comparisons["reference"]].copy()
    swap = ~rows["worse"] & ~rows["kind"].isin(RATIOS) & ~rows["unspecified"]
    for own in ["group", *(name for name in rows if name.startswith("group_"))] if swap.any() else ():
        other = own.replace("group", "reference", 1)
        rows[own], rows[other] = rows[own].mask(swap, rows[other]), rows[other].mask(swap, rows[own])
    if (swap & (rows["scale"] != "share")).any():
        value, low, high = (rows[name].copy() for name in ("value", "low", "high"))
        for name, other in (("value", value), ("low", high), ("high", low)):
            turned = np.where(rows["scale"] == "size", 1 / other, -other)
            rows[name] = rows[name].mask(swap & (rows["scale"] != "share"), turned)
    below, ends = rows["difference"] < 0, (rows["difference_low"], rows["difference_high"])
    return rows.assign(
        gap=rows["difference"].abs(),
        gap_low=ends[0].mask(below, -ends[1]),
        gap_high=ends[1].mask(below, -ends[0]),
    )


def failing_parts(audit: Audit) -> list[tuple[str | None, str | None]]:
    """The segment and level of each part that fails, for `Audit.within`: the whole's, then worst first."""
    rows = audit.comparisons[audit.comparisons["standing"] == "breach"]
    rows = rows.assign(divided=rows["segment"].notna(), pair=~rows["single"], within=-past_by(rows))
    ordered = map(where_of, tuples(rows.sort_values(["divided", "pair", "within"], kind="stable")))
    return [(segment or None, level or None) for segment, level in dict.fromkeys(ordered)]


def ranked_failures(audit: Audit, params: CheckParams) -> pd.DataFrame:
    """Significant failures outside any segment or level, each attribute's headline first.

    The most harmed group leads: one with a critical ratio, then one wrongly treated or less often selected,
    then the one furthest behind, whatever its size. Within it, a comparison with the reference comes first,
    and wrong treatment before selection. Where one intersection holds all of a group's gap, that intersection
    leads in its place, and `reported_under` names its attribute.
    """
    audit = audit.within()
    rows = worse_first(audit.comparisons[audit.comparisons["standing"] == "breach"])
    if rows.empty:
        return rows
    # Being refused what one did not deserve is the lesser harm, however large the gap.
    given = rows["metric"].isin(["selection_rate", "mean", "exposure"])
    serious = given | rows["metric"].isin([*params.measured.opportunity, "mean_error"])
    far = rows["gap"].where(rows["scale"] == "share", np.minimum(past_by(rows) + 1, 1e6) * DEFAULT_TARGET)
    by_group = [rows["attribute"], rows["group"]]
    lesser = ~serious.groupby(by_group).transform("any")
    behind = far.where(serious | lesser).fillna(-1).groupby(by_group).transform("max")
    # Small groups that are behind together are reported together, and each alone after that.
    pooled = rows["role"] == "pooled"
    in_pool = (rows["status"] == "insufficient") & pooled.groupby(rows["attribute"]).transform("any")
    behind = behind.mask(pooled, behind.where(in_pool).groupby(rows["attribute"]).transform("max"))
    references = rows["attribute"].map(audit.references)
    cells = confining_cells(rows[rows["scale"] == "share"], audit.all_rates)
    who = list(zip(rows["attribute"], rows["group"], strict=True))
    rows["critical"] = (rows["status"] == "critical") | rows["past_critical"]
    rows["reported_under"] = [cells.get(one, one)[0] for one in who]
    confining = np.array([one in cells.values() for one in who])
    rows["leads"] = confining | (rows["single"] & (rows["reported_under"] == rows["attribute"]))
    order = pd.DataFrame(
        {
            "follows": ~rows["leads"],
            "mild": ~rows["critical"].groupby(by_group).transform("any"),
            "lesser": lesser,
            "nearer": -behind,
            "alone": ~pooled,
            "attribute": rows["attribute"],
            "group": rows["group"],
            "hidden": rows["gap"].isna(),
            "elsewhere": (rows["reference"] != references) & (rows["group"] != references),
            "metric": np.select(
                [rows["metric"].isin(params.measured.opportunity), rows["metric"] == "selection_rate", given],
                [0, 1, 2],
                3,
            ),
            "label": rows["truth"] == "label",
            "ratio": rows["kind"].isin(RATIOS),
            "chance": rows["p_value"],
        }
    )
    return rows.loc[order.sort_values(list(order), kind="stable").index].reset_index(drop=True)


def sufficient_failures(audit: Audit, params: CheckParams) -> pd.DataFrame:
    """The `ranked_failures` in a yes-or-no decision, between groups that are large enough to resample or
    repair.
    """
    rows = ranked_failures(audit, params)
    return rows[(rows["status"] != "insufficient") & rows["metric"].isin(DECISION_METRICS)]


def headline_gap(audit: Audit, params: CheckParams) -> pd.DataFrame:
    """One row: the leading failure, or else the single attribute's gap that is furthest from chance."""
    failures = sufficient_failures(audit, params)
    gaps = of_kind(audit.within().comparisons, "gap")
    gaps = gaps[gaps["metric"].isin(DECISION_METRICS)]
    gaps = gaps[gaps["single"] & ~gaps["unspecified"] & gaps["status"].isin(["pass", "fail"])]
    rows = (
        failures if len(failures) else worse_first(gaps).sort_values(["p_adjusted", "p_value"], kind="stable")
    )
    return rows[rows["gap"].notna() & (rows["metric"] != "auc")].head(1)


def leading_level(audit: Audit) -> str | None:
    """The tier or class that speaks for the whole: the one in the worst failure, or else the last."""
    failing = (level for segment, level in failing_parts(audit) if level and not segment)
    return next(failing, audit.levels[-1]) if audit.levels else None
