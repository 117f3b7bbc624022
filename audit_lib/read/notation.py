"""Tell from a table's first rows which decimal mark each column of text uses."""

import re
from collections.abc import Iterable
from dataclasses import replace

import narwhals as nw

from audit_lib.read.engine import identifier
from audit_lib.read.table import Notation, Table, stored
from audit_lib.read.values import WITH_COMMA, WITH_POINT
from audit_lib.text import fold, listed

_MOST_ROWS, _MOST_CELLS = 2000, 40_000


def with_notations(table: Table, named: Iterable[str]) -> Table:
    """The table with the notation of each column of text, and notes on those that the params name."""
    values = _first_values(table)
    marks = {column: _marks(cells) for column, cells in values.items()}
    seen = list(marks.values())
    mostly_commas = seen.count({","}) >= max(1, seen.count({"."}))
    notations = {column: _notation(found, table.decimal, mostly_commas) for column, found in marks.items()}
    notations |= {
        name: "either" for name, cells in values.items() if not table.decimal and _may_be_thousands(cells)
    }
    wanted = set(map(fold, named))
    used = [column for column in values if fold(column) in wanted]
    notes = list(table.notes)
    if commas := [column for column in used if notations[column] == "comma"]:
        notes.append(f"Read the comma as the decimal mark in {listed(commas)}.")
    if percents := [column for column in used if any(map(_is_percent, values[column]))]:
        notes.append(f"As numbers, the percentages in {listed(percents)} are shares: 85% is 0.85.")
    decimal = table.decimal or ("," if mostly_commas else None)
    return replace(table, decimal=decimal, notations=notations, notes=tuple(notes))


def _first_values(table: Table) -> dict[str, set[str]]:
    columns = [
        column for column, kind in table.schema.items() if kind in (nw.String, nw.Categorical, nw.Enum)
    ]
    if not columns:
        return {}
    count = max(20, min(_MOST_ROWS, _MOST_CELLS // len(columns)))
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
    if stated and marks and stated not in marks:
        return "either"
    if stated:
        return "stated comma" if stated == "," else "stated point"
    if marks == {","}:
        return "comma"
    return "either" if mostly_commas and not marks else "point"


def _is_percent(cell: str) -> bool:
    return cell.endswith("%") and bool(re.fullmatch(r"[-\d.,\s]+%", cell))
