"""Noticing new data whose items run the other way than a model's do, as when they are reversed twice."""

from collections.abc import Callable

import numpy as np

from irtfit.arrays import Flags, Floats, Ints
from irtfit.data.codebook import Codebook
from irtfit.data.matrix import ResponseMatrix
from irtfit.errors import InputError, listing

_PERSONS, _MOST_ITEMS, _MOST_CELLS, _LEAST_PERSONS = 400, 200, 2_000_000, 10
_CLEAR_FOR_THE_REVERSED, _CLEAR_FOR_ANY, _LEAST_CORRELATION = 3.0, 4.0, 0.25
"""In standard errors. Any item may look reversed by chance, so there the evidence must be stronger."""


def require_same_direction(
    matrix: ResponseMatrix,
    codebook: Codebook,
    slopes: Floats,
    is_held: Flags,
    logliks: Callable[[ResponseMatrix], Floats] | None,
) -> None:
    """`slopes` is items x uncorrelated factors. Those that `is_held` say nothing of an item's direction.

    Correlations point out the suspects, and the model's `logliks`, where it has them, must agree.
    """
    evidence = (slopes * slopes).sum(axis=1) * matrix.counts.sum(axis=1)
    items = np.sort(np.argsort(-evidence, kind="stable")[: min(np.count_nonzero(evidence), _MOST_ITEMS)])
    if matrix.n_persons < _LEAST_PERSONS or len(items) < 2:
        return
    number = min(matrix.n_persons, _PERSONS, max(_MOST_CELLS // matrix.n_items, _LEAST_PERSONS))
    some = matrix.taken(np.arange(number) * matrix.n_persons // number)
    scores, expected = _standard_scores(some, items), slopes[items] @ slopes[items].T
    np.fill_diagonal(expected, 0)

    turned, is_against = codebook.is_reversed[items], np.zeros(matrix.n_items, dtype=bool)
    between = ((scores[:, turned] @ expected[turned][:, ~turned]) * scores[:, ~turned]).sum(axis=1)
    if _is_clearly_positive(-between):
        is_against |= codebook.is_reversed
    else:
        is_against[items] = _against_the_rest(scores, expected, turned) & (turned | ~is_held[items])
    if not is_against.any():
        return
    if logliks is None or _is_clearly_positive(logliks(some.mirrored(is_against)) - logliks(some)):
        wanted = list(map(str, codebook.index[codebook.is_reversed ^ is_against]))
        is_twice = codebook.is_reversed[is_against].all()
        cause = "they are reversed in this file already" if is_twice else "this file codes them the other way"
        raise InputError(
            f"Unlike in the model, {listing(codebook.index[is_against], 12)} run against the other items. If "
            f"{cause}, give reverse={wanted} (--reverse '{','.join(wanted)}') to Model.read or irtfit score. "
            "It replaces the model's own list, and is not checked."
        )


def _is_clearly_positive(values: Floats) -> bool:
    return bool(values.sum() > _CLEAR_FOR_THE_REVERSED * np.linalg.norm(values))


def _standard_scores(some: ResponseMatrix, items: Ints) -> Floats:
    """Persons x these items, with 0 for no response."""
    levels = some.spread(some.answers % some.n_levels, -1)[:, items]
    is_answered = levels >= 0
    answered = np.maximum(is_answered.sum(axis=0), 1)
    centred = (levels - (levels * is_answered).sum(axis=0) / answered) * is_answered
    return np.asarray(centred / np.sqrt((centred * centred).sum(axis=0) / answered + 1e-12))


def _against_the_rest(scores: Floats, expected: Floats, is_suspect: Flags) -> Flags:
    """Turn items round until each agrees with the rest, and keep those that clearly needed it."""
    agreement, signs = scores.T @ scores * expected, np.ones(len(expected))
    while (support := signs * (agreement @ signs)).min() < -1e-9:
        signs[support.argmin()] *= -1
    if (signs > 0).all():
        return signs < 0
    if (signs < 0).mean() + 1e-6 * (signs @ is_suspect) > 0.5:  # Turning them all changes nothing.
        signs = -signs
    rest = (scores * signs) @ expected * (scores != 0)
    products, norms = -scores * rest, np.linalg.norm(scores, axis=0) * np.linalg.norm(rest, axis=0)
    clear = np.maximum(_CLEAR_FOR_ANY * np.linalg.norm(products, axis=0), _LEAST_CORRELATION * norms)
    return np.asarray((signs < 0) & (products.sum(axis=0) > clear))
