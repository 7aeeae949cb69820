"""The models to compare where the user names none."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from irtfit.data.codebook import Codebook
from irtfit.data.matrix import ResponseMatrix
from irtfit.errors import InputError, listing
from irtfit.fitting.calibration import parameter_map_for
from irtfit.fitting.defaults import ENOUGH_FOR_SLOPES, outline
from irtfit.models.resolve import MOST_CATEGORIES_FOR_FACTORS, UnidentifiedError
from irtfit.models.spec import Spec, as_spec

# Each candidate, and the responses that it needs for a typical item.
_BINARY = {"rasch": 0, "2pl": ENOUGH_FOR_SLOPES, "3pl": 200, "2f-2pl": 200, "2pl+prior": 0, "3pl+prior": 0}
_POLYTOMOUS = {"pcm": 0, "gpcm": ENOUGH_FOR_SLOPES, "grm": ENOUGH_FOR_SLOPES, "2f-grm": 200}
_POLYTOMOUS_WITH_PRIORS = {"gpcm+prior": 0, "grm+prior": 0}
_PRIORS_MATTER_BELOW = 500
_MOST_ITEMS_FOR_FACTORS = 500


def default_candidates(matrix: ResponseMatrix, codebook: Codebook) -> tuple[list[Spec], dict[str, str]]:
    """The models that suit the data, and why each of the others was left out."""
    is_binary, n_items, typical = outline(matrix)
    needs = _BINARY | ({"rasch+prior": 0} if typical < ENOUGH_FOR_SLOPES else {})
    if not is_binary:
        needs = _POLYTOMOUS | (_POLYTOMOUS_WITH_PRIORS if typical < _PRIORS_MATTER_BELOW else {})
    parameter_map_for(matrix, codebook, as_spec(next(iter(needs))))  # Without the simplest there is nothing.

    candidates, left_out = [], {}
    for name, least in needs.items():
        spec = as_spec(name)
        if typical < least:
            left_out[name] = f"it needs about {least} responses to an item, and the median is {typical:.0f}"
        elif spec.exploratory and n_items > _MOST_ITEMS_FOR_FACTORS:
            left_out[name] = (
                f"with over {_MOST_ITEMS_FOR_FACTORS} items it is slow, so it runs only when named"
            )
        elif spec.exploratory and np.count_nonzero(matrix.counts, axis=1).max() > MOST_CATEGORIES_FOR_FACTORS:
            left_out[name] = f"it takes at most {MOST_CATEGORIES_FOR_FACTORS} categories an item"
        elif not _is_identified(matrix, codebook, spec):
            left_out[name] = f"{n_items} items are too few to identify it"
        else:
            candidates.append(spec)
    return candidates, left_out


def _is_identified(matrix: ResponseMatrix, codebook: Codebook, spec: Spec) -> bool:
    try:
        parameter_map_for(matrix, codebook, spec)
    except UnidentifiedError:
        return False
    return True


def named_candidates(models: Any) -> list[Spec]:
    """From a list of names and `Spec`s, names joined by commas, or a mapping from labels to either."""
    if isinstance(models, dict):
        specs = [Spec(**as_spec(model).to_dict() | {"name": name}) for name, model in models.items()]
    elif isinstance(models, str):
        specs = [as_spec(name.strip()) for name in models.split(",") if name.strip()]
    else:
        specs = list(map(as_spec, models if isinstance(models, Iterable) else [models]))
    names = [spec.name for spec in specs]
    if not names:
        raise InputError("models is empty. Name some, or leave it out for the default candidates.")
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"models has {listing(sorted(repeated))} twice. Give each Spec its own `name`.")
    return specs
