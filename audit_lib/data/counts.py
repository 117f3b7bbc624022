"""The small table that every rate comes from, the account of excluded rows, and the limits on size."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from audit_lib.errors import InputError, quoted
from audit_lib.text import fold

UNSPECIFIED = "unspecified"
NOT_RECORDED = -1
EXCLUSION_COLUMNS = ["attribute", "group", "fate", "rows", "read"]
AUDITED, MISSING_DECISION, MISSING_SCORE = "audited", "blank decision", "blank score"
UNDECIDED = (MISSING_DECISION, MISSING_SCORE)
NO_WEIGHT = "weight of 0"

MOST_GROUPS = 1000
MOST_UNBANDED_NUMBERS = 199
MOST_STRATA = 10_000
MOST_ANSWERS = 1000
MOST_CLASSES = 100
MOST_SEGMENTS = 5000
MOST_CELLS = 20_000_000
MOST_PAIR_CELLS = 50_000
_TOTAL = re.compile(r"(.+ |sub-?)?totals?|total \w+s|overall|everyone|all( (?!others)\w+s)?")


class Number(NamedTuple):
    """How a metric's number is compared, and from where its powers are measured."""

    scale: str
    centre: float
    never_negative: bool = False


@dataclass(frozen=True)
class Counts:
    """Row i of `groups` and of `facts` describe the same `facts.n` people.

    `groups` has one categorical column an attribute. `facts` has `n` and `decision` (1 or 0), and as the
    params provide them `label` and `outcome` (1, 0 or NOT_RECORDED), `score`, `stratum` and `cluster`.
    They are two frames so that an attribute may have any name. `non_answers` are the values among
    `groups` that are no group. With `reversed_score`, `score` is minus the table's.

    Other keys add facts. Tiers and classes have `level` in place of `decision`, and `label_level` for a
    label of that kind, as places in `levels`. `by0` and `period` are places in `names`, and `stage0` is a
    decision that is NOT_RECORDED for those who did not reach it. `chance0_1` is the probability of an
    attribute's second group in `chances`; in `groups`, everyone is unspecified there. `w` and `ww` are the
    mean weight and mean squared weight. Each of `numbers` has `NAME:has`, and weighted means of powers,
    `NAME:1` to `NAME:4`. In a long ranking, `depth` is how many of the `TOP_SHARES` a place is within. A
    sample of rows has `amount`, `actual` and `rank` themselves instead.
    """

    groups: pd.DataFrame
    facts: pd.DataFrame
    exclusions: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=EXCLUSION_COLUMNS))
    # Where some rows have no decision: those and the audited rows, told apart by the fact `undecided`.
    in_scope: "Counts | None" = None
    threshold: float | None = None
    score_bins: int | None = None
    reversed_score: bool = False
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    dropped: tuple[tuple[str, str, int, int], ...] = ()
    non_answers: frozenset[str] = frozenset({UNSPECIFIED})
    levels: tuple[str, ...] = ()
    names: dict[str, list[str]] = field(default_factory=dict)
    chances: dict[str, dict[str, str]] = field(default_factory=dict)
    numbers: dict[str, Number] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return int(self.facts["n"].sum())

    def people_in(self, rows: np.ndarray | None) -> int:
        return self.total if rows is None else int(self.facts["n"].to_numpy() @ rows)

    @property
    def weighted(self) -> np.ndarray:
        """`n` by sampling weight, scaled to the same total."""
        people = self.facts["n"].to_numpy()
        if "w" not in self.facts:
            return people
        weights = people * self.facts["w"].to_numpy()
        return weights * people.sum() / weights.sum()

    def answered(self, group: np.ndarray) -> np.ndarray:
        """Which of these values name a real group."""
        return ~np.isin(group, list(self.non_answers))

    def where(self, keep: np.ndarray) -> Self:
        return replace(
            self,
            groups=self.groups[keep].reset_index(drop=True),
            facts=self.facts[keep].reset_index(drop=True),
        )

    def with_facts(self, **columns: Any) -> Self:
        return replace(self, facts=self.facts.assign(**columns))

    def __repr__(self) -> str:
        return f"Counts({self.total:,} people in {len(self.facts):,} cells, by {list(self.groups)})"


def exclusion_table(
    groups: pd.DataFrame, people: np.ndarray, reason: np.ndarray, reasons: Sequence[str]
) -> pd.DataFrame:
    """Rows of each group by fate: `audited` where `reason` is 0, else `reasons[reason - 1]`."""
    fates = [AUDITED, *reasons]
    records = []
    for attribute, column in groups.items():
        names = list(column.cat.categories)
        cell = column.cat.codes.to_numpy().astype(np.int64) * len(fates) + reason
        rows = np.bincount(cell, people, len(names) * len(fates)).astype(np.int64).reshape(-1, len(fates))
        records += [
            (attribute, names[group], fates[fate], rows[group, fate], rows[group].sum())
            for group, fate in zip(*np.nonzero(rows), strict=True)
        ]
    return pd.DataFrame(records, columns=EXCLUSION_COLUMNS)


def fate_totals(exclusions: pd.DataFrame) -> dict[str, int]:
    """Rows of the whole table by fate."""
    totals: dict[str, int] = {}
    attributes, fates, people = (exclusions[name].tolist() for name in ("attribute", "fate", "rows"))
    for attribute, fate, rows in zip(attributes, fates, people, strict=True):
        if attribute == attributes[0]:
            totals[fate] = totals.get(fate, 0) + int(rows)
    return dict(sorted(totals.items()))


def refuse_many_groups(attribute: str, values: Collection[str], parameter: str) -> None:
    if len(values) <= MOST_UNBANDED_NUMBERS:
        return
    if parameter == "by":
        refuse_many_segments("by", attribute, values, "Merge them with `coding`, or check the column.")
        return
    numbers = (value.replace(",", ".").lstrip("-").replace(".", "", 1).isdigit() for value in values)
    if parameter == "groups" and sum(numbers) > MOST_UNBANDED_NUMBERS:
        raise InputError(
            f"groups: {attribute!r} is a number with {len(values):,} or more values. Band it with explicit "
            f"edges, such as `bands: {{{attribute}: [25, 45, 65]}}`, or map codes to groups with `coding`."
        )
    most = MOST_GROUPS if parameter == "groups" else MOST_STRATA
    if len(values) > most:
        raise InputError(
            f"{parameter}: {attribute!r} has {len(values):,} or more values, and the limit is {most:,}. "
            "Merge them with `coding` or `bands`, or check that this is the right column."
        )


def refuse_many_segments(parameter: str, column: str, values: Collection[str], advice: str) -> None:
    if len(values) > MOST_SEGMENTS:
        raise InputError(
            f"{parameter}: {column!r} makes {len(values):,} or more segments, and the limit is "
            f"{MOST_SEGMENTS:,}. {advice}"
        )


def refuse_totals(attribute: str, groups: pd.Categorical, people: np.ndarray, parameter: str) -> None:
    """In a counted table, rows of totals would count everyone twice and become the reference."""
    totals = [name for name in groups.categories if _TOTAL.fullmatch(fold(name))]
    in_totals = groups.isin(totals)
    if 0 < people[~in_totals].sum() <= people[in_totals].sum():
        raise InputError(
            f"{parameter}: in {attribute!r}, {quoted(totals, 4)} looks like a total of the other rows, which "
            "would count people twice. Delete those rows or leave them out with `filter`. If it is a real "
            "group, rename it with `coding`."
        )


def refuse_many_answers(role: str, column: str, values: Collection[str]) -> None:
    if len(values) > MOST_ANSWERS:
        way_out = (
            "Give it as `score` with a `threshold`, or as `amount`."
            if role == "decision"
            else "Name a yes/no column."
        )
        raise InputError(f"{role}: column {column!r} holds {quoted(values, 4)} values. {way_out}")


def weight_warnings(rows: int, cells: int, people: float, fewest: float, column: str) -> list[str]:
    """A counted table has about a row for each kind of person. A survey has many, and no small counts."""
    named = re.search(r"weight|wgt|wt$|(^|[^a-z])wt", fold(column))
    if not named and not (rows >= max(50, 5 * cells) and fewest >= 10 and people >= 50 * rows):
        return []
    return [
        f"count: {column} looks like a sampling weight, and makes {rows:,} rows into {people:,.0f} people. "
        "If each row is one person, give it as `weight`: as `count` it makes every result far too certain."
    ]


def refuse_many_cells(cells: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(
            f"The groups, segments, strata, lists and people make over {MOST_CELLS:,} combinations, which is "
            "the limit. "
            "Audit fewer attributes at a time, or merge groups with `coding`."
        )
