"""Data frames and arrays as tables."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from audit_lib.data.engine import connection, scratch
from audit_lib.data.parts import Part, check_width, read_parquet
from audit_lib.data.table import columns_named
from audit_lib.errors import InputError, quoted
from audit_lib.params.decisions import CheckParams
from audit_lib.params.schema import Params
from audit_lib.text import as_text, fold, listed

NAME = "the frame"
_BATCH_ROWS = 122_880  # DuckDB gives each batch to one thread.


def read_frame(frame: Any, params: CheckParams) -> Part:
    """Read a frame, leaving it unchanged."""
    frame = nw.to_native(frame, pass_through=True)
    if nw.dependencies.is_pandas_dataframe(frame):
        header, columns = _pandas_columns(frame)
        places = in_use(header, params)
        return _part([_from_series(columns[at]) for at in places], [header[at] for at in places])
    if nw.dependencies.is_polars_lazyframe(frame) or nw.dependencies.is_polars_dataframe(frame):
        return _from_polars(frame, params)
    try:
        table = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException):
        raise InputError(
            f"Cannot read a {type(frame).__name__} as a table. "
            "Give a path, or a pandas, Polars or Spark frame."
        ) from None
    places = in_use(table.column_names, params)
    return _part([table.column(at) for at in places], [table.column_names[at] for at in places])


def in_use(header: list[str], params: CheckParams) -> list[int]:
    """The places of the named columns; of all, where a name is unknown or a model chooses its own."""
    if not header:
        raise InputError("The frame has no columns. Give one that holds the groups and the decisions.")
    named, present = set(map(fold, columns_named(params))), list(map(fold, header))
    logged = (params.decision, params.score, params.amount, params.rank) if params.log else ()
    unknown = named - set(present) - {fold(column) for column in logged if column}
    model_chooses = isinstance(params, Params) and params.model and not params.features
    # Ids come too, so that people who repeat can be noticed.
    places = [at for at, column in enumerate(present) if column in named or column.endswith("id")]
    if unknown or model_chooses or not named:
        places = list(range(len(header)))
    check_width(len(places), NAME)
    return places


def as_arrow(frame: pd.DataFrame) -> pa.Table:
    """Every column of a pandas frame, and any named index, in a type that DuckDB reads."""
    header, columns = _pandas_columns(frame)
    return pa.table([_readable(_from_series(column)) for column in columns], names=header)


def _part(arrays: list[Any], header: list[str]) -> Part:
    table = pa.table(list(map(_readable, arrays)), names=[f"c{at}" for at in range(len(arrays))])
    batches = pa.Table.from_batches(table.to_batches(_BATCH_ROWS), table.schema)
    return Part(connection().from_arrow(batches), header)


def _readable(array: Any) -> Any:
    """The array in a type that DuckDB takes."""
    if pa.types.is_float16(array.type):
        return array.cast(pa.float32())
    return array.cast(pa.string()) if pa.types.is_null(array.type) else array


def _from_polars(frame: Any, params: CheckParams) -> Part:
    schema = frame.collect_schema()
    names = schema.names()
    header = [names[at] for at in in_use(names, params)]
    if nw.dependencies.is_polars_dataframe(frame):
        columns = [frame.get_column(name) for name in header]
        arrays = [_texts(each) if each.dtype.is_object() else each.to_arrow() for each in columns]
        return _part(arrays, header)
    import polars as pl

    path = scratch(".parquet")
    try:
        frame.select(pl.nth(names.index(name)) for name in header).sink_parquet(path)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The Polars query failed: {str(error).splitlines()[0]}") from error
    return read_parquet([path], NAME)


def _pandas_columns(frame: Any) -> tuple[list[str], list[Any]]:
    """The columns, and the named levels of the index."""
    header = list(map(_label, frame.columns))
    levels = [level for level in frame.index.names if level is not None and _label(level) not in header]
    columns = [column for _, column in frame.items()]
    columns += [frame.index.get_level_values(level).to_series() for level in levels]
    return [*header, *map(_label, levels)], columns


def _label(label: Any) -> str:
    return " ".join(map(as_text, label)).strip() if isinstance(label, tuple) else as_text(label)


def _from_series(series: Any) -> Any:
    """A pandas column as Arrow, even where Arrow itself would refuse it."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        levels = _from_series(series.cat.categories.to_series())
        levels = levels.combine_chunks() if isinstance(levels, pa.ChunkedArray) else levels
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), _readable(levels))
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if not isinstance(series.dtype, (pd.IntervalDtype, pd.PeriodDtype)):
        try:
            array = pa.array(series, from_pandas=True)
            if not isinstance(array.type, pa.BaseExtensionType):
                return array
        except (pa.ArrowException, OverflowError, TypeError):
            pass
    return _texts(series.astype(object).where(series.notna(), None))


def _texts(values: Any) -> Any:
    """Values of mixed or unusual types, as the text a person would write."""
    return pa.array([as_text(value) or None for value in values], pa.string())


def frame_of_arrays(y_true: Any, y_pred: Any, sensitive_features: Any) -> tuple[pd.DataFrame, list[str]]:
    """The frame, and its attributes. Rows are paired by position, whatever an index says."""
    if y_pred is None or sensitive_features is None:
        raise InputError("Give both y_pred and sensitive_features. Only y_true is optional.")
    groups = _attributes(sensitive_features)
    given = {
        name: _column(values, name)
        for name, values in (("y_true", y_true), ("y_pred", y_pred))
        if values is not None
    }
    if taken := set(given) & set(groups):
        raise InputError(f"sensitive_features: {quoted(taken)} cannot name an attribute. Rename it.")
    columns = given | groups
    if len(set(map(len, columns.values()))) > 1:
        lengths = listed(f"{name} has {len(values):,}" for name, values in columns.items())
        raise InputError(f"The arrays differ in length: {lengths}. Give each one value a person.")
    return pd.DataFrame(columns), list(groups)


def _attributes(given: Any) -> dict[str, pd.Series]:
    """`sensitive_features` by name: from a frame, a mapping, a matrix or one array."""
    if isinstance(given, pd.DataFrame) and given.columns.has_duplicates:
        raise InputError(f"sensitive_features: the names {quoted(given.columns)} repeat. Rename one.")
    if isinstance(other := nw.from_native(given, pass_through=True), nw.DataFrame):
        given = given if isinstance(given, pd.DataFrame) else other.to_pandas()
    elif not isinstance(given, Mapping):
        array = np.asarray(given, dtype=object)
        given = dict(enumerate(array.T)) if array.ndim == 2 else {getattr(given, "name", None): given}
    return {
        name if isinstance(name, str) and name else f"sensitive_feature_{at}": _column(
            values, "sensitive_features"
        )
        for at, (name, values) in enumerate(given.items())
    }


def _column(values: Any, name: str) -> pd.Series:
    if isinstance(values, (pd.Series, pd.Categorical)):
        return pd.Series(values).reset_index(drop=True)
    # NumPy would turn a missing value among text into "nan".
    array = np.asarray(values, dtype=object if isinstance(values, (list, tuple)) else None)
    if not array.ndim or array.size != len(array):
        raise InputError(f"{name} has the shape {array.shape}. Give one value a person.")
    return pd.Series(array.ravel()).infer_objects()
