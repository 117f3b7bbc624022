"""A de-identification audit in one call, with no kernel, and the parameters that it takes."""

from collections.abc import Callable
from typing import Any

from audit_lib.errors import InputError, did_you_mean
from audit_lib.measure.rates import group_rates
from audit_lib.measure.verdicts import compare
from audit_lib.metrics import DEFAULT_TARGET
from audit_lib.params.schema import EXAMPLE, GOLDEN, Params, SpanKeys
from audit_lib.params.validation import validated
from audit_lib.spans.coverage import cover
from audit_lib.spans.measuring import assemble
from audit_lib.spans.models import predict
from audit_lib.spans.rates import span_sums
from audit_lib.spans.report import FairnessReport
from audit_lib.spans.suite import read_suite

MEASURE_KEYS = (
    *SpanKeys.model_fields,
    "model",
    "groups",
    "reference",
    "cluster",
    "intersectional",
    "min_count",
    "hide_counts_under",
    "encoding",
    "data",
    "id",
)
_KEYWORDS = [key for key in (*MEASURE_KEYS, "waivers") if key not in ("gold", "predictions", "model")]
# Ignoring one of these would answer another question than the one that was asked.
_DECISION_KEYS = (
    *("amount", "actual", "tiers", "multiclass", "rank", "list_id", "own_metrics", "twins", "swap"),
    *("by", "stages", "time", "controls", "weight", "probabilities"),
    *("filter", "log", "count", "bands", "coding", "strata", "missing", "metrics", "gate_on"),
    *("non_answers", "real_groups", "selected"),
    *("decision", "score", "threshold", "top_k", "top_share", "label", "outcome", "adverse", "features"),
    *("scenarios", "annual_volume"),
)


def fairness_report(
    model: Any, suite: Any, device: str = "cpu", *, runner: Callable | None = None, **keywords: Any
) -> FairnessReport:
    """Leakage and recall of a de-identification model, by group.

    `model` is a Hugging Face name or folder, a spaCy pipeline, a Presidio analyzer, a function from a text
    to its spans, or saved predictions. With OpenMed's `runner`, it is the name that the runner is given.
    `suite` is a list of documents, a path or `"golden"`. The keywords are those of a params file, such as
    `match_labels=True`. Bad input raises `InputError`.
    """
    if stray := [key for key in keywords if key not in _KEYWORDS]:
        raise InputError(f"Unknown parameter {stray[0]!r}. {did_you_mean(stray[0], _KEYWORDS)}")
    return report_with(
        model, suite, validated(Params, {"gold": "suite", "device": device, **keywords}), runner
    )


def report_with(model: Any, source: Any, params: Params, runner: Callable | None = None) -> FairnessReport:
    """The steps of the first three notebooks."""
    check_settings(params)
    suite = read_suite(source, params)
    coverage = cover(suite, predict(model, suite, params, runner), params)
    rates = group_rates(span_sums(coverage), params)
    return assemble(coverage, rates, compare(rates, params), params)


def check_inputs(params: Params) -> None:
    """Raise the faults that can be found before any kernel starts."""
    check_settings(params)
    source = model_source(params)
    suite = read_suite(params.gold, params)
    if params.predictions:
        predict(source, suite, params)


def check_settings(params: Params) -> None:
    """Refuse the keys of a decision audit, and keys that disagree."""
    usual = Params.model_construct()
    stray = [key for key in _DECISION_KEYS if getattr(params, key) != getattr(usual, key)]
    if set(params.targets.values()) - {DEFAULT_TARGET}:
        stray.append("targets")
    if stray:
        raise InputError(
            f"{stray[0]} belongs to an audit of decisions, not of de-identification. Take it out of the "
            "params. The limits here are max_disparity and max_leakage."
        )
    if params.id and not params.data:
        raise InputError("id names the column that joins a table of groups. Give that table as `data`.")
    if params.label_map and not params.match_labels:
        raise InputError("label_map has no effect unless labels count. Set match_labels too.")


def model_source(params: Params) -> str:
    """What makes the masks. `gold: golden` alone is a whole params file, and takes the example model."""
    if params.predictions and params.model:
        raise InputError("Give either predictions or model, not both: each says what was masked.")
    source = params.predictions or params.model or (EXAMPLE if params.gold == GOLDEN else None)
    if source is None:
        raise InputError("Say what was masked: give predictions (a file) or model (a name or folder).")
    return source
