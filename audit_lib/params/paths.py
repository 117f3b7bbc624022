"""Make the paths among the params absolute, and leave addresses and names as they are."""

import re
from pathlib import Path
from typing import Any

from audit_lib.params.decisions import SYNTHETIC
from audit_lib.params.schema import EXAMPLE, GOLDEN, MLFLOW_SCHEMES, PATH_KEYS
from audit_lib.params.types import names_in


def anchored(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make the relative paths among `given` absolute, from `folder`."""
    paths = {key: value for key, value in given.items() if key in PATH_KEYS and isinstance(value, str)}
    own = {"frameworks": _framework_paths(given["frameworks"], folder)} if given.get("frameworks") else {}
    return given | own | {key: _anchor(key, value, folder) for key, value in paths.items()}


def _framework_paths(names: Any, folder: Path) -> Any:
    """Among the names of frameworks, those that end in `.yaml` are paths."""
    if not isinstance(names, (str, list)):
        return names
    return [_anchor("frameworks", name, folder) if is_yaml(name) else name for name in names_in(names)]


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def _anchor(key: str, value: str, folder: Path) -> str:
    """The value as an absolute path, unless it is an address or a name."""
    if file := database_file(value, folder):
        return f"{value.partition('://')[0]}:///{file}"
    if "://" in value or (key, value) in (("data", SYNTHETIC), ("gold", GOLDEN), ("model", EXAMPLE)):
        return value
    if key == "model" and value.startswith(MLFLOW_SCHEMES):
        return value
    # A Hugging Face name has at most one slash and no file extension. A folder of that name comes first.
    is_name = re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", value)
    if key == "model" and is_name and not Path(value).suffix[1:2].isalpha() and not (folder / value).exists():
        return value
    if key == "model" and (found := re.fullmatch(r"([\w.]+):([\w.]+)", value)):
        beside = folder / f"{found[1].removesuffix('.py').replace('.', '/')}.py"
        return f"{beside}:{found[2]}" if beside.is_file() else value
    return str((folder / Path(value).expanduser()).resolve())


def database_file(url: str, folder: Path) -> Path | None:
    """The file of `sqlite:///file.db` or `duckdb:///file.db`: from `folder`, or else from the root."""
    if not (found := re.fullmatch(r"(?i:sqlite|duckdb)://(/?)(.+)", url)):
        return None
    relative, absolute = folder / Path(found[2]).expanduser(), Path(found[1] + found[2])
    return (absolute if not relative.exists() and absolute.exists() else relative).resolve()
