"""The options of `read`, checked and tidied."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from irtfit.data.codebook import Value
from irtfit.data.tokens import canonical
from irtfit.errors import InputError, did_you_mean, listing

_CHOICES = {"omitted": ("missing", "wrong"), "repeats": ("first", "last"), "layout": ("wide", "long")}


@dataclass(frozen=True)
class ReadOptions:
    """See `irtfit.read`."""

    items: Any = None
    person: Any = None
    weight: Any = None
    key: Any = None
    missing: Any = None
    sheet: str | int | None = None
    categories: Any = None
    reverse: Any = None
    omitted: str | None = None
    count: Any = None
    layout: str | None = None
    item: Any = None
    response: Any = None
    repeats: str | None = None
    columns: Any = None
    encoding: str | None = None

    @classmethod
    def given(cls, options: dict[str, Any]) -> "ReadOptions":
        for name in options.keys() - _NAMES:
            raise InputError(f"There is no option '{name}'.{did_you_mean(name, _NAMES)}")
        for name, choices in _CHOICES.items():
            if options.get(name) not in (None, *choices):
                raise InputError(f"{name} must be '{choices[0]}' or '{choices[1]}', not {options[name]!r}.")
        return cls(**options)

    @property
    def missing_values(self) -> tuple[Value, ...]:
        return tuple(v for v in map(canonical, as_list(self.missing)) if v is not None)

    @property
    def category_values(self) -> tuple[Value, ...]:
        given = as_list(self.categories)
        values = tuple(v for v in map(canonical, given) if v is not None)
        if len(set(values)) < len(given):
            raise InputError(f"categories must be different and not empty, unlike {listing(given, 12)}.")
        return values


_NAMES = {entry.name for entry in fields(ReadOptions)}


def as_list(option: Any) -> list[Any]:
    """Nothing, one thing or several, as a list."""
    if option is None:
        return []
    return list(option) if isinstance(option, Iterable) and not isinstance(option, str) else [option]
