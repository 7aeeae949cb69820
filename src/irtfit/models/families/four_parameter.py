"""Barton & Lord's four-parameter model, in which even the ablest sometimes slip."""

from collections.abc import Mapping

import numpy as np

from irtfit.arrays import Floats
from irtfit.models.families.base import Family, Kind
from irtfit.models.families.binary import Guessing, Logistic

_LOGISTIC, _GUESSING = Logistic(), Guessing()


class FourParameter(Family):
    """P(correct) = guessing + (1 - guessing - slipping) logistic(eta + intercept)."""

    name = "4pl"
    description = f"{Guessing.description} or missed"
    extras: Mapping[str, Kind] = {
        **Guessing.extras,
        "slipping": Kind(0.0, 0.5, usual=0.05, is_freed_last=True),
    }
    contains = ("2pl", "3pl")

    def probabilities(self, eta: Floats, shape: Floats) -> Floats:
        unknown, known = _LOGISTIC.probabilities(eta, shape).swapaxes(0, 1)
        guessing, slipping = shape[:, 1:2], shape[:, 2:3]
        wrong, right = (
            unknown * (1 - guessing) + known * slipping,
            unknown * guessing + known * (1 - slipping),
        )
        return np.stack([wrong, right], axis=1)

    def derivatives(self, eta: Floats, shape: Floats, probabilities: Floats) -> Floats:
        unknown, known = _LOGISTIC.probabilities(eta, shape).swapaxes(0, 1)
        height = 1 - shape[:, 1:2] - shape[:, 2:3]
        of_right = np.stack([height * known * unknown, unknown, -known], axis=1)
        return np.asarray(of_right[:, :, None] * [[-1.0], [1.0]] / probabilities[:, None])

    def start(self, counts: Floats) -> Floats:
        slipping = np.minimum(0.05, 0.3 * counts[:, 0] / counts.sum(axis=1))
        return np.column_stack([_GUESSING.start(counts), slipping])
