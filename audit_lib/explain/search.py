"""The search for a repair: the gap that it aims at, the rows that it uses, and the refits that it makes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.numbers import matching_threshold
from audit_lib.data.sample import Rows
from audit_lib.errors import NotTried
from audit_lib.explain.diagnosis import rows_of
from audit_lib.explain.patterns import gap_patterns
from audit_lib.explain.sample import FEWEST_ROWS, NUMBERS, Sample, learnable, subset
from audit_lib.measure.groups import group_of
from audit_lib.measure.harms import ranked_failures, sufficient_failures, worse_first
from audit_lib.metrics import AMOUNT_METRICS
from audit_lib.model.estimator import is_regressor
from audit_lib.model.refit import Refitter, ScoreFunction, refitter

_MOST_DRIVERS, _LEAST_MOVE, _LEAST_REVEALING = 4, 0.005, 0.53
_CHOOSING_EVERY = 3
CONTROL, BY_GROUP = "control", "group cut-offs"


@dataclass(frozen=True)
class Focus:
    """`cause` is the root: `label_bias`, `direct_use`, `proxy`, `threshold`, or empty if none was named.

    `drivers` are the features that differ by group and widen the gap most, `proxies` among them or not.
    A gap in amounts or exposure may be `adjusted` for the controls, and exceed its limit by up to `excess`.
    """

    attribute: str
    group: str
    reference: str
    metric: str = "selection_rate"
    truth: str = "label"
    cause: str = ""
    proxies: tuple[str, ...] = ()
    drivers: tuple[str, ...] = ()
    adjusted: bool = False
    excess: float = 0.0


def repair_focus(
    sample: Sample,
    *,
    direct_use: pd.DataFrame,
    neutralised: pd.DataFrame,
    label_effects: pd.DataFrame,
    patterns: pd.DataFrame | None = None,
) -> Focus | None:
    """Choose the gap that repairs aim at, and name its cause.

    Parameters
    ----------
    sample : Sample
        What `draw_sample` gave.
    direct_use, neutralised, label_effects : DataFrame
        What `flip_test`, `neutralise_proxies` and `label_effects` gave.
    patterns : DataFrame, optional
        What `gap_patterns` gave. By default it is called again.

    Returns
    -------
    Focus or None
        The `attribute`, `group`, `reference` and `metric`, with the `cause`, `proxies` and `drivers`. None
        where nothing calls for a repair, or none can be tried.

    Examples
    --------
    >>> focus = wb.repair_focus(sample, direct_use=flips, neutralised=moves, label_effects=effects)
    """
    measured = sample.params.measured
    if not (measured.binary or (measured.has_mean and (sample.model or sample.rows.has("score")))):
        return None
    patterns = gap_patterns(sample) if patterns is None else patterns
    thresholds = rows_of(patterns, pattern="threshold", found=True)
    causes = {
        "label_bias": rows_of(label_effects, reading="established"),
        "direct_use": [row for row in rows_of(direct_use, found=True) if pd.isna(row.permitted)],
        "proxy": rows_of(neutralised, role="proxy"),
        "threshold": [row for row in thresholds if pd.isna(row.permitted)],
    }
    if (focus := _aim(sample, causes)) is None:
        return None
    if measured.ranked and not (measured.binary or _has_whole_lists(sample.rows)):
        sample.not_tried["Repairs"] = (
            "Each candidate ranks whole lists again, and the sample holds only parts of them. That needs "
            "`list_id`, lists far shorter than `sample_rows`, and no row left out by `filter`, `weight` or "
            "a person who repeats."
        )
        return None
    if measured.binary and (sample.params.stages or sample.params.list_id):
        made = "in several stages" if sample.params.stages else "within lists"
        sample.not_tried["Repairs"] = (
            f"Each candidate is one model with one threshold, and these decisions are made {made}."
        )
        return None
    # An intersection is harmed by whatever harms either of its groups.
    harmed = {(focus.attribute, focus.group)}
    for row in rows_of(sample.audit.confusion, attribute=focus.attribute, group=focus.group):
        harmed |= {(row.first_attribute, row.first_group), (row.second_attribute, row.second_group)}

    def against(rows: list[Any]) -> list[Any]:
        return [row for row in rows if (row.attribute, row.group) in harmed]

    cause = next((cause for cause, rows in causes.items() if against(rows)), "")
    if cause and (root := against(causes[cause])[0]).attribute != focus.attribute:
        # An intersection's gap is repaired where its cause is, which is also on more rows.
        focus = _leading(sample, root)
    moves = sorted(against(rows_of(neutralised, joint=False)), key=lambda row: -row.move)
    jointly = any(row.joint for row in against(causes["proxy"]))
    proxies = dict.fromkeys(row.feature for row in moves if row.role == "proxy" or (jointly and row.in_joint))
    revealing = [row for row in moves if row.role != "idle" or row.reveals >= _LEAST_REVEALING]
    drivers = dict.fromkeys(row.feature for row in revealing if row.move >= _LEAST_MOVE)
    return replace(focus, cause=cause, proxies=tuple(proxies), drivers=tuple(drivers)[:_MOST_DRIVERS])


def _aim(sample: Sample, causes: dict[str, list[Any]]) -> Focus | None:
    """The leading gap that exceeds its limit, or else the groups of a cause that fails the audit."""
    if focus := None if sample.params.measured.binary else _aim_at_number(sample):
        return focus
    for row in sufficient_failures(sample.audit, sample.params).itertuples():
        # An error rate against a biased label can make the favoured group look wronged.
        trusted = not causes["label_bias"] or row.truth == "outcome" or row.metric == "selection_rate"
        if trusted and row.attribute not in sample.rows.counts.chances:
            return Focus(row.attribute, row.group, row.reference, row.metric, row.truth)
    if sample.failing_segments:
        # A candidate that narrowed the gap among everyone would be taken for a repair of the segment's.
        return None
    named = (row for rows in causes.values() for row in rows if isinstance(row.group, str))
    return next((_leading(sample, row) for row in named), None)


def _leading(sample: Sample, row: Any) -> Focus:
    """The gap between this row's groups in what people are given."""
    measured = sample.params.measured
    adjusted = measured.continuous and bool(sample.params.controls)
    return Focus(row.attribute, row.group, row.reference, measured.leading_metric, adjusted=adjusted)


def _aim_at_number(sample: Sample) -> Focus | None:
    """The leading failure in amounts or places. It is the adjusted gap, where that fails too."""
    rows, further = rows_of(ranked_failures(sample.audit, sample.params)), sample.audit.further_comparisons
    if len(further):
        further = further[further["basis"].isin(["lists", "controls", "top"]) & further["segment"].isna()]
        further = worse_first(further[(further["standing"] == "breach") & (further["raw_scope"] == "")])
    held = rows_of(further)
    for row in (*rows, *held):
        if row.status == "insufficient" or row.attribute in sample.rows.counts.chances:
            continue
        if row.metric in ("median", "selection_rate"):
            return _leading(sample, row)
        if row.metric in AMOUNT_METRICS:
            same = {name: getattr(row, name) for name in ("attribute", "group", "reference", "metric")}
            row = next(iter(rows_of(further, **same)), row)
            size, limit = abs(row.value), row.limit
            if row.scale == "size":
                size, limit = max(size, 1 / (size or np.nan)) - 1, limit - 1
            excess = float(np.nan_to_num(row.gap_high - row.gap * limit / size))
            return Focus(**same, adjusted=getattr(row, "basis", "") == "controls", excess=excess)
    return None


def _has_whole_lists(rows: Rows) -> bool:
    """Whether the places that are shown in each list follow on from the first."""
    if not rows.has("list_id"):
        return False
    rank = pd.Series(rows.fact("rank"))
    return bool(((rank.groupby(rows.fact("list_id")).rank(method="min") == rank) | np.isinf(rank)).all())


@dataclass(frozen=True)
class Candidate:
    """`scores` are of the held rows. `scorer` gives them from the columns `inputs`, where it can be kept.

    Candidates of one `family` differ only in strength or in features. `recipe` says how to make it again.
    `attribute_aware` means at decision time. `entry` is the name in the notebook's dict that made it.
    """

    name: str
    family: str
    scores: np.ndarray
    scorer: ScoreFunction | None = None
    inputs: tuple[str, ...] = ()
    learns_from: str | None = None
    without: tuple[str, ...] = ()
    attribute_aware: bool = False
    recipe: dict[str, Any] = field(default_factory=dict)
    entry: str = ""


@dataclass(frozen=True)
class Untried:
    name: str
    reason: str
    entry: str = ""


class Search:
    """What every candidate is made from. A method raises NotTried where the sample lacks what it needs.

    No candidate learns from the `held` rows, of which `choosing` marks a third, and the rest confirm.
    `spare` are audited rows that may be learnt from, where there is no `training_data` or it lacks a column.
    `leaking` are the features that reveal the focus's attribute.
    """

    def __init__(self, sample: Sample, focus: Focus, leaking: Sequence[str] = ()) -> None:
        self.sample, self.params, self.focus, self.leaking = sample, sample.params, focus, tuple(leaking)
        rows, spare, measured = sample.rows, sample.train, sample.params.measured
        if not measured.binary and sample.model and not self.params.score:
            rows = replace(rows, counts=rows.counts.with_facts(score=sample.model.score(rows.stored)))
        if sample.training_data and not sample.fitted_here:
            rows = sample.draw(self.params.repair_rows)
            spare = self._every(2, rows) & (self._training_data(sample.truth, grouped=True) is None)
        self.spare, self.held = subset(rows, spare), subset(rows, ~spare)
        self.choosing = self._every(_CHOOSING_EVERY, self.held)
        self.choosing_rows, self.confirming_rows = (
            subset(self.held, one) for one in (self.choosing, ~self.choosing)
        )
        self.group = group_of(self.held.counts, focus.attribute)
        self.own, self.other = self.group == focus.group, self.group == focus.reference
        # Performance is measured against this.
        self.truth = sample.truth or (measured.truth if self.held.has(measured.truth) else None)
        # Candidates learn this. With nothing true to learn, they imitate today's amounts or scores.
        self.target = "label" if measured.binary or self.held.has("label") else self.truth or "score"
        # Gaps are judged against these. Once the label is shown to be biased, it is not one of them.
        self.trusted = ["label"] if self.held.has("label") and focus.cause != "label_bias" else []
        self.trusted += ["outcome"] if sample.truth == "outcome" else []
        # The model's inputs that are protected attributes, and those of them that it may not use.
        columns = {name: column for name in self.params.groups if (column := sample.column_of(name))}
        self.attributes = tuple(columns.values())
        self.forbidden = tuple(column for name, column in columns.items() if not sample.permitted(name))

    def _every(self, step: int, rows: Rows) -> np.ndarray:
        """One row in `step`, evenly by group, decision and outcome, so that each part has today's gaps."""
        if not len(rows):
            return np.zeros(0, dtype=bool)
        if rows.has("rank"):
            # A list stays whole.
            lists = np.unique(rows.fact("list_id"), return_inverse=True)[1]
            return np.random.default_rng(self.params.seed).permutation(lists.max() + 1)[lists] % step == 0
        facts = [rows.fact(name) for name in ("outcome", "label", "decision") if rows.has(name)]
        group = group_of(rows.counts, self.focus.attribute).astype(str)
        order = np.lexsort((np.random.default_rng(self.params.seed).random(len(rows)), *facts, group))
        return order.argsort() % step == 0

    def _training_data(self, truth: str | None, *, grouped: bool) -> Rows | None:
        """The params' `training_data`, if it has these columns."""
        rows = self.sample.training_data
        if not rows or (truth and not rows.has(truth)):
            return None
        return rows if not grouped or set(self.params.groups) <= set(rows.counts.groups) else None

    def training(self, truth: str | None, *, grouped: bool = False) -> Rows:
        """The rows to learn from, with a known `truth`, and with their groups if `grouped`."""
        rows = self._training_data(truth, grouped=grouped) or self.spare
        return learnable(rows, truth) if truth else rows

    def sides(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Which training rows are in the harmed group, and which in its reference."""
        group = group_of(rows.counts, self.focus.attribute)
        own, other = group == self.focus.group, group == self.focus.reference
        if min(own.sum(), other.sum()) < FEWEST_ROWS:
            raise NotTried(f"It needs at least {FEWEST_ROWS} training rows in both groups.")
        return own, other

    def threshold(self, scores: np.ndarray) -> float:
        """The threshold that selects as many of the held rows as today. It takes no outcome and no group."""
        return matching_threshold(scores, self.held.fact("decision").mean())

    def kept(self, without: Sequence[str] = ()) -> list[str]:
        """The inputs of a candidate that leaves out these features, and any forbidden attribute."""
        return [name for name in self.sample.inputs if name not in (*self.forbidden, *without)]

    @cached_property
    def refitter(self) -> Refitter:
        if fault := self.sample.agreement.fault:
            raise NotTried(fault)
        refit = refitter(self.sample.model, self.params.seed, numbers=not self.params.measured.binary)
        self.require_learner(refit.final)
        return refit

    def require_learner(self, estimator: Any) -> None:
        if self.target in NUMBERS and not is_regressor(estimator):
            raise NotTried("It needs a regressor, since there is no yes-or-no label to learn.")

    @cached_property
    def control(self) -> Candidate | None:
        """The model fitted again with nothing changed, or None if it cannot be refitted."""
        try:
            refit, rows = self.refitter, self.training(self.target)
            scores = refit.fit(rows.stored, rows.fact(self.target))(self.held.stored)
        except NotTried:
            return None
        return Candidate("Refit unchanged", CONTROL, scores, attribute_aware=bool(self.attributes))

    def refitted(
        self,
        name: str,
        family: str,
        rows: Rows,
        truth: str = "",
        *,
        without: Sequence[str] = (),
        weights: np.ndarray | None = None,
        by: Refitter | None = None,
        **recipe: Any,
    ) -> Candidate:
        """The model's own last step, fitted again on these rows."""
        refit, left_out = by or self.refitter, tuple(dict.fromkeys([*self.forbidden, *without]))
        if not self.kept(without):
            raise NotTried("It needs some feature that does not leak.")
        scorer = refit.fit(rows.stored, rows.fact(truth or self.target), weights, without=left_out)
        return replace(self.candidate(name, family, scorer, rows, truth, **recipe), without=left_out)

    def candidate(
        self, name: str, family: str, scorer: ScoreFunction, rows: Rows, truth: str = "", **recipe: Any
    ) -> Candidate:
        """A new fit on these rows, which saw no forbidden attribute."""
        truth = truth or self.target
        return Candidate(
            name,
            family,
            scorer(self.held.stored),
            scorer,
            tuple(self.sample.inputs),
            learns_from=truth,
            without=self.forbidden,
            attribute_aware=self.attributes != self.forbidden,
            recipe={"refit_on": getattr(self.params, truth) or truth, "training_rows": len(rows), **recipe},
        )
