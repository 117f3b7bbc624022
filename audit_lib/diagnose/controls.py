"""The gap in decisions at equal values of the legitimate factors that the params name."""

from collections.abc import Iterator
from dataclasses import replace
from math import comb

import numpy as np
import pandas as pd

from audit_lib.count.rows import Rows
from audit_lib.diagnose.case import Case
from audit_lib.diagnose.pairs import Pair, pair_of, pairs_in
from audit_lib.diagnose.partial import likeness
from audit_lib.measure.intervals import TWO_SIDED_95, newcombe
from audit_lib.measure.rates import selection_margin
from audit_lib.measure.significance import ALPHA, holm_weights, weighted_holm
from audit_lib.measure.stratified import FEW_COMPARED, either_side, with_masked
from audit_lib.params.schema import Params
from audit_lib.text import fold

# A group gets up to a fifth of `sample_rows`, out of a draw of this many.
_DRAWN, _SMALL_PART = 200_000, 5


def adjusted_gaps(case: Case) -> pd.DataFrame:
    """One row a group: its rate of positive decisions minus the reference's, at equal `controls`.

    For amounts it is the mean, in their own unit, and for a ranking that is not cut, the exposure. Tiers and
    classes have a row for each `level`.

    `raw` is the same difference on the same rows with nothing held equal. `overlap` is the smaller of the
    two groups' shares that have a counterpart in the other; the difference describes only those.
    `reading` is `remains`, `reverses`, `appears`, `vanishes`, `unclear`, `no_gap` or `insufficient`.
    """
    if not case.params.controls:
        return pd.DataFrame()
    rows = case.alike(max(_DRAWN, case.params.sample_rows)) if case.alike else case.audited
    table = pd.DataFrame([one for pair in pairs_in(case, rows) for one in _records(case, pair, len(rows))])
    if table.empty:
        return table
    table["significant"] = weighted_holm(table["p_value"], holm_weights(np.ones(len(table)))) <= ALPHA
    table["few"] = table["overlap"] < FEW_COMPARED
    raw_gap = (table["raw_low"] > 0) | (table["raw_high"] < 0)
    same_way = table["difference"] * table["raw"] > 0
    # A gap has vanished only if the interval excludes half of the raw one, and half of the target.
    left = np.maximum(table["low"].abs(), table["high"].abs())
    ruled_out = left < table["raw"].abs().clip(upper=table.pop("target")) / 2
    readings = {
        "insufficient": table["difference"].isna(),
        "appears": ~raw_gap & table["significant"],
        "no_gap": ~raw_gap,
        "reverses": ~same_way & table["significant"],
        "remains": same_way & (table["p_value"] <= ALPHA),
        "vanishes": ruled_out & ~table["few"],
    }
    table["reading"] = np.select(list(readings.values()), list(readings), "unclear")
    table = _with_ends(case, rows, with_masked(table, "raw", table["margin"], case.params))
    return case.shareable(table.drop(columns="margin"))


def _with_ends(case: Case, rows: Rows, table: pd.DataFrame) -> pd.DataFrame:
    """Two groups can each be near the reference, and far from each other. That is told in the row of the one
    behind, with the `rival` and the `rival_gap`. It pays for all the pairs that those two were picked from.
    """
    table = table.assign(rival=None, rival_gap=np.nan)
    for _, own in table.groupby(list(table.filter(["attribute", "level"])), sort=False):
        if own["masked_group"].notna().any() or not (ends := either_side(own.to_dict("records"))):
            continue
        pair = pair_of(rows, own["attribute"].iat[0], *(ends[::-1] if case.params.adverse else ends))
        found = pd.DataFrame(_records(case, pair, len(rows)))
        found = found[found["level"] == own["level"].iat[0]] if "level" in own else found
        found = found.assign(
            significant=found["p_value"] * comb(len(own) + 1, 2) * len(table) / len(own) <= ALPHA
        )
        found = with_masked(found, "raw", found["margin"], case.params)
        if found["masked_group"].iat[0] == pair.group:
            told = pair.group, pair.reference, found["difference"].iat[0]
            table.loc[own.index[own["group"] == pair.group], ["masked_group", "rival", "rival_gap"]] = told
    return table


def _thinned(case: Case, pair: Pair, drawn: int) -> Pair:
    """Each group at its size in the usual sample, but a small one with more, or its gap would be lost."""
    draws, kept = np.random.default_rng(case.params.seed), []
    for side in map(np.flatnonzero, (pair.member, ~pair.member)):
        size = max(round(len(side) * len(case.audited) / drawn), case.params.sample_rows // _SMALL_PART)
        kept.append(draws.permutation(side)[:size])
    order = np.sort(np.concatenate(kept))
    return replace(pair, rows=pair.rows.take(order), member=pair.member[order])


def _records(case: Case, pair: Pair, drawn: int) -> Iterator[dict[str, object]]:
    pair = _thinned(case, pair, drawn)
    params, member, bounded = case.params, pair.member, _is_rate(case.params)
    held = pair.rows.fields[[name for name in params.controls if fold(name) != fold(pair.attribute)]]
    alike = likeness(held, member, min_count=params.min_count, seed=params.seed)
    for level, given in _given(pair.rows, params).items():
        found = alike.difference(given, bounded=bounded)
        low, high = found.interval if found else (np.nan, np.nan)
        own, other = given[member], given[~member]
        raw = own.mean() - other.mean()
        if bounded:
            raw_low, raw_high = map(float, newcombe(own.sum(), len(own), other.sum(), len(other)))
        else:
            half = TWO_SIDED_95 * np.sqrt(sum(side.var() / max(len(side) - 1, 1) for side in (own, other)))
            raw_low, raw_high = raw - half, raw + half
        target = params.target("selection_rate") if bounded else params.target("mean") * given.std()
        judged = params.judges_screen if bounded else not {"mean", "exposure"}.isdisjoint(params.metrics)
        margin = float(selection_margin(other.mean(), params)) if bounded else target
        yield {
            **pair.names(),
            **({"level": level} if level else {}),
            "difference": found.value if found else np.nan,
            "low": low,
            "high": high,
            "p_value": found.p_value if found else np.nan,
            "raw": raw,
            "raw_low": raw_low,
            "raw_high": raw_high,
            "overlap": round(alike.overlap, 2),
            "sampled": drawn,
            "target": target,
            "margin": margin if judged else np.inf,
        }


def _is_rate(params: Params) -> bool:
    return params.yes_or_no or params.kind in ("tiers", "classes")


def _given(rows: Rows, params: Params) -> dict[str, np.ndarray]:
    """What each person got, by level: a yes or no where there is one, else the amount or the exposure."""
    if not _is_rate(params):
        return {"": rows.fact("amount") if rows.has("amount") else 1 / np.log2(1 + rows.fact("rank"))}
    if not rows.has("level"):
        return {"": rows.fact("decision")}
    reaches = np.greater_equal if params.tiers else np.equal
    levels = list(enumerate(rows.counts.levels))[bool(params.tiers) :]
    return {level: reaches(rows.fact("level"), at).astype(int) for at, level in levels}
