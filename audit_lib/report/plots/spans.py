"""Plots of how identifiers leak, and of the rates behind each finding."""

import pandas as pd
from matplotlib.figure import FigureBase
from matplotlib.ticker import PercentFormatter

from audit_lib.findings.record import Finding
from audit_lib.measure.groups import FEWEST_TESTED
from audit_lib.params.schema import Params
from audit_lib.report.plots.dots import MOST_DOTS, dot_panel, dots_of
from audit_lib.report.plots.figure import (
    INK,
    SKY,
    Panel,
    Plot,
    caption,
    draw_bars,
    drawable,
    marked,
    panel,
    stack,
    text_of,
)
from audit_lib.report.plots.rates import RATE_COLUMNS, plot_rates, rate_axis
from audit_lib.spans.coverage import OUTCOMES
from audit_lib.spans.rates import failures, leading_failures, testable, with_owners
from audit_lib.spans.report import FairnessReport

_KINDS = {"length": "{} characters", "letters": "{} letters"}


def kind_names(factor_rates: pd.DataFrame) -> list[str]:
    kinds = zip(factor_rates["factor"], factor_rates["category"], strict=True)
    return [_KINDS.get(factor, "{1} {0}").format(kind, factor) for factor, kind in kinds]


def plot_kinds(factor_rates: pd.DataFrame) -> Plot:
    """Draw leakage by the identifier's length and letters.

    Parameters
    ----------
    factor_rates : DataFrame
        What `kind_rates` gave.

    Examples
    --------
    >>> wb.plot_kinds(wb.kind_rates(run))
    """
    rows = drawable(factor_rates, "factor_rates", "factor", "category", *RATE_COLUMNS)
    metric = min(rows["metric"], key=lambda name: name != "leakage_rate", default="leakage_rate")
    rows = rows[rows["metric"] == metric]
    if (usual := rows["factor"].isin(_KINDS)).any():
        rows = rows[usual]
    rows = rows.assign(group=kind_names(rows)).dropna(subset="value")
    sound = rows[~marked(rows, "insufficient")]
    highest = sound.loc[sound["value"].idxmax()] if sound["value"].nunique() > 1 else None
    words = caption(
        "kinds",
        metric=metric,
        highest=highest,
        some_small=len(sound) < len(rows),
        axis=rate_axis(metric, None),
    )
    return stack([dot_panel(dots_of(rows), words, from_zero=True)], "kinds")


def plot_outcomes(outcomes: pd.DataFrame, rates: pd.DataFrame) -> Plot:
    """Draw each group's shares of identifiers that were missed outright and cut short.

    Parameters
    ----------
    outcomes, rates : DataFrame
        The run's tables of those names.

    Examples
    --------
    >>> wb.plot_outcomes(run.load("outcomes"), run.load("rates"))
    """
    keys = ["attribute", "group"]
    rates = drawable(rates, "rates", *keys, "metric", "value", "insufficient")
    tested = ~marked(rates, "insufficient") | (rates.get("support", 0) >= FEWEST_TESTED)
    sound = rates[(rates["metric"] == "leakage_rate") & tested]
    counts = drawable(outcomes, "outcomes", *keys, *OUTCOMES)[[*keys, *OUTCOMES]]
    counts = counts.merge(sound[[*keys, "value"]], on=keys).dropna()
    panels = [
        _outcomes(rows.sort_values(["value", "group"], ascending=[False, True]).set_index("group"))
        for _, rows in counts.groupby("attribute", sort=False)
    ]
    return stack(panels, "outcomes")


def _outcomes(worst_first: pd.DataFrame) -> Panel | None:
    counts = worst_first.head(MOST_DOTS)[list(OUTCOMES)]
    total, shares = counts.sum(), counts.div(counts.sum(axis=1), axis=0)
    if not total["missed"] + total["cut_short"]:
        return None

    def draw(figure: FigureBase) -> None:
        axes = figure.subplots()
        missed = draw_bars(axes, shares["missed"], True, "Share of the group’s identifiers")
        partly = axes.barh(
            range(len(shares)), shares["cut_short"], 0.6, shares["missed"], color=SKY, hatch="///"
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        names = ["Missed outright", "Masked in part"]
        axes.legend([missed, partly], names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)

    return panel(draw, 1.2 + 0.34 * len(shares), "outcomes", total=total, shares=shares)


def plot_finding(finding: Finding, report: FairnessReport, params: Params) -> Plot:
    """The groups' rates behind a gap or a ceiling."""

    def own(table: pd.DataFrame, label: str) -> pd.DataFrame:
        same = (table["first_attribute"] == finding.attribute) & (table["metric"] == finding.metric)
        return table[same & (text_of(table, "label") == label)]

    label = ""
    if finding.kind == "gap":
        leading = leading_failures(report.comparisons)
        label = text_of(leading[leading["first_attribute"] == finding.attribute], "label").iat[0]
    rates, found = own(with_owners(report.rates), label), own(failures(report.comparisons), label)
    rates = rates.assign(group=rates["first_group"], flagged=rates["first_group"].isin(found["worse_group"]))
    plot = plot_rates(testable(rates), params)
    if plot and finding.kind == "ceiling":
        plot.axes[0].axvline(params.max_leakage or 0, color=INK, linestyle="--", linewidth=1)
        plot.note += " The dashed line is the ceiling."
    return plot
