"""Candidates that need no refit: they change a score, or where it is cut."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from audit_lib.count.rows import Rows
from audit_lib.count.scores import matching_cut
from audit_lib.errors import NotTried
from audit_lib.measure.cells import group_of
from audit_lib.model.reference import standardiser, unprotected
from audit_lib.model.refit import constants, held_constant, refitting
from audit_lib.repair.candidate import BY_GROUP, Candidate, Scorer
from audit_lib.repair.parts import Parts
from audit_lib.text import listed

# In standard deviations of the score, for each one of the estimate.
_PENALTIES = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7)
_EDGE = 1e-9
# An estimate of the group with this AUC is the attribute under another name.
_GIVEN_AWAY = 0.99


def todays_score(parts: Parts) -> Candidate:
    """Today's score under one cut. Raises NotTried if a row has none."""
    case, held = parts.case, parts.held
    if not held.has("score") or not np.isfinite(held.fact("score")).all():
        raise NotTried("It needs a score on every row.")
    if case.model and not case.params.score:
        scorer, inputs = case.model.score, tuple(case.inputs)
    else:
        sign = -1 if held.counts.reversed_score else 1
        scorer, inputs = partial(_column, case.params.score, sign=sign), (case.params.score or "",)
    aware = any(map(case.column_of, case.params.groups))
    return Candidate(
        "One cut-off for everyone", "one cut-off", held.fact("score"), scorer, inputs, attribute_aware=aware
    )


def _column(name: str | None, rows: pd.DataFrame, sign: int = 1) -> np.ndarray:
    return sign * rows[name].to_numpy(dtype=float)


def one_cut(parts: Parts) -> Iterator[Candidate]:
    """Only where no one cut gives today's decisions."""
    today, selected = todays_score(parts), parts.held.fact("decision") == 1
    if ((today.scores >= matching_cut(today.scores, selected.mean())) != selected).any():
        yield today


def masking(parts: Parts, features: Sequence[str]) -> Iterator[Candidate]:
    """For a model that can be called and not refitted: everyone is given the same value."""
    case = parts.case
    assert case.model is not None
    values = constants(parts.teaching(None).stored, features)
    scorer = partial(_masked, case.model.score, values)
    yield Candidate(
        f"Hold {listed(features)} constant",
        "mask",
        scorer(parts.held.stored),
        scorer,
        tuple(case.inputs),
        without=tuple(features),
        attribute_aware=any(case.column_of(one) not in (None, *features) for one in case.params.groups),
        recipe={"constants": {name: str(column.iat[0]) for name, column in values.items()}},
    )


def _masked(scorer: Scorer, values: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    return scorer(held_constant(rows, values))


def penalised(parts: Parts, base: Candidate | None) -> Iterator[Candidate]:
    """The score of `base`, or today's, less the part that tells the groups apart, until the gap closes."""
    case, base = parts.case, base or todays_score(parts)
    if not (features := unprotected(case.inputs, case.params)):
        raise NotTried("It needs `features`, the columns that the model sees.")
    estimate = _membership(parts, features)
    member, odds = estimate(parts.held.stored), bool(((base.scores >= 0) & (base.scores <= 1)).all())
    if not member.std():
        raise NotTried("It needs features that tell the groups apart.")
    sides = np.isin(parts.group, [parts.focus.group, parts.focus.reference])
    if roc_auc_score(parts.group[sides] == parts.focus.group, member[sides]) >= _GIVEN_AWAY:
        raise NotTried("The features give the group away, so a penalty would be a cut-off for each group.")
    unit = _scaled(base.scores, odds=odds).std() / member.std() * (-1 if case.params.adverse else 1)
    own, other = (parts.choosing & (parts.group == one) for one in (parts.focus.group, parts.focus.reference))
    for strength in _PENALTIES:
        shifted = partial(_shifted, weight=strength * unit, centre=member.mean(), odds=odds)
        scores = shifted(base.scores, member)
        penalty = {"weight": strength * unit, "on": "log-odds" if odds else "score", "features": features}
        yield replace(
            base,
            name=f"Penalise what predicts the group, strength {strength}",
            family="penalise",
            scores=scores,
            scorer=partial(_combined, shifted, base.scorer, estimate),
            inputs=tuple(dict.fromkeys([*base.inputs, *(case.inputs if case.model else features)])),
            recipe=base.recipe | {"penalty": penalty},
        )
        favoured = case.favourable(scores >= matching_cut(scores, parts.held.fact("decision").mean()))
        if favoured[own].mean() >= favoured[other].mean():
            return


def _scaled(scores: np.ndarray, *, odds: bool) -> np.ndarray:
    return logit(np.clip(scores, _EDGE, 1 - _EDGE)) if odds else scores


def _shifted(
    scores: np.ndarray, member: np.ndarray, *, weight: float, centre: float, odds: bool
) -> np.ndarray:
    moved = _scaled(scores, odds=odds) + weight * (member - centre)
    return expit(moved) if odds else moved


def _combined(shifted: Any, scorer: Any, estimate: Scorer, rows: pd.DataFrame) -> np.ndarray:
    return shifted(scorer(rows), estimate(rows))


def _membership(parts: Parts, features: list[str]) -> Scorer:
    """The chance, from the features alone, of being in the harmed group rather than its reference."""
    rows = parts.teaching(None, grouped=True)
    own, other = parts.sides(rows)
    numbers = list(rows.fields[features].select_dtypes("number"))
    texts, model = [name for name in features if name not in numbers], parts.case.model

    def plain(frame: pd.DataFrame) -> pd.DataFrame:
        return _plain(numbers, texts, model.given(frame) if model else frame)

    known = plain(rows.stored[own | other])
    trees = HistGradientBoostingClassifier(
        max_iter=50,
        max_depth=4,
        min_samples_leaf=50,
        early_stopping=False,
        random_state=parts.case.params.seed,
    )
    with refitting():
        fitted = make_pipeline(standardiser(known), trees).fit(known, own[own | other])
    return lambda frame: fitted.predict_proba(plain(frame))[:, 1]


def _plain(numbers: list[str], texts: list[str], rows: pd.DataFrame) -> pd.DataFrame:
    """Floats and text, however the columns are stored."""
    columns = {
        name: pd.to_numeric(rows[name].astype(object), errors="coerce").astype(float) for name in numbers
    }
    words = {name: rows[name].astype("string").fillna("").astype(object) for name in texts}
    return pd.DataFrame(columns | words).replace([np.inf, -np.inf], np.nan)


def group_cuts(parts: Parts) -> Iterator[Candidate]:
    """A diagnostic: each group's score less its own cut. Small groups keep the common cut."""
    case, today = parts.case, todays_score(parts)
    rows = parts.spare if len(parts.spare) else parts.held.take(np.flatnonzero(parts.choosing))
    group, known = group_of(rows.counts, parts.focus.attribute), np.isfinite(rows.fact("score"))
    # Ties go by lot, or a score with few values could not be cut where it must be.
    steps = np.diff(np.unique(today.scores))
    draws, lot = np.random.default_rng(case.params.seed), steps.min() if len(steps) else 1
    score = rows.fact("score") + lot * draws.random(len(rows))
    scores = today.scores + lot * draws.random(len(today.scores))
    for aim, among in _equal_among(parts, rows):
        level = 1 - rows.fact("decision")[among & known].mean()
        large = case.sufficient(group[among & known])
        cuts = {name: np.quantile(score[among & known & (group == name)], level) for name in large}
        if not {parts.focus.group, parts.focus.reference} <= set(cuts):
            raise NotTried(
                f"Equal {aim} needs at least {case.params.min_count} training rows in both groups."
            )
        common = np.quantile(score[among & known], level)
        own = pd.Series(parts.group).map(cuts).fillna(common).to_numpy()
        recipe = {"group_cuts": cuts, "other_groups_cut": common, "lot": float(lot)}
        name = f"Group cut-offs for equal {aim}"
        yield Candidate(name, BY_GROUP, scores - own, attribute_aware=True, recipe=recipe)


def _equal_among(parts: Parts, rows: Rows) -> Iterator[tuple[str, np.ndarray]]:
    yield "selection", np.ones(len(rows), dtype=bool)
    if rows.has("label"):
        yield "error rates", rows.fact("label") == int(not parts.case.params.adverse)
