"""A text file's content as UTF-8, whatever its encoding, and gzipped or not."""

import codecs
import gzip
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from irtfit.data.limits import require_within
from irtfit.errors import InputError
from irtfit.files import reading

_CHUNK = 1 << 25
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NOT_TEXT = (
    "This is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. Name its `encoding` "
    "(--encoding), or give the file the ending of its format."
)


def read_utf8(path: Path, encoding: str | None) -> bytes:
    content = _read_bytes(path)
    if not content or content.isspace():
        raise InputError("The file is empty.")
    if encoding is None:
        # Tables of codes look like noise to the library, so it only says which encodings are valid.
        # Nearly anything is valid Windows-1252, which therefore comes last.
        valid = from_bytes(content, cp_isolation=_ENCODINGS, threshold=100.0)
        if (match := min(valid, key=lambda match: match.encoding == "cp1252", default=None)) is None:
            raise InputError(_NOT_TEXT)
        encoding = match.encoding
    try:
        if codecs.lookup(encoding).name != "utf-8":
            content = content.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(f"encoding: {error}.") from None
    if b"\0" in content[:1000]:
        raise InputError(_NOT_TEXT)
    return content.removeprefix(codecs.BOM_UTF8)


def _read_bytes(path: Path) -> bytes:
    with reading(path):
        if path.suffix.lower() != ".gz":
            require_within("bytes of text", path.stat().st_size)
            return path.read_bytes()
        try:
            with gzip.open(path) as stream:
                if len(start := stream.read(_CHUNK)) < _CHUNK:
                    return start
                _measure(start, stream)
                stream.seek(0)
                return stream.read()
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"The gzip file is damaged or cut short: {error}.") from None


def _measure(chunk: bytes, stream: gzip.GzipFile) -> None:
    """Refuse a small file that expands past the limits, without holding what it expands to."""
    lines = chunk.count(b"\n") + chunk.count(b"\r")
    if lines == 0:
        raise InputError(f"The first line is longer than {_CHUNK:,} bytes, which is irtfit's limit.")
    cells_per_byte = (sum(map(chunk.count, (b",", b";", b"\t", b"|"))) + chunk.count(b"\n")) / len(chunk)
    size = len(chunk)
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        require_within("bytes of text", size)
        require_within("cells", size * cells_per_byte)
