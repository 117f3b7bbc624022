"""Findings about the data: missing values, undisclosed groups, and groups too small to audit."""

import math
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.context import GAPS_NOTEBOOK, MECHANISMS_NOTEBOOK, Context
from audit_lib.findings.figures import Affected, Contrast, Figure
from audit_lib.findings.gaps import compared_row, gap_facts
from audit_lib.findings.record import Finding, evidence
from audit_lib.findings.wording import METRIC_NAMES, WITHHELD
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.intervals import wilson
from audit_lib.measure.scope import undisclosed_gaps
from audit_lib.text import listed


@dataclass(frozen=True, kw_only=True)
class MissingFacts:
    feature: str
    is_input: bool
    rates: Contrast
    gap: Figure
    people: Affected


@dataclass(frozen=True, kw_only=True)
class SmallGroupFacts:
    """`needed` more records of the first group would give each of its `metrics` enough.

    `behind` are the small groups that fail the audit, and `suspected` says that one stops a pass.
    """

    groups: Figure
    metrics: str
    needed: Figure
    behind: str
    suspected: bool
    people: Affected


def missingness_findings(context: Context) -> list[Finding]:
    found = (
        rows_of(context.diagnosis.missingness, attribute=attribute, found=True)
        for attribute in context.params.groups
    )
    return [_missingness(context, rows) for rows in found if rows]


def _missingness(context: Context, rows: list[Any]) -> Finding:
    row, words = rows[0], context.words
    name = words.column(row.feature)
    facts = MissingFacts(
        feature=name,
        is_input=bool(row.is_input),
        rates=context.contrast(row, f"share with no {name} on record", row.share, row.reference_share),
        gap=Figure("gap in missing values", row.gap, "points", row.low, row.high),
        people=context.affected_in(row),
    )
    return context.finding(
        row,
        facts,
        kind="missingness",
        severity="medium",
        mechanisms=["missingness"],
        features=list(dict.fromkeys(one.feature for one in rows)),
        evidence=evidence(MECHANISMS_NOTEBOOK, "missingness", "missingness"),
        row=[row.attribute, row.group, row.reference, row.feature],
        echoes=[
            "The value of {} is missing more often for {} than for {}.".format(
                words.column(one.feature), *words.pair(one)
            )
            for one in rows[1:]
        ],
    )


def undisclosed_findings(context: Context) -> list[Finding]:
    rows = undisclosed_gaps(context.gaps)
    rows = rows.assign(ratio=rows["kind"] != "gap").sort_values(["ratio", "p_value"], kind="stable")
    return [
        context.finding(
            row,
            replace(gap_facts(context, [row]), scope="worse" if row.worse else "better"),
            kind="non_answer",
            severity="medium",
            metric=row.metric,
            truth=row.truth,
            evidence=evidence(GAPS_NOTEBOOK, "impact" if row.kind in RATIOS else "gaps", "comparisons"),
            row=compared_row(context, row),
        )
        for row in rows.drop_duplicates("attribute").itertuples()
    ]


def small_groups(context: Context) -> pd.DataFrame:
    """One row a group with too little data: single attributes first, then the largest.

    `fewest` is the smallest denominator among its judged rates.
    """
    gaps = context.audit.data_gaps
    if gaps.empty:
        return gaps
    cells = gaps.groupby(["attribute", "group"], sort=False).agg(
        metrics=("metric", lambda metrics: listed(METRIC_NAMES[metric] for metric in dict.fromkeys(metrics))),
        fewest=("denominator", lambda counts: counts.min(skipna=False)),
        records_needed=("records_needed", lambda needed: needed.max(skipna=False)),
    )
    cells = cells.reset_index().merge(
        context.audit.confusion[["attribute", "group", "people"]].drop_duplicates(["attribute", "group"])
    )
    cells["pair"] = ~cells["attribute"].isin(context.params.groups)
    return cells.sort_values(["pair", "people"], ascending=[True, False], kind="stable", ignore_index=True)


def representation_findings(context: Context) -> list[Finding]:
    cells = small_groups(context)
    if cells.empty:
        return []
    lead, *rest = cells.itertuples()
    # Groups of different attributes overlap, so count the people of one attribute only.
    people = cells.loc[cells["attribute"] == lead.attribute, "people"].sum(skipna=False)
    share = people / context.audit.rows
    ends = wilson(people, context.audit.rows) if context.params.annual_volume else (share, share)
    small = set(zip(cells["attribute"], cells["group"], strict=True))
    behind = [
        context.words.pair(row)[0]
        for row in rows_of(context.failures)
        if row.role == "pooled" or (row.attribute, row.group) in small
    ]
    facts = SmallGroupFacts(
        groups=Figure("groups with too few records", len(cells), "count"),
        metrics=lead.metrics,
        needed=Figure(
            "more records needed", math.nan if pd.isna(lead.records_needed) else lead.records_needed, "count"
        ),
        behind=listed(list(dict.fromkeys(behind))[:2]),
        suspected=(context.audit.comparisons["standing"] == "small_group").any(),
        people=context.affected(1, (share, *map(float, ends))),
    )
    finding = context.finding(
        lead,
        facts,
        id="representation",
        kind="representation",
        severity="medium",
        mechanisms=["representation"],
        evidence=evidence(GAPS_NOTEBOOK, "data-gaps", "data_gaps"),
        echoes=[
            f"There are too few records to judge the {cell.metrics} for "
            f"{context.words.who(cell.attribute, cell.group)}."
            for cell in rest
        ],
    )
    return [replace(finding, magnitude=finding.magnitude or WITHHELD)]
