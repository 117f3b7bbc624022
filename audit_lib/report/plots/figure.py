"""A matplotlib figure that knows what it shows, and the look that all figures share."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.container import BarContainer
from matplotlib.figure import Figure, FigureBase

from audit_lib.errors import InputError, quoted
from audit_lib.findings.templating import paragraphs
from audit_lib.report.html import Html, render, say

# Okabe and Ito's palette. Each colour is always paired with its own marker or dash.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, VERMILION, *_, SKY = COLOURS
INK, GREY, BAND = "#1c2430", "#66707c", "#dfeaf3"
# Inches. Narrow enough to read on a phone.
WIDTH = 4.5

STYLE: dict[Any, Any] = {
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": INK,
    "text.parse_math": False,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "legend.fontsize": 10,
    # Text stays text, so the reader's browser draws scripts that matplotlib has no font for.
    "svg.fonttype": "none",
    "svg.hashsalt": "bias-audit",
}
# For figures that an analyst draws.
OWN_FIGURES: dict[Any, Any] = STYLE | {
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "figure.figsize": (WIDTH, 3),
    "figure.dpi": 150,
    "figure.constrained_layout.use": True,
}


def short(name: str, width: int = 18, most: int = 2) -> str:
    """A name on at most `most` lines. Wide scripts take twice the room a letter."""
    name = "".join(letter if letter.isprintable() else "?" for letter in str(name))
    if sum(ord(letter) > 0x2E7F for letter in name) > len(name) / 3:
        width = width * 3 // 5
    lines = textwrap.wrap(name, width)
    return "\n".join(lines if len(lines) <= most else [*lines[: most - 1], "…" + name[-width + 1 :]])


def name_rows(axes: Axes, names: Iterable[str], width: int = 18) -> None:
    """Name the rows 0, 1, 2… from the top down."""
    labels = [short(name, width) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def draw_bars(axes: Axes, sizes: pd.Series, marked: pd.Series | bool, axis: str) -> BarContainer:
    """A bar for each of `sizes`, named by its index. The `marked` ones stand out."""
    colours = pd.Series(BLUE, sizes.index).mask(pd.Series(marked, sizes.index), VERMILION)
    bars = axes.barh(range(len(sizes)), sizes, 0.6, color=list(colours))
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_xlabel(axis)
    name_rows(axes, sizes.index)
    return bars


_MOST_PANELS = 6


@dataclass(frozen=True)
class Panel:
    """A picture that is not drawn yet. `title` says what it shows in this run, `alt` its figures in words."""

    draw: Callable[[FigureBase], None]
    height: float
    title: str
    alt: str
    notes: Sequence[str] = ()


def caption(block: str, **facts: Any) -> list[str]:
    """A picture's words, from its block of `templates/captions.j2`."""
    return paragraphs("captions", block, **facts)


def panel(draw: Callable[[FigureBase], None], height: float, block: str, **facts: Any) -> Panel:
    title, alt, *notes = caption(block, **facts)
    return Panel(draw, height, title, alt, notes)


class Plot(Figure):
    """A figure with a `title`, a `note` and `alt` text. It is rendered when shown, so changes to it show.

    With nothing to draw it is false, and shows as its title alone.
    """

    title = note = alt = ""
    empty = False

    def __bool__(self) -> bool:
        return not self.empty

    def __html__(self) -> Markup:
        shown = captioned(self, title=self.title, alt=self.alt, note=self.note) if self else say(self.title)
        return Markup(shown)

    def _repr_html_(self) -> str:
        return f'<div class="audit">{self.__html__()}</div>'

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        # Ticks are made while drawing, and take the style then in force.
        with rc_context(STYLE):
            super().savefig(*args, **kwargs)


def stack(panels: Sequence[Panel | None], name: str = "") -> Plot:
    """The first few panels, one under another. Several, or none, have the words of the figure `name`."""
    present = list(filter(None, panels))
    shown = present[:_MOST_PANELS]
    title, empty, *left_out = caption("whole", name=name, left=len(present) - len(shown))
    notes = [note for note in shown[0].notes if all(note in one.notes for one in shown)] if shown else []
    with rc_context(STYLE):
        plot = Plot(figsize=(WIDTH, 0.5), layout="constrained")
        if not shown:
            plot.text(0.02, 0.5, short(empty, 54), va="center")
            plot.title, plot.empty = empty, True
        elif len(shown) == 1:
            plot.title, plot.alt = shown[0].title, shown[0].alt
            plot.set_figheight(shown[0].height)
            shown[0].draw(plot)
        else:
            plot.title = title
            _draw_titled(plot, shown, notes)
    plot.note = " ".join([*notes, *left_out])
    return plot


def _draw_titled(plot: Plot, panels: Sequence[Panel], said: Sequence[str]) -> None:
    """Each panel between its title and those of its notes that the caption has not `said`."""
    own = [" ".join(note for note in one.notes if note and note not in said) for one in panels]
    plot.alt = " ".join(
        f"{one.title}. {one.alt} {note}".strip() for one, note in zip(panels, own, strict=True)
    )
    notes = [short(note, 56, most=6) for note in own]
    titles = [short(one.title, 48, most=5) for one in panels]
    lines = [len(f"{title}\n{note}".splitlines()) for title, note in zip(titles, notes, strict=True)]
    heights = [one.height + 0.15 + 0.17 * count for one, count in zip(panels, lines, strict=True)]
    plot.set_figheight(sum(heights))
    rooms = plot.subfigures(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for room, one, title, note in zip(rooms, panels, titles, notes, strict=True):
        room.suptitle(title, x=0.01, ha="left", size="medium", weight="bold")
        room.supxlabel(note, x=0.01, ha="left", size="medium", color=GREY)
        one.draw(room)


def captioned(figure: Figure, *, title: str, alt: str, note: str = "") -> Html:
    """The figure as it is now, as an SVG image under its caption."""
    svg, canvas, dpi = io.BytesIO(), figure.canvas, figure.dpi
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        # `savefig` would draw it twice, once for the layout alone.
        try:
            FigureCanvasSVG(figure).print_svg(
                svg, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
            )
        finally:
            figure.set_canvas(canvas)
            figure.set_dpi(dpi)
    return render("figure", title=title, note=note, alt=alt, svg=base64.b64encode(svg.getvalue()).decode())


def drawable(table: pd.DataFrame, name: str, *needed: str) -> pd.DataFrame:
    """The table with no figures in its `hidden` rows. It must have the `needed` columns, or no rows."""
    if table.empty:
        return pd.DataFrame(columns=list(needed))
    table = table.reset_index(drop=not set(table.index.names) & (set(needed) - set(table)))
    if missing := [column for column in needed if column not in table]:
        raise InputError(f"{name}: the plot needs {quoted(missing)}. Filter the rows, and keep the columns.")
    figures = table.select_dtypes("number").astype(float)
    return table.assign(**figures.mask(marked(table, "hidden"), axis=0))


def marked(table: pd.DataFrame, column: str) -> pd.Series:
    """Where an optional column is true."""
    return table.reindex(columns=[column])[column].isin([True]).astype(bool)


def text_of(table: pd.DataFrame, column: str) -> pd.Series:
    """An optional column as text, empty where it is missing."""
    return table.reindex(columns=[column])[column].astype("string").fillna("").astype(object)


def overall(table: pd.DataFrame) -> pd.DataFrame:
    """The rows about everyone, against the label."""
    return table[(text_of(table, "truth") != "outcome") & (text_of(table, "segment") == "")]
