"""What a candidate changes on the held rows, and whether it works."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from audit_lib.data.sample import Rows
from audit_lib.explain.estimates import Estimate, controls_of
from audit_lib.explain.sample import Sample, answers
from audit_lib.explain.search import Search
from audit_lib.measure.audit import measure
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.further import LEFT_OUT
from audit_lib.measure.groups import group_of
from audit_lib.measure.harms import worse_first
from audit_lib.measure.intervals import ONE_SIDED_95, TWO_SIDED_95, alpha_each, normal_quantile
from audit_lib.measure.sums import decision_parts, sides
from audit_lib.measure.variance import areas
from audit_lib.metrics import AMOUNT_METRICS, DECISION_METRICS, METRICS
from audit_lib.params.schema import Params
from audit_lib.text import listed

_MOST_POINTS, _MOST_SHARE = 0.02, 0.1
# It meets every test but the last: the attribute that it aims at would still fail the audit.
NOT_ENOUGH = "not enough"
NOT_SHOWN = "these rows cannot show that every gap by that attribute is then within its limit"
Sides = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Effect:
    """A figure today and under a candidate. `fewest` is the smallest count behind it that is not 0.

    `error` is the standard error of the change, which is paired.
    """

    before: float
    after: float
    error: float
    after_error: float = np.nan
    fewest: int = 0

    @property
    def change(self) -> float:
        return self.after - self.before

    def __sub__(self, other: "Effect") -> "Effect":
        """The difference between the effects on separate people."""
        return Effect(
            self.before - other.before,
            self.after - other.after,
            np.hypot(self.error, other.error),
            np.hypot(self.after_error, other.after_error),
            min(self.fewest, other.fewest),
        )

    def columns(self) -> dict[str, float]:
        change, after = Estimate(self.change, self.error), Estimate(self.after, self.after_error)
        figures = change.columns("change") | after.columns("after", "after_")
        return figures | {"before": self.before, "fewest": self.fewest}


UNKNOWN = Effect(np.nan, np.nan, np.nan)


def _rate_effect(before: Sides, after: Sides, among: np.ndarray, fewest: int) -> Effect | None:
    """Each is what the rows add to a rate's numerator and denominator. None if under `fewest` are counted.

    One imaginary change each way is added, so that a few changed decisions never look certain.
    """
    rates, influences, counts = [], [], []
    for above, below in (before, after):
        hits, total = above[among].sum(), below[among].sum()
        if total < max(fewest, 1):
            return None
        rates.append(hits / total)
        influences.append((above[among] - rates[-1] * below[among]) / total)
        counts += [hits, total - hits]
    was, now = influences
    error, after_error = (np.sqrt((one**2).sum() + 2 / total**2) for one in (now - was, now))
    return Effect(rates[0], rates[1], error, after_error, int(min(filter(None, counts))))


def auc_effect(before: np.ndarray, after: np.ndarray, truth: np.ndarray) -> Effect | None:
    """With the paired variance of DeLong and others (1988). None without two of each outcome."""
    known = (truth >= 0) & ~np.isnan(before)
    positive = truth[known] == 1
    if min(positive.sum(), (~positive).sum()) < 2:
        return None
    was, now = (areas(scores[known], positive) for scores in (before, after))
    change = now.influence() - was.influence()
    variance = sum(side.sum() * change[side].var(ddof=1) for side in (positive, ~positive))
    return Effect(was.value[0], now.value[0], np.sqrt(variance))


class Gap(NamedTuple):
    """A comparison of the audit, by its worse-off group. `segment` is empty for everyone together."""

    attribute: str
    group: str
    segment: str
    kind: str
    metric: str
    truth: str


class Reaudit(NamedTuple):
    """The gaps that are `exceeding` their limits, and those of them that are significant and so `failing`."""

    verdict: str
    failing: frozenset[Gap]
    exceeding: frozenset[Gap]


def reaudit(rows: Rows, params: Params, *, adjusted: bool) -> Reaudit:
    """The audit of these rows on every attribute and pair, and if `adjusted`, at equal controls too.

    Periods are left out, and so are the metrics that the rows cannot give.
    """
    scored = params.measured.binary and rows.has("score") and "auc" in params.metrics
    facts = rows.counts.facts.drop(columns=["period", *["score"] * (not scored)], errors="ignore")
    counts, controls = replace(rows.counts, facts=facts), None
    if adjusted and params.controls:
        controls = controls_of(replace(rows, counts=counts, fields=rows.fields[params.controls]), params)
    known = [*DECISION_METRICS] if params.measured.binary else [*counts.numbers, *AMOUNT_METRICS]
    metrics = [one for one in params.metrics if one in known and (scored or one != "auc")]
    metrics = metrics or ["selection_rate" if params.measured.binary else known[0]]
    present = {name: set(map(str, column.unique())) for name, column in counts.groups.items()}
    references = {name: group for name, group in params.reference.items() if group in present.get(name, ())}
    keys = {"reference": references, "time": None, "metrics": metrics}
    again = measure(counts, params.model_copy(update=keys), controls)
    table = again.all_comparisons
    basis = table.get("basis", pd.Series("", table.index)).fillna("")
    table = worse_first(table[table["standing"].isin(["breach", "unconfirmed"]) & ~basis.isin(LEFT_OUT)])
    kind = basis[table.index].astype(str) + table["kind"].where(table["kind"].isin(RATIOS), "gap").astype(str)
    table = table.assign(kind=kind).fillna({"segment": ""})
    gaps = list(map(Gap._make, table[list(Gap._fields)].itertuples(index=False)))
    return Reaudit(again.verdict, frozenset(compress(gaps, table["standing"] == "breach")), frozenset(gaps))


class Effects:
    """A candidate against today, on the confirming rows or else on the choosing ones.

    A gap is how much worse the focus's group fares than its reference. A confirming rate of fewer than
    `min_count` people is left out.
    """

    def __init__(self, search: Search, scores: np.ndarray, *, confirming: bool) -> None:
        self.search, self.params, used = search, search.params, search.choosing != confirming
        self.rows = search.confirming_rows if confirming else search.choosing_rows
        self._fewest = search.params.min_count if confirming else 1
        self._own, self._other, self._scores = search.own[used], search.other[used], scores[used]
        self._held_scores = scores

    @cached_property
    def _decisions(self) -> Sides:
        return self.rows.fact("decision") == 1, self._scores >= self.search.threshold(self._held_scores)

    def rate(self, metric: str, truth: str | None = None, among: np.ndarray | None = None) -> Effect | None:
        before, after = (
            sides(metric, decision_parts(one, answers(self.rows, truth))) for one in self._decisions
        )
        among = np.ones(len(self.rows), dtype=bool) if among is None else among
        return _rate_effect(before, after, among, self._fewest)

    def gap(self, metric: str, truth: str | None = None) -> Effect | None:
        own, other = (self.rate(metric, truth, among) for among in (self._own, self._other))
        if own is None or other is None:
            return None
        return other - own if self.params.lower_is_worse(metric) else own - other

    def _favourable(self, among: np.ndarray) -> Effect | None:
        before, after = ((self.search.sample.favourable(one), among) for one in self._decisions)
        return _rate_effect(before, after, among, self._fewest)

    def _errors(self, among: np.ndarray) -> Effect | None:
        right = self.rate("accuracy", self.search.sample.truth, among)
        return right and replace(right, before=1 - right.before, after=1 - right.after)

    @cached_property
    def measures(self) -> dict[str, Effect]:
        """The rows of the table `repairs`."""
        focus, opportunity = self.search.focus, self.params.measured.opportunity
        found = {"selection_gap": self.gap("selection_rate")}
        found |= {f"{name}_gap": self.gap(opportunity[0], name) for name in ("label", self.search.truth)}
        if focus.metric not in (*opportunity, "selection_rate", "auc"):
            found[f"{focus.metric}_gap"] = self.gap(focus.metric, focus.truth)
        for side, among in (("group", self._own), ("reference", self._other)):
            found |= {f"{side}_favourable": self._favourable(among), f"{side}_errors": self._errors(among)}
        return {name: effect for name, effect in found.items() if effect}

    @property
    def harm(self) -> str:
        """The name of the measure that the repair is aimed at."""
        focus = self.search.focus
        name = f"{focus.truth if focus.metric in self.params.measured.opportunity else focus.metric}_gap"
        return name if name in self.measures else "selection_gap"

    @property
    def closed(self) -> bool:
        """Whether the group now does at least as well as its reference."""
        own, other = (self._favourable(among) or UNKNOWN for among in (self._own, self._other))
        return own.after >= other.after

    @cached_property
    def selection(self) -> Effect:
        return self.rate("selection_rate") or UNKNOWN

    @cached_property
    def performance(self) -> Effect | None:
        """AUC, from the model before any repair. Without a score today, decisions stand for scores."""
        rows, truth = self.rows, answers(self.rows, self.search.truth)
        if not rows.has("score"):
            before, after = (one.astype(float) for one in self._decisions)
            return auc_effect(before, after, truth)
        effect = auc_effect(rows.fact("score"), self._scores, truth)
        return effect and replace(effect, before=effect.before + earlier_cost(self.search.sample))

    @cached_property
    def losers(self) -> dict[tuple[str, str], Effect]:
        """The other groups, of any attribute, that get the favourable decision significantly less often."""
        focus, others = self.search.focus, {}
        for attribute in self.params.groups:
            for name in self.search.sample.large_groups(group := group_of(self.rows.counts, attribute)):
                if attribute != focus.attribute or name not in (focus.group, focus.reference):
                    others[attribute, name] = self._favourable(group == name)
        z = normal_quantile(1 - alpha_each(len(others)) / 2)
        return {who: one for who, one in others.items() if one and one.change < -z * one.error}

    def audit(self, *, adjusted: bool) -> Reaudit:
        facts = {"decision": self._decisions[1].astype(np.int8)}
        facts |= {"score": self._scores} if self.rows.has("score") else {}
        rows = replace(self.rows, counts=self.rows.counts.with_facts(**facts))
        return reaudit(rows, self.params, adjusted=adjusted)

    @property
    def too_costly(self) -> tuple[str, str]:
        """A cost over the limit, in words: as a clause, and as a noun."""
        limit = f"{self.params.limits.performance_loss:g} of AUC"
        return f"loses more than {limit}", f"a loss of over {limit}"

    def doubt(self, today: Reaudit, after: Reaudit) -> str:
        """What else these rows leave open, as a clause that follows "It narrows the gap, but".

        The audit had more rows, on which a gap can fail that is not significant on these.
        """
        own = {one for one in today.failing if one.attribute == self.search.focus.attribute}
        if not own & after.failing and trusted_gaps(own & after.exceeding, self.search):
            return NOT_SHOWN
        for metric in (one for one in self.params.metrics if one in DECISION_METRICS.keys() - {"auc"}):
            for truth in ["label"] if metric == "selection_rate" else self.search.trusted:
                if (gap := self.gap(metric, truth)) and _may_exceed(gap, self.params.target(metric)):
                    name = METRICS[metric].title + (" by the outcome" if truth == "outcome" else "")
                    return f"widens the one in {name}, which may then exceed its limit"
        return ""

    def changes(self) -> Iterator[dict[str, Any]]:
        """In each group, how many of all the held rows gain the favourable decision, and how many lose it."""
        sample, held = self.search.sample, self.search.held
        positive = self._held_scores >= self.search.threshold(self._held_scores)
        before, after = map(sample.favourable, (held.fact("decision"), positive))
        for attribute in sample.params.groups:
            for name in sample.large_groups(group := group_of(held.counts, attribute)):
                for direction, changed in (("gain", after & ~before), ("loss", before & ~after)):
                    own = changed[group == name]
                    who = {"attribute": attribute, "group": name, "reference": None, "measure": direction}
                    figures = {"before": 0, "after": own.mean(), "change": own.mean(), "decisions": own.sum()}
                    yield who | figures | {"fewest": own.sum()}


def earlier_cost(sample: Sample) -> float:
    """The AUC lost or the share of error added already, where the audited model is itself a saved repair."""
    name = "auc_lost" if sample.params.measured.binary else "error_added"
    return getattr(sample.model.estimator, name, 0.0) if sample.model else 0.0


def keeps_selection(selection: Effect) -> bool:
    """The tenth is of the rarer decision, so that it does not matter which is called positive."""
    rarer = min(selection.before, 1 - selection.before)
    return abs(selection.change) <= min(_MOST_POINTS, _MOST_SHARE * rarer)


def keeps_performance(performance: Effect | None, limit: float) -> bool:
    """By a one-sided 95% bound, or the strongest candidate inside the limit would often be there by luck."""
    return performance is not None and performance.change - ONE_SIDED_95 * performance.error >= -limit


def result_of(effects: Effects, today: Reaudit, after: Reaudit, *, treats: bool) -> tuple[str, str]:
    """The result and its reason, from the confirming rows. The first test that fails decides."""
    search, params = effects.search, effects.params
    harm, performance = effects.measures.get(effects.harm, UNKNOWN), effects.performance
    limit = params.limits.performance_loss

    def of_losers(gaps: Iterable[Gap]) -> set[Gap]:
        return {one for one in gaps if (one.attribute, one.group) in effects.losers}

    if _widened(harm):
        return "worse", "It widens the gap, or turns it against the other group."
    if not harm.change <= -TWO_SIDED_95 * harm.error:
        return "no clear change", "These rows cannot tell its effect on the gap from none."
    # With its cause gone, what is left of a gap is noise, and may fall on either side.
    if not treats and harm.after < -abs(harm.before) / 2:
        return "overshoots", "It turns the gap against the other group, by over half as much."
    if not keeps_selection(effects.selection):
        return "too costly", "It narrows the gap, but no threshold on it selects as many as today."
    if performance and performance.change < -limit:
        return "too costly", f"It narrows the gap, but {effects.too_costly[0]}."
    opened = (after.failing - today.exceeding) | of_losers(after.failing - today.failing)
    if names := _against(opened, search):
        return "shifts harm", f"It narrows the gap, but opens one that exceeds its limit against {names}."
    if "outcome_gap" in effects.measures and _widened(effects.measures["outcome_gap"]):
        return "shifts harm", "It narrows this gap, but widens the one against the trusted outcome."
    if names := _against({one for one in after.failing if one.segment}, search):
        return "helps", f"It narrows the gap, but leaves one that exceeds its limit against {names}."
    if own := [name for name in params.metrics if name in params.own_metrics]:
        return "helps", f"It narrows the gap. Its effect on {listed(own)} cannot be known from these rows."
    if performance is None:
        truth = "true value" if params.measured.truth == "actual" else "label or outcome"
        return "helps", f"It narrows the gap. With no {truth}, its cost is unknown."
    if not keeps_performance(performance, limit):
        return "helps", f"It narrows the gap, but these rows cannot rule out {effects.too_costly[1]}."
    # A small group's gap is seldom significant, though its loss, being paired, can be.
    if names := _against(of_losers(after.exceeding - today.exceeding), search):
        return "helps", f"It narrows the gap, but at a cost to {names}, which may exceed a limit."
    if doubt := effects.doubt(today, after):
        return "helps", f"It narrows the gap, but {doubt}."
    attribute = search.focus.attribute
    if names := _against({one for one in after.failing if one.attribute == attribute}, search):
        return (
            NOT_ENOUGH,
            f"It narrows the gap within the limits on cost, but an audit still fails on {names}.",
        )
    remark = "It narrows the gap significantly, within the limits on cost."
    if after.failing - today.exceeding:
        remark += " Against the biased label it opens a gap, which is not held against it."
    return "works", remark


def trusted_gaps(gaps: Iterable[Gap], search: Search) -> list[Gap]:
    """All but the error rates against a label that is shown to be biased."""
    return [
        one
        for one in gaps
        if one.metric in ("selection_rate", *AMOUNT_METRICS) or one.truth in search.trusted
    ]


def _against(gaps: Iterable[Gap], search: Search) -> str:
    """The groups of the trusted gaps. Intersections and segments are named only where nothing else is."""
    gaps = trusted_gaps(gaps, search)
    gaps = [one for one in gaps if one.attribute in search.params.groups] or gaps
    gaps = [one for one in gaps if not one.segment] or gaps
    gaps = [one for one in gaps if one.kind in ("gap", *RATIOS)] or gaps
    names = {f"{one.group} ({one.attribute})" + (f" in {one.segment}" if one.segment else "") for one in gaps}
    if gaps and search.params.measured.binary and gaps[0].kind not in ("gap", *RATIOS):
        return f"{listed(sorted(names), 4)}, when like is compared with like"
    return listed(sorted(names), 4) if names else ""


def _may_exceed(gap: Effect, target: float) -> bool:
    """Whether a gap was inside its target, has surely grown, and is not surely inside it still."""
    grown = abs(gap.after) > abs(gap.before) and abs(gap.change) > TWO_SIDED_95 * gap.error
    return grown and abs(gap.before) <= target < abs(gap.after) + ONE_SIDED_95 * gap.after_error


def _widened(gap: Effect) -> bool:
    moved = gap.change > TWO_SIDED_95 * gap.error
    turned = gap.change < -TWO_SIDED_95 * gap.error and gap.after < -TWO_SIDED_95 * gap.after_error
    return abs(gap.after) > abs(gap.before) and (moved or turned)
