"""`bias-audit init`: a params file that lists a table's columns beside the keys, and notebooks to edit."""

import argparse
import os
import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals as nw
import yaml

from audit_lib.data.engine import collect, random_rows
from audit_lib.data.labels import NO_ANSWER
from audit_lib.data.layout import NoHeaderError, is_number
from audit_lib.data.open import open_table
from audit_lib.data.sample import with_row_numbers
from audit_lib.data.table import Table
from audit_lib.errors import InputError, quoted
from audit_lib.params.decisions import SYNTHETIC, CheckParams
from audit_lib.store.locate import INITIAL_PARAMS, packaged_notebooks
from audit_lib.text import as_text, fold, words_in

_SYNTHETIC = """\
# An audit of made-up loan applicants, with biases planted in them.
# For your own data, run `bias-audit init FILE`.
data: synthetic
synthetic:
  rows: 5000
  label_bias: 0.55  # Log-odds added to one group's past approvals. 0 removes the bias.
  proxy_shift: 1.1  # How far the postcode band gives the group away. 0 removes the proxy.
"""
# The keys that a user is likely to want: the form of each one's value, and its meaning.
_KEYS = {
    "columns": ("", "The file has no header. Rename these here and below."),
    "groups": ("[COLUMN, COLUMN]", "The protected attributes."),
    "bands": ("{COLUMN: [25, 45, 65]}", "For a numeric attribute. Each edge opens a band."),
    "decision": ("COLUMN", "What was decided."),
    "decision_positive": ("[VALUE]", "Its positive values, unless they are 1, true or yes."),
    "stages": ("[COLUMN, COLUMN]", "In place of a decision: the steps of a funnel, in order."),
    "score": ("COLUMN", "The model's score. With no decision, give `threshold` too."),
    "threshold": ("0.5", "The decision is positive at or above this score."),
    "amount": ("COLUMN", "In place of a decision: a number, such as pay or a price."),
    "adverse": ("true", "Whether a positive decision or a higher amount harms the person."),
    "label": ("COLUMN", "What the model is judged against. Without it, only selection rates are."),
    "label_positive": ("[VALUE]", "Its values for which a positive decision is the right one."),
    "count": ("COLUMN", "How many people a row stands for, in a table that is counted already."),
    "selected": ("COLUMN", "With one row a group: how many of `count` had the positive decision."),
    "weight": ("COLUMN", "A sampling weight."),
    "cluster": ("COLUMN", "The person's column, where people repeat."),
    "controls": ("[COLUMN, COLUMN]", "Legitimate factors to adjust a gap for."),
    "by": ("[COLUMN]", "Audit each job, site or product alone, as well as together."),
    "time": ("COLUMN", "A date, to see whether a gap has moved."),
    "features": ("[COLUMN, COLUMN]", "What the model sees. Finding causes needs them."),
    "model": ("model.skops", "Or module:function, or an HTTP address."),
}
# Only columns with exactly these names are filled in, because a wrong guess is worse than none.
_ATTRIBUTES = {"sex", "gender", "race", "ethnicity", "age_band", "age_group", "religion", "disability"}
_FAVOURABLE = {"hired", "approved", "accepted", "admitted", "shortlisted", "granted", "promoted"}
# Beside a column with one of these words, `hired` may be the label, or a row may not be one person.
_OTHER_ROLES = {"decision", "prediction", "pred", "n", "count", "freq", "frequency", "people", "weight"}
_MOST_ROWS, _MOST_CELLS = 20_000, 1_000_000
_FEW_VALUES = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", help="The data to look at. With none, the synthetic example.")


def main(arguments: argparse.Namespace) -> int:
    return init(arguments.file, Path.cwd())


def init(file: str | None, folder: Path) -> int:
    """Write the params file and the notebooks into `folder`, and print the params file's path."""
    stem = re.sub(r"[^\w-]+", "_", Path(file or SYNTHETIC).name.partition(".")[0]).strip("_-")
    path = folder / f"{stem or 'audit'}.yaml"
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Edit it, or move it away to start again.")
    content, next_step = _params_for(file, folder) if file else (_SYNTHETIC, "Run:")
    try:
        _copy_notebooks(folder / "notebooks")
        with path.open("x", encoding="utf-8") as stream:
            stream.write(f"{content}\nnotebooks: notebooks  # Your edits to these reach the next report.\n")
        (folder / "notebooks" / INITIAL_PARAMS).write_text(f"../{path.name}\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}. Use another folder.") from None
    print(f"Wrote {path.name} and notebooks/. {next_step}", file=sys.stderr)
    print(f"  bias-audit run {shlex.quote(path.name)}", file=sys.stderr)
    print(f"The notebooks now open on {path.name}, unless one names a params_file.", file=sys.stderr)
    print(path)
    return 0


def _params_for(file: str, folder: Path) -> tuple[str, str]:
    """The text of the params file, and a sentence on what the user has to do next."""
    source = data = file
    if "://" not in file:
        path = folder / Path(file).expanduser()
        source, data = str(path), str(path.relative_to(folder) if path.is_relative_to(folder) else path)
    keys: dict[str, Any] = {}
    try:
        table = open_table(source, CheckParams.model_validate(keys))
    except NoHeaderError as error:
        keys["columns"] = [f"column_{at}" for at in range(1, error.width + 1)]
        table = open_table(source, CheckParams.model_validate(keys))
    values = _sampled_values(table)
    keys |= _plain_keys(values)
    lines = [
        "# Paths are relative to this file.",
        f"data: {_inline(f'./{data}' if data == SYNTHETIC else data)}",
        "\n# Its columns:",
        *(f"#   {_inline(name)}: {_described(table.schema[name], held)}" for name, held in values.items()),
        "\n# Filled in from the columns' names. Check each line.",
        *(f"{key}: {_inline(value)}  # {_KEYS[key][1]}" for key, value in keys.items()),
        "\n# Remove the # from any of these that you need, and put in your own values.",
        *(
            f"# {key}: {form}  # {meaning}"
            for key, (form, meaning) in _KEYS.items()
            if form and key not in keys
        ),
    ]
    needed = {"groups": "`groups`", "decision": "`decision` (or `score` or `amount`)"}
    absent = " and ".join(words for key, words in needed.items() if key not in keys)
    return "\n".join(lines) + "\n", f"Fill in {absent}, then run:" if absent else "Check it, then run:"


def _sampled_values(table: Table) -> dict[str, list[str]]:
    """Each column's different values in some random rows, as trimmed text."""
    size = min(_MOST_ROWS, _MOST_CELLS // len(table.schema))
    texts = table.frame.select(nw.all().cast(nw.String))
    rows = collect(random_rows(with_row_numbers(replace(table, frame=texts)).frame, size, seed=1), table)
    if not len(rows):
        raise InputError(f"{table.name} has a header but no rows. Export it again.")
    columns = zip(table.schema, rows.columns, strict=False)
    return {name: sorted({as_text(one).strip() for one in cells.to_pylist()}) for name, cells in columns}


def _described(dtype: Any, values: list[str]) -> str:
    """A column's type, and its values if they are few."""
    if not (values := list(filter(None, values))):
        return "empty"
    is_numeric = {is_number(one) for one in values if fold(one) not in NO_ANSWER} == {True}
    kind = "number" if is_numeric else "date" if dtype.is_temporal() else "text"
    return f"{kind}: {quoted(values)}" if len(values) <= _FEW_VALUES else kind


def _plain_keys(values: dict[str, list[str]]) -> dict[str, Any]:
    """`groups` and `decision`, where the columns' names leave no doubt."""
    groups = [name for name in values if fold(name) in _ATTRIBUTES]
    decisions = [name for name in values if fold(name) in _FAVOURABLE]
    keys: dict[str, Any] = {"groups": groups} if groups else {}
    # One with missing values may be the last stage of a funnel.
    is_plain = len(decisions) == 1 and all(values[decisions[0]])
    if is_plain and all(_OTHER_ROLES.isdisjoint(words_in(name)) for name in values):
        keys["decision"] = decisions[0]
    return keys


def _inline(value: Any) -> str:
    """A value as YAML on one line, quoted wherever a name or label needs it."""
    text = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10**9, sort_keys=False)
    return text.strip()[1:-1]


def _copy_notebooks(target: Path) -> None:
    """Copy the notebooks that are not there yet."""
    source = packaged_notebooks()
    for notebook in sorted(source.rglob("*.ipynb")):
        copy = target / notebook.relative_to(source)
        if ".ipynb_checkpoints" not in notebook.parts and not os.path.lexists(copy):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(notebook, copy)
