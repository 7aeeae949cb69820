"""A calibration from item parameters that the user gives."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from irtfit.arrays import Floats
from irtfit.data.codebook import Codebook
from irtfit.data.options import ReadOptions
from irtfit.data.raw import RawTable
from irtfit.data.responses import load_raw, naming_file
from irtfit.data.tokens import canonical
from irtfit.errors import InputError, listing
from irtfit.fitting.calibration import Calibration
from irtfit.models.families import family_for
from irtfit.models.layout import Layout
from irtfit.models.parameters import Parameters
from irtfit.models.rotation import LOGISTIC_TO_NORMAL
from irtfit.models.spec import MAX_FACTORS, family_name


def from_bank(
    slopes: Any,
    intercepts: Any,
    guessing: Any,
    mean: Any,
    covariance: Any,
    family: str | Sequence[str] | None,
    items: Sequence[Any] | None,
    categories: Sequence[Any] | None,
) -> Calibration:
    """See `Model`."""
    steps = _rows(intercepts, "intercepts")
    n_items = len(steps)
    names = _names(items, n_items, intercepts, slopes)
    slope_table = _for_each_item(slopes, n_items, "slopes")
    floors = np.nan_to_num(_for_each_item(0.0 if guessing is None else guessing, n_items, "guessing")[:, 0])
    sizes = np.isfinite(steps).sum(axis=1) + 1
    factors = slope_table.shape[1]
    if factors > MAX_FACTORS:
        raise InputError(f"slopes has {factors} columns, and irtfit takes at most {MAX_FACTORS} factors.")
    families = _families(family, sizes, floors)
    _refuse_faulty_items(names, families, slope_table, steps, floors)

    layout = Layout(families, sizes, factors)
    table = np.zeros((n_items, layout.width))
    table[:, :factors], table[layout.is_intercept] = slope_table, steps[np.isfinite(steps)]
    if "guessing" in layout.kinds:
        table[layout.kinds["guessing"]] = floors[layout.kinds["guessing"].any(axis=1)]
    values = ReadOptions(categories=categories).category_values or tuple(range(sizes.max()))
    if len(values) != sizes.max():
        raise InputError(f"categories has {len(values)} values, but the items have up to {sizes.max()}.")
    counts = (np.arange(len(values)) < sizes[:, None]).astype(np.int64)
    parameters = Parameters(layout, table, *_trait(mean, covariance, factors))
    return Calibration(Codebook(names, values), counts, parameters)


def _refuse_faulty_items(
    names: Sequence[Any], families: list[str], slopes: Floats, steps: Floats, floors: Floats
) -> None:
    n_steps = np.isfinite(steps).sum(axis=1)
    is_padding = np.arange(steps.shape[1]) >= n_steps[:, None]
    own = [family_for(name, size + 1) for name, size in zip(families, n_steps.tolist(), strict=True)]
    has_guessing = np.array(["guessing" in family.extras for family in own])
    is_polytomous = np.array([family.polytomous for family in own])
    faults = {
        "have slopes that are not finite": ~np.isfinite(slopes).all(axis=1),
        "lack a finite intercept": (n_steps < 1) | (np.isnan(steps) != is_padding).any(axis=1),
        "have guessing outside [0, 1)": (floors < 0) | (floors >= 1),
        "have guessing, which only 3pl allows": (floors > 0) & ~has_guessing,
        "have parameters that only a saved fit can give": np.array(
            [bool(f.extras.keys() - {"guessing"}) for f in own]
        ),
        "have several intercepts, so they need family 'grm' or 'gpcm'": (n_steps > 1) & ~is_polytomous,
        "are graded, so their intercepts must fall": (np.diff(steps) >= 0).any(axis=1)
        & (np.array(families) == "grm"),
    }
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            raise InputError(
                f"These items {fault}: {listing(names[item] for item in np.flatnonzero(is_faulty).tolist())}."
            )


def ogive_parameters(loadings: Any, proportions: Any) -> tuple[Floats, Floats]:
    """The slopes and intercepts that a linear factor model amounts to."""
    from scipy.special import ndtri

    table = _rows(loadings, "loadings")
    shares = _for_each_item(proportions, len(table), "proportions")
    unique = 1 - (table**2).sum(axis=1, keepdims=True)
    if not ((unique > 0).all() and (shares > 0).all() and (shares < 1).all()):
        raise InputError(
            "Each item's squared loadings must sum to under 1, and proportions lie between 0 and 1."
        )
    return LOGISTIC_TO_NORMAL * table / np.sqrt(unique), LOGISTIC_TO_NORMAL * ndtri(shares) / np.sqrt(unique)


def bank_columns(source: Any) -> dict[str, Any]:
    """`Model`'s arguments from a table of items. Rows without parameters are left out."""
    with naming_file(source):
        raw = load_raw(source, ReadOptions())
        slopes, intercepts, difficulties, guessing = (
            _numeric_columns(raw, kind) for kind in ("slope", "intercept", "difficulty", "guessing")
        )
        if intercepts is None and difficulties is not None and (slopes is None or slopes.shape[1] == 1):
            intercepts = -difficulties * (1 if slopes is None else slopes)
        if intercepts is None:
            raise InputError(
                "A table of items needs the columns slope and intercept, or slope and difficulty."
            )
    kept = np.isfinite(intercepts).any(axis=1)
    text = {str(name).lower(): raw.coded(at).cells()[kept].tolist() for at, name in enumerate(raw.names)}
    labels = None if raw.index is None or isinstance(raw.index, pd.RangeIndex) else raw.index[kept]
    return {
        "slopes": 1.0 if slopes is None else slopes[kept],
        "intercepts": intercepts[kept],
        "guessing": None if guessing is None else guessing[kept],
        "family": text.get("family"),
        "items": text.get("item", labels),
    }


def _numeric_columns(raw: RawTable, kind: str) -> Floats | None:
    columns = []
    for at, name in enumerate(raw.names):
        if re.fullmatch(rf"{kind}(_\d+)?", str(name).lower()):
            values = list(map(canonical, raw.coded(at).cells()))
            if (
                row := next((row for row, value in enumerate(values) if isinstance(value, str)), None)
            ) is not None:
                raise InputError(f"{name} is '{values[row]}' in row {row + 1}, which is not a number.")
            columns.append(np.array(values, dtype=float))
    return np.column_stack(columns) if columns else None


def _rows(numbers: Any, what: str) -> Floats:
    """A row an item, with short rows padded by NaN."""
    try:
        if isinstance(numbers, list | tuple):
            numbers = np.transpose(list(zip_longest(*map(np.atleast_1d, numbers), fillvalue=np.nan)))
        table = np.atleast_1d(np.asarray(numbers, dtype=float))
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers: one for each item, or a row for each item.") from None
    if table.ndim > 2 or table.size == 0:
        raise InputError(f"{what} must have one number, or one row, for each item.")
    return table.reshape(len(table), -1)


def _for_each_item(numbers: Any, n_items: int, what: str) -> Floats:
    table = _rows(numbers, what)
    if np.isscalar(numbers):
        return np.repeat(table, n_items, axis=0)
    if len(table) != n_items or n_items == 0:
        raise InputError(
            f"{what} has {len(table)} rows, but intercepts has {n_items}. Give one for each item."
        )
    return table


def _names(items: Sequence[Any] | None, n_items: int, *tables: Any) -> tuple[Any, ...]:
    labels = [
        t.index for t in tables if isinstance(t, pd.Series | pd.DataFrame) and t.index.dtype.kind != "i"
    ]
    if any(not index.equals(labels[0]) for index in labels):
        raise InputError("slopes and intercepts must list the same items in the same order.")
    given = labels[0] if items is None and labels else items
    names = (
        tuple(f"Item_{n}" for n in range(1, n_items + 1))
        if given is None
        else tuple(pd.Index(given).tolist())
    )
    if len(set(map(str, names))) != n_items or len(names) != n_items:
        raise InputError(f"items must give {n_items} different names, one for each item.")
    return names


def _families(family: str | Sequence[str] | None, sizes: np.ndarray, floors: Floats) -> list[str]:
    if family is None:
        return ["3pl" if floors.any() and size == 2 else "2pl" for size in sizes]
    families = [family] * len(sizes) if isinstance(family, str) else list(family)
    if len(families) != len(sizes):
        raise InputError(f"family must be one name, or one for each of the {len(sizes)} items.")
    return list(map(family_name, families))


def _trait(mean: Any, covariance: Any, factors: int) -> tuple[Floats, Floats]:
    try:
        centre = np.broadcast_to(np.asarray(mean, dtype=float), factors).copy()
        spread = np.asarray(covariance, dtype=float)
        spread = spread if spread.ndim == 2 else np.diag(np.broadcast_to(spread, factors))
        if (
            spread.shape == (factors, factors)
            and np.allclose(spread, spread.T)
            and np.isfinite([*centre, *spread.flat]).all()
        ):
            return centre, np.linalg.cholesky(spread)
    except (TypeError, ValueError):  # LinAlgError is a ValueError.
        pass
    raise InputError(
        f"For {factors} factor(s), mean must be a number or {factors} of them, and covariance a "
        f"positive number or a positive definite {factors} x {factors} matrix."
    )
