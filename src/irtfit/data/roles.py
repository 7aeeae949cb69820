"""Which columns are ids, weights and background, so that they are never fitted as items."""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from irtfit.arrays import Floats, Ints
from irtfit.data.raw import Coded, RawTable
from irtfit.data.tokens import canonical
from irtfit.errors import InputError, did_you_mean, listing

_WHO = "person|student|respondent|participant|subject|examinee|candidate|user|case|model|pupil|patient"
_ID = re.compile(rf"id|pid|uid|({_WHO})(_?(id|no|number|code))?|id_?({_WHO}|stud)|response_?id")
_ROW_NUMBERS = re.compile(r"|unnamed_0|index_level_0|index|row|row_?names|row_?number")
_COUNT = re.compile(r"freq|frequency|count|counts")
_BACKGROUND = re.compile(
    r"(.*_)?(id|name|total|timestamp)|cov_.*|id_.*|(first|last|sur|user|full)name|email"
    r"|group|grp|age|sex|gender|education|school|class|grade|cohort|condition|treatment|treat"
    r"|country|region|race|ethnicity|language|year|wave|site|booklet|form|version"
    r"|(sampl(e|ing)_?|survey_?|student_?|final_?)?(weights?|wt|wgt)|totwgt|senwgt|houwgt|w_fs.*"
    r"|(total|sum|raw|mean|test)_?(score|points|correct)|score|sum|mean|average|percent|pct"
    r"|n_?correct|num(ber)?_?correct|theta|(start|end)?_?(date|time)|duration(_in_seconds)?"
)


@lru_cache(maxsize=4096)
def role_by_name(name: str) -> str:
    """'id', 'row numbers', 'count', 'background', or '' for what may be an item."""
    if re.fullmatch(r"[A-Za-z]+[_.]?\d+", name) and not name.startswith("cov_"):
        return ""
    words = re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()
    roles = {"id": _ID, "row numbers": _ROW_NUMBERS, "count": _COUNT, "background": _BACKGROUND}
    if name.strip() and not words:
        return ""
    return next((role for role, pattern in roles.items() if pattern.fullmatch(words)), "")


def find_column(raw: RawTable, name: Hashable, option: str) -> int:
    """The position of a column that an option names. Letter case matters only where it must."""
    names = list(map(str, raw.names))
    if str(name) in names:
        return names.index(str(name))
    folded = [at for at, other in enumerate(names) if other.casefold() == str(name).casefold()]
    if len(folded) == 1:
        return folded[0]
    hint = did_you_mean(name, names) or f" The columns are {listing(names)}."
    raise InputError(f"{option}: there is no column '{name}'.{hint}")


def ids_of(raw: RawTable, position: int) -> pd.Index:
    column, name = raw.columns[position], raw.names[position]
    label = "person" if role_by_name(str(name)) == "row numbers" else name
    if isinstance(column, Coded):
        column = tidy_labels(column).cells()
    elif column.dtype.kind == "f" and (column % 1 == 0).all() and np.abs(column).max(initial=0) < 2**53:
        column = column.astype(np.int64)  # SPSS and Excel keep every number as a float.
    return pd.Index(column, name=label)


def tidy_labels(column: Coded) -> Coded:
    """Ids or item names without padding, where a blank is empty and 7.0 is 7."""
    labels = [
        label.strip() or None
        if isinstance(label, str)
        else int(label) if isinstance(label, float) and label.is_integer() else label
        for label in column.values
    ]  # fmt: skip
    codes, distinct = pd.factorize(np.array([*labels, None], dtype=object))
    return Coded(codes[column.codes], distinct.tolist())


def numbers_of(raw: RawTable, given: Any, option: str, rows: Ints | None = None) -> Floats:
    """A weight or count for each row (or for these rows), from a column's name or from the numbers."""
    if isinstance(given, Hashable) and not isinstance(given, tuple):
        column = raw.coded(find_column(raw, given, option))
    else:
        if isinstance(given, pd.Series) and raw.index is not None and raw.index.is_unique:
            given = given.reindex(raw.index) if raw.index.isin(given.index).all() else given
        if np.shape(given) != (raw.n_rows,):
            raise InputError(
                f"{option} must name a column, or give one number for each of the {raw.n_rows:,} rows."
            )
        codes, values = pd.factorize(np.asarray(given))
        column = Coded(codes, values.tolist())
    meanings = [*map(canonical, column.values), None]
    rows = np.arange(raw.n_rows) if rows is None else rows
    numbers = np.array([m if isinstance(m, int | float) else np.nan for m in meanings], dtype=float)
    numbers = numbers[column.codes[rows]]
    valid = np.isfinite(numbers) & (numbers >= 0)
    if option == "count":
        valid &= np.floor(numbers) == numbers
    if not valid.all():
        row, kind = rows[valid.argmin()], "whole number" if option == "count" else "number"
        cell = [*column.values, ""][column.codes[row]]
        raise InputError(
            f"{option} is '{cell}' in row {row + 1:,} ({(~valid).sum():,} such rows). "
            f"Give every row a {kind} of 0 or more."
        )
    if not numbers.any():
        raise InputError(f"{option} is 0 in every row. At least one must be positive.")
    return numbers
