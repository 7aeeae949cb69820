"""What EP's log-likelihood lacks of the true one, near a table at which both were measured.

Steep items and guessing make posteriors skewed, and EP's maximum then lies beside the true one. Adding the
difference of the two gradients moves it there. Their curvatures differ too, which matters along a flat ridge,
so a spring holds each climb near its start, and stiffens after a climb that did not gain.
"""

from dataclasses import dataclass, replace

import numpy as np

from irtfit.arrays import Floats
from irtfit.integration.interface import Integral

_FIRST_STIFFNESS, _STIFFENING, _SLACKENING, _MOST_STIFFNESS = 0.02, 5.0, 3.0, 1.0
"""As shares of the items' own information."""
_GAIN_WORTH_A_CLIMB = 0.08


@dataclass(frozen=True)
class Correction:
    centre: Floats
    loglik: float
    """The true one, at the centre."""
    tilt: Floats
    information: Floats
    stiffness: float

    def added_to(self, own: Integral, table: Floats) -> Integral:
        step = table - self.centre
        pull = self.stiffness * np.einsum("ijk,ik->ij", self.information, step)
        value = own.loglik + float(np.vdot(self.tilt - pull / 2, step))
        return replace(own, loglik=value, gradient=own.gradient + self.tilt - pull)


def next_correction(
    last: Correction | None, table: Floats, own: Integral, loglik: float, gradients: Floats
) -> Correction | None:
    """The one to climb with, or None at the top. `gradients` are two independent samples of the true one."""
    stiffness = last.stiffness if last else _FIRST_STIFFNESS
    if last and abs(loglik - last.loglik) < _GAIN_WORTH_A_CLIMB:
        return None
    if last and loglik < last.loglik:
        return replace(last, stiffness=stiffness * _STIFFENING) if stiffness < _MOST_STIFFNESS else None

    def shared_and_noise(pair: Floats) -> tuple[float, float]:
        """Squared, in standard errors."""
        steps = np.linalg.solve(own.information + np.eye(table.shape[1]), pair.transpose(1, 2, 0))
        first, second = steps.transpose(2, 0, 1)
        return float(np.vdot(pair[0], second)), float(np.vdot(pair[0] - pair[1], first - second)) / 4

    so_far = last.tilt if last else np.zeros(table.shape)
    lacks = gradients - own.gradient - so_far
    shared, noise = shared_and_noise(lacks)
    if shared < _GAIN_WORTH_A_CLIMB / 4:
        return None
    tilt = so_far + lacks.mean(axis=0) * shared / (shared + noise)
    return Correction(table, loglik, tilt, own.information, stiffness / _SLACKENING if last else stiffness)
