"""How identifiers leak, which kinds do, and whether a gap is only a different mix of kinds."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from audit_lib.findings.templating import phrase
from audit_lib.measure.groups import FEWEST_TESTED
from audit_lib.measure.intervals import newcombe, share
from audit_lib.measure.sums import sides
from audit_lib.params.schema import Params
from audit_lib.spans.coverage import OUTCOMES, Coverage
from audit_lib.spans.rates import LEAKAGE, by_cluster, leading_failures, span_parts, ways_of

_LENGTH_EDGES = (5, 9, 17)
_LENGTHS = ("1 to 4", "5 to 8", "9 to 16", "17 or more")
_LIKE_COLUMNS = ["attribute", "group", "reference", "label", "metric", "factor"]
_LIKE_COLUMNS += ["difference", "low", "high", "result"]


def factors(coverage: Coverage) -> pd.DataFrame:
    """The kind of each span, in each respect that could make it harder to find."""
    spans = coverage.spans
    kinds = {
        "label": spans["label"],
        "length": np.array(_LENGTHS)[np.digitize(spans["end"] - spans["start"], _LENGTH_EDGES)],
        "letters": np.where(spans["non_ascii"], "non-ASCII", "only ASCII"),
    }
    predicted = coverage.documents["predicted"].to_numpy()[spans["document"]]
    if not predicted.all():
        kinds["prediction"] = np.where(predicted, "present", "absent")
    return pd.DataFrame(kinds, dtype=str)


def outcome_counts(coverage: Coverage, attributes: Iterable[str]) -> pd.DataFrame:
    """For each group, how many spans were masked, cut short and missed outright."""
    rows = []
    for attribute in attributes:
        groups = coverage.groups_of(attribute)
        tally = Counter(zip(groups.tolist(), coverage.spans["outcome"].tolist(), strict=True))
        names = sorted({group for group, _ in tally})
        rows += [(attribute, name, *(tally[name, outcome] for outcome in OUTCOMES)) for name in names]
    return pd.DataFrame(rows, columns=["attribute", "group", *OUTCOMES])


def concentrated_leaks(coverage: Coverage, rates: pd.DataFrame, found: pd.DataFrame) -> Iterator[str]:
    """Say so wherever the group that leaks most is small, or leaks mostly one identifier or document.

    The sentences hold no count, so they can be shared wherever the rates can.
    """
    spans = coverage.spans
    for attribute, rows in rates.groupby("attribute", sort=False):
        if len(rows) < 2 or not (worst := next(rows.nlargest(1, "value").itertuples())).value:
            continue
        own = (coverage.groups[attribute] == worst.group).to_numpy()
        shown = pd.Series(span_parts(coverage, own.astype(int))["leaked_chars"])[own]
        sums = [shown.groupby(spans[name]).sum() for name in ("identifier", "document") if name in spans]
        lone = worst.support == 1 or any(2 * one.max() > one.sum() for one in sums)
        fails = worst.group in set(found["worse_group"][found["attribute"] == attribute])
        if lone or (worst.insufficient and not fails):
            yield phrase(
                "span_gate.leaks_most", attribute, worst.group, (rows["value"] == worst.value).sum() > 1, lone
            )


def like_for_like(
    coverage: Coverage, comparisons: pd.DataFrame, params: Params, own: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Each leading failure again, with both groups weighted to one mix of a factor. 0 is parity.

    Where the interval excludes 0, the gap `remains`, or `narrows` if the interval lies under the gap first
    seen. Where it includes 0, the same distinction gives `unclear` or `explained`. `own` has factors to use
    in place of the usual ones.
    """
    kinds, rows = factors(coverage), []
    if own is not None:
        kinds = own.astype(str).join(kinds.filter(["prediction"]))
    for failure in leading_failures(comparisons).itertuples():
        groups = coverage.groups_of(failure.first_attribute)
        side = np.select([groups == failure.worse_group, groups == failure.better_group], [0, 1], 2)
        if isinstance(failure.label, str):
            side[(coverage.spans["label"] != failure.label).to_numpy()] = 2
        hits, totals = sides(failure.metric, span_parts(coverage, side))
        spans = coverage.spans.assign(side=side, hits=hits, totals=totals)[side < 2]
        who = (
            failure.first_attribute,
            failure.worse_group,
            failure.better_group,
            failure.label,
            failure.metric,
        )
        for factor, kind in kinds[side < 2].items():
            if kind.nunique() > 1:
                rows.append((*who, factor, *_adjusted(spans.assign(kind=kind), failure.metric, params)))
    return pd.DataFrame(rows, columns=_LIKE_COLUMNS)


def _adjusted(spans: pd.DataFrame, metric: str, params: Params) -> tuple[float, float, float, str]:
    """Mantel and Haenszel's weights, then the same cluster intervals as every other gap."""
    size = spans.groupby(["kind", "side"])["totals"].transform("sum")
    both = spans.groupby("kind")["totals"].transform("sum")
    weight = ((both - size) / both).fillna(0).to_numpy()
    side = spans["side"].to_numpy()
    hits, totals = (spans[name].to_numpy() * weight for name in ("hits", "totals"))
    # The weights shrink the totals, which cap the effective size, so restore their scale.
    scale = share(np.bincount(side, spans["totals"] * (weight > 0), 2), np.bincount(side, totals, 2))
    hits, totals = (np.nan_to_num(part * scale[side]) for part in (hits, totals))
    sizer = by_cluster(ways_of(spans), 2)
    effective, support = sizer(side, hits, totals)
    if support.min() < min(params.min_count, FEWEST_TESTED):
        return np.nan, np.nan, np.nan, "insufficient"
    rate = np.bincount(side, hits) / np.bincount(side, totals)
    counts = (rate[0] * effective[0], effective[0], rate[1] * effective[1], effective[1])
    low, high = map(float, newcombe(*counts))
    least, most = (low, high) if metric == LEAKAGE else (-high, -low)
    whole = spans.groupby("side")[["hits", "totals"]].sum()
    smaller = most < np.ptp((whole["hits"] / whole["totals"]).to_numpy())
    result = ("narrows" if smaller else "remains") if least > 0 else ("explained" if smaller else "unclear")
    return float(rate[0] - rate[1]), low, high, result
