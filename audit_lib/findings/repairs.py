"""What the search for a repair showed. One that works becomes advice on the findings that it fixes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from audit_lib.explain.diagnosis import rows_of
from audit_lib.findings.context import Context
from audit_lib.findings.figures import Figure, Written, write
from audit_lib.findings.names import Words
from audit_lib.findings.record import Finding
from audit_lib.findings.wording import METRIC_NAMES
from audit_lib.measure.verdicts import FAILING
from audit_lib.text import sentences

# Another threshold is offered only if it moves the group's selection rate by no more than this.
_MOST_MOVED = 0.1


@dataclass(frozen=True, kw_only=True)
class Repair:
    """The candidate that came nearest. `measure` completes "the gap …", and `caution` is a legal risk.

    `refitted` is the gap that a plain refit leaves, where that is under half of today's.
    """

    name: str
    works: bool
    remark: str
    cause: str
    treats_cause: bool
    measure: str
    unit: str
    before: Figure
    after: Figure
    refitted: Figure
    cost: Figure
    follows_another: bool
    caution: str


@dataclass(frozen=True, kw_only=True)
class OtherThreshold:
    """The nearest common threshold at which the group's impact ratio passes."""

    threshold: Figure
    ratio: Figure
    selection_rate: Figure
    today: Figure


@dataclass(frozen=True, kw_only=True)
class RepairFacts:
    """`blind` says whether any candidate could decide without the attribute, and `unclear` that the trial
    had too few rows to show any effect of those.
    """

    attribute: str
    who: str
    blind: bool
    unclear: bool
    best: Repair | None
    other_threshold: OtherThreshold | None


def with_best_repair(
    findings: list[Finding], context: Context, kinds: tuple[str, ...] = ("gap",)
) -> list[Finding]:
    """A repair that works fixes its attribute's gaps of these `kinds`, and the cause that it treats.

    One that treats the cause is how that cause's step is done, so the plan has the two as one action.
    """
    diagnosis = context.diagnosis
    best = picked(diagnosis.repair_verdicts)
    if best is None or best.result != "works":
        return findings
    text = repair_text(diagnosis.repairs, diagnosis.repair_verdicts, context.words)
    causes = {one.steps[0] for one in findings if one.mechanisms == [best.cause]}

    def advised(one: Finding) -> Finding:
        fixes = one.kind in kinds or (best.treats_cause and best.cause in one.mechanisms)
        if one.advice or not (fixes and one.severity in FAILING and one.attribute == best.attribute):
            return one
        first, *rest = one.steps
        advice = text["does_it"] if best.treats_cause and first in causes else text["advice"]
        steps = [sentences(first, advice), *rest] if advice == text["does_it"] else one.steps
        return replace(
            one,
            advice=advice,
            steps=steps,
            action=sentences(first, advice, *rest),
            figures=[*one.figures, *text.figures],
            evidence=[*one.evidence, "metrics/repairs.csv", "metrics/repair_verdicts.csv"],
        )

    return list(map(advised, findings))


def repair_words(repair: str, words: Words) -> str:
    params = words.params
    named = [name for name in params.names if name not in params.groups]
    return words.reworded(repair, [*params.features, *named, params.outcome, *_attributes(repair, words)])


def _attributes(repair: str, words: Words) -> list[str]:
    """Those that a repair's name could hold. "The group" is our own word, whatever a column is called."""
    return [name for name in words.params.groups if f"the {name}" not in repair]


def gap_words(harm: str, words: Words) -> tuple[str, str]:
    """For a measure of amounts or places: what completes "the gap …", and its unit, which may be empty."""
    params, metric = words.params, harm.removesuffix("_gap")
    amounts = params.measured.continuous
    lead = f"in average {words.amount}" if amounts else "in exposure within lists"
    if metric == "adjusted":
        lead += f" at equal {words.columns(params.controls)}"
    unit = params.nouns.unit or "" if amounts else ""
    return lead if metric in ("adjusted", "mean", "exposure") else f"in {METRIC_NAMES[metric]}", unit


def picked(verdicts: pd.DataFrame) -> Any:
    """The row of the candidate that came nearest, if any did."""
    return next((row for row in rows_of(verdicts) if isinstance(row.pick, str)), None)


def repair_text(
    repairs: pd.DataFrame, verdicts: pd.DataFrame, words: Words, thresholds: pd.DataFrame | None = None
) -> Written:
    """The `advice` to adopt a repair that works; or else that all `failed`, and what came `nearest`."""
    tried = [row for row in rows_of(verdicts) if row.result not in ("not tried", "control")]
    if not tried or verdicts["family"].isna().all():
        return Written({}, [])
    best = picked(verdicts)
    facts = RepairFacts(
        attribute=words.attribute(tried[0].attribute),
        who=words.pair(tried[0])[0],
        blind=bool(blind := [row for row in tried if row.family != "group cut-offs"]),
        unclear=bool(blind) and all(row.result == "no clear change" for row in blind),
        best=best and _repair(repairs, best, rows_of(verdicts, result="control"), words),
        other_threshold=None if thresholds is None else _other_threshold(thresholds, tried[0], words),
    )
    return write("repair", facts, words=words)


def _repair(repairs: pd.DataFrame, best: Any, controls: list[Any], words: Words) -> Repair:
    (gap,) = rows_of(repairs, repair=best.repair, measure=best.harm)
    measured = best.harm.removesuffix("_gap")
    binary, unit = words.params.measured.binary, ""
    if not binary:
        measure, unit = gap_words(best.harm, words)
    elif measured in ("label", "outcome"):
        measure = f"among those who {words.deserved(measured)}"
    else:
        measure = (
            f"in the share {words.favourable}" if measured == "selection" else f"in {METRIC_NAMES[measured]}"
        )
    cost = math.nan if pd.isna(best.performance_change) else max(-best.performance_change, 0)
    refits = [row for one in controls for row in rows_of(repairs, repair=one.repair, measure=best.harm)]
    left = next((row.after for row in refits if row.after < row.before / 2), math.nan)
    before, after, refitted = (
        Figure(name, size, "points") if binary else Figure(name, size, "amount", beside=(other,))
        for name, size, other in (
            ("gap on the trial’s rows, before the repair", gap.before, gap.after),
            ("gap on the trial’s rows, after the repair", gap.after, gap.before),
            ("gap on the trial’s rows, after a plain refit", left, gap.before),
        )
    )
    return Repair(
        name=repair_words(best.repair, words),
        works=best.result == "works",
        remark=best.remark,
        cause=best.cause if isinstance(best.cause, str) else "",
        treats_cause=bool(best.treats_cause),
        measure=measure,
        unit=unit,
        before=before,
        after=after,
        refitted=refitted,
        cost=Figure("AUC lost by the repair", cost, "auc")
        if binary
        else Figure("error added by the repair", cost),
        follows_another=best.earlier_cost > 0,
        caution="uses" if best.attribute_aware else "estimates" if best.family == "penalise" else "",
    )


def _other_threshold(thresholds: pd.DataFrame, aim: Any, words: Words) -> OtherThreshold | None:
    rows, limit = (
        rows_of(thresholds, attribute=aim.attribute, group=aim.group),
        words.params.limits.impact_warning,
    )
    today = next((row for row in rows if row.today and row.ratio < limit), None)
    usable = [row for row in rows if today and row.ratio >= limit and 0 < row.selection_rate < 1]
    usable = [
        row for row in usable if today and abs(row.selection_rate - today.selection_rate) <= _MOST_MOVED
    ]
    if not (today and usable):
        return None
    near = min(usable, key=lambda row: abs(row.selection_rate - today.selection_rate))
    return OtherThreshold(
        threshold=Figure("another threshold", near.threshold, "number"),
        ratio=Figure("impact ratio at that threshold", near.ratio, "ratio", beside=(limit,)),
        selection_rate=Figure("selection rate at that threshold", near.selection_rate),
        today=Figure("selection rate today", today.selection_rate),
    )
