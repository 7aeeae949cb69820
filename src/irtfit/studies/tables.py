"""A study's summaries, folded to a row a condition for printing."""

import numpy as np
import pandas as pd

from irtfit.display import Block, Table, decimals, table_of

TROUBLES = ["failed", "unconverged", "on_bound"]


def wins(summary: pd.DataFrame, factors: list[str], replications: int) -> Table:
    title = f"Wins, as {' / '.join(summary['model'].unique())}"
    note = f"The Monte Carlo standard error of a count is at most {replications**0.5 / 2:.1f}."
    table = _folded(summary, factors, "criterion", "model", summary["wins"].map(str), "/")
    return table_of(table, title, dict.fromkeys(factors, str), note)


def misfit(summary: pd.DataFrame, factors: list[str]) -> Table:
    """At the design's first level."""
    level = summary["level"].iloc[0]
    rows = summary[summary["level"] == level]
    # Within a condition the models come last, and here each needs its rows together.
    n_models, n_cells = rows["model"].nunique(), rows["statistic"].nunique() * rows["p_value"].nunique()
    rows = rows.iloc[np.arange(len(rows)).reshape(-1, n_cells, n_models).swapaxes(1, 2).ravel()]
    title = f"The share of items with p below {level:g}, as textbook / calibrated"
    note = f"The largest Monte Carlo standard error is {rows['se'].max():.3f}." * bool(
        rows["se"].notna().any()
    )
    table = _folded(rows, [*factors, "model"], "statistic", "p_value", rows["share"].map(decimals(3)), " / ")
    return table_of(table, title, dict.fromkeys(factors, str), note)


def health(summary: pd.DataFrame, factors: list[str]) -> Block:
    troubled = summary[summary[TROUBLES].any(axis=1)]
    if troubled.empty:
        return "Every fit converged, with no slope on its bound."
    title = "Fits that failed, did not converge, or had a slope on its bound"
    return table_of(troubled, title, dict.fromkeys(factors, str), most_rows=40)


def _folded(
    rows: pd.DataFrame, labels: list[str], across: str, within: str, texts: pd.Series, joiner: str
) -> pd.DataFrame:
    """A column for each value of `across`, whose cells join the texts for each value of `within`.

    The rows must run through every value of `within` first, and then through those of `across`.
    """
    columns, size = rows[across].unique(), rows[within].nunique()
    cells = texts.to_numpy().reshape(-1, len(columns), size)
    table = rows[labels].iloc[:: len(columns) * size]
    return table.assign(**{name: list(map(joiner.join, cells[:, at])) for at, name in enumerate(columns)})
