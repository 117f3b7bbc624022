"""Check keys against a schema, and word what is wrong for someone who wrote a params file."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from audit_lib.errors import InputError, did_you_mean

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
