"""A decision that a model returns beside its score. Only the score is audited, so the two must agree."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from audit_lib.count.labels import answer_key, is_yes_no, yeses
from audit_lib.errors import InputError
from audit_lib.params.schema import Params
from audit_lib.text import as_text, fold

_NAMED = re.compile(r"(decision|prediction|label|class)(e?s)?")
_MOST_DECISIONS = 10
# A field of another name is taken for a decision where it has two values, and follows the score this closely.
_CORRELATION = 0.5
# A score this near the cut may have been rounded across it.
_ROUNDING = 0.005


def doubts_beside(score: pd.Series, others: pd.DataFrame, model: str, params: Params) -> Iterator[str]:
    """What keeps the score from standing for the model. A default cut that overrules a decision is an error.

    A cut in the params may differ from the model's own, so long as some cut gives its decisions.
    """
    if params.kind != "decision" or params.decision or score.dtype.kind != "f" or score.isna().any():
        return
    scores = score.to_numpy()
    for name, values in others.items():
        named = bool(_NAMED.fullmatch(fold(str(name))))
        if not (readings := _readings(values, scores, params, named=named)):
            continue
        if any(_follows(yes, scores, any_cut=params.has_cut) for yes in readings):
            continue
        if params.has_cut or not named:
            cut = "no cut of" if params.has_cut else "not the cut at 0.5 of"
            yield (
                f"The model also returns “{name}”, which is {cut} its “{score.name}”. Only the score was "
                f"audited, so the model cannot be cleared. Return only “{name}” if that is its decision, and "
                "otherwise only the score."
            )
        elif len(readings) == 1 and np.ptp(1 * readings[0]) and _follows(~readings[0], scores, any_cut=True):
            raise InputError(
                f"model: {model} returned a {score.name!r} that is low where its {name!r} is positive. "
                f"Return the positive class's score, or only {name!r} with `decision_positive`."
            )
        else:
            own_cut = any(_follows(yes, scores, any_cut=True) for yes in readings)
            raise InputError(
                f"model: {model} returned a {name!r} that is not its {score.name!r} cut at 0.5. "
                + ("Give its cut as `threshold`, or return" if own_cut else "No cut gives it, so return")
                + f" only {name!r}."
            )


def _readings(values: pd.Series, scores: np.ndarray, params: Params, *, named: bool) -> list[np.ndarray]:
    """Each way in which the field could say who has the positive decision. None, if it is no decision."""
    if values.isna().any():
        return []
    codes, distinct = pd.factorize(values.astype(str))
    if len(distinct) > (_MOST_DECISIONS if named else 2):
        return []
    read = [answer_key(as_text(value)) for value in distinct]
    keys = set(read)
    # A predicted class is one of the label's own. A decision reads as it would with no score.
    plain = fold(str(values.name)).startswith("decision") and is_yes_no(keys)
    wanted = yeses(keys, params.decision_positive or (() if plain else params.label_positive))
    if named and (keys & wanted or is_yes_no(keys)):
        return [np.array([key in wanted for key in read], dtype=bool)[codes]]
    if len(distinct) < 2 or not (
        named or (np.ptp(scores) and abs(np.corrcoef(codes, scores)[0, 1]) >= _CORRELATION)
    ):
        return []
    return [side for at in range(len(distinct)) for side in (codes == at, codes != at)]


def _follows(yes: np.ndarray, scores: np.ndarray, *, any_cut: bool) -> bool:
    lowest_yes, highest_no = scores[yes].min(initial=np.inf), scores[~yes].max(initial=-np.inf)
    if any_cut:
        return bool(highest_no <= lowest_yes)
    return bool(highest_no <= 0.5 + _ROUNDING and lowest_yes >= 0.5 - _ROUNDING)
