"""Tables with a row a person and a column an item."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from irtfit.arrays import Floats, Ints
from irtfit.data import matrix, roles
from irtfit.data.codebook import Value
from irtfit.data.limits import MOST_VALUES, require_within
from irtfit.data.options import ReadOptions, as_list
from irtfit.data.raw import Coded, RawTable
from irtfit.data.scale import TRUTH_WORDS, Tally
from irtfit.data.tokens import EMPTY, Tokens, canonical, tokenise
from irtfit.errors import InputError, counted, listing
from irtfit.names import matching

_CHOOSE_ITEMS = "Choose the items with `items` (--items), as names or a glob such as 'Q*'."


@dataclass
class Wide:
    """The item columns as tokens, with what the other columns said."""

    tally: Tally
    table: Ints
    persons: pd.Index | None
    weights: Floats | None
    set_aside: dict[str, str]
    notes: list[str]
    description = "a row a person, a column an item"

    def to_matrix(self, level_of: Ints, n_levels: int) -> matrix.ResponseMatrix:
        n_items = len(level_of)
        is_response = level_of != matrix.MISSING
        answer_of = np.where(is_response, level_of + n_levels * np.arange(n_items)[:, None], matrix.MISSING)
        counts = np.bincount(answer_of[is_response], self.tally.counts[is_response], n_items * n_levels)
        require_within("responses", counts.sum())
        counts = counts.astype(np.int64).reshape(n_items, n_levels)
        return matrix.from_table(self.table, answer_of, counts, self.weights)

    def keep_rows(self, rows: Ints) -> None:
        self.table = self.table[rows]
        self.tally = _tally_of(self.tally.items, Tokens.of(self.table, self.tally.vocabulary), rows)
        self.persons = None if self.persons is None else self.persons[rows]
        self.weights = None if self.weights is None else self.weights[rows]


def read_wide(raw: RawTable, options: ReadOptions) -> Wide:
    by_name = [roles.role_by_name(str(name)) for name in raw.names]
    chosen = None if options.items is None else matching(as_list(options.items), raw.names, "items")
    named = {str(name) for name in as_list(options.items)}
    taken = _columns_named_by(raw, options)
    person = _person_column(raw, options, by_name, named, taken)
    set_aside: dict[str, str] = {}
    positions = []
    for position in range(len(raw.names)) if chosen is None else chosen:
        name, role = str(raw.names[position]), by_name[position]
        if position == person or position in taken:
            continue
        if role and name not in named:
            set_aside |= _set_aside_by_name(raw, position, role, options)
        else:
            positions.append(position)

    tokens = tokenise(raw, positions)
    if chosen is None:
        text = {positions[at] for at in _text_columns(raw, positions, tokens, options)}
        first_is_no_item = 0 in text or (positions[:1] == [0] and 0 in tokens.too_varied)
        if person is None and first_is_no_item and len(raw.coded(0).values) >= 0.99 * raw.n_rows:
            person = 0
        set_aside |= {str(raw.names[position]): "text" for position in sorted(text) if position != person}
        if len(kept := [at for at in positions if at not in text and at != person]) < len(positions):
            positions, tokens = kept, tokenise(raw, kept)
    elif left := len(raw.names) - len({*positions, *taken, person} - {None}) - len(set_aside):
        set_aside[counted(left, "other column")] = "not among `items`"
    items = [raw.names[position] for position in positions]
    _require_items(items, tokens, set_aside, options)

    persons = raw.index if person is None else roles.ids_of(raw, person)
    wide = Wide(_tally_of(items, tokens), tokens.table, persons, None, set_aside, [])
    if person is not None:
        wide.notes.append(f"person ids from {raw.names[person] or 'the unnamed first column'}")
    _finish_rows(wide, raw, options, has_ids=person is not None)
    return wide


def _tally_of(items: Sequence[Hashable], tokens: Tokens, rows: Ints | None = None) -> Tally:
    def locate(item: int, token: int) -> int:
        row = int((tokens.table[:, item] == token).argmax())
        return row if rows is None else int(rows[row])

    return Tally(items, tokens.tally, tokens.vocabulary, locate)


def _columns_named_by(raw: RawTable, options: ReadOptions) -> list[int]:
    given = {"weight": options.weight, "count": options.count}
    return [
        roles.find_column(raw, name, option) for option, name in given.items() if isinstance(name, str | int)
    ]


def _person_column(
    raw: RawTable, options: ReadOptions, by_name: list[str], named: Collection[str], taken: list[int]
) -> int | None:
    if options.person is not None:
        if raw.index is not None and options.person == raw.index.name:
            return None
        return roles.find_column(raw, options.person, "person")
    if raw.index is not None and not isinstance(raw.index, pd.RangeIndex) and raw.index.dtype.kind != "i":
        return None  # The table's own labels are ids already.
    for position, role in enumerate(by_name):
        if role == "id" and str(raw.names[position]) not in named and position not in taken:
            return position
    return 0 if by_name[:1] == ["row numbers"] and not _is_blank(raw, 0) else None


def _is_blank(raw: RawTable, position: int) -> bool:
    return all(canonical(value) is None for value in raw.coded(position).values)


def _set_aside_by_name(raw: RawTable, position: int, role: str, options: ReadOptions) -> dict[str, str]:
    name = str(raw.names[position])
    if role == "count" and options.count is None and options.items is None:
        raise InputError(
            f"The column {name} may say how many persons gave each pattern. If so, give "
            f"count='{name}' (--count {name}). If not: {_CHOOSE_ITEMS}"
        )
    if not name:
        if _is_blank(raw, position):
            return {}
        raise InputError(f"Column {position + 1} has values but no name. Name it, or: {_CHOOSE_ITEMS}")
    weighs = options.weight is None and ("weight" in name.lower() or "wgt" in name.lower())
    return {name: f"not used; --weight {name} applies it" if weighs else "by its name"}


def _text_columns(raw: RawTable, positions: list[int], tokens: Tokens, options: ReadOptions) -> list[int]:
    """Columns of text that is clearly not what the items hold."""
    values = tokens.vocabulary.values
    if tokens.vocabulary.has_only_digits and not tokens.too_varied:
        return []
    ignored = {None, *options.missing_values}
    is_number = np.array([not isinstance(v, str) and v not in ignored for v in values])
    is_text = np.array([isinstance(v, str) and v not in ignored for v in values])
    known: Collection[Value | None] = {*TRUTH_WORDS, *options.category_values}
    is_unknown = is_text & np.array([value not in known for value in values])
    # Responses recur from column to column, while a background column's text is its own.
    holds = tokens.tally > 0
    is_own = is_unknown & (holds.sum(axis=0) <= max(1, len(positions) // 5))
    own_share = tokens.tally[:, is_own].sum(axis=1) / np.maximum(tokens.tally[:, is_text].sum(axis=1), 1)
    text = np.flatnonzero(~holds[:, is_number].any(axis=1) & (own_share > 0.2)).tolist()
    varied = [at for at in tokens.too_varied if _is_mostly_text(raw.coded(positions[at]))]
    return sorted({*varied, *text}) if len(text) < len(positions) / 2 else varied


def _is_mostly_text(column: Coded) -> bool:
    return all(not isinstance(canonical(value), int | float) for value in column.values[:50])


def _require_items(
    items: Sequence[Hashable], tokens: Tokens, set_aside: dict[str, str], options: ReadOptions
) -> None:
    if not items:
        found = f" Set aside: {listing(set_aside)}." if set_aside else ""
        raise InputError(f"There are no item columns.{found} {_CHOOSE_ITEMS}")
    if tokens.too_varied:
        raise InputError(
            f"More than {MOST_VALUES} different values stand in "
            f"{listing(items[at] for at in tokens.too_varied)}, which is too many for an item. "
            f"{_CHOOSE_ITEMS}"
        )
    if options.items is not None or options.categories is not None:
        return
    holds = tokens.tally[:, EMPTY + 1 :] > 0
    if holds.any(axis=0).sum() <= 2:
        return
    kinds = holds.sum(axis=1)
    usual = np.median(kinds[kinds > 0])
    is_word = np.array([value in TRUTH_WORDS for value in tokens.vocabulary.values[EMPTY + 1 :]])
    unlike = (kinds > max(6, 2 * usual + 1)) | ((usual > 2) & (kinds > 0) & ~holds[:, ~is_word].any(axis=1))
    if unlike.any():
        raise InputError(
            f"The values in {listing(items[at] for at in np.flatnonzero(unlike).tolist())} are unlike "
            f"those of the other columns, which have about {usual:.0f} categories. {_CHOOSE_ITEMS}"
        )


def _finish_rows(wide: Wide, raw: RawTable, options: ReadOptions, has_ids: bool) -> None:
    """Drop rows that are wholly blank, attach the weights, and repeat counted patterns."""
    rows = np.arange(raw.n_rows)
    if has_ids and wide.persons is not None and wide.persons.hasnans:
        rows = rows[wide.persons.notna() | wide.table.any(axis=1)]
    elif options.count is not None or options.weight is not None:
        given = options.weight if options.count is None else options.count
        if isinstance(given, str) and not has_ids:
            column = roles.tidy_labels(raw.coded(roles.find_column(raw, given, "weight")))
            rows = rows[(column.codes >= 0) | wide.table.any(axis=1)]
    if options.weight is not None:
        wide.weights = np.zeros(raw.n_rows)
        wide.weights[rows] = roles.numbers_of(raw, options.weight, "weight", rows)
    if options.count is not None:
        counts = roles.numbers_of(raw, options.count, "count", rows)
        require_within("counted persons", counts.sum())
        require_within("responses", counts.sum() * wide.table.shape[1])
        wide.notes.append(f"{counted(len(rows), 'row')} of patterns, each repeated by its count")
        rows, wide.persons = np.repeat(rows, counts.astype(np.int64)), None
    if options.count is not None or len(rows) < raw.n_rows:
        wide.keep_rows(rows)
