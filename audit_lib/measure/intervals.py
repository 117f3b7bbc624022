"""Closed-form intervals and tests, and the corrections for making many.

An interval is (low, high), which are NaN where a denominator is 0.
"""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

Interval = tuple[np.ndarray, np.ndarray]
normal_quantile = NormalDist().inv_cdf
TWO_SIDED_95 = normal_quantile(0.975)
ONE_SIDED_95 = normal_quantile(0.95)
_FEW, _MANY = 30, 100


def share(hits: ArrayLike, total: ArrayLike) -> np.ndarray:
    """hits / total, and NaN where there is no total."""
    total = np.asarray(total, dtype=float)
    return np.asarray(hits, dtype=float) / np.where(total > 0, total, np.nan)


def wilson(hits: ArrayLike, total: ArrayLike, z: float = TWO_SIDED_95) -> Interval:
    """Wilson (1927)."""
    rate, spread = share(hits, total), share(z * z, total)
    centre = (rate + spread / 2) / (1 + spread)
    half = np.sqrt(rate * (1 - rate) * spread + spread * spread / 4) / (1 + spread)
    return np.where(rate == 0, 0.0, centre - half), np.where(rate == 1, 1.0, centre + half)


def smoothed_rate(rate: Any, size: Any) -> tuple[Any, Any]:
    """The rate with one more hit and miss (Agresti and Caffo 2000), and its variance, which is never 0."""
    smoothed = (rate * size + 1) / (size + 2)
    return smoothed, smoothed * (1 - smoothed) / (size + 2)


def estimate_interval(value: np.ndarray, size: np.ndarray, variance: np.ndarray) -> Interval:
    """Of a share with a variance of its own, such as AUC. Without one, or on few, it is Wilson's on `size`.

    For an AUC that is the largest variance that the smaller class allows (Birnbaum and Klose 1957). Up to
    `_MANY`, a symmetric interval is too short on the side of 0.5, so it takes in Wilson's at that variance.
    """
    spread = (variance > 1e-20) & (size >= _FEW)
    size_for_wilson = np.where(spread, share(value * (1 - value), variance), size)
    low, high = wilson(np.nan_to_num(value) * size_for_wilson, size_for_wilson)
    half = TWO_SIDED_95 * np.sqrt(variance)
    least, most = np.maximum(value - half, 0), np.minimum(value + half, 1)
    choices = [~spread, size < _MANY]
    return (
        np.select(choices, [low, np.minimum(low, least)], least),
        np.select(choices, [high, np.maximum(high, most)], most),
    )


def t_quantile(df: ArrayLike, level: float = 0.975) -> np.ndarray:
    from scipy.special import stdtrit

    return stdtrit(df, level)


def t_inflation(size: np.ndarray | int) -> np.ndarray:
    """What a variance that rests on few units must grow by, to be used as if it were known."""
    return (t_quantile(np.maximum(size - 1, 1)) / TWO_SIDED_95) ** 2


def hall(mean: np.ndarray, error: np.ndarray, skew: np.ndarray, df: np.ndarray) -> Interval:
    """Of a mean: the t interval, bent by Hall's (1992) transformation. `skew` is that of the mean itself."""
    slight = np.abs(skew) < 1e-6
    bend = np.where(slight, 1, skew)
    low, high = (
        mean - error * np.where(slight, end, 3 / bend * (np.cbrt(1 + bend * (end - bend / 6)) - 1))
        for end in (t_quantile(df), -t_quantile(df))
    )
    return low, high


def newcombe(k1: ArrayLike, n1: ArrayLike, k2: ArrayLike, n2: ArrayLike, z: float = TWO_SIDED_95) -> Interval:
    """Newcombe's (1998) hybrid score interval for k1/n1 − k2/n2."""
    return combined(share(k1, n1), wilson(k1, n1, z), share(k2, n2), wilson(k2, n2, z))


def combined(
    first: np.ndarray, first_limits: Interval, second: np.ndarray, second_limits: Interval
) -> Interval:
    """The interval of a difference between independent estimates, from the interval of each."""
    (low1, high1), (low2, high2) = first_limits, second_limits
    difference = first - second
    return difference - np.hypot(first - low1, high2 - second), difference + np.hypot(
        high1 - first, second - low2
    )


def koopman(
    k1: ArrayLike, n1: ArrayLike, k2: ArrayLike, n2: ArrayLike, z: ArrayLike = TWO_SIDED_95
) -> Interval:
    """Koopman's (1984) score interval for (k1/n1) / (k2/n2). With k2 = 0 the upper limit is infinite."""
    hits1, total1, hits2, total2 = (np.asarray(count, dtype=float) for count in (k1, n1, k2, n2))
    rate1, rate2 = share(hits1, total1), share(hits2, total2)
    # The score statistic falls as the ratio rises, so bisect on its logarithm, either side of the estimate.
    level = np.broadcast_to(z, np.broadcast_shapes(np.shape(z), rate1.shape, rate2.shape))
    wanted = np.array([level, -level], dtype=float)
    with np.errstate(all="ignore"):
        estimate = np.clip(np.log(rate1 / rate2), -40, 40)
        below, above = np.where(wanted > 0, -40, estimate), np.where(wanted > 0, estimate, 40)
        for _ in range(48):
            middle = (below + above) / 2
            ratio = np.exp(middle)
            b = ratio * (total1 + hits2) + hits1 + total2
            root = np.sqrt(np.maximum(b * b - 4 * ratio * (total1 + total2) * (hits1 + hits2), 0))
            fitted2 = 2 * (hits1 + hits2) / (b + root)
            fitted1 = ratio * fitted2
            variance = fitted1 * (1 - fitted1) / total1 + ratio**2 * fitted2 * (1 - fitted2) / total2
            too_small = rate1 - ratio * rate2 > wanted * np.sqrt(np.maximum(variance, 0))
            below, above = np.where(too_small, middle, below), np.where(too_small, above, middle)
    low, high = np.exp((below + above) / 2)
    undefined = np.isnan(rate1 + rate2) | (hits1 + hits2 == 0)
    low, high = np.where(hits1 == 0, 0.0, low), np.where(hits2 == 0, np.inf, high)
    return np.where(undefined, np.nan, low), np.where(undefined, np.nan, high)


ALPHA = 0.05
POWER = 0.80
_SMALL_EXPECTED = 10
_SINGLE_WEIGHT = 0.8


def two_sided(z: float) -> float:
    """The p-value of a standard normal statistic."""
    return math.erfc(abs(z) / math.sqrt(2))


def pooled_z(k1: float, n1: float, k2: float, n2: float) -> float:
    pooled = (k1 + k2) / (n1 + n2)
    variance = pooled * (1 - pooled) * (1 / n1 + 1 / n2)
    return (k1 / n1 - k2 / n2) / math.sqrt(variance) if variance > 0 else 0.0


def two_rates_p(k1: float, n1: float, k2: float, n2: float) -> float:
    """The score test, or Fisher's exact test where an expected count is under 10."""
    total, hits = n1 + n2, k1 + k2
    if min(n1, n2) * min(hits, total - hits) >= _SMALL_EXPECTED * total:
        return two_sided(pooled_z(k1, n1, k2, n2))
    return exact_p(k1, n1, k2, n2)


def exact_p(k1: float, n1: float, k2: float, n2: float) -> float:
    """Fisher's test of two rates, whose effective counts need not be whole."""
    return fisher_exact(round(k1), round(n1 - k1), round(k2), round(n2 - k2))


@lru_cache(maxsize=100_000)
def fisher_exact(a: int, b: int, c: int, d: int) -> float:
    """Two-sided, for the table [[a, b], [c, d]]. Written out because importing SciPy would double `check`."""
    first = max(0, a - d)
    x = np.arange(first, a + min(b, c), dtype=float)
    steps = np.log((a + b - x) * (a + c - x)) - np.log((x + 1) * (d - a + x + 1))
    log_chance = np.concatenate([[0.0], np.cumsum(steps)])
    chance = np.exp(log_chance - log_chance.max())
    return min(1.0, float(chance[log_chance <= log_chance[a - first] + 1e-7].sum() / chance.sum()))


def holm_weights(single: ArrayLike, *levels: Sequence[Hashable] | np.ndarray) -> np.ndarray:
    """Each test's part of the error allowed: 80% to those of a `single` attribute, and 20% to the rest.

    Either part is split equally by each of `levels` in turn. With none, it is split among the tests.
    """
    tier = np.asarray(single, dtype=bool)
    weights = (
        np.where(tier, _SINGLE_WEIGHT, 1 - _SINGLE_WEIGHT)
        if 0 < tier.sum() < len(tier)
        else np.ones(len(tier))
    )
    parent = pd.factorize(tier)[0]
    for level in levels or [range(len(tier))]:
        own, distinct = pd.factorize(pd.Series(level))
        branch, paths = pd.factorize(parent * (len(distinct) + 1) + own + 1)
        weights = weights / np.bincount(paths // (len(distinct) + 1))[parent]
        parent = branch
    return weights


def weighted_holm(p_values: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
    """Adjusted p-values (Holm 1979). Weights add to 1 at most; the rest is held by tests not made.

    By default they are equal. A test that failed counts as a p-value of 1.
    """
    p = np.nan_to_num(np.asarray(p_values, dtype=float), nan=1.0)
    weight = np.ones(len(p)) / max(len(p), 1) if weights is None else np.asarray(weights, dtype=float)
    order = np.argsort(p / weight, kind="stable")
    left = 1 - np.cumsum(weight[order]) + weight[order]
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] / weight[order] * left)
    return np.minimum(adjusted, 1)


def bonferroni(p_values: ArrayLike, tests: float) -> np.ndarray:
    """Adjusted p-values for some of so many tests, where Holm's method would need them all."""
    return np.minimum(np.multiply(p_values, tests), 1)


def alpha_each(tests: int) -> float:
    """The same correction as a level, for intervals that must all hold at once."""
    return ALPHA / max(tests, 1)


def growth_to_settle(z: float, weight: float) -> float:
    """By what factor a sample must grow to show a gap of the size seen, at 80% power after correction."""
    needed = normal_quantile(1 - ALPHA * weight / 2) + normal_quantile(POWER)
    return (needed / z) ** 2 if z else math.nan
