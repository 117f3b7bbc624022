"""A gap with its causes, from root to harm; or, where none was named, what the tests did show."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.causes import ThresholdFacts, threshold_facts
from audit_lib.findings.context import MECHANISMS_NOTEBOOK, Context
from audit_lib.findings.features import shap_part
from audit_lib.findings.figures import Figure, Unit, Written
from audit_lib.findings.names import params_within
from audit_lib.findings.record import Finding, evidence, id_of
from audit_lib.findings.wording import is_hidden
from audit_lib.measure.means import limit_as_amount
from audit_lib.measure.sums import tuples, where_of
from audit_lib.measure.verdicts import FAILING
from audit_lib.model.training import trains_reference
from audit_lib.text import fold, sentences

# Kinds of finding that are reported under a gap against the same group, in place of on their own.
_REPORTED_UNDER = ("threshold", "ranking", "driver")


@dataclass(frozen=True, kw_only=True)
class CauseFacts:
    """What the tests showed of a gap.

    `goes_with` are the columns at which it vanishes. `leads` are the mechanisms of other findings against
    the same group, and `leaks` the features that SHAP finds in its gap. `at_equal_score` is the test for a
    stricter threshold, where it named none against the group.
    `others` has each further group that the finding covers, with the features that widen its gap.
    """

    others: dict[str, str]
    named: bool
    has_predictors: bool
    goes_with: str
    both_rates: bool
    risks_truth: str
    leads: list[str]
    leaks: str
    one_threshold: bool
    at_equal_score: ThresholdFacts | None


@dataclass(frozen=True)
class ChainFacts:
    """The proxies beside a biased label, and whether the model is known to have learnt from that label."""

    features: str
    learnt: bool


@dataclass(frozen=True, kw_only=True)
class AdjustedFacts:
    """A difference between two groups, raw and at equal `controls`. A share is of the other's mean.

    `fails_in_parts` says that such a gap fails only in a segment, an intersection or the latest periods.
    """

    scope: str
    what: str
    reading: str
    adjusted: Figure
    raw: Figure
    adjusted_share: Figure
    raw_share: Figure
    limit: Figure
    overlap: Figure
    few: bool
    fails_in_parts: bool


def chained(context: Context, causes: list[Finding]) -> list[Finding]:
    """A biased label and a proxy against the same group make one plan, in which the label comes first."""
    failing = {one.kind: one for one in causes if one.severity in FAILING}
    label, proxy = failing.get("label"), failing.get("proxy")
    if not (label and proxy and label.group == proxy.group):
        return causes
    facts = ChainFacts(context.words.columns(proxy.features, 4), trains_reference(context.params))
    text = context.write("chain", proxy, facts)
    steps = [text["step"], *proxy.steps[1:]]
    failing["label"] = replace(label, cause=sentences(label.cause, text["cause"]))
    failing["proxy"] = replace(proxy, steps=steps, action=sentences(*steps))
    return [failing[one.kind] if one in (label, proxy) else one for one in causes]


def explained(context: Context, gap: Finding, causes: list[Finding]) -> tuple[Finding, list[Finding]]:
    """The gap, and the `causes` that remain findings of their own. They come root first."""
    against = [one for one in causes if one.group == gap.group]
    named = [one for one in against if one.mechanisms != ["undetermined"] and _sways(context, one, against)]
    shapes = [one for one in named if one.kind in _REPORTED_UNDER and one.severity != "low"][:1]
    under = [*shapes, *(one for one in against if one.kind == "driver")]
    named = [
        one for one in named if one.kind not in _REPORTED_UNDER or one in shapes or one.severity == "low"
    ]
    rest = [one for one in against if one not in under]
    tested = context.write("gap_cause", gap, _cause_facts(context, gap, bool(named), bool(under), rest))
    adjusted = at_equal_controls(context, gap)
    links = evidence(MECHANISMS_NOTEBOOK, "controls", "adjusted") if adjusted["text"] else []
    links += evidence(MECHANISMS_NOTEBOOK, "pattern", "patterns")[1:] if tested.figures else []
    # The gap that decides is reported first.
    leading = adjusted["leading"] if gap.metric == "mean" else ""
    beside = "" if leading else adjusted["text"]
    gap = replace(
        gap,
        gist=sentences(leading, gap.gist),
        claim=sentences(leading, gap.claim, *(one.claim for one in under)),
        mechanisms=[name for one in named for name in one.mechanisms] or gap.mechanisms,
        cause=sentences(*(one.cause for one in (*named, *under[len(shapes) :])), tested["cause"]),
        rejected=sentences(
            gap.rejected,
            beside,
            *(one.rejected for one in under),
            tested["rejected"],
        ),
        figures=[
            *(figure for one in (gap, *under) for figure in one.figures),
            *adjusted.figures,
            *tested.figures,
        ],
        told_ids=[name for one in under for name in (id_of(one.kind, one.attribute), *one.former_ids)],
        evidence=[*gap.evidence, *links, *(link for one in under for link in one.evidence)],
        features=list(dict.fromkeys(name for one in (*named, *under) for name in one.features)),
    )
    steps = [tested["step"] or gap.steps[0], *gap.steps[1:]]
    for root in [*named, *under][:1]:
        excused = root.severity == "low" and root.kind != "driver"
        steps[:1] = [root.steps[0], *[tested["no_excuse"]] * excused]
    return replace(gap, steps=steps, action=sentences(*steps)), [one for one in causes if one not in under]


def _sways(context: Context, cause: Finding, against: list[Finding]) -> bool:
    """Whether a cause was shown to reach decisions. A label does so only through something else."""
    params = context.params
    if cause.kind == "label":
        carried = any(one.kind in ("proxy", "direct_use") and one.severity in FAILING for one in against)
        return cause.severity in FAILING and (
            carried or fold(params.decision or "") == fold(params.label or "")
        )
    if cause.kind == "proxy":
        return bool(rows_of(context.diagnosis.neutralised, attribute=cause.attribute, role="proxy"))
    return cause.kind in ("direct_use", "threshold", "ranking", "biased_feature")


def _pattern(context: Context, gap: Finding, pattern: str) -> Any:
    rows = rows_of(context.diagnosis.patterns, attribute=gap.attribute, pattern=pattern)
    pair = {gap.group, gap.reference}
    return next((row for row in rows if {row.group, row.reference} == pair and not is_hidden(row)), None)


def _cause_facts(
    context: Context, gap: Finding, named: bool, predictors: bool, rest: list[Finding]
) -> CauseFacts:
    threshold, both, calibration, base_rate = (
        _pattern(context, gap, name) for name in ("threshold", "both_rates", "calibration", "base_rate")
    )
    differ = base_rate and base_rate.found and base_rate.group == gap.group
    risks = (
        threshold and threshold.one_cut and differ and calibration and calibration.high < base_rate.gap / 2
    )
    # Where lists are cut by rank, the decisions follow the scores by construction.
    by_rank = context.params.measured.ranked and not context.params.decision
    tested = threshold and not by_rank and not (threshold.found and threshold.group == gap.group)
    equal = threshold_facts(context, threshold) if tested and not threshold.one_cut else None
    if equal and threshold.group != gap.group:
        equal = replace(equal, gap=-equal.gap, held_gap=-equal.held_gap)
    unproven = [one for one in rest if one.kind == "proxy" and not _sways(context, one, rest)]
    return CauseFacts(
        others=_other_groups(context, gap) if named or predictors or risks else {},
        named=named,
        has_predictors=predictors,
        goes_with=_goes_with(context, gap),
        both_rates=bool(threshold is None and both and both.found and both.group == gap.group),
        risks_truth=base_rate.truth if risks else "",
        leads=sorted({name for one in rest for name in one.mechanisms} - {"undetermined"}),
        leaks=context.words.columns(
            name for one in unproven for name in one.features if shap_part(context, one.attribute, name)
        ),
        one_threshold=bool(tested and threshold.one_cut),
        at_equal_score=equal
        and replace(
            equal, gap=replace(equal.gap, directed=True), held_gap=replace(equal.held_gap, directed=True)
        ),
    )


def _other_groups(context: Context, gap: Finding) -> dict[str, str]:
    words, moves = context.words, rows_of(context.diagnosis.neutralised, attribute=gap.attribute, joint=False)
    moves = sorted((row for row in moves if row.role != "idle" and row.gap > 0), key=lambda row: -row.move)
    return {
        words.who(gap.attribute, name): words.columns(
            dict.fromkeys(row.feature for row in moves if row.group == name), 3
        )
        for name in (row.group for row in rows_of(context.failures, attribute=gap.attribute))
        if name not in (gap.group, gap.reference)
    }


def _goes_with(context: Context, gap: Finding) -> str:
    """The `controls` or `strata` at which the gap is gone."""
    pair = {gap.group, gap.reference}
    for table, held, _ in context.like_for_like:
        rows = [row for row in rows_of(table, attribute=gap.attribute) if {row.group, row.reference} == pair]
        gone = all(row.reading == "vanishes" and not getattr(row, "strata_differ", False) for row in rows)
        if rows and gone and gap.metric == "selection_rate":
            return context.words.columns(held)
    return ""


def at_equal_controls(context: Context, pair: Any) -> Written:
    """The `text` on a pair of groups. It is empty where they were not compared, or are hidden."""
    params, words = context.params, context.words
    failed = rows_of(context.audit.further_comparisons, basis="controls", standing="breach")
    for row in rows_of(context.audit.adjusted, attribute=pair.attribute):
        # Of tiers or classes, the row of the level that the context's words tell.
        level = where_of(row)[1] or None
        same_nouns = level is None or params_within(params, None, level, graded=False).nouns == params.nouns
        if same_nouns and {row.group, row.reference} == {pair.group, pair.reference} and not is_hidden(row):
            unit: Unit = "points" if params.measured.binary or level else "amount"
            mean = f"average {words.amount if params.measured.continuous else 'exposure'}"
            figure = partial(Figure, directed=True, currency=params.nouns.unit or "")
            adjusted = figure("adjusted difference", row.difference, unit, row.low, row.high)
            raw = figure("raw difference", row.raw, unit, row.raw_low, row.raw_high)
            other = context.rate(pair.attribute, pair.reference, "mean")
            base = other.value if other and other.never_negative and other.value > 0 else math.nan
            facts = AdjustedFacts(
                scope=context.adjusted_scope(pair.attribute),
                what=f"share {words.decided(True)}" if unit == "points" else mean,
                reading=row.reading,
                adjusted=adjusted if row.group == pair.group else -adjusted,
                raw=raw if row.group == pair.group else -raw,
                adjusted_share=Figure("adjusted difference, as a share", abs(row.difference) / base),
                raw_share=Figure("raw difference, as a share", abs(row.raw) / base),
                limit=figure("limit of the adjusted gap", _limit(context, row), unit, directed=False),
                overlap=Figure("share with a counterpart", row.overlap if row.overlap < 0.995 else math.nan),
                few=bool(row.few),
                fails_in_parts=bool(failed) and not any(one.required and not one.raw_scope for one in failed),
            )
            return context.write("controls", pair, facts)
    return Written({}, [])


def _limit(context: Context, adjusted: Any) -> float:
    """In the amount's unit, where the adjusted gap decides."""
    further = context.audit.further_comparisons
    rows = further[further["decides"] & further["required"] & (further["difference"] == adjusted.difference)]
    return next(map(limit_as_amount, tuples(rows)), math.nan)
