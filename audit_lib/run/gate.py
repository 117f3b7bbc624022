"""The gate's outcome for a run, as lines for a terminal and as a summary for a CI page."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace

from audit_lib.errors import InputError
from audit_lib.findings.gate import Gate, Judged, judge
from audit_lib.findings.record import Conclusion, Finding
from audit_lib.findings.templating import fill
from audit_lib.measure.audit import Audit
from audit_lib.spans.report import FairnessReport, load_report
from audit_lib.store.folder import Run
from audit_lib.store.results import load_audit

_MOST_LINES = 30


def load_result(run: Run) -> Audit | FairnessReport:
    """What notebook 03 saved, in either series."""
    return load_report(run) if run.params.gold else load_audit(run)


def judge_findings(run: Run, result: Judged, findings: Sequence[Finding]) -> Gate:
    """Tables that the analyst edited fail the gate too."""
    gate = judge(result, run.params, run.params.gate_on, findings, run.started)
    reasons = list(dict.fromkeys([*gate.reasons, *run.manifest.get("edited", [])]))
    return replace(gate, passed=not reasons, reasons=reasons)


def judge_run(run: Run, conclusion: Conclusion) -> Gate:
    return judge_findings(run, load_result(run), conclusion.findings)


def gate_lines(gate: Gate) -> list[str]:
    """The outcome for a terminal."""
    details = [*_first(gate.reasons), *gate.waived, *gate.notes]
    return [f"The gate {'passed' if gate.passed else 'failed'}.", *(f"  {line}" for line in details)]


def _first(items: list[str]) -> list[str]:
    rest = len(items) - _MOST_LINES
    return [*items[:_MOST_LINES], f"And {rest:,} more."] if rest > 0 else items


def gate_summary(gate: Gate, *, name: str, gate_on: str, verdict: str, summary: str) -> str:
    """Markdown for a CI page. Users' text stays text."""
    return fill(
        "gate_summary.md",
        gate=gate,
        name=name,
        gate_on=gate_on,
        verdict=verdict,
        summary=summary,
        first=_first,
    )


def run_summary(run: Run, gate: Gate, conclusion: Conclusion) -> str:
    name, gate_on = run.params.name, "" if run.params.gold else run.params.gate_on
    verdict, summary = conclusion.headline.lower(), conclusion.summary
    return gate_summary(gate, name=name, gate_on=gate_on, verdict=verdict, summary=summary)


def save_gate(run: Run, gate: Gate, conclusion: Conclusion) -> None:
    run.save_facts("gate", asdict(gate))
    (run.folder / "gate.md").write_text(run_summary(run, gate, conclusion), encoding="utf-8")


def add_to_ci_page(markdown: str) -> None:
    """Append to the job's summary page, under GitHub Actions."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as page:
                page.write(f"\n{markdown}")
        except OSError as error:
            raise InputError(
                f"Cannot write to {path}: {error.strerror}. Correct GITHUB_STEP_SUMMARY, or unset it."
            ) from None
