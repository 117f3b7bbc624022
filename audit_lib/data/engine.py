"""The process's one DuckDB connection, and running a query on whichever engine holds a table."""

import atexit
import glob
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import duckdb
import narwhals as nw
import pyarrow as pa

from audit_lib.data.table import Table
from audit_lib.errors import InputError
from audit_lib.text import fold

_OUR_FAULT = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.InternalException,
    duckdb.InterruptException,
    duckdb.OutOfMemoryException,
    duckdb.ParserException,
)


@cache
def connection() -> duckdb.DuckDBPyConnection:
    """An in-memory database that never downloads, prints or writes to the working directory."""
    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": str(scratch(".spill"))}
    )
    database.execute("SET enable_progress_bar = false")
    return database


def start(*, once: bool) -> None:
    """Connect ahead of need. A process that audits `once` may keep Parquet footers, which cannot go stale."""
    connection().execute(f"SET parquet_metadata_cache = {once}")


def scratch(suffix: str = "") -> Path:
    """A new path in a private folder that is removed when the process ends."""
    return scratch_folder() / f"{uuid4().hex}{suffix}"


def copied(stream: IO[bytes]) -> Path:
    """A scratch file with the rest of a stream."""
    copy = scratch()
    with copy.open("wb") as target:
        shutil.copyfileobj(stream, target, 1 << 20)
    return copy


@cache
def scratch_folder() -> Path:
    """A private folder that is removed when the process ends, even by a signal that it does not handle.

    A shell waits for its input to close, which any end brings about. Files without names would not serve:
    DuckDB spills to a folder, and a table of many parts would run out of file descriptors.
    """
    folder = tempfile.mkdtemp(prefix="bias-audit-")
    watch = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read line; rm -rf -- "$0"', folder]
    shell = subprocess.Popen(watch, stdin=subprocess.PIPE, env={"PATH": os.defpath}, start_new_session=True)
    atexit.register(shell.communicate, b"\n")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@contextmanager
def reading(table: Table | str) -> Iterator[None]:
    """Wrap a scan of a table (or of the file of that name), so that a damaged file is an `InputError`."""
    try:
        yield
    except _OUR_FAULT:
        raise
    except (duckdb.Error, OSError) as error:
        name = table if isinstance(table, str) else table.name
        reason = re.sub(r"^[\w ]*Error: ", "", str(error).strip().partition("\n")[0]).rstrip(".")
        raise InputError(
            f"Cannot read {name}: {reason[:300]}. Check that it is complete, or export it again."
        ) from None
    finally:
        if isinstance(table, Table) and table.snapshot.hashed:
            table.snapshot.require_unchanged()


def identifier(name: str) -> str:
    """A column name as SQL."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """A piece of text as SQL."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


@cache
def _openable(path: Path) -> str:
    """The file's name, or that of a link to it where DuckDB could not take its own."""
    name = str(path)
    if ("\\" in name and glob.has_magic(name)) or re.search("[\ud800-\udfff]", name):
        link = scratch()
        link.symlink_to(path)
        name = str(link)
    return name


def file_literal(path: Path) -> str:
    """A file's path as SQL, in a form that DuckDB does not take for a pattern."""
    return literal(glob.escape(_openable(path)))


def parquet_rows(*paths: Path, partitions: Sequence[dict[str, str]] = ()) -> duckdb.DuckDBPyRelation:
    """The files as one table, matching their columns by name.

    `partitions` has each file's values for further text columns. DuckDB's own reading of partitions would
    take in every folder up to the top of the disk, and overwrite the files' columns.
    """
    # Most writers leave NaN out of a column's statistics. Unless told so, DuckDB concludes that it has none.
    scan = (
        f"read_parquet([{', '.join(map(file_literal, paths))}], can_have_nan = true, "
        f"union_by_name = {len(paths) > 1}, hive_partitioning = false"
    )
    rows = connection().sql(f"FROM {scan})")
    own = set(map(fold, rows.columns))
    if not (added := [key for key in dict.fromkeys(chain(*partitions)) if fold(key) not in own]):
        return rows
    place = f"list_position([{', '.join(literal(_openable(path)) for path in paths)}], __file)"
    columns = (
        f"nullif([{', '.join(literal(values.get(key, '')) for values in partitions)}][{place}], '') "
        f"AS {identifier(key)}"
        for key in added
    )
    return connection().sql(
        f"SELECT * EXCLUDE (__file), {', '.join(columns)} FROM {scan}, filename = '__file')"
    )


def saved(rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """The same rows in the same order, computed once into a scratch file."""
    path = scratch(".parquet")
    rows.write_parquet(str(path))
    return parquet_rows(path)


def fingerprint(table: Table) -> str:
    """The SHA-256 of a table's one file, or of `sha256sum`'s lines for several. A frame's is empty."""
    table.snapshot.hashed = True
    with reading(table):
        hashes = {file: file_hash(file) for file in table.copies or table.files}
    if len(hashes) < 2:
        return "".join(hashes.values())
    root = os.path.commonpath(list(hashes))
    lines = "".join(f"{digest}  {os.path.relpath(file, root)}\n" for file, digest in hashes.items())
    return hashlib.sha256(os.fsencode(lines)).hexdigest()


def file_hash(file: str | os.PathLike[str]) -> str:
    """The SHA-256 of a file, read in pieces."""
    with open(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def collect(query: nw.LazyFrame, table: Table) -> pa.Table:
    """Bring a small result back. A file that proves unreadable on the way is an InputError."""
    with table.remote_errors(table.name) if table.remote_errors else reading(table):
        return query.collect(backend="pyarrow").to_native()


def row_count(query: nw.LazyFrame, table: Table) -> int:
    return int(first_row(query.select(rows=nw.len()), table)["rows"])


def first_row(query: nw.LazyFrame, table: Table) -> dict[str, Any]:
    """The result of a query that has one row."""
    return collect(query, table).to_pylist()[0]


def distinct_values(table: Table, values: nw.Expr, most: int | None = None) -> list[Any]:
    """The different values that are not missing, or `most` of them."""
    distinct = table.frame.select(value=values).drop_nulls().unique()
    return collect(distinct if most is None else distinct.head(most), table)["value"].to_pylist()


def random_rows(query: nw.LazyFrame, size: int, seed: int) -> nw.LazyFrame:
    """At most `size` rows, chosen by a seeded hash of `__row`, in the table's order."""
    if query.implementation.is_spark_like():
        # A Spark table has no row numbers. These are the same while its files and partitions are.
        numbered = query.to_native().selectExpr("*", "monotonically_increasing_id() AS __row")
        drawn = numbered.selectExpr("*", f"xxhash64(__row, {seed}L) AS __draw").orderBy("__draw").limit(size)
        return nw.from_native(drawn.drop("__draw").orderBy("__row"))
    return nw.from_native(
        query.to_native().order(f"hash(hash(__row) // 2 + {seed})").limit(size).order("__row")
    )
