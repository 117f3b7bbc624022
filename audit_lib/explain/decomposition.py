"""A regression of pay on the controls: what explains a gap (Gelbach 2016), and what raises would close it.

A control's part is its coefficients times the difference in its means, so the parts add up to the raw gap, in
whatever order the controls come. A remedy says how raises are shared out, and its size is found by applying
it and auditing again.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from statsmodels.regression.linear_model import WLS

from audit_lib.data.open import open_table
from audit_lib.data.sample import Rows
from audit_lib.data.scan import count_rows, group_names_of
from audit_lib.errors import InputError, NotTried
from audit_lib.explain.estimates import Estimate, at_equal_controls, control_values, unusable_controls
from audit_lib.explain.learners import is_category
from audit_lib.explain.sample import Pair, Sample, subset
from audit_lib.measure.audit import measure
from audit_lib.measure.harms import worse_first
from audit_lib.measure.means import limit_as_amount
from audit_lib.measure.sums import tuples
from audit_lib.measure.variance import robust_error
from audit_lib.text import fold, shared_count

UNEXPLAINED, CHECK = "unexplained", "What explains the gap"
# A control's values as the columns of a regression.
Encoder = Callable[[pd.Series], pd.DataFrame]
# The rows times the columns that one regression may have: about half a gigabyte.
_MOST_CELLS = 60_000_000
_MOSTLY_POSITIVE = 0.9


def as_columns(values: pd.Series) -> pd.DataFrame:
    """The encoder in notebook 04's cell `pay-model`."""
    return pd.get_dummies(values, drop_first=True) if is_category(values) else values.to_frame()


@dataclass(frozen=True)
class PayModel:
    """A fitted regression of the amount, or its logarithm, on `rows`.

    `columns` has the places in the design of each control's columns, and `groups` that of each group's.
    """

    rows: Rows
    fit: Any
    columns: dict[str, slice]
    groups: dict[str, int]

    def parts(self, pair: Pair) -> Iterator[tuple[str, Estimate]]:
        """Each with a robust error (HC3), which allows for the sampling of the controls' means too."""
        model, beta = self.fit.model, self.fit.params
        person = self.rows.fact("cluster") if self.rows.has("cluster") else None
        leverage = np.einsum("ij,ji->i", model.wexog, model.pinv_wexog)
        # Someone who is alone in a category is fitted exactly, and has no residual to scale up.
        residuals = self.fit.wresid / np.where(leverage < 1 - 1e-8, 1 - leverage, np.inf)
        own, other = (side * model.weights / (side @ model.weights) for side in pair.sides(self.rows))
        for name, at in self.columns.items():
            apart, effect = (own - other) @ model.exog[:, at], model.exog[:, at] @ beta[at]
            influence = own * (effect - own @ effect) - other * (effect - other @ effect)
            influence += apart @ model.pinv_wexog[at] * residuals
            yield name, Estimate(apart @ beta[at], robust_error(influence, person))
        group = self.groups[pair.group]
        yield UNEXPLAINED, Estimate(beta[group], robust_error(model.pinv_wexog[group] * residuals, person))


def pay_model(
    sample: Sample, rows: Rows, pairs: list[Pair], encode: Encoder, regression: Any, *, in_logs: bool
) -> PayModel:
    """Fit it on the groups of the `pairs`, which share a reference. Raises NotTried where it cannot be."""
    attribute, _, reference = pairs[0]
    rows = subset(rows, np.isin(rows.group(attribute), [reference, *(pair.group for pair in pairs)]))
    rows = _with_log_hours(sample, _positive(sample, rows)) if in_logs else rows
    group = rows.group(attribute)
    blocks = {name: _design(values, encode) for name, values in _usable(sample, rows, attribute).items()}
    members = np.column_stack([np.ones(len(rows)), *(group == pair.group for pair in pairs)])
    ends = np.cumsum([members.shape[1], *(block.shape[1] for block in blocks.values())])
    if ends[-1] >= len(rows):
        raise NotTried(
            "The controls have as many levels as there are people. Merge levels, or drop a control."
        )
    if ends[-1] * len(rows) > _MOST_CELLS:
        raise NotTried(f"The controls have {ends[-1]:,} levels, too many for this many rows. Merge levels.")
    amount, weights = rows.fact("amount"), rows.fact("w") if rows.has("w") else np.ones(len(rows))
    design = np.column_stack([members, *blocks.values()])
    fit = (regression or WLS)(np.log(amount) if in_logs else amount, design, weights, hasconst=True).fit()
    places = {pair.group: at for at, pair in enumerate(pairs, 1)}
    if any(fit.model.pinv_wexog[at] @ fit.model.wexog[:, at] < 1 - 1e-6 for at in places.values()):
        raise NotTried(
            f"The controls together tell each person’s {attribute}, so nobody has a counterpart in another "
            "group. Drop the one that stands for it."
        )
    return PayModel(rows, fit, dict(zip(blocks, map(slice, ends, ends[1:]), strict=False)), places)


def _positive(sample: Sample, rows: Rows) -> Rows:
    positive = rows.fact("amount") > 0
    if positive.mean() < _MOSTLY_POSITIVE:
        raise NotTried("Over a tenth of the amounts are zero or negative, and have no logarithm.")
    if not positive.all():
        some = shared_count((~positive).sum(), "row", max(sample.params.hide_counts_under, 5))
        sample.not_tried[f"{CHECK} in logarithms, for amounts of zero or less"] = (
            f"The amount is zero or negative in {some}, and has no logarithm, so the figures in logarithms "
            "leave those out. If they were not paid for the period, leave them out with `filter`."
        )
    return subset(rows, positive)


def _usable(sample: Sample, rows: Rows, attribute: str) -> dict[str, pd.Series]:
    """The controls that can explain a gap by this attribute. The reason for leaving one out is recorded."""
    controls = control_values(rows, sample.params)
    unusable = unusable_controls(controls, rows.group(attribute), attribute)
    for name in filter(unusable.get, unusable):
        sample.not_tried[f"The part of the gap by {attribute} that {name} explains"] = unusable[name]
    return {str(name): values for name, values in controls.items() if name not in unusable}


def _design(values: pd.Series, encode: Encoder) -> np.ndarray:
    """A missing value is a level of its own. Columns are scaled, which changes no part."""
    missing = values.isna()
    filled = values.fillna("(missing)" if is_category(values) else np.nan_to_num(values.mean()))
    columns = encode(filled).to_numpy(dtype=float)
    if missing.any() and not is_category(values):
        columns = np.column_stack([columns, missing])
    return (columns - columns.mean(axis=0)) / np.maximum(np.ptp(columns, axis=0), 1e-300)


def decomposition(sample: Sample, rows: Rows, encode: Encoder, regression: Any) -> list[dict[str, Any]]:
    """A record for each large group, scale and factor."""
    records = []
    for attribute in sample.recorded:
        pairs = sample.pairs_of(attribute, rows)
        pairs = [pair for pair in pairs if min(map(np.sum, pair.sides(rows))) >= sample.params.fewest_shared]
        if not pairs:
            fewest = max(sample.params.min_count, sample.params.fewest_shared)
            sample.not_tried[f"{CHECK} by {attribute}"] = (
                f"That needs two groups of at least {fewest} people."
            )
        for scale in ("amount", "log") if pairs else ():
            with sample.attempt(f"{CHECK} by {attribute}" + (", in logarithms" if scale == "log" else "")):
                model = pay_model(sample, rows, pairs, encode, regression, in_logs=scale == "log")
                records += [
                    pair._asdict() | {"scale": scale, "factor": factor} | part.columns("part")
                    for pair in pairs
                    for factor, part in model.parts(pair)
                ]
    return records


def _with_log_hours(sample: Sample, rows: Rows) -> Rows:
    """Pay is in proportion to hours, so its logarithm is linear in theirs."""
    hours = [name for name in rows.fields if fold(name) == fold(sample.params.hours or "")]
    logs = {name: np.log(pd.Series(rows.fact("hours")).where(lambda one: one > 0)) for name in hours}
    return replace(rows, fields=rows.fields.assign(**logs))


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
