"""Comparisons that the totals do not make, judged by the same rules.

| `basis` | Compares | It must pass |
|---|---|---|
| `undecided`, `dropped` | The share of rows with no decision, or left out in the first notebook | No |
| `by`, `strata`, `lists`, `controls` | The gap with these held equal | Yes |
| `latest` | The latest three periods together, in each part as well | Each attribute over everyone |
| `top` | Who reaches the top of a long list | The top tenth |
| `stages` | Each stage within each segment, where `hide_counts_under` keeps those out of the rates | No |

`scope` says the basis in words. For amounts with `controls`, and for exposure in lists, the adjusted gap
`decides` in place of the raw one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from audit_lib.columns import fixed
from audit_lib.data.counts import NOT_RECORDED, Counts
from audit_lib.data.numbers import TOP_SHARES
from audit_lib.measure.adjusted import Adjuster, adjusted_sums, as_sums, within_strata
from audit_lib.measure.evidence import look_share
from audit_lib.measure.groups import latest_periods
from audit_lib.measure.left_out import left_out_sums
from audit_lib.measure.parts import parts_that_fail, places_of, rates_among, uneven_parts
from audit_lib.measure.rates import rates_of, references_in
from audit_lib.measure.stratified import FEW_COMPARED
from audit_lib.measure.sums import tuples, where_of
from audit_lib.measure.verdicts import BEHIND, compare, further_share
from audit_lib.params.decisions import CheckParams
from audit_lib.text import fold, listed, sentences

LEFT_OUT = ("undecided", "dropped")
# A higher part of a list is compared only if it has this many places.
_FEWEST_AT_THE_TOP = 20
_OTHER_JUDGED = ("unconfirmed", "unsettled", "settled")


@dataclass(frozen=True)
class _Family:
    """Sums to compare. `decides` is the metric whose raw gap they replace, in `segment` and `raw_scope`.

    Without a `scope`, each comparison is of a stage in a segment, and says which.
    """

    basis: str
    scope: str
    sums: pd.DataFrame
    required: bool = True
    metrics: tuple[str, ...] = ()
    decides: str = ""
    segment: str | None = None
    raw_scope: str = ""


class _Raw(NamedTuple):
    """The audit's people, rates and comparisons over all the periods, or `when` the latest are named."""

    when: str
    people: int
    rates: pd.DataFrame
    comparisons: pd.DataFrame


def further_comparisons(
    counts: Counts,
    rates: pd.DataFrame,
    comparisons: pd.DataFrame,
    params: CheckParams,
    controls: Adjuster | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `comparisons`, with the standing `adjusted` where another decides, and the further comparisons."""
    if not (budget := further_share(rates, params)):
        return comparisons, pd.DataFrame()
    budget *= look_share(len(counts.names.get("period", ())))
    references = references_in(rates)
    raws, latest = [_Raw("", counts.total, rates, comparisons)], []
    for when, rows in _time_windows(counts)[1:]:
        latest.append(family := _Family("latest", when, rates_among(counts, rows, references, params)))
        raws.append(_Raw(when, counts.people_in(rows), family.sums, _judged(family, rates, params, budget)))
    families = [
        *(_Family(*one, required=False, metrics=("left_out",)) for one in left_out_sums(counts, params)),
        *_pooled(counts, references, params),
        *latest,
        *_top_of_lists(counts, references, params),
        *_stages_in_segments(counts, references, params),
    ]
    adjusters = []
    if "list_id" in counts.facts:
        lists = within_strata(counts, counts.facts["list_id"].to_numpy(), params, _limited_metrics(params))
        adjusters.append(("lists", "within each list", lists, "exposure"))
    if controls:
        decides = "mean" if params.measured.continuous else ""
        adjusters.append(("controls", _at_equal(params.controls), controls, decides))
    for (basis, scope, adjuster, decides), raw in product(adjusters, raws):
        families += _adjusted_families(basis, scope, adjuster, decides, raw, references, params)
    if not (families := [one for one in families if len(one.sums)]):
        return comparisons, pd.DataFrame()
    bases = [one.basis for one in families]
    further = pd.concat(
        [_judged(one, rates, params, budget / len(set(bases)) / bases.count(one.basis)) for one in families],
        ignore_index=True,
    )
    for attribute, unusable in controls.unusable.items() if controls else ():
        own = (further["basis"] == "controls") & (further["attribute"] == attribute)
        held = _at_equal([name for name in params.controls if name not in unusable])
        further.loc[own, "scope"] = further.loc[own, "scope"].str.replace(
            _at_equal(params.controls), held, n=1
        )
    further = fixed("further_comparisons", further)
    return _with_adjusted_standing(comparisons, further, params), _with_adjusted_standing(
        further, further, params
    )


def _judged(family: _Family, rates: pd.DataFrame, params: CheckParams, budget: float) -> pd.DataFrame:
    alone: dict[str, Any] = {"time": None, "by": [], "stages": []}
    if family.metrics:
        alone |= {"metrics": list(family.metrics), "frameworks": []}
    sums = family.sums.assign(**rates.filter(["never_negative"]).iloc[0])
    selective = dict(rates[["truth", "selective"]].drop_duplicates().to_numpy())
    sums = sums.assign(selective=sums["truth"].map(selective))
    rows = compare(rates_of(sums, params.min_count), params.model_copy(update=alone), budget)
    if "pair" in sums:
        keys = ["attribute", "segment", "truth", "level", "metric"]
        beside = [
            name
            for name in sums
            if name in ("overlap", "against_reference", "large", "of_pool") or name.startswith("raw")
        ]
        rows = rows.astype(dict.fromkeys(keys, object)).merge(
            sums.loc[sums["is_reference"], [*keys, *beside]].astype(dict.fromkeys(keys, object)), how="left"
        )
        rows["role"] = rows["role"].mask(rows.get("of_pool", pd.Series(False, rows.index)).eq(True), "pooled")
    if family.basis == "latest":
        rows = rows.assign(fewest_people=sums["people"].min())
    whole = rows["single"] & (rows["segment"].isna() | ("pair" in sums))
    in_full = (whole & family.required) | bool(family.decides)
    columns = dict(rates[["segment", "segment_of"]].drop_duplicates().to_numpy())
    # The table of adjusted gaps lists every large group's gap at equal controls, judged or not, and a
    # small group's can set its raw gap aside.
    kept = rows["standing"].isin(BEHIND) | (in_full & rows["standing"].isin(_OTHER_JUDGED))
    kept |= (
        (rows["kind"] == "gap")
        & (family.basis == "controls")
        & (rows.get("large", True) | (rows["metric"] == family.decides))
    )
    return rows[kept & (rows["group"] != rows["reference"])].assign(
        basis=family.basis,
        scope=lambda rows: (
            family.scope or [_stage_in_segment(one, family.raw_scope) for one in rows["segment"]]
        ),
        required=lambda rows: whole[rows.index] & family.required,
        decides=lambda rows: rows["metric"] == family.decides,
        raw_scope=family.raw_scope,
        segment=lambda rows: rows["segment"] if family.basis in (*LEFT_OUT, "latest") else family.segment,
        segment_of=lambda rows: [columns.get(name) for name in rows["segment"]],
    )


def _with_adjusted_standing(raw: pd.DataFrame, further: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """The raw comparisons, with the standing `adjusted` where most of both groups were adjusted and that gap
    decides.

    A raw failure stands where the adjusted gap fails too, against the same group. Where too few people were
    adjusted to judge, the raw gap neither fails nor passes. A median follows the mean.
    """
    judged, compared, failing = set(), set(), set()
    for row in tuples(further[further["decides"] & (further["overlap"] >= FEW_COMPARED)]):
        place = (row.attribute, row.metric, row.raw_scope, where_of(row)[0])
        compared |= (both := {(*place, row.group), (*place, row.reference)})
        judged |= both if row.status in ("pass", "fail") else set()
        failing |= {(*place, _behind(row))} if row.standing == "breach" else set()
    # A gap at equal `by` is decided at equal controls, if that column is one of them.
    same = {
        sentences(_at_equal([name]), when): when
        for name in _among_controls(params)
        for when in ("", *further["scope"][further["basis"] == "latest"])
    }

    def standing(row: Any) -> str:
        metric, scope = "mean" if row.metric == "median" else row.metric, getattr(row, "scope", "")
        place = (row.attribute, metric, same.get(scope, scope), where_of(row)[0])
        both = {(*place, row.group), (*place, row.reference)}
        if row.standing == "breach" and (*place, _behind(row)) in failing:
            return "breach"
        if both <= compared and not both <= judged and row.standing in BEHIND:
            return "insufficient" if row.single and not where_of(row)[0] else "adjusted"
        return "adjusted" if both <= judged else row.standing

    rows = raw["standing"].notna() & raw["metric"].isin({"median", *(place[1] for place in compared)})
    rows &= raw["segment"].isna() | raw["segment"].isin({place[3] for place in compared})
    rows &= ~raw.get("decides", pd.Series(False, raw.index))
    standings = pd.Series(
        list(map(standing, tuples(raw[rows]))), raw.index[rows], dtype=raw["standing"].dtype
    )
    return raw.assign(standing=raw["standing"].mask(rows, standings))


def with_explained_changes(changes: pd.DataFrame, further: pd.DataFrame) -> pd.DataFrame:
    """A raw gap that has moved is no breach where the adjusted gap decides, and fails nowhere."""
    if changes.empty or further.empty:
        return changes
    deciding = tuples(further[further["decides"]])
    explained = {
        (row.attribute, row.metric, frozenset((row.group, row.reference)))
        for row in deciding
        if row.required and row.overlap >= FEW_COMPARED and row.status in ("pass", "fail")
    }
    failing = {row.attribute for row in deciding if row.standing in BEHIND}
    stands = [
        row.attribute in failing
        or (row.attribute, row.metric.replace("median", "mean"), frozenset((row.group, row.reference)))
        not in explained
        for row in tuples(changes)
    ]
    return changes.assign(breach=changes["breach"] & np.array(stands))


def _among_controls(params: CheckParams) -> list[str]:
    return [name for name in params.by if fold(name) in map(fold, params.controls)]


def _behind(row: Any) -> str:
    return row.group if row.worse else row.reference


def _pooled(counts: Counts, references: Mapping[str, str], params: CheckParams) -> Iterator[_Family]:
    """Among everyone, and in the latest periods."""
    held = [("by", [name], f"by{at}") for at, name in enumerate(params.by)]
    if sorted(params.strata) not in [names for _, names, _ in held]:
        held.append(("strata", params.strata, "stratum"))
    for basis, names, fact in held:
        if fact in counts.facts:
            adjuster = within_strata(counts, counts.facts[fact].to_numpy(), params, _limited_metrics(params))
            for when, rows in _time_windows(counts):
                sums = as_sums(adjusted_sums(adjuster, references, params, rows=rows))
                yield _Family(basis, sentences(_at_equal(names), when), sums)


def _limited_metrics(params: CheckParams) -> list[str]:
    """The metrics that some limit applies to."""
    return [*params.metrics, *params.limits.parity_metrics, *["selection_rate"] * params.judges_screen]


def _stages_in_segments(
    counts: Counts, references: Mapping[str, str], params: CheckParams
) -> Iterator[_Family]:
    if params.hide_counts_under and params.by and params.stages:
        shown = params.model_copy(update={"hide_counts_under": 0})
        for when, rows in _time_windows(counts):
            rates = rates_among(counts, rows, references, shown)
            crossed = rates[rates["segment_of"].isin(list(shown.crossings))]
            yield _Family("stages", "", crossed, required=False, raw_scope=when)


def _stage_in_segment(name: str, when: str) -> str:
    segment, _, stage = name.rpartition("+")
    return sentences(f"in {segment} at the {stage} stage", when)


def _time_windows(counts: Counts) -> list[tuple[str, np.ndarray | None]]:
    return [("", None), *filter(None, [latest_periods(counts)])]


def _at_equal(names: list[str]) -> str:
    return f"at equal {listed(names)}" if names else "with no control held equal"


def _top_of_lists(counts: Counts, references: Mapping[str, str], params: CheckParams) -> Iterator[_Family]:
    if "depth" not in counts.facts or "exposure" not in params.metrics:
        return
    long = counts.where(counts.facts["depth"].to_numpy() != NOT_RECORDED)
    lists = np.asarray(long.facts.get("list_id", np.zeros(len(long.facts), dtype=int)))
    for (when, rows), (at, part) in product(_time_windows(long), enumerate(TOP_SHARES)):
        reached = long.facts["depth"].to_numpy() > at
        places = long.facts["n"].to_numpy() @ (reached if rows is None else reached & rows)
        if places >= (_FEWEST_AT_THE_TOP if at else 1):
            top = within_strata(
                long.with_facts(decision=reached.astype(int)), lists, params, ["selection_rate"]
            )
            sums = as_sums(adjusted_sums(top, references, params, rows=rows))
            scope = sentences(f"in the top {100 * part:g}%", when)
            yield _Family("top", scope, sums, not at, ("selection_rate",), raw_scope=when)


def _adjusted_families(
    basis: str,
    scope: str,
    adjuster: Adjuster,
    decides: str,
    raw: _Raw,
    references: Mapping[str, str],
    params: CheckParams,
) -> Iterator[_Family]:
    """The adjusted gaps in one window of time: of everyone, pooled within segments, and of doubtful parts."""
    adjuster = adjuster.latest if raw.when and adjuster.latest else adjuster
    counts = adjuster.counts
    if not (window := latest_periods(counts) if raw.when else ("", None)):
        return
    when, rows = window
    family = partial(_Family, basis, decides=decides, raw_scope=when)
    adjuster = adjuster._replace(stands_for=raw.people / max(counts.people_in(rows), 1))

    def sums(**where: Any) -> pd.DataFrame:
        records = adjusted_sums(adjuster, references, params, **where)
        return as_sums([one for one in records if not decides or one["metric"] == decides])

    yield family(sentences(scope, when), as_sums(adjusted_sums(adjuster, references, params, rows=rows)))
    if decides and decides not in params.metrics:
        return
    for at, name in enumerate(params.by if decides else ()):
        if basis != "controls" or name not in _among_controls(params):
            pooled, held = (
                sums(also=counts.facts[f"by{at}"].to_numpy(), rows=rows),
                sentences(_at_equal([name]), when),
            )
            yield family(f"{scope}, and {held}", pooled, raw_scope=held)
    doubtful = [parts_that_fail(raw.comparisons, decides)]
    if adjuster.residuals:
        doubtful.append(uneven_parts(adjuster.residuals(), rows, references, params))
    for segment, where in places_of(pd.concat(doubtful), counts, rows, raw.rates, params):
        yield family(sentences(scope, when), sums(**where), required=False, segment=segment)


def unadjusted_estimates(counts: Counts, params: CheckParams) -> list[str]:
    """A warning for each estimated attribute that would have to pass a comparison of recorded groups."""
    keys = [f"`{key}`" for key in ("by", "strata", "controls", "list_id") if getattr(params, key)]
    asked = [f"at equal {listed(keys)}"] * bool(keys)
    if "depth" in counts.facts and (counts.facts["depth"] != NOT_RECORDED).any():
        asked.append("at the top of a list")
    return [
        f"The groups of {attribute} are estimated, so they cannot be compared {' or '.join(asked)}. The "
        "audit cannot pass without that comparison."
        for attribute in counts.chances
        if asked
    ]


def further_obstacles(further: pd.DataFrame, counts: Counts) -> dict[str, str]:
    """What keeps an attribute from passing among these: as in `obstacles`, or too few `recent` records."""
    rows = tuples(further)
    held = {}
    if latest_periods(counts):
        compared = {row.attribute for row in rows if row.basis == "latest"}
        held = {str(name): "recent" for name in counts.groups if name not in compared}
    held |= {
        row.attribute: "open" for row in rows if row.required and row.standing in ("unconfirmed", "unsettled")
    }
    for urgent in reversed(BEHIND):
        held |= {row.attribute: urgent for row in rows if row.standing == urgent}
    return held
