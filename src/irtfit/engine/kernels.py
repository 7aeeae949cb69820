"""The compiled loops over persons, cells and nodes.

A *table* has a column for each node. Its first rows are the cells' probabilities; each later row is
an earlier row times one more cell, so that it covers several responses at once (see `Patterns`).
A person's likelihood at every node is then a product of a few rows, with no `exp` or `log`.

The number of nodes is a multiple of `lanes.WIDTH`. The callers allocate every array, which keeps
compiling quick.
"""

import math

import numpy as np

from irtfit.arrays import Floats, Ints
from irtfit.compiling import compiled, inlined
from irtfit.engine.lanes import WIDTH, fill, load, store, total, where_below

FLOOR = 1e-100
"""No table entry is smaller, and a long product is lifted by this factor before it can underflow."""
_LONG_PRODUCT = 200
_NARROW_POSTERIOR, _NO_MASS = 16, 1e-20


@compiled
def encode(
    starts: Ints,
    answers: Ints,
    persons: Ints,
    codes: Ints,
    row_of_key: Ints,
    recipes: Ints,
    n_cells: int,
    row_starts: Ints,
    rows: Ints,
) -> int:
    """Turn each person's answers into table rows, one for each block of items that they reached.

    `codes[answer]` holds the answer's cell (negative to skip it), its block's first key, and its
    mixed-radix digit. A combination gets a row, and a recipe, the first time that it occurs.
    Returns the number of recipes.
    """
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


@compiled
def copy_floored(probabilities: Floats, table: Floats) -> None:
    floor = fill(FLOOR)
    for at in range(0, table.size, WIDTH):
        value = load(probabilities, at)
        store(table, at, where_below(value, floor, floor, value))


@compiled
def follow_recipes(recipes: Ints, table: Floats) -> None:
    """Fill the table's rows after the cells."""
    n_cells, n_nodes, floor = len(table) - len(recipes), table.shape[1], fill(FLOOR)
    for recipe in range(len(recipes)):
        row, cell = recipes[recipe, 0] * n_nodes, recipes[recipe, 1] * n_nodes
        for at in range(0, n_nodes, WIDTH):
            value = load(table, row + at) * load(table, cell + at)
            store(table, (n_cells + recipe) * n_nodes + at, where_below(value, floor, floor, value))


@inlined
def _joint(
    table: Floats, prior: Floats, rows: Ints, first: int, last: int, scratch: Floats
) -> tuple[float, float]:
    """Put prior x likelihood in `scratch[0]`. Returns its sum, and the log of a common factor."""
    n_nodes = len(prior)
    if last - first < _LONG_PRODUCT:
        sums = fill(0.0)
        for at in range(0, n_nodes, WIDTH):
            product = load(prior, at)
            for row in range(first, last):
                product *= load(table, rows[np.uint64(row)] * n_nodes + at)
            store(scratch, at, product)
            sums += product
        # Products only shrink, so a node that underflowed is nothing beside a sum of this size.
        if total(sums) > FLOOR * FLOOR:
            return total(sums), 0.0

    # Each node counts its own lifts, since one that looks hopeless halfway may win in the end.
    floor, lift, one = fill(FLOOR), fill(1 / FLOOR), fill(1.0)
    for at in range(0, n_nodes, WIDTH):
        product, lifts = one, fill(0.0)
        for row in range(first, last):
            product *= load(table, rows[np.uint64(row)] * n_nodes + at)
            lifts = where_below(product, floor, lifts + one, lifts)
            product = where_below(product, floor, product * lift, product)
        store(scratch, at, product * load(prior, at))
        store(scratch, n_nodes + at, lifts)
    fewest = math.inf
    for node in range(n_nodes):
        if scratch[1, node] < fewest and prior[node] > 0:
            fewest = scratch[1, node]
    marginal = 0.0
    for node in range(n_nodes):
        behind = scratch[1, node] - fewest
        scratch[0, node] *= 1.0 if behind == 0 else FLOOR if behind == 1 else 0.0
        marginal += scratch[0, node]
    return marginal, fewest * math.log(FLOOR)


@compiled
def expected_counts(
    table: Floats,
    prior: Floats,
    starts: Ints,
    rows: Ints,
    weights: Floats,
    recipes: Ints,
    scratch: Floats,
    logliks: Floats,
    counts: Floats,
) -> None:
    """Each pattern's log-likelihood, and in the first rows of `counts` each cell's posterior mass."""
    n_nodes = len(prior)
    for at in range(0, counts.size, WIDTH):
        store(counts, at, fill(0.0))
    for pattern in range(len(weights)):
        first, last = starts[pattern], starts[pattern + 1]
        marginal, log_factor = _joint(table, prior, rows, first, last, scratch)
        logliks[pattern] = math.log(marginal) + log_factor
        share = fill(weights[pattern] / marginal)
        for at in range(0, n_nodes, WIDTH):
            mass = share * load(scratch, at)
            if last - first > _NARROW_POSTERIOR and total(mass) < _NO_MASS:
                continue
            for row in range(first, last):
                place = rows[np.uint64(row)] * n_nodes + at
                store(counts, place, load(counts, place) + mass)
    n_cells = len(counts) - len(recipes)
    for recipe in range(len(recipes) - 1, -1, -1):
        row, cell = recipes[recipe, 0] * n_nodes, recipes[recipe, 1] * n_nodes
        for at in range(0, n_nodes, WIDTH):
            mass = load(counts, (n_cells + recipe) * n_nodes + at)
            store(counts, row + at, load(counts, row + at) + mass)
            store(counts, cell + at, load(counts, cell + at) + mass)


@inlined
def _dot(left: Floats, left_at: int, right: Floats, right_at: int, length: int) -> float:
    sums = fill(0.0)
    for at in range(0, length, WIDTH):
        sums += load(left, left_at + at) * load(right, right_at + at)
    return float(total(sums))


@compiled
def posterior_means(
    table: Floats,
    prior: Floats,
    starts: Ints,
    rows: Ints,
    scratch: Floats,
    logliks: Floats,
    common: Floats,
    common_means: Floats,
    chosen: Floats,
    choice_starts: Ints,
    choices: Ints,
    chosen_means: Floats,
) -> None:
    """Each pattern's log-likelihood, and its posterior means of functions given at the nodes.

    Every pattern gets every row of `common`, and its own `choices` among the rows of `chosen`.
    """
    n_nodes = len(prior)
    for pattern in range(len(logliks)):
        first, last = starts[pattern], starts[pattern + 1]
        marginal, log_factor = _joint(table, prior, rows, first, last, scratch)
        logliks[pattern] = math.log(marginal) + log_factor
        for row in range(len(common)):
            common_means[pattern, row] = _dot(scratch, 0, common, row * n_nodes, n_nodes) / marginal
        for choice in range(choice_starts[pattern], choice_starts[pattern + 1]):
            at = choices[choice] * n_nodes
            chosen_means[choice] = _dot(scratch, 0, chosen, at, n_nodes) / marginal


@compiled
def item_derivatives(
    counts: Floats,
    probabilities: Floats,
    scores: Floats,
    nodes: Floats,
    scratch: Floats,
    gradient: Floats,
    information: Floats,
) -> None:
    """The gradient and the complete-data information of one group's items, by slopes and shape.

    `scratch` has two rows for each parameter, and a column for each category and node.
    """
    n_items, n_shape, n_categories, n_nodes = scores.shape
    n_factors, size = len(nodes), n_categories * n_nodes
    width = n_factors + n_shape
    for item in range(n_items):
        sums = fill(0.0)
        for at in range(item * size, (item + 1) * size, WIDTH):
            sums += load(counts, at)
        # Fisher's information is huge where a response is all but impossible, as at a guessing of
        # zero. No sample of this size can see such a response, so its weight is tapered away.
        rare = fill(0.25 / (total(sums) + 1.0))
        for node in range(0, n_nodes, WIDTH):
            persons = fill(0.0)
            for at in range(node, size, n_nodes):
                persons += load(counts, item * size + at)
            for at in range(node, size, n_nodes):
                chance = load(probabilities, item * size + at)
                weight = persons * chance * chance / (chance + rare)
                by_eta = fill(0.0)
                for shape in range(n_shape):
                    score = load(scores, (item * n_shape + shape) * size + at)
                    if shape < n_categories - 1:
                        by_eta += score
                    store(scratch, (n_factors + shape) * size + at, score)
                    store(scratch, (width + n_factors + shape) * size + at, score * weight)
                for factor in range(n_factors):
                    score = by_eta * load(nodes, factor * n_nodes + node)
                    store(scratch, factor * size + at, score)
                    store(scratch, (width + factor) * size + at, score * weight)
        for row in range(width):
            gradient[item, row] = _dot(scratch, row * size, counts, item * size, size)
            for column in range(row + 1):
                value = _dot(scratch, row * size, scratch, (width + column) * size, size)
                information[item, row, column] = information[item, column, row] = value
