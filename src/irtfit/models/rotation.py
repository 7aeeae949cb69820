"""Loadings, and a solution's uncorrelated basis: varimax, ordered and oriented by a fixed rule."""

import numpy as np

from irtfit.arrays import Floats

LOGISTIC_TO_NORMAL = 1.702


def loadings_of(slopes: Floats, covariance: Floats | None = None) -> Floats:
    """Standardised loadings, from slopes on the logistic scale. By default the factors are standard."""
    covariance = np.eye(slopes.shape[1]) if covariance is None else covariance
    variances = LOGISTIC_TO_NORMAL**2 + (slopes @ covariance * slopes).sum(axis=1, keepdims=True)
    return slopes * np.sqrt(covariance.diagonal() / variances)


def orientation(slopes: Floats) -> Floats:
    """The sign for each factor that makes the sum of its loadings positive."""
    return np.where(loadings_of(slopes).sum(axis=0) < 0, -1.0, 1.0)


def rotate(slopes: Floats) -> Floats:
    """Slopes in the varimax basis of their loadings, with the strongest factor first."""
    factors, loadings = slopes.shape[1], loadings_of(slopes)
    first, second = np.triu_indices(factors, 1)
    # Pairs with the same sum share no factor, so they turn together.
    sums = (first + second - 1) % factors
    rounds = [(first[sums == total], second[sums == total]) for total in np.unique(sums)]
    rows = np.vstack([loadings, slopes]).T.copy()
    for _ in range(200):
        largest_turn = 0.0
        for one, other in rounds:
            pairs = rows[one] + 1j * rows[other]
            angles = np.angle(_spread(pairs[:, : len(slopes)])) / 4
            pairs *= np.exp(-1j * angles)
            rows[one], rows[other] = pairs.real, pairs.imag
            largest_turn = max(largest_turn, np.abs(angles).max())
        if largest_turn < 1e-10:
            break
    slopes = rows[:, len(slopes) :].T
    slopes = slopes[:, np.argsort(-(loadings_of(slopes) ** 2).sum(axis=0), kind="stable")]
    return slopes * orientation(slopes)


def constraints(slopes: Floats) -> Floats:
    """Constraints x items x factors: the changes of the slopes that would leave the varimax basis.

    They are the gradients of each pair's angle from varimax. Holding those at zero fixes the rotation.
    """
    loadings, (first, second) = loadings_of(slopes), np.triu_indices(slopes.shape[1], 1)
    pairs = loadings.T[first] + 1j * loadings.T[second]
    squares, spread = pairs**2, _spread(pairs)
    by_pair = (squares - squares.mean(axis=1, keepdims=True)) * pairs * np.exp(-1j * np.angle(spread))
    found, each = np.zeros((len(first), *slopes.shape)), np.arange(len(first))
    found[each, :, first], found[each, :, second] = by_pair.imag, by_pair.real
    # The loadings l = a / r change by (da - l (l . da)) / r.
    found -= loadings * (found * loadings).sum(axis=2, keepdims=True)
    found /= np.sqrt(LOGISTIC_TO_NORMAL**2 + (slopes**2).sum(axis=1, keepdims=True))
    return np.asarray(found / (np.linalg.norm(found, axis=(1, 2), keepdims=True) + 1e-300))


def _spread(pairs: np.ndarray) -> np.ndarray:
    """For pairs x items of loadings x + iy, Kaiser's closed form: four times the angle to varimax is its own.

    The rows are not normalised.
    """
    squares = pairs**2
    return np.asarray((squares**2).mean(axis=1, keepdims=True) - squares.mean(axis=1, keepdims=True) ** 2)
