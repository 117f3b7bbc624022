"""One run's folder: its files, its status, and its manifest.

A folder may come from anyone, so the record of which runs are the user's own is kept outside it.
"""

import fcntl
import hashlib
import json
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from jupyter_core.paths import jupyter_data_dir

from audit_lib import __version__
from audit_lib.atomic import replacing
from audit_lib.columns import PROVENANCE
from audit_lib.data.engine import file_hash
from audit_lib.errors import InputError, did_you_mean
from audit_lib.params.files import dump_params, load_params
from audit_lib.params.schema import Params
from audit_lib.privacy.marks import is_declared
from audit_lib.privacy.own_tables import people_in, without_small_counts
from audit_lib.privacy.protect import without_figures
from audit_lib.store.migration import migrated_params, table_from_csv
from audit_lib.store.tables import read_parquet, write_parquet, write_table
from audit_lib.tables import TABLES, flattened

SPARE = ".failed.json"
FAILED = {"status": "failed", "error": "The runner was killed, or had no room to record why it stopped."}


@contextmanager
def failing_if_killed(folder: Path, manifest: dict[str, Any]) -> Iterator[None]:
    """Keep a failed manifest ready and locked. Unless the block deletes it, it replaces the real one.

    A shell does that when its input closes, which even SIGKILL brings about. A rename needs no room.
    """
    try:
        (folder / SPARE).write_text(json.dumps(manifest | FAILED, indent=2), encoding="utf-8")
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)  # Nothing has run yet.
        raise
    with (folder / SPARE).open("a") as spare:
        with suppress(OSError):  # Some shared file systems have no locks.
            fcntl.flock(spare, fcntl.LOCK_EX)
        watch = ["/bin/sh", "-c", f"read line; [ ! -e {SPARE} ] || mv -f {SPARE} manifest.json"]
        shell = subprocess.Popen(watch, cwd=folder, stdin=subprocess.PIPE, start_new_session=True)
        try:
            yield
        finally:
            shell.communicate(b"\n")


def is_abandoned(folder: Path) -> bool:
    """Whether the spare is there and unlocked, as when the whole machine went down."""
    try:
        with (folder / SPARE).open() as spare:
            fcntl.flock(spare, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


# The params that name code or let it load, or a server that would be sent data and credentials.
CODE_KEYS = ("model", "notebooks", "trusted_types", "allow_pickle", "spark", "table", "query")


def mark_as_own(folder: Path, params: Params) -> None:
    """Where the mark cannot be written, the user is asked about the run as about anyone else's."""
    if _code_in(params):
        with suppress(OSError):
            _mark(folder).parent.mkdir(parents=True, exist_ok=True)
            _mark(folder).touch()


def trusted_params(run: "Run", settings: Mapping[str, Any]) -> Params:
    """The run's params. Unless the run is the user's own, `settings` must repeat those that name code."""
    named = _code_in(run.params)
    if not _mark(run.folder).exists() and any(settings.get(key) != value for key, value in named.items()):
        raise InputError(
            f"run_folder: {run.folder.name} names code to run, and you did not make it in this folder. "
            f"If you trust whoever made it, repeat these in the parameters cell: settings = {named!r}. "
            "Its report.html can be read without running anything."
        )
    # The folder cannot vouch for a pickle that it holds, but the user can.
    return (
        run.params.model_copy(update={"allow_pickle": True})
        if settings.get("allow_pickle") is True
        else run.params
    )


def _code_in(params: Params) -> dict[str, Any]:
    return {
        key: value for key, value in params.model_dump(mode="json", include=set(CODE_KEYS)).items() if value
    }


def _mark(folder: Path) -> Path:
    identity = bytes(folder.resolve()) + (folder / "params.yaml").read_bytes()
    return Path(jupyter_data_dir(), "bias-audit", "own-runs", hashlib.sha256(identity).hexdigest())


FORMAT_VERSION = 3
# Raised when a change to the statistics could change a result.
PROTOCOL_VERSION = "3"


@dataclass(frozen=True)
class Run:
    """Tables go under `tables/`, and their exports and facts under `metrics/`. Only `data/` may hold rows
    about individuals.
    """

    folder: Path

    @cached_property
    def params(self) -> Params:
        """A folder may come from anyone, so it cannot vouch for a pickle that it holds itself."""
        path = self.folder / "params.yaml"
        params = load_params(path, overrides=migrated_params(path, self.manifest["format_version"]))
        if cluster := self.provenance.get("cluster"):
            params = params.model_copy(update={"cluster": cluster})
        is_inside = params.model and Path(params.model.removeprefix("file://")).is_relative_to(
            self.folder.resolve()
        )
        return params.model_copy(update={"allow_pickle": False}) if is_inside else params

    @property
    def manifest(self) -> dict[str, Any]:
        manifest = read_json(self.folder / "manifest.json")
        return manifest | FAILED if is_abandoned(self.folder) else manifest

    @property
    def started(self) -> date:
        return datetime.fromisoformat(self.manifest["started"]).date()

    @property
    def provenance(self) -> dict[str, Any]:
        """What identifies the method, the data and the model, as far as the notebooks have got."""
        path = self.folder / "metrics" / "provenance.json"
        recorded = read_json(path) if path.exists() else {}
        return {**dict.fromkeys(PROVENANCE), "protocol_version": PROTOCOL_VERSION, **recorded}

    def record(self, **provenance: Any) -> None:
        self.save_facts("provenance", self.provenance | provenance)

    def update_manifest(self, **changes: Any) -> None:
        write_json(self.folder / "manifest.json", self.manifest | changes)

    def drop_from_manifest(self, *keys: str) -> None:
        write_json(self.folder / "manifest.json", {k: v for k, v in self.manifest.items() if k not in keys})

    def data(self, name: str) -> Path:
        (self.folder / "data").mkdir(exist_ok=True)
        return self.folder / "data" / name

    def stored(self, *names: str) -> Path:
        """The path of an earlier notebook's file: the first of `names` that exists, if any does."""
        paths = [self.folder / name for name in names]
        return next((path for path in paths if path.exists()), paths[0])

    def save(self, **tables: pd.DataFrame | pd.Series) -> None:
        """Store each as `shareable` leaves it, and export it as `metrics/NAME.csv`."""
        for name, table in tables.items():
            if not isinstance(table, pd.DataFrame | pd.Series):
                raise InputError(f"{name} is a {type(table).__name__}. Save a pandas DataFrame or Series.")
            if Path(name).name != name:
                raise InputError(f"{name!r} cannot name a table's file. Leave out the slash.")
            if people_in(table) is not None:
                raise InputError(
                    f"{name} holds rows about people, and metrics/ is shared. Save a summary of them, "
                    "or write them to run.data(FILE)."
                )
            self.write(**{name: self.shareable(table)})

    def write(self, **tables: pd.DataFrame | pd.Series) -> None:
        """Store each table as it is, and export it as a CSV file with the provenance in its last columns."""
        provenance = self.provenance
        (self.folder / "tables").mkdir(exist_ok=True)
        for name, table in tables.items():
            write_parquet(table, self.folder / "tables" / f"{name}.parquet")
            path, flat = self.folder / "metrics" / f"{name}.csv", flattened(table)
            if len(flat.columns):
                write_table(
                    flat.assign(**{key: provenance[key] for key in PROVENANCE if key not in flat}), path
                )
            else:
                path.unlink(missing_ok=True)

    def shareable(self, table: Any) -> Any:
        """A table or Series without the figures that `hide_counts_under`, or its default, protects."""
        frame = pd.DataFrame(table) if isinstance(table, pd.Series) else table
        if is_declared(frame):
            return without_figures(frame) if frame is table else table
        shared = without_small_counts(frame, self.load("hidden"), self.load("rounded"), self.params)
        return shared if isinstance(table, pd.DataFrame) else shared.iloc[:, 0].rename(table.name)

    def load(self, name: str) -> pd.DataFrame:
        """A table or Series as it was saved. One of ours that no cell saved is empty."""
        path = self.stored(f"tables/{name}.parquet", f"metrics/{name}.csv")
        if path.exists() and path.suffix == ".parquet":
            return read_parquet(path)
        if (types := self.facts(f"{name}.types")) or path.exists() or name in TABLES:
            return table_from_csv(self.folder / "metrics" / f"{name}.csv", types)
        saved = sorted(one.stem for one in self.folder.glob("metrics/*.csv"))
        raise InputError(f"No table was saved as {name!r}. {did_you_mean(name, saved or TABLES)}")

    def save_facts(self, name: str, facts: dict[str, Any]) -> None:
        write_json(self.folder / "metrics" / f"{name}.json", facts)

    def facts(self, name: str) -> dict[str, Any]:
        path = self.stored(f"metrics/{name}.json")
        return read_json(path) if path.exists() else {}

    def __repr__(self) -> str:
        return f"Run {self.folder.name}"


def create_run(params: Params, outputs: Path, *, status: str = "running", keep: Sequence[str] = ()) -> Run:
    """A new folder that no other run has or will take, even in the same second.

    The files that the params name under the keys in `keep` move into its `data/`.
    """
    now = datetime.now(UTC)
    name = re.sub(r"[^\w.-]+", "-", params.name).strip("-.")[:50] or "audit"
    stem = f"{now:%Y-%m-%dT%H%M%SZ}_{name}"
    try:
        outputs.mkdir(parents=True, exist_ok=True)
        for attempt in count(1):
            folder = outputs.resolve() / (stem if attempt == 1 else f"{stem}-{attempt}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    except OSError as error:
        raise InputError(
            f"Cannot write in {outputs}: {error.strerror}. Name another folder with --outputs."
        ) from None
    kept = {key: f"data/{Path(getattr(params, key)).name}" for key in keep}
    started = now.isoformat(timespec="seconds")
    manifest = {"format_version": FORMAT_VERSION, "status": status, "name": params.name, "started": started}
    try:
        (folder / "metrics").mkdir()
        for key, name in kept.items():
            (folder / "data").mkdir(exist_ok=True)
            shutil.move(getattr(params, key), folder / name)
        (folder / "params.yaml").write_text(dump_params(params.model_copy(update=kept)), encoding="utf-8")
        write_json(folder / "manifest.json", manifest | {"seed": params.seed})
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    mark_as_own(folder, params)
    return Run(folder)


def existing_run(folder: str | Path) -> Run:
    run = Run(Path(folder).expanduser().resolve())
    try:
        newer = run.manifest["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder} is not a run folder: it has no readable manifest.json. "
            "Name one such as outputs/latest."
        ) from None
    if newer:
        raise InputError(f"{folder} was written by a newer bias-audit. Upgrade to open it.")
    return run


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as draft:
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
        draft.write_text(text + "\n", encoding="utf-8")


_PACKAGES = "duckdb fairlearn narwhals numpy pandas papermill scikit-learn shap statsmodels"


def versions() -> dict[str, str]:
    return {
        "bias-audit": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in _PACKAGES.split()},
    }


def file_hashes(folder: Path) -> dict[str, str]:
    """SHA-256 of every file but the manifest, by path within the folder."""
    own = (folder / "manifest.json", folder / SPARE)
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path not in own)
    return {path.relative_to(folder).as_posix(): file_hash(path) for path in paths}


def finish(run: Run) -> None:
    """The completion mark is written last, so a run without it did not finish."""
    run.update_manifest(
        status="finished",
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        **run.provenance,
        versions=versions(),
        files=file_hashes(run.folder),
    )
    (run.folder / SPARE).unlink(missing_ok=True)
    # A file system without links still gets its run; it only has no `latest`.
    with suppress(OSError):
        link = run.folder.with_name(f".latest-{run.folder.name}")
        link.symlink_to(run.folder.name, target_is_directory=True)
        link.replace(run.folder.with_name("latest"))
