"""What an evaluation answers: `overall_pass` and its rows, and who may be named as harmed."""

from dataclasses import replace
from typing import Any

import pandas as pd

from audit_lib.findings.gate import attribute_parts, failing_comparisons, judge, screened
from audit_lib.findings.record import Conclusion, Finding
from audit_lib.measure.audit import Audit
from audit_lib.measure.comparisons import of_kind
from audit_lib.measure.harms import worse_first
from audit_lib.measure.verdicts import NO_GAP_FOUND
from audit_lib.measure.views import records
from audit_lib.params.decisions import CheckParams
from audit_lib.text import listed, plural, sentences

Row = dict[str, Any]
_MEASURES = {"impact": "dir", "harm": "harm_ratio", "rare": "rare_harm_ratio"}
_ASSUMED = "That is an assumption, because `adverse` was not given, so no group is named as harmed."
_STEP = (
    "Evaluate again with `adverse` set to true if a positive decision harms the person, as a fraud flag "
    "does, and to false if it benefits them."
)
# These findings are about the data, and hold whichever decision is favourable.
_UNDIRECTED = {"representation", "missingness", "left_out"}


def answer(audit: Audit, params: CheckParams) -> Row:
    """`overall_pass` with its reason, and a row for each group, intersection, attribute and breach."""
    features = {name: list(parts) for name, parts in attribute_parts(audit).items()}
    comparisons = records(worse_first(of_kind(audit.comparisons, "range")))
    singles = [name for name, parts in features.items() if len(parts) == 1]
    unevaluated = [name for name in singles if name not in screened(audit.comparisons)]
    exceeded = [_exceeded_row(row, features[row["attribute"]], params) for row in records(exceeding(audit))]
    cells = [(features[row["attribute"]], _cell(row)) for row in records(_impact(audit, params))]
    return {
        "overall_pass": judge(audit, params, "service").passed,
        "reason": _reason(exceeded, unevaluated, singles, audit.untested),
        "favourable": audit.favourable,
        "direction_stated": is_stated(params),
        "rows": audit.rows,
        "groups": [{"feature": parts[0], **cell} for parts, cell in cells if len(parts) == 1],
        "intersectional": [{"features": parts, **cell} for parts, cell in cells if len(parts) > 1],
        "features": [
            _feature(row, comparisons) for row in records(audit.parity) if row["attribute"] in singles
        ],
        "breaches": exceeded,
        "not_evaluated": unevaluated,
        "warnings": list(audit.warnings),
        "notes": list(audit.notes),
    }


def _impact(audit: Audit, params: CheckParams) -> pd.DataFrame:
    """The impact ratios, with the difference of the same two favourable rates: highest minus the group's."""
    rows, measured = of_kind(audit.comparisons, "impact"), params.measured
    behind = 0 - measured.sign * rows[["difference", "difference_low", "difference_high"]]
    ends = behind[["difference_low", "difference_high"]]
    return rows.assign(
        spd=behind["difference"],
        spd_low=ends.min(axis=1),
        spd_high=ends.max(axis=1),
        denominator=rows["group_denominator"],
        numerator=measured.favourable_rate(rows["group_numerator"], rows["group_denominator"]),
    )


def _cell(row: Row) -> Row:
    """Under `min_count` there are counts and intervals, and no point estimate."""
    if row["status"] == "insufficient":
        row = row | {"value": None, "spd": None}
    return {
        "group": row["group"],
        "reference": row["reference"],
        "count": row["denominator"],
        "favourable": row["numerator"],
        "dir": row["value"],
        "dir_low": row["low"],
        "dir_high": row["high"],
        **{key: row[key] for key in ("spd", "spd_low", "spd_high", "status", "significant")},
        "non_answer": row["unspecified"],
    }


def _feature(parity: Row, comparisons: list[Row]) -> Row:
    """An attribute's widest differences, highest minus lowest."""
    ranges = {
        row["metric"]: row
        for row in comparisons
        if row["truth"] == "label" and row["attribute"] == parity["attribute"]
    }
    feature = {"feature": parity["attribute"]}
    for short, name, metric in (
        ("spd", "statistical_parity", "selection_rate"),
        ("eod", "equalised_odds", parity["equalised_odds_metric"]),
    ):
        value = parity[f"{name}_difference"]
        ends = {} if value is None else ranges[metric]
        feature |= {short: value, f"{short}_low": ends.get("gap_low"), f"{short}_high": ends.get("gap_high")}
        feature[f"{short}_status"] = parity[f"{name}_status"]
    return feature | {"eod_metric": parity["equalised_odds_metric"]}


def exceeding(audit: Audit) -> pd.DataFrame:
    """The comparisons that fail the evaluation, once for each pair of groups and measure."""
    rows = worse_first(failing_comparisons(audit, "service"))
    rows = rows.assign(measure=[_MEASURES.get(row.kind, f"{row.metric}_gap") for row in rows.itertuples()])
    rows = rows.sort_values("p_adjusted", kind="stable")
    return rows.drop_duplicates(["attribute", "group", "reference", "measure"])


def _exceeded_row(row: Row, parts: list[str], params: CheckParams) -> Row:
    low, high = (row["low"], row["high"]) if row["kind"] in _MEASURES else (row["gap_low"], row["gap_high"])
    return {
        "features": parts,
        **{key: row[key] for key in ("group", "reference", "measure")},
        "harmed": row["group"] if is_stated(params) else None,
        "value": None if row["status"] == "insufficient" else row["value"] and abs(row["value"]),
        "low": low,
        "high": high,
        **{key: row[key] for key in ("status", "significant")},
    }


def _reason(exceeded: list[Row], unevaluated: list[str], singles: list[str], untested: str) -> str:
    why = "it takes two groups with enough records, and a favourable decision in one of them"
    if not exceeded and unevaluated == singles:
        return f"Nothing could be evaluated: {why}."
    if not exceeded and untested:
        return untested
    if exceeded:
        where = listed(dict.fromkeys("+".join(one["features"]) for one in exceeded))
        unsure = sum(not one["significant"] for one in exceeded)
        reason = f"{plural(len(exceeded), 'comparison exceeds', 'comparisons exceed')} a limit, in {where}."
        reason += f" Of those, {plural(unsure, 'is', 'are')} not statistically significant." if unsure else ""
    else:
        reason = "Among groups with enough records, no attribute exceeds a limit and no pair is critical."
    return reason + (f" Not evaluated: {listed(unevaluated)}; {why}." if unevaluated else "")


def is_stated(params: CheckParams) -> bool:
    """Whether the request or the workspace gave `adverse`."""
    return "adverse" in params.model_fields_set


def without_direction(audit: Audit, conclusion: Conclusion) -> tuple[Audit, Conclusion]:
    """The same figures, severities and verdict, in words that say only where the groups differ."""
    audit = replace(audit, favourable=sentences(audit.favourable, _ASSUMED))
    findings = [
        one if one.kind in _UNDIRECTED or _UNDIRECTED.issuperset(one.mechanisms) else _undirected(one)
        for one in conclusion.findings
    ]
    if conclusion.verdict == NO_GAP_FOUND:
        paragraphs = [*conclusion.paragraphs, f"`adverse` was not given. {_STEP}"]
    else:
        titles = sentences(*dict.fromkeys(f"{one.title}." for one in findings))
        story = audit.untested or titles or "The data neither show a gap nor rule one out."
        paragraphs = [story, sentences(audit.favourable, _STEP)]
        conclusion = replace(conclusion, affected="", reasons=dict.fromkeys(conclusion.reasons, ""))
    summary = sentences(*paragraphs, f"Verdict: {conclusion.verdict.replace('_', ' ')}.")
    return audit, replace(conclusion, findings=findings, paragraphs=paragraphs, summary=summary)


def _undirected(finding: Finding) -> Finding:
    kept = ("id", "kind", "severity", "attribute", "covers", "former_ids", "evidence", "owner", "due")
    return Finding(
        **{key: getattr(finding, key) for key in kept},
        title=f"The model’s decisions or errors differ by {finding.attribute}",
        claim="The tables give each group’s rates. Who is harmed depends on which decision is favourable.",
        action=_STEP,
    )
