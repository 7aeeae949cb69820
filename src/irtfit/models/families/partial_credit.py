"""Muraki's generalised partial credit model."""

import numpy as np

from irtfit.arrays import Floats
from irtfit.models.families.base import Family


class PartialCredit(Family):
    """log[P(category k) / P(category k - 1)] = eta + intercept_k."""

    name = "gpcm"
    polytomous = True

    def probabilities(self, eta: Floats, shape: Floats) -> Floats:
        logits = eta[:, None] * np.arange(shape.shape[1] + 1.0)[:, None]
        logits[:, 1:] += np.cumsum(shape, axis=1)[:, :, None]
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(logits, -300.0, out=logits), out=logits)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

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
        at_steps = self.probabilities(-shape, shape)
        categories = np.arange(shape.shape[1] + 1.0)
        variances: Floats = categories**2 @ at_steps - (categories @ at_steps) ** 2
        return variances.max(axis=1)
