"""A table or query in a database, through Ibis or, for its own files, DuckDB. It can only be read."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import duckdb
import narwhals as nw
import pyarrow.parquet as pq

from audit_lib.data.engine import identifier, scratch
from audit_lib.data.frames import in_use
from audit_lib.data.parts import tidy_names
from audit_lib.data.table import Table, stored
from audit_lib.data.values import with_reading_rules
from audit_lib.errors import InputError, did_you_mean, first_line, require_extra
from audit_lib.params.decisions import CheckParams
from audit_lib.params.paths import database_file

_BATCH_ROWS = 100_000
_ONLY_READS = "query must be one SELECT statement, because an audit only reads."


def database_table(url: str, params: CheckParams) -> Table:
    """The rows stay in the database, which then does the counting."""
    rows, name = _rows(url, params)
    frame = nw.from_native(rows)
    names = dict(zip(frame.columns, map(stored, tidy_names(frame.columns)), strict=True))
    return with_reading_rules(Table(frame.rename(names), name, remote_errors=reading), params)


def database_copy(url: str, params: CheckParams) -> tuple[Path, str]:
    """A private Parquet file with the columns in use, and what to call it."""
    (rows, name), path = _rows(url, params), scratch(".parquet")
    with reading(name):
        if isinstance(rows, duckdb.DuckDBPyRelation):
            rows.write_parquet(str(path))
        else:
            with pq.ParquetWriter(path, schema := rows.schema().to_pyarrow()) as file:
                for batch in rows.to_pyarrow_batches(chunk_size=_BATCH_ROWS):
                    file.write_batch(batch.cast(schema))
    return path, name


def _rows(url: str, params: CheckParams) -> tuple[Any, str]:
    if not (params.table or params.query):
        raise InputError(
            f"Cannot read {urlsplit(url).scheme}:// addresses as files. If data is a database, say what to "
            "read with `table` or `query`. Otherwise give a path, or a file:// or s3:// address."
        )
    name = (
        f"the table {params.table}"
        if params.table
        else f"a query on {Path(urlsplit(url).path).name or 'the database'}"
    )
    database = _connect(url)
    with reading(name):
        if isinstance(database, duckdb.DuckDBPyConnection):
            rows = _from_duckdb(database, params)
            return rows.project(", ".join(map(identifier, _in_use(rows.columns, params)))), name
        rows = _named(database, params.table) if params.table else _selected(database, params.query or "")
    return rows.select(*(_plain(rows[one]) for one in _in_use(rows.columns, params))), name


def _in_use(columns: Sequence[str], params: CheckParams) -> Sequence[str]:
    """Edited notebooks may use any column."""
    return (
        columns if getattr(params, "notebooks", None) else [columns[at] for at in in_use([*columns], params)]
    )


def _from_duckdb(database: duckdb.DuckDBPyConnection, params: CheckParams) -> duckdb.DuckDBPyRelation:
    if params.query:
        if [one.type for one in database.extract_statements(params.query)] != [duckdb.StatementType.SELECT]:
            raise InputError(_ONLY_READS)
        return database.sql(params.query)
    listed = database.sql("SELECT table_schema, table_name FROM information_schema.tables").fetchall()
    known = {name if schema == "main" else f"{schema}.{name}": (schema, name) for schema, name in listed}
    parts = known.get(params.table or "") or known.get((params.table or "").removeprefix("main."))
    if not parts:
        raise _no_table(params.table or "", known)
    return database.sql(f"FROM {'.'.join(map(identifier, parts))}")


def _no_table(table: str, known: Iterable[str]) -> InputError:
    return InputError(f"table: the database has no table or view {table!r}. {did_you_mean(table, known)}")


def _plain(column: Any) -> Any:
    """A column in a type that Parquet has: a decimal of any length as a float, and a UUID or enum as text."""
    kind = column.type()
    if kind.is_decimal() and kind.precision is None:
        return column.cast("float64").name(column.get_name())
    is_plain = (
        kind.is_numeric() or kind.is_boolean() or kind.is_string() or kind.is_date() or kind.is_timestamp()
    )
    return column if is_plain else column.cast("string").name(column.get_name())


def _connect(url: str) -> Any:
    scheme, path = url.partition("://")[0].lower(), database_file(url, Path.cwd())
    if path and not path.is_file():
        raise InputError(f"There is no database file {path}. Check the path in `data`.")
    if scheme != "duckdb":
        require_extra("database", "ibis")
        import ibis
    try:
        if scheme == "duckdb":  # It is our own engine, and Ibis 12 cannot fetch from DuckDB 2.
            return duckdb.connect(str(path), read_only=True, config={"autoinstall_known_extensions": False})
        if path:
            return ibis.sqlite.from_connection(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True))
        if scheme not in ("postgres", "postgresql"):
            return ibis.connect(url)
        import psycopg

        # The driver reads the address itself, so that its own variables and password file apply.
        connection = psycopg.connect(
            url, autocommit=True, connect_timeout=os.getenv("PGCONNECT_TIMEOUT", "10")
        )
        connection.execute("SET default_transaction_read_only = on")
        return ibis.postgres.from_connection(connection)
    except Exception as error:  # Each driver has errors of its own.
        raise InputError(
            f"Cannot connect to {url}: {first_line(error)}. Check the address, and that the driver is "
            "installed. PostgreSQL takes its password from PGPASSWORD or ~/.pgpass."
        ) from None


def _named(database: Any, table: str) -> Any:
    """`schema.table`, unless the whole is one table's name."""
    schema, _, name = table.rpartition(".")
    schema, name = ("", table) if table in database.list_tables() else (schema, name)
    if name not in (known := database.list_tables(database=schema or None)):
        raise _no_table(table, known)
    return database.table(name, database=schema or None)


def _selected(database: Any, query: str) -> Any:
    import ibis
    from sqlglot import exp, parse

    statements = list(filter(None, parse(query, read=database.dialect)))
    writes = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into)
    if len(statements) != 1 or not isinstance(statements[0], exp.Query) or statements[0].find(*writes):
        raise InputError(_ONLY_READS)
    query = statements[0].sql(database.dialect)
    if database.name != "postgres":
        return database.sql(query)
    # Ibis would find the types by making a view, which a connection that only reads cannot do.
    found = database.con.execute(f"SELECT * FROM ({query}) AS audited LIMIT 0").description
    types = {one.name: database.compiler.type_mapper.from_string(one.type_display) for one in found}
    return database.sql(query, schema=ibis.schema(types))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Wrap a query, so that the database's refusal is an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each driver has errors of its own.
        raise InputError(
            f"The database cannot give {name}: {first_line(error)}. Check `table` or `query`, and that this "
            "user may read it."
        ) from None
