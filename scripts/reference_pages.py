"""Write docs/parameters.md, docs/reference.md and docs/notebooks.md from the code."""

import argparse
import inspect
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import yaml
from pydantic import BaseModel

import audit_lib
from audit_lib import workbook
from audit_lib.cli.main import COMMANDS
from audit_lib.columns import COLUMNS
from audit_lib.data import counts, parts
from audit_lib.metrics import METRICS
from audit_lib.params.decisions import MOST_ATTRIBUTES, CheckParams
from audit_lib.params.schema import Params, SpanKeys
from audit_lib.params.sections import FrameworkKeys, PublishingKeys
from audit_lib.params.validation import section_in
from audit_lib.service import request
from audit_lib.tables import TABLES

INTRODUCTION = """\
# Parameters

One vocabulary serves as params keys, flags and Python keywords. An unknown key is an error.

| Where | A value | A list | A mapping |
|---|---|---|---|
| Params file | `min_count: 50` | `groups: [sex, age]` | `bands: {age: [25, 65]}` |
| `run --set` | `--set min_count=50` | `--set groups=sex,age` | `--set bands.age=25,65` |
| `check` | `--min-count 50` | `--groups sex,age` | `--bands age=25,65` |
| Python | `min_count=50` | `groups=["sex", "age"]` | `bands={"age": [25, 65]}` |

Paths in a params file are relative to that file; on the command line, to the working directory. YAML
values load as text and are converted by the schema, so `NO` and `02134` stay as written. A value that
holds a comma goes in a list of its own: `["yes, with conditions"]`.
"""

EXIT_STATUSES = """\
| Exit status | Meaning |
|---|---|
| 0 | Done, whatever the verdict |
| 1 | The gate or a verification failed |
| 2 | Bad input, with one message on stderr |
| 3 | Anything else, such as a failed cell, a time-out or Ctrl-C |"""

ROOT = Path(__file__).parents[1]
RECORDS = ROOT / "audit_lib/report/records"
# These commands take params keys as flags.
TAKE_KEYS = ("check", "spans")
# Each result's public names. One that lists none has all its fields.
RESULTS = {
    "What `check` returns": (
        "measure.audit:Audit",
        """verdict verdicts rates confusion gaps impact harm_ratios parity data_gaps exclusions thresholds
        outcome_rates outcome_gaps segments within notes warnings""",
    ),
    "What `audit` returns": ("run.one_call:Finished", "verdict findings folder report load assert_passes"),
    "What `fairness_report` returns": (
        "spans.report:FairnessReport",
        """per_group leakage_disparity worst_group worst_group_leakage passed verdict rates outcomes
        factor_rates leaks model_name fixture_count""",
    ),
    "An entry of its `per_group`": ("spans.report:GroupResult", ""),
    "`findings.json`": ("findings.record:Conclusion", ""),
    "A finding": ("findings.record:Finding", ""),
}
# The docstrings that explain a table's columns.
COLUMN_NOTES = {
    "comparisons": ["measure.comparisons", "measure.verdicts:standing"],
    "further_comparisons": ["measure.further"],
    "gaps": ["measure.rules:statuses"],
    "impact": ["measure.rules:screen"],
    "stratified": ["measure.stratified:stratified_tables"],
    "adjusted": ["measure.adjusted:adjusted_table"],
    "thresholds": ["measure.thresholds:threshold_table"],
    "classes": ["measure.views:class_table"],
    "changes": ["measure.changes:change_table", "measure.changes:_cause"],
    "twins": ["measure.matched_pairs:pairs_table"],
    "patterns": ["explain.patterns:_threshold_record"],
}
SIZE_LIMITS = {
    "Columns in a table": parts.MOST_COLUMNS,
    "Attributes": MOST_ATTRIBUTES,
    "Groups in an attribute": counts.MOST_GROUPS,
    "Distinct numbers in an attribute with no `bands`": counts.MOST_UNBANDED_NUMBERS,
    "Values in a column of `strata`": counts.MOST_STRATA,
    "Segments in a column": counts.MOST_SEGMENTS,
    "Values in a decision or label": counts.MOST_ANSWERS,
    "Classes": counts.MOST_CLASSES,
    "Combinations of groups, segments, strata, lists and people": counts.MOST_CELLS,
}


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(schema: type[BaseModel], keys: list[str]) -> Iterator[str]:
    yield "| Key | Default | Meaning |\n|---|---|---|"
    for key in keys:
        field = schema.model_fields[key]
        if "Default:" in (field.description or ""):
            default = ""
        elif field.is_required():
            default = "required"
        else:
            default = (
                ""
                if field.default_factory or field.default in (None, "", [], {})
                else f"`{json.dumps(field.default)}`"
            )
        name = f"[`{key}`](#{key})" if schema is Params and section_in(field.annotation) else f"`{key}`"
        yield f"| {name} | {default} | {(field.description or '').replace('|', '/')} |"


def blocks(schema: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for key, field in schema.model_fields.items():
        if section := section_in(field.annotation):
            yield f"\n### `{prefix}{key}`\n"
            yield from table(section, list(section.model_fields))
            yield from blocks(section, f"{prefix}{key}.")


def parameters() -> str:
    sections = {
        "Frameworks and waivers": FrameworkKeys,
        "De-identification": SpanKeys,
        "Publishing": PublishingKeys,
    }
    keys = {title: list(schema.model_fields) for title, schema in sections.items()}
    placed = {*CheckParams.model_fields, *(key for names in keys.values() for key in names)}
    whole_run = [key for key in Params.model_fields if key not in placed]
    lines = [INTRODUCTION.rstrip()]
    for title, names in {
        "For `check` and `run`": list(CheckParams.model_fields),
        "For `run`": whole_run,
        **keys,
    }.items():
        lines += [f"\n## {title}\n", *table(Params, names)]
    return "\n".join([*lines, "\n## Blocks", *blocks(Params)]) + "\n"


def commands() -> Iterator[str]:
    for name, command in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        getattr(import_module(f"audit_lib.cli.{command.module}"), command.flags)(parser)
        own = [
            one
            for one in parser._actions
            if not (name in TAKE_KEYS and one.option_strings and one.dest in Params.model_fields)
        ]
        keys = " Its other flags are [params keys](parameters.md)." * (name in TAKE_KEYS)
        yield f"\n### `bias-audit {name}`\n\n{command.purpose}{keys}\n\n| Argument | Meaning |\n|---|---|"
        for one in own:
            yield f"| `{', '.join(one.option_strings) or one.dest.upper()}` | {one.help} |"


def functions() -> Iterator[str]:
    for name in audit_lib.__all__:
        thing = getattr(audit_lib, name)
        yield f"\n### `audit_lib.{name}`\n\n```text\n{inspect.getdoc(thing)}\n```"


def results() -> Iterator[str]:
    for title, (place, listed) in RESULTS.items():
        result = resolve_name(f"audit_lib.{place}")
        stored = [field.name for field in fields(result)]
        if absent := set(listed.split()) - {*stored, *dir(result)}:
            raise LookupError(f"{place} has no {sorted(absent)}.")
        names = quoted(listed.split() or stored)
        yield f"\n### {title}\n\n{inspect.getdoc(result)}\n\nIts names include {names}."


def metrics() -> Iterator[str]:
    yield "| Metric | Definition | `min_count` counts |\n|---|---|---|"
    for name, metric in METRICS.items():
        if metric.definition:
            yield f"| `{name}` | {metric.definition} | {metric.counted} |"


def tables() -> Iterator[str]:
    yield "Each is in a run's `metrics/` folder, unless it is empty.\n\n| Table | Columns |\n|---|---|"
    for name, columns in COLUMNS.items():
        shown = f"[`{name}`](#{name})" if name in COLUMN_NOTES else f"`{name}`"
        yield f"| {shown} | {', '.join(columns)} |"
    yield "\nThe notebooks also show or save these.\n\n| Table | Shows |\n|---|---|"
    for name, declared in TABLES.items():
        if declared.caption and name not in COLUMNS:
            yield f"| `{name}` | {declared.caption} |"
    for name, places in COLUMN_NOTES.items():
        yield f"\n### `{name}`"
        yield from (f"\n{inspect.getdoc(resolve_name(f'audit_lib.{place}'))}" for place in places)


def frameworks() -> Iterator[str]:
    for path in sorted(RECORDS.glob("definitions/*.yaml")):
        framework = yaml.safe_load(path.read_text(encoding="utf-8"))
        yield f"\n### `{path.stem}`\n\n{framework['citation']}. {framework.get('caution', '')}\n"
        yield "| View | Title | Note |\n|---|---|---|"
        for record in framework["records"]:
            yield f"| `{record['view']}` | {record['title']} | {record.get('note', '–')} |"
    coverage = yaml.safe_load((RECORDS / "coverage.yaml").read_text(encoding="utf-8"))
    yield f"\n### Coverage\n\n{coverage['caution']}\n"
    yield "| Kind | Words in an attribute's name | Wanted by |\n|---|---|---|"
    for name, kind in coverage["kinds"].items():
        yield f"| `{name}` | {', '.join(kind['words'])} | {', '.join(kind.get('wanted_by', ['–']))} |"


def service_keys() -> Iterator[str]:
    yield f"A request takes {quoted(request.EvaluationRequest.model_fields)}."
    yield inspect.getdoc(request.EvaluationRequest)
    yield "\nThe `--params` file takes those under their params names. It alone can set"
    yield f"{quoted(request._WORKSPACE_ONLY)}."


def reference() -> str:
    limits = (f"| {what} | {most:,} |" for what, most in SIZE_LIMITS.items())
    lines = [
        "# Commands, functions and tables\n",
        "The functions that the notebooks call have [a page of their own](notebooks.md).",
        *("\n## Commands\n", EXIT_STATUSES, *commands()),
        *("\n## Functions", *functions()),
        *("\n## Results", *results()),
        *("\n## Metrics\n", *metrics()),
        *("\n## Tables\n", *tables()),
        *("\n## Frameworks", *frameworks()),
        *("\n## The service's keys\n", *service_keys()),
        *("\n## Size limits\n\n| What | Most |\n|---|--:|", *limits),
    ]
    return "\n".join(lines) + "\n"


def workbook_function(name: str) -> str:
    """Its arguments, and its docstring as far as the list of parameters."""
    function = getattr(workbook, name)
    arguments = ", ".join(
        str(one.replace(annotation=one.empty, default=one.empty)) + "=" * (one.kind is one.KEYWORD_ONLY)
        for one in inspect.signature(function).parameters.values()
    )
    description = re.split(r"\n\n\w+\n-{3,}\n", inspect.getdoc(function))[0]
    return f"\n#### `{name}({arguments})`\n\n{description}"


def notebooks() -> str:
    """Each function is listed under the first notebook that calls it."""
    lines = [
        "# The notebooks' functions\n",
        "[Change the method](change-the-method.md) shows how to edit the notebooks.\n",
        "## `audit_lib.workbook`\n",
        "The notebooks import this as `wb`, and nothing else of ours. In a notebook, `wb.rates?` gives a",
        "function's parameters and an example.",
    ]
    left = list(workbook.__all__)
    for path in [*sorted(ROOT.glob("notebooks/0*.ipynb")), *sorted(ROOT.glob("notebooks/spans/0*.ipynb"))]:
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        if called := [name for name in dict.fromkeys(re.findall(r"\bwb\.(\w+)", code)) if name in left]:
            lines += [f"\n### In `{path.relative_to(ROOT)}`", *map(workbook_function, called)]
            left = [name for name in left if name not in called]
    return "\n".join([*lines, "\n### For your own cells", *map(workbook_function, left)]) + "\n"


PAGES = {"parameters.md": parameters, "reference.md": reference, "notebooks.md": notebooks}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (ROOT / "docs" / name).write_text(page(), encoding="utf-8")
