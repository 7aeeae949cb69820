"""The prior distributions that users can put on item parameters."""

import re
from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Floats
from irtfit.errors import InputError, listing
from irtfit.models.families import all_extras

_CALL = re.compile(r"\s*(\w+)\s*\(([^,]+),([^,]+)\)\s*")


@dataclass(frozen=True)
class Prior:
    """`normal(mean, sd)`, `lognormal(mean, sd)` of the logarithm, or `beta(a, b)`."""

    distribution: str
    first: float
    second: float

    def __str__(self) -> str:
        return f"{self.distribution}({self.first:.12g}, {self.second:.12g})"

    @property
    def needs_positive(self) -> bool:
        return self.distribution == "lognormal" or (self.distribution == "beta" and self.first > 1)

    def log_density(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Up to a constant, with its derivative and a positive stand-in for its curvature."""
        if self.distribution == "beta":
            x = np.maximum(x, 1e-100)
            a, b = self.first - 1, self.second - 1
            value = a * np.log(x) + b * np.log1p(-x)
            return value, a / x - b / (1 - x), a / x**2 + b / (1 - x) ** 2
        precision = self.second**-2
        if self.distribution == "lognormal":
            gap = np.log(x) - self.first
            return (-0.5 * precision * gap**2 - np.log(x), -(precision * gap + 1) / x, precision / x**2)
        gap = x - self.first
        return -0.5 * precision * gap**2, -precision * gap, np.full_like(x, precision)


def parse_prior(kind: str, text: object) -> Prior:
    """Read a prior such as `"beta(5, 17)"` for one kind of parameter."""
    allowed = {"slope": ("normal", "lognormal"), "intercept": ("normal",)} | dict.fromkeys(
        all_extras(), ("beta", "normal")
    )
    if kind not in allowed:
        raise InputError(f"priors can be given for {listing(allowed)}, not for '{kind}'.")
    forms = " or ".join(f"'{name}(x, y)'" for name in allowed[kind])
    unreadable = InputError(f"The prior for {kind} must be 'learned' or {forms}, not {text!r}.")
    match = _CALL.fullmatch(str(text).lower())
    if match is None or match[1] not in allowed[kind]:
        raise unreadable
    try:
        prior = Prior(match[1], float(match[2]), float(match[3]))
    except ValueError:
        raise unreadable from None
    if not np.isfinite([prior.first, prior.second]).all() or prior.second <= 0:
        raise InputError(f"The prior for {kind}, {text!r}, needs finite numbers and a positive second one.")
    if prior.distribution == "beta" and min(prior.first, prior.second) < 1:
        raise InputError(f"The prior for {kind}, {text!r}, has no mode: both numbers must be at least 1.")
    return prior
