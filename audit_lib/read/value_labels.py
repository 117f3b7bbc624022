"""How a column with value labels is read, so that the params may name its codes or its labels."""

from collections.abc import Iterable
from typing import Any

from audit_lib.errors import InputError
from audit_lib.params.schema import CheckParams, Params
from audit_lib.read.named import conditions_of
from audit_lib.read.refusals import reads_as_refusal
from audit_lib.text import as_text, fold, listed

Labels = dict[Any, str]
_OPPOSITES = {"0": ("yes", "y", "true"), "1": ("no", "n", "false")}


def readings(column: str, labels: Labels, params: CheckParams, *, as_codes: bool) -> dict[Any, str | None]:
    """Each labelled code that is not read as written: its label, or None where `missing` names either."""
    named = _values_named(column, params)
    by_code = [code for code in labels if fold(as_text(code)) in named and not _is_label(code, labels)]
    refusals = _refusals(column, labels, params) if as_codes else {}
    written = [code for code in (labels if as_codes else by_code) if code not in refusals]
    blank = set(map(fold, params.missing))
    gone = [code for code, label in labels.items() if blank & {fold(as_text(code)), fold(label)}]
    for code in (code for code in written if code not in gone):
        label, text = labels[code], as_text(code)
        if fold(label) in named and fold(label) != fold(text):
            raise InputError(f"{column}: {label!r} is also read as its code, {text}. Name it one way only.")
        if fold(label) in _OPPOSITES.get(text, ()) and _is_plain_answer(column, params):
            raise InputError(f"{column}: the code {text} means {label!r}. Name its labels, not its codes.")
    read = {code: label for code, label in labels.items() if code not in written}
    return read | refusals | dict.fromkeys(gone)


def _refusals(column: str, labels: Labels, params: CheckParams) -> dict[Any, str | None]:
    """Among an attribute's codes, those labelled "did not say" keep their labels, or among numbers are blank.

    A model that takes the column is given it as it is.
    """
    named, listed_as = _values_named(column, params), set(map(fold, params.non_answers))
    is_input = isinstance(params, Params) and params.model and _takes(column, params)
    if is_input or fold(column) not in map(fold, params.groups):
        return {}
    is_number = _is_number(column, params) or fold(column) in map(fold, params.bands)
    return {
        code: None if is_number else label
        for code, label in labels.items()
        if fold(as_text(code)) not in named
        and (
            fold(label) in listed_as or (reads_as_refusal(label, params.groups) and fold(label) not in named)
        )
    }


def _takes(column: str, params: Params) -> bool:
    return not params.features or fold(column) in map(fold, params.features)


def _is_number(column: str, params: CheckParams) -> bool:
    return "number" in _of(column, ((name, [kind]) for name, kind in params.types.items()))


def keeps_codes(column: str, labels: Labels, params: CheckParams) -> bool:
    """Whether the params call the column a number, or say what its values mean and use none of its labels."""
    values = _of(column, _meanings(params))
    if _is_number(column, params):
        return True
    codes = {fold(as_text(code)) for code in labels}
    return bool(values & codes) and _values_named(column, params).isdisjoint(map(fold, labels.values()))


def merged_groups(column: str, words: Labels, params: CheckParams) -> list[str]:
    """A warning where several codes of an attribute were read as one of these `words`."""
    said = list(words.values())
    twice = sorted({word for word in said if said.count(word) > 1})
    if not twice or fold(column) not in map(fold, params.groups):
        return []
    return [f"Several codes of {column} are labelled {listed(twice)}, and are audited as one group."]


def model_doubts(labelled: Iterable[str], params: Params) -> list[str]:
    """A model that was written for the codes may take the labels for values that it has no rule for."""
    answers = filter(None, (params.label, params.outcome, *params.groups))
    inputs = set(map(fold, params.features)) or set(map(fold, labelled)) - set(map(fold, answers))
    unsure = [name for name in labelled if fold(name) in inputs - set(map(fold, params.types))]
    if not (unsure and params.model) or params.logged:
        return []
    return [
        f"The model was given the value labels of {listed(unsure)}, and may expect the codes, so it cannot "
        "be cleared. Say which in `types`: `number` for the codes, or `text` for the labels."
    ]


def _meanings(params: CheckParams) -> list[tuple[str | None, Iterable[str]]]:
    return [
        *((name, [*params.decision_positive, *params.tiers]) for name in (params.decision, *params.stages)),
        (params.label, [*params.label_positive, *params.tiers]),
        (params.outcome, [*params.outcome_positive, *params.tiers]),
        *params.coding.items(),
        *((name, [group]) for name, group in params.reference.items()),
    ]


def _values_named(column: str, params: CheckParams) -> set[str]:
    tested = [(one.column, one.values) for one in conditions_of(params) if one.test in ("in", "not in")]
    answers = [(name, [*params.non_answers, *params.real_groups]) for name in params.groups]
    return _of(column, [*_meanings(params), *tested, *answers])


def _of(column: str, spoken: Iterable[tuple[str | None, Iterable[str]]]) -> set[str]:
    return {fold(value) for name, values in spoken if fold(name or "") == fold(column) for value in values}


def _is_label(code: Any, labels: Labels) -> bool:
    """A label may be a number too, and then naming that number names the label."""
    return fold(as_text(code)) in map(fold, labels.values())


def _is_plain_answer(column: str, params: CheckParams) -> bool:
    """Whether it holds a yes or a no, and the params do not say which is which."""
    roles = filter(None, (params.decision, params.label, params.outcome, *params.stages))
    return fold(column) in map(fold, roles) and not _of(column, _meanings(params))
