"""How a notebook opens and closes its run: under the runner, in JupyterLab, or under plain papermill."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from audit_lib.errors import InputError
from audit_lib.execute import ledger
from audit_lib.execute.drafts import draft_for
from audit_lib.execute.frontend import current_frontend, current_shell
from audit_lib.execute.notebook_file import PARAMETERS, Parameters, checked, code_digest, read_notebook
from audit_lib.execute.request import Plan, Request
from audit_lib.params.schema import Params
from audit_lib.publish.files import locked
from audit_lib.report.html import DISPLAY, Html, render, say
from audit_lib.store.folder import Run, existing_run

if TYPE_CHECKING:
    from audit_lib.execute.transcript import Transcript

# A notebook whose file is unknown is known by what it writes: the latest of these gives its number.
_NUMBER_OF = {
    "data/table.json": "01",
    "metrics/model.json": "02",
    "data/coverage.json": "02",
    "metrics/audit.json": "03",
    "metrics/spans.json": "03",
    "metrics/skipped.types.json": "04",
    "metrics/like_for_like.types.json": "04",
    "findings.json": "05",
}
# Cells that lead up to opening the run, where a warning that it is out of date would only confuse.
_PREAMBLE = re.compile(r"(?m)^(run_folder =|from audit_lib|import audit_lib)")
_WATCHING = ExitStack()
_UNSAVED = "Save this notebook. Once a setting changes, the later ones run it again as it was last saved."


class OpenRun(Run):
    """A run as a notebook holds it. It displays which params and settings it is on."""

    def _status(self) -> Html:
        return render("open_run", about=self.manifest.get("chosen", {}), name=self.folder.name, draft="")

    def _repr_html_(self) -> str:
        return self._status()._repr_html_()


class Draft(OpenRun):
    """A run that one notebook is working on by itself. Earlier notebooks are executed where it lacks them."""

    def __init__(self, folder: Path, request: Request, plan: Plan) -> None:
        super().__init__(folder)
        self._request, self._plan, self._stale = request, plan, ""
        self._transcript: Transcript | None = None
        shown_in = request.frontend.output.parent if request.frontend.output else request.here
        self._path = Path(os.path.relpath(folder, shown_in))
        with locked(folder):
            self.update_manifest(
                chosen=plan.choice.about,
                notebooks=[notebook.stem for notebook in plan.series],
                executing=None,
                settings_run=list(plan.choice.settings),
            )
            done = ledger.rewind(self, plan.series[: plan.place])
            if plan.place is not None:
                self._execute(plan.series[done : plan.place], print)
        self._opened = self._seen = ledger.stamps(self)
        self._relies_on = set(self._opened)

    def stored(self, *names: str) -> Path:
        """A notebook that does not know its place has earlier ones executed until what it reads is there."""
        while self._plan.place is None and not super().stored(*names).exists():
            if not (next_one := self._plan.series[len(ledger.steps_of(self)) : -1][:1]):
                break
            self._execute(next_one, lambda line: print(line, file=sys.stderr))
            wrote = ledger.steps_of(self)[-1].wrote
            self._opened, self._relies_on = self._opened | wrote, self._relies_on | wrote.keys()
        return super().stored(*names)

    def watch(self, shell: Any) -> None:
        """Follow the kernel's cells, in place of any draft that it opened before."""
        from audit_lib.execute.transcript import Transcript

        transcript = self._transcript = Transcript(shell)
        self._parameters = _parameters_now()
        _WATCHING.close()
        for event, hook in (("pre_run_cell", self._before_cell), ("post_run_cell", self._after_cell)):
            shell.events.register(event, hook)
            _WATCHING.callback(shell.events.unregister, event, hook)
        if hasattr(shell, "kernel"):
            shell.display_pub.register_hook(transcript.note_display)
            _WATCHING.callback(shell.display_pub.unregister_hook, transcript.note_display)
        DISPLAY.links_from = f"{quote(self._path.as_posix())}/"

    def close(self) -> Html | None:
        if self._stale:
            raise InputError(self._stale)
        series, found = self._plan.series, ledger.stamps(self)
        place, steps = self._place(ledger.changes(self._opened, found)), ledger.steps_of(self)
        self.update_manifest(claimed_by=None)
        if place is None or len(steps) < place:
            return None
        from audit_lib.report.pages import keep_notebook, write_pages

        source = self._request.frontend.notebook or series[place]
        notebook = read_notebook(source)
        saved = code_digest(notebook.cells)
        if self._transcript:
            notebook.cells = self._transcript.merged(notebook.cells)
        code = code_digest(notebook.cells)
        # A cell that is not in the file may be a scratch cell since deleted, with rows about people in it.
        left_out = any(cell.metadata.get("unsaved") and cell.outputs for cell in notebook.cells)
        notebook.cells = [cell for cell in notebook.cells if not cell.metadata.get("unsaved")]
        keep_notebook(notebook, self.folder / "notebooks" / series[place].name)
        reported = place == len(series) - 1 and "findings.json" in found
        if reported:
            write_pages(self.folder, title=self.params.title or self.params.name, report=series[place].stem)
        found = ledger.stamps(self)
        # A file that is linked again keeps its time, so what this place wrote before is still its own.
        again = {name: found.get(name) for name in ledger.written_by(steps[place : place + 1])}
        wrote = again | ledger.changes(self._opened, found)
        step = ledger.Step(series[place].stem, wrote, code, series[place].stat().st_mtime_ns)
        ledger.keep_steps(self, [*steps[:place], step])
        if reported:
            return render("report_link", path=self._path / "report.html", left_out=left_out)
        return say(_UNSAVED) if code != saved and self._request.frontend.interactive else None

    def _status(self) -> Html:
        return render("open_run", about=self._plan.choice.about, name=self.folder.name, draft=self._path)

    def _place(self, wrote: ledger.Stamps) -> int | None:
        if self._plan.place is not None:
            return self._plan.place
        number = max((_NUMBER_OF.get(name, "") for name in wrote), default="")
        names = [notebook.name for notebook in self._plan.series]
        return next((at for at, name in enumerate(names) if number and name.startswith(number)), None)

    def _execute(self, notebooks: list[Path], say: Callable[[str], None]) -> None:
        if notebooks:
            from audit_lib.execute.runner import execute_series

            say("First running, as last saved, what this draft lacks or holds out of date:")
            execute_series(self, notebooks, say)

    def _before_cell(self, _: Any) -> None:
        if self._stale or not self._request.frontend.interactive:
            return
        found = ledger.stamps(self)
        # What other kernels wrote while this one was idle is not this notebook's work.
        elsewhere = ledger.changes(self._seen, found)
        self._opened = self._opened | elsewhere
        try:
            same_audit = self._request.plan().key == self._plan.key and _parameters_now() == self._parameters
        except InputError:
            same_audit = False
        if not same_audit or elsewhere.keys() & self._relies_on:
            self._stale = (
                "The settings, the data or an earlier notebook's results have changed since this notebook "
                "opened its run, so what it shows is out of date. Run it again from the top."
            )

    def _after_cell(self, result: Any) -> None:
        if result is None or self._transcript is None:
            return
        self._transcript.add(result, private=DISPLAY.shows_people)
        DISPLAY.shows_people = False
        self._seen = ledger.stamps(self)
        if self._stale and not _PREAMBLE.search(result.info.raw_cell):
            print(self._stale, file=sys.stderr)


def _parameters_now() -> str:
    return repr([current_shell().user_ns.get(name) for name in PARAMETERS])


def open_run(
    run_folder: str, params_file: str, settings: Mapping[str, Any], *, step: int | None = None
) -> Run:
    """The run that this notebook works on.

    The runner names its own folder. Otherwise it is a draft, of `run_folder` or of the params that the
    series' parameters cells ask for. `step` gives the number of a notebook whose file cannot be told.
    """
    return _open(run_folder, params_file, settings, step, spans=False)


def open_span_run(
    run_folder: str, params_file: str, settings: Mapping[str, Any], *, step: int | None = None
) -> Run:
    """As `open_run`, for de-identification. With no params it is the example model on the golden suite."""
    return _open(run_folder, params_file, settings, step, spans=True)


def close_run(run: Run, *, step: int | None = None) -> Html | None:
    """Mark this notebook as done. In a draft, the last one writes the report and returns a link to it."""
    return run.close() if isinstance(run, Draft) else None


def _open(run_folder: Any, params_file: Any, settings: Any, step: int | None, *, spans: bool) -> Run:
    settings = dict(settings) if isinstance(settings, Mapping) else settings or {}
    given = checked(Parameters(str(run_folder or ""), str(params_file or ""), settings), "this notebook")
    if given.run_folder and (Path(given.run_folder) / "manifest.json").exists():
        run = OpenRun(existing_run(given.run_folder).folder)
        if run.manifest["status"] == "running" or run.manifest.get("executing"):
            _require_applied(settings, run.manifest)
            if spans:
                _require_series(run.params, spans=True)
            DISPLAY.styled = False
            return run
    request = Request(given, current_frontend(), spans, step, Path.cwd())
    plan = request.plan()
    _require_series(plan.choice.params, spans=spans)
    request.remember()
    if plan.original and plan.original.manifest["status"] == "draft":
        folder = plan.original.folder
    else:
        claim = not request.frontend.interactive
        folder = draft_for(plan.key, plan.choice.params, plan.original, plan.series, claim=claim).folder
    draft = Draft(folder, request, plan)
    if shell := current_shell():
        draft.watch(shell)
        if step is not None:
            sys.modules["IPython.display"].display(draft)
    return draft


def _require_applied(settings: dict[str, Any], manifest: dict[str, Any]) -> None:
    """Whoever executes the notebook has read its saved settings already, which only works for literals.

    A draft also knows the settings that were run in an editor.
    """
    read = (manifest.get("executing") or {}).get("settings")
    if settings and repr(settings) != read and not settings.keys() <= set(manifest.get("settings_run", [])):
        raise InputError(
            'settings: write them out in the parameters cell, as in settings = {"min_count": 50}. '
            "They are read before any notebook runs, so they cannot be computed."
        )


def _require_series(params: Params, *, spans: bool) -> None:
    if spans and not params.gold:
        raise InputError(
            "gold: these notebooks audit de-identification. Give params that name gold documents."
        )
    if params.gold and not spans:
        raise InputError("gold: these params audit de-identification. Open the notebooks under spans/.")
    if spans:
        from audit_lib.spans.settings import check_settings

        check_settings(params)
