"""The first screen, the findings and the recommendations, for any kind of audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import PurePosixPath

from audit_lib.findings.gate import latest_waivers
from audit_lib.findings.record import Conclusion, Finding, actions
from audit_lib.findings.templating import paragraphs
from audit_lib.model.model import NO_VERSION
from audit_lib.params.schema import Params
from audit_lib.report.html import Html, render
from audit_lib.report.records.definition import Framework, load_frameworks
from audit_lib.spans.report import load_report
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


def run_screen(run: Run, conclusion: Conclusion) -> Html:
    """The first screen of a run, with the cautions about its data, its model and its analyst's edits."""
    params, ids = run.params, {name for finding in conclusion.findings for name in finding.noted_ids}
    if params.gold:
        report = load_report(run)
        known, warnings, frameworks = {"data": report.suite, "model": report.model}, report.warnings, []
    else:
        known, frameworks = {}, load_frameworks(params)
        warnings = [
            *filter(None, [run.facts("model").get("note")]),
            *run.facts("audit")["warnings"],
            *paragraphs("notes", "agreement", params=params, sample=run.facts("sample"), same=_SAME_MODEL),
        ]
    (subtitle,) = paragraphs(
        "notes", "subtitle", run=run, known=run.provenance | known, no_version=NO_VERSION
    )
    warnings += paragraphs(
        "notes", "analyst", params=params, found=run.manifest.get("found", {}), reported=ids
    )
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


@dataclass(repr=False)
class Sections:
    """The sections that every report has. `own_tables` are the analyst's figures, by finding."""

    run: Run
    conclusion: Conclusion
    own_tables: dict[str, Html]

    @cached_property
    def params(self) -> Params:
        return self.run.params

    def first_screen(self) -> Html:
        return run_screen(self.run, self.conclusion)

    def recommendations(self) -> Html:
        """Each finding's actions once, and then one for each attribute that is left at "cannot say"."""
        conclusion = self.conclusion
        return render(
            "actions",
            owner=self.params.owners.data,
            actions=actions(conclusion.findings),
            unsettled={conclusion.names[name]: why for name, why in conclusion.reasons.items() if why},
            due=self.run.started + timedelta(days=self.params.deadlines.medium),
        )

    def _cards(self, pictures: dict[str, Html], part: str) -> Html:
        return finding_cards(self.conclusion.findings, pictures | self.own_tables, part, self.run)
