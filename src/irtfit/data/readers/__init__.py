"""Files in each format, as `RawTable`s."""

from pathlib import Path

from irtfit.data.options import ReadOptions
from irtfit.data.raw import RawTable


def read_file(path: Path, options: ReadOptions) -> RawTable:
    from irtfit.data.readers.delimited import read_delimited

    return read_delimited(path, options)
