"""What a run folder or a repaired model of an earlier format needs in order to mean what it meant."""

import ast
import csv
import math
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.columns import COLUMNS, PROVENANCE, fixed
from audit_lib.data.counts import UNSPECIFIED
from audit_lib.explain.diagnosis import Diagnosis
from audit_lib.measure.rules import differences, past_limit
from audit_lib.measure.views import with_keys
from audit_lib.metrics import DECISION_METRICS, DEFAULT_TARGET
from audit_lib.params.files import read_yaml
from audit_lib.params.sections import PARITY_LIMITS
from audit_lib.params.types import MOST_BARE_DEVIATIONS
from audit_lib.store.tables import unguarded
from audit_lib.text import full_stop

Description = dict[str, Any]
# Each module that a repaired model of format 2 may name, and where its contents are now.
_MOVED = {
    "repair.adopt": "model.refit",
    "repair.rescoring": "explain.repairs",
    "model.beside": "model.answers",
    "model.function": "model.load",
    "model.mlflow_model": "model.load",
    "model.sensitive": "model.estimator",
    "model.spelling": "model.estimator",
    "params.conditions": "params.types",
    "params.frameworks": "params.sections",
}
_SIDES = ("group", "reference")
# What a column of causes or repairs holds where an earlier format lacks it. Any other holds NaN.
_NOT_MADE: dict[str, Any] = {
    **dict.fromkeys(
        ("joint", "in_joint", "because", "predicts", "accounted_for", "treats_cause", "few"), False
    ),
    **dict.fromkeys(("decided", "finalist"), True),
    "harm": "selection_gap",
}
# The files of the first two notebooks in a format 1 run.
_FIRST_TWO_STEPS = ("data/", "metrics/cell_sizes.", "metrics/scenario_mix.", "metrics/model.json")
# In a CSV file, the columns in which `01`, `NA` and `true` are labels.
_TEXT = re.compile(
    r"(\w+_)?(attribute|group|reference|feature|scenario|slice|highest|lowest|version|sha256|stratum|category|id|label)"
)


def find_moved_modules() -> None:
    """Let `pickle` find the classes and functions of a repaired model under their former module names."""
    for former, present in _MOVED.items():
        sys.modules[f"audit_lib.{former}"] = import_module(f"audit_lib.{present}")


def migrated_params(path: Path, format_version: int) -> dict[str, Any]:
    """The keys to change in a run's `params.yaml`.

    Before format 3, a parity limit at its default did not apply, a target applied only to a metric among
    `metrics`, and a mean's target of any size counted standard deviations.
    """
    if format_version >= 3:
        return {}
    stored = read_yaml(path)
    limits = {
        key: value
        for key, value in stored["limits"].items()
        if key not in PARITY_LIMITS.values() or float(value) != DEFAULT_TARGET
    }
    ratios = {*DECISION_METRICS, "mae", "rmse", "exposure"}
    targets = {
        name: value if name in ratios or float(value) <= MOST_BARE_DEVIATIONS else f"{value} sd"
        for name, value in stored["targets"].items()
        if name in stored["metrics"]
    }
    return {"limits": limits, "targets": targets}


def table_from_csv(path: Path, types: Description) -> Any:
    """A table as format 1 stored it, or with the `types` that format 2 added. Both left out an empty one."""
    if not path.exists():
        return pd.DataFrame()
    with path.open(encoding="utf-8", newline="") as file:
        names, *rows = csv.reader(file)
    columns = [[row[at] for row in rows] for at in range(len(names))]
    if not types:
        own = (pair for pair in zip(names, columns, strict=True) if pair[0] not in PROVENANCE)
        return pd.DataFrame({name: _typed(name, cells) for name, cells in own})
    texts = (list(map(unguarded, cells)) for cells in columns)
    levels = [level | {"cells": next(texts)} for level in types.get("index", [])]
    table = pd.DataFrame({at: _restore(next(texts), one) for at, one in enumerate(types["columns"])})
    table.columns = _restore_index(types["header"])
    if levels or "row_numbers" in types:
        table.index = _restore_index(levels) if levels else pd.Index(types["row_numbers"])
    if "series" in types:
        return table.iloc[:, 0] if types["series"] == "named" else table.iloc[:, 0].rename(None)
    return table


def _literal(cell: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(cell)
    return cell


def _interval(cell: str) -> pd.Interval:
    closed: Any = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}[cell[0] + cell[-1]]
    ends: list[Any] = []
    for end in cell[1:-1].split(", "):
        try:
            ends.append(int(end) if end.lstrip("-").isdigit() else float(end))
        except ValueError:
            ends.append(pd.Timedelta(end) if "days" in end else pd.Timestamp(end))
    return pd.Interval(ends[0], ends[1], closed)


# By the name of a value's type. A value of any other type comes back as its text.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "bool": lambda cell: cell == "True",
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "Fraction": Fraction,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": datetime.fromisoformat,
    "Timestamp": pd.Timestamp,
    "Timedelta": pd.Timedelta,
    "Interval": _interval,
    **dict.fromkeys(("list", "tuple", "dict"), _literal),
}
_MISSING = {"NoneType": None, "NAType": pd.NA, "NaTType": pd.NaT, "float": math.nan, "str": ""}


def _restore(cells: list[str], description: Description) -> pd.Series:
    if "categories" in description:
        categories = _restore_index(description["categories"])
        code_of = {_cell_text(category): code for code, category in enumerate(categories.tolist())}
        codes = [code_of[cell] if cell else code_of.get("", -1) for cell in cells]
        return pd.Series(pd.Categorical.from_codes(codes, categories, description["ordered"]))
    filled, missing = (cycle(description.get(key, [])) for key in ("filled", "blank"))
    values = [
        _PARSERS.get(next(filled, "str"), str)(cell) if cell else _MISSING.get(next(missing, "float"))
        for cell in cells
    ]
    return pd.Series(values, dtype=description["dtype"])


def _restore_index(levels: list[Description]) -> pd.Index:
    restored = [_restore(level["cells"], level) for level in levels]
    names = [level["name"] for level in levels]
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(restored, names=names)
    return pd.Index(restored[0], name=names[0], dtype=restored[0].dtype)


def _cell_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _typed(name: str, cells: list[str]) -> Any:
    if not _TEXT.fullmatch(name):
        if set(cells) <= {"True", "False"}:
            return np.array([cell == "True" for cell in cells], dtype=bool)
        if any(cells) and set(cells) <= {"True", "False", ""}:
            return [cell == "True" if cell else None for cell in cells]
        with suppress(ValueError, OverflowError):
            return np.array(list(map(int, cells)), dtype=np.int64)
        with suppress(ValueError):
            return np.array([float(cell or "nan") for cell in cells])
    texts = [unguarded(cell) or math.nan for cell in cells]
    return texts if any(cells) else np.array(texts, dtype=object)


def migrated_comparisons(table: pd.DataFrame) -> pd.DataFrame:
    """Comparisons of either kind of audit, with every key that says what each is of."""
    return with_keys(table).assign(truth=table.get("truth", "label"))


def migrated_audit_tables(stored: dict[str, pd.DataFrame], groups: list[str]) -> dict[str, pd.DataFrame]:
    """An audit's tables with the columns that an earlier format did not store."""
    pairs = migrated_comparisons(stored["comparisons"])
    columns = {str(name): column.to_numpy() for name, column in pairs.items()}
    if "difference" not in pairs:
        pairs = pairs.assign(**differences(columns), single=pairs["attribute"].isin(groups))
    if "past_limit" not in pairs:
        pairs = pairs.assign(past_limit=past_limit(columns))
    if "group_represented" not in pairs:
        pairs = pairs.assign(**{f"{side}_represented": pairs[f"{side}_denominator"] for side in _SIDES})
    tables = stored | {"comparisons": pairs}
    for prefix in ("", "outcome_"):
        if len(rates := stored[f"{prefix}rates"]) and "people" not in rates:
            people = stored[f"{prefix}confusion"].drop_duplicates(["attribute", "group"])
            tables[f"{prefix}rates"] = rates.merge(people[["attribute", "group", "people"]])
    return {name: fixed(name, table) for name, table in tables.items()}


def migrated_span_tables(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """A de-identification audit's tables, with the columns that it takes to compare two runs."""
    rates, kinds, gaps = tables["rates"], tables["factor_rates"], tables["comparisons"]
    gaps = migrated_comparisons(gaps).assign(past_critical=gaps.get("past_critical", False))
    if "segment" in rates:
        return tables | {"comparisons": gaps}

    def keyed(table: pd.DataFrame, attribute: Any, group: Any) -> pd.DataFrame:
        who = {"attribute": attribute, "group": group, "first_attribute": attribute, "first_group": group}
        who |= {"truth": "label", "second_attribute": None, "second_group": None, "people": table["support"]}
        return table.assign(**{name: column for name, column in who.items() if name not in table})

    label, breach = rates["label"], (gaps["status"] == "fail") & gaps["significant"]
    rates = rates.assign(
        second_attribute=label.astype(object).where(label.isna(), "label"), second_group=label, segment=label
    )
    return tables | {
        "rates": keyed(rates, "", "").assign(unspecified=rates["first_group"] == UNSPECIFIED),
        "totals": keyed(tables["totals"], "", ""),
        "factor_rates": keyed(kinds, kinds["factor"], kinds["category"]),
        "comparisons": gaps.assign(role="listed", standing=gaps["status"].mask(breach, "breach")),
    }


def migrated_diagnosis(stored: dict[str, pd.DataFrame]) -> Diagnosis:
    """The tables of causes and repairs with all of today's columns. A later test reads as not made."""
    tables = {name: table for name, table in stored.items() if len(table)}
    for name, table in tables.items():
        lacking = (column for column in COLUMNS[name] if column not in table)
        tables[name] = table.assign(**{column: _NOT_MADE.get(column, math.nan) for column in lacking})
    return Diagnosis(**stored | tables)


def migrated_span_facts(facts: dict[str, Any], own_titles: list[str]) -> dict[str, Any]:
    """Format 1 kept only the gate's reasons. None of those can be waived, but for the analyst's own."""
    own = {*own_titles, *map(full_stop, own_titles)}
    return {"objections": [("", reason) for reason in facts["gate_reasons"] if reason not in own]} | facts


def migrated_gap_row(row: dict[str, str]) -> dict[str, str]:
    """A row of `comparisons.csv`. Format 1 had only gaps between shares, each under one of two names."""
    standing = {"fail": "unconfirmed", "pass": "settled"}.get(row["status"], "")
    usual = {"truth": "label", "segment": "", "level": "", "scale": "share", "standing": standing}
    figures = dict.fromkeys(("value", "difference"), row.get("value", row.get("difference", "")))
    return usual | figures | {"difference_low": row["low"], "difference_high": row["high"]} | row


def migrated_conclusion(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of `findings.json`. Before format 3, an adjusted gap was of the kind `masked`."""
    renamed = [
        one | {"kind": "adjusted"} if one.get("kind") == "masked" else one for one in stored["findings"]
    ]
    return stored | {"findings": renamed}


def migrated_writers(
    manifest: dict[str, Any], files: list[str], notebooks: list[str]
) -> dict[str, list[str]]:
    """The files that each notebook wrote. Format 1 did not say, so only its first two notebooks' count."""
    early = [name for name in notebooks if name < "03"]
    kept = [name for name in files if name.startswith(_FIRST_TWO_STEPS)]
    return manifest.get("wrote") or {name: [] for name in early} | dict.fromkeys(early[:1], kept)


def migrated_evaluation(result: dict[str, Any]) -> dict[str, Any]:
    """The contents of `evaluation.json`. Format 1 did not say which decision was favourable."""
    return result | {"favourable": result.get("favourable", "")}
