"""How each gap moved between two audits, and whether the move is statistically significant."""

from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.scan import count_rows
from audit_lib.findings.gate import Judged
from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.intervals import (
    ALPHA,
    TWO_SIDED_95,
    holm_weights,
    share,
    smoothed_rate,
    two_sided,
    weighted_holm,
)
from audit_lib.measure.rules import OVER_THE_LIMIT, counts_the_rest, differences, sizes, statuses
from audit_lib.measure.sums import SIDES, WHERE, Columns, stacked, tuples, undivided, where_of
from audit_lib.measure.variance import areas
from audit_lib.measure.views import with_keys
from audit_lib.metrics import METRICS, SPAN_METRICS
from audit_lib.params.decisions import CheckParams
from audit_lib.privacy.marks import marks_of
from audit_lib.run.pairing import Moments
from audit_lib.spans.report import FairnessReport
from audit_lib.store.datasets import audited_table
from audit_lib.store.folder import Run

# Most urgent first.
RESULTS = ("opened", "widened", "reversed", "closed", "narrowed", "unchanged", "insufficient", "hidden")
_FIGURES = ("numerator", "denominator", "value", "low", "high", "effective", "sd")
_HELD_EQUAL = ("controls", "by", "strata", "lists")
# What is compared over everyone, in this order.
_OVERALL = ("selection_rate", "auc", "tpr", "fpr", "ppv", "mean", "mean_error", "mae", "rmse", *SPAN_METRICS)


def changes(
    before: Judged, after: Judged, params: CheckParams, paired: Moments | None = None
) -> pd.DataFrame:
    """A row for each comparison that both audits can make, judged by `params`, most urgent first.

    `change` is after minus before for a gap, and after over before for a ratio or a `size`. Its interval is
    uncorrected; `result` is `unchanged` unless the move is significant after correcting for all rows.
    """
    rates = [_rates(audit) for audit in (before, after)]
    table = _compared(before, after, params)
    table = table[np.all([_keys(table, side).isin(own.index) for side in SIDES for own in rates], axis=0)]
    first, second = (_measured(table, own, params) for own in rates)
    if adjusted_gaps := _adjusted_in_both(before, after, params):
        table = pd.concat([table, adjusted_gaps[0]], ignore_index=True)
        first, second = stacked([first, adjusted_gaps[1]]), stacked([second, adjusted_gaps[2]])
    small, hidden = (first[name] | second[name] for name in ("insufficient", "hidden"))
    singles = rates[1]["attribute"][rates[1]["second_attribute"].isna()]
    tested, single = ~(small | hidden), table["attribute"].isin(singles).to_numpy()
    figures = {"limit": second["limit"], "before": first["value"], "after": second["value"]}
    figures |= {"after_low": second["low"], "after_high": second["high"]}
    figures |= _move(table, first, second, paired or {}, params)
    adjusted = np.full(len(table), np.nan)
    adjusted[tested] = weighted_holm(figures["p_value"][tested], holm_weights(single[tested]))
    table = table.assign(
        **{name: np.where(tested, column, np.nan) for name, column in figures.items()},
        was_past=tested & first["past"],
        is_past=tested & second["past"],
        paired=tested
        & _keys(table, "group").isin([(*key, "", "") for key in paired or ()])
        & (table["scope"] == ""),
        result=np.select([small, hidden], ["insufficient", "hidden"], "unchanged"),
        p_adjusted=adjusted,
        significant=adjusted <= ALPHA,
        single=single,
    )
    table["result"] = [_direction(row) if row.significant else row.result for row in table.itertuples()]
    table["settled"] = [_settled(row) for row in table.itertuples()]
    order = np.lexsort((~table["is_past"], ~single, table["result"].map(RESULTS.index)))
    return table.iloc[order].replace(np.inf, np.nan).reset_index(drop=True)


def _compared(before: Judged, after: Judged, params: CheckParams) -> pd.DataFrame:
    """The first audit's judged gaps and ratios, then any other pair of groups that fails in either.

    Both audits are measured on the same two groups, even where the reference has changed hands.
    """
    found: dict[tuple, tuple[str, ...]] = {}
    for audit in (before, after):
        for row in tuples(audit.comparisons):
            segment, level = where_of(row)
            if row.group == row.reference or (segment and row.metric in SPAN_METRICS):
                continue
            usual = audit is before and row.kind != "range" and row.role == "listed" and not segment
            judged = row.metric in params.judged or (row.kind in RATIOS and params.judges_screen)
            if judged and (usual or row.standing == "breach"):
                measure = (row.truth, row.attribute, row.kind if row.kind in RATIOS else "gap", row.metric)
                pair, scale = (row.group, row.reference), row.scale
                key = (measure, frozenset(pair), segment, level)
                found.setdefault(key, (*measure[:2], *pair, *measure[2:], segment, level, scale))
    columns = ["truth", "attribute", *SIDES, "kind", "metric", *WHERE, "scale"]
    return pd.DataFrame(found.values(), columns=columns).assign(scope="")


def _adjusted_in_both(
    before: Judged, after: Judged, params: CheckParams
) -> tuple[pd.DataFrame, Columns, Columns] | None:
    """The gaps with the same things held equal that both audits have, and their figures in each."""
    keys = ["truth", "attribute", "metric", "level", "scope"]
    sides = []
    for audit in (before, after):
        if not isinstance(audit, Audit) or (rows := audit.further_comparisons).empty:
            return None
        rows = undivided(rows[rows["basis"].isin(_HELD_EQUAL) & (rows["kind"] == "gap") & rows["single"]])
        sides.append(rows.assign(hidden=marks_of(rows), **rows[WHERE].astype(object).fillna("")))
    # Where the reference has changed hands, the later gap is turned round.
    names = [name for name in sides[1] if name.startswith(SIDES)]
    turned = sides[1].rename(columns={name: _other_side(name) for name in names})
    later = pd.concat([sides[1], turned]).drop_duplicates([*keys, *SIDES])
    both = sides[0][[*keys, *SIDES]].drop_duplicates().merge(later[[*keys, *SIDES]])
    if both.empty:
        return None
    found = []
    for rows in (both.merge(sides[0].drop_duplicates([*keys, *SIDES])), both.merge(later)):
        pairs = {str(name): column.to_numpy() for name, column in rows.items()}
        pairs |= {
            "insufficient": pairs["status"] == "insufficient",
            "never_negative": pairs["limit_unit"] == "%",
        }
        found.append(_judged(pairs, params))
    return rows[[*keys, *SIDES, "kind", "segment", "scale"]], found[0], found[1]


def _judged(pairs: Columns, params: CheckParams) -> Columns:
    """The pairs of rates with their sizes and limits, as an audit would judge them."""
    pairs = pairs | differences(pairs) | {"sufficient": ~pairs["insufficient"]}
    pairs |= sizes(pairs, params)
    pairs |= statuses(pairs, np.ones(len(pairs["value"]), dtype=bool), params)
    return pairs | {"past": np.isin(pairs["status"], OVER_THE_LIMIT)}


def _other_side(column: str) -> str:
    side, mark, figure = column.partition("_")
    return f"{SIDES[side == 'group']}{mark}{figure}"


def _keys(table: pd.DataFrame, side: str) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[["truth", "attribute", side, "metric", *WHERE]])


def _rates(audit: Judged) -> pd.DataFrame:
    rates = with_keys(audit.all_rates)
    rates = rates.assign(hidden=marks_of(rates), **rates[WHERE].astype(object).fillna(""))
    return rates.set_index(_keys(rates, "group"))


def _measured(table: pd.DataFrame, rates: pd.DataFrame, params: CheckParams) -> Columns:
    """The engine's sizes and limits in one audit.

    `past` holds whichever of the two groups is worse off, except that no ratio is taken over those who did
    not disclose.
    """
    past = np.zeros(len(table), dtype=bool)
    for order in (SIDES[::-1], SIDES):
        pairs = {str(name): column.to_numpy() for name, column in table.items()}
        own, other = (rates.reindex(_keys(table, side)) for side in order)
        for side, rows in zip(SIDES, (own, other), strict=True):
            pairs |= {f"{side}_{name}": rows[name].to_numpy(float) for name in _FIGURES if name in rows}
        pairs["never_negative"] = own.get("never_negative", pd.Series(False, own.index)).eq(True).to_numpy()
        for name in ("insufficient", "hidden"):
            pairs[name] = own[name].to_numpy(bool) | other[name].to_numpy(bool)
        pairs = _judged(pairs, params)
        past |= pairs["past"] & ~(other["unspecified"].to_numpy(bool) & np.isin(pairs["kind"], RATIOS))
    return pairs | {"past": past}


def _move(
    table: pd.DataFrame, first: Columns, second: Columns, paired: Moments, params: CheckParams
) -> Columns:
    """Each change with its interval and p-value. That of a ratio is taken on the logarithm."""
    ratio, of_means = table["kind"].isin(RATIOS).to_numpy(), (table["scale"] != "share").to_numpy()
    change, error, has_size = _move_in_shares(table, first, second, paired, params)
    if of_means.any():
        ratio = ratio | (table["scale"] == "size").to_numpy()
        with np.errstate(all="ignore"):
            ends = np.array([[first[name], second[name]] for name in ("value", "low", "high")])
            gap, low, high = np.where(ratio, np.log(ends), ends)
            change = np.where(of_means, gap[1] - gap[0], change)
            error = np.where(of_means, np.hypot(*(high - low)) / 2 / TWO_SIDED_95, error)
    ends = np.where(has_size, change + np.outer([0, -1, 1], TWO_SIDED_95 * error), np.nan)
    figures = dict(zip(("change", "low", "high"), np.where(ratio, np.exp(ends), ends), strict=True))
    return figures | {"p_value": np.array([two_sided(z) for z in share(change, error)])}


def _move_in_shares(
    table: pd.DataFrame, first: Columns, second: Columns, paired: Moments, params: CheckParams
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The change, its standard error by the delta method, and whether it has a size.

    A ratio with a rate of 0 has none, and is only tested, on smoothed rates.
    """

    def column(name: str) -> np.ndarray:
        """By audit, side and comparison."""
        return np.array([[pairs[f"{side}_{name}"] for side in SIDES] for pairs in (first, second)])

    value, size, ratio = column("value"), column("effective"), table["kind"].isin(RATIOS).to_numpy()
    reach = np.maximum(column("high") - value, value - column("low"))
    value = np.where(counts_the_rest(table["kind"].to_numpy(), table["metric"], params), 1 - value, value)
    smoothed, variance = smoothed_rate(value.clip(0, 1), size)
    variance = np.where(table["metric"] == "auc", (reach / TWO_SIDED_95) ** 2, variance)
    covariance = np.zeros(value.shape[1:])
    for side, name in enumerate(SIDES):
        for row, (*rate, segment, level) in enumerate(_keys(table, name)):
            if (
                not (segment or level or table["scope"].iat[row])
                and (moments := paired.get(tuple(rate))) is not None
            ):
                variance[:, side, row], covariance[side, row] = moments[:2], moments[2]
    has_size = ~ratio | value.all(axis=(0, 1))
    scale = np.where(ratio, np.where(has_size, value, smoothed), 1)
    error = np.sqrt(((variance / scale**2).sum(axis=0) - 2 * covariance / scale.prod(axis=0)).sum(axis=0))
    before, after = np.where(ratio, np.log(scale[:, 0] / scale[:, 1]), value[:, 0] - value[:, 1])
    return after - before, error, has_size


def is_ratio(row: Any) -> bool:
    return row.kind in RATIOS or row.scale == "size"


def _settled(row: Any) -> bool:
    """Whether the whole interval of the second audit is inside the limit."""
    ends = (row.limit, 1 / (row.limit or 1e-12) if is_ratio(row) else -row.limit)
    return bool(min(ends) <= row.after_low and row.after_high <= max(ends))


def _direction(row: Any) -> str:
    if row.was_past != row.is_past:
        return "opened" if row.is_past else "closed"
    with np.errstate(divide="ignore"):
        before, after = np.log([row.before, row.after]) if is_ratio(row) else (row.before, row.after)
    if row.is_past and (before < 0) != (after < 0):
        return "reversed"
    return "widened" if abs(after) > abs(before) else "narrowed"


def performance(
    before: tuple[Run, Audit | FairnessReport], after: tuple[Run, Audit | FairnessReport]
) -> pd.DataFrame:
    """A row for each truth and metric that either run has, over everyone.

    `change` is after minus before. It is missing where the runs take that truth from different columns.
    """
    table = pd.DataFrame({"before": _overall(*before), "after": _overall(*after)}).dropna(how="all")
    keys = [(truth, metric) for truth in ("label", "outcome") for metric in _OVERALL]
    table = table.reindex([key for key in keys if key in table.index])
    table["change"] = table["after"] - table["before"]
    table = table.rename_axis(["truth", "metric"]).reset_index()
    for side, (run, _) in (("before", before), ("after", after)):
        truths = {"label": run.params.label or run.params.actual, "outcome": run.params.outcome}
        uses_truth = table[side].notna() & ~table["metric"].isin(["selection_rate", "mean"])
        table[f"{side}_against"] = table["truth"].map(truths).where(uses_truth)
    alike = table["before_against"].isna() | (table["before_against"] == table["after_against"])
    return table.assign(change=table["change"].where(alike))


def _overall(run: Run, audit: Audit | FairnessReport) -> pd.Series:
    """Rates are summed over an attribute that hides no group. AUC does not add up, so it needs the rows."""
    if isinstance(audit, FairnessReport):
        return audit.totals.assign(truth="label").set_index(["truth", "metric"])["value"].astype(float)
    rates = audit.within().all_rates
    rates = rates[rates["metric"] != "auc"]
    # A root is of a mean, and the mean is what adds up. Weighted groups add up by their weight.
    total = rates["represented"].fillna(rates["denominator"])
    power = np.where([METRICS[name].root for name in rates["metric"]], 2, 1)
    rates = rates.assign(numerator=(rates["value"] ** power * total).fillna(0), denominator=total)
    keys = ["truth", "metric", "attribute"]
    sums = rates.assign(hidden=marks_of(rates)).groupby(keys)[["numerator", "denominator", "hidden"]].sum()
    sums = sums[(sums["hidden"] == 0) & (sums["denominator"] > 0)].groupby(level=keys[:2]).first()
    found = (sums["numerator"] / sums["denominator"]).astype(float)
    found **= np.where([METRICS[name].root for _, name in found.index], 0.5, 1)
    if (audit.all_rates["metric"] == "auc").any() and (run.folder / "data" / "audited.parquet").exists():
        counts = count_rows(*audited_table(run))
        facts = counts.facts.assign(n=counts.weighted)
        for truth in facts.columns.intersection(["label", "outcome"]):
            score, answer, people = (facts[name].to_numpy() for name in ("score", truth, "n"))
            found[truth, "auc"] = areas(score, answer, people.astype(np.float64)).value[0]
    return found.drop(("outcome", "selection_rate"), errors="ignore")
