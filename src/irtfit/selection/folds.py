"""The folds, which all models share."""

import numpy as np

from irtfit.arrays import Floats, Ints, runs
from irtfit.compiling import compiled
from irtfit.data.matrix import ResponseMatrix


def split_persons(matrix: ResponseMatrix, folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each person. Empty rows do not change anyone else's."""
    assigned = np.arange(matrix.n_persons) % folds
    responded = matrix.lengths > 0
    assigned[responded] = rng.permutation(np.count_nonzero(responded)) % folds
    return assigned


def split_responses(matrix: ResponseMatrix, folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each response, so that each person's are spread as evenly as they can be.

    A person's trials of an item share a fold, or one of them would give the others away.
    """
    if matrix.has_trials:
        return np.repeat(split_responses(matrix.attempts, folds, rng), matrix.trials)
    assigned = np.resize(np.arange(folds, dtype=np.int16), len(matrix.answers))
    for persons in runs(matrix.starts, 1_000_000):
        starts = matrix.starts[persons.start : persons.stop + 1]
        _shuffle_within(starts - starts[0], rng.random(starts[-1] - starts[0]), assigned[starts[0] :])
    return assigned


@compiled
def _shuffle_within(starts: Ints, uniforms: Floats, values: Ints) -> None:
    for person in range(len(starts) - 1):
        first = starts[person]
        for at in range(first + 1, starts[person + 1]):
            other = first + int(uniforms[at] * (at - first + 1))
            values[at], values[other] = values[other], values[at]
