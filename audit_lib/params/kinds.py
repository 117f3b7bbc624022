"""Each kind of decision: its default metrics, its targets, and the keys that it rules out."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from audit_lib.errors import did_you_mean
from audit_lib.metrics import AMOUNT_METRICS, DECISION_METRICS, METRICS
from audit_lib.params.types import (
    FORMS,
    MOST_BARE_DEVIATIONS,
    ConditionList,
    Lower,
    Section,
    Text,
    is_true,
    names_in,
)
from audit_lib.text import fold, listed

if TYPE_CHECKING:
    from audit_lib.params.decisions import CheckParams

THRESHOLD_KEYS = ("threshold", "top_k", "top_share")
_YES_OR_NO = ("decision", "score", "selected", "decision_positive", *THRESHOLD_KEYS)
# For each key that says what was decided, the keys that would say it another way.
_CLASHES = {
    "amount": (*_YES_OR_NO, "tiers", "multiclass", "rank", "list_id", "stages"),
    "actual": (*_YES_OR_NO, "tiers", "multiclass", "rank", "list_id", "stages"),
    "tiers": ("multiclass", "rank", "stages", "selected", "decision_positive", *THRESHOLD_KEYS),
    "multiclass": ("rank", "stages", "selected", "decision_positive", "label_positive", *THRESHOLD_KEYS),
    "rank": ("decision", "score", "selected", "stages", "threshold"),
    "stages": ("decision", "selected", "list_id", *THRESHOLD_KEYS),
}


class OwnMetric(Section):
    of: Text = Field(description="A column of yes and no, or of numbers, whose mean is the metric.")
    among: ConditionList = Field([], description="Only the rows that meet these, written like `filter`.")
    worse: Annotated[Literal["higher", "lower"], Lower] = Field(description="Which way harms a group.")


def with_metrics(given: dict[str, Any], usual: list[str]) -> dict[str, Any]:
    """The keys, with `metrics` and `targets` spelt out. A metric that has a target is judged."""
    own = given.get("own_metrics")
    known = {fold(str(name)): str(name) for name in (*METRICS, *(own if isinstance(own, dict) else ()))}
    metrics, targets = given.get("metrics", _default_metrics(given)), given.get("targets")
    judged = usual if metrics is None else [known.get(fold(name), name) for name in names_in(metrics)]
    if isinstance(targets, (str, int, float)):
        alike = [name for name in judged if METRICS[name].scale != "size"] or judged
        given = given | {"targets": dict.fromkeys(alike, targets)}
    elif isinstance(targets, dict):
        given = given | {"targets": {known.get(fold(str(name)), name): one for name, one in targets.items()}}
        judged = judged + [name for name in given["targets"] if name in known.values() and name not in judged]
    if "median" in judged and "mean" not in judged and (given.get("controls") or given.get("by")):
        # Only a mean can be adjusted or pooled, so it stands in for the median there, with its target.
        judged, stated = ["mean", *judged], given.get("targets")
        if isinstance(stated, dict) and "median" in stated:
            given = given | {"targets": {"mean": stated["median"]} | stated}
    return dict(given) if metrics is None and judged == usual else given | {"metrics": judged}


def _default_metrics(given: dict[str, Any]) -> list[str] | None:
    if given.get("amount") or given.get("actual"):
        return ["mean", "mean_error", "mae", "rmse"] if given.get("actual") else ["mean"]
    if is_true(given.get("multiclass")):
        return ["selection_rate", "tpr"]
    if given.get("rank") or (given.get("list_id") and (given.get("score") or not given.get("decision"))):
        binary = any(given.get(key) is not None for key in ("decision", *THRESHOLD_KEYS))
        return ["exposure", "selection_rate", "tpr", "fpr"] if binary else ["exposure"]
    return None


def check_metrics(params: "CheckParams") -> None:
    """Every metric must exist, and its target must be in a unit that fits it."""
    if taken := [name for name in params.own_metrics if fold(name) in METRICS]:
        raise ValueError(f"own_metrics names {taken[0]!r}, which is one of ours; give it another name")
    choices = [*DECISION_METRICS, *AMOUNT_METRICS, *params.own_metrics]
    for key in ("metrics", "targets"):
        if unknown := [name for name in getattr(params, key) if name not in choices]:
            advice = did_you_mean(unknown[0], choices).rstrip(".?")
            raise ValueError(f"{key} names {unknown[0]!r}, which is no metric. {advice}")
    for name, target in params.targets.items():
        is_mean = name in params.own_metrics or params.scale(name) == "amount"
        if name in DECISION_METRICS and (isinstance(target, str) or target > 1):
            raise ValueError(f"targets.{name} is a share, less than or equal to 1: 10 points is 0.1")
        if not isinstance(target, str):
            if is_mean and target > MOST_BARE_DEVIATIONS:
                raise ValueError(
                    f"targets.{name} is {target:g}, and a bare number counts standard deviations. "
                    f"Give its unit: {FORMS}"
                )
        elif not is_mean:
            raise ValueError(f"targets.{name} is a ratio, such as 1.25; leave out the unit")
        elif name == "mean_error" and target.endswith("%"):
            raise ValueError("targets.mean_error cannot be a percentage; write `0.2 sd` or `2000 units`")


def check_kind(params: "CheckParams") -> None:
    """The keys must describe one kind of decision."""

    def given(key: str) -> bool:
        return getattr(params, key) is not None if key in THRESHOLD_KEYS else bool(getattr(params, key))

    for key, others in _CLASHES.items():
        if given(key) and (both := list(filter(given, others))):
            raise ValueError(
                f"{key} and {listed(both)} are two kinds of decision; keep one, and audit the other apart"
            )
    if params.measured.truth == "actual" and (labels := list(filter(given, ("label", "outcome")))):
        raise ValueError(f"an amount's true value is given as actual, not as {labels[0]}")
    if not params.measured.continuous and (of_pay := list(filter(given, ("variable_pay", "hours")))):
        raise ValueError(f"{of_pay[0]} needs amount, the column of basic pay")
    if params.measured.has_levels and params.adverse:
        raise ValueError(
            "adverse is for yes-or-no decisions; list tiers from least to most favourable, and leave it out"
        )
    if params.tiers and not 2 <= len(set(map(fold, params.tiers))) == len(params.tiers):
        raise ValueError("tiers needs two or more values, each once, from least to most favourable")
    if params.strata and not params.measured.binary:
        raise ValueError("strata compares yes-or-no decisions; use by or controls")
    if params.count and params.list_id and params.score:
        raise ValueError("scores are ranked one row a person; leave out count, or give rank")
