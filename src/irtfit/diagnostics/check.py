"""The result of `item_fit`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from irtfit.arrays import Floats
from irtfit.diagnostics.actions import decide
from irtfit.diagnostics.classical import Classical, classical
from irtfit.diagnostics.curves import Curves
from irtfit.diagnostics.statistics import CHI_SQUARES, Evidence
from irtfit.display import Block, Displayed, decimals, p_value, table_of
from irtfit.errors import InputError, counted, listing
from irtfit.fitting.fit import Fit


@dataclass(frozen=True, repr=False, eq=False)
class ItemCheck(Displayed):
    """Which items misfit, and what to do about each."""

    fit: Fit
    table: pd.DataFrame
    """A row an item and statistic. Where a statistic is absent, `note` says why."""
    replicates: int
    seed: int
    method: str
    warnings: list[str]
    _totals: dict[str, list[float]]
    _evidence: Evidence
    _rmsd_noise: Floats | float
    """The mean square of the replicates' RMSD."""

    @cached_property
    def test(self) -> pd.DataFrame:
        """A row a chi-square: its sum over the items."""
        columns = ["value", "df", "p_chi2", "p", "items"]
        return pd.DataFrame.from_dict(self._totals, "index", columns=columns).rename_axis("statistic")

    @cached_property
    def sizes(self) -> Floats:
        """Each item's RMSD, less what sampling noise alone gives."""
        is_known = self._evidence.recipe.design.has_enough
        excess = np.maximum(self._evidence.statistic("rmsd")[0] ** 2 - self._rmsd_noise, 0)
        return self.fit.model.for_all_items(np.where(is_known, np.sqrt(excess), np.nan))

    @property
    def statistics(self) -> list[str]:
        return self.table["statistic"].unique().tolist()

    @cached_property
    def classical(self) -> Classical:
        return classical(self.fit.data)

    @cached_property
    def actions(self) -> pd.DataFrame:
        """A row an item: `action`, `reason`, the `size` of any misfit, and a `new_key` for `rekey`."""
        return decide(self.fit, self.table, self.sizes, self.classical)

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.fit, self._evidence)

    def groups(self, statistic: str | None = None) -> pd.DataFrame:
        """The observed and expected proportions behind a chi-square: a row an item, group and category.

        `ability` is the group's median; for `s_x2`, `group` is the total score.
        """
        available = [name for name in self._evidence.recipe.names if name in CHI_SQUARES]
        statistic = statistic or next(iter(available), "")
        if statistic not in available:
            raise InputError(f"There are tables for {listing(available) or 'none of these statistics'}.")
        observed, expected = self._evidence.counts(statistic)
        calibration = self.fit.model.calibration
        is_present = self.table.query("statistic == @statistic")["value"].notna().to_numpy()
        item, group, category = np.nonzero((expected > 0) & is_present[calibration.is_fitted, None, None])
        answers = calibration.answer_of_cell[calibration.parameters.layout.first_cell[item] + category]
        names, levels = np.divmod(answers, len(calibration.codebook.values))
        persons = observed.sum(axis=2)[item, group]
        by_score = statistic == "s_x2"
        columns = {
            "item": calibration.codebook.index[names],
            "group": group + (not by_score),
            "ability": np.nan if by_score else self._evidence.group_tables(statistic).medians[item, group],
            "n": persons,
            "category": pd.Index(calibration.codebook.labels)[levels],
            "observed": observed[item, group, category] / persons,
            "expected": expected[item, group, category] / persons,
        }
        return pd.DataFrame(columns)

    @property
    def summary(self) -> str:
        """One sentence on the items that need attention."""
        actions = self.actions["action"]
        order = [name for name in ("rekey", "reverse", "drop", "review") if (actions == name).any()]
        if not order:
            unchecked = "" if self.table["p"].notna().any() else ", though no statistic could be tested"
            return f"Under {self.fit.name}, none of the {len(actions):,} items needs attention{unchecked}."
        parts = "; ".join(f"{name} {listing(actions.index[actions == name])}" for name in order)
        number = int((actions != "keep").sum())
        share = f"{number:,} of {counted(len(actions), 'item')} {'needs' if number == 1 else 'need'}"
        return f"Under {self.fit.name}, {share} attention: {parts}."

    def by_item(self) -> pd.DataFrame:
        """A row an item: its action, and each statistic's value and calibrated p."""
        columns = {"action": self.actions["action"].to_numpy(), "size": self.sizes}
        for name, rows in self.table.groupby("statistic", sort=False):
            columns |= {name: rows["value"].to_numpy(), f"{name} p": rows["p"].to_numpy()}
        return pd.DataFrame(columns, self.actions.index).dropna(axis=1, how="all")

    def absences(self) -> list[str]:
        """A sentence for each statistic that could not be computed."""
        absent = self.table[(self.table["note"] != "") & ~self.table["note"].str.startswith("not fitted")]
        return [
            f"{name} is absent for {counted(len(rows), 'item')} ({reason})."
            for (name, reason), rows in absent.groupby(["statistic", "note"], sort=False)
        ]

    def blocks(self, most_rows: int | None = 60) -> list[Block]:
        formats = dict.fromkeys([*CHI_SQUARES, "value"], decimals(1)) | {"df": decimals(0)}
        formats |= dict.fromkeys(["p", "p_chi2", *(f"{name} p" for name in self.statistics)], p_value)
        note = (
            f"Each p comes from {self.replicates} bootstrap refits (seed {self.seed}). size is the "
            "typical gap between the observed and fitted curves, beyond sampling noise."
        )
        blocks: list[Block] = [
            table_of(self.by_item(), f"Item fit under {self.fit.name}", formats, note, most_rows)
        ]
        blocks += self.absences()
        if self.test["value"].notna().any():
            textbook = "p_chi2 is the textbook p-value, which is often far too small. Trust p."
            blocks.append(table_of(self.test.dropna(subset="value"), "The whole test", formats, textbook))
        attention = self.actions[self.actions["action"] != "keep"].sort_values("size", ascending=False)
        blocks += [
            f"{item}: {row['action']}. {row['reason']}"
            for item, row in attention.head(most_rows or len(attention)).iterrows()
        ]
        return [*blocks, self.summary]
