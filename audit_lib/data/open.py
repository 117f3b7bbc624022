"""Open whatever holds a user's rows as one lazy `Table`, and join a log of decisions to it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals as nw
from duckdb import DuckDBPyRelation

from audit_lib.data.delimited import read_delimited
from audit_lib.data.engine import identifier, reading, saved
from audit_lib.data.folders import Location, local_files, partitions
from audit_lib.data.formats import is_json, read_excel, read_json
from audit_lib.data.frames import NAME, read_frame
from audit_lib.data.parts import Part, read_parquet, stacked, with_names, with_partitions
from audit_lib.data.table import Snapshot, Table, columns_named, stored
from audit_lib.data.unpack import Format, as_utf8, unpacked
from audit_lib.data.values import number, text, with_reading_rules
from audit_lib.errors import InputError, quoted
from audit_lib.params.decisions import CheckParams, is_database
from audit_lib.text import fold, listed, plural, shared_count

MOST_IDS_LISTED = 10_000
# The keys that may name a column of the log.
_LOGGED = ("decision", "score", "amount", "rank")


def open_table(source: Any, params: CheckParams, *, to_count: bool = False) -> Table:
    """Open a path, glob, folder, URI or database, or a frame of any kind, and join `params.log` to it.

    A database's rows are copied here, unless they are only `to_count`, which the database can do itself.
    """
    if (
        to_count
        and is_database(source)
        and not (params.spark or params.log or params.controls or params.swapped)
    ):
        from audit_lib.data.database import database_table

        return split_selected(database_table(source, params).with_types(params.types), params)
    if (on_spark := _for_spark(source, params)) is not None:
        from audit_lib.data.spark import open_spark

        return split_selected(open_spark(on_spark, params).with_types(params.types), params)
    table = _open(source, params).with_types(params.types)
    if params.log:
        # The keys that describe the data file's layout say nothing about the log's.
        shared = {key: getattr(params, key) for key in ("id", *_LOGGED, "missing", "decimal")}
        log = _open(params.log, CheckParams.model_construct(**shared))
        with reading(f"{table.name} or {log.name}"):
            table = _with_log(table, log, params)
    return split_selected(table, params)


def _for_spark(source: Any, params: CheckParams) -> Any:
    """The Spark DataFrame, or the address for `params.spark` to open; None where DuckDB does the reading."""
    if isinstance(source, (str, os.PathLike)):
        address = os.fspath(source)
        if not params.spark:
            return None
        return address if "://" in address else os.path.abspath(os.path.expanduser(address))
    frame = nw.to_native(source, pass_through=True)
    if nw.dependencies.is_pyspark_dataframe(frame) or nw.dependencies.is_pyspark_connect_dataframe(frame):
        return frame
    if params.spark:
        raise InputError("spark: this frame is not on Spark. Leave out `spark`, or give a Spark DataFrame.")
    return None


def _open(source: Any, params: CheckParams) -> Table:
    if not isinstance(source, (str, os.PathLike)):
        table = _table(with_names(read_frame(source, params), columns_named(params)), NAME, params)
        return replace(table, in_memory=not nw.dependencies.is_polars_lazyframe(source))
    with reading(os.fspath(source)):
        location = _copied(str(source), params) if is_database(source) else locate(os.fspath(source))
    snapshot = Snapshot(location.paths)
    try:
        with reading(location.name):
            table = _table(_read_files(location, params), location.name, params)
    except InputError:
        snapshot.require_unchanged()  # A line that is half written is no fault of the file's.
        raise
    paths = tuple(map(str, location.paths))
    files, copies = (location.uris, paths) if location.uris else (paths, ())
    return replace(
        table, files=files, copies=copies, notes=(*location.notes, *table.notes), snapshot=snapshot
    )


def locate(address: str) -> Location:
    """The files at a path or an address, as files on this machine."""
    if not address.lower().startswith("s3://"):
        return local_files(address)
    from audit_lib.data.s3 import download

    return download(address)


def _copied(url: str, params: CheckParams) -> Location:
    from audit_lib.data.database import database_copy

    path, name = database_copy(url, params)
    return Location(name, [path])


def _table(part: Part, name: str, params: CheckParams) -> Table:
    table = Table(
        nw.from_native(part.rows),
        name,
        notes=part.notes,
        warnings=part.warnings,
        clashes=part.clashes,
        labelled=part.labelled,
    )
    return with_reading_rules(table, params)


def _read_files(location: Location, params: CheckParams) -> Part:
    """The rows of every file, in order, under their final column names."""
    named, root = columns_named(params), location.root
    # Cluster jobs leave an empty file for each empty partition.
    paths = [path for path in location.paths if path.stat().st_size] or location.paths[:1]
    names = [str(path.relative_to(root)) if root else location.name for path in paths]
    files = [unpacked(path, name) for path, name in zip(paths, names, strict=True)]
    if all(file == (path, "parquet") for file, path in zip(files, paths, strict=True)):
        return with_names(
            read_parquet(paths, location.name, [partitions(path, root) for path in paths]), named
        )
    parts = {}
    for path, name, file in zip(paths, names, files, strict=True):
        with reading(name):
            part = with_partitions(_read_file(*file, name, params), partitions(path, root))
            parts[name] = with_names(part, named)
    return stacked(parts, named) if len(parts) > 1 else parts[names[0]]


def _read_file(path: Path, form: Format, name: str, params: CheckParams) -> Part:
    if form == "parquet":
        return read_parquet([path], name)
    if form == "excel":
        return read_excel(path, name, params)
    if form != "text":
        from audit_lib.data.labelled import read_labelled

        return read_labelled(path, form, name, params)
    path, notes = as_utf8(path, name, params.encoding)
    part = read_json(path, name) if is_json(path, name) else read_delimited(path, name, params)
    return replace(part, notes=(*notes, *part.notes))


def split_selected(table: Table, params: CheckParams) -> Table:
    """Each row as two: `selected` becomes 1 or 0, and `count` the people who had that decision."""
    if not (params.selected and params.count):
        return table
    selected, count = table.column(params.selected, "selected"), table.column(params.count, "count")
    chosen, everyone = number(table, selected), number(table, count)
    halves = [
        table.frame.with_columns(people.alias(stored(count)), nw.lit(decision).alias(stored(selected)))
        for decision, people in ((1, chosen), (0, everyone - chosen))
    ]
    return replace(table, frame=nw.concat(halves))


def _with_log(data: Table, log: Table, params: CheckParams) -> Table:
    """The data's rows, in order, with the log's columns. Those are missing where it has no line."""
    outputs = _outputs(data, log, params)
    taken = [column for column in log.schema if column in outputs or not _has(data, column)]
    kept = [column for column in data.schema if fold(column) not in map(fold, taken)]
    left, right = _keyed(data, kept, params.id or "", "d"), _keyed(log, taken, params.id or "", "l")
    missing, extra = left.join(right, "d_id = l_id", "anti"), right.join(left, "d_id = l_id", "anti")
    unmatched = {"missing": _ids(missing, "d_id"), "extra": _ids(extra, "l_id")}
    notes, warnings = [f"Joined {log.name} to {data.name} on {params.id}."], []
    if unmatched["missing"]:
        if (count := len(missing)) == len(left):
            raise InputError(
                f"id: no id in {data.name} ({quoted(unmatched['missing'], 3)}) is in {log.name} "
                f"({quoted(unmatched['extra'], 3) or 'none'}). Check that both files write ids the same way."
            )
        some = shared_count(count, "row", params.hide_counts_under)
        warnings.append(f"{log.name} has no line for {some} of {data.name}.")
    if unmatched["extra"]:
        some = shared_count(len(extra), "line", params.hide_counts_under)
        warnings.append(f"{log.name} has {some} whose id is not in {data.name}.")
    if replaced := [column for column in outputs if _has(data, column)]:
        notes.append(f"Both files have {listed(replaced)}; the log's values were used.")
    columns = [f"d{at} AS {identifier(stored(column))}" for at, column in enumerate(kept)]
    columns += [f"l{at} AS {identifier(stored(column))}" for at, column in enumerate(taken)]
    rows = left.join(right, "d_id = l_id", "left").order("d_row").project(", ".join(columns))
    return replace(
        data,
        frame=nw.from_native(saved(rows)),
        name=f"{data.name} with {log.name}",
        notes=(*data.notes, *log.notes, *notes),
        warnings=(*data.warnings, *log.warnings, *warnings),
        notations={**data.notations, **{key: value for key, value in log.notations.items() if key in taken}},
        clashes=(*data.clashes, *log.clashes),
        log=log,
        unmatched_ids={kind: ids for kind, ids in unmatched.items() if ids},
    )


def _has(table: Table, column: str) -> bool:
    return fold(column) in map(fold, [*table.schema, *table.clashes])


def _outputs(data: Table, log: Table, params: CheckParams) -> list[str]:
    """The log's decision and score columns. It must have one, or the data's own would pass for the log's."""
    given = {role: column for role in _LOGGED if (column := getattr(params, role))}
    found = {role: column for role, column in given.items() if _has(log, column) or not _has(data, column)}
    return [log.column(column, role) for role, column in (found or given).items()]


def _keyed(table: Table, columns: list[str], id_column: str, side: str) -> DuckDBPyRelation:
    """The columns, the id and the row's number, under names that start with `side`. Ids must not repeat."""
    # pandas writes whole-number ids as 12.0 once their column has held a missing value.
    key = text(table, table.column(id_column, "id")).str.replace_all(r"\.0$", "").alias(f"{side}_id")
    chosen = [table.col(column).alias(f"{side}{at}") for at, column in enumerate(columns)]
    rows = saved(
        table.frame.select(key, *chosen).to_native().project(f"*, row_number() OVER () AS {side}_row")
    )
    repeats = rows.aggregate(f"{side}_id, count(*) AS n").filter(f"n > 1 AND {side}_id IS NOT NULL")
    if repeated := _ids(repeats, f"{side}_id"):
        raise InputError(
            f"id: {table.name} repeats {plural(len(repeats), 'id')}, such as {quoted(repeated[:5])}. "
            "Keep one line for each id, or name a column that is different on every row."
        )
    return rows


def _ids(rows: DuckDBPyRelation, column: str) -> tuple[str, ...]:
    first = rows.project(f"coalesce({column}, '') AS id").order("id").limit(MOST_IDS_LISTED)
    return tuple(each for (each,) in first.fetchall())
