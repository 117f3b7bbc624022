"""Import, in a kernel that is still waiting its turn, what its notebook is about to import."""

import json
import re
import sys
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from audit_lib.imports import lasting_imports

# What a workbook name imports only for a reference model, one saved in a file, or any other.
_REFERENCE = ("audit_lib.model.reference", "skops.io")
_LATER: dict[str, dict[str, tuple[str, ...]]] = {
    "reference": {
        "keep_rows": ("sklearn.model_selection",),
        "load_model": _REFERENCE,
        "draw_sample": _REFERENCE,
    },
    "file": {"load_model": ("sklearn.base",), "gap_shares": ("shap",)},
    "other": {"gap_shares": ("shap",)},
}


def modules_of(notebook: Path, *, model: str) -> list[str]:
    """Our own modules and workbook names that the notebook uses. Users' code never runs ahead of its cell."""
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    except (OSError, ValueError, LookupError, TypeError):
        return []
    named = re.findall(r"(?ma)^(?:from|import) (audit_lib[\w.]*)", code)
    used = dict.fromkeys(re.findall(r"(?a)\bwb\.(\w+)", code))
    named += [f"audit_lib.workbook:{name}" for name in used]
    return named + [later for name in used for later in _LATER.get(model, {}).get(name, ())]


def preload(*modules: str) -> None:
    """A failed import is left for the notebook's own cell to report."""
    with lasting_imports():
        for module in modules:
            with suppress(Exception):
                resolve_name(module)
    if engine := sys.modules.get("audit_lib.read.engine"):
        with suppress(Exception):
            engine.connection()
