"""Each framework's records, as a section of the report and as a page for publication."""

from collections import defaultdict
from typing import Any

import pandas as pd

from audit_lib.findings.record import Conclusion
from audit_lib.findings.repairs import repair_words
from audit_lib.findings.templating import paragraphs
from audit_lib.measure.sums import tuples, where_of
from audit_lib.params.schema import Params
from audit_lib.report.html import Html, page, render
from audit_lib.report.records.definition import Record, Sources, coverage_table, load_frameworks
from audit_lib.report.records.spreadsheet import WORKBOOK, code_words, in_words, write_workbook
from audit_lib.report.records.views import make_record
from audit_lib.store.folder import Run


def file_records(run: Run, sources: Sources, conclusion: Conclusion) -> Html:
    """Write each framework's tables, its page and the workbook. Returns their section of the report."""
    params = sources.params
    if not (frameworks := load_frameworks(params)):
        return Html()
    stamp = " ".join(paragraphs("records", "_stamp", known=sources.provenance))
    kept = [(one, [make_record(request, one, sources) for request in one.records]) for one in frameworks]
    facts = {"params": params, "stamp": stamp, "tables": lambda record, whole: _tables(record, params, whole)}
    for framework, records in kept:
        run.write(**{record.name: record.table for record in records})
        if framework.publish:
            title = f"Summary of bias audit results: {params.publication.tool or params.title or params.name}"
            body = render("records_summary", framework=framework, records=records, title=title, **facts)
            (run.folder / f"{framework.name}_summary.html").write_text(page(title, body), encoding="utf-8")
    coverage = coverage_table(sources.audit, params, frameworks)
    write_workbook(run.folder / WORKBOOK, kept, sources, conclusion, coverage, stamp=stamp)
    return render("records_section", frameworks=kept, workbook=WORKBOOK, **facts)


def _tables(record: Record, params: Params, whole: bool) -> Html:
    """A record as a reader sees it. Unless `whole`, a long one is cut short and links to its file."""
    if record.table.empty:
        return Html()
    return render(
        "records_tables",
        record=record,
        params=params,
        whole=whole,
        rows=_ARRANGED.get(record.view, _in_words)(record.table, params),
        code_words=code_words,
        repair_words=repair_words,
    )


def _in_words(table: pd.DataFrame, params: Params) -> pd.DataFrame:
    """A threshold's `rule` gives its value already."""
    return in_words(table.drop(columns="value") if "rule" in table else table, params)


def _by_segment(table: pd.DataFrame, params: Params) -> list[list[list[Any]]]:
    """Everyone's tables and then each segment's, as lists of rows. A table is of one level and attribute."""
    segments: dict[tuple, dict[tuple, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in tuples(table):
        segment, level = where_of(row)
        segments[segment, segment and row.segment_of][level, row.attribute].append(row)
    return [list(tables.values()) for tables in segments.values()]


def _failures_first(table: pd.DataFrame, params: Params) -> list[Any]:
    return sorted(
        tuples(table[table["selected"]].assign(insufficient=table["flagged"])),
        key=lambda row: (row.result != "fail", not row.significant, bool(where_of(row)[0]), not row.flagged),
    )


def _by_group(table: pd.DataFrame, params: Params) -> list[tuple[Any, int]]:
    """Of each group's data gaps, the judged one that takes most records to close, and how many others."""
    groups = defaultdict(list)
    for row in tuples(table):
        who = (row.attribute, str(row.group), where_of(row), isinstance(row.metric, str))
        groups[who, getattr(row, "close_first", False), row.owner, row.due].append(row)
    leading = []
    for gaps in groups.values():
        judged = [
            gap for gap in gaps if gap.metric in params.metrics and getattr(gap, "against", "") != "outcome"
        ]
        hardest = max(judged or gaps, key=lambda gap: gap.records_needed if gap.records_needed > 0 else 0)
        leading.append((hardest, len(gaps) - 1))
    return leading


def _main_effects(table: pd.DataFrame, params: Params) -> list[Any]:
    """Every measure of the repairs that were picked, and the leading gap of the rest."""
    leading = ("selection_gap",) if params.measured.binary else ("mean_gap", "exposure_gap")
    return tuples(table[table["pick"].notna() | table["measure"].isin(leading)] if "pick" in table else table)


_ARRANGED = {
    "selection_rates": _by_segment,
    "scoring_rates": _by_segment,
    "results": _failures_first,
    "intersections": _failures_first,
    "data_gaps": _by_group,
    "mitigations": _main_effects,
}
