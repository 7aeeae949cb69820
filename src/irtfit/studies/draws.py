"""The values in a design file: numbers, lists, `$name` references and random draws."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from irtfit.errors import InputError, did_you_mean, listing

DISTRIBUTIONS = ("uniform", "normal", "lognormal", "beta", "integers")
_CALL = re.compile(r"(\w+)\s*\(([^,()]+),([^,()]+)\)")


def resolve(key: str, value: Any, settings: Mapping[str, Any]) -> Any:
    """The value itself, or that of the factor that it names as `$name`."""
    if not (isinstance(value, str) and value.strip().startswith("$")):
        return value
    name = value.strip()[1:]
    if name not in settings:
        raise InputError(
            f"{key}: there is no factor '{name}' in [crossed] or [drawn].{did_you_mean(name, settings)}"
        )
    return settings[name]


def draw(
    key: str, value: Any, settings: Mapping[str, Any], rng: np.random.Generator, shape: Any = None
) -> Any:
    """Numbers as they are given, or drawn in this shape from text such as `"normal($mean, 1)"`."""
    value = resolve(key, value, settings)
    if not isinstance(value, str):
        return value
    call = _CALL.fullmatch(value.strip())
    if call is None or call[1].lower() not in DISTRIBUTIONS:
        raise InputError(
            f"{key}: cannot read '{value}'. Give a number, a list, a factor as '$name', or a draw "
            f"such as 'normal(0, 1)'. The distributions are {listing(DISTRIBUTIONS)}."
        )
    name, arguments = call[1].lower(), [resolve(key, text, settings) for text in call.groups()[1:]]
    try:
        first, second = map(float, arguments)
        if name == "integers":
            return rng.integers(int(first), int(second), shape, endpoint=True)
        return getattr(rng, name)(first, second, shape)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{key}: cannot draw from '{value}': {error}.") from None
