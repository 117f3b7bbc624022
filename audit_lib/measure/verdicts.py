"""Rates become judged comparisons, and those give each attribute its verdict."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from audit_lib.columns import fixed
from audit_lib.measure.comparisons import RATIOS, pair_up
from audit_lib.measure.evidence import evidence, small_groups_behind
from audit_lib.measure.means import heavy_tailed
from audit_lib.measure.rates import reference_rows, references_in
from audit_lib.measure.rules import (
    OVER_THE_LIMIT,
    differences,
    first_rule,
    past_limit,
    screen,
    second_estimate,
    sizes,
    statuses,
)
from audit_lib.measure.sums import Columns, for_each, tuples
from audit_lib.metrics import METRICS, SPAN_METRICS
from audit_lib.params.decisions import CheckParams

DO_NOT_DEPLOY, CANNOT_SAY, NO_GAP_FOUND = VERDICTS = ("do_not_deploy", "cannot_say", "no_gap_found")
# A finding of these severities makes the verdict `DO_NOT_DEPLOY`.
FAILING = ("critical", "high")
# Standings that show a group to be behind, with the more urgent first.
BEHIND = ("breach", "small_group")
# Standings that are shown, and neither fail the audit nor need to pass.
UNJUDGED = ("non_answer", "set_aside", "adjusted")


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=VERDICTS.index, default=CANNOT_SAY)


def standing(pairs: Columns, aside: np.ndarray, small_group: np.ndarray) -> np.ndarray:
    """`standing` says what a comparison means for the verdict, whichever of its two groups is behind.

    | `standing` | The gap |
    |---|---|
    | `breach` | Exceeds its limit, and is statistically significant |
    | `unconfirmed` | Exceeds its limit, and is not significant |
    | `small_group` | Is significant in a small group, which leaves it unsure whether it exceeds the limit |
    | `settled`, `unsettled` | Is within its limit, with 95% confidence or without it |
    | `insufficient` | Has too few records to be judged |
    | `non_answer` | Is of people who did not disclose their group, and is not judged |
    | `set_aside` | Is a ratio that `metrics` leaves out |
    | `adjusted` | Is a raw gap, where the adjusted one decides |
    | `favoured` | Exceeds its limit in favour of documents that have no group, in de-identification |
    """
    decisions = ~np.isin(pairs["metric"], list(SPAN_METRICS))
    exceeds, passed = np.isin(pairs["status"], OVER_THE_LIMIT), pairs["status"] == "pass"
    too_few = pairs["status"] == "insufficient"
    inside = np.where(
        pairs["kind"] == "impact", pairs["bound"] >= pairs["limit"], pairs["bound"] <= pairs["limit"]
    )
    # Where everyone in both groups had the favourable decision, the ratio of harms is 0 over 0.
    unharmed = (pairs["kind"] == "harm") & np.isnan(pairs["value"]) & pairs["sufficient"]
    rules = {
        None: unharmed,
        "non_answer": (exceeds | passed) & decisions & pairs["unspecified"],
        "set_aside": (exceeds | passed) & aside,
        "breach": (exceeds | too_few)
        & ~aside
        & pairs["significant"]
        & (pairs["worse"] | ~pairs["unspecified"]),
        "favoured": exceeds & pairs["significant"],
        "unconfirmed": exceeds,
        "small_group": too_few & small_group,
        "settled": passed & (inside | ((pairs["kind"] == "range") & ~decisions)),
        "unsettled": passed,
        "insufficient": too_few,
    }
    return first_rule(rules)


def obstacles(comparisons: pd.DataFrame, attributes: Iterable[str]) -> dict[str, str | None]:
    """What keeps each attribute from passing, or None.

    It is a `breach`, a `small_group` that is behind, `too_few` records to compare on some judged metric, or a
    comparison still `open`. A rare harm, or a comparison within a segment, can fail and need not pass.
    """
    seen: dict[str, dict[tuple, set[str]]] = {attribute: {} for attribute in attributes}
    standings = comparisons["standing"]
    required = comparisons["segment"].isna() & (comparisons["kind"] != "rare") & standings.notna()
    counted = (required | standings.isin(BEHIND)) & (comparisons["group"] != comparisons["reference"])
    rows = comparisons.loc[counted, ["attribute", "truth", "kind", "metric", "level", "standing"]]
    for row in tuples(rows):
        family = row.truth, row.kind, row.metric, str(row.level)
        seen.setdefault(row.attribute, {}).setdefault(family, set()).add(row.standing)
    return {attribute: _obstacle(list(families.values())) for attribute, families in seen.items()}


def _obstacle(families: list[set[str]]) -> str | None:
    judged = [states - {"insufficient", "non_answer"} for states in families if "set_aside" not in states]
    for urgent in BEHIND:
        if any(urgent in states for states in judged):
            return urgent
    if not judged or not all(judged):
        return "too_few"
    return None if all(states <= {"settled", "adjusted"} for states in judged) else "open"


def verdict_of(obstacle: str | None) -> str:
    return DO_NOT_DEPLOY if obstacle == "breach" else CANNOT_SAY if obstacle else NO_GAP_FOUND


def attribute_verdicts(
    comparisons: pd.DataFrame, attributes: Iterable[str], *, trusted: bool
) -> dict[str, str]:
    """`no_gap_found` takes evidence on every judged metric, from data that are `trusted` to be complete."""
    doubt = None if trusted else "doubts"
    return {name: verdict_of(held or doubt) for name, held in obstacles(comparisons, attributes).items()}


FURTHER_SHARE = 0.25


def compare(rates: pd.DataFrame, params: CheckParams, budget: float | None = None) -> pd.DataFrame:
    """Every comparison of two groups: its size, its `status` against the target, and if it is `significant`.

    The rates may be in any order, and any may have been left out. `budget` is the part of the 5% error rate
    that these comparisons share. By default it is all that the further comparisons leave.
    """
    pairs = pair_up(with_references(rates, params), params)
    pairs["share"] *= budget or 1 - further_share(rates, params)
    selective = pairs.pop("selective") & ~for_each(pairs["metric"], lambda name: METRICS[name].basic)
    judged = np.isin(pairs["metric"], params.judged) | np.isin(pairs["kind"], RATIOS)
    judged |= np.isin(pairs["metric"], params.limits.parity_metrics) & (pairs["kind"] == "range")
    pairs |= differences(pairs)
    pairs |= sizes(pairs, params)
    pairs |= statuses(pairs, judged & ~(selective & (pairs["truth"] == "outcome")), params)
    # Among a selected few, a gap is still a gap, but the lack of one shows nothing.
    pairs["status"][selective & (pairs["status"] == "pass")] = "insufficient"
    pairs["past_limit"] = past_limit(pairs)
    # A small group keeps the status `insufficient`, and is critical where its whole interval is.
    pairs["past_critical"] = (pairs["kind"] == "impact") & (pairs["high"] < params.limits.impact_critical)
    aside = np.isin(pairs["kind"], ("impact", "harm")) & (not params.judges_screen)
    pairs |= evidence(pairs, aside, params)
    pairs |= screen(pairs, params)
    pairs["standing"] = standing(pairs, aside, small_groups_behind(pairs, aside))
    if "group_weighted" in pairs:
        no_pass, no_failure = second_estimate(pairs, params)
        settled, fails = (pairs["standing"] == name for name in ("settled", "breach"))
        pairs["disagree"] = np.where(fails, no_failure, no_pass)
        pairs["standing"][no_pass & settled] = "unsettled"
        pairs["standing"][no_failure & fails] = "unconfirmed"
    if "group_sd" in pairs:
        pairs["swollen"] = heavy_tailed(pairs) & np.isin(
            pairs["standing"], ("settled", "unsettled", "unconfirmed")
        )
        pairs["standing"][pairs["swollen"] & (pairs["standing"] == "settled")] = "unsettled"
    if params.measured.has_levels:
        # A tier or class that nobody has leaves nothing to compare, and nothing to wait for.
        unused = np.isnan(pairs["value"]) & (pairs["group_numerator"] + pairs["reference_numerator"] == 0)
        pairs["standing"][unused & pd.notna(pairs["level"])] = None
    if not params.measured.ordered:
        # No class is known to be the favourable one, so its ratio can fail the audit and need not pass.
        pairs["standing"][(pairs["kind"] == "impact") & (pairs["standing"] == "unsettled")] = "settled"
    kept = _is_reported(pairs)
    return fixed("comparisons", {name: pairs.pop(name)[kept] for name in list(pairs)})


def further_share(rates: pd.DataFrame, params: CheckParams) -> float:
    """The part of the error rate that goes to adjusted gaps, the latest periods and rows left out."""
    keys = (params.by, params.strata, params.controls, params.time, params.list_id)
    asked = any(keys) or params.measured.ranked
    return FURTHER_SHARE if (asked or "incomplete" in rates) and "scale" in rates else 0.0


def _is_reported(pairs: Columns) -> np.ndarray:
    """A rare harm need not pass, so it has a row only once established. A widest pair has one only where
    it changes its attribute's verdict.
    """
    widest, fails = pairs["role"] == "widest", pairs["standing"] == "breach"
    kept = np.where(pairs["kind"] == "rare", pairs["significant"] & pairs["past_limit"], ~widest)
    failed = set(pairs["attribute"][kept & fails])
    undecided = for_each(pairs["attribute"], lambda name: name not in failed)
    return kept | (widest & undecided & (fails | (pairs["standing"] == "unsettled")))


def with_references(rates: pd.DataFrame, params: CheckParams) -> pd.DataFrame:
    """Where a reference's rows have been taken out, choose again among those that are left."""
    if set(rates["attribute"][rates["segment"].isna()].unique()) <= set(references_in(rates)):
        return rates
    return rates.assign(is_reference=reference_rows(rates, params))
