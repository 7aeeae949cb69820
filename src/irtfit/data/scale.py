"""Work out the scale from the values that occur, and stop at any value that is not on it."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NoReturn

import numpy as np

from irtfit.arrays import Ints
from irtfit.data.codebook import Value
from irtfit.data.limits import MOST_VALUES
from irtfit.data.tokens import Vocabulary
from irtfit.errors import InputError, counted, listing

TRUTH_WORDS: dict[Value | None, int] = {
    **dict.fromkeys(("true", "yes", "correct", "right", "pass", "passed", "t", "y"), 1),
    **dict.fromkeys(("false", "no", "incorrect", "wrong", "fail", "failed", "f", "n"), 0),
}
_USUAL_MISSING_CODES = {9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9999}


@dataclass(frozen=True)
class Tally:
    """How often each item holds each token."""

    items: Sequence[Hashable]
    counts: Ints
    vocabulary: Vocabulary
    locate: Callable[[int, int], int]
    """The first row, from 0, in which an item holds a token."""

    def used(self, missing: Collection[Value]) -> dict[int, Value]:
        """The value of each token that occurs, apart from those that mean no response."""
        values = self.vocabulary.values
        return {
            token: value
            for token in np.flatnonzero(self.counts.any(axis=0)).tolist()
            if (value := values[token]) is not None and value not in missing
        }

    def refuse(self, tokens: Sequence[int], problem: str, remedy: str) -> NoReturn:
        """Stop, naming the values, their counts, their items and where the first one is."""
        items = np.flatnonzero(self.counts[:, tokens].any(axis=1)).tolist()
        first = next(token for token in tokens if self.counts[items[0], token])
        found = listing(
            f"'{self.vocabulary.spellings[token]}' ({counted(int(self.counts[:, token].sum()), 'time')})"
            for token in tokens
        )
        raise InputError(
            f"Found {found} in {listing(self.items[item] for item in items)}, first in row "
            f"{self.locate(items[0], first) + 1:,} of {self.items[items[0]]}. {problem} {remedy}"
        )

    def suggest_missing(self, tokens: Sequence[int]) -> str:
        codes = [self.vocabulary.values[token] for token in tokens[:4]]
        return (
            f"If that means no response, give missing={codes!r} (--missing={','.join(map(str, codes))}). "
            "If it is a real category, list them all with `categories`. If the column is not an "
            "item, choose the items with `items`."
        )


def declared_scale(tally: Tally, used: dict[int, Value], scale: Sequence[Value]) -> dict[int, Value]:
    """Each token's value on a scale that the user, or a stored fit, gives."""
    meant = {t: v if v in scale else TRUTH_WORDS.get(v, v) for t, v in used.items()}
    if strays := [token for token, value in meant.items() if value not in scale]:
        problem = f"The valid responses are {listing(scale, 12)}."
        remedy = "Correct it, declare it as `missing`, or list the whole scale with `categories`."
        tally.refuse(strays, problem, remedy)
    return meant


def inferred_scale(tally: Tally, used: dict[int, Value]) -> tuple[dict[int, Value], tuple[Value, ...]]:
    """Each token's value, and the scale that they make."""
    meant = {token: TRUTH_WORDS.get(value, value) for token, value in used.items()}
    if texts := [token for token, value in meant.items() if isinstance(value, str)]:
        _refuse_text(tally, texts, list(used))
    scale = sorted(set(map(float, meant.values())))
    if set(scale) <= {0, 1}:
        return meant, (0, 1)

    def tokens_of(values: Collection[float]) -> list[int]:
        return sorted((token for token in meant if meant[token] in values), key=lambda t: float(meant[t]))

    if fractions := tokens_of([value for value in scale if not value.is_integer()]):
        tally.refuse(fractions, "Responses are whole numbers.", tally.suggest_missing(fractions))
    whole = list(map(int, scale))
    main = _main_run(whole, int(tally.counts[:, list(used)].sum()))
    if len(main) > 2:
        main = _without_typing_slips(tally, main, tokens_of)
    if strays := tokens_of(set(whole) - set(main)):
        problem = f"The other responses are {listing(main, 12)}." if main else "That is no response scale."
        tally.refuse(strays, problem, tally.suggest_missing(strays))
    if len(whole) > MOST_VALUES:
        raise InputError(
            f"The items hold {len(whole)} different values, and a test may have {MOST_VALUES}. "
            "Choose the items with `items`, or merge neighbouring categories."
        )
    return meant, tuple(whole)


def refuse_raw_options(tally: Tally, meant: dict[int, Value], scale: tuple[Value, ...]) -> None:
    """Stop at numbered multiple-choice answers, which would pass for ratings.

    On a rating scale the second commonest response lies beside the commonest. Among options the
    commonest stands alone, and its place changes from item to item.
    """
    if scale[0] != 1 or len(scale) < 3 or len(tally.items) < 8 or len(meant) != len(scale):
        return
    counts = tally.counts[:, sorted(meant, key=lambda token: float(meant[token]))]
    second, first = np.argsort(counts, axis=1, kind="stable")[:, -2:].T
    padded, items = np.pad(counts, ((0, 0), (1, 1))), np.arange(len(counts))
    peak, beside = counts[items, first], np.maximum(padded[items, first], padded[items, first + 2])
    stands_alone = (np.abs(first - second) > 1) & (peak > 2 * beside) & (counts.sum(axis=1) >= 50)
    is_inside = (first > 0) & (first < len(scale) - 1)
    if (
        stands_alone.mean() > 0.25
        and len(set(first[stands_alone])) >= 3
        and is_inside[stands_alone].mean() > 0.2
    ):
        raise InputError(
            f"The responses {scale[0]} to {scale[-1]} look like raw answers to multiple-choice items. Give "
            f"the answer key with `key` (--key). If they are ratings, say so with categories={list(scale)} "
            f"(--categories {','.join(map(str, scale))})."
        )


def _refuse_text(tally: Tally, texts: list[int], used: list[int]) -> NoReturn:
    numbers = [token for token in used if not isinstance(tally.vocabulary.values[token], str)]
    if tally.counts[:, texts].sum() < 0.2 * tally.counts[:, used].sum() or (numbers and len(texts) < 3):
        tally.refuse(texts, "That is not a valid response.", tally.suggest_missing(texts))
    if all(len(str(tally.vocabulary.values[token])) == 1 for token in texts):
        problem = "These look like raw answers to multiple-choice items."
        tally.refuse(
            texts, problem, "Give the answer key with `key` (--key), or their order with `categories`."
        )
    tally.refuse(
        texts,
        "Text has no order of its own.",
        "List the responses from low to high with `categories` (--categories), or give the correct "
        "answers with `key`.",
    )


def _main_run(values: list[int], n_responses: int) -> list[int]:
    """The values that form a scale, leaving out those set apart as codes for no response are."""
    if values == [-1, 1] or (values[0] <= -2 and values[0] == -values[-1] and len(values) > 3):
        return values
    values = [value for value in values if value >= 0]
    if len(values) <= 2:
        return [value for value in values if value not in _USUAL_MISSING_CODES]
    step = math.gcd(*(high - low for low, high in pairwise(values)))
    runs = [values[:1]]
    for low, high in pairwise(values):
        gap = (high - low) // step
        # A handful of responses leaves gaps by chance.
        far = gap > 2 or (gap == 2 and high >= 7)
        if far and (n_responses >= 50 or high in _USUAL_MISSING_CODES):
            runs.append([])
        runs[-1].append(high)
    return next((run for run in runs if len(run) > 1), runs[0])


def _without_typing_slips(
    tally: Tally, values: list[int], tokens_of: Callable[[Collection[float]], list[int]]
) -> list[int]:
    """The two values of a binary test, where the rest are too rare to be partial credit."""
    by_value = np.column_stack([tally.counts[:, tokens_of([value])].sum(axis=1) for value in values])
    *rare, low, high = np.argsort(by_value.sum(axis=0), kind="stable").tolist()
    slips = by_value[:, rare].sum(axis=1)
    if slips.sum() <= 0.01 * by_value.sum() and (slips <= np.maximum(2, 0.02 * by_value.sum(axis=1))).all():
        return sorted([values[low], values[high]])
    return values
