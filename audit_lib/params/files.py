"""Read and write params files. Scalars load as text and the schema converts them."""

import io
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from audit_lib.decoding import decoded, encoding_of
from audit_lib.errors import InputError
from audit_lib.metrics import AVERAGES
from audit_lib.params.paths import anchored
from audit_lib.params.schema import Params
from audit_lib.params.sections import PARITY_LIMITS
from audit_lib.params.validation import validated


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
