"""The observed information on a fit's estimates, including any priors."""

import numpy as np

from irtfit.arrays import Flags, Floats
from irtfit.estimation.solution import Solution
from irtfit.parallel import Progress

_STEP = 1e-7


def observed_information(
    solution: Solution, entries: Flags, spread_weights: Floats | None = None, progress: Progress | None = None
) -> tuple[Floats, Floats | None]:
    """Over these entries of `x`. Also the weighted sum of the outer products of the patterns' gradients."""
    found = solution.integrator.information(solution.table, spread_weights, progress)
    is_parameter = solution.map.layout.is_parameter

    def by_x(matrix: Floats) -> Floats:
        for _side in ("rows", "columns"):
            tables = np.zeros((len(matrix), *is_parameter.shape))
            tables[:, is_parameter] = matrix
            matrix = solution.map.chain_gradients(solution.x, tables)[:, entries].T
        return (matrix + matrix.T) / 2

    observed = by_x(found.observed) + _bend_outside_the_data(solution, found.gradient, entries)
    return observed, None if found.spread is None else by_x(found.spread)


def own_information(solution: Solution) -> Floats:
    """Blocks x columns x columns: those on the diagonal alone, which take only one pass."""
    blocks = solution.map.chain_information(solution.x, solution.integrator.own_information(solution.table))
    return blocks + solution.log_prior(solution.x).information


def _bend_outside_the_data(solution: Solution, table_gradient: Floats, entries: Flags) -> Floats:
    """The information from the priors, and from the table not being linear in the population's parameters."""
    rows, columns = np.nonzero(entries)

    def gradient_at(x: Floats) -> Floats:
        gradient = solution.map.chain_gradients(x, table_gradient[None])[0]
        return (gradient + solution.log_prior(x).gradient if solution.has_priors else gradient)[entries]

    bend, gradient = np.zeros((len(rows), len(rows))), gradient_at(solution.x)
    for entry in np.flatnonzero((rows >= solution.map.layout.n_items) | solution.has_priors):
        moved = solution.x.copy()
        moved[rows[entry], columns[entry]] += _STEP
        bend[entry] = bend[:, entry] = (gradient - gradient_at(moved)) / _STEP
    return bend
