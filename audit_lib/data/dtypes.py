"""The pandas types that a frame or a Parquet file records, so that a model gets its columns as they were."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals as nw
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from audit_lib.data.engine import reading
from audit_lib.data.frames import (
    as_arrow,
    in_use,
)
from audit_lib.data.table import Dtype, Table
from audit_lib.params.schema import Params
from audit_lib.text import as_text, tidy

# Our record of the types in a Parquet file, which itself keeps the levels only of text.
_OUR_KEY = b"bias_audit.dtypes"


def dtypes_of(frame: pd.DataFrame) -> dict[str, Dtype]:
    """The type of each column, in a form that JSON can hold."""
    return {tidy(as_text(name)): _described(dtype) for name, dtype in frame.dtypes.items()}


def _described(dtype: Any) -> Dtype:
    if not isinstance(dtype, pd.CategoricalDtype):
        return {"name": str(dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype)}
    levels = dtype.categories.tolist()
    if dtype.categories.dtype.kind not in "biuf":
        levels = list(dict.fromkeys(map(as_text, levels)))
    return {"name": "category", "levels": levels, "ordered": bool(dtype.ordered)}


def write_frame(frame: pd.DataFrame, path: Path, params: Params) -> None:
    """Write the columns in use as Parquet, from which `with_dtypes` recovers every type."""
    table = as_arrow(frame)
    # Edited notebooks may use any column.
    table = table if params.notebooks else table.select(in_use(table.column_names, params))
    dtypes = {name: {**dtype, "in_memory": True} for name, dtype in dtypes_of(frame).items()}
    pq.write_table(table.replace_schema_metadata({_OUR_KEY: json.dumps(dtypes)}), path)


def with_dtypes(table: Table) -> Table:
    """The table with the types that its Parquet files record. Text files record none."""
    files = list(table.copies or table.files)
    with reading(table):
        dtypes = _parquet_dtypes(files) if files and all(map(_is_parquet, files)) else {}
    if table.log:
        # Where a column of the log's text has replaced the file's numbers, their type went with them.
        texts = {name for name in table.log.schema if table.schema.get(name) == nw.String}
        textual = ("object", "str", "string", "category")
        dtypes = {name: one for name, one in dtypes.items() if name not in texts or one["name"] in textual}
    return replace(table, dtypes=dtypes)


def _is_parquet(file: str) -> bool:
    with open(file, "rb") as stream:
        return stream.read(4) == b"PAR1"


def _parquet_dtypes(files: list[str]) -> dict[str, Dtype]:
    schema = pq.read_schema(files[0])
    if ours := (schema.metadata or {}).get(_OUR_KEY):
        return json.loads(ours)
    dtypes = dtypes_of(schema.empty_table().to_pandas())
    marked = {
        column["field_name"]: column["metadata"]["ordered"]
        for column in (schema.pandas_metadata or {}).get("columns", ())
        if column["pandas_type"] == "categorical"
    }
    for field in schema:
        if pa.types.is_dictionary(field.type):
            dtype = pd.CategoricalDtype(_levels(files, field.name), field.type.ordered)
        elif field.name in marked:
            dtype = pd.CategoricalDtype(sorted(_levels(files, field.name)), marked[field.name])
        else:
            continue
        dtypes[tidy(field.name)] = _described(dtype)
    return dtypes


def _levels(files: list[str], column: str) -> list[Any]:
    """In the order of the files' dictionaries, which also hold the levels that no row has."""
    levels: dict[Any, None] = {}
    for file in files:
        with pq.ParquetFile(file) as parquet:
            present = column in parquet.schema_arrow.names
            for batch in parquet.iter_batches(1 << 20, columns=[column]) if present else ():
                values = batch[0].dictionary if pa.types.is_dictionary(batch[0].type) else batch[0].unique()
                levels |= dict.fromkeys(values.drop_null().to_pylist())
    return list(levels)
