"""Bytes to text, for data, span and params files. The library names the encoding, and nothing is retried."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from charset_normalizer import from_bytes

from audit_lib.errors import InputError

WAY_OUT = "Save the file as UTF-8, or set `encoding`, such as cp1252, utf-16-le or shift_jis."
_HEAD = 1 << 25
# A file with these is UTF-8, and any other bytes in it are refused. As Windows-1252 its labels would be
# garbled, so that a `filter` misses their rows and an unfair model can pass.
_UTF8_ACCENT = re.compile(rb"[\xc2\xc3\xc5][\x80-\xbf]|\xe2[\x80\x82]|\xef\xbb\xbf")


def encoding_of(stream: BinaryIO, stated: str | None = None) -> str:
    """The encoding of a byte-order mark, or else the stated one, or else UTF-8 or Windows-1252."""
    head = stream.read(_HEAD) + stream.readline(_HEAD)
    # The library scores each reading as prose, and a column of `€5` is none. So it scores one character.
    match = from_bytes(
        head + bytes(-len(head) % 4),  # A line's end is half a unit of UTF-16.
        cp_isolation=["utf_8", "utf_16", "utf_32", *([] if _UTF8_ACCENT.search(head) else ["cp1252"])],
        threshold=math.inf,
        steps=1,
        chunk_size=1,
        preemptive_behaviour=False,
    ).best()
    name = match.encoding if match and (match.bom or not stated) else stated or "utf-8"
    return codecs.lookup(name).name.removesuffix("-sig")


def decoded(stream: BinaryIO, name: str, codec: str) -> Iterator[str]:
    """The text from its start, piece by piece. A byte that does not fit is refused, never replaced."""
    stream.seek(0)
    try:
        yield from codecs.iterdecode(iter(lambda: stream.read(1 << 16), b""), codec)
    except UnicodeError:
        stream.seek(0)
        lines = io.TextIOWrapper(stream, codec, errors="replace")
        with suppress(UnicodeError):  # A stated utf-16 with no mark fails before any line.
            name += next((f", line {at}" for at, line in enumerate(lines, 1) if "\ufffd" in line), "")
        raise InputError(f"{name} is not valid {codec}. {WAY_OUT}") from None
