"""The audit, the diagnosis and the conclusion, saved to a run folder and loaded back."""

from dataclasses import fields
from typing import Any

from audit_lib.errors import InputError
from audit_lib.explain.diagnosis import Diagnosis
from audit_lib.findings.record import Conclusion
from audit_lib.measure.audit import FACTS, TABLES, Audit
from audit_lib.measure.views import rates_from_views
from audit_lib.store.folder import Run, read_json, write_json
from audit_lib.store.migration import migrated_audit_tables, migrated_conclusion, migrated_diagnosis


def save_audit(run: Run, audit: Audit) -> None:
    """Its small counts are hidden already, figure by figure, so `run.save` would hide too much."""
    run.write(**{name: audit[name] for name in TABLES})
    run.save_facts("audit", {name: audit[name] for name in FACTS})


def load_audit(run: Run) -> Audit:
    if not (saved := run.facts("audit")):
        raise InputError(f"{run.folder.name} holds no audit. Run notebook 03, with its `save_audit` cell.")
    facts: dict[str, Any] = {
        name: tuple(one) if isinstance(one, list) else one for name, one in saved.items()
    }
    own = [one.name for one in fields(Audit) if one.name in TABLES]
    viewed = {"label": ("rates", "confusion"), "outcome": ("outcome_rates", "outcome_confusion")}
    stored = {name: run.load(name) for name in (*own, *viewed["label"], *viewed["outcome"])}
    tables = migrated_audit_tables(stored, run.params.groups)
    views = {
        truth: (tables.pop(rates), tables.pop(confusion)) for truth, (rates, confusion) in viewed.items()
    }
    rates = rates_from_views(views, facts["references"])
    return Audit(all_rates=rates, sweep=lambda _: run.load("thresholds"), **tables, **facts)


def load_diagnosis(run: Run) -> Diagnosis:
    names = [one.name for one in fields(Diagnosis) if one.name != "adjusted" or run.params.controls]
    return migrated_diagnosis({name: run.load(name) for name in names})


def save_conclusion(run: Run, conclusion: Conclusion) -> None:
    write_json(run.folder / "findings.json", conclusion.to_dict())


def load_conclusion(run: Run) -> Conclusion:
    return Conclusion.from_dict(migrated_conclusion(read_json(run.folder / "findings.json")))
