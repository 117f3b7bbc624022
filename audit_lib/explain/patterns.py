"""The shape of a gap: different thresholds, worse ranking, miscalibration or different base rates."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.preprocessing import SplineTransformer

from audit_lib.data.counts import NOT_RECORDED
from audit_lib.data.sample import Rows
from audit_lib.explain.diagnosis import rows_of
from audit_lib.explain.estimates import Estimate, at_equal_attributes, mean_of, slope
from audit_lib.explain.learners import FEW_LEVELS, is_category, levels, normal_scores
from audit_lib.explain.logistic import GroupEffect, group_effects, logistic_fit
from audit_lib.explain.sample import (
    FEWEST_ROWS,
    Pair,
    Sample,
    answers,
    corrected,
    most_significant_first,
    subset,
)
from audit_lib.measure.intervals import ALPHA, TWO_SIDED_95, share, two_rates_p, two_sided
from audit_lib.measure.stratified import NEIGHBOURS, pooled_difference
from audit_lib.measure.variance import areas, robust_error
from audit_lib.model.model import unprotected

_DEMEANING_PASSES, _MANY_CELLS = 30, 30
# A cell with fewer rows than this does not hold the score equal.
_SMALL_CELL = 5 * NEIGHBOURS
# Two thresholds reproduce the decisions when they get this many right, and do about as well between them.
_REPRODUCED, _WORSE_BETWEEN = 0.95, 0.03

Record = dict[str, Any]


def gap_patterns(sample: Sample) -> pd.DataFrame:
    """Test for different thresholds, worse ranking, miscalibration and different base rates.

    Rows are turned so that `gap` is to the cost of `group`.

    | `pattern` | `gap` is |
    |---|---|
    | `threshold` | How much more often the decision is unfavourable at equal score |
    | `both_rates` | The same among those who deserved better; `other_gap`, among the rest. It is no cause |
    | `ranking` | In AUC. `shortfall` is how far the AUC is below what the group's own scores should give |
    | `calibration` | In the outcome at equal score. It favours the group where the score is `lenient` |
    | `base_rate` | In the outcome's own rate |

    A miscalibrated group's `observed` rate stands beside the one `expected` from its scores.
    `one_cut` says that a single threshold on the score explains every decision.

    Parameters
    ----------
    sample : Sample
        What `draw_sample` gave.

    Returns
    -------
    DataFrame
        One row a `pattern` and group, clearest first, with whether it was `found`.

    Examples
    --------
    >>> wb.gap_patterns(sample).query("found")
    """
    if not sample.params.measured.binary:
        return sample.shareable("patterns")
    records, one_threshold = list(_from_rates(sample)), False
    if scored := sample.scored:
        direction, one_threshold = _score_direction(scored)
        records += [_threshold_record(sample, pair, scored, direction) for pair in sample.pairs(scored)]
        records += _calibration(sample, scored)
        known = subset(scored, answers(scored, sample.truth) != NOT_RECORDED)
        records += filter(None, (_ranking(sample, pair, known) for pair in sample.pairs(known)))
    if not records:
        return sample.shareable("patterns")
    table = pd.DataFrame(records).assign(truth=sample.truth, one_cut=one_threshold)
    table["p_adjusted"] = table.groupby("pattern")["p_value"].transform(corrected)
    table["found"] = (table["p_adjusted"] <= ALPHA) & table["large"]
    table["permitted"] = list(map(sample.permitted, table["attribute"]))
    return sample.shareable("patterns", most_significant_first(table))


def _record(sample: Sample, pair: Pair, pattern: str, gap: Any, p_value: float, better: int) -> Record:
    """`gap` has the `value`, `low` and `high` of the group minus the reference. `better` is its good sign."""
    low, high = sorted(math.copysign(1, gap.value) * end for end in (gap.low, gap.high))
    figures = {"gap": abs(gap.value), "low": low, "high": high, "p_value": p_value}
    large = abs(gap.value) >= sample.params.limits.pattern
    return pair.worse_first(gap.value, better)._asdict() | figures | {"pattern": pattern, "large": large}


def _from_rates(sample: Sample) -> Iterator[Record]:
    """The patterns in the audit's own gaps, where both groups have enough people."""
    audit, sign = sample.audit, sample.params.measured.sign
    small = {
        (row.attribute, row.group, row.metric)
        for row in rows_of(audit.all_rates, truth=sample.truth, insufficient=True)
    }
    by_pair: dict[Pair, dict[str, Any]] = {}
    for row in rows_of(audit.comparisons, kind="gap", truth=sample.truth, unspecified=False):
        is_small = any((row.attribute, name, row.metric) in small for name in (row.group, row.reference))
        if row.attribute in sample.recorded and pd.notna(row.value) and not is_small:
            by_pair.setdefault(Pair(row.attribute, row.group, row.reference), {})[row.metric] = row

    def p_value(row: Any) -> float:
        own, other = row.group_effective, row.reference_effective
        return two_rates_p(row.group_value * own, own, row.reference_value * other, other)

    for pair, gaps in by_pair.items():
        if "tpr" in gaps and "fpr" in gaps:
            deserved, other = (gaps["tpr"], gaps["fpr"])[::sign]
            p = max(p_value(deserved), p_value(other)) if deserved.value * other.value > 0 else 1.0
            other_gap = other.value * math.copysign(1, deserved.value)
            yield _record(sample, pair, "both_rates", deserved, p, sign) | {"other_gap": other_gap}
        if base := gaps.get("base_rate"):
            yield _record(sample, pair, "base_rate", base, p_value(base), sign)


def _score_curve(score: np.ndarray) -> np.ndarray:
    """A spline in the score's rank, which fits any scale: probabilities, deciles or points."""
    rank = normal_scores(pd.Series(score))[:, None]
    return (
        SplineTransformer(n_knots=6, degree=2, include_bias=False).fit_transform(rank)
        if np.ptp(rank)
        else rank
    )


def _calibration(sample: Sample, rows: Rows) -> Iterator[Record]:
    """Groups are compared at equal score. The one named is the one whose scores miss its outcomes most."""
    truth, score = answers(rows, sample.truth), rows.fact("score")
    curve, known = _score_curve(score), truth != NOT_RECORDED
    effects: dict[Pair, GroupEffect] = {}
    for attribute in sample.params.groups:
        effects |= group_effects(sample.pairs_of(attribute, rows), rows, sample.truth, curve)
    if not effects:
        return
    intercept, weights, _ = logistic_fit(truth[known], curve[known])
    for pair, (log_odds, gap, _) in effects.items():
        own, other = pair.sides(rows)
        sides = {pair.group: own & known, pair.reference: other & known}
        # Deciles, points, and probabilities that fit neither group mean what they do for everyone.
        nearest = min(abs((truth - score)[side].mean()) for side in sides.values())
        as_given = score.min() >= 0 and score.max() <= 1 and nearest < abs(gap.value)
        predicted = score if as_given else expit(intercept + curve @ weights)
        misses = {name: mean_of((truth - predicted)[side]) for name, side in sides.items()}
        nearer, further = sorted(misses, key=lambda name: abs(misses[name].value))
        record = _record(sample, pair, "calibration", gap, log_odds.p_value, -sample.params.measured.sign)
        yield record | {
            "group": further,
            "reference": nearer,
            "lenient": record["group"] != further,
            "basis": "score" if as_given else "everyone",
            "expected": predicted[sides[further]].mean(),
            "observed": truth[sides[further]].mean(),
            "observed_error": misses[further].error,
        }


def _ranking(sample: Sample, pair: Pair, rows: Rows) -> Record | None:
    """A narrow spread of scores lowers AUC by itself. Worse ranking also flattens the outcome's slope."""
    rows, member = pair.among(rows)
    truth, score = answers(rows, sample.truth), rows.fact("score")
    if np.bincount(2 * member + truth, minlength=4).min() < FEWEST_ROWS or not np.ptp(score):
        return None
    curve = _score_curve(score)
    index = curve @ logistic_fit(truth, curve, member)[1][:-1]
    index -= index.mean()
    intercept, (common, shift, steeper), errors = logistic_fit(truth, index, member, index * member)
    by_group = areas(score, truth, group=member.astype(int))
    # Where a high score means a negative outcome, the better ranking has the lower AUC.
    aucs = by_group.value if areas(score, truth).value[0] >= 0.5 else 1 - by_group.value
    gap = Estimate(aucs[1] - aucs[0], np.hypot(*(by_group.interval[1] - by_group.value)) / TWO_SIDED_95)
    p = two_sided(steeper / errors[2]) if steeper * gap.value > 0 else 1.0
    # The AUC that the worse-ranked group would have, with its own scores and the other group's slope.
    chance = expit(intercept + shift * member + (common + max(steeper, 0)) * index)[member == (gap.value < 0)]
    due = areas(np.tile(chance, 2), np.repeat([1, 0], len(chance)), np.append(chance, 1 - chance)).value[0]
    record = _record(sample, pair, "ranking", gap, p, 1) | {"shortfall": due - aucs.min(), "auc": aucs.min()}
    record["large"] &= record["low"] > 0 and record["shortfall"] >= sample.params.limits.pattern
    return record


def _neighbours(score: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
    """A stratum for each run of about 20 neighbours in score, within a cell. Ties stay together."""
    cells = np.zeros(len(score), dtype=int) if cells is None else cells
    run = (pd.Series(score).groupby(cells).rank(method="min").to_numpy(dtype=int) - 1) // NEIGHBOURS
    return np.unique(cells * len(score) + run, return_inverse=True)[1]


def _within_strata(strata: np.ndarray, member: np.ndarray, positive: np.ndarray) -> tuple[Estimate, float]:
    """The difference in rates, members minus the others, and the p-value of Mantel and Haenszel's test.

    The test is written out because statsmodels lets its continuity correction pass zero, which turns no
    difference in a very small group into a significant one.
    """
    size = np.bincount(strata)
    mix, rate = (np.bincount(strata, values) / size for values in (member, positive))
    null_variance = (size**2 * mix * (1 - mix) * rate * (1 - rate) / np.maximum(size - 1, 1)).sum()
    if null_variance < 1e-12:
        return Estimate(0.0, 0.0), 1.0
    value, variance = pooled_difference(strata, member, positive, np.ones(len(strata)), unbiased=False)
    excess = max(abs(member @ (positive - rate[strata])) - 0.5, 0)
    return Estimate(value, np.sqrt(variance)), two_sided(excess / np.sqrt(null_variance))


def _best_threshold(score: np.ndarray, positive: np.ndarray) -> float:
    """The threshold that gets fewest decisions wrong. It is infinite if it is best to select nobody."""
    values, place = np.unique(score, return_inverse=True)
    lost = np.concatenate([[0], np.cumsum(np.bincount(place, np.where(positive, 1, -1)))])
    return float(np.append(values, np.inf)[lost.argmin()])


def _score_direction(rows: Rows) -> tuple[int, bool]:
    """1 if high scores are selected and -1 if low ones are; and whether one threshold decides for all."""
    score, positive = rows.fact("score"), rows.fact("decision") == 1
    upwards, downwards = (
        ((one >= _best_threshold(one, positive)) != positive).sum() for one in (score, -score)
    )
    return 1 if upwards <= downwards else -1, not (upwards and downwards)


def _threshold_record(sample: Sample, pair: Pair, rows: Rows, direction: int) -> Record:
    """The pair, turned so that `group` gets the unfavourable decision more often at equal score.

    `basis` says what that rests on: thresholds by group reproduce the decisions (`cuts`); it remains at equal
    `features`; the features `explain` it; there is nothing but the `score` to hold equal; or `none`.
    """
    rows, member = pair.among(rows)
    score, positive = direction * rows.fact("score"), rows.fact("decision") == 1
    cells, divided = _cells(sample, rows), bool(_divisions(sample, rows))
    strata = _neighbours(score, cells)
    gap, p = in_cells, in_cells_p = _within_strata(strata, member, positive)
    pooled = np.median(np.bincount(cells)[cells]) < _SMALL_CELL or not set(strata[member]) & set(
        strata[~member]
    )
    if pooled:
        strata = _neighbours(score)
        # Small lists or segments may each have a threshold of their own that is blind to the group.
        gap, p = (
            _in_small_cells(score, cells, member, positive)
            if divided
            else _within_strata(strata, member, positive)
        )
    lowest = pd.Series(score).where(positive).groupby(cells * divided).transform("min").to_numpy()
    if not (~positive & (score >= lowest)).any():
        gap, p = Estimate(0.0, 0.0), 1.0

    own, other = (_best_threshold(score[side], positive[side]) for side in (member, ~member))
    by_group = score >= np.where(member, own, other)
    record: Record = {"basis": "none"}
    if p <= ALPHA:
        # Two thresholds that are all but equal can fit well, and yet give none of the difference.
        accounted = _within_strata(strata, member, by_group)[0].value / gap.value >= 0.5
        exact = accounted and _reproduced(by_group != positive, (score >= own) != (score >= other))
        record = _basis(sample, pair, rows, gap.value, exact=exact)
        # Trees hold small cells equal only in part, so the cells themselves must agree.
        cells_agree = (pooled and divided) or (in_cells_p <= ALPHA and in_cells.value * gap.value > 0)
        if record["basis"] == "features" and not cells_agree:
            record["basis"] = "score"

    turned = pair.worse_first(gap.value, sample.params.measured.sign)
    as_written = -direction if rows.counts.reversed_score else direction
    thresholds = {
        name: as_written * at if np.isfinite(at) else np.nan
        for name, at in ((pair.group, own), (pair.reference, other))
    }
    large = record["basis"] == "cuts" or sample.matters(gap.value, positive.mean())
    return record | {
        **turned._asdict(),
        **gap.times(math.copysign(1, gap.value)).columns("gap"),
        **_affected(strata, turned.sides(rows)[0], ~sample.favourable(positive)).columns(
            "affected", "affected_"
        ),
        "pattern": "threshold",
        "p_value": p,
        "large": large and record["basis"] != "explain",
        "pooled": pooled and not divided,
        "cut": thresholds[turned.group],
        "reference_cut": thresholds[turned.reference],
        "agreement": (by_group == positive).mean(),
    }


def _divisions(sample: Sample, rows: Rows) -> list[str]:
    """The facts for each segment, list and period, any of which may fairly have a threshold of its own."""
    return list(filter(rows.has, [*(f"by{at}" for at in range(len(sample.params.by))), "list_id", "period"]))


def _cells(sample: Sample, rows: Rows) -> np.ndarray:
    """A code for each combination of the strata, the divisions, and the controls that have few values."""
    keys = [rows.fact("stratum") if rows.has("stratum") else np.zeros(len(rows), dtype=int)]
    keys += map(rows.fact, _divisions(sample, rows))
    controls = rows.fields[unprotected(sample.params.controls, sample.params)]
    keys += [levels(one) for _, one in controls.items() if is_category(one) or one.nunique() <= FEW_LEVELS]
    return np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()


def _in_small_cells(
    score: np.ndarray, cells: np.ndarray, member: np.ndarray, positive: np.ndarray
) -> tuple[Estimate, float]:
    """The difference at equal score and its p-value, for cells that are too small to hold neighbours.

    The group is first predicted from the cell and the score together. Its residual is unrelated to any
    decision that rests on those two alone.
    """
    # How far a row is from its cell's margin, in places, if the cell were decided by score alone.
    place = pd.Series(-score).groupby(cells).rank().to_numpy() - np.bincount(cells, positive)[cells]
    keys = (
        cells,
        _neighbours(score),
        np.unique(place.clip(-NEIGHBOURS, NEIGHBOURS), return_inverse=True)[1],
    )
    group, decision = member.astype(float), positive.astype(float)
    for key in keys * _DEMEANING_PASSES + keys[:1]:
        group, decision = (one - (np.bincount(key, one) / np.bincount(key))[key] for one in (group, decision))
    if group @ group < 1e-6:
        return Estimate(0.0, 0.0), 1.0
    value, influence = slope(group, decision)
    clustered = (np.bincount(cells) > 1).sum() >= _MANY_CELLS
    gap = Estimate(value, robust_error(influence, cells if clustered else None))
    return gap, gap.p_value


def _affected(strata: np.ndarray, own: np.ndarray, harmed: np.ndarray) -> Estimate:
    """The share of one group that is harmed beyond the other's rate among its neighbours.

    The test's own weights favour scores that both groups have, so they would miscount.
    """
    size, other_size = np.bincount(strata, own), np.bincount(strata, ~own)
    rate, other_rate = (
        share(np.bincount(strata, harmed & side), np.bincount(strata, side)) for side in (own, ~own)
    )
    value = np.nansum(size * (rate - other_rate)) / own.sum()
    variance = np.nansum(
        size * rate * (1 - rate) + size**2 * share(other_rate * (1 - other_rate), other_size)
    )
    return Estimate(value, np.sqrt(variance / own.sum() ** 2 + abs(value) * (1 - abs(value)) / own.sum()))


def _reproduced(wrong: np.ndarray, between: np.ndarray) -> bool:
    """Blind thresholds with an uneven mix of products also fit thresholds by group, but not between those."""
    if not between.any():
        return False
    elsewhere = wrong[~between].sum() / max((~between).sum(), 1)
    return bool(1 - wrong.mean() >= _REPRODUCED and wrong[between].mean() <= elsewhere + _WORSE_BETWEEN)


def _basis(sample: Sample, pair: Pair, rows: Rows, difference: float, *, exact: bool) -> Record:
    """The basis, and what is left of the difference with everything else that is known held equal."""
    params, basis = sample.params, "cuts" if exact else "score"
    names = dict.fromkeys([*sample.features, *unprotected(params.controls, params)])
    known = [rows.fields[name] for name in names]
    known += [
        pd.Series(rows.fact(name)).astype(str)
        for name in ("stratum", *_divisions(sample, rows))
        if rows.has(name)
    ]
    if not known and len(params.groups) == 1:
        return {"basis": basis}
    fit, _ = at_equal_attributes(
        sample, pair, rows, pd.concat([*known, pd.Series(rows.fact("score"))], axis=1)
    )
    if (found := fit.difference(rows.fact("decision"))) is None:
        return {"basis": basis}
    left = found.times(np.sign(difference))
    # Trees find a step only roughly, so a sliver of a difference that is explained can be left.
    remains = left.p_value <= ALPHA / 10 and left.value >= abs(difference) / 4
    if not remains and left.high < abs(difference) / 2:
        basis = "explain"
    elif remains and known and not exact:
        basis = "features"
    return {"basis": basis} | left.columns("held_gap", "held_")
