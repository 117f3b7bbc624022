"""The cells that are summed: each group and intersection, overall and in each segment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from audit_lib.data.counts import MOST_PAIR_CELLS, NOT_RECORDED, Counts
from audit_lib.errors import InputError
from audit_lib.params.decisions import CheckParams


@dataclass(frozen=True)
class Partition:
    """One way to divide people. `codes` gives each row of the counts its place in `names` and `parts`."""

    attribute: str
    of: tuple[str, ...]
    names: list[str]
    parts: list[tuple[str, ...]]
    codes: np.ndarray


def partitions(counts: Counts, *, intersectional: bool) -> Iterator[Partition]:
    """Each attribute, then each pair. Only groups that have people appear.

    An estimated attribute has the one group `unspecified` here, and is in no pair.
    """
    columns = {str(name): column.array for name, column in counts.groups.items()}
    labels = {name: column.categories.tolist() for name, column in columns.items()}
    recorded = [name for name in columns if name not in counts.chances]
    sets = [(name,) for name in columns] + (list(combinations(recorded, 2)) if intersectional else [])
    cells = 0
    for attribute, of in zip(joined(sets), sets, strict=True):
        shape = [len(labels[name]) for name in of]
        combined = np.ravel_multi_index([columns[name].codes for name in of], shape)
        present = np.bincount(combined) > 0
        cells += int(present.sum())
        if cells > MOST_PAIR_CELLS:
            raise InputError(
                f"The attributes and their pairs make over {MOST_PAIR_CELLS:,} groups, which is the limit. "
                "Set `intersectional: false`, or merge groups with `coding`."
            )
        places = zip(*np.unravel_index(np.flatnonzero(present), shape), strict=True)
        parts = [tuple(labels[name][i] for name, i in zip(of, place, strict=True)) for place in places]
        yield Partition(attribute, of, joined(parts), parts, (np.cumsum(present) - 1)[combined])


def joined(parts: Sequence[tuple[str, ...]]) -> list[str]:
    """Names joined with `+`. Where two would read alike, brackets keep them apart: `(a+b)+c`, `a+(b+c)`."""
    plain = ["+".join(part) for part in parts]
    uses = Counter(plain)
    bracketed = ["+".join(f"({one})" if "+" in one else one for one in part) for part in parts]
    return [name if uses[name] == 1 else other for name, other in zip(plain, bracketed, strict=True)]


def group_of(counts: Counts, attribute: str) -> np.ndarray:
    """Each row's group, for an attribute or a pair."""
    part = next(part for part in partitions(counts, intersectional=True) if part.attribute == attribute)
    return np.array(part.names, dtype=object)[part.codes]


MOST_SEGMENT_CELLS = 200_000
# A group under `min_count` cannot pass. From this size it is still tested, alone and pooled with others.
FEWEST_TESTED = 10
_MOST_UNTESTABLE = 100
LATEST_PERIODS = 3


class Division(NamedTuple):
    """One way to divide the audit, by the column `of`; with none, the whole.

    `codes` gives each row its place in `names`, or NOT_RECORDED. A stage has its own `decision`.
    """

    of: str | None
    names: list[str | None]
    codes: np.ndarray | None = None
    decision: str = "decision"


class Cells(NamedTuple):
    """Row `rows[i]` of the counts adds to cell `part.codes[i]`, and each cell is in one of `segments`.

    Where groups are estimated, each row is in every group's cell: with its `chance` of belonging there, and
    the `factor` that makes a weighted mean the least-squares estimate.
    """

    part: Partition
    segments: list[str | None] | None = None
    rows: np.ndarray | slice = slice(None)
    chance: np.ndarray | None = None
    factor: np.ndarray | None = None
    competition: np.ndarray | None = None


def divisions(counts: Counts, params: CheckParams) -> Iterator[Division]:
    """The whole, then each that the counts have. A value that two columns share is named with its column."""
    yield Division(None, [None])
    facts, named = counts.facts, {name: counts.names.get(f"by{at}", []) for at, name in enumerate(params.by)}
    everywhere = [*(one for values in named.values() for one in values), *params.stages]
    everywhere += counts.names.get("period", [])
    shared = len(set(everywhere)) < len(everywhere)
    for at, (column, values) in enumerate(named.items()):
        if values:
            names: list[str | None] = [f"{column}: {one}" if shared else one for one in values]
            yield Division(column, names, facts[f"by{at}"].to_numpy())
    for at, stage in enumerate(params.stages):
        if f"stage{at}" in facts:
            yield Division(
                stage, [stage], np.where(facts[f"stage{at}"] == NOT_RECORDED, NOT_RECORDED, 0), f"stage{at}"
            )
            for by, (column, values) in enumerate(
                named.items() if params.crossings and all(named.values()) else ()
            ):
                codes = np.where(facts[f"stage{at}"] == NOT_RECORDED, NOT_RECORDED, facts[f"by{by}"])
                names = [f"{column}: {one}+{stage}" if shared else f"{one}+{stage}" for one in values]
                yield Division(f"{column}+{stage}", names, codes, f"stage{at}")
    if "period" in facts:
        yield Division(params.time, list(counts.names["period"]), facts["period"].to_numpy())


def latest_periods(counts: Counts) -> tuple[str, np.ndarray] | None:
    """Their name, and which rows are in them. None if they are all the periods."""
    periods = counts.names.get("period", [])
    if len(periods) <= LATEST_PERIODS or "period" not in counts.facts:
        return None
    name = f"from {periods[-LATEST_PERIODS]} to {periods[-1]}"
    return name, counts.facts["period"].to_numpy() >= len(periods) - LATEST_PERIODS


def cells_of(counts: Counts, part: Partition, division: Division) -> Cells:
    if part.attribute in counts.chances:
        return _estimated(counts, part.attribute, division)
    if division.codes is None:
        return Cells(part)
    rows, groups = np.flatnonzero(division.codes != NOT_RECORDED), len(part.names)
    present, codes = np.unique(
        division.codes[rows].astype(np.int64) * groups + part.codes[rows], return_inverse=True
    )
    if len(part.of) > 1:
        # Only two cells of `FEWEST_TESTED` people can be compared. Many segments without them are left out.
        large = np.bincount(codes, counts.facts["n"].to_numpy()[rows]) >= FEWEST_TESTED
        testable = np.bincount(present // groups, large) > 1
        if len(set((present // groups)[~testable[present // groups]])) > _MOST_UNTESTABLE:
            kept = testable[present // groups]
            rows, codes, present = rows[kept[codes]], (np.cumsum(kept) - 1)[codes[kept[codes]]], present[kept]
    if len(present) > MOST_SEGMENT_CELLS:
        raise InputError(
            f"{part.attribute} by {division.of} makes over {MOST_SEGMENT_CELLS:,} cells, which is the limit. "
            "Set `intersectional: false`, or merge groups or segments with `coding`."
        )
    names, parts = ([values[at] for at in present % groups] for values in (part.names, part.parts))
    segments = [division.names[at] for at in present // groups]
    return Cells(Partition(part.attribute, part.of, names, parts, codes), segments, rows)


def _estimated(counts: Counts, attribute: str, division: Division) -> Cells:
    """Regressing a quantity on the probabilities gives each group's mean of it (Goodman 1953), if within a
    group it is unrelated to them. A segment whose probabilities cannot tell the groups apart is left out.
    """
    named = counts.chances[attribute]
    chances, weight = counts.facts[list(named.values())].to_numpy(), counts.weighted
    segment = np.zeros(len(chances), dtype=int) if division.codes is None else division.codes
    groups: list[str] = []
    segments: list[str | None] = []
    pieces: list[tuple[np.ndarray, ...]] = [(np.empty(0, dtype=int),) * 5]
    for code, name in enumerate(division.names):
        rows = np.flatnonzero((segment == code) & chances.any(axis=1))
        expected = weight[rows] @ chances[rows]
        present = np.flatnonzero(expected > 0)
        own = chances[rows][:, present]
        gram = (own * weight[rows, None]).T @ own
        if not len(rows) or np.linalg.matrix_rank(
            gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal())), 1e-9
        ) < len(present):
            if name is not None:
                continue
            raise InputError(
                f"probabilities: those of {attribute} vary too little between people to tell the groups "
                "apart. Give each person’s own probabilities, or merge groups by adding their columns."
            )
        inverse = np.linalg.inv(gram)
        competition = -(inverse / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal()))).min(axis=1)
        codes = np.tile(len(groups) + np.arange(len(present)), len(rows))
        factor = own @ inverse * expected[present]
        pieces.append((codes, rows.repeat(len(present)), own.ravel(), factor.ravel(), competition.clip(0)))
        groups += [list(named)[at] for at in present]
        segments += [name] * len(present)
    codes, *others = map(np.concatenate, zip(*pieces, strict=True))
    return Cells(
        Partition(attribute, (attribute,), groups, [(one,) for one in groups], codes), segments, *others
    )
