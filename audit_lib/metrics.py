"""Every metric, defined once. One added here is measured, judged, drawn and put into words.

A metric is a ratio of two sums of *parts*. A table of decisions has the parts `people` and `selected`, and
against a truth also `tp`, `fp`, `fn` and `tn`. Gold spans have `chars`, `leaked_chars`, `spans`, `detected`,
`other_chars` and `other_masked`. An audit measures each metric whose parts it has.

The mean of a number is a ratio too: its sum over the people who have one. Such a metric says how each row's
number follows from the columns `amount`, `actual` and `rank`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

# How two groups are compared: a `share` by the difference, an `amount` by the difference in standard
# deviations, and a `size` by the ratio.
Scale = Literal["share", "amount", "size"]
Kind = Literal["decision", "amount", "tiers", "classes", "ranking"]
DEFAULT_TARGET = 0.10
DEFAULT_TARGETS = {"share": DEFAULT_TARGET, "amount": 0.2, "size": 1.25}
# Of the reference group's mean, for an amount that is never negative.
DEFAULT_PERCENT = 5
AVERAGES = ("mean", "median")


@dataclass(frozen=True)
class Metric:
    """`better` is the end at which a group is better off. `with the decision` is higher where a positive
    decision is wanted and lower under `adverse`, and `against the decision` is the reverse.

    `event` and `among` complete "Of people who …, 40% …", from the report's nouns for a `positive` or
    `negative` decision and a `true` or `false` label. `counted` is what `min_count` applies to.
    A `basic` metric needs no label; hiding its counts hides the group's other metrics too.
    With `against_best`, each group is set against the best-served one as well as against the reference.
    `number` takes the columns in `numerator` and gives each row's number. With `root`, the metric is the
    square root of its mean.
    """

    title: str
    numerator: tuple[str, ...]
    denominator: tuple[str, ...]
    better: Literal["higher", "lower", "with the decision", "against the decision"]
    event: str
    among: str = ""
    definition: str = ""
    counted: str = "records with a label"
    basic: bool = False
    against_best: bool = False
    scale: Scale = "share"
    number: Callable[..., Any] | None = None
    root: bool = False


@dataclass(frozen=True)
class Measured:
    """What an audit measures, and which way is worse. The params decide it once, as `params.measured`.

    Later stages ask for one of these properties, and never for the `kind`.
    """

    kind: Kind
    # What each person is given, and what an audit that has no yes-or-no decisions is of.
    noun: str
    plural: str
    # The sentence that says which way is better, if there are not just two decisions.
    direction: str = ""
    # The key that names the right answer.
    truth: Literal["label", "actual"] = "label"
    # The metric that is the mean of what people are given, if that is a number.
    mean: str = ""
    # It is a number in a unit of its own, so that any two people may differ a little.
    continuous: bool = False
    # People compete for places in lists.
    ranked: bool = False
    # One threshold on a score can decide for everyone.
    thresholded: bool = False
    # Each tier or class is compared as a decision of its own.
    has_levels: bool = False
    # Of any two results, one is the better for the person.
    ordered: bool = True
    # Each person got one of two decisions, as in a ranking with `top_k`.
    binary: bool = False
    # The decision that is good for the person, 1 or 0. For a number, 1 says that higher is better.
    favourable: int = 1

    @property
    def sign(self) -> int:
        """Multiplies a decision, score, amount or gap so that more is better for the person."""
        return 2 * self.favourable - 1

    @property
    def has_mean(self) -> bool:
        """Whether people are given a number: an amount, or exposure in a ranking."""
        return bool(self.mean)

    @property
    def scored(self) -> bool:
        """Whether the results follow from a score, by a threshold or by its order in a list."""
        return self.thresholded or self.ranked

    @property
    def leading_metric(self) -> str:
        """The metric of what people are given."""
        return self.mean if self.mean and not self.binary else "selection_rate"

    @property
    def decisions(self) -> tuple[str, str]:
        """The words for a positive and a negative decision, where the params give none."""
        return ("selected", "not selected") if self.favourable else ("flagged", "not flagged")

    @property
    def opportunity(self) -> tuple[str, str]:
        """The rates of positive and of negative decisions among those whose label is the favourable one."""
        return ("tpr", "fnr") if self.favourable else ("fpr", "tnr")

    def favourable_rate(self, rate: Any, total: Any = 1) -> Any:
        """From the share or count of positive decisions, that of favourable ones. It is its own inverse."""
        return rate if self.favourable else total - rate

    def lower_is_worse(self, metric: Metric) -> bool:
        if metric.better in ("higher", "lower"):
            return metric.better == "higher"
        return (metric.better == "with the decision") == self.favourable


KINDS = {
    one.kind: one
    for one in (
        Measured("decision", "decision", "decisions", thresholded=True),
        Measured(
            "amount",
            "amount",
            "amounts",
            "The audit treats a {higher} {amount} as better for the person.",
            truth="actual",
            mean="mean",
            continuous=True,
        ),
        Measured(
            "ranking",
            "place",
            "lists with no `top_k`",
            "The audit treats a place nearer the top of the list as {better} for the person.",
            mean="exposure",
            ranked=True,
        ),
        Measured(
            "tiers",
            "tier",
            "tiers",
            "Each tier is compared as “this tier or better”, with “{best}” the best.",
            has_levels=True,
        ),
        Measured(
            "classes",
            "class",
            "classes",
            "The audit treats no class as better than another. Each is compared as a selection of its own.",
            has_levels=True,
            ordered=False,
        ),
    )
}


@cache
def measured_as(kind: Kind, *, binary: bool, adverse: bool) -> Measured:
    return replace(KINDS[kind], binary=binary, favourable=int(not adverse))


_LABELLED = ("tp", "fp", "fn", "tn")

DECISION_METRICS = {
    "base_rate": Metric(
        "base rate",
        ("tp", "fn"),
        _LABELLED,
        better="with the decision",
        event="{true}",
        definition="Positive labels over records with a label.",
    ),
    "selection_rate": Metric(
        "selection rate",
        ("selected",),
        ("people",),
        better="with the decision",
        event="were {positive}",
        definition="Positive decisions over all records.",
        counted="records",
        basic=True,
    ),
    "tpr": Metric(
        "true positive rate",
        ("tp",),
        ("tp", "fn"),
        better="with the decision",
        event="were {positive}",
        among="{true}",
        definition="True positive rate: TP / (TP + FN).",
        counted="positive labels",
    ),
    "fnr": Metric(
        "false negative rate",
        ("fn",),
        ("tp", "fn"),
        better="against the decision",
        event="were {negative}",
        among="{true}",
        definition="False negative rate: FN / (TP + FN).",
        counted="positive labels",
    ),
    "fpr": Metric(
        "false positive rate",
        ("fp",),
        ("fp", "tn"),
        better="with the decision",
        event="were {positive}",
        among="{false}",
        definition="False positive rate: FP / (FP + TN).",
        counted="negative labels",
    ),
    "tnr": Metric(
        "true negative rate",
        ("tn",),
        ("fp", "tn"),
        better="against the decision",
        event="were {negative}",
        among="{false}",
        definition="True negative rate: TN / (FP + TN).",
        counted="negative labels",
    ),
    # Where a positive decision is wanted, a group with a higher precision met a stricter standard.
    "ppv": Metric(
        "precision",
        ("tp",),
        ("tp", "fp"),
        better="against the decision",
        event="{true}",
        among="were {positive}",
        definition="Positive predictive value: TP / (TP + FP).",
        counted="positive decisions with a label",
    ),
    "npv": Metric(
        "negative predictive value",
        ("tn",),
        ("tn", "fn"),
        better="with the decision",
        event="{false}",
        among="were {negative}",
        definition="Negative predictive value: TN / (TN + FN).",
        counted="negative decisions with a label",
    ),
    "accuracy": Metric(
        "accuracy",
        ("tp", "tn"),
        _LABELLED,
        better="higher",
        event="got the right decision",
        definition="Accuracy: (TP + TN) over records with a label.",
    ),
    "f1": Metric(
        "F1 score",
        ("tp", "tp"),
        ("tp", "tp", "fp", "fn"),
        better="higher",
        event="were matched by the decision, on the F1 score",
        definition="F1: 2 TP / (2 TP + FP + FN).",
        counted="records with a positive label or decision",
    ),
    # No sum over people: `measure.variance` estimates it, and returns the same row as any other metric.
    "auc": Metric(
        "AUC",
        ("pairs in order",),
        ("pairs",),
        better="higher",
        event="were ranked in the right order, pair by pair",
        definition="The chance that a positive label outscores a negative one.",
        counted="records with the rarer label",
    ),
}

AMOUNT_METRICS = {
    "mean": Metric(
        "mean",
        ("amount",),
        ("people",),
        better="with the decision",
        event="average {amount}",
        definition="The mean of the amount.",
        counted="records",
        basic=True,
        scale="amount",
        number=lambda amount: amount,
    ),
    # No sum over people either: `measure.decisions` finds it among cells that each hold one amount.
    "median": Metric(
        "median",
        ("amount",),
        ("people",),
        better="with the decision",
        event="median {amount}",
        definition="The amount that half of the group are under, and half over.",
        counted="records",
        basic=True,
        scale="amount",
    ),
    "mean_error": Metric(
        "mean error",
        ("amount", "actual"),
        ("people",),
        better="with the decision",
        event="average of {amount} minus {actual}",
        definition="The mean of the amount minus its true value.",
        counted="records with a true value",
        scale="amount",
        number=lambda amount, actual: amount - actual,
    ),
    "mae": Metric(
        "mean absolute error",
        ("amount", "actual"),
        ("people",),
        better="lower",
        event="average error in {amount}",
        definition="The mean distance between the amount and its true value.",
        counted="records with a true value",
        scale="size",
        number=lambda amount, actual: (amount - actual).abs(),
    ),
    "rmse": Metric(
        "root mean squared error",
        ("amount", "actual"),
        ("people",),
        better="lower",
        event="error in {amount} (with large errors counting for more)",
        definition="The square root of the mean squared error.",
        counted="records with a true value",
        scale="size",
        number=lambda amount, actual: (amount - actual) * (amount - actual),
        root=True,
    ),
    "exposure": Metric(
        "exposure",
        ("rank",),
        ("people",),
        better="with the decision",
        event="average exposure",
        definition="The mean of 1 / log₂(1 + rank): 1 for first place, and 0.5 for third.",
        counted="records",
        basic=True,
        scale="amount",
        number=lambda rank: 1 / (rank + 1).log(2),
    ),
}

SPAN_METRICS = {
    "leakage_rate": Metric(
        "leakage",
        ("leaked_chars",),
        ("chars",),
        better="lower",
        event="characters of identifiers left readable",
        basic=True,
        against_best=True,
    ),
    "recall": Metric(
        "recall",
        ("detected",),
        ("spans",),
        better="higher",
        event="identifiers {detected}",
        basic=True,
        against_best=True,
    ),
    "over_redaction": Metric(
        "over-redaction", ("other_masked",), ("other_chars",), better="lower", event="other text masked"
    ),
}

LEFT_OUT = Metric(
    "share left out",
    ("left_out",),
    ("eligible",),
    better="lower",
    event="could not be audited",
    definition="Rows with no decision, score or amount, or dropped by the analyst, over all rows in scope.",
    counted="records",
    basic=True,
)


class _Metrics(dict[str, Metric]):
    def __missing__(self, name: str) -> Metric:
        """One of a user's `own_metrics`. The params know its direction, and its rates their scale."""
        title = name.replace("_", " ")
        return Metric(
            title, (name,), ("people",), better="higher", event=title, counted="records", basic=True
        )


METRICS = _Metrics(DECISION_METRICS | AMOUNT_METRICS | SPAN_METRICS | {"left_out": LEFT_OUT})
