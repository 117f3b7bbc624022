"""Name a file's format from its first bytes, and give it uncompressed and in UTF-8."""

import lzma
import re
import zipfile
import zlib
from collections import deque
from pathlib import Path
from typing import Literal

import pyarrow as pa

from audit_lib.data.engine import copied, scratch
from audit_lib.decoding import WAY_OUT, decoded, encoding_of
from audit_lib.errors import InputError, quoted

Format = Literal["parquet", "excel", "text", "dta", "sav", "sas7bdat", "xport"]
# In a folder, the files with these endings are its data.
DATA_SUFFIXES = {
    *(".csv", ".tsv", ".tab", ".parquet", ".pq", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".xls", ".ods"),
    *(".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"),
}
_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_STARTS: dict[Format, bytes] = {
    "parquet": rb"PAR1(?![ -\xff])",
    "excel": rb"\xd0\xcf\x11\xe0",
    "dta": rb"<stata_dta>|[h-s][\x01\x02]\x01",
    "sav": rb"\$FL[23]",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
_FOREIGN = {
    b"ARROW1": "an Arrow file",
    b"SQLite format": "a SQLite database, which is named as sqlite:///FILE with a `table`",
    b"%PDF": "a PDF",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"version https://git-lfs": "a Git LFS pointer",
    b".{40}ASCII SPSS PORT FILE": "an SPSS portable file",
}
# No text starts with these zeros, but UTF-16 does when it is read a byte at a time.
_NOT_TEXT = re.compile(r"\0\w\0|\0[\x01-\x08]")


def unpacked(path: Path, name: str) -> tuple[Path, Format]:
    """The file, or a decompressed copy of it, and its format."""
    with path.open("rb") as stream:
        start = stream.read(64)
    for form, pattern in _STARTS.items():
        if re.match(pattern, start):
            return path, form
    for pattern, kind in _FOREIGN.items():
        if re.match(pattern, start):
            raise InputError(f"{name} is {kind}. Give the rows as CSV, Parquet, Excel or JSON Lines.")
    codec = next((codec for magic, codec in _COMPRESSED.items() if start.startswith(magic)), None)
    if codec:
        return unpacked(_decompressed(path, codec, name), name)
    if start.startswith(b"PK\x03\x04"):
        member = _unzipped(path, name)
        return unpacked(member, name) if member else (path, "excel")
    if name.lower().endswith((".parquet", ".pq")):
        raise InputError(f"{name} is not a Parquet file, despite its name. Export it again, or rename it.")
    return path, "text"


def _decompressed(path: Path, codec: str, name: str) -> Path:
    try:
        with lzma.open(path) if codec == "xz" else pa.input_stream(str(path), compression=codec) as stream:
            return copied(stream)
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise InputError(f"Cannot decompress {name}: {error}. Copy or export it again.") from None


def _unzipped(path: Path, name: str) -> Path | None:
    """The one file in an archive, or None where the archive is a workbook."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                each for each in archive.namelist() if not each.endswith("/") and "__MACOSX" not in each
            ]
            if {"[Content_Types].xml", "mimetype"} & set(members):
                return None
            if len(members) != 1:
                raise InputError(f"{name} holds {quoted(members, 5)}. Unzip it and name one file.")
            with archive.open(members[0]) as stream:
                return copied(stream)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"Cannot open {name}: {error}. Copy or export it again, with no password.") from None


def as_utf8(path: Path, name: str, stated: str | None) -> tuple[Path, tuple[str, ...]]:
    """A text file, or a copy of it in UTF-8, and a note where its encoding was a guess."""
    with path.open("rb") as stream:
        codec = encoding_of(stream, stated)
        stream.seek(0)
        if _NOT_TEXT.search(stream.read(256).decode(codec, "replace")):
            raise InputError(f"{name} is not text in UTF-8, or UTF-16 with a byte-order mark. {WAY_OUT}")
        if codec == "utf-8":
            deque(decoded(stream, name, codec), maxlen=0)  # A bad byte is refused by its line.
            return path, ()
        with (copy := scratch()).open("w", encoding="utf-8", newline="") as target:
            target.writelines(decoded(stream, name, codec))
    note = f"{name} is not UTF-8, and was read as Windows-1252. If its labels look wrong, set `encoding`."
    return copy, (note,) if codec == "cp1252" and not stated else ()
