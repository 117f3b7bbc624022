"""From a raw gap, through the part that each control explains, to what is left."""

import pandas as pd
from matplotlib.figure import FigureBase

from audit_lib.findings.names import Words
from audit_lib.findings.wording import amounts
from audit_lib.params.schema import Params
from audit_lib.report.plots.figure import (
    BLUE,
    GREY,
    INK,
    VERMILION,
    Panel,
    Plot,
    drawable,
    name_rows,
    panel,
    short,
    stack,
)

_PAIR = ["attribute", "group", "reference"]


def plot_decomposition(parts: pd.DataFrame, params: Params) -> Plot:
    """Draw each gap in an amount as a waterfall.

    Parameters
    ----------
    parts : DataFrame
        What `decompose` gave.
    params : Params
        They supply the report's words.

    Examples
    --------
    >>> wb.plot_decomposition(wb.decompose(run, sample), params)
    """
    parts = drawable(parts, "parts", *_PAIR, "scale", "factor", "part", "low", "high").dropna(subset="part")
    pairs = parts[parts["scale"] == "amount"].groupby(_PAIR, sort=False)
    return stack([_waterfall(rows, params) for _, rows in pairs], "decomposition")


def _waterfall(parts: pd.DataFrame, params: Params) -> Panel:
    """The last of the `parts` is the unexplained one. Each other takes its share off the raw gap."""
    raw, left, controls = parts["part"].sum(), parts.iloc[-1], parts.iloc[:-1]
    names = ["Raw gap", *map(Words(params).column, controls["factor"]), "Unexplained"]
    sizes, starts = [raw, *parts["part"]], [0, *(raw - controls["part"].cumsum()), 0]
    labels = amounts(*sizes, signed=True)

    def draw(figure: FigureBase) -> None:
        axes, last = figure.subplots(), len(names) - 1
        axes.barh(range(len(names)), sizes, 0.6, left=starts, color=[GREY, *[BLUE] * (last - 1), VERMILION])
        for place, end in enumerate([raw, *starts[1:-1]]):
            axes.plot([end, end], [place, place + 1], color=GREY, linewidth=0.8)
        axes.plot([left["low"], left["high"]], [last, last], color=INK, linewidth=1.8)
        for place, label in enumerate(labels):
            axes.text(1.02, place, label, transform=axes.get_yaxis_transform(), va="center")
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.use_sticky_edges = False
        axes.locator_params(axis="x", nbins=4)
        axes.set_xlabel(short(f"Gap in average {Words(params).amount}", 38))
        name_rows(axes, names)

    bars = zip(names, labels, strict=True)
    return panel(draw, 0.9 + 0.36 * len(names), "waterfall", params=params, row=left, bars=bars)
