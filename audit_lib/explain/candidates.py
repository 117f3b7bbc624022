"""A notebook's dict of repairs as the candidates that it makes, including scikit-learn's and fairlearn's."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import (
    BoundedGroupLoss,
    DemographicParity,
    ExponentiatedGradient,
    FalsePositiveRateParity,
    GridSearch,
    LossMoment,
    SquareLoss,
    TruePositiveRateParity,
)

from audit_lib.data.counts import NOT_RECORDED
from audit_lib.errors import InputError, NotTried, did_you_mean
from audit_lib.explain.learners import Prefitted, name_of, require_estimator
from audit_lib.explain.repairs import (
    NO_ACTUAL,
    NO_THRESHOLD,
    Drop,
    OneThreshold,
    Penalise,
    Regularise,
    Repair,
    RetrainOnOutcome,
    Reweight,
    ShiftGroups,
    are_probabilities,
    on_scale,
    required_features,
    todays_score,
    trained,
)
from audit_lib.explain.sample import Sample
from audit_lib.explain.search import BY_GROUP, Candidate, Search, Untried
from audit_lib.measure.groups import group_of
from audit_lib.model.refit import ScoreFunction

# Ours in notebook 04's cell `candidates`. `repair_candidates` bounds these, and nothing that a user adds.
_STANDARD: dict[str, Any] = {
    "One threshold for everyone": OneThreshold(),
    "Drop": Drop(),
    "Retrain": RetrainOnOutcome(),
    "Penalise what predicts the group": Penalise([0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7]),
    "Reweight the training rows": Reweight([1, 0.5, 2]),
    "Regularise": Regularise(),
}
# Each of these constraints is equal selection among the people with this label.
_AMONG = {
    "true_positive_rate_parity": 1,
    "false_negative_rate_parity": 1,
    "false_positive_rate_parity": 0,
    "true_negative_rate_parity": 0,
}


def default_candidates(search: Search) -> dict[str, Any]:
    """Those in notebook 04's cell `candidates`."""
    error_parity, error_rate = {
        "tpr": (TruePositiveRateParity(), "true_positive_rate_parity"),
        "fpr": (FalsePositiveRateParity(), "false_positive_rate_parity"),
    }[search.params.measured.opportunity[0]]
    parity = DemographicParity() if search.focus.metric in ("selection_rate", "exposure") else error_parity
    if search.params.measured.continuous:
        parity = BoundedGroupLoss(SquareLoss(-np.inf, np.inf), upper_bound=0)
    return _STANDARD | {
        "Constrained fit": GridSearch(None, parity, grid_size=7, grid_limit=0.6),
        "Group thresholds for equal selection": ThresholdOptimizer(constraints="demographic_parity"),
        "Group thresholds for equal error rates": ThresholdOptimizer(constraints=error_rate),
        "Shift each group": ShiftGroups(),
    }


def require_repairs(repairs: Mapping[str, Any], sample: Sample) -> None:
    if not isinstance(repairs, Mapping) or not all(isinstance(name, str) and name for name in repairs):
        raise InputError('candidates: give a dict from a name to a repair, as in {"Drop": wb.Drop()}.')
    for name, repair in repairs.items():
        if not isinstance(repair, Repair):
            require_estimator(repair, f"candidates[{name!r}]")
        if isinstance(repair, Drop):
            for feature in set(repair.named) - set(sample.inputs):
                raise InputError(
                    f"candidates[{name!r}]: the model has no feature {feature!r}. "
                    + did_you_mean(feature, sample.inputs)
                )


def candidates_of(search: Search, repairs: Mapping[str, Any]) -> Iterator[Candidate | Untried]:
    """One candidate from each repair in turn, so that a small budget is shared.

    The control comes first, where the refit alone changes scores, as when the model learnt from other rows.
    """
    held, control = search.held, search.control
    if control and not (held.has("score") and np.allclose(control.scores, held.fact("score"), atol=1e-3)):
        yield control
    left = most = search.params.repair_candidates
    waiting = deque((name, _made(name, repair, search)) for name, repair in repairs.items())
    while waiting:
        name, made = waiting.popleft()
        bounded = _STANDARD.get(name) == repairs[name]
        if bounded and not left:
            yield Untried(
                f"{name}, any further", f"The search stops at `repair_candidates`, which is {most}."
            )
        elif found := next(made, None):
            waiting.append((name, made))
            # A name in the dict belongs to that entry, even where a search would give it to another.
            if found.name == name or found.name not in repairs:
                left -= bounded and isinstance(found, Candidate)
                yield replace(found, entry=name)


def _made(name: str, repair: Any, search: Search) -> Iterator[Candidate | Untried]:
    """One entry's candidates, up to one that cannot be made. Any other error says which entry raised it."""
    try:
        match repair:
            case Repair():
                yield from repair.candidates(name, search)
            case GridSearch() | ExponentiatedGradient():
                yield _constrained(name, repair, search)
            case ThresholdOptimizer():
                yield _group_thresholds(name, repair, search)
            case _:
                yield _retrained(name, repair, search)
    except NotTried as reason:
        yield Untried(name, str(reason))
    except Exception as error:
        error.add_note(f"This was raised by the repair candidate {name!r}.")
        raise


def _retrained(name: str, estimator: Any, search: Search) -> Candidate:
    """A notebook's own estimator in place of the model."""
    search.require_learner(estimator)
    features, rows = required_features(search.kept()), search.training(search.target)
    scorer = trained(estimator, search.sample, features, rows, rows.fact(search.target))
    return search.candidate(name, "estimator", scorer, rows, estimator=name_of(estimator))


def _constrained(name: str, reduction: Any, search: Search) -> Candidate:
    """fairlearn's reduction, for the harmed group against everyone else.

    ExponentiatedGradient decides by drawing one of its predictors. Their weighted mean score is used
    here, because only a score can be given a threshold that selects as many as today.
    """
    features, own = required_features(search.kept()), reduction.estimator
    bounds_loss = isinstance(reduction.constraints, LossMoment)
    truth = search.params.measured.truth
    if truth == "actual" and not (bounds_loss and search.truth):
        raise NotTried("For an amount it needs `BoundedGroupLoss`." if search.truth else NO_ACTUAL)
    if truth == "actual" and own is not None:
        search.require_learner(own)
    refit, rows = search.refitter if own is None else None, search.training(truth, grouped=True)

    def learn(target: np.ndarray, **weights: np.ndarray) -> ScoreFunction:
        if refit:
            return refit.fit(rows.stored, target, *weights.values(), without=search.forbidden)
        return trained(own, search.sample, features, rows, target, **weights)

    fitted, nothing = copy(reduction), np.zeros((len(rows), 1))
    fitted.estimator = _Oracle(learn, rows.stored, decides=truth == "label")
    fitted.constraints = deepcopy(reduction.constraints)
    fitted.fit(nothing, rows.fact(truth), sensitive_features=search.sides(rows)[0].astype(int))
    weights = {fitted.best_idx_: 1.0} if isinstance(fitted, GridSearch) else fitted.weights_.to_dict()
    # A predictor that gives everyone the same decision has no score, and changes nobody's place.
    chosen = [(weight, fitted.predictors_[at]) for at, weight in weights.items() if weight > 0]
    scorers = [(weight, one.scorer) for weight, one in chosen if isinstance(one, _Oracle)]

    def mixed(frame: pd.DataFrame) -> np.ndarray:
        return sum((weight * scorer(frame) for weight, scorer in scorers), np.zeros(len(frame)))

    how = {"reduction": name_of(reduction), "constraint": name_of(reduction.constraints)}
    return search.candidate(name, "constrain", mixed, rows, **how)


class _Oracle:
    """A fit as the estimator that fairlearn's reductions call. They always pass it all the training rows."""

    def __init__(self, learn: Callable[..., ScoreFunction], stored: pd.DataFrame, *, decides: bool) -> None:
        self.learn, self.stored, self.decides = learn, stored, decides

    def __deepcopy__(self, _: Any) -> "_Oracle":
        return copy(self)

    def fit(self, _: Any, target: Any, **weights: Any) -> "_Oracle":
        self.scorer = self.learn(np.asarray(target), **{key: np.asarray(one) for key, one in weights.items()})
        scores = self.scorer(self.stored)
        self.answers = (scores >= 0.5).astype(int) if self.decides else scores
        return self

    def predict(self, _: Any) -> np.ndarray:
        return self.answers


def _group_thresholds(name: str, optimizer: ThresholdOptimizer, search: Search) -> Candidate:
    """Today's score, or that of the optimizer's estimator, less fairlearn's threshold for each group.

    fairlearn cannot be told how many to select, so it is fitted to agree with today's decisions: among
    everyone for equal selection, and among those with one label for an equal error rate. Only equalised odds
    is fitted to the label. It chooses at random between two thresholds, so each group gets the one
    threshold that selects as many of it. Small groups keep a common threshold.
    """
    params, focus, own = search.params, search.focus, optimizer.estimator
    if not params.measured.binary:
        raise NotTried(NO_THRESHOLD)
    base = todays_score(search) if own is None else _retrained(name, own, search)
    rows = search.spare or search.choosing_rows
    constraint, target = optimizer.constraints, rows.fact("decision")
    if constraint in (*_AMONG, "equalized_odds") and not rows.has("label"):
        raise NotTried("It needs a label.")
    if constraint in _AMONG:
        target = np.where(rows.fact("label") == _AMONG[constraint], target, NOT_RECORDED)
        constraint = "demographic_parity"
    elif constraint == "equalized_odds":
        target = rows.fact("label")
    score = base.scorer(rows.stored) if base.learns_from and base.scorer else rows.fact("score")
    group, known = group_of(rows.counts, focus.attribute), np.isfinite(score) & (target != NOT_RECORDED)
    large = search.sample.large_groups(group[known])
    large = [one for one in large if len(set(target[known & (group == one)])) == 2]
    if not {focus.group, focus.reference} <= set(large):
        raise NotTried(
            f"It needs at least {params.min_count} training rows in both groups, positive and negative."
        )
    odds, known = are_probabilities(base.scores), known & np.isin(group, large)
    held, score = on_scale(base.scores, odds=odds), on_scale(score[known], odds=odds)
    # Ties are broken at random, or a score with few values could not be divided where it must be.
    jitter, draws = min(np.diff(np.unique(held)), default=1), np.random.default_rng(params.seed)
    score, held = (one + jitter * draws.random(len(one)) for one in (score, held))
    group, given = group[known].astype(str), Prefitted(np.ravel)
    fitted = copy(optimizer).set_params(
        estimator=given, constraints=constraint, prefit=True, predict_method="predict_proba", flip=False
    )
    fitted.fit(score[:, None], target[known], sensitive_features=group)
    selected = fitted.predict(score[:, None], sensitive_features=group, random_state=params.seed)
    by_group = {one: np.quantile(score[group == one], 1 - selected[group == one].mean()) for one in large}
    common = np.quantile(score, 1 - selected.mean())
    recipe = {"group_cuts": by_group, "other_groups_cut": common, "lot": float(jitter)}
    recipe["on"] = "log-odds" if odds else "score"
    scores = held - pd.Series(search.group).map(by_group).fillna(common).to_numpy()
    return Candidate(name, BY_GROUP, scores, attribute_aware=True, recipe=base.recipe | recipe)
