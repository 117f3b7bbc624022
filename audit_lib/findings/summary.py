"""The verdict, and the summary that someone who cannot read a confusion matrix can act on."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.explain.diagnosis import Diagnosis, rows_of
from audit_lib.findings.context import Context
from audit_lib.findings.explain import at_equal_controls
from audit_lib.findings.figures import HOLD, LAST_STEPS, Written, write
from audit_lib.findings.gaps import is_mean
from audit_lib.findings.reasons import held_back, set_aside_note
from audit_lib.findings.record import Action, Conclusion, Finding, actions, overall_verdicts
from audit_lib.findings.repairs import repair_text
from audit_lib.findings.wording import METRIC_NAMES, bound_text, scope_of
from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.sums import undivided, where_of
from audit_lib.measure.verdicts import CANNOT_SAY, DO_NOT_DEPLOY, FAILING
from audit_lib.metrics import METRICS
from audit_lib.params.schema import Params
from audit_lib.text import full_stop, listed, sentences

_MOST_SUMMARISED = 3


@dataclass(frozen=True, kw_only=True)
class SummaryFacts:
    """`reasons` say what keeps each attribute from passing, and `further` counts the findings left out.

    `screened` are the attributes that fail the audit although their impact ratios pass, and
    `not_repaired` those that fail it while the repairs aimed at another. `unconfirmed` are the worst
    results that exceed a limit, are not significant, and that no finding tells of.
    """

    verdict: str
    rows: int
    attributes: list[str]
    divisions: list[str]
    favourable: str
    rounded: bool
    partial: bool
    reasons: dict[str, str]
    further: dict[str, int]
    screened: list[str]
    unconfirmed: list[str]
    not_repaired: list[str]
    hold: Action | None
    first: Action | None


def conclude(
    findings: list[Finding], audit: Audit, params: Params, diagnosis: Diagnosis | None = None
) -> Conclusion:
    context = Context(audit, params, diagnosis or Diagnosis())
    _, verdicts = overall_verdicts(findings, audit.verdicts)
    failing, words = [finding for finding in findings if finding.severity in FAILING], context.words
    verdict = DO_NOT_DEPLOY if failing else audit.verdict
    names = {name: words.attribute(name) for name in params.groups if name in verdicts}
    reasons = {name: _held_back(context, name) if verdicts[name] == CANNOT_SAY else "" for name in names}
    # The state of the model now comes before its average over the periods.
    failing.sort(key=lambda one: one.kind not in ("change", "latest"))
    plan = actions(findings)
    fixes = [one for one in plan if one.text not in LAST_STEPS.values()]
    columns = {params.selected, params.decision, params.score, params.label, params.amount, *params.stages}
    tried = [row for row in rows_of(context.diagnosis.repair_verdicts) if row.result != "not tried"]
    aimed = {name for row in tried for name in (row.attribute, *row.attribute.split("+"))}
    facts = SummaryFacts(
        verdict="" if audit.untested else verdict,
        rows=audit.rows,
        attributes=list(map(words.attribute, params.groups)),
        divisions=[
            *map(words.column, params.by),
            *["stage"] * bool(params.stages),
            *[params.period] * bool(params.time),
        ],
        favourable=words.reworded(
            audit.favourable, columns - {*params.decision_positive, *params.label_positive}
        ),
        rounded=bool(np.any(audit.all_rates.get("rounded", False))),
        partial=len(audit.parity) > len(params.groups) or len(audit.data_gaps) > 0,
        reasons={names[name]: reason for name, reason in reasons.items() if reason},
        further=Counter(one.severity for one in failing[_MOST_SUMMARISED:]),
        screened=[names[name] for name in names if _passes_screen(context, name, failing)],
        unconfirmed=_unconfirmed_results(context, verdicts, failing),
        not_repaired=[
            names[name] for name in names if aimed and name not in aimed and verdicts[name] == DO_NOT_DEPLOY
        ],
        hold=next((one for one in plan if one.text == HOLD), None),
        first=fixes[0] if failing and fixes else None,
    )
    text = write("summary", facts, words=words, params=params)
    if failing:
        story = [*dict.fromkeys(map(_summarised, failing[:_MOST_SUMMARISED]))]
    else:
        story = [
            text["unfailed"],
            *[one.gist for one in findings if one.kind in ("change", "strata", "explained")][:1],
        ]
    repair = repair_text(context.diagnosis.repairs, context.diagnosis.repair_verdicts, words)
    adjusted = _raw_and_adjusted(context, findings)
    advice = [one.advice for one in failing if one.advice][:1]
    parts = [
        audit.untested,
        *story,
        text["rest"],
        "" if any(adjusted["leading"] in one for one in story if adjusted["leading"]) else adjusted["text"],
        *set_aside_note(audit.comparisons, params),
        text["step"],
        next((repair["worked"] or one for one in advice if one not in text["step"]), ""),
        sentences(repair["failed"], text["unrepaired"]) if failing else "",
        text["doubts"],
        text["scope"],
    ]
    paragraphs = list(filter(None, parts))
    affected = _affected(context, failing)
    found = Conclusion(verdict, "", findings, verdicts, affected, reasons, names, paragraphs, params.deployed)
    return replace(found, summary=sentences(*paragraphs, f"Verdict: {found.headline.lower()}."))


def _summarised(finding: Finding) -> str:
    if finding.source == "analyst":
        return f"The analyst adds this finding: {full_stop(finding.title)}"
    title = full_stop(finding.title)
    return sentences(
        title if finding.kind in ("label", "biased_feature") and title != finding.gist else "",
        finding.gist or title,
    )


def _held_back(context: Context, attribute: str) -> str:
    return held_back(context.labelled, attribute, context.params, partial(_plainly, context))


def _passes_screen(context: Context, attribute: str, failing: list[Finding]) -> bool:
    """Whether an attribute fails the audit on a finding of ours, with no impact ratio under its limit."""
    rows = context.audit.comparisons
    statuses = set(rows["status"][(rows["kind"] == "impact") & (rows["attribute"] == attribute)])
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


def _affected(context: Context, failing: list[Finding]) -> str:
    """From the first finding that counts decisions. Findings overlap, so they are never added up."""
    counted = [finding for finding in failing if finding.people and finding.people["value"] is not None]
    if counted:
        return min(counted, key=lambda finding: finding.kind == "label").magnitude
    if failing or context.audit.verdict == DO_NOT_DEPLOY:
        why = "hidden to protect small counts" if context.params.hide_counts_under else "not known"
        return f"The number of people affected is {why}."
    if context.audit.untested:
        return "No gap could have shown, so none is ruled out."
    return ruled_out(context.audit.all_comparisons)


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
