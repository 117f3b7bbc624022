"""Matched pairs for a text model: every text with every name, and then the answers without the texts."""

import re
from dataclasses import replace

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from audit_lib.data.columns import feature_columns, frame_of
from audit_lib.data.engine import collect, connection, random_rows
from audit_lib.data.keys import inside_filter, setting_for
from audit_lib.data.sample import ROW
from audit_lib.data.table import Table, stored
from audit_lib.data.values import text
from audit_lib.errors import InputError
from audit_lib.model.model import Model
from audit_lib.model.scoring import is_logged
from audit_lib.params.schema import Params
from audit_lib.params.swap import NAME_USED, TEXT_NUMBER, Swap
from audit_lib.text import fold, listed, percent, plural, shared_count

MOST_CALLS = 2_000_000
_MARK = r"\{\{ *name *\}\}|\$?\{name\}|\[name\]|<name>"
_SLOT = "\U000f0000"
_FEW_NAMES, _ASKED_TWICE = 5, 100


def with_names_swapped(table: Table, params: Params) -> Table:
    """A row for each text and name. Names come in a seeded order, in case the model drifts as it answers."""
    if not (swap := params.swap) or NAME_USED in table.schema:
        return table
    if table.on_spark:
        raise InputError("swap: no model is called on Spark. Bring the texts here, as a pandas frame.")
    column = table.column(swap.column, "swap")
    if is_logged(table, params):
        raise InputError(
            f"amount: with swap it names what the model gives, but {table.name} has a column "
            f"{params.amount!r}. Choose another name."
        )
    rows = table.frame.with_columns(__text=text(table, column))
    texts = collect(rows.group_by("__text").agg(rows=nw.len()).sort("__text"), table)
    templates = _templates(texts["__text"].to_pylist(), swap)
    usable, sizes = np.array([_SLOT in one for one in templates], dtype=bool), texts["rows"].to_numpy()
    if not usable.any():
        raise InputError(
            f"swap: no text in column {column!r} of {table.name} has a place for a name. Write "
            f"{swap.placeholder or '{name}'} where it goes, or say what marks it with `swap.placeholder`."
        )
    names = [(group, name) for group, names in swap.names.items() for name in names]
    if (calls := sizes[usable].sum() * len(names)) > MOST_CALLS:
        raise InputError(
            f"swap: every text with every name makes {calls:,} rows to score, and the limit is "
            f"{MOST_CALLS:,}. Give fewer texts or names."
        )
    replaced = [column, *_own_groups(table, swap, params), ROW, TEXT_NUMBER]
    slotted = {
        "__text": texts["__text"],
        "__template": templates,
        "__set": pd.factorize(pd.Series(templates))[0],
    }
    named = dict(zip(("__group", "__name"), zip(*names, strict=True), strict=True))
    crossed = (
        rows.drop(*(stored(name) for name in replaced if name in table.schema))
        .to_native()
        .project("*, row_number() OVER () AS __source")
        .join(connection().from_arrow(pa.table(slotted).filter(usable)), "__text")
        .cross(connection().from_arrow(pa.table(named)))
        .order(f"__source, hash(__name || '/' || __source || '/{params.seed}')")
        .project(
            f"* EXCLUDE (__text, __source) REPLACE (replace(__template, '{_SLOT}', __name) AS __template)"
        )
    )
    made = {"__template": column, "__set": TEXT_NUMBER, "__group": swap.attribute, "__name": NAME_USED}
    return replace(
        table,
        frame=nw.from_native(crossed).rename({key: stored(name) for key, name in made.items()}),
        dtypes={
            **{name: one for name, one in table.dtypes.items() if name not in replaced},
            column: {"name": "str"},
        },
        types={**table.types, fold(column): "text"},
        notes=(
            *table.notes,
            f"Each of {plural(sizes[usable].sum(), 'text')} was scored with each of {len(names):,} names, "
            f"and {swap.attribute} is that of the name. The intervals of rates and gaps take those names as "
            "given; the tests allow for other names.",
        ),
        warnings=(*table.warnings, *_warnings(sizes[~usable].sum(), swap, params)),
    )


def _templates(texts: list[str | None], swap: Swap) -> list[str]:
    """A listed name gives way only in a text with no placeholder, and only as a whole word."""
    names = sorted((name for names in swap.names.values() for name in names), key=len, reverse=True)
    listed_name = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, names))})(?!\w)")
    mark = re.compile(re.escape(swap.placeholder)) if swap.placeholder else re.compile(_MARK, re.IGNORECASE)
    return [(mark if mark.search(one or "") else listed_name).sub(_SLOT, one or "") for one in texts]


def _own_groups(table: Table, swap: Swap, params: Params) -> list[str]:
    """The table's column for the attribute, which the names' groups replace, unless it is about another."""
    found = [name for name in table.schema if fold(name) == fold(swap.attribute)]
    for name in found:
        values = collect(table.frame.select(value=text(table, name)).drop_nulls().unique(), table)["value"]
        own = set(map(fold, values.to_pylist()))
        if own and own.isdisjoint(map(fold, swap.names)) and not setting_for(name, params.coding):
            raise InputError(
                f"swap: column {name!r} of {table.name} holds other groups than {listed(swap.names)}. Say "
                "what the names stand for with `swap.attribute`, such as `name_group`."
            )
    return found


def _warnings(left_out: int, swap: Swap, params: Params) -> list[str]:
    warnings = []
    if left_out:
        some = shared_count(left_out, "row", params.hide_counts_under)
        warnings.append(f"swap left out {some}, where {swap.column} has no place for a name.")
    if few := [group for group, names in swap.names.items() if len(names) < _FEW_NAMES]:
        warnings.append(
            f"swap has under {_FEW_NAMES} names for {listed(few)}, so a quirk of a name is hard to tell from "
            "a difference between groups. Give ten or more."
        )
    return warnings


def without_texts(table: Table, threshold: float | None, model: Model, params: Params) -> Table:
    """The scored rows with their texts removed, so that nothing later can show one; and the model's noise."""
    if not params.swap:
        return table
    emptied = nw.lit(None, nw.String).alias(stored(table.column(params.swap.column, "swap")))
    noise = _noise(table, model, params, threshold)
    return replace(table, frame=table.frame.with_columns(emptied), notes=(*table.notes, noise))


def _noise(table: Table, model: Model, params: Params, threshold: float | None) -> str:
    columns = feature_columns(table, model.inputs, as_stored=not model.plain)
    inputs = inside_filter(table, params).select(ROW, **{column.key: column.values for column in columns})
    rows = frame_of(collect(random_rows(inputs, _ASKED_TWICE, params.seed), table), columns)
    once, again = model.score(rows), model.score(rows)
    asked = f"Asked twice about {len(rows):,} of the rows, the model"
    if not (changed := ~np.isclose(once, again)).any():
        return f"{asked} gave the same answers."
    if threshold is not None:
        changed = (once >= threshold) != (again >= threshold)
    return (
        f"{asked} gave different answers, and changed {percent(changed.mean())} of its decisions. Such noise "
        "falls on every name alike, and only an imbalance beyond it counts."
    )
