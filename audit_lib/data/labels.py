"""What a column's raw values mean: a group, “not disclosed”, or positive, negative and missing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from audit_lib.data.counts import NOT_RECORDED, UNSPECIFIED
from audit_lib.errors import InputError, quoted
from audit_lib.params.decisions import CheckParams
from audit_lib.text import as_text, fold, listed, tidy

YES = {"1", "true", "yes", "y", "t"}
NO = {"0", "-1", "false", "no", "n", "f"}
# In a yes/no column these mean that nothing was recorded. Among groups they are labels.
NO_ANSWER = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "?", "-"}
_STRAY_MARKS = ".;,'\"!"
# Surveys and registers fill a field with one high digit to say "refused" or "not applicable".
_SENTINELS = [digit * length for digit in "789" for length in range(3, 10)]
# The wording of “not disclosed”.
_ANSWERING = "answer|say|state|disclose|specify|identify|respond|report|provide|share|tell|reply|know|obtain"
_ANSWERED = (
    "answered|stated|disclosed|specified|identified|reported|provided|given|recorded|collected|captured"
    "|available|known|asked|indicated|selected|entered|declared|supplied|obtained|determined|set"
)
# "I do not identify as a veteran" is an answer.
_WORDING = re.compile(
    r"\b(declined?|declines|refused?|refusal|withheld|unknown|unk|opt(ed)? out|missing(?=$| data| value| or )"
    r"|un(specified|disclosed|reported|recorded|stated|answered|available|declared|determined|identified)"
    rf"|(prefer\w*|rather|choose|chose|chooses|wish) not|not (yet |self )?({_ANSWERED})"
    rf"|(not|don ?t|didn ?t|unable|unwilling) (wish |want |care )?(to )?(self )?({_ANSWERING})"
    r"|(no|non) ?(answer|response|reply|data|information|value|entry|disclosure)"
    r"|keine angabe|unbekannt|non renseigné|inconnu|desconocido|no (contesta|consta)|prefiero no|onbekend"
    r")\b(?! (as|with|to be|to have)\b)|^(null|nan|blank|empty|undefined|n a|pnts|pnta|asku)$"
)
# North America or Native American; no religion or no disability.
_EITHER = re.compile(r"^(na|none|nil|u|not applicable)$")
# What is left open after a group's name is a detail: "Asian, not specified" is an answer.
_DETAIL = re.compile(r"(.+?)[\W_]+(?:un|not[\W_])(?:specified|known|stated|identified|reported|recorded)\W*")
_QUESTION = re.compile(
    r"\b(race|ethnicity|sex|gender|age|birth|religion|language|nationality|orientation|identity|origin"
    r"|background|status|group|category|information|data|value|answer|response"
    r"|patient|applicant|candidate|client|asked|but|was|\w+ly|\w{1,2}|\d+)$"
)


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
    """pandas writes the code 1 as 1.0 once its column has held a missing value."""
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
    """Equal for two spellings of one answer: `Yes ` and `yes`; `1.0`, `1E+00` and `1`."""
    return re.sub(r"^(-?\d+)(?:[.,]00?|(?:[.,]0+)?e\+00?)$", r"\1", fold(value))


def spellings_of(positive: Sequence[str]) -> set[str]:
    """The keys that mean one of `positive`. Only the plain words have synonyms: -1 is not 0, nor F an N."""
    keys = set(map(answer_key, positive))
    if keys and keys <= {"1", "true", "yes"}:
        return YES
    return NO - {"-1"} if keys and keys <= {"0", "false", "no"} else keys


def is_yes_no(keys: set[str]) -> bool:
    """Whether these values can only be yes and no. F beside N might be fraud and normal."""
    return keys <= YES | NO and not any(pair <= keys for pair in ({"0", "-1"}, {"f", "n"}, {"t", "y"}))


def positives(keys: set[str], positive: Sequence[str]) -> set[str]:
    """The keys that are positive. A plain yes is, unless `positive` takes a side on yes and no itself."""
    wanted = spellings_of(positive)
    return YES if is_yes_no(keys) and not wanted & (YES | NO) else wanted


def yes_or_no(
    raw: Sequence[str], positive: Sequence[str], *, role: str, column: str, check: bool, counted: bool = False
) -> np.ndarray:
    """1, 0 or NOT_RECORDED for each raw value. With `check`, refuse any reading that would be a guess."""
    wanted = spellings_of(positive) or YES
    keys = [answer_key(value) for value in raw]
    missing = NO_ANSWER - wanted
    if check:
        seen = {key: tidy(value) for key, value in zip(keys, raw, strict=True) if key not in missing}
        _refuse_guess(dict(sorted(seen.items())), positive, wanted, role=role, column=column, counted=counted)
    return np.array([NOT_RECORDED if key in missing else key in wanted for key in keys], dtype=np.int8)


def _refuse_guess(
    seen: dict[str, str], positive: Sequence[str], wanted: set[str], *, role: str, column: str, counted: bool
) -> None:
    """Refuse values that could be divided into positive and negative in more than one way."""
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
    # `>50K.` beside a positive `>50K` is the same answer misspelt, and must not pass as a negative.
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


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", fold(spaced)))


def _names_a_group(name: str, attributes: Iterable[str]) -> bool:
    """Whether it starts with a group, and not with the question or a code, as "Race unknown" does."""
    turned = re.sub(r"^(unspecified) (\w+)$", r"\2 \1", fold(name))
    if not (found := _DETAIL.fullmatch(turned)) or _WORDING.search(_words(found[1])):
        return False
    first = _words(re.split(r"[,;:(/]| [-–—] ", found[1])[0])
    asked = set(_words(found[1]).split()) <= set(_words(" ".join(attributes)).split())
    return bool(first) and not asked and not _QUESTION.search(first)


def means_not_disclosed(name: str, attributes: Iterable[str]) -> bool:
    """Whether a value's wording says that the attribute was not disclosed."""
    words = _words(name)
    if (name != "-" and not name.strip("?-–—._ ")) or fold(name) == "<na>":
        return True
    return (
        bool(_WORDING.search(words)) and "other" not in words.split() and not _names_a_group(name, attributes)
    )


def _real_groups(params: CheckParams) -> set[str]:
    return set(map(answer_key, [*params.real_groups, *params.reference.values()]))


def non_answers(names: Iterable[str], params: CheckParams) -> frozenset[str]:
    """Those of one attribute's values that are no group: missing, listed, a refusal or a sentinel code."""
    names = list(names)
    sentinels = _sentinel_codes(set(map(answer_key, names)))
    listed, real = set(map(answer_key, params.non_answers)), _real_groups(params)
    listed |= {
        answer_key(name)
        for coding in params.coding.values()
        for code, name in coding.items()
        if answer_key(code) in listed
    }
    found = (
        name
        for name in names
        if answer_key(name) in listed
        or (
            (means_not_disclosed(name, params.groups) or answer_key(name) in sentinels)
            and answer_key(name) not in real
        )
    )
    return frozenset({UNSPECIFIED, *found})


def _sentinel_codes(keys: set[str]) -> set[str]:
    """Codes such as 8888 or -999 that are longer than any other number. Among postcodes, 8888 is a place."""
    codes = {key for key in keys if key.removeprefix("-") in _SENTINELS}
    others = keys - codes - {UNSPECIFIED}
    longest = max((len(key) for key in others if re.fullmatch(r"\d+", key)), default=0)
    return {code for code in codes if others and len(code) > longest}


def codes_beyond(edge: float, params: CheckParams) -> list[float]:
    """The sentinel codes that are over ten times the last edge of `bands`, and not known to be real."""
    return [
        float(code)
        for code in _SENTINELS
        if float(code) > 10 * abs(edge) and code not in _real_groups(params)
    ]


def is_doubtful(name: str, params: CheckParams) -> bool:
    """Whether a group might mean “not disclosed”, which only the user can know: `NA`, `None`,
    `Other/Unknown`.
    """
    words = _words(name)
    either = name == "-" or _EITHER.search(words) or _WORDING.search(words)
    return bool(either) and answer_key(name) not in _real_groups(params)
