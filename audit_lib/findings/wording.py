"""How a rate and a comparison read, in the terminal, the report, the findings and the model card alike."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

from audit_lib.data.counts import UNSPECIFIED
from audit_lib.measure.comparisons import RATIOS
from audit_lib.measure.sums import where_of
from audit_lib.metrics import METRICS
from audit_lib.params.decisions import CheckParams
from audit_lib.params.types import AmountLimit
from audit_lib.text import lines, listed, percent, plural, points, sentences

HIDDEN, INSUFFICIENT = "hidden", "insufficient data"
WITHHELD = "The figures are hidden to protect small counts."
# Shares whose numerator and denominator are no counts of people.
_UNCOUNTED = ("auc", "f1")


class _Titles(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return METRICS[name].title


METRIC_NAMES = _Titles({name: metric.title for name, metric in METRICS.items()})
# Each standing, most urgent first: as a label, and completing "the gap is …".
STANDINGS = {
    "breach": ("exceeds the limit", "over its limit, and statistically significant"),
    "favoured": (
        "better off; exceeds the limit",
        "over its limit, in favour of people whose group is unspecified",
    ),
    "small_group": (
        "exceeds the limit; small group",
        "statistically significant and exceeds its limit, in a group too small to be sure by how much",
    ),
    "unconfirmed": (
        "exceeds the limit; not significant",
        "over its limit, but not statistically significant",
    ),
    "unsettled": ("within the limit; uncertain", "within its limit, but not certainly"),
    "settled": ("within the limit", "within its limit"),
    "adjusted": ("not judged: the adjusted gap decides", "not judged, because the adjusted gap decides"),
    "set_aside": ("not judged: set aside", "not judged, as `metrics` leaves out the selection rate"),
    "non_answer": ("not judged: not disclosed", "not judged, as those who did not disclose are not a group"),
    "insufficient": (INSUFFICIENT, "not judged, for lack of data"),
}


class Rate(Protocol):
    """A row of `rates`."""

    metric: str
    numerator: float
    denominator: float
    value: float
    low: float
    high: float
    insufficient: bool


class Comparison(Protocol):
    """A judged row of `comparisons`."""

    kind: str
    truth: str
    attribute: str
    group: str
    reference: str
    metric: str
    group_numerator: float
    group_denominator: float
    group_value: float
    reference_numerator: float
    reference_denominator: float
    reference_value: float
    value: float
    low: float
    high: float
    limit: float
    status: str
    standing: str
    significant: bool
    role: str
    past_limit: bool
    past_critical: bool


@dataclass(frozen=True)
class Worded:
    """A comparison in plain text. Figures that cannot be given are empty."""

    who: str  # "women against men"
    measure: str  # "true positive rate by the outcome", "impact ratio"
    result: str  # "exceeds the limit"
    reading: str  # "over its limit, and statistically significant"
    withheld: str = ""  # why there is no size
    sides: tuple[str, ...] = ()  # the group's rate and the other's, or their counts on insufficient data
    size: str = ""  # a gap in points or in an amount's unit, or a ratio
    interval: str = ""

    @property
    def cell(self) -> str:
        """The size over its interval, or why there is none."""
        return self.withheld or lines(self.size, self.interval)


def worded(row: Comparison, params: CheckParams | None = None) -> Worded:
    """A gap is signed, group minus reference, unless the row comes from `harms.worse_first`.

    The sides of a ratio are rates of the favourable decision or of the harm, so only `params` can give them.
    """
    result, reading = STANDINGS[row.standing]
    if row.standing == "breach" and (row.status == "critical" or row.past_critical):
        result = "exceeds the critical limit"
    if row.status == "fail" and getattr(row, "only_spaces", False):
        result, reading = "exceeds the limit, in white space only", "over its limit, in white space only"
    names = (
        f"{row.group} against {row.reference}",
        measure_of(row),
        result,
        reading,
    )
    if is_hidden(row):
        return Worded(*names, withheld=HIDDEN)
    size, ends = _size(row, params)
    ends += ", from rounded counts" if ends and _is_rounded(row) else ""
    if "insufficient" in (row.standing, row.status):
        undefined = math.isnan(row.value) and row.group_denominator and row.reference_denominator
        why = "undefined: both rates are 0" if undefined and row.kind in RATIOS else INSUFFICIENT
        return Worded(*names, withheld=why, sides=_sides(row, params, counts=True), interval=ends)
    return Worded(*names, sides=_sides(row, params, counts=False), size=size, interval=ends)


def _size(row: Comparison, params: CheckParams | None) -> tuple[str, str]:
    if row.kind in RATIOS:
        limits = (row.limit, params.limits.impact_critical) if params else (row.limit,)
        return ratio_text(row.value, *limits), interval(row.low, row.high, ratio=True)
    if scale_of(row) == "size":
        return f"{ratio_text(row.value, row.limit, 1 / row.limit)}×", interval(row.low, row.high, ratio=True)
    turned = hasattr(row, "gap")
    stem = "gap" if turned else "difference" if scale_of(row) == "amount" else ""
    gap, low, high = (
        getattr(row, name)
        for name in ((stem, f"{stem}_low", f"{stem}_high") if stem else ("value", "low", "high"))
    )
    if scale_of(row) == "amount":
        size, least, most = amounts(gap, low, high, signed=not turned)
        return f"{size} ({_relative_size(row)})", f"{least} to {most}"
    return gap_points(gap, row.limit, signed=not turned), interval(low, high, signed=not turned)


def _sides(row: Comparison, params: CheckParams | None, *, counts: bool) -> tuple[str, ...]:
    if scale_of(row) != "share":
        return () if counts and not row.significant else amounts(row.group_value, row.reference_value)
    if row.metric in _UNCOUNTED:
        return () if counts else (level(row.metric, row.group_value), level(row.metric, row.reference_value))
    sides = [
        (row.group_numerator, row.group_denominator),
        (row.reference_numerator, row.reference_denominator),
    ]
    sides = sides if counts else [(row.group_value, 1), (row.reference_value, 1)]
    if row.kind in RATIOS:
        if params is None:
            return ()
        if (row.kind == "impact") != params.lower_is_worse(row.metric):
            sides = [(total - hits, total) for hits, total in sides]
    return tuple(count_of(hits, total) if counts else percent(hits / total) for hits, total in sides)


def rate_cell(rate: Rate) -> str:
    """The value over its counts and interval. On insufficient data: no value, only the counts and the
    interval.
    """
    if is_hidden(rate):
        return HIDDEN
    if math.isnan(rate.value) and math.isnan(rate.low):
        return lines(INSUFFICIENT, "no such records")
    if scale_of(rate) != "share":
        value, low, high = amounts(rate.value, rate.low, rate.high)
        return lines(
            INSUFFICIENT if rate.insufficient else value,
            plural(rate.denominator, "record"),
            f"{low} to {high}",
        )
    counts = "" if rate.metric in _UNCOUNTED else count_of(rate.numerator, rate.denominator)
    counts = f"about {counts}" if counts and _is_rounded(rate) else counts
    if rate.insufficient:
        # No percentage at all, so that none is taken for the rate.
        return lines(INSUFFICIENT, counts, f"between {rate.low:.2f} and {rate.high:.2f}")
    return lines(level(rate.metric, rate.value), counts, rate_interval(rate))


def rate_interval(rate: Rate) -> str:
    return " to ".join(levels(rate, rate.low, rate.high))


def scale_of(row: object) -> str:
    return str(getattr(row, "scale", "share"))


def levels(row: Rate | Comparison, *values: float) -> tuple[str, ...]:
    """Values of a row's metric."""
    return tuple(level(row.metric, one) for one in values) if scale_of(row) == "share" else amounts(*values)


def amounts(*values: float, signed: bool = False) -> tuple[str, ...]:
    """To the same decimals: three figures of the largest, and two of the distance between them."""
    known = [one for one in values if math.isfinite(one)] or [0]
    sizes = ((max(map(abs, known)), 2), (max(known) - min(known), 1))
    digits = min(9, max([0, *(more - math.floor(math.log10(size)) for size, more in sizes if size)]))
    if len(known) == 3 and known[2] > known[1]:
        # An estimate and its interval: two figures of the width are all that mean anything.
        digits = min(9, max(0, 1 - math.floor(math.log10(known[2] - known[1]))))
    shown = (format(round(one, digits) + 0.0, f"{'+' if signed else ''},.{digits}f") for one in values)
    return tuple(
        text.replace("-", "−") if math.isfinite(one) else "unknown"
        for text, one in zip(shown, values, strict=True)
    )


def deviations(value: float, limit: float) -> str:
    """The size of a standardised difference."""
    return "endless" if math.isinf(value) else ratio_text(abs(value), limit, digits=2)


def _relative_size(row: Any) -> str:
    """A gap in a mean as a percentage where its limit is one, and otherwise in standard deviations."""
    if row.limit_unit == "%" and 0 < row.limit < math.inf:
        return f"{ratio_text(abs(row.value) * row.stated_limit / row.limit, row.stated_limit, digits=1)}%"
    return f"{deviations(row.value, row.limit)} SD"


def bound_text(size: float, scale: str, limit: float = math.nan) -> str:
    """A limit, or the largest that a gap could be, with its unit."""
    if scale == "share":
        return f"{100 * size:g} points" if math.isnan(limit) else f"{points(size)} points"
    figure = f"{size:.3g}" if math.isnan(limit) else ratio_text(size, limit, digits=2)
    return f"{figure} standard deviations" if scale == "amount" else f"a ratio of {figure}"


def target_text(metric: str, scale: str, params: CheckParams) -> str:
    """A metric's target with its unit."""
    if scale != "amount":
        return bound_text(params.target(metric, scale), scale)
    always = params.amount_limits(metric, never_negative=False)
    rest = [one for one in params.amount_limits(metric) if one not in always]
    return listed(map(str, always)) + "".join(f" (and {one}, if no amount is negative)" for one in rest)


def limit_text(row: Any, size: float | None = None) -> str:
    """A comparison's limit, or another `size` on its scale, in the unit that the limit was stated in."""
    unit = getattr(row, "limit_unit", None)
    if unit not in ("%", "units"):
        return bound_text(row.limit, row.scale) if size is None else bound_text(size, row.scale, row.limit)
    if size is None or not 0 < row.limit < math.inf:
        return str(AmountLimit(row.stated_limit, unit))
    return str(AmountLimit(float(f"{size * row.stated_limit / row.limit:.3g}"), unit))


def _is_rounded(row: object) -> bool:
    return getattr(row, "rounded", False) is True


def is_hidden(row: object) -> bool:
    """Tables have a `hidden` column only where small counts are hidden."""
    return bool(getattr(row, "hidden", False))


def measure(kind: str, metric: str, truth: str = "label") -> str:
    name = f"{kind} ratio" if kind in RATIOS else METRIC_NAMES[metric]
    if kind == "rare" and metric not in METRICS:
        name = f"ratio of the harm in {METRIC_NAMES[metric]}"
    elif kind == "rare":
        name = "harm ratio" if metric == "selection_rate" else "harm ratio for wrong decisions"
    return f"{name} by the outcome" if truth == "outcome" else name


def measure_of(row: Comparison) -> str:
    """With its tier or class, and its segment."""
    segment, tier = where_of(row)
    segment = segment if isinstance(getattr(row, "segment_of", None), str) else ""
    part = part_text(tier, segment, getattr(row, "segment_of", ""))
    return sentences(measure(row.kind, row.metric, row.truth) + part, scope_of(row))


def scope_of(row: object) -> str:
    """What a further comparison holds equal or is confined to: "at equal job"."""
    return scope if isinstance(scope := getattr(row, "scope", None), str) else ""


def part_text(tier: str, segment: str, column: str) -> str:
    """To follow a measure. A bare number or a missing value would not say what it is a value of."""
    bare = column and (segment.isdigit() or segment == UNSPECIFIED)
    return (tier and f" for “{tier}”") + (
        segment and (f" where {column} is {segment}" if bare else f" in {segment}")
    )


def level(metric: str, value: float) -> str:
    if METRICS[metric].scale != "share":
        return amounts(value)[0]
    return f"{value:.3f}" if metric == "auc" else percent(value)


def number(value: float) -> str:
    """To three figures, or whole from 1,000."""
    return (f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.3g}").replace("-", "−")


def count_of(hits: float, total: float) -> str:
    return f"{hits:,.0f} of {total:,.0f}"


def ratio_text(ratio: float, *limits: float, digits: int = 3) -> str:
    """With enough digits that a ratio over its limit never reads as the limit."""
    if not math.isfinite(ratio):
        return "undefined"
    digits = next((enough for enough in range(digits, 9) if round(ratio, enough) not in limits), digits)
    return f"{ratio:.{digits}f}"


def gap_points(gap: float, limit: float, *, signed: bool = False) -> str:
    """With enough digits that a gap over its limit never reads as the limit."""
    if round(abs(gap), 9) > limit and points(abs(gap)) == points(limit):
        sign = "−" if gap < 0 else "+" if signed else ""
        return sign + ratio_text(100 * abs(gap), round(100 * limit, 9))
    return points(gap, signed=signed)


def interval(low: float, high: float, *, ratio: bool = False, signed: bool = False) -> str:
    """Of a gap in points, or of a ratio."""
    if math.isnan(low):
        return ""
    least, most = (ratio_text(end) if ratio else points(end, signed=signed) for end in (low, high))
    return f"{least} to {most}" if math.isfinite(high) else f"{least} or more"


def gap_text(gap: float, low: float, high: float) -> str:
    return f"{points(gap)} points (95% interval {interval(low, high)})"


def p_text(p: float, name: str = "p") -> str:
    if math.isnan(p):
        return ""
    return f"{name} < 0.001" if p < 0.001 else f"{name} = {p:.3f}"
