"""Each person's responses as a short list of table rows.

Neighbouring items form blocks, and each combination of answers to a block has one row. A block
that a person never reached costs nothing, and a block of one item is the sparse case.
"""

import math
from typing import NamedTuple

import numpy as np

from irtfit.arrays import Ints
from irtfit.compiling import compiled
from irtfit.data.matrix import ResponseMatrix
from irtfit.models.layout import Layout

_PERSONS_PER_ROW = 48
_ROWS_PER_BLOCK, _ROWS_TIMES_ITEMS = (24, 160), 9000
"""The most rows that a block may have. It is less in a long test, whose table would outgrow the cache."""


class Blocks(NamedTuple):
    """Person `i` has `rows[starts[i]:starts[i + 1]]`. A table's first rows are the cells."""

    starts: Ints
    rows: Ints
    recipes: Ints
    """For each row after the cells, the earlier row and the cell that it joins."""


def join_in_blocks(matrix: ResponseMatrix, persons: Ints, layout: Layout, cell_of_answer: Ints) -> Blocks:
    """For these persons. Answers whose cell is negative are left out."""
    if matrix.has_trials:  # A block's key has room for one answer to each item.
        return _cell_by_cell(matrix.taken(persons), cell_of_answer)
    codes, n_blocks, n_keys = _plan_blocks(matrix, layout, cell_of_answer, len(persons))
    blocks = Blocks(
        starts=np.zeros(len(persons) + 1, dtype=np.int64),
        rows=np.empty(min(len(matrix.answers), len(persons) * n_blocks), dtype=np.int32),
        recipes=np.empty((min(len(matrix.answers), n_keys), 2), dtype=np.int32),
    )
    row_of_key = np.zeros(n_keys, dtype=np.int32)
    n_recipes = _encode(matrix.starts, matrix.answers, persons, codes, row_of_key, layout.n_cells, blocks)
    return Blocks(blocks.starts, blocks.rows[: blocks.starts[-1]], blocks.recipes[:n_recipes].copy())


def _cell_by_cell(matrix: ResponseMatrix, cell_of_answer: Ints) -> Blocks:
    matrix = matrix.responses(cell_of_answer[matrix.answers] >= 0)
    cells = cell_of_answer.astype(np.int32)[matrix.answers]
    return Blocks(matrix.starts, cells, recipes=np.empty((0, 2), dtype=np.int32))


def _plan_blocks(
    matrix: ResponseMatrix, layout: Layout, cell_of_answer: Ints, n_patterns: int
) -> tuple[Ints, int, int]:
    """The `codes` of `_encode`, the number of blocks, and the number of keys.

    Longer blocks shorten each person's product, but their tables cost more to fill and to cache.
    """
    used = cell_of_answer >= 0
    cells = cell_of_answer[used]
    item = layout.item_of_cell[cells]
    answered = np.bincount(item, matrix.counts.ravel()[used], layout.n_items)
    share = answered / max(matrix.n_persons, 1)
    # Scattered gaps act as one more category. The large gaps of booklets come in whole blocks.
    combinations = layout.categories * np.where(share > 0.35, np.minimum(3.5 - 2.5 * share, 1.5), 1)
    most = min(max(_ROWS_TIMES_ITEMS / layout.n_items, _ROWS_PER_BLOCK[0]), _ROWS_PER_BLOCK[1])
    affordable = np.minimum(share * n_patterns / _PERSONS_PER_ROW + 2, most)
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


@compiled
def _encode(
    starts: Ints, answers: Ints, persons: Ints, codes: Ints, row_of_key: Ints, n_cells: int, blocks: Blocks
) -> int:
    """Turn each person's answers into table rows, one for each block of items that they reached.

    `codes[answer]` holds the answer's cell (negative to skip it), its block's first key, and its
    mixed-radix digit. A combination gets a row, and a recipe, the first time that it occurs.
    Returns the number of recipes.
    """
    row_starts, rows, recipes = blocks
    n_recipes = filled = 0
    for position in range(len(persons)):
        block = key = row = -1
        for response in range(starts[persons[position]], starts[persons[position] + 1]):
            answer = np.uint32(answers[np.uint64(response)])
            cell = codes[answer, 0]
            if cell < 0:
                continue
            if codes[answer, 1] != block:
                block = codes[answer, 1]
                key, row = block + codes[answer, 2], cell
                filled += 1
            else:
                key += codes[answer, 2]
                if row_of_key[np.uint64(key)] == 0:
                    recipes[n_recipes, 0], recipes[n_recipes, 1] = row, cell
                    row_of_key[key] = n_cells + n_recipes
                    n_recipes += 1
                row = row_of_key[np.uint64(key)]
            rows[np.uint64(filled - 1)] = row
        row_starts[position + 1] = filled
    return n_recipes
