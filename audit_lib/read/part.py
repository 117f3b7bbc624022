"""What each reader returns for one file or frame, and how its columns get their names."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from duckdb import DuckDBPyRelation

from audit_lib.errors import InputError
from audit_lib.read.engine import identifier
from audit_lib.read.table import stored
from audit_lib.text import fold, listed, tidy

MOST_COLUMNS = 5000


@dataclass(frozen=True)
class Part:
    """`header` holds the source's own name for each column of `rows`, which may be blank or repeated.

    The `labelled` columns are read by their value labels.
    """

    rows: DuckDBPyRelation
    header: Sequence[str]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    clashes: tuple[str, ...] = ()
    labelled: tuple[str, ...] = ()


def check_width(columns: int, name: str) -> None:
    """Refuse a table with more columns than the limit."""
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, over the limit of {MOST_COLUMNS:,}. "
            "Export only the columns that the audit needs."
        )


def with_names(part: Part, named: Collection[str]) -> Part:
    """Give each column a tidy name of its own. Repeats become one column, or a clash where they differ."""
    header = [tidy(name) or f"Unnamed: {at}" for at, name in enumerate(part.header)]
    sources = list(map(identifier, part.rows.columns))
    places: dict[str, list[int]] = {}
    for at, name in enumerate(header):
        places.setdefault(fold(name), []).append(at)
    kept, merged, clashes = [], [], []
    for repeats in places.values():
        if len(repeats) > 1 and _differ(part.rows, [sources[at] for at in repeats]):
            spelt = [at for at in repeats if header[at] in named]
            if len(spelt) == 1:
                kept.append(spelt[0])
            else:
                clashes.append(header[repeats[0]])
            continue
        kept.append(repeats[0])
        if len(repeats) > 1:
            merged.append(header[repeats[0]])
    chosen = ", ".join(f"{sources[at]} AS {identifier(stored(header[at]))}" for at in kept)
    notes = [f"Read repeated columns with the same values as one: {listed(merged)}."] if merged else []
    return replace(
        part,
        rows=part.rows.project(chosen or "NULL AS nothing"),
        header=[header[at] for at in kept],
        notes=(*part.notes, *notes),
        clashes=tuple(clashes),
    )


def _differ(rows: DuckDBPyRelation, columns: list[str]) -> bool:
    first, *rest = (f"trim({column}::VARCHAR)" for column in columns)
    unequal = " OR ".join(f"{first} IS DISTINCT FROM {other}" for other in rest)
    return bool(rows.filter(unequal).project("1").limit(1).fetchall())
