"""Finished run folders, made by the notebooks' own steps with no kernel."""

import tempfile
from pathlib import Path

import pandas as pd

from audit_lib import workbook as wb
from audit_lib.findings.record import Finding
from tests.explain.steps import measure_gaps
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
