"""A user's table, not yet read, and how the columns that the params name are found in it."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NotRequired, Self, TypedDict

import narwhals as nw

from audit_lib.errors import InputError, did_you_mean, quoted
from audit_lib.params.decisions import CheckParams
from audit_lib.params.schema import Params
from audit_lib.params.types import ANY_COLUMN, Condition, parse_conditions
from audit_lib.text import fold

# Engines take `a.b` for a field of `a`, `*` for every column and a backtick for a quote, so frames hold
# look-alikes.
_STORED = str.maketrans(".*`", "\u2024\uff0a\uff40")
_SPELT = str.maketrans("\u2024\uff0a\uff40", ".*`")

# How a column of text writes numbers. The first two come from `decimal`, the rest from the values.
Notation = Literal["stated point", "stated comma", "point", "comma", "either"]


class Dtype(TypedDict):
    """A pandas type, as JSON can hold it."""

    name: str
    levels: NotRequired[list[Any]]
    ordered: NotRequired[bool]


class Snapshot:
    """Files as they were before any was read. Once they are `hashed`, every scan must find them so."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._stamps, self.hashed = {path: _stamp(path) for path in paths}, False

    def require_unchanged(self) -> None:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise InputError(
                    f"{path.name} changed while it was being read. "
                    "Run the audit again on a copy, or once the file is complete."
                ) from None


def _stamp(path: Path) -> tuple[int, int] | None:
    return ((found := path.stat()).st_size, found.st_mtime_ns) if path.exists() else None


def stored(column: str) -> str:
    """The name under which a table's frame holds a column."""
    return column.translate(_STORED)


@dataclass(frozen=True)
class Table:
    """A lazy frame on DuckDB, Spark or a database. Columns from text files are text; others keep their types.

    Refer to a column with `col`, not `nw.col`, which cannot take a name such as `marital.status`.
    `notes` and `warnings` may be shared. `unmatched_ids` is about individuals, and may not: it lists the
    first ids that are `missing` from the log or `extra` in it. `clashes` are names that several different
    columns bear. `copies` are local copies of remote `files`. `identity` stands in for a hash on Spark.
    `dtypes` has the columns whose source records a type. `types` is the params', by folded name.
    `in_memory` marks a frame that needs no reading, and `labelled` the columns read by their value labels.
    `doubts` are warnings that these rows may not be what was decided, which stop a pass and fail the gate.
    `dropped` has an attribute, a group, how many of its rows an analyst left out, and how many it had.
    `parsed` names the frame's hidden column that holds a column of text as numbers.
    `remote_errors` wraps a query on Spark or a database, so that its failure is an `InputError`.
    """

    frame: nw.LazyFrame[Any]
    name: str
    files: tuple[str, ...] = ()
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    notations: Mapping[str, Notation] = field(default_factory=dict)
    clashes: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()
    identity: str = ""
    snapshot: Snapshot = field(default_factory=Snapshot, repr=False, compare=False)
    log: "Table | None" = None
    unmatched_ids: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    dtypes: Mapping[str, Dtype] = field(default_factory=dict, repr=False)
    types: Mapping[str, str] = field(default_factory=dict, repr=False)
    in_memory: bool = False
    labelled: tuple[str, ...] = field(default=(), repr=False)
    doubts: tuple[str, ...] = ()
    dropped: tuple[tuple[str, str, int, int], ...] = ()
    parsed: Mapping[str, str] = field(default_factory=dict, repr=False)
    remote_errors: Callable[[str], AbstractContextManager[None]] | None = field(default=None, repr=False)

    def with_types(self, types: Mapping[str, str]) -> Self:
        """With these too, for the columns that have no entry in `types` yet."""
        return replace(self, types={fold(name): kind for name, kind in types.items()} | dict(self.types))

    @cached_property
    def schema(self) -> dict[str, Any]:
        columns = self.frame.collect_schema().items()
        return {name.translate(_SPELT): kind for name, kind in columns if name not in self.parsed.values()}

    @property
    def on_spark(self) -> bool:
        return self.frame.implementation.is_spark_like()

    @property
    def in_database(self) -> bool:
        return self.frame.implementation.is_ibis()

    def col(self, column: str) -> nw.Expr:
        """The values, as they are, of a column that `column` found."""
        return nw.col(stored(column))

    def column(self, wanted: str, parameter: str) -> str:
        """The table's spelling of a column, in any letter case or spacing."""
        if wanted in self.schema:
            return wanted
        if fold(wanted) in map(fold, self.clashes):
            raise InputError(
                f"{parameter}: {self.name} has several columns named {wanted!r}, and their values differ. "
                "Rename or remove all but one."
            )
        matches = [name for name in self.schema if fold(name) == fold(wanted)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{parameter}: {wanted!r} could be {quoted(matches)} in {self.name}. Name one.")
        # The workbook's own working columns start with two underscores.
        hint = did_you_mean(wanted, [name for name in self.schema if not name.startswith("__")])
        raise InputError(f"{parameter}: {self.name} has no column {wanted!r}. {hint}")


def conditions_of(params: CheckParams) -> list[Condition]:
    """Those of the filter, the user's own metrics and the scenarios."""
    texts = [*params.filter, *(text for own in params.own_metrics.values() for text in own.among)]
    texts += params.scenarios.values() if isinstance(params, Params) else ()
    return [condition for text in texts for condition in parse_conditions(text)]


def columns_named(params: CheckParams) -> list[str]:
    """Every column of the source that the params mention, once each and as the params spell it."""
    estimated = set(map(fold, params.probabilities))
    names: list[str | None] = [name for name in params.labelled_columns if fold(name) not in estimated]
    names += [params.id, params.decision, params.score, params.label, params.outcome, params.count]
    names += [params.cluster, *params.types, params.amount, params.actual, params.rank, params.list_id]
    names += [
        params.variable_pay,
        params.twins,
        params.weight,
        params.time,
        *params.stages,
        *(own.of for own in params.own_metrics.values()),
    ]
    names += [column for columns in params.probabilities.values() for column in columns.values()]
    if isinstance(params, Params):
        names += [*params.features, *params.other_fields]
    names += params.controls
    names += [one.column for one in conditions_of(params) if fold(one.column) != ANY_COLUMN]
    made = set(map(fold, params.swap.made)) if isinstance(params, Params) and params.swap else ()
    return list(dict.fromkeys(name for name in names if name and fold(name) not in made))
