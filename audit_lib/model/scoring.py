"""Put a model's scores and decisions beside the rows."""

from dataclasses import replace
from difflib import get_close_matches
from itertools import compress

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from audit_lib.data.columns import feature_columns, frame_of
from audit_lib.data.engine import collect, parquet_rows, reading, scratch
from audit_lib.data.keys import inside_filter
from audit_lib.data.numbers import find_threshold
from audit_lib.data.sample import ROW
from audit_lib.data.table import Table
from audit_lib.data.values import text
from audit_lib.errors import InputError
from audit_lib.model.answers import Scorer
from audit_lib.model.model import Model
from audit_lib.params.schema import Params
from audit_lib.text import fold, listed


def is_logged(table: Table, params: Params) -> bool:
    """Whether the table holds what was decided. With a `model`, `amount` may name what that gives."""
    present = {fold(name): name for name in (*table.schema, *table.clashes)}
    if not (params.model and params.amount) or fold(params.amount) in present:
        return params.logged
    others = present.keys() - {fold(params.actual or ""), *map(fold, params.features)}
    if near := get_close_matches(fold(params.amount), others, 1, 0.8):
        raise InputError(
            f"amount: {table.name} has no column {params.amount!r}. Did you mean {present[near[0]]!r}? "
            "To audit what the model gives instead, choose a name unlike any column’s."
        )
    return False


SCORE, DECISION, TRAIN = "__score", "__decision", "__train"
DEFAULT_THRESHOLD = 0.5
_OWN_DECISIONS = "The decisions are the model’s own, from its predict method."
_BATCH_ROWS = 200_000
_CLASS_CODES = ({0, 1}, {-1, 1}, {1, 2})


def with_decisions(table: Table, model: Model, params: Params) -> tuple[Table, float | None]:
    """The table with the model's answers; and the threshold, if one decides.

    A decision, a tier or a class is in DECISION. A score or an amount is in SCORE.
    """
    scored, values = _with_answers(table, model, params)
    measured = params.measured
    graded, needs_scores = not values <= {0, 1}, params.has_threshold or measured.ranked
    if needs_scores and not model.gives_scores and any(set() < values <= pair for pair in _CLASS_CODES):
        raise InputError(
            f"model: {model.name} returned only classes, so there are no scores to rank or to compare with "
            "a threshold. Make it return probabilities (in MLflow, log it with "
            'pyfunc_predict_fn="predict_proba"). To audit its own decisions instead, leave out `threshold`, '
            "`top_k`, `top_share` and `list_id`."
        )
    frame, notes, threshold = scored.frame, [_OWN_DECISIONS], params.threshold
    if measured.has_levels:
        names = {float(at): name for at, name in enumerate(model.classes)}
        named = nw.col(SCORE).replace_strict(names, default=None, return_dtype=nw.String)
        frame, graded, notes = frame.with_columns(named.alias(DECISION)), False, []
    elif measured.has_mean:
        absent = f"The table has no column “{params.amount}”, so the amounts are those that the model gives."
        graded, notes = True, [absent] if params.amount else []
    elif model.predict:
        threshold = _threshold_behind(scored)
    else:
        audited = replace(scored, frame=frame.filter(~nw.col(TRAIN)))
        threshold, notes = find_threshold(audited, params.model_copy(update={"score": SCORE}))
        threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        frame = frame.with_columns((nw.col(SCORE) >= threshold).alias(DECISION))
    frame = frame if graded else frame.drop(SCORE)
    doubts = (*table.doubts, *(model.call.doubts if isinstance(model.call, Scorer) else ()))
    notes = [*table.notes, *notes, *_missing_note(table, model)]
    if model.coded:
        notes.append(
            f"The model does not record the levels of {listed(model.coded)}, so those in the data were taken "
            "to be the ones that it was fitted on. Give its training frame as `training_data` to be sure."
        )
    return replace(scored, frame=frame, notes=tuple(notes), doubts=doubts), threshold


def _missing_note(table: Table, model: Model) -> list[str]:
    """A model that learnt from those very values would decide otherwise, and only its owner can tell."""
    if model.plain or not model.blanked:
        return []
    unmarked, tests = replace(table, missing=()), {}
    for at, column in enumerate(table.column(name, "features") for name in model.blanked):
        tests[f"made{at}"] = (text(table, column).is_null() & ~text(unmarked, column).is_null()).any()
    (found,) = collect(table.frame.select(**tests), table).to_pylist()
    if not (names := list(compress(model.blanked, found.values()))):
        return []
    return [
        f"In {listed(names)}, the model was given a missing value for each value listed under `missing`. "
        "If it takes those values as they are written, take them off that list."
    ]


def _threshold_behind(scored: Table) -> float | None:
    """The usual threshold, if it gives the model's own decisions on every row."""
    unlike = (nw.col(SCORE) >= DEFAULT_THRESHOLD) != nw.col(DECISION)
    return None if len(collect(scored.frame.filter(unlike).head(1), scored)) else DEFAULT_THRESHOLD


def _with_answers(table: Table, model: Model, params: Params) -> tuple[Table, set[float]]:
    """Also up to three of each batch's distinct answers, which tell scores from two classes."""
    before = model.current_version()
    # A place is that in the whole list, whatever the filter leaves of it.
    frame = table.frame if params.measured.ranked else inside_filter(table, params)
    columns = feature_columns(table, model.inputs, as_stored=not model.plain)
    inputs = frame.select(ROW, **{column.key: column.values for column in columns}).to_native()
    path, values = scratch(".parquet"), set[float]()
    schema = pa.schema([(ROW, pa.int64()), (SCORE, pa.float64())])
    schema = schema.append(pa.field(DECISION, pa.bool_())) if model.predict else schema
    with reading(table), pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for batch in inputs.to_arrow_reader(_BATCH_ROWS):
            rows = frame_of(batch, columns)
            scores = model.score(rows)
            values.update(np.unique(scores)[:3].tolist())
            decisions = [model.decide(rows, DEFAULT_THRESHOLD)] if model.predict else []
            writer.write(pa.table([batch[ROW], scores, *decisions], schema=schema))
    model.require_version(before)
    written = parquet_rows(path)
    return replace(
        table, frame=nw.from_native(table.frame.to_native().join(written, ROW, "left").order(ROW))
    ), values
