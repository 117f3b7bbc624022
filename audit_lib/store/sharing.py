"""What may leave a run's `data/` folder, in a page or under `metrics/`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from audit_lib.count.rows import ROW
from audit_lib.measure.hiding import blank, marked
from audit_lib.measure.suppression import is_small
from audit_lib.store.tables import flattened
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


_known: list[_People] = []


def remember_people(rows: pd.DataFrame) -> None:
    text = rows.select_dtypes(["object", "string"]).head(1000).astype(str)
    naming = {name for name in text if text[name].nunique() > max(20, len(text) / 2)}
    _known[:] = [_People(rows.copy(deep=False), naming)]


def people_in(table: pd.DataFrame | pd.Series) -> pd.DataFrame | None:
    """The table with a person in each row, if its rows or its columns are people."""
    frame = pd.DataFrame(table)
    if _lists_people(frame):
        return frame
    return frame.T if _lists_people(frame.iloc[:500, :3].T) else None


def _lists_people(frame: pd.DataFrame) -> bool:
    if {ROW_NUMBER, ROW} & {*frame.index.names, *frame.columns}:
        return True
    if not (_known and len(frame)):
        return False
    first = flattened(frame.head(3))[0].astype(object)
    # Of `describe`, the third row is a value that someone has.
    rows = first.iloc[2:] if frame.index[:3].tolist() == ["count", "unique", "top"] else first
    return all(_known[0].include(row) for _, row in rows.iterrows())


def without_small_counts(table: pd.DataFrame, hidden: pd.DataFrame, limit: int) -> pd.DataFrame:
    """Blank the rows that a table marks as `hidden`.

    A table with no marks of its own loses the rows about a group among `hidden`, and any other row that
    holds a small whole number.
    """
    if limit < 2 or "hidden" in table:
        return blank(table)
    keys = pd.concat([table.index.to_frame(index=False), table.reset_index(drop=True)], axis="columns")
    keys = keys.loc[:, ~keys.columns.duplicated()]
    numbers = table.select_dtypes("number").astype(float)
    whole = numbers.loc[:, (numbers.fillna(0) % 1 == 0).all() & (numbers > 1).any()]
    rows = is_small(whole.to_numpy(), limit).any(axis=1)
    if len(hidden):
        rows |= marked(keys, hidden)["hidden"].to_numpy()
        rows |= _names_a_hidden_group(keys, hidden)
    return blank(table.assign(hidden=rows)) if rows.any() else table


def _names_a_hidden_group(keys: pd.DataFrame, hidden: pd.DataFrame) -> np.ndarray:
    """In a column named for its attribute, and for a segment beside a column named for its division."""

    def folded(values: pd.Series) -> list[str]:
        return [fold(as_text(value)) for value in values.tolist()]

    rows = np.zeros(len(keys), dtype=bool)
    division = hidden["segment_of"].fillna("") if "segment_of" in hidden else np.full(len(hidden), "")
    for (attribute, of), found in hidden.groupby(["attribute", division]):
        if attribute in keys and not of:
            rows |= np.isin(folded(keys[attribute]), folded(found["group"]))
        elif attribute in keys and of in keys:
            segments = found["segment"].str.removeprefix(f"{of}: ")
            pairs = set(zip(folded(found["group"]), folded(segments), strict=True))
            rows |= [pair in pairs for pair in zip(folded(keys[attribute]), folded(keys[of]), strict=True)]
    return rows
