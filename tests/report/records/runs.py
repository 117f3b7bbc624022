"""Finished run folders, made by the notebooks' own steps with no kernel."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from audit_lib import workbook as wb
from tests.explain.steps import measure_gaps
from tests.support import finish, new_run


def people(columns, *cells):
    """A row a person, from cells of the columns' values and then how many."""
    return pd.DataFrame([cell[:-1] for cell in cells for _ in range(cell[-1])], columns=columns.split())


def selected(**groups):
    """`sex` and `hired`, from (hired, applied) for each group."""
    cells = [(name, yes, n) for name, (k, total) in groups.items() for yes, n in ((1, k), (0, total - k))]
    return people("sex hired", *cells)


def gap(attribute, severity="high", **fields):
    """A finding that an analyst has changed to read as one of the workbook's own."""
    own = wb.analyst_finding(title="A gap", claim="It is wide.", severity=severity, attribute=attribute)
    return replace(own, **{"kind": "gap", "source": "workbook"} | fields)


def make_run(folder, data, findings=(), params_file=None, **keys):
    """`data` is a frame or a path. Runs made in the same `folder` share an outputs folder."""
    if isinstance(data, pd.DataFrame):
        path = Path(tempfile.mkdtemp(dir=folder)) / "people.csv"
        data.to_csv(path, index=False)
        data = path
    run = new_run(folder / "outputs", params_file, **keys | ({"data": str(data)} if data else {}))
    wb.keep_rows(run, wb.read_rows(run))
    wb.decide(run, None)
    measure_gaps(run)
    sections = wb.conclude(run, findings)
    body = sections.screen() + sections.records()
    (run.folder / "report.html").write_text(f"<body>{body.markup}</body>", encoding="utf-8")
    finish(run)
    return run


def report(run, name="report.html"):
    return (run.folder / name).read_text(encoding="utf-8").partition("<body>")[2]
