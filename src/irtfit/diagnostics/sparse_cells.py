"""Merging the cells of S-X2's tables in which too few responses are expected."""

import numpy as np

from irtfit.arrays import Floats, Ints
from irtfit.compiling import compiled, inlined

LEAST_EXPECTED = 1.0


def merge_sparse_cells(n_categories: Ints, observed: Floats, expected: Floats) -> None:
    """In place, for items x score groups x categories. A merged cell is left at 0."""
    _merge_each_item(n_categories, observed, expected, np.empty((2, observed.shape[2])))


@compiled
def _merge_each_item(n_categories: Ints, all_observed: Floats, all_expected: Floats, trial: Floats) -> None:
    """Kang & Chen's rule: first the extreme scores, then neighbouring groups, then categories."""
    top = all_observed.shape[1] - 1
    for item in range(len(n_categories)):
        observed, expected, steps = all_observed[item], all_expected[item], n_categories[item] - 1
        for score in range(steps if 2 * steps <= top else 0):
            _merge_groups(observed, expected, score, steps)
            _merge_groups(observed, expected, top - score, top - steps)
        group = 0
        while group <= top:
            for k in range(trial.shape[1]):
                trial[0, k], trial[1, k] = observed[group, k], expected[group, k]
            if _sum(observed[group]) == 0 or _merge_categories(trial[0], trial[1]):
                group += 1
                continue
            below, above = group - 1, group + 1
            while below >= 0 and _sum(observed[below]) == 0:
                below -= 1
            while above <= top and _sum(observed[above]) == 0:
                above += 1
            if below < 0 and above > top:
                break
            upwards = below < 0 or (above <= top and _sum(observed[above]) < _sum(observed[below]))
            _merge_groups(observed, expected, group, above if upwards else below)
        for group in range(top + 1):
            _merge_categories(observed[group], expected[group])


@inlined
def _merge_categories(observed: Floats, expected: Floats) -> bool:
    """Join the rarest category to its rarer neighbour until none is sparse. Returns whether two remain."""
    while True:
        rarest, remaining = -1, 0
        for k in range(len(expected)):
            if expected[k] > 0:
                remaining += 1
                rarest = k if rarest < 0 or expected[k] <= expected[rarest] else rarest
        if remaining < 2 or expected[rarest] >= LEAST_EXPECTED:
            return remaining >= 2
        below, above = rarest - 1, rarest + 1
        while below >= 0 and expected[below] == 0:
            below -= 1
        while above < len(expected) and expected[above] == 0:
            above += 1
        into = above if below < 0 or (above < len(expected) and expected[above] < expected[below]) else below
        observed[into], expected[into] = observed[into] + observed[rarest], expected[into] + expected[rarest]
        observed[rarest] = expected[rarest] = 0.0


@inlined
def _merge_groups(observed: Floats, expected: Floats, group: int, into: int) -> None:
    for k in range(observed.shape[1]):
        observed[into, k] += observed[group, k]
        expected[into, k] += expected[group, k]
        observed[group, k] = expected[group, k] = 0.0


@inlined
def _sum(values: Floats) -> float:
    result = 0.0
    for at in range(len(values)):
        result += values[at]
    return result
