"""The largest input that irtfit takes. Past these it refuses, rather than exhaust the machine."""

from collections.abc import Sized

from irtfit.errors import InputError

_SAMPLE = "Use fewer persons or items, or read long form (id, item, resp) if most cells are empty."
LIMITS = {
    "responses": 250_000_000,
    "items": 200_000,
    "cells": 750_000_000,
    "bytes of text": 6_000_000_000,
    "bytes in a workbook": 2_000_000_000,
    "cells in a sheet": 50_000_000,
    "counted persons": 1_000_000,
    "empty cells as a table of persons x items": 100_000_000,
}
_REMEDIES = {
    "counted persons": "Give the column as `weight` in place of `count`, which gives the same estimates.",
    "empty cells as a table of persons x items": "Use long form (to_long, or --long), or fewer rows.",
}
MOST_VALUES = 31
"""Different responses in one test."""


def require_within(what: str, number: float) -> None:
    if number > LIMITS[what]:
        raise InputError(
            f"That makes more than {LIMITS[what]:,} {what}, which is irtfit's limit. "
            f"{_REMEDIES.get(what, _SAMPLE)}"
        )


def require_few_columns(names: Sized) -> None:
    """Before any work on the columns, so they all count as items."""
    require_within("items", len(names))
