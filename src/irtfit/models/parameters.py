"""The numbers that make a model: item parameters and the trait's distribution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irtfit.arrays import Floats, Ints
from irtfit.models.layout import Layout


@dataclass(frozen=True)
class Parameters:
    """Item parameters, for a trait that is `mean + root @ z` with `z` standard normal."""

    layout: Layout
    table: Floats
    mean: Floats
    root: Floats

    @property
    def slopes(self) -> Floats:
        return self.table[:, : self.layout.factors]

    @property
    def covariance(self) -> Floats:
        return self.root @ self.root.T

    @cached_property
    def precision(self) -> Floats:
        return np.asarray(np.linalg.pinv(self.covariance, hermitian=True))

    def signed_lengths(self) -> Floats:
        """Each item's slope, or with several factors the length of its slopes."""
        return self.slopes[:, 0] if self.layout.factors == 1 else np.linalg.norm(self.slopes, axis=1)

    def difficulties(self) -> Floats:
        """Like `table`, with the ability at which each intercept's step is even; NaN for a flat item."""
        lengths = self.signed_lengths()
        return -self.table / np.where(lengths == 0, np.nan, lengths)[:, None]

    def standard_table(self) -> Floats:
        """The same model's parameters on the scale of `z`, where the engine's grids lie."""
        return self._centred_table(self.slopes @ self.root)

    def centred_in(self, units: Floats) -> "Parameters":
        """The same model for the trait less its mean, in these units."""
        table = self._centred_table(self.slopes * units)
        return Parameters(self.layout, table, np.zeros(len(units)), self.root / units[:, None])

    def _centred_table(self, slopes: Floats) -> Floats:
        table = self.table + self.layout.is_intercept * (self.slopes @ self.mean)[:, None]
        table[:, : self.layout.factors] = slopes
        return table

    def abilities_at(self, nodes: Floats) -> Floats:
        """Factors x nodes of `z`, as abilities."""
        return self.mean[:, None] + self.root @ nodes

    def at_responses(self, cells: Ints, theta: Floats, lengths: Ints) -> tuple[Floats, Floats]:
        """Each response's slopes and its `eta`, where person `i` gave the next `lengths[i]` of the cells."""
        slopes = self.slopes.take(self.layout.item_of_cell[cells], axis=0)
        return slopes, np.einsum("rv,rv->r", slopes, np.repeat(theta, lengths, axis=0))

    def probabilities(self, abilities: Floats) -> Floats:
        """Cells x persons, for persons x factors abilities."""
        return self.layout.probabilities(self.table, self.layout.eta(self.table, abilities.T))

    def expected_scores(self, abilities: Floats) -> Floats:
        """Items x persons: the mean category, for persons x factors abilities."""
        means = self.layout.eta(self.table, abilities.T)
        for group in self.layout.groups:
            chances = group.family.probabilities(
                means[group.items], self.table[group.items, group.shape_columns]
            )
            means[group.items] = (
                chances[:, 1] if group.categories == 2 else np.arange(group.categories) @ chances
            )
        return means
