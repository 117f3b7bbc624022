"""The size of each comparison, the rule applied to it, and what to read beside an impact ratio."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.intervals import (
    ONE_SIDED_95,
    TWO_SIDED_95,
    combined,
    fisher_exact,
    koopman,
    newcombe,
    share,
)
from audit_lib.measure.means import amount_sizes, excess, on_scale, strictest_limits
from audit_lib.measure.sums import SIDES, Columns, coded, for_each
from audit_lib.metrics import METRICS
from audit_lib.params.decisions import CheckParams

OVER_THE_LIMIT = ("fail", "warning", "critical")
_SURE_ERRORS = 3
# A share or a ratio this near its limit is on it.
_ROUNDING = 1e-15


def differences(pairs: Columns) -> Columns:
    """The group's rate minus the reference's with its interval, which is Newcombe's for two proportions."""
    own, other = pairs["group_value"], pairs["reference_value"]
    ends = combined(
        own,
        (pairs["group_low"], pairs["group_high"]),
        other,
        (pairs["reference_low"], pairs["reference_high"]),
    )
    k1, n1, k2, n2 = (pairs[f"{side}_{name}"] for side in SIDES for name in ("numerator", "denominator"))
    difference = share(k1 * n2 - k2 * n1, n1 * n2)
    if "group_sd" in pairs:
        # Equal means differ in their last bits, which would be endless against a spread of 0.
        apart = np.where(np.isclose(own, other, rtol=1e-12, atol=0), 0, own - other)
        difference = np.where(pairs["scale"] == "share", difference, apart)
    low, high = np.where(pairs["group"] == pairs["reference"], difference, ends)
    return {"difference": difference, "difference_low": low, "difference_high": high}


def sizes(pairs: Columns, params: CheckParams) -> Columns:
    """`value` with its interval; `bound`, the worst by one-sided 95% limits; and who is `worse` off."""
    ratio, auc = np.isin(pairs["kind"], RATIOS), pairs["metric"] == "auc"
    k1, n1, k2, n2 = _counts(pairs, params)
    size1, size2 = pairs["group_effective"], pairs["reference_effective"]
    hits1, hits2 = (
        np.nan_to_num(share(k, n)).clip(0, 1) * size for k, n, size in ((k1, n1, size1), (k2, n2, size2))
    )
    difference = pairs["difference"]
    with np.errstate(divide="ignore", invalid="ignore"):
        value = np.where(ratio, k1 * n2 / (k2 * n1), difference)
    ends = np.array([pairs["difference_low"], pairs["difference_high"]])
    bounds = np.where(
        auc,
        difference + (ends - difference) * ONE_SIDED_95 / TWO_SIDED_95,
        newcombe(hits1, size1, hits2, size2, ONE_SIDED_95),
    )
    itself = (pairs["group"] == pairs["reference"]) & ~np.isnan(value)
    if ratio.any():
        levels = np.array([[TWO_SIDED_95], [ONE_SIDED_95]])
        limits = np.array(koopman(hits1[ratio], size1[ratio], hits2[ratio], size2[ratio], levels))
        ends[:, ratio], bounds[:, ratio] = limits[:, 0], limits[:, 1]
    ends[:, itself] = bounds[:, itself] = 1.0
    least, most = bounds
    figures = np.array(
        [value, *ends, np.select([pairs["kind"] == "impact", ratio], [least, most], np.maximum(-least, most))]
    )
    if "group_sd" in pairs:
        figures = np.where(pairs["scale"] == "share", figures, amount_sizes(pairs))
    worse = np.where(for_each(pairs["metric"], params.lower_is_worse), difference < 0, difference > 0)
    return dict(zip(("value", "low", "high", "bound"), figures, strict=True)) | {"worse": worse}


def statuses(pairs: Columns, judged: np.ndarray, params: CheckParams) -> Columns:
    """`status` sets each estimate against its `limit`. A value exactly on a limit passes.

    It is `pass` or `fail`, or `insufficient` where a group is under `min_count`. An impact ratio is a
    `warning` or `critical` in place of `fail`. It is empty for a metric that is not judged. A mean's `limit`
    is in standard deviations, and `stated_limit` and `limit_unit` give it as the params do.
    """
    kind, scale, value = pairs["kind"], pairs["scale"], pairs["value"]
    limit = np.full(len(judged), np.nan)
    rule = coded(kind, pairs["metric"], scale)
    for row in np.unique(rule, return_index=True)[1]:
        limit[judged & (rule == rule[row])] = _limit(kind[row], pairs["metric"][row], scale[row], params)
    as_stated = {}
    if "group_sd" in pairs:
        is_mean = judged & (scale == "amount")
        in_deviations, stated, unit = strictest_limits(pairs, is_mean, params)
        limit, as_stated = (
            np.where(is_mean, in_deviations, limit),
            {"stated_limit": stated, "limit_unit": unit},
        )
    impact, size = kind == "impact", np.where(np.isin(kind, RATIOS), value, excess(value, scale))
    rules = {
        None: ~judged,
        "insufficient": ~pairs["sufficient"] | np.isnan(value),
        "critical": impact & (value < params.limits.impact_critical - _ROUNDING),
        "warning": impact & (value < limit - _ROUNDING),
        "fail": ~impact & (size > limit + np.where(scale == "share", _ROUNDING, 1e-12)),
    }
    return {"limit": limit, "status": first_rule(rules, "pass"), **as_stated}


def first_rule(rules: Mapping[Any, np.ndarray], otherwise: str | None = None) -> np.ndarray:
    """For each row, the name of the first rule that holds."""
    at = np.select(list(rules.values()), list(range(len(rules))), len(rules))
    return np.array([*rules, otherwise], dtype=object)[at]


def exceeds_limit(pairs: Columns) -> np.ndarray:
    """Whether the estimate is beyond its limit, however few people it rests on."""
    return past_limit(pairs | {"low": pairs["value"], "high": pairs["value"]})


def second_estimate(pairs: Columns, params: CheckParams) -> tuple[np.ndarray, np.ndarray]:
    """For estimated groups: where the weighted estimate stops a pass, and where it stops a failure.

    The two estimates agree within half of the limit. A pass needs that, and both inside the limit. A failure
    needs both beyond it, and where they disagree, the weighted one beyond it by three standard errors.
    """
    root = for_each(pairs["metric"], lambda name: METRICS[name].root)
    flip = counts_the_rest(pairs["kind"], pairs["metric"], params)
    ratio = np.isin(pairs["kind"], RATIOS) | (pairs["scale"] == "size")
    with np.errstate(all="ignore"):
        own, other = (
            np.select([root, flip], [np.sqrt(value), 1 - value], value)
            for value in (pairs["group_weighted"], pairs["reference_weighted"])
        )
        gap = (
            np.where(pairs["scale"] == "amount", on_scale(pairs, own - other), own - other)
            if "group_sd" in pairs
            else own - other
        )
        weighted = np.where(ratio, np.log(own / other), gap)
        judged, limit = (np.where(ratio, np.log(pairs[name]), pairs[name]) for name in ("value", "limit"))
        limit = np.abs(limit)
        apart = np.abs(weighted - judged) > limit / 2
        # Weighting shrinks a gap and its error alike, so the two estimates are equally many errors from none.
        errors = (
            2
            * TWO_SIDED_95
            * np.abs(pairs["difference"])
            / (pairs["difference_high"] - pairs["difference_low"])
        )
        margin = np.nan_to_num(_SURE_ERRORS * np.abs(weighted) / errors) * apart
        return (np.abs(weighted) > limit) | apart, weighted * np.sign(judged) - margin <= limit


def past_limit(pairs: Columns) -> np.ndarray:
    """Whether the whole 95% interval exceeds the limit. `significant` is only a test against no gap."""
    low, high, limit = pairs["low"], pairs["high"], pairs["limit"]
    return np.select(
        [pairs["kind"] == "impact", np.isin(pairs["kind"], RATIOS), pairs["scale"] == "size"],
        [high < limit, low > limit, (low > limit) | (high < share(1, limit))],
        (low > limit) | (high < -limit),
    )


def _limit(kind: str, metric: str, scale: str, params: CheckParams) -> float:
    """Lowest against highest follows the metric's target, unless the user has set its parity limit."""
    limits = params.limits
    if kind in RATIOS:
        return {"impact": limits.impact_warning, "harm": limits.harm_ratio, "rare": limits.rare_harm_ratio}[
            kind
        ]
    parity = limits.parity(metric) if kind == "range" else None
    return params.target(metric, scale) if parity is None else parity


@cache
def exact(limit: float) -> Fraction:
    """A limit as its author wrote it: 0.1 is one tenth, not the nearest float."""
    return Fraction(str(float(limit)))


def exact_rates(k1: float, n1: float, k2: float, n2: float) -> tuple[Fraction, Fraction]:
    """Weighted counts need not be whole, and AUC counts a tied pair as a half."""
    (a, b), (c, d), (e, f), (g, h) = (float(count).as_integer_ratio() for count in (k1, n1, k2, n2))
    return Fraction(a * d, b * c), Fraction(e * h, f * g)


def counts_the_rest(kinds: np.ndarray, metrics: Iterable[str], params: CheckParams) -> np.ndarray:
    """Where a ratio is of one minus the rate: an impact ratio counts the favourable, and the others harms."""
    lower = for_each(pd.Series(metrics), params.lower_is_worse)
    return np.isin(kinds, RATIOS) & ((kinds == "impact") != lower)


def _counts(pairs: Columns, params: CheckParams) -> tuple[np.ndarray, ...]:
    flip = counts_the_rest(pairs["kind"], pairs["metric"], params)
    counts = []
    for side in SIDES:
        hits, total = pairs[f"{side}_numerator"], pairs[f"{side}_denominator"]
        counts += [np.where(flip, total - hits, hits), total]
    return tuple(counts)


SCREEN_COLUMNS = ("shortfall", "shortfall_to_pass", "exact_p", "one_selection")
# The exact test visits every possible table. With this many, the score test in `p_value` is as good.
_MOST_TABLES = 20_000


def screen(pairs: Columns, params: CheckParams) -> Columns:
    """Four columns say how much an impact ratio rests on a few decisions.

    | Column | Holds |
    |---|---|
    | `shortfall` | How many more of the group would get the favourable decision at the reference's rate |
    | `shortfall_to_pass` | The fewest more that would bring the ratio to its limit |
    | `exact_p` | The p-value of Fisher's exact test, not corrected for the number of comparisons |
    | `one_selection` | What happens if one favourable decision goes to the other group |

    A ratio under the limit then `reverses` (the group comes out ahead), `passes` or `holds`. One that passes
    then `breaches` the limit or `holds`.
    """
    rows = np.flatnonzero(
        (pairs["kind"] == "impact") & (pairs["role"] == "listed") & (pairs["group"] != pairs["reference"])
    )
    (hits, total), (best, best_total) = (_favourable(pairs, side, rows, params) for side in SIDES)
    limit, expected = params.limits.impact_warning, best * total / best_total

    def under_limit(rate: np.ndarray, other: np.ndarray) -> np.ndarray:
        return rate < limit * other - _ROUNDING

    # The second-highest rate becomes the reference if the highest slips.
    family = coded(*(pairs[name][rows] for name in ("attribute", "segment", "level")))
    runner_up = np.zeros(len(rows))
    np.maximum.at(runner_up, family, hits / total * (pairs["sufficient"] & ~pairs["unspecified"])[rows])
    passes = ~under_limit(hits / total, best / best_total)
    gained, lost = (hits + 1) / total, (best - 1) / best_total
    slips = under_limit(np.maximum(hits - 1, 0) / total, np.minimum((best + 1) / best_total, 1))
    one_selection = {
        None: best == 0,
        "breaches": passes & slips,
        "reverses": ~passes & (gained > lost),
        "passes": ~passes & ~under_limit(gained, np.maximum(lost, runner_up[family])),
    }
    figures = (
        np.maximum(expected - hits, 0),
        np.maximum(np.ceil((limit * expected).round(9)) - hits, 0),
        np.array([_exact_p(pairs, row) for row in rows.tolist()]),
        first_rule(one_selection, "holds"),
    )
    columns = {}
    for name, values in zip(SCREEN_COLUMNS, figures, strict=True):
        columns[name] = np.full(len(pairs["kind"]), None, dtype=values.dtype)
        columns[name][rows] = values
    return columns


def _favourable(pairs: Columns, side: str, rows: np.ndarray, params: CheckParams) -> tuple[np.ndarray, ...]:
    """Whole numbers of favourable decisions, and of people."""
    hits, total = (
        pairs[f"{side}_{name}"][rows].astype(float).round() for name in ("numerator", "denominator")
    )
    return params.measured.favourable_rate(hits, np.maximum(total, 1)), np.maximum(total, 1)


def _exact_p(pairs: Columns, row: int) -> float:
    """On the effective counts, so that one person's many rows are not taken for many people."""
    table = []
    for side in ("group", "reference"):
        size, rate = round(pairs[f"{side}_effective"][row]), pairs[f"{side}_value"][row]
        table += [round(rate * size), size - round(rate * size)]
    a, b, c, d = table
    return fisher_exact(a, b, c, d) if min(a, d) + min(b, c) <= _MOST_TABLES else math.nan
