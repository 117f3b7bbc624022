"""Stata, SPSS and SAS files, whose params may name a column's codes or its value labels."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyreadstat

from audit_lib.data.frames import read_frame
from audit_lib.data.labels import means_not_disclosed
from audit_lib.data.parts import Part
from audit_lib.data.table import columns_named, conditions_of
from audit_lib.errors import InputError
from audit_lib.params.decisions import CheckParams
from audit_lib.params.schema import Params
from audit_lib.text import as_text, fold, listed

Labels = dict[Any, str]
_OPPOSITES = {"0": ("yes", "y", "true"), "1": ("no", "n", "false")}
# A SAS transport file does not say how many rows it has, but comes in records of this many bytes.
_RECORD = 80


def read_labelled(path: Path, form: str, name: str, params: CheckParams) -> Part:
    """`form` is `dta`, `sav`, `sas7bdat` or `xport`. What the file declares missing is read as missing."""
    if form == "xport" and path.stat().st_size % _RECORD:
        raise InputError(f"Cannot read {name}: it ends in the middle of a record. Copy or export it again.")
    try:
        reader = _read_stata if form == "dta" else getattr(pyreadstat, f"read_{form}")
        frame, about = reader(str(path), encoding=params.encoding)
        labels = about.variable_value_labels if form in ("dta", "sav") else _from_catalogue(path, about)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot read {name}: {error}. Save it again, or set `encoding`.") from None
    named, worded, relabelled, warnings = set(map(fold, columns_named(params))), [], [], []
    for column in frame:
        if about.readstat_variable_types[column] == "float" and frame[column].dtype.kind == "f":
            frame[column] = frame[column].astype("float32")
        if not (own := labels.get(column)):
            continue
        as_codes = _keeps_codes(column, own, params)
        read = _readings(column, own, params, as_codes=as_codes)
        frame[column] = frame[column].mask(frame[column].isin([code for code in read if read[code] is None]))
        codes = frame[column].dropna().unique().tolist()
        worded += [] if as_codes else [column]
        if any(code in read for code in codes):
            words = {code: read.get(code) or as_text(code) for code in codes}
            frame[column] = frame[column].astype(object).map(words)
            relabelled += [column] if fold(column) in named else []
            warnings += _merged_groups(column, words, params)
    part = read_frame(frame, CheckParams.model_construct())
    note = f"Read the value labels of {listed(relabelled)}. A `number` in `types` keeps its codes."
    lost = [
        one for one in about.variable_to_label if form == "dta" and fold(one) in named and not labels.get(one)
    ]
    if lost:
        warnings.append(
            f"{name} lacks the value labels that it names for {listed(lost)}. It may have been cut short."
        )
    return Part(
        part.rows, part.header, (note,) if relabelled else (), tuple(warnings), labelled=tuple(worded)
    )


def _read_stata(path: str, encoding: str | None) -> tuple[Any, Any]:
    """The start of a display format gives a date's unit. The rest only says how Stata prints it."""
    formats = pyreadstat.read_dta(path, encoding=encoding, metadataonly=True)[1].original_variable_types

    def in_unit(unit: str) -> dict[str, str]:
        return {column: shown for column, shown in formats.items() if shown and re.match(f"%-?{unit}", shown)}

    frame, about = pyreadstat.read_dta(
        path,
        encoding=encoding,
        extra_date_formats=list(in_unit("t?d").values()),
        extra_datetime_formats=list(in_unit("t[cC]").values()),
    )
    for unit, a_year, written in (("tm", 12, "{}-{:02}"), ("tq", 4, "{}-Q{}")):
        for column in in_unit(unit):
            periods = {at: divmod(int(at), a_year) for at in frame[column].dropna().unique()}
            names = {at: written.format(1960 + years, part + 1) for at, (years, part) in periods.items()}
            frame[column] = frame[column].map(names)
    return frame, about


def _from_catalogue(path: Path, about: Any) -> dict[str, dict[Any, str]]:
    """SAS keeps labels in a file of their own, beside the data."""
    places = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    if (catalogue := next(filter(Path.exists, places), None)) is None:
        return {}
    formats = pyreadstat.read_sas7bcat(str(catalogue))[1].value_labels
    return {column: formats.get(each, {}) for column, each in about.variable_to_label.items()}


def _readings(column: str, labels: Labels, params: CheckParams, *, as_codes: bool) -> dict[Any, str | None]:
    """Each labelled code that is not read as written: its label, or None where `missing` names either."""
    named = _values_named(column, params)
    by_code = [code for code in labels if fold(as_text(code)) in named and not _is_label(code, labels)]
    refusals = _refusals(column, labels, params) if as_codes else {}
    written = [code for code in (labels if as_codes else by_code) if code not in refusals]
    missing = set(map(fold, params.missing))
    gone = [code for code, label in labels.items() if missing & {fold(as_text(code)), fold(label)}]
    for code in (code for code in written if code not in gone):
        label, text = labels[code], as_text(code)
        if fold(label) in named and fold(label) != fold(text):
            raise InputError(f"{column}: {label!r} is also read as its code, {text}. Name it one way only.")
        if fold(label) in _OPPOSITES.get(text, ()) and _is_plain_answer(column, params):
            raise InputError(f"{column}: the code {text} means {label!r}. Name its labels, not its codes.")
    read = {code: label for code, label in labels.items() if code not in written}
    return read | refusals | dict.fromkeys(gone)


def _refusals(column: str, labels: Labels, params: CheckParams) -> dict[Any, str | None]:
    """Among an attribute's codes, those labelled "did not say" keep their labels, or among numbers are
    missing.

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
            fold(label) in listed_as
            or (means_not_disclosed(label, params.groups) and fold(label) not in named)
        )
    }


def _takes(column: str, params: Params) -> bool:
    return not params.features or fold(column) in map(fold, params.features)


def _is_number(column: str, params: CheckParams) -> bool:
    return "number" in _of(column, ((name, [kind]) for name, kind in params.types.items()))


def _keeps_codes(column: str, labels: Labels, params: CheckParams) -> bool:
    """Whether the params call the column a number, or say what its values mean and use none of its labels."""
    values = _of(column, _meanings(params))
    if _is_number(column, params):
        return True
    codes = {fold(as_text(code)) for code in labels}
    return bool(values & codes) and _values_named(column, params).isdisjoint(map(fold, labels.values()))


def _merged_groups(column: str, words: Labels, params: CheckParams) -> list[str]:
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
        "pass. Say which in `types`: `number` for the codes, or `text` for the labels."
    ]


def _meanings(params: CheckParams) -> list[tuple[str | None, Iterable[str]]]:
    """Each column whose values the params give a meaning to, with those values."""
    return [
        *((name, [*params.decision_positive, *params.tiers]) for name in (params.decision, *params.stages)),
        (params.label, [*params.label_positive, *params.tiers]),
        (params.outcome, [*params.outcome_positive, *params.tiers]),
        *params.coding.items(),
        *((name, [group]) for name, group in params.reference.items()),
    ]


def _values_named(column: str, params: CheckParams) -> set[str]:
    """Every value of the column that the params mention, folded."""
    tested = [(one.column, one.values) for one in conditions_of(params) if one.test in ("in", "not in")]
    answers = [(name, [*params.non_answers, *params.real_groups]) for name in params.groups]
    return _of(column, [*_meanings(params), *tested, *answers])


def _of(column: str, spoken: Iterable[tuple[str | None, Iterable[str]]]) -> set[str]:
    return {fold(value) for name, values in spoken if fold(name or "") == fold(column) for value in values}


def _is_label(code: Any, labels: Labels) -> bool:
    """A label may be a number too, and then naming that number names the label."""
    return fold(as_text(code)) in map(fold, labels.values())


def _is_plain_answer(column: str, params: CheckParams) -> bool:
    """Whether it holds a positive or negative value, and the params do not say which is which."""
    roles = filter(None, (params.decision, params.label, params.outcome, *params.stages))
    return fold(column) in map(fold, roles) and not _of(column, _meanings(params))
