"""Check a finished run against its manifest and against a rerun."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from audit_lib.api import measure_table
from audit_lib.columns import PROVENANCE
from audit_lib.data.engine import fingerprint
from audit_lib.data.open import open_table
from audit_lib.data.scan import clustered
from audit_lib.errors import InputError
from audit_lib.params.files import load_params
from audit_lib.params.schema import Params
from audit_lib.privacy.protect import hide_small_counts
from audit_lib.store.folder import CODE_KEYS, Run, create_run, file_hashes, versions
from audit_lib.store.locate import notebook_series
from audit_lib.store.results import load_conclusion, save_audit
from audit_lib.text import listed, plural

# What a file browser, Jupyter or Excel leaves behind in a folder that was only looked at.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", ".ipynb_checkpoints", "~$", ".~lock.")
# Sums in another order, or on another processor, differ by less than this.
_TOLERANCE = 1e-6


class Verification(NamedTuple):
    """Lines to print. It passes when there are no `faults`."""

    faults: list[str]
    notes: list[str]


def recorded_files(run: Run) -> dict[str, str]:
    """The manifest's hash of each file. Empty for a run that did not finish."""
    files = run.manifest.get("files") if run.manifest.get("status") == "finished" else None
    return files if isinstance(files, dict) else {}


def verify_files(run: Run) -> Verification:
    """Name each file that is changed, missing or added. An export's `data/` is only noted."""
    if not (recorded := recorded_files(run)):
        return Verification([f"The run did not finish (status: {run.manifest.get('status')})."], [])
    found, exported = _hashes(run), run.manifest.get("exported", {})
    expected = [name for name in recorded if name in found or not (exported and name.startswith("data/"))]
    matching = sum(found.get(name) == recorded[name] for name in expected)
    notes = [f"{matching:,} of {plural(len(expected), 'file')} match the manifest."]
    if left_out := len(recorded) - len(expected):
        notes.append(f"This is an export: data/ was left out ({plural(left_out, 'file')}).")
    if redacted := exported.get("redacted"):
        notes.append(f"The export removed local paths or credentials from {plural(len(redacted), 'file')}.")
    added = [
        f"added: {name}"
        for name in found
        if name not in recorded and not any(part.startswith(_LITTER) for part in name.split("/"))
    ]
    return Verification([*_altered(run, found, expected), *added], notes)


def require_intact(run: Run, matters: Callable[[str], bool]) -> None:
    """Refuse a run that did not finish, or in which a file that `matters` is changed or missing."""
    if not (recorded := recorded_files(run)):
        raise InputError(f"{run.folder} did not finish (status: {run.manifest.get('status')}). Run it again.")
    if faults := _altered(run, _hashes(run), list(filter(matters, recorded))):
        raise InputError(
            f"{run.folder} no longer matches its manifest ({listed(faults, 3)}). Restore it, or run it again."
        )


def _hashes(run: Run) -> dict[str, str]:
    try:
        return file_hashes(run.folder)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.") from None


def _altered(run: Run, found: dict[str, str], names: list[str]) -> list[str]:
    """The manifest holds the hashes, so it is checked only against the provenance of intact files."""
    manifest, recorded = run.manifest, recorded_files(run)
    faults = [f"changed: {name}" for name in names if found.get(name, recorded[name]) != recorded[name]]
    faults += [f"missing: {name}" for name in names if name not in found]
    return faults or [
        f"changed: manifest.json ({key})" for key in PROVENANCE if manifest.get(key) != run.provenance[key]
    ]


def rerun(run: Run, settings: Sequence[str], say: Callable[[str], None], *, trust: bool) -> Verification:
    """`settings` are `KEY=VALUE` overrides for files that moved. Without `trust`, only our code runs."""
    dated = {"publication.audit_date": str(run.params.publication.audit_date or run.started)}
    # A database moves on, so the rerun is on what the run read from it.
    copy = run.folder / "data" / "source.parquet"
    read = {"data": str(copy), "table": None, "query": None} if copy.exists() else {}
    params = load_params(run.folder / "params.yaml", settings, {**dated, **read, "allow_pickle": trust})
    if not trust and (named := [f"{key}: {value}" for key in CODE_KEYS if (value := getattr(params, key))]):
        raise InputError(
            f"A rerun would execute code that {run.folder / 'params.yaml'} names ({'; '.join(named)}). "
            "If you trust whoever made this run, add --trust. To check only its files, leave out --rerun."
        )
    with tempfile.TemporaryDirectory() as scratch:
        faults, notes = _reproduced(run, _repeated(run, params, Path(scratch), say))
    was = run.manifest.get("versions", {})
    if moved := [
        f"{name} {was[name]} to {now}" for name, now in versions().items() if was.get(name, now) != now
    ]:
        notes.append(f"Versions have changed: {listed(moved, 12)}.")
    return Verification(faults, notes)


def _repeated(run: Run, params: Params, scratch: Path, say: Callable[[str], None]) -> Run:
    if run.manifest.get("engine") == "check":
        table, again = open_table(params.data, params), create_run(params, scratch)
        again.record(data_sha256=fingerprint(table), model_version=params.model_version)
        save_audit(again, hide_small_counts(measure_table(table, clustered(table, params)), params))
        return again
    from audit_lib.run.notebooks import preflight
    from audit_lib.run.runner import execute_series

    series = notebook_series(params)
    preflight(params)
    again = create_run(params, scratch)
    execute_series(again, series, say)
    return again


def _reproduced(run: Run, again: Run) -> Verification:
    """A later protocol may add tables and metrics, so an older run is held only to its own."""
    was, now = run.provenance, again.provenance
    older = was["protocol_version"] != now["protocol_version"]
    faults = [
        f"differs: {key} (was {was.get(key)} and is now {now.get(key)})"
        for key in (*PROVENANCE, "log_sha256", "training_sha256", "data_identity")
        if was.get(key) != now.get(key)
    ]
    runs = (run,) if older else (run, again)
    tables = sorted({f"metrics/{path.name}" for one in runs for path in one.folder.glob("metrics/*.csv")})
    differing = [
        f"differs: {name} ({how})"
        for name in tables
        if (how := _difference(_cells(run.folder / name), _cells(again.folder / name), older))
    ]
    faults += differing
    if (again.folder / "findings.json").exists() and _outline(run) != _outline(again):
        faults.append("differs: findings.json (the verdict, or a finding's id or severity)")
    notes = [f"The rerun reproduced {len(tables) - len(differing):,} of {plural(len(tables), 'table')}."]
    if older:
        notes.append(
            "The statistics have changed since this run, so tests and verdicts may differ though counts and "
            "rates should not. To reproduce it in full, use the release that made it."
        )
    return Verification(faults, notes)


def _cells(path: Path) -> pd.DataFrame:
    """A table as its CSV file has it, since that is what a reader is given."""
    if not path.exists():
        return pd.DataFrame()
    return pd.read_csv(path, dtype=str, na_filter=False).drop(columns=list(PROVENANCE), errors="ignore")


def _difference(was: pd.DataFrame, now: pd.DataFrame, older: bool) -> str:
    """How two tables differ, or nothing."""
    if was.empty and now.empty:
        return ""
    if was.columns.empty != now.columns.empty:
        return "only in the rerun" if was.columns.empty else "not made by the rerun"
    if older and "metric" in was and "metric" in now:
        now = now[now["metric"].isin(was["metric"])].reset_index(drop=True)
    if len(was) != len(now):
        return f"{plural(len(was), 'row')}, now {len(now):,}"
    columns = [name for name in was if name not in now or not _same(was[name], now[name])]
    return f"in {listed(columns, 4)}" if columns else ""


def _same(was: pd.Series, now: pd.Series) -> bool:
    """Whether each cell has the same text, or is a number within the tolerance. Counts must be equal."""
    one, other = (pd.to_numeric(cells, errors="coerce").astype(float) for cells in (was, now))
    whole = was.str.fullmatch(r"\d+") & now.str.fullmatch(r"\d+")
    return bool(((was == now) | (~whole & np.isclose(one, other, rtol=1e-9, atol=_TOLERANCE))).all())


def _outline(run: Run) -> tuple[str, list[tuple[str, str]]]:
    conclusion = load_conclusion(run)
    return conclusion.verdict, sorted((finding.id, finding.severity) for finding in conclusion.findings)
