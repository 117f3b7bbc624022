"""Pick the subcommand and turn its errors into exit statuses."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib import import_module
from typing import NamedTuple, NoReturn

from audit_lib import __version__
from audit_lib.errors import InputError, RunFailed, did_you_mean, room_to_write
from audit_lib.progress import tell, ticking
from audit_lib.run.startup import collect_rarely


class Command(NamedTuple):
    """`flags` and `action` name two functions of a `module` in this folder.

    Only the chosen module is imported, so `check` never pays for Jupyter.
    """

    purpose: str
    module: str
    flags: str = "add_arguments"
    action: str = "main"


COMMANDS = {
    "run": Command("Execute the notebooks and write the report.", "runs", "run_flags", "run"),
    "check": Command("Print rates and gaps, with no kernel.", "check"),
    "spans": Command("Print leakage and recall by group for a de-identification model.", "spans"),
    "init": Command("Write a params file and editable notebooks.", "init"),
    "export": Command(
        "Write the report as a document, or zip a run without its rows.", "runs", "export_flags", "export"
    ),
    "verify": Command("Check a run's files against its manifest.", "runs", "verify_flags", "verify"),
    "compare": Command(
        "Show which gaps opened, closed or moved between two runs.", "runs", "compare_flags", "compare"
    ),
    "history": Command(
        "Follow each audit's gaps and findings over a folder of runs.", "runs", "history_flags", "history"
    ),
    "serve": Command(
        "Evaluate on demand and on model registration, over HTTP.", "service", "serve_flags", "serve"
    ),
    "evaluate": Command(
        "Evaluate one version of a model in an MLflow registry.", "service", "evaluate_flags", "evaluate"
    ),
    "incidents": Command(
        "List incidents, and send again those not delivered.", "runs", "incidents_flags", "incidents"
    ),
}
# The others say how far they have got themselves, or only wait.
_SILENT_AT_WORK = ("check", "spans", "init", "compare")
_PROGRESS_SECONDS = 10


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def program() -> NoReturn:
    """`bias-audit` as a process of its own. Starting and ending are most of a small check."""
    # A cancelled job ends as Ctrl-C does, so its temporary files are gone by the time that it exits.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    collect_rarely()
    if sys.argv[1:2] == ["check"]:
        # Arrow's own allocator clears huge pages, and pydantic searches every package for plugins.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # jsonschema does without this, which takes seconds to import and checks a format that no notebook has.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    sys.exit(main())


def main(arguments: Sequence[str] | None = None) -> int:
    """0 done; 1 the gate or verification failed; 2 bad input; 3 anything else."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with room_to_write():
            status = _dispatch(words, alone=arguments is None)
            sys.stdout.flush()
        return status
    except (InputError, RunFailed) as error:
        tell(f"bias-audit: {error}")
        return 2 if isinstance(error, InputError) else 3
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        tell("bias-audit: interrupted.")
    except Exception:
        sys.excepthook(*sys.exc_info())
    return 3


def _dispatch(arguments: list[str], *, alone: bool) -> int:
    """`alone` says that the process exists only for this command."""
    name = arguments[0] if arguments else "--help"
    if name == "--version":
        print(__version__)
        return 0
    if name in ("-h", "--help"):
        print("usage: bias-audit COMMAND [--help]\n")
        print("\n".join(f"  {name:<11}{command.purpose}" for name, command in COMMANDS.items()))
        return 0
    if not (command := COMMANDS.get(name)):
        raise InputError(f"There is no command {name!r}. {did_you_mean(name, COMMANDS)}")
    with ThreadPoolExecutor(1) as meanwhile:
        if name == "check":  # DuckDB starts on another core while pandas loads.
            meanwhile.submit(import_module("audit_lib.data.engine").start, once=alone)
        module = import_module(f"audit_lib.cli.{command.module}")
    parser = _Parser(prog=f"bias-audit {name}", description=command.purpose, allow_abbrev=False)
    getattr(module, command.flags)(parser)
    parsed = _parsed(parser, arguments[1:])

    def tick(seconds: float) -> None:
        tell(f"{parser.prog}: still working, after {seconds:.0f} s")

    with ticking(tick, every=_PROGRESS_SECONDS) if name in _SILENT_AT_WORK else nullcontext():
        return int(getattr(module, command.action)(parsed))


def _parsed(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    flags = list(parser._option_string_actions)
    parsed, unknown = parser.parse_known_intermixed_args(_switches(words, flags))
    if unknown:
        stray = next((word for word in unknown if word.startswith("-")), None)
        hint = did_you_mean(stray.partition("=")[0], flags, most=80) if stray else "Join a list with commas."
        raise InputError(f"{parser.prog} does not take {stray or unknown[0]!r}. {hint}")
    return parsed


def _switches(words: list[str], flags: list[str]) -> list[str]:
    """Read `--adverse true` and `--intersectional=false` as the switches they mean."""
    result: list[str] = []
    for word in words:
        flag, equals, value = word.partition("=")
        if not equals:
            flag, value = (result or [""])[-1], word
        if f"--no-{flag[2:]}" in flags and value.lower() in ("true", "false", "yes", "no"):
            result = result if equals else result[:-1]
            word = flag if value.lower() in ("true", "yes") else f"--no-{flag[2:]}"
        result.append(word)
    return result
