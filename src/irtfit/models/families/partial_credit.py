"""Muraki's generalised partial credit model."""

from functools import cache

import numpy as np

from irtfit.arrays import Floats
from irtfit.models.families.base import Family


class PartialCredit(Family):
    """log[P(category k) / P(category k - 1)] = eta + intercept_k."""

    name = "gpcm"
    polytomous = True

    def probabilities(self, eta: Floats, shape: Floats) -> Floats:
        return _probabilities(eta, shape, np.ones(shape.shape[1]))

    def scores(self, eta: Floats, shape: Floats, probabilities: Floats) -> Floats:
        steps = shape.shape[1]
        has_passed = np.triu(np.ones((steps, steps + 1)), 1)
        scores: Floats = has_passed[:, :, None] - (has_passed @ probabilities)[:, :, None]
        return scores

    def start(self, counts: Floats) -> Floats:
        # Under a normal trait, middle categories are commoner than their plain odds suggest.
        steps = counts.shape[1] - 1
        bend = 0.5 * ((steps - 1) / 2 - np.arange(steps))
        return np.log((counts[:, 1:] + 0.5) / (counts[:, :-1] + 0.5)) + bend

    def peak_information(self, shape: Floats) -> Floats:
        return _largest_variance(self.probabilities(-shape, shape), np.arange(shape.shape[1] + 1.0))


class PartialCreditByPoints(Family):
    """log[P(category k) / P(category k - 1)] = w_k (eta + intercept_k), where step k adds w_k points.

    With equal slopes, the total of the points is then all that the responses say about ability.
    """

    name = "gpcm-points"
    polytomous = keeps_points = True

    def __init__(self, points: tuple[float, ...] = (1.0,)) -> None:
        self._weights = np.array(points)

    def for_steps(self, points: tuple[float, ...]) -> Family:
        return _by_points(points)

    def probabilities(self, eta: Floats, shape: Floats) -> Floats:
        return _probabilities(eta, shape, self._weights)

    def scores(self, eta: Floats, shape: Floats, probabilities: Floats) -> Floats:
        return _UNWEIGHTED.scores(eta, shape, probabilities) * self._weights[:, None, None]

    def start(self, counts: Floats) -> Floats:
        return _UNWEIGHTED.start(counts) / self._weights

    def peak_information(self, shape: Floats) -> Floats:
        return _largest_variance(self.probabilities(-shape, shape), np.cumsum([0, *self._weights]))


_UNWEIGHTED = PartialCredit()
_by_points = cache(PartialCreditByPoints)
"""One object for each kind of item, since items are grouped by their family."""


def _probabilities(eta: Floats, intercepts: Floats, weights: Floats) -> Floats:
    logits = eta[:, None] * np.cumsum([0, *weights])[:, None]
    logits[:, 1:] += np.cumsum(intercepts * weights, axis=1)[:, :, None]
    logits -= logits.max(axis=1, keepdims=True)
    odds = np.exp(np.maximum(logits, -300.0, out=logits), out=logits)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def _largest_variance(probabilities: Floats, points: Floats) -> Floats:
    variances: Floats = points**2 @ probabilities - (points @ probabilities) ** 2
    return variances.max(axis=1)
