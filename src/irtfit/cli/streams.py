"""Standard output and standard error themselves. Nothing slow is imported here."""

import io
import os
import sys
from pathlib import Path
from typing import TextIO


def use_utf8() -> None:
    """Whatever the code page, so that redirected names and JSON arrive whole."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def say(message: str) -> None:
    """Print to standard error. Where nobody is listening, the work goes on."""
    try:
        print(message, file=sys.stderr)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Drop all that is sent to a stream that has failed. Python would try it again at exit."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
