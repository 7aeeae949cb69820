"""Each person's posterior under given parameters, integrated to high accuracy.

The grid depends on the model, and is widened only for the persons who need it. So a person's result
is the same alone as in a batch.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Floats, Ints
from irtfit.data.matrix import ResponseMatrix
from irtfit.engine.curves import chances_at
from irtfit.engine.grid import Grid, make_grid, needed_precision
from irtfit.engine.kernels import Choices
from irtfit.engine.likelihood import Sample
from irtfit.engine.patterns import Patterns, PosteriorMeans
from irtfit.models.parameters import Parameters

_SPACING = {1: 0.7, 2: 1.0, 3: 1.2}
_RADIUS = {1: 7.5, 2: 7.0, 3: 6.3}
_MOST_EDGE_MASS = {1: 1e-7, 2: 1e-5, 3: 1e-3}
_WIDEST = 40.0
_SHORT_TEST = 256

Functions = Callable[[Floats, Floats], Floats]
"""From the abilities at the nodes and the cells' probabilities there, to functions x nodes."""


def fine_grid(
    parameters: Parameters,
    longest: int | None = None,
    radius: float | None = None,
    trials: Floats | float = 1.0,
) -> Grid:
    """A grid for persons with at most `longest` responses, and at most so many `trials` of each item."""
    layout = parameters.layout
    exposure = 1.0
    if longest is not None and layout.n_items > _SHORT_TEST:
        exposure = min(1.0, 2 * 2 ** math.ceil(math.log2(max(longest, _SHORT_TEST))) / layout.n_items)
    precision = needed_precision(layout, parameters.standard_table(), exposure * trials)
    return make_grid(precision, _SPACING[layout.factors], radius or _RADIUS[layout.factors], layout.n_cells)


@dataclass(frozen=True)
class Posterior:
    parameters: Parameters
    cell_of_answer: Ints
    matrix: ResponseMatrix

    def means(
        self,
        functions: Functions | None = None,
        asked: ResponseMatrix | None = None,
        radius: float | None = None,
    ) -> PosteriorMeans:
        """By person: the log-likelihood, the means of `functions`, and those of `asked`'s chances.

        `asked` holds further answers of the same persons, each of which must have a cell.
        """
        factors = self.parameters.layout.factors
        radius = radius or _RADIUS[factors]
        trials = Sample(self.matrix, self.parameters.layout, self.cell_of_answer).most_trials
        grid = fine_grid(self.parameters, int(self.matrix.lengths.max(initial=0)), radius, trials)
        layout, abilities = self.parameters.layout, self.parameters.abilities_at(grid.nodes)
        patterns = Patterns.encode(self.matrix, layout, self.cell_of_answer, merge=asked is None)
        chances = chances_at(layout, self.parameters.table, abilities)
        common = grid.beyond(radius - 0.75)[None]
        if functions is not None:
            common = np.vstack([common, functions(abilities, chances)])
        chosen = None
        if asked is not None:
            chosen = Choices(
                chances[:, None], asked.starts, self.cell_of_answer[asked.answers].astype(np.int32)
            )
        found = patterns.posterior_means(chances, grid.weights, common, chosen)
        logliks, means = patterns.by_person(found.logliks), patterns.by_person(found.common)

        if (cut_off := means[:, 0] > _MOST_EDGE_MASS[factors]).any() and radius < _WIDEST:
            outliers = Posterior(self.parameters, self.cell_of_answer, self.matrix.persons(cut_off))
            wider = outliers.means(functions, asked and asked.persons(cut_off), 1.3 * radius)
            logliks[cut_off], means[cut_off, 1:] = wider.logliks, wider.common
            if asked is not None:
                found.chosen[np.repeat(cut_off, asked.lengths), 0] = wider.chosen
        return PosteriorMeans(logliks, means[:, 1:], found.chosen[:, 0])

    def eap(self) -> tuple[Floats, Floats]:
        """Persons x factors: the posterior means and standard deviations."""
        centre = self.parameters.mean

        def moments(abilities: Floats, _: Floats) -> Floats:
            return np.vstack([abilities - centre[:, None], (abilities - centre[:, None]) ** 2])

        found = self.means(moments).common
        first, second = found[:, : len(centre)], found[:, len(centre) :]
        return first + centre, np.sqrt(np.maximum(second - first**2, 0))
