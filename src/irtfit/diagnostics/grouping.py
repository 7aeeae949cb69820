"""Observed and expected counts in groups of ability, which McKinley & Mills's statistics share."""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Floats, Ints, starts_of
from irtfit.compiling import compiled
from irtfit.diagnostics.design import Design
from irtfit.models.layout import Group
from irtfit.models.parameters import Parameters

TIE = 1e-9
"""Abilities this close are equal, and differ only by rounding."""
_ENTRIES_AT_ONCE = 50_000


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


class Lineup:
    """Each item's respondents in order of ability, padded into rows of one width.

    Families work on items x points. Cutting each item's line into rows lets them work as fast on
    sparse data as on complete data.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        self._width = int(min(512, 8 * np.ceil(np.median(design.answered) / 8)))
        rows = -(-design.answered // self._width)
        self._first = np.zeros(len(rows), dtype=np.int64)
        self._slabs: list[tuple[Group, Ints, Ints, slice]] = []
        n_rows = 0
        for group in design.layout.groups:
            for slab in group.split(max(_ENTRIES_AT_ONCE // int(design.answered[group.items].mean()), 1)):
                items = np.arange(len(rows))[slab.items]
                starts = n_rows + starts_of(rows[items])
                self._first[items] = starts[:-1] * self._width
                self._slabs.append((slab, items, items.repeat(rows[items]), slice(n_rows, starts[-1])))
                n_rows = int(starts[-1])
        self._n_rows = n_rows

    def tables(
        self, answers: Ints, parameters: Parameters, theta: Floats, groups: list[int], full: bool
    ) -> dict[int, GroupTables]:
        """The tables for each number of groups. `full` adds the products and the residuals."""
        design, n_items, size = self._design, self._design.layout.n_items, self._design.matrix.n_levels
        persons, categories, ends, abilities = self._line_up(answers, parameters, theta)
        found = {
            number: GroupTables(
                np.zeros((n_items, number, size)),
                np.zeros((n_items, number, size)),
                np.zeros((n_items, number, size, size * full)),
                np.zeros((n_items, number)),
                np.zeros((n_items, 3)),
            )
            for number in groups
        }
        lengths = parameters.signed_lengths()
        for slab, items, item_of_row, rows in self._slabs:
            eta = abilities.reshape(-1, self._width)[rows] * lengths[item_of_row, None]
            chances = slab.family.probabilities(eta, parameters.table[item_of_row, slab.shape_columns])
            for tables in found.values():
                _tabulate(
                    items, self._first, ends, persons, categories, abilities, design.weights, chances,
                    tables.observed, tables.expected, tables.products, tables.medians, tables.residuals,
                )  # fmt: skip
        return found

    def _line_up(
        self, answers: Ints, parameters: Parameters, theta: Floats
    ) -> tuple[Ints, Ints, Ints, Floats]:
        design, size = self._design, self._n_rows * self._width
        persons, categories = np.zeros(size, dtype=np.int32), np.zeros(size, dtype=np.int8)
        abilities, ends = np.zeros(size), self._first.copy()
        first_factor = np.ascontiguousarray(theta[:, 0])
        order = np.argsort(first_factor)
        order = order[np.isfinite(theta.sum(axis=1))[order]]
        _deal(
            order, design.matrix.starts, design.items, answers, design.matrix.n_levels, first_factor,
            ends, persons, categories, abilities,
        )  # fmt: skip
        if theta.shape[1] > 1:
            directions = parameters.slopes / np.maximum(parameters.signed_lengths(), 1e-300)[:, None]
            for direction, line in zip(directions, map(slice, self._first, ends), strict=True):
                along = theta[persons[line]] @ direction
                order = np.argsort(along)
                persons[line], categories[line] = persons[line][order], categories[line][order]
                abilities[line] = along[order]
        return persons, categories, ends, abilities


@compiled
def _deal(
    order: Ints,
    starts: Ints,
    items: Ints,
    answers: Ints,
    n_levels: int,
    theta: Floats,
    ends: Ints,
    persons: Ints,
    categories: Ints,
    abilities: Floats,
) -> None:
    """Append each person, in this order, to the line of each item that they answered."""
    for position in range(len(order)):
        person = order[position]
        for response in range(np.uint64(starts[person]), np.uint64(starts[person + 1])):
            item = np.uint32(items[response])
            at = np.uint64(ends[item])
            persons[at], abilities[at] = person, theta[person]
            categories[at] = answers[response] - item * n_levels
            ends[item] += 1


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
