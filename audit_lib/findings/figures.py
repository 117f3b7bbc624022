"""A finding's numbers and nouns, and writing its text from the template for its kind.

A template sets any of `title`, `gist`, `detail`, `magnitude`, `cause`, `rejected` and `step`. It sees the
fields of the facts, the report's `words`, and the two groups as `who` and `other`. A group is never the
subject of a verb, so any name fits. The text is plain, and pages escape it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd

from audit_lib.findings.names import Names
from audit_lib.findings.wording import METRIC_NAMES, amounts, count_of, is_hidden, number, p_text, ratio_text
from audit_lib.measure.comparisons import RATIOS
from audit_lib.metrics import METRICS
from audit_lib.params.schema import Params
from audit_lib.text import full_stop, listed, percent, plural, points, sentences, upper_first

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
WITHHELD = "The figures are hidden to protect small counts."


@dataclass(frozen=True)
class Written:
    """The parts that a template set, and the name and text of each figure in them."""

    parts: dict[str, str]
    figures: list[list[str]]

    def __getitem__(self, part: str) -> str:
        return self.parts.get(part, "")


@cache
def _environment() -> Any:
    """Jinja loads on first use, which `audit_lib.check` seldom has."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(loader=loader, undefined=StrictUndefined, autoescape=False)
    environment.filters |= {
        one.__name__: one for one in (listed, upper_first, full_stop, percent, points, plural)
    }
    environment.filters["count"] = "{:,.0f}".format
    environment.tests |= {"known": lambda value: not pd.isna(value), "hidden": is_hidden}
    environment.globals |= {"ratios": RATIOS, "metric_names": METRIC_NAMES}
    return environment


def phrase(name: str, *facts: Any, **named: Any) -> str:
    """The sentences of a macro in `reasons.j2`."""
    macro = getattr(_environment().get_template("reasons.j2").module, name)
    return " ".join(macro(*facts, **named).split())


def terminal_text(template: str, **facts: Any) -> str:
    """A template whose lines are kept as they are."""
    lines = _environment().overlay(trim_blocks=True, lstrip_blocks=True, cache_size=0)
    return lines.get_template(template).render(facts).rstrip()


def write(template: str, facts: object, **names: Any) -> Written:
    module = _environment().get_template(f"{template}.j2").make_module(names | vars(facts))
    parts = {
        name: " ".join(text.split())
        for name, text in vars(module).items()
        if isinstance(text, str) and not name.startswith("_")
    }
    text = " ".join(parts.values())
    figures = [[upper_first(one.name), one.in_full] for one in figures_in(facts) if str(one) in text]
    return Written(parts, figures)


DETECTED_WORDS = {
    "covered": "fully masked",
    "exact": "masked at exactly their offsets",
    "overlap": "at least partly masked",
}


class Words(Names):
    def __init__(self, params: Params) -> None:
        super().__init__(params)
        self.params = params

    def truth(self, truth: str = "label") -> str:
        """The label's column or the outcome's, in quotes."""
        return f"“{self.column(getattr(self.params, truth) or truth).strip('“”')}”"

    @property
    def people(self) -> str:
        return self.params.nouns.people

    @property
    def amount(self) -> str:
        name = self.params.amount
        return self.quoted(name) if name else f"predicted {self.quoted(self.params.actual or 'amount')}"

    def decided(self, positive: int | bool) -> str:
        """Completes "they were …"."""
        nouns = self.params.nouns
        yes, no = self.params.measured.decisions
        if self.params.measured.ranked and (top := self.params.top_k):
            yes = "ranked first" if top == 1 else f"ranked in the top {top:,}"
            no = f"not {yes}"
        if positive:
            return nouns.positive or yes
        return nouns.negative or (f"not {nouns.positive}" if nouns.positive else no)

    @property
    def favourable(self) -> str:
        return self.decided(self.params.measured.favourable)

    @property
    def unfavourable(self) -> str:
        return self.decided(not self.params.measured.favourable)

    @property
    def better(self) -> str:
        """Of a share of positive decisions, or an amount: "higher" or "lower"."""
        return ("lower", "higher")[self.params.measured.favourable]

    @property
    def worse(self) -> str:
        return ("higher", "lower")[self.params.measured.favourable]

    def true(self, positive: int | bool, truth: str = "label") -> str:
        """Completes "those who …"."""
        side = "positive" if positive else "negative"
        if given := getattr(self.params.nouns, f"{truth}_{side}"):
            return str(given)
        if values := getattr(self.params, f"{truth}_positive"):
            value = " or ".join(f"“{value}”" for value in values)
            return f"had {'' if positive else 'anything but '}{value} for {self.truth(truth)}"
        return f"had {'“yes”' if positive else '“no”'} for {self.truth(truth)}"

    def deserved(self, truth: str = "label") -> str:
        return self.true(self.params.measured.favourable, truth)

    @property
    def wronged(self) -> str:
        """The error that costs the person: "wrongly declined"."""
        return f"wrongly {self.unfavourable}"

    def _filled(self, template: str, truth: str) -> str:
        return template.format(
            positive=self.decided(True),
            negative=self.decided(False),
            true=self.true(True, truth),
            false=self.true(False, truth),
            amount=self.amount,
            actual=self.quoted(self.params.actual) if self.params.actual else "its true value",
            detected=DETECTED_WORDS[self.params.match],
        )

    def among(self, metric: str, truth: str = "label") -> str:
        """Who is in a metric's denominator."""
        who = self._filled(METRICS[metric].among, truth)
        return f"those who {who}" if who else f"all {self.people}"

    def event(self, metric: str, truth: str = "label") -> str:
        """What happened to those in its numerator, or what a mean is of."""
        if metric in self.params.own_metrics:
            return self.column(metric)
        return self._filled(METRICS[metric].event, truth)

    def plain(self, metric: str, truth: str = "label") -> str:
        """A short heading: "Approved, of those who would have repaid"."""
        event = self.event(metric, truth).removeprefix("were ")
        who = self._filled(METRICS[metric].among, truth)
        return upper_first(f"{event}, of those who {who}" if who else event)

    def metric(self, metric: str, truth: str = "label") -> str:
        """The plain words, then the metric's name."""
        if metric in self.params.own_metrics:
            return self.plain(metric)
        return f"{self.plain(metric, truth)} ({METRIC_NAMES[metric]})"
