"""The largest input that irtfit takes. Past these it refuses, rather than exhaust the machine."""

from irtfit.errors import InputError

LIMITS = {
    "responses": 250_000_000,
    "items": 200_000,
    "cells": 750_000_000,
    "bytes of text": 6_000_000_000,
    "bytes in a workbook": 2_000_000_000,
    "cells in a sheet": 50_000_000,
}
MOST_VALUES = 31
"""Different responses in one test."""


def require_within(what: str, number: float) -> None:
    if number > LIMITS[what]:
        raise InputError(
            f"The data hold more than {LIMITS[what]:,} {what}, which is irtfit's limit. Use a "
            "sample of the persons or items, or long form (id, item, resp) if most cells are empty."
        )
