"""The yes-or-no keys about a row's weight and amounts, packed into one.

Every key slows a GROUP BY. Nearly all rows have ordinary numbers, so one test stands in for all the flags.
"""

from dataclasses import dataclass

import narwhals as nw
import pyarrow as pa

from audit_lib.count.keys import LARGEST_AMOUNT
from audit_lib.metrics import AMOUNT_METRICS
from audit_lib.params.schema import CheckParams
from audit_lib.read.table import Table
from audit_lib.read.values import is_between

_PACKED = "flags"
# Of each parameter: the bound that an ordinary number is above, and the flags that it then leaves unset.
_ORDINARY = {
    "weight": (0.0, ("bad_weight", "weightless")),
    "amount": (-LARGEST_AMOUNT, ("bad_amount",)),
    "actual": (-LARGEST_AMOUNT, ("bad_actual",)),
}


@dataclass(frozen=True)
class Flags:
    """`usual` is the value that each flag has in every row that is `ordinary`."""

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
        return {name: key for name, key in keys.items() if name not in self.usual} | {_PACKED: flags}

    def unpacked(self, cells: pa.Table) -> pa.Table:
        for at, (name, usual) in enumerate(self.usual.items()):
            cells = cells.append_column(name, pa.array((cells[_PACKED].to_numpy() >> at & 1) != usual))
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
