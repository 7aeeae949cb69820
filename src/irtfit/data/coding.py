"""From tallied tokens to levels: the scale, answer keys and reversed items."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Ints
from irtfit.data.codebook import Codebook, Value
from irtfit.data.matrix import MISSING
from irtfit.data.options import ReadOptions, as_list
from irtfit.data.scale import Tally, declared_scale, inferred_scale, refuse_raw_options
from irtfit.data.tokens import EMPTY
from irtfit.errors import InputError, counted, listing
from irtfit.names import matching

Key = Mapping[str, tuple[Value, ...]]


@dataclass(frozen=True)
class Coding:
    codebook: Codebook
    level_of: Ints
    """Items x tokens: the level, or `MISSING`."""
    option_of: Ints | None
    """The same for the raw options of keyed items."""
    recodings: list[str]


def code(tally: Tally, options: ReadOptions, key: Key) -> Coding:
    missing, names = options.missing_values, list(map(str, tally.items))
    is_keyed = np.array([name in key for name in names]) if key else np.zeros(len(names), dtype=bool)
    level_of = np.full(tally.counts.shape, MISSING)
    recodings = [
        f"{tally.vocabulary.spellings[token]} means no response ({counted(int(count), 'cell')})"
        for token, count in enumerate(tally.counts.sum(axis=0) if missing else ())
        if count and tally.vocabulary.values[token] in missing
    ]

    scale = _code_scored(_only(tally, ~is_keyed) if key else tally, options, level_of, recodings)
    choices: tuple[Value, ...] = ()
    option_of = None
    if key:
        if scale[:2] != (0, 1):
            raise InputError(
                f"The key has no answer for {listing(n for n in names if n not in key)}. Add them, "
                "score them from 0, or leave them out with `items`."
            )
        choices, option_of = _code_keyed(_only(tally, is_keyed), missing, key, level_of)
        recodings.append(f"{counted(int(is_keyed.sum()), 'item')} scored by the key")

    reverse = matching(as_list(options.reverse), names, "reverse") if options.reverse is not None else []
    if reverse:
        level_of[reverse] = np.where(
            level_of[reverse] == MISSING, MISSING, len(scale) - 1 - level_of[reverse]
        )
        recodings.append(f"reversed: {listing((names[item] for item in reverse), 20)}")
    omitted = options.omitted or "missing"
    if omitted == "wrong":
        level_of[:, EMPTY] = 0
    if blanks := int(tally.counts[:, EMPTY].sum()) if key or options.omitted else 0:
        recodings.append(f"{counted(blanks, 'omitted answer')} counted as {omitted}")
    kept_key = {name: key[name] for name in names if name in key}
    reversed_names = tuple(names[item] for item in reverse)
    origin = "inferred" if options.categories is None else "declared"
    codebook = Codebook(
        tuple(tally.items), scale, missing, reversed_names, kept_key, choices, omitted, origin
    )
    return Coding(codebook, level_of, option_of, recodings)


def _only(tally: Tally, items: np.ndarray) -> Tally:
    return Tally(tally.items, tally.counts * items[:, None], tally.vocabulary, tally.locate)


def _code_scored(
    tally: Tally, options: ReadOptions, level_of: Ints, recodings: list[str]
) -> tuple[Value, ...]:
    used = tally.used(options.missing_values)
    if scale := options.category_values:
        meant = declared_scale(tally, used, scale)
    else:
        meant, scale = inferred_scale(tally, used)
        refuse_raw_options(tally, meant, scale)
        if options.reverse is not None and len(scale) > 2:  # A mirror needs the unused levels too.
            scale = tuple(range(int(scale[0]), int(scale[-1]) + 1, int(np.gcd.reduce(np.diff(scale)))))
    changes = []
    for token, value in sorted(meant.items(), key=lambda pair: scale.index(pair[1])):
        level_of[:, token] = level = scale.index(value)
        if isinstance(used[token], str) or (len(scale) == 2 and value != level):
            changes.append(
                f"{tally.vocabulary.spellings[token]} is {value if value != used[token] else level}"
            )
    recodings += [", ".join(changes)] if changes else []
    return scale


def _code_keyed(
    tally: Tally, missing: tuple[Value, ...], key: Key, level_of: Ints
) -> tuple[tuple[Value, ...], Ints]:
    used = tally.used(missing)
    keyed = {answer for item in map(str, tally.items) for answer in key.get(item, ())}
    if used and not keyed & set(used.values()):
        raise InputError(
            f"The key has {listing(sorted(map(str, keyed)))}, but the responses are "
            f"{listing(sorted(map(str, used.values())))}. Write both in the same way."
        )
    if strays := [token for token, value in used.items() if not _is_option(value, keyed, used.values())]:
        problem = f"The key's options are {listing(sorted(map(str, keyed)), 12)}."
        remedy = "Correct it, or declare it with `missing` (--missing) if it means no response."
        tally.refuse(strays, problem, remedy)
    choices = tuple(sorted({*used.values(), *keyed}, key=lambda value: (isinstance(value, str), value)))
    option_of = np.full(level_of.shape, MISSING)
    for item, name in enumerate(map(str, tally.items)):
        if name in key:
            level_of[item] = MISSING
            for token, value in used.items():
                level_of[item, token], option_of[item, token] = (value in key[name], choices.index(value))
    return choices, option_of


def _is_option(value: Value, keyed: set[Value], seen: Iterable[Value]) -> bool:
    """Whether a value belongs with the keyed ones, as E does with A to D and 9 or M does not."""

    def rank(option: Value) -> float | None:
        if isinstance(option, str):
            return 1000 + ord(option) if len(option) == 1 else None
        return option

    keyed_ranks = [rank(option) for option in keyed]
    if None in keyed_ranks:  # Free text: anything else is a wrong answer.
        return True
    ranks = {rank(option) for option in (*seen, *keyed)}
    own = rank(value)
    if own is None:
        return False
    nearest = min((r for r in keyed_ranks if r is not None), key=lambda r: abs(r - own))
    between = range(int(min(own, nearest)), int(max(own, nearest)))
    return value in keyed or (own >= 0 and len(between) < 10 and ranks.issuperset(between))
