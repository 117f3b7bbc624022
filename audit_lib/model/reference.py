"""The model that is trained when the user brings none, and the biases that the synthetic example plants."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from audit_lib.data.counts import NOT_RECORDED
from audit_lib.data.sample import Rows
from audit_lib.data.synthetic import FAVOURED, PLANTED_ATTRIBUTE
from audit_lib.data.table import Table
from audit_lib.errors import InputError
from audit_lib.model.answers import of_kind
from audit_lib.model.estimator import is_regressor
from audit_lib.model.model import Model, unprotected
from audit_lib.model.scoring import DECISION, DEFAULT_THRESHOLD, SCORE
from audit_lib.model.training import trains_reference
from audit_lib.params.schema import Params
from audit_lib.text import fold

NAME = "reference model"


def scaled(*steps: Any) -> Pipeline:
    """Numbers are imputed by their median, with an indicator, and standardised before any further steps."""
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    return make_pipeline(imputer, StandardScaler(), *steps)


def standardiser(fields: pd.DataFrame) -> ColumnTransformer:
    """An encoder that scales numbers and one-hot encodes text, with rare values pooled."""
    numbers = list(fields.select_dtypes("number"))
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist", min_frequency=10, max_categories=30, sparse_output=False
    )
    return ColumnTransformer(
        [("numbers", scaled(), numbers), ("text", one_hot, [name for name in fields if name not in numbers])]
    )


def standardised(fields: pd.DataFrame) -> np.ndarray:
    return standardiser(fields).fit_transform(fields)


def has_own_encoder(estimator: Any) -> bool:
    return isinstance(estimator, Pipeline) and isinstance(estimator[0], ColumnTransformer)


def train_reference(training: Rows, params: Params, classifier: Any = None) -> Model:
    """Fit a copy of `classifier` on the unprotected features. Default: logistic or ridge regression."""
    features = unprotected(params.features, params)
    if answers := {fold(one or "") for one in (params.label, params.outcome, params.actual)} & set(
        map(fold, features)
    ):
        raise InputError(f"features: {answers.pop()!r} is what the model is judged against. Take it out.")
    if not features:
        raise InputError(
            "features: all are protected attributes, which a reference model never sees. Add others."
        )
    known, target = _target(training, params)
    fields = training.fields.loc[known, features]
    default = Ridge() if params.actual else LogisticRegression(max_iter=1000)
    classifier = seeded(default if classifier is None else classifier, params.seed)
    if is_regressor(classifier) != bool(params.actual):
        wanted = "regressor, to learn `actual`" if params.actual else "classifier, to learn the `label`"
        raise InputError(f"classifier: {type(classifier).__name__} does not fit the params. Give a {wanted}.")
    encoder = standardiser(fields)
    if has_own_encoder(classifier):
        encoder, classifier = classifier[0], classifier[1] if len(classifier) == 2 else classifier[1:]
        # A refit without a feature needs each step's columns by name.
        encoder.transformers = [
            (name, step, columns(fields) if callable(columns) else columns)
            for name, step, columns in encoder.transformers
        ]
    classifier.fit(encoder.fit_transform(fields, target), target)
    return _assembled(encoder, classifier, fields, params)


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which each `random_state` that was left open is the seed."""
    estimator = clone(estimator)
    settings = estimator.get_params()
    unset = [name for name, value in settings.items() if name.endswith("random_state") and value is None]
    return estimator.set_params(**dict.fromkeys(unset, seed))


def _target(training: Rows, params: Params) -> tuple[np.ndarray, np.ndarray]:
    """The rows with something to learn, and what that is."""
    if params.actual:
        known = np.isfinite(target := training.fact("actual"))
        fault = f"actual: training needs numbers that differ in {params.actual!r}. Check the column."
    elif params.measured.has_levels:
        level = (
            training.fact("label_level")
            if training.has("label_level")
            else np.full(len(training), NOT_RECORDED)
        )
        known, target = level != NOT_RECORDED, np.array([*training.counts.levels, ""])[level]
        fault = f"label: training needs two or more {params.measured.plural} in {params.label!r}. Check it."
    else:
        known = (target := training.fact("label")) != NOT_RECORDED
        fault = f"label: training needs both classes in {params.label!r}. Check `label_positive`."
    if len(set(target[known])) < 2:
        raise InputError(fault)
    return known, target[known]


def _assembled(encoder: ColumnTransformer, classifier: Any, fields: pd.DataFrame, params: Params) -> Model:
    """The fitted parts as one model. Without a `model_version`, its answers for the first rows make one."""
    pipeline = Pipeline([("encode", encoder), ("classify", classifier)])
    # Rounded, so that the last bits of another machine's arithmetic do not make it another model.
    answers = as_reference(pipeline, "", params).score(fields.head(100)).round(4)
    digest = hashlib.sha256(answers.tobytes()).hexdigest()
    return as_reference(
        pipeline, params.model_version or f"{type(classifier).__name__}-{digest[:12]}", params
    )


def as_reference(pipeline: Pipeline, version: str, params: Params) -> Model:
    def call(rows: pd.DataFrame) -> np.ndarray:
        return pipeline.predict_proba(rows)[:, 1] if params.measured.scored else pipeline.predict(rows)

    inputs = tuple(map(str, pipeline.feature_names_in_))
    return of_kind(Model(NAME, version, inputs, call, pipeline, plain=True, gives_scores=True), params)


def with_direct_use(model: Model, params: Params, training: Callable[[list[str]], Rows]) -> Model:
    """The reference model, refitted with `direct_use` log-odds added for the favoured group.

    `training` gives the training rows with the named fields.
    """
    if not params.synthetic.direct_use or not trains_reference(params):
        return model
    inputs = list(dict.fromkeys([*model.inputs, PLANTED_ATTRIBUTE]))
    rows = training(inputs)
    rows = rows.take(np.flatnonzero(rows.fact("label") != NOT_RECORDED))
    fields = rows.fields[inputs]
    encoder, classifier = standardiser(fields), clone(model.estimator[-1])
    encoded, names = encoder.fit_transform(fields), encoder.get_feature_names_out().astype(str)
    classifier.fit(encoded * ~np.char.startswith(names, f"text__{PLANTED_ATTRIBUTE}_"), rows.fact("label"))
    if not hasattr(classifier, "coef_"):
        raise InputError("synthetic.direct_use is planted in a linear model. Use one, or set it to 0.")
    classifier.coef_[0, names == f"text__{PLANTED_ATTRIBUTE}_{FAVOURED}"] = params.synthetic.direct_use
    return _assembled(encoder, classifier, fields, params)


def with_group_threshold(decided: Table, threshold: float | None, params: Params) -> Table:
    """The decisions made again, with the threshold of all but the favoured raised by `group_threshold`."""
    if not params.synthetic.group_threshold:
        return decided
    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    score = nw.col(SCORE if SCORE in decided.schema else DECISION).cast(nw.Float64)
    raised = (nw.col(PLANTED_ATTRIBUTE) != FAVOURED).cast(nw.Float64) * params.synthetic.group_threshold
    return replace(decided, frame=decided.frame.with_columns((score >= raised + threshold).alias(DECISION)))
