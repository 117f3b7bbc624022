"""Rates and gaps in one call, with no kernel."""

import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import narwhals as nw
import pandas as pd

from audit_lib.data.counts import Counts
from audit_lib.data.engine import reading, saved
from audit_lib.data.frames import frame_of_arrays
from audit_lib.data.labels import answer_key, is_yes_no
from audit_lib.data.open import open_table
from audit_lib.data.sample import ROW
from audit_lib.data.scan import clustered, count_rows, group_names_of, require_decisions
from audit_lib.data.table import Table
from audit_lib.errors import InputError, quoted
from audit_lib.findings.gate import judge
from audit_lib.findings.reasons import set_aside_note
from audit_lib.measure.adjusted import Adjuster
from audit_lib.measure.audit import Audit, measure
from audit_lib.measure.scope import undisclosed_warnings
from audit_lib.params.decisions import CheckParams
from audit_lib.params.paths import anchored
from audit_lib.params.schema import Params
from audit_lib.params.validation import validated
from audit_lib.privacy.protect import hide_small_counts
from audit_lib.text import as_text


@dataclass(frozen=True, repr=False, kw_only=True)
class Checked(Audit):
    """An audit, with the params that it is judged by."""

    params: CheckParams

    @classmethod
    def of(cls, audit: Audit, params: CheckParams) -> Self:
        """A result in memory keeps all its figures, unless `hide_counts_under` is set."""
        audit = hide_small_counts(audit, params) if params.hide_counts_under else audit
        return cls(**{one.name: getattr(audit, one.name) for one in fields(audit)}, params=params)

    def assert_passes(self) -> None:
        """Raise AssertionError, naming the groups, where `bias-audit check --gate` would fail."""
        __tracebackhide__ = True
        if not (gate := judge(self, self.params, self.params.gate_on)).passed:
            raise AssertionError("\n  ".join(["The gate failed.", *gate.reasons]))


def check(
    data: Any = None,
    *,
    y_true: Any = None,
    y_pred: Any = None,
    sensitive_features: Any = None,
    **keywords: Any,
) -> Checked:
    """Audit a pandas, Polars or Spark frame, a path or URI, or else arrays as fairlearn takes them.

    The keywords are those of a params file: `check(frame, groups=["sex"], decision="hired")`.
    Arrays are paired by position, `y_true` is optional, and `amount=True` says that they are numbers. With
    `swap`, `model` is a function of a frame, or whatever `audit` takes.
    Bad input raises `InputError`.
    """
    if any(array is not None for array in (y_true, y_pred, sensitive_features)):
        if data is not None or {"groups", "decision", "score", "label"} & set(keywords):
            raise InputError("Give either a table and its columns, or y_pred and sensitive_features.")
        data, groups = frame_of_arrays(y_true, y_pred, sensitive_features)
        scored = any(keywords.get(key) is not None for key in ("threshold", "top_k", "top_share"))
        given, truth = (
            ("amount", "actual") if keywords.get("amount") else ("score" if scored else "decision", "label")
        )
        keywords |= {"groups": groups, given: "y_pred", truth: None if y_true is None else "y_true"}
        if not scored and keywords.get("label_positive") is not None and _names_classes(data["y_pred"]):
            keywords.setdefault("decision_positive", keywords["label_positive"])
    if keywords.get("swap"):
        return _check_swapped(data, keywords)
    keywords.pop("swap", None)
    params = validated(CheckParams, keywords)
    return Checked.of(check_with(data, params), params)


def _check_swapped(data: Any, keywords: dict[str, Any]) -> Checked:
    """The params hold only the name of a model that is in memory."""
    model = keywords.get("model")
    if model is None or isinstance(model, (str, os.PathLike)):
        model, named = None, anchored({"model": model and os.fspath(model)}, Path.cwd())
    else:
        named = {"model": getattr(model, "__name__", type(model).__name__)}
    params = validated(Params, keywords | named)
    return Checked.of(check_with(data, params, model), params)


def _names_classes(predictions: pd.Series) -> bool:
    """Whether they are the label's own classes, such as `good` and `bad`, and no plain yes and no."""
    return not is_yes_no({answer_key(as_text(value)) for value in predictions.dropna().unique().tolist()})


def check_with(data: Any, params: CheckParams, model: Any = None) -> Audit:
    """The audit, with the notes and warnings that a run would give as findings."""
    if data is None:
        raise InputError("data: name the file to audit.")
    audit = (
        _swapped(data, params, model)
        if isinstance(params, Params) and params.swap
        else _recorded(data, params)
    )
    notes = set_aside_note(audit.comparisons, params)
    warnings = undisclosed_warnings(audit.comparisons)
    return replace(audit, notes=(*notes, *audit.notes), warnings=(*audit.warnings, *warnings))


def _swapped(data: Any, params: Params, target: Any) -> Audit:
    """The steps of a run's first three notebooks. `target` is a model that is in memory."""
    from audit_lib.data.dtypes import with_dtypes
    from audit_lib.model.answers import of_kind
    from audit_lib.model.estimator import as_model
    from audit_lib.model.load import load_model
    from audit_lib.model.scoring import TRAIN, with_decisions
    from audit_lib.model.swap import with_names_swapped, without_texts
    from audit_lib.store.datasets import decided_params

    table = with_names_swapped(with_dtypes(open_table(data, params)), params)
    with reading(table):
        rows = table.frame.to_native().project(f"*, row_number() OVER () AS {ROW}, false AS {TRAIN}")
        written = saved(rows)
    model = (
        load_model(params)
        if target is None
        else of_kind(as_model(target, params.model or "", "", params), params)
    )
    model, table = model.on(replace(table, frame=nw.from_native(written)))
    table = without_texts(*with_decisions(table, model, params), model, params)
    counts = count_rows(table, decided := decided_params(table, params))
    return measure(counts, params, adjuster_of(table, counts, decided))


def _recorded(data: Any, params: CheckParams) -> Audit:
    if getattr(params, "model", None) and not params.logged:
        raise InputError("model: `check` audits recorded decisions. To call a model, use `bias-audit run`.")
    require_decisions(params)
    table = open_table(data, params, to_count=True)
    for column in params.types:
        table.column(column, "types")
    # A check stores nothing, so its warnings are the only place to name these.
    unmatched = {} if params.hide_counts_under else table.unmatched_ids
    named = [
        f"Ids {'missing from' if kind == 'missing' else 'only in'} the log: {quoted(ids, 10)}."
        for kind, ids in unmatched.items()
    ]
    table = replace(table, warnings=(*table.warnings, *named)) if named else table
    return measure_table(table, clustered(table, params))


def measure_table(table: Table, params: CheckParams) -> Audit:
    """The audit of a table's decisions, with all its figures."""
    counts = count_rows(table, params)
    return measure(counts, params, adjuster_of(table, counts, params))


def adjuster_of(table: Table, counts: Counts, params: CheckParams) -> Adjuster | None:
    """What holds the `controls` equal. Only then is scikit-learn loaded."""
    if not params.controls:
        return None
    from audit_lib.explain.estimates import at_equal_controls

    return at_equal_controls(table, params, group_names_of(counts), counts.threshold)
