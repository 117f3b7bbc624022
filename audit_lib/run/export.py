"""A finished run as a zip or a document to hand over, without its rows, local paths or credentials."""

import hashlib
import html
import json
import re
import zipfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import yaml
from markupsafe import escape

from audit_lib.atomic import replacing
from audit_lib.data.engine import file_hash
from audit_lib.errors import InputError, require_extra
from audit_lib.params.paths import database_file
from audit_lib.params.schema import PATH_KEYS
from audit_lib.run.verify import recorded_files, require_intact
from audit_lib.store.folder import Run

DOCUMENTS = (".docx", ".pdf")
_TEXT_FILES = (".html", ".ipynb", ".json", ".yaml", ".md", ".csv", ".txt", ".log")
_ADDRESS = re.compile(
    r"(?P<scheme>[a-z][\w+.-]*://)(?:(?P<login>[^/]*)@)?(?P<host>[^/?#]*)(?P<path>[^?#]*).*", re.I
)
# The folders above a run, wherever it was when its notebooks recorded them.
_BEFORE_RUN = re.compile(r'(?<![\w.…~/+-])/(?! )[^\n"<>]{0,1000}?/(?=\d{4}-\d\d-\d\dT\d{6}Z_)')


def export_run(run: Run, target: Path) -> list[str]:
    """Write the zip or the document, and return the files of a zip from which something was removed.

    Only files that the manifest lists go in a zip. Its manifest keeps the hashes of `data/`, and the
    original hash of each file that had to change.
    """
    require_intact(run, lambda name: not name.startswith("data/"))
    if run.folder in target.resolve().parents:
        raise InputError(f"{target} is inside the run, which would then not verify. Name another --output.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            if target.suffix.lower() in DOCUMENTS:
                _write_document(run, draft, target.suffix.lower())
                return []
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
                return _fill(archive, run)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Name another --output.") from None


def _write_document(run: Run, path: Path, suffix: str) -> None:
    require_extra("documents", "bs4", "docx", "resvg_py", "weasyprint")
    from audit_lib.report.documents import printable_report, write_docx, write_pdf

    redact = _redactor(yaml.safe_load((run.folder / "params.yaml").read_bytes()), run)
    page = printable_report(redact((run.folder / "report.html").read_text(encoding="utf-8")), run.params)
    (write_pdf if suffix == ".pdf" else write_docx)(page, path)


def _fill(archive: zipfile.ZipFile, run: Run) -> list[str]:
    manifest, recorded = run.manifest, recorded_files(run)
    params = yaml.safe_load((run.folder / "params.yaml").read_bytes())
    redact, hashes = _redactor(params, run), dict(recorded)
    for name in recorded:
        if name.startswith("data/"):
            continue
        content = (run.folder / name).read_bytes()
        if name == "params.yaml":
            # YAML folds a long value over several lines, where a search of the text would miss it.
            if (clean := _mapped(params, redact)) != params:
                content = yaml.safe_dump(clean, sort_keys=False, allow_unicode=True).encode()
        elif name.endswith(_TEXT_FILES):
            content = redact(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        elif name.startswith("tables/"):
            table = pd.read_parquet(run.folder / name)
            texts = table.select_dtypes(["object", "string"])
            if not (safe := texts.map(_mapped, change=redact).astype(texts.dtypes)).equals(texts):
                content = table.assign(**safe).to_parquet(index=False)
        hashes[name] = hashlib.sha256(content).hexdigest()
        archive.writestr(f"{run.folder.name}/{name}", content)
    redacted = {name: digest for name, digest in recorded.items() if hashes[name] != digest}
    exported = manifest.get("exported") or {
        "on": datetime.now(UTC).isoformat(timespec="seconds"),
        "left_out": "data/",
        "manifest_sha256": file_hash(run.folder / "manifest.json"),
        "redacted": redacted,
    }
    manifest = _mapped(manifest, redact) | {"files": hashes, "exported": exported}
    archive.writestr(
        f"{run.folder.name}/manifest.json", json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"
    )
    return list(redacted)


def _redactor(params: dict[str, Any], run: Run) -> Callable[[str], str]:
    """A function that rewrites the params' paths and addresses, and this machine's folders, in any text."""
    places = [*map(params.get, PATH_KEYS), *(params.get("frameworks") or [])]
    swaps = {text: safe for text in places if isinstance(text, str) and (safe := _redacted(text)) != text}
    folders = {Path.home(): "~", Path(__file__).parents[2]: "…", run.folder.parent: "…"}
    swaps |= {f"{folder}/": f"{short}/" for folder, short in folders.items() if folder != folder.parent}
    spellings: list[Callable[[str], str]] = [
        str,
        html.escape,
        lambda text: str(escape(text)),
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    ]
    swaps = {spell(text): spell(safe) for text, safe in swaps.items() for spell in reversed(spellings)}
    choices = "|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))
    # The look-behind keeps a short folder name from matching inside an embedded picture or a longer path.
    found = re.compile(rf"(?<![A-Za-z0-9+])(?:{choices})")
    return lambda text: _BEFORE_RUN.sub("…/", found.sub(lambda match: swaps[match[0]], text))


def _redacted(text: str) -> str:
    """A path keeps its last part. An address loses its login and query, and over HTTP its path too."""
    if file := database_file(text, Path()):
        return f"{text.partition('://')[0]}:///{file.name}"
    address = _ADDRESS.fullmatch(text)
    if address and address["scheme"].lower() != "file://":
        web = address["scheme"].lower().startswith("http")
        return address["scheme"] + address["host"] + ("" if web else address["path"])
    path = PurePosixPath(address["path"] if address else text)
    return path.name if path.is_absolute() and len(path.parts) > 2 else text


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(part, change) for key, part in value.items()}
    if isinstance(value, list):
        return [_mapped(part, change) for part in value]
    return change(value) if isinstance(value, str) else value
