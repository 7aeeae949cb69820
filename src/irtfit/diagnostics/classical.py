"""Classical item statistics, reliability and distractors. They need no model, and ignore weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from irtfit.arrays import Floats, Ints
from irtfit.data.codebook import Codebook, Value
from irtfit.data.matrix import ResponseMatrix
from irtfit.data.responses import Responses, as_responses
from irtfit.display import Block, Displayed, table_of


@dataclass(frozen=True, repr=False, eq=False)
class Classical(Displayed):
    items: pd.DataFrame
    """A row an item: `n`, `mean`, `sd` and `rest_correlation`."""
    alpha: float
    """Cronbach's alpha; with missing responses, for a test of the average person's length."""
    distractors: pd.DataFrame | None
    """With a key, a row an item and option: `n`, `share`, `rest_correlation` and `is_key`."""

    def blocks(self) -> list[Block]:
        note = f"Cronbach's alpha is {self.alpha:.3f}."
        blocks: list[Block] = [table_of(self.items, "Classical item statistics", note=note, most_rows=60)]
        if self.distractors is not None:
            blocks.append(table_of(self.distractors, "Options", most_rows=60))
        return blocks


def classical(data: Any) -> Classical:
    """Item means, item-rest correlations, Cronbach's alpha and, with a key, the distractor table.

    With repeated trials, a person's score on an item is their mean. The distractor table counts every trial.
    """
    responses = as_responses(data)
    matrix, points = responses.matrix, responses.codebook.points
    n = matrix.persons_per_item
    with np.errstate(divide="ignore", invalid="ignore"):
        scored, means, own = _centred_scores(responses)
        rest = _rest_scores(scored, own)
        if matrix.has_trials:
            squares, products, rests, rest_squares = (
                np.bincount(scored.answers, values, len(n)) for values in (own**2, own * rest, rest, rest**2)
            )
            correlations = products / np.sqrt(squares * (rest_squares - rests**2 / n))
        else:
            centred = np.nan_to_num(points - means[:, None])
            squares = (matrix.counts * centred**2).sum(axis=1)
            correlations = _RestMoments(matrix, rest).correlation_with(centred)
        deviations = np.sqrt(squares / (n - 1))

        sums = scored.sum_by_person(own)
        covariance = (sums @ sums - own @ own) / (scored.lengths @ (scored.lengths - 1))
        length = len(own) / np.float64(np.count_nonzero(scored.lengths))
        alpha = float(length * covariance / (own @ own / len(own) + (length - 1) * covariance))
        distractors = _distractors(responses)
    columns = {"n": n, "mean": means, "sd": deviations, "rest_correlation": correlations}
    return Classical(pd.DataFrame(columns, responses.items), alpha, distractors)


class _RestMoments:
    """What is needed to correlate the rest score with any function of an item's answer."""

    def __init__(self, matrix: ResponseMatrix, rest: Floats) -> None:
        self._counts: Ints = matrix.counts
        self._n = self._counts.sum(axis=1)
        self._sums, squares = (
            np.bincount(matrix.answers, values, self._counts.size).reshape(self._counts.shape)
            for values in (rest, rest * rest)
        )
        self._spread = squares.sum(axis=1) - self._sums.sum(axis=1) ** 2 / self._n

    def correlation_with(self, values: Floats) -> Floats:
        """`values` is items x levels."""
        centred = values - (self._counts * values).sum(axis=1, keepdims=True) / self._n[:, None]
        return (centred * self._sums).sum(axis=1) / np.sqrt(
            (self._counts * centred**2).sum(axis=1) * self._spread
        )


def _centred_scores(responses: Responses) -> tuple[ResponseMatrix, Floats, Floats]:
    """A matrix with one entry a person and item, the items' means, and each entry's score less that."""
    matrix, points = responses.matrix, responses.codebook.points
    n = np.where(matrix.persons_per_item > 0, matrix.persons_per_item, np.nan)
    if not matrix.has_trials:
        means = matrix.counts @ points / n
        return matrix, means, (points - means[:, None]).ravel()[matrix.answers]
    scores = matrix.sum_over_trials(points[matrix.answers % matrix.n_levels]) / matrix.trials
    means = np.bincount(matrix.attempts.answers, scores, matrix.n_items) / n
    return matrix.attempts, means, scores - means[matrix.attempts.answers]


def _rest_scores(matrix: ResponseMatrix, own: Floats) -> Floats:
    """For each centred score, the person's mean on their other items. Centring evens out booklets."""
    sums, others = (
        np.repeat(values, matrix.lengths) for values in (matrix.sum_by_person(own), matrix.lengths - 1)
    )
    return (sums - own) / np.maximum(others, 1)


def rest_of_choices(responses: Responses) -> Floats:
    """The rest score that goes with each chosen option."""
    assert responses.choices is not None
    entries, _, own = _centred_scores(responses)
    scored, chosen = (
        matrix.person_of_response().astype(np.int64) * matrix.n_items + matrix.item_of_response()
        for matrix in (entries, responses.choices)
    )
    return _rest_scores(entries, own)[np.searchsorted(scored, chosen)]


def option_labels(codebook: Codebook) -> list[Value]:
    return [
        option.upper() if isinstance(option, str) and len(option) == 1 else option
        for option in codebook.options
    ]


def _distractors(responses: Responses) -> pd.DataFrame | None:
    choices, codebook = responses.choices, responses.codebook
    if choices is None:
        return None
    moments = _RestMoments(choices, rest_of_choices(responses))
    correlations = np.column_stack(
        [moments.correlation_with(option[None]) for option in np.eye(choices.n_levels)]
    )
    keys = [codebook.key.get(str(item), ()) for item in codebook.items]
    is_key = np.array([[option in key for option in codebook.options] for key in keys])
    shown = (choices.counts > 0) | is_key
    items, options = np.nonzero(shown)
    labels = option_labels(codebook)
    index = pd.MultiIndex.from_arrays(
        [responses.items[items], pd.Index(labels)[options]], names=["item", "option"]
    )
    shares = choices.counts / choices.counts.sum(axis=1, keepdims=True)
    columns = {"n": choices.counts, "share": shares, "rest_correlation": correlations, "is_key": is_key}
    return pd.DataFrame({name: values[shown] for name, values in columns.items()}, index)
