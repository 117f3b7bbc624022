"""Execute each notebook on a clean kernel, and be sure that it finished."""

import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from papermill.exceptions import strip_color

from audit_lib.progress import ticking
from audit_lib.run.notebooks import read_notebook

Say = Callable[[str], None]
_PROGRESS_SECONDS = 10
_START_SECONDS = 300
# After each small product OpenBLAS keeps every core busy waiting for the next, which starves other jobs.
_NO_SPINNING = {"OPENBLAS_THREAD_TIMEOUT": "4"}
_STARTUP = "from audit_lib.run.startup import collect_rarely; collect_rarely(); del collect_rarely"


class CellFailed(Exception):
    """`cause` is `input`, `interrupted` or `error`."""

    def __init__(self, cell: str, reason: str, cause: str = "error") -> None:
        super().__init__(reason)
        self.cell, self.reason, self.cause = cell, reason, cause


class OwnKernel(AsyncKernelManager):
    """Always this Python, whatever a user-level `python3` kernelspec says, and over private sockets."""

    last_client: Any = None

    @property
    def kernel_spec(self) -> KernelSpec:
        launch = [sys.executable, "-Xfrozen_modules=off", "-m", "ipykernel_launcher"]
        quiet = ["--HistoryManager.enabled=False", "--log-level=CRITICAL"]
        argv = [*launch, "-f", "{connection_file}", *quiet, f"--IPKernelApp.code_to_run={_STARTUP}"]
        return KernelSpec(argv=argv, language="python", display_name="Python 3")

    def client(self, **settings: Any) -> Any:
        """papermill leaves its client open when the kernel is not its own, so remember it."""
        self.last_client = super().client(**settings)
        return self.last_client


@contextmanager
def _started(env: Mapping[str, str]) -> Iterator[OwnKernel]:
    """Its temporary files go in a folder of ours, so that even a killed kernel leaves none.

    Shutting it down interrupts its whole process group, and so ends what its cells left running.
    """
    # Socket paths must stay under 100 bytes, which a deep TMPDIR would break.
    short = None if len(tempfile.gettempdir()) < 50 else "/tmp"
    with (
        tempfile.TemporaryDirectory(dir=short) as sockets,
        tempfile.TemporaryDirectory(prefix="bias-audit-", ignore_cleanup_errors=True) as scratch,
    ):
        kernel = OwnKernel(transport="ipc", ip=f"{sockets}/kernel", connection_file=f"{sockets}/kernel.json")
        try:
            run_sync(kernel.start_kernel)(env={**_NO_SPINNING, **os.environ, **env, "TMPDIR": scratch})
            yield kernel
        finally:
            if kernel.has_kernel:
                run_sync(kernel.shutdown_kernel)(now=kernel.last_client is None)
            else:
                run_sync(kernel.cleanup_resources)()
            if kernel.last_client:
                kernel.last_client.stop_channels()


def execute(
    source: Path,
    target: Path,
    parameters: dict[str, str],
    *,
    timeout: int,
    say: Say,
    env: Mapping[str, str] | None = None,
) -> None:
    """Write the executed notebook to `target` whatever happens. Raise CellFailed unless every cell ran."""
    notebook = read_notebook(source)
    cell_id = "start"
    under_way: list[nbformat.NotebookNode] = []
    target.unlink(missing_ok=True)

    def connected(notebook: nbformat.NotebookNode) -> None:
        under_way.append(notebook)

    def started(cell: Any, cell_index: int) -> None:
        nonlocal cell_id
        cell_id = cell.get("id") or f"number {cell_index + 1}"

    def tick(seconds: float) -> None:
        say(f"      {seconds:.0f} s, in cell {cell_id}")

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    with _started(env or {}) as manager, ticking(tick, every=_PROGRESS_SECONDS):
        try:
            executed = papermill.execute_notebook(
                notebook,
                str(target).replace("{", "{{").replace("}", "}}"),
                parameters,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                on_notebook_start=connected,
                execution_timeout=timeout,
                start_timeout=_START_SECONDS,
                km=manager,
                on_cell_execute=started,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename == "InputError":
                raise CellFailed(cell_id, error.evalue, "input") from None
            raise CellFailed(cell_id, f"{error.ename}: {error.evalue}{_own_line(error)}") from None
        except CellTimeoutError:
            raise CellFailed(cell_id, f"it took over {timeout} s; raise `timeout` to allow more") from None
        except DeadKernelError:
            raise CellFailed(cell_id, "the kernel died, perhaps out of memory") from None
        except KeyboardInterrupt:
            raise CellFailed(cell_id, "interrupted", "interrupted") from None
        finally:
            # papermill saves nothing after a dead kernel, a time-out or Ctrl-C.
            if under_way and not target.exists():
                nbformat.write(under_way[0], target)
    # papermill returns normally from sys.exit(0), with the later cells unrun.
    errors = {output.get("ename") for cell in executed.cells for output in cell.get("outputs", [])}
    if "SystemExit" in errors:
        raise CellFailed(cell_id, "it called sys.exit, so the later cells did not run")


def _own_line(error: papermill.PapermillExecutionError) -> str:
    """The line of the failed cell at which its traceback starts."""
    found = re.search(r"Cell In ?\[\d+\], line (\d+)", strip_color("\n".join(error.traceback)))
    lines = error.source.lstrip("\n").splitlines()[int(found[1]) - 1 :] if found else []
    return f"\n  Line {found[1]}: {lines[0].strip()}" if found and lines else ""
