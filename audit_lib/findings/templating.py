"""The one Jinja set-up. A template's suffix names its language, and each language has one rule of escaping.

| Suffix | Gives | What is put into it |
|---|---|---|
| `.html` | A page, or a piece of one | Is escaped, unless it is markup already |
| `.md` | Markdown | Becomes one line that renders as that text |
| `.txt` | Lines for a terminal | Loses its control characters |
| `.j2` | Sentences | Stays as it is, and whatever shows the sentence escapes it |
"""

import html
import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from audit_lib import text
from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings import wording
from audit_lib.findings.names import Words, segment_words
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.sums import filled, where_of
from audit_lib.measure.verdicts import FAILING, UNJUDGED
from audit_lib.metrics import METRICS

_FOLDERS = [Path(__file__).parents[1] / name / "templates" for name in ("findings", "report")]
_ACTIVE_IN_MARKDOWN = re.compile(
    r"""[\\`*\[\]|~$#{}@]
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore inside a word is inert
    | :(?=//|[\w+-]+:) | (?<=www)\. # bare links and :emoji:
    | ^[-+=]""",
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def _as_markdown(value: object) -> Markup:
    """HTML takes entities, which every dialect honours. What a macro wrote is Markdown already."""
    if isinstance(value, Markup):
        return value
    line = _ACTIVE_IN_MARKDOWN.sub(r"\\\g<0>", text.printable(" ".join(str(value).split())))
    return Markup(html.escape(_LIST_NUMBER.sub(r"\1\\\2", line), quote=False))


_LANGUAGES: dict[str, dict[str, Any]] = {
    ".html": {"autoescape": True},
    ".md": {"autoescape": True, "finalize": _as_markdown},
    ".txt": {"finalize": lambda value: text.printable(str(value))},
    ".j2": {},
}


def _fixed(value: float, digits: int = 2, *, signed: bool = False) -> str:
    """A number to so many decimals. A missing one is empty."""
    if pd.isna(value):
        return ""
    return format(round(value, digits) + 0.0, f"{'+' * signed},.{digits}f").replace("-", "−")


def plain(words: str) -> str:
    """A macro's text arrives escaped, and would be escaped again after Python has joined it to other text."""
    return words.unescape() if isinstance(words, Markup) else words


def one_line(wrapped: str) -> str:
    """Plain text without its wrapping."""
    return " ".join(plain(wrapped).split())


def _by_name(*functions: Any) -> dict[str, Any]:
    return {one.__name__: one for one in functions}


_FILTERS = {
    **_by_name(text.percent, text.points, text.plural, text.listed, text.upper_first, text.full_stop),
    "one_line": one_line,
    "fixed": _fixed,
    "whole": lambda number: _fixed(number, 0),
    "whole_percent": "{:.0%}".format,
    "figures": lambda number, most=6: f"{number:.{most}g}",
    "each": lambda items, word: [plain(word(item)) for item in items],
    "quoted": "“{}”".format,
    "keys_quoted": lambda advice: re.sub(r"`([^`]+)`", r"“\1”", advice),
}
_TESTS = {
    "known": pd.notna,
    "finite": math.isfinite,
    "hidden": wording.is_hidden,
    "unbroken": lambda cell: isinstance(cell, str) and bool(re.search(r"\S{18}", cell)),
}
_GLOBALS = {
    "FAILING": FAILING,
    "HIDDEN": wording.HIDDEN,
    "INSUFFICIENT": wording.INSUFFICIENT,
    "METRICS": METRICS,
    "METRIC_NAMES": wording.METRIC_NAMES,
    "RATIOS": RATIOS,
    "UNJUDGED": UNJUDGED,
    "WITHHELD": wording.WITHHELD,
    **_by_name(filled, rows_of, segment_words, where_of),
    **_by_name(wording.worded, wording.measure, wording.rate_cell, wording.amounts, wording.interval),
    **_by_name(wording.bound_text, wording.gap_points, wording.gap_text, wording.p_text, wording.target_text),
}


@cache
def environment(suffix: str = ".j2", *, trim: bool = True) -> Any:
    """With `trim`, a tag takes the line break after it. Without, every line break parts two words."""
    # Jinja loads on first use, which `audit_lib.check` seldom has.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined, ext

    class JoinedLines(ext.Extension):
        """A sentence that is wrapped in a template stays on one line in the page, where `grep` finds it."""

        def filter_stream(self, stream: Any) -> Iterator[Any]:
            for token in stream:
                is_text = token.type == "data"
                yield token._replace(value=re.sub(r"(?<!>)\n\s*", " ", token.value)) if is_text else token

    templates = Environment(
        loader=FileSystemLoader(_FOLDERS),
        undefined=StrictUndefined,
        trim_blocks=trim,
        lstrip_blocks=trim,
        extensions=[JoinedLines] if suffix == ".html" else [],
        **_LANGUAGES[suffix],
    )
    templates.filters |= _FILTERS
    templates.tests |= _TESTS
    templates.globals |= _GLOBALS
    return templates


def _with_words(facts: dict[str, Any]) -> dict[str, Any]:
    """A template that is given the `params` also gets `words`, their names for columns, groups and people."""
    return {"words": Words(facts["params"]), **facts} if facts.get("params") else facts


def fill(template: str, /, **facts: Any) -> str:
    """A whole template, in the language of its suffix."""
    return environment(Path(template).suffix).get_template(template).render(_with_words(facts))


def paragraphs(template: str, block: str, /, **facts: Any) -> list[str]:
    """One block of a `.j2` template, split at its empty lines."""
    blocks = environment().get_template(f"{template}.j2")
    written = "".join(blocks.blocks[block](blocks.new_context(_with_words(facts))))
    return list(filter(None, map(one_line, re.split(r"\n\s*\n", written))))


def parts(template: str, /, **facts: Any) -> dict[str, str]:
    """The texts that a `.j2` template sets, by name."""
    module = environment(trim=False).get_template(f"{template}.j2").make_module(_with_words(facts))
    return {
        name: one_line(part)
        for name, part in vars(module).items()
        if isinstance(part, str) and not name.startswith("_")
    }


def phrase(name: str, *facts: Any, **named: Any) -> str:
    """The sentences of a macro in a `.j2` template, which `name` gives as `template.macro`."""
    template, macro = name.split(".")
    macros = environment(trim=False).get_template(f"{template}.j2").module
    return one_line(getattr(macros, macro)(*facts, **named))
