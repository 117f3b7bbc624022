"""What explains a gap in pay, by a regression on the controls (Gelbach 2016).

A control's part is its coefficients times the difference in its means, so the parts add up to the raw gap, in
whatever order the controls come.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import WLS

from audit_lib.data.sample import Rows
from audit_lib.errors import NotTried
from audit_lib.explain.estimates import Estimate, control_values, unusable_controls
from audit_lib.explain.learners import is_category
from audit_lib.explain.sample import Pair, Sample, subset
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
