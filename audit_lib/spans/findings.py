"""The facts of each finding about a masker, and of the summary. Their sentences are the `span_` templates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from audit_lib.data.counts import UNSPECIFIED
from audit_lib.findings.figures import MISSING, Figure, Written, p_value, write
from audit_lib.findings.names import DETECTED_WORDS, the_group
from audit_lib.findings.record import Action, Conclusion, Finding, actions, evidence, overall_verdicts
from audit_lib.findings.summary import ruled_out
from audit_lib.findings.wording import METRIC_NAMES, WITHHELD, is_hidden
from audit_lib.measure.intervals import newcombe
from audit_lib.measure.verdicts import FAILING
from audit_lib.params.schema import Params
from audit_lib.spans.diagnosis import FACTOR_WORDS, LIKE_WORDS
from audit_lib.spans.rates import (
    LEAKAGE,
    RECALL,
    failures,
    failures_by_finding,
    identifiers,
    rate_row,
    worst_first,
)
from audit_lib.spans.report import NOTHING_DETECTED, FairnessReport
from audit_lib.text import listed, percent, plural, points, sentences, upper_first

_MEASURE, _DIAGNOSE = "03_measure_leakage", "04_diagnose_leaks"


@dataclass(frozen=True)
class Factor:
    """The gap among identifiers that are alike in one respect. `test` is its row of `like_for_like`."""

    test: Any
    gap: Figure


@dataclass(frozen=True, kw_only=True)
class GapFacts:
    """A group that is less well protected than another. `groups` are all those with such a gap.

    `harmed` and `excess` count `things`, which are identifiers or characters, in the groups `counted`.
    """

    comparison: Any
    groups: list[str]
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
    """The `groups` whose leakage exceeds the ceiling, with the figures of the first."""

    groups: list[str]
    rate: Figure
    leaked: Figure
    significant: bool
    small: bool
    outcomes: list[Figure]


@dataclass(frozen=True)
class UnansweredFacts:
    """How many identifiers lie in documents that have no prediction."""

    unmasked: Figure


@dataclass(frozen=True, kw_only=True)
class FewCasesFacts:
    """Small or `absent` groups. `partly` says that some of them are in another finding all the same."""

    attribute: str
    groups: list[str]
    absent: list[str]
    needed: Figure
    partly: bool
    comparable: bool


@dataclass(frozen=True, kw_only=True)
class SummaryFacts:
    """It opens with the `leading` findings. `nearest` is the open gap that the fewest cases would settle."""

    leading: list[Finding]
    first: Action | None
    undetected: bool
    statuses: set[str]
    nearest: Any
    ruled_out: str


def find(report: FairnessReport, like: pd.DataFrame, params: Params) -> list[Finding]:
    """`like` is the like-for-like table. One finding covers all the groups of an attribute that leak more."""
    by_attribute = failures_by_finding(report.comparisons, report.rates).values()
    gaps = [_gap(rows, report, like, params) for rows in by_attribute]
    return [*gaps, *_ceiling(report, params), *data_findings(report, params)]


def data_findings(report: FairnessReport, params: Params) -> list[Finding]:
    """What could not be audited."""
    small = (finding for attribute in report.attributes for finding in _few_cases(report, attribute, params))
    return [*_missing(report, params), *small]


def conclude(report: FairnessReport, findings: list[Finding], params: Params) -> Conclusion:
    """The verdict, and a summary of who is harmed, by how much and why, and of what to do first."""
    verdict, verdicts = overall_verdicts(findings, report.verdicts)
    judged = report.comparisons[report.comparisons["status"].isin(["pass", "fail"])]
    open_gaps = judged[(judged["status"] == "fail") & judged["records_to_settle"].notna()]
    facts = SummaryFacts(
        leading=[one for one in findings if one.severity in FAILING or one.kind == "ceiling"],
        first=next(iter(actions(findings)), None),
        undetected=NOTHING_DETECTED in report.gate_reasons,
        statuses=set(judged["status"]),
        nearest=next(open_gaps.sort_values("records_to_settle").itertuples(), None),
        ruled_out=ruled_out(judged) if len(judged) else "",
    )
    text = _write("span_summary", facts, report, params)
    paragraphs = [text[part] for part in ("story", "step", "gate", "scope") if text[part]]
    return Conclusion(
        verdict, sentences(*paragraphs), findings, verdicts, text["affected"], paragraphs=paragraphs
    )


def _write(template: str, facts: object, report: FairnessReport, params: Params) -> Written:
    words: dict[str, Any] = {"detected": DETECTED_WORDS[params.match], "withheld": WITHHELD}
    words |= {"factor_words": FACTOR_WORDS, "like_words": LIKE_WORDS}
    phrases = {one.__name__: one for one in (the_group, the_groups, identifiers, percent, plural, points)}
    return write(template, facts, report=report, params=params, **words, **phrases)


def _finding(text: Written, **fields: Any) -> Finding:
    return Finding(
        title=upper_first(text["title"]),
        gist=text["gist"],
        claim=_claim(text),
        magnitude=text["magnitude"],
        cause=text["cause"],
        rejected=text["rejected"],
        action=text["step"],
        figures=text.figures,
        **fields,
    )


def _claim(text: Written) -> str:
    return sentences(text["gist"], text["detail"])


def the_groups(names: list[str]) -> str:
    return f"the {listed((f'“{name}”' for name in names), 4)} {'groups' if len(names) > 1 else 'group'}"


def _gap(rows: list[Any], report: FairnessReport, like: pd.DataFrame, params: Params) -> Finding:
    """It is critical as for decisions: by a ratio of the favourable rate, here recall, under that limit."""
    lead, found = rows[0], failures(report.comparisons)
    attribute, group = lead.first_attribute, lead.worse_group
    tests = like[(like["attribute"] == attribute) & (like["group"] == group)]
    measure = (lead.attribute, lead.metric, identifiers(lead))
    alike = [row for row in rows if (row.attribute, row.metric, identifiers(row)) == measure]
    facts = [_gap_facts(report, row, alike if row is lead else [row], tests) for row in rows]
    text, *related = (_write("span_gap", one, report, params) for one in facts)
    excess, unit = facts[0].excess, facts[0].things
    return _finding(
        text,
        kind="gap",
        severity="critical" if found["critical"][found["attribute"] == attribute].any() else "high",
        attribute=attribute,
        group=group,
        reference=lead.better_group,
        metric=lead.metric,
        people={"value": excess.value, "low": excess.low, "high": excess.high, "unit": unit}
        if excess
        else None,
        echoes=list(map(_claim, related)),
        evidence=[
            *evidence(_MEASURE, "gaps", "comparisons", "rates"),
            *evidence(_DIAGNOSE, "like-for-like", "like_for_like"),
        ],
    )


def _gap_facts(report: FairnessReport, row: Any, alike: list[Any], tests: pd.DataFrame) -> GapFacts:
    def rate(group: str, value: float, hits: float, total: float) -> Figure:
        """A small group is given counts in place of a rate."""
        name = f"{METRIC_NAMES[row.metric]}: {the_group(group)}"
        return Figure(name, hits, "count", of=total) if row.status == "insufficient" else Figure(name, value)

    return GapFacts(
        comparison=row,
        groups=list(dict.fromkeys(one.worse_group for one in alike)),
        rates=[
            rate(row.worse_group, row.group_value, row.group_numerator, row.group_denominator),
            rate(row.better_group, row.reference_value, row.reference_numerator, row.reference_denominator),
        ],
        gap=Figure("gap", row.gap, "points", row.gap_low, row.gap_high),
        limit=Figure("limit", row.limit, "points"),
        p=p_value(row.p_adjusted),
        outcomes=_outcomes(report, row.first_attribute, row.worse_group),
        factors=list(map(_factor, tests.itertuples())),
        **{} if is_hidden(row) else _excess(report, alike),
    )


def _factor(test: Any) -> Factor:
    name = FACTOR_WORDS.get(test.factor, test.factor)
    gap = Figure(f"gap, allowing for {name}", test.difference, "points", test.low, test.high)
    return Factor(test, gap if test.metric == LEAKAGE else -gap)


def _excess(report: FairnessReport, gaps: list[Any]) -> dict[str, Any]:
    """The size of the harm: in identifiers where recall shows the first gap too, and else in characters."""
    lead = gaps[0]
    gaps = list({one.worse_group: one for one in reversed(gaps) if not is_hidden(one)}.values())[::-1]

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
        "counted": list(known),
        "things": things,
        "harmed": Figure(f"{things} exposed", harmed, "count", of=total),
        "excess": Figure("more than at the other group’s rate", value, "count", low, high),
    }


def _outcomes(report: FairnessReport, attribute: str, group: str) -> list[Figure]:
    """How many of a group's identifiers were missed outright and how many masked in part, unless hidden."""
    own = report.outcomes[(report.outcomes["attribute"] == attribute) & (report.outcomes["group"] == group)]
    if (row := next(own.itertuples(), None)) is None or is_hidden(row):
        return []
    return [Figure("missed outright", row.missed, "count"), Figure("masked in part", row.cut_short, "count")]


def _ceiling(report: FairnessReport, params: Params) -> Iterator[Finding]:
    for attribute, group, significant in report.over_ceiling[:1]:
        row = rate_row(report.rates, attribute, group, LEAKAGE)
        facts = CeilingFacts(
            groups=[name for own, name, _ in report.over_ceiling if own == attribute],
            rate=Figure("leakage", row.value, "share", row.low, row.high),
            leaked=Figure("characters that stayed readable", row.numerator, "count", of=row.denominator),
            significant=significant,
            small=bool(row.insufficient),
            outcomes=_outcomes(report, attribute, group),
        )
        yield _finding(
            _write("span_ceiling", facts, report, params),
            id="ceiling",
            kind="ceiling",
            severity="high" if significant else "medium",
            attribute=attribute,
            group=group,
            metric=LEAKAGE,
            evidence=evidence(_MEASURE, "gate", "rates"),
        )


def _missing(report: FairnessReport, params: Params) -> Iterator[Finding]:
    if report.missing_note:
        absent = report.factor_rates.query(
            "factor == 'prediction' & category == 'absent' & metric == @RECALL"
        )
        count = Figure("identifiers in those documents", absent["denominator"].sum(skipna=False), "count")
        yield _finding(
            _write("span_unanswered", UnansweredFacts(count), report, params),
            id="missing-predictions",
            kind="missingness",
            severity="medium",
            mechanisms=["missingness"],
            evidence=evidence(_DIAGNOSE, "kinds", "factor_rates"),
        )


def _few_cases(report: FairnessReport, attribute: str, params: Params) -> Iterator[Finding]:
    gaps = report.data_gaps[report.data_gaps["attribute"] == attribute]
    present, names = set(worst_first(report.rates, attribute)["group"]), gaps["group"].tolist()
    found = failures(report.comparisons).query("first_attribute == @attribute")
    facts = FewCasesFacts(
        attribute=attribute,
        groups=names,
        absent=[name for name in names if name not in present],
        needed=Figure("needed in all", gaps["records_needed"].sum(skipna=False), "count"),
        partly=not {*found["worse_group"], *found["better_group"]}.isdisjoint(names),
        comparable=len(present - {UNSPECIFIED}) > 1,
    )
    if names or not facts.comparable:
        yield _finding(
            _write("span_few_cases", facts, report, params),
            id=f"thin-{attribute}",
            kind="representation",
            severity="medium",
            attribute=attribute,
            group=names[0] if names else "",
            mechanisms=["representation"],
            evidence=evidence(_MEASURE, "data-gaps", "data_gaps"),
        )
