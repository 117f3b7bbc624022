"""The commands that make and use run folders, such as `run`, `verify`, `export` and `compare`."""

import argparse
import json
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from audit_lib.cli.terminal import aligned, first_rows
from audit_lib.data.engine import file_hash
from audit_lib.errors import InputError, RunFailed
from audit_lib.findings.gate import Gate
from audit_lib.findings.templating import fill
from audit_lib.progress import tell
from audit_lib.run.choice import choose_for_runner
from audit_lib.run.compare import (
    MOVES,
    Comparison,
    change_words,
    compare_runs,
    comparison_page,
)
from audit_lib.run.export import DOCUMENTS, export_run
from audit_lib.run.gate import add_to_ci_page, gate_lines, judge_run, run_summary
from audit_lib.run.history import read_history
from audit_lib.run.history_page import history_page
from audit_lib.run.publish import (
    WEBHOOK_VARIABLE,
    critical_counts,
    deliver,
    delivery_message,
    delivery_of,
    incident_runs,
    read_incident,
    webhook_address,
)
from audit_lib.run.verify import rerun, verify_files
from audit_lib.store.folder import Run, existing_run
from audit_lib.store.locate import default_outputs
from audit_lib.store.results import load_conclusion
from audit_lib.text import plural, printable


def run_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "params",
        nargs="*",
        help="Params files. With none, the one that the notebooks name, or the synthetic loans.",
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="Override a parameter."
    )
    parser.add_argument("--outputs", type=Path, help="Where run folders go. Default: ./outputs.")
    parser.add_argument(
        "--gate", action="store_true", help="Exit 1 on a critical or high finding (see gate_on, waivers)."
    )


def run(arguments: argparse.Namespace) -> int:
    files = arguments.params or [None]
    if len(files) > 1:
        return _sweep(files, arguments)
    run, status = _one(files[0], arguments)
    print(f"Verdict: {load_conclusion(run).headline.lower()}")
    print(f"Report: {run.folder / 'report.html'}")
    print(run.folder)
    return status


def _one(file: str | None, arguments: argparse.Namespace) -> tuple[Run, int]:
    from audit_lib.run.runner import run_audit  # Jupyter is slow to import.

    choice = choose_for_runner(file, arguments.set)
    if file is None:
        tell(f"Params: {choice.source}")
    if choice.settings:
        tell(f"Settings: {'; '.join(choice.settings.values())}")
    for caution in choice.cautions:
        tell(f"Warning: {caution}")
    run = run_audit(choice.params, arguments.outputs or default_outputs(), say=tell, chosen=choice.about)
    for warning in run.facts("audit").get("warnings", []):
        tell(f"Warning: {warning}")
    if not arguments.gate:
        return run, 0
    conclusion = load_conclusion(run)
    gate = judge_run(run, conclusion)
    tell("\n".join(gate_lines(gate)))
    add_to_ci_page(run_summary(run, gate, conclusion))
    return run, int(not gate.passed)


def _sweep(files: list[str], arguments: argparse.Namespace) -> int:
    """Carry on past a failed run, and exit with the highest status."""
    from audit_lib.run.runner import Interrupted

    rows, folders, statuses = [["params", "result", "findings"]], ["run folder", "-" * 10], []
    for file in files:
        try:
            run, status = _one(file, arguments)
        except Interrupted:
            raise
        except (InputError, RunFailed) as error:
            tell(f"{file} failed: {error}")
            status, row, folder = 2 if isinstance(error, InputError) else 3, ["failed", ""], ""
        else:
            conclusion, folder = load_conclusion(run), str(run.folder)
            result = f"{conclusion.verdict}, gate failed" if status else conclusion.verdict
            row = [result, str(len(conclusion.findings))]
        rows.append([Path(file).name, *row])
        folders.append(folder)
        statuses.append(status)
    for line, folder in zip(aligned(rows, right={2}).splitlines(), folders, strict=True):
        print(f"{line}  {folder}".rstrip())
    return max(statuses)


def verify_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="A run folder, or an unpacked export.")
    parser.add_argument(
        "--rerun", action="store_true", help="Also reproduce the metrics from the recorded params and data."
    )
    parser.add_argument(
        "--trust",
        action="store_true",
        help="With --rerun: execute the model and notebooks that the run names.",
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="With --rerun: a path that has moved."
    )


def verify(arguments: argparse.Namespace) -> int:
    if (arguments.set or arguments.trust) and not arguments.rerun:
        raise InputError("--set and --trust apply only to a rerun. Add --rerun, or leave them out.")
    run = existing_run(arguments.run)
    faults, notes = verify_files(run)
    lines = [*faults, *notes]
    if arguments.rerun and faults:
        lines.append("Nothing was rerun, because the files do not match.")
    elif arguments.rerun:
        faults, notes = rerun(run, arguments.set, say=tell, trust=arguments.trust)
        lines += [*faults, *notes]
    lines.append(f"The manifest's SHA-256 is {file_hash(run.folder / 'manifest.json')}.")
    print(printable("\n".join([*lines, "Verification failed." if faults else "Verified."])))
    return int(bool(faults))


def export_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="A run folder, such as outputs/latest.")
    parser.add_argument(
        "-o", "--output", type=Path, help="A .zip, .docx or .pdf. Default: a zip beside the run."
    )


def export(arguments: argparse.Namespace) -> int:
    run, name = existing_run(arguments.run), arguments.output
    target = name.expanduser().absolute() if name else run.folder.parent
    if target.is_dir():
        target /= f"{run.folder.name}.zip"
    redacted = export_run(run, target)
    if target.suffix.lower() not in DOCUMENTS:
        tell("Left out data/, which holds the rows about individuals.")
    if redacted:
        tell(f"Removed local paths or credentials from {plural(len(redacted), 'file')}.")
    print(target)
    return 0


def compare_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", help="The earlier run's folder.")
    parser.add_argument("after", help="The later run's folder.")
    parser.add_argument(
        "--html", type=Path, help="The page to write. Default: beside the later run's folder."
    )
    parser.add_argument("--json", action="store_true", help="Print every comparison as JSON.")
    parser.add_argument(
        "--gate",
        action="store_true",
        help="Exit 1 if a gap opened or widened significantly, or another check newly fails.",
    )


def compare(arguments: argparse.Namespace) -> int:
    before, after = existing_run(arguments.before), existing_run(arguments.after)
    target = arguments.html.expanduser().resolve() if arguments.html else after.folder.parent
    if target.is_dir():
        target /= f"compare_{before.folder.name}_{after.folder.name}.html"
    comparison = compare_runs(before, after)
    _write_page(target, comparison_page(comparison))
    if arguments.json:
        print(json.dumps(comparison.to_dict() | {"html": str(target)}, allow_nan=False))
    else:
        print(f"{_comparison_text(comparison)}{target}")
    if not arguments.gate:
        return 0
    tell("\n".join(gate_lines(Gate(not comparison.gate_reasons, comparison.gate_reasons))))
    return int(bool(comparison.gate_reasons))


def _write_page(target: Path, page: str) -> None:
    if any(
        (folder / "manifest.json").exists() and (folder / "params.yaml").exists() for folder in target.parents
    ):
        raise InputError(f"{target} is inside a run, which would then not verify. Name another with --html.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Name another with --html.") from None


def history_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("outputs", nargs="?", type=Path, help="A folder of runs. Default: ./outputs.")
    parser.add_argument("--html", type=Path, help="The page to write. Default: history.html in that folder.")
    parser.add_argument("--json", action="store_true", help="Print each audit and its findings as JSON.")


def history(arguments: argparse.Namespace) -> int:
    outputs, today = (arguments.outputs or default_outputs()).expanduser(), datetime.now(UTC).date()
    audits, unread = read_history(outputs) if outputs.is_dir() else ([], [])
    if not (audits or unread):
        raise InputError(f"There are no runs in {outputs}. Name the folder that holds the run folders.")
    target = (arguments.html or outputs).expanduser().resolve()
    target = target / "history.html" if target.is_dir() else target
    if arguments.html or not arguments.json:
        _write_page(target, history_page(audits, unread, today))
    if arguments.json:
        listed = {
            "audits": [one.to_dict(today) for one in audits],
            "unread": [one._asdict() for one in unread],
        }
        print(json.dumps(listed))
        return 0
    rows = [
        [one.name, one.latest.conclusion.headline.lower(), one.latest.day, str(len(one.records))]
        for one in audits
    ]
    print(aligned([["audit", "verdict", "date", "runs"], *rows], right={3}))
    for one in unread:
        tell(f"Warning: {one.run} gave no result ({one.status}).")
    print(target)
    return 0


def _comparison_text(comparison: Comparison) -> str:
    """Every move, and the unchanged gaps of single attributes."""
    table = comparison.changes
    shown = table[table["result"].isin(MOVES) | (table["single"] & (table["result"] == "unchanged"))]
    rows = shown.sort_values("single", ascending=False, kind="stable").itertuples()
    return fill(
        "compare_terminal.txt",
        comparison=comparison,
        changes=list(map(_change_row, rows)),
        first_rows=first_rows,
    )


def _change_row(row: Any) -> list[str]:
    words = change_words(row)
    figures = [words[name] for name in ("measure", "before", "after", "change", "interval")]
    result = words["result"].upper() if row.result in MOVES else words["result"]
    implied = row.result == "opened" or (row.result == "closed" and row.settled)
    if words["limit"] and not implied:
        result += f", {words['limit']}"
    return [row.attribute, row.group, row.reference, *figures, result]


def incidents_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--outputs", type=Path, help="Where the run folders are. Default: ./outputs.")
    parser.add_argument("--send", action="store_true", help="Post every incident not yet delivered.")
    parser.add_argument("--json", action="store_true", help="Print the records as JSON.")


def incidents(arguments: argparse.Namespace) -> int:
    outputs = arguments.outputs or default_outputs()
    if arguments.outputs and not outputs.is_dir():
        raise InputError(f"--outputs: there is no folder {outputs}. Name the one that holds the runs.")
    folders = incident_runs(outputs)
    all_sent = _send(folders) if arguments.send else True
    if arguments.json:
        print(json.dumps([read_incident(one) | {"delivery": asdict(delivery_of(one))} for one in folders]))
    elif folders:
        print(
            aligned([["incident", "delivery", "tries", "critical"], *map(_incident_row, folders)], right={2})
        )
    else:
        print(f"There are no incidents in {outputs}.")
    return 0 if all_sent else 3


def _send(folders: list[Path]) -> bool:
    if not webhook_address():
        raise InputError(f"--send needs the webhook's address. Set {WEBHOOK_VARIABLE}.")
    for folder in folders:
        if delivery_of(folder).state != "delivered":
            tell(delivery_message(folder, deliver(folder)))
    return all(delivery_of(folder).state == "delivered" for folder in folders)


def _incident_row(folder: Path) -> list[str]:
    delivery, incident = delivery_of(folder), read_incident(folder)
    state = delivery.state.replace("_", " ") + (f": {delivery.error}" if delivery.error else "")
    critical = critical_counts(incident["ratios"], len(incident["findings"]))
    return [folder.name, state, str(delivery.tries), critical]
