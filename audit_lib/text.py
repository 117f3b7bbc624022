"""When two pieces of users' text are the same label, and how a figure reads in a sentence."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_INVISIBLE = dict.fromkeys(map(ord, f"\ufeff\u200b\u2060\u00ad{_DIRECTION_MARKS}"))
_STEERING = re.compile(f"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029{_DIRECTION_MARKS}]")


def tidy(text: str) -> str:
    """The text in one Unicode form, with single spaces and none at the ends."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    """A key that is equal for texts that differ only in case, spacing or Unicode form."""
    return tidy(unicodedata.normalize("NFKC", text).casefold())


def as_text(value: object) -> str:
    """A typed value as the label a person would write: 1.0 is `1`, True is `true`, a missing one is empty."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def words_in(name: str, *, digits: bool = False) -> list[str]:
    """The folded words of a name, however they are joined: `ageBand`, `age_band` or `Age band`."""
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return re.findall(r"[^\W_]+" if digits else r"[^\W\d_]+", spaced)


def last_word(name: object) -> str:
    """Of a column's name, the word that says what it holds: `count` of `pay_count`."""
    return ["", *re.findall(r"[^\W_]+", fold(str(name)))][-1]


def listed(items: Iterable[str], most: int = 6) -> str:
    """`a, b and c`, or `a, b and 4 more`."""
    shown = list(items)
    if len(shown) > most:
        shown = [*shown[: most - 1], f"{len(shown) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def lines(*parts: str) -> str:
    """The parts that are not empty, a line each."""
    return "\n".join(filter(None, parts))


def sentences(*parts: str) -> str:
    """The parts that are not empty, as one paragraph."""
    return " ".join(filter(None, parts))


def full_stop(text: str) -> str:
    """Someone's own words, closed as a sentence if they left them open."""
    return text if text.endswith((".", "!", "?")) else f"{text}."


def percent(share: float) -> str:
    """A share to one decimal. One that is not quite 0 or 1 never reads as 0% or 100%."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return f"{100 * share:.1f}%"


def points(difference: float, *, signed: bool = False) -> str:
    """A difference of two shares in percentage points, without the unit."""
    rounded = round(100 * difference, 1) + 0.0
    return format(rounded, "+.1f" if signed and rounded else ".1f").replace("-", "−")


def plural(count: float, one: str, many: str = "") -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,.0f} {one if round(count, 0) == 1 else many or one + 's'}"


def shared_count(count: float, one: str, hide_under: int) -> str:
    """As `plural`, but `a few rows` for a count that must stay hidden."""
    return f"a few {one}s" if 0 < count < hide_under else plural(count, one)


def printable(text: str) -> str:
    """Text that cannot steer a terminal, or turn the rest of a line round."""
    return _STEERING.sub("?", text)


def upper_first(text: str) -> str:
    return text[:1].upper() + text[1:]
