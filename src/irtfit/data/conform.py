"""Put new data on a stored codebook: items by name, and values by the stored map."""

from dataclasses import replace
from typing import Any

import numpy as np

from irtfit.data import matrix as matrices
from irtfit.data.codebook import Codebook
from irtfit.data.long import is_long
from irtfit.data.options import ReadOptions
from irtfit.data.raw import RawTable
from irtfit.data.responses import Responses, load_raw, naming_file
from irtfit.data.scale import TRUTH_WORDS
from irtfit.data.tokens import tokenise
from irtfit.errors import InputError, listing


def conform(data: Any, codebook: Codebook, **options: Any) -> Responses:
    """The data with exactly the codebook's items and levels. Absent items have no responses."""
    if not isinstance(data, Responses):
        given = ReadOptions.given(options)
        with naming_file(data):
            data = _read_as(load_raw(data, given), given, codebook)
    if data.codebook == codebook:
        return data
    position = {str(item): at for at, item in enumerate(codebook.items)}
    items = np.array([position.get(str(item), -1) for item in data.codebook.items])
    if (items < 0).all():
        raise _no_common_items(data.codebook.items, codebook)
    levels = _level_map(data, codebook, items >= 0)

    old = data.matrix
    item_of = items[old.item_of_response()]
    kept = item_of >= 0
    shape = (old.n_persons, len(codebook.items), len(codebook.values))
    new_levels = levels.ravel()[old.answers[kept]]
    matrix = matrices.from_triples(
        old.person_of_response()[kept], item_of[kept], new_levels, shape, old.weights
    )
    return data.recoded(matrix, codebook)


def _no_common_items(names: Any, codebook: Codebook) -> InputError:
    return InputError(
        f"None of the model's items ({listing(codebook.items, 4)}) is among the data's "
        f"({listing(names, 4)}). Items are matched by name."
    )


def _read_as(raw: RawTable, options: ReadOptions, codebook: Codebook) -> Responses:
    if raw.form == "array":
        if len(raw.names) != len(codebook.items):
            raise InputError(
                f"An array has no item names, so it needs a column for each of the model's "
                f"{len(codebook.items)} items, not {len(raw.names)}. A table is matched by name."
            )
        raw = replace(raw, names=codebook.items)
    known = set(map(str, codebook.items))
    present = [at for at, name in enumerate(raw.names) if str(name) in known]
    if not present and not is_long(raw, options):
        raise _no_common_items(raw.names, codebook)
    if present and options.items is None:
        options = replace(options, items=[raw.names[at] for at in present], layout="wide")
    missing = [*codebook.missing, *options.missing_values]
    if raw.already_coded or _is_scored_binary(raw, present, codebook):
        scored = Responses.from_raw(
            raw, replace(options, categories=codebook.points.tolist(), missing=missing)
        )
        book = replace(scored.codebook, values=codebook.values, key=codebook.key, reverse=codebook.reverse)
        return scored.recoded(scored.matrix, book)
    key = options.key if options.key is not None else codebook.key or None
    omitted = options.omitted or (codebook.omitted if codebook.omitted == "wrong" else None)
    stored: dict[str, Any] = {
        "categories": codebook.values,
        "missing": missing,
        "key": key,
        "omitted": omitted,
    }
    return Responses.from_raw(raw, replace(options, **stored))


def _is_scored_binary(raw: RawTable, positions: list[int], codebook: Codebook) -> bool:
    """Whether the new data hold 0 and 1 where the fitted data had other codes, or raw options."""
    known = {None, *(codebook.options or codebook.values), *codebook.missing}
    if len(codebook.values) != 2 or known >= {0, 1}:
        return False
    tokens = tokenise(raw, positions)
    used = np.flatnonzero(tokens.tally.any(axis=0)).tolist()
    values = {TRUTH_WORDS.get(value, value) for value in (tokens.vocabulary.values[t] for t in used)}
    return not values <= known and values <= {None, 0, 1, *codebook.missing}


def _level_map(data: Responses, codebook: Codebook, is_shared: np.ndarray) -> np.ndarray:
    """The data's items x levels, as levels of the codebook."""
    own = data.codebook
    values = own.values
    occurring = {values[level] for level in np.flatnonzero(data.matrix.counts.any(axis=0))}
    if len(codebook.values) == len(values) == 2 and not occurring <= set(codebook.values):
        values = codebook.values  # Two binary tests in different codes.
    forward = np.array([codebook.values.index(v) if v in codebook.values else -1 for v in values])
    names = np.array(list(map(str, own.items)))
    levels = np.where(np.isin(names, own.reverse)[:, None], forward[::-1], forward)
    strays = (levels < 0) & (data.matrix.counts > 0) & is_shared[:, None]
    if strays.any():
        raise InputError(
            f"Found {listing(values[level] for level in np.flatnonzero(strays.any(axis=0)))} in "
            f"{listing(names[strays.any(axis=1)])}, but the model knows only {listing(codebook.values, 12)}. "
            "Read the data with the `missing` and `key` that the fitted data had."
        )
    is_reversed = np.isin(names, codebook.reverse)
    return np.where(is_reversed[:, None], len(codebook.values) - 1 - levels, levels)
