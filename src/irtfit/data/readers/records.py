"""JSON as records. Python's parser reads them, since programs in Python write NaN, which others refuse."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from irtfit.data.readers.text import read_utf8
from irtfit.errors import InputError

Record = dict[str, Any]


def parse_json(content: bytes, place: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not whole JSON ({error}). Mend or remove it.") from None


def json_file(path: Path) -> Any:
    return parse_json(read_utf8(path, "utf-8"), path.name)


def json_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, Record]]:
    """Each line's number and its object."""
    for number, line in enumerate(read_utf8(path, encoding).splitlines(), 1):
        if not line or line.isspace():
            continue
        place = f"Line {number:,} of {path.name}"
        if not isinstance(record := parse_json(line, place), dict):
            raise InputError(f"{place} is not a JSON object. Give one object a line.")
        yield number, record
