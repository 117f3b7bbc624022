"""Effects that are read off statsmodels' and scikit-learn's logistic regressions."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from statsmodels.discrete.discrete_model import Logit
from statsmodels.genmod.families import Binomial, links
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

from audit_lib.data.counts import NOT_RECORDED
from audit_lib.data.sample import Rows
from audit_lib.errors import InputError
from audit_lib.explain.estimates import Estimate
from audit_lib.explain.learners import is_category
from audit_lib.explain.sample import Pair, answers

_RIDGE = 0.01
# A standard error above this, in log-odds, means that the data do not determine the effect.
_UNDETERMINED = 5

# From the rows and the matrix of features to an unfitted statsmodels model. A formula finds the matrix among
# its caller's variables, so it needs no term for each of hundreds of columns.
Regression = Callable[[pd.DataFrame, np.ndarray], Any]


def logistic_fit(truth: np.ndarray, *columns: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The intercept, weights and standard errors under a slight ridge. Neither library gives such errors.

    Without the ridge, statsmodels reports a small error for a column that others duplicate.
    """
    design = np.column_stack(columns)
    fitted = LogisticRegression(C=1 / _RIDGE, solver="newton-cholesky").fit(design, truth)
    chance, design = fitted.predict_proba(design)[:, 1], np.column_stack([design, np.ones(len(design))])
    information = (design.T * (chance * (1 - chance))) @ design + _RIDGE * np.eye(design.shape[1])
    return fitted.intercept_[0], fitted.coef_[0], np.sqrt(np.diag(np.linalg.inv(information)))[:-1]


def default_regression(rows: pd.DataFrame, features: np.ndarray) -> GLM:
    """The regression in notebook 04's cell `label-formula`."""
    return GLM.from_formula("label ~ attribute + features", rows, family=Binomial())


class GroupEffect(NamedTuple):
    """A group against its reference, in log-odds and in the average probability, with the formula.

    The error of the `difference` is robust, by the delta method. statsmodels' `get_margeff` does not give
    it, because it changes one group's dummy and leaves the others'.
    """

    log_odds: Estimate
    difference: Estimate
    formula: str


def group_effects(
    pairs: list[Pair], rows: Rows, truth: str | None, held: np.ndarray, regression: Regression | None = None
) -> dict[Pair, GroupEffect]:
    """One attribute's effects on the label or outcome, averaged over the rows to allow for interactions.

    The formula may name `label`, `attribute`, `features` (the matrix `held`, made uncorrelated) and any
    field. A group is left out where the other terms state its membership, or its labels are all the same.
    """
    if not pairs:
        return {}
    attribute, _, reference = pairs[0]
    label, group = answers(rows, truth), rows.group(attribute)
    names = [
        one for one in (reference, *(pair.group for pair in pairs)) if {0, 1} <= set(label[group == one])
    ]
    if len(names) < 2 or names[0] != reference:
        return {}
    used = np.isin(group, names) & (label != NOT_RECORDED)
    features = scipy.linalg.orth(held[used] - held[used].mean(axis=0), rcond=1e-8) * np.sqrt(used.sum())
    if used.sum() < 5 * (features.shape[1] + len(names)):
        return {}
    fields = {name: _imputed(values) for name, values in rows.fields.items() if name != "features"}
    columns = pd.DataFrame(fields | {"label": label})[used].reset_index(drop=True)

    def model_with(groups: Any) -> Any:
        with_groups = columns.assign(attribute=pd.Categorical(groups, names))
        try:
            return (regression or default_regression)(with_groups, features)
        except Exception as error:
            error.add_note(
                "In the formula, write `label` for the label, `attribute` for the protected attribute, and "
                'Q("a name") for a feature whose name has spaces.'
            )
            raise

    model = model_with(group[used])
    fit, scale = _fitted(model), np.linalg.norm(model.exog, axis=0).clip(1e-300)
    weights, estimable = np.asarray(fit.params), scipy.linalg.orth((model.exog / scale).T, rcond=1e-8)
    residuals = model.endog - expit(model.exog @ weights)
    influence = (model.exog * residuals[:, None]) @ np.asarray(fit.cov_params())

    def predictive_margin(name: str) -> tuple[np.ndarray, Any, Any]:
        """The mean of each term, the mean probability, and its gradient in the weights."""
        design = model_with([name] * used.sum()).exog
        chance = expit(design @ weights)
        return design.mean(axis=0), chance.mean(), (chance * (1 - chance)) @ design / len(design)

    base, effects = predictive_margin(reference), {}
    for name in names[1:]:
        terms, rate, gradient = (
            own - other for own, other in zip(predictive_margin(name), base, strict=True)
        )
        if not (contrast := terms / scale).any():
            raise InputError(f"The formula {model.formula!r} compares no groups. Add `attribute` to it.")
        determined = np.linalg.norm(estimable.T @ contrast) > (1 - 1e-8) * np.linalg.norm(contrast)
        if determined and (test := fit.t_test(terms)).sd.item() < _UNDETERMINED:
            difference = Estimate(rate, float(np.linalg.norm(influence @ gradient)), 1)
            log_odds = Estimate(test.effect.item(), test.sd.item())
            effects[Pair(attribute, name, reference)] = GroupEffect(log_odds, difference, model.formula)
    return effects


def _imputed(values: pd.Series) -> pd.Series:
    return values.astype(object).fillna("missing") if is_category(values) else values.fillna(values.median())


def _fitted(model: Any) -> Any:
    if not (isinstance(model, Logit) or (isinstance(model, GLM) and type(model.family.link) is links.Logit)):
        raise InputError(
            "regression: an odds ratio needs a logistic regression. Return `smf.logit(formula, rows)` or "
            "`smf.glm(formula, rows, family=Binomial())`, unfitted."
        )
    # An effect that separation or duplicated terms leave undetermined is left out afterwards.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", PerfectSeparationWarning)
        warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
        return model.fit(maxiter=25, disp=False)
