"""Who answered what. It is the same in the data and in every bootstrap replicate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irtfit.arrays import Floats, Ints, starts_of
from irtfit.data.matrix import ResponseMatrix
from irtfit.engine.lineup import Lineup
from irtfit.fitting.calibration import Calibration
from irtfit.models.layout import Layout


@dataclass(frozen=True)
class Design:
    """The fitted items and the persons who answered any. Here an answer's level is its category."""

    layout: Layout
    matrix: ResponseMatrix

    @classmethod
    def of(cls, calibration: Calibration, matrix: ResponseMatrix) -> "Design":
        layout = calibration.parameters.layout
        matrix = calibration.modelled(matrix)
        if not matrix.lengths.all():
            matrix = matrix.persons(matrix.lengths > 0)
        size = int(layout.categories.max())
        answer_of_cell = (layout.item_of_cell * size + layout.category_of_cell).astype(np.int32)
        answer_of = answer_of_cell[calibration.cell_of_answer]
        if np.array_equal(answer_of, np.arange(layout.n_items * size)):
            return cls(layout, matrix)
        answers = answer_of[matrix.answers]
        return cls(layout, ResponseMatrix(matrix.starts, answers, layout.n_items, size, matrix.weights))

    @cached_property
    def cell_of_answer(self) -> Ints:
        categories = np.arange(self.matrix.n_levels)
        cells = self.layout.first_cell[:, None] + categories
        return np.where(categories < self.layout.categories[:, None], cells, -1).ravel()

    @cached_property
    def items(self) -> Ints:
        """The item of each response."""
        return self.matrix.item_of_response()

    @property
    def weights(self) -> Floats:
        return self.matrix.person_weights

    @cached_property
    def answered(self) -> Ints:
        """How many persons answered each item."""
        return self.matrix.counts.sum(axis=1)

    @cached_property
    def highest_totals(self) -> Ints:
        """The total score that each person could have reached."""
        steps = self.layout.categories - 1
        if steps.min() == steps.max():
            return self.matrix.lengths * int(steps[0])
        return self.matrix.sum_by_person(steps[self.items]).astype(np.int64)

    @cached_property
    def lineup(self) -> Lineup:
        return Lineup(self.layout, self.cell_of_answer, self.answered)

    @property
    def is_complete(self) -> bool:
        return len(self.matrix.answers) == self.matrix.n_persons * self.layout.n_items

    @cached_property
    def forms(self) -> tuple[Ints, Ints]:
        """The persons in an order that brings equal sets of items together, and where each set starts."""
        if self.is_complete:
            return np.arange(self.matrix.n_persons), np.array([0, self.matrix.n_persons])
        marks = np.random.default_rng(0).integers(2**62, size=self.layout.n_items)
        keys = np.add.reduceat(marks[self.items], self.matrix.starts[:-1])
        return np.argsort(keys, kind="stable"), starts_of(np.unique(keys, return_counts=True)[1])

    def by_item(self, by_cell: Floats) -> Floats:
        """Cells x anything as items x categories x anything, with 0 past an item's last category."""
        table = by_cell[self.cell_of_answer] * (self.cell_of_answer >= 0)[:, None]
        return table.reshape(self.layout.n_items, self.matrix.n_levels, -1)
