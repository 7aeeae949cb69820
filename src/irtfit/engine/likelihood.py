"""The marginal log-likelihood, with its gradient, on a given grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irtfit.arrays import Floats, Ints
from irtfit.data.matrix import ResponseMatrix
from irtfit.engine import kernels
from irtfit.engine.grid import Grid
from irtfit.engine.patterns import Patterns, for_each_slab
from irtfit.engine.workspace import borrow
from irtfit.models.layout import Group, Layout
from irtfit.models.unknowns import Unknowns
from irtfit.parallel import stop_if_cancelled


@dataclass(frozen=True)
class Sample:
    """The responses that a model is fitted to, with each answer's cell (negative to skip it)."""

    matrix: ResponseMatrix
    layout: Layout
    cell_of_answer: Ints

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns.encode(self.matrix, self.layout, self.cell_of_answer)

    @cached_property
    def cell_counts(self) -> Floats:
        used = self.cell_of_answer >= 0
        counts = self.matrix.counts.ravel()[used]
        return np.bincount(self.cell_of_answer[used], counts, self.layout.n_cells).astype(float)

    @cached_property
    def exposure(self) -> Floats | float:
        """Each item's chance of being among the responses of a person with the most."""
        longest = int(self.matrix.lengths.max())
        if longest == self.matrix.n_items:
            return 1.0
        answered = np.bincount(self.layout.item_of_cell, self.cell_counts)
        return np.minimum(answered * (longest / answered.sum()), 1.0)


@dataclass(frozen=True)
class Point:
    """The objective at `x`."""

    x: Floats
    value: float
    gradient: Floats
    information: Floats
    """Rows x columns x columns: each row's own information, were the abilities known."""
    logliks: Floats
    """Each pattern's log-likelihood."""


def evaluate(patterns: Patterns, unknowns: Unknowns, grid: Grid, x: Floats) -> Point:
    """One pass over the data. By Fisher's identity the expected counts give the exact gradient."""
    stop_if_cancelled()
    layout, items = unknowns.layout, unknowns.standard_table(x)
    table = patterns.table(layout, items, grid.nodes)
    logliks, counts = patterns.expected_counts(table, grid.weights)
    gradient = np.zeros(items.shape)
    information = np.zeros((*items.shape, layout.width))

    def differentiate(slab: Group) -> None:
        rows, n_nodes = items[slab.items], len(grid.weights)
        chances = table[slab.cells].reshape(-1, slab.categories, n_nodes)
        scores = slab.family.scores(layout.eta(rows, grid.nodes), rows[:, slab.shape_columns], chances)
        own_gradient, own_information = gradient[slab.items], information[slab.items]
        scratch = borrow("derivatives", 2 * layout.width, slab.categories * n_nodes)
        kernels.item_derivatives(
            counts[slab.cells], chances, scores, grid.nodes, scratch, own_gradient, own_information
        )
        if not isinstance(slab.items, slice):  # Picking scattered rows made copies.
            gradient[slab.items], information[slab.items] = own_gradient, own_information

    for_each_slab(differentiate, layout, len(grid.weights))
    gradient, information = unknowns.chain(x, gradient, information)
    return Point(x, patterns.total(logliks), gradient, information, logliks)
