"""Starting values. They come from the data being fitted and from nothing else."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from irtfit.arrays import Floats, starts_of
from irtfit.engine.curves import chances_at
from irtfit.engine.kernels import Choices
from irtfit.engine.likelihood import Sample
from irtfit.engine.noise import strongest_by_chance
from irtfit.engine.patterns import Patterns
from irtfit.engine.search import Search
from irtfit.models.unknowns import Unknowns

_RESPONSES_FOR_RESIDUALS = 2_000_000
_SPARE_DIRECTIONS = 2
_MOST_STARTS = 3
_SMALL_SAMPLE, _REVERSED_SHARE = 300, 0.25
_CLEAR_LEAD = 2.5
"""A residual direction this many times as strong as the next needs no rival start."""


def plain_start(sample: Sample, unknowns: Unknowns) -> Floats:
    """Slopes near 1, and the intercepts that then give each item's observed proportions."""
    layout = unknowns.layout
    x = unknowns.held.copy()
    table = x[: layout.n_items]
    for group in layout.groups:
        counts = sample.cell_counts[group.cells].reshape(-1, group.categories)
        table[group.items, group.shape_columns] = group.family.start(counts)
    table[:, : layout.factors] = 1.1
    if unknowns.shared is not None:
        x[-1, 0] = table[unknowns.shared].min()
    return np.where(unknowns.free, x, unknowns.held)


def signed_start(sample: Sample, unknowns: Unknowns) -> Floats:
    """`plain_start`, with negative slopes where much of a small sample's test clearly runs the other way.

    A learned prior is tight there, and would otherwise hold every slope near their mean of 0.
    """
    x, layout, persons = plain_start(sample, unknowns), unknowns.layout, sample.patterns.persons
    if layout.factors > 1 or persons > _SMALL_SAMPLE or not unknowns.free[: layout.n_items, 0].all():
        return x
    cells = sample.cells_by_pattern()
    cells = cells.persons(cells.lengths > 0)
    table = sample.items_of(cells).spread(layout.category_of_cell[cells.answers].astype(float), np.nan)
    table = np.nan_to_num(table - np.nanmean(table, axis=0))
    table /= np.linalg.norm(table, axis=0) + 1e-300
    strengths, directions = _leading_eigenvectors(
        lambda vectors: table.T @ (table @ vectors), layout.n_items, 1
    )
    loadings = directions[:, 0] * np.copysign(1, directions.sum())
    by_chance = strongest_by_chance(layout.n_items, max(persons - 1, 1))
    if strengths[0] + 1 > 1.2 * by_chance and (loadings[loadings < 0] ** 2).sum() > _REVERSED_SHARE:
        x[: layout.n_items, 0] *= np.copysign(1, loadings)
    return x


def residual_factors(search: Search, added: int) -> list[Floats]:
    """Slopes (items x `added`) for factors that a one-factor fit misses, the likeliest first.

    Adding a factor raises the likelihood fastest along the leading eigenvectors of the residuals'
    correlations. Where those stand close together, each may lead to a maximum of its own.
    """
    multiply, variances = _residuals(search)
    strengths, directions = _leading_eigenvectors(multiply, len(variances), added + _SPARE_DIRECTIONS)
    sizes = np.sqrt(np.maximum(strengths, 0.05) / np.maximum(variances, 0.02)[:, None])
    slopes = np.clip(directions * sizes, -1.5, 1.5)
    rivals = max(added, int((strengths * _CLEAR_LEAD > strengths[added - 1]).sum()))
    return [slopes[:, list(chosen)] for chosen in combinations(range(rivals), added)][:_MOST_STARTS]


def with_further_factors(one_factor: Floats, slopes: Floats, unknowns: Unknowns) -> Floats:
    """A start for an exploratory model, from a one-factor `x` and the further slopes."""
    x = unknowns.held.copy()
    table = x[: unknowns.mean_row]
    table[:] = np.insert(one_factor[: len(table)], [1], slopes, axis=1)
    # A slope that ran away under one factor may not under several, and it makes the grid costly.
    shrink = 4 / np.maximum(np.abs(table[:, :1]), 4)
    table[:, :1] *= shrink
    table *= np.where(unknowns.layout.is_intercept, shrink, 1)
    if unknowns.shared is not None:
        x[-1, 0] = one_factor[-1, 0]
    return x


def _residuals(search: Search) -> tuple[Callable[[Floats], Floats], Floats]:
    """A function that multiplies by the residuals' correlations, and the residuals' variances."""
    sample, grid, layout = search.sample, search.grid, search.unknowns.layout
    matrix, table = sample.matrix, search.unknowns.standard_table(search.x)
    if (stride := len(matrix.answers) // _RESPONSES_FOR_RESIDUALS) > 1:
        matrix = matrix.persons(np.arange(matrix.n_persons) % stride == 0)
    matrix = matrix.responses(sample.cell_of_answer[matrix.answers] >= 0)
    cells = sample.cell_of_answer[matrix.answers].astype(np.int32)
    patterns = Patterns.encode(matrix, layout, sample.cell_of_answer, merge=False)
    chances = chances_at(layout, table, grid.nodes)
    scores = layout.curves(table, layout.eta(table, grid.nodes))[1]
    values = patterns.posterior_means(
        chances, grid.weights, chosen=Choices(scores[:, None], matrix.starts, cells)
    ).chosen[:, 0]

    items = layout.item_of_cell[cells]
    if matrix.has_trials:
        items = items[starts_of(matrix.trials)[:-1]]
        matrix, values = matrix.attempts, matrix.sum_over_trials(values)
    squares = np.bincount(items, values**2, layout.n_items) + 1e-12
    values /= np.sqrt(squares)[items]
    variances = squares / np.maximum(np.bincount(items, minlength=layout.n_items), 1)
    if layout.n_items <= 300 and matrix.n_persons * layout.n_items < 10 * len(values):
        dense = np.zeros((matrix.n_persons, layout.n_items))
        dense[matrix.person_of_response(), items] = values
        correlations = dense.T @ dense
        return (lambda vectors: correlations @ vectors), variances
    from scipy.sparse import csr_array

    sparse = csr_array((values, items, matrix.starts), shape=(matrix.n_persons, layout.n_items))
    return (lambda vectors: sparse.T @ (sparse @ vectors)), variances


def _leading_eigenvectors(
    multiply: Callable[[Floats], Floats], size: int, number: int
) -> tuple[Floats, Floats]:
    """The largest eigenvalues less 1, and their vectors, within a block Krylov space."""
    if size <= 60:
        basis = np.eye(size)
    else:
        blocks = [np.random.default_rng(0).normal(size=(size, number + 2))]
        for _ in range(7):
            blocks.append(np.linalg.qr(multiply(blocks[-1]))[0])
        basis = np.linalg.qr(np.hstack(blocks))[0]
    values, vectors = np.linalg.eigh(basis.T @ multiply(basis))
    return values[::-1][:number] - 1, basis @ vectors[:, ::-1][:, :number]
