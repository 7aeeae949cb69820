"""One climb to a maximum, on grids that follow the slopes and are checked against finer ones."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from irtfit.arrays import Floats
from irtfit.engine.bounds import Bounds
from irtfit.engine.curves import chances_at
from irtfit.engine.grid import Grid, make_grid, needed_precision, radius_for, spacing_for
from irtfit.engine.knots import Knots
from irtfit.engine.lanes import WIDTH
from irtfit.engine.likelihood import Point, Sample, evaluate
from irtfit.engine.optimiser import Climber, Stop
from irtfit.engine.patterns import PosteriorMeans
from irtfit.engine.penalty import Penalty
from irtfit.models.unknowns import Unknowns, slope_bound

TOLERANCE = 1e-5
"""For the squared length of the gradient, measured in standard errors."""
GRID_TOLERANCE = 0.02
"""The most by which the log-likelihood may change on a finer and wider grid."""
_ROUGH_TOLERANCE = 2e-2
_ROUGH_SPACING, _ROUGH_RADIUS, _ROUGH_SLOPE_BOUND = 1.8, 4.3, 6.0
_MOST_REFINEMENTS = 8
_MOST_PRIOR_ROUNDS = 30

Priors = str | Mapping[str, str] | None


@dataclass(frozen=True)
class Convergence:
    """How a fit went."""

    converged: bool
    reason: str
    gradient: float
    """The gradient's length, in standard errors."""
    passes: int
    starts: int
    nodes: int
    grid_error: float
    """How much the log-likelihood changed on a finer and wider grid."""


class Search:
    def __init__(self, sample: Sample, unknowns: Unknowns, priors: Priors, x: Floats) -> None:
        self.sample = sample
        persons = sample.patterns.persons
        self.penalty = Penalty(priors, unknowns, persons, sample.cell_counts) if priors else None
        self.unknowns = self.penalty.unknowns if self.penalty else unknowns
        self.climber = Climber(self.unknowns, persons)
        self.x = np.maximum(x, self.unknowns.lower)
        # The persons' errors of integration mostly cancel, but what is cut off adds up.
        self.spacing = spacing_for(0.005 / math.sqrt(persons + 100))
        self.radius = radius_for(0.002 / (persons + 100), unknowns.layout.factors)
        self.grid: Grid

    def objective(self, x: Floats, knots: Knots | None = None) -> Point:
        point = evaluate(self.sample.patterns, self.unknowns, self.grid, knots, x)
        return self.penalty.add_to(point) if self.penalty else point

    def grid_for_x(self, spacing: float, radius: float) -> Grid:
        return make_grid(self._precision(self.x), spacing, radius, self.unknowns.layout.n_cells)

    def loglik(self, grid: Grid) -> float:
        """At `x`, without any penalty. It costs about half a pass."""
        return self.sample.patterns.total(self._posterior_means(grid).logliks)

    def approach(self, tolerance: float = _ROUGH_TOLERANCE) -> None:
        """Get near the top cheaply, learning any priors on the way."""
        for _ in range(_MOST_PRIOR_ROUNDS):
            point, _ = self._climb(tolerance, rough=self.unknowns.layout.factors > 1)
            if self.penalty is None or self.penalty.learn(point):
                break

    def finish(self, tolerance: float = TOLERANCE) -> tuple[float, Convergence]:
        """Climb to the top, and refine or widen the grid until a finer one agrees with it."""
        for _ in range(_MOST_REFINEMENTS):
            point, stop = self._climb(tolerance)
            finer = self.grid_for_x(0.75 * self.spacing, self.radius + 0.7)
            loglik = self.loglik(finer)
            error = abs(loglik - self.sample.patterns.total(point.logliks))
            if error < GRID_TOLERANCE:
                break
            outside = self._posterior_means(finer, finer.beyond(self.radius)[None]).common[:, 0]
            if self.sample.patterns.total(outside) > min(error, 1.0) / 4:
                self.radius += 1.5
            elif len(finer.weights) > 1.2 * len(self.grid.weights):
                self.spacing *= 0.75
            else:
                break  # The grid is as large as it may be.
        gradient = math.sqrt(max(self.climber.gradient_length, 0))
        nodes, passes = int(np.count_nonzero(self.grid.weights)), self.climber.passes
        return loglik, Convergence(stop is Stop.GRADIENT, stop.value, gradient, passes, 1, nodes, error)

    def on(self, sample: Sample) -> "Search":
        """A search of other responses that starts from here, with the same priors and the same grid."""
        search = copy.copy(self)
        search.sample, search.penalty = sample, copy.copy(self.penalty)
        search.climber = Climber(self.unknowns, sample.patterns.persons)
        return search

    def refit(self, sample: Sample, tolerance: float) -> tuple["Search", bool]:
        """The maximum for responses drawn from this one, and whether it converged."""
        search = self.on(sample)
        return search, search._climb(tolerance)[1] is Stop.GRADIENT

    def eap(self) -> Floats:
        """Persons x factors, on the search's own grid."""
        abilities = self.unknowns.parameters(self.x).abilities_at(self.grid.nodes)
        return self.sample.patterns.by_person(self._posterior_means(self.grid, abilities).common)

    def settle(self) -> None:
        """Renew the grid and the priors' frame for `x`, which may have been rotated since the climb."""
        self.grid = self.grid_for_x(self.spacing, self.radius)
        if self.penalty:
            self.penalty.hold_frame(self.x)

    def _climb(self, tolerance: float, rough: bool = False) -> tuple[Point, Stop]:
        spacing, radius = (_ROUGH_SPACING, _ROUGH_RADIUS) if rough else (self.spacing, self.radius)
        longest = _ROUGH_SLOPE_BOUND if rough else slope_bound(self.unknowns.layout.factors)
        bounds = Bounds(self.unknowns, longest)
        if self.penalty:
            self.penalty.hold_frame(self.x)
        while True:
            precision = self._precision(self.x)
            self.grid = make_grid(precision, spacing, radius, self.unknowns.layout.n_cells)
            if len(precision) == 1:  # Rounding up the number of nodes left some room to grow.
                precision = np.maximum(precision, (spacing * len(self.grid.weights) / (2 * radius)) ** 2)
            knots = self._knots(spacing)
            objective, outgrown = partial(self.objective, knots=knots), self._watch_growth(precision, knots)
            point, stop = self.climber.climb(objective, self.x, bounds, tolerance, outgrown)
            self.x = point.x
            if stop is not Stop.OUTGROWN:
                return point, stop
            if self.penalty and self.penalty.has_left_frame(self.x):
                self.penalty.hold_frame(self.x)

    def _knots(self, spacing: float) -> Knots | None:
        layout = self.unknowns.layout
        if layout.factors > 1 or len(self.grid.weights) <= 2 * WIDTH:
            return None
        table = self.unknowns.standard_table(self.x)
        return Knots.where_quicker(layout, table, spacing, self.grid, self.sample.patterns)

    def _watch_growth(self, planned: Floats, knots: Knots | None) -> Callable[[Floats], bool]:
        """A test of whether the items have come to need more nodes, more knots or another frame."""
        factors, last_checked = len(planned), self.x

        def outgrown(x: Floats) -> bool:
            nonlocal last_checked
            if self.penalty and self.penalty.has_left_frame(x):
                return True
            if np.abs(x[:, :factors] - last_checked[:, :factors]).max() < 0.3:
                return False
            last_checked, needed = x, self._precision(x)
            if knots and knots.are_too_few_for(self.unknowns.layout, self.unknowns.standard_table(x)):
                return True
            growth = needed / planned if factors == 1 else np.linalg.eigvals(np.linalg.solve(planned, needed))
            return bool(growth.real.max() > 1.4)

        return outgrown

    def _precision(self, x: Floats) -> Floats:
        table = self.unknowns.standard_table(x)
        return needed_precision(self.unknowns.layout, table, self.sample.exposure)

    def _posterior_means(self, grid: Grid, functions: Floats | None = None) -> PosteriorMeans:
        chances = chances_at(self.unknowns.layout, self.unknowns.standard_table(self.x), grid.nodes)
        return self.sample.patterns.posterior_means(chances, grid.weights, functions)
