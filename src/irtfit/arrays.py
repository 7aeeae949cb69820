"""Short names for the array types used throughout."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def starts_of(lengths: Ints) -> Ints:
    """Where consecutive runs of these lengths begin, followed by their total."""
    starts = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def runs(starts: Ints, size: int) -> list[slice]:
    """Consecutive rows, cut so that each run holds about `size` entries; `starts` as above."""
    cuts = np.searchsorted(starts, np.arange(size, starts[-1], size)).tolist()
    edges = sorted({0, *cuts, len(starts) - 1})
    return [slice(first, last) for first, last in pairwise(edges)]
