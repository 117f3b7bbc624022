"""`audit_lib.audit`: the five notebooks, on a frame and a model that are in memory."""

import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from audit_lib.data.columns import frame_of, stored_columns
from audit_lib.data.dtypes import with_dtypes, write_frame
from audit_lib.data.engine import collect, scratch_folder
from audit_lib.data.open import open_table
from audit_lib.errors import InputError, quoted
from audit_lib.findings.record import Conclusion, Finding
from audit_lib.model.answers import of_kind
from audit_lib.model.estimator import as_model, is_regressor
from audit_lib.model.load import write_pickle
from audit_lib.params.paths import anchored
from audit_lib.params.schema import Params
from audit_lib.params.validation import validated
from audit_lib.progress import tell
from audit_lib.report.conclusion import run_screen
from audit_lib.report.html import say
from audit_lib.run.gate import gate_lines, judge_run
from audit_lib.run.runner import run_audit
from audit_lib.store.folder import Run
from audit_lib.store.locate import default_outputs
from audit_lib.store.results import load_conclusion
from audit_lib.text import fold

_FRAME_FILES = {
    "data": "frame.parquet",
    "training_data": "training_frame.parquet",
    "log": "log_frame.parquet",
}
_TRIAL_ROWS = 2000
# With none of these, a regressor gives an amount.
_SAY_THE_KIND = (
    *("amount", "actual", "decision", "decision_positive", "score", "threshold", "top_k", "top_share"),
    *("label", "outcome", "selected", "stages", "rank", "list_id", "tiers", "multiclass"),
)


@dataclass(frozen=True, repr=False)
class Finished:
    """A finished run. In Jupyter it shows the report's first screen."""

    run: Run

    @cached_property
    def _conclusion(self) -> Conclusion:
        return load_conclusion(self.run)

    @property
    def verdict(self) -> str:
        return self._conclusion.verdict

    @property
    def findings(self) -> list[Finding]:
        return list(self._conclusion.findings)

    @property
    def folder(self) -> Path:
        return self.run.folder

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def load(self, name: str) -> pd.DataFrame:
        """One of the run's tables, such as `gaps`."""
        return self.run.load(name)

    def assert_passes(self) -> None:
        """Raise AssertionError where `bias-audit run --gate` would fail."""
        __tracebackhide__ = True
        if not (gate := judge_run(self.run, self._conclusion)).passed:
            raise AssertionError("\n".join([*gate_lines(gate), f"Report: {self.report}"]))

    def __repr__(self) -> str:
        return (
            f"Verdict: {self._conclusion.headline.lower()}\n{self._conclusion.summary}\nReport: {self.report}"
        )

    def _repr_html_(self) -> str:
        screen = run_screen(self.run, self._conclusion)
        return (screen + say(f"The whole report is {self.report}"))._repr_html_()


def audit(data: Any, *, model: Any = None, outputs: str | Path | None = None, **keywords: Any) -> Finished:
    """Run the five notebooks on a pandas or Polars frame, or a path, into a new folder under `outputs`.

    `model` is a fitted estimator, a function of a frame, or anything that a params file's `model` takes.
    The other keywords are those of a params file, and `training_data` and `log` may be frames too.
    What was in memory is kept in the run's `data/`. Bad input raises `InputError`.
    """
    given = {"data": data, "model": model, **keywords}
    given = {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in given.items()
    }
    held = {
        key: value if key == "model" else _as_pandas(value, key)
        for key in ("model", *_FRAME_FILES)
        if (value := given.get(key)) is not None and not isinstance(value, str)
    }
    if "model" in held:
        given.setdefault("name", _name_of(model))
    if is_regressor(getattr(model, "__self__", model)) and all(
        given.get(key) is None for key in _SAY_THE_KIND
    ):
        given["amount"] = "model’s prediction"
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        paths = {key: Path(scratch, _FRAME_FILES.get(key) or f"{_name_of(model)}.pkl") for key in held}
        params = validated(
            Params, anchored(given | {key: str(path) for key, path in paths.items()}, Path.cwd())
        )
        for key in held.keys() - {"model"}:
            write_frame(held[key], paths[key], params)
        if "model" in held:
            _try_out(model, held.get("data"), params)
            write_pickle(model, paths["model"])
        folder = Path(outputs).expanduser() if outputs else default_outputs()
        return Finished(run_audit(params, folder, say=tell, keep=list(held)))


def _as_pandas(frame: Any, key: str) -> pd.DataFrame:
    if isinstance(frame, pd.DataFrame):
        return frame
    table = nw.from_native(frame, pass_through=True)
    if isinstance(table, nw.LazyFrame) and not table.implementation.is_spark_like():
        table = table.collect()
    if not isinstance(table, nw.DataFrame):
        raise InputError(
            f"{key}: cannot keep a {type(frame).__name__}. Give a path, or a pandas or Polars frame."
        )
    return table.to_pandas()


def _name_of(model: Any) -> str:
    name = getattr(model, "__name__", type(model).__name__)
    return name if str(name).isidentifier() else "function"


def _try_out(target: Any, frame: pd.DataFrame | None, params: Params) -> None:
    """Refuse what is no model, and a frame whose copy would change the model's answers."""
    model = of_kind(as_model(target, _name_of(target), "", params), params)
    if frame is None or params.notebooks or params.types:
        return
    model, table = model.on(with_dtypes(open_table(params.data, params)))
    spelt = {fold(str(name)): values.head(_TRIAL_ROWS) for name, values in frame.items()}
    if not set(map(fold, model.inputs)) <= set(spelt):
        return
    own = pd.DataFrame({name: spelt[fold(name)].reset_index(drop=True) for name in model.inputs})
    columns = stored_columns(table, model.inputs)
    first = table.frame.head(_TRIAL_ROWS).select(**{column.key: column.values for column in columns})
    copy = frame_of(collect(first, table), columns)
    try:
        once, again, copied = model.call(own), model.call(own), model.score(copy)
    except InputError:
        return  # The run will say so, unless `filter` leaves those rows out.
    if np.array_equal(once, again) and not np.allclose(once, copied, atol=1e-9):
        changed = [name for name in own if not own[name].equals(copy[name])]
        raise InputError(
            f"model: {model.name} answers differently once {quoted(changed or own)} has been stored. "
            "Give such a column one type, or convert it inside a function and pass that as `model`."
        )
