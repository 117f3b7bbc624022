"""What the commands share: flags made from the params schema, and aligned tables with no colour."""

import argparse
import json
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any, get_origin

from pydantic import BaseModel

from audit_lib.errors import InputError
from audit_lib.params.validation import section_in
from audit_lib.text import printable

_MOST_ROWS = 30


def add_flags(parser: argparse.ArgumentParser, schema: type[BaseModel], keys: Iterable[str]) -> None:
    """A flag for each key: `label_positive` is `--label-positive`."""
    for key in keys:
        field = schema.model_fields[key]
        action: Any = argparse.BooleanOptionalAction if field.annotation is bool else "append"
        purpose = (field.description or "").replace("%", "%%")
        parser.add_argument(f"--{key.replace('_', '-')}", action=action, default=None, help=purpose)


def given_flags(arguments: argparse.Namespace, schema: type[BaseModel]) -> dict[str, Any]:
    """The parameters that were given, ready to validate. A flag for a list or mapping may be repeated."""
    given: dict[str, Any] = {}
    for key, field in schema.model_fields.items():
        words = getattr(arguments, key, None)
        if not isinstance(words, list):
            given |= {} if words is None else {key: words}
        elif get_origin(field.annotation) is dict or section_in(field.annotation):
            given[key] = _mapping(key, words)
        elif get_origin(field.annotation) is list:
            given[key] = words if key == "filter" else ",".join(words)
        else:
            given[key] = words[-1]
    return given


def _mapping(key: str, words: list[str]) -> Any:
    """`race=White,sex=M`, `age=25,45` for bands, `sex=1:male,2:female` for coding, or JSON."""
    flag = f"--{key.replace('_', '-')}"
    if words[-1].lstrip().startswith("{"):
        try:
            return json.loads(words[-1])
        except ValueError as error:
            raise InputError(f"{flag} is not valid JSON: {error}.") from None
    if key == "targets" and "=" not in words[-1]:
        return words[-1]
    entries: dict[str, list[str]] = {}
    name = None
    for part in ",".join(words).split(","):
        if "=" in part:
            name, _, part = part.partition("=")
        if name is None:
            raise InputError(f"{flag} takes NAME=VALUE, not {words[0]!r}.")
        entries.setdefault(name.strip(), []).append(part)
    if key != "coding":
        return {name: ",".join(parts) for name, parts in entries.items()}
    if not all(":" in part for parts in entries.values() for part in parts):
        raise InputError(f"{flag} takes ATTRIBUTE=CODE:GROUP,CODE:GROUP, not {words[0]!r}.")
    return {name: dict(part.split(":", 1) for part in parts) for name, parts in entries.items()}


def aligned(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> str:
    """A table whose first row is its header. Columns numbered in `right` align right."""
    cells = [[_clipped(printable(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(index: int, cell: str) -> str:
        space = " " * (widths[index] - _width(cell))
        return space + cell if index in right else cell + space

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells)


def first_rows(header: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[int]) -> str:
    """As `aligned`, cut to a screenful."""
    table, more = aligned([header, *rows[:_MOST_ROWS]], right), len(rows) - _MOST_ROWS
    return f"{table}\n… and {more:,} more; --json prints them all." if more > 0 else table


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _clipped(text: str, most: int = 44) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 + 1 :]}"
