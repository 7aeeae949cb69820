"""Right-or-wrong items, with and without guessing."""

from collections.abc import Mapping

import numpy as np

from irtfit.arrays import Floats
from irtfit.models.families.base import (
    MARGINAL_TO_CONDITIONAL,
    ONLY_IN_DIFFICULTY,
    Family,
    Kind,
    logistic_pair,
)


class Logistic(Family):
    """P(correct) = logistic(eta + intercept)."""

    name = "2pl"

    def probabilities(self, eta: Floats, shape: Floats) -> Floats:
        return logistic_pair(eta + shape[:, :1], np.empty((len(eta), 2, eta.shape[1])))

    def derivatives(self, eta: Floats, shape: Floats, probabilities: Floats) -> Floats:
        derivatives = np.empty_like(probabilities)
        np.negative(probabilities[:, 1], out=derivatives[:, 0])
        derivatives[:, 1] = probabilities[:, 0]
        return derivatives[:, None]

    def start(self, counts: Floats) -> Floats:
        return MARGINAL_TO_CONDITIONAL * np.log((counts[:, 1:] + 0.5) / (counts[:, :1] + 0.5))


class Rasch(Logistic):
    name = "rasch"
    description = ONLY_IN_DIFFICULTY
    unit_slope = True
    contains = within = ("2pl",)


class Guessing(Logistic):
    """P(correct) = guessing + (1 - guessing) logistic(eta + intercept)."""

    name = "3pl"
    description = (
        "differ in difficulty, in how well they tell persons apart, and in how easily they are guessed"
    )
    extras: Mapping[str, Kind] = {"guessing": Kind(0.0, 0.999, usual=0.2)}
    contains: tuple[str, ...] = ("2pl",)

    def probabilities(self, eta: Floats, shape: Floats) -> Floats:
        guessing = shape[:, 1:2]
        probabilities = super().probabilities(eta, shape)
        probabilities *= 1.0 - guessing[:, None]
        probabilities[:, 1] += guessing
        return probabilities

    def derivatives(self, eta: Floats, shape: Floats, probabilities: Floats) -> Floats:
        unknown, known = super().probabilities(eta, shape).swapaxes(0, 1)
        wrong, right = probabilities.swapaxes(0, 1)
        derivatives = np.empty((len(eta), 2, 2, eta.shape[1]))
        derivatives[:, 0, 0] = -known
        derivatives[:, 0, 1] = known * wrong / right
        derivatives[:, 1, 0] = -1.0 / (1.0 - shape[:, 1:2])
        derivatives[:, 1, 1] = unknown / right
        return derivatives

    def start(self, counts: Floats) -> Floats:
        wrong, right = counts.T
        guessing = np.minimum(0.1, 0.3 * right / (wrong + right))
        known = right - guessing * (wrong + right)
        return np.column_stack([super().start(np.column_stack([wrong, known])), guessing])
