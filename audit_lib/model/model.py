"""One shape for every model that can be called."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from audit_lib.data.columns import is_marked
from audit_lib.data.table import Table
from audit_lib.errors import InputError
from audit_lib.params.schema import Params
from audit_lib.text import fold

NO_VERSION = "not given"


def loose(column: str) -> str:
    """LightGBM keeps `loan amount` as `loan_amount`."""
    return fold(column).replace(" ", "_")


def stored_levels(table: Table, name: str) -> Sequence[Any]:
    """A category's levels, where the source keeps even those that no row has. Parquet does so for text."""
    for column, stored in table.dtypes.items():
        levels = stored.get("levels", ())
        if loose(column) == loose(name) and (
            "in_memory" in stored or all(isinstance(one, str) for one in levels)
        ):
            return levels
    return ()


@dataclass(frozen=True, repr=False)
class Model:
    """`call` maps a frame of `inputs` to one float a row: a score, an amount, 1 and 0 for a bare
    decision, or a place in `classes`.

    `predict` gives the model's own decisions, where it makes them and the params give no threshold.
    `estimator` is the fitted object where there is one, which allows refitting. `prepare` makes its input
    from a frame, and `positive` marks its positive classes. `gives_scores` says that `call` is known to give
    scores, even where all are 0 or 1. `coded` has the inputs that it knows only by their category codes,
    each with the fewest levels that it can have had.
    `types` are those that it was fitted on, and `respell` writes values as it learnt them, given which
    columns are `typed` by their source. A `plain` model takes floats and text, however they are stored.
    A file's values that are listed in `missing` become missing in the `blanked` inputs: all but those with
    such a value among the `levels` that it learnt. `read_version` asks a remote model for its version now.
    A `negated` one gives minus its own score.

    A saved `repaired_model.pkl` holds a Model, so its fields keep their names.
    """

    name: str
    version: str
    inputs: tuple[str, ...]
    call: Callable[[pd.DataFrame], np.ndarray]
    estimator: Any = None
    predict: Callable[[pd.DataFrame], np.ndarray] | None = None
    prepare: Callable[[pd.DataFrame], Any] = lambda rows: rows
    positive: np.ndarray | None = None
    gives_scores: bool = False
    coded: Mapping[str, int] = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    respell: Callable[[pd.DataFrame, Collection[str]], pd.DataFrame] = lambda rows, typed: rows
    typed: Collection[str] = ()
    levels: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    missing: Sequence[str] = ()
    blanked: Collection[str] = ()
    plain: bool = False
    negated: bool = False
    classes: Sequence[str] = ()
    read_version: Callable[[], str] | None = None

    def __repr__(self) -> str:
        return f"Model({self.name!r}, version={self.version!r}, inputs={self.inputs!r})"

    def on(self, table: Table) -> tuple[Self, Table]:
        """The model with its inputs found in this table, and the table as the model needs it read."""
        spelt = {loose(name): name for name in table.schema}
        exact = set(map(fold, table.schema))
        inputs = tuple(name if fold(name) in exact else spelt.get(loose(name), name) for name in self.inputs)
        columns = {name: table.column(name, "features") for name in inputs}
        typed = [name for name, column in columns.items() if column in table.dtypes]
        for name, fewest in self.coded.items():
            if len(stored_levels(table, name)) < fewest:
                raise InputError(
                    f"model: {self.name} knows {name!r} only by its category codes, as XGBoost models fitted "
                    "before 3.1 do, and the data does not hold the levels that it was fitted on. Give the "
                    "frame that it was fitted on as `training_data`, or a function that sets the categories, "
                    "or fit the model again with XGBoost 3.1 or later."
                )
        learnt = {loose(name): kind for name, kind in self.types.items()}
        types = {name: kind for name in inputs if name not in typed and (kind := learnt.get(loose(name)))}
        known = {loose(name) for name, each in self.levels.items() if is_marked(each, table.missing).any()}
        blanked = [
            name
            for name, column in columns.items()
            if table.missing and loose(name) not in known and "in_memory" not in table.dtypes.get(column, {})
        ]
        found = replace(self, inputs=inputs, typed=typed, missing=table.missing, blanked=blanked)
        return found, table.with_types(types)

    def given(self, rows: pd.DataFrame) -> pd.DataFrame:
        # A text file has its missing values already.
        absent = {
            name: rows[name].mask(marked)
            for name in self.blanked
            if name in self.typed and (marked := is_marked(rows[name], self.missing)).any()
        }
        inputs = rows[list(self.inputs)].assign(**absent)
        inputs.index = inputs.index.rename(None)  # The name is ours, and only a sample has it.
        return self.respell(inputs, self.typed)

    def score(self, rows: pd.DataFrame) -> np.ndarray:
        return self.call(self.given(rows))

    def decide(self, rows: pd.DataFrame, threshold: float) -> np.ndarray:
        """True for a positive decision: the model's own, or else a score that reaches the threshold."""
        return self.predict(self.given(rows)) == 1 if self.predict else self.score(rows) >= threshold

    def current_version(self) -> str:
        return self.read_version() if self.read_version else self.version

    def require_version(self, then: str) -> None:
        if (now := self.current_version()) != then:
            raise InputError(
                f"model: {self.name} changed from version {then!r} to {now!r} during the audit. "
                "Run the audit again once the model has settled."
            )


def unprotected(names: Iterable[str], params: Params) -> list[str]:
    """The columns that are neither a protected attribute nor an estimate of one."""
    chances = (name for columns in params.probabilities.values() for name in columns.values())
    protected = set(map(fold, [*params.groups, *chances]))
    return [name for name in names if fold(name) not in protected]
