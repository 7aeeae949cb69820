"""Where each item's parameters and categories are kept.

Parameters sit in one table with a row an item: slopes, then intercepts, then the family's extras,
padded with zeros. Probabilities sit in another with a row for each *cell*, which is one category
of one item, and a column for each point of the trait.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irtfit.arrays import Flags, Floats, Ints
from irtfit.models.categories import Categories
from irtfit.models.families import Family, family_for


@dataclass(frozen=True)
class Group:
    """Items of one family and one number of categories, which are computed together."""

    family: Family
    categories: int
    items: Ints | slice
    shape_columns: slice
    cells: slice

    def split(self, most_cells: int) -> Iterator["Group"]:
        step, size = max(most_cells // self.categories, 1), self.categories
        number = (self.cells.stop - self.cells.start) // size
        for first in range(0, number, step):
            last = min(first + step, number)
            items = slice(first, last) if isinstance(self.items, slice) else self.items[first:last]
            cells = slice(self.cells.start + first * size, self.cells.start + last * size)
            yield Group(self.family, size, items, self.shape_columns, cells)

    def curves(self, eta: Floats, shape: Floats) -> tuple[Floats, Floats]:
        """Items x categories x points: probabilities, and the derivatives of their logs by `eta`."""
        chances = self.family.probabilities(eta, shape)
        scores = self.family.scores(eta, shape, chances)
        by_eta = scores[:, 0] if self.categories == 2 else scores[:, : self.categories - 1].sum(axis=1)
        return chances, np.ascontiguousarray(by_eta)


class Layout:
    """The form of a model: each item's family and categories, and the number of factors."""

    def __init__(self, families: Sequence[str], levels: Categories, factors: int) -> None:
        self.families = tuple(families)
        self.levels = levels
        self.categories = levels.sizes
        self.factors = factors
        self.n_items = len(self.categories)
        self.n_cells = 0
        self.first_cell = np.empty(self.n_items, dtype=np.int64)
        self.groups: list[Group] = []
        for (family, size), items in self._members().items():
            cells = slice(self.n_cells, self.n_cells + size * len(items))
            columns = slice(factors, factors + size - 1 + len(family.extras))
            rows = slice(None) if len(items) == self.n_items else np.array(items)
            self.groups.append(Group(family, size, rows, columns, cells))
            self.first_cell[rows] = np.arange(cells.start, cells.stop, size)
            self.n_cells = cells.stop
        self.width: int = max(group.shape_columns.stop for group in self.groups)

    def _members(self) -> dict[tuple[Family, int], list[int]]:
        kinds = list(zip(self.families, self.categories.tolist(), strict=True))
        keys = {kind: (family_for(*kind), kind[1]) for kind in dict.fromkeys(kinds)}
        members: dict[tuple[Family, int], list[int]] = {}
        steps = self.levels.step_points() if any(family.keeps_points for family, _ in keys.values()) else None
        for item, kind in enumerate(kinds):
            key = keys[kind] if steps is None else (keys[kind][0].for_steps(steps[item]), kind[1])
            members.setdefault(key, []).append(item)
        return members

    def with_factors(self, factors: int) -> "Layout":
        return self if factors == self.factors else Layout(self.families, self.levels, factors)

    @cached_property
    def is_intercept(self) -> Flags:
        columns = np.arange(self.width) - self.factors
        return (columns >= 0) & (columns < self.categories[:, None] - 1)

    def extra_columns(self) -> Iterator[tuple[str, Group, int]]:
        """Each extra parameter's name, the group that has it, and its column."""
        for group in self.groups:
            for column, name in enumerate(group.family.extras, self.factors + group.categories - 1):
                yield name, group, column

    @cached_property
    def kinds(self) -> dict[str, Flags]:
        """Which entries of the parameter table are slopes, intercepts and each kind of extra."""
        is_slope = np.zeros((self.n_items, self.width), dtype=bool)
        is_slope[:, : self.factors] = True
        kinds = {"slope": is_slope, "intercept": self.is_intercept}
        for name, group, column in self.extra_columns():
            kinds.setdefault(name, np.zeros_like(is_slope))[group.items, column] = True
        return kinds

    @cached_property
    def is_parameter(self) -> Flags:
        """False for the padding of the parameter table."""
        return np.asarray(np.any(list(self.kinds.values()), axis=0))

    @cached_property
    def step_numbers(self) -> Ints:
        """Like the parameter table: the level into which each intercept leads, and 0 elsewhere."""
        has, numbers = self.levels.has, np.zeros(self.is_intercept.shape, dtype=np.int64)
        numbers[self.is_intercept] = np.nonzero(has & (has.cumsum(axis=1) > 1))[1]
        return numbers

    def named_entries(self) -> dict[str, Flags]:
        """The entries of the parameter table behind each column that users see, as `slope_2`."""
        named = {}
        for kind, entries in self.kinds.items():
            if entries.sum(axis=1).max() == 1:
                named[kind] = entries
            else:
                numbers = self.step_numbers if kind == "intercept" else entries * entries.cumsum(axis=1)
                most = self.levels.has.shape[1] - 1 if kind == "intercept" else numbers.max()
                named |= {f"{kind}_{number}": numbers == number for number in range(1, most + 1)}
        return named

    @cached_property
    def item_of_cell(self) -> Ints:
        order = np.argsort(self.first_cell)
        return np.repeat(order, self.categories[order])

    @cached_property
    def category_of_cell(self) -> Ints:
        return np.arange(self.n_cells) - self.first_cell[self.item_of_cell]

    def sum_within_items(self, by_cell: Floats) -> Floats:
        """Cells x anything: each cell gets the sum over its item's cells."""
        order = np.argsort(self.first_cell)
        return np.repeat(np.add.reduceat(by_cell, self.first_cell[order]), self.categories[order], axis=0)

    def eta(self, table: Floats, points: Floats) -> Floats:
        """Items x points, for factors x points of the trait."""
        return table[:, :1] * points if self.factors == 1 else table[:, : self.factors] @ points

    def probabilities(self, table: Floats, eta: Floats) -> Floats:
        """Cells x points. This one function serves fitting, prediction and simulation."""
        parts = [
            group.family.probabilities(eta[group.items], table[group.items, group.shape_columns])
            for group in self.groups
        ]
        return _stack_cells(parts)

    def curves(self, table: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Cells x points: the probabilities, and the derivatives of their logs by `eta`."""
        parts = [
            group.curves(eta[group.items], table[group.items, group.shape_columns]) for group in self.groups
        ]
        return _stack_cells([part[0] for part in parts]), _stack_cells([part[1] for part in parts])

    def by_group(self, table: Floats, cells: Ints) -> Iterator[tuple[Group, Flags | slice, Floats, Ints]]:
        """Split scattered responses: each group, which are its own, their shapes and categories."""
        for group in self.groups:
            chosen: Flags | slice = slice(None)
            if len(self.groups) > 1:
                chosen = (cells >= group.cells.start) & (cells < group.cells.stop)
            shapes = table[:, group.shape_columns].take(self.item_of_cell[cells[chosen]], axis=0)
            yield group, chosen, shapes, self.category_of_cell[cells[chosen]]

    def peak_information(self, table: Floats) -> Floats:
        peaks = np.empty(self.n_items)
        for group in self.groups:
            peaks[group.items] = group.family.peak_information(table[group.items, group.shape_columns])
        return peaks

    def admits(self, table: Floats) -> bool:
        return all(g.family.admits(table[g.items, g.shape_columns]) for g in self.groups)


def _stack_cells(parts: list[Floats]) -> Floats:
    flat = [part.reshape(part.shape[0] * part.shape[1], part.shape[2]) for part in parts]
    return flat[0] if len(flat) == 1 else np.concatenate(flat)
