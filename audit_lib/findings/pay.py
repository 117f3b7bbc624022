"""What the decomposition and the costed raises add to a gap in an amount."""

import math
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.context import Context
from audit_lib.findings.figures import Figure
from audit_lib.findings.record import Finding
from audit_lib.findings.wording import is_hidden
from audit_lib.measure.harms import worse_first
from audit_lib.measure.sums import where_of
from audit_lib.measure.verdicts import FAILING
from audit_lib.text import sentences


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """The cheapest raises that bring a group's adjusted gap within its limit."""

    name: str
    people: Figure
    cost: Figure
    before: Figure
    after: Figure
    passes: bool
    cost_to_close: Figure


@dataclass(frozen=True)
class Part:
    """An intersection or a segment in which a group's adjusted gap is surely wider than in the whole."""

    who: str
    other: str
    where: str
    gap: Figure


@dataclass(frozen=True, kw_only=True)
class PayFacts:
    """`widening` are the controls whose parts significantly widen the gap, largest first."""

    widening: list[str]
    widest: Part | None
    remedy: Remedy | None


def with_pay(finding: Finding, context: Context) -> Finding:
    """A failing gap in a mean, with the controls that go with it and the cheapest raises for its group."""
    is_gap = finding.kind in ("gap", "adjusted") and finding.severity in FAILING
    if not (is_gap and finding.metric == "mean" and not finding.segment):
        return finding
    facts = PayFacts(
        widening=_widening(finding, context),
        widest=_widest(finding, context),
        remedy=_cheapest(finding, context),
    )
    text = context.write("pay", finding, facts)
    tables = {"decomposition": text["cause"], "remedies": text["advice"]}
    return replace(
        finding,
        gist=sentences(finding.gist, text["gist"]),
        claim=sentences(finding.gist, text["gist"]) + finding.claim.removeprefix(finding.gist),
        cause=text["cause"] if text["cause"] and finding.mechanisms == ["undetermined"] else finding.cause,
        advice=text["advice"] or finding.advice,
        action=sentences(finding.action, text["advice"]),
        figures=[*finding.figures, *text.figures],
        evidence=[*finding.evidence, *(f"metrics/{name}.csv" for name, used in tables.items() if used)],
    )


def _widening(finding: Finding, context: Context) -> list[str]:
    """None unless the group is also significantly worse off in the unexplained part."""
    parts = rows_of(context.diagnosis.decomposition, attribute=finding.attribute, scale="amount")
    pair, sign = {finding.group, finding.reference}, context.params.measured.sign
    against = [
        row
        for row in parts
        if {row.group, row.reference} == pair and not is_hidden(row) and row.low * row.high > 0
        if (sign * row.part < 0) == (row.group == finding.group)
    ]
    factors = [row.factor for row in sorted(against, key=lambda row: -abs(row.part))]
    return [name for name in factors if name != "unexplained"] if "unexplained" in factors else []


def _widest(finding: Finding, context: Context) -> Part | None:
    if (further := context.audit.further_comparisons).empty:
        return None
    rows = rows_of(worse_first(further), basis="controls", standing="breach", raw_scope="", kind="gap")
    who = finding.attribute, finding.group
    rows = [
        row for row in rows if who in context.parts.get((row.attribute, row.group), ()) and not is_hidden(row)
    ]
    whole = min((row.gap for row in rows if row.required), default=math.inf)
    if not (wider := [row for row in rows if not row.required and row.gap_low > whole]):
        return None
    row, currency = max(wider, key=lambda row: row.gap_low), context.params.nouns.unit or ""
    gap = Figure("widest adjusted gap", row.gap, "amount", row.gap_low, row.gap_high, currency=currency)
    return Part(*context.words.pair(row), context.place(row.segment) if where_of(row)[0] else "", gap)


def _cheapest(finding: Finding, context: Context) -> Remedy | None:
    remedies = rows_of(context.diagnosis.remedies, attribute=finding.attribute, group=finding.group)
    if not remedies:
        return None
    best = min(remedies, key=lambda row: math.inf if pd.isna(row.cost) else row.cost)
    money = partial(Figure, unit="amount", currency=context.params.nouns.unit or "")
    return Remedy(
        name=best.remedy,
        people=Figure("people who get a raise", best.people, "count"),
        cost=money("cost of the raises", best.cost),
        before=money("adjusted gap before the raises", -best.gap_before),
        after=money("adjusted gap after the raises", -best.gap_after),
        passes=best.standing == "settled",
        cost_to_close=money("cost to close the whole gap", best.cost_to_close),
    )
