"""The one Jinja environment, and the pieces of a page that notebooks display and templates nest.

Python supplies facts, and the files in `templates` hold the wording. An `.html` template escapes what it
is given, and `render` fills it. A `.j2` template holds named blocks of plain text for `paragraphs`.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from markupsafe import Markup

from audit_lib import text
from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.figures import Words
from audit_lib.findings.names import segment_words
from audit_lib.findings.wording import (
    HIDDEN,
    INSUFFICIENT,
    METRIC_NAMES,
    amounts,
    bound_text,
    gap_points,
    gap_text,
    interval,
    is_hidden,
    measure,
    p_text,
    rate_cell,
    target_text,
    worded,
)
from audit_lib.measure.sums import filled, where_of
from audit_lib.measure.verdicts import UNJUDGED
from audit_lib.metrics import METRICS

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


class _JoinedLines(Extension):
    """A sentence that is wrapped in an HTML template stays on one line in the page, where `grep` finds it."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            wrapped = token.type == "data" and str(stream.name).endswith(".html")
            yield token._replace(value=re.sub(r"(?<!>)\n\s*", " ", token.value)) if wrapped else token


def fixed(value: float, digits: int = 2, *, signed: bool = False) -> str:
    """A number to so many decimals. A missing one is empty."""
    if pd.isna(value):
        return ""
    return format(round(value, digits) + 0.0, f"{'+' * signed},.{digits}f").replace("-", "−")


def _plain(words: str) -> str:
    """A macro's text arrives escaped, and would be escaped again after Python has joined it to other text."""
    return words.unescape() if isinstance(words, Markup) else words


def one_line(wrapped: str) -> str:
    """Text without its wrapping. It is plain text, even where it came from an HTML template."""
    return re.sub(r"[ \n]+", " ", _plain(wrapped)).strip()


@cache
def environment() -> Environment:
    """Every template's filters, tests and global names are listed here."""
    templates = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=select_autoescape(disabled_extensions=["j2"], default=True),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=[_JoinedLines],
    )
    templates.filters |= {
        "whole": lambda number: fixed(number, 0),
        "fixed": fixed,
        "figures": lambda number, most=6: f"{number:.{most}g}",
        "percent": text.percent,
        "whole_percent": "{:.0%}".format,
        "points": text.points,
        "plural": text.plural,
        "each": lambda items, word: [_plain(word(item)) for item in items],
        "listed": text.listed,
        "quoted": "“{}”".format,
        "keys_quoted": lambda advice: re.sub(r"`([^`]+)`", r"“\1”", advice),
        "upper_first": text.upper_first,
        "full_stop": text.full_stop,
        "one_line": one_line,
    }
    templates.tests["known"] = pd.notna
    templates.tests["finite"] = math.isfinite
    templates.tests["hidden"] = is_hidden
    templates.tests["unbroken"] = lambda cell: isinstance(cell, str) and bool(re.search(r"\S{18}", cell))
    templates.globals |= {
        "HIDDEN": HIDDEN,
        "INSUFFICIENT": INSUFFICIENT,
        "METRICS": METRICS,
        "METRIC_NAMES": METRIC_NAMES,
        "UNJUDGED": UNJUDGED,
        "amounts": amounts,
        "bound_text": bound_text,
        "filled": filled,
        "folded": lambda summary, caller: Markup(folded(summary, Html(caller()))),
        "gap_points": gap_points,
        "gap_text": gap_text,
        "interval": interval,
        "measure": measure,
        "p_text": p_text,
        "rate_cell": rate_cell,
        "rows_of": rows_of,
        "segment_words": segment_words,
        "show": show,
        "table": _table,
        "target_text": target_text,
        "where_of": where_of,
        "worded": worded,
    }
    return templates


def _with_words(facts: dict[str, Any]) -> dict[str, Any]:
    """A template that is given the `params` also gets `words`, their names for columns, groups and people."""
    return {"words": Words(facts["params"]), **facts} if facts.get("params") else facts


def render(template: str, /, **facts: Any) -> Html:
    """An HTML template, filled with these facts."""
    return Html(environment().get_template(f"{template}.html").render(_with_words(facts)))


def paragraphs(template: str, block: str, /, **facts: Any) -> list[str]:
    """One block of a plain-text template, split at its empty lines. Whatever shows the text escapes it."""
    blocks = environment().get_template(f"{template}.j2")
    written = "".join(blocks.blocks[block](blocks.new_context(_with_words(facts))))
    return list(filter(None, map(one_line, re.split(r"\n\s*\n", written))))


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


# The body follows its <details>, because a browser may leave the inside of a closed one out of a printout.
_FOLDED = Markup('<details><summary>{}</summary></details><div class="folded">{}</div>')


def folded(summary: str, body: Html) -> Html:
    """Detail that opens on a click, or nothing if there is none."""
    return Html(str(_FOLDED.format(summary, body))) if body else body


def _table(
    rows: Iterable[Any], caption: str, *, caller: Callable[..., str], drop_empty: bool = False, **options: Any
) -> Markup:
    """A table whose `call` block words each row, with `cell(heading, first line, smaller lines…)`."""
    written: list[dict[str, str]] = []

    def cell(heading: str, *lines: str) -> str:
        written[-1][_plain(heading)] = text.lines(*map(_plain, lines))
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
