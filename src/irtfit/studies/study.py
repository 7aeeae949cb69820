"""The result of a study, and its summaries."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from irtfit.display import Block, Displayed, Format, Table, decimals, table_of
from irtfit.errors import counted
from irtfit.files import PathLike
from irtfit.studies.design import Design
from irtfit.studies.replication import P_VALUES, misfit_column

_SIGNS = {"elpl_mr": 1, "elpl_mp": 1, "aic": -1, "bic": -1}


@dataclass(frozen=True, repr=False, eq=False)
class Study(Displayed):
    """Every summary has the condition's columns first, and `se` is a Monte Carlo standard error."""

    results: pd.DataFrame
    """A row a condition, replication and model."""
    design: Design
    seed: int

    @property
    def factors(self) -> list[str]:
        """The columns that name a condition."""
        return list(self.design.conditions[0])

    @property
    def models(self) -> list[str]:
        return self.results["model"].unique().tolist()

    def _labelled(self, summary: pd.DataFrame) -> pd.DataFrame:
        """A summary with the index of each condition replaced by its factors."""
        conditions = pd.DataFrame(self.design.conditions, range(len(self.design.conditions)))
        labels = conditions.loc[summary["condition"]].reset_index(drop=True)
        return pd.concat([labels, summary.drop(columns="condition").reset_index(drop=True)], axis=1)

    @cached_property
    def winners(self) -> pd.DataFrame:
        """A row a replication: its factors, crossed and drawn, and the model that each criterion picks."""
        models = np.array([*self.models, None], dtype=object)
        winners = self.results.iloc[:: len(self.models)][
            ["condition", *self.factors, *self.design.drawn, "replication"]
        ]
        picks = {}
        for criterion in self.design.criteria:
            values = self.results[criterion].to_numpy(dtype=float).reshape(len(winners), -1)
            values = np.where(values > 0, 1, np.nan) if criterion == "lrt" else _SIGNS[criterion] * values
            best = np.nan_to_num(values, nan=-np.inf).argmax(axis=1)
            picks[criterion] = models[np.where(np.isnan(values).all(axis=1), -1, best)]
        return winners.assign(**picks).reset_index(drop=True)

    @cached_property
    def wins(self) -> pd.DataFrame:
        """A row a condition, criterion and model: `wins`, their `share` of the replications, and its `se`."""
        rows = []
        for condition, winners in self.winners.groupby("condition"):
            for criterion, model in product(self.design.criteria, self.models):
                wins, n = int((winners[criterion] == model).sum()), len(winners)
                rows.append((condition, criterion, model, wins, wins / n, (wins * (n - wins) / n**3) ** 0.5))
        return self._labelled(
            pd.DataFrame(rows, columns=["condition", "criterion", "model", "wins", "share", "se"])
        )

    def _means(self, columns: list[str]) -> pd.DataFrame:
        long = self.results.melt(["condition", "model"], columns, "measure", "mean")
        found = long.groupby(["condition", "model", "measure"], sort=False)["mean"].agg(["mean", "sem"])
        return found.rename(columns={"sem": "se"}).reset_index().sort_values("condition", kind="stable")

    @cached_property
    def means(self) -> pd.DataFrame:
        """A row a condition, criterion and model: the criterion's `mean` and its `se`."""
        numeric = [criterion for criterion in self.design.criteria if criterion in _SIGNS]
        return self._labelled(self._means(numeric or ["loglik"]).rename(columns={"measure": "criterion"}))

    @cached_property
    def misfit(self) -> pd.DataFrame | None:
        """With `[item_fit]`: the `share` of items below each `level`, by statistic and kind of p-value."""
        if (wanted := self.design.item_fit) is None:
            return None
        kinds = {misfit_column(*kind): kind for kind in product(wanted.statistics, P_VALUES, wanted.levels)}
        means = self._means(list(kinds))
        labels = pd.DataFrame(
            means["measure"].map(kinds).tolist(), means.index, ["statistic", "p_value", "level"]
        )
        return self._labelled(
            pd.concat(
                [means[["condition", "model"]], labels, means["mean"].rename("share"), means["se"]], axis=1
            )
        )

    @cached_property
    def health(self) -> pd.DataFrame:
        """A row a condition and model: how many `fits` `failed`, were `unconverged` or `on_bound`."""
        results = self.results.assign(
            fits=1, unconverged=~(self.results["converged"] | self.results["failed"])
        )
        counts = results.groupby(["condition", "model"], sort=False)[
            ["fits", "failed", "unconverged", "on_bound"]
        ]
        return self._labelled(counts.sum().reset_index())

    @property
    def warnings(self) -> list[str]:
        failures, warnings = self.results.loc[self.results["failed"], "failure"], []
        if len(failures):
            warnings.append(
                f"{counted(len(failures), 'fit')} failed, and could not win. The first: {failures.iloc[0]}"
            )
        if unconverged := int(self.health["unconverged"].sum()):
            warnings.append(f"{counted(unconverged, 'fit')} did not converge, and are kept as they stood.")
        return warnings

    def summaries(self) -> dict[str, pd.DataFrame]:
        tables = {"wins": self.wins, "means": self.means, "misfit": self.misfit, "health": self.health}
        return {name: table for name, table in tables.items() if table is not None and len(table)}

    def report(self, path: PathLike) -> None:
        """Write the tables and the figures as one self-contained HTML page."""
        from irtfit.report.studies import write_study_report

        write_study_report(self, path)

    def blocks(self) -> list[Block]:
        done = self.winners.groupby("condition").size()
        number = f"{done.min():,}" if done.min() == done.max() else f"{done.min():,} to {done.max():,}"
        blocks: list[Block] = [
            f"{self.design.title}: {counted(len(done), 'condition')}, {number} replications each, seed "
            f"{self.seed}."
        ]
        blocks += [self._wins_table(int(done.min()))] if self.design.criteria else []
        blocks += self._misfit_tables()
        troubled = self.health[self.health[["failed", "unconverged", "on_bound"]].any(axis=1)]
        if troubled.empty:
            return [*blocks, "Every fit converged, with no slope on its bound."]
        title = "Fits that failed, did not converge, or had a slope on its bound"
        return [*blocks, table_of(troubled, title, self._factor_formats(), most_rows=40)]

    def _factor_formats(self) -> dict[str, Format]:
        return dict.fromkeys(self.factors, str)

    def _wins_table(self, replications: int) -> Table:
        criteria, models = self.design.criteria, self.models
        counts = self.wins["wins"].to_numpy().reshape(-1, len(criteria), len(models))
        table = self.wins.iloc[:: len(criteria) * len(models)][self.factors].assign(
            **{name: ["/".join(map(str, row)) for row in counts[:, at]] for at, name in enumerate(criteria)}
        )
        note = f"The Monte Carlo standard error of a count is at most {replications**0.5 / 2:.1f}."
        return table_of(table, f"Wins, as {' / '.join(models)}", self._factor_formats(), note)

    def _misfit_tables(self) -> list[Table]:
        if self.misfit is None or self.design.item_fit is None:
            return []
        statistics, level = self.design.item_fit.statistics, self.design.item_fit.levels[0]
        rows = self.misfit[self.misfit["level"] == level]
        table = rows.drop_duplicates([*self.factors, "model"])[[*self.factors, "model"]]
        for statistic in statistics:
            shares = (
                rows.query(
                    "statistic == @statistic and p_value == @kind",
                    local_dict={"statistic": statistic, "kind": kind},
                )["share"]
                for kind in P_VALUES
            )
            table[statistic] = [" / ".join(map(decimals(3), pair)) for pair in zip(*shares, strict=True)]
        title = f"The share of items with p below {level:g}, as textbook / calibrated"
        note = (
            f"The largest Monte Carlo standard error is {rows['se'].max():.3f}."
            if rows["se"].notna().any()
            else ""
        )
        return [table_of(table, title, self._factor_formats(), note)]
