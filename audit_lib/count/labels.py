"""Raw values of a column become groups, or become yes, no and blank."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from audit_lib.count.counts import BLANK, UNSPECIFIED
from audit_lib.errors import InputError, quoted
from audit_lib.text import as_text, fold, listed, tidy

YES = {"1", "true", "yes", "y", "t"}
NO = {"0", "-1", "false", "no", "n", "f"}
# In a yes/no column these mean that nothing was recorded. Among groups they are labels.
NO_ANSWER = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "?", "-"}
_STRAY_MARKS = ".;,'\"!"


def band_names(edges: Sequence[float]) -> list[str]:
    """Names that show which band holds each edge."""
    shown = [as_text(edge) for edge in edges]
    return [
        f"under {shown[0]}",
        *(f"{low} to under {high}" for low, high in pairwise(shown)),
        f"{shown[-1]}+",
    ]


def group_names(
    raw: Sequence[str],
    people: np.ndarray,
    *,
    attribute: str,
    coding: dict[str, str],
    known: Sequence[str] = (),
) -> tuple[list[str], list[str]]:
    """The group of each raw value, and notes on what was merged.

    A group takes its commonest spelling, or the one in `known`, so that a sample agrees with the whole.
    """
    codes = {answer_key(code): group for code, group in coding.items()}
    coded = [tidy(codes.get(answer_key(value), value)) for value in raw]
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for value, count in zip(coded, people, strict=True):
        spellings[_group_key(value)][value] += count
    chosen = {key: min(seen, key=lambda value: (-seen[value], value)) for key, seen in spellings.items()}
    chosen |= {_group_key(name): name for name in known} | {"": UNSPECIFIED, UNSPECIFIED: UNSPECIFIED}
    names = [chosen[_group_key(value)] for value in coded]

    written: dict[str, set[str]] = defaultdict(set)
    for value, name in zip(raw, names, strict=True):
        if _group_key(value) == _group_key(name):
            written[name].add(value)
    notes = []
    if merged := sorted(name for name, forms in written.items() if len(forms) > 1):
        notes.append(
            f"In {attribute}, spellings that differ only in case, spacing or Unicode form "
            f"were merged into one group: {listed(merged)}."
        )
    if coding and (uncoded := sorted({tidy(v) for v in raw if fold(v) and answer_key(v) not in codes})):
        notes.append(f"The coding of {attribute} has no entry for {listed(uncoded)}, shown as written.")
    return names, notes


def _group_key(value: str) -> str:
    """pandas writes the code 1 as 1.0 once its column has held a blank."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", fold(value))


def look_alikes(attribute: str, names: Sequence[str]) -> list[str]:
    """A warning where groups differ only in a closing mark. They stay apart, because only the user knows."""
    bare = {name.rstrip(_STRAY_MARKS).casefold() for name in names if name.rstrip(_STRAY_MARKS) == name}
    alike = [
        name for name in names if name[-1] in _STRAY_MARKS and name.rstrip(_STRAY_MARKS).casefold() in bare
    ]
    if not alike:
        return []
    return [
        f"In {attribute}, only a closing mark sets {quoted(alike, 4)} apart from another group. "
        "If they are the same, merge them with `coding`."
    ]


def natural_order(name: str) -> tuple:
    """Sorts `9` before `10`, and `unspecified` last."""
    parts = re.split(r"(\d{1,18})", name.casefold())
    return name == UNSPECIFIED, [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def answer_key(value: str) -> str:
    """Equal for two spellings of one answer: `Yes ` and `yes`, `1.0` and `1`."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", fold(value))


def spellings_of(positive: Sequence[str]) -> set[str]:
    """The keys that mean one of `positive`. Only the plain words have synonyms: -1 is not 0, nor F an N."""
    keys = set(map(answer_key, positive))
    if keys and keys <= {"1", "true", "yes"}:
        return YES
    return NO - {"-1"} if keys and keys <= {"0", "false", "no"} else keys


def is_yes_no(keys: set[str]) -> bool:
    """Whether these values can only be yes and no. F beside N might be fraud and normal."""
    return keys <= YES | NO and not any(pair <= keys for pair in ({"0", "-1"}, {"f", "n"}, {"t", "y"}))


def yeses(keys: set[str], positive: Sequence[str]) -> set[str]:
    """The keys that are positive. A plain yes is, unless `positive` takes a side on yes and no itself."""
    wanted = spellings_of(positive)
    return YES if is_yes_no(keys) and not wanted & (YES | NO) else wanted


def yes_or_no(
    raw: Sequence[str], positive: Sequence[str], *, role: str, column: str, check: bool, counted: bool = False
) -> np.ndarray:
    """1, 0 or BLANK for each raw value. With `check`, refuse any reading that would be a guess."""
    wanted = spellings_of(positive) or YES
    keys = [answer_key(value) for value in raw]
    blank = NO_ANSWER - wanted
    if check:
        seen = {key: tidy(value) for key, value in zip(keys, raw, strict=True) if key not in blank}
        _refuse_guess(dict(sorted(seen.items())), positive, wanted, role=role, column=column, counted=counted)
    return np.array([BLANK if key in blank else key in wanted for key in keys], dtype=np.int8)


def _refuse_guess(
    seen: dict[str, str], positive: Sequence[str], wanted: set[str], *, role: str, column: str, counted: bool
) -> None:
    holds = f"{role}: column {column!r} holds {quoted(seen.values())}"
    if is_yes_no(set(seen)) and (not positive or wanted == YES or ("0" in wanted and "-1" not in seen)):
        return
    if not positive:
        numbers = all(re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", key) for key in seen)
        people = ""
        if role == "decision" and all(key.isdigit() for key in seen):
            people = " If it counts the people selected in each group, give it as `selected`, with `count`."
            if counted and (len(seen) > 2 or max(map(int, seen)) > 2):
                raise InputError(
                    f"{holds}, which look like numbers of people. If it says how many of `count` had the "
                    "positive decision, give it as `selected`. If they are codes, list the positive ones in "
                    "`decision_positive`; if scores, give it as `score` with the `threshold` in use."
                )
        if role == "decision" and numbers and (len(seen) > 2 or not all(key.isdigit() for key in seen)):
            raise InputError(
                f"{holds}, which look like scores. Give it as `score` with a `threshold`, "
                f"or list the positive values in `decision_positive`.{people} A price or other number is "
                "an `amount`."
            )
        if role == "decision" and len(seen) > 2:
            people += " Or audit them all, with `tiers` if they have an order and `multiclass` if not."
        raise InputError(f"{holds}. Say which count as positive with `{role}_positive`.{people}")
    if seen and not wanted & set(seen):
        raise InputError(f"{holds}, but never {quoted(positive)}. Correct `{role}_positive`.")
    # `>50K.` beside a positive `>50K` is the same answer misspelt, and must not pass as a no.
    bare = {key.strip(_STRAY_MARKS) for key in wanted}
    if alike := [
        value for key, value in seen.items() if key not in wanted and key.strip(_STRAY_MARKS) in bare
    ]:
        raise InputError(f"{holds}. If {quoted(alike)} is positive too, add it to `{role}_positive`.")


def unused_positives(raw: Sequence[str], positive: Sequence[str]) -> list[str]:
    """Listed positive values that never occur, which may be misspelt."""
    seen = {answer_key(value).strip(_STRAY_MARKS) for value in raw}
    return [
        value for value in positive if len(positive) > 1 and answer_key(value).strip(_STRAY_MARKS) not in seen
    ]
