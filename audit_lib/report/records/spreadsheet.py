"""Records in words, and all of them in one Excel workbook in which no text is a formula."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter

from audit_lib.findings.names import Names, Words
from audit_lib.findings.record import Conclusion
from audit_lib.findings.repairs import repair_words
from audit_lib.findings.templating import paragraphs
from audit_lib.findings.wording import HIDDEN, METRIC_NAMES
from audit_lib.measure.audit import Audit
from audit_lib.params.schema import Params
from audit_lib.privacy.marks import marks_of
from audit_lib.report.records.definition import Framework, Record, Sources, default_coverage

_HEADINGS = {
    **{"tp": "true positives", "fp": "false positives", "fn": "false negatives", "tn": "true negatives"},
    **{
        "low": "95% interval from",
        "high": "95% interval to",
        "bound": "worst case",
        "level": "tier or class",
    },
    **{"disparity_low": "disparity from", "disparity_high": "disparity to", "significant": "significant"},
    **{"after_low": "after, from", "after_high": "after, to", "id": "id for waivers"},
    **{"p_value": "p-value", "p_adjusted": "corrected p-value", "exact_p": "exact p-value"},
    **{"segment_of": "divided by", "standardised": "gap in standard deviations", "held_by": "held back by"},
}
_CODES = METRIC_NAMES | {
    "selection_gap": "gap in favourable decisions",
    "label_gap": "gap among the deserving, by the label",
    "outcome_gap": "gap among the deserving, by the outcome",
    "group_favourable": "the group’s favourable decisions",
    "reference_favourable": "the reference’s favourable decisions",
    "gain": "share who gain the favourable decision",
    "loss": "share who lose the favourable decision",
    "adjusted_gap": "gap at equal controls",
    "error": "root mean squared error",
    "group_errors": "the group’s errors",
    "reference_errors": "the reference’s errors",
    **{f"{name}_gap": f"gap in {title}" for name, title in METRIC_NAMES.items()},
    "impact_warning": "impact ratio",
    "impact_critical": "critical impact ratio",
    "proxy_clean": "features that do not reveal an attribute",
    "proxy_present": "features that reveal an attribute",
    "proxy_drives": "effect of a proxy",
    "pattern": "smallest pattern that is named",
    "small_group": "a small group that is behind",
    "recent": "too few recent records",
    "too_few": "too few records",
    "open": "an interval that crosses a limit",
    "doubts": "doubts about the data",
    "one_decision": "one decision for everyone",
    "insufficient": "too few records",
}
# The endings of the columns that hold our codes, and no user's text.
_CODED = ("metric", "measure", "status", "verdict", "verdict_after", "held_by", "reading", "result", "pick")


def code_words(code: object) -> object:
    return _CODES.get(code, code.replace("_", " ")) if isinstance(code, str) else code


def _named(table: pd.DataFrame, params: Params) -> pd.DataFrame:
    """The record of subgroups keeps their values, since it says how they are coded."""
    names, named = Names(params), {}
    for column in table.columns[table.columns.str.fullmatch("group|reference|category|.*_(highest|lowest)")]:
        if "subgroups" not in table:
            named[column] = [
                names.label(attribute, group) if isinstance(group, str) else group
                for attribute, group in zip(table["attribute"], table[column], strict=True)
            ]
    return table.assign(**named, attribute=table["attribute"].map(names.attribute, na_action="ignore"))


def in_words(table: pd.DataFrame, params: Params) -> pd.DataFrame:
    """Columns and groups keep the user's own spelling, unless `names` gives words."""
    hidden, figures = marks_of(table), table.select_dtypes("number").columns
    if params.names and "attribute" in table:
        table = _named(table, params)
    if "repair" in table:
        table = table.assign(repair=[repair_words(one, Words(params)) for one in table["repair"]])
    idle = [
        "hidden",
        "scale",
        *(name for name in ("segment", "level") if name in table and table[name].isna().all()),
    ]
    if "against" in table and table["against"].nunique() < 2:
        idle.append("against")
    table = table.drop(columns=idle, errors="ignore").astype(object)
    for name in table:
        if name.endswith(_CODED):
            table[name] = table[name].map(code_words)
        elif name in figures:
            table[name] = table[name].mask(table[name].isna() & hidden, HIDDEN)
        else:
            table[name] = table[name].map(
                lambda one: ("yes" if one else "no") if isinstance(one, bool) else one
            )
    titles = (_HEADINGS.get(name, name.replace("_", " ")) for name in table)
    return table.set_axis([title[:1].upper() + title[1:] for title in titles], axis="columns")


WORKBOOK = "records.xlsx"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MOST_ROWS = 1_000_000
_WIDEST = 60
_BOLD, _WRAPPED = Font(bold=True), Alignment(wrap_text=True, vertical="top")
_FINDING = ["id", "severity", "title", "attribute", "group", "claim", "magnitude", "action", "owner", "due"]


def write_workbook(
    path: Path,
    kept: Sequence[tuple[Framework, list[Record]]],
    sources: Sources,
    conclusion: Conclusion,
    coverage: pd.DataFrame,
    *,
    stamp: str,
) -> None:
    """A contents sheet, then a sheet a record, each headed by `stamp`."""
    audit, params = sources.audit, sources.params
    sheets = [
        (f"{one.title}: {one.citation}, as of {one.as_of}", record) for one, own in kept for record in own
    ]
    sheets += [("This audit", record) for record in _own_records(audit, conclusion, coverage)]
    names = [_sheet_name(number, record.title) for number, (_, record) in enumerate(sheets, 1)]
    contents = pd.DataFrame(
        {"sheet": name, "record": record.title, "kept for": source, "entries missing": record.missing}
        for name, (source, record) in zip(names, sheets, strict=True)
    )
    cautions = [f"{one.title}: {one.cautions(params)}" for one, _ in kept if one.cautions(params)]
    book = Workbook(write_only=True)
    verdict = f"Verdict: {conclusion.headline.lower()}."
    _write(
        book,
        "Contents",
        ["Records of a bias audit", stamp, verdict, *cautions, *audit.notes],
        in_words(contents, params),
    )
    for name, (_, record) in zip(names, sheets, strict=True):
        overflow = (
            [f"Excel holds only the first {_MOST_ROWS:,} rows."] if len(record.table) > _MOST_ROWS else []
        )
        _write(
            book,
            name,
            [record.title, stamp, *record.notes, *overflow],
            in_words(record.table.head(_MOST_ROWS), params),
        )
    book.save(path)


def _own_records(audit: Audit, conclusion: Conclusion, coverage: pd.DataFrame) -> list[Record]:
    findings = pd.DataFrame(map(vars, conclusion.findings), columns=_FINDING)
    coverage_note, screened = default_coverage().caution, not audit.impact.empty

    def sheet(title: str, table: pd.DataFrame, wanted: object) -> list[Record]:
        return [Record(title, table, paragraphs("records", "_own_sheet", title=title))] if wanted else []

    return [
        Record("Findings", findings, [conclusion.summary]),
        *sheet("Impact ratios", _screened(audit), screened),
        *sheet("Parity", audit.parity.rename(columns={"verdict": "gaps_only_verdict"}), screened),
        Record("Coverage", coverage, [coverage_note]),
        *sheet("Within strata", audit.stratified, audit.strata),
        *sheet("Changes", audit.changes, len(audit.changes)),
        *sheet("Matched pairs", audit.twins, len(audit.twins)),
    ]


def _screened(audit: Audit) -> pd.DataFrame:
    """Those whose group is not disclosed neither pass nor fail, and a small group has no estimate."""
    rates, impact = audit.all_rates, audit.impact
    undisclosed = pd.MultiIndex.from_frame(rates.loc[rates["unspecified"], ["attribute", "group"]])
    rows = pd.MultiIndex.from_frame(impact[["attribute", "group"]]).isin(undisclosed)
    ratio = impact["ratio"].mask(impact["status"] == "insufficient")
    return impact.assign(ratio=ratio, status=impact["status"].mask(rows, "not judged: not disclosed"))


def _sheet_name(number: int, title: str) -> str:
    words = re.sub(r"[\[\]:*?/\\'\s]+", " ", _NOT_IN_XML.sub("", title))
    return f"{number} {words}"[:31].strip()


def _write(book: Workbook, name: str, head: list[str], table: pd.DataFrame) -> None:
    sheet = book.create_sheet(name)
    for number, (column, values) in enumerate(table.items(), 1):
        longest = max((len(value) for value in values.head(200) if isinstance(value, str)), default=8)
        width = max(longest, len(str(column))) + 4
        sheet.column_dimensions[get_column_letter(number)].width = min(width, _WIDEST)
    if not table.empty:
        sheet.freeze_panes = f"A{len(head) + 3}"
        last = f"{get_column_letter(table.shape[1])}{len(head) + 2 + len(table)}"
        sheet.auto_filter.ref = f"A{len(head) + 2}:{last}"
    for number, line in enumerate(head):
        sheet.append([_cell(sheet, line, bold=number == 0, wrap=False)])
    sheet.append([])
    sheet.append([_cell(sheet, column, bold=True) for column in table])
    for row in table.astype(object).itertuples(index=False, name=None):
        sheet.append([_cell(sheet, value) for value in row])


def _cell(sheet: Any, value: Any, *, bold: bool = False, wrap: bool = True) -> Any:
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, float) and not value.is_integer() and abs(value) >= 0.001:
        figure = WriteOnlyCell(sheet, value)
        figure.number_format = "0.000"
        return figure
    if not isinstance(value, str):
        return value
    text = WriteOnlyCell(sheet, _NOT_IN_XML.sub("?", value))
    text.data_type = "s"
    if value[:1] in tuple("=+-@"):
        text.quotePrefix = True
    if bold:
        text.font = _BOLD
    if wrap and len(value) > _WIDEST:
        text.alignment = _WRAPPED
    return text
