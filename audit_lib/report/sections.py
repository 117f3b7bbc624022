"""The facts behind each section of the report on decisions. The template that it renders has its wording."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from audit_lib.data.counts import AUDITED, fate_totals
from audit_lib.data.engine import file_hash
from audit_lib.explain.diagnosis import Diagnosis, rows_of
from audit_lib.findings.context import Context
from audit_lib.findings.data import small_groups
from audit_lib.findings.gather import planted_mechanisms
from audit_lib.findings.names import Words
from audit_lib.findings.reasons import (
    cause_of_change,
    move_text,
    pair_cells,
    pairs_key,
    strata_sentence,
    worse_off_first,
)
from audit_lib.findings.repairs import gap_words, picked, repair_text, repair_words
from audit_lib.findings.summary import unconfirmed
from audit_lib.findings.templating import fill, one_line
from audit_lib.findings.wording import number
from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import of_kind
from audit_lib.measure.harms import worse_first
from audit_lib.measure.rates import TIE_RULE
from audit_lib.measure.rules import OVER_THE_LIMIT
from audit_lib.measure.stratified import READINGS
from audit_lib.measure.sums import tuples
from audit_lib.params.decisions import SYNTHETIC
from audit_lib.params.schema import Params
from audit_lib.privacy.marks import marks_of
from audit_lib.report.conclusion import Sections, finding_cards
from audit_lib.report.figures import (
    PLAIN_PICTURES,
    curve_pictures,
    finding_pictures,
    impact_pictures,
    picture,
)
from audit_lib.report.html import Html, folded, render
from audit_lib.report.plots.causes import plot_repairs
from audit_lib.report.plots.rates import plot_distributions
from audit_lib.report.plots.scores import plot_thresholds
from audit_lib.report.plots.segments import plot_segments
from audit_lib.report.plots.waterfall import plot_decomposition
from audit_lib.report.records.definition import Sources, coverage_table, default_coverage, load_frameworks
from audit_lib.report.records.pages import file_records
from audit_lib.report.tables import comparison_row, group_tables, in_words
from audit_lib.store.datasets import audited_table
from audit_lib.store.locate import notebook_series

_MOST_PICTURES, _MOST_RATIOS, _MOST_SEGMENTS, _MOST_STRATA_SENTENCES = 3, 6, 12, 4


@dataclass(repr=False)
class Report(Sections):
    """The sections of the report on a model's decisions. Its `audit` has its small counts hidden already."""

    audit: Audit
    diagnosis: Diagnosis

    @cached_property
    def _context(self) -> Context:
        return Context(self.params, self.audit, self.diagnosis)

    def _section(self, template: str, **facts: Any) -> Html:
        return render(template, params=self.params, audit=self.audit, diagnosis=self.diagnosis, **facts)

    @cached_property
    def _pictures(self) -> tuple[dict[str, Html], dict[str, Html]]:
        """Those beside the first few findings, and those in the appendix."""
        found, bands = self.conclusion.findings, self.run.load("score_bands")
        pictures = finding_pictures(found, self.audit, self.diagnosis, bands, self.params)
        plain = [one.id for one in found[:_MOST_PICTURES] if one.kind in PLAIN_PICTURES]
        return {name: pictures.pop(name) for name in plain}, pictures

    def findings(self) -> Html:
        """In brief. `appendix` has the rest of each."""
        return self._cards(self._pictures[0], "brief")

    def pay(self) -> Html:
        """The parts of the first three gaps, of which those with a finding come first, and the remedies."""
        parts = self.diagnosis.decomposition
        found = {(one.attribute, one.group) for one in self.conclusion.findings}
        pairs = [rows for _, rows in parts.groupby(["attribute", "group"], sort=False)] if len(parts) else []
        pairs.sort(key=lambda rows: (rows["attribute"].iat[0], rows["group"].iat[0]) not in found)
        drawn = picture(plot_decomposition(pd.concat(pairs[:3]), self.params)) if pairs else ""
        return self._section("pay", pairs=list(map(rows_of, pairs[:3])), picture=drawn)

    def does_not_show(self) -> Html:
        return self._section("does_not_show", synthetic=self.params.data == SYNTHETIC)

    def appendix(self) -> Html:
        """The findings' workings, the adjusted gaps, each feature's part, and the methods of notebook 04."""
        workings = finding_cards(self.conclusion.findings, self._pictures[1], "workings")
        return self._section("appendix", workings=workings)

    def repairs(self) -> Html:
        tables = self.diagnosis.repairs, self.diagnosis.repair_verdicts
        return repairs_section(*tables, self.params, self.audit.thresholds)

    def rates(self) -> Html:
        run, audit, params, lead = self.run, self.audit, self.params, self._context.lead
        has_spread = run.stored("metrics/distributions.csv").exists()
        return self._section(
            "measurements",
            matched_pairs=self._matched_pairs(),
            segments=self._segments(),
            further=in_words(audit.further_comparisons, params),
            rates=group_tables(audit, params),
            spread=picture(plot_distributions(run.load("distributions"), params)) if has_spread else "",
            resampled=run.load("bootstrap"),
            heatmaps=impact_pictures(lead.audit.impact, lead.audit.confusion, lead.params),
        )

    def _matched_pairs(self) -> Html:
        if not (pairs := rows_of(self.audit.twins)):
            return Html()
        shifted = any(pair_cells(row, self.params)[3] or pd.notna(row.shift_low) for row in pairs)
        key = pairs_key(self.params, shift=shifted)
        return self._section("matched_pairs", pairs=pairs, cells_of=pair_cells, number=number, key=key)

    def _segments(self) -> Html:
        """The worst comparison in each job, stage and period, and the gaps that have changed."""
        if (audit := self.audit).segments.empty:
            return Html()
        return self._section(
            "segments",
            segments=lambda columns: _with_worst(audit, list(columns), self.params),
            most=_MOST_SEGMENTS,
            changes=list(map(worse_off_first, tuples(audit.changes))),
            move_text=move_text,
            cause_of_change=cause_of_change,
            picture=picture(plot_segments(audit.comparisons, self.params, changes=audit.changes)),
        )

    def curves(self) -> Html:
        bands, roc = self.run.load("score_bands"), self.run.load("roc")
        pictures = curve_pictures(bands, roc, self._context.lead.audit.rates, self.params)
        thresholds = picture(plot_thresholds(self.audit.thresholds, self.params))
        return folded("Scores, ranking and calibration by group", pictures) + folded(
            "Selection and gaps at other thresholds", thresholds
        )

    def scenarios(self) -> Html:
        """Each group's selection rate, or its mean, in each scenario. The file has the other metrics."""
        if not self.params.scenarios:
            return Html()
        rates, leading = self.run.load("scenario_rates"), ("selection_rate", "mean", "exposure")
        shown = [row for row in rows_of(rates) if pd.notna(row.group) and row.metric in leading]
        metrics = dict.fromkeys(row.metric for row in shown)
        return self._section("scenarios", withheld=rates.empty, groups=_by_group(shown), metrics=metrics)

    def screen(self) -> Html:
        """The disparate impact screen, the comparisons within strata, and which attributes are covered.

        Amounts, and rankings with no `top_k`, select nobody and so have none.
        """
        audit, params = self.audit, self.params
        if audit.impact.empty:
            return Html()
        impact, harm, rare = (_ratios(audit, kind, params) for kind in ("impact", "harm", "rare"))
        stratified = sorted(
            audit.stratified.itertuples(),
            key=lambda row: (row.attribute not in params.groups, READINGS.index(row.reading)),
        )
        return self._section(
            "screen",
            impact=impact,
            lowest=_lowest(impact, params),
            harm=[row for row in harm if row.status in OVER_THE_LIMIT and not row.unspecified],
            rare=[comparison_row(row, params) for row in rare],
            most=_MOST_RATIOS,
            exceeding=OVER_THE_LIMIT,
            answered=[at for at, one in enumerate(self.conclusion.findings, 1) if one.kind == "gap"],
            stratified=stratified,
            strata_sentences=_strata_sentences(stratified, audit, params),
            coverage=tuples(coverage_table(audit, params, load_frameworks(params))),
            mapping=default_coverage(),
        )

    def records(self) -> Html:
        """It is empty without `frameworks`. It also saves their files, and the table of coverage."""
        run, params, log = self.run, self.params, self.run.folder / "data" / "output_log.parquet"
        run.write(coverage=coverage_table(self.audit, params, load_frameworks(params)))
        columns = tuple(pq.read_schema(log).names) if log.exists() else ()
        sources = Sources(
            audit=self.audit,
            params=params,
            provenance=run.provenance,
            day=run.started,
            rows=lambda: audited_table(run),
            scored="score" in columns or bool(params.score),
            log_columns=columns,
            log_sha256=file_hash(log) if columns and params.frameworks else "",
            repairs=run.load("repairs"),
            repair_verdicts=run.load("repair_verdicts"),
            pay_gaps=run.load("pay_gaps"),
        )
        records = file_records(run, sources, self.conclusion)
        return records + self._section("two_ratios") if "nyc_ll144" in params.frameworks else records

    def not_audited(self) -> Html:
        """Small groups, gaps that are not significant, and the checks that did not run, grouped by why."""
        skipped = defaultdict(list)
        checks = self.diagnosis.skipped.reindex(columns=["check", "needs", "reason"]).astype(object)
        for check, needs, reason in checks.where(checks.notna(), "").to_numpy():
            # Amounts on record, such as a payroll, have no model whose tests could be missed.
            if self.params.deployed or self.params.measured.binary or check.startswith("Causes"):
                skipped[reason, "" if reason else needs].append(check)
        return self._section(
            "not_audited",
            small_groups=rows_of(small_groups(self._context)),
            unconfirmed=rows_of(unconfirmed(self._context)),
            comparison_row=comparison_row,
            skipped=skipped,
        )

    def method(self) -> Html:
        """The rules and the intervals that applied, the rows left out, and what identifies the run."""
        run, audit, params, fates = self.run, self.audit, self.params, self.audit.exclusions
        return self._section(
            "method",
            run=run,
            judged=[metric for metric in params.metrics if metric in set(audit.rates["metric"])],
            scales=dict(zip(audit.all_rates["metric"], audit.all_rates["scale"], strict=True)),
            tie_rule=TIE_RULE,
            read=None if marks_of(fates).any() else sum(fate_totals(fates).values()),
            left_out=fates[(fates["fate"] != AUDITED) & fates["rows"].notna()],
            notebooks=run.manifest.get("notebooks") or [path.stem for path in notebook_series(params)],
        ) + render("glossary", params=self._context.lead.params, synthetic=params.data == SYNTHETIC)

    def checklist(self) -> Html:
        """The audit's checks on itself. Only this step reads the planted settings, after the diagnosis."""
        audit, params = self._context.lead.audit, self.params
        rows: list[dict[str, object]] = []

        def check(name: str, met: object, caller: Callable[[], str]) -> str:
            rows.append({"check": name, "met": bool(met), "detail": one_line(caller())})
            return ""

        pairs = audit.confusion.loc[~audit.confusion["attribute"].isin(params.groups), ["attribute", "group"]]
        fill(
            "checklist.j2",
            check=check,
            params=params,
            audit=audit,
            findings=self.conclusion.findings,
            bare=audit.rates["low"].isna() & ~audit.rates["insufficient"] & ~marks_of(audit.rates),
            pairs=len(pairs),
            small_pairs=len(small.merge(pairs)) if len(small := small_groups(self._context.lead)) else 0,
            cross_check=self.run.load("cross_check"),
            provenance=self.run.provenance,
            planted=planted_mechanisms(params.synthetic) if params.data == SYNTHETIC else None,
        )
        self.run.write(checklist=(checks := pd.DataFrame(rows)))
        return render("checklist", checks=checks, unmet=checks[~checks["met"]])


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


def _with_worst(audit: Audit, columns: list[str], params: Params) -> list[tuple[Any, dict[str, str] | None]]:
    """The segments of these columns. Those that will be shown have the cells of their worst comparison."""
    keys = ["segment", "attribute", "group", "reference", "truth", "level", "kind", "metric"]
    rows = audit.segments[audit.segments["segment_of"].isin(columns)]
    shown = rows[keys].astype(object).head(_MOST_SEGMENTS).dropna(subset="metric").fillna({"level": ""})
    found = audit.deciding_comparisons.astype(dict.fromkeys(keys, object)).fillna({"level": ""}).merge(shown)
    found = worse_first(found.assign(segment_of=None))
    worst = {row.segment: comparison_row(row, params) for row in tuples(found)}
    return [(row, worst.get(row.segment)) for row in tuples(rows)]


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
