"""Which model to use, in plain words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from irtfit.arrays import Floats
from irtfit.errors import listing
from irtfit.selection.criteria import paired_error

CRITERIA = {"persons": "cvll_mp", "responses": "cvll_mr_integrated"}
"""The column that decides each prediction task."""
TIE_IN_STANDARD_ERRORS = 2
TASK_WORDS = {"persons": "new persons", "responses": "missing responses"}
_PURPOSES = {
    "persons": "to describe the items or to score new persons",
    "responses": "to predict these persons' other responses",
}


@dataclass(frozen=True)
class Ranking:
    best: str
    ties: list[str]
    """From better to worse, without the best."""
    simplest: str

    @property
    def leaders(self) -> list[str]:
        return [self.best, *self.ties]


def simplest(table: pd.DataFrame) -> str:
    """The fewest factors, then the fewest parameters, then the first."""
    return str(table.sort_values(["factors", "n_params"], kind="stable").index[0])


def gaps(pointwise: Floats) -> tuple[Floats, Floats]:
    """From respondents x models: each model's difference from the best, and its standard error."""
    totals = pointwise.sum(axis=0)
    best = np.nan_to_num(totals, nan=-np.inf).argmax()
    return totals - totals[best], paired_error(pointwise - pointwise[:, [best]])


def rankings(table: pd.DataFrame) -> dict[str, Ranking]:
    return {task: found for task in CRITERIA if (found := _rank(table, task))}


def _rank(table: pd.DataFrame, task: str) -> Ranking | None:
    """`None` where no model got through all the task's folds."""
    criterion = CRITERIA[task]
    scored = table.dropna(subset=criterion).sort_values(criterion, ascending=False, kind="stable")
    if scored.empty:
        return None
    # The allowance keeps two spellings of one model, whose difference and error are both noise, tied.
    is_close = -scored[f"{criterion}_diff"] < TIE_IN_STANDARD_ERRORS * scored[f"{criterion}_se"] + 0.01
    leaders = scored[is_close]
    return Ranking(str(leaders.index[0]), leaders.index[1:].tolist(), simplest(leaders))


def recommend(table: pd.DataFrame, rankings: dict[str, Ranking]) -> dict[str, str]:
    """For each task, the simplest model among the leaders of both, or else among its own."""
    leaders = [ranking.leaders for ranking in rankings.values()]
    both = [name for name in leaders[0] if all(name in others for others in leaders)] if leaders else []
    if both:
        return dict.fromkeys(rankings, simplest(table.loc[both]))
    return {task: ranking.simplest for task, ranking in rankings.items()}


def verdict(table: pd.DataFrame, rankings: dict[str, Ranking]) -> str:
    if not rankings:
        return "No model could be fitted in every fold, so there is no verdict. Use more folds or more data."
    if len(table) == 1:
        return f"Only {table.index[0]} was fitted, so there is nothing to choose between."
    return " ".join([headline(recommend(table, rankings)), *leaders_in_words(rankings), *doubts(table)])


def headline(advice: dict[str, str]) -> str:
    if len(set(advice.values())) == 1:
        return f"Use {next(iter(advice.values()))}."
    return "Use " + ", and ".join(f"{name} {_PURPOSES[task]}" for task, name in advice.items()) + "."


def leaders_in_words(rankings: dict[str, Ranking]) -> list[str]:
    sentences = []
    for task, ranking in rankings.items():
        sentence = f"For {TASK_WORDS[task]}, {ranking.best} predicts best"
        if ranking.ties:
            sentence += f", but {listing(ranking.ties, 12)} cannot be told from it"
            sentence += f"; {ranking.simplest} is the simplest of them"
        else:
            sentence += ", by more than two standard errors"
        sentences.append(sentence + ".")
    return sentences


def doubts(table: pd.DataFrame) -> list[str]:
    doubtful = listing(table.index[~table["converged"]], 12)
    sentence = f"Some fits of {doubtful} failed or did not converge, so treat those results with care."
    return [sentence] if doubtful else []
