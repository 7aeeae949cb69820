"""Sums over the persons who answered both items of each pair."""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Flags, Floats, runs
from irtfit.diagnostics.design import Design
from irtfit.parallel import stop_if_cancelled

_ENTRIES_IN_CACHE, _MOST_ENTRIES = 30_000, 2_000_000


@dataclass(frozen=True)
class PairMoments:
    """Items x items, weighted. `means[i, j]` is item i's mean among those who also answered j."""

    persons: Floats
    means: Floats
    squares: Floats
    products: Floats

    @property
    def correlations(self) -> Floats:
        variances = self.squares - self.means**2
        scale = variances * variances.T
        return (self.products - self.means * self.means.T) / np.sqrt(np.where(scale > 1e-20, scale, np.nan))


def pair_moments(design: Design, values: Floats, items: Flags) -> PairMoments:
    """For a value for each response, among these items."""
    matrix, size = design.matrix, int(items.sum())
    # Runs stay in the cache, unless adding to the large sums would then cost more than the run.
    entries = min(max(2 * size**2, _ENTRIES_IN_CACHE), _MOST_ENTRIES)
    columns = slice(None) if items.all() else items
    persons, sums, squares, products = np.zeros((4, size, size))
    for run in runs(np.arange(matrix.n_persons + 1) * matrix.n_items, entries):
        stop_if_cancelled()
        part, weights = matrix.run(run), design.weights[run]
        own = values[matrix.starts[run.start] : matrix.starts[run.stop]]
        table = part.spread(own, 0.0)[:, columns]
        present = (
            np.ones((len(table), 1))
            if design.is_complete
            else part.spread(np.ones(len(own)), 0.0)[:, columns]
        )
        weighted = table.T * weights
        persons += (present.T * weights) @ present
        sums += weighted @ present
        squares += (weighted * table.T) @ present
        products += weighted @ table
    divisor = np.maximum(persons, 1e-300)
    return PairMoments(persons, sums / divisor, squares / divisor, products / divisor)
