"""The one GROUP BY, which turns rows into counts."""

import re
from dataclasses import replace

import narwhals as nw
import numpy as np
import pyarrow as pa

from audit_lib.data.clean import clean, distinct
from audit_lib.data.counts import (
    MOST_CELLS,
    NOT_RECORDED,
    Counts,
    refuse_many_answers,
    refuse_many_cells,
    refuse_many_groups,
    weight_warnings,
)
from audit_lib.data.engine import collect, row_count
from audit_lib.data.filters import meets
from audit_lib.data.keys import flags_of, key_columns, refuse_bad_numbers, setting_for, with_parsed_numbers
from audit_lib.data.numbers import (
    DEPTH,
    MOST_BINS,
    TOP,
    amount_columns,
    amount_key,
    find_threshold,
    measured_numbers,
    only_scores,
    score_key,
    score_of,
    summands,
    with_ranks,
)
from audit_lib.data.table import Table
from audit_lib.data.values import text
from audit_lib.errors import InputError, quoted
from audit_lib.params.decisions import AnyParams, CheckParams
from audit_lib.params.schema import Params
from audit_lib.params.types import parse_conditions
from audit_lib.text import fold

_PERSON = "person|patient|customer|client|applicant|candidate|employee|member|subject|user|borrower|student"
_PERSON += "|encounter|visit|admission|application|claim|case|record|account|loan|order|transaction"
_FIRST_ROWS, _ID_ROWS = 5000, 100_000


def count_rows(table: Table, params: CheckParams, *, scores: bool = True) -> Counts:
    """Count people by groups, decision, label and so on. `scores` also counts by score, for AUC, or by
    amount, for a median.
    """
    if not params.groups:
        raise InputError(f"groups: name the protected attributes among {quoted(table.schema, 30)}.")
    table = with_ranks(with_parsed_numbers(table, params), params)
    keys, numbers = key_columns(table, params), measured_numbers(table, params)
    flags, (columns, sums) = flags_of(table, params, list(numbers.numbers)), summands(table, params, numbers)
    threshold, notes = find_threshold(table, params) if params.score else (None, [])
    keys |= decision_keys(table, params, threshold) | numbers.keys
    if not scores:
        keys.pop("score", None)
    elif params.measures_median and params.amount and not params.twins:
        keys["apart"] = amount_key(table, params)

    def grouped(rows: nw.LazyFrame) -> pa.Table:
        packed = flags.packed(keys)
        query = (
            rows.select(**packed, **columns).group_by(*packed).agg(**{"n": nw.len(), **sums}, rows=nw.len())
        )
        # No more cells come back than it takes to tell that there are too many.
        return flags.unpacked(collect(query.head(MOST_CELLS + 1), table))

    # The first rows show a wrong column before a long scan does. In a small table they are all the rows.
    peek, bins = "score" in keys or not table.in_memory, None
    cells = grouped(table.frame.head(_FIRST_ROWS) if peek else table.frame)
    if (seen := cells["rows"].to_numpy().sum()) >= _FIRST_ROWS:
        _refuse_early(cells, table, params)
    if peek and seen == _FIRST_ROWS:
        if "score" in keys:
            others = cells.group_by([key for key in keys if key not in ("score", "cluster", "list_id")])
            few = len(cells["score"].unique()) <= MOST_BINS
            keys["score"], bins = score_key(table, params, few_scores=few, cells=len(others.aggregate([])))
        cells = grouped(table.frame)
    refuse_many_cells(len(cells))
    counts, kept = clean(cells, table, params, numbers=numbers.numbers)
    rows, warnings = cells["rows"].to_numpy()[kept], [*table.warnings, *counts.warnings]
    if params.count and not params.selected:
        fewest = cells["fewest"].to_numpy()[kept].min()
        warnings += weight_warnings(rows.sum(), len(rows), counts.total, fewest, params.count)
    return replace(
        _one_person_per_unnamed_row(counts, rows),
        threshold=threshold,
        score_bins=bins,
        notes=(*table.notes, *counts.notes, *notes),
        warnings=tuple(dict.fromkeys([*warnings, *repeated_id_warnings(table, params)])),
    )


def decision_keys(table: Table, params: CheckParams, threshold: float | None) -> dict[str, nw.Expr]:
    """The score, whether it is selected, and whether an amount or a rank was `decided` at all."""
    columns = amount_columns(table, params)
    given = columns.get("amount", columns.get("rank"))
    keys = {} if given is None else {"decided": ~given.is_null()}
    if params.score:
        keys["score"] = score_of(table, params)
    if DEPTH in table.schema:
        keys["depth"] = nw.col(DEPTH)
    if TOP in table.schema:
        keys["selected"] = nw.col(TOP)
    elif params.score and threshold is not None:
        keys["selected"] = keys["score"] >= threshold
    return keys


def require_decisions(params: CheckParams) -> None:
    """Refuse params that do not say who was selected."""
    if params.decision or params.amount or params.stages or params.rank or (params.list_id and params.score):
        return
    if not params.measured.scored:
        given = next(key for key in ("actual", "tiers", "multiclass") if getattr(params, key))
        needed = "amount" if params.actual else "decision"
        raise InputError(f"{given} needs `{needed}`, the column with what the model gave.")
    if not params.score:
        raise InputError(
            "Say who was selected: give `decision`, or `score` with a `threshold`. "
            "With one row a group, give `count` and `selected`. For a number give `amount`, and for a "
            "position `rank`."
        )
    if not (params.has_threshold or only_scores(params)):
        raise InputError(
            f"score: say where {params.score!r} is turned into decisions, with "
            "`threshold`, `top_k` or `top_share`."
        )


def _refuse_early(cells: pa.Table, table: Table, params: CheckParams) -> None:
    """Refuse a column whose values are unreadable or too many, before any of them is cleaned."""
    refuse_bad_numbers(cells, table, params)
    if params.filter:
        cells = cells.filter(cells["filtered"].to_numpy() == 0)
    for index, attribute in enumerate(params.groups):
        if not (setting_for(attribute, params.coding) or setting_for(attribute, params.probabilities)):
            values = {value.strip().casefold() for value in distinct(cells[f"groups{index}"], table)[1]}
            refuse_many_groups(attribute, values, "groups")
    for role in ("decision", "label", "outcome"):
        if column := getattr(params, role):
            refuse_many_answers(role, column, distinct(cells[role], table)[1])


def _one_person_per_unnamed_row(counts: Counts, rows: np.ndarray) -> Counts:
    """Split each cell with no `cluster` into its rows, and give each row a number of its own."""
    if (
        "cluster" not in counts.facts
        or not (unnamed := counts.facts["cluster"].to_numpy() == NOT_RECORDED).any()
    ):
        return counts
    pieces = np.where(unnamed, rows, 1)
    cell = np.repeat(np.arange(len(pieces)), pieces)
    piece = np.arange(len(cell)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    facts = counts.facts.iloc[cell].reset_index(drop=True)
    facts["n"] = (facts["n"] + piece) // pieces[cell]
    facts.loc[unnamed[cell], "cluster"] = facts["cluster"].max() + 1 + np.arange(unnamed[cell].sum())
    return replace(counts, groups=counts.groups.iloc[cell].reset_index(drop=True), facts=facts)


def group_names_of(counts: Counts) -> dict[str, list[str]]:
    """Each attribute's groups, by which a sample's are then named."""
    return {str(attribute): list(column.cat.categories) for attribute, column in counts.groups.items()}


def without_decisions(params: CheckParams) -> CheckParams:
    """Params for counting a table before anyone is selected."""
    undecided = dict.fromkeys(("decision", "score", "amount", "rank"))
    return params.model_copy(update=undecided | {"stages": [], "own_metrics": {}})


def count_within(table: Table, params: CheckParams, slices: dict[str, nw.Expr]) -> dict[str, Counts]:
    """The counts of the rows for which each expression is true."""
    table = with_ranks(table, params)
    flags = {f"__slice{index}": inside for index, inside in enumerate(slices.values())}
    flagged = replace(table, frame=table.frame.with_columns(**flags))
    counts = count_rows(
        flagged,
        params.model_copy(update={"groups": [*params.groups, *flags], "id": None, "by": [], "time": None}),
        scores=False,
    )
    plain = replace(counts, groups=counts.groups[params.groups])
    return {
        name: plain.where((counts.groups[flag] == "true").to_numpy())
        for name, flag in zip(slices, flags, strict=True)
    }


def scenario_slices(table: Table, params: Params) -> dict[str, nw.Expr]:
    """For each scenario, whether a row is in it."""
    fields = [*params.features, *params.other_fields]
    return {
        name: nw.all_horizontal(
            *(
                meets(table, condition, f"scenarios.{name}", fields, day_first=params.day_first)
                for condition in parse_conditions(text)
            ),
            ignore_nulls=True,
        )
        for name, text in params.scenarios.items()
    }


def clustered(table: Table, params: AnyParams) -> AnyParams:
    """The params, with `id` as the `cluster` if none is named and ids repeat."""
    if params.id and not (params.cluster or params.count) and _repeats(table, table.column(params.id, "id")):
        return params.model_copy(update={"cluster": params.id})
    return params


def repeated_id_warnings(table: Table, params: CheckParams) -> list[str]:
    """Check the first rows of any column that is named like a person's id, and is not in the params."""
    if params.cluster or params.count:
        return []
    named = {fold(name or "") for name in (params.id, params.list_id)}
    first = replace(table, frame=table.frame.head(_ID_ROWS))
    return [
        f"Ids repeat in {column}, and rates are per row. If one person or case has many rows, the "
        f"intervals are too narrow: set `cluster: {column}`."
        for column in table.schema
        if re.fullmatch(rf"(({_PERSON})[ _-]?)?id", fold(column))
        if fold(column) not in named and _repeats(first, column)
    ]


def _repeats(table: Table, column: str) -> bool:
    ids = table.frame.select(id=text(table, column)).drop_nulls()
    # `n_unique` would cast a boolean to a small integer, which PostgreSQL refuses.
    repeated = ids.group_by("id").agg(rows=nw.len()).filter(nw.col("rows") > 1)
    return row_count(repeated, table) > 0
