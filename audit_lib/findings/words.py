"""Plain words for people, decisions and metrics, from the nouns and names in the params."""

import math
from typing import Any

from audit_lib.count.labels import YES, spellings_of
from audit_lib.measure.names import Names, Who
from audit_lib.measure.wording import METRIC_NAMES, amounts, gap_text
from audit_lib.metrics import METRICS
from audit_lib.params.schema import Params
from audit_lib.text import percent, points

DETECTED_WORDS = {
    "covered": "fully masked",
    "exact": "masked at exactly their offsets",
    "overlap": "at least partly masked",
}


class Words(Names):
    """A figure enters a finding through `cite`, so that its evidence cell can list it."""

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        self.params = params
        self._cited: list[list[str]] = []

    def cite(self, what: str, figure: str) -> str:
        self._cited.append([upper_first(what), figure])
        return figure

    def cited(self) -> list[list[str]]:
        """What each figure is, and the figure, since this was last called."""
        cited, self._cited = self._cited, []
        return cited

    def share(self, what: str, value: float) -> str:
        return self.cite(what, percent(value))

    def gap(self, what: str, gap: float, low: float, high: float) -> str:
        return self.cite(what, gap_text(gap, low, high))

    def points(self, what: str, gap: float) -> str:
        return self.cite(what, f"{points(gap)} points")

    def change(self, what: str, before: float, after: float) -> str:
        return self.cite(what, f"{points(before)} to {points(after)} points")

    def contrast(self, row: Any, event: str, own: float, other: float, *, what: str = "") -> str:
        """“39.2% of women were approved, against 50.3% of men”. `what` names the two figures."""
        what = what or f"share who {event}"
        first, second = (
            f"{self.share(f'{what}: {who}', value)} of {who}"
            for who, value in zip(self.pair(row), (own, other), strict=True)
        )
        return f"{first} {event}, against {second}"

    def truth(self, truth: str = "label") -> str:
        """The label's column or the outcome's, in quotes."""
        return f"“{self.column(getattr(self.params, truth) or truth).strip('“”')}”"

    @property
    def people(self) -> str:
        return self.params.nouns.people

    @property
    def amount(self) -> str:
        name = self.params.amount or ""
        return self.column(name) if name else f"predicted {self.column(self.params.actual or 'amount')}"

    def audited(self, rows: int) -> str:
        """What the rows are: "5,000 applicants", or decisions where one person may have many."""
        return f"{rows:,} decisions on {self.people}" if self.params.cluster else f"{rows:,} {self.people}"

    def decided(self, positive: int | bool) -> str:
        """Completes "they were …"."""
        nouns = self.params.nouns
        yes, no = ("flagged", "left unflagged") if self.params.adverse else ("selected", "passed over")
        if self.params.kind == "ranking" and (top := self.params.top_k):
            yes = "ranked first" if top == 1 else f"ranked in the top {top:,}"
            no = f"not {yes}"
        if positive:
            return nouns.positive or yes
        return nouns.negative or (f"not {nouns.positive}" if nouns.positive else no)

    @property
    def favourable(self) -> str:
        return self.decided(not self.params.adverse)

    @property
    def unfavourable(self) -> str:
        return self.decided(self.params.adverse)

    def true(self, positive: int | bool, truth: str = "label") -> str:
        """Completes "those who …"."""
        side = "positive" if positive else "negative"
        if given := getattr(self.params.nouns, f"{truth}_{side}"):
            return str(given)
        values = getattr(self.params, f"{truth}_positive")
        keys = spellings_of(values) or YES
        if keys in (YES, spellings_of(["no"])):
            answer = "a yes" if bool(positive) == (keys == YES) else "a no"
        else:
            answer = ("" if positive else "anything but ") + " or ".join(f"“{value}”" for value in values)
        return f"had {answer} for {self.truth(truth)}"

    def deserved(self, truth: str = "label") -> str:
        return self.true(not self.params.adverse, truth)

    def wronged(self, truth: str = "label") -> str:
        """The error that costs the person: "declined although they would have repaid"."""
        return f"{self.unfavourable} although they {self.deserved(truth)}"

    def _filled(self, template: str, truth: str) -> str:
        return template.format(
            positive=self.decided(True),
            negative=self.decided(False),
            true=self.true(True, truth),
            false=self.true(False, truth),
            amount=self.amount,
            actual=self.column(self.params.actual or "its true value"),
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

    def scaled(self, share: float, low: float, high: float, rows: int) -> dict[str, Any]:
        """A share of all audited people as a number of people: a year, or else in the audited rows."""
        volume = self.params.annual_volume or rows
        value, least, most = (
            None if math.isnan(one) else round(max(one, 0) * volume) for one in (share, low, high)
        )
        return {
            "value": value,
            "low": least,
            "high": most,
            "per": "year" if self.params.annual_volume else "audit",
            "unit": "decisions" if self.params.cluster else "people",
        }

    def magnitude(self, people: dict[str, Any], rows: int, assuming: str = "") -> str:
        """The number with its interval, and then what it assumes."""
        if people["value"] is None:
            return ""
        said = upper_first(self.counted(people))
        if volume := self.params.annual_volume:
            basis = (
                f"assumes {self.cite('decisions a year', f'{volume:,}')} decisions a year like those audited"
            )
            basis += assuming and f", and {assuming}"
        else:
            basis = (
                f"counts only the {self.cite('audited', f'{rows:,}')} audited, as no yearly volume was given"
            )
            basis += assuming and f", and assumes {assuming}"
        return f"{said}. That {basis}."

    def counted(self, people: dict[str, Any]) -> str:
        """A finding's `people` in words: "among women, about 238 applicants a year are declined …"."""
        yearly = " a year" if people["per"] == "year" else ""
        if people.get("unit") == "amount":
            total, low, high = amounts(people["value"], people["low"], people["high"])
            interval = f"(95% interval {low} to {high})" if low != high else ""
            self.cite(f"the gap added up{yearly}, {people['among']}", f"{total} {interval}")
            return (
                f"{people['among']}, the gap adds up to about {total}{yearly} in {people['what']} {interval}"
            ).rstrip()
        # Where one person has many rows, a count of rows is not a count of people.
        who = f"decisions{yearly} in which {self.people}" if self.params.cluster else self.people + yearly
        count, interval = f"{people['value']:,}", f"(95% interval {people['low']:,} to {people['high']:,})"
        if people["low"] == people["high"]:
            interval = ""
        self.cite(f"how many{yearly}, {people.get('among') or 'in all'}", f"{count} {interval}")
        start = f"{people['among']}, " if people.get("among") else ""
        if people.get("who") and not (yearly or self.params.cluster):
            start, who = "", people["who"]
        elif self.people in start and not self.params.cluster:
            who = yearly.strip() or "of them"
        about = "there are about" if self.params.cluster else "about"
        return f"{start}{about} {count} {who} {people['what']} {interval}".rstrip()


def upper_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def the(group: str) -> str:
    """A group that has no words of its own."""
    return Who.coded(group)
