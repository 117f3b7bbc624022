"""Sums become rates with intervals, and each attribute gets its reference group."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.keys import setting_for
from audit_lib.data.labels import answer_key
from audit_lib.errors import InputError, did_you_mean
from audit_lib.measure.groups import FEWEST_TESTED
from audit_lib.measure.intervals import ONE_SIDED_95, POWER, estimate_interval, hall, normal_quantile, share
from audit_lib.measure.sums import WHO, coded, filled, for_each, labels_of, tuples, undivided
from audit_lib.metrics import METRICS, SPAN_METRICS
from audit_lib.params.decisions import CheckParams
from audit_lib.text import fold

TIE_RULE = "Of equally large groups, the one with more favourable decisions is the reference."
# The rates that are compared with each other agree in these.
FAMILY = ("truth", "attribute", "segment", "level", "metric")
_SUMMED = ("numerator", "denominator", "support", "effective", "people", "represented", "df")
_READ = ("truth", "metric", "unspecified", "people", "value", "denominator", "effective")


def reference_rows(rates: pd.DataFrame, params: CheckParams) -> np.ndarray:
    """Which rows are of a reference: the group named in `reference`, else the largest. Never `unspecified`.

    A pair takes its largest cell among those that agree with the named groups, and a segment follows its
    attribute. Ties go by results and only then by name, so renaming groups changes nothing.
    """
    whole = undivided(rates)
    cells: dict[str, dict[str, list]] = {}
    for row in tuples(whole, *WHO, *_READ):
        groups = cells.setdefault(row.attribute, {})
        if not row.unspecified:
            groups.setdefault(row.group, []).append(row)
    named = {
        attribute: _named(attribute, wanted, list(groups), params)
        for attribute, groups in cells.items()
        if (wanted := setting_for(attribute, params.reference))
    }
    chosen = {attribute: _first(groups, named, params) for attribute, groups in cells.items() if groups}

    def is_chosen(attribute: str, group: str) -> np.ndarray:
        return labels_of(rates[group]) == for_each(rates[attribute], chosen.get, object)

    if rates["metric"].isin(SPAN_METRICS).any():
        # A segment of spans is a further attribute, within which the first attribute's groups are compared.
        within = is_chosen("first_attribute", "first_group")
        return np.where(rates["segment"].notna(), within, is_chosen("attribute", "group"))
    return is_chosen("attribute", "group")


def references_in(rates: pd.DataFrame) -> dict[str, str]:
    """Each attribute's reference, as the rates mark it."""
    rows = rates["is_reference"].to_numpy(dtype=bool) & rates["segment"].isna().to_numpy()
    return dict(zip(rates["attribute"].array[rows], rates["group"].array[rows], strict=True))


def _named(attribute: str, wanted: str, groups: list[str], params: CheckParams) -> str:
    coding = {answer_key(code): name for code, name in (setting_for(attribute, params.coding) or {}).items()}
    for spelling in (wanted, coding.get(answer_key(wanted), wanted)):
        if found := [group for group in groups if fold(group) == fold(spelling)]:
            return found[0]
    raise InputError(
        f"reference: {wanted!r} cannot be the reference of {attribute}. {did_you_mean(wanted, groups)}"
    )


def _first(groups: dict[str, list], named: dict[str, str], params: CheckParams) -> str:
    def standing(row: Any) -> tuple[int, float]:
        parts = ((row.first_attribute, row.first_group), (row.second_attribute, row.second_group))
        return sum(named.get(attribute, np.nan) == group for attribute, group in parts), row.people

    def results(name: str) -> list[tuple[float, float]]:
        order = [params.measured.opportunity[0], *METRICS, *params.own_metrics]
        rows = sorted(
            groups[name], key=lambda row: (not METRICS[row.metric].basic, row.truth, order.index(row.metric))
        )
        return [(_harm(row, params), -row.effective) for row in rows if row.metric != "base_rate"]

    best = max(standing(rows[0]) for rows in groups.values())
    tied = [name for name, rows in groups.items() if standing(rows[0]) == best]
    return tied[0] if len(tied) == 1 else min(tied, key=lambda name: (results(name), name))


def _harm(rate: Any, params: CheckParams) -> float:
    """A rate's value, signed so that more is worse. An undefined one counts as 0."""
    sign = -1 if params.lower_is_worse(rate.metric) else 1
    return sign * rate.value if rate.denominator else 0.0


def rates_of(sums: pd.DataFrame, min_count: int) -> pd.DataFrame:
    """The sums with each one's `value`, its 95% interval, and whether it is `insufficient`."""
    value, effective = share(sums["numerator"], sums["denominator"]), sums["effective"].to_numpy(dtype=float)
    number = sums["sd"].notna().to_numpy() if "sd" in sums else np.zeros(len(sums), dtype=bool)
    rate = np.where(number, 0, value).clip(0, 1)
    low, high = estimate_interval(rate, effective, np.asarray(sums.get("variance", np.nan)))
    slack = np.nan_to_num(np.asarray(sums.get("binning_error", 0.0)))
    figures = np.array([value, np.maximum(low - slack, 0), np.minimum(high + slack, 1)])
    if number.any():
        figures[:, number] = _means(sums[number], value[number])
    return sums.assign(
        value=figures[0],
        low=figures[1],
        high=figures[2],
        insufficient=sums["support"].to_numpy() < min_count,
        effective=effective.round(6),
    )


def _means(sums: pd.DataFrame, value: np.ndarray) -> np.ndarray:
    """Rows of values, lower and upper limits. `sd` is of the number before any root is taken."""
    sd, effective, skew, df = (sums[name].to_numpy(dtype=float) for name in ("sd", "effective", "skew", "df"))
    figures = np.array([value, *hall(value, share(sd, np.sqrt(effective)), skew, df)])
    if "below" in sums:  # A median's interval is its own.
        figures[1:] = np.where(
            sums["below"].notna(), [value - sums["below"], value + sums["above"]], figures[1:]
        )
    figures = np.where(sums["scale"] == "size", np.maximum(figures, 0), figures)
    return np.where(
        for_each(sums["metric"], lambda name: METRICS[name].root), np.sqrt(np.abs(figures)), figures
    )


def group_rates(sums: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """Each group's rates with their intervals. `is_reference` marks the group that others are set against."""
    rates = rates_of(sums, params.min_count)
    rates["is_reference"] = reference_rows(rates, params)
    return rates


def selection_margin(rate: np.ndarray | float, params: CheckParams) -> np.ndarray:
    """The widest gap from this selection rate that its target and the screen's ratios allow."""
    favourable, limits = params.measured.favourable_rate(rate), params.limits
    margin = np.minimum((1 - limits.impact_warning) * favourable, (limits.harm_ratio - 1) * (1 - favourable))
    return np.minimum(margin, params.target("selection_rate"))


def records_to_pass(rates: pd.DataFrame, params: CheckParams) -> np.ndarray:
    """For each rate under `min_count`, the further records for an 80% chance of passing its target.

    It assumes that the group fares as the whole attribute does. Reaching `min_count` takes far fewer, and
    only allows a comparison.
    """
    small = rates["insufficient"].to_numpy()
    if not small.any():
        return np.empty(0)
    metric = rates["metric"].to_numpy(dtype=object)
    family = rates.groupby(["attribute", "level", "metric"], dropna=False).ngroup().to_numpy()
    hits, total, support = (
        np.bincount(family, rates[name].to_numpy())[family][small]
        for name in ("numerator", "denominator", "support")
    )
    own, people = rates["support"].to_numpy()[small], rates["people"].to_numpy()[small]
    rate, margin = (
        (hits + 1) / (total + 2),
        np.array(list(map(params.target, metric[small], rates["scale"][small]))),
    )
    screened = (metric[small] == "selection_rate") & params.judges_screen
    margin = np.where(screened, selection_margin(rate, params), margin)
    # A number is measured in standard deviations, or as a multiple of its mean, which is about as large.
    scale = rates["scale"].to_numpy(dtype=object)[small]
    margin = np.where(scale == "size", np.log(np.maximum(margin, 1)), margin)
    spread, allowed = (
        np.where(scale == "share", rate * (1 - rate), 1),
        (margin / (ONE_SIDED_95 + normal_quantile((1 + POWER) / 2))) ** 2,
    )
    size = share(spread, np.maximum(allowed - spread / np.maximum(support - own, 1), allowed / 2))
    return np.ceil(share(np.maximum(size, params.min_count) * people, own)) - people


def find_data_gaps(rates: pd.DataFrame, min_count: int) -> pd.DataFrame:
    """Those of the rates that are under `min_count`, with the further records that would lift them to it.

    It assumes that new records resemble the old, so it has no answer while the denominator is 0.
    """
    small = rates["insufficient"].to_numpy()
    support, people = rates["support"].to_numpy()[small], rates["people"].to_numpy()[small]
    needed = np.where(support > 0, -(-min_count * people // np.maximum(support, 1)) - people, np.nan)
    keys = ["attribute", "group", "metric", *filled(rates, "level")]
    names = {name: rates[name].array[small] for name in keys}
    return pd.DataFrame(names | {"denominator": support, "records_needed": needed})


def with_pooled(rates: pd.DataFrame, metrics: Collection[str]) -> pd.DataFrame:
    """The rates, and one more row, marked `pooled`, wherever a single attribute has several small groups."""
    rates = rates.assign(pooled=False)
    is_small = rates["insufficient"].to_numpy(dtype=bool) & rates["second_attribute"].isna().to_numpy()
    if "least_squares" in rates:
        # Estimated groups are made of the same people, so their sizes do not add up.
        is_small = is_small & rates["least_squares"].isna().to_numpy()
    if not is_small.any():
        return rates
    poolable = rates["metric"].isin({*metrics} - {*SPAN_METRICS, "auc", "median"})
    small = rates[is_small & poolable & ~rates["unspecified"] & (rates["denominator"] > 0)]
    family = coded(*(small[name] for name in FAMILY))
    _, first, members = np.unique(family, return_index=True, return_counts=True)
    by_family = small.groupby(family)
    pools = small.iloc[first].reset_index(drop=True)
    pools = pools.assign(**by_family[[name for name in _SUMMED if name in small]].sum(min_count=1))
    if "hidden" in small:
        pools["hidden"] = by_family["hidden"].any()
    if "sd" in small:
        mean = (pools["numerator"] / pools["denominator"]).to_numpy()[family]
        spread = small["sd"] ** 2 + (small["numerator"] / small["denominator"] - mean) ** 2
        pools["sd"] = np.sqrt(np.bincount(family, spread * small["denominator"]) / pools["denominator"])
        pools["skew"] = by_family["skew"].mean() / np.sqrt(members)
    names = [f"pool of {count:,} small groups" for count in members]
    pools = pools.assign(group=names, first_group=names, is_reference=False, pooled=True)
    pools = pools[(members > 1) & (pools["support"] >= FEWEST_TESTED)]
    if pools.empty:
        return rates
    return pd.concat([rates, rates_of(pools, 0).assign(insufficient=True)], ignore_index=True)
