"""What every writer of findings reads."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from audit_lib.explain.diagnosis import Diagnosis, rows_of
from audit_lib.findings.figures import LAST_STEPS, MISSING, Affected, Contrast, Figure, Unit, Written, write
from audit_lib.findings.names import Words, part_of, segment_words
from audit_lib.findings.record import Finding, evidence
from audit_lib.findings.wording import WITHHELD, is_hidden, measure, part_text, scale_of, scope_of, worded
from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.harms import leading_level, ranked_failures, worse_first
from audit_lib.measure.sums import parts_of, tuples, where_of
from audit_lib.measure.verdicts import FAILING
from audit_lib.params.schema import Params
from audit_lib.text import as_text, listed, sentences, upper_first

GAPS_NOTEBOOK, MECHANISMS_NOTEBOOK = "03_measure_gaps", "04_diagnose_mechanisms"


@dataclass(frozen=True)
class Writer:
    """Facts become a finding here, in any kind of audit. `where` names a segment: "in Engineering"."""

    params: Params
    where: str = field(default="", kw_only=True)

    @cached_property
    def words(self) -> Words:
        return Words(self.params)

    def write(self, template: str, row: Any, facts: object) -> Written:
        """The facts about the row's groups, in words."""
        group, reference = (as_text(getattr(row, name, "")) for name in ("group", "reference"))
        who, other = (self.words.who(row.attribute, name) if name else "" for name in (group, reference))
        names = {"who": who, "other": other, "attribute": self.words.attribute(row.attribute)}
        return write(template, facts, params=self.params, where=self.where, **names)

    def finding(self, row: Any, facts: object, /, *, template: str = "", **fields: Any) -> Finding:
        """A finding about the row's groups. Where the row's figures are hidden, its text has none.

        `template` is the finding's `kind` by default. One that fails the audit holds deployment.
        """
        text = self.write(template or fields["kind"], row, facts)
        keys = {name: as_text(getattr(row, name, "")) for name in ("attribute", "group", "reference")}
        where = self.where and f"{self.where},"
        title, summary = sentences(where, text["title"]), upper_first(sentences(where, text["gist"]))
        attribute = self.words.attribute(row.attribute)
        if f" {attribute} " not in f" {title} " and not self.words.is_plain(row.attribute, keys["group"]):
            title = f"by {attribute}: {title}"
        title = upper_first(title)
        steps = [text["step"], *[LAST_STEPS[self.params.deployed]] * (fields["severity"] in FAILING)]
        people = getattr(facts, "people", None)
        said = {
            "gist": summary,
            "claim": sentences(summary, text["detail"]),
            "magnitude": text["magnitude"],
            "rejected": text["rejected"],
            "people": people and people.record(),
            "figures": text.figures,
        }
        if is_hidden(row):
            claim = f"{title}. This was decided on the full figures. {WITHHELD}"
            said = {"gist": f"{title}.", "claim": claim, "magnitude": WITHHELD, "rejected": WITHHELD}
        fields = keys | said | {"row": list(filter(None, keys.values()))} | fields
        return Finding(title=title, cause=text["cause"], steps=steps, action=sentences(*steps), **fields)


@dataclass(frozen=True)
class Context(Writer):
    """The results that the findings on decisions are drawn from."""

    audit: Audit
    diagnosis: Diagnosis = field(default_factory=Diagnosis)

    def column_of(self, segment: str) -> str:
        segments = self.audit.segments
        return str(segments["segment_of"][segments["segment"] == segment].iat[0]) if segment else ""

    def place(self, segment: str) -> str:
        return segment_words(segment, self.column_of(segment), self.params)

    def within(self, segment: str | None, level: str | None) -> "Context":
        """One segment or level. The causes were tested on the whole, so a segment has none."""
        audit, params = part_of(self.audit, self.params, segment, level)
        if segment:
            return Context(params, audit, where=self.place(segment))
        return Context(params, audit, self.diagnosis)

    @cached_property
    def lead(self) -> "Context":
        """The whole, and of tiers or classes the one that speaks for it."""
        return self.within(None, leading_level(self.audit))

    @cached_property
    def failures(self) -> pd.DataFrame:
        return ranked_failures(self.audit, self.params)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """Every comparison of two groups, with the worse off as `group`."""
        return worse_first(self.audit.comparisons)

    @cached_property
    def parts(self) -> dict[tuple[str, str], list[tuple[str, str]]]:
        """By attribute and group, the groups of single attributes that it is made of."""
        return {(cell.attribute, cell.group): parts_of(cell) for cell in tuples(self.audit.confusion)}

    @cached_property
    def unsaid(self) -> set[str]:
        """The names that are no group."""
        rates = self.audit.all_rates
        return set(rates["group"][rates["unspecified"]])

    @property
    def like_for_like(self) -> list[tuple[pd.DataFrame, Sequence[str], list[str]]]:
        """Each table of gaps among people who are alike, with the columns held equal and its evidence."""
        by_controls = self.params.controls, evidence(MECHANISMS_NOTEBOOK, "controls", "adjusted")
        by_strata = self.audit.strata, evidence(GAPS_NOTEBOOK, "audit", "stratified")
        return [
            (self.audit.adjusted, *by_controls),
            (self.audit.stratified, *by_strata),
            (self.audit.stratified_others, *by_strata),
        ]

    def adjusted_scope(self, attribute: str) -> str:
        """The controls that could be held equal for this attribute: "at equal job and grade"."""
        rows = rows_of(self.audit.further_comparisons, basis="controls", attribute=attribute, raw_scope="")
        scope = rows[0].scope if rows else f"at equal {listed(self.params.controls)}"
        return self.words.reworded(scope, self.params.controls)

    @cached_property
    def labelled(self) -> Audit:
        """The audit with each group's words in place of its name, for sentences that the engine writes."""
        tables: tuple[str, ...] = ("all_rates", "comparisons", "data_gaps", "stratified", "stratified_others")
        tables += ("further_comparisons",)
        named: dict[str, Any] = {
            name: self.words.labelled(getattr(self.audit, name), in_sentences=True) for name in tables
        }
        return replace(self.audit, strata=tuple(map(self.words.column, self.audit.strata)), **named)

    def rate(self, attribute: str, group: str, metric: str, truth: str = "label") -> Any:
        """The rate, unless it is insufficient, undefined or hidden."""
        rates = self.audit.outcome_rates if truth == "outcome" else self.audit.rates
        rates = rates[rates["attribute"] == attribute] if len(rates) else rates
        return next(
            (
                row
                for row in rows_of(rates, group=group, metric=metric, insufficient=False)
                if pd.notna(row.value)
            ),
            None,
        )

    def gap(self, attribute: str, group: str, other: str, metric: str, truth: str = "label") -> Any:
        """Two groups compared, the worse off first, where the audit did so on sufficient data."""
        if any(self.rate(attribute, name, metric, truth) is None for name in (group, other)):
            return None
        rows = rows_of(self.gaps[self.gaps["attribute"] == attribute], metric=metric, truth=truth)
        return next((row for row in rows if {row.group, row.reference} == {group, other}), None)

    def share_of(self, attribute: str, group: str) -> float:
        """The group's share of the audited people."""
        confusion = self.audit.confusion
        rows = confusion[(confusion["attribute"] == attribute) & (confusion["group"] == group)].head(1)
        return float(rows["people"].sum(min_count=1)) / self.audit.rows

    def contrast(self, row: Any, what: str, own: float, other: float, unit: Unit = "share") -> Contrast:
        """One measure in the row's two groups."""
        who, rest = self.words.pair(row)
        return Contrast(
            what,
            Figure(f"{what}: {who}", own, unit, beside=(other,)),
            Figure(f"{what}: {rest}", other, unit, beside=(own,)),
        )

    def rates(self, row: Any, what: str, metric: str, truth: str = "label") -> Contrast | None:
        """A metric in the row's two groups, where both have enough records."""
        own, other = (self.rate(row.attribute, name, metric, truth) for name in (row.group, row.reference))
        if not (own and other):
            return None
        return self.contrast(
            row, what, own.value, other.value, "share" if scale_of(own) == "share" else "amount"
        )

    def affected(
        self, share: float, ends: Iterable[float], *, truth: str | None = None, amount: bool = False
    ) -> Affected:
        """A rate and its interval, `ends`, over a `share` of everyone audited.

        `truth` is the label or outcome that the rate rests on, which may be known only for some.
        """
        volume, unit = self.params.annual_volume, self.params.nouns.unit or ""
        each, least, most = (max(end, 0) for end in ends)
        value, low, high = (share * (volume or self.audit.rows) * end for end in (each, least, most))
        rates = self.audit.all_rates
        known = rates[(rates["truth"] == truth) & (rates["metric"] == "base_rate")]
        name = f"{'the gap added up' if amount else 'number affected'}{' a year' if volume else ''}"
        return Affected(
            Figure(name, value, "amount" if amount else "count", low, high),
            Figure("decisions a year", volume or math.nan, "count"),
            Figure("rows audited", self.audit.rows, "count"),
            "amount" if amount else "decisions" if self.params.cluster else "people",
            truth if truth and (known["denominator"] < known["people"]).any() else "",
            Figure("number affected", share * (volume or self.audit.rows) if amount else math.nan, "count"),
            Figure("gap for each person affected", each, "amount", least, most, currency=unit)
            if amount
            else MISSING,
        )

    def affected_in(self, row: Any, *ends: float, truth: str | None = None) -> Affected:
        """As `affected`, over the row's group. By default the rate is the row's gap."""
        share = self.share_of(row.attribute, row.group)
        return self.affected(share, ends or (row.gap, row.low, row.high), truth=truth)

    def related(self, row: Any) -> str:
        """A comparison on one line."""
        said, (who, other) = worded(row, self.params), self.words.pair(row)
        as_ratio = row.kind in RATIOS and math.isfinite(row.value) and row.status != "insufficient"
        figures = said.size if as_ratio else " against ".join(said.sides)
        segment, tier = where_of(row)
        place = (
            segment_words(segment, row.segment_of, self.params)
            if segment and pd.notna(row.segment_of)
            else ""
        )
        name = sentences(
            measure(row.kind, row.metric, row.truth) + part_text(tier, "", ""), place, scope_of(row)
        )
        return f"{upper_first(name)}, for {who} compared with {other}: {figures or 'hidden'}."

    def likewise(self, rows: Iterable[Any]) -> list[str]:
        return ["The same holds for {}, compared with {}.".format(*self.words.pair(row)) for row in rows]
