"""Answer keys, in each form that users keep them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from irtfit.data import roles
from irtfit.data.codebook import Value
from irtfit.data.coding import Key
from irtfit.data.long import is_long
from irtfit.data.options import ReadOptions, as_list
from irtfit.data.raw import Coded, RawTable, from_pandas
from irtfit.data.readers import read_file
from irtfit.data.tokens import canonical
from irtfit.errors import InputError, counted, did_you_mean, listing
from irtfit.names import matching

_KEY_ROW_LABELS = {"key", "answer key", "answers", "answer_key", "correct"}


def take_key(raw: RawTable, options: ReadOptions) -> tuple[RawTable, Key]:
    """The key, by item name, and the table without the key's row if it had one."""
    key = options.key
    if key is None:
        return _split_first_row(raw) if _first_row_is_labelled_key(raw) else (raw, {})
    if isinstance(key, str) and key.lower().replace(" ", "-").replace("_", "-") == "first-row":
        return _split_first_row(raw)
    if isinstance(key, os.PathLike) or (isinstance(key, str) and ("." in key or Path(key).is_file())):
        key = _from_table(read_file(Path(key), ReadOptions()))
    elif isinstance(key, pd.DataFrame):
        key = _from_table(from_pandas(key))
    elif isinstance(key, pd.Series) and not isinstance(key.index, pd.RangeIndex):
        key = key.to_dict()
    if isinstance(key, Mapping):
        answers = {str(item).strip(): _options(answer) for item, answer in key.items()}
        if not is_long(raw, options):
            answers = _by_column_name(raw, answers)
    else:
        answers = _in_order(
            raw, options, key.split(",") if isinstance(key, str) and "," in key else list(key)
        )
    return raw, {item: correct for item, correct in answers.items() if correct}


def _options(answer: Any) -> tuple[Value, ...]:
    """One correct option, or several as a list or as 'A|C'."""
    parts = answer.split("|") if isinstance(answer, str) else as_list(answer)
    return tuple(value for value in map(canonical, parts) if value is not None)


def _first_row(raw: RawTable) -> list[Any]:
    return [[*c.values, None][c.codes[0]] if isinstance(c, Coded) else c[0] for c in raw.columns]


def _first_row_is_labelled_key(raw: RawTable) -> bool:
    if isinstance(raw.columns, np.ndarray) and raw.index is None:
        return False
    labels = [] if raw.index is None else [raw.index[0]]
    for name, column in zip(raw.names[:3], raw.columns[:3], strict=True):
        if isinstance(column, Coded) and column.codes[0] >= 0 and roles.role_by_name(str(name)):
            labels.append(column.values[column.codes[0]])
    return any(isinstance(label, str) and canonical(label) in _KEY_ROW_LABELS for label in labels)


def _split_first_row(raw: RawTable) -> tuple[RawTable, Key]:
    cells = zip(map(str, raw.names), map(_options, _first_row(raw)), strict=True)
    key = {name: correct for name, correct in cells if correct}
    columns = [_without_first(raw.coded(position)) for position in range(len(raw.names))]
    index = None if raw.index is None else raw.index[1:]
    notes = [*raw.notes, "the first row is the key"]
    return replace(raw, columns=columns, n_rows=raw.n_rows - 1, index=index, notes=notes), key


def _without_first(column: Coded) -> Coded:
    used, codes = np.unique(column.codes[1:], return_inverse=True)
    return Coded(codes, [column.values[code] if code >= 0 else None for code in used.tolist()])


def _from_table(table: RawTable) -> Mapping[Any, Any] | list[Any]:
    """Two columns of items and answers, one row under the items' names, or one column."""
    cells = [table.coded(position).cells().tolist() for position in range(len(table.names))]
    headers = [str(name).casefold() for name in table.names]
    if table.n_rows == 1 and headers[0] != "item":
        return {name: column[0] for name, column in zip(table.names, cells, strict=True) if name != ""}
    answer = next((at for at, name in enumerate(headers) if name in {*_KEY_ROW_LABELS, "answer"}), None)
    if answer is not None and len(cells) == 1:
        return cells[0]
    if answer is None and len(cells) != 2:
        raise InputError("key: the file needs the columns item and key, or one row under the items' names.")
    pairs = list(
        zip(cells[headers.index("item") if "item" in headers else 0], cells[answer or 1], strict=True)
    )
    if answer is None and len(str(table.names[1])) == 1:  # No header: the first line is an item too.
        pairs.insert(0, (table.names[0], table.names[1]))
    pairs = [(item, correct) for item, correct in pairs if canonical(item) is not None]
    if repeated := pd.Index([item for item, _ in pairs]).value_counts().loc[lambda n: n > 1].index.tolist():
        raise InputError(f"key: {listing(repeated)} stands twice. Write several correct options as A|C.")
    return dict(pairs)


def _by_column_name(raw: RawTable, answers: dict[str, tuple[Value, ...]]) -> dict[str, tuple[Value, ...]]:
    names = {str(name).casefold(): str(name) for name in raw.names} | {str(n): str(n) for n in raw.names}
    found = {names.get(item, names.get(item.casefold())): correct for item, correct in answers.items()}
    if found.keys() <= {None}:
        first = next(iter(answers), "")
        raise InputError(
            f"key: none of its items, such as '{first}', is a column.{did_you_mean(first, raw.names)}"
        )
    return {name: correct for name, correct in found.items() if name is not None}


def _in_order(raw: RawTable, options: ReadOptions, answers: list[Any]) -> dict[str, tuple[Value, ...]]:
    if is_long(raw, options):
        raise InputError("key: long form has no order of items, so the key must name them.")
    if options.items is None:
        others = {
            str(name) for name in (options.person, options.weight, options.count) if isinstance(name, str)
        }
        names = [name for name in map(str, raw.names) if not roles.role_by_name(name) and name not in others]
    else:
        names = [str(raw.names[at]) for at in matching(as_list(options.items), raw.names, "items")]
    if len(answers) != len(names):
        raise InputError(
            f"key: it has {counted(len(answers), 'answer')} for {counted(len(names), 'item')} "
            f"({listing(names)}). Give one for each, or a file with the columns item and key."
        )
    return dict(zip(names, map(_options, answers), strict=True))
