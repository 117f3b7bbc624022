"""Notebook 05: the findings, and the report on them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from audit_lib.findings import summary
from audit_lib.findings.context import Context
from audit_lib.findings.gather import workbook_findings
from audit_lib.findings.record import Finding, finalised
from audit_lib.measure.audit import Audit
from audit_lib.run.gate import judge_findings, load_result, save_gate
from audit_lib.spans import findings as spans
from audit_lib.spans.report import load_report
from audit_lib.store.folder import Run
from audit_lib.store.results import load_audit, load_diagnosis, save_conclusion
from audit_lib.workbook.own_checks import added_tables, with_added_findings

if TYPE_CHECKING:
    from audit_lib.report.sections import Report
    from audit_lib.report.spans import SpanReport


def find(run: Run) -> list[Finding]:
    """Gather the findings from the saved tables and the params. One cause is one finding.

    From here on, the notebook's own matplotlib figures take the report's look.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    list of Finding
        Worst first, each with an id, an owner and a date.

    Examples
    --------
    >>> findings = wb.find(run)
    """
    from matplotlib import rcParams

    from audit_lib.report.plots.figure import OWN_FIGURES

    rcParams.update(OWN_FIGURES)
    if run.params.gold:
        found = spans.find(load_report(run), run.load("like_for_like"), run.params)
    else:
        found = workbook_findings(load_audit(run), run.params, load_diagnosis(run))
    found = finalised(with_added_findings(run, found), run.params, run.started, run.manifest.get("due_dates"))
    run.update_manifest(found={one.id: one.severity for one in found})
    return found


def conclude(run: Run, findings: Sequence[Finding]) -> "Report | SpanReport":
    """Reach the verdict, and save `findings.json` and the gate's outcome.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.
    findings : list of Finding
        What `find` gave, with any of your own.

    Returns
    -------
    Report or SpanReport
        Its methods are the report's sections.

    Examples
    --------
    >>> report = wb.conclude(run, findings)
    >>> report.first_screen()
    """
    from audit_lib.report.sections import Report
    from audit_lib.report.spans import SpanReport

    # `find` has added the params' findings already.
    params, result = run.params.model_copy(update={"findings": []}), load_result(run)
    findings = finalised(findings, params, run.started, run.manifest.get("due_dates"))
    gate, own_tables = judge_findings(run, result, findings), added_tables(run)
    report: Report | SpanReport
    if isinstance(result, Audit):
        context = Context(params, result, load_diagnosis(run))
        conclusion = summary.conclude(findings, summary.decision_outline(findings, context), params)
        report = Report(run, conclusion, own_tables, result, context.diagnosis)
    else:
        conclusion = summary.conclude(findings, spans.span_outline(findings, result, gate, params), params)
        report = SpanReport(run, conclusion, own_tables, result, gate)
    save_conclusion(run, conclusion)
    save_gate(run, gate, conclusion)
    return report
