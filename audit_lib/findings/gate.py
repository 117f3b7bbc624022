"""What makes a pipeline stop: one gate, and the policies that it can apply."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple, Protocol

import pandas as pd

from audit_lib.errors import did_you_mean
from audit_lib.findings.reasons import failing_pairs
from audit_lib.findings.record import Finding
from audit_lib.findings.wording import STANDINGS, worded
from audit_lib.measure.comparisons import RATIOS, of_kind
from audit_lib.measure.rules import OVER_THE_LIMIT
from audit_lib.measure.verdicts import BEHIND, CANNOT_SAY, FAILING, UNJUDGED
from audit_lib.metrics import METRICS
from audit_lib.params.decisions import CheckParams
from audit_lib.params.schema import Params
from audit_lib.params.sections import Waiver
from audit_lib.text import full_stop, listed

# The kinds of finding that speak for their attribute's comparisons.
GAP_KINDS = ("gap", "adjusted", "latest", "top", "left_out")


class Judged(Protocol):
    """An audit of decisions, or of spans."""

    @property
    def all_rates(self) -> pd.DataFrame: ...
    @property
    def comparisons(self) -> pd.DataFrame: ...
    @property
    def verdicts(self) -> dict[str, str]: ...


@dataclass(frozen=True)
class Gate:
    """Plain-text lines: `reasons` for failing, findings that are `waived`, and `notes` on other waivers."""

    passed: bool
    reasons: list[str]
    waived: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Policy(NamedTuple):
    """Which comparisons fail, and what else the policy objects to in the attributes where none does."""

    fails: Callable[[pd.DataFrame], pd.Series]
    objects: Callable[[Judged, list[str], CheckParams], Iterator[str]] = lambda *_: iter(())


def _standing(*names: str) -> Callable[[pd.DataFrame], pd.Series]:
    return lambda rows: rows["standing"].isin(names)


_PAST_A_LIMIT = _standing("breach", "favoured", "small_group", "unconfirmed")


def _past_the_screen(rows: pd.DataFrame) -> pd.Series:
    """Any gap over its limit by one attribute and a critical one by a pair, significant or not."""
    failing = (rows["status"] == "critical") | (rows["single"] & rows["status"].isin(OVER_THE_LIMIT))
    small_group = rows["standing"].isin(BEHIND) & (rows["status"] == "insufficient")
    return (failing | (small_group & (rows["single"] | rows["past_critical"]))) & ~rows["standing"].isin(
        UNJUDGED
    )


def _still_open(rows: pd.DataFrame) -> pd.Series:
    """A pair of attributes, or a segment, need not pass."""
    needed = rows["single"] & rows["segment_of"].isna()
    return _PAST_A_LIMIT(rows) | (needed & (rows["standing"] == "unsettled"))


def screened(comparisons: pd.DataFrame) -> set[str]:
    """The single attributes in which an impact ratio between two named groups could be judged."""
    rows = of_kind(comparisons[comparisons["status"] != "insufficient"], "impact")
    return set(
        rows["attribute"][rows["single"] & ~rows["unspecified"] & (rows["group"] != rows["reference"])]
    )


def _nothing_screened(result: Judged, attributes: list[str], params: CheckParams) -> Iterator[str]:
    if not screened(result.comparisons):
        yield "Nothing could be evaluated."


def _unsettled(result: Judged, attributes: list[str], params: CheckParams) -> Iterator[str]:
    singles = [
        name for name, parts in attribute_parts(result).items() if name in attributes and len(parts) == 1
    ]
    if unsure := sorted(name for name in singles if result.verdicts[name] == CANNOT_SAY):
        yield f"The data cannot settle {listed(unsure)}."


# The first three are the values of `gate_on`.
POLICIES = {
    "significant": Policy(_standing("breach")),
    "breach": Policy(_PAST_A_LIMIT),
    "unsettled": Policy(_still_open, _unsettled),
    "service": Policy(_past_the_screen, _nothing_screened),
}


def failing_comparisons(result: Judged, policy: str) -> pd.DataFrame:
    rows = getattr(result, "all_comparisons", result.comparisons)
    return rows[POLICIES[policy].fails(rows) & (rows["group"] != rows["reference"])]


def attribute_parts(result: Judged) -> dict[str, tuple[str, ...]]:
    """The one or two single attributes that each attribute is made of."""
    return {
        row.attribute: tuple(
            name for name in (row.first_attribute, row.second_attribute) if isinstance(name, str)
        )
        for row in result.all_rates.drop_duplicates("attribute").itertuples()
    }


def _moved(changes: pd.DataFrame) -> list[str]:
    return [
        f"{row.attribute}, {row.group} against {row.reference}: the gap in {METRICS[row.metric].title} moved "
        f"in {row.segment}, and has exceeded its limit since."
        for row in changes.itertuples()
        if row.breach
    ]


def latest_waivers(params: Params) -> dict[str, Waiver]:
    """By the id that it names, the waiver that lasts longest."""
    return {waiver.finding: waiver for waiver in sorted(params.waivers, key=lambda waiver: waiver.expires)}


def judge(
    result: Judged,
    params: CheckParams,
    policy: str,
    findings: Sequence[Finding] = (),
    today: date | None = None,
) -> Gate:
    """Fail on each unwaived critical or high finding, and on what the policy finds beyond those.

    An audit that tested nothing fails under every policy. So does each of a masker's `objections`, which
    a waiver names as it would the finding that the objection stands for. One with no id cannot be waived.

    A gap finding speaks for the comparisons of its attribute and of the pairs that include it. Waivers
    apply only where a day is given.
    """
    latest = latest_waivers(params) if today and isinstance(params, Params) else {}
    live = {name: waiver for name, waiver in latest.items() if today and waiver.expires >= today}
    failing = [finding for finding in findings if finding.severity in FAILING]
    objections = getattr(result, "objections", ())
    raised = [name for name, _ in objections if name]
    grounds = [([name] if name else [], reason) for name, reason in objections] + [
        (one.ids, f"{one.id} ({one.severity}): {full_stop(one.title)}")
        for one in failing
        if one.id not in raised or one.source == "analyst"
    ]
    reasons, waived = list(filter(None, [getattr(result, "untested", "")])), []
    for names, reason in grounds:
        if waiver := next(filter(None, map(live.get, names)), None):
            by = f" by {waiver.approver}" if waiver.approver else ""
            waived.append(f"{reason} Waived{by} until {waiver.expires}: {waiver.reason}")
        else:
            reasons.append(reason)

    covered = {name for one in failing if one.kind in GAP_KINDS for name in (one.attribute, *one.covers)}
    left = [name for name, parts in attribute_parts(result).items() if not covered & {name, *parts}]
    rows = [row for row in failing_comparisons(result, policy).itertuples() if row.attribute in left]
    for row in sorted(rows, key=lambda row: list(STANDINGS).index(row.standing)):
        words = worded(row, params)
        ahead = not (row.worse or row.kind in RATIOS or row.unspecified)
        who = f"{row.reference} against {row.group}" if ahead else words.who
        reasons.append(f"{row.attribute}, {who}: the {words.measure} is {words.reading}.")
    # In a run, these are findings.
    reasons[:0] = [] if findings else _moved(getattr(result, "changes", pd.DataFrame()))
    reasons += [] if findings else failing_pairs(getattr(result, "twins", pd.DataFrame()), params)
    failed = {row.attribute for row in rows}
    reasons += POLICIES[policy].objects(result, [name for name in left if name not in failed], params)

    ids = [*raised, *(name for finding in findings for name in finding.ids)]
    notes = [
        f"The waiver of {name} expired on {waiver.expires}."
        if name in ids
        else f"The waiver of {name} matches no finding." + (f" {did_you_mean(name, ids)}" if ids else "")
        for name, waiver in latest.items()
        if name not in live or name not in ids
    ]
    return Gate(not reasons, list(dict.fromkeys(reasons)), waived, notes)
