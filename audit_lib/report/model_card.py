"""The fairness section of a model card, in Markdown in which users' text stays text."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from audit_lib.atomic import locked, replace_file
from audit_lib.errors import InputError
from audit_lib.findings.names import Names
from audit_lib.findings.record import Conclusion, actions
from audit_lib.findings.templating import fill
from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import of_kind
from audit_lib.measure.harms import leading_level
from audit_lib.measure.views import records

START, END = "<!-- bias-audit:start -->", "<!-- bias-audit:end -->"
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")


def check_card(card: str) -> None:
    """Refuse a card that could not be updated, before a run spends time on it."""
    path = Path(card).resolve()
    _around_section(_read(path), path)
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"model_card: cannot write {path}. Check that its folder exists and is writable.")


def update_card(card: str, section: str) -> None:
    """Replace the marked section, or add it at the end. A card that does not exist is created."""
    path = Path(card).resolve()
    try:
        with locked(path.parent):
            text = _read(path)
            before, after = _around_section(text, path)
            replace_file(path, before + section.replace("\n", _newline(text)) + after)
    except OSError as error:
        raise InputError(f"model_card: cannot write {path}: {error.strerror}. Check the path.") from None


def _read(path: Path) -> str:
    try:
        text = path.read_bytes().decode("utf-8")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise InputError(f"model_card: cannot read {path}: {error.strerror}. Name a Markdown file.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"model_card: {path} is not UTF-8 text. Save it as Markdown in UTF-8.")
    return text


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _around_section(text: str, path: Path) -> tuple[str, str]:
    """What comes before and after the section."""
    markers, fence_open = _markers(text)
    if [marker for marker, _, _ in markers] == [START, END]:
        return text[: markers[0][1]], text[markers[1][2] :]
    if markers:
        raise InputError(
            f"model_card: {path} must hold one line {START} and then one line {END}, or neither. "
            "Correct the markers."
        )
    if fence_open:
        raise InputError(f"model_card: {path} ends inside a code block. Close the block.")
    newline = _newline(text)
    gap = "" if not text or text.endswith(newline * 2) else newline * (1 if text.endswith("\n") else 2)
    return text + gap, ""


def _markers(text: str) -> tuple[list[tuple[str, int, int]], bool]:
    """Each marker line outside code blocks, with its start and end; and whether a block is left open."""
    found, fence = [], ""
    for line in re.finditer(r"[^\n\ufeff][^\n]*\n?", text):
        content = line[0].rstrip()
        ticks = _FENCE.match(content)
        if fence:
            fence = "" if ticks and ticks[1].startswith(fence) and ticks[0] == content else fence
        elif ticks:
            fence = ticks[1]
        elif content in (START, END):
            found.append((content, *line.span()))
    return found, bool(fence)


_MOST_GROUPS = 40
_WORST_FIRST = ("critical", "warning", "pass", "insufficient")


def card_section(about: Mapping[str, Any], conclusion: Conclusion, audit: Audit | None, names: Names) -> str:
    """The section between its markers. `about` is the run's manifest and provenance, with its `run` name."""
    section = fill(
        "model_card.md",
        about=about,
        conclusion=conclusion,
        actions=actions(conclusion.findings),
        audit=audit,
        words=names,
        **(_measured(audit) if audit and not audit.untested else {"ratios": [], "parity": []}),
    )
    return "\n\n".join([START, re.sub(r"\s*\n\n\s*", "\n\n", section).strip(), END]) + "\n"


def _measured(audit: Audit) -> dict[str, Any]:
    """Each single attribute's groups and widest gaps, and those intersections that are under a limit."""
    level = leading_level(audit)
    part = audit.within(None, level)
    single = set(audit.confusion["attribute"][audit.confusion["second_attribute"].isna()])
    impact = of_kind(part.comparisons, "impact").itertuples()
    ratios = [row for row in impact if row.attribute in single or row.status in _WORST_FIRST[:2]]
    return {
        "level": level,
        "ratios": sorted(ratios, key=lambda row: _WORST_FIRST.index(row.status)),
        "most": _MOST_GROUPS,
        "people": {(row["attribute"], row["group"]): row["people"] for row in records(part.confusion)},
        "parity": [
            row
            for row in records(audit.parity)
            if row["attribute"] in single and row["statistical_parity_status"]
        ],
    }
