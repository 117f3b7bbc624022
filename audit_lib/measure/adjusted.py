"""Two groups compared with something held equal: a job, a stratum, a list, or the controls.

An estimator gives the two groups' adjusted rates. Those become rows of sums like any other, so the usual
limits, intervals and tests apply to them.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from audit_lib.columns import fixed
from audit_lib.data.counts import Counts
from audit_lib.measure.decisions import answers_by_level
from audit_lib.measure.groups import FEWEST_TESTED, partitions
from audit_lib.measure.intervals import ALPHA, TWO_SIDED_95, share, two_sided, weighted_holm
from audit_lib.measure.stratified import FEW_COMPARED, Adjusted, pooled_over_strata
from audit_lib.measure.sums import decision_parts, measurable, sides
from audit_lib.measure.variance import MOST_GAIN, shape
from audit_lib.metrics import METRICS
from audit_lib.params.decisions import CheckParams


class Measure(NamedTuple):
    truth: str
    level: str | None
    metric: str
    scale: str


class Adjuster(NamedTuple):
    """`estimate` takes rows of `counts`, which of them are the group's, and codes to hold equal as well.

    `unusable` has, by attribute, each column that could not be held equal, with the warning about it.
    `residuals` gives the counts with, as their amount, what each got less what the controls predict.
    Where `counts` are a sample, each of its people `stands_for` so many. Where it has one of each person's
    rows, `latest` has one from the latest periods.
    """

    counts: Counts
    estimate: Callable[[np.ndarray, np.ndarray, np.ndarray | None], dict[Measure, Adjusted]]
    unusable: Mapping[str, Mapping[str, str]] = MappingProxyType({})
    residuals: Callable[[], Counts] | None = None
    stands_for: float = 1
    latest: "Adjuster | None" = None

    @property
    def warnings(self) -> list[str]:
        return [*dict.fromkeys(one for why in self.unusable.values() for one in why.values() if one)]


def within_strata(
    counts: Counts, strata: np.ndarray, params: CheckParams, metrics: Iterable[str]
) -> Adjuster:
    """Compares each of the metrics within these strata."""
    facts = {str(name): column.to_numpy() for name, column in counts.facts.items()}
    quantities = dict(_quantities(counts, facts, params, set(metrics)))

    def estimate(rows: np.ndarray, member: np.ndarray, also: np.ndarray | None) -> dict[Measure, Adjusted]:
        codes = strata[rows].astype(np.int64)
        codes = codes if also is None else codes * (also.max() + 2) + also[rows]
        stratum = np.unique(codes, return_inverse=True)[1]
        own: dict[str, np.ndarray] = {
            name: facts[name][rows] for name in ("n", "w", "ww", "cluster", "list_id") if name in facts
        }
        found = {
            measure: pooled_over_strata(
                own, stratum, ~member, among[rows], [one[rows] for one in powers], centre
            )
            for measure, (among, powers, centre) in quantities.items()
        }
        return {measure: one for measure, one in found.items() if one}

    return Adjuster(counts, estimate)


def _quantities(
    counts: Counts, facts: dict[str, np.ndarray], params: CheckParams, metrics: set[str]
) -> Iterator[tuple[Measure, tuple[np.ndarray, list[np.ndarray], float]]]:
    """For each measure: what a row adds to its denominator, the row's mean powers, and their centre."""
    for truth in ("label", "outcome") if {"outcome", "outcome_level"} & set(facts) else ("label",):
        for level, decision, answer in answers_by_level(facts, truth, "decision", counts, params):
            parts = {} if decision is None else decision_parts(decision, answer)
            for metric in filter(metrics.__contains__, measurable(parts)):
                if truth == "label" or not METRICS[metric].basic:
                    hits, among = sides(metric, parts)
                    rate = np.nan_to_num(share(hits, among))
                    yield Measure(truth, level, metric, "share"), (among, [rate, rate], 0.0)
    for name, number in counts.numbers.items():
        if name in metrics:
            powers = [facts[f"{name}:{power}"] for power in range(1, 3 if number.scale == "share" else 5)]
            yield Measure("label", None, name, number.scale), (facts[f"{name}:has"], powers, number.centre)


def adjusted_sums(
    adjuster: Adjuster,
    references: Mapping[str, str],
    params: CheckParams,
    *,
    rows: np.ndarray | None = None,
    also: np.ndarray | None = None,
    pairs: Iterable[tuple[str, str, str]] | None = None,
    pools: Mapping[str, Collection[str]] = MappingProxyType({}),
) -> list[dict[str, Any]]:
    """Two rows of sums for each pair of groups and measure, among the `rows` that are marked.

    `pairs` each name an attribute and two groups. By default each group of a single attribute
    is set against the reference, and where the reference lies between two, so are the lowest and the highest.
    A name that is no group's stands for the attribute's groups in `pools` together.
    """
    counts, records = adjuster.counts, []
    rows = np.ones(len(counts.facts), dtype=bool) if rows is None else rows
    named = None if pairs is None else list(pairs)
    for part in partitions(counts, intersectional=bool(named)):
        people = np.bincount(part.codes, counts.facts["n"].to_numpy() * rows, len(part.names))
        sizes = {name: size for name, size in zip(part.names, people, strict=True) if size}

        pool = np.isin(part.names, list(pools.get(part.attribute, ())))

        def compared(*names: str, part: Any = part, pool: np.ndarray = pool) -> dict[Measure, Adjusted]:
            sides = (np.equal(part.names, name) if name in part.names else pool for name in names)
            own, other = (side[part.codes] for side in sides)
            both = np.flatnonzero(rows & (own | other))
            return adjuster.estimate(both, own[both], also)

        if named is None:
            found = _against_reference(sizes, references.get(part.attribute), compared, counts, params)
        else:
            wanted = [names for attribute, *names in named if attribute == part.attribute]
            sizes |= {name: people @ pool for name, _ in wanted if name not in part.names and people @ pool}
            found = ((names, 1, compared(*names)) for names in wanted if sizes.keys() >= set(names))
        for names, picked_from, estimates in found:
            who = {
                "attribute": part.attribute,
                "second_attribute": (*part.of, None)[1],
                "picked_from": picked_from,
            }
            who["of_pool"] = names[0] not in part.names
            who["against_reference"] = picked_from == 1
            who["large"] = min(sizes[name] for name in names) >= params.min_count
            for measure, one in estimates.items():
                records += [who | row for row in _sums(names, measure, one, adjuster.stands_for)]
    return records


def _against_reference(
    sizes: dict[str, float],
    reference: str | None,
    compared: Callable[..., dict[Measure, Adjusted]],
    counts: Counts,
    params: CheckParams,
) -> Iterator[tuple[list[str], int, dict[Measure, Adjusted]]]:
    """Two names, how many groups the first was picked from after seeing the gaps, and their estimates."""
    large = [
        name for name, size in sizes.items() if size >= params.min_count and name not in counts.non_answers
    ]
    # A group under `min_count` cannot pass, but can be behind.
    small = [name for name, size in sizes.items() if FEWEST_TESTED <= size < params.min_count]
    small = [name for name in small if name not in counts.non_answers]
    reference = reference if reference in large else max(large, key=sizes.__getitem__, default=None)
    gaps: dict[Measure, list[tuple[float, str]]] = {}
    for name in (name for name in (*large, *small) if reference and name != reference):
        yield [name, str(reference)], 1, (estimates := compared(name, reference))
        for measure, one in estimates.items():
            if one.people.min() >= params.min_count:
                gaps.setdefault(measure, []).append((one.values[0] - one.values[1], name))
    ends: dict[tuple[str, str], list[Measure]] = {}
    for measure, found in gaps.items():
        if min(found)[0] < 0 < max(found)[0]:
            ends.setdefault((min(found)[1], max(found)[1]), []).append(measure)
    for names, measures in ends.items():
        estimates = {measure: one for measure, one in compared(*names).items() if measure in measures}
        yield list(names), len(large) - 1, estimates


def _sums(names: list[str], measure: Measure, found: Adjusted, stands_for: float) -> Iterator[dict[str, Any]]:
    """`effective` is the size of a plain sample whose rate would have this variance."""
    values, people, figures = found.values, found.people.astype(float), {}
    if found.moments is None:
        values = values.clip(0, 1)
        spread = values * (1 - values)
    else:
        spread, figures["skew"], figures["df"] = shape([np.zeros(2), *found.moments], people, people)
        figures["sd"] = np.sqrt(spread)
    variances = np.maximum(found.variances, np.nan_to_num(share(spread, MOST_GAIN * people)))
    figures |= {
        "numerator": values * people,
        "effective": np.where(spread > 0, np.nan_to_num(share(spread, variances)), people),
        **dict.fromkeys(("denominator", "support", "people"), people),
        "represented": people * stands_for,
    }
    for at, name in enumerate(names):
        yield {
            **measure._asdict(),
            **{column: both[at] for column, both in figures.items()},
            "group": name,
            "pair": "\n".join(names),
            "is_reference": bool(at),
            "overlap": found.overlap,
            **found.beside,
        }


def as_sums(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Rows of sums for `compare`. Each `pair` is a segment, so that its two groups meet only each other."""
    sums = pd.DataFrame(records)
    usual = {"truth": "label", "scale": "share", "unspecified": False, "selective": False}
    usual |= dict.fromkeys(("level", "segment_of", "second_attribute"))
    return sums.assign(
        **{name: one for name, one in usual.items() if name not in sums}, segment=sums.get("pair")
    )


def adjusted_table(further: pd.DataFrame) -> pd.DataFrame:
    """One row a group: its rate of positive decisions minus the reference's, at equal `controls`.

    For amounts it is the mean, in their own unit, and for a ranking with no selection, the exposure. Tiers
    and classes have a row for each `level`.

    `raw` is the same difference on the same rows with nothing held equal. `overlap` is the smaller of the
    two groups' shares that have a counterpart in the other; the difference describes only those.
    `reading` is `remains`, `reverses`, `appears`, `vanishes`, `unclear`, `no_gap` or `insufficient`.
    `masked_group` is a group whose adjusted gap fails, and is over twice its raw one. Where a group fails
    against another than the reference, `rival` and `rival_gap` say which and by how much.
    """
    if further.empty or not (further["basis"] == "controls").any():
        return pd.DataFrame()
    own = further[(further["basis"] == "controls") & further["required"] & (further["raw_scope"] == "")]
    own = own.assign(behind=own["group"].where(own["worse"], own["reference"]), level=own["level"].fillna(""))
    keys, gaps = (
        ["attribute", "level", "group", "reference"],
        own[(own["kind"] == "gap") & own["large"].astype(bool)],
    )
    failed = own[own["standing"] == "breach"].drop_duplicates(["attribute", "level", "behind"])
    rows = gaps[gaps["against_reference"].astype(bool)].reset_index(drop=True)
    difference, low, high = (rows[f"difference{end}"] for end in ("", "_low", "_high"))
    enough = rows["status"].ne("insufficient") & difference.notna()
    error = share(difference.abs(), np.where(difference > 0, difference - low, high - difference))
    p_value = rows["p_value"].fillna(pd.Series([two_sided(TWO_SIDED_95 * one) for one in error]))
    significant = rows["significant"].where(rows["p_value"].notna(), weighted_holm(p_value) <= ALPHA)
    raw_gap, same_way = (rows["raw_low"] > 0) | (rows["raw_high"] < 0), difference * rows["raw"] > 0
    few = rows["overlap"] < FEW_COMPARED
    # A gap has vanished only if the interval excludes half of the raw one, and is inside the limit.
    left = np.maximum(low.abs(), high.abs())
    readings = {
        "insufficient": ~enough,
        "appears": ~raw_gap & significant,
        "no_gap": ~raw_gap,
        "reverses": ~same_way & significant,
        "remains": same_way & (p_value <= ALPHA),
        "vanishes": (left < rows["raw"].abs() / 2) & ~(rows["bound"] > rows["limit"]) & ~few,
    }
    table = rows[keys].assign(
        **{
            name: one.where(enough)
            for name, one in {"difference": difference, "low": low, "high": high}.items()
        },
        p_value=p_value,
        **rows[["raw", "raw_low", "raw_high", "overlap"]],
        sampled=rows["raw_rows"],
        significant=significant,
        few=few,
        reading=np.select([one.astype(bool) for one in readings.values()], list(readings), "unclear"),
        masked_group=None,
        rival=None,
        rival_gap=np.nan,
    )
    for row in failed.itertuples():
        ahead = row.reference if row.behind == row.group else row.group
        at = (table["attribute"] == row.attribute) & (table["level"] == row.level)
        at &= table["group"] == (row.group if row.against_reference else row.behind)
        if not row.against_reference:
            table.loc[at, ["rival", "rival_gap"]] = (
                ahead,
                row.difference * (1 if row.behind == row.group else -1),
            )
        if row.raw / row.difference < 0.5:
            table.loc[at, "masked_group"] = row.behind
    table["level"] = table["level"].where(table["level"] != "")
    return fixed("adjusted", table)
