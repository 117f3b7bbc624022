"""Comparing two means: in standard deviations on the scale `amount`, and as a ratio on `size`."""

import math
from typing import Any

import numpy as np

from audit_lib.measure.intervals import ONE_SIDED_95, TWO_SIDED_95, combined, share, two_sided
from audit_lib.measure.sums import SIDES, Columns
from audit_lib.metrics import DEFAULT_TARGETS, METRICS
from audit_lib.params.decisions import CheckParams

# People for each degree of freedom: about half of the kurtosis.
_HEAVY = 10
# Three standard errors of a normal sample's skewness, which is √(6 / n), on the scale of the mean's times n.
_EVIDENT_SKEW = 3 * math.sqrt(6)
_FEW_DEGREES, _APART = 20, 1.25


def pooled_sd(sd1: np.ndarray, n1: np.ndarray, sd2: np.ndarray, n2: np.ndarray) -> np.ndarray:
    """As in Cohen's d."""
    return np.sqrt(share((n1 - 1) * sd1**2 + (n2 - 1) * sd2**2, n1 + n2 - 2))


def ratio_of_means(pairs: Columns) -> np.ndarray:
    """Rows of ratios, lower and upper limits, from each side's interval. A negative mean has no ratio."""
    with np.errstate(all="ignore"):
        own, other = (
            np.log(np.maximum([pairs[f"{side}_{name}"] for name in ("value", "low", "high")], 0))
            for side in SIDES
        )
        figures = np.exp(
            [own[0] - other[0], *combined(own[0], (own[1], own[2]), other[0], (other[1], other[2]))]
        )
    figures[1:] = np.where(np.isnan(figures[1:]), figures[0], figures[1:])
    figures[:, (pairs["difference"] == 0) & np.isinf(own[0])] = 1
    return np.where((pairs["group_value"] < 0) | (pairs["reference_value"] < 0), np.nan, figures)


def on_scale(pairs: Columns, figures: np.ndarray) -> np.ndarray:
    """Differences in standard deviations. Between two groups with no spread, any difference is endless."""
    sd = pooled_sd(*(pairs[f"{side}_{name}"] for side in SIDES for name in ("sd", "denominator")))
    with np.errstate(all="ignore"):
        return np.where(figures == 0, 0.0, figures / sd)


def amount_sizes(pairs: Columns) -> np.ndarray:
    """Rows of `value`, `low`, `high` and `bound`, each on the comparison's own scale."""
    standardised = on_scale(pairs, np.array([pairs[f"difference{end}"] for end in ("", "_low", "_high")]))
    size = pairs["scale"] == "size"
    figures = np.where(size, ratio_of_means(pairs), standardised)
    with np.errstate(all="ignore"):
        value, *ends = np.where(size, np.log(figures), figures)
        bound = np.abs(value + (np.array(ends) - value) * ONE_SIDED_95 / TWO_SIDED_95).max(axis=0)
        bound = np.where(np.isinf(value), np.inf, bound)
        return np.array([*figures, np.where(size, np.exp(bound), bound)])


def strictest_limits(pairs: Columns, among: np.ndarray, params: CheckParams) -> tuple[np.ndarray, ...]:
    """The strictest of each mean's limits: in standard deviations, and its size and unit as stated."""
    sd = pooled_sd(*(pairs[f"{side}_{name}"] for side in SIDES for name in ("sd", "denominator")))
    units: dict[str, Any] = {"%": np.abs(pairs["reference_value"]) / 100, "units": 1.0}
    strictest, stated = np.full((2, len(sd)), np.nan)
    unit, never_negative = (
        np.full(len(sd), None, dtype=object),
        bool(np.any(pairs.get("never_negative", False))),
    )
    for metric in set(pairs["metric"][among]):
        for limit in params.amount_limits(metric, never_negative=never_negative):
            size = np.full(len(sd), limit.size)
            if limit.unit != "sd":
                amount = limit.size * units[limit.unit]
                # With no spread, any gap is endless in standard deviations, so the amounts decide.
                without_spread = np.where(
                    np.abs(pairs["difference"]) <= amount, np.inf, DEFAULT_TARGETS["amount"]
                )
                size = np.where(sd == 0, without_spread, share(amount, sd))
            stricter = among & (pairs["metric"] == metric) & (np.isnan(stated) | (size < strictest))
            strictest[stricter], stated[stricter], unit[stricter] = size[stricter], limit.size, limit.unit
    return strictest, stated, unit


def heavy_tailed(pairs: Columns) -> np.ndarray:
    """Where extreme values inflate the standard deviation, so that a gap measured in it cannot pass.

    Tails are heavy, and either about ten people hold the variance or the means may be a quarter apart.
    """
    df = np.array([pairs[f"{side}_df"] for side in SIDES])
    heavy = df * _HEAVY < np.array([pairs[f"{side}_effective"] for side in SIDES])
    _, low, high = ratio_of_means(pairs)
    apart = (pairs["metric"] != "mean_error") & ((low * _APART < 1) | (high > _APART))
    # Exposure is bounded, and the top of a long list is judged by itself.
    is_amount = (pairs["scale"] == "amount") & ~np.isin(pairs["metric"], ("exposure", "median"))
    return is_amount & (heavy & ((df < _FEW_DEGREES) | apart)).any(axis=0)


def excess(value: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """A gap's size whichever way it goes, to set against its limit."""
    with np.errstate(all="ignore"):
        return np.where(scale == "size", np.maximum(value, 1 / value), np.abs(value))


def two_means(pairs: Columns, row: int) -> tuple[float, float]:
    """The statistic and p-value of the weaker of Welch's test and the pooled one. Skew misleads either.

    A clearly skewed sample may have missed part of its tail. The gap must then exceed its margin of error
    even with one more value as far out as those seen.
    """
    from scipy.special import stdtr

    (k1, n1, sd1, size1, df1), (k2, n2, sd2, size2, df2) = (
        [pairs[f"{side}_{name}"][row] for name in ("numerator", "denominator", "sd", "effective", "df")]
        for side in SIDES
    )
    if not pairs["difference"][row] or min(size1, size2) <= 0:
        return 0.0, 1.0
    one, other, difference = sd1**2 / size1, sd2**2 / size2, k1 / n1 - k2 / n2
    if not one + other:
        # Two constants: the chance of so clean a split when people are dealt out at random.
        ways = math.lgamma(size1 + size2 + 1) - math.lgamma(size1 + 1) - math.lgamma(size2 + 1)
        return math.copysign(math.sqrt(2 * ways), difference), min(1.0, 2 * math.exp(-ways))
    pooled = (size1 * sd1**2 + size2 * sd2**2) / (size1 + size2) * (1 / size1 + 1 / size2)
    welch_df = (one + other) ** 2 / (one**2 / df1 + other**2 / df2)
    tests = [(difference / math.sqrt(one + other), welch_df), (difference / math.sqrt(pooled), df1 + df2)]
    t, p_value = max(((t, float(2 * stdtr(df, -abs(t)))) for t, df in tests), key=lambda test: test[1])
    if unseen := _unseen_tail(pairs, row):
        gap, low, high = (pairs[f"difference{end}"][row] for end in ("", "_low", "_high"))
        z = TWO_SIDED_95 * max(abs(gap) - unseen, 0) / (gap - low if gap > 0 else high - gap)
        p_value = max(p_value, two_sided(z))
    return t, p_value


def _unseen_tail(pairs: Columns, row: int) -> float:
    """How far one more value in a clearly skewed side's tail would close the gap.

    The cube root of the summed cubes stands for that value's distance from the mean.
    """
    closing = 0.0
    for side, sign in zip(SIDES, np.sign(pairs["difference"][row]) * np.array([-1, 1]), strict=True):
        skew, sd, size = (pairs[f"{side}_{name}"][row] for name in ("skew", "sd", "effective"))
        if sign * skew * size > _EVIDENT_SKEW and not METRICS[pairs["metric"][row]].root:
            closing += np.cbrt(abs(skew)) * sd / math.sqrt(size)
    return closing


def limit_as_amount(comparison: Any) -> float:
    """The limit of a gap in a mean, which is kept in standard deviations, in the amount's unit."""
    return comparison.limit * abs(comparison.difference / comparison.value) if comparison.value else np.nan
