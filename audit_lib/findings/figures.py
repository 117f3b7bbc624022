"""A finding's numbers and nouns, and writing its text from the template for its kind.

A template sets any of `title`, `gist`, `detail`, `magnitude`, `cause`, `rejected` and `step`. It sees the
fields of the facts, the report's `words`, and the two groups as `who` and `other`. A group is never the
subject of a verb, so any name fits. The text is plain, and pages escape it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, Literal, Self

from audit_lib.findings.templating import parts
from audit_lib.findings.wording import amounts, count_of, number, p_text, ratio_text
from audit_lib.text import percent, points, sentences, upper_first

Unit = Literal["share", "points", "amount", "ratio", "auc", "count", "p", "number"]


@dataclass(frozen=True)
class Figure:
    """A number with its 95% confidence interval. It is false where it is missing or hidden.

    `beside` are the numbers that it must not round to: the other group's amount, or a ratio's limits. A count
    can be `of` a total. A `directed` difference reads "3.1 points lower". A limit has its own `text`.
    """

    name: str = ""
    value: float = math.nan
    unit: Unit = "share"
    low: float = math.nan
    high: float = math.nan
    beside: tuple[float, ...] = ()
    of: float | None = None
    directed: bool = False
    text: str = ""
    currency: str = ""

    def __bool__(self) -> bool:
        return not math.isnan(self.value)

    def __neg__(self) -> Self:
        return replace(self, value=-self.value, low=-self.high, high=-self.low)

    def __str__(self) -> str:
        direction = ("lower" if self.value < 0 else "higher") if self.directed else ""
        unit = {"points": "points", "amount": self.currency}.get(self.unit, "")
        return self.text or sentences(self._texts()[0], unit, direction)

    @property
    def interval(self) -> str:
        if math.isnan(self.low) or self.low == self.high:
            return ""
        _, low, high = self._texts()
        return f"{low} to {high}" if math.isfinite(self.high) else f"{low} or more"

    @property
    def in_full(self) -> str:
        return f"{self} (95% interval {self.interval})" if self.interval else str(self)

    def _texts(self) -> tuple[str, ...]:
        shown = -self if self.directed and self.value < 0 else self
        values = (shown.value, shown.low, shown.high)
        if self.unit == "amount":
            return amounts(shown.value, *self.beside) if self.beside else amounts(*values)
        return tuple(map(self._text, values))

    def _text(self, value: float) -> str:
        match self.unit:
            case "share":
                return percent(value)
            case "points":
                return points(value)
            case "ratio":
                return ratio_text(value, *self.beside)
            case "auc":
                return f"{value:.3f}"
            case "p":
                return p_text(value)
            case "count":
                return f"{value:,.0f}" if self.of is None else count_of(value, self.of)
        return number(value)


MISSING = Figure()


def p_value(value: float) -> Figure:
    return Figure("p-value, corrected for the number of comparisons", value, "p")


@dataclass(frozen=True)
class Contrast:
    """One measure in a finding's group and in the other. `what` names it: "share who were approved"."""

    what: str
    own: Figure
    other: Figure


@dataclass(frozen=True)
class Affected:
    """How many people, or how much of an amount: a year if `volume` is given, or else in the audited rows.

    `unlabelled` names the truth that some of them lack. An amount is added up `over` this many of them, with
    so much for `each`.
    """

    count: Figure
    volume: Figure
    audited: Figure
    unit: Literal["people", "decisions", "amount"]
    unlabelled: str
    over: Figure
    each: Figure

    def record(self) -> dict[str, Any]:
        """As `findings.json` holds it."""
        ends = {"value": self.count.value, "low": self.count.low, "high": self.count.high}
        whole = float if self.unit == "amount" else round
        figures = {name: None if math.isnan(one) else whole(one) for name, one in ends.items()}
        return figures | {"per": "year" if self.volume else "audit", "unit": self.unit}


def figures_in(facts: object) -> Iterator[Figure]:
    """Every figure that a record of facts holds, at any depth."""
    if isinstance(facts, Figure):
        yield from filter(None, [facts])
    elif is_dataclass(facts) or isinstance(facts, list):
        for one in facts if isinstance(facts, list) else vars(facts).values():
            yield from figures_in(one)


HOLD = (
    "Hold deployment until a new audit passes. "
    "If the model is already in use, pause it or have a person review its decisions."
)
# The last step of a finding that fails the audit, by whether there is a model to deploy.
LAST_STEPS = {True: HOLD, False: "Audit again once that is done."}


@dataclass(frozen=True)
class Written:
    """The parts that a template set, and the name and text of each figure in them."""

    parts: dict[str, str]
    figures: list[list[str]]

    def __getitem__(self, part: str) -> str:
        return self.parts.get(part, "")


def write(template: str, facts: object, **names: Any) -> Written:
    texts = parts(template, **names | vars(facts))
    whole = " ".join(texts.values())
    figures = [[upper_first(one.name), one.in_full] for one in figures_in(facts) if str(one) in whole]
    return Written(texts, figures)
