"""The draft folders that notebooks work in outside the runner, and what each notebook stored in a run."""

import glob
import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from audit_lib import __version__
from audit_lib.atomic import locked
from audit_lib.errors import InputError
from audit_lib.params.files import dump_params
from audit_lib.params.schema import Params
from audit_lib.run.notebooks import saved_digest
from audit_lib.store.folder import Run, create_run
from audit_lib.store.locate import default_outputs
from audit_lib.store.migration import migrated_writers

# When each file was written, by its path within the run. None is a file that is absent.
Stamps = dict[str, int | None]
# Several notebooks write these, or they are rendered from the rest, so they belong to no step.
_SHARED = (
    *("manifest.json", "params.yaml", "metrics/provenance.json"),
    *("metrics/cell_sizes.", "tables/cell_sizes.", "metrics/gate.", "tables/gate."),
)
_PAGES = ("notebooks/", "report.html")


@dataclass(frozen=True)
class Step:
    """One notebook's results. `code` is the digest of what ran, and `saved` the time of its file then.

    A notebook that is half run has an empty `code`. A step copied from a finished run has None.
    """

    notebook: str
    wrote: Stamps
    code: str | None = None
    saved: int | None = None

    def is_current(self, notebook: Path) -> bool:
        """Whether the notebook ran to its end, and has not been saved with other code since."""
        return self.notebook == notebook.stem and (
            self.saved == notebook.stat().st_mtime_ns or self.code in (None, saved_digest(notebook))
        )


def stored_steps(run: Run) -> list[Step]:
    return [Step(**step) for step in run.manifest.get("steps", [])]


def current_steps(run: Run, series: Sequence[Path]) -> list[Step]:
    """The stored steps of `series`, up to the first that is out of date."""
    steps = []
    for step, notebook in zip(stored_steps(run), series, strict=False):
        if not step.is_current(notebook):
            break
        steps.append(step)
    return steps


def record_steps(run: Run, steps: Sequence[Step]) -> None:
    run.update_manifest(steps=list(map(asdict, steps)))


def keep_only(run: Run, steps: Sequence[Step]) -> None:
    """Delete every result and page but those of `steps`, so that nothing outlives its inputs."""
    kept = {step.notebook for step in steps}
    pages = [page for page in run.folder.glob("notebooks/*.*") if page.stem not in kept]
    if steps != stored_steps(run):
        pages.append(run.folder / "report.html")
    record_steps(run, steps)
    results = [run.folder / name for name in stamps(run).keys() - written_by(steps).keys()]
    for path in (*pages, *results):
        path.unlink(missing_ok=True)


def stamps(run: Run) -> Stamps:
    files = {path.relative_to(run.folder).as_posix(): path for path in run.folder.rglob("[!.]*")}
    return {
        name: path.stat().st_mtime_ns
        for name, path in sorted(files.items())
        if path.is_file() and not name.startswith((*_SHARED, *_PAGES))
    }


def changed(before: Stamps, after: Stamps) -> Stamps:
    return {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}


def written_by(steps: Sequence[Step]) -> Stamps:
    return {name: stamp for step in steps for name, stamp in step.wrote.items()}


def is_intact(run: Run, wrote: Stamps) -> bool:
    return not changed(wrote, stamps(run)).keys() & wrote.keys()


def drafts_folder() -> Path:
    folder = default_outputs() / "drafts"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Set BIAS_AUDIT_OUTPUTS.") from None
    return folder


def draft_key(params: Params, original: Run | None, notebooks: Path, *, interactive: bool) -> str:
    """Changes with the params and the files that they name. Batch jobs never share an editor's draft."""
    inputs = str(original.folder) if original else _input_stamps(params)
    parts = [__version__, dump_params(params), inputs, str(notebooks), interactive]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _input_stamps(params: Params) -> list[tuple[str, int, int]]:
    names = [params.data, params.log, params.gold, params.predictions, params.model]
    names += [params.model and params.model.rpartition(":")[0], *params.frameworks]
    places = [name.removeprefix("file://") for name in names if name]
    found = [
        path for place in places if os.path.isabs(place) for path in map(Path, (place, *glob.glob(place)))
    ]
    outputs = default_outputs().resolve()
    files = {file for path in found for file in (path, *path.rglob("*")) if outputs not in file.parents}
    return sorted(
        (str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()
    )


def draft_for(key: str, params: Params, original: Run | None, series: Sequence[Path], *, claim: bool) -> Run:
    """The newest draft with this key, or a new one. `claim` keeps other jobs out until it is released."""
    folder = drafts_folder()
    with locked(folder):
        runs = (Run(path.parent.resolve()) for path in sorted(folder.glob("*/manifest.json"), reverse=True))
        run = next((run for run in runs if run.manifest.get("key") == key and not _taken(run)), None)
        if run is None:
            if original and not (original.folder / "data").is_dir():
                raise InputError(
                    f"{original.folder} has no data/ folder, which notebooks need. Use the full run."
                )
            run = create_run(params, folder, status="draft")
            if original:
                _copy(original, run, series)
        run.update_manifest(key=key, claimed_by=os.getpid() if claim else None)
    return run


def _taken(run: Run) -> bool:
    owner = run.manifest.get("claimed_by")
    return owner not in (None, os.getpid()) and psutil.pid_exists(owner)


def _copy(original: Run, run: Run, series: Sequence[Path]) -> None:
    for name in ("tables", "metrics", "data", "notebooks"):
        if (original.folder / name).is_dir():
            shutil.copytree(original.folder / name, run.folder / name, dirs_exist_ok=True)
    found = stamps(run)
    wrote = migrated_writers(original.manifest, list(found), [notebook.stem for notebook in series])
    last = {file: notebook for notebook, files in wrote.items() for file in files}
    steps = []
    for notebook, files in wrote.items():
        # A file that a later notebook wrote again is no longer this one's, so it must not look intact.
        own: Stamps = {file: found[file] if last[file] == notebook else 0 for file in files if file in found}
        steps.append(Step(notebook, own))
    record_steps(run, steps)
    run.update_manifest(copy_of=str(original.folder))
