"""The pieces of a page, which notebooks display and templates nest."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from audit_lib import text
from audit_lib.findings.templating import fill, plain

TEMPLATES = Path(__file__).with_name("templates")


@dataclass
class _Display:
    """How this kernel shows an output. Links start at the run folder, and `links_from` is the way there."""

    styled: bool = True
    links_from: str = ""
    # Set while a cell shows rows about people to someone at the keyboard, so that no page keeps its outputs.
    shows_people: bool = False

    def dressed(self, markup: str) -> str:
        markup = re.sub(r'<a href="(?![#/]|\w+:)', lambda link: link[0] + self.links_from, markup)
        return f'<div class="audit">{_output_style() if self.styled else ""}{markup}</div>'

    def undressed(self, output: str) -> str:
        """An output as a page needs it, which has its own stylesheet and lies in the run folder."""
        return output.replace(_output_style(), "").replace(f'<a href="{self.links_from}', '<a href="')


DISPLAY = _Display()


@dataclass(frozen=True, repr=False)
class Html:
    """Markup that is already safe."""

    markup: str = ""

    def __html__(self) -> Markup:
        return Markup(self.markup)

    def _repr_html_(self) -> str:
        return DISPLAY.dressed(self.markup) if self else ""

    def __add__(self, other: "Html") -> "Html":
        return Html(self.markup + other.markup)

    def __bool__(self) -> bool:
        return bool(self.markup.strip())

    def __repr__(self) -> str:
        return "<HTML>"


def render(template: str, /, **facts: Any) -> Html:
    """An HTML template, filled with these facts. It can `show` a frame, and call `table` and `folded`."""
    pieces = {"show": show, "table": _table, "folded": _folded}
    return Html(fill(f"{template}.html", **pieces | facts))


def stylesheet() -> Markup:
    return Markup((TEMPLATES / "style.css").read_text(encoding="utf-8"))


@cache
def _output_style() -> str:
    """The stylesheet nested under `.audit`, named thrice to outweigh JupyterLab's rules for outputs."""
    rules = str(stylesheet()).replace(":root", "&") + (TEMPLATES / "output.css").read_text(encoding="utf-8")
    return f"<style>.audit.audit.audit {{ {rules} }}</style>"


def page(title: str, body: Html) -> str:
    """A whole offline document in the report's look. Its policy forbids scripts and network requests."""
    return render("page", title=title, body=body, style=stylesheet()).markup


def say(*sentences: str) -> Html:
    """Show computed sentences, a paragraph each, with any markup in them escaped.

    Parameters
    ----------
    *sentences : str
        Empty ones are left out.

    Returns
    -------
    Html
        It displays as the last line of a cell, and is false if it holds nothing.

    Examples
    --------
    >>> wb.say(f"{audit.rows:,} rows are audited.", *audit.warnings)
    """
    return Html("".join(Markup("<p>{}</p>").format(sentence) for sentence in sentences if sentence))


def folded(summary: str, body: Html) -> Html:
    """Detail that opens on a click, or nothing if there is none."""
    return render("folded", summary=summary, body=body) if body else body


def _folded(summary: str, caller: Callable[[], str]) -> Markup:
    return Markup(folded(summary, Html(caller())))


def _table(
    rows: Iterable[Any], caption: str, *, caller: Callable[..., str], drop_empty: bool = False, **options: Any
) -> Markup:
    """A table whose `call` block words each row, with `cell(heading, first line, smaller lines…)`."""
    written: list[dict[str, str]] = []

    def cell(heading: str, *lines: str) -> str:
        written[-1][plain(heading)] = text.lines(*map(plain, lines))
        return ""

    for row in rows:
        written.append({})
        caller(row, cell)
    cells = pd.DataFrame(written)
    return Markup(show(cells.loc[:, cells.ne("").any()] if drop_empty else cells, caption, **options))


def show(
    table: pd.DataFrame,
    caption: str,
    *,
    columns: Mapping[str, str] | None = None,
    most: int = 40,
    file: str = "",
) -> Html:
    """A table of at most `most` rows. `columns` picks and names the columns; `file` holds all the rows.

    In a text cell, what follows a line break is set smaller.
    """
    if table.empty:
        return Html()
    names = columns or {name: _title(str(name)) for name in table.columns}
    names = {name: title for name, title in names.items() if name in table}
    shown = table[list(names)].head(most)
    rows = [[_cell(value) for value in row] for row in shown.astype(object).to_numpy().tolist()]
    figures = [
        all(
            not isinstance(cell, str)
            or cell[:1] in "0123456789−+-"
            or cell.startswith(("insufficient", "hidden"))
            for cell in column
        )
        for column in zip(*rows, strict=True)
    ]
    return render(
        "table",
        caption=caption,
        headers=list(names.values()),
        rows=rows,
        figures=figures,
        more=len(table) - len(shown),
        file=file,
    )


def _title(name: str) -> str:
    """A name with capitals of its own, such as the group `NA`, stays as it is written."""
    return name.replace("_", " ").capitalize() if name.islower() else name


def _cell(value: Any) -> str | Html:
    if isinstance(value, (str, Html)):
        return value
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, (int, float)):
        whole = math.isfinite(value) and float(value).is_integer()
        return format(value, ",.0f" if whole else ".3f" if abs(value) >= 0.001 else ".1e").replace("-", "−")
    return str(value)
