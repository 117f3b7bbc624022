"""`bias-audit spans`."""

import argparse
import json
from typing import Any

import pandas as pd

from audit_lib.cli.terminal import add_flags, first_rows, given_flags
from audit_lib.errors import InputError
from audit_lib.findings.templating import fill
from audit_lib.findings.wording import (
    HIDDEN,
    INSUFFICIENT,
    STANDINGS,
    Rate,
    count_of,
    is_hidden,
    rate_interval,
)
from audit_lib.params.files import load_params
from audit_lib.params.paths import is_yaml
from audit_lib.params.schema import Params
from audit_lib.params.validation import validated
from audit_lib.progress import tell
from audit_lib.spans.api import MEASURE_KEYS, model_source, report_with
from audit_lib.spans.rates import METRICS, failures, rate_row, worst_first
from audit_lib.spans.report import FairnessReport
from audit_lib.text import listed, percent

_OWN_HELP = {
    "model": "A Hugging Face name or folder, `spacy:NAME`, `file.py:object`, or `example`.",
    "groups": "Further attributes, on the span or the document.",
    "cluster": "Fields to resample, such as `patient` or `template,text`. `text` is the identifier.",
    "data": "A table of the documents' groups, for a format that holds none.",
    "id": "Its column of document ids. Default: `id`.",
    "min_count": "Fewest documents, or different identifiers, with which a group can pass.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="GOLD", help="Gold documents, `golden`, or a params file.")
    parser.add_argument("--json", action="store_true", help="Print every table as JSON.")
    parser.add_argument(
        "--gate", action="store_true", help="Exit 1 when groups differ by over --max-disparity."
    )
    for key, purpose in _OWN_HELP.items():
        parser.add_argument(f"--{key.replace('_', '-')}", action="append", help=purpose)
    add_flags(parser, Params, [key for key in MEASURE_KEYS if key not in ("gold", *_OWN_HELP)])


def main(arguments: argparse.Namespace) -> int:
    params = _params(arguments)
    report = report_with(model_source(params), params.gold, params)
    print(json.dumps(report.to_dict(), allow_nan=False) if arguments.json else _text(report))
    for warning in report.warnings:
        named = warning == report.missing_note and report.missing_predictions
        tell(f"Warning: {warning}" + (f" They are: {listed(report.missing_predictions)}." if named else ""))
    if failed := arguments.gate and not report.passed:
        tell(f"The gate failed. {' '.join(report.gate_reasons)}")
    return int(failed)


def _params(arguments: argparse.Namespace) -> Params:
    given = given_flags(arguments, Params)
    if arguments.cluster:
        given["cluster"] = ",".join(arguments.cluster)
    if "model" in given or "predictions" in given:
        given = {"model": None, "predictions": None} | given
    elif not is_yaml(arguments.file):
        raise InputError("Say what was masked, with --predictions FILE or --model NAME.")
    if is_yaml(arguments.file):
        return load_params(arguments.file, overrides=given)
    return validated(Params, {"gold": arguments.file, **given})


def _text(report: FairnessReport) -> str:
    found = failures(report.comparisons)
    flagged = set(zip(found["first_attribute"], found["worse_group"], strict=True))
    header = [f"{report.unit}s", "leakage", "95% interval", "recall", "over-redaction", "result"]
    tables = []
    for attribute in report.verdicts:
        ranked = worst_first(report.rates, attribute).itertuples()
        rows = [_line(report.rates, row, (attribute, row.group) in flagged) for row in ranked]
        tables.append(first_rows([attribute, *header], rows, right=range(1, 6)))
    return fill("spans_terminal.txt", report=report, tables=tables, flagged=flagged).rstrip()


def _line(rates: pd.DataFrame, row: Any, flagged: bool) -> list[str]:
    result = STANDINGS["breach"][0] if flagged else INSUFFICIENT if row.insufficient else ""
    if is_hidden(row):
        return [row.group, "", HIDDEN, "", "", "", result]
    leakage, recall, other = (_figure(rate_row(rates, row.attribute, row.group, name)) for name in METRICS)
    return [row.group, f"{row.support:,.0f}", leakage, rate_interval(row), recall, other, result]


def _figure(row: Rate) -> str:
    if is_hidden(row):
        return HIDDEN
    return count_of(row.numerator, row.denominator) if row.insufficient else percent(row.value)
