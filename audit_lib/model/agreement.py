"""Whether a model could have made the logged decisions, so that tests of it say something about them."""

from dataclasses import dataclass, replace

import numpy as np

from audit_lib.data.labels import answer_key
from audit_lib.data.numbers import matching_threshold, runs_against
from audit_lib.data.sample import Rows
from audit_lib.model.model import Model
from audit_lib.text import percent

# Scores are far apart when their root mean square difference is this share of the logged ones' spread.
_FAR = 0.25
# Cohen's kappa, under which decisions agree little better than by chance.
_UNRELATED = 0.2
# Decisions are opposite where they miss this much of the agreement that chance would give.
_OPPOSITE = 0.5
# A threshold that gives this share of the logged decisions is the one that made them.
_SAME_THRESHOLD = 0.99


@dataclass(frozen=True)
class Agreement:
    """The `share` of decisions that the model reproduces. A `fault` says why tests of it would mislead."""

    share: float | None = None
    fault: str = ""


def as_logged(model: Model, rows: Rows, threshold: float) -> tuple[Model, float]:
    """For a model that only scores: the direction and threshold that the logged decisions show, if any.

    A classifier's classes say which way it runs, so it is never turned.
    """
    scores, decided = model.score(rows.stored), rows.fact("decision")
    if model.estimator is None and runs_against(scores, decided, np.ones(len(rows))):
        call = model.call
        model, scores = replace(model, call=lambda frame: 0 - call(frame), negated=True), 0 - scores
        return model, matching_threshold(scores, decided.mean())
    logged = matching_threshold(scores, decided.mean())
    matched, usual = (((scores >= one) == decided).mean() for one in (logged, threshold))
    return model, logged if usual < _SAME_THRESHOLD <= matched else threshold


def agreement(model: Model, rows: Rows, threshold: float, *, logged: bool) -> Agreement:
    if rows.has("amount") or rows.has("rank"):
        found = _in_numbers(model.score(rows.stored), rows)
        return found if logged else Agreement(found.share)
    if rows.has("level"):
        codes = model.score(rows.stored).astype(int)
        decided = np.array(list(map(answer_key, model.classes)))[codes]
        audited = np.array(list(map(answer_key, rows.counts.levels)))[rows.fact("level")]
    else:
        decided, audited = model.decide(rows.stored, threshold), rows.fact("decision") == 1
    share = float((decided == audited).mean())
    if not logged:
        return Agreement(share)
    chance = sum((decided == one).mean() * (audited == one).mean() for one in np.unique(decided))
    if not model.classes and chance - share > _OPPOSITE * chance:
        return Agreement(
            share,
            "The model’s decisions are mostly the opposite of the logged ones. Say which of its classes is "
            "the positive decision, with `label_positive` or `decision_positive`.",
        )
    if rows.has("score") and not model.classes:
        # Beside a logged risk, which was negated, the model may give one minus the risk.
        scores = model.score(rows.stored)
        logged_scores = rows.fact("score") + (rows.counts.reversed_score and scores.min() >= 0)
        if fault := _far_apart(scores, logged_scores):
            return Agreement(share, fault)
    if share - chance < _UNRELATED * (1 - chance):
        return Agreement(
            share,
            f"The model’s decisions match {percent(share)} of the logged ones, where chance would match "
            f"{percent(chance)}. It may be another model, or use another threshold.",
        )
    return Agreement(share)


def _in_numbers(answers: np.ndarray, rows: Rows) -> Agreement:
    """A number is reproduced as far as it was rounded; a rank, if in order with the next in its list."""
    if rows.has("amount") or rows.has("score"):
        name = "amount" if rows.has("amount") else "score"
        logged = rows.fact(name)
        steps = (10.0**-at for at in range(7) if np.allclose(logged, logged.round(at), 0, 1e-9, True))
        share = float(np.isclose(answers, logged, 1e-6, next(steps, 1e-6) * 0.501).mean())
        # Logged amounts often add someone's discretion to the model's, so only no likeness is a fault.
        return Agreement(share, _far_apart(answers, logged, f"{name}s", 1 if name == "amount" else _FAR))
    rank = rows.fact("rank")
    lists = rows.fact("list_id") if rows.has("list_id") else np.zeros(len(rows))
    order = np.lexsort((rank, lists))
    rises, rank = np.diff(answers[order]), rank[order]
    # Neighbours with the same score could be in either order, so they are no evidence.
    pairs = (np.diff(lists[order]) == 0) & (rank[1:] > rank[:-1]) & (rises != 0)
    share = float((rises[pairs] < 0).mean()) if pairs.any() else 1.0
    said = f"The model’s scores give the logged order for {percent(share)} of neighbours in a list"
    fault = f"{said}, where chance would give half. It may be another model."
    return Agreement(share, fault if share < (1 + _UNRELATED) / 2 else "")


def _far_apart(scores: np.ndarray, logged: np.ndarray, what: str = "scores", far: float = _FAR) -> str:
    known = np.isfinite(logged)
    if np.isin(scores, (0, 1)).all() or not known.any():
        return ""
    distance, spread = np.sqrt(np.mean((scores - logged)[known] ** 2)), logged[known].std()
    if distance <= far * spread + 1e-6:
        return ""
    return (
        f"The model’s {what} are far from the logged ones: they typically differ by {distance:.3g}, and the "
        f"logged ones have a standard deviation of {spread:.3g}. It may be another version, take other "
        "inputs, or use another scale."
    )
