"""The one stored map from a user's values to levels. It serves fitting, folds and scoring."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from irtfit.arrays import Flags, Floats

Value = int | float | str
Key = dict[str, tuple[Value, ...]]
BLANK = "blank"


@dataclass(frozen=True)
class Codebook:
    items: tuple[Hashable, ...]
    values: tuple[Value, ...]
    """The scale that all items share, from low to high. An item need not use every level."""
    missing: tuple[Value, ...] = ()
    reverse: tuple[str, ...] = ()
    key: Key = field(default_factory=dict)
    """Each keyed item's correct options."""
    options: tuple[Value, ...] = ()
    """What can be answered to a keyed item."""
    omissions: tuple[Value, ...] = ()
    """The codes that count as wrong, where `BLANK` stands for an empty cell."""
    not_reached: str | None = None
    """What the gaps after a person's last answer count as, if not as other omissions do."""
    origin: str = field(default="inferred", compare=False)
    """Whether the scale was `inferred` from data, `declared`, or `assumed` for a bank that names no codes."""
    texts: dict[str, str] = field(default_factory=dict, compare=False)
    """The wording of each item that came with one."""
    tasks: dict[str, str] = field(default_factory=dict, compare=False)

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index(self.items, name="item", tupleize_cols=False)

    @cached_property
    def is_reversed(self) -> Flags:
        names = set(self.reverse)
        return np.array([str(item) in names for item in self.items] if names else [False] * len(self.items))

    def reading_options(self) -> dict[str, Any]:
        """How to read the answers' gaps and keys in another file of the same test."""
        options = {
            "key": self.key,
            "missing": self.missing,
            "omitted": self.omissions,
            "not_reached": self.not_reached,
        }
        return {name: value for name, value in options.items() if value}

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
