"""The `twins` table: whether records that differ only in an attribute were treated alike."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from audit_lib.columns import COLUMNS
from audit_lib.data.counts import NOT_RECORDED, Counts
from audit_lib.data.keys import setting_for
from audit_lib.errors import InputError
from audit_lib.measure.evidence import PAIRS_SHARE, look_share
from audit_lib.measure.groups import Division, divisions
from audit_lib.measure.intervals import ALPHA, holm_weights, t_quantile, two_sided, weighted_holm
from audit_lib.measure.sums import Columns
from audit_lib.params.decisions import CheckParams
from audit_lib.text import fold, listed

# That of 100,000 pairs that flip. Past it the normal curve is as good as the exact sum, and far quicker.
_MOST_VARIANCE = 25_000
# The chances of consecutive whole numbers, and the first of those numbers.
Chances = tuple[np.ndarray, int]


class Estimate(NamedTuple):
    """The group minus the reference. `bound` is the one-sided 95% bound of its size."""

    value: float
    low: float
    high: float
    bound: float


@dataclass(frozen=True)
class Paired:
    """A row a member of a set. `own` marks the group's, and the rest are the reference's.

    Members of one `cell` are alike but for the attribute, and each cell has both groups. Cells lie within a
    `set`, and sets within a `unit` of chance; all three count from 0. Each member's `name`, where known, is a
    second unit of chance.
    """

    value: np.ndarray
    own: np.ndarray
    cell: np.ndarray
    set: np.ndarray
    unit: np.ndarray
    name: np.ndarray | None

    def _sums(self, values: np.ndarray | float) -> np.ndarray:
        """By side and cell."""
        return np.array([np.bincount(self.cell, values * side) for side in (self.own, ~self.own)])

    def _of_cells(self, codes: np.ndarray) -> np.ndarray:
        first = np.zeros(self.cell.max() + 1, dtype=int)
        first[self.cell] = codes
        return first

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self._sums(1.0)

    @cached_property
    def _means(self) -> np.ndarray:
        return self._sums(self.value) / self._sizes

    @cached_property
    def differences(self) -> np.ndarray:
        """The group's mean minus the reference's, in each set. Rounding error is no difference."""
        sets = self._of_cells(self.set)
        found = np.bincount(sets, self._means[0] - self._means[1]) / np.bincount(sets)
        return np.where(np.abs(found) > 1e-12 * np.abs(self.value).max(), found, 0)

    def ahead(self) -> np.ndarray:
        """1 for a member that did better than its cell's mean: of two decisions, the favourable one."""
        mean = (self._sums(self.value).sum(axis=0) / self._sizes.sum(axis=0))[self.cell]
        return (self.value - mean > 1e-12 * np.abs(self.value).max()).astype(float)

    def exact_p(self) -> tuple[float, float]:
        """For values of 1 and 0: the two-sided p-value, and by how many the group's 1s are above expected.

        Where a cell has as many members of each group, its unit's net flips are as likely either way. For
        pairs that is McNemar's exact test. In any other cell the 1s fall on any members alike.
        """
        (mine, theirs), (hits, others) = self._sizes.astype(int), self._sums(self.value).astype(int)
        even = mine == theirs
        net = np.bincount(self._of_cells(self.unit), (hits - others) * even).astype(int)
        kinds = [(np.bincount([0, size]) / 2, times) for size, times in Counter(np.abs(net).tolist()).items()]
        uneven = Counter(zip(*(one[~even].tolist() for one in (mine, theirs, hits + others)), strict=True))
        kinds += [(_hypergeometric(*kind), times) for kind, times in uneven.items()]
        p, excess = _tails(kinds, int(net[net > 0].sum() + hits[~even].sum()))
        return max(p, self._names_p(excess)), excess

    def mean_p(self) -> float:
        """The units' differences over their root sum of squares, which a few large ones cannot make large."""
        sums = np.bincount(self._unit_of_set, self.differences)
        z = sums.sum() / math.sqrt(sums @ sums) if sums.any() else 0.0
        return max(two_sided(z), self._names_p(z))

    @cached_property
    def _unit_of_set(self) -> np.ndarray:
        units = np.zeros(len(self.differences), dtype=int)
        units[self.set] = self.unit
        return units

    def estimate(self, *, flips: bool) -> Estimate:
        """With `flips`, three imaginary ones keep the interval open where none was seen."""
        sets, mean = len(self.differences), float(self.differences.mean())
        influence = np.bincount(self._unit_of_set, self.differences - mean)
        if len(influence) < 2 or (self._by_name and min(len(means) for means, _ in self._by_name) < 2):
            return Estimate(mean, math.nan, math.nan, math.nan)
        parts: list[tuple[float, int]] = [
            (
                (float(influence @ influence) * len(influence) / (len(influence) - 1) + 3 * flips) / sets**2,
                len(influence) - 1,
            )
        ]
        parts += [
            (max(float(means.var(ddof=1)) / len(means) - noise, 0), len(means) - 1)
            for means, noise in self._by_name
        ]
        half, reach = (
            math.sqrt(sum(variance * t_quantile(df, level) ** 2 for variance, df in parts))
            for level in (0.975, 0.95)
        )
        most = 1 if flips else math.inf
        return Estimate(mean, max(mean - half, -most), min(mean + half, most), min(abs(mean) + reach, most))

    @cached_property
    def _by_name(self) -> list[tuple[np.ndarray, float]]:
        """For each side: each name's mean lead over the other side, and the variance that the sets count."""
        if self.name is None:
            return []
        lead = self.value - np.where(self.own, self._means[1][self.cell], self._means[0][self.cell])
        sides = []
        for side in (self.own, ~self.own):
            name = np.unique(self.name[side], return_inverse=True)[1]
            means = np.bincount(name, lead[side]) / np.bincount(name)
            sides.append((means, float((lead[side] - means[name]).var() / side.sum())))
        return sides

    def _names_p(self, direction: float) -> float:
        """Whether the groups' names differ by more than the names within a group do.

        It is the larger p-value of Welch's test and the pooled one.
        """
        if not self._by_name:
            return 0.0
        from scipy.special import stdtr

        (mine, _), (theirs, _) = self._by_name
        sizes, lead = np.array([len(mine), len(theirs)]), (mine.mean() - theirs.mean()) / 2
        if sizes.min() < 2 or lead * direction <= 0:
            return 1.0
        spreads = np.maximum([mine.var(ddof=1), theirs.var(ddof=1)], (1e-9 * lead) ** 2)
        welch, df = spreads / sizes, sizes.sum() - 2
        tests = [
            (1 / ((welch / welch.sum()) ** 2 / (sizes - 1)).sum(), welch.sum()),
            (df, spreads @ (sizes - 1) / df * (1 / sizes).sum()),
        ]
        return max(float(2 * stdtr(df, -abs(lead) / math.sqrt(variance))) for df, variance in tests)


def _hypergeometric(mine: int, theirs: int, hits: int) -> np.ndarray:
    ways = math.comb(mine + theirs, hits)
    return np.array(
        [math.comb(mine, own) * math.comb(theirs, hits - own) / ways for own in range(min(mine, hits) + 1)]
    )


def _tails(kinds: list[tuple[np.ndarray, int]], seen: int) -> tuple[float, float]:
    """Twice the smaller tail of a sum of counts, so many of each kind; and `seen` less the sum's mean."""
    excess, variance = float(seen), 0.0
    for chances, times in kinds:
        counts = np.arange(len(chances))
        excess -= times * (mean := chances @ counts)
        variance += times * chances @ (counts - mean) ** 2
    if variance > _MOST_VARIANCE:
        return two_sided(max(abs(excess) - 0.5, 0) / math.sqrt(variance)), excess
    total: Chances = (np.ones(1), 0)
    for chances, times in kinds:
        doubled: Chances = (chances, 0)
        while times:
            total = _added(total, doubled) if times % 2 else total
            times //= 2
            doubled = _added(doubled, doubled) if times else doubled
    counts = total[1] + np.arange(len(total[0]))
    return min(1.0, 2 * float(min(total[0][counts <= seen].sum(), total[0][counts >= seen].sum()))), excess


def _added(one: Chances, other: Chances) -> Chances:
    """Tails too small to matter are dropped, before their products underflow and slow the arithmetic."""
    chances = np.convolve(one[0], other[0])
    kept = np.flatnonzero(chances > 1e-150)
    return chances[kept[0] : kept[-1] + 1], one[1] + other[1] + int(kept[0])


_COLUMNS = COLUMNS["twins"]
# Of the matched pairs' part of the error allowed, where there is a score.
_SHIFT_SHARE = 0.2


def pairs_table(counts: Counts, references: Mapping[str, str], params: CheckParams) -> pd.DataFrame:
    """Each group against the reference, for each attribute that differs within a set, worst first.

    `against` counts the sets in which the group's members did worse, and `difference` is their net share.
    `shift` is the group's score or amount minus the reference's. A row is a `breach` where the flips are
    significantly out of balance, or the shift is significant and exceeds its limit. It is `cleared` where
    enough sets bound both inside their limits.
    """
    # A sample for repairs has one row of each cluster, and so no pairs.
    if not {"twins", "cluster"} <= set(counts.facts):
        return pd.DataFrame()
    rows = np.repeat(np.arange(len(counts.facts)), counts.facts["n"])
    rows = rows[counts.facts["twins"].to_numpy()[rows] != NOT_RECORDED]
    facts = {str(name): column.to_numpy()[rows] for name, column in counts.facts.items()}
    facts |= _units(facts)
    groups = counts.groups.iloc[rows]
    swap = getattr(params, "swap", None)
    varied = [
        str(name)
        for name, column in groups.items()
        if not swap or fold(str(name)) == fold(swap.attribute)
        if _varies(column.cat.codes.mask(column.isin(counts.non_answers)), facts["twins"])
    ]
    if not varied:
        raise InputError(
            f"twins: no set in {params.twins!r} holds two groups of {listed(params.groups)}. Name the column "
            "whose value the members of one matched set share."
        )
    found = [
        record
        for attribute in filter(references.__contains__, varied)
        for record in _records(counts, groups[varied], facts, rows, attribute, references[attribute], params)
    ]
    table = _judged(pd.DataFrame(found), counts, params) if found else pd.DataFrame(columns=_COLUMNS)
    return table.sort_values(["breach", "p_value"], ascending=[False, True], ignore_index=True)


def _varies(values: Any, within: np.ndarray) -> bool:
    return bool((pd.Series(np.asarray(values)).groupby(within).nunique() > 1).any())


def _units(facts: Columns) -> Columns:
    """A `cluster` that holds whole sets is the unit of chance. One that cuts across them acts as a name."""
    if not _varies(facts["cluster"], facts["twins"]):
        return {"unit": facts["cluster"]}
    repeats = 2 * len(np.unique(facts["cluster"])) < len(facts["cluster"])
    return {"unit": facts["twins"]} | ({"name": facts["cluster"]} if repeats and "name" not in facts else {})


def _records(
    counts: Counts,
    groups: pd.DataFrame,
    facts: Columns,
    rows: np.ndarray,
    attribute: str,
    reference: str,
    params: CheckParams,
) -> Iterator[dict[str, Any]]:
    """Members are matched on the other attributes too, unless that leaves too few of them."""
    others = [column.cat.codes.to_numpy() for name, column in groups.items() if name != attribute]
    alike = pd.Series(rows).groupby([facts["twins"], *others]).ngroup().to_numpy()
    group, shifted = groups[attribute].to_numpy(dtype=object), _shifted(counts, facts)
    named = [name for name in groups[attribute].unique() if name not in counts.non_answers]
    # A reference that won a tie was chosen by the results, so any two groups could have been compared.
    choices = 1 if setting_for(attribute, params.reference) else max(len(named) / 2, 1)
    for division in divisions(counts, params):
        if params.time and division.of == params.time:
            continue
        segment = np.zeros(len(rows), dtype=int) if division.codes is None else division.codes[rows]
        places = pd.Series(rows).groupby([segment, group]).indices
        value = _favourable(counts, facts, division, params)
        for (code, name), own in places.items():
            if code == NOT_RECORDED or name == reference or name not in named:
                continue
            both = np.concatenate([own, places.get((code, reference), own[:0])])
            sides = np.arange(len(both)) < len(own)
            cell = alike
            close, loose = (_pair(value, both, sides, key, facts) for key in (alike, facts["twins"]))
            if confounded := _sets(close) < min(params.min_count, _sets(loose) / 2):
                cell, close = facts["twins"], loose
            if close or not division.of:
                who = {"attribute": attribute, "group": name, "reference": reference}
                who |= {"segment": division.names[code], "of": str(division.of), "choices": choices}
                shift = None if shifted is None else _pair(shifted, both, sides, cell, facts)
                yield who | {"confounded": confounded} | _flips(close, len(both)) | _shift(shift)


def _favourable(counts: Counts, facts: Columns, division: Division, params: CheckParams) -> np.ndarray:
    """What each member got, so that more is better for the person."""
    given = next(filter(facts.__contains__, (division.decision, "level")), None)
    value = facts[given] if given else facts[f"{next(iter(counts.numbers))}:1"]
    return value * float(params.measured.sign)


def _shifted(counts: Counts, facts: Columns) -> np.ndarray | None:
    return facts["mean:1"] if "mean" in counts.numbers else facts.get("score")


def _pair(
    value: np.ndarray, rows: np.ndarray, own: np.ndarray, cell: np.ndarray, facts: Columns
) -> Paired | None:
    """Those of the rows that have a value, and a match on the other side who has one too."""
    known = np.isfinite(value[rows])
    kept = known & np.isin(cell[rows], np.intersect1d(cell[rows[known & own]], cell[rows[known & ~own]]))
    if not kept.any():
        return None
    rows = rows[kept]
    cells, sets, units = (pd.factorize(codes[rows])[0] for codes in (cell, facts["twins"], facts["unit"]))
    return Paired(
        value[rows], own[kept], cells, sets, units, facts["name"][rows] if "name" in facts else None
    )


def _sets(pair: Paired | None) -> int:
    return len(pair.differences) if pair else 0


def _flips(pair: Paired | None, rows: int) -> dict[str, Any]:
    """`parts` are the further counts that a reader could work out, with the groups' rates."""
    if pair is None:
        return {"sets": 0, "against": 0, "in_favour": 0, "p_value": 1.0, "worse": False, "parts": []}
    flips = replace(pair, value=pair.ahead())
    p_value, excess = flips.exact_p()
    even = pair.value[np.unique(pair.set, return_index=True)[1]][flips.differences == 0]
    return dict(zip(("difference", "low", "high", "bound"), flips.estimate(flips=True), strict=True)) | {
        "sets": _sets(pair),
        "against": int((flips.differences < 0).sum()),
        "in_favour": int((flips.differences > 0).sum()),
        "p_value": p_value,
        "worse": excess < 0,
        "by_name": pair.name is not None,
        "parts": [len(even), rows - len(pair.value), *np.unique(even, return_counts=True)[1].tolist()],
    }


def _shift(pair: Paired | None) -> dict[str, Any]:
    if pair is None:
        return {}
    found, spread = pair.estimate(flips=False), float(pair.value.std()) or math.inf
    return {
        **dict(zip(("shift", "shift_low", "shift_high"), found, strict=False)),
        "shift_standardised": found.value / spread,
        "shift_bound": found.bound / spread,
        "shift_p_value": pair.mean_p(),
    }


def _judged(found: pd.DataFrame, counts: Counts, params: CheckParams) -> pd.DataFrame:
    table, limits = found.reindex(columns=[*_COLUMNS, "shift_bound"]), params.limits
    scored = table["shift_p_value"].notna().to_numpy()
    paths = (list(found["attribute"]), list(found["of"]), range(len(found)))
    weights = holm_weights(np.ones(len(found)), *paths) / found["choices"].to_numpy()
    weights *= PAIRS_SHARE * look_share(len(counts.names.get("period", ())))
    adjusted = weighted_holm(
        [*table["p_value"], *table["shift_p_value"][scored]],
        [*weights * (1 - _SHIFT_SHARE * scored), *weights[scored] * _SHIFT_SHARE],
    )
    table["p_adjusted"], shifted = adjusted[: len(table)], scored.copy()
    shifted[scored] = adjusted[len(table) :] <= ALPHA
    table["significant"], table["shift_significant"] = table["p_adjusted"] <= ALPHA, shifted
    table["shift_breach"] = shifted & (table["shift_standardised"].abs() > limits.twin_shift)
    table["higher"], table["by_name"] = table["shift"] > 0, table["by_name"].eq(True)
    permitted = np.array([bool(permission(name, params)) for name in table["attribute"]])
    table["breach"] = (table["significant"] | table["shift_breach"]) & ~permitted
    # Two amounts nearly always differ, so it is their shift that must be bounded.
    inside = (table["bound"] <= limits.twin_flips) | params.measured.continuous
    inside &= (~scored | (table["shift_bound"] <= limits.twin_shift)) & (table["sets"] >= params.min_count)
    table["cleared"] = permitted | (inside & ~table["breach"])
    # The smallest count that a row reveals. Amounts have no counts of equal results.
    most = 2 if params.measured.continuous else None
    revealed = ((row.against, row.in_favour, *row.parts[:most]) for row in found.itertuples())
    return table[_COLUMNS].assign(fewest=[min(filter(None, own), default=0) for own in revealed])


def permission(attribute: str, params: CheckParams) -> str:
    """The reason for which the model may use the attribute, if one is given."""
    return setting_for(attribute, getattr(params, "permitted", {})) or ""


def with_names_as_chance(
    comparisons: pd.DataFrame, rates: pd.DataFrame, matched: pd.DataFrame
) -> pd.DataFrame:
    """A gap's own test takes the names as given. It stands only where the matched pairs' test finds the
    groups apart too, so that a quirk of one name is no gap between groups.
    """
    shown = matched["attribute"][matched["significant"] | matched["shift_significant"]]
    unshown = list(set(matched["attribute"]) - set(shown))
    made_of = rates["first_attribute"].isin(unshown) | rates["second_attribute"].isin(unshown)
    doubted = comparisons["attribute"].isin(rates["attribute"][made_of]) & comparisons["significant"]
    fails = doubted & (comparisons["standing"] == "breach")
    standing = np.where(comparisons["status"] == "insufficient", "insufficient", "unconfirmed")
    return comparisons.assign(
        significant=comparisons["significant"] & ~doubted,
        standing=comparisons["standing"].mask(fails, standing),
        **{name: comparisons[name].mask(doubted) for name in ("p_value", "p_adjusted")},
    )


def pair_obstacles(matched: pd.DataFrame) -> dict[str, str]:
    """A `breach`, or `twins` that cannot pass. A segment can fail the audit, and need not pass."""
    rows = list(matched.itertuples())
    held = {row.attribute: "twins" for row in rows if not row.cleared and pd.isna(row.segment)}
    return held | {row.attribute: "breach" for row in rows if row.breach}


def pair_warnings(matched: pd.DataFrame) -> list[str]:
    if not (mixed := dict.fromkeys(row.attribute for row in matched.itertuples() if row.confounded)):
        return []
    return [
        f"Matched pairs that differ in {listed(mixed)} nearly always differ in another attribute too, so a "
        "flip could be due to either. Vary one attribute at a time to tell which."
    ]


def pair_notes(matched: pd.DataFrame, params: CheckParams) -> list[str]:
    if matched.empty or not (
        same := [name for name in params.groups if name not in set(matched["attribute"])]
    ):
        return []
    return [f"The matched pairs do not differ in {listed(same)}, so only the gaps were tested there."]
