"""The first screen, the findings and the recommendations, for any kind of audit."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from pathlib import PurePosixPath

from audit_lib.findings.gate import latest_waivers
from audit_lib.findings.record import Conclusion, Finding, actions
from audit_lib.findings.templating import paragraphs
from audit_lib.model.model import NO_VERSION
from audit_lib.params.schema import Params
from audit_lib.report.html import Html, render
from audit_lib.report.records.definition import Framework
from audit_lib.store.folder import Run

# Called again, a model may differ by rounding. Under this share of equal answers it is not the same model.
_SAME_MODEL = 0.99


def first_screen(
    conclusion: Conclusion,
    *,
    title: str,
    subtitle: str,
    warnings: Sequence[str] = (),
    frameworks: Sequence[Framework] = (),
    auditor_cautions: Sequence[str] = (),
) -> Html:
    """The verdict, the people affected, the summary, the findings by severity and the laws with records."""
    concerning = {
        name: [
            number
            for number, one in enumerate(conclusion.findings, 1)
            if name in (one.attribute, *one.attribute.split("+"), *one.covers)
            if one.kind != "representation"
        ]
        for name in conclusion.reasons
    }
    return render(
        "first_screen",
        conclusion=conclusion,
        concerning=concerning,
        title=title,
        subtitle=subtitle,
        warnings=warnings,
        frameworks=frameworks,
        auditor_cautions=auditor_cautions,
    )


def run_screen(run: Run, conclusion: Conclusion, frameworks: Sequence[Framework] = ()) -> Html:
    """The first screen of a run on decisions, with the cautions about its model and its analyst's edits."""
    params, ids = run.params, {name for finding in conclusion.findings for name in finding.noted_ids}
    (subtitle,) = paragraphs("notes", "subtitle", run=run, no_version=NO_VERSION)
    warnings = [
        *filter(None, [run.facts("model").get("note")]),
        *run.facts("audit")["warnings"],
        *paragraphs("notes", "agreement", params=params, sample=run.facts("sample"), same=_SAME_MODEL),
        *paragraphs("notes", "analyst", params=params, found=run.manifest.get("found", {}), reported=ids),
    ]
    title = params.title or f"Bias audit: {params.name}"
    return first_screen(
        conclusion,
        title=title,
        subtitle=subtitle,
        warnings=warnings,
        frameworks=frameworks,
        auditor_cautions=[framework.auditor_caution(params) for framework in frameworks],
    )


def finding_cards(
    findings: Sequence[Finding], pictures: Mapping[str, Html], part: str = "whole", run: Run | None = None
) -> Html:
    """Each finding with its picture, by id, and with its waiver in the `run`.

    `part` is `whole`, or one half: `brief` or `workings`.
    """
    waivers = latest_waivers(run.params) if run else {}
    return render(
        "findings",
        waivers_of=lambda finding: [waivers[name] for name in finding.ids if name in waivers],
        today=run and run.started,
        findings=findings,
        pictures=pictures,
        part=part,
        actions=actions(findings),
        own_anchor=own_anchor,
        file_of=lambda link: PurePosixPath(link.partition("#")[0]),
    )


def own_anchor(link: str, number: int) -> str:
    """Findings can share a cell, so the report links to each one's own figures in it."""
    return link.replace("#cell-id=", f"#finding-{number}-")


def recommendations(conclusion: Conclusion, params: Params, today: date) -> Html:
    """Each finding's actions once, and then one for each attribute that is left at "cannot say"."""
    return render(
        "actions",
        owner=params.owners.data,
        actions=actions(conclusion.findings),
        unsettled={conclusion.names[name]: reason for name, reason in conclusion.reasons.items() if reason},
        due=today + timedelta(days=params.deadlines.medium),
    )
