"""Findings in a segment, a level or a period, and those from adjusted gaps and rows left out."""

import math
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.context import GAPS_NOTEBOOK, Context
from audit_lib.findings.figures import Affected, Contrast, Figure, p_value
from audit_lib.findings.gaps import compared, gap_facts, gap_findings
from audit_lib.findings.reasons import cause_of_change, moved, worse_off_first
from audit_lib.findings.record import SEVERITIES, Finding, evidence, id_of
from audit_lib.findings.wording import METRIC_NAMES, is_hidden, part_text
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.further import LEFT_OUT
from audit_lib.measure.harms import failing_parts, leading_level, worse_first
from audit_lib.measure.rules import OVER_THE_LIMIT
from audit_lib.measure.sums import tuples, undivided, where_of
from audit_lib.measure.verdicts import FAILING
from audit_lib.text import sentences

# Past this many, further segments that exceed a limit are listed under the last finding.
_MOST_APART = 5


@dataclass(frozen=True)
class Place:
    """A group's rates in one segment, which `where` names, and its impact ratio there if that is critical."""

    where: str
    rates: Contrast
    critical: Figure


@dataclass(frozen=True)
class PlaceFacts:
    """The segments where a finding's gap also exceeds its limit. Those in `worst` have their figures."""

    worst: list[Place]
    rest: list[str]


@dataclass(frozen=True, kw_only=True)
class ChangeFacts:
    """A gap `before` and `after` the period `since`. `changed` is the code of its `cause`.

    It is `raw` where the adjusted gap decides in its place.
    """

    since: str
    name: str
    decided: bool
    before: Figure
    after: Figure
    change: Figure
    p: Figure
    exceeds: bool
    raw: bool
    cause: str
    changed: str | None
    people: Affected | None


@dataclass(frozen=True)
class StrataFacts:
    strata: str
    widest: str
    rates: Contrast | None


def with_parts(findings: list[Finding], context: Context) -> list[Finding]:
    """`findings` are those of `context.lead`. A part's gap joins a finding on the same group if there is
    one, and is otherwise a finding that names the part.
    """
    level = leading_level(context.audit) or ""
    findings = [_placed(one, context, "", level) if one.kind == "gap" else one for one in findings]
    findings += [*_changes(context), *_strata(context)]
    rows = worse_first(context.audit.comparisons[context.audit.comparisons["standing"] == "breach"])
    by_part: dict[tuple[str, str], list] = {}
    for row in tuples(rows.sort_values(["single", "p_value"], ascending=[False, True], kind="stable")):
        by_part.setdefault(where_of(row), []).append(row)
    joined: dict[int, list] = {}
    for segment, tier in ((one or "", two or "") for one, two in failing_parts(context.audit)):
        if (segment, tier) == ("", level):
            continue
        own = by_part[segment, tier]
        homeless = {(row.attribute, row.group) for row in own if _home(findings, row, context) is None}
        apart = [at for at, one in enumerate(findings) if one.kind == "gap" and one.segment]
        if homeless and (len(apart) < _MOST_APART or not segment):
            found = gap_findings(context.within(segment or None, tier or None))
            found = [one for one in found if (one.attribute, one.group) in homeless] or found
            findings += [_placed(one, context, segment, tier) for one in found]
            reported = {name for one in found for name in (one.attribute, *one.covers)}
            own = [
                row
                for row in own
                if row.single and row.attribute not in reported and (row.attribute, row.group) not in homeless
            ]
        for row in own:
            home = _home(findings, row, context)
            joined.setdefault(apart[-1] if home is None else home, []).append(row)
    return [_with_related(one, joined.get(at, []), context) for at, one in enumerate(findings)]


def _home(findings: list[Finding], row: Any, context: Context) -> int | None:
    """A finding on the same group, or on one of an intersection's groups: of the whole, or of this segment.

    Periods are reported together.
    """
    cell = rows_of(context.lead.audit.confusion, attribute=row.attribute, group=row.group)
    who = {(row.attribute, row.group)}
    for one in cell:
        who |= {(one.first_attribute, one.first_group), (one.second_attribute, one.second_group)}
    periods = context.params.time and row.segment_of == context.params.time
    for at, one in enumerate(findings):
        dated = periods and context.column_of(one.segment) == row.segment_of
        can_hold = one.kind == "gap" or (one.kind == "change" and one.severity == "high" and periods)
        if can_hold and (one.attribute, one.group) in who and (dated or one.segment in ("", row.segment)):
            return at
        # As with one decision, an attribute's groups share a finding, whichever tier or class shows them.
        if can_hold and one.level and where_of(row)[0] == one.segment and one.attribute in dict(who):
            return at
    return None


def _placed(finding: Finding, context: Context, segment: str, level: str) -> Finding:
    """A part's finding, with the fields that say which part."""
    name = finding.row[-1] + part_text(level, segment, context.column_of(segment))
    finding = replace(finding, segment=segment, level=level, row=[*finding.row[:-1], name])
    if not segment:
        return finding
    whole = context.within(None, level or None)
    overall = whole.gap(finding.attribute, finding.group, finding.reference, finding.metric, finding.truth)
    hidden = "Over everyone, that gap is within its limit." if overall and overall.status == "pass" else ""
    name = id_of("gap", f"{finding.attribute} {segment}")
    return replace(finding, id=name, former_ids=[], claim=sentences(finding.claim, hidden))


def _with_related(finding: Finding, rows: list[Any], context: Context) -> Finding:
    """`rows` are other parts' comparisons that exceed a limit, worst part first.

    Where a finding about everyone is worse in a few of the segments, those lead its text.
    """
    lines: dict[tuple, str] = {}
    segments: dict[str, Any] = {}
    for row in rows:
        lines.setdefault((row.attribute, row.group, where_of(row)), context.related(row))
        if isinstance(row.segment, str) and row.segment != finding.segment:
            segments.setdefault(row.segment, row)
    critical = any(row.status == "critical" or row.past_critical for row in rows)
    severity = SEVERITIES[0] if critical else finding.severity
    finding = replace(finding, severity=severity, echoes=[*finding.echoes, *lines.values()])
    if not segments or finding.kind == "change":
        return finding
    first = next(iter(segments.values()))
    alike = sum(one.segment_of == first.segment_of for one in segments.values())
    few = 2 * alike <= (context.audit.segments["segment_of"] == first.segment_of).sum()
    # A segment's raw figures do not lead where the adjusted gap decides.
    is_adjusted = context.params.controls and finding.metric == "mean"
    leads = few and not (finding.segment or is_adjusted) and first.segment_of != context.params.time
    pair = finding.attribute, finding.group, finding.reference
    worst = [
        row
        for row in list(segments.values())[: 2 * leads]
        if (row.attribute, row.group, row.reference) == pair and not is_hidden(row)
    ]
    facts = PlaceFacts(
        [_place(context, row, rows) for row in worst],
        [context.place(name) for name, row in segments.items() if row not in worst],
    )
    text = context.write("places", finding, facts)
    summary = sentences(text["before"], finding.gist, text["after"])
    unexplained = finding.mechanisms == ["undetermined"] and not (finding.features or finding.advice)
    steps = [text["step"], *finding.steps[1:]] if text["step"] and unexplained else finding.steps
    return replace(
        finding,
        steps=steps,
        action=finding.action.replace(finding.steps[0], steps[0]),
        magnitude=sentences(finding.magnitude, text["widest"]),
        title=finding.title + (f", most of all {context.place(first.segment)}" if leads else ""),
        gist=summary,
        claim=summary + finding.claim.removeprefix(finding.gist),
        figures=[*text.figures, *finding.figures],
    )


def _place(context: Context, row: Any, rows: list[Any]) -> Place:
    where, own = context.place(row.segment), (row.attribute, row.group, where_of(row))
    ratios = (
        one.value
        for one in rows
        if one.status == "critical" and (one.attribute, one.group, where_of(one)) == own
    )
    rates = compared(context.within(row.segment, where_of(row)[1] or None), row)
    return Place(where, rates, Figure(f"impact ratio {where}", next(ratios, math.nan), "ratio"))


def _changes(context: Context) -> list[Finding]:
    """One for each attribute whose gap has moved. A move that narrows a gap asks for nothing."""
    rows = [row for row in tuples(context.audit.changes) if row.significant and (row.widened or row.breach)]
    return [
        _change(context, [row for row in rows if row.attribute == name])
        for name in dict.fromkeys(row.attribute for row in rows)
    ]


def _change(context: Context, rows: list[Any]) -> Finding:
    row, part = worse_off_first(rows[0]), context.within(None, where_of(rows[0])[1] or None)
    words, shared = part.words, row.metric == "selection_rate"
    before, after, change = moved(row)
    further, metric = context.audit.further_comparisons, row.metric.replace("median", "mean")
    facts = ChangeFacts(
        since=row.segment,
        decided=row.metric in ("selection_rate", "tpr", "fnr", "fpr", "tnr"),
        name=f"share {words.decided(True)}" if shared else METRIC_NAMES[row.metric],
        before=before,
        after=after,
        change=change,
        p=p_value(row.p_adjusted),
        exceeds=bool(row.breach),
        raw=bool(rows_of(further, attribute=row.attribute, metric=metric, decides=True)),
        cause=cause_of_change(row),
        changed=row.cause,
        people=_moved_people(context, part, row),
    )
    return part.finding(
        row,
        facts,
        kind="change",
        severity="high" if row.breach else "medium",
        metric=row.metric,
        truth=row.truth,
        segment=row.segment,
        level=where_of(row)[1],
        evidence=evidence(GAPS_NOTEBOOK, "changes", "changes"),
        row=[row.attribute, rows[0].group, row.metric],
        echoes=[
            "The gap in {} between {} and {} changed in {}.".format(
                METRIC_NAMES[one.metric], *words.pair(one), one.segment
            )
            for one in rows[1:]
        ],
    )


def _moved_people(context: Context, part: Context, row: Any) -> Affected | None:
    """What the change costs: a year from now on, or else in the audited periods since."""
    whole = part.gap(row.attribute, row.group, row.reference, row.metric, row.truth)
    if whole is None or row.scale == "size" or row.metric in ("f1", "exposure", "median"):
        return None
    rates = context.audit.all_rates.drop_duplicates(["attribute", "group", "segment"])
    rates = rates[(rates["attribute"] == row.attribute) & (rates["segment_of"] == context.params.time)]
    since, own = rates["segment"] >= row.segment, rates["people"].where(rates["group"] == row.group, 0)
    # The group's share of those who apply may have changed too.
    size = whole.group_represented if whole.group == row.group else whole.reference_represented
    size *= own[since].sum(skipna=False) / own.sum(skipna=False)
    total = rates["people"][since].sum(skipna=False) if context.params.annual_volume else context.audit.rows
    if pd.isna((share := size / total) * row.change):
        return None
    ends = abs(row.change), *sorted(map(abs, (row.low, row.high)))
    return part.affected(share, ends, amount=row.scale == "amount")


def _strata(context: Context) -> list[Finding]:
    """Where `by` names the same columns, each stratum has been audited already."""
    audit, words = context.audit, context.words
    if not audit.strata or audit.stratified.empty or set(audit.strata) <= set(context.params.by):
        return []
    rows = pd.concat([audit.stratified, audit.stratified_others])
    rows = rows[
        rows["strata_differ"].eq(True)
        & rows["attribute"].isin(context.params.groups)
        & rows["worst_stratum"].notna()
    ]
    rows = rows[~rows["group"].isin(context.unsaid)].sort_values("worst_p").drop_duplicates("attribute")
    findings = []
    for row in tuples(rows):
        other = row.reference if row.worst_group == row.group else row.group
        pair = row._replace(group=row.worst_group, reference=other)
        rates = context.contrast(pair, f"share {words.favourable}", row.worst_rate, row.worst_other_rate)
        findings.append(
            context.finding(
                pair,
                StrataFacts(words.columns(audit.strata), row.worst_stratum, rates if rates.own else None),
                kind="strata",
                severity="medium",
                evidence=evidence(GAPS_NOTEBOOK, "audit", "stratified"),
                row=[row.attribute, row.group, row.reference],
            )
        )
    return findings


_EVIDENCE = evidence(GAPS_NOTEBOOK, "further", "further_comparisons")


def with_further(findings: list[Finding], context: Context) -> list[Finding]:
    """One finding for each attribute and kind.

    A gap against a group that has a finding joins that one, unless they are in different segments.
    """
    further, findings = context.audit.further_comparisons, list(findings)
    if further.empty:
        return findings
    rows = worse_first(further[further["standing"] == "breach"])
    rows = rows.assign(pair=~rows["single"], ratio=rows["kind"].isin(RATIOS), smaller=-rows["gap"])
    rows = rows.assign(critical=(rows["status"] == "critical") | rows["past_critical"])
    by_kind: dict[tuple[str, str], list[Any]] = {}
    for row in tuples(rows.sort_values(["pair", "ratio", "p_value", "smaller"], kind="stable")):
        by_kind.setdefault((kind_of(row), row.attribute), []).append(row)
    for (kind, attribute), own in by_kind.items():
        homes = ("gap", "change", "adjusted", *["latest"] * (not own[0].single))
        segments = {where_of(row)[0] for row in own}
        reported = [
            at
            for at, one in enumerate(findings)
            if one.kind in homes and one.severity in FAILING and kind != "left_out"
            if (one.attribute, one.group) == (attribute, own[0].group) or not own[0].single
            if not one.segment or segments & {"", one.segment}
        ]
        if reported:
            home = findings[reported[0]]
            findings[reported[0]] = replace(
                _counted_at_equal_controls(home, own, context),
                severity="critical" if any(row.critical for row in own) else home.severity,
                echoes=[*home.echoes, *dict.fromkeys(map(context.related, own))],
            )
        else:
            findings.append(_finding(context, kind, own))
    return [*findings, *_explained(context, findings)]


def _counted_at_equal_controls(finding: Finding, rows: list[Any], context: Context) -> Finding:
    """A raw gap in an amount, with the sum of the adjusted gap that decides as its magnitude.

    That is the gap in the latest periods, if it is clearly wider than the one over them all.
    """
    own = [row for row in rows if row.decides and row.basis == "controls"]
    own = [row for row in own if (row.group, where_of(row)[0]) == (finding.group, finding.segment)]
    deciding = [row for row in own if not row.raw_scope]
    if not (deciding and finding.kind == "gap" and finding.metric == "mean"):
        return finding
    latest = {row.scope for row in rows_of(context.audit.further_comparisons, basis="latest")}
    wider = [row for row in own if row.raw_scope in latest and row.gap_low > deciding[0].gap_high]
    adjusted = _finding(context, "adjusted", wider or deciding)
    added_up = {name: text for name, text in adjusted.figures if "added up" in name or "affected" in name}
    figures = [[name, added_up.get(name, text)] for name, text in finding.figures]
    return replace(finding, magnitude=adjusted.magnitude, people=adjusted.people, figures=figures)


def kind_of(row: Any) -> str:
    """The kind of finding that a further comparison can give."""
    return (
        "left_out" if row.basis in LEFT_OUT else row.basis if row.basis in ("latest", "top") else "adjusted"
    )


def _scope(context: Context, row: Any) -> str:
    params = context.params
    scope = context.words.reworded(row.scope, [*params.by, *params.strata, *params.controls])
    return sentences(scope, context.place(row.segment) if where_of(row)[0] else "")


def _part(context: Context, row: Any) -> Context:
    """The context whose words tell this comparison."""
    part = context.within(None, where_of(row)[1] or None)
    if row.basis == "top":
        ranked = {"positive": f"ranked {row.scope}", "negative": f"not ranked {row.scope}"}
        nouns = part.params.nouns.model_copy(update=ranked)
        return replace(part, params=part.params.model_copy(update={"nouns": nouns}))
    segment = context.place(row.segment) if where_of(row)[0] else ""
    return replace(part, where=segment if row.basis in LEFT_OUT else _scope(context, row))


def _finding(context: Context, kind: str, rows: list[Any]) -> Finding:
    row, part = rows[0], _part(context, rows[0])
    same = [
        one
        for one in rows
        if (one.group, one.reference, one.scope, where_of(one))
        == (row.group, row.reference, row.scope, where_of(row))
    ]
    facts = gap_facts(part, same)
    if kind == "left_out":
        shares = part.contrast(row, f"share left out {row.scope}", row.group_value, row.reference_value)
        facts = replace(facts, rates=shares)
    return part.finding(
        row,
        replace(facts, scope=kind, errors=None),
        kind=kind,
        template="left_out" if kind == "left_out" else "gap",
        severity="critical" if any(one.critical for one in rows) else "high",
        metric=row.metric,
        truth=row.truth,
        level=where_of(row)[1],
        evidence=_EVIDENCE,
        row=[part.words.label(row.attribute, row.group), part.words.attribute(row.attribute)],
        echoes=list(dict.fromkeys(context.related(one) for one in rows if one not in same)),
    )


def _explained(context: Context, known: list[Finding]) -> list[Finding]:
    """A raw gap that would fail the audit, where the adjusted gap decides and does not."""
    rows = undivided(context.gaps[context.gaps["standing"] == "adjusted"])
    rows = rows[rows["single"] & rows["significant"] & rows["status"].isin(OVER_THE_LIMIT)]
    reported = {(one.attribute, one.group) for one in known if one.severity in FAILING}
    further, findings = context.audit.further_comparisons, []
    for row in tuples(rows.sort_values("p_value", kind="stable").drop_duplicates("attribute")):
        # Where the adjusted gap fails against the other group, that finding says that the gap reverses.
        if {(row.attribute, row.group), (row.attribute, row.reference)} & reported:
            continue
        deciding = tuples(further[further["decides"] & (further["attribute"] == row.attribute)])
        settled = all(one.standing == "settled" for one in deciding if one.required)
        scope = _scope(context, deciding[0])
        findings.append(
            context.finding(
                row,
                replace(gap_facts(context, [row]), scope=scope, settled=settled, raw=True),
                kind="explained",
                severity="medium",
                metric=row.metric,
                evidence=[*evidence(GAPS_NOTEBOOK, "gaps", "gaps"), *_EVIDENCE],
                row=[context.words.label(row.attribute, row.group), context.words.attribute(row.attribute)],
            )
        )
    return findings
