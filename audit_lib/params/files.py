"""Read, check and write params files. Scalars load as text and the schema converts them."""

import io
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from audit_lib.decoding import decoded, encoding_of
from audit_lib.errors import InputError, did_you_mean
from audit_lib.metrics import AVERAGES
from audit_lib.params.decisions import SYNTHETIC
from audit_lib.params.schema import EXAMPLE, GOLDEN, MLFLOW_SCHEMES, PATH_KEYS, Params
from audit_lib.params.sections import PARITY_LIMITS
from audit_lib.params.types import names_in

Schema = TypeVar("Schema", bound=BaseModel)


def validated(
    schema: type[Schema],
    given: Mapping[str, Any],
    *,
    where: str = "",
    origins: Mapping[str, str] | None = None,
) -> Schema:
    """Build `schema` from `given`. A key set to None takes its default, where it has one besides None.

    An error names `where`, or for a dotted key among `origins`, the place given there.
    """
    fields = schema.model_fields
    kept = {
        key: value
        for key, value in given.items()
        if value is not None or key not in fields or fields[key].default is None
    }
    try:
        return schema.model_validate(kept)
    except ValidationError as error:
        by_place: dict[str, dict[str, None]] = {}
        for problem in error.errors()[:3]:
            by_place.setdefault(_place(problem, where, origins or {}), {})[_sentence(schema, problem)] = None
        parts = (f"{place}: " * bool(place) + " ".join(said) for place, said in by_place.items())
        raise InputError(" ".join(parts)) from None


def _place(problem: Any, where: str, origins: Mapping[str, str]) -> str:
    """Where the key at fault was last written. Keys that disagree may have come from any of the places."""
    path = [str(part) for part in problem["loc"]]
    if not path:
        return " with ".join(filter(None, dict.fromkeys([where, *origins.values()])))
    named = (key for key in reversed(list(origins)) if all(map(str.__eq__, key.split("."), path)))
    return origins.get(next(named, ""), where)


def _sentence(schema: type[BaseModel], problem: Any) -> str:
    """One of pydantic's errors, worded for someone who wrote a params file."""
    path = [str(part) for part in problem["loc"] if part != "[key]"]
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        sections = (name for name in schema.model_fields if key in _keys_at(schema, [name]))
        if len(path) == 1 and (section := next(sections, None)):
            return f"Unknown parameter {key!r}. Put it under `{section}:`."
        return f"Unknown parameter {key!r}. {did_you_mean(path[-1], _keys_at(schema, path[:-1]), most=80)}"
    if problem["type"] == "value_error":
        reason = str(problem["ctx"]["error"])
        return f"Parameter {key!r}: {reason}." if key else f"Parameters disagree: {reason}."
    if problem["type"] == "missing":
        return f"Parameter {key!r} is missing; add it."
    if problem["type"] in ("dict_type", "model_type"):
        return f"Parameter {key!r} takes keys with values (key: value), not {problem['input']!r}."
    if problem["type"].startswith("date_"):
        return f"Parameter {key!r} is {problem['input']!r}. Write a date as YYYY-MM-DD, such as 2026-03-31."
    reason = problem["msg"].replace("Input should", "it should").partition(", unable to")[0]
    return f"Parameter {key!r} is {problem['input']!r}, but {reason[0].lower()}{reason[1:]}."


def _keys_at(schema: type[BaseModel], path: list[str]) -> list[str]:
    for part in path:
        if part in schema.model_fields:
            schema = section_in(schema.model_fields[part].annotation) or schema
    return list(schema.model_fields)


def section_in(annotation: Any) -> type[BaseModel] | None:
    """The nested block that a field's type holds, if any."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def default_params() -> Path:
    """The synthetic loans: inside an installed wheel, or among a checkout's examples."""
    folder = Path(__file__).parent
    installed = folder / "loans.yaml"
    return installed if installed.exists() else folder.parents[1] / "params" / "loans.yaml"


def load_params(
    path: str | Path | None,
    settings: Sequence[str] = (),
    overrides: Mapping[str, Any] | None = None,
    origins: Mapping[str, str] | None = None,
) -> Params:
    """Read a params file, then apply `overrides` and `KEY=VALUE` settings.

    With no file they change the synthetic loans, unless they name data of their own. `origins` says where
    each override was written, so that an error names the place to correct.
    """
    changes = [*(overrides or {}).items(), *map(_setting, settings)]
    if path is None and not {"data", "gold"} & {key for key, _ in changes}:
        path = default_params()
    given: dict[str, Any] = {}
    if path is not None:
        path = Path(path).expanduser()
        given = {"name": path.stem, **anchored(read_yaml(path), path.absolute().parent)}
    for key, value in changes:
        _put(given, key, anchored({key: value}, Path.cwd())[key])
    origins = {**(origins or {}), **{_setting(setting)[0]: "--set" for setting in settings}}
    return validated(Params, given, where=str(path or ""), origins=origins)


def dump_params(params: Params) -> str:
    """The params as resolved, as YAML that loads back to the same.

    Defaults are included, except those of keys that mean something else once they are written.
    """
    values = params.model_dump(mode="json")
    for section, written, keys in (
        (params, values, {"hide_counts_under"}),
        (params.limits, values["limits"], set(PARITY_LIMITS.values())),
    ):
        for key in keys - section.model_fields_set:
            del written[key]
    plain = [metric for metric in params.metrics if metric not in (*AVERAGES, *params.own_metrics)]
    values["targets"] = {metric: params.target(metric) for metric in plain} | values["targets"]
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML mapping whose scalars are all text or None."""
    try:
        stream = io.BytesIO(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    text = "".join(decoded(stream, str(path), encoding_of(stream)))
    content = _parse(_as_typed(text.removeprefix("\ufeff")), str(path))
    if not isinstance(content, dict):
        raise InputError(
            f"{path} must hold lines of `key: value`. `bias-audit init FILE` writes such a file."
        )
    return content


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


def _as_typed(text: str) -> str:
    """Undo what copying from a web page adds: no-break spaces for layout, and a code fence."""
    if re.search(r"(?m)^ *(\w+:\u00a0|\u00a0\s*(\w+:|-)\s)", text):
        text = re.sub(r"(?m)(?:^|(?<=[:,-]))[ \u00a0]+", lambda found: " " * len(found[0]), text)
    return re.sub(r"\A\s*```\w*(.*\n)```\s*\Z", r"\1", text, flags=re.DOTALL)


@lru_cache(maxsize=8)
def _composed(text: str) -> yaml.Node | None:
    """A run's params are read again whenever it is opened, and PyYAML is slow."""
    return yaml.compose(text, yaml.SafeLoader)


def _parse(text: str, where: str) -> Any:
    try:
        return _plain(_composed(text), where)
    except RecursionError:
        raise InputError(f"{where} refers to itself through a YAML alias. Write the value out.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(
            f"{where}{line} is not valid YAML: {getattr(error, 'problem', error)}. "
            "Indent with spaces, and quote a value that holds `:` or starts with a symbol."
        ) from None


def _plain(node: yaml.Node | None, where: str) -> Any:
    """The node as dicts, lists and text. YAML's own loader would turn `NO` into False and `010` into 8."""
    if node is None or node.tag.endswith(":null"):
        return None
    if isinstance(node, yaml.SequenceNode):
        # A list holds labels, and `null` may be one: `missing: [NULL]`.
        return [
            item.value if isinstance(item, yaml.ScalarNode) else _plain(item, where) for item in node.value
        ]
    if not isinstance(node, yaml.MappingNode):
        return node.value
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in node.value:
        name, content = str(key.value), _plain(value, where)
        if key.tag.endswith(":merge") and isinstance(content, dict):
            merged |= content
        elif name in own:
            raise InputError(f"{where}, line {key.start_mark.line + 1}: {name!r} is given twice. Keep one.")
        else:
            own[name] = content
    return merged | own


def _setting(setting: str) -> tuple[str, Any]:
    key, equals, text = setting.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {setting!r} is not KEY=VALUE. For example: --set synthetic.rows=20000")
    if text.lstrip()[:1] in ("[", "{") or text.strip() in ("", "null"):
        return key.strip(), _parse(text, f"--set {key}")
    return key.strip(), text


def _put(given: dict[str, Any], dotted: str, value: Any) -> None:
    *parents, last = dotted.split(".")
    for parent in parents:
        if not isinstance(given.get(parent), dict):
            given[parent] = {}
        given = given[parent]
    given[last] = value
