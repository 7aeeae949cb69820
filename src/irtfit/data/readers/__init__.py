"""Files in each format, as `RawTable`s. A file's ending tells its format, and the rest is text."""

from pathlib import Path

from irtfit.data.options import ReadOptions
from irtfit.data.raw import RawTable
from irtfit.data.readers.binary import read_parquet, read_statistical, read_workbook
from irtfit.data.readers.delimited import read_delimited
from irtfit.data.readers.fixed_width import looks_fixed_width, read_fixed_width
from irtfit.data.readers.json_lines import read_harness_folder, read_json_lines
from irtfit.data.readers.text import read_utf8
from irtfit.errors import InputError

_READERS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".sav", ".zsav", ".dta"), read_statistical),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".jsonl", ".jsonlines", ".ndjson"), read_json_lines),
}


def read_file(path: Path, options: ReadOptions) -> RawTable:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    reader = read_harness_folder if path.is_dir() else _READERS.get(ending)
    if options.sheet is not None and reader is not read_workbook:
        raise InputError("sheet applies to a workbook, and this is not one.")
    if reader is not None:
        return reader(path, options)
    content = read_utf8(path, options.encoding)
    if options.columns is not None or (ending not in (".csv", ".tsv") and looks_fixed_width(content)):
        return read_fixed_width(content, options.columns)
    return read_delimited(content)
