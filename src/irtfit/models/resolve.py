"""Apply a `Spec` to a particular test, and refuse what its items cannot identify."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from irtfit.arrays import Flags, Floats, Ints
from irtfit.errors import InputError, counted, did_you_mean, listing
from irtfit.models.categories import Categories, with_common_categories, with_fixed_steps, with_neighbours
from irtfit.models.families import FAMILIES, Family, all_extras, family_for
from irtfit.models.layout import Layout
from irtfit.models.parameter_map import ParameterMap
from irtfit.models.spec import Spec
from irtfit.models.ties import Tie
from irtfit.names import matching

MOST_CATEGORIES_FOR_FACTORS = 12
"""A pass costs their cube at each of up to 120,000 nodes."""


class UnidentifiedError(InputError):
    """The responses cannot determine this model's parameters."""


def families_of(spec: Spec, items: Sequence[object]) -> list[str]:
    """The name of each item's family."""
    if isinstance(spec.family, str):
        return [spec.family] * len(items)
    families = [""] * len(items)
    for pattern, family in reversed(list(spec.family.items())):
        for item in matching([pattern], items, "family"):
            families[item] = family
    families = [spec.family.get(str(name), family) for name, family in zip(items, families, strict=True)]
    if unassigned := [name for name, family in zip(items, families, strict=True) if not family]:
        raise InputError(
            f"family: none is given for {listing(unassigned)}. Add them, or '*' for all the rest."
        )
    return families


def fixed_by_item(spec: Spec, items: Sequence[object]) -> dict[int, dict[str, float]]:
    fixed: dict[int, dict[str, float]] = {}
    position = {str(name): at for at, name in enumerate(items)} if spec.fixed else {}
    for pattern, values in spec.fixed.items():
        for item in [position[pattern]] if pattern in position else matching([pattern], items, "fixed"):
            fixed.setdefault(item, {}).update(values)
    return fixed


def categories_of(
    spec: Spec, items: Sequence[object], labels: Sequence[object], seen: Flags, constant_items: bool
) -> Flags:
    """Items x levels. With `constant_items`, those whose parameters the priors keep finite are fitted."""
    has = with_fixed_steps(seen, fixed_by_item(spec, items), items, labels) if spec.fixed else seen

    def is_held_by_priors(family: Family) -> bool:
        kinds = {"intercept", *["slope"] * (not family.unit_slope), *family.extras}
        return constant_items and (spec.priors == "learned" or kinds <= set(spec.priors or ()))

    for family in (FAMILIES[name] for name in sorted(spec.family_names)):
        if is_held_by_priors(family) or family.has_every_category:
            members = np.array(families_of(spec, items)) == family.name
            has = with_neighbours(has, members) if is_held_by_priors(family) else has
            has = with_common_categories(has, members) if family.has_every_category else has
    return has


def resolve(spec: Spec, items: Sequence[object], categories: Categories, varying: int) -> ParameterMap:
    """What `spec` estimates for the items with two categories or more, of which `varying` show them."""
    _require_items(spec, varying, len(items))
    families, fitted = families_of(spec, items), np.flatnonzero(categories.sizes > 1)
    layout = Layout([families[item] for item in fitted.tolist()], categories.of(fitted), spec.n_factors)
    factors = layout.factors
    if factors > 1 and layout.categories.max() > MOST_CATEGORIES_FOR_FACTORS:
        raise InputError(
            f"With several factors, irtfit's limit is {MOST_CATEGORIES_FOR_FACTORS} categories an item, and "
            f"{items[fitted[layout.categories.argmax()]]} has {layout.categories.max()}. Merge neighbouring "
            "categories, or fit one factor."
        )

    free, held = layout.is_parameter.copy(), np.zeros(layout.is_parameter.shape)
    if isinstance(spec.factors, Mapping):
        free[:, :factors] = _loading_pattern(spec.factors, items)[fitted]
    if spec.specific:
        free[:, 1:factors] = _parts(spec.specific, items)[fitted]
    if any(FAMILIES[name].unit_slope for name in spec.family_names):
        held[layout.has_unit_slope, :factors] = free[layout.has_unit_slope, :factors]
        free[layout.has_unit_slope, :factors] = False
    guessing = layout.kinds.get("guessing") if spec.guessing != "free" else None
    if guessing is not None and not isinstance(spec.guessing, str):
        free[guessing], held[guessing] = False, spec.guessing
    if spec.fixed:
        _hold_fixed(fixed_by_item(spec, items), items, fitted, layout, free, held)

    ties = [
        Tie.of_shapes(
            "intercept", np.arange(layout.n_items)[batch.items], sharing, batch.shape_columns, layout.width
        )
        for batch in layout.batches
        if (sharing := batch.family.sharing(batch.categories))
    ]
    if guessing is not None and (guessing & free).any():
        rows, columns = np.nonzero(guessing & free)
        ties.append(Tie.of_one_value("guessing", rows, columns[0], layout.width))
    correlated = isinstance(spec.factors, Mapping) and factors > 1
    if correlated:
        _require_distinct_factors(spec.factor_names, free[:, :factors], held[:, :factors])
    follows = _testlet_slopes(spec, free[:, :factors], held[:, :factors]) if spec.specific else None
    parameter_map = ParameterMap.of(layout, free, held, tuple(ties), correlated, spec.exploratory, follows)
    patterns = float(np.prod(layout.categories[:40], dtype=float))
    if parameter_map.count >= patterns:
        raise UnidentifiedError(
            f"{spec.name} has {parameter_map.count} parameters, but {counted(len(fitted), 'item')} give "
            f"only {patterns - 1:.0f} independent counts. Use more items or a simpler model."
        )
    return parameter_map


def _require_items(spec: Spec, varying: int, total: int) -> None:
    if spec.exploratory:  # Ledermann's bound: (J - D)^2 >= J + D.
        least = math.ceil(spec.n_factors + (1 + math.sqrt(1 + 8 * spec.n_factors)) / 2)
    else:
        least = 2 if all(FAMILIES[name].unit_slope for name in spec.family_names) or spec.fixed else 3
    if varying < least:
        aside = f" (of {total}; the rest have one kind of response or none)" if varying < total else ""
        raise UnidentifiedError(
            f"Too few items for {spec.name}: it needs at least {least} whose responses vary, "
            f"and the data have {varying}{aside}. Use more items or a simpler model."
        )


def members_of(factors: Mapping[str, str | Sequence[str]], items: Sequence[object]) -> Flags:
    """Items x named factors."""
    loads = np.zeros((len(items), len(factors)), dtype=bool)
    for column, (name, patterns) in enumerate(factors.items()):
        loads[matching(patterns, items, f"factor {name}"), column] = True
    return loads


def _loading_pattern(factors: Mapping[str, str | Sequence[str]], items: Sequence[object]) -> Flags:
    loads = members_of(factors, items)
    if not loads.any(axis=1).all():
        unused = listing(items[item] for item in np.flatnonzero(~loads.any(axis=1)).tolist())
        raise InputError(f"No factor has {unused}. Add them to one, or leave them out with `items`.")
    return loads


def _parts(specific: Mapping[str, str | Sequence[str]], items: Sequence[object]) -> Flags:
    loads = members_of(specific, items)
    if repeated := [items[item] for item in np.flatnonzero(loads.sum(axis=1) > 1).tolist()]:
        raise InputError(f"specific: more than one part has {listing(repeated)}. Keep each item in one.")
    return loads


def _testlet_slopes(spec: Spec, free: Flags, held: Floats) -> Flags:
    """Items x factors: the specific slopes that equal the general one. Two items determine no more."""
    sizes = (free | (held != 0)).sum(axis=0)
    for name, size in zip(spec.specific, sizes[1:].tolist(), strict=True):
        if size < 2:
            raise UnidentifiedError(f"Part {name} needs at least two items whose responses vary.")
        if size == len(free):
            raise UnidentifiedError(
                f"Part {name} has every item, so it cannot be told from the general factor."
            )
    follows: Flags = free & (spec.testlets | (sizes == 2)) & (np.arange(len(sizes)) > 0)
    # The general factor shows only between the parts, and one such covariance cannot scale two parts.
    clusters = len(spec.specific) + len(free) - sizes[1:].sum()
    if clusters < 3 and free[:, 0].all() and follows.any():
        raise UnidentifiedError(
            f"{spec.name} needs three parts, counting each item that is in none as one. With two, "
            "name them as factors, which are correlated: that gives the same probabilities."
        )
    return follows


def _require_distinct_factors(names: list[str], free: Flags, held: Floats) -> None:
    generic = np.where(free, np.random.default_rng(0).uniform(1, 2, free.shape), held)
    for factor, name in enumerate(names):
        if np.count_nonzero(generic[:, factor]) < 2:
            raise UnidentifiedError(f"Factor {name} needs at least two items whose responses vary.")
        others = np.delete(generic[~free[:, factor]], factor, axis=1)
        if len(others) == 0 or np.linalg.matrix_rank(others) < len(names) - 1:
            raise UnidentifiedError(
                f"Factor {name} cannot be told from the others, with which it is correlated: each "
                f"other factor needs an item of its own that does not load on {name}."
            )


def _hold_fixed(
    fixed: Mapping[int, Mapping[str, float]],
    items: Sequence[object],
    fitted: Ints,
    layout: Layout,
    free: Flags,
    held: Floats,
) -> None:
    for row, item in enumerate(fitted.tolist()):
        # A difficulty becomes an intercept through the slope, so it comes last.
        for name, value in sorted(fixed.get(item, {}).items(), key=lambda entry: "difficulty" in entry[0]):
            place = f"fixed: {name} of {items[item]}"
            if value == 0 and name in all_extras() and name not in FAMILIES[layout.families[row]].extras:
                continue  # A table of items may say this of a family without the parameter.
            column = _column_of(name.replace("difficulty", "intercept"), layout, row, place)
            if not np.isfinite(value) or (name in layout.extras and not 0 <= value < 1):
                raise InputError(f"{place} cannot be {value}.")
            if "difficulty" in name and (layout.factors > 1 or free[row, 0]):
                raise InputError(f"{place} needs one factor and a fixed slope. Fix the intercept instead.")
            held[row, column] = -held[row, 0] * value if "difficulty" in name else value
            free[row, column] = False
        if item in fixed and not free[row, layout.is_intercept[row]].any():
            family = family_for(layout.families[row], layout.categories[row])
            if not family.admits(held[row, layout.is_intercept[row]][None]):
                raise InputError(f"fixed: {items[item]} is graded, so its intercepts must fall.")


def _column_of(name: str, layout: Layout, row: int, place: str) -> int:
    match = re.fullmatch(r"([a-z]+)(?:_([1-9]\d*))?", name)
    if match and match[1] in layout.kinds:
        columns = np.flatnonzero(layout.kinds[match[1]][row])
        if match[2] is not None:
            numbers = layout.step_numbers[row, columns] if match[1] == "intercept" else columns + 1
            columns = columns[numbers == int(match[2])]
        if len(columns) == 1:
            return int(columns[0])
    has = [column for column, entries in layout.named_entries().items() if entries[row].any()]
    raise InputError(f"{place}: there is no such parameter.{did_you_mean(name, has)} It has {listing(has)}.")
