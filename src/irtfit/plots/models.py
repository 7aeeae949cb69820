"""Plots that compare models."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from irtfit.plots.style import BLUE, GREY, plain, styled
from irtfit.selection.comparison import Comparison
from irtfit.selection.verdict import CRITERIA, TASK_WORDS, TIE_IN_STANDARD_ERRORS

_MOST_POINTS = 1200


def differences(result: Comparison, task: str = "persons", ax: Axes | None = None) -> Axes:
    """Each model's gap to the best on one task, with two standard errors. Filled points lead or tie."""
    leaders, criterion = [result.best(task), *result.ties(task)], CRITERIA[task]
    ax = styled(ax, f"Predicting {TASK_WORDS[task]}", "Held-out log-likelihood, less the best model's")
    ax.axvline(0, color=GREY, linewidth=0.8)
    for row, (name, entry) in enumerate(result.table.iterrows()):
        colour = BLUE if name in leaders else GREY
        gap, margin = entry[f"{criterion}_diff"], TIE_IN_STANDARD_ERRORS * entry[f"{criterion}_se"]
        ax.errorbar(
            gap, row, xerr=margin, marker="o", color=colour, mfc=colour if name in leaders else "white"
        )
    ax.set_yticks(range(len(result.table)), [plain(name, 24) for name in result.table.index])
    ax.set_ylim(len(result.table) - 0.5, -0.5)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    return ax


def rank_agreement(result: Comparison, first: str, second: str, ax: Axes | None = None) -> Axes:
    """Each person's percentile rank under two of the models. Large samples are thinned."""
    ranks = result.standings[[first, second]].dropna().rank(pct=True).to_numpy() * 100
    ranks = ranks[:: -(-len(ranks) // _MOST_POINTS)]
    ax = styled(ax, f"{second} against {first}", f"Percentile rank under {first}", f"Under {second}")
    ax.plot([0, 100], [0, 100], color=GREY, linewidth=0.8)
    ax.plot(
        *ranks.T, "o", color=BLUE, markersize=2.5 if len(ranks) > 200 else 4, alpha=0.5, markeredgewidth=0
    )
    return ax


def calibration(result: Comparison, model: str | None = None, ax: Axes | None = None) -> Axes:
    """How often held-out responses occurred, against how often a model said they would."""
    model = model or result.recommended("responses")
    bins = result.calibration(model)
    ax = styled(ax, f"Held-out predictions of {model}", "Predicted probability", "Observed share")
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    margins = 1.96 * np.sqrt(bins["predicted"] * (1 - bins["predicted"]) / bins["n"])
    ax.errorbar(
        bins["predicted"], bins["observed"], margins, marker="o", markersize=4, color=BLUE, linestyle=""
    )
    ax.set(xlim=(0, 1), ylim=(0, 1))
    return ax
