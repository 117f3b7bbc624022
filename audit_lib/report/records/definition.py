"""What a framework is, which attributes it wants, and what its records are made from."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import AfterValidator, Field
from pydantic_core import PydanticKnownError

from audit_lib.data.keys import setting_for
from audit_lib.data.table import Table
from audit_lib.errors import InputError, did_you_mean
from audit_lib.findings.templating import environment
from audit_lib.measure.audit import Audit
from audit_lib.measure.sums import undivided
from audit_lib.metrics import AMOUNT_METRICS, DECISION_METRICS
from audit_lib.params.decisions import CheckParams
from audit_lib.params.files import read_yaml
from audit_lib.params.paths import is_yaml
from audit_lib.params.schema import Params
from audit_lib.params.sections import Limits
from audit_lib.params.types import CommaSeparated, Lower, Names, Section, Share, Text
from audit_lib.params.validation import validated
from audit_lib.text import fold, sentences, words_in

_BUILT_IN = Path(__file__).with_name("definitions")


def _described(view: str) -> str:
    """The views are the public blocks of the records' template."""
    views = [name for name in environment().get_template("records.j2").blocks if not name.startswith("_")]
    if view not in views:
        raise PydanticKnownError("literal_error", {"expected": ", ".join(map(repr, views))})
    return view


class Request(Section):
    view: Annotated[str, Lower, AfterValidator(_described)]
    title: Text
    note: Text = ""


class Framework(Section):
    """`name` comes from the file's name, and starts the names of the framework's files in a run.

    `unaudited` is a further caution, which stands until an auditor is named.
    """

    name: str
    title: Text = Field(min_length=1)
    citation: Text = Field(min_length=1)
    as_of: date
    caution: Text = ""
    unaudited: Text = ""
    wants: Annotated[list[Annotated[Text, Lower]], CommaSeparated] = Field(default=[])
    publish: bool = False
    small_share: Share = 0
    unknown: Names = Field(default=[])
    records: list[Request] = Field(min_length=1)

    def auditor_caution(self, params: Params) -> str:
        return "" if params.publication.auditor.strip() else self.unaudited

    def cautions(self, params: Params) -> str:
        return sentences(self.auditor_caution(params), self.caution)

    def asks_for(self, *views: str) -> bool:
        return any(request.view in views for request in self.records)


def load_frameworks(params: Params) -> list[Framework]:
    """The frameworks that the params name, checked against the rest of the params."""
    frameworks = [_load(path) for path in dict.fromkeys(map(_file, params.frameworks))]
    names = [framework.name for framework in frameworks]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"frameworks: two files are both named {twice[0]!r}. Rename one, or list only one.")
    for framework in frameworks:
        if framework.asks_for("selection_rates", "scoring_rates"):
            _require_head_counts(framework, params)
    given = params.justifications
    for key, attributes in (
        ("attribute_kinds", params.attribute_kinds),
        ("justifications.subgroups", given.subgroups),
        ("justifications.special_categories", given.special_categories),
        ("justifications.population_shares", given.population_shares),
    ):
        if stray := [name for name in attributes if fold(name) not in map(fold, params.groups)]:
            raise InputError(
                f"{key}: {stray[0]!r} is not among groups. {did_you_mean(stray[0], params.groups)}"
            )
    metrics = [*DECISION_METRICS, *AMOUNT_METRICS, *params.own_metrics]
    for key, known in (("metrics", metrics), ("targets", metrics), ("limits", list(Limits.model_fields))):
        if stray := [name for name in getattr(given, key) if fold(name) not in map(fold, known)]:
            raise InputError(
                f"justifications.{key}: there is no {stray[0]!r}. {did_you_mean(stray[0], known)}"
            )
    return frameworks


def _require_head_counts(framework: Framework, params: Params) -> None:
    """Tables by category count real people of recorded groups, who were selected or scored."""
    rank_alone = params.rank and not params.measured.binary
    faults = {
        "needs pairs of attributes. Set `intersectional: true`": len(framework.wants) > 1
        and not params.intersectional,
        "has no table for an `amount`. Give that column as `score`": params.measured.continuous,
        "has no table for a `rank` alone. Say who is selected with `top_k`, or give the `score`": rank_alone,
        "counts each person once. Leave out `weight`": params.weight,
        "counts recorded categories. Leave out `probabilities`": params.probabilities,
    }
    for fault, found in faults.items():
        if found:
            raise InputError(f"frameworks: {framework.name} {fault}.")


def _file(name: str) -> Path:
    if is_yaml(name):
        return Path(name)
    built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.yaml"))}
    if fold(name) not in built_in:
        raise InputError(
            f"frameworks: there is no {name!r}. {did_you_mean(name, built_in)} Your own file ends in .yaml."
        )
    return built_in[fold(name)]


def _load(path: Path) -> Framework:
    name = re.sub(r"[^a-z0-9]+", "_", path.stem.lower()).strip("_")[:40] or "framework"
    framework = validated(Framework, read_yaml(path) | {"name": name}, where=str(path))
    views = [request.view for request in framework.records]
    if twice := [view for view in views if views.count(view) > 1]:
        raise InputError(f"{path}: the view {twice[0]!r} is listed twice under records. Keep one.")
    return framework


class Kind(Section):
    title: str
    words: Names = Field(default=[])
    wanted_by: Names = Field(default=[])
    special: bool = False


class Coverage(Section):
    as_of: date
    caution: str
    kinds: dict[str, Kind]


@cache
def default_coverage() -> Coverage:
    return validated(Coverage, read_yaml(Path(__file__).with_name("coverage.yaml")))


def known_kinds(params: Params, frameworks: Sequence[Framework]) -> dict[str, Kind]:
    """The default kinds, with the params' changes and what the chosen frameworks want."""
    kinds = dict(default_coverage().kinds)
    for name in [*params.coverage, *(name for framework in frameworks for name in framework.wants)]:
        kinds.setdefault(name, Kind(title=name.replace("_", " ").capitalize(), words=[name]))
    for attribute, name in params.attribute_kinds.items():
        if name not in (*kinds, "other"):
            hint = did_you_mean(name, [*kinds, "other"])
            raise InputError(f"attribute_kinds: {attribute} cannot be of the kind {name!r}. {hint}")
    named = [*kinds, *params.groups, *map("+".join, combinations(params.groups, 2))]
    stray = [name for name in params.justifications.data_gaps if fold(name) not in map(fold, named)]
    if stray and frameworks:
        raise InputError(
            f"justifications.data_gaps: there is no {stray[0]!r}. {did_you_mean(stray[0], named)}"
        )
    for name, kind in kinds.items():
        chosen = [framework.title for framework in frameworks if name in framework.wants]
        kinds[name] = kind.model_copy(
            update={"wanted_by": params.coverage.get(name, kind.wanted_by) + chosen}
        )
    return kinds


def attributes_by_kind(params: Params, kinds: dict[str, Kind]) -> dict[str, list[str]]:
    """The audited attributes of each kind: as the params say, else by the words in an attribute's name."""
    found: dict[str, list[str]] = {name: [] for name in kinds}
    for attribute in params.groups:
        words = _words(attribute)
        by_name = [name for name, kind in kinds.items() if any(_words(word) in words for word in kind.words)]
        # `sex_orientation` could be either kind, and a guess could publish the wrong table.
        name = setting_for(attribute, params.attribute_kinds) or (
            by_name[0] if len(by_name) == 1 else "other"
        )
        found.setdefault(name, []).append(attribute)
    return found


def _words(name: str) -> str:
    """` race code `, for `RaceCode`, `race_code` and `race/code`."""
    return f" {' '.join(words_in(name)) or fold(name)} "


def coverage_table(audit: Audit, params: Params, frameworks: Sequence[Framework]) -> pd.DataFrame:
    """A row for each wanted kind and each audited attribute. `status` is `audited` or `data_gap`."""
    kinds = known_kinds(params, frameworks)
    rates = undivided(audit.all_rates)
    enough = rates[~rates["insufficient"] & ~rates["unspecified"]].groupby("attribute")["group"].nunique()
    estimated = set(map(fold, params.estimated))
    rows = []
    for name, attributes in attributes_by_kind(params, kinds).items():
        kind = kinds.get(name, Kind(title="Other"))
        about = {"kind": kind.title, "wanted_by": ", ".join(kind.wanted_by)}
        if kind.wanted_by and not attributes:
            rows.append(about | {"attribute": "", "status": "data_gap", "remark": "not among the attributes"})
        for attribute in attributes:
            small = enough.get(attribute, 0) < 2
            remark = "estimated, not recorded" if fold(attribute) in estimated else ""
            remark = "fewer than two groups are large enough to compare" if small else remark
            status = "data_gap" if small else "audited"
            rows.append(about | {"attribute": attribute, "status": status, "remark": remark})
    return pd.DataFrame(rows, columns=["kind", "attribute", "wanted_by", "status", "remark"])


MISSING = "MISSING: not given"
# What a view supplies to its block of the template. Its `table` is the record.
Facts = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Sources:
    """A run's results. `audit` has its small counts hidden. `rows` opens the audited rows, for a recount."""

    audit: Audit
    params: Params
    provenance: Mapping[str, Any]
    day: date
    rows: Callable[[], tuple[Table, CheckParams]]
    scored: bool = False
    diagnosed: bool = True
    log_columns: tuple[str, ...] = ()
    log_sha256: str = ""
    repairs: pd.DataFrame = field(default_factory=pd.DataFrame)
    repair_verdicts: pd.DataFrame = field(default_factory=pd.DataFrame)
    pay_gaps: pd.DataFrame = field(default_factory=pd.DataFrame)


@dataclass(frozen=True)
class Record:
    """`name` names its CSV file. `missing` counts what the user was asked for and did not give."""

    title: str
    table: pd.DataFrame
    notes: Sequence[str]
    name: str = ""
    view: str = ""
    missing: int = 0
