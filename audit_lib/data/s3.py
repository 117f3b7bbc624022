"""Fetch an object, a prefix or a pattern from S3, choosing among its keys as among a folder's files."""

import glob
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import product, takewhile
from pathlib import Path, PurePosixPath

from pyarrow import fs

from audit_lib.data.engine import scratch
from audit_lib.data.folders import (
    VERSION_LOGS,
    Location,
    data_among,
    matching_files,
    refuse_versioned,
)
from audit_lib.errors import InputError


def download(uri: str) -> Location:
    """Fetch an object, a prefix or a pattern once, so that every scan and the hash see the same bytes."""
    key = uri[len("s3://") :].rstrip("/")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    try:
        region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(key.partition("/")[0]))
        store = fs.S3FileSystem(
            endpoint_override=endpoint, region=region, connect_timeout=10, request_timeout=60
        )
        return _mirrored(key, store)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {uri}: {str(error).rstrip('.')}. Check the address, and AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL."
        ) from None


def _mirrored(key: str, store: fs.FileSystem) -> Location:
    """Lay the store's keys out as empty files, choose among them as in any folder, and fetch those."""
    mirror, name = scratch(), key.rpartition("/")[2]
    keys = {mirror / one: one for one in _listing(key, store)}
    if any(".." in path.parts or not path.is_relative_to(mirror) for path in keys):
        raise InputError(f"s3://{key} holds a key that leads out of its bucket. Rename it.")

    def fetch(paths: Iterable[Path]) -> None:
        for path in paths:
            fs.copy_files(keys[path], str(path), source_filesystem=store, chunk_size=1 << 23)

    for path in sorted(keys, reverse=True):  # A key may also be the folder of longer ones.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    root, files = matching_files(mirror / key) if keys else (mirror, [])
    if (mirror / key).is_file():
        location = Location(name, [mirror / key])
    elif files:
        fetch(path for path in keys if path.name.startswith("_committed_"))
        location = data_among(name, root, files, is_pattern=root != mirror / key)
    else:
        raise InputError(f"There is nothing at s3://{key}. Check the bucket and the key.")
    fetch(location.paths)
    for unused in filter(Path.is_file, keys.keys() - set(location.paths)):
        unused.unlink()
    return replace(location, uris=tuple(f"s3://{keys[path]}" for path in location.paths))


def _listing(key: str, store: fs.FileSystem) -> list[str]:
    """The key of one object, or every key under a prefix or under the fixed start of a pattern."""
    kind = store.get_file_info(key).type
    if kind == fs.FileType.File:
        return [key]
    fixed = takewhile(lambda part: not glob.has_magic(part), key.split("/"))
    prefix = "/".join(fixed) if kind == fs.FileType.NotFound else key
    entries = store.get_file_info(fs.FileSelector(prefix, recursive=True, allow_not_found=True))
    keys, above = [entry.path for entry in entries if entry.is_file], []
    for parent, log in product(PurePosixPath(prefix).parents[:-1], VERSION_LOGS):
        with suppress(OSError):  # Credentials may reach only the prefix itself.
            found = store.get_file_info(fs.FileSelector(str((parent / log).parent), allow_not_found=True))
            above += [entry.path for entry in found]
    refuse_versioned(key.rpartition("/")[2], map(PurePosixPath, [*keys, *above]))
    return keys
