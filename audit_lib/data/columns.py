"""A table's columns in pandas: as they are stored, or as plain floats and text for analysis."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from audit_lib.data.engine import collect, distinct_values, first_row
from audit_lib.data.table import Dtype, Notation, Table
from audit_lib.data.values import bare_number, notation_of, number, text, unreadable, with_parsed
from audit_lib.errors import InputError, first_line, quoted
from audit_lib.text import as_text, fold

# Codes such as 02134, and ids too long for a float.
_NOT_A_QUANTITY = r"^[+-]?(0[0-9]|[0-9]{16})"
_FRACTION = r"[.,]([0-9]{0,2}|[0-9]{4,})$|[eE]"
_FEW_CODES, _FEW_WORDS = 30, 5
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Column:
    """How to fetch a column, and the pandas type to give it. `key` names it inside a query.

    `mixed` says that its text holds both numbers and words.
    """

    name: str
    key: str
    values: nw.Expr
    dtype: Dtype
    mixed: bool = False


@dataclass(frozen=True)
class _Survey:
    """What a whole column holds, so that every batch of it is read alike.

    It may have `missing` values, `words`, `codes` such as 02134, `fractions` and `numbers`. It is `empty` if
    it has no value, and `bare` if no number has a currency, a percent sign or a separator of thousands.
    """

    missing: bool = False
    empty: bool = False
    words: bool = False
    codes: bool = False
    fractions: bool = False
    numbers: bool = False
    bare: bool = False

    @property
    def numeric(self) -> bool:
        return not (self.words or self.codes)

    def number(self, table: Table, column: str) -> nw.Expr:
        return (bare_number if self.bare else number)(table, column)


def plain_columns(table: Table, names: Sequence[str]) -> list[Column]:
    """Floats where `types` or else all the values say so, and otherwise trimmed text."""
    return _columns(table, names, plain=True)


def stored_columns(table: Table, names: Sequence[str]) -> list[Column]:
    """By `types`, else as the source stores them. In a text file, what looks like numbers is numbers."""
    return _columns(table, names, plain=False)


def _columns(table: Table, names: Sequence[str], *, plain: bool) -> list[Column]:
    columns = [table.column(name, "features") for name in names]
    read, key = (_as_plain, "plain") if plain else (_as_stored, "stored")
    surveys = zip(names, columns, _surveyed(table, columns, plain=plain), strict=True)
    return [
        Column(name, f"{key}{at}", *read(table, column, found), mixed=found.words and found.numbers)
        for at, (name, column, found) in enumerate(surveys)
    ]


def _as_plain(table: Table, column: str, found: _Survey) -> tuple[nw.Expr, Dtype]:
    kind = table.types.get(fold(column))
    if kind == "number" or (found.numeric and kind not in ("text", "category")):
        return found.number(table, column), {"name": "finite"}
    return text(table, column), {"name": "object"}


def _as_stored(table: Table, column: str, found: _Survey) -> tuple[nw.Expr, Dtype]:
    """The column's values, and the type that `types`, the source or else its text gives it."""
    kind, native, own = table.types.get(fold(column)), table.schema[column], table.dtypes.get(column)
    if kind == "text":
        return table.col(column) if own and native == nw.String else text(table, column), {"name": "str"}
    # As text, a stored timestamp would be in this machine's time zone and not its own.
    if kind == "boolean" or (kind == "date" and not (own and native == nw.Datetime)):
        return text(table, column), {"name": f"written {kind}"}
    if kind == "number" and found.words:
        raise InputError(
            f"types: column {column!r} of {table.name} is not all numbers: it holds "
            f"{quoted(distinct_values(table, unreadable(table, column), _FEW_WORDS + 1))}. "
            "List those under `missing`."
        )
    values, dtype = table.col(column), own or {"name": ""}
    if native == nw.Decimal:
        values, dtype = number(table, column), {"name": "float64"}
    elif native == nw.String and (kind == "number" or (not own and found.numeric and not found.empty)):
        values, dtype = found.number(table, column), {"name": "float64" if found.fractions else "int64"}
    elif not own and native == nw.String:
        values, dtype = text(table, column), {"name": "float64" if found.empty else "str"}
    elif not own and native.is_numeric():
        values, dtype = number(table, column), {"name": "int64" if native.is_integer() else "float64"}
    if kind == "category" and "levels" not in dtype:
        levels = sorted(distinct_values(table, values))
        levels = list(map(int, levels)) if dtype["name"] == "int64" else levels
        return values, {"name": "category", "levels": levels, "ordered": False}
    if found.missing and dtype["name"].startswith(("int", "uint", "bool")) and "[" not in dtype["name"]:
        # NumPy's integers and booleans cannot be missing.
        dtype = {"name": {"boolean": "boolean", "bool": "object"}.get(dtype["name"], "float64")}
    return values, dtype


def _surveyed(table: Table, columns: Sequence[str], *, plain: bool) -> list[_Survey]:
    """Ask of each column only what decides how it is read."""
    typed, written = {}, defaultdict[Notation, list[str]](list)
    for column in dict.fromkeys(one for one in columns if table.types.get(fold(one)) != "text"):
        if table.schema[column].is_numeric() or table.schema[column] == nw.Boolean:
            if not plain:
                typed[column] = table.col(column) if column in table.dtypes else number(table, column)
        elif plain or column not in table.dtypes or table.types.get(fold(column)) == "number":
            written[notation_of(table, column)].append(column)
    found = {}
    if typed:
        tests = (value.is_null().any().alias(f"c{at}") for at, value in enumerate(typed.values()))
        answers = first_row(table.frame.select(tests), table).values()
        found = {column: _Survey(bool(answer)) for column, answer in zip(typed, answers, strict=True)}
    for notation, alike in written.items():
        found |= _survey_of_text(table, alike, notation)
    return [found.get(column, _Survey()) for column in columns]


def _survey_of_text(table: Table, columns: Sequence[str], notation: Notation) -> dict[str, _Survey]:
    """The columns are stacked into one, because planning tests for each takes longer than the scan."""
    wide = table.frame.select(
        table.col(name).cast(nw.String).alias(f"c{at}") for at, name in enumerate(columns)
    )
    native, names = wide.to_native(), ", ".join(wide.columns)
    # Narwhals' `unpivot` runs on another connection, which DuckDB 1 refuses.
    long = nw.from_native(
        native.selectExpr(f"posexplode(array({names})) AS (source, cell)")
        if table.on_spark
        else native.project(f"unnest(range({len(columns)})) AS source, unnest([{names}]) AS cell")
    )
    cells = replace(table, frame=long, notations={"cell": notation}, parsed={})
    cells = with_parsed(cells, ["cell"])
    read = cells.frame.with_columns(
        written=text(cells, "cell"), value=number(cells, "cell"), bare=bare_number(cells, "cell")
    )
    written, value, bare = map(nw.col, ("written", "value", "bare"))
    # `1.000` is a fraction unless it was read as a thousand.
    fraction = (value != value.round(0)) | written.str.contains(_FRACTION) | (value.abs() > 2**53)
    tests = {
        "missing": value.is_null(),
        "numbers": ~value.is_null(),
        "filled": ~written.is_null(),
        "words": ~nw.when(value.is_null()).then(unreadable(cells, "cell")).is_null(),
        "codes": written.str.contains(_NOT_A_QUANTITY),
        "fractions": fraction & ~value.is_null(),
        "formatted": (value != bare) | (value.is_null() != bare.is_null()),
    }
    query = read.select("source", **tests).group_by("source").agg(nw.col(*tests).max())
    return {
        columns[row.pop("source")]: _Survey(
            empty=not row.pop("filled"), bare=not row.pop("formatted"), **{k: bool(v) for k, v in row.items()}
        )
        for row in collect(query, table).to_pylist()
    }


def feature_columns(table: Table, names: Sequence[str], *, as_stored: bool) -> list[Column]:
    """What a model is given. A few words among many numbers would make a column text, and are refused."""
    columns = (stored_columns if as_stored else plain_columns)(table, names)
    for name in (each.name for each in columns if each.mixed and each.dtype["name"] in ("str", "object")):
        column = table.column(name, "features")
        if (as_stored and column in table.dtypes) or fold(column) in table.types:
            continue
        if len(distinct_values(table, number(table, column), _FEW_CODES + 1)) <= _FEW_CODES:
            continue
        if 0 < len(words := distinct_values(table, unreadable(table, column), _FEW_WORDS + 1)) <= _FEW_WORDS:
            raise InputError(
                f"features: column {column!r} of {table.name} holds numbers, but also "
                f"{quoted(sorted(words))}. Correct those, list them under `missing`, or set `types`."
            )
    return columns


def frame_of(rows: pa.Table | pa.RecordBatch, columns: Sequence[Column]) -> pd.DataFrame:
    """The fetched columns under their own names. Missing text is NaN."""
    series = {}
    for column in columns:
        try:
            series[column.name] = _series(rows[column.key], column.dtype)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Cannot read column {column.name!r} as {column.dtype['name']} ({first_line(error)}). "
                "Correct it, or change its entry in `types`."
            ) from None
    return pd.DataFrame(series, index=pd.RangeIndex(len(rows)))


def _series(array: pa.Array | pa.ChunkedArray, dtype: Dtype) -> pd.Series:
    name = dtype["name"]
    values = array.to_pandas(integer_object_nulls=name.startswith(("Int", "UInt"))).rename(None)
    if name == "category":
        levels = pd.Index(dtype["levels"])
        codes, distinct = pd.factorize(values)
        wanted = distinct if levels.dtype.kind in "biuf" else list(map(as_text, distinct))
        codes = np.append(levels.get_indexer(wanted), -1)[codes]
        return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=dtype["ordered"]))
    if name == "finite":
        return values.where(np.isfinite(values))
    if name == "written boolean":
        return _booleans(values)
    if name == "written date":
        return pd.to_datetime(values, format="ISO8601")
    if name in ("", "str", "object") or name.startswith(("period", "interval")):
        values = values.astype(object) if name == "object" else values
        return values.mask(values.isna(), np.nan) if values.dtype == object else values
    return values.astype(name)


def _booleans(values: pd.Series) -> pd.Series:
    spellings = {value: _BOOLEANS.get(value.lower()) for value in values.dropna().unique()}
    if odd := [value for value, meaning in spellings.items() if meaning is None]:
        raise ValueError(f"it holds {quoted(odd, _FEW_WORDS)}")
    return values.map(spellings)


def is_marked(values: pd.Series | Sequence[Any], missing: Sequence[str]) -> np.ndarray:
    """Which values `missing` lists: as text in any letter case, or as a number."""
    codes, distinct = pd.factorize(pd.Series(values))
    marks = {mark.lower() for mark in missing} | set(pd.to_numeric(pd.Series(missing), errors="coerce"))
    if distinct.dtype.kind not in "iuf":
        distinct = pd.Index([as_text(value).strip().lower() for value in distinct])
    return np.append(distinct.isin(marks), False)[codes]


def to_pandas(table: Table, labels: Collection[str] = ()) -> pd.DataFrame:
    """All the rows and columns, as stored. In a text file, `labels` stay as written."""
    written = [name for name in labels if name not in table.dtypes and table.schema[name] == nw.String]
    table = table.with_types(dict.fromkeys(written, "text"))
    columns = stored_columns(table, list(table.schema))
    return frame_of(
        collect(table.frame.select(**{column.key: column.values for column in columns}), table), columns
    )
