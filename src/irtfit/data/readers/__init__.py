"""Files in each format, as `RawTable`s. A file's ending tells its format, and the rest is text."""

from pathlib import Path

from irtfit.data.options import ReadOptions
from irtfit.data.raw import RawTable
from irtfit.data.readers.binary import read_parquet, read_statistical, read_workbook
from irtfit.data.readers.delimited import read_delimited
from irtfit.data.readers.fixed_width import looks_fixed_width, read_fixed_width
from irtfit.data.readers.harness import SAMPLES_FILES, read_harness
from irtfit.data.readers.inspect_logs import read_inspect
from irtfit.data.readers.json_lines import read_json_lines
from irtfit.data.readers.text import read_utf8
from irtfit.errors import InputError


def _read_log(path: Path, options: ReadOptions) -> RawTable:
    table = read_harness([path], options) if path.match(SAMPLES_FILES) else read_inspect([path], options)
    if table is None:
        raise InputError("This is not a log of Inspect. Give other JSON as JSON Lines (.jsonl), or as CSV.")
    return table


def _read_folder(folder: Path, options: ReadOptions) -> RawTable:
    samples, archives = sorted(folder.rglob(SAMPLES_FILES)), sorted(folder.rglob("*.eval"))
    if samples and archives:
        raise InputError("This folder has logs of both lm-evaluation-harness and Inspect. Give one kind.")
    if samples:
        return read_harness(samples, options)
    if (table := read_inspect([*archives, *sorted(folder.rglob("*.json"))], options)) is None:
        raise InputError(
            "This is a folder with no logs of Inspect, and no samples_*.jsonl files, which "
            "lm-evaluation-harness writes with --log_samples. For other data, give the file."
        )
    return table


_READERS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".sav", ".zsav", ".dta"), read_statistical),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".jsonl", ".jsonlines", ".ndjson"), read_json_lines),
    **dict.fromkeys((".eval", ".json"), _read_log),
}


def read_file(path: Path, options: ReadOptions) -> RawTable:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    reader = _read_folder if path.is_dir() else _READERS.get(ending)
    if options.sheet is not None and reader is not read_workbook:
        raise InputError("sheet applies to a workbook, and this is not one.")
    if reader is not None:
        return reader(path, options)
    content = read_utf8(path, options.encoding)
    if options.columns is not None or (ending not in (".csv", ".tsv") and looks_fixed_width(content)):
        return read_fixed_width(content, options.columns)
    return read_delimited(content)
