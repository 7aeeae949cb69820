"""Observed and expected counts in groups of ability, which McKinley & Mills's statistics share."""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Floats, Ints
from irtfit.compiling import compiled
from irtfit.data.matrix import ResponseMatrix
from irtfit.diagnostics.design import Design
from irtfit.engine.lineup import Lines, Lineup
from irtfit.models.parameters import Parameters

TIE = 1e-9
"""Abilities this close are equal, and differ only by rounding."""


@dataclass(frozen=True)
class GroupTables:
    """Items x groups x categories, in weighted persons. A group that ties have emptied is all zeros."""

    observed: Floats
    expected: Floats
    products: Floats
    """Items x groups x categories x categories: sums of the products of a person's probabilities."""
    medians: Floats
    """Items x groups: the median ability, along the item's own direction."""
    residuals: Floats
    """Items x 3: sums of squared residuals, of their variances, and of their ratios."""


def group_tables(
    design: Design,
    matrix: ResponseMatrix,
    parameters: Parameters,
    theta: Floats,
    groups: list[int],
    full: bool,
) -> dict[int, GroupTables]:
    """The tables for each number of groups. `full` adds the products and the residuals."""
    lineup, n_items, size = design.lineup, design.layout.n_items, matrix.n_levels
    lines, abilities = _in_order_of_ability(lineup, matrix, parameters, theta)
    found = {
        number: GroupTables(
            observed=np.zeros((n_items, number, size)),
            expected=np.zeros((n_items, number, size)),
            products=np.zeros((n_items, number, size, size * full)),
            medians=np.zeros((n_items, number)),
            residuals=np.zeros((n_items, 3)),
        )
        for number in groups
    }
    lengths = parameters.signed_lengths()
    for slab in lineup.slabs:
        eta = abilities[slab.rows] * lengths[slab.item_of_row, None]
        chances = slab.group.family.probabilities(
            eta, parameters.table[slab.item_of_row, slab.group.shape_columns]
        )
        for tables in found.values():
            _tabulate(
                slab.items, lineup.firsts, lines.ends, lines.persons.ravel(), lines.categories.ravel(),
                abilities.ravel(), design.weights, chances, tables.observed, tables.expected,
                tables.products, tables.medians, tables.residuals,
            )  # fmt: skip
    return found


def _in_order_of_ability(
    lineup: Lineup, matrix: ResponseMatrix, parameters: Parameters, theta: Floats
) -> tuple[Lines, Floats]:
    """Persons without a finite ability are left out. With several factors, each item has its own order."""
    is_finite = np.isfinite(theta.sum(axis=1))
    order = np.argsort(theta[:, 0])
    lines = lineup.deal(matrix, order[is_finite[order]])
    abilities = np.where(is_finite, theta[:, 0], 0.0)[lines.persons]
    if theta.shape[1] > 1:
        persons, categories, flat = lines.persons.ravel(), lines.categories.ravel(), abilities.ravel()
        directions = parameters.slopes / np.maximum(parameters.signed_lengths(), 1e-300)[:, None]
        for direction, line in zip(directions, map(slice, lineup.firsts, lines.ends), strict=True):
            along = theta[persons[line]] @ direction
            order = np.argsort(along)
            persons[line], categories[line], flat[line] = (
                persons[line][order],
                categories[line][order],
                along[order],
            )
    return lines, abilities


@compiled
def _tabulate(
    items: Ints,
    firsts: Ints,
    ends: Ints,
    persons: Ints,
    categories: Ints,
    abilities: Floats,
    weights: Floats,
    chances: Floats,
    observed: Floats,
    expected: Floats,
    products: Floats,
    medians: Floats,
    residuals: Floats,
) -> None:
    """Cut each line at its quantiles, with a tie going to the lower group, and add up each group."""
    _, n_categories, width = chances.shape
    n_groups, origin = observed.shape[1], firsts[items[0]]
    for position in range(len(items)):
        item = items[position]
        first, low = firsts[item], firsts[item]
        for group in range(n_groups):
            high = first + (group + 1) * (ends[item] - first - 1) // n_groups + 1
            while high < ends[item] and abilities[high] - abilities[high - 1] < TIE:
                high += 1
            if high <= low or ends[item] == first:
                continue
            medians[item, group] = (abilities[(low + high - 1) // 2] + abilities[(low + high) // 2]) / 2
            for k in range(n_categories):
                row, column = (low - origin) // width, (low - origin) % width
                given = chance = 0.0
                for at in range(np.uint64(low), np.uint64(high)):
                    weight = weights[np.uint32(persons[at])]
                    given += weight * (categories[at] == k)
                    chance += weight * chances[np.uint64(row), k, np.uint64(column)]
                    row, column = (row, column + 1) if column + 1 < width else (row + 1, 0)
                observed[item, group, k], expected[item, group, k] = given, chance
            for place in range(low, high if products.size else low):
                row, column, weight = (
                    (place - origin) // width,
                    (place - origin) % width,
                    weights[persons[place]],
                )
                mean = variance = 0.0
                for k in range(n_categories):
                    mean += k * chances[row, k, column]
                    for other in range(n_categories):
                        products[item, group, k, other] += (
                            weight * chances[row, k, column] * chances[row, other, column]
                        )
                for k in range(n_categories):
                    variance += (k - mean) ** 2 * chances[row, k, column]
                square = (categories[place] - mean) ** 2
                residuals[item, 0] += weight * square
                residuals[item, 1] += weight * variance
                residuals[item, 2] += weight * square / variance
            low = high
