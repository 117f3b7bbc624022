"""Variances and effective sample sizes under weights and clustering, and those of the AUC.

A cluster is a person with many rows, or a document with many characters. Every interval and test
takes the effective size in place of the denominator, so all of them widen together.

Each person's influence on the estimate is weight × (numerator − value × denominator). The variance is the sum
of their squares over the squared total, once they are added up within each person or list that repeats.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from audit_lib.data.counts import Number
from audit_lib.measure.groups import Cells
from audit_lib.measure.intervals import (
    estimate_interval,
    share,
    t_inflation,
    two_sided,
)
from audit_lib.measure.sums import Columns, coded


def robust_error(influence: np.ndarray, cluster: np.ndarray | None = None) -> float:
    """The standard error from each row's influence. A row with a negative `cluster` is independent."""
    if cluster is not None:
        known = cluster >= 0
        influence = np.append(np.bincount(cluster[known], influence[known]), influence[~known])
    return float(np.linalg.norm(influence))


class Clusters(NamedTuple):
    """An entry for each kind of cluster: its `cell`, how many `times` it occurs, and one's hits and total."""

    cell: np.ndarray
    cells: int
    times: np.ndarray
    hits: np.ndarray
    totals: np.ndarray

    def sum(self, values: np.ndarray) -> np.ndarray:
        """By cell, over the clusters that are in its denominator."""
        return np.bincount(self.cell, np.where(self.totals > 0, self.times * values, 0), self.cells)


def by_cluster(
    cell: np.ndarray, cluster: np.ndarray, parts: Columns
) -> tuple[np.ndarray, np.ndarray, Columns]:
    """Add up the parts within each cluster and cell. Returns each distinct result's cell, count and parts."""
    owner = np.zeros(cluster.max() + 1, dtype=np.int64)
    owner[cluster] = cell
    if (owner[cluster] != cell).any():  # Some clusters lie in several cells.
        cluster, pairs = pd.factorize(cluster.astype(np.int64) * (cell.max() + 1) + cell)
        owner = pairs % (cell.max() + 1)
    sums = {name: np.bincount(cluster, values, len(owner)) for name, values in parts.items()}
    kind = coded(owner, *sums.values())
    example = np.zeros(kind.max() + 1, dtype=np.int64)
    example[kind] = np.arange(len(kind))
    return owner[example], np.bincount(kind), {name: values[example] for name, values in sums.items()}


def jackknife_sizes(clusters: Clusters) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the effective denominator of its rate, and how many clusters are in it.

    The variance comes from resampling: each cluster is left out in turn (the jackknife). The size is
    that of an independent sample with the same variance, reduced where clusters are few (Korn and
    Graubard 1998), and never above the real one. Where clusters show no spread, as with no hits at all,
    each is taken to stand or fall whole, so a rate of zero keeps an honest upper limit.
    """
    cell, _, _, hits, totals = clusters
    count, total, all_hits = (clusters.sum(values) for values in (np.ones(len(cell)), totals, hits))
    rate, whole = share(all_hits, total), share(total**2, clusters.sum(totals**2))
    without = share(all_hits[cell] - hits, total[cell] - totals)
    variance = (count - 1) * share(
        clusters.sum((without - share(clusters.sum(without), count)[cell]) ** 2), count
    )
    size = share(rate * (1 - rate), variance) / t_inflation(count)
    # One or two clusters with hits say little about how hits bunch, so they count for no more than `whole`.
    size = np.where(
        np.minimum(clusters.sum(hits > 0), clusters.sum(hits < totals)) < 3, np.fmin(size, whole), size
    )
    no_spread = (variance < 1e-12 * share(rate * (1 - rate), total)) | np.isin(rate, (0, 1))
    size = np.select([(count < 2) | (total == count), no_spread], [count, whole], np.clip(size, 1, total))
    return size, count.astype(np.int64)


def effective_sizes(
    cell: np.ndarray, cluster: np.ndarray, hits: np.ndarray, totals: np.ndarray, cells: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `jackknife_sizes` of rows that each name their cell and cluster."""
    cell, times, each = by_cluster(cell, cluster, {"hits": hits, "totals": totals})
    return jackknife_sizes(Clusters(cell, cells, times, each["hits"], each["totals"]))


def sizes_of_people(people: Clusters) -> tuple[np.ndarray, np.ndarray]:
    """As `jackknife_sizes`, and no more than Kish's (1965) design effect allows.

    Where hits are rare and happen to miss the people with most rows, the jackknife cannot see how much those
    people weigh. How alike one person's rows are can be seen in everyone, so that is applied to them all.
    """
    effective, support = jackknife_sizes(people)
    rows, rate = people.totals, np.nan_to_num(share(people.hits, people.totals))

    def mean(values: np.ndarray) -> np.ndarray:
        """Over those who repeat."""
        return share(people.sum(values * (rows > 1)), people.sum(rows > 1))

    within = mean(rate * (1 - rate) * rows / np.maximum(rows - 1, 1))
    correlation = np.clip(1 - share(within, mean(rate) * (1 - mean(rate))), 0, 1)
    total = people.sum(rows)
    typical = share(people.sum(rows**2), total)
    by_design = total / (1 + (typical - 1) * correlation) / t_inflation(total / typical)
    return np.fmin(effective, np.maximum(by_design, 1)), support


def cautious_sizes(
    cell: np.ndarray, cluster: np.ndarray, hits: np.ndarray, totals: np.ndarray, cells: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's effective size and clusters, allowing for a whole cluster that leaks but was not drawn.

    A few stray characters vary little, and alone would give a far tighter upper limit than no leak at all.
    So the size is also found with two average clusters added, one all hits and one with none.
    """
    effective, support = effective_sizes(cell, cluster, hits, totals, cells)
    average, spare = np.bincount(cell, totals, cells) / np.maximum(support, 1), cluster.max() + 1
    padded, _ = effective_sizes(
        np.concatenate([cell, np.tile(np.arange(cells), 2)]),
        np.concatenate([cluster, np.repeat([spare, spare + 1], cells)]),
        np.concatenate([hits, average, np.zeros(cells)]),
        np.concatenate([totals, average, average]),
        cells,
    )
    # With no hits, or nothing else, `effective_sizes` has already taken each cluster to fall whole.
    mixed = (np.bincount(cell, hits, cells) > 0) & (np.bincount(cell, totals - hits, cells) > 0)
    return np.where(mixed, np.minimum(effective, padded), effective), support


def crossed_variance(variance: Callable[[np.ndarray], np.ndarray], ways: Sequence[np.ndarray]) -> np.ndarray:
    """A variance that allows for several ways of clustering at once, given the `variance` under any one.

    Each way adds its own variance less that of its overlap with an earlier one, and never takes any away.
    For two ways that is the estimator of Cameron, Gelbach and Miller (2011).
    """
    total = variance(ways[0])
    for at, way in enumerate(ways[1:], 1):
        both = (np.unique(way * (other.max() + 1) + other, return_inverse=True)[1] for other in ways[:at])
        own, counted = variance(way), np.max([variance(codes) for codes in both], axis=0)
        total = np.maximum(total + np.maximum(own - counted, 0), own)
    return total


# On fewer lists than this, a variance between lists is too noisy to stand under that of separate people.
_FEW_LISTS = 30
# A group that fills nearly every list has a rate with next to no variance.
MOST_GAIN = 20


@dataclass(frozen=True)
class Moments:
    """`facts` has a row for each of `cells.rows`."""

    cells: Cells
    facts: Columns

    @cached_property
    def people(self) -> np.ndarray:
        return self.facts["n"] * (1.0 if self.cells.chance is None else self.cells.chance)

    @cached_property
    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sum of weights, and of squared weights."""
        people, factor = self.facts["n"], 1.0 if self.cells.factor is None else self.cells.factor
        return people * self.facts.get("w", 1.0) * factor, people * self.facts.get("ww", 1.0) * factor**2

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.cells.part.codes, values, len(self.cells.part.names))

    def proportion(self, hits: np.ndarray, among: np.ndarray) -> Columns:
        """`hits` and `among` are what each person of a row adds to the numerator and the denominator."""
        return self._ratio(hits, among, hits, hits**2, bounded=True)

    def mean(self, name: str, number: Number) -> Columns:
        among = self.facts[f"{name}:has"].astype(float)
        powers = [self.facts[f"{name}:{power}"] * among for power in range(1, 5)]
        squares = [self.facts.get(f"{name}:ww{power}", powers[power - 1]) * among for power in (1, 2)]
        return self._ratio(
            powers[0], among, *squares, bounded=number.scale == "share", powers=powers, centre=number.centre
        )

    def _ratio(
        self,
        hits: np.ndarray,
        among: np.ndarray,
        first: np.ndarray,
        second: np.ndarray,
        *,
        bounded: bool,
        powers: list[np.ndarray] | None = None,
        centre: float = 0.0,
    ) -> Columns:
        (weight, squared), cell, inside = self.weights, self.cells.part.codes, among > 0
        total, support = self.total(weight * among), self.total(self.people * inside)
        value = share(self.total(weight * hits), total)
        own = np.nan_to_num(value)[cell]
        variance = share(
            self.total(squared * (second - 2 * own * first * among + (own * among) ** 2)), total**2
        )
        kish = np.nan_to_num(
            share(self.total(weight * inside) ** 2, self.total(squared * inside)) * (total > 0)
        )
        figures, estimate = {}, value.clip(0, 1) if bounded else value
        if bounded:
            spread = estimate * (1 - estimate)
            if "w" in self.facts:
                variance *= t_inflation(kish) / t_inflation(support)
        else:
            spread, figures["skew"], figures["df"] = shape(
                [share(self.total(weight * one), total) for one in powers or []], kish, support
            )
            variance = variance * kish / np.maximum(kish - 1, 1)
            spread = spread * kish / np.maximum(kish - 1, 1)
            figures["sd"] = np.sqrt(spread)
        if self.cells.chance is not None:
            figures["least_squares"] = value + centre
            likely = self.people * self.facts.get("w", 1.0)
            figures["weighted"] = share(self.total(likely * hits), self.total(likely * among)) + centre
            support = np.minimum(support, kish)
        denominator = self.total(self.people * among)
        competition, most = self.cells.competition, np.maximum(support, denominator / 2)
        variance = np.fmax(variance, share(spread, most))
        for unit in filter(self.facts.__contains__, ("list_id", "cluster")):
            units = _ClusterSums(self, unit, weight * (hits - own * among), weight * among)
            between = share(units.variance, total**2)
            if bounded:
                between *= t_inflation(units.effective)
            else:
                figures["df"] = np.where(units.count > 1, np.fmin(units.df, figures["df"]), figures["df"])
            if unit == "list_id":
                competition = np.fmax(units.competition, 0 if competition is None else competition)
                variance = np.fmax(
                    between, variance / np.where(units.effective < _FEW_LISTS, 1 + competition, MOST_GAIN)
                )
                kish = np.where(units.count >= _FEW_LISTS, np.minimum(kish, units.effective), kish)
            else:
                if not bounded:
                    # With one row a person the two are equal, and rounding must not choose between them.
                    figures["skew"] = np.where(between > variance * (1 - 1e-9), units.skew, figures["skew"])
                variance, support, kish = (
                    np.fmax(variance, between),
                    np.minimum(support, units.count),
                    np.minimum(kish, units.effective),
                )
        effective = np.where(spread > 0, np.nan_to_num(share(spread, variance)), kish)
        numerator = np.nan_to_num(estimate + centre) * denominator
        if bounded and "w" not in self.facts and self.cells.chance is None:
            numerator = numerator.round()
        return figures | {
            "numerator": numerator,
            "denominator": np.where(total > 0, denominator, 0),
            "support": support.round().astype(np.int64),
            "effective": effective,
            **({"hits": self.total(self.people * hits).round()} if bounded and "w" in self.facts else {}),
            **({} if competition is None else {"competition": competition}),
        }


def shape(
    powers: list[np.ndarray], size: np.ndarray, people: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the mean of each power: the variance, the skewness of the mean, and its degrees of freedom."""
    m1, m2, m3, m4 = powers
    second = m2 - m1**2
    second = np.where(second > 1e-13 * m2, second, 0)
    third = m3 - 3 * m1 * m2 + 2 * m1**3
    fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    skew = np.nan_to_num(share(third, second**1.5 * np.sqrt(size))).clip(-1, 1)
    return (
        second,
        skew,
        np.fmin(_degrees_of_freedom(share(fourth, second**2 * people), people), np.maximum(size - 1, 1)),
    )


def _degrees_of_freedom(tails: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Satterthwaite's, from the kurtosis over the size: a variance is less sure where tails are heavy."""
    most = np.maximum(size - 1, 1)
    return np.fmax(np.fmin(share(2, tails - share(size - 3, size * most)), most), np.minimum(most, 2))


class _ClusterSums:
    """The influences added up within each person or list. `effective` is Kish's number of them."""

    def __init__(self, moments: Moments, unit: str, influence: np.ndarray, sizes: np.ndarray) -> None:
        from scipy.sparse import csr_array

        part = moments.cells.part
        places = (part.codes, moments.facts[unit])
        shape = (len(part.names), int(places[1].max(initial=0)) + 1)
        self.influence, own = csr_array((influence, places), shape), abs(csr_array((sizes, places), shape))
        self.count = (own > 0).sum(axis=1)
        self.effective = np.nan_to_num(share(own.sum(axis=1) ** 2, (own**2).sum(axis=1)))
        self.second, third, fourth = ((self.influence**power).sum(axis=1) for power in (2, 3, 4))
        self.variance = np.where(
            self.count > 1, self.second * self.effective / np.maximum(self.effective - 1, 0.1), 0
        )
        self.skew = np.nan_to_num(share(third, self.second**1.5))
        self.df = _degrees_of_freedom(share(fourth, self.second**2), self.effective)

    @property
    def competition(self) -> np.ndarray:
        """How strongly each cell loses where some other gains, as places in a list are shared out."""
        scaled = self.influence.multiply(np.nan_to_num(share(self.count > 1, np.sqrt(self.second)))[:, None])
        return (-(scaled @ scaled.T).min(axis=1).toarray().ravel()).clip(0, 1)


@dataclass(frozen=True)
class Areas:
    """One entry a group. `wins` counts positive-negative pairs in the right order, a tie as half."""

    wins: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    ties: np.ndarray
    variance: np.ndarray
    # Gives each row's influence on its group's AUC.
    influence: Callable[[], np.ndarray]

    @property
    def value(self) -> np.ndarray:
        return share(self.wins, self.positives * self.negatives)

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Perfect separation has no DeLong variance, so it takes Wilson's interval on the smaller class."""
        return estimate_interval(self.value, np.minimum(self.positives, self.negatives), self.variance)


def areas(
    score: np.ndarray,
    truth: np.ndarray,
    people: np.ndarray | None = None,
    group: np.ndarray | None = None,
    cluster: np.ndarray | None = None,
) -> Areas:
    """AUC per group code.

    Rows with a missing score or truth are left out. Clusters follow Obuchowski (1997).
    """
    group = np.zeros(len(score), dtype=np.int64) if group is None else group
    groups = int(group.max()) + 1
    people = np.where(np.isnan(score), 0.0, 1.0 if people is None else people)
    rank = np.unique(score, return_inverse=True)[1]
    levels, level = np.unique(group * len(score) + rank, return_inverse=True)
    owner = levels // len(score)
    positive, negative = (np.bincount(level, people * (truth == side)) for side in (1, 0))
    positives, negatives = np.bincount(owner, positive, groups), np.bincount(owner, negative, groups)

    def below(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
        return np.cumsum(counts) - counts / 2 - (np.cumsum(totals) - totals)[owner]

    beaten = below(negative, negatives)
    wins = np.bincount(owner, positive * beaten, groups)
    area = share(wins, positives * negatives)[owner]
    of_positive = share(share(beaten, negatives[owner]) - area, positives[owner])
    of_negative = share(1 - share(below(positive, positives), positives[owner]) - area, negatives[owner])
    variance = sum(
        np.bincount(owner, counts * each**2, groups) * totals / np.maximum(totals - 1, 1)
        for counts, each, totals in (
            (positive, of_positive, positives),
            (negative, of_negative, negatives),
        )
    )

    def influence() -> np.ndarray:
        return people * np.select([truth == 1, truth == 0], [of_positive[level], of_negative[level]])

    if cluster is not None:
        width = int(cluster.max()) + 1
        pairs, pair = np.unique(group * width + cluster, return_inverse=True)
        variance = np.maximum(
            variance, np.bincount(pairs // width, np.bincount(pair, influence()) ** 2, groups)
        )
    ties = np.bincount(owner, positive * negative, groups)
    return Areas(wins, positives, negatives, ties, np.asarray(variance), influence)


def better_than_a_guess(found: Areas) -> float:
    """The one-sided p-value of Mann and Whitney's test, for the first group."""
    positives, negatives = found.positives[0], found.negatives[0]
    z = (found.value[0] - 0.5) / np.sqrt((positives + negatives + 1) / (12 * positives * negatives))
    return two_sided(z) / 2 if z > 0 else 1.0
