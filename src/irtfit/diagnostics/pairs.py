"""Sums over the persons who answered both items of each pair."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irtfit.arrays import Flags, Floats, runs
from irtfit.diagnostics.design import LEAST_PERSONS, Design
from irtfit.parallel import sum_tasks

_ENTRIES_IN_CACHE, _MOST_ENTRIES = 150_000, 2_000_000


@dataclass(frozen=True)
class PairMoments:
    """Items x items, weighted. `means[i, j]` is item i's mean among those who also answered j."""

    persons: Floats
    means: Floats
    squares: Floats
    products: Floats

    @cached_property
    def has_enough(self) -> Flags:
        """The pairs with enough persons, above the diagonal."""
        return np.triu(self.persons >= LEAST_PERSONS, 1)

    @property
    def correlations(self) -> Floats:
        variances = self.squares - self.means**2
        scale = variances * variances.T
        return (self.products - self.means * self.means.T) / np.sqrt(np.where(scale > 1e-20, scale, np.nan))


def pair_moments(
    design: Design, items: Flags, expected: Callable[[slice], Floats] | None = None
) -> PairMoments:
    """Of these items' scores, less what `expected` gives, as items x persons, for a run of persons."""
    matrix, size = design.matrix, int(items.sum())
    chosen = slice(None) if items.all() else items
    lowest_answers = matrix.n_levels * np.arange(matrix.n_items, dtype=np.int32)[chosen]

    def sums_in(run: slice) -> Floats:
        part, roots = matrix.run(run), np.sqrt(design.weights[run, None])
        scores = part.spread(part.answers, -1)[:, chosen] - lowest_answers
        values = scores.astype(float) if expected is None else scores - expected(run)[chosen].T
        present = roots if design.is_complete else (scores >= 0) * roots
        weighted = values if design.is_complete and matrix.weights is None else values * present
        sums = np.empty((4, size, size))
        sums[0], sums[1], sums[3] = present.T @ present, weighted.T @ present, weighted.T @ weighted
        sums[2] = sums[3].diagonal()[:, None] if design.is_complete else (weighted * values).T @ present
        return sums

    # Runs stay in the cache, unless adding to the large sums would then cost more than the run.
    entries = min(max(2 * size**2, _ENTRIES_IN_CACHE), _MOST_ENTRIES)
    persons, *sums = sum_tasks(
        sums_in, runs(np.arange(matrix.n_persons + 1) * matrix.n_items, entries), 4 * size**2
    )
    return PairMoments(persons, *(sums / np.maximum(persons, 1e-300)))
