"""Two groups compared within strata, by Mantel and Haenszel's (1959) difference and odds ratio."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.columns import COLUMNS
from audit_lib.data.counts import Counts
from audit_lib.measure.groups import Partition, partitions
from audit_lib.measure.intervals import (
    ALPHA,
    TWO_SIDED_95,
    bonferroni,
    holm_weights,
    newcombe,
    share,
    t_inflation,
    two_rates_p,
    two_sided,
    weighted_holm,
)
from audit_lib.measure.rates import selection_margin
from audit_lib.measure.variance import robust_error
from audit_lib.params.decisions import CheckParams

# In order of how much each changes the pooled picture.
READINGS = ("reverses", "vanishes", "appears", "remains", "unclear", "no_gap", "insufficient")
_COLUMNS = list(takewhile("worst_stratum".__ne__, COLUMNS["stratified"]))
# The stratum in which the two groups' rates of the favourable decision are most surely apart.
_WORST = ["worst_stratum", "worst_group", "worst_rate", "worst_other_rate", "worst_p"]
_SMALLEST_EXPECTED = 5
# A gap has vanished when at most this share of its log odds ratio is left.
_LEFT_WHEN_VANISHED = 0.25
# Where a smaller share of either group has a counterpart, a comparison says nothing of most of them.
FEW_COMPARED = 0.5
# To hold a score equal, this many neighbours in score make a stratum.
NEIGHBOURS = 20


@dataclass(frozen=True)
class Adjusted:
    """Each array has the group and then its reference.

    `people` are those who have a counterpart in the other group, and `overlap` is the smaller share of a
    group that they make up. `moments` are the second, third and fourth of a mean's residuals.
    """

    values: np.ndarray
    variances: np.ndarray
    people: np.ndarray
    overlap: float
    moments: np.ndarray | None = None
    beside: dict[str, float] = field(default_factory=dict)


def pooled_over_strata(
    facts: Mapping[str, np.ndarray],
    stratum: np.ndarray,
    side: np.ndarray,
    among: np.ndarray,
    powers: list[np.ndarray],
    centre: float,
    *,
    unbiased: bool = True,
) -> Adjusted | None:
    """Each group's mean over the strata that both have, with Mantel and Haenszel's weights; or else None.

    The difference is that of a regression with a term for each stratum, and so is its robust variance, which
    is `unbiased` if it allows for estimating each stratum's mean. `side` is 0 for the group and 1 for its
    reference.
    """
    strata, side = int(stratum.max(initial=0)) + 1, side.astype(int)
    weight, people = facts["n"] * facts.get("w", 1.0) * among, facts["n"] * (among > 0)

    def by_cell(values: np.ndarray) -> np.ndarray:
        return np.bincount(side * strata + stratum, values, 2 * strata).reshape(2, strata)

    def by_side(values: np.ndarray) -> np.ndarray:
        return np.bincount(side, values, 2)

    totals, sums = by_cell(weight), by_cell(weight * powers[0])
    pooling = np.nan_to_num(share(totals.prod(axis=0), totals.sum(axis=0)))
    if not pooling.any():
        return None
    factor = np.nan_to_num(share(pooling / pooling.sum(), totals))[side, stratum]
    values = by_side(factor * weight * powers[0])
    offset = (side == 0) - np.nan_to_num(share(totals[0], totals.sum(axis=0)))[stratum]
    fitted = np.nan_to_num(share(sums.sum(axis=0), totals.sum(axis=0)))[stratum] + offset * (
        values[0] - values[1]
    )
    size = by_cell(people).sum(axis=0)[stratum]
    squares = (
        np.maximum(powers[1] - 2 * fitted * powers[0] + fitted**2, 0) * size / np.maximum(size - unbiased, 1)
    )
    variances = by_side(factor**2 * facts["n"] * facts.get("ww", 1.0) * among**2 * squares)
    influence = factor * weight * (powers[0] - fitted) * (1 - 2 * side)
    compared = by_side(people * (factor > 0))
    overlap = float((compared / by_side(people)).min())
    for unit in filter(facts.__contains__, ("cluster", "list_id")):
        between = robust_error(influence, facts[unit]) ** 2
        variances *= max(between / variances.sum(), 1) if variances.any() else 1
    if "cluster" in facts:
        inside = (factor > 0) & (among > 0)
        compared = np.array([len(np.unique(facts["cluster"][inside & (side == at)])) for at in (0, 1)])
    if len(powers) == 2:
        return Adjusted(values, variances, compared, overlap)
    first, second, third, fourth = powers
    cubes = third - 3 * fitted * second + 3 * fitted**2 * first - fitted**3
    fourths = fourth - 4 * fitted * third + 6 * fitted**2 * second - 4 * fitted**3 * first + fitted**4
    moments = np.array([by_side(factor * weight * one) for one in (squares, cubes, fourths)])
    return Adjusted(values + centre, variances, compared, overlap, moments)


def pooled_difference(
    stratum: np.ndarray,
    member: np.ndarray,
    positive: np.ndarray,
    people: np.ndarray,
    *,
    unbiased: bool = True,
) -> tuple[float, float]:
    """Members' rate minus the others' within strata, and its variance. NaN if they share no stratum."""
    rate = positive.astype(float)
    found = pooled_over_strata(
        {"n": people}, stratum, ~member, np.ones(len(rate)), [rate, rate], 0, unbiased=unbiased
    )
    return (found.values[0] - found.values[1], found.variances.sum()) if found else (math.nan, math.nan)


def stratified_tables(
    counts: Counts, rates: pd.DataFrame, comparisons: pd.DataFrame, params: CheckParams
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each group against its reference; and the other pairs that the screen compares. 1 is parity.

    Odds are those of a positive decision. `overlap` is the smaller of the two groups' shares that have a
    stratum in common with the other group.
    """
    selection = {
        (rate.attribute, rate.group): rate for rate in rates[rates["metric"] == "selection_rate"].itertuples()
    }
    wanted = comparisons[(comparisons["metric"] == "selection_rate") & (comparisons["role"] == "listed")]
    rows = [
        row
        for part in partitions(counts, intersectional=params.intersectional)
        for row in _rows(counts, part, wanted[wanted["attribute"] == part.attribute], selection, params)
    ]
    table = _with_readings(pd.DataFrame(rows, columns=[*_COLUMNS, *_WORST]), params.groups)
    margins = np.array([row["margin"] for row in rows]) if params.judges_screen else np.inf
    table = with_masked(table, "pooled_difference", margins, params)
    first = np.array([row["kind"] == "gap" for row in rows], dtype=bool)
    return table[first].reset_index(drop=True), table[~first].reset_index(drop=True)


def _rows(
    counts: Counts, part: Partition, wanted: pd.DataFrame, selection: dict[tuple, Any], params: CheckParams
) -> list[dict[str, Any]]:
    tally, found = _tallies(counts, part), dict[frozenset[str], dict[str, Any]]()

    def add(kind: str, *names: str) -> None:
        if len({*names}) < 2 or frozenset(names) in found or not {*names} <= {*part.names}:
            return
        sides = [selection[part.attribute, name] for name in names]
        tables = np.stack([tally(name) for name in names])
        inflation = max(side.denominator / side.effective for side in sides)
        if "cluster" in counts.facts:
            members = [part.codes == part.names.index(name) for name in names]
            inflation = max(inflation, _design_effect(members, counts.facts))
        found[frozenset(names)] = {
            **dict(zip(_COLUMNS, (part.attribute, *names), strict=False)),
            **_compared(tables, sides, params.min_count, inflation),
            **_worst(tables, (names[0], names[1]), counts.names["stratum"], inflation, params),
            "kind": kind,
            "margin": selection_margin(sides[1].value, params),
        }

    for pair in wanted.itertuples():
        add(pair.kind, pair.group, pair.reference)
    gaps = [row for row in found.values() if row["kind"] == "gap" and not row["insufficient"]]
    if len(part.of) == 1 and (
        ends := _either_side(row for row in gaps if row["group"] not in counts.non_answers)
    ):
        add("ends", *ends)
    return list(found.values())


def _either_side(gaps: Iterable[Mapping[Any, Any]]) -> tuple[str, str] | None:
    """The lowest and the highest group, where the reference lies between and they are over a margin apart."""
    ranked = sorted(
        (row for row in gaps if pd.notna(row.get("difference"))), key=lambda row: row["difference"]
    )
    if not ranked or not (low := ranked[0])["difference"] < 0 < (high := ranked[-1])["difference"]:
        return None
    return (low["group"], high["group"]) if high["difference"] - low["difference"] > low["margin"] else None


def with_masked(table: pd.DataFrame, raw: str, margin: Any, params: CheckParams) -> pd.DataFrame:
    """`masked_group` is behind by a significant `difference` past the margin, and not by the `raw` one."""
    difference = table["difference"]
    masked = table["significant"] & (difference.abs() > margin) & (table[raw] * np.sign(difference) <= margin)
    behind = table["group"].where(difference * params.measured.sign < 0, table["reference"])
    return table.assign(masked_group=behind.where(masked))


def is_uneven(row: Any, counts: Counts) -> bool:
    """Whether two named groups' strata disagree."""
    return row.strata_differ and counts.non_answers.isdisjoint((row.group, row.reference))


def _worst(
    tables: np.ndarray, groups: tuple[str, str], strata: list[str], inflation: float, params: CheckParams
) -> dict[str, Any]:
    """Among the strata that are large enough to be named. `worst_p` allows for their number."""
    people = tables.sum(axis=1)
    rates, sizes = share(tables[:, 1 - params.measured.favourable], people), people / inflation
    low, high = newcombe(rates[0] * sizes[0], sizes[0], rates[1] * sizes[1], sizes[1])
    large = (people >= max(params.fewest_shared, 1)).all(axis=0)
    large &= ((tables == 0) | (tables >= params.hide_counts_under)).all(axis=(0, 1))
    if not large.any():
        return {}
    at = int(np.where(large, np.maximum(low, -high), -np.inf).argmax())
    (one, other), (size, other_size), behind = rates[:, at], sizes[:, at], int(rates[:, at].argmin())
    p_value = bonferroni(two_rates_p(one * size, size, other * other_size, other_size), large.sum())
    return dict(
        zip(_WORST, (strata[at], groups[behind], min(one, other), max(one, other), p_value), strict=True)
    )


def _tallies(counts: Counts, part: Partition) -> Callable[[str], np.ndarray]:
    """For a group's name, its people by decision (yes, no) and stratum."""
    stratum, people = counts.facts["stratum"].to_numpy(), counts.weighted
    strata = int(stratum.max()) + 1
    place = (counts.facts["decision"].to_numpy() == 0) * strata + stratum
    pieces = np.split(np.argsort(part.codes), np.cumsum(np.bincount(part.codes))[:-1])
    rows = dict(zip(part.names, pieces, strict=True))
    return lambda name: np.bincount(place[rows[name]], people[rows[name]], 2 * strata).reshape(2, strata)


def _design_effect(members: list[np.ndarray], facts: pd.DataFrame) -> float:
    """The pooled difference's variance by person over that by row. `members` marks each group's `facts`.

    Strata that explain much of the decision leave people's own leanings a larger part of what remains, so
    this can be far above the design effect of the raw rates.
    """
    own = facts[members[0] | members[1]]
    stratum, rate, people = (own[name].to_numpy() for name in ("stratum", "decision", "n"))
    given = (stratum, members[1][own.index], np.ones(len(own)), [rate, rate], 0)
    by_row = pooled_over_strata({"n": people}, *given)
    by_person = pooled_over_strata({"n": people, "cluster": own["cluster"].to_numpy()}, *given)
    if not (by_row and by_person and by_row.variances.any()) or (fewest := by_person.people.min()) < 2:
        return 1.0
    few = fewest / (fewest - 1) * t_inflation(2 * fewest - 1)
    return float(by_person.variances.sum() / by_row.variances.sum() * few)


def _compared(tables: np.ndarray, sides: list[Any], min_count: int, inflation: float) -> dict[str, Any]:
    """`tables` is group × decision × stratum, and `sides` holds the two groups' rows of the rates."""
    (a, b), (c, d) = tables.sum(axis=2)
    shared = tables[:, :, (tables.sum(axis=1) > 0).all(axis=0)]
    overlap = shared.sum(axis=(1, 2)) / tables.sum(axis=(1, 2))
    own, other = sides
    figures = {
        "pooled_odds_ratio": a * d / (b * c) if b * c else math.nan,
        "pooled_p": two_rates_p(
            own.value * own.effective, own.effective, other.value * other.effective, other.effective
        ),
        "pooled_difference": own.value - other.value,
        "overlap": overlap.min(),
        "insufficient": bool((overlap * [own.support, other.support] < min_count - 1e-9).any()),
    }
    if not shared.size:
        return figures
    return figures | _mantel_haenszel(shared, inflation)


def _mantel_haenszel(tables: np.ndarray, inflation: float) -> dict[str, float]:
    """Variances grow by `inflation`, the design effect of people who repeat."""
    from statsmodels.stats.contingency_tables import StratifiedTable

    mixed = tables[:, :, (tables.sum(axis=0) > 0).all(axis=0)]
    if not mixed.size:
        return {"difference": 0.0, "p_value": 1.0}
    side, decision, stratum = np.indices(tables.shape).reshape(3, -1)
    difference, _ = pooled_difference(stratum, side == 0, decision == 0, tables.ravel())
    with np.errstate(all="ignore"):
        fitted = StratifiedTable(mixed)
        ratio, half = fitted.oddsratio_pooled, TWO_SIDED_95 * fitted.logodds_pooled_se * math.sqrt(inflation)
        bounded = 0 < ratio < math.inf
        return {
            "difference": difference,
            "odds_ratio": ratio if math.isfinite(ratio) else math.nan,
            "low": ratio * np.exp(-half) if bounded else math.nan,
            "high": ratio * np.exp(half) if bounded else math.nan,
            "p_value": two_sided(math.sqrt(fitted.test_null_odds().statistic / inflation)),
            "agreement_p": _agreement(mixed, inflation),
        }


def _agreement(tables: np.ndarray, inflation: float) -> float:
    """Breslow and Day's test with Tarone's adjustment, on the strata that are large enough for it."""
    from scipy.special import chdtrc
    from statsmodels.stats.contingency_tables import StratifiedTable

    expected = tables.sum(axis=1).min(axis=0) * tables.sum(axis=0).min(axis=0) / tables.sum(axis=(0, 1))
    large = tables[:, :, expected >= _SMALLEST_EXPECTED * inflation].copy()
    if large.shape[2] < 2:
        return math.nan
    # statsmodels divides by one minus the common odds ratio, so step away from exactly 1.
    if abs(StratifiedTable(large).oddsratio_pooled - 1) < 1e-7:
        large[0, 0] *= 1 + 1e-6
    statistic = StratifiedTable(large).test_equal_odds(adjust=True).statistic
    return float(chdtrc(large.shape[2] - 1, np.maximum(statistic, 0) / inflation))


def _with_readings(table: pd.DataFrame, singles: list[str]) -> pd.DataFrame:
    """Each kind of test is corrected for the number of comparisons."""
    tested = ~table["insufficient"].to_numpy(dtype=bool)
    weights = holm_weights(table["attribute"].isin(singles)[tested])
    table = table.astype(dict.fromkeys(_COLUMNS[3:-1], float))
    tests = {"p_value": "significant", "pooled_p": "pooled_significant", "agreement_p": "strata_differ"}
    for raw, name in tests.items():
        flags = np.zeros(len(table), dtype=bool)
        flags[tested] = weighted_holm(table[raw][tested], weights) <= ALPHA
        table[name] = flags
    table["few"] = table["overlap"] < FEW_COMPARED
    return table.assign(reading=[_reading(row) for row in table.itertuples()])


def _reading(row: Any) -> str:
    if row.insufficient:
        return "insufficient"
    if not row.pooled_significant and not (row.significant and row.pooled_p <= ALPHA):
        return "appears" if row.significant else "no_gap"
    if row.difference * row.pooled_difference < 0 and row.significant:
        return "reverses"
    if row.difference * row.pooled_difference > 0 and row.p_value <= ALPHA:
        return "remains"
    if row.few:
        return "unclear"
    if math.isnan(row.odds_ratio) and row.difference == 0:
        return "vanishes"
    with np.errstate(divide="ignore", invalid="ignore"):
        left = np.log(row.odds_ratio) / np.log(row.pooled_odds_ratio)
    ruled_out = row.pooled_odds_ratio < row.low or row.pooled_odds_ratio > row.high
    return "vanishes" if ruled_out and left <= _LEFT_WHEN_VANISHED else "unclear"
