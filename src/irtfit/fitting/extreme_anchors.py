"""Anchors that a whole group passed, or failed. Like a perfect score, they send its mean to infinity."""

from dataclasses import replace

import numpy as np

from irtfit.arrays import Flags, Floats
from irtfit.models.unknowns import Unknowns

_ABILITIES = np.linspace(-20, 20, 2001)


def extreme_side(unknowns: Unknowns, cell_counts: Floats) -> int:
    """1 if every response to an item with fixed steps favours a higher mean, -1 if a lower, else 0."""
    if unknowns.layout.factors > 1 or not unknowns.has_more_rows:
        return 0
    sides = _sides(unknowns)[_is_anchor_cell(unknowns) & (cell_counts > 0)]
    return int(sides[0]) if len(sides) and (sides == sides[0]).all() else 0


def with_finite_mean(unknowns: Unknowns, cell_counts: Floats) -> Unknowns:
    """Hold such a mean where a group of unit variance would give half a response that is not extreme."""
    if not (side := extreme_side(unknowns, cell_counts)):
        return unknowns
    layout, table = unknowns.layout, unknowns.held[: unknowns.mean_row]
    answered = np.bincount(layout.item_of_cell, cell_counts)[layout.item_of_cell]
    is_other = _is_anchor_cell(unknowns) & (_sides(unknowns) != side)
    at_ability = answered[is_other] @ layout.probabilities(table, table[:, :1] * _ABILITIES)[is_other]
    normal = np.exp(-0.5 * _ABILITIES**2)
    at_mean = np.convolve(np.pad(at_ability, 1000, "edge"), normal / normal.sum(), "valid")
    free, held = unknowns.free.copy(), unknowns.held.copy()
    free[unknowns.mean_row], held[unknowns.mean_row, 0] = False, _ABILITIES[np.abs(at_mean - 0.5).argmin()]
    return replace(unknowns, free=free, held=held)


def _is_anchor_cell(unknowns: Unknowns) -> Flags:
    layout = unknowns.layout
    return (layout.is_intercept & ~unknowns.free[: layout.n_items]).sum(axis=1)[layout.item_of_cell] > 0


def _sides(unknowns: Unknowns) -> Floats:
    """For each cell, 1 or -1 if it is the end of a fixed item that higher or lower abilities favour."""
    layout = unknowns.layout
    items, categories = layout.item_of_cell, layout.category_of_cell
    ends = (categories == layout.categories[items] - 1).astype(float) - (categories == 0)
    return ends * np.sign(unknowns.held[items, 0])
