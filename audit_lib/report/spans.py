"""The sections that only a de-identification report has. Their wording is in the `spans_` templates."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from audit_lib.findings.gate import Gate
from audit_lib.findings.names import Names
from audit_lib.findings.wording import WITHHELD, is_hidden
from audit_lib.report.conclusion import Sections
from audit_lib.report.figures import picture
from audit_lib.report.html import Html, render
from audit_lib.report.plots.spans import kind_names, plot_finding
from audit_lib.report.tables import comparisons_table, rate_grid
from audit_lib.spans.rates import with_owners, worst_first
from audit_lib.spans.report import FairnessReport
from audit_lib.text import lines, plural


@dataclass(repr=False)
class SpanReport(Sections):
    """The sections of the report on a de-identification model."""

    audit: FairnessReport
    outcome: Gate

    def findings(self) -> Html:
        """Where a finding's own figures are hidden, a picture of the other groups would mislead."""
        shown = [one for one in self.conclusion.findings if one.magnitude != WITHHELD]
        drawn = [one for one in shown if one.kind in ("gap", "ceiling")]
        pictures = {one.id: picture(plot_finding(one, self.audit, self.params)) for one in drawn}
        return self._cards(pictures, "whole")

    def gate(self) -> Html:
        return self._section("gate", gate=self.outcome)

    def rates(self) -> Html:
        rates, label = with_owners(self.audit.rates), Names(self.params).label
        names = [
            label(row.first_attribute, row.first_group) + (f", {row.label}" if pd.notna(row.label) else "")
            for row in rates.itertuples()
        ]
        return self._section(
            "rates",
            rates=rates.assign(name=names),
            grid=lambda rows, title: self._grid(rows, worst_first(rows), title),
            gaps=comparisons_table(self.audit.comparisons, self.params, most=20),
        )

    def kinds(self) -> Html:
        kinds = self.audit.factor_rates.assign(name=kind_names)
        grid = self._grid(kinds, kinds[kinds["metric"] == "leakage_rate"], "Kind")
        return self._section("kinds", kinds=grid, like_for_like=self.run.load("like_for_like"))

    def not_audited(self) -> Html:
        return self._section("not_audited")

    def method(self) -> Html:
        return self._section("method", provenance=self.run.provenance)

    def _section(self, name: str, **facts: Any) -> Html:
        return render(f"spans_{name}", report=self.audit, params=self.params, **facts)

    def _grid(self, rates: pd.DataFrame, rows: pd.DataFrame, title: str) -> pd.DataFrame:
        """The rates in the order of their leakage `rows`, each under its `name` and the cases behind it."""
        names = {
            (row.attribute, row.group): lines(
                row.name, "" if is_hidden(row) else plural(row.support, self.audit.unit)
            )
            for row in rows.itertuples()
        }
        return rate_grid(rates, names, self.params, title)
