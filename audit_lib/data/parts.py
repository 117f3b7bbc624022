"""What every reader gives, a `Part`: how its columns are named, and how several are stacked into one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from duckdb import DuckDBPyRelation

from audit_lib.data.engine import connection, file_literal, identifier, literal, parquet_rows, saved
from audit_lib.data.table import stored
from audit_lib.errors import InputError
from audit_lib.text import fold, listed, plural, tidy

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


def has_row(rows: DuckDBPyRelation, condition: str) -> bool:
    """Whether any row meets a condition in SQL."""
    return bool(rows.filter(condition).project("1").limit(1).fetchall())


def places_by_name(header: Sequence[str]) -> list[list[int]]:
    """The places of each name, taking names that differ only in case or spacing for one."""
    places: dict[str, list[int]] = {}
    for at, name in enumerate(header):
        places.setdefault(fold(name), []).append(at)
    return list(places.values())


def tidy_names(header: Sequence[str]) -> list[str]:
    """The names with single spaces. A column with no name is called what pandas would call it."""
    return [tidy(name) or f"Unnamed: {at}" for at, name in enumerate(header)]


def with_names(part: Part, named: Collection[str]) -> Part:
    """Give each column a name of its own.

    Columns that share a name become one if their values are equal. If not, the one that the params spell
    exactly is kept, and otherwise the name is a clash.
    """
    header, sources = tidy_names(part.header), list(map(identifier, part.rows.columns))
    kept, merged, clashes = [], [], []
    for first, *repeats in places_by_name(header):
        differ = (
            f"trim({sources[first]}::VARCHAR) IS DISTINCT FROM trim({sources[at]}::VARCHAR)" for at in repeats
        )
        if not (repeats and has_row(part.rows, " OR ".join(differ))):
            kept.append(first)
            merged += [header[first]] if repeats else []
        elif len(spelt := [at for at in (first, *repeats) if header[at] in named]) == 1:
            kept += spelt
        else:
            clashes.append(header[first])
    chosen = ", ".join(f"{sources[at]} AS {identifier(stored(header[at]))}" for at in kept)
    notes = [f"Read repeated columns with the same values as one: {listed(merged)}."] if merged else []
    return replace(
        part,
        rows=part.rows.project(chosen or "NULL AS nothing"),
        header=[header[at] for at in kept],
        notes=(*part.notes, *notes),
        clashes=tuple(clashes),
    )


def with_partitions(part: Part, values: dict[str, str]) -> Part:
    """The part with a column for each of its `column=value` folders that it does not have already."""
    added = {key: value for key, value in values.items() if fold(key) not in map(fold, part.header)}
    if not added:
        return part
    columns = ", ".join(f"{literal(value)} AS folder{at}" for at, value in enumerate(added.values()))
    return replace(part, rows=part.rows.project(f"*, {columns}"), header=[*part.header, *added])


def stacked(parts: dict[str, Part], named: list[str]) -> Part:
    """The parts of several files as one, with their columns matched by name."""
    clashes = tuple(dict.fromkeys(column for part in parts.values() for column in part.clashes))
    header: dict[str, str] = {}
    for part in parts.values():
        header |= {fold(column): column for column in part.header if fold(column) not in header}
    header = {key: column for key, column in header.items() if key not in map(fold, clashes)}
    labelled = {fold(column): column for part in parts.values() for column in part.labelled}
    aligned = []
    for name, part in parts.items():
        own = {fold(column): identifier(stored(column)) for column in part.header}
        for column in named:
            if fold(column) in header.keys() - own.keys():
                raise InputError(
                    f"{name} lacks the column {column!r}, which other files have. Add "
                    "it, or leave the file out."
                )
            if fold(column) in (labelled.keys() & own.keys()) - set(map(fold, part.labelled)):
                raise InputError(
                    f"{name} lacks the value labels that other files have for {column!r}. Add them, or keep "
                    "its codes by calling it a `number` in `types`."
                )
        columns = (
            f"{own.get(key, 'NULL')} AS {identifier(stored(column))}" for key, column in header.items()
        )
        aligned.append(part.rows.project(", ".join(columns)))
    return Part(
        saved(_union(aligned)),
        list(header.values()),
        tuple(note for part in parts.values() for note in part.notes),
        tuple(dict.fromkeys(warning for part in parts.values() for warning in part.warnings)),
        clashes,
        tuple(labelled.values()),
    )


def _union(relations: list[DuckDBPyRelation]) -> DuckDBPyRelation:
    """By halves, because a long chain of unions is too deep for DuckDB."""
    half = len(relations) // 2
    return _union(relations[:half]).union(_union(relations[half:])) if half else relations[0]


def read_parquet(paths: list[Path], name: str, partitions: Sequence[dict[str, str]] = ()) -> Part:
    """Parquet files, which DuckDB stacks itself. It warns of the columns that only some of them have."""
    rows = parquet_rows(*paths, partitions=partitions)
    header, warnings = rows.columns, []
    check_width(len(header), name)
    # DuckDB renames the second of `Age` and `age` to `age_1`.
    lowered = {column.lower() for column in header}
    if any(column.endswith("_1") and column[:-2] in lowered for column in lowered):
        import pyarrow.parquet as pq

        own = pq.read_schema(paths[0]).names
        header = own + header[len(own) :]
    if len(paths) > 1:
        absent = connection().sql(
            f"SELECT min(name), {len(paths)} - count(DISTINCT file_name) AS files "
            f"FROM parquet_schema([{', '.join(map(file_literal, paths))}]) "
            "WHERE coalesce(num_children, 0) = 0 GROUP BY lower(name) HAVING files > 0 ORDER BY 1 LIMIT 5"
        )
        warnings = [
            f"The column {column!r} is absent from {plural(files, 'file')} of {name}, "
            "and missing in their rows."
            for column, files in absent.fetchall()
        ]
    return Part(rows, header, warnings=tuple(warnings))
