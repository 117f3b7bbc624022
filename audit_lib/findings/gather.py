"""All the findings of a run, joined so that one cause is one finding."""

from dataclasses import replace

from audit_lib.explain.diagnosis import Diagnosis
from audit_lib.findings.causes import label_findings, pattern_findings, slice_findings
from audit_lib.findings.context import Context
from audit_lib.findings.data import missingness_findings, representation_findings, undisclosed_findings
from audit_lib.findings.explain import chained, explained
from audit_lib.findings.features import direct_use_findings, driver_findings, proxy_finding
from audit_lib.findings.gaps import gap_findings
from audit_lib.findings.pay import with_pay
from audit_lib.findings.record import Finding, id_of
from audit_lib.findings.repairs import with_best_repair
from audit_lib.findings.segments import with_further, with_parts
from audit_lib.measure.audit import Audit
from audit_lib.measure.verdicts import FAILING
from audit_lib.params.schema import Params
from audit_lib.params.sections import Synthetic
from audit_lib.text import listed, sentences

# Kinds whose cause lies in one column, whichever attribute shows it.
_ONE_COLUMN = ("label", "base_rate", "missingness", "proxy", "driver")


def workbook_findings(audit: Audit, params: Params, diagnosis: Diagnosis | None = None) -> list[Finding]:
    """Findings without ids, owners or dates; `finalised` adds those."""
    whole = Context(params, audit, diagnosis or Diagnosis())
    context = whole.lead
    known = [*label_findings(context), *direct_use_findings(whole)]
    gaps = {finding.attribute: finding for finding in gap_findings(context)}
    findings = []
    leading = [name for name, gap in gaps.items() if name in params.groups or gap.covers]
    harmed = {name: gaps[name].group if name in gaps else None for name in (*leading, *params.groups, *gaps)}
    drivers = driver_findings(context, harmed)
    for attribute in harmed:
        own = [finding for finding in known if finding.attribute == attribute]
        findings += _chain(context, attribute, gaps.get(attribute), own, drivers.get(attribute))
    findings += [
        *missingness_findings(context),
        *undisclosed_findings(context),
        *representation_findings(context),
    ]
    findings = with_parts(with_best_repair(_merged(context, _with_slices(context, findings)), context), whole)
    findings = with_further(findings, whole)
    if not params.measured.binary:
        # A repair of amounts or places is judged on the further comparisons too.
        findings = with_best_repair(findings, context, ("adjusted", "top"))
    return [with_pay(finding, whole) for finding in findings]


def _merged(context: Context, findings: list[Finding]) -> list[Finding]:
    """Findings that fail the audit stay apart: each has its attribute's verdict, and needs its own waiver."""
    alike: dict[object, list[Finding]] = {}
    for at, one in enumerate(findings):
        shared = one.kind in _ONE_COLUMN and one.severity not in FAILING
        cause = (one.kind, one.severity, one.truth, one.action, *one.mechanisms, *one.features[:1])
        alike.setdefault(cause if shared else at, []).append(one)
    return [_as_one(context, first, rest) if rest else first for first, *rest in alike.values()]


def _as_one(context: Context, first: Finding, rest: list[Finding]) -> Finding:
    every, covers = [first, *rest], [one.attribute for one in rest]
    return replace(
        first,
        title=f"{first.title} (also by {listed(map(context.words.attribute, covers))})",
        gist=sentences(*(one.gist for one in every)),
        claim=sentences(first.claim, *(sentences(one.claim, one.magnitude) for one in rest)),
        cause=sentences(*dict.fromkeys(one.cause for one in every)),
        rejected=sentences(*dict.fromkeys(one.rejected for one in every)),
        echoes=[line for one in every for line in one.echoes],
        features=list(dict.fromkeys(name for one in every for name in one.features)),
        figures=[figure for one in every for figure in one.figures],
        covers=covers,
        former_ids=[
            *first.former_ids,
            *(name for one in rest for name in (id_of(one.kind, one.attribute), *one.former_ids)),
        ],
    )


def _chain(
    context: Context, attribute: str, gap: Finding | None, causes: list[Finding], driver: Finding | None
) -> list[Finding]:
    """One attribute's findings, from root to harm, and then the patterns that name no cause."""
    harmed = gap.group if gap else None
    causes = chained(context, [*causes, *filter(None, [proxy_finding(context, attribute, harmed)])])
    causes += _patterns(context, attribute, gap, causes)
    causes += filter(None, [driver])
    if gap is None:
        return causes
    gap, causes = explained(context, gap, causes)
    roots = [one for one in causes if one.severity in FAILING]
    return [*roots, gap, *(one for one in causes if one not in roots)]


def _patterns(context: Context, attribute: str, gap: Finding | None, causes: list[Finding]) -> list[Finding]:
    """The patterns that are not merely what a named cause looks like."""
    found = pattern_findings(context, attribute, harmed=gap.group if gap else None)
    shifted = any(cause.kind != "label" and cause.severity in FAILING for cause in causes)
    if shifted or "ranking" in found:
        found.pop("calibration", None)
    # Different base rates harm nobody by themselves. They matter as the setting of a gap.
    if gap is None or any(cause.kind == "label" for cause in causes):
        found.pop("base_rate", None)
    return list(found.values())


def _with_slices(context: Context, findings: list[Finding]) -> list[Finding]:
    """A slice inside a group that is already known to be harmed is a related result of that finding."""
    failing = {(row.attribute, row.group) for row in context.failures.itertuples()}
    for found, within in slice_findings(context):
        for index, finding in enumerate(findings):
            harmed = (
                {pair for pair in failing if pair[0] in (finding.attribute, *finding.covers)}
                if finding.kind == "gap"
                else {(finding.attribute, finding.group)}
            )
            if finding.severity in FAILING and finding.kind != "label" and harmed & within:
                findings[index] = replace(finding, echoes=[found.claim, *finding.echoes])
                break
        else:
            findings.append(found)
    return findings


def planted_mechanisms(recipe: Synthetic) -> set[str]:
    planted = {
        "label_bias": recipe.label_bias,
        "proxy": recipe.proxy_shift,
        "direct_use": recipe.direct_use,
        "threshold": recipe.group_threshold,
        "ranking": recipe.ranking_noise,
        "missingness": recipe.missingness,
    }
    return {name for name, size in planted.items() if size}
