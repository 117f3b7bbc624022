"""Findings about the label, the threshold, ranking, calibration, base rates and slices."""

import json
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.context import MECHANISMS_NOTEBOOK, Context
from audit_lib.findings.figures import MISSING, Affected, Contrast, Figure, Unit
from audit_lib.findings.record import Finding, evidence
from audit_lib.findings.wording import METRIC_NAMES
from audit_lib.measure.intervals import TWO_SIDED_95
from audit_lib.measure.stratified import FEW_COMPARED
from audit_lib.text import as_text

_EVIDENCE = evidence(MECHANISMS_NOTEBOOK, "label", "label_effects")


@dataclass(frozen=True, kw_only=True)
class LabelFacts:
    """The label's rates at equal features. `excess` is its gap beyond the trusted outcome's.

    `by_label` are error rates that look equal against this label, and `real_gap` is theirs by the outcome.
    """

    rates: Contrast
    gap: Figure
    people: Affected
    established: bool
    odds_ratio: Figure
    overlap: Figure
    outcome_rates: Contrast | None
    excess: Figure
    by_label: Contrast | None
    real_gap: Figure
    others: str
    others_held: bool


@dataclass(frozen=True, kw_only=True)
class AheadFacts:
    """A group whose label is the better one at equal features, with what explains that."""

    rates: Contrast
    gap: Figure
    people: Affected
    labelled: Contrast | None = None
    features: str = ""
    gap_without: Figure = MISSING
    confirmed: bool = False
    named: bool = False


def label_findings(context: Context) -> list[Finding]:
    writers = {
        ("established", "consistent"): _label_bias,
        ("selective labels",): _selective,
        ("biased feature",): _biased_feature,
    }
    effects, findings = context.diagnosis.label_effects, []
    for attribute in context.params.groups:
        for readings, write in writers.items():
            rows = [row for one in readings for row in rows_of(effects, attribute=attribute, reading=one)]
            findings += [write(context, rows)] if rows else []
    return findings


def _adjusted(context: Context, row: Any) -> dict[str, Any]:
    what = f"adjusted share who {context.words.deserved()}"
    return {
        "rates": context.contrast(row, what, row.rate, row.reference_rate),
        "gap": Figure("adjusted gap in the label", row.gap, "points", row.low, row.high),
    }


def _turned(row: Any) -> Any:
    """The row, about the group whose label is the better one."""
    return row._replace(
        group=row.reference, reference=row.group, rate=row.reference_rate, reference_rate=row.rate
    )


def _selective(context: Context, rows: list[Any]) -> Finding:
    row, *rest = map(_turned, rows)
    fewer = row.labelled - row.reference_labelled
    facts = AheadFacts(
        **_adjusted(context, row),
        labelled=context.contrast(
            row, "adjusted share who have a label", row.reference_labelled, row.labelled
        ),
        people=context.affected_in(row, fewer, row.labelled_low, row.labelled_high),
    )
    return context.finding(
        row,
        facts,
        kind="selective_labels",
        severity="medium",
        mechanisms=["selective_labels"],
        evidence=_EVIDENCE,
        row=[row.attribute, row.reference, row.group],
        echoes=context.likewise(rest),
    )


def _biased_feature(context: Context, rows: list[Any]) -> Finding:
    row, *rest = map(_turned, rows)
    features = json.loads(row.features)
    names = context.words.columns(features)
    facts = AheadFacts(
        **_adjusted(context, row),
        features=names,
        gap_without=Figure(
            f"gap in the label without {names}", row.gap_without, "points", row.without_low, row.without_high
        ),
        confirmed=bool(row.outcome_trusted),
        # Two unrelated causes would seldom cancel. Where they do not, the label is as likely to be at fault.
        named=bool(row.outcome_trusted or row.cancels),
        people=context.affected_in(row, truth="label"),
    )
    return context.finding(
        row,
        facts,
        kind="biased_feature",
        severity="high" if facts.confirmed else "medium",
        mechanisms=["biased_feature" if facts.named else "undetermined"],
        features=features,
        evidence=_EVIDENCE,
        row=[row.attribute, row.reference, row.group],
        echoes=context.likewise(rest),
    )


def _label_bias(context: Context, rows: list[Any]) -> Finding:
    row, words, params = rows[0], context.words, context.params
    established, trusted = row.reading == "established", bool(params.outcome and row.outcome_trusted)
    pair, metric = (row.attribute, row.group, row.reference), params.measured.opportunity[0]
    by_label, real = context.gap(*pair, metric), context.gap(*pair, metric, "outcome")
    real_gap = MISSING
    if real and real.group == row.group:
        real_gap = Figure("the model’s gap by the outcome", real.gap, "points", real.gap_low, real.gap_high)
    excess, overlap = (row.excess, row.excess_low, row.excess_high), row.overlap
    what = f"adjusted share who {words.deserved('outcome')}"
    facts = LabelFacts(
        **_adjusted(context, row),
        established=established,
        odds_ratio=Figure("odds ratio", row.odds_ratio, "ratio", row.odds_low, row.odds_high),
        overlap=Figure("share with a counterpart", overlap if overlap < FEW_COMPARED else math.nan),
        outcome_rates=context.contrast(row, what, row.outcome_rate, row.outcome_reference_rate)
        if trusted
        else None,
        excess=Figure("the label’s gap beyond the outcome’s", excess[0], "points", *excess[1:])
        if trusted
        else MISSING,
        by_label=context.rates(row, METRIC_NAMES[metric], metric)
        if by_label and by_label.gap_low <= 0
        else None,
        real_gap=real_gap,
        others=words.columns(
            name for name in params.groups if name != row.attribute and pd.notna(row.others_held)
        ),
        others_held=row.others_held == 1,
        people=context.affected_in(row, *excess, truth="outcome")
        if established
        else context.affected_in(row, truth="label"),
    )
    # An outcome that leans the same way is evidence of a real difference.
    shared = not established and row.outcome_trusted and row.outcome_low > 0
    return context.finding(
        row,
        facts,
        kind="label",
        severity="high" if established else "medium",
        mechanisms=["undetermined" if shared else "label_bias"],
        evidence=[*_EVIDENCE, *["metrics/comparisons.csv"] * established],
        echoes=context.likewise(rows[1:]),
    )


@dataclass(frozen=True, kw_only=True)
class ThresholdFacts:
    """Decisions that differ at equal score. `basis` is what else could be held equal, or `cuts`."""

    gap: Figure
    held: str
    basis: str
    thresholds: Contrast | None
    agreement: Figure
    held_gap: Figure
    reason: str
    people: Affected


@dataclass(frozen=True, kw_only=True)
class PatternFacts:
    """A gap in AUC, in calibration or in the base rate. `expected` is what the scores should give."""

    gap: Figure
    truth: str
    people: Affected
    rates: Contrast | None = None
    observed: Figure = MISSING
    expected: Figure = MISSING
    lenient: bool = False
    rescaled: bool = False
    equal_precision: bool = False


@dataclass(frozen=True, kw_only=True)
class SliceFacts:
    """`members` are the slice's protected groups, and `condition` is what else defines it."""

    members: str
    condition: str
    truth: str
    rate: Figure
    other_rate: Figure
    gap: Figure
    accounted_for: bool
    people: Affected


def pattern_findings(context: Context, attribute: str, *, harmed: str | None) -> dict[str, Finding]:
    """By pattern, each about the `harmed` group if it shows there, else about the clearest case."""
    findings = {}
    # Labels that each group got through a different screen say nothing of its scores or its base rate.
    selective = rows_of(context.diagnosis.label_effects, attribute=attribute, reading="selective labels")
    for pattern, facts_of in _FACTS.items():
        rows = rows_of(context.diagnosis.patterns, attribute=attribute, pattern=pattern, found=True)
        if rows := [row for row in rows if pattern == "threshold" or row.truth != "label" or not selective]:
            row = min(rows, key=lambda row: row.group != harmed)
            severity, mechanism = "medium", "ranking" if pattern == "ranking" else "undetermined"
            # With nothing but the score to hold equal, a difference in decisions names no cause.
            if pattern == "threshold" and row.basis != "score":
                severity, mechanism = "low" if isinstance(row.permitted, str) else "high", "threshold"
            findings[pattern] = context.finding(
                row,
                facts_of(context, row),
                kind=pattern,
                severity=severity,
                mechanisms=[mechanism],
                metric=_METRICS.get(pattern, ""),
                truth=row.truth if isinstance(row.truth, str) else "label",
                evidence=evidence(MECHANISMS_NOTEBOOK, "pattern", "patterns", *_TABLES.get(pattern, ())),
                row=[attribute, row.group, row.reference, pattern],
            )
    return findings


def threshold_facts(context: Context, row: Any) -> ThresholdFacts:
    fitted = not math.isnan(row.cut - row.reference_cut) and row.cut != row.reference_cut
    held = [] if row.pooled else [*context.params.strata, *context.params.controls]
    held_gap = math.nan if row.basis == "score" else row.held_gap
    return ThresholdFacts(
        gap=Figure("gap at equal score", row.gap, "points", row.low, row.high),
        held=context.words.columns(["score", *held]),
        basis=row.basis,
        thresholds=context.contrast(row, "threshold", row.cut, row.reference_cut, "amount")
        if fitted
        else None,
        agreement=Figure("decisions that those thresholds reproduce", row.agreement),
        held_gap=Figure(
            "gap with everything else equal too", held_gap, "points", row.held_low, row.held_high
        ),
        reason=as_text(row.permitted) if isinstance(row.permitted, str) else "",
        people=context.affected_in(row, row.affected, row.affected_low, row.affected_high),
    )


def _gap(context: Context, row: Any, name: str, unit: Unit = "points") -> dict[str, Any]:
    gap = Figure(name, row.gap, unit, row.low, row.high)
    return {"gap": gap, "truth": row.truth, "people": context.affected_in(row, truth=row.truth)}


def _ranking(context: Context, row: Any) -> PatternFacts:
    return PatternFacts(
        **_gap(context, row, "gap in AUC", "auc"),
        rates=context.contrast(row, "AUC", row.auc, row.auc + row.gap, "auc"),
        expected=Figure("AUC that these scores should give", row.auc + row.shortfall, "auc"),
    )


def _calibration(context: Context, row: Any) -> PatternFacts:
    facts = _gap(context, row, "gap in outcomes at equal score")
    # A table without the group's own figures holds only scores that are too harsh.
    if math.isnan(row.observed):
        return PatternFacts(**facts)
    miss, half = abs(row.observed - row.expected), TWO_SIDED_95 * row.observed_error
    facts["people"] = context.affected_in(row, miss, miss - half, miss + half, truth=row.truth)
    return PatternFacts(
        **facts,
        observed=Figure("share observed", row.observed),
        expected=Figure("share that the scores predict", row.expected),
        lenient=row.lenient == 1,
        rescaled=row.basis != "score",
    )


def _base_rate(context: Context, row: Any) -> PatternFacts:
    precision = context.gap(row.attribute, row.group, row.reference, "ppv", row.truth)
    return PatternFacts(
        **_gap(context, row, "gap in base rate"),
        rates=context.rates(row, f"share who {context.words.true(True, row.truth)}", "base_rate", row.truth),
        equal_precision=precision is not None and precision.gap <= context.params.target("ppv") / 2,
    )


_FACTS = {
    "threshold": threshold_facts,
    "ranking": _ranking,
    "calibration": _calibration,
    "base_rate": _base_rate,
}
_TABLES = {"base_rate": ["rates"]}
_METRICS = {"threshold": "selection_rate", "ranking": "auc", "base_rate": "base_rate"}


def slice_findings(context: Context) -> list[tuple[Finding, set[tuple[str, str]]]]:
    """Each confirmed slice, with the protected groups that it lies in."""
    words, params, found = context.words, context.params, []
    for row in rows_of(context.diagnosis.slices, found=True):
        parts = [
            (getattr(row, f"{at}_attribute"), getattr(row, f"{at}_group"))
            for at in ("first", "second", "third")
        ]
        parts = [part for part in parts if isinstance(part[0], str)]
        truth = row.truth if isinstance(row.truth, str) else ""
        facts = SliceFacts(
            members=words.within(parts),
            condition=words.reworded(as_text(row.other_slice), [*params.features, *params.other_fields]),
            truth=truth,
            rate=Figure(f"share {words.unfavourable}: the slice", row.rate),
            other_rate=Figure(f"share {words.unfavourable}: the others", row.other_rate),
            gap=Figure("gap", row.gap, "points", row.low, row.high),
            accounted_for=bool(row.accounted_for),
            people=context.affected(row.population_share, (row.gap, row.low, row.high), truth=truth),
        )
        finding = context.finding(
            row,
            facts,
            kind="slice",
            severity="medium" if facts.accounted_for else "high",
            evidence=evidence(MECHANISMS_NOTEBOOK, "slices", "slices"),
            row=[row.slice],
        )
        found.append((finding, {(row.attribute, row.group), *parts}))
    return found
