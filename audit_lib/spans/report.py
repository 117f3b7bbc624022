"""The result of a de-identification audit: its tables, and their stored form."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any

import pandas as pd

from audit_lib.measure.verdicts import worst
from audit_lib.measure.views import records
from audit_lib.params.schema import EXAMPLE, GOLDEN
from audit_lib.spans.rates import LEAKAGE, METRICS, RECALL, exact_leakage
from audit_lib.store.folder import Run
from audit_lib.store.migration import migrated_span_facts, migrated_span_tables
from audit_lib.text import lines

GAP_COLUMNS = [
    *("attribute", "group", "reference", "metric", "difference", "low", "high", "status", "significant"),
    *("p_value", "p_adjusted", "limit", "bound", "records_to_settle"),
]
_TOY = "The model is a toy set of rules that comes with the workbook, with a known fault left in."
_INVENTED = (
    "The golden suite is invented, and its groups are the languages that its names come from. "
    "They are not people’s identities, and real notes may give other results."
)


@dataclass(frozen=True)
class GroupResult:
    """Point values with their counts. None is undefined or hidden. The intervals are in `rates`."""

    leakage_rate: float | None
    recall: float | None
    over_redaction: float | None
    leaked_chars: int | None
    total_chars: int | None
    detected_spans: int | None
    span_count: int | None

    @property
    def covered_chars(self) -> int | None:
        return None if self.total_chars is None else self.total_chars - (self.leaked_chars or 0)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"covered_chars": self.covered_chars}

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]


@dataclass(frozen=True, repr=False)
class FairnessReport:
    """Leakage and recall by group. A `leakage_disparity` of 0 is parity.

    `per_group` and the disparity describe the first of `attributes`. The gate judges them all.
    `leaks` and `missing_predictions` name documents by id, and are empty where counts are hidden.
    """

    suite: str
    model: str
    documents: int
    attributes: list[str]
    worst_group: str | None
    over_ceiling: list[tuple[str, str, bool]]
    references: dict[str, str]
    missing_predictions: list[str]
    notes: Sequence[str]
    rates: pd.DataFrame
    totals: pd.DataFrame
    comparisons: pd.DataFrame
    data_gaps: pd.DataFrame
    outcomes: pd.DataFrame
    factor_rates: pd.DataFrame
    leaks: pd.DataFrame
    missing_note: str = ""
    verdicts: dict[str, str] = field(default_factory=dict)
    gate_reasons: list[str] = field(default_factory=list)
    doubts: Sequence[str] = ()
    cautions: Sequence[str] = ()
    waived: Sequence[str] = ()
    gate_notes: Sequence[str] = ()
    unit: str = "document"
    untested: str = ""
    # What fails the gate on the figures as measured, each after the id by which it can be waived.
    objections: Sequence[tuple[str, str]] = ()

    @property
    def model_name(self) -> str:
        return self.model

    @property
    def fixture_count(self) -> int:
        return self.documents

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    @property
    def all_rates(self) -> pd.DataFrame:
        return self.rates

    @cached_property
    def per_group(self) -> dict[str, GroupResult]:
        rows = self.rates[self.rates["attribute"] == self.attributes[0]]
        return {str(group): _group_result(own) for group, own in rows.groupby("group", sort=False)}

    @property
    def leakage_disparity(self) -> float | None:
        """The highest leakage minus the lowest, unless any is hidden."""
        if not self.per_group or any(one.leakage_rate is None for one in self.per_group.values()):
            return None
        leaked = exact_leakage(self.rates, self.attributes[0]).values()
        return float(max(leaked) - min(leaked))

    @property
    def worst_group_leakage(self) -> float | None:
        return self.per_group[self.worst_group].leakage_rate if self.worst_group else None

    @property
    def overall(self) -> GroupResult:
        return _group_result(self.totals)

    @property
    def passed(self) -> bool:
        """Whether the gate passes."""
        return not self.gate_reasons

    @property
    def gate(self) -> dict[str, Any]:
        outcome = {"passed": self.passed, "reasons": self.gate_reasons}
        waivers = {"waived": list(self.waived), "notes": list(self.gate_notes)}
        return outcome | waivers if self.waived or self.gate_notes else outcome

    @property
    def verdict(self) -> str:
        """The worst of the attributes' verdicts."""
        return worst(self.verdicts.values())

    @property
    def gaps(self) -> pd.DataFrame:
        """Each group's rate minus its reference's."""
        rows = self.comparisons[self.comparisons["kind"] == "gap"]
        return rows[[name for name in (*GAP_COLUMNS, "hidden") if name in rows]].reset_index(drop=True)

    @property
    def warnings(self) -> list[str]:
        toy = _TOY if self.model == EXAMPLE else ""
        invented = _INVENTED if self.suite == GOLDEN else ""
        return list(filter(None, [*self.doubts, *self.cautions, self.missing_note, toy, invented]))

    def to_dict(self) -> dict[str, Any]:
        """JSON types only. It leaves out `leaks`, which has a row a span."""
        names = ("suite", "model", "documents", "leakage_disparity", "worst_group", "worst_group_leakage")
        judged = ("gate", "verdict", "references", "missing_predictions", "warnings")
        tables = ("rates", "totals", "gaps", "data_gaps", "outcomes", "factor_rates")
        return {
            "per_group": {group: result.to_dict() for group, result in self.per_group.items()},
            "overall": self.overall.to_dict(),
            **{name: getattr(self, name) for name in (*names, *judged, "model_name", "fixture_count")},
            "notes": list(self.notes),
            **{name: records(getattr(self, name)) for name in tables},
        }

    def __repr__(self) -> str:
        table = pd.DataFrame(
            {group: asdict(result) for group, result in self.per_group.items()}, index=METRICS
        )
        gate = "passed" if self.passed else "failed"
        rows = table.T.to_string(float_format="{:.3f}".format)
        return lines(f"{self.model} on {self.suite}: the gate {gate}", rows, *self.cautions)


def _group_result(rows: pd.DataFrame) -> GroupResult:
    by_metric = {row["metric"]: row for row in records(rows)}
    counts = (
        by_metric[metric][side] for metric in (LEAKAGE, RECALL) for side in ("numerator", "denominator")
    )
    return GroupResult(*(by_metric[metric]["value"] for metric in METRICS), *counts)


_PRIVATE = ("leaks", "missing_predictions")
_TABLES = [one.name for one in fields(FairnessReport) if one.type is pd.DataFrame and one.name != "leaks"]
_FACTS = [one.name for one in fields(FairnessReport) if one.name not in (*_TABLES, *_PRIVATE)]


def save_report(run: Run, report: FairnessReport) -> None:
    run.write(gaps=report.gaps, **{name: getattr(report, name) for name in _TABLES})
    names = (*_FACTS, "leakage_disparity", "worst_group_leakage")
    run.save_facts("spans", {name: getattr(report, name) for name in names})


def load_report(run: Run) -> FairnessReport:
    """The shared part of the report, which names no document."""
    tables = migrated_span_tables({name: run.load(name) for name in _TABLES})
    facts = migrated_span_facts(run.facts("spans"), [one.title for one in run.params.findings])
    stored = {name: one for name, one in facts.items() if name in _FACTS} | tables
    return FairnessReport(**stored, leaks=pd.DataFrame(), missing_predictions=[])
