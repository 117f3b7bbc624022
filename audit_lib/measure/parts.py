"""Which intersections, segments and pools of small groups to adjust. A fit for each would take too long."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.data.counts import Counts
from audit_lib.measure.decisions import decision_sums
from audit_lib.measure.groups import divisions
from audit_lib.measure.rates import group_rates
from audit_lib.measure.verdicts import BEHIND, FURTHER_SHARE, compare
from audit_lib.measure.views import past_by
from audit_lib.params.decisions import CheckParams

# Any further raw failures stand as they are.
_MOST_ADJUSTED = 50
_MOST_UNEVEN = 10
# A part is looked into if its gap is this many times that of any attribute as a whole.
_WIDER = 1.5
_PAIR = ["attribute", "group", "reference"]


def rates_among(
    counts: Counts, rows: np.ndarray | None, references: Mapping[str, str], params: CheckParams
) -> pd.DataFrame:
    """The rates of these rows in every part but the periods, with the audit's references where they occur."""
    among = counts if rows is None else counts.where(rows)
    among = replace(among, facts=among.facts.drop(columns="period", errors="ignore"))
    params = params.model_copy(update={"reference": {}})
    rates = group_rates(decision_sums(among, params), params)
    same = rates["group"] == rates["attribute"].map(references)
    present = same.groupby(rates["attribute"]).transform("any")
    return rates.assign(is_reference=same.where(present, rates["is_reference"]))


def _is_part(comparisons: pd.DataFrame) -> pd.Series:
    return ~comparisons["single"] | comparisons["segment"].notna() | (comparisons["role"] == "pooled")


def _worst_first(comparisons: pd.DataFrame) -> pd.DataFrame:
    ordered = comparisons.iloc[np.argsort(-past_by(comparisons), kind="stable")]
    return ordered[["segment", *_PAIR]].drop_duplicates()


def parts_that_fail(raw: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Those whose raw gap fails on a metric whose adjusted gap decides. A median follows the mean."""
    failing = raw["metric"].isin([metric, "median"]) & raw["standing"].isin(BEHIND)
    return _worst_first(raw[failing & _is_part(raw)]).head(_MOST_ADJUSTED)


def uneven_parts(
    residuals: Counts, rows: np.ndarray | None, references: Mapping[str, str], params: CheckParams
) -> pd.DataFrame:
    """Those in which the residuals differ significantly, and by more than in the whole.

    The controls absorb some of a gap that goes with them, so half of the limit is reason enough to look.
    """
    kept = {"groups", "by", "intersectional", "min_count"}
    plain = CheckParams(amount="residual", **params.model_dump(include=kept))
    gaps = compare(rates_among(residuals, rows, references, plain), plain, FURTHER_SHARE)
    gaps = gaps[gaps["significant"] & ~gaps["unspecified"]]
    size, is_part = gaps["value"].abs(), _is_part(gaps)
    least = np.fmax(gaps["limit"] / 2, _WIDER * size[~is_part].max())
    return _worst_first(gaps[is_part & (size > least)]).head(_MOST_UNEVEN)


def places_of(
    parts: pd.DataFrame, counts: Counts, rows: np.ndarray | None, rates: pd.DataFrame, params: CheckParams
) -> Iterator[tuple[str | None, dict[str, Any]]]:
    """Each segment of these parts, with its `rows`, `pairs` and `pools` for `adjusted_sums`."""
    places = {name: (one.codes, at) for one in divisions(counts, params) for at, name in enumerate(one.names)}
    parts = parts.drop_duplicates()
    small = rates[rates["insufficient"] & ~rates["unspecified"]]
    for segment, own in parts.groupby(parts["segment"].fillna(""), sort=False):
        if (name := str(segment) or None) in places:
            codes, at = places[name]
            inside = rows if codes is None else (codes == at) & (True if rows is None else rows)
            pools = small[small["segment"].fillna("") == segment].groupby("attribute")["group"].agg(set)
            yield name, {"rows": inside, "pairs": own[_PAIR].to_numpy().tolist(), "pools": pools.to_dict()}
