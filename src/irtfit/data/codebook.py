"""The one stored map from a user's values to levels. It serves fitting, folds and scoring."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from irtfit.arrays import Flags, Floats

Value = int | float | str


@dataclass(frozen=True)
class Codebook:
    items: tuple[Hashable, ...]
    values: tuple[Value, ...]
    """The scale that all items share, from low to high. An item need not use every level."""
    missing: tuple[Value, ...] = ()
    reverse: tuple[str, ...] = ()
    key: dict[str, tuple[Value, ...]] = field(default_factory=dict)
    """Each keyed item's correct options."""
    options: tuple[Value, ...] = ()
    """What can be answered to a keyed item."""
    omitted: str = "missing"
    origin: str = field(default="inferred", compare=False)
    """Whether the scale was `inferred` from data, `declared`, or `assumed` for a bank that names no codes."""

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index(self.items, name="item", tupleize_cols=False)

    @cached_property
    def is_reversed(self) -> Flags:
        names = set(self.reverse)
        return np.array([str(item) in names for item in self.items] if names else [False] * len(self.items))

    @property
    def labels(self) -> tuple[Value, ...]:
        """What to call each level."""
        return (0, 1) if len(self.values) == 2 else self.values

    @property
    def points(self) -> Floats:
        """The number that each level counts as: 0 and 1 on a binary test, else the user's own."""
        if len(self.values) == 2 or any(isinstance(value, str) for value in self.values):
            return np.arange(len(self.values), dtype=float)
        return np.array(self.values, dtype=float)
