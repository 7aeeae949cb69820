"""What the rest of irtfit needs to know about a family of items."""

from abc import ABC, abstractmethod

import numpy as np

from irtfit.arrays import Floats


class Family(ABC):
    """Category probabilities as a function of `eta` = slopes . theta, and their derivatives.

    An item's `shape` holds its intercepts, one for each step between categories, and then its
    `extras`. Every intercept must enter as `eta + intercept`: the engine relies on that to get
    the derivative with respect to `eta`, and to move the origin of the trait.

    Arrays run over items first and over points last. `eta` is items x points, `shape` is
    items x parameters, and probabilities are items x categories x points.
    """

    name: str
    description = "differ in difficulty and in how well they tell persons apart"
    polytomous = False
    keeps_points = False
    extras: dict[str, tuple[float, float]] = {}  # noqa: RUF012
    """Parameters beyond the intercepts, with their bounds. Priors take them to be chances, as guessing is."""

    @abstractmethod
    def probabilities(self, eta: Floats, shape: Floats) -> Floats:
        """Each category's probability."""

    @abstractmethod
    def scores(self, eta: Floats, shape: Floats, probabilities: Floats) -> Floats:
        """Derivatives of the log-probabilities: items x shape parameters x categories x points."""

    @abstractmethod
    def start(self, counts: Floats) -> Floats:
        """A first guess at `shape` from items x categories counts, for slopes near 1."""

    def for_steps(self, points: tuple[float, ...]) -> "Family":
        """The family of an item whose steps add these points. It is asked only if it `keeps_points`."""
        return self

    def peak_information(self, shape: Floats) -> Floats | float:
        """About the most information on `eta` that each item gives. It sets the grid's spacing."""
        return 0.25

    def admits(self, shape: Floats) -> bool:
        """Whether these parameters give proper probabilities, apart from the bounds of `extras`."""
        return True


MARGINAL_TO_CONDITIONAL = 1.2
"""Averaging over a standard normal trait shrinks a logit by about this much at a slope of 1."""


def logistic_pair(logit: Floats, out: Floats) -> Floats:
    """Put 1 - logistic in `out[:, 0]` and logistic in `out[:, 1]`, each to full precision.

    `logit` is overwritten.
    """
    odds = np.exp(logit.clip(-300.0, 300.0, out=logit), out=logit)  # No overflow, no exact zero.
    against = odds + 1.0
    out[:, 0] = np.reciprocal(against, out=against)
    out[:, 1] = np.multiply(odds, against, out=against)
    return out
