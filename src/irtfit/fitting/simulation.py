"""Responses drawn from a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from irtfit.arrays import Floats
from irtfit.data.limits import require_within
from irtfit.data.matrix import MISSING, from_table
from irtfit.data.responses import Responses
from irtfit.display import Block, Displayed
from irtfit.errors import InputError, counted, require_whole
from irtfit.fitting.calibration import Calibration

_ENTRIES_AT_ONCE = 200_000


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Displayed):
    """Simulated responses, with the truth behind them."""

    truth: Calibration
    theta: Floats
    """Persons x factors."""
    data: Responses

    @cached_property
    def responses(self) -> pd.DataFrame:
        """Persons x items, with NaN where a response is missing."""
        return self.data.to_frame()

    @cached_property
    def abilities(self) -> pd.DataFrame:
        """A row a person: `theta`, or `theta_1` and so on."""
        return pd.DataFrame(self.theta, self.data.persons, factor_columns("theta", self.theta.shape[1]))

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """Persons x items: P(correct). With more than two categories, persons x (item, category)."""
        chances = self.truth.level_chances(self.truth.parameters.probabilities(self.theta))
        if chances.shape[1] == 2:
            return self.data.frame_of(chances[:, 1].T)
        return pd.DataFrame(chances[self.truth.is_possible].T, self.data.persons, self.truth.category_index)

    def blocks(self) -> list[Block]:
        return [f"Simulated from a model with {counted(self.theta.shape[1], 'factor')}.", *self.data.blocks()]


def factor_columns(name: str, factors: int) -> list[str]:
    return [name] if factors == 1 else [f"{name}_{number}" for number in range(1, factors + 1)]


def simulate(
    truth: Calibration, persons: int, seed: int | np.random.SeedSequence, missing: float
) -> Simulation:
    """With one seed, a larger sample begins with the persons of a smaller one."""
    require_whole("persons", persons, 1)
    if not isinstance(missing, int | float) or not 0 <= missing < 1:
        raise InputError(f"missing is the share of responses to leave out, from 0 up to 1, not {missing!r}.")
    if not isinstance(seed, np.random.SeedSequence):
        require_whole("seed", seed, 0)
        seed = np.random.SeedSequence(seed)
    parameters, (n_items, n_levels) = truth.parameters, truth.counts.shape
    require_within("responses", persons * n_items)
    for_abilities, for_responses, for_gaps = map(np.random.default_rng, seed.spawn(3))
    theta = parameters.abilities_at(for_abilities.standard_normal((persons, parameters.layout.factors)).T).T

    codes = np.empty((persons, n_items), dtype=np.uint8)  # 0 is missing, and a level is one less.
    counts = np.zeros((n_items, n_levels), dtype=np.int64)
    step = max(_ENTRIES_AT_ONCE // n_items, 1)
    for first in range(0, persons, step):
        chances = truth.level_chances(parameters.probabilities(theta[first : first + step]))
        part = codes[first : first + step]
        left = for_responses.random(part.shape).T
        part[:] = 1
        for level in range(n_levels - 1):
            left -= chances[:, level]
            part += (left >= 0).T
        if missing:
            part *= for_gaps.random(part.shape) >= missing
        counts += np.column_stack([np.count_nonzero(part == level + 1, axis=0) for level in range(n_levels)])
    answer_of = np.column_stack([np.full(n_items, MISSING), np.arange(counts.size).reshape(counts.shape)])
    data = Responses.from_matrix(from_table(codes, answer_of, counts), truth.codebook, None, "simulated")
    return Simulation(truth, theta, data)
