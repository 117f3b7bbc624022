"""The wording of group values that mean "did not say"."""

import re
from collections.abc import Iterable

from audit_lib.text import fold

_TELLING = "answer|say|state|disclose|specify|identify|respond|report|provide|share|tell|reply|know|obtain"
_TOLD = (
    "answered|stated|disclosed|specified|identified|reported|provided|given|recorded|collected|captured"
    "|available|known|asked|indicated|selected|entered|declared|supplied|obtained|determined|set"
)
# "I do not identify as a veteran" is an answer.
_WORDING = re.compile(
    r"\b(declined?|declines|refused?|refusal|withheld|unknown|unk|opt(ed)? out|missing(?=$| data| value| or )"
    r"|un(specified|disclosed|reported|recorded|stated|answered|available|declared|determined|identified)"
    rf"|(prefer\w*|rather|choose|chose|chooses|wish) not|not (yet |self )?({_TOLD})"
    rf"|(not|don ?t|didn ?t|unable|unwilling) (wish |want |care )?(to )?(self )?({_TELLING})"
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


def reads_as_refusal(name: str, attributes: Iterable[str]) -> bool:
    words = _words(name)
    if (name != "-" and not name.strip("?-–—._ ")) or fold(name) == "<na>":
        return True
    return (
        bool(_WORDING.search(words)) and "other" not in words.split() and not _names_a_group(name, attributes)
    )


def might_be_refusal(name: str) -> bool:
    words = _words(name)
    return bool(name == "-" or _EITHER.search(words) or _WORDING.search(words))
