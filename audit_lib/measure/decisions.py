"""The sums behind every metric of every group of a table of decisions. All else follows from them."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from audit_lib.data.counts import NOT_RECORDED, UNDECIDED, Counts
from audit_lib.measure.groups import cells_of, divisions, partitions
from audit_lib.measure.intervals import ALPHA, TWO_SIDED_95, share, t_quantile, two_rates_p
from audit_lib.measure.sums import (
    Columns,
    decision_parts,
    for_each,
    long_form,
    measurable,
    named_cells,
    sides,
    stacked,
    tally,
)
from audit_lib.measure.variance import Clusters, Moments, areas, by_cluster, sizes_of_people
from audit_lib.metrics import METRICS
from audit_lib.params.decisions import CheckParams

_FOLLOWS_BY = 0.10
_FEWEST_FOR_QUANTILES = 15


def missing_follows_decision(counts: Counts, truth: str) -> str | None:
    """`decision` or `label`, if `truth` is missing far more often on one side of it.

    The label is a past decision.
    """
    facts = counts.facts
    if truth not in facts or not (missing := facts[truth].to_numpy() == NOT_RECORDED).any():
        return None
    people = facts["n"].to_numpy()
    gaps = {}
    for leader in {"decision", "label"} & set(facts) - {truth}:
        sides = [facts[leader].to_numpy() == side for side in (0, 1)]
        k1, n1, k2, n2 = (float(people[rows].sum()) for side in sides for rows in (side & missing, side))
        if n1 and n2 and two_rates_p(k1, n1, k2, n2) <= ALPHA:
            gaps[leader] = abs(k1 / n1 - k2 / n2)
    return max(
        (name for name in sorted(gaps) if gaps[name] >= _FOLLOWS_BY), key=gaps.__getitem__, default=None
    )


def decision_sums(counts: Counts, params: CheckParams) -> pd.DataFrame:
    """A row for each truth, segment, level, group and metric.

    `segment_of` is the column that a segment comes from. `selective` marks a truth whose missing values
    follow a decision, and `follows` says which. `incomplete` is there if some rows could not be audited.
    """
    facts = {str(name): column.to_numpy() for name, column in counts.facts.items()}
    parts = list(partitions(counts, intersectional=params.intersectional))
    truths = ("label", "outcome") if {"outcome", "outcome_level"} & set(facts) else ("label",)
    follows = {truth: missing_follows_decision(counts, truth) or "" for truth in truths}
    blocks = []
    for division, truth, part in product(divisions(counts, params), truths, parts):
        if params.time and division.of == params.time and len(part.of) > 1:
            continue
        cells = cells_of(counts, part, division)
        if not cells.part.names:
            continue
        moments = Moments(cells, {name: values[cells.rows] for name, values in facts.items()})
        people = moments.total(moments.people)
        standing_for = moments.total(moments.weights[0]) * _people_a_weight(facts) if "w" in facts else people
        who = {
            "truth": truth,
            **named_cells(cells.part, counts.non_answers),
            "segment": cells.segments,
            "segment_of": division.of,
            "selective": np.bool_(bool(follows[truth])),
            "follows": follows[truth],
            "people": people.round().astype(np.int64),
        }
        ranked = "score" in facts and cells.chance is None and (not division.of or "auc" in params.metrics)
        for level, decision, answer in answers_by_level(
            moments.facts, truth, division.decision, counts, params
        ):
            measured = {} if decision is None else _rates(moments, decision, answer)
            if level is None and truth == "label":
                measured |= {name: moments.mean(name, number) for name, number in counts.numbers.items()}
                if params.measures_median and "mean" in measured:
                    measured["median"] = _median(moments, measured["mean"], counts.numbers["mean"].centre)
            if answer is not None and level is None and ranked:
                measured["auc"] = _auc(moments, answer, binned=counts.score_bins is not None)
            if measured:
                _add_represented(measured, people, standing_for, scale_up=not follows[truth])
                blocks.append(long_form(who | {"level": level}, measured))
    sums = stacked(blocks)
    scales = {name: number.scale for name, number in counts.numbers.items()} | {"median": "amount"}
    sums["scale"] = for_each(sums["metric"], lambda name: scales.get(name, "share"), object)
    if "mean" in counts.numbers:
        sums["never_negative"] = np.full(len(sums["metric"]), counts.numbers["mean"].never_negative)
    if counts.dropped or not set(counts.exclusions["fate"]).isdisjoint(UNDECIDED):
        sums["incomplete"] = np.ones(len(sums["metric"]), dtype=bool)
    return pd.DataFrame(sums)


def _people_a_weight(facts: Columns) -> float:
    return float(facts["n"].sum() / (facts["n"] @ facts["w"]))


def answers_by_level(
    facts: Columns, truth: str, decision: str, counts: Counts, params: CheckParams
) -> Iterator[tuple[str | None, np.ndarray | None, np.ndarray | None]]:
    """Each level with its decision and its truth as 1 and 0: this tier or better, or this class."""
    if "level" in facts:
        ordered = params.measured.ordered
        reaches = np.greater_equal if ordered else np.equal
        graded = facts.get(f"{truth}_level")
        for at, level in list(enumerate(counts.levels))[ordered:]:
            answer = (
                facts.get(truth)
                if graded is None
                else np.where(graded == NOT_RECORDED, NOT_RECORDED, reaches(graded, at))
            )
            yield level, reaches(facts["level"], at), answer
    yield None, facts.get(decision), facts.get(truth)


def _rates(moments: Moments, decision: np.ndarray, answer: np.ndarray | None) -> dict[str, Columns]:
    """Plain counts stay whole numbers."""
    parts, facts, part = decision_parts(decision, answer), moments.facts, moments.cells.part
    if "w" in facts or "list_id" in facts or moments.cells.chance is not None:
        return {metric: moments.proportion(*sides(metric, parts)) for metric in measurable(parts)}
    people = {name: inside * facts["n"] for name, inside in parts.items()}
    if "cluster" not in facts:
        return tally(part.codes, len(part.names), people)
    cell, times, each = by_cluster(part.codes, facts["cluster"], people)

    def sizer(cell: np.ndarray, hits: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return sizes_of_people(Clusters(cell, len(part.names), times, hits / times, totals / times))

    return tally(cell, len(part.names), {name: own * times for name, own in each.items()}, sizer)


def _add_represented(
    measured: dict[str, Columns], people: np.ndarray, standing_for: np.ndarray, *, scale_up: bool
) -> None:
    """How many people each denominator stands for, if those with no label are like those with one."""
    labelled = measured["base_rate"]["denominator"] if scale_up and "base_rate" in measured else people
    for metric, figures in measured.items():
        among = people if METRICS[metric].denominator == ("people",) else labelled
        figures["represented"] = (
            1.0 * standing_for
            if metric == "auc"
            else figures["denominator"] * standing_for / np.maximum(among, 1)
        )


def _median(moments: Moments, mean: Columns, centre: float) -> Columns:
    """With Woodruff's (1952) interval: the quantiles at the ends of the interval for the share under it.

    `sd` is the amount's, so that the gap has the limits of a gap in the mean, and `effective` is the size at
    which a mean would be as uncertain. Among very few, those quantiles would be the lowest and the highest
    person's amounts, so the interval is that of a normal sample.
    """
    amount, cell = moments.facts["mean:1"], moments.cells.part.codes
    weight = moments.people * moments.facts.get("w", 1.0) * moments.facts["mean:has"]
    order = np.lexsort((amount, cell))
    order = order[weight[order] > 0]
    reached, total = np.cumsum(weight[order]), moments.total(weight)
    before = np.cumsum(total) - total

    def quantile(level: np.ndarray | float) -> np.ndarray:
        """Midway between two amounts, where the level falls exactly between them."""
        places = (np.searchsorted(reached, before + total * (level + hair)) for hair in (-1e-9, 1e-9))
        return np.mean([amount[order][at.clip(max=len(order) - 1)] for at in places], axis=0)

    middle = quantile(0.5)
    under = moments.proportion(amount <= middle[cell], moments.facts["mean:has"].astype(float))
    size = np.clip(under["effective"], 1, np.maximum(mean["support"], 1))
    half = np.minimum((TWO_SIDED_95 / np.sqrt(size) + 1 / size) / 2, 0.5 - 1e-6)
    usual = t_quantile(np.maximum(size - 1, 1)) * np.sqrt(np.pi / 2 / size) * mean["sd"]
    few = size < _FEWEST_FOR_QUANTILES
    low, high = (np.where(few, middle + side * usual, quantile(0.5 + side * half)) for side in (-1, 1))
    error = np.maximum((high - low) / 2 / TWO_SIDED_95, 1e-6 * mean["sd"])
    return mean | {
        "numerator": (middle + centre) * mean["denominator"],
        "below": middle - low,
        "above": high - middle,
        "effective": np.where(error > 0, share(mean["sd"], error) ** 2, size),
        "skew": np.zeros(len(size)),
        "df": np.maximum(size - 1, 1),
    }


def _auc(moments: Moments, answer: np.ndarray, *, binned: bool) -> Columns:
    """Its support is the smaller class. Weights are scaled to Kish's size, which sets the variance."""
    facts, part = moments.facts, moments.cells.part
    people, cluster = facts["n"], facts.get("cluster", facts.get("list_id"))
    if "w" in facts:
        weight, squared = moments.weights
        people = weight * share(moments.total(weight), moments.total(squared))[part.codes]
    found = areas(facts["score"], answer, people, part.codes, cluster)
    pairs, support = found.positives * found.negatives, np.minimum(found.positives, found.negatives)
    if "cluster" in facts:
        cell, times, each = by_cluster(
            part.codes, facts["cluster"], {"positive": answer == 1, "negative": answer == 0}
        )
        for rows in each.values():
            support = np.minimum(support, np.bincount(cell, times * (rows > 0), len(part.names)))
    return {
        "numerator": found.wins,
        "denominator": pairs,
        "support": support.astype(np.int64),
        "effective": support,
        "variance": found.variance,
        # Pairs that share a bin could lie in either order, which bounds the error of binning.
        "binning_error": share(found.ties / 2, pairs) * binned,
    }
