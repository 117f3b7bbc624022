"""A matplotlib figure that knows what it shows, and how any figure becomes an image with a caption."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure, FigureBase

from audit_lib.plot.style import GREY, STYLE, WIDTH, short
from audit_lib.text import plural

_MOST_PANELS = 6
_FIGURE = Markup(
    "<figure>\n<figcaption><strong>{title}</strong>{aside}</figcaption>\n"
    '<img alt="{alt}" src="data:image/svg+xml;base64,{svg}">\n</figure>'
)


@dataclass(frozen=True)
class Panel:
    """A picture that is not drawn yet. `title` says what it shows in this run, `alt` its figures in words."""

    draw: Callable[[FigureBase], None]
    height: float
    title: str
    alt: str
    notes: Sequence[str] = ()


class Plot(Figure):
    """A figure with a `title`, a `note` and `alt` text. It is rendered when shown, so changes to it show.

    With nothing to draw it is false, and shows as its title alone.
    """

    title = note = alt = ""
    empty = False

    def __bool__(self) -> bool:
        return not self.empty

    def __html__(self) -> Markup:
        if not self:
            return Markup("<p>{}</p>").format(self.title)
        return captioned(self, title=self.title, alt=self.alt, note=self.note)

    def _repr_html_(self) -> str:
        return f'<div class="audit">{self.__html__()}</div>'

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        # Ticks are made while drawing, and take the style then in force.
        with rc_context(STYLE):
            super().savefig(*args, **kwargs)


def stack(panels: Sequence[Panel | None], *, title: str = "", empty: str = "Nothing can be drawn.") -> Plot:
    """The first few panels, one under another. One alone gives the figure its title, in place of `title`."""
    present = [panel for panel in panels if panel]
    shown = present[:_MOST_PANELS]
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
    if left := len(present) - len(shown):
        notes.append(f"{plural(left, 'more panel is', 'more panels are')} left out: pass fewer rows.")
    plot.note = " ".join(filter(None, notes))
    return plot


def _draw_titled(plot: Plot, panels: Sequence[Panel], said: Sequence[str]) -> None:
    """Each panel between its title and those of its notes that the caption has not `said`."""
    own = [" ".join(note for note in panel.notes if note and note not in said) for panel in panels]
    plot.alt = " ".join(
        f"{one.title}. {one.alt} {note}".strip() for one, note in zip(panels, own, strict=True)
    )
    notes = [short(note, 56, most=6) for note in own]
    titles = [short(panel.title, 48, most=5) for panel in panels]
    lines = [len(f"{title}\n{note}".splitlines()) for title, note in zip(titles, notes, strict=True)]
    heights = [panel.height + 0.15 + 0.17 * count for panel, count in zip(panels, lines, strict=True)]
    plot.set_figheight(sum(heights))
    rooms = plot.subfigures(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for room, panel, title, note in zip(rooms, panels, titles, notes, strict=True):
        room.suptitle(title, x=0.01, ha="left", size="medium", weight="bold")
        room.supxlabel(note, x=0.01, ha="left", size="medium", color=GREY)
        panel.draw(room)


def captioned(figure: Figure, *, title: str, alt: str, note: str = "") -> Markup:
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
    aside = Markup(' <span class="aside">{}</span>').format(note) if note else ""
    return _FIGURE.format(title=title, aside=aside, alt=alt, svg=base64.b64encode(svg.getvalue()).decode())
