"""What a fit estimates, laid out as one table for the optimiser.

The table `x` has a row for each item, as in `Layout`. Models that estimate more have further rows:
one for the trait's mean, one a factor for the root of its covariance, and one for shared guessing.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from irtfit.arrays import Flags, Floats
from irtfit.models.layout import Layout
from irtfit.models.parameters import Parameters

STEEP_SLOPE = 10.0
"""Beyond this a curve is all but a step, and the data hardly determine its slope."""


def slope_bound(factors: int) -> float:
    """The length at which a runaway item's slopes are stopped.

    The grid must resolve the steepest curve, which costs far more in several dimensions.
    """
    return 30.0 if factors == 1 else 20.0


@dataclass(frozen=True)
class Unknowns:
    """Which entries of `x` are free, within what bounds, and what the others are held at."""

    layout: Layout
    free: Flags
    held: Floats
    lower: Floats
    upper: Floats
    unit_variance: Flags
    """Factors whose scale no fixed slope sets. Their rows of the root are scaled to length 1."""
    shared: Flags | None = None
    """The entries of the item table that take the one shared value."""
    rotatable: bool = False

    @property
    def count(self) -> int:
        """The number of parameters, less those lost to rotation."""
        factors = self.layout.factors
        return int(self.free.sum()) - self.rotatable * factors * (factors - 1) // 2

    @property
    def has_more_rows(self) -> bool:
        return len(self.free) > self.layout.n_items

    @property
    def mean_row(self) -> int:
        return self.layout.n_items

    @property
    def root_rows(self) -> slice:
        return slice(self.mean_row + 1, self.mean_row + 1 + self.layout.factors)

    def parameters(self, x: Floats) -> Parameters:
        factors = self.layout.factors
        if not self.has_more_rows:
            return Parameters(self.layout, x, np.zeros(factors), np.eye(factors))
        table = x[: self.mean_row]
        if self.shared is not None:
            table = np.where(self.shared, x[-1, 0], table)
        root = x[self.root_rows, :factors] / self._root_lengths(x)
        return Parameters(self.layout, table, x[self.mean_row, :factors], root)

    def standard_table(self, x: Floats) -> Floats:
        return self.parameters(x).standard_table() if self.has_more_rows else x

    def _root_lengths(self, x: Floats) -> Floats:
        lengths = np.sqrt((x[self.root_rows] ** 2).sum(axis=1))
        return np.where(self.unit_variance, lengths, 1.0)[:, None]

    def chain_gradients(self, x: Floats, gradients: Floats) -> Floats:
        """Turn a stack of gradients by `standard_table(x)` into gradients by `x`."""
        if not self.has_more_rows:
            return gradients
        items, factors, given = self.mean_row, self.layout.factors, self.parameters(x)
        by_slopes, by_shift = gradients[..., :factors], (gradients * self.layout.is_intercept).sum(axis=2)
        by_x = np.zeros((len(gradients), *x.shape))
        by_x[:, :items] = gradients
        by_x[:, :items, :factors] = by_slopes @ given.root.T + by_shift[..., None] * given.mean
        by_x[:, items, :factors] = by_shift @ given.slopes
        by_root = given.slopes.T @ by_slopes
        lost_to_scaling = (by_root * given.root).sum(axis=2) * self.unit_variance
        by_root -= lost_to_scaling[..., None] * given.root
        by_x[:, self.root_rows, :factors] = by_root / self._root_lengths(x)
        if self.shared is not None:
            by_x[:, -1, 0] = gradients[:, self.shared].sum(axis=1)
        return by_x

    def chain_information(self, x: Floats, information: Floats) -> Floats:
        """Turn each item's information on its row of `standard_table(x)` into each row's of `x`."""
        if not self.has_more_rows:
            return information
        items, factors, width = self.mean_row, self.layout.factors, self.layout.width
        given, is_intercept = self.parameters(x), self.layout.is_intercept
        blocks = np.zeros((len(x), width, width))

        jacobian = np.tile(np.eye(width), (items, 1, 1))
        jacobian[:, :factors, :factors] = given.root
        jacobian[:, :factors] += given.mean[:, None] * is_intercept[:, None]
        blocks[:items] = jacobian @ information @ jacobian.swapaxes(1, 2)

        shift_information = np.einsum("jv,jvw,jw->j", is_intercept, information, is_intercept)
        blocks[items, :factors, :factors] = (given.slopes.T * shift_information) @ given.slopes
        blocks[self.root_rows, :factors, :factors] = np.einsum(
            "kj,jvw->kvw", (given.slopes.T / self._root_lengths(x)) ** 2, information[:, :factors, :factors]
        )
        if self.shared is not None:
            blocks[-1, 0, 0] = np.einsum("jww->jw", information)[self.shared].sum()
        return blocks

    def frame_moves(self, x: Floats) -> Floats:
        """Changes of `x` that only shift or stretch the trait: moves x rows x columns.

        Only the trait's assumed distribution resists these moves, so the items' own information
        says nothing about them. Each is scaled so that one person gives it an information of 1.
        """
        factors, (maps, masks) = self.layout.factors, self._frame_maps
        moves = x[:, :factors] @ maps * masks
        if self.has_more_rows:  # Where the items cannot move, the trait's own mean and root do.
            root = x[self.root_rows]
            moves[:factors] *= np.where(self.unit_variance, 1.0, root.diagonal())[:, None, None]
            for factor in range(factors):
                moves[factor, self.mean_row, factor] = self.free[self.mean_row, factor] * root[factor, factor]
                if not self.unit_variance[factor]:
                    moves[factors + factor, self.root_rows][factor] = root[factor] * 0.5**0.5
        return moves

    def probabilities(self, x: Floats, nodes: Floats) -> Floats:
        """Cells x nodes, for nodes of the standard trait."""
        table = self.standard_table(x)
        return self.layout.probabilities(table, self.layout.eta(table, nodes))

    def rotations(self, x: Floats) -> Floats:
        """Changes of `x` that turn one pair of exploratory factors: moves x rows x columns."""
        factors, masks = self.layout.factors, self._frame_maps[1]
        return x[:, :factors] @ self._rotation_maps * masks[2 * factors :]

    @cached_property
    def _rotation_maps(self) -> Floats:
        pairs = self._frame_maps[0][2 * self.layout.factors :]
        return np.triu(pairs) - np.tril(pairs)

    @cached_property
    def _frame_maps(self) -> tuple[Floats, Floats]:
        """Each move is `slopes @ map * mask`: the shifts, each factor's stretch, then each pair's."""
        factors, items = self.layout.factors, self.mean_row
        pairs = list(combinations(range(factors), 2)) if self.rotatable else []
        maps = np.zeros((2 * factors + len(pairs), factors, self.layout.width))
        masks = np.zeros((len(maps), *self.free.shape))
        masks[:factors, :items], masks[factors:, :items] = self.layout.is_intercept, 1.0
        for factor in range(factors):
            maps[factor, factor] = self._can_shift_items[factor]
            maps[factors + factor, factor, factor] = self.unit_variance[factor] * 0.5**0.5
        for pair_map, (first, second) in zip(maps[2 * factors :], pairs, strict=True):
            pair_map[first, second] = pair_map[second, first] = 0.5
        return maps, masks

    @cached_property
    def floats_freely(self) -> bool:
        """Whether no fixed slope or intercept ties the items to the trait's scale."""
        return bool(self.unit_variance.all() and self._can_shift_items.all())

    @cached_property
    def _can_shift_items(self) -> Flags:
        items, factors = self.mean_row, self.layout.factors
        pinned = (self.layout.is_intercept & ~self.free[:items]).any(axis=1)
        loads = (self.free | (self.held != 0))[:items, :factors]
        return ~loads[pinned].any(axis=0)

    def with_first_factor_only(self) -> "Unknowns":
        """The one-factor model inside an exploratory one."""
        factors = self.layout.factors
        rows = np.s_[self.mean_row + 2 : self.root_rows.stop]

        def narrowed(table: Any) -> Any:
            return np.delete(np.delete(table, np.s_[1:factors], axis=1), rows, axis=0)

        shared = None if self.shared is None else np.delete(self.shared, np.s_[1:factors], axis=1)
        tables = map(narrowed, (self.free, self.held, self.lower, self.upper))
        free, held, lower, upper = map(np.ascontiguousarray, tables)
        layout = self.layout.with_factors(1)
        return Unknowns(layout, free, held, lower, upper, self.unit_variance[:1], shared)
