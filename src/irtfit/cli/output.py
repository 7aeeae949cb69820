"""Where a command's results go."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from irtfit import exports
from irtfit.display import Block, as_text, table_of
from irtfit.files import require_writable


def plan_file(options: Namespace, path: str | Path | None) -> None:
    """Refuse an output that cannot be written, or that is an input, before any long work."""
    if path is not None:
        inputs = [getattr(options, name, None) for name in ("file", "fit", "key", "model", "truth", "study")]
        require_writable(path, *inputs, *(getattr(options, "models", None) or []))


def plan_table(options: Namespace, path: str | None) -> None:
    if path is not None:
        exports.writer_for(path)
        plan_file(options, path)


def plan_folder(options: Namespace, *tables: str) -> dict[str, Path]:
    files = {name: Path(options.out, f"{name}.{options.format}") for name in tables} if options.out else {}
    for path in files.values():
        plan_file(options, path)
    return files


def write(files: Mapping[str, Path], **tables: pd.DataFrame) -> None:
    for name, table in tables.items():
        exports.export(table, files[name], overwrite=True)


def show(options: Namespace, blocks: list[Block], summary: Any) -> None:
    print(exports.to_json(summary) if options.json else as_text(blocks))


def deliver(options: Namespace, table: pd.DataFrame) -> None:
    """A table that is the command's whole result: to `--out`, or else to standard output."""
    if options.out:
        exports.export(table, options.out, overwrite=True)
    if options.json:
        print(exports.to_json(table))
    elif not options.out and sys.stdout.isatty():
        print(as_text([table_of(table.rename_axis(table.index.name or "person"), most_rows=200)]))
    elif not options.out:
        exports.write_csv(table, sys.stdout)
