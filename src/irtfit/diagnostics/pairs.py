"""Sums over the persons who answered both items of each pair."""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Flags, Floats, runs
from irtfit.diagnostics.design import Design
from irtfit.parallel import stop_if_cancelled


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
    persons, sums, squares, products = np.zeros((4, size, size))
    for run in runs(np.arange(matrix.n_persons + 1) * matrix.n_items, 2_000_000):
        stop_if_cancelled()
        part, weights = matrix.run(run), design.weights[run]
        table = part.spread(values[matrix.starts[run.start] : matrix.starts[run.stop]], np.nan)[:, items]
        present = np.ones((len(table), 1)) if design.is_complete else np.isfinite(table).astype(float)
        table = np.nan_to_num(table, copy=False)
        persons += (present.T * weights) @ present
        sums += (table.T * weights) @ present
        squares += (table.T**2 * weights) @ present
        products += (table.T * weights) @ table
    divisor = np.maximum(persons, 1e-300)
    return PairMoments(persons, sums / divisor, squares / divisor, products / divisor)
