"""The hand-written metrics against fairlearn's and scikit-learn's, on the same rows."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from fairlearn import metrics as fairlearn
from sklearn import metrics as sklearn

from audit_lib.data.counts import NOT_RECORDED, Counts
from audit_lib.data.numbers import with_numbers
from audit_lib.measure.decisions import decision_sums
from audit_lib.measure.groups import partitions
from audit_lib.measure.rates import rates_of
from audit_lib.params.decisions import CheckParams

# MetricFrame takes milliseconds a group and metric, so the groups are bounded.
_GROUPS_AN_ATTRIBUTE, _MOST_PAIRS, _MOST_LEVELS = 8, 2, 3
TOLERANCE = 1e-9
# The other facts only divide the audit or widen its intervals.
_FACTS = ("n", "w", "ww", "decision", "label", "score", "level", "label_level", "amount", "actual", "rank")

_ERROR_RATES = {
    "base_rate": lambda truth, decision, **weight: fairlearn.mean_prediction(decision, truth, **weight),
    "tpr": partial(fairlearn.true_positive_rate, pos_label=1),
    "fnr": partial(fairlearn.false_negative_rate, pos_label=1),
    "fpr": partial(fairlearn.false_positive_rate, pos_label=1),
    "tnr": partial(fairlearn.true_negative_rate, pos_label=1),
    "ppv": partial(sklearn.precision_score, zero_division=0),
    "npv": partial(sklearn.precision_score, pos_label=0, zero_division=0),
    "accuracy": sklearn.accuracy_score,
}
# By the facts that are their truth and their prediction.
_THEIRS: dict[tuple[str, str], dict[str, Callable[..., float]]] = {
    ("decision", "decision"): {"selection_rate": fairlearn.selection_rate},
    ("label", "decision"): _ERROR_RATES,
    ("label", "score"): {"auc": sklearn.roc_auc_score},
    ("amount", "amount"): {"mean": fairlearn.mean_prediction},
    ("actual", "amount"): {
        "mean_error": lambda actual, amount, **weight: fairlearn.mean_prediction(
            actual, amount - actual, **weight
        ),
        "mae": sklearn.mean_absolute_error,
        "rmse": sklearn.root_mean_squared_error,
    },
    ("exposure", "exposure"): {"exposure": fairlearn.mean_prediction},
}


class Disagreement(RuntimeError):
    """Our arithmetic and the library's differ, so no report may be written."""


def cross_check(rows: Counts, params: CheckParams) -> pd.DataFrame:
    """The largest difference per metric, over each attribute's largest groups. `rows` has one person a row.

    Undefined rates are skipped, because fairlearn reports them as 0, and so are estimated groups. An amount's
    differences are shares of the largest amount.
    """
    groups = rows.groups.drop(columns=list(rows.chances))
    rows = with_numbers(Counts(groups, rows.facts.filter(_FACTS), levels=rows.levels), params)
    if rows.groups.empty:
        return pd.DataFrame()
    rates = rates_of(decision_sums(rows, params), params.min_count).query("truth == 'label'")
    keys = zip(rates["attribute"], rates["group"], rates["level"].fillna(""), rates["metric"], strict=True)
    ours = {key: value for key, value in zip(keys, rates["value"], strict=True) if not np.isnan(value)}
    differences: dict[str, list[float]] = {}
    parts = list(partitions(rows, intersectional=params.intersectional))[: rows.groups.shape[1] + _MOST_PAIRS]
    for part, (level, facts) in product(parts, _by_level(rows, params).items()):
        largest = np.argsort(-np.bincount(part.codes), kind="stable")[:_GROUPS_AN_ATTRIBUTE]
        chosen = np.isin(part.codes, largest)
        for (code, metric), value in _theirs(facts[chosen], part.codes[chosen]).items():
            if (key := (part.attribute, part.names[code], level, metric)) in ours:
                size = max(rows.facts["amount"].abs().max(), 1) if "amount" in facts else 1
                differences.setdefault(metric, []).append(abs(ours[key] - value) / size)
    records = [(metric, len(rows.facts), len(found), np.max(found)) for metric, found in differences.items()]
    table = pd.DataFrame(records, columns=["metric", "rows", "values_compared", "largest_difference"])
    if not (table["largest_difference"] <= TOLERANCE).all():
        raise Disagreement(f"The workbook's metrics differ from fairlearn's:\n{table.to_string(index=False)}")
    # Rounding error is not a result, and would differ from one machine to the next.
    return table.round({"largest_difference": 12})


def _by_level(rows: Counts, params: CheckParams) -> dict[str, pd.DataFrame]:
    """The facts; or for each of the first tiers or classes, its yes and no."""
    if "level" not in (facts := rows.facts):
        return {"": facts}
    levels = {}
    for at, level in list(enumerate(rows.levels))[params.measured.ordered :][:_MOST_LEVELS]:
        yes = range(at, len(rows.levels) if params.measured.ordered else at + 1)
        levels[level] = facts.assign(decision=facts["level"].isin(yes).astype(int))
        if (label := facts.get("label_level")) is not None:
            levels[level]["label"] = label.isin(yes).astype(int).mask(label == NOT_RECORDED, NOT_RECORDED)
    return levels


def _theirs(facts: pd.DataFrame, group: np.ndarray) -> dict[tuple[int, str], float]:
    columns = {str(name): column.to_numpy() for name, column in facts.items()}
    if "rank" in columns:
        columns["exposure"] = 1 / np.log2(1 + columns["rank"])
    values: dict[tuple[int, str], float] = {}
    for (truth, answer), metrics in _THEIRS.items():
        if truth not in columns or answer not in columns:
            continue
        rows = np.isfinite(columns[truth]) & np.isfinite(columns[answer])
        if (rows := rows & (columns[truth] != NOT_RECORDED) if truth == "label" else rows).any():
            weights = {name: {"sample_weight": columns["w"][rows]} for name in metrics if "w" in columns}
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Only one class|A single label")
                frame = fairlearn.MetricFrame(
                    metrics=metrics,
                    y_true=columns[truth][rows],
                    y_pred=columns[answer][rows],
                    sensitive_features=group[rows],
                    sample_params=weights or None,
                )
            values |= {
                (code, metric): value
                for metric, column in frame.by_group.items()
                for code, value in column.items()
            }
    return values
