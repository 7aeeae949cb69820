"""Reading settings, and writing files that are either whole or absent."""

import os
import secrets
import stat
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


def is_stream(path: PathLike) -> bool:
    """A device or a pipe, such as /dev/stdout, which is written to and never replaced."""
    with _explaining_failure_to_write(path):
        return Path(path).is_char_device() or Path(path).is_fifo()


def require_report_name(path: PathLike) -> None:
    _require_ending(path, "a report is a web page", ".html", ".htm")


def require_fit_name(path: PathLike) -> None:
    _require_ending(path, "a saved fit is JSON", ".json")


def _require_ending(path: PathLike, reason: str, *endings: str) -> None:
    if Path(path).suffix.lower() not in endings and not is_stream(path):
        raise InputError(f"Cannot write {path}: {reason}, so its name must end in {' or '.join(endings)}.")


def require_writable(path: PathLike, *inputs: PathLike | None) -> None:
    """Stop a write that cannot succeed, or would destroy a read-only file or one of these inputs."""
    if is_stream(path):
        return
    with _explaining_failure_to_write(path):
        target = Path(os.path.realpath(path))
        folder = next((parent for parent in target.parents if parent.exists()), target)
        if target.is_dir() or target.is_symlink() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {path}: give a file's name, in a folder that you may write to.")
        for source in filter(None, inputs):
            if os.access(source, os.F_OK):
                _require_outside(path, target, Path(source))
        if target.exists() and _is_read_only(target):
            raise InputError(f"{path} is read-only. Choose another name, or make it writable.")


def _require_outside(path: PathLike, target: Path, source: Path) -> None:
    if source.is_dir() and any(parent.exists() and parent.samefile(source) for parent in target.parents):
        raise InputError(f"{path} is inside the input folder {source}. Choose a place outside it.")
    files = source.rglob("*") if source.is_dir() else [source]  # A folder's files may be links to elsewhere.
    if target.exists() and any(file.exists() and file.samefile(target) for file in files):
        raise InputError(f"{path} is an input file, and would be replaced. Choose another name.")


def _is_read_only(file: Path) -> bool:
    """The mode counts too, because the system lets an administrator write to anything."""
    may_write = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    return not (os.access(file, os.W_OK) and file.stat().st_mode & may_write)


@contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write to, which takes the place of `path` only once complete."""
    require_writable(path)
    with _explaining_failure_to_write(path):
        if is_stream(path):
            yield Path(path)
            return
        target = Path(path).resolve()
        partial = target.with_name(f".{secrets.token_hex(4)}.partial")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as written:  # Or a power cut could leave zeros under the final name.
                os.fsync(written.fileno())
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _explaining_failure_to_write(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has seen enough, which is no fault.
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {reason}. Mend that, or choose another place.") from None
    except UnicodeEncodeError as error:
        text = error.object[max(error.start - 20, 0) : error.end + 20]
        raise InputError(f"Cannot write {path}: {text!a} is not valid Unicode. Mend that text.") from None
