"""The sections of a de-identification report, with every figure beside its counts and interval."""

from typing import Any

import pandas as pd

from audit_lib.findings.figures import DETECTED_WORDS
from audit_lib.findings.record import Conclusion
from audit_lib.findings.wording import HIDDEN, INSUFFICIENT, METRIC_NAMES, interval, is_hidden
from audit_lib.params.schema import Params
from audit_lib.report.conclusion import first_screen
from audit_lib.report.html import Html, folded, render, say, show
from audit_lib.report.tables import rate_grid
from audit_lib.spans.diagnosis import FACTOR_WORDS, LIKE_WORDS
from audit_lib.spans.figures import kind_names
from audit_lib.spans.rates import LEAKAGE, with_owners, worst_first
from audit_lib.spans.report import FairnessReport
from audit_lib.store.folder import Run
from audit_lib.text import lines, plural, points


def opening(run: Run, report: FairnessReport, conclusion: Conclusion) -> Html:
    subtitle = f"De-identification audit of the model “{report.model}” on “{report.suite}”, {run.started}"
    title = run.params.title or run.params.name
    return first_screen(conclusion, title=title, subtitle=subtitle, warnings=report.warnings)


def _grid(rates: pd.DataFrame, rows: pd.DataFrame, title: str, unit: str, params: Params) -> pd.DataFrame:
    """The rates in the order of their leakage `rows`, each under its `name` and the documents behind it."""
    names = {}
    for row in rows.itertuples():
        size = "" if is_hidden(row) else plural(row.support, unit)
        names[row.attribute, row.group] = lines(row.name, size)
    return rate_grid(rates, names, params, title)


def rate_tables(report: FairnessReport, params: Params) -> Html:
    """Each attribute's groups, worst first. Pairs of attributes, and group × label, are folded away."""
    shown = Html()
    for attribute, own in with_owners(report.rates).groupby("first_attribute", sort=False):
        own = own.assign(name=own["first_group"] + (", " + own["label"].astype("string")).fillna(""))
        alone, paired = own[own["label"].isna()], own[own["label"].notna()]
        grid = _grid(alone, worst_first(alone), "Group", report.unit, params)
        table = show(grid, f"Rates by {attribute}, with 95% intervals and counts", most=20, file="rates")
        shown += table if attribute in report.attributes else folded(f"Rates by {attribute}", table)
        if paired["label"].nunique() > 1:
            grid = _grid(paired, worst_first(paired), "Group and label", report.unit, params)
            caption = f"Rates by {attribute} and label"
            shown += folded(caption, show(grid, caption, file="rates"))
    return shown


def kind_table(report: FairnessReport, params: Params) -> Html:
    rates = report.factor_rates.assign(name=kind_names)
    grid = _grid(rates, rates[rates["metric"] == LEAKAGE], "Kind", report.unit, params)
    return show(grid, "Rates by kind of identifier", file="factor_rates")


def like_table(like: pd.DataFrame) -> Html:
    rows = [
        {
            "Group": f"{row.group}\nagainst {row.reference}, in {METRIC_NAMES[row.metric]}",
            "Allowing for": FACTOR_WORDS.get(row.factor, row.factor),
            "Gap in points\n95% interval": _like_gap(row),
            "Result": LIKE_WORDS[row.result],
        }
        for row in like.itertuples()
    ]
    return show(pd.DataFrame(rows), "Each gap again, among identifiers that are alike", file="like_for_like")


def _like_gap(row: Any) -> str:
    if row.result == "insufficient":
        return INSUFFICIENT
    size = lines(points(row.difference, signed=True), interval(row.low, row.high, signed=True))
    return HIDDEN if is_hidden(row) else size


def data_gap_table(report: FairnessReport, params: Params) -> Html:
    things, least = f"{report.unit}s", f"{params.min_count:,}"
    table = report.data_gaps[["attribute", "group", "denominator", "records_needed"]].astype(object)
    table = table.fillna(HIDDEN).rename(columns={"denominator": things, "records_needed": "more needed"})
    shown = show(table, f"Groups with fewer than {least} {things}", file="data_gaps")
    shown = shown or say(
        f"No named group has fewer than the {least} {things} that it takes to rule out a gap."
    )
    if not params.expected_groups:
        shown += say("No groups were listed as expected, so an absent one would go unnoticed.")
    return shown


def method(run: Run, report: FairnessReport) -> Html:
    words = {"unit": report.unit, "detected": DETECTED_WORDS[run.params.match]}
    return render("spans_method", report=report, params=run.params, provenance=run.provenance, **words)
