"""Which audit the parameters cells of a series ask for, taken together."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from audit_lib.atomic import locked
from audit_lib.errors import InputError
from audit_lib.params.files import default_params, load_params
from audit_lib.params.paths import anchored
from audit_lib.params.schema import PATH_KEYS, Params
from audit_lib.run.drafts import Frontend
from audit_lib.run.notebooks import PARAMETERS, Parameters, opens_a_run, saved_parameters
from audit_lib.run.steps import draft_key, drafts_folder
from audit_lib.store.folder import CODE_KEYS, Run, existing_run, read_json, trusted_params, write_json
from audit_lib.store.locate import initial_params, notebook_series, numbered_notebooks, packaged_notebooks

SOURCES = {"data", "gold"}
_GOLDEN = Path(__file__).parents[1] / "spans" / "golden.yaml"


@dataclass(frozen=True)
class Cell:
    """One notebook's parameters. Its paths start from `folder`, and `origin` names it for the user."""

    given: Parameters
    folder: Path
    origin: str

    @property
    def source(self) -> Path | None:
        """The run folder or params file that it names."""
        if not (named := self.given.run_folder or self.given.params_file):
            return None
        beside = self.folder / Path(named).expanduser()
        return (beside if beside.exists() else Path(named).expanduser()).resolve()


@dataclass(frozen=True)
class Choice:
    """The params, and how they came about in words that name no local folder."""

    params: Params
    source: str
    settings: dict[str, str] = field(default_factory=dict)
    cautions: Sequence[str] = ()

    @property
    def about(self) -> dict[str, Any]:
        settings, cautions = list(self.settings.values()), list(self.cautions)
        return {"source": self.source, "settings": settings, "cautions": cautions}


def saved_cell(notebook: Path) -> Cell:
    return Cell(saved_parameters(notebook), notebook.parent, f"saved in {notebook.stem}")


def choose(file: str | Path | None, cells: Sequence[Cell], sets: Sequence[str] = ()) -> Choice:
    """The file, then each cell's settings in order, then `KEY=VALUE` settings."""
    overrides: dict[str, Any] = {}
    said: dict[str, str] = {}
    origins: dict[str, str] = {}
    cautions = []
    for cell in cells:
        origin, resolved = cell.origin, anchored(cell.given.settings, cell.folder)
        for key, value in cell.given.settings.items():
            if key in overrides and overrides.pop(key) != resolved[key]:
                cautions.append(f"{said[key]} is overridden.")
            overrides[key], said[key] = resolved[key], f"{_worded(key, value)} ({origin})"
            origins[key] = f"settings ({origin})"
    for key, _, value in (setting.partition("=") for setting in sets):
        if key in overrides:
            cautions.append(f"{said[key]} is overridden.")
        said[key] = f"{_worded(key, value)} (--set)"
    params = load_params(file, sets, overrides, origins)
    unnamed = "no file" if SOURCES & said.keys() else default_params().name
    return Choice(params, Path(file).name if file else unnamed, said, cautions)


def choose_for_runner(file: str | None, sets: Sequence[str]) -> Choice:
    """With no file, `./notebooks` or else the packaged ones run, on the params file that they name."""
    keys = {setting.partition("=")[0].strip() for setting in sets}
    own: list[Cell] = []
    if file is None and not SOURCES & keys:
        folder = Path("notebooks").absolute()
        if "notebooks" in keys or not any(map(opens_a_run, numbered_notebooks(folder))):
            folder = Path(load_params(None, sets).notebooks or packaged_notebooks())
        file = _file_named_in(folder)
        if folder != packaged_notebooks() and not load_params(file, sets).notebooks:
            own = [Cell(Parameters(settings={"notebooks": str(folder)}), folder, "found here")]
    series = notebook_series(choose(file, own, sets).params)
    return choose(file, [*own, *map(saved_cell, series)], sets)


def _file_named_in(folder: Path) -> str | None:
    cells = map(saved_cell, numbered_notebooks(folder))
    named = {cell.source: cell for cell in cells if cell.given.params_file and not cell.given.run_folder}
    if len(named) > 1:
        files = " and ".join(f"{cell.given.params_file} ({cell.origin})" for cell in named.values())
        raise InputError(f"params_file is {files}. Keep one, or name the file on the command line.")
    file = next(iter(named), None) or initial_params(folder)
    return str(file) if file else None


def _worded(key: str, value: Any) -> str:
    if key in (*PATH_KEYS, "spark", "frameworks") and isinstance(value, str):
        value = "an address" if "://" in value else Path(value).name
    elif key == "frameworks" and isinstance(value, list):
        value = [Path(str(name)).name for name in value]
    return f"{key} = {value}"


@dataclass(frozen=True)
class Plan:
    """`original` is the run to work on. `place` is the notebook's own in `series`, where that is known."""

    choice: Choice
    original: Run | None
    series: list[Path]
    place: int | None
    key: str


@dataclass(frozen=True)
class Request:
    """A notebook that opens a run outside the runner. `here` is the working directory."""

    given: Parameters
    frontend: Frontend
    spans: bool
    here: Path

    @property
    def folder(self) -> Path:
        """Where the user's copies are, if there are any."""
        if self.frontend.notebook:
            return self.frontend.notebook.parent
        below = self.here / "notebooks" / "spans" if self.spans else self.here / "notebooks"
        return self.here if self._own_notebooks(self.here) else below

    def plan(self) -> Plan:
        """Reads the notebooks afresh, so a second call shows whether anything has changed."""
        packaged = numbered_notebooks(packaged_notebooks() / "spans" if self.spans else packaged_notebooks())
        series = self._with_copies(packaged)
        choice, original = self._choose(series)
        named = choice.params.notebooks
        if named and bool(choice.params.gold) == self.spans and (not original or Path(named).is_dir()):
            # The params name a series of their own, whose settings count. The file stays as chosen.
            first, series = series, self._with_copies(notebook_series(choice.params))
            choice, original = self._choose(series, also=first)
        key = draft_key(choice.params, original, series[-1].parent, interactive=self.frontend.interactive)
        return Plan(choice, original, series, self._place(series), key)

    def remember(self) -> None:
        """Let the other notebooks see a cell that has run, until its file is saved again."""
        if self.frontend.interactive and (notebook := self.frontend.notebook):
            ran = {
                "saved": notebook.stat().st_mtime_ns,
                "given": json.loads(json.dumps(asdict(self.given), default=_plain)),
            }
            with locked(drafts_folder()):
                write_json(drafts_folder() / "cells.json", _cells_run() | {str(notebook): ran})

    def _place(self, series: Sequence[Path]) -> int | None:
        names = [notebook.name for notebook in series]
        own = self.frontend.notebook
        return names.index(own.name) if own and own.name in names else None

    def _own_notebooks(self, folder: Path) -> list[Path]:
        """Those of this series: a span audit never runs a decision audit's notebooks, nor the reverse."""
        if folder.is_relative_to(packaged_notebooks()):
            return []
        return [path for path in numbered_notebooks(folder) if opens_a_run(path, spans=self.spans)]

    def _with_copies(self, series: Sequence[Path]) -> list[Path]:
        """A copy takes the place of the notebook with its number."""
        copies = self._own_notebooks(self.folder)
        copied = {path.stem.partition("_")[0] for path in copies}
        rest = [
            one for one in series if one.stem.partition("_")[0] not in copied or one.parent == self.folder
        ]
        return sorted({*rest, *copies}, key=lambda path: path.name)

    def _cell(self, notebook: Path) -> Cell:
        """Its parameters as they last ran in an editor, or else as they are saved."""
        saved = saved_cell(notebook)
        ran = _cells_run().get(str(notebook)) if self.frontend.interactive else None
        if not ran or not (saved.given.computed or ran["saved"] == notebook.stat().st_mtime_ns):
            return saved
        given = Parameters(**ran["given"])
        return (
            saved if given == saved.given else Cell(given, saved.folder, f"run in {notebook.stem}, not saved")
        )

    def _own_cells(self) -> tuple[Cell, Cell]:
        """This notebook's parameters, as those that were typed in it and those that papermill was given."""
        injected = self.frontend.injected
        typed = {name: getattr(self.given, name) for name in PARAMETERS if name not in injected}
        passed = {name: getattr(self.given, name) for name in PARAMETERS if name in injected}
        keys = {name: value for name, value in injected.items() if name not in PARAMETERS}
        passed["settings"] = keys | passed.get("settings", {})
        folder = self.folder if self.frontend.notebook else self.here
        return (
            Cell(Parameters(**typed), folder, "in this notebook"),
            Cell(Parameters(**passed), self.here, "given to papermill"),
        )

    def _choose(self, series: Sequence[Path], also: Sequence[Path] = ()) -> tuple[Choice, Run | None]:
        """Settings apply in the notebooks' order, and the nearest cell that names a file or a run decides."""
        (own, job), place = self._own_cells(), self._place(series)
        cells = list(map(self._cell, series))
        before, after = (cells, []) if place is None else (cells[:place], cells[place + 1 :])
        in_order = [*before, own, *after, job]
        further = [self._cell(path) for path in also if path not in (*series, self.frontend.notebook)]
        job_has_data = SOURCES & job.given.settings.keys()
        nearest = [job] if job_has_data else [job, own, *reversed(before), *after, *further]
        if not (named := [cell for cell in nearest if cell.source]):
            default = None if job_has_data else _GOLDEN if self.spans else initial_params(self.folder)
            return choose(default, in_order), None
        if named[0].given.run_folder:
            return _run_named(named[0], job if named[0] is job else own, in_order)
        choice = choose(file := named[0].source, in_order)
        unused = [cell for cell in named if cell.source != file and named[0] is not job]
        cautions = [f"{cell.source.name} ({cell.origin}) is not used here." for cell in unused if cell.source]
        return replace(choice, cautions=[*cautions, *choice.cautions]), None


def _run_named(naming: Cell, own: Cell, cells: Sequence[Cell]) -> tuple[Choice, Run]:
    run = existing_run(str(naming.source))
    settings = {key: one for cell in cells for key, one in anchored(cell.given.settings, cell.folder).items()}
    params = trusted_params(run, settings)
    differs = (key not in CODE_KEYS or settings[key] != getattr(params, key) for key in own.given.settings)
    if naming.given.params_file or any(differs):
        raise InputError(
            f"run_folder ({naming.origin}) has its own params. Give either it, or params_file and settings."
        )
    return Choice(params, f"those of the run {run.folder.name}"), run


def _cells_run() -> dict[str, Any]:
    path = drafts_folder() / "cells.json"
    return read_json(path) if path.exists() else {}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
