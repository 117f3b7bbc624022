"""What raises would bring a gap in pay within its limit.

A remedy says how raises are shared out, and its size is found by applying it and auditing again.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from audit_lib.data.open import open_table
from audit_lib.data.sample import Rows
from audit_lib.data.scan import count_rows, group_names_of
from audit_lib.errors import InputError, NotTried
from audit_lib.explain.decomposition import Encoder, pay_model
from audit_lib.explain.estimates import at_equal_controls, control_values
from audit_lib.explain.sample import Pair, Sample
from audit_lib.measure.audit import measure
from audit_lib.measure.harms import worse_first
from audit_lib.measure.means import limit_as_amount
from audit_lib.measure.sums import tuples

_COSTING = "What raises would cost"
# From the group's pay, the pay predicted for each in the other group, and a size from 0 up: the raises.
Remedy = Callable[[np.ndarray, np.ndarray, float], np.ndarray]
REMEDIES: dict[str, Remedy] = {
    "The same percentage for everyone": lambda pay, predicted, size: size * pay,
    "Those furthest under their predicted pay first": lambda pay, predicted, size: size * predicted - pay,
}
_MOST_AUDITS, _LARGEST_SIZE = 4, 100
# Each audit's estimate moves a little with the learner, so the aim is this much inside the limit.
_INSIDE = 0.97


def _failing_gaps(sample: Sample) -> list[Any]:
    """Each group's widest gap at equal controls that fails the audit, with that group first."""
    further = sample.audit.further_comparisons
    if further.empty:
        return []
    rows = further.query("basis == 'controls' and required and raw_scope == '' and standing == 'breach'")
    rows = worse_first(rows).sort_values("gap", ascending=False, kind="stable")
    return tuples(rows.drop_duplicates(["attribute", "group"]))


@dataclass(frozen=True)
class _Raises:
    """One group's raises. `effect` is how far one unit more for each of its `members` closes the gap."""

    sample: Sample
    rows: Rows
    pair: Pair
    members: np.ndarray
    predicted: np.ndarray
    effect: np.ndarray

    def raises(self, remedy: Remedy, closing: float) -> np.ndarray:
        """Those that close this much of the gap, by the regression."""

        def of_size(size: float) -> np.ndarray:
            return np.maximum(remedy(self.rows.fact("amount")[self.members], self.predicted, size), 0)

        try:
            return of_size(brentq(lambda size: self.effect @ of_size(size) - closing, 0, _LARGEST_SIZE))
        except ValueError:
            raise NotTried("No size of this remedy brings the gap to its limit.") from None

    def audited(self, raises: np.ndarray) -> Any:
        """The pair's adjusted comparison, once the raises are paid."""
        pay, params = self.rows.fact("amount").copy(), self.sample.params
        pay[self.members] += raises
        fields = control_values(self.rows, params)
        controls = {f"control{at}": fields[name] for at, name in enumerate(params.controls)}
        frame = pd.DataFrame({"side": self.rows.group(self.pair.attribute), "pay": pay, **controls})
        frame = frame[frame["side"].isin(self.pair[1:])]
        alone = type(params)(
            **params.model_dump(include={"seed", "sample_rows", "min_count"}),
            groups=["side"],
            reference={"side": self.pair.reference},
            real_groups=list(self.pair[1:]),
            amount="pay",
            controls=list(controls),
            types={name: "text" for name, values in controls.items() if values.dtype.kind != "f"},
            targets={name: limit for name, limit in params.targets.items() if name == "mean"},
        )
        counts = count_rows(table := open_table(frame, alone), alone)
        audit = measure(counts, alone, at_equal_controls(table, alone, group_names_of(counts), None))
        return tuples(audit.further_comparisons.query("basis == 'controls' and kind == 'gap'"))[0]


def costed_remedies(
    sample: Sample, read: Callable[[], Rows], remedies: Mapping[str, Remedy], encode: Encoder, regression: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each failing group and remedy, and every raise with the number of its row."""
    if not all(map(callable, remedies.values())):
        raise InputError("Each remedy must be a function of pay, predicted pay and a size.")
    records, lists = [], []
    for gap in _failing_gaps(sample):
        pair = Pair(gap.attribute, gap.group, gap.reference)
        with sample.attempt(f"{_COSTING} for {gap.group}"):
            trial = _raises_for(sample, rows := read(), pair, encode, regression)
            for name, remedy in remedies.items():
                with sample.attempt(f"{_COSTING} for {gap.group}: {name}"):
                    raises, after = _to_the_limit(trial, remedy, gap)
                    figures = {"people": int((raises > 0).sum()), "cost": raises.sum()}
                    figures |= {"share_of_pay": raises.sum() / rows.fact("amount")[trial.members].sum()}
                    figures |= {"gap_before": -gap.gap, "gap_after": after.difference}
                    figures |= {"after_low": after.difference_low, "after_high": after.difference_high}
                    figures |= {"limit": limit_as_amount(after), "standing": after.standing}
                    figures |= {"cost_to_close": trial.raises(remedy, gap.gap).sum()}
                    records.append(pair._asdict() | {"remedy": name} | figures)
                    each = {"row": rows.numbers[trial.members], "pay": rows.fact("amount")[trial.members]}
                    listed = {"attribute": pair.attribute, "group": pair.group, "remedy": name}
                    lists.append(pd.DataFrame(listed | each | {"raise": raises})[raises > 0])
    return pd.DataFrame(records), pd.concat(lists, ignore_index=True) if lists else pd.DataFrame()


def _raises_for(sample: Sample, rows: Rows, pair: Pair, encode: Encoder, regression: Any) -> _Raises:
    """Pay is predicted in logarithms, so nobody who was paid nothing gets a raise."""
    if rows.has("w") or rows.has("cluster") or len(rows) < sample.audit.rows:
        raise NotTried("That needs a whole payroll: one row a person, no `weight`, and at most 500,000 rows.")
    model = pay_model(sample, rows, [pair], encode, regression, in_logs=True)
    own, at = pair.sides(model.rows)[0], model.groups[pair.group]
    members = pair.sides(rows)[0] & (rows.fact("amount") > 0)
    predicted = np.exp(model.fit.fittedvalues[own] - model.fit.params[at])
    return _Raises(sample, rows, pair, members, predicted, model.fit.model.pinv_wexog[at][own])


def _to_the_limit(trial: _Raises, remedy: Remedy, gap: Any) -> tuple[np.ndarray, Any]:
    """Raises also narrow the spread, and with it a limit in standard deviations, so it may take a few."""
    closing = gap.gap - _INSIDE * limit_as_amount(gap)
    for _ in range(_MOST_AUDITS):
        after = trial.audited(raises := trial.raises(remedy, closing))
        if after.status != "fail" or after.difference > 0:
            break
        closing += -after.difference - _INSIDE * limit_as_amount(after)
    return raises, after
