"""The region in which the optimiser stays: limits on single entries, and on each row's slopes.

The checks that every step makes are compiled, since in a small fit NumPy's calls cost more than the pass.
"""

import math

import numpy as np

from irtfit.arrays import Flags, Floats
from irtfit.compiling import compiled
from irtfit.models.unknowns import Unknowns


class Bounds:
    def __init__(self, unknowns: Unknowns, slope_bound: float) -> None:
        self._lower, self._upper, self._free = unknowns.lower, unknowns.upper, unknowns.free
        self._slope_bound, self._just_inside = slope_bound, slope_bound * (1 - 1e-9)
        self._is_free_slope = unknowns.free.astype(float)
        self._is_free_slope[:, unknowns.layout.factors :] = 0.0

    def in_reaches(self, change: Floats, x: Floats) -> tuple[Floats, float]:
        """Each entry's size over how far it may go from `x` in one step, and the largest such share."""
        shares = np.empty(x.shape)
        return shares, _divide_by_reach(change, x, self._upper, shares)

    def at_limits(self, x: Floats) -> Floats | None:
        """-1 for each entry at or past its lower limit, 1 for its upper; `None` if there is none."""
        sides = np.empty(x.shape)
        return sides if _mark_limits(x, self._lower, self._upper, sides) else None

    def within_limits(self, x: Floats) -> Floats:
        return np.minimum(np.maximum(x, self._lower), self._upper)

    def at_slope_bound(self, x: Floats) -> tuple[Floats, Floats] | None:
        """The outward unit vector and the excess length of each row at or past the slope bound."""
        lengths = np.empty((len(x), 1))
        if _measure_rows(x, self._is_free_slope, lengths) <= self._just_inside:
            return None
        rows: Flags = lengths > self._just_inside
        outward = x * self._is_free_slope * rows / np.maximum(lengths, 1)
        return outward, np.maximum(lengths - self._slope_bound, 0)

    def within_slope_bound(self, x: Floats) -> Floats:
        """Intercepts shrink with the slopes, which keeps each item's difficulty."""
        if (steep := self.at_slope_bound(x)) is None:
            return x
        excess, scales_with_slopes = steep[1], self._free & np.isinf(self._upper)
        return x * (1 - scales_with_slopes * excess / (self._slope_bound + excess))


@compiled
def _divide_by_reach(change: Floats, x: Floats, upper: Floats, shares: Floats) -> float:
    """An entry with an upper limit is a chance, such as guessing, and moves less far."""
    largest = 0.0
    for row in range(x.shape[0]):
        for i in range(x.shape[1]):
            reach = 1.5 + 0.5 * math.fabs(x[row, i]) if upper[row, i] == math.inf else 0.3
            shares[row, i] = share = math.fabs(change[row, i]) / reach
            largest = share if share > largest else largest
    return largest


@compiled
def _mark_limits(x: Floats, lower: Floats, upper: Floats, sides: Floats) -> bool:
    found = False
    for row in range(x.shape[0]):
        for i in range(x.shape[1]):
            sides[row, i] = 1.0 if x[row, i] >= upper[row, i] else -1.0 if x[row, i] <= lower[row, i] else 0.0
            found |= sides[row, i] != 0
    return found


@compiled
def _measure_rows(x: Floats, is_included: Floats, lengths: Floats) -> float:
    """Each row's length over the entries where `is_included` is 1. Returns the longest."""
    longest = 0.0
    for row in range(x.shape[0]):
        squares = 0.0
        for i in range(x.shape[1]):
            squares += is_included[row, i] * x[row, i] * x[row, i]
        lengths[row, 0] = length = math.sqrt(squares)
        longest = length if length > longest else longest
    return longest
