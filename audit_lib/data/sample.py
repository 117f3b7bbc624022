"""A seeded sample of rows, for the steps that counts cannot serve."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import narwhals as nw
import numpy as np
import pandas as pd

from audit_lib.data.clean import Known, clean, distinct, period_facts
from audit_lib.data.columns import feature_columns, frame_of, plain_columns
from audit_lib.data.counts import NOT_RECORDED, Counts
from audit_lib.data.engine import collect, random_rows
from audit_lib.data.keys import inside_filter, key_columns, people_of, with_parsed_numbers
from audit_lib.data.numbers import amount_columns, with_ranks
from audit_lib.data.scan import decision_keys
from audit_lib.data.table import Table
from audit_lib.data.values import number
from audit_lib.errors import InputError
from audit_lib.params.decisions import CheckParams

ROW, SAMPLED_ROW = "__row", "sampled row number"
_TRIMMED = 0.01


@dataclass(frozen=True)
class Rows:
    """One person a row. `counts` holds their cleaned groups and facts.

    Their other columns come twice: `fields` has floats or text, for analysis, and `stored` has them as the
    table stores them, for the model.
    """

    counts: Counts
    fields: pd.DataFrame
    stored: pd.DataFrame
    numbers: np.ndarray

    def __post_init__(self) -> None:
        """The index's name declares that the rows are people, which keeps them out of shared pages."""
        for frame in (self.fields, self.stored):
            frame.index = frame.index.rename(SAMPLED_ROW)

    def __len__(self) -> int:
        return len(self.numbers)

    def __repr__(self) -> str:
        return f"Rows({len(self):,})"

    def take(self, index: np.ndarray) -> Self:
        def picked(frame: pd.DataFrame) -> pd.DataFrame:
            return frame.iloc[index].reset_index(drop=True)

        counts = replace(self.counts, groups=picked(self.counts.groups), facts=picked(self.counts.facts))
        return type(self)(counts, picked(self.fields), picked(self.stored), self.numbers[index])

    def fact(self, name: str) -> np.ndarray:
        return self.counts.facts[name].to_numpy()

    def has(self, fact: str) -> bool:
        return fact in self.counts.facts

    def group(self, attribute: str) -> np.ndarray:
        return self.counts.groups[attribute].to_numpy(dtype=object)

    def strata(self) -> np.ndarray:
        """The first attribute by the label."""
        group = self.counts.groups.iloc[:, 0].cat.codes.to_numpy().astype(int)
        return group * 3 + (self.fact("label") + 1 if self.has("label") else 0)


def with_row_numbers(table: Table) -> Table:
    """The table with `ROW` as its last column. On Spark, rows are numbered only as they are drawn."""
    if ROW in table.schema or table.on_spark:
        return table
    numbered = table.frame.to_native().project(f"*, row_number() OVER () AS {ROW}")
    return replace(table, frame=nw.from_native(numbered))


def draw_rows(
    table: Table,
    params: CheckParams,
    known: Known,
    *,
    size: int,
    seed: int,
    fields: Sequence[str] = (),
    as_stored: bool = False,
    threshold: float | None = None,
) -> Rows:
    """All auditable rows, or `size` of them in the proportions of the first attribute by the label.

    The engine draws twice as many at random, which are then cut to each stratum's share. Without
    `as_stored`, `stored` is `fields` again, as a reference model takes them.
    """
    table = with_ranks(with_parsed_numbers(with_row_numbers(table), params), params)
    keys = (
        key_columns(table, params) | decision_keys(table, params, threshold) | amount_columns(table, params)
    )
    if params.weight:
        weight = number(table, table.column(params.weight, "weight"))
        keys |= {"w": weight * people_of(table, params), "ww": weight * weight * people_of(table, params)}
    numbered = [ROW] if ROW in table.schema else []
    own = feature_columns(table, fields, as_stored=as_stored)
    plain = plain_columns(table, fields) if as_stored else own
    selected = {column.key: column.values for column in (*plain, *own)}
    query = inside_filter(table, params).select(*numbered, **selected, **keys, n=people_of(table, params))
    drawn = collect(random_rows(query, 2 * size, seed), table)
    counts, kept = clean(drawn, table, params, known)
    if params.time:
        # Too few dates may not tell the day from the month, where the whole table did.
        with suppress(InputError):
            periods, names = period_facts(distinct(drawn["day"].filter(kept), table), "", params)
            counts = replace(counts.with_facts(period=periods), names=counts.names | {"period": names})
    numbers = drawn[ROW].to_numpy() if numbered else np.arange(len(drawn))
    frames = [frame_of(drawn, columns)[kept].reset_index(drop=True) for columns in (plain, own)]
    rows = Rows(counts, frames[0], frames[1], numbers[kept])
    draws = np.random.default_rng(seed)
    if params.count:
        people = rows.fact("n")
        people = people if people.sum() <= size else draws.multinomial(size, people / people.sum())
        rows = rows.take(np.repeat(np.arange(len(rows)), people))
    rows = replace(rows, counts=rows.counts.with_facts(n=1))
    return rows if len(rows) <= size else rows.take(_in_proportion(rows.strata(), size, draws))


def one_row_each(rows: Rows, seed: int) -> Rows:
    """Where people repeat, one of each person's rows at random, so that rows are independent."""
    if not rows.has("cluster"):
        return rows
    order = np.random.default_rng(seed).permutation(len(rows))
    person = pd.Series(rows.fact("cluster")[order])
    rows = rows.take(np.sort(order[(~person.duplicated() | (person == NOT_RECORDED)).to_numpy()]))
    return replace(rows, counts=replace(rows.counts, facts=rows.counts.facts.drop(columns="cluster")))


def by_weight(rows: Rows, size: int, seed: int) -> Rows:
    """At most `size` rows, each kept with a chance in proportion to its weight, so that all count alike.

    The heaviest are sure to stay, which gives up 1% of all weight, or one outlier would leave nobody else.
    """
    if not rows.has("w"):
        return rows
    weight, draws = rows.fact("w"), np.random.default_rng(seed)
    falling = np.sort(weight)[::-1]
    above = np.cumsum(falling) - falling * np.arange(1, len(falling) + 1)
    kept = np.flatnonzero(draws.random(len(rows)) * falling[above <= _TRIMMED * weight.sum()][-1] < weight)
    rows = rows.take(np.sort(draws.permutation(kept)[:size]))
    return replace(rows, counts=replace(rows.counts, facts=rows.counts.facts.drop(columns=["w", "ww"])))


def _in_proportion(strata: np.ndarray, size: int, draws: np.random.Generator) -> np.ndarray:
    """Evenly spaced picks from rows shuffled within their strata."""
    order = np.lexsort((draws.random(len(strata)), strata))
    return np.sort(order[((np.arange(size) + draws.random()) * len(strata) / size).astype(int)])
