"""Differences between two groups: raw, and at equal values of any columns.

The second is cross-fitted partialling-out (Robinson 1988; Chernozhukov and others 2018). It predicts both the
outcome and the group from the columns, on rows that the prediction has not seen, and relates the residuals.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.clean import Known
from audit_lib.data.counts import NOT_RECORDED, Counts
from audit_lib.data.numbers import numbers_in, with_numbers
from audit_lib.data.sample import Rows, by_weight, draw_rows, one_row_each
from audit_lib.data.table import Table
from audit_lib.explain.learners import cross_predicted, is_category, small_sample_learner
from audit_lib.explain.sample import FEWEST_ROWS, Pair, Sample, largest_first
from audit_lib.measure.adjusted import Adjuster, Measure
from audit_lib.measure.decisions import answers_by_level
from audit_lib.measure.groups import FEWEST_TESTED, latest_periods
from audit_lib.measure.intervals import TWO_SIDED_95, newcombe, share, two_rates_p, two_sided
from audit_lib.measure.stratified import Adjusted
from audit_lib.params.decisions import CheckParams
from audit_lib.params.schema import Params
from audit_lib.text import fold

# Someone has no counterpart where people like them are this much rarer in the other group than in theirs.
_RARER = 20
# For the gap at equal controls, each of two groups gives up to `sample_rows` out of a draw of this many.
_DRAWN = 200_000
# On fewer rows, trees learn too little of the controls, and what they miss is blamed on the group.
_FEWEST_FOR_TREES = 1000


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error. Its interval lies between minus `bound` and `bound`."""

    value: float
    error: float
    bound: float = np.inf

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference between independent estimates."""
        return Estimate(self.value - other.value, np.hypot(self.error, other.error))

    def times(self, sign: float) -> "Estimate":
        return Estimate(sign * self.value, self.error, self.bound)

    @property
    def low(self) -> float:
        return max(self.value - TWO_SIDED_95 * self.error, -self.bound)

    @property
    def high(self) -> float:
        return min(self.value + TWO_SIDED_95 * self.error, self.bound)

    @property
    def p_value(self) -> float:
        return two_sided(self.value / self.error) if self.error > 1e-12 else 1.0

    def columns(self, name: str, prefix: str = "") -> dict[str, Any]:
        """The value under `name`, with the ends of its 95% confidence interval."""
        return {name: self.value, f"{prefix}low": self.low, f"{prefix}high": self.high}


def mean_of(values: np.ndarray) -> Estimate:
    return Estimate(values.mean(), np.sqrt(values.var() / max(len(values) - 1, 1)))


def rate_gap(own: np.ndarray, other: np.ndarray) -> dict[str, Any]:
    """The `gap` between two shares of True, with Newcombe's interval and the p-value, as columns."""
    k1, n1, k2, n2 = map(float, (own.sum(), len(own), other.sum(), len(other)))
    gap, low, high = map(float, (share(k1, n1) - share(k2, n2), *newcombe(k1, n1, k2, n2)))
    return {"gap": gap, "low": low, "high": high, "p_value": two_rates_p(k1, n1, k2, n2) if n1 * n2 else 1.0}


def slope(group: np.ndarray, outcome: np.ndarray, bound: float = np.inf) -> tuple[float, np.ndarray]:
    """The slope of the outcome's residuals on the group's, and each row's influence on it."""
    value = float(np.clip(group @ outcome / (group @ group), -bound, bound))
    return value, group * (outcome - value * group) / (group @ group)


@dataclass(frozen=True, kw_only=True)
class Difference(Estimate):
    """Members' rate minus the others'. `influence` is each row's, so that two differences can be paired.

    `expected` is what the columns predict for each row that was compared.
    """

    reference_rate: float
    influence: np.ndarray
    expected: np.ndarray

    @property
    def rate(self) -> float:
        return float(np.clip(self.reference_rate + self.value, 0, 1))


class CrossFit:
    """Compares members with the others at equal values of the columns `held`.

    `comparable` marks the rows of a kind that both groups have, and `overlap` is the smaller of the two
    groups' shares of those.
    """

    def __init__(
        self, held: pd.DataFrame, member: np.ndarray, *, min_count: int, seed: int, learner: Any = None
    ) -> None:
        self.held, self.member, self._fewest = held, member, max(min_count, FEWEST_ROWS)
        self._predicted = partial(cross_predicted, seed=seed, learner=learner)
        self.propensity = self._predicted(held, member)
        own, other = self.propensity / member.mean(), (1 - self.propensity) / (1 - member.mean())
        self.comparable = (own < _RARER * other) & (other < _RARER * own)
        self.overlap = float(min(self.comparable[side].mean() for side in (member, ~member)))

    def has_enough(self, rows: np.ndarray) -> bool:
        return bool(min((rows & self.member).sum(), (rows & ~self.member).sum()) >= self._fewest)

    def difference(self, outcome: np.ndarray, *, binary: bool = True) -> Difference | None:
        """Among the comparable rows whose outcome is known, or None if too few are."""
        known = outcome != NOT_RECORDED if binary else np.isfinite(outcome)
        if not self.has_enough(rows := known & self.comparable):
            return None
        expected, influence = np.full(len(outcome), np.nan), np.zeros(len(outcome))
        expected[known] = self._predicted(self.held[known], outcome[known])
        group, residuals = (self.member - self.propensity)[rows], (outcome - expected)[rows]
        bound = 1 if binary else np.inf
        value, influence[rows] = slope(group - group.mean(), residuals - residuals.mean(), bound)
        reference = float(outcome[rows].mean() - value * self.member[rows].mean())
        return Difference(
            value,
            float(np.linalg.norm(influence)),
            bound,
            reference_rate=min(max(reference, 0), 1) if binary else reference,
            influence=influence,
            expected=expected[rows],
        )


def at_equal_attributes(
    sample: Sample, pair: Pair, rows: Rows, held: pd.DataFrame, learner: Any = None
) -> tuple[CrossFit, bool]:
    """The pair's rows at equal `held` and equal other attributes, so that one is not blamed for another.

    Where the other attributes would leave nobody to compare, they are left out, and the flag is false.
    """
    params, member = sample.params, pair.sides(rows)[0]
    fit = partial(CrossFit, member=member, min_count=params.min_count, seed=params.seed, learner=learner)
    others = rows.counts.groups[[name for name in params.groups if name != pair.attribute]]
    full = fit(pd.concat([held, others], axis=1, ignore_index=True))
    return (full, True) if others.empty or full.has_enough(full.comparable) else (fit(held), False)


def at_equal_controls(table: Table, params: CheckParams, known: Known, threshold: float | None) -> Adjuster:
    """The gaps at equal values of the params' `controls`, with one row a person. `known` names the groups."""
    settings = params if isinstance(params, Params) else Params()
    seed, size = settings.seed, max(_DRAWN, settings.sample_rows)
    drawn = draw_rows(table, params, known, size=size, seed=seed, fields=params.controls, threshold=threshold)
    drawn = _in_order(drawn, params)

    def adjuster(rows: Rows) -> Adjuster:
        return controls_of(by_weight(one_row_each(rows, seed), size, seed), params)

    if drawn.has("cluster") and (latest := latest_periods(drawn.counts)):
        return adjuster(drawn)._replace(latest=adjuster(drawn.take(np.flatnonzero(latest[1]))))
    return adjuster(drawn)


def controls_of(people: Rows, params: CheckParams) -> Adjuster:
    """The gaps among these people at equal values of their `fields`."""
    settings = params if isinstance(params, Params) else Params()
    seed = settings.seed
    given, place = _given(people, params), np.random.default_rng(seed).permutation(len(people))
    fields = control_values(people, params)
    unusable = {name: unusable_controls(fields, people.group(name), name) for name in params.groups}

    def learner_for(held: pd.DataFrame) -> Any:
        return small_sample_learner() if len(held) < _FEWEST_FOR_TREES else None

    def estimate(rows: np.ndarray, member: np.ndarray, also: np.ndarray | None) -> dict[Measure, Adjusted]:
        kept = pd.Series(place[rows]).groupby(member).rank().to_numpy() <= settings.sample_rows
        rows, member = rows[kept], member[kept]
        held = fields.iloc[rows].reset_index(drop=True)
        for name in filter(unusable.get, params.groups):
            if set((group := people.group(name)[rows])[member]).isdisjoint(group[~member]):
                held = held.drop(columns=list(unusable[name]), errors="ignore")
        if also is not None:
            held = pd.concat([held, pd.Series(also[rows].astype(str))], axis="columns")
        fit = CrossFit(held, member, min_count=FEWEST_TESTED, seed=seed, learner=learner_for(held))
        return {one: _adjusted(fit, values[rows], one.scale == "share") for one, values in given.items()}

    @cache
    def residuals() -> Counts:
        held = fields.drop(columns=[name for names in unusable.values() for name in names])
        got = np.sum(list(given.values()), axis=0)
        facts = people.counts.facts.filter(regex=r"^(n|period|by\d+)$")
        facts = facts.assign(amount=got + got.mean() - cross_predicted(held, got, seed, learner_for(held)))
        return with_numbers(replace(people.counts, facts=facts, chances={}), params)

    return Adjuster(people.counts, estimate, unusable, residuals)


def control_values(rows: Rows, params: CheckParams) -> pd.DataFrame:
    """The rows' `fields`. A column that also divides the audit is a category, even if it is a code."""
    dividing = set(map(fold, [*params.by, *params.strata]))
    return rows.fields.astype({name: "string" for name in rows.fields if fold(name) in dividing})


def unusable_controls(controls: pd.DataFrame, group: np.ndarray, attribute: str) -> dict[str, str]:
    """Those that leave nobody to compare in the two largest groups, each with what to tell the user."""
    largest = largest_first(groups := pd.Series(group)).index[:2]
    controls, reasons = controls[groups.isin(largest)], {}
    for name, values in controls.items() if len(largest) == 2 else ():
        repeats = 2 * values.nunique() <= len(values)
        if fold(str(name)) == fold(attribute):
            reasons[str(name)] = ""
        elif is_category(values) and not repeats:
            reasons[str(name)] = (
                f"{name} was not held equal. It has {values.nunique():,} levels for {len(values):,} people, "
                "so most have nobody to be compared with. Merge its levels, or take it out of `controls`."
            )
        elif repeats and (groups[controls.index].groupby(values, dropna=False).nunique() == 1).all():
            reasons[str(name)] = (
                f"{name} was not held equal. Each of its values occurs in only one group, so it is "
                f"{attribute} under another name and would explain away any gap. Take it out of `controls`."
            )
    return reasons


def _in_order(rows: Rows, params: CheckParams) -> Rows:
    """Sorted by what they hold, so that no fold depends on the file's order, the coding or a group's name."""
    given = next(iter(_given(rows, params).values()))
    sizes = [group.map(group.value_counts()).to_numpy(dtype=int) for _, group in rows.counts.groups.items()]
    fields = [pd.factorize(column, sort=True)[0] for _, column in rows.fields.items()]
    others = [rows.fact(name) for name in ("cluster", "w", "level") if rows.has(name)]
    return rows.take(np.lexsort([*others, *sizes, params.measured.sign * given, *fields]))


def _given(rows: Rows, params: CheckParams) -> dict[Measure, np.ndarray]:
    """What each person got: a decision where there is one, by level, or else the amount or the exposure."""
    if rows.has("level"):
        by_level = answers_by_level({"level": rows.fact("level")}, "label", "decision", rows.counts, params)
        return {
            Measure("label", level, "selection_rate", "share"): reached.astype(int)
            for level, reached, _ in by_level
            if reached is not None
        }
    if rows.has("decision") and (params.judges_screen or "exposure" not in params.metrics):
        return {Measure("label", None, "selection_rate", "share"): rows.fact("decision").astype(int)}
    if rows.has("amount"):
        return {Measure("label", None, "mean", "amount"): rows.fact("amount")}
    exposure = pd.Series(numbers_in(rows.counts)["exposure"])
    if rows.has("list_id"):
        # Everyone in a short list has more exposure, which is no doing of the ranking.
        exposure += exposure.mean() - exposure.groupby(rows.fact("list_id")).transform("mean")
    return {Measure("label", None, "exposure", params.scale("exposure")): exposure.to_numpy()}


def _adjusted(fit: CrossFit, given: np.ndarray, binary: bool) -> Adjusted:
    """With too few counterparts nobody is compared, and only the raw gap is given."""
    own, other, overlap = given[fit.member], given[~fit.member], round(fit.overlap, 2)
    raw = (mean_of(own) - mean_of(other)).columns("raw", "raw_") | {"raw_rows": len(given)}
    if binary:
        raw["raw_low"], raw["raw_high"] = map(float, newcombe(own.sum(), len(own), other.sum(), len(other)))
    if not (found := fit.difference(given, binary=binary)):
        nobody = np.zeros(2)
        return Adjusted(nobody, nobody, nobody, overlap, None if binary else np.zeros((3, 2)), raw)
    member = fit.member[fit.comparable]
    residuals = (given - found.value * (fit.member - fit.propensity))[fit.comparable] - found.expected
    moments = [[(residuals[side] ** power).mean() for side in (member, ~member)] for power in (2, 3, 4)]
    return Adjusted(
        found.reference_rate + np.array([found.value, 0]),
        np.array([(found.influence[side] ** 2).sum() for side in (fit.member, ~fit.member)]),
        np.array([member.sum(), (~member).sum()]),
        overlap,
        None if binary else np.array(moments),
        raw,
    )
