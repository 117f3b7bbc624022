"""Execute a series of notebooks into a new run folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from audit_lib.errors import InputError, RunFailed, room_to_write
from audit_lib.params.schema import Params
from audit_lib.report.model_card import check_card
from audit_lib.report.pages import write_pages
from audit_lib.run.drafts import RUNNING
from audit_lib.run.history import earlier_due_dates
from audit_lib.run.kernel import CellFailed, Say, execute
from audit_lib.run.notebooks import preflight, saved_digest, saved_parameters
from audit_lib.run.publish import save_card_and_incident, send_out
from audit_lib.run.steps import Step, changed, record_steps, stamps, stored_steps
from audit_lib.store.folder import SPARE, Run, create_run, failing_if_killed, finish
from audit_lib.store.locate import notebook_series
from audit_lib.store.results import load_audit, load_conclusion


class Interrupted(RunFailed):
    """The user stopped the run."""


def run_audit(
    params: Params,
    outputs: Path,
    *,
    say: Say = lambda line: None,
    chosen: dict[str, Any] | None = None,
    keep: Sequence[str] = (),
) -> Run:
    """Check what can be checked without a kernel, then run the notebooks and render the report.

    `chosen` says how the params came about, for the notebooks to show. The files of the keys in `keep`
    move into the run.
    """
    series = notebook_series(params)
    if params.model_card:
        check_card(params.model_card)
    preflight(params)
    with room_to_write(outputs):
        run = create_run(params, outputs, keep=keep)
        with _failure_recorded(run), room_to_write(outputs):
            run.update_manifest(chosen=chosen or {}, due_dates=earlier_due_dates(outputs, params.name))
            _complete(run, params, series, say)
    send_out(run.folder, params.model_card, say)
    return run


def _complete(run: Run, params: Params, series: list[Path], say: Say) -> None:
    execute_series(run, series, say)
    run.update_manifest(wrote={step.notebook: list(step.wrote) for step in stored_steps(run)})
    run.drop_from_manifest("steps")
    if not (run.folder / "findings.json").exists():
        raise RunFailed(f"{series[-1].name} saved no findings. Restore its `save_conclusion` cell.")
    write_pages(run.folder, title=params.title or params.name, report=series[-1].stem)
    conclusion = load_conclusion(run)
    audit = load_audit(run) if run.facts("audit") else None
    save_card_and_incident(run.folder, run.manifest | run.provenance, conclusion, audit)
    finish(run)


@contextmanager
def _failure_recorded(run: Run) -> Iterator[None]:
    with failing_if_killed(run.folder, run.manifest):
        try:
            yield
        except BaseException as error:
            with suppress(OSError):
                run.update_manifest(status="failed", error=str(error) or type(error).__name__)
                (run.folder / SPARE).unlink(missing_ok=True)
            # A notebook that was cut short as it was saved is no JSON.
            with suppress(OSError, ValueError):
                (run.folder / "report.html").unlink(missing_ok=True)
                write_pages(run.folder, title=run.params.title or run.params.name, report=None)
            raise


def execute_series(run: Run, series: list[Path], say: Say) -> None:
    (run.folder / "notebooks").mkdir(exist_ok=True)
    for number, notebook in enumerate(series, 1):
        say(f"[{number}/{len(series)}] {notebook.stem}")
        before, saved, code = stamps(run), notebook.stat().st_mtime_ns, saved_digest(notebook)
        _execute(run, notebook, say)
        step = Step(notebook.stem, changed(before, stamps(run)), code, saved)
        record_steps(run, [*stored_steps(run), step])


def _execute(run: Run, notebook: Path, say: Say) -> None:
    target, parameters = run.folder / "notebooks" / notebook.name, {"run_folder": str(run.folder)}
    run.update_manifest(executing={"settings": repr(saved_parameters(notebook).settings)})
    try:
        env = {RUNNING: str(run.folder.resolve())}
        execute(notebook, target, parameters, timeout=run.params.timeout, say=say, env=env)
    except CellFailed as failure:
        run.update_manifest(failed_notebook=notebook.name, failed_cell=failure.cell)
        where = f"cell {failure.cell!r} of {target}"
        if failure.cause == "input":
            raise InputError(f"{failure.reason} (The run stopped at {where}.)") from None
        kind = Interrupted if failure.cause == "interrupted" else RunFailed
        raise kind(f"The run failed at {where}: {failure.reason}") from None
    finally:
        run.drop_from_manifest("executing")
