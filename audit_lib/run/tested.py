"""Whether one run can be set beside another: what its params change, and which checks it made."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from audit_lib.explain.diagnosis import FLIPPING, rows_of
from audit_lib.findings.record import Finding
from audit_lib.findings.segments import kind_of
from audit_lib.findings.wording import scope_of
from audit_lib.measure.rules import OVER_THE_LIMIT
from audit_lib.measure.sums import where_of
from audit_lib.measure.verdicts import FAILING
from audit_lib.store.folder import Run
from audit_lib.store.migration import migrated_comparisons
from audit_lib.text import fold

# The params that say what is audited.
SUBJECT = ("name", "amount", "rank", "stages", "adverse", "gold")
# The params that change what a figure means, so that a move need not be the model's doing.
MEANING = (
    *("label", "label_positive", "outcome", "outcome_positive", "decision_positive", "filter", "bands"),
    *("coding", "weight", "actual", "tiers", "own_metrics", "probabilities", "metrics", "limits", "controls"),
    *("min_count", "match", "match_labels", "label_map", "max_disparity", "max_leakage"),
)
# For each kind of finding, the table that has a row for each attribute on which its check ran.
_TABLES = {
    **dict.fromkeys(("label", "selective_labels", "biased_feature"), "label_effects"),
    **dict.fromkeys(("threshold", "ranking", "calibration", "base_rate"), "patterns"),
    **dict.fromkeys(("proxy", "driver"), "probe"),
    **{"direct_use": "direct_use", "missingness": "missingness", "change": "changes", "strata": "stratified"},
}
_FURTHER = ("adjusted", "explained", "latest", "top")


def differing(one: Mapping[str, Any], other: Mapping[str, Any], keys: tuple[str, ...]) -> list[str]:
    """Those of the keys whose values differ. An absent key counts as empty."""
    return [key for key in keys if (one.get(key) or None) != (other.get(key) or None)]


class Checks:
    """The checks that a run made. Each of its tables is read once, when it is first needed."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._tables: dict[str, pd.DataFrame] = {}

    def was_tested(self, finding: Finding, found_in: Run) -> bool:
        """Whether this run made the check that gave a finding in another, on that finding's group."""
        if finding.source != "workbook" or finding.id == "missing-predictions":
            return True
        if finding.kind == "representation":
            return bool(self._rows("rates", finding, group=finding.group))
        if finding.kind in ("gap", "non_answer"):
            measure = {"truth": finding.truth, "metric": finding.metric} if finding.metric else {}
            return any(_judges(row, finding) for row in self._rows("comparisons", finding, **measure))
        if finding.kind in (*_FURTHER, "left_out") and _divisions(found_in) - _divisions(self.run):
            return False
        if finding.kind in _FURTHER:
            # An intersection has a further comparison only while it fails, so the raw one stands in.
            basis = "latest" if finding.kind == "latest" else "controls"
            stands_in = finding.attribute not in self.run.params.groups
            stands_in &= bool(rows_of(self._load("further_comparisons"), basis=basis))
            compared = self._rows("comparisons" if stands_in else "further_comparisons", finding)
            kind = "adjusted" if finding.kind == "explained" else finding.kind
            return any(_judges(row, finding) for row in compared if stands_in or kind_of(row) == kind)
        table = "twins" if "metrics/twins.csv" in finding.evidence else _TABLES.get(finding.kind)
        needs_model = table == "direct_use" or finding.kind == "driver"
        needs_model |= finding.kind == "proxy" and finding.severity in FAILING
        if needs_model and rows_of(self._load("skipped"), check=FLIPPING):
            return False
        pattern = {"pattern": finding.kind} if table == "patterns" else {}
        if table and not self._rows(table, finding, **pattern):
            return False
        known = self._rows("rates", finding, group=finding.group) if finding.group else [None]
        return any(row is None or not row.insufficient for row in known)

    def may_remain(self, finding: Finding, found_in: Run) -> bool:
        """Whether the finding's gap is still over its limit in this run, or could be as wide as it was."""
        if finding.kind not in ("gap", "adjusted", "latest", "top"):
            return False
        now = self._gaps(finding)
        unsettled = {
            key: row for key, row in now.items() if row.standing == "unsettled" and row.kind == "gap"
        }
        for key, was in Checks(found_in)._gaps(finding).items() if unsettled else ():
            if (row := unsettled.get(key)) and finding.reference in (row.group, row.reference):
                earlier = was.difference if was.group == row.group else -was.difference
                if not (earlier < row.difference_low or earlier > row.difference_high):
                    return True
        return any(row.standing in ("small_group", "unconfirmed") for row in now.values())

    def _gaps(self, finding: Finding) -> dict[tuple, Any]:
        """The run's raw and further comparisons of the finding's group, on its measure and in its segment."""
        return {
            (row.kind, row.truth, frozenset((row.group, row.reference)), where_of(row), scope_of(row)): row
            for table in ("comparisons", "further_comparisons")
            for row in self._rows(table, finding, metric=finding.metric)
            if finding.group in (row.group, row.reference) and where_of(row)[0] == finding.segment
        }

    def _rows(self, table: str, finding: Finding, **equal: str) -> list[Any]:
        return rows_of(self._load(table), attribute=finding.attribute, **equal)

    def _load(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            table = self.run.load(name)
            self._tables[name] = migrated_comparisons(table) if name == "comparisons" else table
        return self._tables[name]


def _divisions(run: Run) -> set[str]:
    """The columns that the run holds equal or audits apart. A gap may show only with all of them."""
    params = run.params
    return set(map(fold, (*params.by, *params.stages, *params.strata, *params.controls)))


def _judges(row: Any, finding: Finding) -> bool:
    """Whether a comparison had enough of the finding's group, in the finding's segment."""
    named = {row.group, row.reference}
    is_about = not finding.group or finding.group in named or finding.group.startswith("pool of ")
    is_judged = row.status in ("pass", *OVER_THE_LIMIT) and len(named) == 2
    return is_about and is_judged and finding.segment == where_of(row)[0]
