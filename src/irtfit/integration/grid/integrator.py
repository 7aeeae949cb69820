"""The marginal likelihood on a grid that follows the slopes, and is checked against a finer one."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from irtfit.arrays import Floats
from irtfit.integration.curves import derivatives, probabilities_at
from irtfit.integration.grid.information import Louis
from irtfit.integration.grid.interpolation import Interpolation
from irtfit.integration.grid.kernels import Choices
from irtfit.integration.grid.lattice import Grid, make_grid, needed_precision, radius_for, spacing_for
from irtfit.integration.grid.patterns import Patterns, PosteriorMeans
from irtfit.integration.interface import (
    ACCURACY,
    Information,
    Integral,
    Integrator,
    Quadrature,
    Tabulation,
    Verification,
)
from irtfit.integration.sample import Sample
from irtfit.lanes import WIDTH
from irtfit.parallel import Progress, stop_if_cancelled

_ROUGH_SPACING, _ROUGH_RADIUS = 1.8, 4.3
_FINER, _WIDER, _MUCH_WIDER = 0.75, 0.7, 1.5
_MOST_GROWTH = 1.4
"""Of the precision that the items need, over the one that the grid was made for."""


@dataclass(frozen=True)
class GridIntegrator(Integrator):
    sample: Sample
    patterns: Patterns
    spacing: float
    """In posterior standard deviations."""
    radius: float
    grid: Grid = field(default_factory=lambda: Grid(np.empty((0, 0)), np.empty(0)))
    precision: Floats | None = None
    interpolation: Interpolation | None = None

    has_information = True

    @classmethod
    def of(cls, sample: Sample) -> "GridIntegrator":
        # The persons' errors of integration mostly cancel, but what is cut off adds up.
        persons = sample.persons + 100
        spacing, radius = (
            spacing_for(0.005 / math.sqrt(persons)),
            radius_for(0.002 / persons, sample.layout.factors),
        )
        return cls(sample, Patterns.of(sample), spacing, radius)

    def prepared(self, table: Floats, rough: bool = False) -> "GridIntegrator":
        spacing, radius = (_ROUGH_SPACING, _ROUGH_RADIUS) if rough else (self.spacing, self.radius)
        layout, precision, interpolation = self.sample.layout, self._precision(table), None
        grid = make_grid(precision, spacing, radius, layout.n_cells)
        if layout.factors == 1:  # Rounding up the number of nodes left some room to grow.
            precision = np.maximum(precision, (spacing * len(grid.weights) / (2 * radius)) ** 2)
            if len(grid.weights) > 2 * WIDTH:
                interpolation = Interpolation.where_quicker(layout, table, spacing, grid, self.patterns)
        return GridIntegrator(
            self.sample, self.patterns, self.spacing, self.radius, grid, precision, interpolation
        )

    def on(self, sample: Sample) -> "GridIntegrator":
        return GridIntegrator(sample, Patterns.of(sample), self.spacing, self.radius)

    def is_outgrown_by(self, table: Floats) -> bool:
        assert self.precision is not None
        if self.interpolation and self.interpolation.is_too_coarse_for(self.sample.layout, table):
            return True
        needed = self._precision(table)
        growth = (
            needed / self.precision
            if len(needed) == 1
            else np.linalg.eigvals(np.linalg.solve(self.precision, needed))
        )
        return bool(growth.real.max() > _MOST_GROWTH)

    def integrate(self, table: Floats) -> Integral:
        """By Fisher's identity, the expected counts give the exact gradient."""
        stop_if_cancelled()
        layout, points = (
            self.sample.layout,
            self.interpolation.points if self.interpolation else self.grid.nodes,
        )
        probabilities = probabilities_at(layout, table, points)
        if self.interpolation:
            logliks, counts = self.interpolation.expected_counts(self.patterns, probabilities)
        else:
            logliks, counts = self.patterns.expected_counts(probabilities, self.grid.weights)
        return Integral(
            self.patterns.total(logliks), *derivatives(layout, table, points, probabilities, counts)
        )

    def loglik(self, table: Floats) -> float:
        return self.patterns.total(self._means(table, self._grid(table, self.spacing, self.radius)).logliks)

    def verify(self, table: Floats, loglik: float, is_reported: bool = True) -> Verification:
        finer = self._grid(table, _FINER * self.spacing, self.radius + _WIDER)
        checked = self.patterns.total(self._means(table, finer).logliks)
        error, better = abs(checked - loglik), None
        if error >= ACCURACY:
            outside = self._means(table, finer, finer.beyond(self.radius)[None]).common[:, 0]
            if self.patterns.total(outside) > min(error, 1.0) / 4:
                better = replace(self, radius=self.radius + _MUCH_WIDER)
            elif len(finer.weights) > 1.2 * len(self.grid.weights):  # Otherwise it is as large as it may be.
                better = replace(self, spacing=_FINER * self.spacing)
        return Verification(checked, error, int(np.count_nonzero(self.grid.weights)), better)

    def abilities(self, table: Floats) -> Floats:
        return self.patterns.by_person(self._means(table, self.grid, self.grid.nodes).common)

    def residuals(self, table: Floats) -> Floats:
        layout, cells = self.sample.layout, self.sample.cells
        probabilities = probabilities_at(layout, table, self.grid.nodes)
        by_eta = layout.curves(table, layout.eta(table, self.grid.nodes))[1]
        chosen = Choices(by_eta[:, None], cells.starts, cells.answers)
        return self.patterns.posterior_means(probabilities, self.grid.weights, chosen=chosen).chosen[:, 0]

    def gradients(self, table: Floats, patterns: slice) -> Floats:
        return self._louis(table).gradients(patterns)

    def information(
        self, table: Floats, spread_weights: Floats | None, progress: Progress | None
    ) -> Information:
        return self._louis(table).information(spread_weights, progress)

    def own_information(self, table: Floats) -> Floats:
        return self._louis(table).own_information()

    def tabulate(self, table: Floats) -> Tabulation:
        layout, grid = self.sample.layout, self.grid
        probabilities = probabilities_at(layout, table, grid.nodes).copy()
        counts = self.patterns.expected_counts(probabilities, grid.weights)[1].copy()
        return Tabulation(layout.eta(table, grid.nodes), grid.weights, probabilities, counts)

    def quadrature(self, table: Floats, finer: bool = False) -> Quadrature:
        grid = self._grid(table, 0.8 * self.spacing, self.radius + 0.5) if finer else self.grid
        return Quadrature(grid.nodes, grid.weights)

    def _louis(self, table: Floats) -> Louis:
        return Louis(self.sample, self.patterns, self.grid, table)

    def _precision(self, table: Floats) -> Floats:
        return needed_precision(self.sample.layout, table, self.sample.exposure)

    def _grid(self, table: Floats, spacing: float, radius: float) -> Grid:
        return make_grid(self._precision(table), spacing, radius, self.sample.layout.n_cells)

    def _means(self, table: Floats, grid: Grid, functions: Floats | None = None) -> PosteriorMeans:
        probabilities = probabilities_at(self.sample.layout, table, grid.nodes)
        return self.patterns.posterior_means(probabilities, grid.weights, functions)
