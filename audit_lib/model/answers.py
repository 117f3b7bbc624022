"""Turn whatever a model returns into one float a row, or into one message."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.counts import MOST_CLASSES
from audit_lib.data.labels import NO, YES, answer_key, is_yes_no, positives, spellings_of
from audit_lib.errors import InputError, first_line, quoted
from audit_lib.model.model import Model
from audit_lib.params.schema import Params
from audit_lib.text import as_text, fold, listed, plural

_NAMED = re.compile(r"(decision|prediction|label|class)(e?s)?")
_FAVOURABLE = re.compile(r"(is_?)?(approved|accepted|hired|granted|admitted|eligible)")
_SUGGESTIVE = re.compile(
    "deci[ds]|pred|approv|accept|declin|reject|den[iy]|(?<![a-z])action|status|outcome|result|verdict"
    "|recommend|eligib|hire|select|flag|pass|grant|admit|offer"
)
_MOST_DECISIONS, _FEWEST_ROWS = 10, 30
# A field with a suggestive name is a decision where one of its values has scores this many standard
# deviations from the mean, beyond chance.
_APART = 0.4
# A score this near the threshold may have been rounded across it.
_ROUNDING = 0.005


def doubts_beside(score: pd.Series, others: pd.DataFrame, model: str, params: Params) -> Iterator[str]:
    """Why the score may not stand for the model, given the other fields of its answer.

    A default threshold that overrules the model's decision is an error. One in the params may differ from
    the model's own, so long as some threshold gives its decisions.
    """
    if not params.measured.thresholded or params.decision or score.dtype.kind != "f" or score.isna().any():
        return
    for name, values in others.items():
        field = _Field(values, score.to_numpy(), params)
        at_half, at_some = field.follows_score()
        if at_half or (at_some and params.has_threshold):
            continue
        if params.has_threshold or not field.named:
            which = "no threshold on" if params.has_threshold else "not a threshold of 0.5 on"
            yield (
                f"The model also returns “{name}”, which is {which} its “{score.name}”. Only the score was "
                f"audited, so the model cannot pass. Return only “{name}” if that is its decision, and "
                "otherwise only the score."
            )
        elif field.opposes_score():
            raise InputError(
                f"model: {model} returned a {score.name!r} that is low where its {name!r} is positive. "
                f"Return the positive class's score, or only {name!r} with `decision_positive`."
            )
        else:
            advice = "Give its threshold as `threshold`, or" if at_some else "No threshold gives it, so"
            raise InputError(
                f"model: {model} returned a {name!r} that is not its {score.name!r} at a threshold of 0.5. "
                f"{advice} return only {name!r}."
            )


class _Field:
    """One more field of the model's answer. A missing value counts as one of its values."""

    def __init__(self, values: pd.Series, scores: np.ndarray, params: Params) -> None:
        self.name, self.scores, self.params = fold(str(values.name)), scores, params
        self.codes, distinct = pd.factorize(values.astype(str).mask(values.isna(), ""))
        self.keys = [answer_key(one) for one in distinct[: _MOST_DECISIONS + 1]]
        self.named = bool(_NAMED.fullmatch(self.name))

    def follows_score(self) -> tuple[bool, bool]:
        """Whether a threshold of 0.5 gives it, and whether any does. Both hold where it is no decision."""
        if len(self.keys) > _MOST_DECISIONS:
            return True, True
        if (positive := self._positives()) is not None:
            return _divided(self.scores[~positive], self.scores[positive])
        if len(self.keys) > 1 and (self.named or self._is_suggestive()):
            return self._bands_divided()
        follows = not self._is_a_further_hurdle() or self._bands_divided()[1]
        return follows, follows

    def opposes_score(self) -> bool:
        """Whether its positive decisions are those with the lowest scores."""
        if (positive := self._positives()) is None or positive.any() == positive.all():
            return False
        return _divided(self.scores[positive], self.scores[~positive])[1]

    def _positives(self) -> np.ndarray | None:
        """Who has the positive decision, where the params or a plain yes and no say."""
        keys, params = set(self.keys), self.params
        if not self.named:
            if not (_FAVOURABLE.fullmatch(self.name) and is_yes_no(keys) and self._is_suggestive()):
                return None
            return np.array([(key in YES) == params.measured.favourable for key in self.keys])[self.codes]
        # A predicted class is one of the label's own. A decision reads as it would with no score.
        plain = self.name.startswith("decision") and is_yes_no(keys)
        wanted = positives(keys, params.decision_positive or (() if plain else params.label_positive))
        known = keys & wanted or is_yes_no(keys)
        return np.array([key in wanted for key in self.keys], dtype=bool)[self.codes] if known else None

    def _is_suggestive(self) -> bool:
        sizes = np.bincount(self.codes)
        apart = np.abs(np.bincount(self.codes, self.scores) / sizes - self.scores.mean())
        stands_out = apart > self.scores.std() * np.maximum(_APART, 3 / np.sqrt(sizes))
        return bool(_SUGGESTIVE.search(self.name) and stands_out.any())

    def _is_a_further_hurdle(self) -> bool:
        """Whether it has two values, of which one is only ever on the favourable side of the threshold."""
        threshold = 0.5 if self.params.threshold is None else self.params.threshold
        refused = (self.scores >= threshold) != self.params.measured.favourable
        sizes, among_refused = (np.bincount(self.codes, weights) for weights in (None, refused))
        # Enough of the refused that some would have had that value, if it were unrelated to the score.
        return len(self.keys) == 2 and bool(
            ((among_refused == 0) & (sizes * refused.mean() >= _FEWEST_ROWS)).any()
        )

    def _bands_divided(self) -> tuple[bool, bool]:
        """As `_divided`, for any division of its values where the score alone picks among the favourable.

        Those on the other side may be reasons for a refusal.
        """
        scores = (self.scores[self.codes == at] for at in range(len(self.keys)))
        bands, found = sorted((own.min(), own.max()) for own in scores), []
        for at in range(1, len(bands)):
            below, above = bands[:at], bands[at:]
            favourable = above if self.params.measured.favourable else below
            if all(one[1] <= other[0] for one, other in pairwise(favourable)):
                found.append(_divided(np.array(below), np.array(above)))
        return any(at_half for at_half, _ in found), any(at_some for _, at_some in found)


def _divided(below: np.ndarray, above: np.ndarray) -> tuple[bool, bool]:
    """Whether a threshold of 0.5 divides two sets of scores, and whether any threshold does."""
    highest, lowest = below.max(initial=-np.inf), above.min(initial=np.inf)
    return bool(highest <= 0.5 + _ROUNDING and lowest >= 0.5 - _ROUNDING), bool(highest <= lowest)


_OTHER_WORDS = re.compile(r"(?<![a-z])(id|error|status|version|count|time)(?![a-z])")
_OUTPUT_WORDS = re.compile(r"score|prob|pred|decision|label|class|output|result|^(0|p|y_?hat|value)$")


def _output_names(params: Params) -> list[str]:
    """What the column with a model's answer may be called, with the likeliest first."""
    amounts = [params.amount, "amount", params.actual, "prediction"] if params.measured.continuous else []
    levels = [params.decision, "decision", "prediction", "tier", "class", "label"]
    others = [*amounts, "score", "probability", "prediction", "decision"]
    return [value_key(name) for name in (levels if params.measured.has_levels else others) if name]


def positive_classes(classes: Sequence[Any], name: str, params: Params) -> np.ndarray:
    """Which of a classifier's classes are positive: by the params or by plain meaning, never by position."""
    keys = [value_key(each) for each in classes]
    readings = [spellings_of(params.decision_positive)]
    if params.decision or not params.decision_positive:
        # Beside a logged decision, `decision_positive` may spell only that column's values.
        readings.append(spellings_of(params.label_positive) or positives(set(keys), ()))
    for wanted in readings:
        chosen = np.array([key in wanted for key in keys])
        if chosen.any() and not chosen.all():
            return chosen
    raise InputError(
        f"model: {name} predicts {quoted(classes)}. Say which count as positive with `decision_positive`."
    )


class Scorer:
    """Calls a model and checks its answer.

    It remembers whether a positive decision has ever come back, and its `doubts` about the answers.
    `oriented` says that the answers are already those of the positive class.
    """

    # A saved repaired model holds a Scorer, which may be from before these were set.
    _oriented: bool = False
    _stated: Set[str] = frozenset()

    def __init__(
        self, ask: Callable[[pd.DataFrame], Any], name: str, params: Params, *, oriented: bool = False
    ) -> None:
        self._ask, self._name, self._params, self._oriented = ask, name, params, oriented
        # Beside logged decisions, `as_logged` and `agreement` check which way the answers run.
        stated = params.decision_positive or params.label_positive
        self._stated = set() if params.logged else spellings_of(stated)
        self._seen_positive = False
        self._given: list[str] = []
        self.doubts: dict[str, None] = {}

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        if not len(rows):
            return np.empty(0)
        self._given = list(rows)
        try:
            values = self._column(self._ask(rows.reset_index(drop=True).copy()), len(rows))
        except InputError:
            raise
        except ImportError as error:
            raise self._bad(
                f"raised {first_line(error)}", "Install what it needs beside the workbook"
            ) from error
        except (Exception, SystemExit) as error:
            given = listed((f"{name} ({dtype})" for name, dtype in rows.dtypes.items()), 12)
            raise self._bad(
                f"raised {first_line(error)}",
                f"It was given {given}. Other columns need `features`, and other types need `types`",
            ) from error
        if absent := int(values.isna().sum() + values.isin([np.inf, -np.inf, ""]).sum()):
            raise self._bad(
                f"returned a missing value, NaN or infinity for {absent:,} of {plural(len(rows), 'row')}",
                "Make it answer every row, or leave such rows out with `filter`",
            )
        return self._floats(values)

    def _column(self, answer: Any, count: int) -> pd.Series:
        if isinstance(answer, (pd.Series, pd.DataFrame)) and answer.index.sort_values().equals(
            pd.RangeIndex(count)
        ):
            answer = answer.sort_index()
        if isinstance(answer, dict) or (isinstance(answer, list) and answer and isinstance(answer[0], dict)):
            answer = pd.DataFrame(answer)
            self._require_named(answer)
        if isinstance(answer, pd.DataFrame):
            answer = self._from_named(answer)
        array = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer)
        if not array.ndim or len(array) != count:
            got = plural(len(array), "value") if array.ndim else f"one {type(answer).__name__}"
            raise self._bad(f"returned {got} for {plural(count, 'row')}", "Return one value a row, in order")
        if array.size != count:
            return self._from_unnamed(array)
        if array.dtype == object and any(isinstance(value, dict | list) for value in array.flat):
            raise self._bad("returned nested records or lists", "Return one plain value a row")
        return pd.Series(array.ravel()).infer_objects()

    def _require_named(self, records: pd.DataFrame) -> None:
        """A record's only field could be anything, such as an id or a status, unless its name says."""
        params, (field, *others) = self._params, list(map(value_key, records.columns)) or [""]
        own = spellings_of([name for name in (params.label, params.decision, params.score) if name])
        own |= {*YES, *_output_names(params)} | spellings_of(params.decision_positive + params.label_positive)
        if not (others or field in own or (_OUTPUT_WORDS.search(field) and not _OTHER_WORDS.search(field))):
            raise self._bad(
                f"returned records whose only field is {field!r}",
                "Return plain values, or call the field `score` or `decision`",
            )

    def _from_named(self, answer: pd.DataFrame) -> Any:
        columns = {value_key(column): column for column in answer.columns}
        if named := [columns[name] for name in _output_names(self._params) if name in columns]:
            # A model may return its inputs too, and one of those may be called `score` or `amount`.
            own = min(named, key=lambda name: name in self._given)
            others = answer.drop(columns=[own, *self._given], errors="ignore")
            if own in self._given and others.shape[1]:
                raise self._bad(f"returned {own!r}, which is also an input", "Return only its answer")
            self.doubts |= dict.fromkeys(doubts_beside(answer[own], others, self._name, self._params))
            if not self._params.decision_positive and "decision" in columns:
                self._stated = set()  # It is no prediction of the label.
            return answer[own]
        if len(columns) == 1 or answer.columns.identical(pd.RangeIndex(len(columns))):
            return answer
        return self._from_classes(answer)

    def _from_classes(self, answer: pd.DataFrame) -> pd.Series:
        chosen = positive_classes(list(answer.columns), self._name, self._params)
        self._oriented = True
        return answer.loc[:, chosen].sum(axis=1, skipna=False)

    def _from_unnamed(self, matrix: np.ndarray) -> pd.Series:
        """Two unnamed columns are the probabilities of a negative and a positive decision."""
        if matrix.shape[1:] != (2,) or self._params.measured.has_levels:
            raise self._bad(f"returned an array of shape {matrix.shape}", "Return one column, or name them")
        if (np.abs(matrix.astype(float).sum(axis=1) - 1) > 0.011).any():
            raise self._bad("returned two columns that do not add to 1", "Return one column of scores")
        if self._stated and "1" not in self._stated:
            raise self._bad(
                "returned two unnamed columns, and the positive value is not 1",
                "Name the columns for their classes, or set `decision_positive: 1` if the second is positive",
            )
        return pd.Series(matrix[:, 1], dtype=float)

    def _floats(self, values: pd.Series) -> np.ndarray:
        params = self._params
        numbers = pd.to_numeric(values, errors="coerce")
        if not self._oriented:
            if numbers.isna().any() or values.dtype == bool or self._are_classes(numbers):
                return self._decisions(values)
            if self._stated and self._stated <= NO:
                raise self._bad(
                    "returned scores that name no class, and the positive value is 0 or no",
                    "Make sure that a higher score means the positive class, and set `decision_positive: 1`",
                )
        if params.has_threshold:
            return numbers.to_numpy(float)
        if numbers.isin([-1, 1]).all():
            return (numbers == 1).to_numpy(float)
        if not params.decision and not numbers.between(-1e-6, 1 + 1e-6).all():
            raise self._bad(
                f"returned numbers from {numbers.min():g} to {numbers.max():g}, which are not probabilities",
                "Set `threshold`; or `decision_positive` if they are whole-number codes, or `amount` if "
                "they are amounts",
            )
        return numbers.to_numpy(float)

    def _are_classes(self, numbers: pd.Series) -> bool:
        """Whole numbers are classes where the params name a positive one and set no threshold."""
        params = self._params
        if params.has_threshold or (numbers % 1).any():
            return False
        listed_codes = any(code.lstrip("-").isdigit() for code in spellings_of(params.decision_positive))
        if numbers.dtype.kind in "iu":
            return listed_codes or bool(self._stated)
        # Probabilities can happen to be 0.0 and 1.0.
        return (listed_codes and not params.logged) or bool(self._stated and (numbers > 1).any())

    def _decisions(self, values: pd.Series) -> np.ndarray:
        codes, distinct = pd.factorize(values)
        params, keys = self._params, [value_key(value) for value in distinct]
        if is_yes_no(set(keys)) and not params.decision_positive and self._stated and self._stated <= NO:
            raise self._bad(
                f"returned {quoted(distinct)}, which could be its decisions or its predictions of the label",
                "Say which count as positive with `decision_positive`",
            )
        if self._stated and values.dtype.kind in "iuf":
            wanted = self._stated
        else:
            wanted = positives(set(keys), params.decision_positive) or spellings_of(params.label_positive)
        chosen = np.array([key in wanted for key in keys])
        self._seen_positive |= bool(chosen.any())
        if not wanted or (len(set(keys)) > 1 and not self._seen_positive):
            raise self._bad(
                f"returned {quoted(distinct)}", "Say which count as positive with `decision_positive`"
            )
        return chosen[codes].astype(float)

    def _bad(self, problem: str, way_out: str) -> InputError:
        return InputError(f"model: {self._name} {problem}. {way_out}.")


def require_features(name: str, params: Params) -> tuple[str, ...]:
    """The inputs of a model that does not name its own."""
    if not params.features:
        raise InputError(f"features: {name} does not say which columns it takes. List them, in its order.")
    return tuple(params.features)


def value_text(value: Any) -> str:
    return as_text(value.item() if isinstance(value, np.generic) else value)


def value_key(value: Any) -> str:
    """What all spellings of a class or category have in common."""
    return answer_key(value_text(value))


def of_kind(model: Model, params: Params) -> Model:
    """The model with its answers read as the params' kind of decision."""
    if not (params.measured.has_mean or params.measured.has_levels):
        return model
    ask: Callable[[pd.DataFrame], Any] = model.call._ask if isinstance(model.call, Scorer) else model.call
    if params.measured.has_mean:
        return replace(model, call=_Numbers(ask, model.name, params), predict=None)
    levels = _Levels(ask, model.name, params)
    return replace(model, call=levels, classes=levels.names, predict=None)


class _Numbers(Scorer):
    def _floats(self, values: pd.Series) -> np.ndarray:
        if (words := (numbers := pd.to_numeric(values, errors="coerce")).isna()).any():
            raise self._bad(f"returned {quoted(values[words].unique(), 4)}", "Return one number a row")
        return numbers.to_numpy(float)


class _Levels(Scorer):
    """Each answer's place in `names`: the tiers, or the classes in the order that they first came back."""

    def __init__(self, ask: Callable[[pd.DataFrame], Any], name: str, params: Params) -> None:
        super().__init__(ask, name, params)
        self.names = list(params.tiers)

    def _from_classes(self, answer: pd.DataFrame) -> pd.Series:
        chances = answer.apply(pd.to_numeric, errors="coerce")
        if not (chances.ge(0) & chances.le(1)).all(axis=None):
            problem = f"returned {quoted(answer.columns, 4)}, which are not the probabilities of classes"
            raise self._bad(problem, "Call the column with each row’s tier or class `decision`")
        return chances.idxmax(axis=1)

    def _floats(self, values: pd.Series) -> np.ndarray:
        codes, distinct = pd.factorize(values)
        written, known = list(map(as_text, distinct.tolist())), list(map(answer_key, self.names))
        new = {answer_key(one): one for one in written if answer_key(one) not in known}
        if new and self._params.tiers:
            raise self._bad(
                f"returned {quoted(new.values(), 4)}, which `tiers` does not list",
                "Return each row’s tier, as `tiers` spells it",
            )
        if len(known := [*known, *new]) > MOST_CLASSES:
            raise self._bad(f"returned over {MOST_CLASSES} classes", "Merge them, or audit it as an `amount`")
        self.names += new.values()
        return np.array([known.index(answer_key(one)) for one in written], dtype=float)[codes]
