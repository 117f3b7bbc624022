"""Proxies, and what each repair costs and leaves."""

import pandas as pd
from matplotlib.figure import FigureBase

from audit_lib.findings.names import Names, Words
from audit_lib.findings.repairs import gap_words, repair_words
from audit_lib.params.schema import Params
from audit_lib.report.plots.dots import Dot, draw_dots
from audit_lib.report.plots.figure import (
    BAND,
    BLUE,
    GREY,
    INK,
    VERMILION,
    Panel,
    Plot,
    draw_bars,
    drawable,
    name_rows,
    panel,
    short,
    stack,
)

_MOST_FEATURES = 8


def plot_proxies(importance: pd.DataFrame, shares: pd.DataFrame, params: Params | None = None) -> Plot:
    """Draw what reveals each attribute beside each feature's share of its gap.

    Parameters
    ----------
    importance : DataFrame
        The probe's permutation importances.
    shares : DataFrame
        What `gap_shares` gave.
    params : Params, optional
        They supply the report's words and the targets.

    Examples
    --------
    >>> wb.plot_proxies(importance, contributions, params)
    """
    keys = ("attribute", "feature", "importance")
    importance = drawable(importance, "importance", *keys).dropna(subset="importance")
    shares = drawable(shares, "shares", *keys, "group", "reference", "share").dropna(subset="share")
    names = Names(params)
    importance, shares = (
        one.assign(feature=one["feature"].map(names.column)) for one in (importance, shares)
    )
    panels = [
        _panel(str(attribute), rows, shares[shares["attribute"] == attribute], names)
        for attribute, rows in importance.groupby("attribute", sort=False)
    ]
    return stack(panels, "proxies")


def _panel(attribute: str, importance: pd.DataFrame, shares: pd.DataFrame, names: Names) -> Panel:
    reveals = importance.set_index("feature")["importance"].nlargest(_MOST_FEATURES).clip(lower=0)
    lead = reveals.index[0]
    name, pair, widest = names.attribute(attribute), [], None
    columns = [(f"Reveals {name}", "Fall in probe AUC", reveals)]
    if len(pairs := shares[shares["feature"] == lead]):
        group, reference = pairs.loc[pairs["share"].abs().idxmax(), ["group", "reference"]]
        own = shares[(shares["group"] == group) & (shares["reference"] == reference)].set_index("feature")
        columns.append(("Moves scores", "Mean SHAP size", own["importance"].reindex(reveals.index)))
        columns.append(("Parts the groups", "Share of the gap", own["share"].reindex(reveals.index)))
        widest = own["share"].abs().idxmax()
        pair = [names.who(attribute, group), names.who(attribute, reference)]

    def draw(figure: FigureBase) -> None:
        row = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
        for axes, (heading, unit, sizes) in zip(row, columns, strict=True):
            draw_bars(axes, sizes, sizes.index.to_series() == lead, short(unit, 11))
            axes.set_title(short(heading, 11, most=3))
            axes.locator_params(axis="x", nbins=2)

    facts = {"name": name, "lead": lead, "pair": pair, "widest": widest, "columns": columns}
    return panel(draw, 1.4 + 0.33 * len(reveals), "proxies", **facts)


_PICKS = {"recommended": "Recommended", "stopgap": "Stopgap", "trade-off": "Nearest"}
# The frontier is followed to this many times the allowed loss below today's AUC, and at least this far.
_LOSSES_SHOWN, _LEAST_SHOWN = 3, 0.03


def plot_frontier(tried: pd.DataFrame, params: Params) -> Plot:
    """`tried` are rows of `repair_verdicts` that have an AUC and a ratio."""
    lead, best = tried.iloc[0], tried[tried["pick"].notna()]
    ratio, original = lead["ratio"] - lead["ratio_change"], lead["auc"] - lead["performance_change"]
    auc = original - lead.get("earlier_cost", 0)
    words = Words(params)
    pair = [words.label(lead.get("attribute", ""), lead[side]) for side in ("group", "reference")]
    aware = tried["attribute_aware"].astype(bool)
    blind = tried[~aware & (tried["result"] != "control")]
    edge = frontier(pd.concat([blind, pd.DataFrame({"ratio": [ratio], "auc": [auc]})]))
    loss = params.limits.performance_loss
    affordable = edge.loc[edge["auc"] >= auc - max(_LOSSES_SHOWN * loss, _LEAST_SHOWN), "auc"]
    floor = min([auc - loss, *affordable, *best["auc"]])
    near = tried["auc"] >= floor
    top = max([original, *tried["auc"]])
    margin = max((top - floor) / 12, 0.0005)

    def draw(figure: FigureBase) -> None:
        axes = figure.subplots()
        axes.axhspan(original - loss, original, color=BAND, linewidth=0)
        axes.axvline(params.limits.impact_warning, color=GREY, linestyle=":", linewidth=1)
        for rows, marker, colour, label in (
            (blind[blind["auc"] >= floor], "o", BLUE, "Candidates"),
            (tried[aware & near], "x", GREY, "Uses the attribute"),
        ):
            if len(rows):
                axes.plot(rows["ratio"], rows["auc"], marker, color=colour, ms=4.5, alpha=0.7, label=label)
        axes.plot(ratio, auc, "s", color=INK, markersize=7, label="Today")
        for row in best.itertuples():
            axes.plot(row.ratio, row.auc, "*", color=VERMILION, markersize=14, label=_PICKS[row.pick])
        axes.set(xlim=axes.get_xlim(), ylim=(floor - margin, top + margin))
        axes.plot(edge["ratio"], edge["auc"], color=BLUE, linewidth=1, label="Frontier", zorder=1.5)
        axes.set_xlabel(short("Ratio of rates, {} over {}".format(*pair), 44))
        axes.set_ylabel(short(f"AUC against {words.truth(lead['truth'])}", 32))
        figure.legend(loc="outside lower center", ncols=2)

    return stack([panel(draw, 3.8, "frontier", params=params, edge=edge, below=tried["auc"][~near])])


def frontier(points: pd.DataFrame) -> pd.DataFrame:
    """The points that no other beats both in AUC and in nearness to parity, in order of ratio."""
    nearness = points["ratio"].where(points["ratio"] <= 1, 1 / points["ratio"])
    ranked = points.assign(nearness=nearness).sort_values(["nearness", "auc"], ascending=False)
    return ranked[ranked["auc"] > ranked["auc"].cummax().shift(fill_value=0)].sort_values("ratio")


def _plot_gaps_and_errors(repairs: pd.DataFrame, tried: pd.DataFrame, params: Params) -> Plot:
    words, harm = Words(params), tried["harm"].iat[0]
    gaps, errors = (
        repairs[repairs["measure"] == name].set_index("repair").reindex(tried["repair"])
        for name in (harm, "error")
    )
    names = [
        repair_words(row.repair, words).partition(", strength")[0] + " †" * row.attribute_aware
        for row in tried.itertuples()
    ]
    roles = ["marked" if picked else "plain" for picked in tried["pick"].notna()]
    what, unit = gap_words(harm, words)
    columns = [(f"Gap, {unit}" if unit else "Gap", [gaps["before"] + gaps[end] for end in _CHANGE])]
    if errors["after"].notna().any():
        columns.append(("Change in error, %", [100 * errors[end] / errors["before"] for end in _CHANGE]))

    def draw(figure: FigureBase) -> None:
        row = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
        row[0].axvline(gaps["before"].mean(), color=GREY, linestyle="--", linewidth=1)
        for axes in row[1:]:
            axes.axvline(100 * params.limits.performance_loss, color=GREY, linestyle=":", linewidth=1)
        for axes, (heading, ends) in zip(row, columns, strict=True):
            axes.axvline(0, color=BAND, linewidth=1.2)
            draw_dots(axes, list(map(Dot, names, *ends, roles)))
            axes.set_xlabel(short(heading, 11))
            name_rows(axes, names)

    facts = {"what": what, "gaps": gaps, "errors": errors.dropna(subset="after"), "picked": "marked" in roles}
    drawn = [panel(draw, 1 + 0.55 * len(tried), "gaps_and_errors", **facts)]
    return stack(drawn if gaps["after"].notna().any() else [], "repairs")


_CHANGE = ("change", "low", "high")
GAPS = {"selection_gap": "Among all", "label_gap": "By the label", "outcome_gap": "By the outcome"}


def plot_repairs(repairs: pd.DataFrame, verdicts: pd.DataFrame, params: Params) -> Plot:
    """Draw each repair's performance against its impact ratio, or else the gaps that it leaves.

    For amounts and rankings it draws the best candidate of each kind, with its gap and its change in error.

    Parameters
    ----------
    repairs, verdicts : DataFrame
        What `try_repairs` gave.
    params : Params
        The run's params.

    Examples
    --------
    >>> wb.plot_repairs(repairs, verdicts, params)
    """
    if not params.measured.binary and len(repairs):
        return _plot_gaps_and_errors(repairs, verdicts[verdicts["finalist"]], params)
    if {"auc", "ratio"} <= set(verdicts) and len(tried := verdicts.dropna(subset=["auc", "ratio"])):
        return plot_frontier(tried, params)
    repairs = drawable(repairs, "repairs", "repair", "measure", "before", "after", "low", "high")
    verdicts = drawable(verdicts, "verdicts", "repair", "result", "attribute_aware")
    tried = verdicts[(verdicts["result"] != "not tried") & verdicts["repair"].isin(repairs["repair"])]
    gaps = {
        gap: repairs[repairs["measure"] == gap].set_index("repair").reindex(tried["repair"]) for gap in GAPS
    }
    gaps = {gap: rows for gap, rows in gaps.items() if rows["after"].notna().any()}

    names = tried["repair"].mask(tried["attribute_aware"].astype(bool), tried["repair"] + " †")

    def draw(figure: FigureBase) -> None:
        row = figure.subplots(1, len(gaps), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (gap, rows) in zip(row, gaps.items(), strict=True):
            metric = "selection_rate" if gap == "selection_gap" else params.measured.opportunity[0]
            target = 100 * params.target(metric)
            axes.axvspan(-target, target, color=BAND, linewidth=0)
            axes.axvline(0, color="white", linewidth=1.2)
            axes.axvline(100 * rows["before"].mean(), color=GREY, linestyle="--", linewidth=1)
            ends = (rows["after"], rows["before"] + rows["low"], rows["before"] + rows["high"])
            draw_dots(axes, list(map(Dot, names, *(100 * end for end in ends))))
            axes.set(title=short(GAPS[gap], 10), xlabel="Gap, points")
            name_rows(axes, names)
            axes.spines["left"].set_visible(True)

    facts = {"gaps": gaps, "titles": GAPS, "results": list(tried["result"])}
    return stack([panel(draw, 1 + 0.42 * len(tried), "gaps_left", **facts)] if gaps else [], "repairs")
