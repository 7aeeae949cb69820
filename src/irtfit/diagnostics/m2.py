"""Maydeu-Olivares & Joe's M2, in Cai & Monroe's form C2 where items have several categories.

The moments are each category's proportion and each pair's mean product of scores. With missing
responses each is taken over the persons who have it, and their covariance allows for the overlap.
"""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Floats, Ints, runs
from irtfit.diagnostics.design import Design
from irtfit.engine.grid import Grid
from irtfit.engine.search import Search

MOST_MOMENTS = 5500
_STEP = 1e-6


@dataclass(frozen=True)
class Moments:
    """The categories above each item's lowest, and then the pairs."""

    design: Design
    first: Ints
    second: Ints

    @property
    def cells(self) -> Ints:
        return np.flatnonzero(self.design.layout.category_of_cell > 0)

    @property
    def items(self) -> tuple[Ints, Ints]:
        """Each moment's two items, which are the same for a category."""
        own = self.design.layout.item_of_cell[self.cells]
        return np.concatenate([own, self.first]), np.concatenate([own, self.second])

    def __len__(self) -> int:
        return len(self.cells) + len(self.first)


def score_moments(design: Design, probabilities: Floats) -> tuple[Floats, Floats]:
    """Items x nodes: the mean and the variance of each item's score."""
    chances, scores = design.by_item(probabilities), np.arange(design.matrix.n_levels)
    means = scores @ chances
    return means, ((scores[:, None] - means[:, None]) ** 2 * chances).sum(axis=1)


def m2(moments: Moments, search: Search, grid: Grid, mean_products: Floats) -> tuple[float, int, float]:
    """The statistic, its degrees of freedom, and the typical number of persons behind a moment."""
    from scipy.linalg import cholesky, solve_triangular

    design, unknowns = moments.design, search.unknowns

    def expected_from(probabilities: Floats) -> Floats:
        means = np.arange(design.matrix.n_levels) @ design.by_item(probabilities)
        products = (means * grid.weights) @ means.T
        return np.concatenate(
            [probabilities[moments.cells] @ grid.weights, products[moments.first, moments.second]]
        )

    probabilities = unknowns.probabilities(search.x, grid.nodes)
    expected = expected_from(probabilities)
    derivatives = []
    for entry in zip(*np.nonzero(unknowns.free), strict=True):
        moved = search.x.copy()
        moved[entry] += _STEP
        derivatives.append((expected_from(unknowns.probabilities(moved, grid.nodes)) - expected) / _STEP)

    covariance = _covariance(moments, probabilities, grid.weights, expected)
    overlap, persons = _overlap(moments)
    covariance *= overlap
    covariance[np.diag_indices_from(covariance)] *= 1 + 1e-10
    root = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    gaps = (
        np.concatenate([_proportions(design)[moments.cells], mean_products[moments.first, moments.second]])
        - expected
    )
    whitened = solve_triangular(root, np.column_stack([gaps, *derivatives]), lower=True, check_finite=False)

    # What the parameters could have absorbed does not count. Rotations absorb nothing.
    gaps, directions = whitened[:, 0], whitened[:, 1:]
    basis = np.linalg.svd(directions / (np.linalg.norm(directions, axis=0) + 1e-300), full_matrices=False)[0]
    absorbed = gaps @ basis[:, : unknowns.count]
    return float(gaps @ gaps - absorbed @ absorbed), len(moments) - unknowns.count, persons


def _proportions(design: Design) -> Floats:
    layout, by_answer = design.layout, design.matrix.weighted_counts().ravel()
    counts = np.zeros(layout.n_cells)
    counts[design.cell_of_answer[design.cell_of_answer >= 0]] = by_answer[design.cell_of_answer >= 0]
    return counts / np.bincount(layout.item_of_cell, counts)[layout.item_of_cell]


def _covariance(moments: Moments, probabilities: Floats, weights: Floats, expected: Floats) -> Floats:
    """For one person: the covariance through the trait, plus that through each shared item."""
    design, layout, cells = moments.design, moments.design.layout, moments.cells
    means, variances = score_moments(design, probabilities)
    at_nodes = np.vstack([probabilities[cells], means[moments.first] * means[moments.second]])
    through_trait = (at_nodes - expected[:, None]) * np.sqrt(weights)
    covariance = through_trait @ through_trait.T

    first, second = moments.items
    for item, size in enumerate(layout.categories.tolist()):
        involved = np.flatnonzero((first == item) | (second == item))
        chances = probabilities[layout.first_cell[item] :][:size]
        partners = (first + second - item)[involved[size - 1 :]]
        of_categories = np.eye(size)[1:, :, None] - chances[1:, None]
        of_pairs = (np.arange(size)[:, None] - means[item]) * means[partners, None]
        loadings = (np.concatenate([of_categories, of_pairs]) * np.sqrt(chances * weights)).reshape(
            len(involved), -1
        )
        covariance[np.ix_(involved, involved)] += loadings @ loadings.T
    pairs = np.arange(len(cells), len(moments))
    covariance[pairs, pairs] += (variances[moments.first] * variances[moments.second]) @ weights
    return covariance


def _overlap(moments: Moments) -> tuple[Floats | float, float]:
    """The factor that turns one person's covariance into the sample's, and the mean sample size."""
    design = moments.design
    if design.is_complete:
        effective = design.weights.sum() ** 2 / (design.weights**2).sum()
        return 1 / effective, float(effective)
    order, starts = design.forms
    weights, squares = (np.add.reduceat(design.weights[order] ** power, starts[:-1]) for power in (1, 2))
    forms, (first, second) = design.matrix.taken(order[starts[:-1]]), moments.items
    shared, totals = np.zeros((len(moments), len(moments))), np.zeros(len(moments))
    for run in runs(np.arange(forms.n_persons + 1) * len(moments), 10_000_000):
        part = forms.run(run)
        present = part.spread(np.ones(len(part.answers)), 0.0) > 0
        has = (present[:, first] & present[:, second]).astype(float)
        totals += weights[run] @ has
        has *= np.sqrt(squares[run])[:, None]
        shared += has.T @ has
    shared /= totals
    shared /= totals[:, None]
    return shared, float((1 / shared.diagonal()).mean())
