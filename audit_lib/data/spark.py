"""A Spark DataFrame, table or path as a `Table`. The rows stay in the cluster."""

import atexit
import hashlib
import logging
import os
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals as nw

from audit_lib.data.engine import scratch
from audit_lib.data.folders import JOB_ID, VERSION_LOGS
from audit_lib.data.frames import NAME, in_use
from audit_lib.data.parts import places_by_name, tidy_names
from audit_lib.data.table import Table, columns_named, stored
from audit_lib.data.values import with_reading_rules
from audit_lib.errors import InputError, require_extra
from audit_lib.params.decisions import CheckParams
from audit_lib.params.schema import TABLE_SCHEME
from audit_lib.text import plural

_CAVEAT = "not a content hash"
# `zip=01` in a folder's name is a label, as it is on DuckDB.
_PARTITION_TYPES = "spark.sql.sources.partitionColumnTypeInference.enabled"
# The client's own policy keeps trying an address that is down for ten minutes.
_CONNECT_RETRIES = 4
_LOCAL_ONLY = {
    "log": "Join the log to the table in Spark, and name the result.",
    "columns": "Give the file a header line, or save it as Parquet.",
    "sheet": "Save the sheet as CSV or Parquet.",
}


def open_spark(source: Any, params: CheckParams, *, identify: bool = False) -> Table:
    """Open a DataFrame, or `source` on the cluster that `params.spark` names."""
    refuse_local_only(params)
    if not isinstance(source, str):
        if source.isStreaming:
            raise InputError("A streaming DataFrame has no end to count to. Give a batch of it.")
        with reading(NAME):
            return _table(source, NAME, params)
    spark = _session(params.spark or "")
    name = source.rstrip("/").rpartition("/")[2]
    with reading(name):
        is_table = source.startswith(TABLE_SCHEME)
        rows = spark.table(source.removeprefix(TABLE_SCHEME)) if is_table else _files(spark, source, params)
        if not is_table:
            _refuse_several_jobs(rows.inputFiles(), name)
        table = _table(rows, name, params)
        return replace(table, identity=_identity(rows)) if identify else table


def refuse_local_only(params: CheckParams) -> None:
    """Refuse the keys that only DuckDB's readers can serve."""
    for key, way_out in _LOCAL_ONLY.items():
        if getattr(params, key):
            raise InputError(f"{key} does not work on Spark. {way_out}")


def _files(spark: Any, path: str, params: CheckParams) -> Any:
    found = re.search(r"\.(csv|tsv|orc|jsonl?|ndjson|xlsx?)(?:\.\w+)?/?$", path.lower())
    form = found[1] if found else "parquet"
    if form in ("csv", "tsv"):
        return _delimited(spark, path, params.delimiter or ("\t" if form == "tsv" else ","), params)
    if form not in ("parquet", "orc"):
        raise InputError(f"On Spark, {path} must be Parquet, ORC or CSV. Convert it, or leave out `spark`.")
    if _is_versioned(spark, path.rstrip("/")):
        raise InputError(
            f"{path} is a versioned table, whose files hold deleted rows too. "
            f"Name it as the catalog does: {TABLE_SCHEME}DATABASE.TABLE."
        )
    return spark.read.format(form).option("mergeSchema", True).load(path)


def _refuse_several_jobs(files: list[str], name: str) -> None:
    """Spark cannot open the `_committed_` files that say which of Databricks' parts are current."""
    jobs = {(file.rpartition("/")[0], job[1]) for file in files if (job := JOB_ID.search(file))}
    if len(jobs) > len({folder for folder, _ in jobs}):
        raise InputError(
            f"{name} holds the parts of several Databricks jobs, and some may have been replaced. "
            f"Name it as {TABLE_SCHEME}DATABASE.TABLE, or leave out `spark`."
        )


def _delimited(spark: Any, path: str, delimiter: str, params: CheckParams) -> Any:
    """Columns of text. A row of the wrong length, or a file with other columns, fails the job."""
    return spark.read.options(
        header=True,
        sep={"tab": "\t"}.get(delimiter, delimiter),
        encoding=params.encoding or "utf-8",
        escape='"',
        multiLine=True,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        mode="FAILFAST",
        enforceSchema=False,
        columnPruning=False,
    ).csv(path)


def _is_versioned(spark: Any, path: str) -> bool:
    """Whether the folder, or any above it, holds a table's log. Braces list the patterns in one query."""
    from pyspark.errors import AnalysisException

    above = [path[: slash.start()] for slash in re.finditer(r"(?<=[^:/])/", path)]
    for folder in (path, *reversed(above)):
        # No match raises. Any other failure is excused only above the path, where credentials may not reach.
        with suppress(AnalysisException if folder == path else Exception):
            if spark.read.format("binaryFile").load(f"{folder}/{{{','.join(VERSION_LOGS)}}}").inputFiles():
                return True
    return False


def _table(rows: Any, name: str, params: CheckParams) -> Table:
    """The columns in use under tidy names. Of those that share a name, only one spelt as asked is kept."""
    header, named = tidy_names(rows.columns), columns_named(params)
    used, kept = in_use(header, params), []
    for places in places_by_name(header):
        chosen = places if len(places) == 1 else [at for at in places if header[at] in named]
        if len(chosen) == 1 and chosen[0] in used:
            kept += chosen
    rows = rows.toDF(*(f"c{at}" for at in range(len(header)))).select([f"c{at}" for at in kept])
    frame = nw.from_native(rows.toDF(*(stored(header[at]) for at in kept)))
    clashes = tuple(header[at] for at in used if at not in kept)
    return with_reading_rules(Table(frame, name, clashes=clashes, remote_errors=reading), params)


def _identity(rows: Any) -> str:
    """The files behind a Spark DataFrame, with their sizes and times where Spark gives them."""
    from pyspark.errors import AnalysisException

    try:
        listed = rows.select("_metadata.file_path", "_metadata.file_size", "_metadata.file_modification_time")
        listed = listed.selectExpr("file_path", "file_size", "unix_millis(file_modification_time)")
        files = sorted(map(tuple, listed.distinct().collect()))
    except AnalysisException:
        # Views and some table formats have no such column.
        names = sorted(rows.inputFiles())
        what = f"{plural(len(names), 'file')}, digest of their paths {_digest(names)}"
        return f"{what if names else 'Spark lists no files'}, {plural(rows.count(), 'row')}; {_CAVEAT}"
    return (
        f"{plural(len(files), 'file')} of {plural(sum(size for _, size, _ in files), 'byte')}, "
        f"digest of their paths, sizes and times {_digest(files)}; {_CAVEAT}"
    )


def _digest(listing: list[Any]) -> str:
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


def require_spark(address: str) -> None:
    """Stop unless this machine has what it takes to reach the address."""
    require_extra("spark", "pyspark", *["grpc", "grpc_status"] * _is_connect(address))
    if not _is_connect(address) and not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError(
            f"spark: the master {address!r} needs Java here. Install Java 17 or later, or give a "
            "Spark Connect address (sc://HOST:PORT), which needs none."
        )


def _session(address: str) -> Any:
    """A session of our own, so that no setting of the caller's changes."""
    require_spark(address)
    # These print each failed query as JSON, beside the one message that we raise.
    for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(logger).disabled = True
    # Results come back as Arrow, so PySpark's support for pandas does not matter.
    warnings.filterwarnings("ignore", r"PySpark does not yet fully support pandas|\[RETRIES_EXCEEDED")
    log = scratch(".log")
    refusals: tuple[type[Exception], ...] = (*_errors(), ValueError)
    try:
        spark = _remote(address) if _is_connect(address) else _driver(address, log)
        spark.conf.set(_PARTITION_TYPES, "false")
    except InputError:
        raise
    except refusals as error:
        logged = re.findall(r"(?m)^(?:Error|Exception).*", log.read_text()) if log.exists() else []
        raise InputError(
            f"spark: cannot reach {address}: {_reason(logged[0] if logged else error)}. Check that it is "
            "running, and is a master such as spark://HOST:7077 or an address such as sc://HOST:15002."
        ) from None
    return spark


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Wrap a Spark job on the named table, so that its failure is an `InputError`."""
    try:
        yield
    except _errors() as error:
        raise InputError(
            f"Spark cannot read {name}: {_reason(error)}. Check that it is complete, and that every "
            "executor can reach it."
        ) from None


def _is_connect(address: str) -> bool:
    return address.startswith("sc://")


def _remote(address: str) -> Any:
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession

    spark = SparkSession(address)
    # Left open, the client calls the server as Python exits, and waits for one that has gone.
    atexit.register(spark.client.close)
    patient = spark.client.get_retry_policies()
    spark.client.set_retry_policies([DefaultPolicy(max_retries=_CONNECT_RETRIES)])
    spark.conf.get(_PARTITION_TYPES)
    # Once it has answered, a long job should outlast a broken connection.
    spark.client.set_retry_policies(patient)
    return spark


def _driver(master: str, log: Path) -> Any:
    from pyspark.sql import SparkSession

    # The JVM keeps the stderr that it starts with, and would fill ours and the notebooks' with its log.
    ours = os.dup(2)
    try:
        with log.open("wb") as file:
            os.dup2(file.fileno(), 2)
            running = SparkSession.getActiveSession()
            running = running or SparkSession.builder.master(master).appName("bias-audit").getOrCreate()
    finally:
        os.dup2(ours, 2)
        os.close(ours)
    if (actual := running.sparkContext.master) != master:
        raise InputError(
            f"spark: this process already has a session on {actual}, and Spark allows one. "
            "Pass a DataFrame of that session, or stop it."
        )
    return running.newSession()


def _errors() -> tuple[type[Exception], ...]:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    return PySparkException, Py4JError


def _reason(error: object) -> str:
    """The innermost of Spark's coded messages, else the first line that says anything."""
    text = str(error)
    coded = re.findall(r"\[[A-Z_.]{8,}\] (.+)", text)
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("An error occurred")]
    reason = coded[-1] if coded else (lines or [type(error).__name__])[0]
    return re.sub(r"^.*?(?:[\w.]+Exception: )+|\s*SQLSTATE.*", "", reason)[:300].rstrip(". ")
