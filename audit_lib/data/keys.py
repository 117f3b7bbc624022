"""What the engine groups by, under names that cannot clash with a user's, and the faults that it finds."""

import math
import shlex
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, TypeVar

import narwhals as nw
import pyarrow as pa

from audit_lib.data.filters import ORDERINGS, day_of, meets
from audit_lib.data.labels import codes_beyond
from audit_lib.data.table import Table
from audit_lib.data.values import DASHES, is_between, number, unreadable, with_parsed
from audit_lib.errors import InputError, quoted
from audit_lib.metrics import AMOUNT_METRICS
from audit_lib.params.decisions import CheckParams
from audit_lib.params.swap import NAME_USED
from audit_lib.params.types import Condition, parse_conditions
from audit_lib.text import as_text, fold

ROLES = ("decision", "label", "outcome", "cluster", "list_id", "twins")
MOST_PEOPLE, LARGEST_AMOUNT = 2**50, 1e30
Setting = TypeVar("Setting")
_ENDLESS = f"infinite value, or one beyond {LARGEST_AMOUNT:.0e}"
_TOO_LARGE = f"has a value beyond {LARGEST_AMOUNT:.0e}. Correct it, or leave it empty."
# For each key that flags a fault: the parameter, and what is wrong with its column.
_FAULTS = {
    "bad_count": (
        "count",
        "has a missing, negative or fractional value. It must hold whole numbers of people; give a "
        "sampling weight as `weight`.",
    ),
    "huge_count": ("count", f"has a value over {MOST_PEOPLE:.0e}, too many to be people. Check the column."),
    "bad_weight": (
        "weight",
        f"has a missing, negative or {_ENDLESS}. Correct it, or leave those rows out with `filter`.",
    ),
    "bad_rank": ("rank", "has a value under 1. First place is 1: if the ranks start at 0, add 1 to each."),
    "bad_amount": ("amount", _TOO_LARGE),
    "bad_actual": ("actual", _TOO_LARGE),
}
# Of each parameter: the bound that an ordinary number is above, and the flags that it then leaves unset.
_ORDINARY = {
    "weight": (0.0, ("bad_weight", "weightless")),
    "amount": (-LARGEST_AMOUNT, ("bad_amount",)),
    "actual": (-LARGEST_AMOUNT, ("bad_actual",)),
}


def setting_for(attribute: str, by_attribute: dict[str, Setting]) -> Setting | None:
    """An attribute's entry in `bands`, `coding` or `reference`, in any letter case."""
    return next((value for name, value in by_attribute.items() if fold(name) == fold(attribute)), None)


def filter_conditions(params: CheckParams) -> list[Condition]:
    return [condition for text in params.filter for condition in parse_conditions(text)]


def numeric_columns(params: CheckParams) -> list[tuple[str, str]]:
    """(parameter, column) for each column that must hold numbers."""
    named = [("score", params.score), ("count", params.count), *(("bands", name) for name in params.bands)]
    named += [
        (key, getattr(params, key)) for key in ("amount", "actual", "rank", "weight", "variable_pay", "hours")
    ]
    named += [
        ("probabilities", name) for by_group in params.probabilities.values() for name in by_group.values()
    ]
    among = [
        one for own in params.own_metrics.values() for text in own.among for one in parse_conditions(text)
    ]
    ordered = [one for one in (*filter_conditions(params), *among) if one.test in ORDERINGS]
    named += [("filter", one.column) for one in ordered if not one.of_dates]
    return [(parameter, column) for parameter, column in named if column]


def with_parsed_numbers(table: Table, params: CheckParams) -> Table:
    return with_parsed(table, (column for _, column in numeric_columns(params)))


def key_columns(table: Table, params: CheckParams) -> dict[str, nw.Expr]:
    """Raw values of each role, band numbers, the filter that a row fails, and any faults in its numbers."""
    keys = _group_keys(table, params)
    if params.twins:
        table.column(
            params.twins, "twins"
        )  # An error must name this key, and not `cluster`, which copies it.
        # Matched records are compared one by one, so those with different numbers must not share a cell.
        if name := params.amount or params.rank:
            keys["apart"] = number(table, table.column(name, "amount" if params.amount else "rank"))
    if params.swapped:
        keys["name"] = table.col(table.column(NAME_USED, "swap"))
    for role in ROLES:
        if name := getattr(params, role):
            keys[role] = table.col(table.column(name, role))
    for index, name in enumerate(params.stages):
        keys[f"stage{index}"] = table.col(table.column(name, "stages"))
    if params.time:
        keys["day"] = day_of(table, table.column(params.time, "time"))
    if params.filter:
        keys["filtered"] = failed_filter(table, params)
    return keys | _fault_keys(table, params)


def _group_keys(table: Table, params: CheckParams) -> dict[str, nw.Expr]:
    """Each attribute, stratum and segment: its values, its band's number, or its groups' probabilities."""
    keys = {}
    for parameter in ("groups", "strata", "by"):
        for index, name in enumerate(getattr(params, parameter)):
            if parameter == "groups" and (chances := setting_for(name, params.probabilities)):
                for at, column in enumerate(chances.values()):
                    keys[f"chance{index}_{at}"] = number(table, table.column(column, "probabilities"))
            elif edges := setting_for(name, params.bands):
                value = number(_for_bands(table, params), table.column(name, parameter))
                keys[f"{parameter}{index}"] = reduce(add, ((value >= edge).cast(nw.Int32) for edge in edges))
            else:
                keys[f"{parameter}{index}"] = table.col(table.column(name, parameter))
    return keys


def _fault_keys(table: Table, params: CheckParams) -> dict[str, nw.Expr]:
    """What `refuse_bad_numbers` looks for, and whether a row has no weight or no rank."""
    keys = {}
    for index, (parameter, name) in enumerate(numeric_columns(params)):
        column, read = (
            table.column(name, parameter),
            _for_bands(table, params) if parameter == "bands" else table,
        )
        if not table.schema[column].is_numeric():
            keys[f"unreadable{index}"] = unreadable(read, column, amounts=parameter in ("amount", "actual"))
        if parameter == "bands" and (codes := codes_beyond(params.bands[name][-1], params)):
            keys[f"code{index}"] = nw.when(number(read, column).is_in(codes)).then(number(read, column))
    if params.count:
        people = people_of(table, params)
        keys["bad_count"] = ((people < 0) | (people != people.floor())).fill_null(True)
        keys["huge_count"] = (people > MOST_PEOPLE).fill_null(False)
    if params.weight:
        weight = number(table, table.column(params.weight, "weight"))
        keys["bad_weight"] = (~weight.is_between(0, LARGEST_AMOUNT)).fill_null(True)
        keys["weightless"] = weight == 0
    if params.rank:
        rank = number(table, table.column(params.rank, "rank"))
        keys |= {"bad_rank": (rank < 1).fill_null(False), "unranked": rank.is_null()}
    for key in ("amount", "actual"):
        if name := getattr(params, key):
            size = finite_number(table, table.column(name, key)).abs()
            keys[f"bad_{key}"] = (size > LARGEST_AMOUNT).fill_null(False)
    return keys


def finite_number(table: Table, column: str) -> nw.Expr:
    """An infinite amount is no amount, so it is missing as a NaN is."""
    value = number(table, column)
    return nw.when(value.abs() < math.inf).then(value)


def people_of(table: Table, params: CheckParams) -> nw.Expr:
    """How many people each row stands for."""
    return (
        number(table, table.column(params.count, "count"))
        if params.count
        else nw.lit(1 if table.in_database else 1.0)
    )


def failed_filter(table: Table, params: CheckParams) -> nw.Expr:
    """The number, from 1, of the first filter condition that a row fails; 0 for a row that is kept."""
    failed = nw.lit(0)
    for index, condition in reversed(list(enumerate(filter_conditions(params), 1))):
        kept = meets(table, condition, "filter", day_first=params.day_first)
        failed = nw.when(~kept).then(nw.lit(index)).otherwise(failed)
    return failed


def inside_filter(table: Table, params: CheckParams) -> nw.LazyFrame:
    """The rows that meet every condition of `filter`."""
    return table.frame.filter(failed_filter(table, params) == 0) if params.filter else table.frame


def _for_bands(table: Table, params: CheckParams) -> Table:
    """A value listed under `non_answers`, such as an age of 999, is in no band."""
    if not params.non_answers:
        return table
    return replace(table, missing=(*table.missing, *params.non_answers), parsed={})


@dataclass(frozen=True)
class Flags:
    """The yes-or-no keys, packed into one, because every key slows a GROUP BY.

    `usual` is the value that each flag has in every row whose numbers are `ordinary`, as nearly all are.
    """

    usual: dict[str, bool]
    ordinary: list[nw.Expr]

    def packed(self, keys: dict[str, nw.Expr]) -> dict[str, nw.Expr]:
        """The keys, with one in place of the flags. It has a bit for each that is not as usual."""
        if not self.usual:
            return keys
        bits = [
            (keys[name] != usual).fill_null(False).cast(nw.Int32) * 2**at
            for at, (name, usual) in enumerate(self.usual.items())
        ]
        flags = nw.when(*self.ordinary).then(nw.lit(0, nw.Int32)).otherwise(sum(bits[1:], bits[0]))
        return {name: key for name, key in keys.items() if name not in self.usual} | {"flags": flags}

    def unpacked(self, cells: pa.Table) -> pa.Table:
        """The cells, with a column for each flag again."""
        for at, (name, usual) in enumerate(self.usual.items()):
            cells = cells.append_column(name, pa.array((cells["flags"].to_numpy() >> at & 1) != usual))
        return cells


def flags_of(table: Table, params: CheckParams, numbers: list[str]) -> Flags:
    """`numbers` are the metrics that have a `has` key, in order."""
    given = {key: table.column(name, key) for key in _ORDINARY if (name := getattr(params, key))}
    usual = {flag: False for key in given for flag in _ORDINARY[key][1]}
    usual |= {"decided": True} if "amount" in given else {}
    for at, name in enumerate(numbers):
        if name in AMOUNT_METRICS and set(AMOUNT_METRICS[name].numerator) <= set(given):
            usual[f"has{at}"] = True
    return Flags(
        usual, [is_between(table, column, _ORDINARY[key][0], LARGEST_AMOUNT) for key, column in given.items()]
    )


def not_numbers(parameter: str, table: Table, column: str, values: list[str]) -> InputError:
    """The error for values that could not be read as numbers, with the ways out that fit them."""
    way_out = "Correct those, list them under `missing`, or state the decimal mark with `decimal`."
    if fold(column) in map(fold, table.labelled):
        way_out = (
            "Those are value labels. Where their codes are real values, call the column a "
            "`number` in `types`. List under `missing` only those that mean no answer."
        )
    elif dashes := [value for value in values if value in DASHES]:
        way_out = (
            f"If the dash means zero, as it does in accounts, set `types: {{{column}: accounting}}` "
            f"(--types {shlex.quote(f'{column}=accounting')}). If it means that the value is missing, set "
            f'`missing: ["{dashes[0]}"]` (--missing={dashes[0]}).'
        )
    return InputError(
        f"{parameter}: column {column!r} of {table.name} must hold numbers, but holds "
        f"{quoted(sorted(values), 5)}. {way_out}"
    )


def refuse_bad_numbers(keys: pa.Table, table: Table, params: CheckParams) -> None:
    """Refuse the faults that `_fault_keys` found inside the filter, or in the filter's own columns."""
    inside = keys.filter(keys["filtered"].to_numpy() == 0) if params.filter else keys

    def found(cells: pa.Table, key: str) -> list[Any]:
        return cells[key].drop_null().unique().to_pylist() if key in cells.column_names else []

    for index, (parameter, column) in enumerate(numeric_columns(params)):
        if words := found(keys if parameter == "filter" else inside, f"unreadable{index}"):
            raise not_numbers(parameter, table, column, words)
        if codes := found(inside, f"code{index}"):
            raise InputError(
                f"bands: column {column!r} of {table.name} holds {quoted(map(as_text, codes))}, "
                "far above its last band's edge. If that is a code for “not disclosed”, list it under "
                "`non_answers`. If it is a real value, list it under `real_groups`."
            )
    if params.selected and any(found(inside, "bad_count")):
        raise InputError(
            f"selected: {params.selected!r} and {params.count!r} of {table.name} must hold whole numbers "
            f"of people in every row, with {params.selected!r} the smaller. Correct the rows that do "
            "not, or for a number such as 1,200 state the decimal mark with `decimal`."
        )
    for flag, (parameter, fault) in _FAULTS.items():
        if any(found(inside, flag)):
            raise InputError(f"{parameter}: column {getattr(params, parameter)!r} of {table.name} {fault}")
