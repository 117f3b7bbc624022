"""The facts behind each section of the appendix. The template that a function renders has its wording.

Every `audit` here must have its small counts hidden already, as `load_audit` returns it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from audit_lib.data.counts import AUDITED, fate_totals
from audit_lib.explain.diagnosis import Diagnosis, rows_of
from audit_lib.findings.context import Context
from audit_lib.findings.data import small_groups
from audit_lib.findings.features import is_justified
from audit_lib.findings.names import Words
from audit_lib.findings.reasons import (
    cause_of_change,
    move_text,
    pair_cells,
    pairs_key,
    strata_sentence,
    worse_off_first,
)
from audit_lib.findings.record import Finding
from audit_lib.findings.repairs import gap_words, picked, repair_text, repair_words
from audit_lib.findings.summary import unconfirmed
from audit_lib.findings.wording import number
from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import of_kind
from audit_lib.measure.harms import worse_first
from audit_lib.measure.rates import TIE_RULE
from audit_lib.measure.rules import OVER_THE_LIMIT
from audit_lib.measure.stratified import READINGS
from audit_lib.measure.sums import tuples
from audit_lib.params.schema import Params
from audit_lib.report.figures import picture
from audit_lib.report.html import Html, render
from audit_lib.report.plots.causes import plot_repairs
from audit_lib.report.plots.segments import plot_segments
from audit_lib.report.plots.waterfall import plot_decomposition
from audit_lib.report.records.definition import coverage_table, default_coverage, load_frameworks
from audit_lib.report.tables import comparison_row
from audit_lib.store.folder import Run
from audit_lib.store.locate import notebook_series

_MOST_RATIOS, _MOST_SEGMENTS, _MOST_STRATA_SENTENCES = 6, 12, 4


def appendix(workings: Html, diagnosis: Diagnosis, params: Params) -> Html:
    """The findings' `workings`, the adjusted gaps, each feature's part, and the methods of notebook 04."""

    def chosen(table: pd.DataFrame, column: str) -> str:
        return next(iter(table[column].dropna()), "") if column in table else ""

    return render(
        "appendix",
        params=params,
        workings=workings,
        diagnosis=diagnosis,
        is_justified=is_justified,
        probe=chosen(diagnosis.probe, "estimator"),
        learner=chosen(diagnosis.label_effects, "learner"),
        formula=chosen(diagnosis.label_effects, "formula"),
    )


def repairs_section(
    repairs: pd.DataFrame, verdicts: pd.DataFrame, params: Params, thresholds: pd.DataFrame | None = None
) -> Html:
    """The best repair, who gains and loses by it, the best of each kind, and those that were not tried."""
    if verdicts.empty:
        return Html()
    tried = [row for row in rows_of(verdicts) if row.result != "not tried"]
    untried = defaultdict(list)
    for row in rows_of(verdicts, result="not tried"):
        untried[row.remark].append(row.repair)
    if not tried:
        return render("repairs", tried=tried, untried=untried)
    words, best = Words(params), picked(verdicts)
    changes = [
        row
        for way in ("gain", "loss", "average")
        if best
        for row in rows_of(repairs, repair=best.repair, measure=way)
    ]
    finalists = [row for row in tried if row.finalist]
    return render(
        "repairs",
        params=params,
        repairs=repairs,
        tried=tried,
        untried=untried,
        best=best,
        finalists=sorted(finalists, key=lambda row: not isinstance(row.pick, str)),
        gains_and_losses=_by_group(changes),
        text=repair_text(repairs, verdicts, words, thresholds),
        name_of=lambda repair: repair_words(repair, words),
        gap_words=lambda harm: gap_words(harm, words),
        picture=picture(plot_repairs(repairs, verdicts, params)),
    )


def _by_group(rows: Iterable[Any]) -> list[list[Any]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.attribute, row.group].append(row)
    return list(groups.values())


def pay(diagnosis: Diagnosis, findings: Sequence[Finding], params: Params) -> Html:
    """The parts of the first three gaps, of which those with a finding come first, and the remedies."""
    parts, found = diagnosis.decomposition, {(one.attribute, one.group) for one in findings}
    pairs = [rows for _, rows in parts.groupby(["attribute", "group"], sort=False)] if len(parts) else []
    pairs.sort(key=lambda rows: (rows["attribute"].iat[0], rows["group"].iat[0]) not in found)
    del pairs[3:]
    return render(
        "pay",
        params=params,
        pairs=list(map(rows_of, pairs)),
        picture=picture(plot_decomposition(pd.concat(pairs), params)) if pairs else "",
        adjusted=diagnosis.adjusted,
        remedies=rows_of(diagnosis.remedies),
    )


def matched_pairs(audit: Audit, params: Params) -> Html:
    if not (pairs := rows_of(audit.twins)):
        return Html()
    shifted = any(pair_cells(row, params)[3] or pd.notna(row.shift_low) for row in pairs)
    key = pairs_key(params, shift=shifted)
    return render("matched_pairs", params=params, pairs=pairs, cells_of=pair_cells, number=number, key=key)


def segments(audit: Audit, params: Params) -> Html:
    """The worst comparison in each job, stage and period, and the gaps that have changed."""
    if audit.segments.empty:
        return Html()
    return render(
        "segments",
        params=params,
        columns=audit.segments["segment_of"].dropna().unique(),
        segments=lambda columns: _with_worst(audit, list(columns), params),
        most=_MOST_SEGMENTS,
        changes=list(map(worse_off_first, tuples(audit.changes))),
        move_text=move_text,
        cause_of_change=cause_of_change,
        picture=picture(plot_segments(audit.comparisons, params, changes=audit.changes)),
    )


def _with_worst(audit: Audit, columns: list[str], params: Params) -> list[tuple[Any, dict[str, str] | None]]:
    """The segments of these columns. Those that will be shown have the cells of their worst comparison."""
    keys = ["segment", "attribute", "group", "reference", "truth", "level", "kind", "metric"]
    rows = audit.segments[audit.segments["segment_of"].isin(columns)]
    shown = rows[keys].astype(object).head(_MOST_SEGMENTS).dropna(subset="metric").fillna({"level": ""})
    found = audit.deciding_comparisons.astype(dict.fromkeys(keys, object)).fillna({"level": ""}).merge(shown)
    found = worse_first(found.assign(segment_of=None))
    worst = {row.segment: comparison_row(row, params) for row in tuples(found)}
    return [(row, worst.get(row.segment)) for row in tuples(rows)]


def scenarios(rates: pd.DataFrame, params: Params) -> Html:
    """Each group's selection rate, or its mean, in each scenario. The file has the other metrics."""
    leading = ("selection_rate", "mean", "exposure")
    shown = [row for row in rows_of(rates) if pd.notna(row.group) and row.metric in leading]
    metrics = dict.fromkeys(row.metric for row in shown)
    return render("scenarios", params=params, withheld=rates.empty, groups=_by_group(shown), metrics=metrics)


def screen_section(audit: Audit, findings: Sequence[Finding], params: Params) -> Html:
    """The disparate impact screen, the comparisons within strata, and which attributes are covered."""
    impact, harm, rare = (_ratios(audit, kind, params) for kind in ("impact", "harm", "rare"))
    stratified = sorted(
        audit.stratified.itertuples(),
        key=lambda row: (row.attribute not in params.groups, READINGS.index(row.reading)),
    )
    return render(
        "screen",
        params=params,
        audit=audit,
        impact=impact,
        lowest=_lowest(impact, params),
        harm=[row for row in harm if row.status in OVER_THE_LIMIT and not row.unspecified],
        rare=[comparison_row(row, params) for row in rare],
        most=_MOST_RATIOS,
        exceeding=OVER_THE_LIMIT,
        answered=[at for at, one in enumerate(findings, 1) if one.kind == "gap"],
        stratified=stratified,
        strata_sentences=_strata_sentences(stratified, audit, params),
        coverage=tuples(coverage_table(audit, params, load_frameworks(params))),
        mapping=default_coverage(),
    )


def _ratios(audit: Audit, kind: str, params: Params) -> list[Any]:
    """Each group against the best placed, worst first, with single attributes before pairs."""
    table = of_kind(audit.comparisons, kind)
    rows = table[table["group"] != table["reference"]].itertuples()
    return sorted(
        rows,
        key=lambda row: (
            row.unspecified,
            row.status not in OVER_THE_LIMIT and row.standing != "breach",
            not row.significant and row.status in OVER_THE_LIMIT,
            row.attribute not in params.groups,
            ("critical", "warning", "fail", "pass", "insufficient").index(row.status),
            0 if math.isnan(row.value) else row.value if kind == "impact" else -row.value,
        ),
    )


def _lowest(ratios: list[Any], params: Params) -> list[Any]:
    """The first few ratios under the limit, with one for each pair, and each other attribute's lowest."""
    shown: list[Any] = []
    seen = set()
    for row in ratios:
        single, under = row.attribute in params.groups, row.status in OVER_THE_LIMIT
        leads = row.attribute not in seen and (single or under)
        if leads or (single and under and len(shown) < _MOST_RATIOS):
            shown.append(row)
        seen.add(row.attribute)
    shown.sort(key=lambda row: row.attribute not in params.groups)
    return shown[: _MOST_RATIOS + len(params.groups)]


def _strata_sentences(stratified: list[Any], audit: Audit, params: Params) -> list[str]:
    """One for each reading of each attribute, about the largest group that it is true of."""
    people = audit.confusion.set_index(["attribute", "group"])["people"].fillna(0).to_dict()
    single = [row for row in stratified if row.attribute in params.groups]
    by_size = sorted(single, key=lambda row: people[row.attribute, row.group])
    largest = {(row.attribute, row.reading): row for row in by_size}
    leading = [row for row in single if row is largest[row.attribute, row.reading]][:_MOST_STRATA_SENTENCES]
    return [strata_sentence(audit, row.attribute, row.group, row.reference, caution=False) for row in leading]


def not_audited(audit: Audit, diagnosis: Diagnosis, params: Params) -> Html:
    """Small groups, gaps that are not significant, and the checks that did not run, grouped by why."""
    skipped = defaultdict(list)
    checks = diagnosis.skipped.reindex(columns=["check", "needs", "reason"]).astype(object)
    for check, needs, reason in checks.where(checks.notna(), "").to_numpy():
        # Amounts on record, such as a payroll, have no model whose tests could be missed.
        if params.deployed or params.measured.binary or check.startswith("Causes"):
            skipped[reason, "" if reason else needs].append(check)
    return render(
        "not_audited",
        params=params,
        small_groups=rows_of(small_groups(Context(audit, params, Diagnosis()))),
        unconfirmed=rows_of(unconfirmed(Context(audit, params, diagnosis))),
        comparison_row=comparison_row,
        skipped=skipped,
    )


def method(run: Run, audit: Audit) -> Html:
    """The rules and the intervals that applied, the rows left out, and what identifies the run."""
    params, fates = run.params, audit.exclusions
    return render(
        "method",
        params=params,
        audit=audit,
        judged=[metric for metric in params.metrics if metric in set(audit.rates["metric"])],
        scales=dict(zip(audit.all_rates["metric"], audit.all_rates["scale"], strict=True)),
        tie_rule=TIE_RULE,
        threshold=run.facts("model").get("threshold"),
        sampled=run.facts("sample").get("rows"),
        read=None if params.hide_counts_under else sum(fate_totals(fates).values()),
        left_out=fates[(fates["fate"] != AUDITED) & fates["rows"].notna()],
        name=run.folder.name,
        provenance=run.provenance,
        notebooks=run.manifest.get("notebooks") or [path.stem for path in notebook_series(params)],
    )
