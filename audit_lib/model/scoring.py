"""Put a model's scores and decisions beside the rows, and check that it agrees with any logged ones."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from audit_lib.data.clean import Known
from audit_lib.data.columns import feature_columns, frame_of
from audit_lib.data.counts import NOT_RECORDED
from audit_lib.data.engine import collect, parquet_rows, reading, scratch
from audit_lib.data.frames import with_dtypes
from audit_lib.data.keys import inside_filter
from audit_lib.data.labels import answer_key
from audit_lib.data.numbers import find_threshold, matching_threshold, runs_against
from audit_lib.data.open import open_table
from audit_lib.data.sample import ROW, Rows, draw_rows
from audit_lib.data.table import Table
from audit_lib.data.values import text
from audit_lib.errors import InputError
from audit_lib.model.answers import Scorer
from audit_lib.model.model import Model, loose
from audit_lib.params.schema import Params
from audit_lib.text import fold, listed, percent

HELD_OUT = 0.3
# In a larger table this many rows are split, and all the others are held out too.
MOST_SPLIT_ROWS = 200_000


def trains_reference(params: Params) -> bool:
    return not (params.model or params.logged)


def training_mask(rows: Rows, seed: int, splitter: Any = None) -> np.ndarray:
    """The first split of a scikit-learn `splitter`, by default 70% of the rows.

    It is given the first attribute by the label to stratify on. A person or list stays whole.
    """
    from sklearn.model_selection import StratifiedShuffleSplit

    splitter = copy(splitter or StratifiedShuffleSplit(n_splits=1, test_size=HELD_OUT))
    if getattr(splitter, "random_state", seed) is None:
        splitter.random_state = seed
    units = (rows.fact(name) for name in ("list_id", "cluster") if rows.has(name))
    person = next(units, np.full(len(rows), NOT_RECORDED))
    if len(np.unique(person)) < 4 and rows.has("list_id"):
        person = np.full(len(rows), NOT_RECORDED)
    person = np.where(person == NOT_RECORDED, person.max() + 1 + np.arange(len(rows)), person)
    people, first = np.unique(person, return_index=True)
    if len(people) < 4:
        return np.zeros(len(rows), dtype=bool)
    kinds, strata, sizes = np.unique(rows.strata()[first], return_inverse=True, return_counts=True)
    strata = np.where(sizes[strata] < 2, sizes.argmax(), strata)
    strata *= len(kinds) < HELD_OUT * len(people)
    train, _ = next(splitter.split(people, strata))
    return np.isin(person, people[train])


# The keys that say how a file is written, and what its groups and labels mean. The rest describe the audit.
_SHARED = (
    *("columns", "delimiter", "decimal", "encoding", "missing", "types", "features", "bands", "coding"),
    *("label", "label_positive", "outcome_positive"),
)
_EVERYONE = "__everyone"


def _reading(params: Params) -> Params:
    return Params.model_construct(**{key: getattr(params, key) for key in _SHARED})


def open_training(params: Params, inputs: Sequence[str] = ()) -> Table:
    table = with_dtypes(open_table(params.training_data, _reading(params)))
    present = set(map(loose, table.schema))
    for column in (
        params.label or "",
        *(name for name in inputs or params.features if loose(name) not in present),
    ):
        table.column(column, "training_data")
    return table


def training_sample(model: Model, params: Params, known: Known) -> Rows:
    """They need only the features and the label. The groups and the outcome come too, if present."""
    own, table = model.on(open_training(params))
    present = set(map(fold, table.schema))
    groups = [name for name in params.groups if fold(name) in present] or [_EVERYONE]
    outcome = params.outcome if fold(params.outcome or "") in present else None
    numbered = table.frame.to_native().project(f"*, row_number() OVER () AS {ROW}, 'all' AS {_EVERYONE}")
    rows = draw_rows(
        replace(table, frame=nw.from_native(numbered)),
        _reading(params).model_copy(update={"groups": groups, "outcome": outcome}),
        known,
        size=MOST_SPLIT_ROWS,
        seed=params.seed,
        fields=own.inputs,
        as_stored=True,
    )
    names = list(model.inputs)
    fields, stored = (frame.set_axis(names, axis=1) for frame in (rows.fields, own.given(rows.stored)))
    return replace(rows, fields=fields, stored=stored)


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


# Scores are far apart when their root mean square difference is this share of the logged ones' spread.
_FAR = 0.25
# Cohen's kappa, under which decisions agree little better than by chance.
_UNRELATED = 0.2
# Decisions are opposite where they miss this much of the agreement that chance would give.
_OPPOSITE = 0.5
# A threshold that gives this share of the logged decisions is the one that made them.
_SAME_THRESHOLD = 0.99


@dataclass(frozen=True)
class Agreement:
    """The `share` of decisions that the model reproduces. A `fault` says why tests of it would mislead."""

    share: float | None = None
    fault: str = ""


def as_logged(model: Model, rows: Rows, threshold: float) -> tuple[Model, float]:
    """For a model that only scores: the direction and threshold that the logged decisions show, if any.

    A classifier's classes say which way it runs, so it is never turned.
    """
    scores, decided = model.score(rows.stored), rows.fact("decision")
    if model.estimator is None and runs_against(scores, decided, np.ones(len(rows))):
        call = model.call
        model, scores = replace(model, call=lambda frame: 0 - call(frame), negated=True), 0 - scores
        return model, matching_threshold(scores, decided.mean())
    logged = matching_threshold(scores, decided.mean())
    matched, usual = (((scores >= one) == decided).mean() for one in (logged, threshold))
    return model, logged if usual < _SAME_THRESHOLD <= matched else threshold


def agreement(model: Model, rows: Rows, threshold: float, *, logged: bool) -> Agreement:
    if rows.has("amount") or rows.has("rank"):
        found = _in_numbers(model.score(rows.stored), rows)
        return found if logged else Agreement(found.share)
    if rows.has("level"):
        codes = model.score(rows.stored).astype(int)
        decided = np.array(list(map(answer_key, model.classes)))[codes]
        audited = np.array(list(map(answer_key, rows.counts.levels)))[rows.fact("level")]
    else:
        decided, audited = model.decide(rows.stored, threshold), rows.fact("decision") == 1
    share = float((decided == audited).mean())
    if not logged:
        return Agreement(share)
    chance = sum((decided == one).mean() * (audited == one).mean() for one in np.unique(decided))
    if not model.classes and chance - share > _OPPOSITE * chance:
        return Agreement(
            share,
            "The model’s decisions are mostly the opposite of the logged ones. Say which of its classes is "
            "the positive decision, with `label_positive` or `decision_positive`.",
        )
    if rows.has("score") and not model.classes:
        # Beside a logged risk, which was negated, the model may give one minus the risk.
        scores = model.score(rows.stored)
        logged_scores = rows.fact("score") + (rows.counts.reversed_score and scores.min() >= 0)
        if fault := _far_apart(scores, logged_scores):
            return Agreement(share, fault)
    if share - chance < _UNRELATED * (1 - chance):
        return Agreement(
            share,
            f"The model’s decisions match {percent(share)} of the logged ones, where chance would match "
            f"{percent(chance)}. It may be another model, or use another threshold.",
        )
    return Agreement(share)


def _in_numbers(answers: np.ndarray, rows: Rows) -> Agreement:
    """A number is reproduced as far as it was rounded; a rank, if in order with the next in its list."""
    if rows.has("amount") or rows.has("score"):
        name = "amount" if rows.has("amount") else "score"
        logged = rows.fact(name)
        steps = (10.0**-at for at in range(7) if np.allclose(logged, logged.round(at), 0, 1e-9, True))
        share = float(np.isclose(answers, logged, 1e-6, next(steps, 1e-6) * 0.501).mean())
        # Logged amounts often add someone's discretion to the model's, so only no likeness is a fault.
        return Agreement(share, _far_apart(answers, logged, f"{name}s", 1 if name == "amount" else _FAR))
    rank = rows.fact("rank")
    lists = rows.fact("list_id") if rows.has("list_id") else np.zeros(len(rows))
    order = np.lexsort((rank, lists))
    pairs = (np.diff(lists[order]) == 0) & (np.diff(rank[order]) > 0)
    share = float((np.diff(answers[order])[pairs] <= 0).mean()) if pairs.any() else 1.0
    return Agreement(
        share,
        ""
        if share >= (1 + _UNRELATED) / 2
        else f"The model’s scores give the logged order for {percent(share)} of neighbours in a list, where "
        "chance would give half. It may be another model.",
    )


def _far_apart(scores: np.ndarray, logged: np.ndarray, what: str = "scores", far: float = _FAR) -> str:
    known = np.isfinite(logged)
    if np.isin(scores, (0, 1)).all() or not known.any():
        return ""
    distance, spread = np.sqrt(np.mean((scores - logged)[known] ** 2)), logged[known].std()
    if distance <= far * spread + 1e-6:
        return ""
    return (
        f"The model’s {what} are far from the logged ones: they typically differ by {distance:.3g}, and the "
        f"logged ones have a standard deviation of {spread:.3g}. It may be another version, take other "
        "inputs, or use another scale."
    )
