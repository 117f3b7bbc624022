"""Field types that accept what people type: lists, row conditions, and limits with a unit."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from audit_lib.text import as_text

_QUOTED = r""""[^"]*"|'[^']*'|`[^`]*`"""
_CONDITION = re.compile(
    rf"\s*(?P<column>{_QUOTED}|.+?)\s*"
    r"(?:(?P<sign>==|!=|<=|>=|<|>|=)\s*(?P<value>.+?)"
    r"|\s(?P<missing>is\s+(?:not\s+)?missing)"
    r"|\s(?P<member>(?:not\s+)?in)\s*[\[(](?P<values>.+)[\])])\s*",
    re.IGNORECASE,
)
_FORMS = "`age >= 18`, `region == north`, `grade in [A, B]` or `income is missing`, joined by `and`"

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_DATE = re.compile(r"(19|20)\d\d-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01]))?")

ANY_COLUMN = "any field"


@dataclass(frozen=True)
class Condition:
    """`test` is one of `< <= > >=`, `in`, `not in`, `is missing` and `is not missing`."""

    column: str
    test: str
    values: tuple[str, ...] = ()

    @property
    def of_dates(self) -> bool:
        """Whether it names days or months, as `2025-06-30` and `2025-06` do."""
        return bool(self.values) and all(map(_DATE.fullmatch, self.values))


def parse_conditions(text: str) -> list[Condition]:
    """Read conditions joined by `and`. Quotes protect a name or value that holds such a word."""
    if len(_split(text, r"\sor\s|[|&]")) > 1:
        raise ValueError(f"cannot read {text!r}: write {_FORMS}, and quote a value that holds 'or'")
    return [_parse(part) for part in _split(text, r"\sand\s")]


def _parse(text: str) -> Condition:
    found = _CONDITION.fullmatch(text)
    if not found:
        raise ValueError(f"cannot read {text!r}: write {_FORMS}")
    column = _unquoted(found["column"])
    if found["missing"]:
        return Condition(column, " ".join(found["missing"].lower().split()))
    if found["member"]:
        values = tuple(map(_unquoted, _split(found["values"], ",")))
        return Condition(column, " ".join(found["member"].lower().split()), values)
    test = {"==": "in", "=": "in", "!=": "not in"}.get(found["sign"], found["sign"])
    value = _unquoted(found["value"])
    condition = Condition(column, test, (value,))
    if test[0] in "<>" and not (condition.of_dates or _NUMBER.fullmatch(value)):
        raise ValueError(
            f"cannot read {text!r}: {test} needs a number or a date such as 2025-06-30, not {value!r}"
        )
    return condition


def _split(text: str, separator: str) -> list[str]:
    """The parts between those matches of a pattern that are outside quotes."""
    parts, start = [], 0
    for found in re.finditer(rf"(?<!\w)(?:{_QUOTED})|(?P<separator>{separator})", text, re.IGNORECASE):
        if found["separator"]:
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]]


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


class Section(BaseModel):
    """A frozen block of parameters in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


def _text(value: Any) -> Any:
    if isinstance(value, (dict, list, tuple, set)) or value is None:
        return value
    return as_text(value.item() if hasattr(value, "item") else value)


def _one_or_many(value: Any) -> Any:
    if value is None:
        return []
    if isinstance(value, (str, dict)) or not hasattr(value, "__iter__"):
        return [value]
    return list(value)


def _comma_separated(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return _one_or_many(value)


def names_in(value: Any) -> list[str]:
    """The names in a key that is not validated yet."""
    return [str(_text(name)) for name in _comma_separated(value)]


def is_true(value: Any) -> bool:
    """Whether a switch that is not validated yet is on."""
    return str(value).strip().lower() in ("true", "yes", "1")


def _pairs(value: Any) -> Any:
    """`a:b,c:d`, which is how a flag writes a mapping inside a mapping."""
    if not isinstance(value, str) or not all(":" in part for part in value.split(",")):
        return value
    return {key.strip(): one.strip() for key, one in (part.split(":", 1) for part in value.split(","))}


def _conditions(text: str) -> str:
    parse_conditions(text)
    return text


def _rising(edges: list[float]) -> list[float]:
    if not edges or edges != sorted(set(edges)):
        raise ValueError("give one or more edges in rising order, such as [25, 45, 65]")
    return edges


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Lower = BeforeValidator(_lower)
CommaSeparated = BeforeValidator(_comma_separated)
Pairs = BeforeValidator(_pairs)
Text = Annotated[str, BeforeValidator(_text)]
Names = Annotated[list[Text], CommaSeparated]
Values = Names
Share = Annotated[float, Field(ge=0, le=1)]
Edges = Annotated[list[float], CommaSeparated, AfterValidator(_rising)]
Conditions = Annotated[str, AfterValidator(_conditions)]
ConditionList = Annotated[list[Conditions], BeforeValidator(_one_or_many)]
Severity = Literal["critical", "high", "medium", "low"]
Mechanism = Literal[
    "label_bias",
    "selective_labels",
    "biased_feature",
    "proxy",
    "direct_use",
    "threshold",
    "ranking",
    "missingness",
    "representation",
    "undetermined",
]


FORMS = "`5%` of the reference group's mean, `0.2 sd` or `2000 units`"
# A bare number counts standard deviations. Above this it was surely meant as an amount.
MOST_BARE_DEVIATIONS = 2
_WRITTEN = re.compile(r"(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+) ?(%|sd|units?)?")


class AmountLimit(NamedTuple):
    """`unit` is `sd`, `%` or `units`."""

    size: float
    unit: str

    def __str__(self) -> str:
        words = {"sd": " standard deviations", "%": "% of the reference group’s mean", "units": ""}
        return f"{self.size:,.10g}{words[self.unit]}"


def amount_limit(target: float | str) -> AmountLimit:
    """The limit that a validated target stands for."""
    if not isinstance(target, str):
        return AmountLimit(target, "sd")
    size, _, unit = target.replace("%", " %").partition(" ")
    return AmountLimit(float(size), unit)


def _target(value: Any) -> float | str:
    """A bare number as a float, and one with a unit as text in one spelling."""
    if not (found := _WRITTEN.fullmatch(" ".join(str(value).lower().split()))):
        raise ValueError(f"{value!r} is not a limit. Write a number of 0 or more, or for a mean {FORMS}")
    size, unit = found.groups()
    return size + {"%": "%", "sd": " sd"}.get(unit, " units") if unit else float(size)


Target = Annotated[float | str, BeforeValidator(_target)]
