"""A scikit-learn scorer, for choosing among models by their gaps."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.api import check
from audit_lib.errors import InputError, did_you_mean
from audit_lib.metrics import DECISION_METRICS
from audit_lib.params.decisions import CheckParams
from audit_lib.params.validation import validated

_RATIO = "impact_ratio"
_UNPAIRED = (
    "sensitive_features: cannot tell which belong to a fold's rows. Name columns of X, give a "
    "Series with X's own unique index, or leave it out and use metadata routing."
)


def make_fairness_scorer(
    sensitive_features: Any = None, *, metric: str = _RATIO, **keywords: Any
) -> Callable[..., float]:
    """A scorer for `scoring=`. Greater is better, and NaN means that nothing could be compared.

    It is the lowest impact ratio, where 1 is parity; or, for a `metric` such as `tpr`, minus the largest gap
    between two groups, where 0 is. Groups under `min_count` and pairs of attributes are left out.

    `sensitive_features` names columns of X, or is a Series or DataFrame with X's index. Without it, they
    come by scikit-learn's metadata routing. The keywords are those of `check`.
    """
    choices = [_RATIO, *(name for name in DECISION_METRICS if name != "auc")]
    if metric not in choices:
        raise InputError(f"metric: {metric!r} cannot be scored. {did_you_mean(metric, choices)}")
    validated(CheckParams, {key: None for key in keywords if key not in CheckParams.model_fields})
    if keys := [key for key in ("threshold", "top_k", "top_share") if keywords.get(key) is not None]:
        raise InputError(
            f"{keys[0]}: the scorer judges the estimator's own predict(). "
            "For another threshold, wrap the estimator in scikit-learn's FixedThresholdClassifier."
        )
    if isinstance(sensitive_features, np.ndarray):
        raise InputError(_UNPAIRED)
    # An estimator predicts the label's classes.
    keywords.setdefault("decision_positive", keywords.get("label_positive", ()))
    if sensitive_features is not None:
        return _Scorer(sensitive_features, metric, keywords)
    from sklearn.metrics import make_scorer

    return make_scorer(_fairness, metric=metric, **keywords).set_score_request(sensitive_features=True)


@dataclass(frozen=True, repr=False)
class _Scorer:
    sensitive_features: Any
    metric: str
    keywords: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        groups = self._groups(X)
        return _fairness(
            y, estimator.predict(X), sensitive_features=groups, metric=self.metric, **self.keywords
        )

    def _groups(self, rows: Any) -> Any:
        given = self.sensitive_features
        if isinstance(rows, pd.DataFrame) and isinstance(given, (pd.Series, pd.DataFrame)):
            if given.index.is_unique and rows.index.isin(given.index).all():
                return given.loc[rows.index]
        elif isinstance(given, (str, list, tuple)):
            names = [given] if isinstance(given, str) else list(given)
            if set(names) <= set(getattr(rows, "columns", ())):
                return rows[names]
        raise InputError(_UNPAIRED)


def _fairness(y_true: Any, y_pred: Any, *, sensitive_features: Any, metric: str, **keywords: Any) -> float:
    keywords = {**keywords, "intersectional": False}
    audit = check(y_true=y_true, y_pred=y_pred, sensitive_features=sensitive_features, **keywords)
    if audit.untested:
        return math.nan
    if metric == _RATIO:
        rows = audit.comparisons.query("kind == 'impact' and status != 'insufficient' and not unspecified")
        return float(rows["value"].min())
    rates = audit.all_rates.query(
        "truth == 'label' and metric == @metric and not insufficient and not unspecified"
    )
    values = rates.groupby("attribute")["value"]
    return -float((values.max() - values.min())[values.count() > 1].max())
