"""Ranks, scores with their threshold, and the sums behind metrics that are the mean of a number.

A cell keeps four powers, for an interval that allows for skew. They are powers of the distance from a
`centre` near the mean, or a large amount's spread would be lost to rounding.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import narwhals as nw
import numpy as np
import pyarrow as pa

from audit_lib.data.counts import Counts, Number
from audit_lib.data.engine import collect, distinct_values, first_row, row_count
from audit_lib.data.filters import meets
from audit_lib.data.keys import finite_number, inside_filter, not_numbers, people_of
from audit_lib.data.labels import NO_ANSWER, YES, answer_key, is_yes_no, spellings_of
from audit_lib.data.table import Table
from audit_lib.data.values import number, text, unreadable
from audit_lib.errors import InputError
from audit_lib.metrics import AMOUNT_METRICS
from audit_lib.params.decisions import CheckParams
from audit_lib.params.kinds import OwnMetric
from audit_lib.params.types import parse_conditions
from audit_lib.text import fold, shared_count

RANK, TOP, DEPTH, _LIST = "__rank", "__top", "__depth", "__list"
# Exposure barely tells the top of a long list from the rest, so these parts of it are judged as selections.
TOP_SHARES, LONG_LIST = (0.1, 0.03, 0.01, 0.003, 0.001), 50
AMOUNTS = ("amount", "actual", "variable_pay", "hours")
EXACT_ROWS = 500_000
MOST_BINS = 1000
_CELL_BUDGET = 500_000
# The amounts in one bin differ by no more than this share.
_AMOUNT_BIN = 0.0002
_REVERSED_AUC = 0.4
_FIRST_ROWS, _FEW_ANSWERS = 5000, 30


def score_of(table: Table, params: CheckParams) -> nw.Expr:
    return number(table, table.column(params.score or "", "score"))


def runs_against(score: np.ndarray, decision: np.ndarray, people: np.ndarray) -> bool:
    """Whether the positive decisions have the lower scores, as approvals have the lower risk."""
    known = np.isfinite(score) & (decision >= 0)
    level = np.unique(score[known], return_inverse=True)[1]
    yes, no = (np.bincount(level, people[known] * (decision[known] == side)) for side in (1, 0))
    if not (pairs := yes.sum() * no.sum()):
        return False
    auc, error = yes @ (no.cumsum() - no / 2) / pairs, math.sqrt((yes.sum() + no.sum() + 1) / (12 * pairs))
    return bool(auc < min(_REVERSED_AUC, 0.5 - 3 * error))


def matching_threshold(scores: np.ndarray, selected: float) -> float:
    """The threshold that selects most nearly this share. Ties stay together, as they would in use."""
    levels, people = np.unique(scores, return_counts=True)
    reached = people[::-1].cumsum()[::-1] / len(scores)
    at = int(np.abs(reached - selected).argmin())
    return float(levels[max(at - 1, 0) : at + 1].mean())


def with_ranks(table: Table, params: CheckParams) -> Table:
    """A ranking's table with `RANK`, and with `TOP` where the top is selected, or else `DEPTH`.

    Tied scores share the better place.

    Places are those in the whole list, whatever `filter` leaves of it. Someone with a missing `rank` was not
    shown, and leaving them out would hide that.
    """
    if not params.measured.ranked or RANK in table.schema or not (params.rank or params.score):
        return table
    name = table.column(params.list_id, "list_id") if params.list_id else None
    lists = text(table, name).str.to_lowercase() if name else nw.lit("")
    place = (
        number(table, table.column(params.rank, "rank")).fill_null(math.inf)
        if params.rank
        else score_of(table, params)
    )
    frame, rank = table.frame.with_columns(**{RANK: place, _LIST: lists}), nw.col(RANK)
    if not params.rank:
        ranked = rank.rank("min", descending=True).over(_LIST).cast(nw.Float64)
        frame = frame.with_columns(ranked.alias(RANK))
    if params.top_k:
        frame = frame.with_columns((rank <= params.top_k).alias(TOP))
    elif params.top_share:
        frame = frame.with_columns(rank.count().over(_LIST).alias(TOP))
        frame = frame.with_columns((rank - 1 < (nw.col(TOP) * params.top_share).round(9)).alias(TOP))
    elif not params.measured.binary:
        frame = frame.with_columns(nw.when(rank < math.inf).then(rank).alias(DEPTH))
        frame = frame.with_columns(nw.col(DEPTH).max().over(_LIST))
        first, *rest = ((rank <= (nw.col(DEPTH) * share).round(9)).cast(nw.Int32) for share in TOP_SHARES)
        frame = frame.with_columns(nw.when(nw.col(DEPTH) >= LONG_LIST).then(sum(rest, first)).alias(DEPTH))
    return replace(table, frame=frame.drop(_LIST))


def find_threshold(table: Table, params: CheckParams) -> tuple[float | None, list[str]]:
    """The lowest score that is selected, and a note where the params do not state it."""
    if only_scores(params):
        return _median_threshold(table, params)
    if params.measured.ranked or (params.top_k is None and params.top_share is None):
        return params.threshold, []
    scored = _scored(table, params)
    total = _total(scored, table, params)
    places = min(total, params.top_k or math.ceil(Fraction(str(params.top_share)) * total))
    levels = scored.group_by("score").agg(nw.col("n").sum())
    levels = levels.select("score", reached=nw.col("n").cum_sum(reverse=True).over(order_by="score"))
    enough = levels.filter(nw.col("reached") >= places).sort("score", descending=True)
    last = first_row(enough.head(1), table)
    note = (
        f"The top {places:,} of {total:,} scores were selected. All who tie with the last place are "
        f"selected too, which adds {shared_count(last['reached'] - places, 'row', params.hide_counts_under)}."
    )
    return float(last["score"]), [note]


def only_scores(params: CheckParams) -> bool:
    """Whether a score has no threshold, and Local Law 144's scoring rate stands in for a selection rate."""
    is_decided = params.decision or params.stages or params.has_threshold or not params.measured.thresholded
    return bool(
        params.score and not is_decided and "nyc_ll144" in map(fold, getattr(params, "frameworks", ()))
    )


def _median_threshold(table: Table, params: CheckParams) -> tuple[float, list[str]]:
    """The favourable side is the one strictly beyond the median."""
    median, score = median_score(table, params), nw.col("score")
    higher_is_better = params.measured.favourable
    positive = _scored(table, params).filter(score > median if higher_is_better else score >= median)
    lowest = first_row(positive.select(score.min()), table)["score"]
    note = (
        f"The tool only scores, so a score {'above' if higher_is_better else 'below'} the median, "
        f"{median:g}, stands for the favourable decision. At the threshold in use, the gaps may differ."
    )
    return math.nextafter(median, math.inf) if lowest is None else float(lowest), [note]


def median_score(table: Table, params: CheckParams) -> float:
    """The exact median over everyone with a score, whatever their category."""
    scored = _scored(table, params)
    _total(scored, table, params)
    if not params.count:
        return float(first_row(scored.select(nw.col("score").median()), table)["score"])
    levels = collect(scored.group_by("score").agg(nw.col("n").sum()).sort("score"), table)
    reached = np.cumsum(levels["n"].to_numpy())
    middle = np.searchsorted(reached, [(reached[-1] + 1) // 2, reached[-1] // 2 + 1])
    return float(levels["score"].to_numpy()[middle].mean())


def _total(scored: nw.LazyFrame, table: Table, params: CheckParams) -> int:
    if not (total := int(first_row(scored.select(nw.col("n").sum()), table)["n"] or 0)):
        raise InputError(f"score: column {params.score!r} of {table.name} has no scores to rank. Check it.")
    return total


def score_key(
    table: Table, params: CheckParams, *, few_scores: bool, cells: int
) -> tuple[nw.Expr, int | None]:
    """The score itself where that keeps the counts small, else the middle of its bin; and the bins."""
    score, column = score_of(table, params), nw.col("score")
    wanted = {"rows": nw.len(), "low": column.min(), "high": column.max()}
    finite = _scored(table, params).filter(column.abs() < math.inf)
    found, distinct = first_row(finite.select(**wanted), table), finite.select(column).unique()
    if found["rows"] <= EXACT_ROWS:
        return score, None
    if few_scores and row_count(distinct, table) <= MOST_BINS:
        return score, None
    bins = max(100, min(MOST_BINS, _CELL_BUDGET // max(cells, 1)))
    width = (found["high"] - found["low"]) / bins
    return (((score - found["low"]) / width).floor().clip(0, bins - 1) + 0.5) * width + found["low"], bins


def amount_key(table: Table, params: CheckParams) -> nw.Expr:
    """What keeps different amounts in different cells, for a median: on a large table, a narrow bin."""
    amount = amount_columns(table, params)["amount"]
    if row_count(table.frame.head(EXACT_ROWS + 1), table) <= EXACT_ROWS:
        return amount
    size = (nw.when(amount != 0).then(amount.abs()).log() / _AMOUNT_BIN).floor()
    return 2 * size + (amount < 0).cast(nw.Int32)


def _scored(table: Table, params: CheckParams) -> nw.LazyFrame:
    """The `score` and the people, `n`, of each row inside the filter that has both."""
    scored = inside_filter(table, params).select(score=score_of(table, params), n=people_of(table, params))
    return scored.filter(~nw.col("score").is_null() & (nw.col("n") > 0))


@dataclass(frozen=True)
class MetricNumbers:
    """The numbers of an audit, and the expression for each: null in a row that has none."""

    numbers: dict[str, Number]
    values: dict[str, nw.Expr]

    @property
    def keys(self) -> dict[str, nw.Expr]:
        return {f"has{at}": ~value.is_null() for at, value in enumerate(self.values.values())}


def amount_columns(table: Table, params: CheckParams) -> dict[str, nw.Expr]:
    """Those of the `AMOUNTS` and `rank` that the audit has."""
    named = {key: name for key in AMOUNTS if (name := getattr(params, key))}
    columns = {key: finite_number(table, table.column(name, key)) for key, name in named.items()}
    return columns | ({"rank": nw.col(RANK)} if RANK in table.schema else {})


def measured_numbers(table: Table, params: CheckParams) -> MetricNumbers:
    """The number in each row behind every metric that is a mean, centred on the first rows' median."""
    columns, values, scales = amount_columns(table, params), {}, {}
    for name, metric in AMOUNT_METRICS.items():
        if metric.number and set(metric.numerator) <= set(columns):
            values[name], scales[name] = (
                metric.number(*map(columns.get, metric.numerator)),
                params.scale(name),
            )
    for name, own in params.own_metrics.items():
        values[name], yes_or_no = _own(table, params, f"own_metrics.{name}", own)
        scales[name] = "share" if yes_or_no else "amount"
    if not values:
        return MetricNumbers({}, {})
    first = table.frame.head(_FIRST_ROWS).select(**{f"v{at}": one for at, one in enumerate(values.values())})
    if table.in_database:  # No row is fetched from there, and an outlier only costs the mean some digits.
        first = first.select(
            nw.when(one.abs() < math.inf).then(one).mean() for one in map(nw.col, first.columns)
        )
    centres = [
        np.nan_to_num(column.to_numpy(), posinf=0, neginf=0) for column in collect(first, table).columns
    ]
    numbers = {
        name: Number(scale, float(np.median(centre)) if scale != "share" and len(centre) else 0.0)
        for (name, scale), centre in zip(scales.items(), centres, strict=True)
    }
    return MetricNumbers(numbers, values)


def _own(table: Table, params: CheckParams, parameter: str, own: OwnMetric) -> tuple[nw.Expr, bool]:
    """Each row's number, and whether it is only 1 for positive and 0 for negative."""
    column = table.column(own.of, parameter)
    written = text(table, column)
    seen = distinct_values(table, written, _FEW_ANSWERS)
    answers = {one: key for one in seen if (key := answer_key(one)) not in NO_ANSWER}
    roles = [
        role for role in ("decision", "label", "outcome") if fold(getattr(params, role) or "") == fold(own.of)
    ]
    positive = [one for role in roles for one in getattr(params, f"{role}_positive")]
    in_accounts = table.types.get(fold(column)) == "accounting"
    yes_or_no = (
        len(seen) < _FEW_ANSWERS and not in_accounts and bool(positive or is_yes_no(set(answers.values())))
    )
    value: nw.Expr
    if yes_or_no:
        yes = [one for one, key in answers.items() if key in (spellings_of(positive) or YES)]
        value = nw.when(written.is_in(list(answers) or [""])).then(
            written.is_in(yes or [""]).cast(nw.Float64)
        )
    elif words := distinct_values(table, unreadable(table, column, amounts=True), _FEW_ANSWERS):
        raise not_numbers(parameter, table, column, words)
    else:
        value = finite_number(table, column)
    for condition in (one for conditions in own.among for one in parse_conditions(conditions)):
        value = nw.when(meets(table, condition, parameter, day_first=params.day_first)).then(value)
    return value, yes_or_no


def summands(
    table: Table, params: CheckParams, measured: MetricNumbers
) -> tuple[dict[str, nw.Expr], dict[str, nw.Expr]]:
    """Columns to select beside the keys, and the sums to take of them."""
    columns: dict[str, nw.Expr] = {}
    sums: dict[str, nw.Expr] = {}
    weights: dict[str, nw.Expr | None] = {"w": None}
    if params.count:
        columns["n"] = people_of(table, params)
        weights["w"] = nw.col("n")
        sums |= {"n": nw.col("n").sum(), "fewest": nw.col("n").min()}
    if params.weight:
        columns["weight"] = number(table, table.column(params.weight, "weight"))
        weight = nw.col("weight") * nw.col("n") if params.count else nw.col("weight")
        weights = {"w": weight, "ww": weight * nw.col("weight")}
        sums |= {"w": weight.sum(), "ww": (weight * nw.col("weight")).sum()}
    for at, (name, value) in enumerate(measured.values.items()):
        columns[f"d{at}"], distance = value - measured.numbers[name].centre, nw.col(f"d{at}")
        if name == "mean":
            sums["least"] = distance.min()
        for prefix, term in weights.items():
            for power in range(1, 5 if prefix == "w" else 3):
                term = distance if term is None else term * distance
                sums[f"{prefix}{at}_{power}"] = term.sum()
    return columns, sums


def checked_numbers(cells: pa.Table, kept: np.ndarray, numbers: dict[str, Number]) -> dict[str, Number]:
    """The numbers, with whether the audited amounts are never negative. A sum that overflowed is refused."""
    for at, name in enumerate(numbers):
        if np.isinf(cells[f"w{at}_4"].to_numpy().astype(float)[kept]).any():
            raise InputError(f"own_metrics.{name} has values too large to add up. Correct or rescale them.")
    if "mean" not in numbers:
        return numbers
    least = cells["least"].to_numpy().astype(float)[kept]
    return numbers | {
        "mean": numbers["mean"]._replace(never_negative=not (least < -numbers["mean"].centre).any())
    }


def number_facts(cells: pa.Table, numbers: dict[str, Number]) -> dict[str, np.ndarray]:
    """The sums as means, so that a cell can be split or left out like any other. See `Counts`."""

    def mean(name: str, over: str) -> np.ndarray:
        above, below = (cells[key].to_numpy().astype(float) for key in (name, over))
        return np.nan_to_num(above / np.where((below > 0) & (below < np.inf), below, np.nan))

    weighted = "w" in cells.column_names
    facts = {name: mean(name, "n") for name in ("w", "ww") if weighted}
    for at, name in enumerate(numbers):
        facts[f"{name}:has"] = cells[f"has{at}"].to_numpy()
        facts |= {
            f"{name}:{power}": mean(f"w{at}_{power}", "w" if weighted else "n") for power in range(1, 5)
        }
        facts |= {f"{name}:ww{power}": mean(f"ww{at}_{power}", "ww") for power in (1, 2) if weighted}
    return facts


def numbers_in(sample: Counts) -> dict[str, np.ndarray]:
    """In a sample of rows, each one's number behind every metric that is a mean."""
    facts = nw.from_native(sample.facts)
    return {
        name: metric.number(*map(facts.get_column, metric.numerator)).to_numpy()
        for name, metric in AMOUNT_METRICS.items()
        if metric.number and set(metric.numerator) <= set(sample.facts)
    }


def with_numbers(sample: Counts, params: CheckParams) -> Counts:
    """A sample of rows with the powers of its numbers, as the GROUP BY would give them."""
    facts, numbers = {}, {}
    for name, values in numbers_in(sample).items():
        known = np.isfinite(values)
        centre = float(np.median(values[known])) if known.any() else 0.0
        numbers[name] = Number(params.scale(name), centre, bool((values >= 0).all()))
        facts[f"{name}:has"] = known
        facts |= {f"{name}:{power}": np.nan_to_num(values - centre) ** power for power in range(1, 5)}
    return replace(sample.with_facts(**facts), numbers=numbers)
