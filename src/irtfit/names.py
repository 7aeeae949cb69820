"""Choosing items by name or by glob."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from irtfit.errors import InputError, did_you_mean, listing


def matching(patterns: Iterable[object], names: Sequence[object], option: str) -> list[int]:
    """The positions of the names that the patterns pick, in the patterns' order and once each."""
    position = {str(name): index for index, name in enumerate(names)}
    chosen: list[int] = []
    for pattern in map(str, patterns):
        if pattern in position:
            chosen.append(position[pattern])
        elif found := [index for name, index in position.items() if fnmatchcase(name, pattern)]:
            chosen += found
        else:
            hint = did_you_mean(pattern, position) or f" The names are {listing(position)}."
            raise InputError(f"{option}: nothing is called '{pattern}'.{hint}")
    return list(dict.fromkeys(chosen))
