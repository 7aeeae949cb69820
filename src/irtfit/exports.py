"""Writing tables, so that ids and names stay text and a file is either whole or absent."""

import csv
import json
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from irtfit.errors import InputError, listing
from irtfit.files import PathLike, writing

_FORMULA_START = re.compile(r"^(?='*[=+\-@\t\r])")
"""Where a spreadsheet would start a formula. CSV files get an apostrophe there, which `read` removes."""
_SHEET_SIZE = 1_048_575, 16_384


def export(table: pd.DataFrame | pd.Series, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a table as `.csv`, `.tsv`, `.xlsx`, `.parquet` or `.json`, keeping ids and names as text.

    The file is either whole or absent. An existing file is replaced only with `overwrite=True`.
    """
    write = writer_for(path)
    if Path(path).is_file() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
    with writing(path) as temporary:
        write(flat(pd.DataFrame(table)), temporary)


def writer_for(path: PathLike) -> Callable[[pd.DataFrame, Path], Any]:
    ending = Path(path).suffix.lower().lstrip(".") or "csv"
    if ending not in _WRITERS:
        raise InputError(f"Cannot write {path}: its ending must be one of {listing(_WRITERS)}.")
    return _WRITERS[ending]


def unguarded(cells: Sequence[str]) -> list[str]:
    """Text from a CSV file, without the apostrophes that kept it from being formulas."""
    return [cell[1:] if cell[:1] == "'" and _FORMULA_START.match(cell) else cell for cell in cells]


def _write_delimited(table: pd.DataFrame, path: Path, separator: str) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as stream:  # Excel needs the mark to see UTF-8.
        write_csv(table, stream, separator)


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    import xlsxwriter

    if len(table) > _SHEET_SIZE[0] or table.shape[1] > _SHEET_SIZE[1]:
        raise InputError("The table is too large for a worksheet. Write it as .csv or .parquet.")
    with path.open("wb") as stream, xlsxwriter.Workbook(stream, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(chain([table.columns], table.itertuples(index=False))):
            sheet.write_row(number, 0, map(_plain, row))


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    mixed = [
        name
        for name in table.columns[table.dtypes == np.dtype(object)]
        if "mixed" in infer_dtype(table[name])
    ]
    table.astype(dict.fromkeys(mixed, "string")).to_parquet(path, index=False)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], Any]] = {
    "csv": partial(_write_delimited, separator=","),
    "tsv": partial(_write_delimited, separator="\t"),
    "xlsx": _write_workbook,
    "parquet": _write_parquet,
    "json": lambda table, path: path.write_text(to_json(table) + "\n", "utf-8"),
}


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its index as leading columns, and text for column names."""
    is_row_number = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    table = table.reset_index(drop=is_row_number, allow_duplicates=True)
    return table.set_axis(
        [":".join(map(str, n)).strip(":") if isinstance(n, tuple) else str(n) for n in table], axis=1
    )


def write_csv(table: pd.DataFrame, stream: IO[str], separator: str = ",") -> None:
    def guarded(cell: Any) -> Any:
        return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell

    table = flat(table)
    writer = csv.writer(stream, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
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
