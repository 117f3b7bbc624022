"""Refit a scikit-learn model's last step on new rows, weights or labels, keeping its encoding.

A saved `repaired_model.pkl` refers to this module's classes and functions by name.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from audit_lib.errors import NotTried, first_line
from audit_lib.model.estimator import is_regressor
from audit_lib.model.fitted_on import library, lightgbm_places, wrapped
from audit_lib.model.model import Model
from audit_lib.text import listed, sentences

ScoreFunction = Callable[[pd.DataFrame], np.ndarray]
_EARLY_STOPPING = (
    "early_stopping_rounds",
    "early_stopping_round",
    "early_stopping",
    "n_iter_no_change",
    "callbacks",
)
_CATBOOST_OWN = (
    *("n_estimators", "num_boost_round", "num_trees", "silent", "logging_level", "verbose_eval"),
    *("use_best_model", "early_stopping_rounds", "od_type", "od_wait", "od_pval"),
)


@contextmanager
def refitting() -> Iterator[None]:
    """Whatever another library's fit raises becomes the reason that a check was not tried."""
    try:
        yield
    except NotTried:
        raise
    except Exception as error:
        raise NotTried(f"Refitting the model raised {first_line(error)}.") from error


@dataclass(frozen=True)
class Refitter:
    """Frames are rows as stored. Failure raises NotTried.

    A classifier's targets are 1 and 0, and its scores are chances of a 1. A regressor's are any numbers.
    """

    encode: Callable[[pd.DataFrame], Any]
    final: Any
    seed: int
    classes: tuple[Any, Any] = (0, 1)

    @property
    def takes_weights(self) -> bool:
        return bool(has_fit_parameter(self.final, "sample_weight"))

    def fit(
        self,
        rows: pd.DataFrame,
        target: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        without: Collection[str] = (),
    ) -> ScoreFunction:
        """A function that scores rows. Features in `without` are held constant, so they carry nothing."""
        if weights is not None and not self.takes_weights:
            raise NotTried("The model's last step takes no sample weights.")

        values = constants(rows, without)

        def encoded(frame: pd.DataFrame) -> Any:
            return self.encode(held_constant(frame, values))

        with refitting():
            fitted = self._fitted(encoded(rows), target, weights)

        def score(frame: pd.DataFrame) -> np.ndarray:
            with refitting():
                return fitted(encoded(frame))

        return score

    def resampled(
        self, rows: pd.DataFrame, target: np.ndarray, resamples: Iterable[np.ndarray], on: pd.DataFrame
    ) -> list[np.ndarray]:
        """Scores of the rows `on`, from one refit for each array of positions in `rows`."""
        with refitting():
            training, scored = self.encode(rows), self.encode(on)
            return [
                self._fitted(_safe_indexing(training, index), target[index])(scored) for index in resamples
            ]

    def _fitted(
        self, encoded: Any, target: np.ndarray, weights: np.ndarray | None = None
    ) -> Callable[[Any], np.ndarray]:
        """It learns the model's own classes, which its class weights, samplers and constraints refer to."""
        options: dict[str, Any] = {} if weights is None else {"sample_weight": weights}
        if library(self.final) == "lightgbm" and (places := lightgbm_places(self.final)):
            options["categorical_feature"] = places
        fitted = _unfitted(self.final, self.seed)
        if is_regressor(fitted):
            fitted.fit(encoded, np.asarray(target, dtype=float), **options)
            return lambda rows: np.ravel(fitted.predict(rows)).astype(float)
        fitted.fit(encoded, np.array(self.classes)[np.asarray(target, dtype=int)], **options)
        positive = list(fitted.classes_).index(self.classes[1])
        return lambda rows: fitted.predict_proba(rows)[:, positive]


def _unfitted(fitted: Any, seed: int) -> Any:
    """A seeded copy. A booster that stopped early grows as many trees as it kept, with no rows to watch."""
    if isinstance(fitted, FrozenEstimator):
        return _unfitted(fitted.estimator, seed)
    if isinstance(fitted, Pipeline):
        steps = [
            (name, _unfitted(step, seed) if hasattr(step, "fit") else step) for name, step in fitted.steps
        ]
        return type(fitted)(steps)
    if library(fitted) == "catboost":
        return _unfitted_catboost(fitted)
    fresh = clone(fitted)
    changes: dict[str, Any] = {}
    for name, value in fresh.get_params().items():
        if name.endswith("random_state") and value is None:
            changes[name] = seed
        elif isinstance(value, FrozenEstimator):
            changes[name] = _unfitted(value, seed)
    if library(fitted) in ("lightgbm", "xgboost"):
        changes |= {name: None for name in _EARLY_STOPPING if name in fresh.get_params()}
        if best := getattr(fitted, "best_iteration_", 0) or getattr(fitted, "best_iteration", -1) + 1:
            changes["n_estimators"] = best
    if library(fitted) == "lightgbm":
        changes["verbosity"] = -1
    return fresh.set_params(**changes)


def _unfitted_catboost(fitted: Any) -> Any:
    """It may have been told its categories in `fit`, and it refuses two names for one setting."""
    settings = {name: value for name, value in fitted.get_params().items() if name not in _CATBOOST_OWN}
    categories = tuple(fitted.get_cat_feature_indices()) or None
    quiet = {"verbose": False, "allow_writing_files": False}
    return type(fitted)(**settings | quiet | {"iterations": fitted.tree_count_, "cat_features": categories})


def constants(rows: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """One row with the commonest value of each named column, in the column's type."""

    def commonest(values: pd.Series) -> pd.Series:
        codes = pd.factorize(values)[0]
        place = np.argmax(codes == np.bincount(codes[codes >= 0], minlength=1).argmax())
        return values.iloc[[place]].reset_index(drop=True)

    return pd.DataFrame({name: commonest(rows[name]) for name in names})


def held_constant(rows: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    first = np.zeros(len(rows), dtype=int)
    return rows.assign(**{str(name): one.iloc[first].set_axis(rows.index) for name, one in values.items()})


def encoder_of(model: Model | None) -> tuple[Callable[[pd.DataFrame], Any], Any]:
    """What the model's last step is given for a frame, and that step. Raises NotTried."""
    if model is None or model.estimator is None:
        raise NotTried("Refitting needs a scikit-learn model, or features for a reference model.")
    steps, final = _encoders_and_learner(model.estimator)

    def encode(rows: pd.DataFrame) -> Any:
        encoded = model.prepare(model.given(rows))
        for step in steps:
            encoded = step.transform(encoded)
        # To XGBoost an absent entry is a missing value, and not a 0.
        return encoded.toarray() if hasattr(encoded, "toarray") and library(final) != "xgboost" else encoded

    return encode, final


def refitter(model: Model | None, seed: int, *, numbers: bool = False) -> Refitter:
    """Raises NotTried unless it is a classifier with probabilities or, if `numbers`, regressor."""
    encode, final = encoder_of(model)
    assert model is not None
    if numbers and is_regressor(final) and hasattr(final, "get_params"):
        return Refitter(encode, final, seed)
    if not hasattr(final, "predict_proba") or not hasattr(final, "get_params"):
        needed = "regressor or classifier" if numbers else "classifier with probabilities"
        raise NotTried(f"Refitting needs a scikit-learn {needed}, not {type(final).__name__}.")
    if model.positive is None or len(model.positive) != 2:
        return Refitter(encode, final, seed)
    classes = np.asarray(model.estimator.classes_)
    return Refitter(encode, final, seed, (classes[~model.positive][0], classes[model.positive][0]))


def _encoders_and_learner(estimator: Any) -> tuple[list[Any], Any]:
    """A sampler acts only in a fit, so the learner is all that follows the first one."""
    if hasattr(estimator, "interpolated_thresholder_"):
        raise NotTried("Refitting would lose the thresholds that the model sets for each group.")
    if (inner := wrapped(estimator)) is not None:
        return _encoders_and_learner(inner)
    if not isinstance(estimator, Pipeline):
        return [], estimator
    steps = [step for _, step in estimator.steps[:-1]]
    first = next((at for at, step in enumerate(steps) if hasattr(step, "fit_resample")), None)
    more, final = _encoders_and_learner(estimator[-1]) if first is None else ([], estimator[first:])
    return [*(step for step in steps[:first] if step not in (None, "passthrough")), *more], final


@dataclass(frozen=True)
class RepairedModel:
    """The classifier in `repaired_model.pkl`.

    Scores are stretched from `ends` to 0, `threshold` and 1, which keeps their order and puts the
    candidate's threshold where today's is.
    """

    scorer: ScoreFunction
    feature_names_in_: np.ndarray
    ends: tuple[float, float, float]
    threshold: float
    input_types_: Mapping[str, str]
    # Each repair since the original model, the attributes that they estimate, and the AUC that they cost.
    repairs: tuple[str, ...] = ()
    estimates: tuple[str, ...] = ()
    auc_lost: float = 0.0
    classes_ = np.array([0, 1])
    positive_ = np.array([False, True])  # Whatever the label calls its positive value.

    @property
    def repair_note_(self) -> str:
        """What the report of its own audit says about it."""
        return _repair_note(self, f"{self.auc_lost:.3f} of AUC" if self.auc_lost >= 0.0005 else "")

    def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
        score = np.interp(self.scorer(rows), self.ends, (0, self.threshold, 1))
        return np.column_stack([1 - score, score])

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return (self.predict_proba(rows)[:, 1] >= self.threshold).astype(int)


@dataclass(frozen=True)
class RepairedRegressor:
    """The model in `repaired_model.pkl` that gives an amount, or a score to rank by.

    `shift` keeps today's mean amount, and `error_added` is a share of the original model's error.
    """

    scorer: ScoreFunction
    feature_names_in_: np.ndarray
    shift: float
    floor: float
    input_types_: Mapping[str, str]
    repairs: tuple[str, ...]
    estimates: tuple[str, ...]
    error_added: float
    _estimator_type = "regressor"

    @property
    def repair_note_(self) -> str:
        """What the report of its own audit says about it."""
        return _repair_note(self, f"{self.error_added:.1%} more error" if self.error_added >= 0.0005 else "")

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return np.maximum(self.scorer(rows) + self.shift, self.floor)


def _repair_note(model: RepairedModel | RepairedRegressor, cost: str) -> str:
    names, estimated = listed(f"“{name}”" for name in model.repairs), listed(dict.fromkeys(model.estimates))
    return sentences(
        f"This model is the result of {f'the repair {names}' if names else 'a repair'} in an earlier audit.",
        f"It estimates {estimated} from the features, so take legal advice." if estimated else "",
        f"The repair cost {cost}, which counts towards the cost of any further repair." if cost else "",
    )
