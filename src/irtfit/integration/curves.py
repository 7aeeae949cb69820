"""The items' side of a pass: their probabilities at the nodes, and the derivatives that counts give."""

from collections.abc import Callable

import numpy as np

from irtfit.arrays import Floats
from irtfit.compiling import compiled
from irtfit.integration.workspace import borrow
from irtfit.lanes import WIDTH, dot, fill, load, store, total, where_below
from irtfit.models.layout import Batch, Layout
from irtfit.parallel import map_tasks

FLOOR = 1e-100
"""No probability in a table is smaller."""
_ENTRIES_PER_SLAB = 100_000


def probabilities_at(layout: Layout, items: Floats, nodes: Floats) -> Floats:
    """Cells x nodes, none below `FLOOR`. They last until this thread's next ones."""
    probabilities = borrow("probabilities", layout.n_cells, nodes.shape[1])

    def compute(slab: Batch) -> None:
        rows = items[slab.items]
        found = slab.family.probabilities(layout.eta(rows, nodes), rows[:, slab.shape_columns])
        _copy_floored(found, probabilities[slab.cells])

    _for_each_slab(compute, layout, nodes.shape[1])
    return probabilities


def derivatives(
    layout: Layout, items: Floats, nodes: Floats, probabilities: Floats, counts: Floats
) -> tuple[Floats, Floats]:
    """Each item's gradient and information, were these the counts of persons with known abilities."""
    gradient, information = np.zeros(items.shape), np.zeros((*items.shape, layout.width))
    n_nodes = nodes.shape[1]

    def differentiate(slab: Batch) -> None:
        rows, own = items[slab.items], probabilities[slab.cells].reshape(-1, slab.categories, n_nodes)
        arguments = layout.eta(rows, nodes), rows[:, slab.shape_columns], own
        by_shape = slab.family.derivatives(*arguments)
        by_eta = slab.family.by_eta(*arguments, by_shape)
        own_gradient, own_information = gradient[slab.items], information[slab.items]
        scratch = borrow("derivatives", 2 * layout.width, slab.categories * n_nodes)
        _item_derivatives(
            counts[slab.cells], own, by_eta, by_shape, nodes, scratch, own_gradient, own_information
        )
        if not isinstance(slab.items, slice):  # Picking scattered rows made copies.
            gradient[slab.items], information[slab.items] = own_gradient, own_information

    _for_each_slab(differentiate, layout, n_nodes)
    return gradient, information


def _for_each_slab(work: Callable[[Batch], None], layout: Layout, n_nodes: int) -> None:
    """Go through the items in slabs that stay in the cache, on several threads if they are many."""
    if layout.n_cells * n_nodes <= 3 * _ENTRIES_PER_SLAB:
        for batch in layout.batches:
            work(batch)
    else:
        map_tasks(
            work, [slab for batch in layout.batches for slab in batch.split(_ENTRIES_PER_SLAB // n_nodes)]
        )


@compiled
def _copy_floored(probabilities: Floats, table: Floats) -> None:
    floor = fill(FLOOR)
    for at in range(0, table.size, WIDTH):
        value = load(probabilities, at)
        store(table, at, where_below(value, floor, floor, value))


@compiled
def _item_derivatives(
    counts: Floats,
    probabilities: Floats,
    by_eta: Floats,
    by_shape: Floats,
    nodes: Floats,
    scratch: Floats,
    gradient: Floats,
    information: Floats,
) -> None:
    """The gradient and the complete-data information of one batch's items, by slopes and shape.

    `scratch` has two rows for each parameter, and a column for each category and node.
    """
    n_items, n_shape, n_categories, n_nodes = by_shape.shape
    n_factors, size = len(nodes), n_categories * n_nodes
    width = n_factors + n_shape
    for item in range(n_items):
        sums = fill(0.0)
        for at in range(item * size, (item + 1) * size, WIDTH):
            sums += load(counts, at)
        # Fisher's information is huge where a response is all but impossible, as under an asymptote of
        # zero. No sample of this size can see such a response, so its weight is tapered away.
        rare = fill(0.25 / (total(sums) + 1.0))
        for node in range(0, n_nodes, WIDTH):
            persons = fill(0.0)
            for at in range(node, size, n_nodes):
                persons += load(counts, item * size + at)
            for at in range(node, size, n_nodes):
                chance = load(probabilities, item * size + at)
                weight = persons * chance * chance / (chance + rare)
                for shape in range(n_shape):
                    derivative = load(by_shape, (item * n_shape + shape) * size + at)
                    store(scratch, (n_factors + shape) * size + at, derivative)
                    store(scratch, (width + n_factors + shape) * size + at, derivative * weight)
                for factor in range(n_factors):
                    derivative = load(by_eta, item * size + at) * load(nodes, factor * n_nodes + node)
                    store(scratch, factor * size + at, derivative)
                    store(scratch, (width + factor) * size + at, derivative * weight)
        for row in range(width):
            gradient[item, row] = dot(scratch, row * size, counts, item * size, size)
            for column in range(row + 1):
                value = dot(scratch, row * size, scratch, (width + column) * size, size)
                information[item, row, column] = information[item, column, row] = value
