"""Tables with a row a response: person, item and response. They never become persons x items."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from irtfit.arrays import Floats, Ints
from irtfit.data import matrix, roles
from irtfit.data.limits import MOST_VALUES, require_within
from irtfit.data.options import ReadOptions, as_list
from irtfit.data.raw import Coded, RawTable
from irtfit.data.scale import Tally
from irtfit.data.tokens import tokenise
from irtfit.errors import InputError, counted, listing
from irtfit.names import matching

_ITEM_NAMES = ("item", "item_id", "itemid", "question", "question_id", "problem_id")
_RESPONSE_NAMES = ("resp", "response", "correct", "score", "answer", "value")


@dataclass
class Long:
    tally: Tally
    person_of: Ints
    item_of: Ints
    tokens: Ints
    persons: pd.Index
    weights: Floats | None
    set_aside: dict[str, str]
    notes: list[str]
    description = "long form, a row a response"

    def to_matrix(self, level_of: Ints, n_levels: int) -> matrix.ResponseMatrix:
        levels = level_of[self.item_of, self.tokens]
        kept, shape = levels != matrix.MISSING, (len(self.persons), len(level_of), n_levels)
        return matrix.from_triples(
            self.person_of[kept], self.item_of[kept], levels[kept], shape, self.weights
        )


def is_long(raw: RawTable, options: ReadOptions) -> bool:
    if options.layout is not None:
        return options.layout == "long"
    if options.item is not None or options.response is not None:
        return True
    return len(raw.names) < 200 and None not in (_named(raw, _ITEM_NAMES), _named(raw, _RESPONSE_NAMES))


def _named(raw: RawTable, usual: tuple[str, ...]) -> int | None:
    names = [str(name).casefold().replace(" ", "_") for name in raw.names]
    return next((names.index(name) for name in usual if name in names), None)


def _columns(raw: RawTable, options: ReadOptions) -> list[int]:
    ids = (at for at, name in enumerate(raw.names) if roles.role_by_name(str(name)) == "id")
    guesses = {
        "person": next(ids, None),
        "item": _named(raw, _ITEM_NAMES),
        "response": _named(raw, _RESPONSE_NAMES),
    }
    positions = []
    for option, guess in guesses.items():
        given = getattr(options, option)
        position = guess if given is None else roles.find_column(raw, given, option)
        if position is None:
            raise InputError(
                f"Long form needs a column for the {option}. Say which of {listing(raw.names, 12)} "
                f"it is with `{option}` (--{option})."
            )
        positions.append(position)
    if options.count is not None:
        raise InputError("count applies to a table of patterns, and these data are in long form.")
    return positions


def read_long(raw: RawTable, options: ReadOptions) -> Long:
    require_within("responses", raw.n_rows)
    person_at, item_at, response_at = positions = _columns(raw, options)
    person, item = (roles.tidy_labels(raw.coded(position)) for position in (person_at, item_at))
    require_within("items", len(item.values))
    tokens = tokenise(raw, [response_at])
    if tokens.too_varied:
        raise InputError(
            f"More than {MOST_VALUES} different values stand in {raw.names[response_at]}, which is "
            "too many for responses. Name the right column with `response` (--response)."
        )
    responses = tokens.table[:, 0]
    is_labelled = (person.codes >= 0) & (item.codes >= 0)
    if (orphans := ~is_labelled & (responses > 0)).any():
        raise InputError(f"Row {orphans.argmax() + 1:,} has a response but no person or no item. Fill it in.")
    if options.items is not None:
        is_labelled &= np.isin(item.codes, matching(as_list(options.items), item.values, "items"))
    notes: list[str] = []
    rows = _without_repeats(np.flatnonzero(is_labelled), person, item, options.repeats, notes)
    (person_of, persons), (item_of, items) = _renumber(person, rows), _renumber(item, rows)
    responses = responses[rows]

    def locate(item: int, token: int) -> int:
        return int(rows[((item_of == item) & (responses == token)).argmax()])

    size = len(tokens.vocabulary.values)
    counts = np.bincount(item_of * size + responses, minlength=len(items) * size).reshape(-1, size)
    tally = Tally(items, counts, tokens.vocabulary, locate)
    weights = None if options.weight is None else _person_weights(raw, options, rows, person_of, persons)
    used = {
        *(str(raw.names[at]) for at in positions),
        options.weight if isinstance(options.weight, str) else "",
        "",
    }
    set_aside = {name: "not needed in long form" for name in map(str, raw.names) if name not in used}
    index = pd.Index(persons, name=raw.names[person_at])
    return Long(tally, person_of, item_of, responses, index, weights, set_aside, notes)


def _renumber(column: Coded, rows: Ints) -> tuple[Ints, list[object]]:
    """Codes in the order of first appearance among these rows, and their labels."""
    codes, kept = pd.factorize(column.codes[rows])
    return codes, [column.values[code] for code in kept.tolist()]


def _without_repeats(rows: Ints, person: Coded, item: Coded, keep: str | None, notes: list[str]) -> Ints:
    pairs = person.codes[rows].astype(np.int64) * len(item.values) + item.codes[rows]
    if np.diff(np.sort(pairs)).all():
        return rows
    is_repeat = pd.Index(pairs).duplicated(keep="last" if keep == "last" else "first")
    number, row = int(is_repeat.sum()), rows[is_repeat.argmax()]
    if keep is None:
        raise InputError(
            f"{number} rows repeat a person and item, first row {row + 1} (person "
            f"{person.values[person.codes[row]]}, item {item.values[item.codes[row]]}). Say which "
            "response to keep with repeats='first' or 'last' (--repeats first)."
        )
    notes.append(f"{counted(number, 'repeat')} of a person and item dropped, keeping the {keep}")
    return rows[~is_repeat]


def _person_weights(
    raw: RawTable, options: ReadOptions, rows: Ints, person_of: Ints, persons: list[object]
) -> Floats:
    by_row = roles.numbers_of(raw, options.weight, "weight", rows)
    weights = np.empty(len(persons))
    weights[person_of] = by_row
    if (differs := weights[person_of] != by_row).any():
        person = persons[person_of[differs.argmax()]]
        raise InputError(f"weight differs between the rows of person {person}. A person has one weight.")
    return weights
