"""Aggregates over runs and tasks, as Agarwal et al. 2021 define them, with honest intervals.

Every function takes one array of scores for each task. Run counts may differ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from stitchrl.study.schema import Interval

METRICS = ("iqm", "mean", "median")
LEVEL = 0.95
AGGREGATE_RESAMPLES = 50_000
PAIRWISE_RESAMPLES = 2_000
_TAILS = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
_Z = stats.norm.ppf(_TAILS[1])

Samples = Sequence[np.ndarray]


class Estimate(NamedTuple):
    value: float
    low: float = np.nan  # NaN where a task has a single run, which shows nothing of the spread
    high: float = np.nan


def _repeated(*sides: Samples) -> bool:
    return all(len(scores) > 1 for side in sides for scores in side)


def _resample(samples: Samples, statistic: object, resamples: int) -> np.ndarray:
    """The stratified bootstrap: runs are drawn within each task, and tasks never are."""
    return stats.bootstrap(
        samples,
        statistic,
        n_resamples=resamples,
        batch=max(1, 2**21 // sum(map(len, samples))),
        vectorized=True,
        method="percentile",
        rng=np.random.default_rng(0),
    ).bootstrap_distribution


def _metrics_and_task_means(*samples: np.ndarray, axis: int = -1) -> np.ndarray:
    means = np.stack([scores.mean(axis) for scores in samples])
    pooled = np.sort(np.concatenate(samples, axis), axis)
    quarter = pooled.shape[axis] // 4
    iqm = pooled[..., quarter : pooled.shape[axis] - quarter].mean(axis)
    return np.stack([iqm, means.mean(0), np.median(means, 0), *means])


def _degrees_of_freedom(metric: np.ndarray, task_means: np.ndarray, runs: np.ndarray) -> float:
    """Satterthwaite's, from the part of the metric's bootstrap variance that each task explains."""
    centred = task_means - task_means.mean(1, keepdims=True)
    variances = np.square(centred).mean(1)
    covariances = centred @ (metric - metric.mean()) / len(metric)
    parts = np.square(covariances) / np.where(variances > 0, variances, 1) * runs / (runs - 1)
    if not parts.any():
        return runs.min() - 1
    shares = parts / parts.sum()
    return 1 / (np.square(shares) / (runs - 1)).sum()


def aggregate(
    samples: Samples, interval: Interval = "t", resamples: int = AGGREGATE_RESAMPLES
) -> dict[str, Estimate]:
    """IQM, mean and median.

    With few runs the bootstrap understates the variance by (n − 1)/n, and its percentiles ignore
    that the variance is itself an estimate. The `t` interval repairs both.
    """
    values = _metrics_and_task_means(*samples)
    if not _repeated(samples):
        return {name: Estimate(values[index]) for index, name in enumerate(METRICS)}
    draws = _resample(samples, _metrics_and_task_means, resamples)
    runs = np.array([len(scores) for scores in samples])
    estimates = {}
    for name, value, metric in zip(METRICS, values, draws, strict=False):
        if interval == "percentile":
            estimates[name] = Estimate(value, *np.quantile(metric, _TAILS))
            continue
        error = metric.std() * np.sqrt(np.mean(runs / (runs - 1)))
        freedom = _degrees_of_freedom(metric, draws[len(METRICS) :], runs)
        reach = stats.t.ppf(_TAILS[1], freedom) * error
        estimates[name] = Estimate(value, value - reach, value + reach)
    return estimates


def _improvement(*samples: np.ndarray, axis: int = -1) -> np.ndarray:
    tasks = len(samples) // 2
    signs = (
        np.sign(x[..., :, None] - y[..., None, :]).mean((-1, -2))
        for x, y in zip(samples[:tasks], samples[tasks:], strict=True)
    )
    return (1 + sum(signs) / tasks) / 2  # type: ignore[return-value]


def probability_of_improvement(x: Samples, y: Samples, interval: Interval = "t") -> Estimate:
    """The chance that a run of x beats a run of y on a task drawn at random; a tie counts half."""
    value = float(_improvement(*x, *y))
    if not _repeated(x, y):
        return Estimate(value)
    if interval == "percentile":
        draws = _resample([*x, *y], _improvement, PAIRWISE_RESAMPLES)
        return Estimate(value, *np.quantile(draws, _TAILS))

    # When three runs beat three others, every resample agrees, and a bootstrap claims certainty.
    # Newcombe's score interval asks instead which true values could have given this one.
    m, n = (np.array([len(scores) for scores in side]) for side in (x, y))

    def excess(p: float) -> float:
        shape = 1 + ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        return abs(value - p) - _Z * np.sqrt((p * (1 - p) * shape / (m * n)).sum()) / len(m)

    inner = min(max(value, 1e-9), 1 - 1e-9)
    low = optimize.brentq(excess, 0, inner) if value > 0 else 0.0
    high = optimize.brentq(excess, inner, 1) if value < 1 else 1.0
    return Estimate(value, low, high)


def performance_profile(
    samples: Samples, thresholds: np.ndarray, interval: Interval = "t"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The share of all runs strictly above each threshold, with a pointwise band."""

    def shares(*scores: np.ndarray, axis: int = -1) -> np.ndarray:
        pooled = np.concatenate(scores, axis)
        return np.stack([(pooled > threshold).mean(axis) for threshold in thresholds])

    share = shares(*samples)
    if not _repeated(samples):
        return share, np.full_like(share, np.nan), np.full_like(share, np.nan)
    if interval == "percentile":
        low, high = np.quantile(_resample(samples, shares, PAIRWISE_RESAMPLES), _TAILS, axis=-1)
        return share, low, high
    # Wilson's interval. It takes no credit for the strata, so it errs on the wide side.
    runs = sum(map(len, samples))
    centre = (share + _Z**2 / (2 * runs)) / (1 + _Z**2 / runs)
    reach = _Z * np.sqrt(share * (1 - share) / runs + (_Z / (2 * runs)) ** 2) / (1 + _Z**2 / runs)
    return share, centre - reach, centre + reach
