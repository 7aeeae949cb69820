"""The marginal log-likelihood, with its gradient, on a given grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irtfit.arrays import Floats, Ints
from irtfit.data.matrix import ResponseMatrix
from irtfit.engine.curves import chances_at, derivatives
from irtfit.engine.grid import Grid
from irtfit.engine.knots import Knots
from irtfit.engine.patterns import Patterns
from irtfit.models.layout import Layout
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

    def cells_by_pattern(self) -> ResponseMatrix:
        """A row a pattern, in which each cell stands as an item of one level."""
        matrix = self.matrix if self.patterns.of_person is None else self.matrix.taken(self.patterns.examples)
        cells = matrix.answers
        if not np.array_equal(self.cell_of_answer, np.arange(len(self.cell_of_answer))):
            matrix = matrix.responses(self.cell_of_answer[cells] >= 0)
            cells = self.cell_of_answer.astype(np.int32)[matrix.answers]
        return ResponseMatrix(matrix.starts, cells, self.layout.n_cells, 1)

    def items_of(self, cells: ResponseMatrix) -> ResponseMatrix:
        """Rows of `cells_by_pattern`, with each cell's item in its place."""
        return ResponseMatrix(cells.starts, self.layout.item_of_cell[cells.answers], self.layout.n_items, 1)

    @cached_property
    def cell_counts(self) -> Floats:
        used = self.cell_of_answer >= 0
        counts = self.matrix.counts.ravel()[used]
        return np.bincount(self.cell_of_answer[used], counts, self.layout.n_cells).astype(float)

    @cached_property
    def most_trials(self) -> Floats | float:
        """For each item, the most responses that one person gave to it."""
        matrix, used = self.matrix, self.cell_of_answer >= 0
        if not matrix.has_trials:
            return 1.0
        most = np.ones(matrix.n_items, dtype=np.int64)
        np.maximum.at(most, matrix.attempts.answers, matrix.trials)
        return most[used.reshape(matrix.n_items, -1).any(axis=1)].astype(float)

    @cached_property
    def exposure(self) -> Floats | float:
        """How many responses to each item to expect from a person with the most."""
        longest = int(self.matrix.lengths.max())
        if longest == self.matrix.n_items and not self.matrix.has_trials:
            return 1.0
        answered = np.bincount(self.layout.item_of_cell, self.cell_counts)
        return np.minimum(answered * (longest / answered.sum()), self.most_trials)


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


def evaluate(patterns: Patterns, unknowns: Unknowns, grid: Grid, knots: Knots | None, x: Floats) -> Point:
    """One pass over the data. By Fisher's identity the expected counts give the exact gradient."""
    stop_if_cancelled()
    layout, items = unknowns.layout, unknowns.standard_table(x)
    points = knots.points if knots else grid.nodes
    chances = chances_at(layout, items, points)
    if knots:
        logliks, counts = knots.expected_counts(patterns, chances)
    else:
        logliks, counts = patterns.expected_counts(chances, grid.weights)
    gradient, information = derivatives(layout, items, points, chances, counts)
    gradient = unknowns.chain_gradients(x, gradient[None])[0]
    information = unknowns.chain_information(x, information)
    return Point(x, patterns.total(logliks), gradient, information, logliks)
