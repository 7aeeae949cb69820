"""Reading settings, and writing files that are either whole or absent."""

import os
import secrets
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from irtfit.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to open `path` into a message for the user."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def read_toml(path: Path) -> dict[str, Any]:
    with reading(path):
        content = path.read_bytes()
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def require_writable(path: PathLike, *inputs: PathLike | None) -> None:
    """Stop a write that cannot succeed, or would destroy a file that the result came from."""
    target = Path(path).resolve()
    folder = next(parent for parent in target.parents if parent.exists()) if target.name else target
    if target.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: give a file's name, in a folder that you may write to.")
    for source in filter(None, inputs):
        if target.exists() and os.access(source, os.F_OK) and target.samefile(source):
            raise InputError(f"{path} is an input file, and would be replaced. Choose another name.")


@contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write to, which takes the place of `path` only once complete."""
    if Path(path).is_char_device() or Path(path).is_fifo():  # Such as /dev/stdout.
        yield Path(path)
        return
    target = Path(path).resolve()
    partial = target.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
