"""Andrich's rating scale model."""

import numpy as np

from irtfit.models.families.base import Sharing
from irtfit.models.families.partial_credit import PartialCredit


class RatingScale(PartialCredit):
    """Partial credit with intercept_k = the item's location + step_k, for shared steps that sum to 0."""

    name = "rsm"
    description = "differ only in difficulty, and use the rating scale alike"
    within = ("pcm", "gpcm")
    has_every_category = True

    def sharing(self, categories: int) -> Sharing:
        steps = categories - 1
        location = np.zeros((steps, steps))
        location[0] = 1.0
        return Sharing(own=location, common=np.eye(steps)[:-1] - np.eye(steps)[-1])
