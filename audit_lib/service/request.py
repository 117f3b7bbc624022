"""What a caller may ask for. A request names data, columns and values: never a model or an expression."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from pydantic import Field

from audit_lib.data.scan import require_decisions
from audit_lib.errors import InputError
from audit_lib.params.files import read_yaml
from audit_lib.params.paths import anchored, is_yaml
from audit_lib.params.schema import Params
from audit_lib.params.sections import Justifications
from audit_lib.params.types import Edges, Names, Section, Text, Values
from audit_lib.params.validation import validated
from audit_lib.report.records.definition import default_coverage, known_kinds, load_frameworks
from audit_lib.text import fold

Key = tuple[str, ...]
_OUTSIDE = (
    "dataset_uri: {!r} is not under a folder or prefix that may be read. "
    "Move the data there, or have its place added with --allow."
)
_PATTERN = "dataset_uri: patterns are not read. Name one file, or one folder or prefix."
_PARAMS_KEY = {
    "model_id": "name",
    "dataset_uri": "data",
    "protected_features": "groups",
    "label_column": "label",
    "prediction_column": "decision",
}
_REQUEST_KEY = {key: own for own, key in _PARAMS_KEY.items()} | {"score": "prediction_column"}
# The workspace's to set, so that no caller can loosen the limits that it is judged by.
_WORKSPACE_ONLY = (
    *("limits", "targets", "metrics", "missing", "coding", "cluster", "attribute_kinds", "coverage"),
    *("justifications", "publication", "provider", "names", "nouns", "owners", "deadlines"),
)
_PER_ATTRIBUTE = ("bands", "coding", "reference", "attribute_kinds")
# Under a workspace, a request may set only these, and only where the workspace does not. They say what to
# evaluate and how its table is laid out. Every other key is a rule, which is the workspace's.
_DESCRIPTIVE = (
    *("model_id", "model_version", "dataset_uri", "prediction_column", "label_column", "adverse"),
    *("decision_positive", "label_positive", "threshold", "count", "selected"),
)
# A workspace that names a column also says how it is read, if only by default.
_READINGS = {
    "decision": ("decision_positive", "threshold", "count", "selected"),
    "score": ("decision_positive", "count", "selected"),
    "label": ("label_positive",),
}
# A request adds to the workspace's.
_ADDED = ("protected_features", "frameworks")
# From this value up, `hide_counts_under` hides at least what its default does.
_STRICT_HIDING = 5
_QUOTATION = re.compile(r"""(?<!\w)(?:(['"])(?:\\.|.)*?(?:\1(?!\w)|\Z)|“.*?(?:”|\Z))""", re.DOTALL)
_WITHHELD = "[withheld]"


class EvaluationRequest(Section):
    """The keys after the first five mean what they do in a params file."""

    model_id: Text = Field(min_length=1, max_length=256)
    dataset_uri: str = Field(min_length=1, max_length=4096)
    protected_features: Names = Field(min_length=1)
    prediction_column: Text = Field(min_length=1)
    label_column: Text | None = Field(None, min_length=1)
    model_version: Text | None = Field(None, max_length=256)
    intersectional: bool = True
    adverse: bool = False
    decision_positive: Values = Field([])
    label_positive: Values = Field([])
    threshold: float | None = None
    bands: dict[Text, Edges] = Field({})
    reference: dict[Text, Text] = Field({})
    non_answers: Values = Field([])
    real_groups: Values = Field([])
    count: Text | None = Field(None, min_length=1)
    selected: Text | None = Field(None, min_length=1)
    min_count: int = Params.model_fields["min_count"].default
    hide_counts_under: int | None = Field(None, ge=0)
    frameworks: Names = Field([])


_SHARED = {_PARAMS_KEY.get(key, key) for key in EvaluationRequest.model_fields}


def read_workspace(path: Path) -> dict[str, Any]:
    """The keys that a params file sets for every evaluation, checked before any request comes."""
    given = anchored(read_yaml(path), path.absolute().parent)
    _refuse_unsupported(given, {*_SHARED, *_WORKSPACE_ONLY, "score"} - {"name", "data"}, f"{path}: ")
    # A file may describe columns that only a request will name.
    described = {
        fold(name) for key in _PER_ATTRIBUTE if isinstance(given.get(key), dict) for name in given[key]
    }
    params = validated(Params, {"groups": sorted(described), "label": "label"} | given, where=str(path))
    if "groups" in given:
        known_kinds(params, load_frameworks(params))
    else:
        load_frameworks(Params(frameworks=params.frameworks))
    return params.model_dump(include=set(given), exclude_none=True)


def requested_params(given: Mapping[str, Any], workspace: Mapping[str, Any] | None = None) -> Params:
    """The params of the audit that a request asks for. What it leaves out comes from the `workspace`."""
    _refuse_unsupported(given.keys() - _PARAMS_KEY.values(), {*_SHARED}, "")
    request = _request(given) if workspace is None else _under_workspace(given, workspace)
    workspace = workspace or {}
    # What nobody set stays unset: above all `adverse`, whose default is only an assumption.
    keys = {_PARAMS_KEY.get(key, key): value for key, value in request.model_dump(exclude_unset=True).items()}
    scored = request.prediction_column == workspace.get("score") and not request.decision_positive
    if request.prediction_column == workspace.get("decision"):
        keys["score"] = workspace.get("score")
    if request.threshold is not None or scored:
        if request.decision_positive:
            raise InputError("Give either threshold or decision_positive: each says who was selected.")
        keys["score"] = keys.pop("decision")
    if any(map(is_yaml, set(request.frameworks) - set(workspace.get("frameworks", ())))):
        raise InputError("frameworks: a request cannot name a file. Name it in the service's --params.")
    keys |= {key: value for key, value in workspace.items() if key in _WORKSPACE_ONLY}
    if request.frameworks:
        keys["title"] = request.model_id
    if "metrics" in keys:
        keys["metrics"] = list(dict.fromkeys(["selection_rate", *keys["metrics"]]))
    try:
        params = validated(Params, _for_its_groups(keys, given))
        require_decisions(params)
        known_kinds(params, load_frameworks(params))
    except InputError as error:
        raise InputError(in_request_words(str(error))) from None
    return params


def _refuse_unsupported(keys: Iterable[str], supported: set[str], where: str) -> None:
    for key in sorted(set(keys) & Params.model_fields.keys() - supported):
        if key in _WORKSPACE_ONLY:
            raise InputError(
                f"Unknown parameter {key!r} in a request. Set it in the service's --params file."
            )
        raise InputError(
            f"{where}Unknown parameter {key!r} for the service, which evaluates one recorded yes or no a "
            "person, in the table that a request names. Leave the key out, or use `bias-audit run`."
        )


def _request(asked: Mapping[str, Any]) -> EvaluationRequest:
    selected = {"prediction_column": asked["selected"]} if asked.get("selected") else {}
    return validated(EvaluationRequest, {**selected, **asked})


def _under_workspace(given: Mapping[str, Any], workspace: Mapping[str, Any]) -> EvaluationRequest:
    """The workspace with what a request may add to it. Any other change is refused."""
    fixed = {
        _REQUEST_KEY.get(key, key): workspace[key]
        for key in ("score", *_SHARED)
        if workspace.get(key) is not None
    }
    request = _request(fixed | dict(given))
    free = {*_DESCRIPTIVE, *_ADDED}.difference(*(_READINGS.get(key, ()) for key in workspace))
    rules = _request(request.model_dump(include=free, exclude_unset=True) | fixed)
    settled = set(map(fold, fixed.get("protected_features", ())))
    added: dict[str, Any] = {}
    for key in given:
        theirs, ours = getattr(request, key), getattr(rules, key)
        if key in _ADDED:
            added[key] = [*ours, *(name for name in theirs if fold(name) not in map(fold, ours))]
        elif key == "hide_counts_under":
            added |= {key: theirs} if (theirs or 0) >= max(ours or 0, _STRICT_HIDING) else {}
        elif key == "intersectional" and theirs:
            added[key] = True
        elif key in _PER_ATTRIBUTE and all(
            value == ours.get(name) or fold(name) not in {*settled, *map(fold, ours)}
            for name, value in theirs.items()
        ):
            added[key] = _kept(ours, [*settled, *request.protected_features]) | theirs
        elif theirs != ours:
            raise InputError(
                f"{key}: a request cannot change the workspace's rules. Leave the key out, or change it in "
                "the service's --params file."
            )
    return rules.model_copy(update=added)


def _kept(settings: Mapping[str, Any], groups: Iterable[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if fold(name) in map(fold, groups)}


def _for_its_groups(keys: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Without what the workspace says of attributes that this request leaves out."""
    groups = set(map(fold, keys["groups"]))

    def about(gap: str) -> set[str]:
        return set(map(fold, gap.split("+"))) - {*default_coverage().kinds, *keys.get("coverage", ())}

    keys = keys | {
        key: _kept(keys[key], groups) for key in _PER_ATTRIBUTE if key in keys and key not in given
    }
    if reasons := keys.get("justifications"):
        gaps = {name: one for name, one in reasons["data_gaps"].items() if groups >= about(name)}
        own = {key: _kept(reasons[key], groups) for key in Justifications.PER_ATTRIBUTE}
        keys["justifications"] = reasons | own | {"data_gaps": gaps}
    return keys


def in_request_words(message: str) -> str:
    """A message about params, naming the request's keys instead."""
    message = message.replace("Give it as `score` with a `threshold`", "Add a `threshold`")
    message = message.replace("`threshold`, `top_k` or `top_share`", "`threshold`")
    return re.sub(
        r"^\w+(?=:)|(?<=^Parameter ')\w+|(?<=not among )groups|(?<=_positive needs )label",
        lambda key: _REQUEST_KEY.get(key[0], key[0]),
        message,
    )


def without_cells(message: str, params: Params) -> str:
    """A message about the data, less every quotation that the request or the workspace did not supply.

    The caller may have no right to read the table. In a file with no header, even a column name is a cell.
    """
    own = {fold(one) for one in (*params.groups, *params.decision_positive, *params.label_positive)}
    own |= {fold(getattr(params, key) or "") for key in ("data", "decision", "score", "label", "count")}

    def shown(found: re.Match[str]) -> str:
        # A suggestion is a close match to a name that the caller gave.
        known = fold(found[0][1:-1]) in own or message.endswith("Did you mean ", 0, found.start())
        return found[0] if known else _WITHHELD

    safe = re.sub(rf"({re.escape(_WITHHELD)})(?:, \1)+", r"\1", _QUOTATION.sub(shown, message))
    return safe if safe == message else f"{safe} To see the values, run `bias-audit check` on the data."


class NotAllowed(InputError):
    """The data lies outside what `--allow` names."""


@dataclass(frozen=True)
class Allowed:
    """`folders` hold no links. `prefixes` are a bucket and whole segments of a key."""

    folders: tuple[Path, ...] = ()
    prefixes: tuple[Key, ...] = ()

    @classmethod
    def of(cls, places: Iterable[str]) -> Self:
        """From the values of `--allow`."""
        folders, prefixes = [], []
        for place in places:
            if key := _s3_key(place):
                prefixes.append(key)
            elif path := _file_path(place) if "://" in place else os.path.expanduser(place):
                if not os.path.isdir(path):
                    raise InputError(f"--allow: there is no folder {path}. Check the path.")
                folders.append(Path(path).resolve())
            else:
                raise InputError(
                    f"--allow takes a folder, file:///FOLDER or s3://BUCKET/PREFIX, not {place!r}."
                )
        return cls(tuple(folders), tuple(prefixes))

    def source(self, uri: str) -> str:
        """What the readers may open for `uri`. Nothing is said about what exists outside."""
        if key := _s3_key(uri):
            if not any(key[: len(prefix)] == prefix for prefix in self.prefixes):
                raise NotAllowed(_OUTSIDE.format(uri))
            if glob.has_magic(uri):
                raise InputError(_PATTERN)
            return "s3://" + "/".join(key)
        if path := _file_path(uri):
            return str(self._local(path, uri))
        raise NotAllowed(f"dataset_uri: {uri!r} is not a plain file:///PATH or s3://BUCKET/KEY. Give one.")

    def _local(self, given: str, uri: str) -> Path:
        path = self._inside(given)
        if not path:
            raise NotAllowed(_OUTSIDE.format(uri))
        if os.path.isdir(path):
            self._check_contents(path, uri)
        elif not os.path.isfile(path):
            missing = f"dataset_uri: there is no file or folder at {uri!r}. Check the address."
            raise InputError(_PATTERN if glob.has_magic(given) else missing)
        return path

    def _inside(self, path: str) -> Path | None:
        real = Path(os.path.realpath(path))
        # realpath gives up at a loop of links, and may leave later links unresolved.
        resolved = not any(map(os.path.islink, (real, *real.parents)))
        return real if resolved and any(map(real.is_relative_to, self.folders)) else None

    def _check_contents(self, folder: Path, uri: str) -> None:
        """The readers follow links within a folder, so each must end at an allowed file."""
        for parent, folders, files in os.walk(folder):
            links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
            for entry in (os.path.join(parent, name) for name in links + files):
                if not (self._inside(entry) and os.path.isfile(entry)):
                    raise NotAllowed(
                        f"dataset_uri: {os.path.relpath(entry, folder)!r} in {uri!r} is not a plain file "
                        "under an allowed folder. Remove it, or name one file."
                    )


def _file_path(uri: str) -> str | None:
    scheme, _, rest = uri.partition("://")
    path = unquote(rest.removeprefix("localhost"))
    return path if scheme.lower() == "file" and path.startswith("/") and "\0" not in path else None


def _s3_key(uri: str) -> Key | None:
    """The segments of an address, unless a store might take one for a step upwards."""
    scheme, _, rest = uri.partition("://")
    rest = rest.removesuffix("/")
    decoded = rest
    while decoded != (decoded := unquote(decoded)):
        pass
    steps = {"", ".", ".."} & set(decoded.replace("\\", "/").split("/"))
    plain = scheme.lower() == "s3" and not steps and all(letter >= " " for letter in decoded)
    return tuple(rest.split("/")) if plain else None
