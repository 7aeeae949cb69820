"""Saved fits: versioned JSON. docs/formats.md describes it.

Every later release must open these files whole. To change a record, raise `FORMAT_VERSION`, add a
migration here, and keep a file of the old version among the tests.
"""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from irtfit import __version__
from irtfit.arrays import Floats
from irtfit.data.codebook import Codebook
from irtfit.data.tokens import Value
from irtfit.engine.search import Convergence
from irtfit.errors import InputError
from irtfit.files import PathLike, reading, require_writable, writing
from irtfit.fitting.calibration import Calibration
from irtfit.fitting.fit import Fit
from irtfit.fitting.model import Model
from irtfit.fitting.uncertainty import StandardErrors
from irtfit.models.layout import Layout
from irtfit.models.parameters import Parameters
from irtfit.models.spec import Spec, family_name

FORMAT, FORMAT_VERSION = "irtfit-fit", 1


class _Header(msgspec.Struct):
    format: str
    format_version: int


class _Item(msgspec.Struct):
    name: str | int
    status: str
    counts: list[int]
    family: str | None
    parameters: dict[str, float]
    standard_errors: dict[str, float]


class _Coding(msgspec.Struct):
    values: tuple[Value, ...]
    missing: tuple[Value, ...]
    reverse: tuple[str, ...]
    key: dict[str, tuple[Value, ...]]
    options: tuple[Value, ...]
    omitted: str


class _SavedFit(_Header):
    irtfit_version: str
    spec: dict[str, Any]
    loglik: float
    n_params: int
    n_persons: int
    weighted: bool
    priors: dict[str, str]
    convergence: Convergence
    warnings: list[str]
    standard_error_method: str
    trait_mean: list[float]
    trait_root: list[list[float]]
    coding: _Coding
    items: list[_Item]


def as_json(fit: Fit) -> bytes:
    calibration, errors = fit.model.calibration, fit.standard_errors()
    estimates = fit.model.by_name(calibration.parameters.table)
    spreads = {name[3:]: fit.items[name].to_numpy() for name in fit.items.columns if name.startswith("se_")}

    def present(columns: dict[str, Floats], item: int) -> dict[str, float]:
        return {name: float(column[item]) for name, column in columns.items() if np.isfinite(column[item])}

    items = [
        _Item(
            name if isinstance(name, int) else str(name),
            fit.statuses[item],
            calibration.counts[item].tolist(),
            family or None,
            present(estimates, item),
            present(spreads, item),
        )
        for item, (name, family) in enumerate(
            zip(calibration.codebook.items, fit.items["family"], strict=True)
        )
    ]
    coding = _Coding(*(getattr(calibration.codebook, name) for name in _Coding.__struct_fields__))
    saved = _SavedFit(
        FORMAT, FORMAT_VERSION, __version__, fit.spec.to_dict(), fit.loglik, fit.n_params,
        fit.n_persons, fit.weighted, fit.priors, fit.convergence, fit.warnings, errors.method,
        fit.trait_mean.tolist(), calibration.parameters.root.tolist(), coding, items,
    )  # fmt: skip
    return msgspec.json.format(msgspec.json.encode(saved), indent=1) + b"\n"


def save(fit: Fit, path: PathLike) -> None:
    require_writable(path, None if fit.data is None else fit.data.path)
    content = as_json(fit)
    with writing(path) as partial:
        partial.write_bytes(content)


def load(path: PathLike) -> Fit:
    """Open a fit that `Fit.save` wrote. It scores and predicts exactly as it did."""
    with reading(Path(path)):
        content = Path(path).read_bytes()
    try:
        text = content.decode("utf-8-sig")
        header = msgspec.json.decode(text, type=_Header)
        if header.format != FORMAT:
            raise ValueError(f"its format is '{header.format}'")
        if header.format_version <= FORMAT_VERSION:
            return _restore(msgspec.json.decode(text, type=_SavedFit))
    except (msgspec.DecodeError, ValueError, TypeError, KeyError, IndexError) as error:
        raise InputError(f"{path} is not a saved fit, or is damaged: {error}. Save the fit again.") from None
    raise InputError(
        f"{path} has format version {header.format_version}, and this irtfit reads up to "
        f"{FORMAT_VERSION}. Upgrade irtfit."
    )


def _restore(saved: _SavedFit) -> Fit:
    spec = Spec(**saved.spec)
    codebook = Codebook(tuple(item.name for item in saved.items), **msgspec.structs.asdict(saved.coding))
    counts = np.array([item.counts for item in saved.items]).reshape(len(saved.items), len(codebook.values))
    sizes = np.count_nonzero(counts, axis=1)
    fitted = [item for item, size in zip(saved.items, sizes, strict=True) if size > 1]
    layout = Layout([family_name(item.family) for item in fitted], sizes[sizes > 1], spec.n_factors)

    table = np.zeros((layout.n_items, layout.width))
    errors, difficulty_errors = np.full((2, *table.shape), np.nan)
    for name, entries in layout.named_entries().items():
        owners = [fitted[row] for row in np.flatnonzero(entries.any(axis=1))]
        table[entries] = [item.parameters[name] for item in owners]
        errors[entries] = [item.standard_errors.get(name, np.nan) for item in owners]
        twin = name.replace("intercept", "difficulty")
        difficulty_errors[entries] = [item.standard_errors.get(twin, np.nan) for item in owners]
    guessing = table[layout.kinds["guessing"]] if "guessing" in layout.kinds else np.zeros(1)
    if not layout.admits(table) or counts.min() < 0 or guessing.min() < 0 or guessing.max() >= 1:
        raise ValueError("its parameters do not give probabilities")
    mean = np.reshape(saved.trait_mean, spec.n_factors)
    parameters = Parameters(layout, table, mean, np.reshape(saved.trait_root, (spec.n_factors,) * 2))
    return Fit(
        spec, Model.of(Calibration(codebook, counts, parameters)), saved.loglik, saved.n_params,
        saved.n_persons, saved.weighted, saved.priors, saved.convergence,
        [item.status for item in saved.items], saved.warnings,
        _errors=[StandardErrors(errors, difficulty_errors, saved.standard_error_method)],
    )  # fmt: skip
