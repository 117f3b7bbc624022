"""Gold spans as sums for the shared statistics, and ways to pick rows from the rates and gaps."""

from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.measure.groups import FEWEST_TESTED, Partition
from audit_lib.measure.harms import worse_first
from audit_lib.measure.sums import Columns, Sizer, long_form, named_cells, stacked, tally, tuples
from audit_lib.measure.variance import cautious_sizes, crossed_variance
from audit_lib.spans.coverage import Coverage, partition

LEAKAGE, RECALL = "leakage_rate", "recall"
METRICS = (LEAKAGE, RECALL, "over_redaction")


def span_sums(coverage: Coverage) -> pd.DataFrame:
    """A row for each group and metric, then for each group within each label, which is its `segment`,
    then for each cell of two attributes.

    `support` is what `min_count` applies to: the documents behind a rate, or its clusters if fewer.
    """
    blocks = []
    for name, groups in coverage.groups.items():
        blocks.append(sums_by(coverage, {str(name): groups}, other_text=True))
        within = sums_by(coverage, {str(name): groups, "label": coverage.spans["label"]})
        blocks.append(within | {"segment": within["second_group"]})
    for pair in coverage.pairs:
        blocks.append(sums_by(coverage, {name: coverage.groups[name] for name in pair}, other_text=True))
    return pd.DataFrame(stacked(blocks))


def sums_by(coverage: Coverage, keys: dict[str, pd.Series], *, other_text: bool = False) -> Columns:
    """The sums of each combination of `keys`, which have an entry a span."""
    division = partition(keys)
    parts = span_parts(coverage, division.codes)
    if other_text:
        # A document's other text counts once for each cell that has a span in it.
        spans = coverage.spans.assign(cell=division.codes)
        first = ~spans.sort_values(["start", "end"]).duplicated(["cell", "document"])
        for name, column in _other_text(coverage).items():
            parts[name] = column[spans["document"]] * first.sort_index().to_numpy()
    return _long(division, parts, ways_of(coverage.spans))


def overall_sums(coverage: Coverage) -> Columns:
    """The whole suite. Its other text includes the documents that have no identifier."""
    spans, documents = coverage.spans, np.arange(len(coverage.documents))
    starts, ways = spans.sort_values(["start", "end"]).drop_duplicates("document"), {}
    for name, codes in ways_of(spans).items():
        whole = documents + len(spans) + len(documents)
        whole[starts["document"]] = starts[name]
        ways[name] = np.append(codes, whole)
    own = span_parts(coverage, np.zeros(len(spans), dtype=int))
    parts = {name: np.pad(part, (0, len(documents))) for name, part in own.items()}
    parts |= {name: np.pad(part, (len(spans), 0)) for name, part in _other_text(coverage).items()}
    everyone = Partition("", ("",), [""], [("",)], np.zeros(len(spans) + len(documents), dtype=int))
    return _long(everyone, parts, ways)


def _long(division: Partition, parts: Columns, ways: Columns) -> Columns:
    cells = len(division.names)
    measured = tally(division.codes, cells, parts, by_cluster(ways, cells))
    who = {"truth": "label", **named_cells(division), "segment": None, "selective": np.False_}
    return long_form(who | {"people": measured[LEAKAGE]["support"]}, measured)


def ways_of(spans: pd.DataFrame) -> Columns:
    """Each way in which the spans are clustered, the document first."""
    return {
        str(name): codes.to_numpy() for name, codes in spans.filter(regex="^(document|cluster|link)").items()
    }


def by_cluster(ways: Columns, cells: int) -> Sizer:
    """No way of clustering adds to the effective size, or to the support."""

    def sizes(cell: np.ndarray, hits: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counted = [codes for name, codes in ways.items() if not name.startswith("link")]
        supports: list[np.ndarray] = []

        def variance(codes: np.ndarray) -> np.ndarray:
            effective, support = cautious_sizes(cell, codes, hits, totals, cells)
            supports.extend(support for one in counted if one is codes)
            return 1 / np.maximum(effective, 1)

        effective = np.maximum(1 / crossed_variance(variance, list(ways.values())), 1)
        support = np.min(supports, axis=0)
        return effective * (support > 0), support

    return sizes


def span_parts(coverage: Coverage, cell: np.ndarray) -> Columns:
    """What each span adds to its cell. A character counts once in a cell."""
    spans, exposed = coverage.spans, coverage.exposed
    place = np.unique(cell * len(coverage.documents) + spans["document"].to_numpy(), return_inverse=True)[1]
    owner = exposed["span"].to_numpy()
    return {
        "chars": _new_characters(place, spans),
        "leaked_chars": np.bincount(owner, _new_characters(place[owner], exposed), len(spans)),
        "spans": np.ones(len(spans), dtype=int),
        "detected": spans["detected"].to_numpy(dtype=int),
    }


def _other_text(coverage: Coverage) -> Columns:
    documents = coverage.documents
    return {
        "other_chars": documents["other"].to_numpy(),
        "other_masked": documents["other_masked"].to_numpy(),
    }


def _new_characters(place: np.ndarray, stretches: pd.DataFrame) -> np.ndarray:
    """How many characters of each stretch no earlier stretch in the same place holds."""
    shift = place * (stretches["end"].to_numpy().max(initial=0) + 1)
    start, end = stretches["start"].to_numpy() + shift, stretches["end"].to_numpy() + shift
    order = np.lexsort((-end, start))
    reached = np.maximum.accumulate(np.concatenate([[0], end[order]]))
    new = np.empty(len(place), dtype=int)
    new[order] = reached[1:] - np.minimum(np.maximum(start[order], reached[:-1]), reached[1:])
    return new


def testable(rates: pd.DataFrame) -> pd.DataFrame:
    """With `insufficient` left only on rates that have too few cases to show even a wide gap."""
    return rates.assign(insufficient=rates["insufficient"] & ~(rates["support"] >= FEWEST_TESTED))


def worst_first(rates: pd.DataFrame, attribute: str = "") -> pd.DataFrame:
    """The leakage rows of an attribute, or all: those that support a claim first, from the highest down."""
    rows = rates[rates["metric"] == LEAKAGE]
    rows = rows[rows["attribute"] == attribute] if attribute else rows
    return rows.sort_values(["insufficient", "value"], ascending=[True, False], kind="stable")


def with_owners(rates: pd.DataFrame) -> pd.DataFrame:
    """With `first_attribute` and `first_group` as whose rate it is apart from any label, pairs included."""
    whole = rates["label"].isna()
    return rates.assign(
        **{f"first_{key}": rates[f"first_{key}"].mask(whole, rates[key]) for key in ("attribute", "group")}
    )


def rate_row(rates: pd.DataFrame, attribute: str, group: str, metric: str) -> Any:
    rows = rates[(rates["attribute"] == attribute) & (rates["group"] == group) & (rates["metric"] == metric)]
    return next(rows.itertuples())


def exact_leakage(rates: pd.DataFrame, attribute: str) -> dict[str, Fraction]:
    """By group, so that a rate on its limit is never taken to be over it."""
    rows = rates[(rates["attribute"] == attribute) & (rates["metric"] == LEAKAGE)]
    return {str(row.group): Fraction(int(row.numerator), int(row.denominator)) for row in tuples(rows)}


def failures(comparisons: pd.DataFrame) -> pd.DataFrame:
    """The comparisons that exceed their limit and are statistically significant."""
    return comparisons[comparisons["standing"] == "breach"]


def leading_failures(comparisons: pd.DataFrame) -> pd.DataFrame:
    """The first failure, by rank, of each group that fares worse."""
    return failures(comparisons).sort_values("rank").drop_duplicates(["first_attribute", "worse_group"])


def failures_by_finding(comparisons: pd.DataFrame, rates: pd.DataFrame) -> dict[str, list[Any]]:
    """The leading failures, by the attribute of the finding that reports them.

    Those of a pair of attributes are reported last, under either part that has a failure of its own.
    """
    leading = leading_failures(comparisons)
    cells = rates[rates["label"].isna()].drop_duplicates("attribute").itertuples()
    parts = {row.attribute: (row.first_attribute, row.second_attribute) for row in cells}
    failing = set(leading["first_attribute"])
    found: dict[str, list[Any]] = {}
    for row in worse_first(leading).itertuples():
        own = row.first_attribute
        found.setdefault(next((part for part in parts[own] if part in failing), own), []).append(row)
    return {
        name: sorted(rows, key=lambda row: row.first_attribute != name)
        for name, rows in sorted(found.items())
    }
