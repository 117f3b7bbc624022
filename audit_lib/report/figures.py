"""Figures as pieces of a page, and the one picture that makes each finding's case."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from audit_lib.explain.diagnosis import Diagnosis, rows_of
from audit_lib.findings.names import Words, part_of
from audit_lib.findings.reasons import sides
from audit_lib.findings.record import Finding
from audit_lib.findings.wording import WITHHELD, is_hidden
from audit_lib.measure.audit import Audit
from audit_lib.measure.harms import leading_level
from audit_lib.params.schema import Params
from audit_lib.report.html import Html, folded
from audit_lib.report.plots.causes import plot_proxies
from audit_lib.report.plots.dots import Dot, dot_panel
from audit_lib.report.plots.figure import Plot, caption, captioned, stack
from audit_lib.report.plots.rates import heatmaps, plot_rates
from audit_lib.report.plots.scores import plot_calibration, plot_roc, plot_scores
from audit_lib.report.plots.segments import plot_segments
from audit_lib.text import plural

_MOST_MAPS = 4
# Kinds whose picture needs no statistics to read.
PLAIN_PICTURES = (
    "gap",
    "change",
    "label",
    "threshold",
    "direct_use",
    "slice",
    "missingness",
    "base_rate",
    "representation",
)


def picture(figure: Figure | Axes, title: str = "", *, alt: str = "", note: str = "") -> Html:
    """Any matplotlib figure or axes, under a title. Ours have their own words, and are left out if empty."""
    whole = figure.figure.figure
    if not whole:
        return Html()
    if isinstance(whole, Plot):
        title, alt, note = title or whole.title, alt or whole.alt, note or whole.note
    alt = alt or title or "A figure added by the analyst"
    return captioned(whole, title=title, alt=alt, note=note)


def rows_about(table: pd.DataFrame, attribute: str) -> pd.DataFrame:
    """A step that was skipped leaves a table with no columns."""
    return table if table.empty else table[table["attribute"] == attribute]


def curve_pictures(bands: pd.DataFrame, roc: pd.DataFrame, rates: pd.DataFrame, params: Params) -> Html:
    """Scores, ranking and calibration of each attribute in turn. Empty where there is no score."""
    pictures = Html()
    for attribute in params.groups:
        own = rows_about(bands, attribute)
        pictures += picture(plot_scores(own, params))
        pictures += picture(plot_roc(rows_about(roc, attribute), rates, params))
        pictures += picture(plot_calibration(own, params))
    return pictures


def impact_pictures(impact: pd.DataFrame, confusion: pd.DataFrame, params: Params) -> Html:
    """The pairs of attributes with the lowest ratios. The first is open and the next few are folded."""
    panels = heatmaps(impact, confusion, params)
    maps = [picture(stack([panel])) for panel in panels[:_MOST_MAPS]]
    summary = f"{plural(len(maps) - 1, 'more pair')} of attributes"
    if left := len(panels) - len(maps):
        summary += f" (the other {left} are in impact.csv)"
    return sum(maps[:1], Html()) + folded(summary, sum(maps[1:], Html()))


def finding_pictures(
    findings: Sequence[Finding], audit: Audit, diagnosis: Diagnosis, bands: pd.DataFrame, params: Params
) -> dict[str, Html]:
    """By the finding's id. One that has no picture has an empty one."""
    pictures = {}
    for one in findings:
        plot = _matched_pairs(one, audit, params) if one.kind == "direct_use" else None
        # Where its own figures are hidden, the groups that are left would tell another story.
        if not plot and one.magnitude != WITHHELD:
            plot = _segments(one, audit, params) if one.kind in ("gap", "change") else None
            if not plot:
                level = one.level or (leading_level(audit) if one.kind != "gap" else None)
                part, within = part_of(audit, params, one.segment or None, level)
                plot = _plot(one, part, diagnosis, bands, within)
        pictures[one.id] = picture(plot) if plot else Html()
    return pictures


def _matched_pairs(finding: Finding, audit: Audit, params: Params) -> Plot | None:
    """How often each side did worse: over all pairs if that is significant, or else in the worst segment."""
    rows = [
        row
        for row in rows_of(audit.twins, attribute=finding.attribute, significant=True)
        if not is_hidden(row) and tuple(sides(row, params)) == (finding.group, finding.reference)
    ]
    if not rows:
        return None
    row, words = max(rows, key=lambda row: (pd.isna(row.segment), abs(row.difference))), Words(params)
    worse = {row.group: row.against / row.sets, row.reference: row.in_favour / row.sets}
    own, other = (words.label(row.attribute, name) for name in (finding.group, finding.reference))
    dots = _two(own, worse[finding.group], other, worse[finding.reference])
    who = words.who(row.attribute, finding.group)
    return stack([dot_panel(dots, caption("matched_pairs_finding", params=params, who=who))])


def _segments(finding: Finding, audit: Audit, params: Params) -> Plot | None:
    """The finding's gap in each segment, where it is of a segment or of a funnel."""
    if not (finding.segment or params.stages):
        return None
    rows, pair = audit.comparisons, [finding.group, finding.reference]
    rows = rows[
        (rows["attribute"] == finding.attribute) & rows["group"].isin(pair) & rows["reference"].isin(pair)
    ]
    column = next(iter(rows["segment_of"][rows["segment"] == finding.segment]), None)
    if column and column not in params.stages:
        rows = rows[(rows["segment_of"] == column) & (rows["metric"] == finding.metric)]
    else:
        rows = rows[rows["segment_of"].isna() | rows["segment_of"].isin(params.stages)]
    changes = audit.changes[audit.changes["attribute"] == finding.attribute] if len(audit.changes) else None
    return plot_segments(rows, params, changes=changes)


def _rates(
    audit: Audit, attribute: str, metric: str, truth: str = "label", against: str = ""
) -> pd.DataFrame:
    """The rows of one panel. `against` (default: the reference) is the group that the band lies round."""
    rates = audit.outcome_rates if truth == "outcome" else audit.rates
    if rates.empty:
        return rates
    rates = rates[(rates["attribute"] == attribute) & (rates["metric"] == metric)]
    return rates.assign(
        truth=truth, is_reference=rates["group"] == (against or audit.references.get(attribute))
    )


def _plot(
    finding: Finding, audit: Audit, diagnosis: Diagnosis, bands: pd.DataFrame, params: Params
) -> Plot | None:
    """One of the notebooks' plots where it makes the case, and otherwise dots from the finding's test."""
    attribute, group, reference, words = finding.attribute, finding.group, finding.reference, Words(params)
    who, other = words.pair(finding)
    match finding.kind:
        case "gap" | "ranking" | "base_rate":
            rates = _rates(audit, attribute, finding.metric, finding.truth, reference)
            plot = plot_rates(rates, params, first=group)
            if plot and not rows_of(rates, group=group, insufficient=False):
                # A small group or a pool has no dot, and the other groups' title would read as a pass.
                plot.title = caption("small_group", other=other)[0]
            return plot
        case "representation":
            rates = _rates(
                audit, attribute, rows_of(audit.data_gaps, attribute=attribute, group=group)[0].metric
            )
            shown = rates["low"][rates["group"] == group].notna().any()
            return plot_rates(rates, params, first=group) if shown else None
        case "proxy" | "driver":
            return plot_proxies(rows_about(diagnosis.probe_importance, attribute), diagnosis.shap, params)
        case "calibration" if len(bands) and finding.truth == "label":
            both = rows_about(bands[bands["group"].isin([group, reference])], attribute)
            if curves := plot_calibration(both, params):
                return curves
    row, dots = _tested(finding, diagnosis, words)
    if not dots:
        return None
    said = caption(f"{finding.kind}_finding", params=params, finding=finding, row=row, dots=dots, who=who)
    return stack([dot_panel(dots, said, shares=finding.kind not in ("threshold", "calibration"))])


def _tested(finding: Finding, diagnosis: Diagnosis, words: Words) -> tuple[Any, list[Dot]]:
    """The row of the test that made a finding, and its dots."""
    attribute, reference = finding.attribute, finding.reference
    pair = {"attribute": attribute, "group": finding.group}
    own, other = words.label(attribute, finding.group), words.label(attribute, reference)
    match finding.kind:
        case "threshold" | "calibration":
            row = rows_of(diagnosis.patterns, **pair, reference=reference, pattern=finding.kind)[0]
            return row, [
                Dot(own, 100 * row.gap, 100 * row.low, 100 * row.high, "marked"),
                Dot(other, 0 * row.gap, role="reference"),
            ]
        case "label":
            row = rows_of(diagnosis.label_effects, **pair, reference=reference)[0]
            if not (row.outcome_trusted and pd.notna(row.outcome_gap)):
                return row, _two(own, row.rate, other, row.reference_rate)
            return row, [
                *_two(f"{own}: label", row.rate, f"{other}: label", row.reference_rate),
                *_two(f"{own}: outcome", row.outcome_rate, f"{other}: outcome", row.outcome_reference_rate),
            ]
        case "direct_use" if finding.people:
            row = rows_of(diagnosis.direct_use, attribute=attribute)[0]
            flips = Dot(words.attribute(attribute), row.share, row.low, row.high, "marked")
            return row, [flips, Dot("A model blind to it", 0.0, role="reference")]
        case "missingness":
            row = rows_of(diagnosis.missingness, **pair, found=True)[0]
            return row, _two(own, row.share, other, row.reference_share)
        case "slice":
            row = rows_of(diagnosis.slices, **pair, found=True)[0]
            return row, _two("The slice", row.rate, "Others like them", row.other_rate)
    return None, []


def _two(group: str, rate: float, reference: str, reference_rate: float) -> list[Dot]:
    return [Dot(group, rate, role="marked"), Dot(reference, reference_rate, role="reference")]
