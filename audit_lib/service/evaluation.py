"""One evaluation: the check, its findings and a page, stored as a run folder. It needs no kernel."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from audit_lib.api import measure_table
from audit_lib.data.engine import fingerprint
from audit_lib.data.open import open_table
from audit_lib.data.scan import clustered
from audit_lib.data.table import Table
from audit_lib.errors import InputError
from audit_lib.findings.context import Context
from audit_lib.findings.gather import workbook_findings
from audit_lib.findings.record import Conclusion, finalised
from audit_lib.findings.summary import conclude, decision_outline
from audit_lib.measure.audit import Audit
from audit_lib.params.schema import Params
from audit_lib.privacy.protect import hide_small_counts
from audit_lib.report.conclusion import finding_cards, first_screen
from audit_lib.report.figures import impact_pictures
from audit_lib.report.html import Html, page, render
from audit_lib.report.records.definition import Sources
from audit_lib.report.records.pages import file_records
from audit_lib.report.tables import comparison_row, comparisons_table, group_tables
from audit_lib.run.publish import INCIDENT_FILE, save_card_and_incident
from audit_lib.service.answer import answer, exceeding, is_stated, without_direction
from audit_lib.service.request import Allowed, in_request_words, without_cells
from audit_lib.store.folder import Run, create_run, finish, read_json, write_json
from audit_lib.store.migration import migrated_evaluation
from audit_lib.store.results import save_audit, save_conclusion
from audit_lib.text import plural

ENGINE = "check"
RESULT_FILE = "evaluation.json"


def evaluate(params: Params, allowed: Allowed, outputs: Path, manifest: Mapping[str, Any]) -> Run:
    """Bad input leaves no folder, and a folder counts only once `finish` has marked it."""
    audit, table = _measured(params, allowed)
    conclusion, data_sha256 = _concluded(audit, params), fingerprint(table)
    if not is_stated(params):
        audit, conclusion = without_direction(audit, conclusion)
    run = create_run(params, outputs)
    try:
        run.update_manifest(engine=ENGINE, evaluated=datetime.now(UTC).isoformat(), **manifest)
        run.record(data_sha256=data_sha256, model_version=params.model_version)
        _store(run, params, audit, conclusion, table)
        finish(run)
    except Exception as error:
        run.update_manifest(status="failed", error=type(error).__name__)
        raise
    return run


def _measured(params: Params, allowed: Allowed) -> tuple[Audit, Table]:
    try:
        # Checked again here, because the files may have changed while the request waited.
        table = open_table(allowed.source(str(params.data)), params)
        return hide_small_counts(measure_table(table, clustered(table, params)), params), table
    except InputError as error:
        raise type(error)(without_cells(in_request_words(str(error)), params)) from None


def _concluded(audit: Audit, params: Params) -> Conclusion:
    """No notebook ran, so the tables are a finding's only evidence."""
    findings = [
        replace(finding, evidence=[link for link in finding.evidence if link.startswith("metrics/")])
        for finding in workbook_findings(audit, params)
    ]
    findings = finalised(findings, params, datetime.now(UTC).date())
    return conclude(findings, decision_outline(findings, Context(params, audit)), params)


def _store(run: Run, params: Params, audit: Audit, conclusion: Conclusion, table: Table) -> None:
    save_audit(run, audit)
    save_conclusion(run, conclusion)
    about = run.manifest | run.provenance | {"direction_stated": is_stated(params)}
    save_card_and_incident(run.folder, about, conclusion, audit)
    result = {
        "evaluation_id": run.folder.name,
        "model_id": params.name,
        "model_version": params.model_version,
        "created": run.manifest["started"],
        "dataset_uri": params.data,
        "data_sha256": run.provenance["data_sha256"],
        "verdict": conclusion.verdict,
        "summary": conclusion.summary,
        "incident": (run.folder / INCIDENT_FILE).exists(),
        **answer(audit, params),
    }
    write_json(run.folder / RESULT_FILE, result)
    sources = Sources(
        audit=audit,
        params=params,
        provenance=run.provenance,
        day=run.started,
        rows=lambda: (table, params),
        scored=bool(params.score),
        diagnosed=False,
    )
    records = file_records(run, sources, conclusion)
    (run.folder / "report.html").write_text(
        _page(result, conclusion, audit, params, records), encoding="utf-8"
    )


def _page(result: dict[str, Any], conclusion: Conclusion, audit: Audit, params: Params, records: Html) -> str:
    title = params.name + (f", version {params.model_version}" if params.model_version else "")
    subtitle = f"Bias evaluation of {plural(audit.rows, 'record')} on {result['created'][:10]}"
    body = render(
        "service_evaluation",
        result=result,
        params=params,
        first_screen=first_screen(conclusion, title=title, subtitle=subtitle, warnings=audit.warnings),
        breaches=pd.DataFrame(comparison_row(row, params) for row in exceeding(audit).itertuples()),
        ratios=comparisons_table(audit.comparisons, params, ratios=True),
        heatmaps=impact_pictures(audit.impact, audit.confusion, params),
        findings=finding_cards(conclusion.findings, {}),
        tables=group_tables(audit, params),
        records=records,
    )
    return page(title, body)


def find_evaluation(outputs: Path, evaluation_id: str) -> Run | None:
    """The evaluation of that id, if it finished."""
    run = Run(outputs / evaluation_id)
    return run if re.fullmatch(r"\d[\w.-]*", evaluation_id) and _manifest(run) else None


def evaluations(outputs: Path, **wanted: Any) -> list[Run]:
    """The finished evaluations whose manifests hold the `wanted` values, newest first."""
    manifests = {folder: _manifest(Run(folder)) for folder in outputs.glob("[0-9]*")}
    found = [folder for folder, one in manifests.items() if one and wanted.items() <= one.items()]
    return list(map(Run, sorted(found, key=lambda folder: manifests[folder]["evaluated"], reverse=True)))


def result_of(run: Run) -> dict[str, Any]:
    return migrated_evaluation(read_json(run.folder / RESULT_FILE))


def _manifest(run: Run) -> dict[str, Any]:
    """Empty unless the evaluation finished."""
    with suppress(OSError, ValueError):
        manifest = run.manifest
        if manifest.get("status") == "finished" and (run.folder / RESULT_FILE).is_file():
            return manifest
    return {}
