"""Per-group score distributions, ROC curves, calibration, and rates as the threshold moves."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import FigureBase
from matplotlib.ticker import PercentFormatter

from audit_lib.findings.names import Names, Words
from audit_lib.params.schema import Params
from audit_lib.report.plots.figure import (
    COLOURS,
    GREY,
    INK,
    Panel,
    Plot,
    drawable,
    marked,
    overall,
    panel,
    short,
    stack,
)

_LOOKS = (("o", "-"), ("s", "--"), ("^", "-."), ("D", ":"), ("v", (0, (5, 1, 1, 1, 1, 1))))
_SCORE = "Score (the mean of each band)"

Curves = dict[str, pd.DataFrame]


def plot_scores(bands: pd.DataFrame, params: Params | None = None) -> Plot:
    """Draw how each group's scores are spread.

    Parameters
    ----------
    bands : DataFrame
        What `score_bands` gave.
    params : Params, optional
        They supply the report's words and the targets.

    Examples
    --------
    >>> wb.plot_scores(bands, params)
    """
    panels = []
    for _, name, groups, count in _attributes(bands, params, "score"):
        means = pd.Series({group: np.average(x["score"], weights=x["people"]) for group, x in groups.items()})
        curves = {group: x.assign(y=x["people"] / x["people"].sum()) for group, x in groups.items()}
        draw = _lines(curves, _SCORE, "Share of the group", "scores")
        panels.append(panel(draw, 3.4, "scores", name=name, means=means, curves=curves, groups=count))
    return stack(panels, "scores")


def plot_roc(roc: pd.DataFrame, rates: pd.DataFrame, params: Params) -> Plot:
    """Draw the ROC curve of each group that has an AUC.

    Parameters
    ----------
    roc : DataFrame
        What `score_bands` gave with `fine=True`.
    rates : DataFrame
        What `rates` gave.
    params : Params
        The run's params.

    Examples
    --------
    >>> wb.plot_roc(roc, rates, params)
    """
    rates = overall(drawable(rates, "rates", "attribute", "group", "metric", "value", "insufficient"))
    rates = Names(params).labelled(rates[(rates["metric"] == "auc") & ~marked(rates, "insufficient")])
    words, panels = Words(params), []
    for attribute, name, groups, count in _attributes(roc, params, "positives", "negatives"):
        aucs = rates[rates["attribute"] == attribute].set_index("group")["value"].reindex(list(groups))
        if (aucs := aucs.dropna()).empty:
            continue
        curves = {group: _caught(groups[group]) for group in aucs.index}
        draw = _lines(curves, words.plain("fpr"), words.plain("tpr"), "roc")
        panels.append(panel(draw, 3.8, "roc", name=name, aucs=aucs, curves=curves, groups=count))
    return stack(panels, "roc")


def plot_calibration(bands: pd.DataFrame, params: Params) -> Plot:
    """Draw each group's share with a positive label at each score.

    Parameters
    ----------
    bands : DataFrame
        What `score_bands` gave.
    params : Params
        The run's params.

    Examples
    --------
    >>> wb.plot_calibration(bands, params)
    """
    panels = []
    needed = ("score", "positives", "negatives", "observed", "low", "high")
    for _, name, groups, count in _attributes(bands, params, *needed):
        enough = {
            group: x[x["positives"] + x["negatives"] >= params.min_count] for group, x in groups.items()
        }
        if curves := {group: x.assign(y=x["observed"]) for group, x in enough.items() if len(x) > 1}:
            by_band = pd.concat(curves.values()).groupby("band")["observed"]
            spread = (by_band.max() - by_band.min())[by_band.size() > 1].median()
            draw = _lines(curves, _SCORE, Words(params).plain("base_rate"), "calibration")
            facts = {"name": name, "spread": spread, "curves": curves, "groups": count}
            panels.append(panel(draw, 3.6, "calibration", params=params, **facts))
    return stack(panels, "calibration")


def _attributes(
    bands: pd.DataFrame, params: Params | None, *needed: str
) -> Iterator[tuple[str, str, Curves, int]]:
    """Each attribute, its words, its largest groups' bands with the score as `x`, and how many groups."""
    bands = overall(drawable(bands, "bands", "attribute", "group", "band", "people", *needed))
    bands = Names(params).labelled(bands)
    for attribute, rows in bands.dropna(subset="people").groupby("attribute", sort=False):
        sizes = rows.groupby("group")["people"].sum()
        largest = sizes.sort_values(ascending=False, kind="stable").index[: len(_LOOKS)]
        rows = rows.assign(x=rows.get("score")).sort_values("band")
        curves = {one: rows[rows["group"] == one] for one in largest}
        yield str(attribute), Names(params).attribute(str(attribute)), curves, len(sizes)


def _caught(bands: pd.DataFrame) -> pd.DataFrame:
    """The shares of negatives and of positives at or above each band."""
    sides = {"x": bands["negatives"], "y": bands["positives"]}
    return pd.DataFrame({axis: np.append(0, n.iloc[::-1].cumsum() / n.sum()) for axis, n in sides.items()})


def _lines(curves: Curves, across: str, up: str, kind: str) -> Callable[[FigureBase], None]:
    """Draws each curve's `y` against its `x`. `kind` is `scores`, `roc` or `calibration`."""

    def draw(figure: FigureBase) -> None:
        axes, lines = figure.subplots(), []
        if kind == "roc":
            axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7)
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        for rows, colour, (marker, dash) in zip(curves.values(), COLOURS, _LOOKS, strict=False):
            if kind == "calibration":
                axes.fill_between(rows["x"], rows["low"], rows["high"], color=colour, alpha=0.12, linewidth=0)
            look: dict[str, Any] = {"color": colour, "linestyle": dash, "marker": marker, "markersize": 4}
            lines += axes.plot(rows["x"], rows["y"], markevery=0.15 if kind == "roc" else None, **look)
        # Handles and names are passed together, because matplotlib drops a label that starts with `_`.
        axes.legend(
            lines, [short(name, 18) for name in curves], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2
        )
        axes.set(xlabel=short(across, 40), ylabel=short(up, 28), ylim=(0 if kind == "scores" else None, None))
        axes.locator_params(axis="y", steps=[1, 2, 5, 10])
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))

    return draw


_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))


def plot_thresholds(thresholds: pd.DataFrame, params: Params) -> Plot:
    """Draw selection rates and gaps as the threshold moves, with today's marked.

    Parameters
    ----------
    thresholds : DataFrame
        The audit's table of that name.
    params : Params
        The run's params.

    Examples
    --------
    >>> wb.plot_thresholds(audit.thresholds, params)
    """
    needed = ("attribute", "group", "threshold", "selection_rate", "ratio")
    rows = drawable(thresholds, "thresholds", *needed)
    rows = rows[~marked(rows, "insufficient")].sort_values("threshold", kind="stable")
    panels = [
        _panel(str(attribute), own, params)
        for attribute, own in rows.groupby("attribute", sort=False)
        if own["threshold"].nunique() > 1 and own["group"].nunique() > 1
    ]
    return stack(panels, "thresholds")


def _panel(attribute: str, rows: pd.DataFrame, params: Params) -> Panel:
    words = Words(params)
    rows = words.labelled(rows)
    names = rows.groupby("group")["ratio"].mean().sort_values(kind="stable").index
    drawn = [*names[: len(_DASHES) - 1], *names[len(_DASHES) - 1 :][-1:]]
    today = rows.loc[marked(rows, "today"), "threshold"].unique().tolist()
    titles = {"selection_rate": words.plain("selection_rate"), "ratio": "Impact ratio"}
    if rows.filter(["tpr_gap"]).notna().any(axis=None):
        titles |= {"tpr_gap": "True positive rate gap", "fpr_gap": "False positive rate gap"}

    def draw(figure: FigureBase) -> None:
        grid, lines = figure.subplots(len(titles) // 2, 2, sharex=True, squeeze=False), []
        for axes, (column, title) in zip(grid.flat, titles.items(), strict=True):
            lines = [
                axes.plot("threshold", column, data=rows[rows["group"] == name], color=colour, ls=dash)[0]
                for name, colour, dash in zip(drawn, COLOURS, _DASHES, strict=False)
            ]
            axes.set_title(short(title, 20), y=1)
            axes.locator_params(nbins=3, steps=[1, 2, 5, 10])
            for threshold in today:
                axes.axvline(threshold, color=INK, linewidth=0.8)
            if column == "ratio":
                axes.axhline(params.limits.impact_warning, color=GREY, linewidth=0.8, linestyle=":")
            else:
                axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        for axes in grid[-1]:
            axes.set_xlabel("Threshold on the score")
        figure.legend(lines, [short(name, 18) for name in drawn], loc="outside lower center", ncols=2)

    lowest = rows.groupby("threshold")["ratio"].min().dropna()
    facts = {"lowest": lowest, "today": today, "titles": titles, "drawn": len(drawn), "groups": len(names)}
    return panel(draw, 1.5 + 0.75 * len(titles), "thresholds", params=params, attribute=attribute, **facts)
