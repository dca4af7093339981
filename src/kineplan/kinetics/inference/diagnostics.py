"""Whether chains have mixed: rank-normalised split R-hat and effective sizes (Vehtari and others 2021)."""

import numpy as np
from scipy.special import ndtri


def r_hat(draws: np.ndarray) -> float:
    """Of chains × draws: the larger of that of the ranks, and that of the distances from the median."""
    halves = _split(draws)
    return max(_r_hat(_normal_scores(halves)), _r_hat(_normal_scores(abs(halves - np.median(halves)))))


def bulk_size(draws: np.ndarray) -> float:
    """The number of independent draws that would fix the centre as well."""
    return _effective_size(_normal_scores(_split(draws)))


def tail_size(draws: np.ndarray) -> float:
    """The same for the worse of the 5% and 95% quantiles."""
    return min(_effective_size(1.0 * _split(draws <= np.quantile(draws, level))) for level in (0.05, 0.95))


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.vstack([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    _, which, ties = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = ties.cumsum() - (ties - 1) / 2
    return ndtri((ranks[which].reshape(draws.shape) - 3 / 8) / (draws.size + 1 / 4))


def _variances(draws: np.ndarray) -> tuple[float, float]:
    """The variance within chains, and that of the posterior as all chains estimate it."""
    return draws.var(axis=1, ddof=1).mean(), draws.var(axis=1).mean() + draws.mean(axis=1).var(ddof=1)


def _r_hat(draws: np.ndarray) -> float:
    within, overall = _variances(draws)
    if within < 1e-20:
        return np.inf if overall > 1e-20 else 1.0
    return float(np.sqrt(overall / within))


def _effective_size(draws: np.ndarray) -> float:
    """Autocorrelations are summed in pairs for as long as those are positive and fall (Geyer 1992)."""
    length = draws.shape[1]
    within, overall = _variances(draws)
    if overall < 1e-20:
        return float(draws.size)
    power = abs(np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * length)) ** 2
    covariances = np.fft.irfft(power)[:, :length].mean(axis=0) / length
    correlations = 1 - (within - covariances) / overall
    correlations[0] = 1
    pairs = correlations[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    steps = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1
    return float(draws.size / max(steps, 1 / np.log10(draws.size)))
