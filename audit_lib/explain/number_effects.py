"""What a candidate changes where each person gets an amount, or a place in a list, and not a decision."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.counts import NOT_RECORDED
from audit_lib.data.numbers import LONG_LIST, TOP_SHARES, numbers_in, with_numbers
from audit_lib.data.sample import Rows
from audit_lib.explain.effects import NOT_SHOWN, Effect, Effects, Reaudit, earlier_cost, reaudit
from audit_lib.explain.estimates import CrossFit, control_values, slope, unusable_controls
from audit_lib.explain.sample import FEWEST_ROWS, subset
from audit_lib.explain.search import Candidate, Search
from audit_lib.measure.groups import group_of
from audit_lib.measure.intervals import ONE_SIDED_95
from audit_lib.measure.variance import robust_error
from audit_lib.metrics import AMOUNT_METRICS
from audit_lib.params.schema import Params

# A change smaller than this share of a figure is rounding.
_ROUNDING = 1e-9
# A figure, and each row's influence on it.
Influenced = tuple[float, np.ndarray]


def effects_of(search: Search, scores: np.ndarray, *, confirming: bool) -> Effects:
    kind = Effects if search.params.measured.binary else NumberEffects
    return kind(search, scores, confirming=confirming)


def level_of(search: Search, scores: np.ndarray) -> tuple[float, float]:
    """The shift that gives these scores today's mean amount, and the floor under them."""
    if not search.held.has("amount"):
        return 0.0, -np.inf
    today = search.held.fact("amount")
    shift, floor = 0.0, 0.0 if today.min() >= 0 else -np.inf
    for _ in range(30):
        shift += today.mean() - np.maximum(scores + shift, floor).mean()
    return float(shift), floor


def given_by(search: Search, scores: np.ndarray) -> Rows:
    """The held rows with the amounts or places that these scores give. Each list shows as many as today."""
    held = search.held
    if held.has("amount"):
        shift, floor = level_of(search, scores)
        return replace(held, counts=held.counts.with_facts(amount=np.maximum(scores + shift, floor)))
    lists = held.fact("list_id")
    shown = pd.Series(np.isfinite(held.fact("rank"))).groupby(lists).transform("sum")
    rank = pd.Series(scores).groupby(lists).rank(method="min", ascending=False)
    reached = sum(rank <= (shown * share).round(9) for share in TOP_SHARES)
    depth = np.where(shown >= LONG_LIST, reached, NOT_RECORDED)
    return replace(held, counts=held.counts.with_facts(rank=rank.where(rank <= shown, np.inf), depth=depth))


def reaudit_numbers(rows: Rows, params: Params) -> Reaudit:
    """The audit of these amounts or places, with the gaps within lists and at equal controls."""
    return reaudit(replace(rows, counts=with_numbers(rows.counts, params)), params, adjusted=True)


def nears_residual_limit(search: Search, candidate: Candidate) -> bool:
    """Whether a gap in amounts at equal controls is significant, and over half of its limit.

    That limit is in standard deviations of the residuals. Where those are mostly the learner's own error,
    they vary from fit to fit and shrink with more rows, so this uses all the sampled rows and a margin.
    """
    params, rows = search.params, search.sample.rows
    limit = next((one.size for one in params.amount_limits("mean") if one.unit == "sd"), None)
    if not (rows.has("amount") and params.controls and candidate.scorer and limit):
        return False
    params = params.model_copy(update={"targets": params.targets | {"mean": limit / 2}})
    shift, floor = level_of(search, candidate.scores)
    counts = rows.counts.with_facts(amount=np.maximum(candidate.scorer(rows.stored) + shift, floor))
    gaps = reaudit_numbers(replace(rows, counts=counts), params).failing
    return any(one.attribute == search.focus.attribute and one.kind.startswith("controls") for one in gaps)


def held_equal(search: Search, rows: Rows) -> pd.DataFrame:
    """The controls that the audit holds equal for the focus's attribute."""
    controls, attribute = control_values(rows, search.params)[search.params.controls], search.focus.attribute
    return controls.drop(
        columns=list(unusable_controls(controls, group_of(rows.counts, attribute), attribute))
    )


def centred(values: np.ndarray, rows: Rows) -> np.ndarray:
    """Each value less the mean of its list, or of all the rows."""
    lists = rows.fact("list_id") if rows.has("rank") else np.zeros(len(rows))
    return values - pd.Series(values).groupby(lists).transform("mean").to_numpy()


class NumberEffects(Effects):
    """Gaps are in the amount's unit, or in exposure. Performance is minus the relative error."""

    def __init__(self, search: Search, scores: np.ndarray, *, confirming: bool) -> None:
        super().__init__(search, scores, confirming=confirming)
        self._fewest = max(self._fewest, FEWEST_ROWS)
        self._both = (self.rows, subset(given_by(search, scores), search.choosing != confirming))
        self._lead = self.params.measured.mean

    def _effect(self, before: Influenced, after: Influenced) -> Effect:
        """People in one list compete, so their influences are added up before they are squared."""
        lists = self.rows.fact("list_id") if self.rows.has("rank") else None
        error, after_error = (robust_error(one, lists) for one in (after[1] - before[1], after[1]))
        return Effect(before[0], after[0], error + _ROUNDING * abs(before[0]), after_error)

    def mean(self, among: np.ndarray) -> Effect | None:
        if among.sum() < self._fewest:
            return None
        both = (numbers_in(rows.counts)[self._lead] for rows in self._both)
        means = ((one[among].mean(), among * (one - one[among].mean()) / among.sum()) for one in both)
        return replace(self._effect(*means), fewest=int(among.sum()))

    def _favourable(self, among: np.ndarray) -> Effect | None:
        mean, sign = self.mean(among), self.params.measured.sign
        return mean and replace(mean, before=sign * mean.before, after=sign * mean.after)

    def _gap(self, metric: str, *, adjusted: bool = False) -> Effect | None:
        among = (self._own | self._other) & np.isfinite(numbers_in(self.rows.counts)[metric])
        rows, member = subset(self.rows, among), self._own[among]
        if (fewest := min(member.sum(), (~member).sum())) < self._fewest:
            return None
        fit, figures = None, []
        if adjusted:
            held = held_equal(self.search, rows)
            fit = CrossFit(held, member, min_count=self._fewest, seed=self.params.seed)
        elif not (group := centred(member.astype(float), rows)).any():
            return None
        for values in (numbers_in(one.counts)[metric][among] for one in self._both):
            if AMOUNT_METRICS[metric].root:
                # In each group these have the root of the mean as their own mean.
                squared = np.where(member, values[member].mean(), values[~member].mean())
                values = np.nan_to_num((values + squared) / (2 * np.sqrt(squared)))
            values, influence = centred(values, rows), np.zeros(len(among))
            values = -values if self.params.lower_is_worse(metric) else values
            if fit is None:
                value, influence[among] = slope(group, values)
            elif found := fit.difference(values, binary=False):
                value, influence[among] = found.value, found.influence
            else:
                return None
            figures.append((value, influence))
        return replace(self._effect(*figures), fewest=int(fewest))

    @cached_property
    def _error(self) -> Effect | None:
        """The root mean squared error of the amount, or of the label about its line on the place."""
        if not (truth := self.search.truth):
            return None
        actual, figures = self.rows.fact(truth), []
        known = np.isfinite(actual) if truth == "actual" else actual != NOT_RECORDED
        if known.sum() < self._fewest or not np.ptp(actual[known]):
            return None
        for rows in self._both:
            if truth == "actual":
                predicted = rows.fact("amount")
            else:
                height = pd.Series(-rows.fact("rank")).groupby(rows.fact("list_id")).rank(pct=True).to_numpy()
                height = centred(height, rows)
                rise = np.polyfit(height[known], actual[known], 1)[0] if height[known].any() else 0
                predicted = actual[known].mean() + max(rise, 0) * height
            squares = np.where(known, predicted - actual, 0) ** 2
            error = max(np.sqrt(squares[known].mean()), _ROUNDING * actual[known].std())
            figures.append((error, known * (squares - error**2) / (2 * error * known.sum())))
        (before, was), (after, now) = figures
        # What today's error and the candidate's have in common leaves their ratio as it is.
        return self._effect((before, was * after / before), (after, now))

    @cached_property
    def measures(self) -> dict[str, Effect]:
        focus = self.search.focus
        found = {f"{name}_gap": self._gap(name) for name in dict.fromkeys([self._lead, focus.metric])}
        if focus.adjusted:
            found["adjusted_gap"] = self._gap(focus.metric, adjusted=True)
        return {name: effect for name, effect in (found | {"error": self._error}).items() if effect}

    @property
    def harm(self) -> str:
        names = ("adjusted_gap", f"{self.search.focus.metric}_gap")
        return next((name for name in names if name in self.measures), f"{self._lead}_gap")

    @property
    def closed(self) -> bool:
        return self.harm not in self.measures or self.measures[self.harm].after <= 0

    @cached_property
    def selection(self) -> Effect:
        """The mean amount and the places in each list are today's."""
        return Effect(0, 0, 0)

    @cached_property
    def performance(self) -> Effect | None:
        if (error := self._error) is None:
            return None
        original = error.before / (1 + earlier_cost(self.search.sample))
        return Effect(-1, -error.after / original, error.error / original)

    def audit(self, *, adjusted: bool) -> Reaudit:
        """The adjusted gap decides, so it is never left out."""
        return reaudit_numbers(self._both[1], self.params)

    @property
    def too_costly(self) -> tuple[str, str]:
        limit = f"{100 * self.params.limits.performance_loss:g}%"
        return f"raises the error by more than {limit}", f"a rise in error of over {limit}"

    def doubt(self, today: Reaudit, after: Reaudit) -> str:
        focus, harm = self.search.focus, self.measures[self.harm]
        exceeding = {(one.attribute, one.segment) for one in after.exceeding - after.failing}
        failing = any(one.attribute == focus.attribute for one in after.failing)
        falls_short = harm.change + ONE_SIDED_95 * harm.error > -focus.excess
        return NOT_SHOWN if not failing and (falls_short or (focus.attribute, "") in exceeding) else ""

    def changes(self) -> Iterator[dict[str, Any]]:
        for attribute in self.params.groups:
            for name in self.search.sample.large_groups(group := self.rows.group(attribute)):
                if mean := self.mean(group == name):
                    who = {"attribute": attribute, "group": name, "reference": None}
                    yield who | {"measure": "average"} | mean.columns()
