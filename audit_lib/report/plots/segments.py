"""Where and when: a gap in each job, where a funnel loses a group, and a gap by period."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator, PercentFormatter

from audit_lib.findings.names import Words
from audit_lib.measure.sums import filled, tuples, where_of
from audit_lib.measure.views import past_by
from audit_lib.params.schema import Params
from audit_lib.report.plots.dots import MOST_DOTS, Dot, dot_panel, draw_dots
from audit_lib.report.plots.figure import (
    BAND,
    BLUE,
    GREY,
    VERMILION,
    Panel,
    Plot,
    caption,
    drawable,
    name_rows,
    panel,
    short,
    stack,
    text_of,
)
from audit_lib.text import percent

_PAIR = ["attribute", "group", "reference", "truth", "level", "metric"]


def plot_segments(gaps: pd.DataFrame, params: Params, *, changes: pd.DataFrame | None = None) -> Plot:
    """Draw the worst gap in each job, stage or period.

    Parameters
    ----------
    gaps : DataFrame
        What `compare` gave.
    params : Params
        The run's params.
    changes : DataFrame, optional
        The audit's table of that name, to mark when a gap moved.

    Examples
    --------
    >>> wb.plot_segments(gaps, params, changes=audit.changes)
    """
    gaps = drawable(gaps, "gaps", "kind", "segment", "segment_of", *_PAIR)
    if not filled(gaps, "segment_of"):
        return stack([], "segments")
    gaps = gaps.assign(**{key: text_of(gaps, key) for key in ("level", "segment", "segment_of")})
    # A pair whose ratio exceeds a limit is marked too, though its difference may be inside the band.
    pair = pd.Series(map(frozenset, zip(gaps["group"], gaps["reference"], strict=True)), gaps.index)
    keys = [*(gaps[key] for key in ("segment", "attribute", "level", "metric")), pair.factorize()[0]]
    exceeds = gaps["standing"].isin(["breach"]).groupby(keys, dropna=False).transform("any")
    gaps["standing"] = gaps["standing"].mask(exceeds, "breach")
    gaps = gaps[
        (gaps["kind"] == "gap") & gaps["limit"].notna() & (gaps["role"] == "listed") & ~gaps["unspecified"]
    ]
    panels = [_by_segment(_worst_pair(gaps, [column]), column, params) for column in params.by]
    if params.stages:
        panels.append(
            _funnel(_worst_pair(gaps[gaps["metric"] == "selection_rate"], ["", *params.stages]), params)
        )
    if params.time:
        moved = [] if changes is None else [row for row in tuples(changes) if row.significant]
        for row in moved[:1]:
            same = np.all(
                [gaps[key] == (where_of(row)[1] if key == "level" else getattr(row, key)) for key in _PAIR],
                axis=0,
            )
            gaps, moved = (gaps[same], [row]) if same.any() else (gaps, [])
        panels.append(_by_period(_worst_pair(gaps, [params.time]), moved[0].segment if moved else "", params))
    return stack(panels, "segments")


def _worst_pair(gaps: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Every row, in these divisions, of the two groups and the metric with the clearest gap."""
    rows = gaps[gaps["segment_of"].isin(columns)]
    order = rows.assign(fine=rows["standing"] != "breach", pair=~rows["single"], within=-past_by(rows))
    order = order.sort_values(["fine", "pair", "p_value", "within"], kind="stable")
    rows = rows.merge(order[_PAIR].head(1)).dropna(subset="value")
    return rows if order.empty or order["worse"].iat[0] else _turned(rows)


def _turned(rows: pd.DataFrame) -> pd.DataFrame:
    """With the other group first, so that a gap is always that of the worse off, as in the text."""
    names = {
        "group": "reference",
        "group_value": "reference_value",
        "low": "high",
        "difference_low": "difference_high",
    }
    rows = rows.rename(columns=names | {other: own for own, other in names.items()})
    figures = {
        name: (-rows[name]).mask(rows["scale"] == "size", 1 / rows[name]) for name in ("value", "low", "high")
    }
    return rows.assign(
        **figures, **{name: -rows[name] for name in ("difference", "difference_low", "difference_high")}
    )


def _dot(row: Any, name: str) -> Dot:
    """A gap as a reader would state it: an amount in its own unit, and a share in points."""
    role = "marked" if row.standing == "breach" else "small" if row.status == "insufficient" else "plain"
    if row.scale == "amount":
        return Dot(name, row.difference, row.difference_low, row.difference_high, role)
    unit = 100 if row.scale == "share" else 1
    return Dot(name, unit * row.value, unit * row.low, unit * row.high, role)


def _band(row: Any) -> tuple[float, float]:
    """An amount's target is in standard deviations, which differ by segment, so it has only a line."""
    return {"share": (-100 * row.limit, 100 * row.limit), "size": (1 / (row.limit or 1), row.limit)}.get(
        row.scale, (0, 0)
    )


def _by_segment(gaps: pd.DataFrame, column: str, params: Params) -> Panel | None:
    """The widest gaps first."""
    ordered = gaps.assign(small=gaps["status"] == "insufficient", within=-past_by(gaps))
    if not (rows := tuples(ordered.sort_values(["small", "within"], kind="stable"))):
        return None
    first, label = rows[0], Words(params).label
    dots = [_dot(row, label(column, row.segment)) for row in rows]
    words = caption(
        "by_segment", params=params, column=column, first=first, dots=dots, left=len(dots) - MOST_DOTS
    )
    return dot_panel(dots[:MOST_DOTS], words, band=_band(first), shares=False)


def _funnel(gaps: pd.DataFrame, params: Params) -> Panel | None:
    """Each stage's two rates among those who reached it, and then end to end."""
    by_stage, words = {row.segment: row for row in tuples(gaps)}, Words(params)
    rows = [by_stage[stage] for stage in (*params.stages, "") if stage in by_stage]
    if not (stages := [row for row in rows if row.segment and row.reference_value > 0]):
        return None
    names = [words.column(row.segment) or "end to end" for row in rows]
    labels = [words.label(rows[0].attribute, name) for name in (rows[0].group, rows[0].reference)]
    rates = np.array([[row.group_value, row.reference_value] for row in rows])
    sign = params.measured.sign
    behind = int(sign * rates[-1, 0] > sign * rates[-1, 1])
    widest = max(
        stages, key=lambda row: (row.group_value / row.reference_value - 1) * (sign if behind else -sign)
    )

    def draw(figure: FigureBase) -> None:
        axes, places = figure.subplots(), np.arange(len(rows))
        for side, (colour, hatch) in zip((behind, 1 - behind), ((VERMILION, "//"), (BLUE, "")), strict=True):
            beside = places + (-0.19 if side == behind else 0.19)
            bars = axes.barh(beside, rates[:, side], 0.36, color=colour, hatch=hatch, edgecolor="white")
            axes.bar_label(bars, list(map(percent, rates[:, side])), padding=3)
        name_rows(axes, names)
        axes.set_xlim(0, rates.max() * 1.3)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_xlabel("Share who passed, of those who got that far")
        legend = [short(labels[behind]), short(labels[1 - behind])]
        axes.legend(axes.containers, legend, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)

    facts = {
        "who": words.pair(rows[0])[behind],
        "widest": widest.segment,
        "stages": zip(names, rates, strict=True),
    }
    return panel(draw, 1.2 + 0.6 * len(rows), "funnel", params=params, labels=labels, **facts)


def _by_period(gaps: pd.DataFrame, since: str, params: Params) -> Panel | None:
    """The gap in each period, with a line before the period `since` which it has moved."""
    if not (rows := tuples(gaps.sort_values("segment"))):
        return None
    first, names, dots = rows[0], [row.segment for row in rows], [_dot(row, row.segment) for row in rows]

    def draw(figure: FigureBase) -> None:
        axes = figure.subplots()
        axes.axhspan(*_band(first), color=BAND, linewidth=0)
        axes.axhline(1 if first.scale == "size" else 0, color=GREY, linewidth=1, linestyle=":")
        draw_dots(axes, dots, upright=True)
        if since in names:
            axes.axvline(names.index(since) - 0.5, color=VERMILION, linewidth=1, linestyle="--")
        ticks = MaxNLocator(3, integer=True).tick_values(0, len(rows) - 1)
        places = [at for at in range(len(rows)) if at in ticks]
        axes.set_xticks(places, [names[at] for at in places])
        axes.set_ylabel(short(caption("gap_axis", params=params, first=first)[0], 30, most=3))

    return panel(draw, 3, "by_period", params=params, first=first, dots=dots, since=since)
