"""Call a fitted estimator, or a function, with its columns named, ordered and typed as in training."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from itertools import compress, permutations
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.columns import is_marked
from audit_lib.data.engine import collect
from audit_lib.data.open import open_table
from audit_lib.data.values import text
from audit_lib.errors import InputError, quoted
from audit_lib.model.answers import Scorer, positive_classes, require_features, value_key, value_text
from audit_lib.model.fitted_on import (
    Learnt,
    column_names,
    learnt_columns,
    library,
    lightgbm_categories,
    statsmodels_classes,
)
from audit_lib.model.model import Model, loose, stored_levels
from audit_lib.model.training import open_training
from audit_lib.params.schema import Params
from audit_lib.text import as_text, fold


def sensitive_columns(estimator: Any, name: str, params: Params) -> dict[str, Learnt]:
    """It keeps its groups but not their column, so find the one column of `groups` that holds them.

    It declines everyone in a group that it does not know, so a wrong guess would go unnoticed.
    """
    if not hasattr(estimator, "interpolated_thresholder_"):
        return {}
    keys = np.array(list(estimator.interpolated_thresholder_.interpolation_dict)).tolist()
    table = open_table(params.data, params)
    values = {}
    for column in params.groups:
        distinct = table.frame.select(value=text(table, table.column(column, "groups"))).drop_nulls().unique()
        values[column] = set(map(fold, collect(distinct, table)["value"].to_pylist()))
    # With several columns, it joins each row's values with commas.
    parts = [str(key).split(",") for key in keys]
    splits = [[keys]]
    if len(set(map(len, parts))) == 1 < len(parts[0]):
        splits.append([list(dict.fromkeys(levels)) for levels in zip(*parts, strict=True)])
    matches = [
        dict(zip(columns, map(Learnt, split), strict=True))
        for split in splits
        for columns in permutations(params.groups, len(split))
        if all(
            values[column] <= {fold(as_text(level)) for level in levels}
            for column, levels in zip(columns, split, strict=True)
        )
    ]
    if len(matches) != 1:
        raise InputError(
            f"model: {name} sets thresholds for the groups {quoted(keys)}, which "
            f"{'several columns' if matches else 'no column'} of `groups` would supply. "
            "Give a function that calls its `predict` with the right `sensitive_features`."
        )
    return matches[0]


# Labels to an audit, but missing to `pandas.read_csv`, and so to a model trained on what it read.
_PANDAS_MISSING = {"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "NaN", "nan", "None"}


def with_spellings(
    rows: pd.DataFrame, learnt: Mapping[str, Learnt], missing: Sequence[str], typed: Collection[str]
) -> pd.DataFrame:
    known = {loose(name): each for name, each in learnt.items()}
    # Most columns need nothing, and an explainer calls the model hundreds of times.
    changed = {
        name: _as_learnt(rows[name], known.get(loose(name)), missing, typed=name in typed)
        for name, dtype in zip(rows.columns, rows.dtypes, strict=True)
        if loose(name) in known or (name not in typed and dtype.kind == "O")
    }
    return rows.assign(**changed) if changed else rows


def _as_learnt(values: pd.Series, learnt: Learnt | None, missing: Sequence[str], *, typed: bool) -> pd.Series:
    """A `typed` column stays as stored, unless the estimator would know none of its values."""
    levels = list(learnt.levels) if learnt else []
    known = [level for level in levels if not pd.isna(level)]
    present = set(values.dropna().unique()) if known else set()
    if not typed or (present and not present & set(known)):
        values = _respelt(values, known, () if len(known) < len(levels) else missing)
    if any(level is None for level in levels) and values.hasnans:
        # To an encoder None and NaN are two categories, and files keep only one kind of missing value.
        values = values.astype(object).where(values.notna(), None)
    if learnt and learnt.category and learnt.direct and values.dtype != "category":
        return _category(values, known)
    return values


def _category(values: pd.Series, known: list[Any]) -> pd.Series:
    if not known:
        return values.astype("category")
    levels = pd.Index(known)
    return pd.Series(pd.Categorical.from_codes(levels.get_indexer(values), levels), index=values.index)


def _respelt(values: pd.Series, known: list[Any], missing: Sequence[str]) -> pd.Series:
    """An encoder takes `Male` for an unknown category, often silently, if it learnt ` Male`."""
    learnt_text = any(isinstance(each, str) for each in known)
    if values.dtype.kind != "O" and not learnt_text:
        return values.fillna(next(compress(known, is_marked(known, missing)), np.nan))
    if values.dtype == "category" and not known:
        return values
    codes, distinct = pd.factorize(values.astype(object))
    if not known and set(map(value_key, distinct)) <= {"true", "false"}:
        known = [True, False]
    spellings = {value_key(each): each for each in known} | {_number(each): each for each in known}
    exact = {value_text(each).strip(): each for each in known} | {value_text(each): each for each in known}

    def trained(value: Any) -> Any:
        if value_text(value) in exact:
            return exact[value_text(value)]
        return np.nan if value in _PANDAS_MISSING else spellings.get(value_key(value), value)

    absent = next((exact[mark] for mark in missing if mark in exact), np.nan)
    result = pd.Series(
        np.array([*map(trained, distinct), absent], dtype=object)[codes], index=values.index, dtype=object
    )
    if values.dtype == "category":
        return _category(result, known)
    return result.infer_objects() if known and not learnt_text else result


def _number(value: Any) -> str:
    """The key that a category such as `01` has once it was read as a number."""
    try:
        return value_key(float(value)) if isinstance(value, str) else value_key(value)
    except ValueError:
        return value_key(value)


def as_model(target: Any, name: str, version: str, params: Params) -> Model:
    """A fitted estimator, one of its bound methods, or a function of a frame."""
    owner = getattr(target, "__self__", None)
    if (hasattr(owner, "classes_") or is_regressor(owner)) and target.__name__ in (
        "predict_proba",
        "predict",
    ):
        model = _from_estimator(owner, name, version, params, bare=target.__name__ == "predict")
        return replace(model, predict=None)
    if hasattr(target, "predict") and not callable(target):
        return _from_estimator(target, name, version, params)
    if not callable(target):
        raise InputError(
            f"model: {name} is a {type(target).__name__}. "
            "Give the fitted estimator alone, or a function that takes a frame."
        )
    return Model(name, version, require_features(name, params), Scorer(target, name, params))


def is_regressor(estimator: Any) -> bool:
    """By what it says of itself, as scikit-learn's, LightGBM's, XGBoost's and CatBoost's models do."""
    if hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type):
        with suppress(AttributeError):
            return bool(estimator.__sklearn_tags__().estimator_type == "regressor")
    return getattr(estimator, "_estimator_type", None) == "regressor"


def _from_estimator(estimator: Any, name: str, version: str, params: Params, *, bare: bool = False) -> Model:
    """Its score is the probability of the positive class, where it gives one and is not to be `bare`."""
    try:
        own = column_names(estimator)
    except (AttributeError, ValueError) as error:
        raise InputError(f"model: {name} is not fitted. Fit it first.") from error
    features = tuple(params.features or own) or require_features(name, params)
    if absent := [column for column in own if loose(column) not in map(loose, features)]:
        raise InputError(f"features: {name} also takes {quoted(absent)}. Add them, or leave `features` out.")
    sensitive = sensitive_columns(estimator, name, params)
    columns = own or list(features)
    learnt = _with_training_levels(learnt_columns(estimator, columns), params) | sensitive
    classes = getattr(estimator, "classes_", None)
    is_binomial = bool(outcomes := statsmodels_classes(estimator)) and not params.measured.continuous
    positive = getattr(estimator, "positive_", None)
    if positive is None and (is_binomial or classes is not None) and not params.measured.has_levels:
        positive = positive_classes(outcomes if classes is None else list(classes), name, params)
    takes = signature(estimator.predict).parameters
    places, in_lightgbm = lightgbm_categories(estimator)

    def respell(rows: pd.DataFrame, typed: Collection[str]) -> pd.DataFrame:
        rows = with_spellings(rows, learnt, params.missing, typed)
        ordered = _paired(in_lightgbm, _picked(rows, columns), places) if in_lightgbm else {}
        return with_spellings(rows, ordered, params.missing, typed) if set(ordered) - set(learnt) else rows

    def prepare(rows: pd.DataFrame) -> Any:
        table = _picked(rows, columns)
        for column, known in learnt.items():
            if known.fewest_levels and known.levels:
                table[column] = table[column].astype("category").cat.set_categories(known.levels)
        if library(estimator) == "statsmodels" and own and not hasattr(estimator.model, "formula"):
            return table.assign(const=1.0)[estimator.model.exog_names]
        return table.to_numpy() if not own and hasattr(estimator, "n_features_in_") else table

    def predict(rows: pd.DataFrame) -> Any:
        options: dict[str, Any] = {"random_state": params.seed} if "random_state" in takes else {}
        if sensitive:
            options["sensitive_features"] = _picked(rows, list(sensitive))
        is_booster = hasattr(estimator, "inplace_predict")
        answers = (estimator.inplace_predict if is_booster else estimator.predict)(prepare(rows), **options)
        if positive is None:
            return answers
        if is_binomial:
            return answers if positive[1] else 1 - answers
        return _is_positive(answers, np.asarray(classes)[positive])

    def score(rows: pd.DataFrame) -> np.ndarray:
        assert positive is not None
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(prepare(rows))[:, positive].sum(axis=1).astype(float)
        from scipy.special import expit

        margin = estimator.decision_function(prepare(rows)) * (1.0 if positive[1] else -1.0)
        return expit(margin) if params.threshold is None else margin

    has_margin = positive is not None and len(positive) == 2 and hasattr(estimator, "decision_function")
    scores = not bare and positive is not None and (has_margin or hasattr(estimator, "predict_proba"))
    return Model(
        name,
        version,
        (*features, *(column for column in sensitive if loose(column) not in map(loose, features))),
        Scorer(score if scores else predict, name, params, oriented=positive is not None),
        estimator,
        predict=Scorer(predict, name, params, oriented=True) if scores and not params.has_threshold else None,
        prepare=prepare,
        positive=positive,
        gives_scores=scores,
        coded={column: known.fewest_levels for column, known in learnt.items() if known.needs_levels},
        types={column: known.kind for column, known in learnt.items() if known.kind}
        or getattr(estimator, "input_types_", {}),
        respell=respell,
        levels={column: known.levels for column, known in learnt.items()},
    )


def _with_training_levels(learnt: dict[str, Learnt], params: Params) -> dict[str, Learnt]:
    """The levels that a model did not keep, from the table that it was fitted on."""
    lacking = [name for name, known in learnt.items() if known.needs_levels]
    if not (lacking and params.training_data):
        return learnt
    training = open_training(params, lacking)
    return learnt | {name: replace(learnt[name], levels=stored_levels(training, name)) for name in lacking}


def _picked(rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """The columns in the estimator's order, and under its names."""
    spelt = {loose(column): column for column in rows}
    return rows[[name if name in rows else spelt[loose(name)] for name in columns]].set_axis(columns, axis=1)


def _is_positive(answers: Any, wanted: np.ndarray) -> np.ndarray:
    """CatBoost may answer `True` as text."""
    answers = np.asarray(answers).ravel()
    as_words = np.isin(answers, wanted.astype(str)) if answers.dtype.kind in "OU" else False
    return (np.isin(answers, wanted) | as_words).astype(float)


def _paired(levels: list[list[Any]], rows: pd.DataFrame, places: list[int]) -> dict[str, Learnt]:
    """LightGBM keeps the levels of an ordered category but not its name, so they are paired in order."""
    labels = [name for name in rows if rows[name].dtype.kind == "O"]
    if len(labels) < len(levels):
        labels = [name for at, name in enumerate(rows) if name in labels or at in places]
    if len(levels) != len(labels):
        return {}
    return {name: Learnt(known, category=True) for name, known in zip(labels, levels, strict=True)}
