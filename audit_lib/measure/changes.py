"""The period from which a gap has moved, and whether the treatment changed or the people did."""

from typing import Any

import numpy as np
import pandas as pd

from audit_lib.columns import COLUMNS
from audit_lib.data.counts import NOT_RECORDED, Counts
from audit_lib.measure.comparisons import of_kind
from audit_lib.measure.evidence import CHANGES_SHARE
from audit_lib.measure.intervals import ALPHA, TWO_SIDED_95, bonferroni, holm_weights, two_sided
from audit_lib.measure.means import pooled_sd
from audit_lib.measure.stratified import NEIGHBOURS, pooled_difference
from audit_lib.measure.sums import SIDES, tuples, where_of
from audit_lib.metrics import DECISION_METRICS, METRICS
from audit_lib.params.decisions import CheckParams

_KEYS = ["truth", "attribute", "group", "reference", "metric", "level", "scale"]
# A cause is named when it accounts for this much of the move.
_LEAST_EXPLAINED = 1 / 3


def change_table(counts: Counts, comparisons: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """For each judged gap of a single attribute, the split of the periods that parts it most.

    `segment` is the first period after the split. `before` and `after` are the group minus the reference, or
    for a `size` the ratio. `worse` says that the group is now the worse off. It is a `breach` when the gap
    has moved significantly, and has exceeded its limit since.

    With T periods, each split is tested at 1 / (T (T − 1)²) of the error allowed. Those add to 1 over all
    splits of all reruns, so a file that grows by a period at a time can be audited for ever.
    """
    if "period" not in counts.names:
        return pd.DataFrame()
    gaps = of_kind(comparisons, "gap")
    gaps = gaps[gaps["single"] & ~gaps["unspecified"] & gaps["limit"].notna() & (gaps["metric"] != "auc")]
    series: dict[tuple, list] = {}
    for row in tuples(gaps[gaps["segment_of"] == params.time].sort_values("segment", kind="stable")):
        if min(row.group_effective, row.reference_effective) > 0:
            series.setdefault((row.attribute, row.truth, row.metric, where_of(row)[1], row.group), []).append(
                row
            )
    splits = {key: found for key, rows in series.items() if (found := _best_split(rows, params))}
    periods = len(counts.names["period"])
    weights = holm_weights(np.ones(len(splits)), *([key[:at] for key in splits] for at in (1, 4, 5)))
    for found, weight in zip(splits.values(), weights, strict=True):
        tests = periods * (periods - 1) ** 2 / (CHANGES_SHARE * weight)
        found["p_adjusted"] = bonferroni(found["p_value"], tests)
        found["significant"] = found["p_adjusted"] <= ALPHA
        found["breach"] &= found["significant"] and bonferroni(found["since_p"], tests) <= ALPHA
        found["cause"] = _cause(counts, found) if found["significant"] else None
    table = pd.DataFrame(splits.values(), columns=COLUMNS["changes"])
    return table.sort_values(["breach", "p_value"], ascending=[False, True], ignore_index=True)


def _best_split(rows: list, params: CheckParams) -> dict[str, Any] | None:
    """Periods count by their size. A period's variance is its own or the usual one, whichever is larger."""

    def column(name: str) -> np.ndarray:
        """By side and period."""
        return np.array([[getattr(row, f"{side}_{name}") for row in rows] for side in SIDES], dtype=float)

    first, size, people = rows[0], column("effective"), column("denominator")
    mean = column("numerator") / people
    usual = (mean * people).sum(axis=1, keepdims=True) / people.sum(axis=1, keepdims=True)
    if first.scale == "share":
        smoothed = (usual * size.sum(axis=1, keepdims=True) + 2) / (size.sum(axis=1, keepdims=True) + 4)
        spread = np.maximum(mean * (1 - mean), smoothed * (1 - smoothed))
    else:
        spread = column("sd") ** 2
        spread = np.maximum(
            spread, (spread * people).sum(axis=1, keepdims=True) / people.sum(axis=1, keepdims=True)
        )
    weight = 1 / (1 / size).sum(axis=0)

    def both(values: np.ndarray) -> np.ndarray:
        """Sums before and from each split."""
        early = np.cumsum(values, axis=-1)[..., :-1]
        return np.array([early, values.sum(axis=-1, keepdims=True) - early])

    total = both(weight)[:, None]
    means, variances = both(mean * weight) / total, both(spread / size * weight**2) / total**2
    with np.errstate(all="ignore"):
        levels = np.log(means) if first.scale == "size" else means
        variance = (variances / means**2 if first.scale == "size" else variances).sum(axis=1)
        gap = levels[:, 0] - levels[:, 1]
        error = np.sqrt(variance.sum(axis=0))
        z = np.where(np.isclose(gap[0], gap[1], atol=0), 0, np.abs(gap[1] - gap[0]) / error)
    z[np.isnan(z) | ~np.isfinite(gap).all(axis=0) | (both(people) < params.min_count).any(axis=(0, 1))] = -1
    if not len(z) or z.max() < 0:
        return None
    at = int(z.argmax())
    before, after = gap[:, at]
    figures = np.array([before, after, *(after - before + np.array([0, -1, 1]) * TWO_SIDED_95 * error[at])])
    excess = abs(after)
    if first.scale == "size":
        power = 0.5 if METRICS[first.metric].root else 1
        figures, excess = np.exp(power * figures), np.exp(power * excess)
    elif first.scale == "amount":
        sd, since = np.sqrt(spread[:, at + 1 :].mean(axis=1)), people[:, at + 1 :].sum(axis=1)
        excess = abs(after) / max(float(pooled_sd(sd[0], since[0], sd[1], since[1])), 1e-300)
    past = excess > first.limit or (
        first.metric == "selection_rate" and _exceeds_ratio_limit(means[1, :, at], params)
    )
    return {name: getattr(first, name) for name in _KEYS} | {
        **dict(zip(("before", "after", "change", "low", "high"), figures, strict=True)),
        "segment": rows[at + 1].segment,
        "p_value": two_sided(z[at]),
        "since_p": two_sided(after / max(np.sqrt(variance[1, at]), 1e-300)),
        "widened": abs(after) > abs(before),
        "worse": (after < 0) == params.lower_is_worse(first.metric),
        "breach": bool(past),
    }


def _exceeds_ratio_limit(rates: np.ndarray, params: CheckParams) -> bool:
    favoured = params.measured.favourable_rate(rates)
    harmed = params.measured.ordered and 1 - favoured.min() > params.limits.harm_ratio * (1 - favoured.max())
    return bool(harmed or favoured.min() < params.limits.impact_warning * favoured.max())


def _cause(counts: Counts, found: dict[str, Any]) -> str | None:
    """`cause` says why a gap moved significantly. It is empty where the data cannot tell.

    | `cause` | What changed between the two groups |
    |---|---|
    | `treatment` | The decisions that people with the same score get |
    | `scoring` | The outcomes that people with the same score have, so the score's meaning |
    | `applicants` | Only the scores, which mean what they did, so different people are applying |
    | `scores` | The scores, with too few labels to tell whether they still mean the same |
    """
    facts = counts.facts
    if not {"score", "decision"} <= set(facts) or found["attribute"] in counts.chances:
        return None
    if found["metric"] not in DECISION_METRICS:
        return None
    group, period = counts.groups[found["attribute"]].to_numpy(), facts["period"].to_numpy()
    scored = (
        np.isin(group, [found[side] for side in SIDES]) & facts["score"].notna() & (period != NOT_RECORDED)
    )
    since = period >= counts.names["period"].index(found["segment"])
    for cause, fact in (("treatment", "decision"), ("scoring", "outcome" if "outcome" in facts else "label")):
        if fact not in facts:
            return "scores"
        known = scored.to_numpy() & (facts[fact].to_numpy() != NOT_RECORDED)
        (before, one), (after, other) = (
            _at_equal_score(facts[rows], fact, group[rows] == found["group"])
            for rows in (known & ~since, known & since)
        )
        moved, reach = abs(after - before), TWO_SIDED_95 * np.sqrt(one + other)
        if moved > reach and moved >= _LEAST_EXPLAINED * abs(found["change"]):
            return cause
        if not moved + reach < abs(found["change"]) * (1 - _LEAST_EXPLAINED):
            return None if fact == "decision" else "scores"
    return "applicants"


def _at_equal_score(facts: pd.DataFrame, fact: str, own: np.ndarray) -> tuple[float, float]:
    """Mantel and Haenszel's difference between the two groups among neighbours in score, and its variance."""
    people, place = facts["n"].to_numpy(), np.unique(facts["score"], return_inverse=True)[1]
    tied = np.bincount(place, people)
    band = ((np.cumsum(tied) - tied) // NEIGHBOURS).astype(int)[place]
    return pooled_difference(band, own, facts[fact].to_numpy() == 1, people)
