"""The records of what the audit measured, and of what the data lacks."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.keys import setting_for
from audit_lib.findings.templating import paragraphs
from audit_lib.findings.wording import HIDDEN
from audit_lib.measure.audit import Audit
from audit_lib.measure.rates import find_data_gaps
from audit_lib.measure.sums import WHERE, filled, tuples, undivided, where_of
from audit_lib.metrics import METRICS
from audit_lib.params.sections import Remedy
from audit_lib.privacy.marks import marks_of
from audit_lib.report.records.definition import (
    MISSING,
    Facts,
    Framework,
    Sources,
    coverage_table,
    known_kinds,
    load_frameworks,
)
from audit_lib.text import fold

_KEYS = ["attribute", "group", "metric"]
_RATE = [*_KEYS, "numerator", "denominator", "value", "low", "high", "insufficient"]
_GAP = {
    "difference": "disparity",
    "low": "disparity_low",
    "high": "disparity_high",
    "limit": "target",
    "status": "status",
    "significant": "significant",
}
_BOXES = {
    "people": ("selection_rate", "denominator"),
    **{box: (f"{box}r", "numerator") for box in ("tp", "fp", "fn", "tn")},
}


def confusion(sources: Sources, framework: Framework) -> Facts:
    """Each group's confusion matrix, against each truth."""
    rates = sources.audit.all_rates
    if "tpr" not in set(rates["metric"]):
        return {"table": pd.DataFrame(), "selects": "selection_rate" in set(rates["metric"])}
    keys = ["truth", "attribute", "group", *filled(rates, *WHERE)]
    rates = rates.assign(hidden=marks_of(rates))
    table = rates.loc[rates["metric"] == "tpr", [*keys, "hidden"]]
    for box, (metric, figure) in _BOXES.items():
        counts = rates.loc[rates["metric"] == metric, keys].assign(**{box: rates[figure].round()})
        table = table.merge(counts, on=keys, how="left")
    table = table[["attribute", "group", *_BOXES, "truth", "hidden", *keys[3:]]]
    return {"table": table.rename(columns={"truth": "against"})}


def results(sources: Sources, framework: Framework) -> Facts:
    table = _results(sources)
    return {"table": table[table["attribute"].isin(sources.params.groups)]}


def intersections(sources: Sources, framework: Framework) -> Facts:
    table = _results(sources)
    pairs = table[~table["attribute"].isin(sources.params.groups)]
    return {"table": pairs if len(pairs) else pd.DataFrame()}


def measured_rates(audit: Audit) -> pd.DataFrame:
    """Every rate once. Those that need no truth are the same against the outcome as against the label."""
    rates = audit.all_rates
    rates = rates[(rates["truth"] == "label") | (rates["metric"] != "selection_rate")]
    return rates.assign(hidden=marks_of(rates)).reset_index(drop=True)


def _results(sources: Sources) -> pd.DataFrame:
    """Each rate beside its gap. `result` is `pass`, `fail` or missing, and `remark` says why."""
    audit, rates = sources.audit, measured_rates(sources.audit)
    where = filled(rates, *WHERE)
    family = ["truth", "attribute", "metric", *where]
    texts = dict.fromkeys([*family, "group"], object)
    gaps = pd.concat([audit.gaps.assign(truth="label"), audit.outcome_gaps.assign(truth="outcome")])
    means = ["standardised", "ratio"] if (rates["scale"] != "share").any() else []
    gaps = gaps.reindex(columns=[*texts, "reference", *_GAP, *means]).rename(columns=_GAP).astype(texts)
    table = rates[[*_RATE, "truth", "hidden", *where, *(["scale"] if means else [])]].astype(texts)
    table = table.merge(gaps.drop_duplicates(family)[[*family, "reference"]], on=family, how="left")
    table = table.merge(gaps.drop(columns="reference"), on=list(texts), how="left")
    table = table.rename(columns={"insufficient": "flagged", "truth": "against"})
    undisclosed = rates["unspecified"].to_numpy(dtype=bool)
    judged = table["status"].isin(["pass", "fail"]) & ~undisclosed
    reasons = {
        "flagged: insufficient data": table["flagged"],
        "not a selected metric": ~table["metric"].isin(sources.params.metrics),
        "the reference": table["group"] == table["reference"],
        "the reference is flagged": table["status"] == "insufficient",
        "not disclosed, so not a group": undisclosed,
        "not compared": ~judged,
        HIDDEN: table["hidden"],
    }
    estimates = {
        name: table[name].mask(table["flagged"] | (table["status"] == "insufficient"))
        for name in ("disparity", *means)
    }
    return table.assign(
        value=table["value"].mask(table["flagged"]),
        **estimates,
        selected=table["metric"].isin(sources.params.metrics),
        result=table["status"].where(judged),
        significant=table["significant"].eq(True) & judged,
        remark=np.select(list(reasons.values()), list(reasons), ""),
    ).drop(columns="status")


def mitigations(sources: Sources, framework: Framework) -> Facts:
    """Each repair's effects, beside its verdict."""
    table, verdicts = sources.repairs, sources.repair_verdicts
    if len(table) and len(verdicts):
        judged = ["verdict", "result", "treats_cause", "performance_change", "selection_change", "pick"]
        verdicts = verdicts.filter(["repair", *judged]).rename(columns={"verdict": "verdict_after"})
        table = table.merge(verdicts, on="repair", how="left")
    return {"table": table}


_FIRST = ["attribute", "group", "metric", "denominator", "records_needed"]
_ABSENT = "not in the data"


def data_gaps(sources: Sources, framework: Framework) -> Facts:
    """Each attribute and group that the data lacks, and each rate that the results flag."""
    rows = sorted([*_lacking(sources, framework), *_flagged(sources)], key=lambda row: not row["close_first"])
    if not rows:
        return {"table": pd.DataFrame()}
    table = pd.DataFrame(rows)
    where = [*filled(table, "against", *WHERE), *(["close_first"] if table["close_first"].any() else [])]
    table = table.reindex(columns=[*_FIRST, *where, "gap", "action", "owner", "due", "hidden"])
    return {"table": table.assign(hidden=table["hidden"].eq(True))}


def _entry(sources: Sources, kind: str, names: list[Any], *, urgent: bool = False, **facts: Any) -> Facts:
    """A `kind` of data gap in words, with the user's remedy under the first of its `names`, or else ours."""
    params = sources.params
    gap, action = paragraphs("records", kind, least=params.min_count, **facts)
    stated = (setting_for(name, params.justifications.data_gaps) for name in names if isinstance(name, str))
    remedy = next(filter(None, stated), Remedy())
    days = params.deadlines.high if urgent else params.deadlines.medium
    return {
        "gap": gap,
        "action": remedy.action or action,
        "owner": remedy.owner or params.owners.data,
        "due": str(remedy.due or sources.day + timedelta(days)),
        "close_first": urgent,
    }


def _lacking(sources: Sources, framework: Framework) -> Iterator[Facts]:
    params, frameworks = sources.params, load_frameworks(sources.params)
    keys = {kind.title: name for name, kind in known_kinds(params, frameworks).items()}
    for row in tuples(coverage_table(sources.audit, params, frameworks).query("status == 'data_gap'")):
        entry = _entry(sources, "_lacking_attribute", [row.attribute, keys.get(row.kind, "")], row=row)
        yield entry | {"attribute": row.attribute or row.kind}
    for row in tuples(representativeness(sources, framework)["table"].query("remark == @_ABSENT")):
        yield _entry(sources, "_absent_group", [row.attribute]) | {
            "attribute": row.attribute,
            "group": row.group,
        }


def _flagged(sources: Sources) -> Iterator[Facts]:
    rates = measured_rates(sources.audit).astype({"insufficient": bool})
    behind, two_truths = _behind(sources.audit.comparisons), rates["truth"].nunique() > 1
    gaps = find_data_gaps(rates, sources.params.min_count)
    for rate, gap in zip(tuples(rates[rates["insufficient"]]), tuples(gaps), strict=True):
        cell = (rate.truth, rate.attribute, where_of(rate), rate.metric)
        urgent = bool({(*cell, rate.group), (*cell, None)} & behind)
        names = [rate.attribute, rate.first_attribute, rate.second_attribute]
        yield {
            **{name: getattr(gap, name) for name in _FIRST},
            **{name: getattr(rate, name) for name in (*WHERE, "hidden")},
            "against": rate.truth if two_truths else None,
            **_entry(sources, "_flagged_rate", names, urgent=urgent, rate=rate, needed=gap.records_needed),
        }


def _behind(comparisons: pd.DataFrame) -> set[tuple]:
    """The small groups whose gaps exceed a limit. A pool has None for its group."""
    rows = comparisons[(comparisons["standing"] == "breach") & (comparisons["status"] == "insufficient")]
    return {
        (row.truth, row.attribute, where_of(row), row.metric, group)
        for row in tuples(rows)
        for group in [None if row.role == "pooled" else row.group if row.worse else row.reference]
    }


def representativeness(sources: Sources, framework: Framework) -> Facts:
    """Each named group's share of the audited people, unweighted, beside its share of the population."""
    params, rates = sources.params, undivided(measured_rates(sources.audit))
    cells = rates[[METRICS[name].basic for name in rates["metric"]]].drop_duplicates(["attribute", "group"])
    rows, with_unknown = [], []
    for attribute in params.groups:
        own = cells[(cells["attribute"] == attribute) & ~cells["unspecified"]]
        unknown = cells["people"][(cells["attribute"] == attribute) & cells["unspecified"]]
        stated = setting_for(attribute, params.justifications.population_shares) or {}
        shares = {fold(group): share for group, share in stated.items()}
        people = dict(zip(own["group"], own["people"], strict=True))
        people |= {name: 0 for name in stated if stated[name] and fold(name) not in map(fold, people)}
        total = own["people"].sum(skipna=False)
        if np.isnan(total):
            # The named groups' total would reveal a hidden count, so only what is shown is taken off.
            total = sources.audit.rows - unknown.sum()
            with_unknown += [attribute] if unknown.isna().any() else []
        # Fractions that leave part of the population out stay as they were stated.
        whole = max(sum(shares.values()), 1)
        for group, count in people.items():
            share = shares.get(fold(group), np.nan) / whole
            remarks = {MISSING: np.isnan(share), _ABSENT: count == 0, HIDDEN: np.isnan(count)}
            rows.append(
                {
                    "attribute": attribute,
                    "group": group,
                    "people": count,
                    "share_of_data": count / total if total else np.nan,
                    "share_of_population": share,
                    "ratio": count / total / share if total and share else np.nan,
                    "remark": next(filter(remarks.get, remarks), ""),
                }
            )
    columns = ["attribute", "group", "people", "share_of_data", "share_of_population", "ratio", "remark"]
    return {"table": pd.DataFrame(rows, columns=columns), "with_unknown": with_unknown}
