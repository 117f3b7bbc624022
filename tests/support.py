"""Tables and runs that several test modules share.

Tests use `audit_lib`'s top-level names, the workbook, the command line, the service and the files of a run.
import-linter holds them to that, and `internals.py` has the few exceptions.
"""

import ast
import hashlib
import html
import io
import json
import re
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd

from audit_lib import workbook as wb
from audit_lib.cli.main import main
from tests.internals import golden_documents, kernels_replaced_by, new_run

# Passed on as they are.
__all__ = ["golden_documents", "main", "new_run"]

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


def params_of(params_file=None, **keys):
    """`run.params` in a notebook."""
    with tempfile.TemporaryDirectory() as folder:
        return new_run(Path(folder), params_file, **keys).params


def load_params(params_file, settings=()):
    """The params of a file, changed as by `--set`."""
    return params_of(params_file, **dict(setting.split("=", 1) for setting in settings))


@dataclass(frozen=True)
class Stored:
    """A run folder, read as any other program would read it."""

    folder: Path

    @property
    def params(self):
        return params_of(self.folder / "params.yaml")

    def load(self, name):
        table = pd.read_parquet(self.folder / "tables" / f"{name}.parquet")
        return table.drop(columns=table.filter(like="__index_").columns)


def existing_run(folder):
    return Stored(Path(folder))


def manifest_of(run):
    return json.loads((run.folder / "manifest.json").read_text())


def edit_manifest(run, **changes):
    (run.folder / "manifest.json").write_text(json.dumps(manifest_of(run) | changes))


def facts_of(run, name):
    return json.loads((run.folder / "metrics" / f"{name}.json").read_text())


def conclusion_of(run):
    """`findings.json`, with its keys and each finding's as attributes."""
    stored = json.loads((run.folder / "findings.json").read_text())
    return SimpleNamespace(**stored | {"findings": [SimpleNamespace(**one) for one in stored["findings"]]})


def file_hashes(folder):
    """What a manifest lists under `files`."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path != folder / "manifest.json")
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def finish(run):
    """Write the manifest of a finished run, for the files as they are now."""
    done = {"status": "finished", "finished": manifest_of(run)["started"], "versions": {}}
    edit_manifest(run, **done, **facts_of(run, "provenance"), files=file_hashes(run.folder))


def gate_of(run):
    """`metrics/gate.json` of a run that has its findings. The report's section on records writes it."""
    if not (run.folder / "metrics/gate.json").exists():
        wb.conclude(run, wb.find(run)).records()
    return SimpleNamespace(**facts_of(run, "gate"))


def model_of(params_file=None, **keys):
    """The model that notebook 02 would load."""
    with tempfile.TemporaryDirectory() as folder:
        return wb.load_model(new_run(Path(folder), params_file, **keys))


def compared(before, after):
    """What `bias-audit compare --json` says of two runs, with its tables as frames."""
    with redirect_stdout(io.StringIO()) as said, tempfile.TemporaryDirectory() as folder:
        assert main(["compare", str(before.folder), str(after.folder), "--json", "--html", folder]) == 0
        found = json.loads(said.getvalue())
        page = Path(found["html"]).read_text()
    tables = {name: pd.DataFrame(found[name]) for name in ("changes", "performance")}
    return SimpleNamespace(**found | tables, page=page)


def printed_by_check(table, *flags, **keys):
    """What `bias-audit check` prints for a frame, on one line."""
    with redirect_stdout(io.StringIO()) as said, tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/rows.csv", index=False)
        Path(folder, "audit.yaml").write_text(json.dumps({"data": "rows.csv", **keys}))
        assert main(["check", f"{folder}/audit.yaml", *flags]) == 0
    return " ".join(said.getvalue().split())


def passes(audit):
    """Whether a result of `check` passes its gate."""
    try:
        audit.assert_passes()
    except AssertionError:
        return False
    return True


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
    from sklearn.base import clone
    from sklearn.ensemble import RandomForestClassifier

    probe = wb.proxy_probe

    def smaller(sample, model=None, *others):
        model = RandomForestClassifier(min_samples_leaf=20) if model is None else model
        if isinstance(model, RandomForestClassifier):
            model = clone(model).set_params(n_estimators=trees)
        return probe(sample, model, *others)

    monkeypatch.setattr(wb, "proxy_probe", smaller)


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
    run: object
    pages: dict[str, str]

    @property
    def conclusion(self):
        return conclusion_of(self.run)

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
    return run_cells(new_run(folder / "outputs", checked=True, **keys), brief=brief)


def run_cells(run, *numbers, brief=False):
    """Run the notebooks with these numbers, or all of them. No page may show a missing value as code does."""
    pages = {}
    folder = Path(run.params.notebooks or ROOT / "notebooks") / ("spans" if run.params.gold else "")
    for path in sorted(folder.glob("[0-9][0-9]*.ipynb")):
        if not numbers or int(path.name[:2]) in numbers:
            left_out = ILLUSTRATIONS.get(path.stem, ()) if brief else ()
            shown = executed([cell for cell in code_cells(path) if cell.id not in left_out], run)
            pages[path.stem] = "\n".join(getattr(result, "markup", "") for _, result in shown)
    for text in map(visible_text, pages.values()):
        found = re.search(r"\b(nan|NaN|None|inf)\b(?! of the| was| claims)", text)
        assert not found, text[max(found.start() - 80, 0) : found.end() + 40]
    return Worked(run, pages)


def code_cells(path):
    return _code_cells(path.read_text())


@cache
def _code_cells(text):
    return [cell for cell in nbformat.reads(text, as_version=4).cells if cell.cell_type == "code"]


def executed(cells, run):
    """Each code cell, with the value of its last line."""
    names = {}
    for cell in cells:
        *body, last = ast.parse(cell.source).body
        if not isinstance(last, ast.Expr):
            body, last = [*body, last], ast.parse("None").body[0]
        exec(compile(ast.Module(body, []), cell.id, "exec"), names)
        result = eval(compile(ast.Expression(last.value), cell.id, "eval"), names)
        yield cell, wb.show(result) if isinstance(result, pd.DataFrame) else result
        if "parameters" in cell.metadata.get("tags", ()):
            names["run_folder"] = str(run.folder)


def without_kernels():
    """`main(["run", ...])`, `verify --rerun` and `audit` do all that they do, with cells in this process."""

    def execute_series(run, series):
        (run.folder / "notebooks").mkdir(exist_ok=True)
        for path in series:
            notebook = nbformat.read(path, as_version=4)
            for cell, result in executed([cell for cell in notebook.cells if cell.cell_type == "code"], run):
                if hasattr(result, "_repr_html_"):
                    cell.outputs = [
                        nbformat.v4.new_output("display_data", {"text/html": result._repr_html_()})
                    ]
            nbformat.write(notebook, run.folder / "notebooks" / path.name)

    return kernels_replaced_by(execute_series)


class _Enough(BaseException):
    pass


def cut_short(start, steps=lambda run: None):
    """Call `start`, which begins a whole run. Do `steps` in place of its notebooks, and stop there.

    Returns the run, or else what `start` returned if it never got that far.
    """
    begun = []

    def execute(run, series):
        begun.append(run)
        steps(run)
        raise _Enough

    with kernels_replaced_by(execute), suppress(_Enough):
        return start()
    return begun[0]
