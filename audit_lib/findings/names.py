"""What columns, groups, segments and tiers are called in prose and pictures. Files keep the raw names."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import permutations
from typing import Any

import pandas as pd

from audit_lib.data.counts import UNSPECIFIED
from audit_lib.findings.wording import METRIC_NAMES
from audit_lib.measure.audit import Audit
from audit_lib.measure.harms import leading_level
from audit_lib.metrics import METRICS
from audit_lib.params.decisions import AnyParams, CheckParams
from audit_lib.params.schema import Params
from audit_lib.text import as_text, fold, listed, upper_first

# A value that says nothing without its column's name.
_ANSWERS = ("true", "false", "yes", "no")


class Names:
    """The params' `names`, and failing those the raw name. Nothing is guessed about a name's grammar."""

    def __init__(self, params: CheckParams | None = None) -> None:
        self._attributes = params.groups if params else []
        self._estimated = set(map(fold, params.estimated if params else ()))
        self._people = getattr(getattr(params, "nouns", None), "people", "people")
        self._given: dict[str, str] = {}
        for key, words in getattr(params, "names", {}).items():
            flat = {f"{key}.{one}": words[one] for one in words} if isinstance(words, dict) else {key: words}
            self._given |= {fold(name): said for name, said in flat.items()}

    def column(self, name: str) -> str:
        """`debt_ratio`, `debt-ratio` and `debtRatio` all read "debt ratio"."""
        if fold(name) in self._given:
            return _set_off(self._given[fold(name)])
        if not re.fullmatch(r"[^\W_]+([-_][^\W_]+)*", name):
            return _set_off(name)
        words = re.split(r"[-_]|(?<=[a-z]{2})(?=[A-Z])", name)
        return " ".join(word.lower() if word.istitle() and words[1:] else word for word in words)

    def quoted(self, name: str) -> str:
        """A column that must read as a noun. Its raw name may be none, so that is set in quotes."""
        return self.column(name) if fold(name) in self._given else f"“{self.column(name).strip('“”')}”"

    def columns(self, names: Iterable[str], most: int = 6) -> str:
        return listed(map(self.column, names), most)

    def reworded(self, text: str, columns: Iterable[str | None]) -> str:
        """Stored text that holds these columns' names, such as a repair’s name, with their words."""
        known = "|".join(map(re.escape, sorted(filter(None, columns), key=len, reverse=True)))
        whole = rf"(?<![^\s“])({known})(?![^\s”,])"
        return re.sub(whole, lambda found: self.column(found[0]), text) if known else text

    def attribute(self, attribute: str) -> str:
        """A protected column or a pair of them: "sex and race (estimated)"."""
        return " and ".join(
            self.column(name) + (" (estimated)" if fold(name) in self._estimated else "")
            for name in self._halves(attribute)
        )

    def label(self, attribute: str, group: str) -> str:
        """For an axis, a legend or a table's stub: "women", "B", "women, 60+"."""
        parts = self._parts(attribute, group)
        labels = [self._named(*part).removesuffix(f" {self._people}") or part[1] for part in parts]
        return ", ".join(map(_set_off, labels)) if labels[1:] else labels[0]

    def labelled(self, table: pd.DataFrame, *, in_sentences: bool = False) -> pd.DataFrame:
        """The table with a `label`, or its `who`, in place of each group and reference."""
        if table.empty or "attribute" not in table:
            return table
        label = cache(self.who if in_sentences else self.label)
        pairs = {
            side: table[["attribute", side]].to_numpy() for side in ("group", "reference") if side in table
        }
        return table.assign(
            **{
                side: [label(*pair) if isinstance(pair[1], str) else pair[1] for pair in rows]
                for side, rows in pairs.items()
            }
        )

    def who(self, attribute: str, group: str) -> str:
        """For a sentence, after "for" or "against": "women", "the “B” group", "the “women, 60+” group"."""
        return self.within(self._parts(attribute, group))

    def pair(self, row: Any) -> tuple[str, str]:
        """The `group` and the `reference` of any row or finding that has both."""
        return self.who(row.attribute, as_text(row.group)), self.who(row.attribute, as_text(row.reference))

    def within(self, parts: Sequence[tuple[str, str]]) -> str:
        """Those who are in every one of these groups, each given with its attribute."""
        if len(parts) == 1 and (named := self._named(*parts[0])):
            return _set_off(named)
        if parts[0][1].startswith("pool of "):
            return f"the {parts[0][1]}"
        labels = (
            f"{self.column(attribute)}: {label}"
            if fold(label := self.label(attribute, group)) in _ANSWERS
            else label
            for attribute, group in parts
        )
        return f"the “{', '.join(labels)}” group"

    def is_plain(self, attribute: str, group: str) -> bool:
        """Whether a reader needs no attribute beside the group: it has a name, and is recorded."""
        named = all(self._named(*part) for part in self._parts(attribute, group))
        return (named or not group) and self._estimated.isdisjoint(map(fold, self._halves(attribute)))

    def _named(self, attribute: str, group: str) -> str:
        """Words that two groups share would make them look like one, so each keeps its value beside them."""
        key = next((key for key in map(fold, (f"{attribute}.{group}", group)) if key in self._given), "")
        if not key:
            return fold(group) if fold(group) in ("women", "men") else ""
        said, scope = self._given[key], key.removesuffix(fold(group))
        shared = sum(words == said and other.startswith(scope) for other, words in self._given.items()) > 1
        return f"{said} ({group})" if shared else said

    def _halves(self, attribute: str) -> tuple[str, ...]:
        pairs = (pair for pair in permutations(self._attributes, 2) if "+".join(pair) == attribute)
        return (attribute,) if attribute in self._attributes else next(pairs, (attribute,))

    def _parts(self, attribute: str, group: str) -> list[tuple[str, str]]:
        """An intersection's two groups, unless a `+` in them leaves that in doubt."""
        halves, values = self._halves(attribute), re.split(r"(?<=.)\+(?=[^+])", group)
        return (
            list(zip(halves, values, strict=True))
            if len(halves) == len(values) == 2
            else [(attribute, group)]
        )


def _set_off(name: str) -> str:
    """A name with a comma in it would read as two in a list."""
    return f"“{name}”" if ", " in name else name


def leading_part(audit: Audit, params: AnyParams) -> tuple[Audit, AnyParams]:
    return part_of(audit, params, None, leading_level(audit))


def part_of(
    audit: Audit, params: AnyParams, segment: str | None, level: str | None
) -> tuple[Audit, AnyParams]:
    return audit.within(segment, level), params_within(params, segment, level, graded=len(audit.classes) > 0)


def params_within(params: AnyParams, segment: str | None, level: str | None, *, graded: bool) -> AnyParams:
    """`graded` says that the label holds tiers or classes too."""
    nouns = {}
    if level and params.tiers:
        which = f"“{level}”" + ("" if level == params.tiers[-1] else " or better")
        nouns = {"positive": f"rated {which}", "negative": f"rated worse than “{level}”"}
        truths = (f"were truly {which}", f"were truly worse than “{level}”")
    elif level:
        nouns = {"positive": f"classed as “{level}”", "negative": f"not classed as “{level}”"}
        truths = (f"were truly “{level}”", f"were not truly “{level}”")
    elif any(f"+{segment}".endswith(f"+{stage}") for stage in params.stages) and params.measured.favourable:
        nouns = {"positive": "put through", "negative": "stopped"}
    if level and graded:
        nouns |= zip(("label_positive", "label_negative"), truths, strict=True)
    if not (nouns and isinstance(params, Params)):
        return params
    return params.model_copy(update={"nouns": params.nouns.model_copy(update=nouns)})


def segment_words(segment: str, of: str, params: CheckParams) -> str:
    """Completes "the gap …": "in Engineering", "at the interview stage", "where site is 4"."""
    names = Names(params)
    if of in params.crossings:
        by, stage = params.crossings[of]
        return (
            f"{segment_words(stage, stage, params)} "
            f"{segment_words(segment.removesuffix(f'+{stage}'), by, params)}"
        )
    if of in params.stages:
        return f"at the {names.column(of).removesuffix(' stage')} stage"
    if of == params.time:
        return f"{'on' if params.period == 'day' else 'in'} {segment}"
    value = names.label(of, segment.removeprefix(f"{of}: "))
    plain = len(params.by) == 1 and len(value) > 3 and value[0].isalpha() and value != UNSPECIFIED
    return f"in {value}" if plain else f"where {names.column(of)} is {value}"


_DETECTED = {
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

    @property
    def detected(self) -> str:
        """Completes "the identifiers were …"."""
        return _DETECTED[self.params.match]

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
            detected=self.detected,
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
