"""The repairs that a notebook can name beside scikit-learn's and fairlearn's.

A saved `repaired_model.pkl` refers to this module's functions by name, the private ones too.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from audit_lib.data.sample import Rows
from audit_lib.errors import NotTried
from audit_lib.explain.estimates import CrossFit, slope
from audit_lib.explain.learners import expected, levels
from audit_lib.explain.number_effects import centred, effects_of, held_equal
from audit_lib.explain.sample import Sample, subset
from audit_lib.explain.search import BY_GROUP, Candidate, Search, Untried
from audit_lib.model.reference import has_own_encoder, seeded, standardiser
from audit_lib.model.refit import ScoreFunction, constants, held_constant, refitting
from audit_lib.text import listed

_EDGE = 1e-9
# An estimate of the group with this AUC is the attribute under another name.
_EQUIVALENT_AUC = 0.99
# Stronger regularisation multiplies each of these settings by these factors, or else sets these depths.
_SHRINKING, _DEPTHS = {"C": (0.1, 0.01), "alpha": (10, 100)}, (3, 2)
# To reweight an amount, it is divided into this many equal bands.
_BANDS = 5
NO_THRESHOLD, NO_ACTUAL = "That needs yes-or-no decisions.", "That needs the amount’s true value."


class Repair(ABC):
    @abstractmethod
    def candidates(self, name: str, search: Search) -> Iterator[Candidate | Untried]:
        """Make each candidate in turn. NotTried ends them, and the report gives its reason."""


@dataclass(frozen=True)
class OneThreshold(Repair):
    """Repair: today's score under one threshold. It is tried only where today's decisions are not that.

    Examples
    --------
    >>> candidates["One threshold for everyone"] = wb.OneThreshold()
    """

    def candidates(self, name: str, search: Search) -> Iterator[Candidate]:
        if not search.params.measured.binary:
            raise NotTried(NO_THRESHOLD)
        if search.held.has("score"):
            today = todays_score(search)
            if ((today.scores >= search.threshold(today.scores)) != search.held.fact("decision")).any():
                yield replace(today, name=name)


@dataclass(frozen=True)
class Drop(Repair):
    """Repair: refit the model without some features. One that cannot be refitted has them held constant.

    Parameters
    ----------
    features : list of str, optional
        The features to drop together. By default it tries in turn any attribute that the model takes, the
        proxies, each of up to four features that drive the gap, and small sets of those.

    Examples
    --------
    >>> candidates["No postcode"] = wb.Drop(["postcode"])
    """

    features: Sequence[str] | None = None

    @property
    def named(self) -> tuple[str, ...]:
        return (self.features,) if isinstance(self.features, str) else tuple(self.features or ())

    def candidates(self, name: str, search: Search) -> Iterator[Candidate | Untried]:
        if self.named:
            yield replace(_without(name, search, self.named), name=name)
            return
        drivers = search.focus.drivers or search.leaking
        sets = [search.forbidden, search.focus.proxies, *((one,) for one in drivers)]
        sets += [chosen for size in (2, 3) for chosen in combinations(drivers[:3], size)]
        for at, features in enumerate(sets):
            if features and set(features) not in map(set, sets[:at]):
                try:
                    yield _without(called := f"{name} {listed(features)}", search, features)
                except NotTried as reason:
                    yield Untried(called, str(reason))


@dataclass(frozen=True)
class RetrainOnOutcome(Repair):
    """Repair: refit the model with the trusted `outcome` as its label, with and without the proxies.

    For an amount, that is `actual`.

    Examples
    --------
    >>> candidates["Retrain"] = wb.RetrainOnOutcome()
    """

    def candidates(self, name: str, search: Search) -> Iterator[Candidate]:
        if (truth := search.truth) not in ("outcome", "actual"):
            if search.params.measured.truth == "actual":
                raise NotTried(NO_ACTUAL)
            raise NotTried("It needs an outcome that is known whatever the decision.")
        rows, name = search.training(truth), f"{name} on {getattr(search.params, truth)}"
        yield search.refitted(name, "retrain", rows, truth)
        if (proxies := search.focus.proxies) and search.kept(proxies):
            yield search.refitted(
                f"{name} without {listed(proxies)}", "retrain", rows, truth, without=proxies
            )


@dataclass(frozen=True)
class Penalise(Repair):
    """Repair: adjust the score by the probability of being in the group, as the features predict it.

    The method is ours. fairlearn's post-processing needs the attribute at decision time, and this does not.

    Parameters
    ----------
    strengths : list of float
        Standard deviations of the score for each one of that probability. They are tried in turn until the
        gap closes.
    estimator : scikit-learn classifier, optional
        What predicts the group. The default is 50 boosted trees of depth 4.

    Examples
    --------
    >>> candidates["Strong penalty"] = wb.Penalise(strengths=[1.0])
    """

    strengths: Sequence[float]
    estimator: Any = None

    def candidates(self, name: str, search: Search) -> Iterator[Candidate]:
        sample, sides = search.sample, search.own | search.other
        base = (
            _without(name, search, search.forbidden)
            if search.forbidden and sample.model
            else todays_score(search)
        )
        estimate = self._membership(search)
        member, odds = estimate(search.held.stored), are_probabilities(base.scores)
        if not member.std():
            raise NotTried("It needs features that tell the groups apart.")
        if roc_auc_score(search.own[sides], member[sides]) >= _EQUIVALENT_AUC:
            raise NotTried(
                "The features give the group away, so a penalty would be a threshold for each group."
            )
        unit = on_scale(base.scores, odds=odds).std() / member.std() * search.params.measured.sign
        strengths = np.atleast_1d(self.strengths).tolist()
        for strength in strengths:
            shifted = partial(_shifted, weight=strength * unit, centre=member.mean(), odds=odds)
            scores = shifted(base.scores, member)
            penalty = {
                "weight": strength * unit,
                "on": "log-odds" if odds else "score",
                "features": sample.features,
            }
            yield replace(
                base,
                name=f"{name}, strength {strength}" if len(strengths) > 1 else name,
                family="penalise",
                scores=scores,
                scorer=partial(_combined, shifted, base.scorer, estimate),
                inputs=tuple(
                    dict.fromkeys([*base.inputs, *(sample.inputs if sample.model else sample.features)])
                ),
                recipe=base.recipe | {"penalty": penalty},
            )
            if effects_of(search, scores, confirming=False).closed:
                return

    def _membership(self, search: Search) -> ScoreFunction:
        """The probability, from the features alone, of being in the harmed group and not its reference."""
        features = required_features(search.sample.features)
        own, other = search.sides(rows := search.training(None, grouped=True))
        trees = HistGradientBoostingClassifier(
            max_iter=50, max_depth=4, min_samples_leaf=50, early_stopping=False
        )
        estimator = trees if self.estimator is None else self.estimator
        return trained(estimator, search.sample, features, subset(rows, own | other), own[own | other])


@dataclass(frozen=True)
class Reweight(Repair):
    """Repair: refit the model with the weights of Kamiran and Calders (2012), which fairlearn lacks.

    Parameters
    ----------
    strengths : list of float
        Powers of the weights. At 1, the group and the label (or an amount's fifth) are independent.

    Examples
    --------
    >>> candidates["Reweight hard"] = wb.Reweight(strengths=[4])
    """

    strengths: Sequence[float] = (1,)

    def candidates(self, name: str, search: Search) -> Iterator[Candidate]:
        own, other = search.sides(rows := search.training(search.target, grouped=True))
        label = levels(pd.Series(rows.fact(search.target)), _BANDS)
        cells = pd.DataFrame({"group": own + 2 * other, "label": label, "one": 1 / len(rows)})
        by_group, by_label, by_both = (
            cells.groupby(keys)["one"].transform("sum") for keys in ("group", "label", ["group", "label"])
        )
        strengths = self.strengths if isinstance(self.strengths, Sequence) else [self.strengths]
        for strength in strengths:
            called = name if strength == 1 or len(strengths) == 1 else f"{name}, strength {strength}"
            weights = (by_group * by_label / by_both).to_numpy() ** strength
            yield search.refitted(called, "reweight", rows, weights=weights, reweight=strength)


@dataclass(frozen=True)
class Regularise(Repair):
    """Repair: refit the model with a smaller `C`, a larger `alpha` or shallower trees, at two strengths.

    Examples
    --------
    >>> candidates["Regularise"] = wb.Regularise()
    """

    def candidates(self, name: str, search: Search) -> Iterator[Candidate]:
        refit = search.refitter
        own = refit.final.get_params()
        if {"loss", "max_depth"} <= own.keys():
            own.pop("alpha", None)  # To scikit-learn's boosted trees it is a quantile.
        settings = [
            (key, own[key] * by) for key, factors in _SHRINKING.items() if own.get(key) for by in factors
        ]
        if not settings and "max_depth" in own:
            settings = [("max_depth", one) for one in _DEPTHS if not 0 < (own["max_depth"] or 0) <= one]
        if not settings:
            raise NotTried("It needs a model with a setting `C` or `alpha`, or deep trees with `max_depth`.")
        for key, value in settings:
            with refitting():
                simpler = replace(refit, final=deepcopy(refit.final).set_params(**{key: value}))
            called, rows = f"{name}, with {key} = {value:g}", search.training(search.target)
            yield search.refitted(called, "regularise", rows, by=simpler, settings={key: value})


@dataclass(frozen=True)
class ShiftGroups(Repair):
    """Repair: shift each group's amounts or ranking scores by its gap. It uses the attribute.

    It does for those what fairlearn's `ThresholdOptimizer` does for decisions, and is tried only on them.

    Examples
    --------
    >>> candidates["Shift each group"] = wb.ShiftGroups()
    """

    def candidates(self, name: str, search: Search) -> Iterator[Candidate]:
        params, focus = search.params, search.focus
        if params.measured.binary:
            return
        if focus.metric in ("mae", "rmse") or focus.attribute not in params.groups:
            raise NotTried("It needs a gap in an average, by a single attribute.")
        today, by_error = todays_score(search), focus.metric == "mean_error"
        rows, shifts = search.training("actual" if by_error else "score"), {}
        search.sides(rows)
        odds = rows.has("rank") and are_probabilities(today.scores)
        for pair in search.sample.pairs_of(focus.attribute, rows):
            both, member = pair.among(rows)
            scores = on_scale(both.fact("score"), odds=odds) - (both.fact("actual") if by_error else 0)
            scores = centred(scores, both)
            if not focus.adjusted or (held := held_equal(search, both)).empty:
                shifts[pair.group] = -slope(centred(member.astype(float), both), scores)[0]
            elif gap := CrossFit(held, member, min_count=1, seed=params.seed).difference(
                scores, binary=False
            ):
                shifts[pair.group] = -gap.value
        scores = on_scale(today.scores, odds=odds) + [shifts.get(group, 0.0) for group in search.group]
        recipe = {"group_shifts": shifts, "on": "log-odds" if odds else "score"}
        yield Candidate(name, BY_GROUP, scores, attribute_aware=True, recipe=recipe)


def todays_score(search: Search) -> Candidate:
    """Today's score under one threshold. Raises NotTried if a row has none."""
    model, held, column = search.sample.model, search.held, search.params.score
    if not held.has("score") or not np.isfinite(held.fact("score")).all():
        raise NotTried("It needs a score on every row.")
    if model and not column:
        scorer, inputs = model.score, model.inputs
    else:
        scorer, inputs = (
            partial(_column, column, sign=-1 if held.counts.reversed_score else 1),
            (column or "",),
        )
    return Candidate(
        "", "one cut-off", held.fact("score"), scorer, inputs, attribute_aware=bool(search.attributes)
    )


def _without(name: str, search: Search, features: Sequence[str]) -> Candidate:
    """The model refitted without them; or where it can only be called, with them held constant."""
    if (model := search.sample.model) is None or search.control:
        return search.refitted(name, "drop", search.training(search.target), without=features)
    features = tuple(dict.fromkeys([*search.forbidden, *features]))
    values = constants(search.training(None).stored, features)
    scorer = partial(_masked, model.score, values)
    return Candidate(
        f"Hold {listed(features)} constant",
        "mask",
        scorer(search.held.stored),
        scorer,
        model.inputs,
        without=features,
        attribute_aware=not set(search.attributes) <= set(features),
        recipe={"constants": {feature: str(column.iat[0]) for feature, column in values.items()}},
    )


def required_features(features: list[str]) -> list[str]:
    if not features:
        raise NotTried("It needs `features`, the columns that the model sees.")
    return features


def trained(
    estimator: Any, sample: Sample, features: list[str], rows: Rows, target: np.ndarray, **options: Any
) -> ScoreFunction:
    """A notebook's estimator, fitted on these features. What it raises is left to reach the notebook.

    They are encoded as for the reference model, unless it is a pipeline that opens with a ColumnTransformer.
    """
    numbers = list(rows.fields[features].select_dtypes("number"))
    texts, model = [name for name in features if name not in numbers], sample.model

    def plain(frame: pd.DataFrame) -> pd.DataFrame:
        return _plain(numbers, texts, model.given(frame) if model else frame)[features]

    known, fitted = plain(rows.stored), seeded(estimator, sample.params.seed)
    encode = (lambda frame: frame) if has_own_encoder(fitted) else standardiser(known).fit(known).transform
    fitted.fit(encode(known), np.asarray(target, dtype=float if target.dtype.kind == "f" else int), **options)
    return lambda frame: expected(fitted, encode(plain(frame)))


def are_probabilities(scores: np.ndarray) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def on_scale(scores: np.ndarray, *, odds: bool) -> np.ndarray:
    """Probabilities as log-odds where `odds` is set, and any other score as it is."""
    return logit(np.clip(scores, _EDGE, 1 - _EDGE)) if odds else scores


def _plain(numbers: list[str], texts: list[str], rows: pd.DataFrame) -> pd.DataFrame:
    """Floats and text, however the columns are stored."""
    columns = {
        name: pd.to_numeric(rows[name].astype(object), errors="coerce").astype(float) for name in numbers
    }
    words = {name: rows[name].astype("string").fillna("").astype(object) for name in texts}
    return pd.DataFrame(columns | words).replace([np.inf, -np.inf], np.nan)


def _column(name: str | None, rows: pd.DataFrame, sign: int = 1) -> np.ndarray:
    return sign * rows[name].to_numpy(dtype=float)


def _masked(scorer: ScoreFunction, values: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    return scorer(held_constant(rows, values))


def _shifted(
    scores: np.ndarray, member: np.ndarray, *, weight: float, centre: float, odds: bool
) -> np.ndarray:
    moved = on_scale(scores, odds=odds) + weight * (member - centre)
    return expit(moved) if odds else moved


def _combined(shifted: Any, scorer: Any, estimate: ScoreFunction, rows: pd.DataFrame) -> np.ndarray:
    return shifted(scorer(rows), estimate(rows))
