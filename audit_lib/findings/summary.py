"""The verdict, and the summary that someone who cannot read a confusion matrix can act on."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import pandas as pd

from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.context import Context
from audit_lib.findings.explain import at_equal_controls
from audit_lib.findings.figures import HOLD, LAST_STEPS, Written
from audit_lib.findings.gaps import is_mean
from audit_lib.findings.reasons import held_back, set_aside_note
from audit_lib.findings.record import Conclusion, Finding, actions, overall_verdicts
from audit_lib.findings.repairs import repair_text
from audit_lib.findings.templating import parts, phrase
from audit_lib.findings.wording import METRIC_NAMES, bound_text, scope_of
from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.sums import undivided, where_of
from audit_lib.measure.verdicts import BEHIND, CANNOT_SAY, DO_NOT_DEPLOY, FAILING
from audit_lib.metrics import METRICS
from audit_lib.params.schema import Params
from audit_lib.privacy.marks import marks_of
from audit_lib.text import full_stop, listed, sentences

_MOST_SUMMARISED = 3


@dataclass(frozen=True, kw_only=True)
class Outline:
    """What one kind of audit has to say around its findings. Each text is a paragraph, and may be empty.

    `verdict` and `verdicts` are from the gaps alone, and `affected` stands where no finding counts people.
    The summary has the `opening`, the leading findings, the `notes`, the first steps and the `closing`.
    """

    verdict: str
    verdicts: dict[str, str]
    affected: str
    opening: list[str]
    notes: list[str]
    closing: list[str]
    reasons: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)


def conclude(findings: list[Finding], outline: Outline, params: Params) -> Conclusion:
    """The verdict and the summary, of decisions and of de-identification alike."""
    failing = _failing(findings)
    further = Counter(one.severity for one in failing[_MOST_SUMMARISED:])
    told = [
        *outline.opening,
        *_story(findings),
        phrase("summary_parts.further_findings", further),
        *outline.notes,
    ]
    paragraphs = list(filter(None, [*told, _first_steps(findings), *outline.closing]))
    # Findings overlap, so the people that they count are never added up.
    counted = [one for one in failing if one.people and one.people["value"] is not None]
    counted.sort(key=lambda one: one.kind == "label")
    found = Conclusion(
        verdict=DO_NOT_DEPLOY if failing else outline.verdict,
        summary="",
        findings=findings,
        verdicts=overall_verdicts(findings, outline.verdicts),
        affected=counted[0].magnitude if counted else outline.affected,
        reasons=outline.reasons,
        names=outline.names,
        paragraphs=paragraphs,
        deployed=params.deployed,
    )
    return replace(found, summary=sentences(*paragraphs, f"Verdict: {found.headline.lower()}."))


def _failing(findings: list[Finding]) -> list[Finding]:
    """The state of the model now comes before its average over the periods."""
    failing = (one for one in findings if one.severity in FAILING)
    return sorted(failing, key=lambda one: one.kind not in ("change", "latest"))


def _story(findings: list[Finding]) -> list[str]:
    """The first findings that fail the audit, or else the first that comes near to it."""
    near = [one for one in findings if one.kind in ("change", "strata", "explained", "ceiling")]
    return list(dict.fromkeys(map(_summarised, _failing(findings)[:_MOST_SUMMARISED] or near[:1])))


def _summarised(finding: Finding) -> str:
    title = full_stop(finding.title)
    if finding.source == "analyst":
        return f"The analyst adds this finding: {title}"
    is_titled = finding.kind in ("label", "biased_feature") and title != finding.gist
    return sentences(title if is_titled else "", finding.gist or title)


def _first_steps(findings: list[Finding]) -> str:
    plan = actions(findings) if _failing(findings) else []
    hold = next((one for one in plan if one.text == HOLD), None)
    return phrase(
        "summary_parts.first_steps",
        hold,
        next((one for one in plan if one.text not in LAST_STEPS.values()), None),
    )


@dataclass(frozen=True, kw_only=True)
class SummaryFacts:
    """`verdict` is empty where a finding gives it. `reasons` say what keeps each attribute from passing.

    `screened` are the attributes that fail the audit although their impact ratios pass, and
    `not_repaired` those that fail it while the repairs aimed at another. `unconfirmed` are the worst
    results that exceed a limit, are not significant, and that no finding tells of.
    """

    verdict: str
    audit: Audit
    favourable: str
    rounded: bool
    reasons: dict[str, str]
    screened: list[str]
    unconfirmed: list[str]
    not_repaired: list[str]


def decision_outline(findings: list[Finding], context: Context) -> Outline:
    audit, params, diagnosis, words = context.audit, context.params, context.diagnosis, context.words
    verdicts, failing = overall_verdicts(findings, audit.verdicts), _failing(findings)
    names = {name: words.attribute(name) for name in params.groups if name in verdicts}
    reasons = {name: _held_back(context, name) if verdicts[name] == CANNOT_SAY else "" for name in names}
    columns = {params.selected, params.decision, params.score, params.label, params.amount, *params.stages}
    tried = [row for row in rows_of(diagnosis.repair_verdicts) if row.result != "not tried"]
    aimed = {name for row in tried for name in (row.attribute, *row.attribute.split("+"))}
    facts = SummaryFacts(
        verdict="" if audit.untested or failing else audit.verdict,
        audit=audit,
        favourable=words.reworded(
            audit.favourable, columns - {*params.decision_positive, *params.label_positive}
        ),
        rounded=bool(marks_of(audit.all_rates, "rounded").any()),
        reasons={names[name]: reason for name, reason in reasons.items() if reason},
        screened=[names[name] for name in names if _passes_screen(context, name, failing)],
        unconfirmed=_unconfirmed_results(context, verdicts, failing),
        not_repaired=[
            names[name] for name in names if aimed and name not in aimed and verdicts[name] == DO_NOT_DEPLOY
        ],
    )
    text = parts("summary", params=params, **vars(facts))
    repair = repair_text(diagnosis.repairs, diagnosis.repair_verdicts, words)
    adjusted = _raw_and_adjusted(context, findings)
    is_told = adjusted["leading"] and adjusted["leading"] in sentences(*_story(findings))
    advice = next((one.advice for one in failing if one.advice), "")
    return Outline(
        verdict=audit.verdict,
        verdicts=audit.verdicts,
        affected=_uncounted(audit, fails=bool(failing)),
        opening=[audit.untested, text["unfailed"]],
        notes=[
            text["screen"],
            "" if is_told else adjusted["text"],
            *set_aside_note(audit.comparisons, params),
        ],
        closing=[
            "" if advice in _first_steps(findings) else repair["worked"] or advice,
            sentences(repair["failed"], text["unrepaired"]) if failing else "",
            text["doubts"],
            text["scope"],
        ],
        reasons=reasons,
        names=names,
    )


def _held_back(context: Context, attribute: str) -> str:
    return held_back(context.labelled, attribute, context.params, partial(_plainly, context))


def _passes_screen(context: Context, attribute: str, failing: list[Finding]) -> bool:
    """Whether an attribute fails the audit on a finding of ours, with no impact ratio under its limit."""
    rows = context.audit.comparisons
    rows = rows[(rows["kind"] == "impact") & (rows["attribute"] == attribute)]
    statuses = set(rows["status"].mask(rows["standing"].isin(BEHIND), "fail"))
    fails = any(one.attribute == attribute and one.source != "analyst" for one in failing)
    return fails and statuses - {"insufficient"} == {"pass"}


def _unconfirmed_results(context: Context, verdicts: dict[str, str], failing: list[Finding]) -> list[str]:
    """Some of many intersections exceed a limit by chance, so one is named only if it alone is critical."""
    reported = {(row.attribute, row.group) for row in rows_of(context.failures)}
    rows = []
    if {one.severity for one in failing} == {"high"}:
        critical = rows_of(undivided(context.gaps), standing="unconfirmed", single=False, status="critical")
        rows = sorted(critical, key=lambda row: row.value)[:1]
    rows += [
        row
        for row in rows_of(unconfirmed(context).drop_duplicates(["attribute", "group"]), single=True)
        if verdicts.get(row.attribute) == DO_NOT_DEPLOY and (row.attribute, row.group) not in reported
    ]
    return list(map(context.related, rows[:2]))


def _raw_and_adjusted(context: Context, findings: list[Finding]) -> Written:
    """With `controls`, both gaps of the first finding's group, or else of the clearest adjusted gap."""
    rows = sorted(
        rows_of(context.audit.adjusted), key=lambda row: row.p_value if pd.notna(row.p_value) else 1
    )
    named = [
        (row, SimpleNamespace(attribute=row.attribute, group=one.group, reference=other))
        for one in findings
        for row in rows
        if one.kind in ("gap", "adjusted", "explained")
        and (one.attribute, one.level) == (row.attribute, where_of(row)[1])
        for own, other in ((row.group, row.reference), (row.reference, row.group))
        if own == one.group
    ]
    for row, pair in [*named, *zip(rows, rows, strict=True)]:
        return at_equal_controls(context.within(None, where_of(row)[1] or None), pair)
    return Written({}, [])


def _plainly(context: Context, row: Any) -> str:
    words = context.within(None, where_of(row)[1] or None).words
    if getattr(row, "basis", None) == "top":
        return "the share who were placed there"
    if is_mean(row):
        return f"the {METRIC_NAMES['f1'] if row.metric == 'f1' else words.event(row.metric)}"
    among = f", among {words.among(row.metric, row.truth)}," if METRICS[row.metric].among else ""
    return f"the share who {words.event(row.metric, row.truth)}{among}"


def _uncounted(audit: Audit, *, fails: bool) -> str:
    """In place of the number of people affected."""
    if fails or audit.verdict == DO_NOT_DEPLOY:
        why = "hidden to protect small counts" if marks_of(audit.all_comparisons).any() else "not known"
        return f"The number of people affected is {why}."
    if audit.untested:
        return "No gap could have shown, so none is ruled out."
    return ruled_out(audit.all_comparisons)


def unconfirmed(context: Context) -> pd.DataFrame:
    """Gaps that exceed a limit and are not significant, those of single attributes and nearest to settled
    first.
    """
    rows = undivided(context.gaps[context.gaps["standing"] == "unconfirmed"])
    rows = rows.assign(pair=~rows["single"], ratio=rows["kind"].isin(RATIOS))
    rows = rows.sort_values(["pair", "p_adjusted", "p_value", "ratio"], kind="stable")
    return rows.drop_duplicates(["attribute", "group", "reference", "metric", "truth", "level"])


def ruled_out(comparisons: pd.DataFrame) -> str:
    """How large a gap the data exclude, among the sufficient groups of single attributes."""
    judged = comparisons["status"].isin(["pass", "fail"]) & (comparisons["standing"] != "adjusted")
    if "decides" in comparisons:
        judged &= comparisons["decides"].ne(False)
    tested = comparisons[judged & (comparisons["kind"] == "gap") & comparisons["single"]]
    tested = undivided(tested[tested["standing"] != "non_answer"])
    if tested.empty:
        return "No two groups had enough records to compare, so no gap is ruled out."
    if tested["bound"].isna().any():
        return "Some figures are hidden to protect small counts, so no bound on the gaps is given."
    bounds = []
    for scale, rows in tested.groupby("scale", sort=False):
        metrics = listed(METRIC_NAMES[one] for one in rows["metric"].unique())
        bound = bound_text(rows["bound"].max() + (0.0005 if scale == "share" else 0.005), str(scale), 0)
        bounds.append(sentences(f"more than {bound} in the {metrics}", scope_of(rows.iloc[0])))
    return (
        "For the groups large enough to compare, we have ruled out gaps from the reference group of "
        f"{'; and of '.join(bounds)}."
    )
