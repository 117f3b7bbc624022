"""Find the files that hold a table's rows, from a path, a pattern or a folder."""

import glob
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath
from urllib.parse import unquote, urlsplit

from audit_lib.data.engine import copied
from audit_lib.data.unpack import DATA_SUFFIXES
from audit_lib.errors import InputError, did_you_mean, quoted
from audit_lib.params.decisions import CLUSTER_SCHEMES

_OTHER_SUFFIXES = {".txt", ".dat", ".data", ".json", ""}
_PACKED_SUFFIXES = {".gz", ".bz2", ".xz", ".zst", ".zip"}
# Where Delta, Hudi and Iceberg keep a table's log.
VERSION_LOGS = ("_delta_log/*", ".hoodie/*", "metadata/*.metadata.json*")
# The Databricks job that wrote a part.
JOB_ID = re.compile(r"-tid-(\d+)-")


@dataclass(frozen=True)
class Location:
    """`paths` are on this machine. `root` is the folder that was searched; a single file has none."""

    name: str
    paths: list[Path]
    root: Path | None = None
    uris: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def local_files(address: str) -> Location:
    """Find the files, in sorted order. A name that exists is never taken for a pattern."""
    scheme = found[1].lower() if (found := re.match(r"(\w+)://", address)) else None
    if scheme == "file":
        if (host := urlsplit(address).netloc) not in ("", "localhost"):
            raise InputError(
                f"{address} names the host {host!r}. A local file takes three slashes: file:///path."
            )
        address = unquote(address[len("file://") + len(host) :])
    elif scheme in CLUSTER_SCHEMES:
        raise InputError(f"Cannot read {scheme}:// addresses. Name the cluster that can with `spark`.")
    elif scheme:
        raise InputError(f"Cannot read {scheme}:// addresses. Give a path, or a file:// or s3:// address.")
    path = Path(address).expanduser().absolute()
    if path.is_file():
        return Location(path.name, [path])
    if path.exists() and not path.is_dir():
        with path.open("rb") as pipe:  # It can be read only once.
            return Location(path.name, [copied(pipe)])
    root, files = matching_files(path)
    if files or root == path:
        return data_among(str(root.name / path.relative_to(root)), root, files, is_pattern=root != path)
    if glob.has_magic(str(path.relative_to(root))):
        raise InputError(f"No file matches {path}. Check the pattern.")
    near = did_you_mean(path.name, os.listdir(root)) if root == path.parent else ""
    raise InputError(f"There is no file {path}. {near if near.startswith('Did') else 'Check the path.'}")


def matching_files(path: Path) -> tuple[Path, list[Path]]:
    """The deepest folder of a path or pattern that exists, and the files that it matches there."""
    root = next(folder for folder in (path, *path.parents) if folder.is_dir())
    matches = [root / one for one in glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)]
    files = {match for match in matches if not match.is_dir()}
    for match in matches:
        files |= {
            Path(folder, name) for folder, _, names in os.walk(match, followlinks=True) for name in names
        }
    return root, sorted(files, key=str)


def data_among(name: str, root: Path, files: list[Path], *, is_pattern: bool) -> Location:
    """The data files among those found. Only hidden files and markers are left out without a note."""
    folders = {file.parent for file in files}
    folders |= {folder.resolve() for folder in folders}
    # A versioned table's log may lie above the folder or pattern that was named.
    above = {parent for folder in folders for parent in (folder, *folder.parents)}
    refuse_versioned(
        name, (log for folder in above for pattern in VERSION_LOGS for log in folder.glob(pattern))
    )
    visible = [file for file in files if not _is_hidden(file.relative_to(root))]
    stale = _uncommitted(name, visible)
    current = [file for file in visible if file not in stale and not _is_unfinished(file.relative_to(root))]
    if not (kept := current if is_pattern else _data_files(name, current)):
        raise InputError(f"{name} holds no data files. Name a CSV, Parquet, Excel or JSON Lines file.")
    left_out = {"": set(visible) - set(kept) - stale, ", as replaced or never committed": stale}
    notes = tuple(
        f"Left out of {name}{why}: {quoted([file.relative_to(root) for file in sorted(some)], 5)}."
        for why, some in left_out.items()
        if some
    )
    return Location(name, kept, root, notes=notes)


def refuse_versioned(name: str, paths: Iterable[PurePath]) -> None:
    """Refuse where any of the paths is in the log of a Delta, Hudi or Iceberg table."""
    if any(path.match(log) for path in paths for log in VERSION_LOGS):
        raise InputError(
            f"{name} is a versioned table (Delta, Hudi or Iceberg) or part of one, whose files hold deleted "
            "rows too. Export it to Parquet, or read it as table://NAME with `spark`."
        )


def _is_hidden(path: PurePath) -> bool:
    """Whether it is a hidden file, a lock file, or a marker such as `_SUCCESS`, which has no extension."""
    is_marker = path.name.startswith("_") and not path.suffix
    return is_marker or any(part.startswith((".", "~$")) and "=" not in part for part in path.parts)


def _is_unfinished(path: PurePath) -> bool:
    """Cluster jobs keep unfinished work in folders such as `_temporary`."""
    return any(folder.startswith("_") and "=" not in folder for folder in path.parent.parts)


def _uncommitted(name: str, files: list[Path]) -> set[Path]:
    """The parts that a Databricks job replaced, and those of a job that started and never committed."""
    stale = set()
    for folder in {file.parent for file in files}:
        for marker in folder.glob("_committed_*"):
            try:
                stale |= {folder / part for part in json.loads(marker.read_bytes())["removed"]}
            except (ValueError, LookupError, TypeError):
                raise InputError(
                    f"Cannot tell which files of {name} are current, because {marker.name} does not list "
                    "those that were removed. Write the table again to an empty folder."
                ) from None
    for file in files:
        if job := JOB_ID.search(file.name):
            started, committed = (file.with_name(f"_{step}_{job[1]}") for step in ("started", "committed"))
            if started.exists() and not committed.exists():
                stale.add(file)
    return stale & set(files)


def _data_files(name: str, paths: list[Path]) -> list[Path]:
    """The files of the one kind that a folder holds. Kinds such as `.txt` count only if there is no other."""
    for suffixes in (DATA_SUFFIXES, _OTHER_SUFFIXES):
        kept = [path for path in paths if _suffix(path) in suffixes]
        kinds = sorted(set(map(_suffix, kept)))
        if len(kinds) > 1:
            raise InputError(
                f"{name} holds several kinds of file ({quoted(kinds)}). "
                f"Name one file, or a pattern such as {name}/*{kinds[-1]}."
            )
        if kept:
            return kept
    return []


def _suffix(path: PurePath) -> str:
    suffix = path.suffix.lower()
    return path.with_suffix("").suffix.lower() if suffix in _PACKED_SUFFIXES else suffix


def partitions(path: Path, root: Path | None) -> dict[str, str]:
    """The `column=value` folders between the root and a file."""
    folders = path.relative_to(root).parts[:-1] if root else ()
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}
