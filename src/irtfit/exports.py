"""Writing tables, so that ids and names stay text and a file is either whole or absent."""

import csv
import json
import math
import re
from typing import IO, Any

import numpy as np
import pandas as pd

from irtfit.files import PathLike, writing

FORMULA_START = re.compile(r"^(?='*[=+\-@\t\r])")
"""Where a spreadsheet would start a formula. CSV files get an apostrophe there, which `read` removes."""


def export(table: pd.DataFrame, path: PathLike) -> None:
    with writing(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as stream:
        write_csv(table, stream)


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its index as leading columns, and text for column names."""
    is_row_number = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    table = table.reset_index(drop=is_row_number, allow_duplicates=True)
    return table.set_axis(
        [":".join(map(str, n)).strip(":") if isinstance(n, tuple) else str(n) for n in table], axis=1
    )


def write_csv(table: pd.DataFrame, stream: IO[str]) -> None:
    def guarded(cell: Any) -> Any:
        return FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell

    table = flat(table)
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(guarded, table.columns))
    columns = []
    for _, column in table.items():
        cells = column.astype(object).where(column.notna(), "").tolist()
        columns.append(cells if column.dtype.kind in "biuf" else map(guarded, cells))
    writer.writerows(zip(*columns, strict=True))


def to_json(content: Any) -> str:
    """Strict JSON. A table is a list of rows, NaN is null, and an infinity is "inf" or "-inf"."""
    return json.dumps(_plain(content), indent=1, ensure_ascii=False, allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        value = flat(value).to_dict("records")
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return None if value is pd.NA else value
