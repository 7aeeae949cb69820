"""The basis in which factors are reported: varimax, ordered and oriented by a fixed rule."""

from itertools import combinations

import numpy as np

from irtfit.arrays import Floats

LOGISTIC_TO_NORMAL = 1.702
_STEP = 1e-6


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
    slopes = slopes.copy()
    for _ in range(200):
        largest_turn = 0.0
        for pair in map(list, combinations(range(slopes.shape[1]), 2)):
            angle = _best_angle(loadings_of(slopes)[:, pair])
            cos, sin = np.cos(angle), np.sin(angle)
            slopes[:, pair] = slopes[:, pair] @ np.array([[cos, -sin], [sin, cos]])
            largest_turn = max(largest_turn, abs(angle))
        if largest_turn < 1e-10:
            break
    slopes = slopes[:, np.argsort(-(loadings_of(slopes) ** 2).sum(axis=0), kind="stable")]
    return slopes * orientation(slopes)


def constraints(slopes: Floats) -> Floats:
    """Constraints x items x factors: the changes of the slopes that would leave the reported basis."""
    angles, found = _varimax_angles(slopes), []
    for entry in np.ndindex(slopes.shape):
        moved = slopes.copy()
        moved[entry] += _STEP
        found.append((_varimax_angles(moved) - angles) / _STEP)
    return np.transpose(found).reshape(-1, *slopes.shape)


def _varimax_angles(slopes: Floats) -> Floats:
    """How far each pair of factors is from varimax. Holding these at zero fixes the rotation."""
    loadings = loadings_of(slopes)
    pairs = combinations(range(slopes.shape[1]), 2)
    return np.array([_best_angle(loadings[:, list(pair)]) for pair in pairs])


def _best_angle(pair: Floats) -> float:
    """Kaiser's closed form for two factors, without his normalisation of the rows."""
    squares = (pair[:, 0] + 1j * pair[:, 1]) ** 2
    return float(np.angle((squares**2).mean() - squares.mean() ** 2) / 4)
