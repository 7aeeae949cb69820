"""Responses in the form that the kernels read, and the passes over them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from irtfit.arrays import Flags, Floats, Ints
from irtfit.data.matrix import ResponseMatrix
from irtfit.engine import kernels
from irtfit.engine.workspace import borrow
from irtfit.models.layout import Group, Layout
from irtfit.parallel import map_tasks

_PERSONS_PER_ROW = 48
_MOST_ROWS_PER_BLOCK = 160
_WORK_WORTH_A_THREAD = 1_500_000
_ENTRIES_PER_SLAB = 100_000
_WORK_PER_CHUNK = 50_000_000


@dataclass(frozen=True)
class PosteriorMeans:
    """For each pattern; see `kernels.posterior_means`."""

    logliks: Floats
    common: Floats
    chosen: Floats


@dataclass(frozen=True)
class Patterns:
    """Each distinct response pattern as a short list of table rows.

    Neighbouring items form blocks, and each combination of answers to a block has one row. A block
    that a person never reached costs nothing, and a block of one item is the sparse case.
    """

    starts: Ints
    rows: Ints
    recipes: Ints
    """For each row after the cells, the earlier row and the cell whose product it is."""
    weights: Floats
    of_person: Ints | None
    """Each person's pattern; `None` where every person has their own."""

    @classmethod
    def encode(
        cls, matrix: ResponseMatrix, layout: Layout, cell_of_answer: Ints, merge: bool = True
    ) -> "Patterns":
        """Answers whose cell is negative are left out. `merge` joins equal patterns."""
        persons, of_person = matrix.distinct_persons() if merge else (np.arange(matrix.n_persons), None)
        weights = matrix.person_weights
        if of_person is not None:
            weights = np.bincount(of_person, weights).astype(float)
        codes, n_blocks, n_keys = _plan_blocks(matrix, layout, cell_of_answer, len(persons))
        starts = np.zeros(len(persons) + 1, dtype=np.int64)
        rows = np.empty(min(len(matrix.answers), len(persons) * n_blocks), dtype=np.int32)
        recipes = np.empty((min(len(matrix.answers), n_keys), 2), dtype=np.int32)
        row_of_key = np.zeros(n_keys, dtype=np.int32)
        n_recipes = kernels.encode(
            matrix.starts, matrix.answers, persons, codes, row_of_key, recipes, layout.n_cells,
            starts, rows,
        )  # fmt: skip
        return cls(starts, rows[: starts[-1]], recipes[:n_recipes].copy(), weights, of_person)

    @cached_property
    def persons(self) -> float:
        """The total weight of those who answered anything."""
        return self.total(self.starts[1:] > self.starts[:-1])

    def total(self, values: Floats | Flags) -> float:
        """The weighted sum over patterns. BLAS's would change in its last digit with its threads."""
        return float(np.add.reduce(self.weights * values))

    def by_person(self, values: Floats) -> Floats:
        return values if self.of_person is None else values[self.of_person]

    def table(self, layout: Layout, items: Floats, nodes: Floats) -> Floats:
        """The kernels' table for these item parameters. It lasts until this thread's next one."""
        table = borrow("table", layout.n_cells + len(self.recipes), nodes.shape[1])

        def fill(slab: Group) -> None:
            rows = items[slab.items]
            chances = slab.family.probabilities(layout.eta(rows, nodes), rows[:, slab.shape_columns])
            kernels.copy_floored(chances, table[slab.cells])

        for_each_slab(fill, layout, nodes.shape[1])
        kernels.follow_recipes(self.recipes, table)
        return table

    def expected_counts(self, table: Floats, prior: Floats) -> tuple[Floats, Floats]:
        """Each pattern's log-likelihood, and the expected count of each cell at each node.

        The counts last only until this thread's next pass.
        """
        logliks = np.empty(len(self.weights))

        def count(chunk: slice) -> Floats:
            counts, scratch = borrow("counts", *table.shape), borrow("joint", 2, len(prior))
            starts = self.starts[chunk.start : chunk.stop + 1]
            kernels.expected_counts(
                table, prior, starts, self.rows, self.weights[chunk], self.recipes, scratch,
                logliks[chunk], counts,
            )  # fmt: skip
            return counts[: len(table) - len(self.recipes)]

        chunks = self._chunks(table)
        if len(chunks) == 1:
            return logliks, count(chunks[0])
        counts, *others = map_tasks(lambda chunk: count(chunk).copy(), chunks)
        for other in others:
            counts += other
        return logliks, counts

    def posterior_means(
        self,
        table: Floats,
        prior: Floats,
        common: Floats | None = None,
        chosen: tuple[Floats, Ints, Ints] | None = None,
    ) -> PosteriorMeans:
        """`chosen` holds functions x nodes, where each pattern's choices start, and the choices."""
        n_patterns = len(self.weights)
        common = np.ascontiguousarray(table[:0] if common is None else common)
        functions, choice_starts, choices = chosen or (table, np.zeros_like(self.starts), self.rows[:0])
        means = PosteriorMeans(
            np.empty(n_patterns), np.empty((n_patterns, len(common))), np.empty(len(choices))
        )

        def average(chunk: slice) -> None:
            with_end = slice(chunk.start, chunk.stop + 1)
            kernels.posterior_means(
                table, prior, self.starts[with_end], self.rows, borrow("joint", 2, len(prior)),
                means.logliks[chunk], common, means.common[chunk], functions,
                choice_starts[with_end], choices, means.chosen,
            )  # fmt: skip

        map_tasks(average, self._chunks(table))
        return means

    def _chunks(self, table: Floats) -> list[slice]:
        """Runs of patterns. The size of the work sets them, never the number of threads."""
        n_patterns, work = len(self.weights), len(self.rows) * table.shape[1]
        if work < _WORK_WORTH_A_THREAD or len(self.rows) < 10 * len(table):
            return [slice(0, n_patterns)]
        # Each chunk clears and folds a table of its own, which must stay small beside its work.
        wanted = 2 * math.ceil(work / (2 * _WORK_PER_CHUNK))
        number = max(2, min(wanted, 2 * (len(self.rows) // (32 * len(table)))))
        edges = [n_patterns * chunk // number for chunk in range(number + 1)]
        return [slice(first, last) for first, last in pairwise(edges)]


def for_each_slab(work: Callable[[Group], None], layout: Layout, n_nodes: int) -> None:
    """Go through the items in slabs that stay in the cache, on several threads if they are many."""
    if layout.n_cells * n_nodes <= 3 * _ENTRIES_PER_SLAB:
        for group in layout.groups:
            work(group)
    else:
        map_tasks(
            work, [slab for group in layout.groups for slab in group.split(_ENTRIES_PER_SLAB // n_nodes)]
        )


def _plan_blocks(
    matrix: ResponseMatrix, layout: Layout, cell_of_answer: Ints, n_patterns: int
) -> tuple[Ints, int, int]:
    """The `codes` of `kernels.encode`, the number of blocks, and the number of keys.

    Longer blocks shorten each person's product, but their tables cost more to fill and to cache.
    """
    used = cell_of_answer >= 0
    cells = cell_of_answer[used]
    item = layout.item_of_cell[cells]
    answered = np.bincount(item, matrix.counts.ravel()[used], layout.n_items)
    share = answered / max(matrix.n_persons, 1)
    # Scattered gaps act as one more category. The large gaps of booklets come in whole blocks.
    combinations = layout.categories * np.where(share > 0.35, np.minimum(3.5 - 2.5 * share, 1.5), 1)
    affordable = np.minimum(share * n_patterns / _PERSONS_PER_ROW + 2, _MOST_ROWS_PER_BLOCK)
    sizes = np.minimum(np.log(combinations) / np.log(affordable), 1.0)
    ends = np.cumsum(sizes)
    block = ((ends - sizes / 2) * (math.ceil(ends[-1] - 0.25) / ends[-1])).astype(np.int64)

    first_keys, digits = [], []
    first_key, place, current = 0, 1, 0
    for item_block, categories in zip(block.tolist(), layout.categories.tolist(), strict=True):
        if item_block != current:
            first_key, place, current = first_key + place, 1, item_block
        first_keys.append(first_key)
        digits.append(place)
        place *= categories + 1
    codes = np.full((len(cell_of_answer), 3), -1, dtype=np.int64)
    codes[used, 0] = cells
    codes[used, 1] = np.array(first_keys)[item]
    codes[used, 2] = np.array(digits)[item] * (layout.category_of_cell[cells] + 1)
    return codes, current + 1, first_key + place
