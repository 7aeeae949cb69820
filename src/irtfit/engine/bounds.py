"""The region in which the optimiser stays: limits on single entries, and on each row's slopes."""

import numpy as np

from irtfit.arrays import Flags, Floats
from irtfit.models.unknowns import Unknowns


class Bounds:
    def __init__(self, unknowns: Unknowns, slope_bound: float) -> None:
        self._lower, self._upper = unknowns.lower, unknowns.upper
        self._has_limits = bool(np.isfinite(unknowns.lower).any())
        self._factors, self._slope_bound = unknowns.layout.factors, slope_bound
        self._is_free_slope = unknowns.free.copy()
        self._is_free_slope[:, self._factors :] = False
        is_linear = np.isinf(unknowns.upper)
        self._scales_with_slopes = unknowns.free & is_linear
        self._least_reach, self._reach_growth = np.where(is_linear, 1.5, 0.3), 0.5 * is_linear

    def reach(self, x: Floats) -> Floats:
        """How far each entry may go in one step."""
        return self._least_reach + self._reach_growth * np.abs(x)

    def at_limits(self, x: Floats) -> Floats | None:
        """-1 for each entry at or past its lower limit, 1 for its upper; `None` if there is none."""
        if not self._has_limits:
            return None
        sides = (x >= self._upper).astype(float) - (x <= self._lower)
        return sides if sides.any() else None

    def within_limits(self, x: Floats) -> Floats:
        return np.minimum(np.maximum(x, self._lower), self._upper)

    def at_slope_bound(self, x: Floats) -> tuple[Floats, Floats] | None:
        """The outward unit vector and the excess length of each row at or past the slope bound."""
        if np.abs(x[:, : self._factors]).max() < self._slope_bound / 2:
            return None
        slopes = x * self._is_free_slope
        lengths = np.sqrt((slopes * slopes).sum(axis=1, keepdims=True))
        rows: Flags = lengths > self._slope_bound * (1 - 1e-9)
        if not rows.any():
            return None
        return slopes * rows / np.maximum(lengths, 1), np.maximum(lengths - self._slope_bound, 0)

    def within_slope_bound(self, x: Floats) -> Floats:
        """Intercepts shrink with the slopes, which keeps each item's difficulty."""
        if (steep := self.at_slope_bound(x)) is None:
            return x
        excess = steep[1]
        return x * (1 - self._scales_with_slopes * excess / (self._slope_bound + excess))
