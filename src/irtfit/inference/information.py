"""The information on a fit's estimates, including any priors: the observed one, or else the expected."""

import numpy as np

from irtfit.arrays import Flags, Floats, runs
from irtfit.estimation.solution import Solution
from irtfit.parallel import Progress, sum_tasks

_STEP = 1e-7
_LEAST_DRAWN, _DRAWN_PER_PARAMETER, _DRAWN_PER_ITEM, _MOST_DRAWN = 20_000, 20, 10_000, 500_000
_ENTRIES_AT_ONCE = 1_000_000


def observed_information(
    solution: Solution, entries: Flags, spread_weights: Floats | None = None, progress: Progress | None = None
) -> tuple[Floats, Floats | None]:
    """Over these entries of `x`. Also the weighted sum of the outer products of the patterns' gradients."""
    if not solution.integrator.has_information:
        spread = None if spread_weights is None else _outer_products(solution, entries, spread_weights)
        return _expected_information(solution, entries) + _bend_outside_the_data(
            solution, 0 * solution.table, entries
        ), spread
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


def _expected_information(solution: Solution, entries: Flags) -> Floats:
    """The outer products of the gradients of many persons drawn from the fit, who keep who answered what."""
    size = int(entries.sum())
    number = max(
        _LEAST_DRAWN, _DRAWN_PER_PARAMETER * size, int(_DRAWN_PER_ITEM / solution.sample.share_answered)
    )
    drawn = solution.on(
        solution.sample.redrawn(solution.table, min(number, _MOST_DRAWN), np.random.default_rng(0))
    )
    # The inverse of a sample's covariance is too large by n / (n - size), as Wishart's distribution has it.
    persons = drawn.sample.persons
    return _outer_products(drawn, entries, drawn.sample.weights) * solution.sample.persons / (persons - size)


def _outer_products(solution: Solution, entries: Flags, weights: Floats) -> Floats:
    def products(patterns: slice) -> Floats:
        gradients = solution.pattern_gradients(patterns)[:, entries[solution.map.free]]
        return (
            gradients.T @ gradients
            if (weights[patterns] == 1).all()
            else (gradients.T * weights[patterns]) @ gradients
        )

    some = runs(np.arange(len(weights) + 1) * solution.x.size, _ENTRIES_AT_ONCE)
    return sum_tasks(products, some, int(entries.sum()) ** 2)


def method_of(solution: Solution) -> str:
    return "observed information" if solution.integrator.has_information else "expected information"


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
