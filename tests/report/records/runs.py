"""Finished run folders, made by the notebooks' own steps with no kernel."""

import tempfile
from pathlib import Path

import pandas as pd

from audit_lib.api import measure_table
from audit_lib.findings.record import Conclusion, Finding, finalised, overall_verdicts
from audit_lib.privacy.protect import hide_small_counts
from audit_lib.report.html import page
from audit_lib.report.sections import screen_section
from audit_lib.store.datasets import audited_table
from audit_lib.store.results import load_audit, save_audit, save_conclusion
from audit_lib.workbook.dataset import keep_rows, read_rows
from audit_lib.workbook.deciding import keep_decisions
from audit_lib.workbook.sections import write_records
from tests.support import create_run, finish, load_params


def people(columns, *cells):
    """A row a person, from cells of the columns' values and then how many."""
    return pd.DataFrame([cell[:-1] for cell in cells for _ in range(cell[-1])], columns=columns.split())


def selected(**groups):
    """`sex` and `hired`, from (hired, applied) for each group."""
    cells = [(name, yes, n) for name, (k, total) in groups.items() for yes, n in ((1, k), (0, total - k))]
    return people("sex hired", *cells)


def gap(attribute, severity="high", **fields):
    return Finding(
        **{"title": "A gap", "claim": "", "kind": "gap"} | fields, severity=severity, attribute=attribute
    )


def make_run(folder, data, findings=(), params_file=None, **keys):
    """`data` is a frame or a path. Runs made in the same `folder` share an outputs folder."""
    if isinstance(data, pd.DataFrame):
        path = Path(tempfile.mkdtemp(dir=folder)) / "people.csv"
        data.to_csv(path, index=False)
        data = path
    params = load_params(params_file, overrides=keys | ({"data": str(data)} if data else {}))
    run = create_run(params, folder / "outputs")
    keep_decisions(run, keep_rows(run, read_rows(run)), None)
    table, counted = audited_table(run)
    save_audit(run, hide_small_counts(measure_table(table, counted), counted))
    audit, found = load_audit(run), finalised(findings, params, run.started)
    verdict, verdicts = overall_verdicts(found, dict(audit.parity[["attribute", "verdict"]].to_numpy()))
    conclusion = Conclusion(verdict, "The summary.", found, verdicts)
    save_conclusion(run, conclusion)
    body = screen_section(audit, found, params) + write_records(run, audit, conclusion)
    (run.folder / "report.html").write_text(page(params.name, body), encoding="utf-8")
    finish(run)
    return run


def report(run, name="report.html"):
    return (run.folder / name).read_text(encoding="utf-8").partition("<body>")[2]
