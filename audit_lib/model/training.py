"""The rows that a model learns from: a split of the audited table, or the user's `training_data`."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from audit_lib.data.clean import Known
from audit_lib.data.counts import NOT_RECORDED
from audit_lib.data.dtypes import with_dtypes
from audit_lib.data.open import open_table
from audit_lib.data.sample import ROW, Rows, draw_rows
from audit_lib.data.table import Table
from audit_lib.model.model import Model, loose
from audit_lib.params.schema import Params
from audit_lib.text import fold

HELD_OUT = 0.3
# In a larger table this many rows are split, and all the others are held out too.
MOST_SPLIT_ROWS = 200_000
# The keys that say how a file is written, and what its groups and labels mean. The rest describe the audit.
_SHARED = (
    *("columns", "delimiter", "decimal", "encoding", "missing", "types", "features", "bands", "coding"),
    *("label", "label_positive", "outcome_positive"),
)
_EVERYONE = "__everyone"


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
