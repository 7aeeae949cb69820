"""`Model`: item parameters and a trait distribution, which score and predict."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from irtfit.arrays import Floats
from irtfit.data.conform import conform
from irtfit.data.responses import Responses
from irtfit.display import Block, Displayed, table_of
from irtfit.errors import counted, listing, warn
from irtfit.fitting.bank import bank_columns, from_bank, ogive_parameters
from irtfit.fitting.calibration import Calibration, require_scoring_method
from irtfit.fitting.simulation import Simulation, factor_columns, simulate
from irtfit.parallel import using


class Model(Displayed):
    """A model with known parameters: an item bank, a simulation's truth, or `fit.model`.

    Args:
        slopes: One number, one for each item, or items x factors.
        intercepts: One for each item, or items x steps, with NaN after an item's last step.
        guessing: One number, or one for each item.
        mean: The trait's mean, or one for each factor.
        covariance: The trait's variance, or a factors x factors matrix.
        family: One name, or one for each item. Binary items need none.
        items: The items' names. By default, the labels of pandas arguments, or `Item_1` on.
        categories: The responses from low to high. By default 0, 1, 2 and so on.
    """

    calibration: Calibration

    def __init__(
        self,
        slopes: Any,
        intercepts: Any,
        guessing: Any = None,
        mean: Any = 0,
        covariance: Any = 1,
        *,
        family: str | Sequence[str] | None = None,
        items: Sequence[Any] | None = None,
        categories: Sequence[Any] | None = None,
    ) -> None:
        self.calibration = from_bank(
            slopes, intercepts, guessing, mean, covariance, family, items, categories
        )

    @classmethod
    def from_items(cls, items: Any, mean: Any = 0, covariance: Any = 1) -> "Model":
        """From a table or a file with the columns of `Fit.items`: slopes, and intercepts or difficulties."""
        return cls(mean=mean, covariance=covariance, **bank_columns(items))

    @classmethod
    def from_loadings(cls, loadings: Any, proportions: Any) -> "Model":
        """A linear factor model whose variables are cut at these proportions correct.

        This is McKinley & Mills's two-factor generator. `loadings` is items x uncorrelated factors.
        """
        return cls(*ogive_parameters(loadings, proportions), family="ogive")

    @classmethod
    def of(cls, calibration: Calibration) -> "Model":
        model = cls.__new__(cls)
        model.calibration = calibration
        return model

    @property
    def n_factors(self) -> int:
        return self.calibration.parameters.layout.factors

    @property
    def mean(self) -> Floats:
        return self.calibration.parameters.mean.copy()

    @property
    def covariance(self) -> Floats:
        return self.calibration.parameters.covariance

    @property
    def slopes(self) -> Floats:
        """One for each item, or items x factors. As below, an item that was not fitted has NaN."""
        return self._columns("slope")

    @property
    def intercepts(self) -> Floats:
        """One for each item, or items x steps."""
        return self._columns("intercept")

    @property
    def guessing(self) -> Floats:
        return self._columns("guessing")

    def _columns(self, kind: str) -> Floats:
        table = self.items.filter(regex=f"^{kind}").to_numpy(dtype=float, copy=True)
        return table[:, 0] if table.shape[1] == 1 else table

    @cached_property
    def items(self) -> pd.DataFrame:
        """A row an item: its family, its parameters and its difficulty."""
        parameters = self.calibration.parameters
        columns: dict[str, Any] = self.by_name(parameters.table)
        columns.setdefault("guessing", self.for_all_items(np.zeros(parameters.layout.n_items)))
        columns["guessing"][self.calibration.is_fitted & np.isnan(columns["guessing"])] = 0.0
        difficulties = self.by_name(parameters.difficulties())
        columns |= {
            n.replace("intercept", "difficulty"): c for n, c in difficulties.items() if "intercept" in n
        }
        families = np.full(len(self.calibration.counts), "", dtype=object)
        families[self.calibration.is_fitted] = parameters.layout.families
        return pd.DataFrame({**columns, "family": families}, self.calibration.codebook.index)

    def by_name(self, table: Floats) -> dict[str, Floats]:
        """An array laid out like the parameter table, as named columns for all the items."""
        return {
            name: self.for_all_items(
                np.where(entries.any(axis=1), np.where(entries, table, 0).sum(axis=1), np.nan)
            )
            for name, entries in self.calibration.parameters.layout.named_entries().items()
        }

    def for_all_items(self, values: Floats) -> Floats:
        column = np.full((len(self.calibration.counts), *values.shape[1:]), np.nan)
        column[self.calibration.is_fitted] = values
        return column

    def read(self, data: Any, **options: Any) -> Responses:
        """New data on this model's items and codes. The options are `irtfit.read`'s."""
        responses = conform(data, self.calibration.codebook, **options)
        unseen = self.calibration.count_unseen(responses.matrix) * self.calibration.is_fitted
        if unseen.any():
            items = listing(self.calibration.codebook.index[unseen > 0])
            warn([
                f"The model has no category for {counted(int(unseen.sum()), 'response')} to {items}, "
                "of a kind that the fitted data lacked. They are left out of the scores."
            ])  # fmt: skip
        return responses

    def scores(self, data: Any, method: str = "eap", *, jobs: int = -1) -> pd.DataFrame:
        """A row a person: `theta`, `se` and `n_responses`, by `eap`, `map`, `wle` or `ml`."""
        responses = self.read(data)
        with using(jobs):
            theta, errors = self.calibration.abilities(responses.matrix, require_scoring_method(method))
        names = factor_columns("theta", self.n_factors) + factor_columns("se", self.n_factors)
        columns = dict(zip(names, [*theta.T, *errors.T], strict=True))
        return pd.DataFrame(
            {**columns, "n_responses": responses.matrix.lengths.copy()}, responses.persons, copy=False
        )

    def predict(self, data: Any, *, jobs: int = -1) -> pd.DataFrame:
        """Persons x items: P(correct), or the expected score, over each person's posterior."""
        responses, points = self.read(data), self.calibration.codebook.points

        def expected(_: Floats, probabilities: Floats) -> Floats:
            return points @ self.calibration.level_chances(probabilities)

        with using(jobs):
            return responses.frame_of(self.calibration.posterior(responses.matrix).means(expected).common)

    def predict_categories(self, data: Any, *, jobs: int = -1) -> pd.DataFrame:
        """Persons x (item, category): each category's probability, over each person's posterior."""
        responses, calibration = self.read(data), self.calibration

        def chances(_: Floats, probabilities: Floats) -> Floats:
            return calibration.level_chances(probabilities)[calibration.is_possible]

        with using(jobs):
            table = calibration.posterior(responses.matrix).means(chances).common
        return pd.DataFrame(table, responses.persons, calibration.category_index)

    def simulate(self, persons: int, seed: int = 0, missing: float = 0.0, *, jobs: int = -1) -> Simulation:
        """Draw persons and their responses, leaving out a share `missing` of them at random."""
        with using(jobs):
            return simulate(self.calibration, persons, seed, missing)

    def person_loglik(self, data: Any, *, jobs: int = -1) -> pd.Series:
        """Each person's marginal log-likelihood."""
        responses = self.read(data)
        with using(jobs):
            return pd.Series(
                self.calibration.person_logliks(responses.matrix), responses.persons, name="loglik"
            )

    def blocks(self) -> list[Block]:
        size = f"{counted(len(self.items), 'item')} and {counted(self.n_factors, 'factor')}"
        trait = f"Trait mean {self.mean.round(3).tolist()}, covariance {self.covariance.round(3).tolist()}."
        return [table_of(self.items, f"A model with {size}", note=trait, most_rows=60)]
