"""Does the model see the attribute: as an input that changes its answers, or through the other features?"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance

from audit_lib.data.counts import NOT_RECORDED
from audit_lib.errors import InputError
from audit_lib.explain.diagnosis import rows_of
from audit_lib.explain.estimates import mean_of
from audit_lib.explain.learners import (
    Prefitted,
    class_scores,
    for_numbers,
    is_category,
    levels,
    may_be_code,
    name_of,
    predicted_alone,
    require_estimator,
    target_encoded,
)
from audit_lib.explain.sample import Sample, answers, corrected
from audit_lib.measure.intervals import ALPHA, wilson
from audit_lib.measure.variance import areas, better_than_a_guess
from audit_lib.model.estimator import is_regressor

_MOST_GROUPS, _MOST_PERMUTED_FEATURES, _MOST_PERMUTED_ROWS = 20, 50, 1000
_ROUNDING, _PREDICTS_Z = 1e-7, 4


def flip_test(sample: Sample) -> pd.DataFrame:
    """Change only the attribute, and count the model's decisions that change.

    `group` loses most by its own value, and would gain most as `reference`. A flip is any change in the
    decision, amount, tier or class, or in a ranking's score where not `decided`. For amounts, `change` is the
    group's mean amount minus what it would get as the reference.

    Parameters
    ----------
    sample : Sample
        What `draw_sample` gave.

    Returns
    -------
    DataFrame
        One row an attribute: whether the model `takes` it, and the `share` of decisions that flip.

    Examples
    --------
    >>> run.save(direct_use=wb.flip_test(sample))
    """
    records = []
    for attribute in sample.recorded if sample.inputs else ():
        column = sample.column_of(attribute)
        record = {"attribute": attribute, "takes": bool(column), "permitted": sample.permitted(attribute)}
        flips = _flips(sample, attribute, column) if column and sample.model else {"found": False}
        records.append(record | flips | {"decided": sample.decides})
    return sample.shareable("direct_use", records)


def _flips(sample: Sample, attribute: str, column: str) -> dict[str, Any]:
    rows, measured = sample.audited, sample.params.measured
    group, stored = rows.group(attribute), rows.stored
    before, flipped = _benefit(sample, stored), np.zeros(len(rows), dtype=bool)
    gains: dict[tuple[str, str], np.ndarray] = {}
    for other in pd.Series(group).value_counts().index[:_MOST_GROUPS]:
        if (values := stored[column][group == other].dropna().sort_values()).empty:
            continue
        as_other = stored[column].where(group == other, values.iloc[len(values) // 2])
        gain = _benefit(sample, stored.assign(**{column: as_other})) - before
        moved = (np.abs(gain) > _ROUNDING * np.abs(before).max()) & (group != other)
        flipped |= moved
        if measured.ordered:
            gains |= {(str(name), other): gain[group == name] for name in set(group[moved & (gain > 0)])}
    low, high = map(float, wilson(flipped.sum(), len(rows)))
    record = {"rows": len(rows), "flips": flipped.sum(), "share": flipped.mean(), "low": low, "high": high}
    loser, winner = max(sorted(gains), key=lambda pair: gains[pair].clip(0).sum(), default=(None, None))
    if loser and winner and measured.continuous:
        record |= mean_of(-measured.sign * gains[loser, winner]).columns("change", "change_")
    return record | {"group": loser, "reference": winner, "found": flipped.any()}


def _benefit(sample: Sample, stored: pd.DataFrame) -> np.ndarray:
    """The model's decisions, amounts, scores or tiers, as numbers of which a higher one is better."""
    assert sample.model is not None
    given = sample.decide(stored) if sample.decides else sample.model.score(stored)
    return sample.params.measured.sign * given.astype(float)


def default_probe(sample: Sample) -> RandomForestClassifier:
    """The classifier in notebook 04's cell `probe-model`."""
    tree_share = 1500 / max(len(sample.training), 1500)
    return RandomForestClassifier(n_estimators=300, min_samples_leaf=20, max_samples=tree_share)


def proxy_probe(
    sample: Sample, probe_model: Any = None, importance: Callable[..., Any] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Try to recover each attribute from the model's features, and find the features that reveal it.

    Parameters
    ----------
    sample : Sample
        What `draw_sample` gave.
    probe_model : scikit-learn classifier, optional
        A copy is fitted for each attribute, with the params' seed wherever it has none. It gets an array in
        which each category is every group's share of that level. Unless it takes missing values, the array is
        imputed and standardised first. The default is a forest of 300 trees.
    importance : callable, optional
        It is called as `permutation_importance` is, on up to 1,000 held-out rows, for the group that is
        easiest to recover. Its `X` has a column for each feature, of row numbers, so that a category is
        permuted as one. The default measures the fall in AUC over three repeats.

    Returns
    -------
    probe : DataFrame
        Each group's held-out AUC against the rest, and the `estimator` that gave it.
    importance : DataFrame
        For each attribute that leaks, each feature's `importance`, its AUC `alone`, and whether it also
        `predicts` the outcome within groups. Of over 50 features, it has the 50 that reveal most alone.

    Examples
    --------
    >>> probe, importance = wb.proxy_probe(sample, LogisticRegression())
    """
    params, probe_model = sample.params, default_probe(sample) if probe_model is None else probe_model
    require_estimator(probe_model, "probe_model")
    if is_regressor(probe_model):
        raise InputError(f"probe_model: {name_of(probe_model)} is a regressor. Give a classifier.")
    probes = {attribute: _Probe(sample, attribute) for attribute in params.groups}
    table = pd.DataFrame([record for probe in probes.values() for record in probe.recovery(probe_model)])
    if table.empty:
        return sample.shareable("probe"), sample.shareable("probe_importance")
    auc, table["p_adjusted"] = table["auc"], corrected(table["p_value"])
    found = table["found"] = (auc >= params.limits.proxy_clean) & (table["p_adjusted"] <= ALPHA)
    readings = {
        "effectively present": found & (auc > params.limits.proxy_present),
        "leaks": found,
        "clean": auc < params.limits.proxy_clean,
    }
    table["reading"] = np.select(list(readings.values()), list(readings), "cannot say")
    table = table.sort_values(["found", "auc"], ascending=False, kind="stable", ignore_index=True)
    default = partial(permutation_importance, scoring="roc_auc", n_repeats=3, random_state=params.seed)
    features = [
        record
        for leak in rows_of(table[table["found"]].drop_duplicates("attribute"))
        for record in probes[leak.attribute].importance(leak.group, importance or default)
    ]
    table["estimator"] = name_of(probe_model)
    return sample.shareable("probe", table), sample.shareable("probe_importance", features)


class _Probe:
    """A classifier of one attribute from the other inputs. `sources` names the feature behind each column."""

    def __init__(self, sample: Sample, attribute: str) -> None:
        self.sample, self.attribute, self.seed = sample, attribute, sample.params.seed
        self.group = sample.rows.group(attribute)
        disclosed = sample.rows.counts.answered(self.group)
        self.train, self.test = sample.train & disclosed, ~sample.train & disclosed
        self.fields = sample.rows.fields[[one for one in sample.inputs if one != sample.column_of(attribute)]]

    def recovery(self, probe_model: Any) -> Iterator[dict[str, Any]]:
        """Fit a copy of the model, and give each large group's AUC against the rest."""
        sample, group = self.sample, self.group[self.test]
        names = sample.large_groups(self.group[self.train])[:_MOST_GROUPS]
        target = np.where(np.isin(self.group, names), self.group, "")[self.train].astype(str)
        classes, codes = np.unique(target, return_inverse=True)
        tested = [
            name
            for name in sample.large_groups(group)
            if name in classes and (group != name).sum() >= sample.params.min_count
        ]
        if self.fields.empty or len(classes) < 2 or not tested:
            return
        self.classes = classes.tolist()
        self._encode(names[:1] if len(classes) == 2 else names)
        self.fitted = for_numbers(probe_model, self.seed).fit(self.encoded[self.train], codes)
        scores = class_scores(self.fitted, self.encoded[self.test])
        for name in tested[-1:] if len(classes) == 2 else tested:
            found = areas(scores[:, self.classes.index(name)], group == name)
            figures = {"auc": found.value[0], "low": found.interval[0][0], "high": found.interval[1][0]}
            yield {
                "attribute": self.attribute,
                "group": name,
                "p_value": better_than_a_guess(found),
                **figures,
            }

    def _encode(self, groups: list[str]) -> None:
        """Numbers stay as they are, and a category becomes each group's share of its level."""
        fields = self.fields
        numbers = [name for name in fields if not is_category(fields[name])]
        categories = [name for name in fields if is_category(fields[name]) or may_be_code(fields[name])]
        columns = [fields[numbers].to_numpy(dtype=float).clip(-1e30, 1e30)]
        if categories:
            codes = np.column_stack([levels(fields[name], len(fields)) for name in categories])
            columns += [target_encoded(codes, self.group == name, self.train, self.seed) for name in groups]
        self.encoded, self.sources = np.column_stack(columns), numbers + categories * len(groups)

    def importance(self, group: str, measure: Callable[..., Any]) -> Iterator[dict[str, Any]]:
        member, draws = self.group == group, np.random.default_rng(self.seed)
        sides = (np.flatnonzero(self.test & side) for side in (member, ~member))
        rows = np.concatenate([draws.permutation(side)[: _MOST_PERMUTED_ROWS // 2] for side in sides])
        # Permuting misses a feature that another duplicates, so each is also tried alone.
        alone = predicted_alone(self.fields, member, self.seed)[list(dict.fromkeys(self.sources))]
        aucs = alone.apply(lambda predicted: areas(predicted.to_numpy(), member).value[0])
        features = aucs.index[aucs.index.isin(aucs.nlargest(_MOST_PERMUTED_FEATURES).index)]
        places = features.get_indexer(self.sources)
        permuted = np.flatnonzero(places >= 0)

        def score(numbers: np.ndarray) -> np.ndarray:
            """The input has row numbers that say whose value to take, so a category is permuted as one.

            Most of a row's numbers are its own, and give the features that are not permuted.
            """
            inputs = self.encoded[np.median(numbers, axis=1).astype(int)]
            inputs[:, permuted] = self.encoded[numbers[:, places[permuted]], permuted]
            return class_scores(self.fitted, inputs)[:, self.classes.index(group)]

        numbers = np.repeat(rows[:, None], len(features), axis=1)
        falls = measure(Prefitted(score), numbers, member[rows]).importances_mean
        predictive = self._predictive()
        for fall, name in sorted(zip(falls, features, strict=True), key=lambda one: -one[0]):
            record = {"attribute": self.attribute, "feature": name, "importance": fall}
            yield record | {"alone": aucs[name], "predicts": name in predictive}

    def _predictive(self) -> list[str]:
        """The features that say something of the outcome beyond what the group does."""
        rows = self.sample.rows
        if rows.has("actual"):
            truth = pd.Series(rows.fact("actual")).replace([np.inf, -np.inf], np.nan).dropna()
        else:
            truth = pd.Series(answers(rows, self.sample.truth), dtype=float).loc[
                lambda one: one != NOT_RECORDED
            ]
        residuals = (truth - truth.groupby(self.group[truth.index]).transform("mean")).to_numpy()
        if not residuals.any():
            return []
        products = predicted_alone(self.fields.iloc[truth.index], residuals, self.seed).mul(residuals, axis=0)
        return list(products.columns[products.sum() > _PREDICTS_Z * np.linalg.norm(products, axis=0)])
