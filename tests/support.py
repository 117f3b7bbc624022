"""Tables and runs that several test modules share.

Tests use `audit_lib`'s top-level names, the workbook, the command line, the service and the files of a run.
The few internals that it takes to set up or open a run are imported here, and other modules get them here.
"""

import ast
import html
import io
import json
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import nbformat
import numpy as np
import pandas as pd

from audit_lib import workbook as wb
from audit_lib.cli.main import main
from audit_lib.params.files import load_params, validated
from audit_lib.params.schema import Params
from audit_lib.run.gate import judge_run
from audit_lib.run.notebooks import preflight
from audit_lib.spans.suite import golden_documents
from audit_lib.store.folder import Run, create_run, existing_run, file_hashes, finish
from audit_lib.store.locate import notebook_series
from audit_lib.store.results import load_conclusion

# Passed on as they are.
__all__ = [
    "Params",
    "create_run",
    "existing_run",
    "file_hashes",
    "finish",
    "golden_documents",
    "load_params",
    "main",
]

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "audit_lib"]
QUICK_RUN = [sys.executable, str(ROOT / "tests" / "quick.py")]
# Cells that only illustrate or confirm the audit, by notebook. No finding comes from them.
ILLUSTRATIONS = {
    "03_measure_gaps": {
        *("metrics", "metric-frame", "wrongly-treated", "distributions", "gaps", "impact", "further"),
        *("segments", "cross-check", "bootstrap", "curves", "roc", "calibration", "thresholds"),
    },
    "05_write_findings": {"rates", "curves"},
}


def params_of(**keys):
    return validated(Params, keys)


def example_keys(name, *settings):
    """The keys of an example under `params/`, changed as by `--set`."""
    return load_params(ROOT / f"params/{name}.yaml", list(settings)).model_dump()


def new_run(outputs, **keys):
    """A run in which no notebook has been executed yet."""
    return create_run(params_of(**keys), outputs)


def gate_of(run):
    """What `--gate` says of a run that has its findings."""
    return judge_run(run, load_conclusion(run))


def model_of(params):
    """The model that notebook 02 would load."""
    return wb.load_model(SimpleNamespace(params=params))


def compared(before, after):
    """What `bias-audit compare --json` says of two runs, with its tables as frames."""
    with redirect_stdout(io.StringIO()) as said, tempfile.TemporaryDirectory() as folder:
        assert main(["compare", str(before.folder), str(after.folder), "--json", "--html", folder]) == 0
        found = json.loads(said.getvalue())
        page = Path(found["html"]).read_text()
    tables = {name: pd.DataFrame(found[name]) for name in ("changes", "performance")}
    return SimpleNamespace(**found | tables, page=page)


def bias_audit(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def edit_cell(path, cell_id, old, new):
    notebook = nbformat.read(path, as_version=4)
    (cell,) = (cell for cell in notebook.cells if cell.id == cell_id)
    assert old in cell.source
    cell.source = cell.source.replace(old, new, 1)
    nbformat.write(notebook, path)


def insert_cell(path, after, source):
    """As a user would, straight after the cell with this id."""
    notebook = nbformat.read(path, as_version=4)
    at = [cell.id for cell in notebook.cells].index(after)
    notebook.cells.insert(at + 1, nbformat.v4.new_code_cell(source))
    nbformat.write(notebook, path)


def with_few_trees(monkeypatch, trees):
    """Notebook 04's probe is a smaller forest, for the notebooks that run in this process."""
    from audit_lib.explain.learners import for_numbers

    def smaller(forest, seed):
        return for_numbers(forest, seed).set_params(n_estimators=trees)

    monkeypatch.setattr("audit_lib.explain.probe.for_numbers", smaller)


def one(table, **equal):
    """The only row with these values."""
    for name, value in equal.items():
        table = table[table[name] == value]
    assert len(table) == 1, table
    return table.iloc[0]


def confusion_rows(**groups):
    """A counted table from group=(tp, fn, fp, tn)."""
    boxes = ((1, 1), (1, 0), (0, 1), (0, 0))
    rows = [
        (name, y, p, n) for name, counts in groups.items() for (y, p), n in zip(boxes, counts, strict=True)
    ]
    return pd.DataFrame(rows, columns=["g", "y", "p", "n"])


def selection_rows(**groups):
    """A counted table from group=(selected, of)."""
    rows = [(name, p, n) for name, (k, total) in groups.items() for p, n in ((1, k), (0, total - k))]
    return pd.DataFrame(rows, columns=["g", "p", "n"])


def messy_people(rows=3000, seed=0):
    """Text and numeric features with blanks. `area` gives away `sex`; `merit` alone sets `paid`."""
    draws = np.random.default_rng(seed)
    sex = draws.choice(["female", "male"], rows)
    merit = draws.normal(size=rows)
    north = draws.random(rows) < np.where(sex == "female", 0.85, 0.15)
    chance = 1 / (1 + np.exp(-1.5 * merit))
    return pd.DataFrame(
        {
            "sex": sex,
            "age": draws.integers(18, 80, rows),
            "merit": np.where(draws.random(rows) < 0.03, np.nan, merit),
            "area": np.where(north, "north", "south"),
            "job": draws.choice(np.array(["clerk", "cook", "nurse", None], dtype=object), rows),
            "paid": (draws.random(rows) < chance).astype(int),
            "granted": (draws.random(rows) < 1 / (1 + np.exp(-1.5 * merit - 1.2 * (sex == "male")))).astype(
                int
            ),
        }
    )


@dataclass
class Worked:
    run: Run
    pages: dict[str, str]

    @property
    def conclusion(self):
        return load_conclusion(self.run)

    @property
    def kinds(self):
        return {finding.kind: finding for finding in reversed(self.conclusion.findings)}

    @property
    def mechanisms(self):
        return {name for finding in self.conclusion.findings for name in finding.mechanisms}

    @property
    def report(self):
        return visible_text(self.pages["05_write_findings"])


def visible_text(markup):
    markup = re.sub(r"<style>.*?</style>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def work_through(folder, frame=None, *, brief=False, **keys):
    """Run the real notebooks' cells in this process, which spares five kernels and their imports.

    `brief` leaves out the `ILLUSTRATIONS`.
    """
    if frame is not None:
        frame.to_csv(folder / "people.csv", index=False)
        keys["data"] = str(folder / "people.csv")
    params = params_of(**keys)
    preflight(params)
    return run_cells(create_run(params, folder / "outputs"), brief=brief)


def run_cells(run, *numbers, brief=False):
    """Run the notebooks with these numbers, or all of them. No page may show a missing value as code does."""
    pages = {}
    for path in notebook_series(run.params):
        if not numbers or int(path.name[:2]) in numbers:
            notebook = nbformat.read(path, as_version=4)
            shown = _results(notebook, run, ILLUSTRATIONS.get(path.stem, ()) if brief else ())
            pages[path.stem] = "\n".join(getattr(result, "markup", "") for _, result in shown)
    for text in map(visible_text, pages.values()):
        found = re.search(r"\b(nan|NaN|None|inf)\b(?! of the| was| claims)", text)
        assert not found, text[max(found.start() - 80, 0) : found.end() + 40]
    return Worked(run, pages)


def _results(notebook, run, left_out=()):
    """Each code cell, with the value of its last line."""
    names = {}
    for cell in notebook.cells:
        if cell.cell_type == "code" and cell.id not in left_out:
            *body, last = ast.parse(cell.source).body
            if not isinstance(last, ast.Expr):
                body, last = [*body, last], ast.parse("None").body[0]
            exec(compile(ast.Module(body, []), cell.id, "exec"), names)
            result = eval(compile(ast.Expression(last.value), cell.id, "eval"), names)
            yield cell, wb.show(result) if isinstance(result, pd.DataFrame) else result
            if cell.id == "parameters":
                names["run_folder"] = str(run.folder)


@contextmanager
def without_kernels():
    """`main(["run", ...])`, `verify --rerun` and `audit` do all that they do, with cells in this process."""

    def execute_series(run, series, say):
        (run.folder / "notebooks").mkdir(exist_ok=True)
        for path in series:
            notebook = nbformat.read(path, as_version=4)
            for cell, result in _results(notebook, run):
                if hasattr(result, "_repr_html_"):
                    cell.outputs = [
                        nbformat.v4.new_output("display_data", {"text/html": result._repr_html_()})
                    ]
            nbformat.write(notebook, run.folder / "notebooks" / path.name)

    with patch("audit_lib.run.runner.execute_series", execute_series):
        yield
