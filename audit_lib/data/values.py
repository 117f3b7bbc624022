"""Expressions that read a column as text or as a number, the same on every engine."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

import narwhals as nw

from audit_lib.data.engine import distinct_values, identifier
from audit_lib.data.table import Notation, Table, columns_named, stored
from audit_lib.params.decisions import CheckParams
from audit_lib.text import fold, listed

# In a column of numbers these mean missing. Among groups they are labels.
NO_NUMBER = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "none", "?", "-", ".")

_SPACES = " \t\r\n\u00a0\u2009\u202f\u3000"
_GAP = "[ \u00a0\u2009\u202f'’]"
_CURRENCY = "[$€£¥₹]"
DASHES = ("-", "–", "—", "−")
# Accounts write zero as a dash. Beside a currency it can mean nothing else.
_NO_MONEY = f"^(?:{_CURRENCY}{_GAP}*[{''.join(DASHES)}]|[{''.join(DASHES)}]{_GAP}*{_CURRENCY})$"


def _convention(decimal: str, thousands: str) -> str:
    """The pattern of a number that is written with these marks. It allows India's 12,34,567."""
    separator = f"(?:{thousands}|{_GAP})"
    grouped = f"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{2}})*(?:{separator}[0-9]{{3}})+"
    return _with_sign_or_currency(f"(?:(?:[0-9]+|{grouped})(?:{decimal}[0-9]*)?|{decimal}[0-9]+)")


def _with_sign_or_currency(digits: str) -> str:
    """With a sign or a currency. Accounts put a negative amount in brackets."""
    sign, currency = "[+−-]", f"(?:{_CURRENCY}{_GAP}*)"
    bare = f"{digits}(?:[eE][+-]?[0-9]+|{_GAP}?(?:%|{_CURRENCY}))?"
    bracketed = (
        rf"(?:{currency}\(|\({currency}?){digits}(?:{_GAP}?(?:%|{_CURRENCY})\)|\)(?:{_GAP}?{_CURRENCY})?)"
    )
    return f"^(?:(?:{sign}?{currency}?|{currency}{sign}){bare}|{bracketed})$"


WITH_POINT = _convention("[.]", ",")
WITH_COMMA = _convention(",", "[.]")
_PLAIN = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"
_LIKE_A_NUMBER = "^[^A-Za-z]*[0-9][^A-Za-z]*$"
# How much of a table is read to detect its decimal marks.
_MOST_ROWS, _MOST_CELLS = 2000, 40_000


def text(table: Table, column: str) -> nw.Expr:
    """The column as trimmed text; null where it is empty or one of the table's `missing` values."""
    kind, value = table.schema[column], table.col(column)
    if kind.is_float():
        whole = nw.when((value.abs() < 1e18) & (value == value.round(0))).then(value).cast(nw.Int64)
        other = nw.when(_is_a_number(table, value)).then(value)
        value = nw.coalesce(whole.cast(nw.String), other.cast(nw.String))
    elif kind.is_integer() or kind == nw.Boolean:
        value = value.cast(nw.String)
    else:
        value = _trimmed(table, column)
        value = nw.when(value != "").then(value)
    if kind.is_numeric() and _missing_numbers(table):
        return nw.when(~number(table, column).is_null()).then(value)
    missing = [mark.lower() for mark in table.missing]
    return nw.when(~value.str.to_lowercase().is_in(missing)).then(value) if missing else value


def _is_a_number(table: Table, value: nw.Expr) -> nw.Expr:
    """SQLite has no test for NaN. Every database that has NaN fails it in this comparison."""
    return value <= math.inf if table.in_database else ~value.is_nan()


def _trimmed(table: Table, column: str) -> nw.Expr:
    value = table.col(column).cast(nw.String).str
    return (
        value.replace_all(f"^[{_SPACES}]+|[{_SPACES}]+$", "")
        if table.in_database
        else value.strip_chars(_SPACES)
    )


def number(table: Table, column: str) -> nw.Expr:
    """The column as a float; null where it is missing, no number, or a number that reads two ways."""
    if _is_typed(table, column):
        return _unless_missing(table, _typed_number(table, column))
    return _unless_missing(table, _with_dashes(table, column, _parsed(table, column)))


def is_between(table: Table, column: str, low: float, high: float) -> nw.Expr:
    """Whether `number` is over `low` and under `high`. A NaN is not, so it need not be looked for first."""
    as_it_is = table.schema[column] == nw.Float64 and not _missing_numbers(table)
    return (table.col(column) if as_it_is else number(table, column)).is_between(low, high, closed="none")


def bare_number(table: Table, column: str) -> nw.Expr:
    """As `number` where text is only digits and a decimal mark. An engine plans this far faster."""
    value = table.col(column).cast(nw.String).str.replace_all(",", ".", literal=True)
    value = nw.when(value.str.contains(_PLAIN)).then(value).cast(nw.Float64)
    return _unless_missing(table, _with_dashes(table, column, value))


def _with_dashes(table: Table, column: str, value: nw.Expr) -> nw.Expr:
    """A bare dash is zero in a column whose type is `accounting`."""
    if table.types.get(fold(column)) != "accounting":
        return value
    is_dash = _trimmed(table, column).is_in(DASHES)
    return nw.when(is_dash).then(nw.lit(0.0)).otherwise(value)


def _unless_missing(table: Table, value: nw.Expr) -> nw.Expr:
    marks = _missing_numbers(table)
    return nw.when(~value.is_in(marks)).then(value) if marks else value


def unreadable(table: Table, column: str, *, amounts: bool = False) -> nw.Expr:
    """The text of values that are neither missing nor one certain number; null elsewhere.

    Among `amounts` a bare dash is one, because it may mean either zero or missing.
    """
    if _is_typed(table, column):
        return nw.lit(None, nw.String)
    value = text(table, column)
    missing = [mark for mark in NO_NUMBER if not (amounts and mark in DASHES)]
    unread = _with_dashes(table, column, _parsed(table, column)).is_null()
    return nw.when(unread & ~value.str.to_lowercase().is_in(missing)).then(value)


def _is_typed(table: Table, column: str) -> bool:
    kind = table.schema[column]
    return bool(kind.is_numeric() or kind == nw.Boolean)


def _missing_numbers(table: Table) -> list[float]:
    return [float(value) for value in table.missing if re.match(_PLAIN, value)]


def _typed_number(table: Table, column: str) -> nw.Expr:
    kind, value = table.schema[column], table.col(column)
    wide = value.cast(nw.Float64)
    if kind == nw.Float32:
        # Widened, a 32-bit 0.7 is 0.699999988, which would miss a threshold of 0.7.
        short = wide.round(6)
        wide = nw.when(short.cast(nw.Float32) == value).then(short).otherwise(wide)
    return nw.when(_is_a_number(table, value)).then(wide) if kind.is_float() else wide


def with_parsed(table: Table, names: Iterable[str]) -> Table:
    """The table with any text in these columns parsed once. A scan would otherwise plan that many times."""
    wanted = set(map(fold, names))
    columns = [one for one in table.schema if fold(one) in wanted and not _is_typed(table, one)]
    if not (parsed := {column: f"__number{at}" for at, column in enumerate(columns)}):
        return table
    numbers = {name: _parsed(table, column) for column, name in parsed.items()}
    return replace(table, frame=table.frame.with_columns(**numbers), parsed=parsed)


def _parsed(table: Table, column: str) -> nw.Expr:
    """A column of text as numbers, in its notation."""
    if column in table.parsed:
        return nw.col(table.parsed[column])
    value = text(table, column)
    notation = notation_of(table, column)
    point, comma = value.str.contains(WITH_POINT), value.str.contains(WITH_COMMA)
    no_point, no_comma = (~value.str.contains(mark, literal=True) for mark in ".,")
    as_point = nw.when(point).then(_bare(value, ","))
    as_comma = nw.when(comma).then(_bare(value, ".").str.replace_all(",", ".", literal=True))
    # `1.234` and `1,234` fit both conventions. Only a stated mark makes either of them a thousand.
    certain_point = nw.when(no_comma | ~comma).then(as_point)
    certain_comma = nw.when(no_point | ~point).then(as_comma)
    readings = {
        "stated point": as_point,
        "stated comma": as_comma,
        "point": certain_point,
        "comma": certain_comma,
        "either": nw.when((no_point & no_comma) | ~(point & comma)).then(nw.coalesce(as_point, as_comma)),
    }
    digits: nw.Expr = nw.when(value.str.contains(_NO_MONEY)).then(nw.lit("0")).otherwise(readings[notation])
    if notation.endswith("point"):
        digits = nw.when(value.str.contains(_PLAIN)).then(value).otherwise(digits)
    return digits.cast(nw.Float64)


def notation_of(table: Table, column: str) -> Notation:
    by_mark: dict[str | None, Notation] = {".": "stated point", ",": "stated comma", None: "point"}
    return table.notations.get(column, by_mark[table.decimal])


def _bare(value: nw.Expr, thousands: str) -> nw.Expr:
    """The digits, sign and decimal mark alone."""
    value = value.str.replace_all(f"[{thousands}]|{_GAP}|{_CURRENCY}|[)]", "")
    return value.str.replace_all("[−(]", "-").str.replace_all("%", "e-2", literal=True)


def with_reading_rules(table: Table, params: CheckParams) -> Table:
    """The table with its `missing` values and the notation of each column of text, and notes on those."""
    values = _first_values(table)
    marks = {column: _marks(cells) for column, cells in values.items()}
    seen = list(marks.values())
    mostly_commas = seen.count({","}) >= max(1, seen.count({"."}))
    notations = {column: _notation(found, params.decimal, mostly_commas) for column, found in marks.items()}
    notations |= {
        name: "either" for name, cells in values.items() if not params.decimal and _may_be_thousands(cells)
    }
    wanted = set(map(fold, columns_named(params)))
    used = [column for column in values if fold(column) in wanted]
    notes = list(table.notes)
    if commas := [column for column in used if notations[column] == "comma"]:
        notes.append(f"Read the comma as the decimal mark in {listed(commas)}.")
    if percents := [column for column in used if any(map(_is_percent, values[column]))]:
        notes.append(f"As numbers, the percentages in {listed(percents)} are shares: 85% is 0.85.")
    decimal = params.decimal or ("," if mostly_commas else None)
    missing = tuple(value.strip() for value in params.missing)
    return replace(table, decimal=decimal, missing=missing, notations=notations, notes=tuple(notes))


def _first_values(table: Table) -> dict[str, set[str]]:
    columns = [
        column for column, kind in table.schema.items() if kind in (nw.String, nw.Categorical, nw.Enum)
    ]
    if not columns:
        return {}
    count = max(20, min(_MOST_ROWS, _MOST_CELLS // len(columns)))
    if table.in_database:  # Only the different values that are written like numbers are fetched.
        first, values = replace(table, frame=table.frame.head(count)), map(table.col, columns)
        numeric = (nw.when(one.str.contains(_LIKE_A_NUMBER)).then(one) for one in values)
        return {name: set(distinct_values(first, one)) for name, one in zip(columns, numeric, strict=True)}
    if table.on_spark:
        rows = table.frame.to_native().select(list(map(stored, columns))).take(count)
        return {column: {row[at] for row in rows} - {None} for at, column in enumerate(columns)}
    chosen = ", ".join(identifier(stored(column)) for column in columns)
    first = table.frame.to_native().project(chosen).limit(count).to_arrow_table()
    return {column: set(first[at].unique().to_pylist()) - {None} for at, column in enumerate(columns)}


def _marks(cells: set[str]) -> set[str]:
    """The decimal marks that some value proves: `0,5` and `1.234,5` prove a comma, `1,234` nothing."""
    marked = (cell.strip() for cell in cells if "." in cell or "," in cell)
    fits = {(bool(re.match(WITH_POINT, cell)), bool(re.match(WITH_COMMA, cell))) for cell in marked}
    return {mark for mark, proof in {".": (True, False), ",": (False, True)}.items() if proof in fits}


def _may_be_thousands(cells: set[str]) -> bool:
    """`1.397` beside `986` and nothing longer is how whole amounts are written in much of Europe."""
    digits = {cell.strip(" €") for cell in cells} - {""}
    dotted = {one for one in digits if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", one)}
    whole = [one for one in digits - dotted if re.search(r"\d", one)] if dotted else []
    return any(len(one) == 3 for one in whole) and all(one.isdigit() and len(one) <= 3 for one in whole)


def _notation(marks: set[str], stated: str | None, mostly_commas: bool) -> Notation:
    """From the decimal marks that a column's values prove, and those of the rest of the file."""
    if stated and marks and stated not in marks:
        return "either"
    if stated:
        return "stated comma" if stated == "," else "stated point"
    if marks == {","}:
        return "comma"
    return "either" if mostly_commas and not marks else "point"


def _is_percent(cell: str) -> bool:
    return cell.endswith("%") and bool(re.fullmatch(r"[-\d.,\s]+%", cell))
