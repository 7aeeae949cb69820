"""Masters's partial credit model, and Muraki's generalisation with a slope for each item."""

from functools import cache

import numpy as np

from irtfit.arrays import Floats
from irtfit.models.families.base import ONLY_IN_DIFFICULTY, Family


class GeneralisedPartialCredit(Family):
    """log[P(category k) / P(category k - 1)] = w_k (eta + intercept_k), where each weight w_k is 1."""

    name = "gpcm"
    polytomous = True

    def weights(self, steps: int) -> tuple[float, ...]:
        return (1.0,) * steps

    def probabilities(self, eta: Floats, shape: Floats) -> Floats:
        earned = _earned(self.weights(shape.shape[1]))
        logits = eta[:, None] * _points(self.weights(shape.shape[1]))[:, None]
        logits += (shape @ earned)[:, :, None]
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(logits, -300.0, out=logits), out=logits)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def derivatives(self, eta: Floats, shape: Floats, probabilities: Floats) -> Floats:
        earned = _earned(self.weights(shape.shape[1]))
        return np.subtract(earned[:, :, None], (earned @ probabilities)[:, :, None])

    def by_eta(
        self, eta: Floats, shape: Floats, probabilities: Floats, by_shape: Floats | None = None
    ) -> Floats:
        points = _points(self.weights(shape.shape[1]))
        return np.subtract(points[:, None], (points @ probabilities)[:, None])

    def start(self, counts: Floats) -> Floats:
        # Under a normal trait, middle categories are commoner than their plain odds suggest.
        steps = counts.shape[1] - 1
        bend = 0.5 * ((steps - 1) / 2 - np.arange(steps))
        return (np.log((counts[:, 1:] + 0.5) / (counts[:, :-1] + 0.5)) + bend) / np.array(self.weights(steps))

    def peak_information(self, shape: Floats) -> Floats:
        at_steps, points = self.probabilities(-shape, shape), _points(self.weights(shape.shape[1]))
        variances: Floats = points**2 @ at_steps - (points @ at_steps) ** 2
        return variances.max(axis=1)


class PartialCredit(GeneralisedPartialCredit):
    name = "pcm"
    within: tuple[str, ...] = ("gpcm",)
    description = ONLY_IN_DIFFICULTY
    unit_slope = True


class GeneralisedPartialCreditByPoints(GeneralisedPartialCredit):
    """Each step's weight is the points that it adds."""

    name = "gpcm-points"
    keeps_points = True

    def __init__(self, points: tuple[float, ...] = (1.0,)) -> None:
        self._weights = points

    def weights(self, steps: int) -> tuple[float, ...]:
        return self._weights

    def for_steps(self, points: tuple[float, ...]) -> Family:
        return _one_of_each(type(self), points)


class PartialCreditByPoints(GeneralisedPartialCreditByPoints):
    """The total of the points is then all that the responses say about ability."""

    name = "pcm-points"
    within = ("gpcm-points",)
    description = ONLY_IN_DIFFICULTY
    unit_slope = True


@cache
def _one_of_each(kind: type[GeneralisedPartialCreditByPoints], points: tuple[float, ...]) -> Family:
    """Items are computed together where their family is the same object."""
    return kind(points)


@cache
def _earned(weights: tuple[float, ...]) -> Floats:
    """Steps x categories: the weight of each step that the category has passed."""
    return np.triu(np.outer(weights, np.ones(len(weights) + 1)), 1)


@cache
def _points(weights: tuple[float, ...]) -> Floats:
    return np.cumsum([0.0, *weights])
