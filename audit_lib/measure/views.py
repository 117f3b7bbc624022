"""The public tables, as views of the long tables of rates and comparisons."""

import math
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.columns import COLUMNS, MARKS, fixed
from audit_lib.data.counts import NOT_RECORDED, Counts
from audit_lib.measure.comparisons import PARITY_METRICS, RATIOS, of_kind
from audit_lib.measure.intervals import koopman, share
from audit_lib.measure.means import excess, ratio_of_means
from audit_lib.measure.rules import exact, exact_rates
from audit_lib.measure.sums import WHO, filled, tuples, undivided
from audit_lib.measure.verdicts import verdict_of
from audit_lib.metrics import METRICS
from audit_lib.params.decisions import CheckParams

RATE_FIGURES = ["numerator", "denominator", "value", "low", "high", "insufficient", "support", "effective"]
_WHOLE = {"numerator", "denominator", "records_needed", "records_to_settle", "shortfall_to_pass"}
_WHOLE |= {"people", "selected", "rows", "read"}
# column of the confusion matrices: the metric that has it as its numerator
_BOXES = {"selected": "selection_rate", "tp": "tpr", "fp": "fpr", "fn": "fnr", "tn": "tnr"}


def rate_view(rates: pd.DataFrame, truth: str) -> pd.DataFrame:
    """The rates against one truth."""
    rows = rates[rates["truth"] == truth].reset_index(drop=True)
    if not (
        "hits" in rows or filled(rows, "sd")
    ):  # Without weights or amounts, it adds nothing to the counts.
        rows["represented"] = np.nan
    return fixed("rates", rows) if len(rows) else pd.DataFrame()


def confusion_view(sums: pd.DataFrame, truth: str = "label") -> pd.DataFrame:
    """One row a group and level: its people, how many were selected, and its confusion matrix."""
    rows = undivided(sums[sums["truth"] == truth])
    if rows.empty:
        return pd.DataFrame()
    if level := filled(rows, "level"):
        rows = rows[rows["level"].notna()]
    rows = rows.set_index(["attribute", "group", *level], drop=False)
    basic = rows[[METRICS[name].basic for name in rows["metric"]]]
    table = basic.loc[~basic.index.duplicated(), [*WHO, *level, "unspecified", "people"]]
    for box, metric in _BOXES.items():
        if len(counts := rows.loc[rows["metric"] == metric, "numerator"]):
            counts = counts.reindex(table.index)
            table[box] = counts if counts.hasnans else counts.round().astype(np.int64)
    for mark in filter(rows.columns.__contains__, ("hidden", "rounded")):
        table[mark] = rows[mark].groupby(level=list(range(rows.index.nlevels))).any()
    return fixed("confusion", table.reset_index(drop=True))


def rates_from_views(
    views: dict[str, tuple[pd.DataFrame, pd.DataFrame]], references: dict[str, str]
) -> pd.DataFrame:
    """The long table again, from each truth's rates and confusion matrices as a run stores them."""
    tables = []
    for truth, (rates, confusion) in views.items():
        if len(rates):
            who = confusion[[*WHO, "unspecified"]]
            tables.append(rates.merge(who.drop_duplicates(["attribute", "group"])).assign(truth=truth))
    rates = pd.concat(tables, ignore_index=True)
    return rates.assign(is_reference=rates["group"] == rates["attribute"].map(references))


def with_keys(table: pd.DataFrame) -> pd.DataFrame:
    """A stored table with the keys that it was stored without, because it had no use for them."""
    keys = {"segment": None, "segment_of": None, "level": None, "scale": "share"}
    return table.assign(**{name: value for name, value in keys.items() if name not in table})


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A table's rows as JSON types."""

    def plain(name: str, value: Any) -> Any:
        if not isinstance(value, float):
            return None if value is pd.NA else value
        if not math.isfinite(value):
            return None
        return int(value) if name in _WHOLE and value.is_integer() else value

    columns = {
        str(name): [plain(str(name), value) for value in column.tolist()] for name, column in table.items()
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def gap_table(comparisons: pd.DataFrame, truth: str) -> pd.DataFrame:
    """Each rate minus its reference's, where 0 is parity, and over it, where 1 is."""
    rows = of_kind(comparisons[comparisons["truth"] == truth], "gap")
    own, size, other, other_size = (
        rows[f"{side}_{name}"].to_numpy(dtype=float)
        for side in ("group", "reference")
        for name in ("value", "effective")
    )
    rate = (rows["scale"] == "share").to_numpy()
    ends = np.array(koopman(own * size * rate, size, other * other_size * rate, other_size))
    if not rate.all():
        ends = np.where(
            rate, ends, ratio_of_means({str(name): one.to_numpy() for name, one in rows.items()})[1:]
        )
    low, high = np.where(np.isfinite(ends) & (rows["metric"] != "auc").to_numpy(), ends, np.nan)
    standardised = (
        rows[["value", "low", "high"]].where(rows["scale"] == "amount").replace([np.inf, -np.inf], np.nan)
    )
    gaps = rows.drop(columns=list(MARKS), errors="ignore").assign(
        **dict(
            zip(
                ("standardised", "standardised_low", "standardised_high"),
                standardised.T.to_numpy(),
                strict=True,
            )
        ),
        low=rows["difference_low"],
        high=rows["difference_high"],
        ratio=np.where(own < 0, np.nan, share(own, other)),
        ratio_low=low,
        ratio_high=high,
        weighted=rows["group_weighted"] - rows["reference_weighted"],
    )
    return fixed("gaps", gaps.reset_index(drop=True))


def ratio_table(comparisons: pd.DataFrame, *kinds: str) -> pd.DataFrame:
    """Each group's rate over a better-placed group's. 1 is parity; `reason` says why one is undefined."""
    rows, impact = of_kind(comparisons, *kinds), "impact" in kinds
    nobody = "nobody in either group had the favourable decision" if impact else "nobody was harmed"
    value = rows["value"].to_numpy()
    reason = np.where(
        np.isnan(value), nobody, np.where(np.isinf(value), "the reference's rate is 0", np.array(None))
    )
    reason = np.where(rows.get("hidden", False), "hidden to protect small counts", reason)
    ratios = rows.drop(columns=list(MARKS), errors="ignore").assign(ratio=value, reason=reason)
    return fixed("impact" if impact else "harm_ratios", ratios.reset_index(drop=True)).replace(np.inf, np.nan)


def past_by(comparisons: pd.DataFrame) -> np.ndarray:
    """How far each comparison exceeds its limit, as a multiple of the room that the limit allows."""
    value, limit = (comparisons[name].to_numpy(dtype=float) for name in ("value", "limit"))
    scale, kind = comparisons["scale"].to_numpy(), comparisons["kind"].to_numpy()
    with np.errstate(all="ignore"):
        ratio = np.log(np.where(scale == "size", excess(value, scale), value)) / np.log(limit)
        return np.where(np.isin(kind, RATIOS) | (scale == "size"), ratio, np.abs(value) / limit) - 1


def segment_table(comparisons: pd.DataFrame, rates: pd.DataFrame) -> pd.DataFrame:
    """A row a segment, worst first, with its worst comparison. One with nothing to compare has no figures."""
    if not filled(rates, "segment"):
        return pd.DataFrame()
    groups = rates[rates["attribute"] == rates["attribute"].iat[0]].drop_duplicates(["segment", "group"])
    people = (
        groups.groupby(["segment_of", "segment"], sort=False)["people"]
        .agg(lambda each: each.sum(skipna=False))
        .reset_index()
    )
    urgency = {name: at for at, name in enumerate(("breach", "unconfirmed", "unsettled", "settled"))}
    rows = comparisons[
        comparisons["standing"].isin(urgency) & (comparisons["group"] != comparisons["reference"])
    ]
    rows = rows.assign(urgency=rows["standing"].map(urgency), pair=~rows["single"], within=-past_by(rows))
    rows = rows.assign(
        urgency=rows["urgency"].mask(rows["pair"] & (rows["standing"] != "breach"), len(urgency))
    )
    worst = rows.sort_values(["urgency", "pair", "within"], kind="stable").drop_duplicates("segment")
    table = people.merge(
        worst.drop(columns="segment_of")
        .dropna(subset="segment")
        .astype({"segment": people["segment"].dtype}),
        how="left",
    )
    table = table.sort_values(["urgency", "pair", "within"], kind="stable", ignore_index=True)
    return table[COLUMNS["segments"]]


def class_table(counts: Counts) -> pd.DataFrame:
    """For tiers or classes with a label of the same kind: each group's people by label and decision.

    `records` are the rows behind them, which differ from the people only with weights.
    """
    if "label_level" not in counts.facts:
        return pd.DataFrame()
    counts = counts.where(counts.facts["label_level"].to_numpy() != NOT_RECORDED)
    keys = [
        pd.Series(pd.Categorical.from_codes(counts.facts[fact], counts.levels), name=name)
        for name, fact in (("label", "label_level"), ("decision", "level"))
    ]
    people = pd.DataFrame({"people": counts.weighted, "records": counts.facts["n"]})
    tables = {
        attribute: people.groupby(
            [group.cat.remove_unused_categories().rename("group"), *keys], observed=False
        ).sum()
        for attribute, group in counts.groups.items()
        if attribute not in counts.chances
    }
    if not tables:
        return pd.DataFrame()
    table = pd.concat(tables, names=["attribute"]).round().astype(np.int64).reset_index()
    return table.astype(dict.fromkeys(("group", "label", "decision"), str))


def parity_table(comparisons: pd.DataFrame, held: dict[str, str | None], params: CheckParams) -> pd.DataFrame:
    """Highest minus lowest over each attribute's sufficient, named groups, with its verdict and `held_by`."""
    # Of several tiers or classes, the one with the widest range stays.
    sides = [side + count for side in ("group", "reference") for count in ("", "_numerator", "_denominator")]
    rows = tuples(
        undivided(comparisons), "kind", "role", "truth", "attribute", "metric", "value", "status", *sides
    )
    ranges = {
        (row.attribute, row.metric): row
        for row in sorted(rows, key=lambda row: 0 if math.isnan(row.value) else abs(row.value))
        if (row.kind, row.role, row.truth) == ("range", "listed", "label")
    }
    records = []
    for attribute, obstacle in held.items():
        selection, *errors = (ranges.get((attribute, metric)) for metric in PARITY_METRICS)
        wider = max(filter(None, errors), key=lambda row: abs(row.value), default=None)
        spd = _spread(selection, params.limits.statistical_parity)
        eod = _spread(wider, params.limits.equalised_odds)
        if not params.label:
            eod["status"] = None
        elif eod["status"] == "pass" and any(row is None or row.status == "insufficient" for row in errors):
            # The rate that could not be compared may hold the larger gap.
            eod = _spread(None, 0)
        if params.measured.leading_metric != "selection_rate":
            spd["status"] = eod["status"] = None
        states = (spd["status"], eod["status"])
        records.append(
            {
                "attribute": attribute,
                "statistical_parity_difference": spd["difference"],
                "equalised_odds_difference": eod["difference"],
                "verdict": verdict_of(obstacle),
                "status": next(
                    (state for state in ("fail", "insufficient", "pass") if state in states), None
                ),
                **{f"statistical_parity_{name}": spd[name] for name in ("highest", "lowest", "status")},
                **{f"equalised_odds_{name}": eod[name] for name in ("metric", "highest", "lowest", "status")},
                "held_by": obstacle,
            }
        )
    return pd.DataFrame(records)


def _spread(row: Any, limit: float) -> dict[str, Any]:
    if row is None:
        return {
            "difference": np.nan,
            "metric": None,
            "highest": None,
            "lowest": None,
            "status": "insufficient",
        }
    one, other = exact_rates(
        row.group_numerator, row.group_denominator, row.reference_numerator, row.reference_denominator
    )
    highest, lowest = (row.group, row.reference) if one > other else (row.reference, row.group)
    status = "fail" if abs(one - other) > exact(limit) else "pass"
    return {
        "difference": abs(row.value),
        "metric": row.metric,
        "highest": highest,
        "lowest": lowest,
        "status": status,
    }
