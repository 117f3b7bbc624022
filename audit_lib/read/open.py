"""Open whatever holds a user's rows as one lazy `Table`."""

import os
from dataclasses import replace
from typing import Any

import narwhals as nw

from audit_lib.errors import InputError
from audit_lib.params.schema import CheckParams
from audit_lib.read.engine import reading
from audit_lib.read.files import read_files
from audit_lib.read.locate import locate
from audit_lib.read.named import columns_named
from audit_lib.read.notation import with_notations
from audit_lib.read.part import Part, with_names
from audit_lib.read.selected import split_selected
from audit_lib.read.table import Snapshot, Table


def open_table(source: Any, params: CheckParams) -> Table:
    """Open a path, glob, folder or URI, or a frame of any kind, and join `params.log` to it."""
    if (on_spark := _for_spark(source, params)) is not None:
        from audit_lib.read.spark import open_spark

        return split_selected(open_spark(on_spark, params).with_types(params.types), params)
    table = _open(source, params).with_types(params.types)
    if not params.log:
        return split_selected(table, params)
    from audit_lib.read.log import with_log

    # The keys that describe the data file's layout say nothing about the log's.
    own = {
        key: getattr(params, key)
        for key in ("id", "decision", "score", "amount", "rank", "missing", "decimal")
    }
    log = _open(params.log, CheckParams.model_construct(**own))
    with reading(f"{table.name} or {log.name}"):
        return split_selected(with_log(table, log, params), params)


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
        from audit_lib.read.frames import NAME, read_frame

        table = _table(with_names(read_frame(source, params), columns_named(params)), NAME, params)
        return replace(table, in_memory=not nw.dependencies.is_polars_lazyframe(source))
    with reading(os.fspath(source)):
        location = locate(source)
    snapshot = Snapshot(location.paths)
    try:
        with reading(location.name):
            table = _table(read_files(location, params), location.name, params)
    except InputError:
        snapshot.require_unchanged()  # A line that is half written is no fault of the file's.
        raise
    paths = tuple(map(str, location.paths))
    files, copies = (location.uris, paths) if location.uris else (paths, ())
    return replace(
        table, files=files, copies=copies, notes=(*location.notes, *table.notes), snapshot=snapshot
    )


def _table(part: Part, name: str, params: CheckParams) -> Table:
    table = Table(
        nw.from_native(part.rows),
        name,
        decimal=params.decimal,
        missing=tuple(value.strip() for value in params.missing),
        notes=part.notes,
        warnings=part.warnings,
        clashes=part.clashes,
        labelled=part.labelled,
    )
    return with_notations(table, columns_named(params))
