"""Means over cases, and how far they can be trusted.

Scores come as (cases, classes), with NaN where a class is left out of a case. Cases are what is
resampled, since the organs of one patient are not independent. All draws are seeded.
"""

from itertools import product

import numpy as np

RESAMPLES = 2000
FLIPS = 2**14
MIN_INTERVAL_CASES = 5  # resampling fewer gives an interval that is far too narrow
_BATCH = 250  # draws held in memory at once


def mean_score(scores: np.ndarray) -> float | None:
    """The mean over cases, then over classes; None if there is no score at all."""
    mean = _weighted_means(scores, np.ones((1, len(scores))))[0]
    return None if np.isnan(mean) else float(mean)


def standard_deviation(scores: np.ndarray) -> float | None:
    """The sample deviation of the cases' means over classes; None with under two scored cases."""
    scores = _scored(scores)
    return float(np.std(np.nanmean(scores, axis=1), ddof=1)) if len(scores) > 1 else None


def bootstrap_interval(scores: np.ndarray) -> tuple[float, float] | None:
    """The 95% percentile interval of `mean_score`; None with too few scored cases."""
    scores = _scored(scores)
    count = len(scores)
    if count < MIN_INTERVAL_CASES:
        return None
    random = np.random.default_rng(0)
    means = []
    for _ in range(RESAMPLES // _BATCH):
        drawn = random.integers(count, size=(_BATCH, count)) + count * np.arange(_BATCH)[:, None]
        times_drawn = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        means.append(_weighted_means(scores, times_drawn.astype(float)))
    low, high = np.percentile(np.concatenate(means), [2.5, 97.5])
    return float(low), float(high)


def paired_p_value(differences: np.ndarray) -> float | None:
    """A two-sided permutation test of "the mean difference is zero", swapping sides case by case.

    Exact for up to 14 cases, and from random swaps beyond. None with fewer than two scored cases.
    """
    differences = _scored(differences)
    count = len(differences)
    if count < 2:
        return None
    # The mean is linear in the cases, so swapping a case's sides flips the sign of its share.
    scored = np.sum(~np.isnan(differences), axis=0).clip(min=1)
    shares = np.nansum(differences / scored, axis=1)
    if 2**count <= FLIPS:
        totals = np.array(list(product((1, -1), repeat=count))) @ shares
    else:
        random = np.random.default_rng(0)
        swaps = (random.choice((1.0, -1.0), (_BATCH, count)) for _ in range(FLIPS // _BATCH))
        totals = np.concatenate([[shares.sum()], *(signs @ shares for signs in swaps)])
    return float(np.mean(np.abs(totals) >= abs(shares.sum()) - 1e-12))


def holm(p_values: list[float | None]) -> list[float | None]:
    """Holm's correction for testing several classes at once."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    corrected, highest = list(p_values), 0.0
    for rank, (p, index) in enumerate(ranked):
        corrected[index] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return corrected


def _scored(scores: np.ndarray) -> np.ndarray:
    return scores[~np.isnan(scores).all(axis=1)]


def _weighted_means(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(cases, classes), (draws, cases) -> (draws,)."""
    counts = weights @ ~np.isnan(scores)
    with np.errstate(invalid="ignore"):
        by_class = weights @ np.nan_to_num(scores) / counts
        return np.nansum(by_class, axis=1) / np.sum(counts > 0, axis=1)
