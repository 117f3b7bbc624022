"""Whether each comparison is statistically significant, corrected for all that the audit judges."""

import math

import numpy as np
import pandas as pd

from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.intervals import (
    ALPHA,
    ONE_SIDED_95,
    POWER,
    TWO_SIDED_95,
    exact_p,
    growth_to_settle,
    holm_weights,
    normal_quantile,
    pooled_z,
    share,
    two_rates_p,
    two_sided,
    weighted_holm,
)
from audit_lib.measure.means import two_means
from audit_lib.measure.rules import OVER_THE_LIMIT, exceeds_limit
from audit_lib.measure.sums import Columns, coded
from audit_lib.metrics import SPAN_METRICS
from audit_lib.params.decisions import CheckParams

# With `time`: the part of the error allowed that goes to the tests of whether a gap has moved.
CHANGES_SHARE = 0.4
# With `twins`: the part of what is left that goes to the tests within sets.
PAIRS_SHARE = 0.5


def evidence(pairs: Columns, aside: np.ndarray, params: CheckParams) -> Columns:
    """`p_value`, `p_adjusted`, `significant`, and the `records_to_settle` a comparison that is still open.

    Those set `aside` are corrected among themselves, so that they cost the judged ones no power.
    """
    possible = np.isin(pairs["status"], ("pass", *OVER_THE_LIMIT)) | (
        pairs["small"] & ~np.isnan(pairs["limit"])
    )
    possible &= pairs["group"] != pairs["reference"]
    # A small group is no reference, so it is a discovery only where it is the worse off.
    discovery = pairs["past_limit"] & (pairs["worse"] | ~pairs["only_group_small"])
    reported = ~pairs["small"] | discovery
    figures = _corrected(pairs, possible & ~aside, reported, params)
    if aside.any():
        figures = np.where(aside, _corrected(pairs, possible & aside, reported, params), figures)
    p_value, p_adjusted, to_confirm = np.where(reported, figures, np.nan)
    return {
        "p_value": p_value,
        "p_adjusted": p_adjusted,
        "significant": p_adjusted <= ALPHA,
        "records_to_settle": np.where(
            np.isin(pairs["status"], OVER_THE_LIMIT), to_confirm, _records_to_pass(pairs)
        ),
    }


def small_groups_behind(pairs: Columns, aside: np.ndarray) -> np.ndarray:
    """Where a group under `min_count` is significantly worse off, and its estimate exceeds the limit.

    That only stops a pass, so these tests are corrected among themselves, and cost the others no power.
    """
    tested = pairs["tested_alone"] & pairs["single"] & pd.isna(pairs["segment_of"]) & ~aside
    behind = exceeds_limit(pairs) & (pairs["worse"] | ~pairs["only_group_small"])
    tested &= ~np.isnan(pairs["limit"])
    question, _, _, p_values = _tests(pairs, tested, behind)
    significant = np.zeros(len(tested), dtype=bool)
    significant[tested] = (weighted_holm(p_values) <= ALPHA)[question]
    return behind & significant


def _tests(pairs: Columns, tested: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each tested row's question, and each question's first row, statistic and p-value.

    A gap, a ratio and a range between the same two rates are one question, tested once. One with no `wanted`
    row gets a p-value of 1. No gap is significant while an interval includes parity.
    """
    rows = np.flatnonzero(tested)
    question = coded(pairs["question"][rows])
    first = rows[np.unique(question, return_index=True)[1]]
    z, p_values = np.zeros(len(first)), np.ones(len(first))
    for at in np.unique(question[wanted[rows]]).tolist():
        z[at], p_values[at] = _statistic(pairs, first[at])
    ratio_includes = np.isin(pairs["kind"], RATIOS) & (pairs["low"] <= 1) & (pairs["high"] >= 1)
    includes = (pairs["difference_low"][first] <= 0) & (pairs["difference_high"][first] >= 0)
    includes[question[ratio_includes[rows]]] = True
    return question, first, z, np.where(includes, np.maximum(p_values, math.nextafter(ALPHA, 1)), p_values)


def _corrected(pairs: Columns, tested: np.ndarray, reported: np.ndarray, params: CheckParams) -> np.ndarray:
    """Rows of p-values, adjusted ones, and records that would confirm. Every test takes its weight."""
    question, first, z, p_values = _tests(pairs, tested, reported)
    weights = _weights(pairs, first, params)
    adjusted = weighted_holm(p_values, weights)
    growth = np.full(len(first), np.nan)
    is_open = (adjusted > ALPHA) & (z != 0)
    growth[is_open] = list(map(growth_to_settle, z[is_open], weights[is_open]))
    people = pairs["group_people"][first] + pairs["reference_people"][first]
    figures = np.full((3, len(tested)), np.nan)
    figures[:, tested] = np.array([p_values, adjusted, np.ceil(np.maximum(people * (growth - 1), 1))])[
        :, question
    ]
    return figures


def _weights(pairs: Columns, rows: np.ndarray, params: CheckParams) -> np.ndarray:
    """The whole, each `by` column, the stages and the periods get equal parts of an attribute's error.

    A growing file is audited again and again. So period i always gets 1 / (i (i + 1)) of the periods' part,
    however many follow; the rest is looked at anew each time, and pays for that as the periods add up.
    """
    periods = sorted(set(pairs["segment"][pairs["segment_of"] == params.time])) if params.time else []
    of, segment = pairs["segment_of"][rows], pairs["segment"][rows]
    period = np.zeros(len(rows))
    if periods:
        period = np.where(of == params.time, pd.Index(periods).get_indexer(segment) + 1, 0)
    divisions = np.select(
        [np.isin(of, params.stages), np.isin(of, list(params.crossings))], [-1, -2], coded(of)
    )
    families = coded(
        np.where(period, "", segment), *(pairs[name][rows] for name in ("truth", "level", "metric"))
    )
    looks = np.where(period, share(1 - CHANGES_SHARE, period * (period + 1)), look_share(len(periods)))
    weights = holm_weights(pairs["single"][rows], pairs["attribute"][rows], divisions, families)
    return weights * pairs["share"][rows] * looks * (1 - PAIRS_SHARE if params.twins else 1)


def look_share(periods: int) -> float:
    """The part of the error rate for one run on a growing file, after the tests of whether a gap has moved.

    Successive runs share most of their rows, so these need not add to 1 for their errors to.
    """
    return (1 - CHANGES_SHARE) / (2 * periods) if periods else 1


def _records_to_pass(pairs: Columns) -> np.ndarray:
    """Further records of both groups for an 80% chance of a bound inside the limit, if the gap is as seen."""
    ratio = np.isin(pairs["kind"], RATIOS)
    size = pairs["scale"] == "size"
    with np.errstate(all="ignore"):
        sizes = np.array([pairs["value"], pairs["bound"], pairs["limit"]])
        logs = np.log(sizes) * np.where(pairs["kind"] == "impact", -1, 1)
        value, bound, limit = np.select([ratio, size], [logs, np.abs(logs)], np.abs(sizes))
        growth = ((1 + normal_quantile(POWER) / ONE_SIDED_95) * (bound - value) / (limit - value)) ** 2
        records = np.ceil((pairs["group_people"] + pairs["reference_people"]) * (growth - 1))
    is_open = (pairs["status"] == "pass") & (bound > limit) & ~np.isin(pairs["metric"], list(SPAN_METRICS))
    return np.where(is_open & np.isfinite(records), records, np.nan)


def _statistic(pairs: Columns, row: int) -> tuple[float, float]:
    if pairs["scale"][row] != "share":
        return two_means(pairs, row)
    if pairs["metric"][row] == "auc":
        difference = pairs["value"][row]
        half = difference - pairs["low"][row] if difference > 0 else pairs["high"][row] - difference
        z = TWO_SIDED_95 * difference / max(half, 1e-12)
        return z, two_sided(z)
    n1, n2 = pairs["group_effective"][row], pairs["reference_effective"][row]
    counts = (pairs["group_value"][row] * n1, n1, pairs["reference_value"][row] * n2, n2)
    return pooled_z(*counts), (exact_p if pairs["tested_alone"][row] else two_rates_p)(*counts)
