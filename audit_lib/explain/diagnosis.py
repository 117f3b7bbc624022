"""The tables that the checks and repairs leave for the findings, and the checks that could not run."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from audit_lib.columns import COLUMNS
from audit_lib.text import listed

if TYPE_CHECKING:
    from audit_lib.explain.sample import Sample

FLIPPING = "Flipping the attribute"
_SHARES = "Each feature's share of the gap in mean score"
_DRIVING = "Whether a feature drives the decisions"
_LABEL, _BIAS = "The label at equal features", "Establishing label bias"
_EQUAL_SCORE, _RATES, _RANKING = (
    "Decisions at equal score",
    "Error rates and base rates",
    "Ranking and calibration",
)


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """A table is empty where its check did not run; `skipped` then says what it needs."""

    direct_use: pd.DataFrame = field(default_factory=pd.DataFrame)
    probe: pd.DataFrame = field(default_factory=pd.DataFrame)
    probe_importance: pd.DataFrame = field(default_factory=pd.DataFrame)
    label_effects: pd.DataFrame = field(default_factory=pd.DataFrame)
    neutralised: pd.DataFrame = field(default_factory=pd.DataFrame)
    shap: pd.DataFrame = field(default_factory=pd.DataFrame)
    patterns: pd.DataFrame = field(default_factory=pd.DataFrame)
    adjusted: pd.DataFrame = field(default_factory=pd.DataFrame)
    missingness: pd.DataFrame = field(default_factory=pd.DataFrame)
    slices: pd.DataFrame = field(default_factory=pd.DataFrame)
    repairs: pd.DataFrame = field(default_factory=pd.DataFrame)
    repair_verdicts: pd.DataFrame = field(default_factory=pd.DataFrame)
    decomposition: pd.DataFrame = field(default_factory=pd.DataFrame)
    remedies: pd.DataFrame = field(default_factory=pd.DataFrame)
    skipped: pd.DataFrame = field(default_factory=pd.DataFrame)


def rows_of(table: pd.DataFrame, **equal: object) -> list[Any]:
    """The rows with these values, as named tuples. A table that is empty has none."""
    return [
        row
        for row in table.itertuples(index=False)
        if all(getattr(row, name) == value for name, value in equal.items())
    ]


def skipped_checks(sample: "Sample", results: Diagnosis) -> pd.DataFrame:
    """One row for each check that `needs` an input, or that was not tried for another `reason`."""
    params = sample.params
    # Each of these is empty where the sample has it.
    features = "" if sample.inputs else "features, the columns that the model sees"
    fields = "" if sample.inputs or params.other_fields else "features or other_fields"
    model = "" if sample.model else "a model that can be called"
    score = "" if params.measured.binary and sample.scored else "a score"
    label = "" if params.label else "a label"
    truth = (
        "" if sample.truth else "a label or outcome that is known for the declined as well as the selected"
    )
    outcome = "" if sample.truth == "outcome" else "a trusted outcome, known whatever the decision"
    checks = {
        FLIPPING: (results.direct_use, [model]),
        "Recovering the attribute from the features": (results.probe, [features]),
        _LABEL: (results.label_effects, [features, label]),
        _BIAS: (None, [outcome]),
        _SHARES: (results.shap, [model]),
        _EQUAL_SCORE: (None, [score]),
        _RATES: (results.patterns, [truth]),
        _RANKING: (None, [truth, score]),
        "Uneven missing values": (results.missingness, [fields]),
    }
    more_rows = (
        f"two groups with at least {params.min_count} sampled rows each, and features that vary "
        "without fixing the group"
    )
    fault = sample.agreement.fault
    reasons = dict.fromkeys([FLIPPING, _SHARES, _DRIVING] if fault else [], fault)
    reasons |= sample.not_tried | _ruled_out(sample)
    records = [
        {"check": check, "needs": " and ".join(filter(None, needs)) or more_rows, "reason": ""}
        for check, (table, needs) in checks.items()
        if sample.recorded and check not in reasons and (any(needs) or (table is not None and table.empty))
    ]
    records += [{"check": check, "needs": "", "reason": reason} for check, reason in reasons.items()]
    return sample.shareable("skipped", pd.DataFrame(records, columns=COLUMNS["skipped"]))


def _ruled_out(sample: "Sample") -> dict[str, str]:
    """The checks that this kind of audit rules out, each with why."""
    measured, reasons = sample.params.measured, {}
    if not measured.binary:
        checks = ["Repairs"] * measured.has_levels + [
            _DRIVING,
            _EQUAL_SCORE,
            _RATES,
            _RANKING,
            "Harm in a slice",
        ]
        checks += [_SHARES] if measured.has_levels else []
        checks += [] if sample.rows.has("label") or measured.ranked else [_LABEL, _BIAS]
        reasons = dict.fromkeys(
            checks, f"That needs yes-or-no decisions, and this audit is of {measured.plural}."
        )
        if measured.has_mean and not (sample.model or sample.rows.has("score")):
            reasons["Repairs"] = sample.agreement.fault or "That needs a model that can be called."
    elif sample.model and not sample.decides:
        reasons[_DRIVING] = "That needs the score that reaches each list’s top: give `score` and `top_k`."
    if estimated := list(sample.rows.counts.chances):
        reasons[f"Causes and repairs for {listed(estimated)}"] = (
            "That needs each person’s group. These groups are only estimated, and no attribute is inferred."
        )
    if sample.failing_segments:
        how = ": a stage as `decision`, any other with `filter`" if sample.params.stages else " with `filter`"
        reasons[f"Causes and repairs within {listed(sample.failing_segments, 4)}"] = (
            "The tests are of everyone together, and need not hold in each part. To test one part, audit it "
            f"alone{how}."
        )
    return reasons
