"""The report's sections and the regulators' records, from the tables that earlier notebooks saved."""

from dataclasses import asdict
from functools import cached_property

import pandas as pd
import pyarrow.parquet as pq

from audit_lib.data.engine import file_hash
from audit_lib.findings import summary
from audit_lib.findings.gate import judge
from audit_lib.findings.gather import checklist
from audit_lib.findings.names import leading_part
from audit_lib.findings.record import Conclusion, Finding
from audit_lib.measure.audit import Audit
from audit_lib.params.decisions import SYNTHETIC
from audit_lib.report import figures, sections
from audit_lib.report.conclusion import finding_cards, recommendations, run_screen
from audit_lib.report.html import Html, folded, render
from audit_lib.report.plots.rates import plot_distributions
from audit_lib.report.plots.scores import plot_thresholds
from audit_lib.report.records.definition import Sources, coverage_table, load_frameworks
from audit_lib.report.records.pages import file_records
from audit_lib.report.tables import group_tables, in_words
from audit_lib.run.gate import save_summary
from audit_lib.spans import findings as span_summary
from audit_lib.spans import sections as span_sections
from audit_lib.spans.figures import span_finding_pictures
from audit_lib.spans.report import concluded_report
from audit_lib.store.datasets import audited_table
from audit_lib.store.folder import Run
from audit_lib.store.results import load_audit, load_diagnosis
from audit_lib.workbook.own_checks import added_tables


def write_records(run: Run, audit: Audit, conclusion: Conclusion) -> Html:
    """Returns the records' section of the report, which is empty without `frameworks`.

    `audit` must have its small counts hidden already, as `load_audit` returns it.
    """
    params = run.params
    gate = judge(audit, params, params.gate_on, conclusion.findings, run.started)
    run.save_facts("gate", asdict(gate))
    save_summary(run, gate, conclusion)
    run.write(coverage=coverage_table(audit, params, load_frameworks(params)))
    return file_records(run, _sources(run, audit), conclusion)


def _sources(run: Run, audit: Audit) -> Sources:
    log = run.folder / "data" / "output_log.parquet"
    columns = tuple(pq.read_schema(log).names) if log.exists() else ()
    return Sources(
        audit=audit,
        params=run.params,
        provenance=run.provenance,
        day=run.started,
        rows=lambda: audited_table(run),
        scored="score" in columns or bool(run.params.score),
        log_columns=columns,
        log_sha256=file_hash(log) if columns and run.params.frameworks else "",
        repairs=run.load("repairs"),
        repair_verdicts=run.load("repair_verdicts"),
        pay_gaps=run.load("pay_gaps"),
    )


_MOST_PICTURES = 3


class Report:
    """The sections of the report on a model's decisions."""

    def __init__(self, run: Run, findings: list[Finding]) -> None:
        self.run, self.params = run, run.params
        self.audit, self.diagnosis = load_audit(run), load_diagnosis(run)
        self.conclusion = summary.conclude(findings, self.audit, self.params, self.diagnosis)
        self._lead, self._lead_params = leading_part(self.audit, self.params)

    def first_screen(self) -> Html:
        return run_screen(self.run, self.conclusion, load_frameworks(self.params))

    @cached_property
    def _pictures(self) -> tuple[dict[str, Html], dict[str, Html]]:
        """Those beside the first few findings, and those in the appendix."""
        found, bands = self.conclusion.findings, self.run.load("score_bands")
        pictures = figures.finding_pictures(found, self.audit, self.diagnosis, bands, self.params)
        plain = [one.id for one in found[:_MOST_PICTURES] if one.kind in figures.PLAIN_PICTURES]
        return {name: pictures.pop(name) for name in plain} | added_tables(self.run), pictures

    def findings(self) -> Html:
        """In brief. `appendix` has the rest of each."""
        return finding_cards(self.conclusion.findings, self._pictures[0], "brief", self.run)

    def recommendations(self) -> Html:
        return recommendations(self.conclusion, self.params, self.run.started)

    def pay(self) -> Html:
        """What explains a gap in an amount, and what raises would cost."""
        return sections.pay(self.diagnosis, self.conclusion.findings, self.params)

    def appendix(self) -> Html:
        """Where the part to read ends, and then the findings' workings."""
        workings = finding_cards(self.conclusion.findings, self._pictures[1], "workings")
        return sections.appendix(workings, self.diagnosis, self.params)

    def repairs(self) -> Html:
        tables = self.diagnosis.repairs, self.diagnosis.repair_verdicts
        return sections.repairs_section(*tables, self.params, self.audit.thresholds)

    def rates(self) -> Html:
        run, audit, params = self.run, self.audit, self.params
        spread = (
            run.load("distributions") if run.stored("metrics/distributions.csv").exists() else pd.DataFrame()
        )
        return render(
            "measurements",
            params=params,
            matched_pairs=sections.matched_pairs(audit, params),
            segments=sections.segments(audit, params),
            further=in_words(audit.further_comparisons, params),
            rates=group_tables(audit, params),
            spread=figures.picture(plot_distributions(spread, params)),
            resampled=run.load("bootstrap"),
            heatmaps=figures.impact_pictures(self._lead.impact, self._lead.confusion, self._lead_params),
        )

    def curves(self) -> Html:
        bands, roc = self.run.load("score_bands"), self.run.load("roc")
        pictures = figures.curve_pictures(bands, roc, self._lead.rates, self.params)
        thresholds = figures.picture(plot_thresholds(self.audit.thresholds, self.params))
        return folded("Scores, ranking and calibration by group", pictures) + folded(
            "Selection and gaps at other thresholds", thresholds
        )

    def scenarios(self) -> Html:
        return (
            sections.scenarios(self.run.load("scenario_rates"), self.params)
            if self.params.scenarios
            else Html()
        )

    def screen(self) -> Html:
        """Amounts, and rankings with no `top_k`, select nobody and so have none."""
        if self.audit.impact.empty:
            return Html()
        return sections.screen_section(self.audit, self.conclusion.findings, self.params)

    def records(self) -> Html:
        """It also saves the gate's outcome and the frameworks' files."""
        records = write_records(self.run, self.audit, self.conclusion)
        two_ratios = "nyc_ll144" in self.params.frameworks
        return records + render("two_ratios", params=self.params) if two_ratios else records

    def not_audited(self) -> Html:
        return sections.not_audited(self.audit, self.diagnosis, self.params)

    def does_not_show(self) -> Html:
        return render("does_not_show", params=self.params, synthetic=self.params.data == SYNTHETIC)

    def method(self) -> Html:
        glossary = render("glossary", params=self._lead_params, synthetic=self.params.data == SYNTHETIC)
        return sections.method(self.run, self.audit) + glossary

    def checklist(self) -> Html:
        run, found = self.run, self.conclusion.findings
        checks = checklist(
            self._lead, found, self.params, cross_check=run.load("cross_check"), provenance=run.provenance
        )
        run.write(checklist=checks)
        return render("checklist", checks=checks, unmet=checks[~checks["met"].astype(bool)])


class SpanReport:
    """The sections of the report on a de-identification model."""

    def __init__(self, run: Run, findings: list[Finding]) -> None:
        self.run, self.params, self.audit = run, run.params, concluded_report(run, findings)
        self.conclusion = span_summary.conclude(self.audit, findings, self.params)

    def first_screen(self) -> Html:
        return span_sections.opening(self.run, self.audit, self.conclusion)

    def findings(self) -> Html:
        found = self.conclusion.findings
        return finding_cards(
            found,
            span_finding_pictures(found, self.audit, self.params) | added_tables(self.run),
            run=self.run,
        )

    def recommendations(self) -> Html:
        return recommendations(self.conclusion, self.params, self.run.started)

    def gate(self) -> Html:
        return span_sections.section("gate", self.run, self.audit)

    def rates(self) -> Html:
        return span_sections.section("rates", self.run, self.audit)

    def kinds(self) -> Html:
        return span_sections.section("kinds", self.run, self.audit)

    def not_audited(self) -> Html:
        return span_sections.section("not_audited", self.run, self.audit)

    def method(self) -> Html:
        return span_sections.section("method", self.run, self.audit)
