"""The facts of each finding about a masker, and of its summary. The sentences are the `span_` templates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from audit_lib.data.counts import UNSPECIFIED
from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.context import Writer
from audit_lib.findings.figures import MISSING, Figure, p_value
from audit_lib.findings.gate import Gate
from audit_lib.findings.record import Finding, evidence
from audit_lib.findings.summary import Outline, ruled_out
from audit_lib.findings.templating import parts
from audit_lib.findings.wording import METRIC_NAMES, is_hidden
from audit_lib.measure.intervals import newcombe
from audit_lib.params.schema import Params
from audit_lib.spans.rates import LEAKAGE, RECALL, failures, failures_by_finding, rate_row, worst_first
from audit_lib.spans.report import FairnessReport

_MEASURE, _DIAGNOSE = "03_measure_leakage", "04_diagnose_leaks"


class Subject(NamedTuple):
    """Whom a finding is about, and whether their figures are hidden."""

    attribute: str = ""
    group: str = ""
    reference: str = ""
    hidden: bool = False


@dataclass(frozen=True)
class Factor:
    """The gap among identifiers that are alike in one respect, and its `result` in `like_for_like`."""

    name: str
    result: str
    gap: Figure


@dataclass(frozen=True, kw_only=True)
class GapFacts:
    """A group that is less well protected than another, in one `label` or in all. So are the `others`.

    `harmed` and `excess` count `things`, which are identifiers or characters, in the groups `counted`.
    """

    metric: str
    label: str
    others: list[str]
    rates: list[Figure]
    gap: Figure
    limit: Figure
    p: Figure
    outcomes: list[Figure]
    factors: list[Factor]
    counted: list[str] = field(default_factory=list)
    things: str = ""
    harmed: Figure = MISSING
    excess: Figure = MISSING


@dataclass(frozen=True, kw_only=True)
class CeilingFacts:
    """A group whose leakage exceeds the ceiling, as that of the `others` does."""

    others: list[str]
    rate: Figure
    leaked: Figure
    significant: bool
    small: bool
    outcomes: list[Figure]


@dataclass(frozen=True)
class UnansweredFacts:
    """How many identifiers lie in documents that have no prediction."""

    note: str
    unmasked: Figure


@dataclass(frozen=True, kw_only=True)
class FewCasesFacts:
    """Small or `absent` groups. `partly` says that some of them are in another finding all the same."""

    unit: str
    groups: list[str]
    absent: list[str]
    needed: Figure
    partly: bool
    comparable: bool


def find(report: FairnessReport, like: pd.DataFrame, params: Params) -> list[Finding]:
    """`like` is the like-for-like table. One finding covers all the groups of an attribute that leak more."""
    writer, failing = Writer(params), failures_by_finding(report.comparisons, report.rates)
    return [
        *(_gap(writer, report, rows, like) for rows in failing.values()),
        *_ceiling(writer, report),
        *_unanswered(writer, report),
        *(one for attribute in report.attributes for one in _few_cases(writer, report, attribute)),
    ]


def span_outline(findings: list[Finding], report: FairnessReport, gate: Gate, params: Params) -> Outline:
    """The gap's cause or else what is ruled out, the gate's outcome, and the leakage over all groups."""
    judged = report.comparisons[report.comparisons["status"].isin(["pass", "fail"])]
    open_gaps = judged[(judged["status"] == "fail") & judged["records_to_settle"].notna()]
    text = parts(
        "span_summary",
        params=params,
        report=report,
        gate=gate,
        findings=findings,
        statuses=set(judged["status"]),
        nearest=next(open_gaps.sort_values("records_to_settle").itertuples(), None),
        ruled_out=ruled_out(judged) if len(judged) else "",
    )
    return Outline(
        verdict=report.verdict,
        verdicts=report.verdicts,
        affected=text["leaked"],
        opening=[report.untested],
        notes=[text["gaps"]],
        closing=[text["scope"]],
    )


def _gap(writer: Writer, report: FairnessReport, rows: list[Any], like: pd.DataFrame) -> Finding:
    """It is critical as for decisions: by a ratio of the favourable rate, here recall, under that limit."""
    lead, found = rows[0], failures(report.comparisons)
    tests = rows_of(like, attribute=lead.first_attribute, group=lead.worse_group)
    alike = [row for row in rows if _measure(row) == _measure(lead)]
    facts = _gap_facts(writer, report, alike, tests)
    related = [
        writer.write("span_gap", _subject(row), _gap_facts(writer, report, [row], [])) for row in rows[1:]
    ]
    people = {name: getattr(facts.excess, name) for name in ("value", "low", "high")}
    return writer.finding(
        _subject(lead),
        facts,
        kind="gap",
        template="span_gap",
        severity="critical"
        if found["critical"][found["attribute"] == lead.first_attribute].any()
        else "high",
        metric=lead.metric,
        people=people | {"unit": facts.things} if facts.excess else None,
        echoes=[text["related"] for text in related],
        evidence=[
            *evidence(_MEASURE, "gaps", "comparisons", "rates"),
            *evidence(_DIAGNOSE, "like-for-like", "like_for_like"),
        ],
        row=[lead.group],
    )


def _subject(row: Any) -> Subject:
    return Subject(row.first_attribute, row.worse_group, row.better_group, is_hidden(row))


def _measure(row: Any) -> tuple[str, str, str]:
    return row.attribute, row.metric, row.label if isinstance(row.label, str) else ""


def _gap_facts(writer: Writer, report: FairnessReport, alike: list[Any], tests: list[Any]) -> GapFacts:
    """`alike` are the failures on one measure, of which the first is the one reported."""
    row = alike[0]

    def rate(group: str, value: float, hits: float, total: float) -> Figure:
        """A small group is given counts in place of a rate."""
        name = f"{METRIC_NAMES[row.metric]}: {writer.words.who(row.first_attribute, group)}"
        return Figure(name, hits, "count", of=total) if row.status == "insufficient" else Figure(name, value)

    return GapFacts(
        metric=row.metric,
        label=_measure(row)[2],
        others=[writer.words.who(row.first_attribute, one.worse_group) for one in alike[1:]],
        rates=[
            rate(row.worse_group, row.group_value, row.group_numerator, row.group_denominator),
            rate(row.better_group, row.reference_value, row.reference_numerator, row.reference_denominator),
        ],
        gap=Figure("gap", row.gap, "points", row.gap_low, row.gap_high),
        limit=Figure("limit", row.limit, "points"),
        p=p_value(row.p_adjusted),
        outcomes=_outcomes(report, row.first_attribute, row.worse_group),
        factors=list(map(_factor, tests)),
        **{} if is_hidden(row) else _excess(writer, report, alike),
    )


def _factor(test: Any) -> Factor:
    gap = Figure(f"gap, allowing for {test.factor}", test.difference, "points", test.low, test.high)
    return Factor(test.factor, test.result, gap if test.metric == LEAKAGE else -gap)


def _excess(writer: Writer, report: FairnessReport, gaps: list[Any]) -> dict[str, Any]:
    """The size of the harm: in identifiers where recall shows the first gap too, and else in characters."""
    lead, gaps = gaps[0], [one for one in gaps if not is_hidden(one)]

    def counts(gap: Any, metric: str) -> list[float]:
        worse, better = (
            rate_row(report.rates, gap.attribute, name, metric) for name in (gap.group, lead.reference)
        )
        own, base = (1 - row.value if metric == RECALL else row.value for row in (worse, better))
        ends = newcombe(own * worse.effective, worse.effective, base * better.effective, better.effective)
        return [float(share * worse.denominator) for share in (own - base, *ends, own, 1)]

    metric = RECALL if lead.metric == RECALL or counts(lead, RECALL)[1] > 0 else LEAKAGE
    known = {one.worse_group: found for one in gaps if not math.isnan(sum(found := counts(one, metric)))}
    value, low, high, harmed, total = map(sum, zip(*(known.values() or [[math.nan] * 5]), strict=True))
    things = "identifiers" if metric == RECALL else "characters"
    return {
        "counted": [writer.words.who(lead.first_attribute, name) for name in known],
        "things": things,
        "harmed": Figure(f"{things} exposed", harmed, "count", of=total),
        "excess": Figure("more than at the other group’s rate", value, "count", low, high),
    }


def _outcomes(report: FairnessReport, attribute: str, group: str) -> list[Figure]:
    """How many of a group's identifiers were missed outright and how many masked in part, unless hidden."""
    row = next(iter(rows_of(report.outcomes, attribute=attribute, group=group)), None)
    if row is None or is_hidden(row):
        return []
    return [Figure("missed outright", row.missed, "count"), Figure("masked in part", row.cut_short, "count")]


def _ceiling(writer: Writer, report: FairnessReport) -> Iterator[Finding]:
    for attribute, group, significant in report.over_ceiling[:1]:
        row = rate_row(report.rates, attribute, group, LEAKAGE)
        facts = CeilingFacts(
            others=[
                writer.words.who(own, name) for own, name, _ in report.over_ceiling[1:] if own == attribute
            ],
            rate=Figure("leakage", row.value, "share", row.low, row.high),
            leaked=Figure("characters that stayed readable", row.numerator, "count", of=row.denominator),
            significant=significant,
            small=bool(row.insufficient),
            outcomes=_outcomes(report, attribute, group),
        )
        yield writer.finding(
            row,
            facts,
            id="ceiling",
            kind="ceiling",
            template="span_ceiling",
            severity="high" if significant else "medium",
            metric=LEAKAGE,
            evidence=evidence(_MEASURE, "gate", "rates"),
        )


def _unanswered(writer: Writer, report: FairnessReport) -> Iterator[Finding]:
    if report.missing_note:
        absent = rows_of(report.factor_rates, factor="prediction", category="absent", metric=RECALL)
        count = Figure("identifiers in those documents", sum(row.denominator for row in absent), "count")
        yield writer.finding(
            Subject(),
            UnansweredFacts(report.missing_note, count),
            id="missing-predictions",
            kind="missingness",
            template="span_unanswered",
            severity="medium",
            mechanisms=["missingness"],
            evidence=evidence(_DIAGNOSE, "kinds", "factor_rates"),
        )


def _few_cases(writer: Writer, report: FairnessReport, attribute: str) -> Iterator[Finding]:
    gaps = report.data_gaps[report.data_gaps["attribute"] == attribute]
    present, names = set(worst_first(report.rates, attribute)["group"]), gaps["group"].tolist()
    found = failures(report.comparisons).query("first_attribute == @attribute")
    facts = FewCasesFacts(
        unit=report.unit,
        groups=[writer.words.who(attribute, name) for name in names],
        absent=[name for name in names if name not in present],
        needed=Figure("needed in all", gaps["records_needed"].sum(skipna=False), "count"),
        partly=not {*found["worse_group"], *found["better_group"]}.isdisjoint(names),
        comparable=len(present - {UNSPECIFIED}) > 1,
    )
    if names or not facts.comparable:
        yield writer.finding(
            Subject(attribute, names[0] if names else ""),
            facts,
            id=f"thin-{attribute}",
            kind="representation",
            template="span_few_cases",
            severity="medium",
            mechanisms=["representation"],
            evidence=evidence(_MEASURE, "data-gaps", "data_gaps"),
            row=names[:1],
        )
