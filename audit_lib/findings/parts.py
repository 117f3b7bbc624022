"""Findings in a job, a stage, a period or another tier; a gap that has moved; and strata that disagree."""

from dataclasses import replace
from typing import Any

import pandas as pd

from audit_lib.diagnose.diagnosis import rows_of
from audit_lib.findings import means
from audit_lib.findings.context import GAPS_NOTEBOOK, Context
from audit_lib.findings.gaps import HOLD, gap_findings
from audit_lib.findings.record import SEVERITIES, Finding, evidence, id_of
from audit_lib.findings.words import upper_first
from audit_lib.measure.change_words import CAUSES, move_text
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.harms import breached_parts, worse_first
from audit_lib.measure.parts import leading_level
from audit_lib.measure.strata_words import widest_stratum
from audit_lib.measure.sums import tuples, where_of
from audit_lib.measure.wording import METRIC_NAMES, measure, measure_of, p_text, part_text, worded
from audit_lib.text import listed, sentences

# Past this many, further segments in breach are listed under the last finding.
_MOST_APART = 5
_UNTESTED = "We could not tell: causes were tested on the whole, and not on this part alone."
_UNSCORED = "We could not tell a change in treatment from one in who applies. That takes enough scores."


def with_parts(findings: list[Finding], context: Context) -> list[Finding]:
    """`findings` are those of `context.lead`. A part's breach joins a finding on the same group if there is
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
    for segment, tier in ((one or "", two or "") for one, two in breached_parts(context.audit)):
        if (segment, tier) == ("", level):
            continue
        own = by_part[segment, tier]
        homeless = {(row.attribute, row.group) for row in own if _home(findings, row, context) is None}
        apart = [at for at, one in enumerate(findings) if one.kind == "gap" and one.segment]
        if homeless and (len(apart) < _MOST_APART or not segment):
            found = gap_findings(context.within(segment or None, tier or None))
            found = [one for one in found if (one.attribute, one.group) in homeless] or found
            findings += [_placed(one, context, segment, tier) for one in found]
            told = {name for one in found for name in (one.attribute, *one.covers)}
            own = [
                row
                for row in own
                if row.single and row.attribute not in told and (row.attribute, row.group) not in homeless
            ]
        for row in own:
            home = _home(findings, row, context)
            joined.setdefault(apart[-1] if home is None else home, []).append(row)
    return [_with_echoes(one, joined.get(at, []), context) for at, one in enumerate(findings)]


def _home(findings: list[Finding], row: Any, context: Context) -> int | None:
    """A finding on the same group, or on one of an intersection's groups: of the whole, or of this segment.

    Periods are told together.
    """
    cell = rows_of(context.lead.audit.confusion, attribute=row.attribute, group=row.group)
    who = {(row.attribute, row.group)}
    for one in cell:
        who |= {(one.first_attribute, one.first_group), (one.second_attribute, one.second_group)}
    periods = context.params.time and row.segment_of == context.params.time
    for at, one in enumerate(findings):
        dated = periods and context.column_of(one.segment) == row.segment_of
        blocks = one.kind == "gap" or (one.kind == "change" and one.severity == "high" and periods)
        if blocks and (one.attribute, one.group) in who and (dated or one.segment in ("", row.segment)):
            return at
        # As with one decision, an attribute's groups share a finding, whichever tier or class shows them.
        if blocks and one.level and where_of(row)[0] == one.segment and one.attribute in dict(who):
            return at
    return None


def _placed(finding: Finding, context: Context, segment: str, level: str) -> Finding:
    """A part's finding, with the fields that say which part."""
    name = finding.row[-1] + part_text(level, segment, context.column_of(segment))
    finding = replace(finding, segment=segment, level=level, row=[*finding.row[:-1], name])
    if not segment:
        return replace(finding, cause=finding.cause or "We could not tell: no check names a cause.")
    whole = context.within(None, level or None)
    overall = whole.gap(finding.attribute, finding.group, finding.reference, finding.metric, finding.truth)
    hidden = overall and overall.status == "pass"
    steps = [f"Find what differs {context.place(segment)}: the rules, the inputs, or who decides.", HOLD]
    return replace(
        finding,
        id=id_of("gap", f"{finding.attribute} {segment}"),
        former_ids=[],
        claim=sentences(finding.claim, "Over everyone, that gap is inside its target." if hidden else ""),
        cause=_UNTESTED,
        steps=steps,
        action=sentences(*steps),
    )


def _with_echoes(finding: Finding, rows: list[Any], context: Context) -> Finding:
    """`rows` are other parts' breaches, worst part first."""
    if not rows:
        return finding
    lines: dict[tuple, str] = {}
    segments: dict[str, Any] = {}
    for row in rows:
        said, (who, other) = worded(row, context.params), context.words.pair(row)
        figures = (said.size if row.kind in RATIOS else " and ".join(said.sides)) or "figures hidden"
        line = f"{upper_first(who)} against {other}: {measure_of(row)}, {figures}."
        lines.setdefault((row.attribute, row.group, where_of(row)), line)
        if isinstance(row.segment, str) and row.segment != finding.segment:
            segments.setdefault(row.segment, row)
    also, plainly, title = "", "", finding.title
    for segment, row in list(segments.items())[:1]:
        places = list(map(context.place, segments))
        said = worded(row, context.params)
        if said.sides and (row.attribute, row.group) == (finding.attribute, finding.group):
            same = (row.metric, where_of(row)[1]) == (
                finding.metric,
                finding.level,
            ) and row.metric == "selection_rate"
            name = "" if same and not context.params.adverse else f"{measure(row.kind, row.metric)}: "
            places[0] += f" ({name}{' against '.join(said.sides)})"
        plainly = f"A gap is also past its limit {listed(map(context.place, segments), 5)}."
        also = context.words.cite("segments in breach", f"A limit is also breached {listed(places, 5)}.")
        alike = sum(one.segment_of == row.segment_of for one in segments.values())
        few = 2 * alike <= (context.audit.segments["segment_of"] == row.segment_of).sum()
        if few and not finding.segment and row.segment_of != context.params.time:
            title += f", most of all {context.place(segment)}"
    critical = any(row.status == "critical" or row.past_critical for row in rows)
    return replace(
        finding,
        title=title,
        gist=sentences(finding.gist, "" if finding.kind == "change" else plainly),
        claim=sentences(finding.claim, also),
        severity=SEVERITIES[0] if critical else finding.severity,
        echoes=[*finding.echoes, *lines.values()],
        figures=[*finding.figures, *context.words.cited()],
    )


def _changes(context: Context) -> list[Finding]:
    """One for each attribute whose gap has moved. A move that narrows a gap asks for nothing."""
    moved = [row for row in tuples(context.audit.changes) if row.significant and (row.widened or row.breach)]
    return [
        _change(context, [row for row in moved if row.attribute == name])
        for name in dict.fromkeys(row.attribute for row in moved)
    ]


def _change(context: Context, rows: list[Any]) -> Finding:
    row, part = _worse_first(rows[0]), context.within(None, where_of(rows[0])[1] or None)
    words, name = part.words, METRIC_NAMES[row.metric]
    who, other = words.pair(row)
    since = words.cite("first period after the move", row.segment)
    move = words.cite(f"{name}: {who} against {other}", move_text(row))
    p_value = words.cite("chance of so large a move", p_text(row.p_adjusted))
    step = f"Find what changed in {row.segment}: the model, its cut-off, its inputs, or who applies."
    return part.finding(
        row,
        f"{who} {'have' if who.plural else 'has'} fallen behind since {row.segment}",
        f"Since {since}, {who.do('fare')} worse than before, next to {other}.",
        f"Their gap in {name} went {move}.",
        "It has been past its limit since." if row.breach else "It is not shown to be past its limit.",
        kind="change",
        severity="high" if row.breach else "medium",
        metric=row.metric,
        truth=row.truth,
        segment=row.segment,
        level=where_of(row)[1],
        cause=CAUSES.get(row.cause, _UNSCORED),
        rejected=f"Chance does not explain it, over every date and rerun{p_value and f' ({p_value})'}.",
        evidence=evidence(GAPS_NOTEBOOK, "changes", "changes"),
        row=[row.attribute, rows[0].group, row.metric],
        steps=[step, HOLD] if row.breach else [step],
        echoes=[
            "The gap in {} of {} against {} moved in {}.".format(
                METRIC_NAMES[one.metric], *words.pair(one), one.segment
            )
            for one in rows[1:]
        ],
        **_moved_people(context, part, row),
    )


def _worse_first(row: Any) -> Any:
    if row.worse:
        return row
    figures = {
        "before": row.before,
        "after": row.after,
        "change": row.change,
        "low": row.high,
        "high": row.low,
    }
    turned = {name: 1 / value if row.scale == "size" else -value for name, value in figures.items()}
    return row._replace(group=row.reference, reference=row.group, **turned)


def _moved_people(context: Context, part: Context, row: Any) -> dict[str, Any]:
    """What the move costs: a year from now on, or else in the audited periods since."""
    whole = part.gap(row.attribute, row.group, row.reference, row.metric, row.truth)
    if whole is None or pd.isna(row.change):
        return {}
    share = (
        whole.group_represented if whole.group == row.group else whole.reference_represented
    ) / context.audit.rows
    if not context.params.annual_volume:
        periods = context.audit.segments[context.audit.segments["segment_of"] == context.params.time]
        share *= periods["people"][periods["segment"] >= row.segment].sum() / context.audit.rows
    gap, low, high = abs(row.change), *sorted(map(abs, (row.low, row.high)))
    if row.scale != "share" or row.metric == "f1":
        moved = whole._replace(group=row.group, reference=row.reference, gap=gap, gap_low=low, gap_high=high)
        return means.sized(part, moved, share) if row.scale == "amount" and row.metric != "exposure" else {}
    return part.sized(
        row,
        "fare worse than they would at the earlier gap",
        (gap, low, high),
        share=share,
        assuming="that the gap stays as it has been since the move",
    )


def _strata(context: Context) -> list[Finding]:
    """Where `by` names the same columns, each stratum has been audited already."""
    audit, words = context.audit, context.words
    if (
        not audit.strata
        or "worst_stratum" not in audit.stratified
        or set(audit.strata) <= set(context.params.by)
    ):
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
        who, strata = words.who(row.attribute, row.worst_group), words.columns(audit.strata)
        rest = words.who(row.attribute, other)
        named = {"group": who, "worst_group": who, "reference": rest}
        widest = words.cite("the widest gap", widest_stratum(row._replace(**named)))
        findings.append(
            context.finding(
                row,
                f"{who.do('trail')} {rest} most in {row.worst_stratum}, which the average hides",
                f"The gap differs by {strata}, so an average over them cannot clear the model. {widest}",
                kind="strata",
                severity="medium",
                group=row.worst_group,
                reference=other,
                cause=_UNTESTED,
                rejected="Chance does not explain how much the gaps differ.",
                evidence=evidence(GAPS_NOTEBOOK, "audit", "stratified"),
                action=f"Audit each {strata} alone, with “by: [{', '.join(audit.strata)}]”.",
            )
        )
    return findings
