"""Linking a table of parameters to the origin and units of another, so that a prior can ignore them.

With reference slopes A0 and present slopes A, both along the linked axes, let P = (A0' A0)^-1 A0'. The growth
is G = P A, and the linked slopes are A G^-1. The linked intercepts are d + A s, where the shift
s = G^-1 P (d0 - d) brings the items' mean intercepts back to the reference's, by least squares.
"""

from collections.abc import Callable

import numpy as np

from irtfit.arrays import Floats
from irtfit.estimation.noise import strongest_by_chance
from irtfit.models.parameter_map import ParameterMap
from irtfit.models.rescaling import Rescalings

_LEAST_LIKENESS, _MOST_FADING = 0.8, 0.5
"""The least cosine between old and new slopes, and the least growth of one axis beside another's."""
_INFORMATION_PER_STEP, _CLEAR_OF_NOISE = 0.17, 2.0
"""A usual step's information on its logit, and how many times its strength by chance an axis needs."""


class Linking:
    """The trait's origin and units in a reference table, along some of its axes.

    An exploratory factor that sampling noise could explain is left unlinked, so that a prior shrinks it.
    """

    def __init__(self, parameter_map: ParameterMap, reference: Floats, steps_per_item: float) -> None:
        layout = parameter_map.layout
        self._items, self._factors = layout.n_items, layout.factors
        self._is_intercept = parameter_map.moves_with_eta
        self._averaging = self._is_intercept / self._is_intercept.sum(axis=1, keepdims=True)
        self._reference = reference[: self._items]
        # Fixed parameters set the scale themselves, and then nothing is linked.
        self._slopes = self._reference[:, : self._factors] * Rescalings(parameter_map).are_all_open
        self._axes = (
            _clear_axes(self._slopes, steps_per_item) if parameter_map.rotatable else np.eye(self._factors)
        )
        along = self._slopes @ self._axes
        self._projections = (along / ((along * along).sum(axis=0) + 1e-300)).T
        # Exploratory factors may mix, while each named one only has a unit.
        self._mixing = np.ones((along.shape[1],) * 2) if parameter_map.rotatable else np.eye(self._factors)
        self._ridge = 1e-9 * np.eye(along.shape[1])

    def is_unlike(self, x: Floats) -> bool:
        """Whether linking breaks down: a factor has faded, or many slopes have proved negative."""
        slopes = x[: self._items, : self._factors]
        if len(self._projections) > 1:
            growth = (self._projections @ slopes @ self._axes).diagonal()
            if growth.min() < _MOST_FADING * growth.max():
                return True
        old, new = np.linalg.norm(self._slopes), np.linalg.norm(slopes)
        return bool(np.vdot(self._slopes, slopes) < _LEAST_LIKENESS * old * new)

    def link(self, x: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """`x` on the reference's scale, and the chain rule that takes a gradient back to `x`."""
        items, factors, axes, projections = self._items, self._factors, self._axes, self._projections
        if not self._slopes.any():
            return x, lambda gradient: gradient
        along = x[:items, :factors] @ axes
        growth = projections @ along + self._ridge
        undo_growth, stretch = np.linalg.inv([growth, growth * self._mixing])
        to_shift, stretched = undo_growth @ projections, along @ stretch
        shift = to_shift @ ((self._reference - x[:items]) * self._averaging).sum(axis=1)
        linked = x.copy()
        linked[:items] += self._is_intercept * (along @ shift)[:, None]
        linked[:items, :factors] += (stretched - along) @ axes.T

        def chain(gradient: Floats) -> Floats:
            table = gradient[:items]
            by_intercept = (table * self._is_intercept).sum(axis=1)
            through_shift = by_intercept @ along @ to_shift
            table -= self._averaging * through_shift[:, None]
            by_stretched = table[:, :factors] @ axes
            by_along = by_stretched @ stretch.T
            by_along -= projections.T @ (stretched.T @ by_along * self._mixing)
            by_along += np.outer(by_intercept - through_shift, shift)
            table[:, :factors] += (by_along - by_stretched) @ axes.T
            return gradient

        return linked, chain


def _clear_axes(slopes: Floats, steps_per_item: float) -> Floats:
    """Factors x axes: the slopes' first principal axis, and any others that stand clear of noise."""
    squares, axes = np.linalg.eigh(slopes.T @ slopes)
    by_chance = strongest_by_chance(len(slopes), steps_per_item) - 1
    is_clear = squares * _INFORMATION_PER_STEP > _CLEAR_OF_NOISE * by_chance
    is_clear[-1] = True
    return np.asarray(axes[:, is_clear])
