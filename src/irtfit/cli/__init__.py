"""The `irtfit` command."""

import atexit
import gc
import os
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module

from irtfit.cli.arguments import build_parser
from irtfit.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = build_parser().parse_args(arguments)
    options.as_typed = shlex.join(["irtfit", *arguments])
    atexit.register(gc.freeze)  # Otherwise Python spends a tenth of a short run on collecting at exit.
    try:
        from irtfit.cli import terminal  # Slow to import, so not before --help.

        module = "simulation" if options.command in ("simulate", "study", "plan") else "analysis"
        commands = import_module(f"irtfit.cli.{module}")
        with terminal.messages_on_stderr():
            getattr(commands, options.command)(options)
            sys.stdout.flush()
    except InputError as error:
        from irtfit.display import printable

        print(f"irtfit: error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("irtfit: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0
