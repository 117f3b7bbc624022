"""Each group's rates, amounts and impact ratios, against what the limits allow."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.patches import Rectangle

from audit_lib.data.counts import UNSPECIFIED
from audit_lib.explain.profile import QUANTILES
from audit_lib.findings.names import Names, Words, params_within
from audit_lib.findings.wording import METRIC_NAMES, amounts, bound_text, level, ratio_text
from audit_lib.measure.means import pooled_sd
from audit_lib.measure.sums import WHO
from audit_lib.metrics import METRICS, SPAN_METRICS
from audit_lib.params.schema import Params
from audit_lib.report.plots.dots import MOST_DOTS, dot_panel, dots_of
from audit_lib.report.plots.figure import (
    BLUE,
    GREY,
    INK,
    SKY,
    Panel,
    Plot,
    caption,
    drawable,
    marked,
    name_rows,
    overall,
    panel,
    short,
    stack,
    text_of,
)
from audit_lib.text import upper_first

RATE_COLUMNS = ("metric", "value", "low", "high", "insufficient")
_KEYS = ("attribute", "metric", "truth", "segment", "level", "label")


def plot_rates(rates: pd.DataFrame, params: Params | None = None, *, first: str = "") -> Plot:
    """Draw rates as dots with their intervals: a panel for each attribute, metric and segment.

    With `params`, a judged metric has its target's band: round the `is_reference` row, or for spans beside
    the best group, where rows that are `flagged` stand out.

    Parameters
    ----------
    rates : DataFrame
        The rows of `rates` to draw.
    params : Params, optional
        They supply the report's words and the targets.
    first : str
        A group that is shown however many there are.

    Examples
    --------
    >>> wb.plot_rates(rates.query("metric == 'tpr'"), params)
    """
    rates = drawable(rates, "rates", "attribute", "group", *RATE_COLUMNS)
    rates = rates.assign(**{key: text_of(rates, key) for key in _KEYS})
    pair = text_of(rates, "second_attribute" if "second_attribute" in rates else "attribute")
    rates["later"] = (pair != "") if "second_attribute" in rates else pair.str.contains("+", regex=False)
    rates["insufficient"] = marked(rates, "insufficient")
    families = [rows for _, rows in rates.sort_values("later", kind="stable").groupby([*_KEYS], sort=False)]
    panels, names = [], Names(params)
    for rows in families:
        attribute, metric, truth, segment, tier, _ = rows.iloc[0][list(_KEYS)]
        where = [f"By {names.attribute(attribute)}" if families[1:] else "", segment, "" if params else tier]
        scope = ", ".join(filter(None, where)) + "." * any(where)
        if metric in SPAN_METRICS:
            panels.append(_ranked_panel(names.labelled(rows), metric, params, scope))
            continue
        graded = bool(params and params.measured.has_levels and not params.label_positive)
        within = params and params_within(params, segment, tier, graded=graded)
        titled = names.label(attribute, first)
        panels.append(_reference_panel(names.labelled(rows), metric, truth or "label", within, titled, scope))
    return stack(panels, "rates")


def rate_axis(metric: str, params: Params | None, truth: str = "label") -> str:
    """The plain words where there are nouns for them, and the metric's name."""
    if params and metric in METRICS:
        return Words(params).metric(metric, truth)
    if metric in SPAN_METRICS and "{" not in METRICS[metric].event:
        return upper_first(f"{METRICS[metric].event} ({METRIC_NAMES[metric]})")
    name = upper_first(METRIC_NAMES.get(metric, metric))
    return f"{name}, against the outcome" if truth == "outcome" else name


def _reference_panel(
    rates: pd.DataFrame, metric: str, truth: str, params: Params | None, first: str, scope: str
) -> Panel | None:
    """The reference, the group `first`, and the groups that are furthest from the reference."""
    reference = next(iter(rates["group"][marked(rates, "is_reference")]), "")
    scale = next(iter(rates.get("scale", ())), METRICS[metric].scale)
    rates = rates.dropna(subset="value").sort_values("group")
    sound = rates[~rates["insufficient"]].set_index("group")
    values = sound["value"]
    centre = values[values.index == reference].mean()
    # With controls, the limit on a mean applies to the adjusted gap, which is not the one drawn.
    adjusted = params and params.controls and metric == "mean"
    judged = params and metric in params.judged and pd.notna(centre) and not adjusted
    band, limit, outside = (
        _allowed(sound, reference, metric, scale, params) if params and judged else (None, "", [])
    )
    shown = (
        rates.assign(later=~rates["group"].isin([reference, first]), far=-(rates["value"] - centre).abs())
        .sort_values(["later", "insufficient", "far"], kind="stable")
        .head(MOST_DOTS)
        .sort_values(["insufficient", "value"], kind="stable")
    )
    figures = amounts(*values) if scale != "share" else [level(metric, one) for one in values]
    words = caption(
        "against_reference",
        params=params,
        scope=scope,
        metric=metric,
        truth=truth,
        scale=scale,
        axis=rate_axis(metric, params, truth),
        first=first,
        reference=reference,
        values=values,
        figures=dict(zip(values.index, figures, strict=True)),
        too_few=set(rates["group"]) - set(values.index),
        limit=limit,
        outside=outside,
        left=len(rates) - len(shown),
    )
    dots = dots_of(shown, reference=reference, marked=outside)
    return dot_panel(dots, words, band=band, shares=scale == "share" and metric != "auc")


def _allowed(
    rates: pd.DataFrame, reference: str, metric: str, scale: str, params: Params
) -> tuple[tuple[float, float] | None, str, list[str]]:
    """The band that the limit allows round the reference, the limit in words, and the groups outside it."""
    values, base = rates["value"], rates[rates.index == reference].iloc[0]
    centre, target = base["value"], params.target(metric, scale)
    if scale != "amount":
        band = (
            (centre - target, centre + target)
            if scale == "share"
            else (centre / (target or 1), centre * target)
        )
        inside = values.between(band[0] - 1e-12, band[1] + 1e-12)
        return band, bound_text(target, scale), list(values.index[~inside])
    if rates["sd"].isna().all():
        return None, bound_text(target, scale), []
    # The standard deviation differs from pair to pair, so the band has their mean width.
    spread = pooled_sd(rates["sd"], rates["denominator"], base["sd"], base["denominator"])
    units: dict[str, Any] = {"sd": spread, "%": abs(centre) / 100, "units": 1}
    limits = params.amount_limits(metric, never_negative=marked(rates, "never_negative").all())
    limit = min(limits, key=lambda one: np.mean(one.size * units[one.unit]))
    width = limit.size * units[limit.unit]
    outside = list(values.index[(values - centre).abs() > width])
    return (centre - np.mean(width), centre + np.mean(width)), str(limit), outside


def _ranked_panel(rates: pd.DataFrame, metric: str, params: Params | None, scope: str) -> Panel | None:
    """From the worst group down. Of many, the worst and the best."""
    rising = METRICS[metric].better == "higher"
    ties = [name for name in ("effective", "group") if name in rates]
    ranked = rates.dropna(subset="value").sort_values(ties)
    ranked = ranked.sort_values(["insufficient", "value"], ascending=[True, rising], kind="stable")
    sound, shown = ranked[~ranked["insufficient"]], ranked
    if len(ranked) > MOST_DOTS:
        shown = pd.concat([ranked.head(MOST_DOTS - 1), sound.iloc[MOST_DOTS - 1 :].tail(1)])
    # With a group hidden, the best one shown may not be the best, so there is no band.
    some_hidden, band, target = len(ranked) < len(rates), None, None
    if params and not some_hidden and METRICS[metric].against_best and len(sound) > 1:
        best, target = sound["value"][sound["group"] != UNSPECIFIED].iat[-1], params.target(metric)
        if target or 0 < best < 1:
            band = (max(best - target, 0), best) if rising else (best, min(best + target, 1))
    flagged = set(rates["group"][marked(rates, "flagged")])
    words = caption(
        "ranked",
        scope=scope,
        metric=metric,
        label=rates["label"].iat[0],
        axis=rate_axis(metric, params),
        some_hidden=some_hidden,
        groups=list(sound["group"]),
        ends=sorted(sound.iloc[[0, -1]][["value", "group"]].values.tolist()) if len(sound) else [],
        flagged=flagged,
        band=band,
        target=target,
        left=len(rates) - len(shown),
    )
    return dot_panel(dots_of(shown, marked=flagged), words, band=band, from_zero=True)


def plot_distributions(quantiles: pd.DataFrame, params: Params) -> Plot:
    """Draw the spread of an amount or a rank in each group.

    Parameters
    ----------
    quantiles : DataFrame
        What `distributions` gave.
    params : Params
        The run's params.

    Examples
    --------
    >>> wb.plot_distributions(spread, params)
    """
    rows = drawable(quantiles, "quantiles", "attribute", "group", *QUANTILES).dropna(subset="median")
    rows = Names(params).labelled(rows)
    panels = [_boxes(own, str(name), params) for name, own in rows.groupby("attribute", sort=False)]
    return stack(panels, "distributions")


def _boxes(rows: pd.DataFrame, attribute: str, params: Params) -> Panel:
    """From the lowest median up. Of many groups, the lowest and the highest."""
    rows = rows.sort_values("median", kind="stable")
    shown = pd.concat([rows.head(MOST_DOTS - 1), rows.iloc[MOST_DOTS - 1 :].tail(1)])
    places, what = range(len(shown)), Words(params).amount if params.measured.continuous else "rank"

    def draw(figure: FigureBase) -> None:
        axes = figure.subplots()
        axes.hlines(places, shown["p05"], shown["p95"], color=BLUE)
        axes.barh(places, shown["p75"] - shown["p25"], 0.5, shown["p25"], color=SKY, zorder=2)
        axes.plot(shown["median"], places, "|", color=INK, markersize=14, markeredgewidth=2, zorder=3)
        name_rows(axes, shown["group"])
        axes.locator_params(axis="x", nbins=4)
        axes.set_xlabel(short(upper_first(what), 38))

    medians = amounts(*shown["median"], shown["median"].max(), shown["median"].min())[:-2]
    facts = {"groups": list(shown["group"]), "medians": medians, "left": len(rows) - len(shown)}
    return panel(
        draw, 0.9 + 0.36 * len(shown), "boxes", params=params, attribute=attribute, what=what, **facts
    )


_MOST_ROWS, _MOST_COLUMNS = 20, 5
_RATIOS = ["attribute", "group", "reference", "ratio", "status", "significant"]
# status: (fill, ink, mark)
_CELL_LOOKS = {
    "pass": ("#e3eef6", INK, ""),
    "warning": ("#f6c66b", INK, " !"),
    "critical": ("#9c2a00", "white", " !!"),
}


def plot_impact(impact: pd.DataFrame, confusion: pd.DataFrame, params: Params) -> Plot:
    """Draw a heatmap of the impact ratios for each pair of attributes.

    Parameters
    ----------
    impact, confusion : DataFrame
        The audit's tables of those names.
    params : Params
        The run's params.

    Examples
    --------
    >>> wb.plot_impact(audit.impact, audit.confusion, params)
    """
    return stack(heatmaps(impact, confusion, params), "impact")


def heatmaps(impact: pd.DataFrame, confusion: pd.DataFrame, params: Params) -> list[Panel]:
    """The pair with the lowest ratio comes first."""
    parts = drawable(confusion, "confusion", *WHO)[WHO].drop_duplicates()
    parts = parts[text_of(parts, "second_attribute") != ""]
    ratios = overall(drawable(impact, "impact", *_RATIOS))
    cells = parts.merge(ratios[_RATIOS].assign(rough=marked(ratios, "rounded")), on=["attribute", "group"])
    limits = (params.limits.impact_warning, params.limits.impact_critical)
    cells["ratio"] = cells["ratio"].where(cells["status"] != "insufficient").astype(float)
    cells["shown"] = [
        "≈" * cell.rough + ratio_text(cell.ratio, *limits, digits=2) for cell in cells.itertuples()
    ]
    pairs = sorted(cells.groupby("attribute", sort=False), key=lambda pair: pair[1]["ratio"].fillna(9).min())
    return [_heatmap(rows, parts[parts["attribute"] == name], params) for name, rows in pairs]


def _levels(cells: pd.DataFrame, side: str, most: int) -> list[str]:
    """Those that hold the lowest ratios, in the tables' order."""
    lowest = cells.groupby(side, sort=False)["ratio"].min().fillna(9)
    return [name for name in lowest.index if name in lowest.nsmallest(most).index]


def _heatmap(cells: pd.DataFrame, parts: pd.DataFrame, params: Params) -> Panel:
    words = Words(params)
    for side in ("first", "second"):
        label = partial(words.label, cells[f"{side}_attribute"].iat[0])
        cells, parts = (
            one.assign(**{f"{side}_group": one[f"{side}_group"].map(label)}) for one in (cells, parts)
        )
    down, across = sorted(("first", "second"), key=lambda side: -cells[f"{side}_group"].nunique())
    sides = [f"{down}_group", f"{across}_group"]
    rows, columns = _levels(cells, sides[0], _MOST_ROWS), _levels(cells, sides[1], _MOST_COLUMNS)
    by_place = {cell.Index: cell for cell in cells.set_index(sides).itertuples()}
    # Hatching would say that a cell which the caller filtered out has too few records.
    filtered_out = set(parts.set_index(sides).index) - set(by_place)

    def draw(figure: FigureBase) -> None:
        axes = figure.subplots()
        for (y, row), (x, column) in product(enumerate(rows), enumerate(columns)):
            if (cell := by_place.get((row, column))) and pd.notna(cell.ratio):
                _fill(axes, x, y, cell.shown, cell.status)
            elif (row, column) not in filtered_out:
                axes.add_patch(_tile(x, y)).set(facecolor="white", edgecolor=GREY, hatch="///", linewidth=0)
        name_rows(axes, rows)
        axes.set_xlim(-0.5, len(columns) - 0.5)
        axes.set_xticks(range(len(columns)), [short(name, 30 // len(columns), 3) for name in columns])
        axes.set_xlabel(short(words.attribute(cells[f"{across}_attribute"].iat[0]), 34))
        axes.set_ylabel(short(words.attribute(cells[f"{down}_attribute"].iat[0]), 6 * len(rows) + 4))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    judged = list(cells.dropna(subset="ratio").sort_values("ratio").itertuples())
    return panel(
        draw,
        0.95 + 0.38 * len(rows),
        "heatmap",
        params=params,
        attribute=cells["attribute"].iat[0],
        judged=judged,
        unjudged=len(cells) - len(judged),
        left=len(set(by_place) - set(product(rows, columns))),
    )


def _tile(x: int, y: int) -> Rectangle:
    return Rectangle((x - 0.48, y - 0.45), 0.96, 0.9)


def _fill(axes: Axes, x: int, y: int, ratio: str, status: str) -> None:
    fill, ink, mark = _CELL_LOOKS[status]
    axes.add_patch(_tile(x, y)).set_facecolor(fill)
    axes.text(x, y, ratio + mark, ha="center", va="center", color=ink, weight="bold" if mark else None)
