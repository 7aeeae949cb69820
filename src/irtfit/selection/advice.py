"""How many scores to report, and by which model."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from irtfit.arrays import Floats
from irtfit.fitting.fit import Fit
from irtfit.selection import verdict
from irtfit.selection.criteria import paired_error
from irtfit.selection.dimensions import ONE_SCORE_SHARE, dimension_table, last_to_add_a_scale

_LEAST_ECV = 0.5
"""A testlet model gives one score only if its general factor has most of the common variance."""


@dataclass(frozen=True)
class Advice:
    fits: dict[str, Fit]
    table: pd.DataFrame
    """The comparison's table."""
    pointwise: dict[str, Floats]
    """Respondents x models, for each criterion that decides a task."""
    gains: pd.DataFrame
    """Respondents x models: what each gains for a new person over the items' own proportions."""

    @cached_property
    def dimensions(self) -> pd.DataFrame:
        return dimension_table(self.fits, self.gains)

    @cached_property
    def totals(self) -> pd.Series:
        """The gain of each model that has one."""
        return self.gains.sum(skipna=False).dropna()

    @cached_property
    def one_factor(self) -> list[str]:
        return [name for name in self.totals.index if self.fits[name].model.n_factors == 1]

    @cached_property
    def testlet(self) -> str | None:
        """The best of the models that have a general factor and specific ones."""
        names = [name for name in self.totals.index if self.fits[name].spec.specific]
        return str(self.totals[names].idxmax()) if names else None

    @cached_property
    def one_score(self) -> dict[str, str]:
        """For each task, the simplest leader among one-factor models, unless testlets are too strong."""
        plain = (self.table["factors"] == 1).to_numpy()
        if self.testlet and self._needs(self.testlet) and self._is_general(self.testlet):
            return dict.fromkeys(verdict.CRITERIA, self.testlet)
        if not plain.any():
            return {}
        table = self.table[plain].copy()
        for criterion, values in self.pointwise.items():
            table[f"{criterion}_diff"], table[f"{criterion}_se"] = verdict.gaps(values[:, plain])
        return verdict.recommend(table, verdict.rankings(table))

    @cached_property
    def several_scores(self) -> str | None:
        """The model with the factors that matter, or `None` where one score is enough."""
        if (factors := last_to_add_a_scale(self.dimensions)) == 1:
            return None
        name = str(self.dimensions.loc[factors, "model"])
        # Factors that the testlets explain as well are only the questions that have parts.
        is_testlets = self.testlet in self.one_score.values() and not self.beats(name, str(self.testlet))
        return name if self._needs(name) and not is_testlets else None

    @property
    def recommended(self) -> dict[str, str]:
        return dict.fromkeys(verdict.CRITERIA, self.several_scores) if self.several_scores else self.one_score

    def beats(self, model: str, other: str) -> bool:
        """Whether `model` predicts new persons better, beyond a tie."""
        return _is_clear(self.gains[model] - self.gains[other])

    @property
    def finds_anything(self) -> bool:
        """Whether any model predicts new persons better than the items' own proportions, beyond a tie."""
        return any(_is_clear(self.gains[name]) for name in self.totals.index)

    def _needs(self, model: str) -> bool:
        """Whether every one-factor model gives up too much of what this one gains."""
        return all(
            self.totals[name] < ONE_SCORE_SHARE * self.totals[model] and self.beats(model, name)
            for name in self.one_factor
        )

    def _is_general(self, model: str) -> bool:
        return bool(self.fits[model].dimensionality["ecv"] >= _LEAST_ECV)


def _is_clear(differences: pd.Series) -> bool:
    return bool(differences.sum() > verdict.TIE_IN_STANDARD_ERRORS * paired_error(differences.to_numpy()))
