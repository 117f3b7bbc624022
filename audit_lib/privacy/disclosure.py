"""Which cells to hide, so that no small count can be read or worked out from an audit's tables."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.measure.sums import tuples
from audit_lib.metrics import DECISION_METRICS, METRICS, SPAN_METRICS
from audit_lib.privacy.marks import CELL, is_small, marks_of, text_of

# A total's row (None for the grand total, which is always shown) and the rows that add up to it.
Sum = tuple[int | None, Sequence[int]]


def cells_to_hide(
    counts: np.ndarray, size: np.ndarray, sums: Sequence[Sum], limit: int, hidden: np.ndarray
) -> np.ndarray:
    """Extend `hidden` to rows of `counts` that hold a small count, then to rows that would give one away.

    The cheapest shown neighbour is hidden until the hidden part of each shown total is not small
    itself, and no hidden row follows from the totals by any chain of additions and subtractions.
    """
    hidden = hidden | is_small(counts, limit).any(axis=1)
    if not (hidden.any() and sums):
        return hidden
    equations = _equations(sums, len(hidden))
    links = abs(equations)
    # A row that equals the grand total cannot be protected, and hiding others for its sake gains nothing.
    unprotectable = _solvable(equations, np.ones(len(hidden), dtype=bool))
    while True:
        before = hidden.sum()
        for total, parts in sums:
            rows = np.asarray(parts)
            gone = rows[hidden[rows]]
            if total is not None and hidden[total]:
                exposed = not len(gone)
            else:
                exposed = len(gone) == 1 or bool(len(gone) and is_small(counts[gone].sum(0), limit).any())
            if exposed and not _hide_cheapest(rows, links, size, hidden) and total is not None:
                hidden[total] = True
        if hidden.sum() == before:
            _cover(np.flatnonzero(_solvable(equations, hidden) & ~unprotectable), links, size, hidden)
        if hidden.sum() == before:
            _cover(_pinned(equations, hidden, (size == 1) & ~unprotectable), links, size, hidden)
        if hidden.sum() == before:
            return hidden


def _hide_cheapest(rows: np.ndarray, links: Any, size: np.ndarray, hidden: np.ndarray) -> bool:
    """The row in fewest sums that hide nothing yet, since each would need cover; then that of least size."""
    if len(shown := rows[~hidden[rows]]):
        untouched = (links.T @ (links @ hidden == 0))[shown]
        hidden[shown[np.lexsort([size[shown], untouched, np.isinf(size[shown])])[0]]] = True
    return bool(len(shown))


def _cover(solvable: np.ndarray, links: Any, size: np.ndarray, hidden: np.ndarray) -> None:
    """Hide the nearest shown row to each. Those that share a sum wait, since one row may cover them all."""
    waiting = np.zeros(len(hidden), dtype=bool)
    for row in solvable:
        if waiting[row]:
            continue
        near = np.arange(len(hidden)) == row
        while (wider := links.T @ (links @ near) > 0).sum() > near.sum():
            near = wider
            if _hide_cheapest(np.flatnonzero(near), links, size, hidden):
                break
        waiting |= near


def _equations(sums: Sequence[Sum], rows: int) -> Any:
    """A sparse matrix that takes the cells to each sum's parts less its total."""
    from scipy.sparse import csc_array

    terms = [(1.0, at, row) for at, (_, parts) in enumerate(sums) for row in parts]
    terms += [(-1.0, at, total) for at, (total, _) in enumerate(sums) if total is not None]
    signs, *places = zip(*terms, strict=True)
    return csc_array((signs, places), shape=(len(sums), rows))


def _pinned(equations: Any, hidden: np.ndarray, single: np.ndarray) -> np.ndarray:
    """Hidden rows of one person that can be no larger: no listed group is empty, so 2 in two is 1 each.

    One linear programme seeks a change that keeps every sum, lowers none of them, and raises all it can.
    """
    from scipy.optimize import linprog
    from scipy.sparse import hstack

    ones = np.flatnonzero(hidden & single)
    if len(ones) < 2:
        return ones[:0]
    others = np.flatnonzero(hidden & ~single)
    # Each rise is in two parts, and only the first, which stops at 1, is rewarded.
    unknown = hstack([equations[:, ones], equations[:, ones], equations[:, others]])
    bounds = [(0, 1)] * len(ones) + [(0, None)] * len(ones) + [(None, None)] * len(others)
    reward = np.arange(len(bounds)) < len(ones)
    change = linprog(-1.0 * reward, A_eq=unknown, b_eq=np.zeros(unknown.shape[0]), bounds=bounds).x
    return ones[change[reward] < 0.5]


def _solvable(equations: Any, hidden: np.ndarray) -> np.ndarray:
    """Hidden rows that the sums determine: those left unmoved by a random change that keeps every sum."""
    from scipy.sparse import identity
    from scipy.sparse.linalg import splu

    unknown = equations[:, np.flatnonzero(hidden)]
    # Some sums follow from others. The ridge allows for that, and repeating the step removes its error.
    normal = (unknown @ unknown.T + 1e-8 * identity(unknown.shape[0])).tocsc()
    solve = splu(normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
    change = np.random.default_rng(0).normal(size=(unknown.shape[1], 2))
    for _ in range(4):
        change -= unknown.T @ solve(unknown @ change)
    solvable = hidden.copy()
    solvable[hidden] = np.abs(change).max(axis=1) < 1e-7
    return solvable


# Each names one of the tables that a division has: the whole, a segment, or those in none of its segments.
Sheet = tuple[str, str | None]
WHOLE: Sheet = ("", "")
# Their numerators only fall, or only rise, from one tier to the next.
_NESTED = ("selection_rate", "base_rate", "tpr", "tnr")
# Of those who pass one stage and those who reach the next: all, and those with either label.
_PASSED_ON = ("selection_rate", "tpr", "fpr")


def revealed(sums: pd.DataFrame, wanted: np.ndarray, cell: np.ndarray, cells: int) -> np.ndarray:
    """For each cell, every count that a reader of the `wanted` rows would learn, given the other rows.

    `sums` has one truth, and a `stage` and a `level` that are empty where they do not apply.
    """
    total = sums["denominator"].to_numpy(dtype=float)
    # With weights the numerator is an estimate, and `hits` the people behind it.
    hits = sums["numerator"].to_numpy(dtype=float)
    hits = np.where(sums["hits"].notna(), sums["hits"], hits) if "hits" in sums else hits
    figures = np.nan_to_num([hits, total, sums["support"].to_numpy(dtype=float)])
    people = np.zeros(cells)
    np.maximum.at(people, cell, sums["people"].to_numpy(dtype=float))
    is_mean = sums["sd"].notna().to_numpy() if "sd" in sums else np.zeros(len(sums), dtype=bool)

    found: dict[tuple[str, str, str], np.ndarray] = {}
    shown, counts = set(), [np.zeros(cells)]
    for key, rows in sums.groupby(["stage", "level", "metric"], sort=False).indices.items():
        stage, level, metric = key  # type: ignore[misc]
        found[stage, level, metric] = own = np.zeros((3, cells))
        own[:, cell[rows]] = figures[:, rows]
        if wanted[rows[0]] and metric != "auc":
            shown.add(metric)
            counts += [own[2]] if is_mean[rows].any() else [own[0], own[1] - own[0], own[2]]
            if metric not in (*DECISION_METRICS, *SPAN_METRICS):
                counts.append(people - own[1])
    return np.column_stack([*counts, *map(np.abs, _differences(found, shown))]).round()


def _differences(found: dict[tuple[str, str, str], np.ndarray], shown: set[str]) -> Iterator[np.ndarray]:
    """The counts that no row states and that two rows give by subtraction."""
    places = list(dict.fromkeys(key[:2] for key in found if key[2] == "selection_rate"))
    unlabelled = {}
    if {"ppv", "npv"} <= shown:
        # Beside the selection rate they give away how many of either decision have no label.
        for place in places:
            selected, total, _ = found[*place, "selection_rate"]
            unlabelled[place] = selected - found[*place, "ppv"][1]
            yield from (unlabelled[place], total - selected - found[*place, "npv"][1])

    steps = list(pairwise(place for place in places if place[1]))
    # Classes are not nested, so the difference between two of them counts nobody.
    if all((found[*a, "selection_rate"][0] >= found[*b, "selection_rate"][0]).all() for a, b in steps):
        for low, high in steps:
            yield from (found[*low, name][0] - found[*high, name][0] for name in _NESTED if name in shown)
            if unlabelled:
                yield unlabelled[low] - unlabelled[high]

    stages = sorted((place for place in places if place[0]), key=lambda place: int(place[0]))
    for name in filter(shown.__contains__, _PASSED_ON):
        yield from (found["", "", name][1] - found[*stage, name][1] for stage in stages)
        yield from (found[*a, name][0] - found[*b, name][1] for a, b in combinations(stages, 2))


def hide_cells(
    who: pd.DataFrame, counts: np.ndarray, limit: int, stages: np.ndarray | None = None
) -> np.ndarray:
    """Which groups to hide, given a row of `counts` for each and any that `who` marks already.

    An attribute's groups add up to everyone in their segment, a pair's cells to the groups that they are
    made of, and a group's segments to the group. `stages` says, for each stage, which groups reached it.
    """
    marks = who["hidden"].eq(True).to_numpy() if "hidden" in who else np.zeros(len(who), dtype=bool)
    table = _Table(who, counts)
    within, across = table.sums()
    counts, size = np.array(table.counts), np.array(table.size)
    hidden = np.concatenate([marks, np.zeros(len(size) - len(who), dtype=bool)])
    systems = [within, *([within + across] if across else [])]
    # A group that no row of a stage names is known to have nobody there, and so covers for no other.
    for reached in [] if stages is None else np.unique(stages, axis=0):
        present = set(np.flatnonzero(reached))
        kept = [(total, [row for row in parts if row in present]) for total, parts in within]
        systems.append([one for one in kept if one[1]])
    while True:
        before = hidden.sum()
        for sums in systems:
            hidden = cells_to_hide(counts, size, sums, limit, hidden)
        if stages is None or hidden.sum() == before:
            return hidden[: len(who)]


class _Table:
    """The groups as numbered rows, and after them the rows that no table lists but a reader can form."""

    def __init__(self, who: pd.DataFrame, counts: np.ndarray) -> None:
        self.counts, self.size = list(counts.astype(float)), who["people"].tolist()
        self.sheets: dict[Sheet, dict[tuple[str, str], int]] = {}
        self.parents: dict[tuple[str, str], list[tuple[str, str]]] = {}
        for at, row in enumerate(tuples(who)):
            sheet = (row.segment_of, row.segment) if getattr(row, "segment_of", "") else WHOLE
            self.sheets.setdefault(sheet, {})[row.attribute, row.group] = at
            pair = [(row.first_attribute, row.first_group), (row.second_attribute, row.second_group)]
            self.parents[row.attribute, row.group] = pair if isinstance(row.second_attribute, str) else []

    def sums(self) -> tuple[list[Sum], list[Sum]]:
        """The sums within each sheet, and those across the sheets of each division."""
        across: list[Sum] = []
        for division in dict.fromkeys(of for of, _ in self.sheets if of):
            across += self._across(division)
        within: list[Sum] = []
        totals: dict[str, list[int]] = {}
        for sheet, places in self.sheets.items():
            parts: dict[tuple[int | None, str], list[int]] = {}
            for key, row in places.items():
                above = [places[parent] for parent in self.parents[key] if parent in places]
                for total in above or [None]:  # type: ignore[list-item]
                    parts.setdefault((total, key[0]), []).append(row)
            everyone = None
            if sheet != WHOLE:
                first = next(rows for (total, _), rows in parts.items() if total is None)
                # A note states how many are in no segment, so that total is the last to cover for another.
                size = np.inf if sheet[1] is None else sum(self.size[row] for row in first)
                everyone = self._add(np.sum([self.counts[row] for row in first], axis=0), size)
                totals.setdefault(sheet[0], []).append(everyone)
            within += [(everyone if total is None else total, rows) for (total, _), rows in parts.items()]
        return within, [*across, *((None, rows) for rows in totals.values())]

    def _across(self, division: str) -> Iterator[Sum]:
        parts: dict[tuple[str, str], list[int]] = {}
        for (of, _), places in self.sheets.items():
            if of == division:
                for key, row in places.items():
                    parts.setdefault(key, []).append(row)
        attributes = {attribute for attribute, _ in parts}
        for key, total in self.sheets.get(WHOLE, {}).items():
            if key[0] in attributes:
                rows = parts.get(key, [])
                if (left := self.size[total] - sum(self.size[row] for row in rows)) > 0.5:
                    rest = self.counts[total] - np.sum([self.counts[row] for row in rows], axis=0)
                    rows = [*rows, self._add(rest, left)]
                    self.sheets.setdefault((division, None), {})[key] = rows[-1]
                yield total, rows

    def _add(self, counts: np.ndarray, size: float) -> int:
        self.counts.append(counts)
        self.size.append(size)
        return len(self.size) - 1


def choose_hidden(sums: pd.DataFrame, limit: int) -> pd.DataFrame:
    """Mark each group's rates that hold, or would reveal, a count from 1 to under the limit.

    Its basic metrics go together, and take the others with them. The others may go alone. Its tiers, classes
    and stages go together too, since one can be subtracted from the next. Marks that are there stay.
    """
    if limit < 2:
        return sums
    sums = sums.reset_index(drop=True)
    hidden, placed = marks_of(sums), _placed(sums)
    cell = placed.groupby(CELL, sort=False).ngroup().to_numpy()
    who = placed.drop_duplicates(CELL)
    stage, stages = placed["stage"].to_numpy(), None
    if names := [name for name in placed["stage"].unique() if name]:
        stages = np.array([np.bincount(cell, stage == name) > 0 for name in names])
    basic = sums["metric"].isin([name for name, metric in METRICS.items() if metric.basic]).to_numpy()
    truths = [(sums["truth"] == truth).to_numpy() for truth in sums["truth"].unique()]
    for layer, further in ((basic, np.ones_like(basic)), *((own & ~basic,) * 2 for own in truths)):
        if layer.any():
            counts = [revealed(placed[own], layer[own], cell[own], len(who)) for own in truths]
            marks = np.bincount(cell, hidden & layer) > 0
            hidden |= further & hide_cells(who.assign(hidden=marks), np.hstack(counts), limit, stages)[cell]
    return sums.assign(hidden=hidden)


def _placed(sums: pd.DataFrame) -> pd.DataFrame:
    """The sums with no missing keys. A stage is numbered, and is no segment: it has the same people again."""
    of, segment, level = (text_of(sums, key) for key in ("segment_of", "segment", "level"))
    staged = (of == segment) & (of != "")
    whole = staged | (of == "")
    return sums.assign(
        segment_of=np.where(whole, "", of),
        segment=np.where(whole, "", segment),
        stage=np.where(staged, pd.factorize(of)[0].astype(str), ""),
        level=level,
    )
