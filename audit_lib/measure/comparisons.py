"""Which two groups an audit compares. The public tables are views of one table of these comparisons.

`kind` is `gap` (against the reference), `range` (against the best-placed group), `impact` (favourable rate
over the highest), `harm` (unfavourable rate over the lowest) or `rare` (a ratio of wrongful decisions).

`role` is `listed` for the rows of the public tables. A `pooled` row joins an attribute's small groups, and a
`widest` row is of the two groups that are least sure to pass, where no listed row has them.

A *family* is the rates that are compared with each other: those of one attribute and metric, in one segment.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from audit_lib.measure.groups import FEWEST_TESTED
from audit_lib.measure.intervals import ONE_SIDED_95, TWO_SIDED_95, share, wilson
from audit_lib.measure.means import pooled_sd
from audit_lib.measure.rates import FAMILY, with_pooled
from audit_lib.measure.sums import Columns, coded, family_total, first_row, for_each, labels_of
from audit_lib.metrics import METRICS, SPAN_METRICS
from audit_lib.params.decisions import FEWEST_SHARED, CheckParams
from audit_lib.params.sections import PARITY_LIMITS

RATIOS = ("impact", "harm", "rare")
PARITY_METRICS = tuple(PARITY_LIMITS)
# A ratio of rare harms counts only where the two rates differ by this much.
RARE_GAP = 0.02
# The figures that a comparison keeps of each side.
_SIDE: tuple[str, ...] = ("numerator", "denominator", "value", "low", "high", "effective", "people")
_SIDE += ("represented", "sd", "df", "skew", "weighted")
_LABELS = ("truth", "attribute", "group", "metric", "segment", "segment_of", "level", "scale")
# Of a family's part of the error allowed, what goes to its small groups.
_SMALL_SHARE = 0.2


class _Pairs(NamedTuple):
    """Comparisons of one kind. `own` and `other` are rows of the rates."""

    kind: str
    own: np.ndarray
    other: np.ndarray
    widest: bool = False


def of_kind(comparisons: pd.DataFrame, *kinds: str) -> pd.DataFrame:
    """The listed comparisons of these kinds."""
    return comparisons[comparisons["kind"].isin(kinds) & (comparisons["role"] == "listed")]


def pair_up(table: pd.DataFrame, params: CheckParams) -> Columns:
    """The columns of the comparisons, with both sides' counts and nothing judged yet.

    `share` is a pair's part of the error allowed to its family. `small` marks the pairs that are under
    `min_count` and can fail the audit all the same, and `tested_alone` those that can stop a pass.
    Comparisons of the same two rates have the same `question`.
    """
    rates = _columns(table, params)
    found = list(_pairs(rates, params))
    block = np.repeat(np.arange(len(found)), [len(one.own) for one in found])
    own, other = np.concatenate([one.own for one in found]), np.concatenate([one.other for one in found])
    order = np.argsort(rates["family"][own], kind="stable")
    block, own, other = block[order], own[order], other[order]

    pairs = {"truth": rates["truth"][own], "kind": np.array([one.kind for one in found], dtype=object)[block]}
    pairs |= {name: rates[name][own] for name in ("attribute", "group", "metric")}
    pairs["reference"] = rates["group"][other]
    for side, rows in (("group", own), ("reference", other)):
        pairs |= {f"{side}_{name}": rates[name][rows] for name in _SIDE if name in rates}
    kept = ("unspecified", "selective", "segment", "segment_of", "level", "scale", "single", "never_negative")
    pairs |= {name: rates[name][own] for name in (*kept, "lower_is_worse") if name in rates}
    if "competition" in rates:
        competition = np.nan_to_num(rates["competition"])
        _widen(pairs, np.minimum(competition[own], competition[other]))
    if "hidden" in rates:
        pairs["hidden"] = rates["hidden"][own] | rates["hidden"][other]

    role = np.where(np.array([one.widest for one in found])[block], 2, rates["pooled"][own])
    few, few_other = rates["insufficient"][own], rates["insufficient"][other]
    testable = (few | few_other) & (own != other) & ~pairs["unspecified"]
    testable &= for_each(pairs["metric"], lambda name: name not in (*SPAN_METRICS, "auc"))
    support = np.minimum(rates["support"][own], rates["support"][other])
    small = testable & (support >= FEWEST_TESTED)
    return pairs | {
        "role": np.array(["listed", "pooled", "widest"], dtype=object)[role],
        "question": coded(np.minimum(own, other), np.maximum(own, other)),
        "sufficient": ~(few | few_other),
        "tested_alone": testable & (support >= FEWEST_SHARED),
        "small": small,
        "only_group_small": few & ~few_other,
        "share": _shares(rates, own, other, small)
        / (rates["picked_from"][own] if "picked_from" in rates else 1),
    }


def _columns(table: pd.DataFrame, params: CheckParams) -> Columns:
    """The rates that are compared, each with its `family` and the row of its `reference`, or else -1."""
    if "scale" not in table:
        # Spans, whose lone segment would repeat the whole.
        table = table[table["segment"].isna()] if table["segment"].nunique() == 1 else table
        table = table.assign(scale="share", level=None, segment_of=None)
    table = with_pooled(table.reset_index(drop=True), [*params.judged, "selection_rate"])
    numbers = (*_SIDE, "support", "competition", "picked_from")
    marks = ("unspecified", "selective", "insufficient", "is_reference", "pooled", "never_negative", "hidden")
    rates = {name: labels_of(table[name]) for name in _LABELS}
    rates |= {name: table[name].to_numpy(dtype=float) for name in numbers if name in table}
    rates |= {name: table[name].to_numpy(dtype=bool) for name in marks if name in table}
    rates["single"] = table["second_attribute"].isna().to_numpy()
    rates["family"] = coded(*(table[name] for name in FAMILY))
    # A metric that needs no label would repeat itself against the outcome.
    repeated = (rates["truth"] != "label") & for_each(rates["metric"], lambda name: METRICS[name].basic)
    if repeated.any():
        rates = {name: values[~repeated] for name, values in rates.items()}
    rates["reference"] = first_row(rates["family"], rates["is_reference"])
    rates["lower_is_worse"] = for_each(rates["metric"], params.lower_is_worse)
    return rates


def _pairs(rates: Columns, params: CheckParams) -> Iterator[_Pairs]:
    family, reference, small = rates["family"], rates["reference"], rates["insufficient"]
    row, lower = np.arange(len(family)), rates["lower_is_worse"]

    def of_metric(*names: str) -> np.ndarray:
        return for_each(rates["metric"], names.__contains__)

    def against(kind: str, other: np.ndarray, among: np.ndarray) -> _Pairs:
        """A pool of small groups is compared only with a large group."""
        own = np.flatnonzero(among & (other >= 0) & ~(rates["pooled"] & small[other]))
        return _Pairs(kind, own, other[own])

    yield against("gap", reference, row != reference)

    named = ~rates["unspecified"] & ~rates["pooled"] & (rates["denominator"] > 0)
    ranked = named & of_metric(*PARITY_METRICS, *params.judged)
    ranked &= ~small | (family_total(family, ranked & ~small) == 0)
    harm = np.where(lower, -rates["value"], rates["value"])
    best = first_row(family, ranked, harm, -rates["effective"], row != reference)

    others = (best >= 0) & ~small[best] & ~small & (row != best)
    worst = first_row(family, others & named, -harm, -rates["effective"])
    # Where every group is set against the best, the gaps have set each against the reference already.
    each = for_each(rates["metric"], lambda name: METRICS[name].against_best)
    yield against(
        "range", best, np.where(each, others & (best != reference) & (row != reference), row == worst)
    )

    screen = ["impact", "harm"] if params.measured.ordered else ["impact"]
    yield from (against(kind, best, of_metric("selection_rate")) for kind in screen)

    wrongful = {*params.measured.opportunity, *params.own_metrics} if params.measured.ordered else set()
    rare = of_metric(*wrongful.intersection(params.judged)) & (rates["scale"] == "share")
    # A rare harm is set against the group whose harm is most surely low, and against the reference.
    surest = first_row(family, ranked & rare, np.where(lower, -rates["low"], rates["high"]), row != reference)
    harmed = np.where(lower, 1 - rates["value"], rates["value"])
    for other in (surest, np.where(ranked[reference] & (reference != surest), reference, -1)):
        apart = (harmed - harmed[other]).round(12) >= RARE_GAP
        yield against("rare", other, rare & apart & (harmed > params.limits.rare_harm_ratio * harmed[other]))

    overall = rates["single"] & pd.isna(rates["segment"]) & ~of_metric(*SPAN_METRICS)
    for at in np.flatnonzero(overall & (row == worst) & (family_total(family, ranked) > 2)):
        metric, members = rates["metric"][at], np.flatnonzero(ranked & (family == family[at]))
        kinds = ["range"] if metric in params.judged or params.limits.parity(metric) else []
        for kind in kinds + screen * (metric == "selection_rate"):
            behind, ahead = _widest_pair(rates, members, kind)
            if ahead != best[at] or (kind == "range" and behind != at):
                yield _Pairs(kind, np.array([behind]), np.array([ahead]), widest=True)


def _widest_pair(rates: Columns, members: np.ndarray, kind: str) -> tuple[int, int]:
    """The member that could be furthest behind another by a one-sided 95% bound, and that other.

    They need not be the highest and the lowest, because a smaller group between those has a wider bound.
    A ratio is a difference of logarithms, so Newcombe's sum of two arms ranks the pairs for each `kind`.
    """
    value, size, low, high = (rates[name][members] for name in ("value", "effective", "low", "high"))
    scale, metric, lower_is_worse = (
        rates[name][members[0]] for name in ("scale", "metric", "lower_is_worse")
    )
    if metric == "auc" or scale != "share":
        low, high = (value + (end - value) * ONE_SIDED_95 / TWO_SIDED_95 for end in (low, high))
    else:
        low, high = wilson(value * size, size, ONE_SIDED_95)
    levels = np.array([low, value, high])
    levels = np.log(np.maximum(levels, 1e-300)) if scale == "size" else levels
    harms = 1 - levels[::-1] if lower_is_worse else levels
    if kind == "impact":
        harms = -np.log(np.maximum(1 - harms, 1e-12))
    elif kind == "harm":
        harms = np.log(np.maximum(harms, 1e-12))
    least, middle, most = harms
    bounds = middle[:, None] - middle + np.hypot((most - middle)[:, None], middle - least)
    if scale == "amount":
        sd, people = rates["sd"][members], rates["denominator"][members]
        bounds /= np.maximum(pooled_sd(sd[:, None], people[:, None], sd, people), 1e-300)
    np.fill_diagonal(bounds, -np.inf)
    behind, ahead = np.unravel_index(bounds.argmax(), bounds.shape)
    return members[behind], members[ahead]


def _widen(pairs: Columns, competition: np.ndarray) -> None:
    """Where one group's gain is another's loss, their gap varies more than two separate estimates would."""
    one, other = (pairs[f"{side}_high"] - pairs[f"{side}_low"] for side in ("group", "reference"))
    inflation = 1 + competition * np.nan_to_num(share(2 * one * other, one**2 + other**2))
    for side in ("group", "reference"):
        value, effective = pairs[f"{side}_value"], pairs[f"{side}_effective"] / inflation
        pairs[f"{side}_effective"] = effective
        limits = wilson(value.clip(0, 1) * effective, effective)
        for end, limit in zip((f"{side}_low", f"{side}_high"), limits, strict=True):
            wider = np.where(
                pairs["scale"] == "share", limit, value + (pairs[end] - value) * np.sqrt(inflation)
            )
            pairs[end] = np.where(inflation > 1, wider, pairs[end])


def _shares(rates: Columns, own: np.ndarray, other: np.ndarray, small: np.ndarray) -> np.ndarray:
    """Half of a family's error goes to comparisons with the reference, and half to all pairs alike.

    That pays for picking the highest or lowest group after seeing the data. Where there are small groups
    to test, they take a fifth of the whole, and half of that pooled.
    """
    family, reference, large = rates["family"], rates["reference"], ~rates["insufficient"]
    sufficient = family_total(family, large)[own]
    any_pair = 2 / np.maximum(sufficient * (sufficient - 1), 2)
    # Among equally large groups the reference was picked by its results, so each could have been it.
    tied = large & ~rates["unspecified"] & (rates["people"] == rates["people"][reference])
    ties = 1.0 * tied[own] + (tied[other] & (own != other))
    fixed = ties / np.maximum(family_total(family, tied)[own] * (sufficient - 1), 1)
    anchored = (reference >= 0) & large[reference]
    anchored &= for_each(rates["metric"], lambda name: not METRICS[name].against_best)

    tested = np.bincount(own[small], minlength=len(family)) > 0
    alone, pooled = (family_total(family, tested & rows)[own] for rows in (~rates["pooled"], rates["pooled"]))
    for_small = np.select([alone + pooled == 0, sufficient > 1], [0, _SMALL_SHARE], 1)
    sharing = np.maximum((np.sign(alone) + pooled) * np.where(rates["pooled"][own], 1, alone), 1)
    choices = np.where(sufficient > 0, sufficient, np.bincount(family)[family][own])
    return np.where(
        small,
        for_small / sharing * ((other == reference[own]) + 1 / choices) / 2,
        (1 - for_small) * np.where(anchored[own], (any_pair + fixed) / 2, any_pair),
    )
