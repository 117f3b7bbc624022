"""What a saved notebook says, and the faults that can be found before any kernel starts."""

import ast
import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from audit_lib.data.keys import key_columns
from audit_lib.data.numbers import measured_numbers
from audit_lib.data.open import open_table
from audit_lib.data.scan import require_decisions
from audit_lib.errors import InputError, quoted
from audit_lib.model.scoring import is_logged
from audit_lib.model.swap import with_names_swapped
from audit_lib.params.decisions import SYNTHETIC
from audit_lib.params.schema import Params
from audit_lib.report.records.definition import known_kinds, load_frameworks
from audit_lib.store.locate import notebook_series

if TYPE_CHECKING:
    from nbformat import NotebookNode

PARAMETERS = ("run_folder", "params_file", "settings")


@dataclass(frozen=True)
class Parameters:
    """A parameters cell. `computed` says that some of it is no literal, and was left out."""

    run_folder: str = ""
    params_file: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    computed: bool = False


def read_notebook(path: Path) -> "NotebookNode":
    import nbformat  # Slower to import than pandas, and the runner's kernels read no notebook.

    try:
        return nbformat.read(path, as_version=4)
    except (OSError, ValueError, nbformat.ValidationError) as error:
        raise InputError(f"{path} is not a readable notebook ({error}). Restore it.") from None


def is_code(cell: "NotebookNode") -> bool:
    """Whether a cell holds code other than parameters."""
    is_parameters = {"parameters", "injected-parameters"} & set(cell.metadata.get("tags", []))
    return cell.cell_type == "code" and bool(cell.source.strip()) and not is_parameters


def code_digest(cells: Iterable["NotebookNode"]) -> str:
    """Changes with the code, but not with prose, outputs or the parameters cell."""
    code = [cell.source.strip() for cell in cells if is_code(cell)]
    return hashlib.sha256(json.dumps(code).encode()).hexdigest()


def saved_digest(path: Path) -> str:
    return code_digest(read_notebook(path).cells)


def opens_a_run(path: Path, *, spans: bool = False) -> bool:
    """Whether it is a notebook of the de-identification series, or without `spans` of the main one."""
    code = "\n".join(cell.source for cell in read_notebook(path).cells if cell.cell_type == "code")
    return ("open_span_run(" if spans else "open_run(") in code


def saved_parameters(path: Path) -> Parameters:
    cells = [cell for cell in read_notebook(path).cells if "parameters" in cell.metadata.get("tags", [])]
    try:
        statements = [statement for cell in cells for statement in ast.parse(cell.source).body]
    except SyntaxError:
        return Parameters(computed=True)
    values: dict[str, Any] = {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                with suppress(ValueError, TypeError):
                    values[name] = ast.literal_eval(value)
    given = {name: values[name] for name in PARAMETERS if values.get(name)}
    return checked(Parameters(**given, computed=len(values) < len(statements)), path.name)


def checked(given: Parameters, where: str) -> Parameters:
    if not isinstance(given.settings, dict) or not all(isinstance(key, str) for key in given.settings):
        raise InputError(f'settings in {where} must be a dict, such as {{"min_count": 50}}.')
    if not isinstance(given.params_file, str) or not isinstance(given.run_folder, str):
        raise InputError(f"params_file and run_folder in {where} must be paths in quotes.")
    return given


def preflight(params: Params) -> None:
    """Raise the faults in the params and the data's columns, before a run has a folder."""
    if params.gold:
        from audit_lib.spans.api import check_inputs

        check_inputs(params)
        return
    if params.data is None:
        raise InputError("data: name the table to audit, in the params file or with --set data=FILE.")
    known_kinds(params, load_frameworks(params))
    if params.logged:
        require_decisions(params)
    elif not params.model and not (params.features and (params.label or params.actual)):
        raise InputError(
            "Say where the decisions come from: `decision`, `score` with a `threshold`, `amount`, `rank`, "
            "`stages`, `model`, or `features` with a `label` or `actual` to train a reference model."
        )
    if params.data == SYNTHETIC:
        return
    if params.spark:
        from audit_lib.data.spark import refuse_local_only, require_spark

        # A session opened here would hold executors that the notebooks need.
        refuse_local_only(params)
        require_spark(params.spark)
        return
    table = open_table(params.data, params, to_count=True)
    if not params.groups:
        raise InputError(f"groups: name the protected attributes among {quoted(table.schema, 30)}.")
    if _may_derive_columns(params):
        return
    table = with_names_swapped(table, params)
    if not is_logged(table, params):
        params = params.model_copy(update={"amount": None})
    key_columns(table, params)
    measured_numbers(table, params)
    for parameter in ("features", "other_fields", "controls", "justified", "types"):
        for column in getattr(params, parameter):
            table.column(column, parameter)


def _may_derive_columns(params: Params) -> bool:
    """Whether the first notebook's code is the user's own. Its kernel then checks the columns."""
    first = notebook_series(params)[0]
    packaged = notebook_series(params.model_copy(update={"notebooks": None}))[0]
    return saved_digest(first) != saved_digest(packaged)
