"""A table that declares nothing, such as an analyst's own.

One whose rows are the audit's people is held back. In any other, a row or a column follows the group
that it names.
Under `hide_counts_under`, every column of whole numbers is a count, so labels belong in the index.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from audit_lib.data.sample import ROW, SAMPLED_ROW
from audit_lib.measure.sums import undivided
from audit_lib.params.decisions import CheckParams
from audit_lib.privacy.marks import SIZES, is_small, marked, marks_of, text_of
from audit_lib.privacy.protect import without_figures
from audit_lib.privacy.rounding import rounded_rows
from audit_lib.tables import flattened, with_plain_header
from audit_lib.text import as_text, fold

# The index of a frame whose rows are people. Selecting and sorting keep it, and aggregating drops it.
ROW_NUMBER = "source row number"


@dataclass(frozen=True)
class _People:
    """People, known by their values once `reset_index` or a merge has dropped their row numbers.

    `naming` are its columns of text that differs between most rows, such as ids and names.
    """

    rows: pd.DataFrame
    naming: set[str]

    def include(self, row: pd.Series) -> bool:
        cells = [(name, value) for name, value in row.items() if name in self.rows and is_scalar(value)]
        alike = {name: same for name, value in cells if (same := self.rows[name].isin([value])).any()}
        if self.naming & alike.keys():
            return True
        if len(alike) < 3:
            return False
        matches = np.logical_and.reduce(list(alike.values())).sum()
        return matches == 1 or (matches > 1 and len(alike) == self.rows.shape[1])


_known: dict[str, _People] = {}


def remember_people(source: str, rows: pd.DataFrame) -> None:
    """In place of those last taken from this `source`."""
    text = rows.select_dtypes(["object", "string"]).head(1000).astype(str)
    naming = {name for name in text if text[name].nunique() > max(20, len(text) / 2)}
    _known[source] = _People(rows.copy(deep=False), naming)


def people_in(table: pd.DataFrame | pd.Series) -> pd.DataFrame | None:
    """The table with a person in each row, if its rows or its columns are people."""
    frame = pd.DataFrame(table)
    if _lists_people(frame):
        return frame
    return frame.T if _lists_people(frame.iloc[:500, :3].T) else None


def _lists_people(frame: pd.DataFrame) -> bool:
    if {ROW_NUMBER, ROW, SAMPLED_ROW} & {*frame.index.names, *frame.columns}:
        return True
    if not (_known and len(frame)):
        return False
    first = flattened(frame.head(3)).astype(object)
    # Of `describe`, the third row is a value that someone has.
    rows = first.iloc[2:] if frame.index[:3].tolist() == ["count", "unique", "top"] else first
    return any(all(people.include(row) for _, row in rows.iterrows()) for people in _known.values())


def without_small_counts(
    table: pd.DataFrame, hidden: pd.DataFrame, rounded: pd.DataFrame, params: CheckParams
) -> pd.DataFrame:
    """A user's own table, without the rows about a group among `hidden`, and with those `rounded` rounded.

    A column with one of the names in `SIZES` declares how many people a row is about, and by default a row of
    under five loses its results. Under `hide_counts_under`, any row that holds a small whole number does.
    """
    keys = pd.concat([table.index.to_frame(index=False), table.reset_index(drop=True)], axis="columns")
    keys = keys.loc[:, ~keys.columns.duplicated()]
    numbers = table.loc[:, [kind.kind in "iuf" for kind in table.dtypes]].astype(float)
    counts = numbers.loc[:, (numbers.fillna(0) % 1 == 0).all().to_numpy()]
    if params.fewest_shared:
        sizes = counts.columns.get_level_values(-1).isin(SIZES)
        has_results = numbers.shape[1] > sum(sizes)
        counts = counts.loc[:, sizes & has_results]
    rows = is_small(counts.to_numpy(), params.fewest_shared or params.hide_counts_under).any(axis=1)
    for groups in (hidden, _small_groups(table, params)):
        rows |= _names(keys, groups) | _labels(table.index, groups)
        if (columns := _names(table.columns.to_frame(index=False), groups)).any():
            table = table.mask(np.broadcast_to(columns, table.shape))
    if (few := _few_in_cells(table, keys, params.fewest_shared or params.hide_counts_under)).any():
        table = table.mask(few & [kind.kind in "iuf" for kind in table.dtypes])
    people = np.full(len(table), np.nan)
    for size, groups in rounded.groupby("people") if len(rounded) else ():
        people = np.fmin(people, np.where(_names(keys, groups), float(str(size)), np.nan))
    table = rounded_rows(table, people)
    if not rows.any():
        return table
    return without_figures(
        with_plain_header(table).assign(hidden=rows), keep_sizes=bool(params.fewest_shared)
    )


def _small_groups(table: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """Of each column of `to_frame` that the table is grouped by, the values that very few people have."""
    limit, names = (
        params.fewest_shared or params.hide_counts_under,
        {*table.index.names, *table.columns.names},
    )
    found = [
        (name, as_text(value))
        for people in _known.values()
        for name in people.rows.columns.intersection([*names, *{*params.groups} - {*params.bands}])
        for value in people.rows[name].value_counts().loc[lambda sizes: sizes.between(1, limit - 1)].index
    ]
    return pd.DataFrame(found, columns=["attribute", "group"])


def _few_in_cells(table: pd.DataFrame, keys: pd.DataFrame, limit: int) -> np.ndarray:
    """The cells about very few people, where the table is divided by several of their columns at once."""
    few = np.zeros(table.shape, dtype=bool)
    for people in _known.values():
        labels = [*table.index.names, *table.select_dtypes(exclude="number")]
        down = [name for name in keys if name in labels and name in people.rows]
        across = [name for name in table.columns.names if name in people.rows and name not in down]
        if len(down + across) > 1:
            sizes = people.rows.groupby(down + across, observed=True).size()
            small = set(sizes.index[sizes < limit])
            rows, columns = (
                keys[down].to_numpy(),
                table.columns.to_frame()[across].to_numpy() if across else [()] * table.shape[1],
            )
            few |= np.reshape([(*row, *column) in small for row in rows for column in columns], table.shape)
    return few


def _labels(index: pd.Index, groups: pd.DataFrame) -> np.ndarray:
    """The rows that one of these groups labels in an index with no name, as `groupby` on an array leaves."""
    levels = [index.get_level_values(at) for at, name in enumerate(index.names) if name is None]
    names = [] if groups.empty else undivided(groups)["group"].tolist()
    return np.any([np.zeros(len(index), dtype=bool), *(level.isin(names) for level in levels)], axis=0)


def _names(keys: pd.DataFrame, groups: pd.DataFrame) -> np.ndarray:
    """The rows about one of these groups, in our own key columns or in a column named for its attribute."""

    def folded(values: pd.Series) -> list[str]:
        return [fold(as_text(value)) for value in values.tolist()]

    if groups.empty:
        return np.zeros(len(keys), dtype=bool)
    rows = marks_of(marked(keys, groups))
    for (attribute, of), found in groups.groupby(["attribute", text_of(groups, "segment_of")]):
        if attribute in keys and not of:
            rows |= np.isin(folded(keys[attribute]), folded(found["group"]))
        elif attribute in keys and of in keys:
            segments = found["segment"].str.removeprefix(f"{of}: ")
            pairs = set(zip(folded(found["group"]), folded(segments), strict=True))
            rows |= [pair in pairs for pair in zip(folded(keys[attribute]), folded(keys[of]), strict=True)]
    return rows
