"""How nearly a test measures one thing, from its standardised loadings."""

import numpy as np
import pandas as pd

from irtfit.arrays import Floats
from irtfit.models.oblimin import Oblimin
from irtfit.models.parameters import Parameters
from irtfit.models.rotation import loadings_of
from irtfit.models.spec import Spec


def dimensionality(parameters: Parameters, spec: Spec) -> pd.Series:
    """See `Fit.dimensionality`. Each item counts in the direction of its general loading."""
    loadings = loadings_of(parameters.slopes @ parameters.population.root)  # On uncorrelated factors.
    if spec.specific or spec.n_factors == 1:
        general = loadings[:, 0]
    else:
        if spec.exploratory and spec.rotation == "varimax":
            parameters = Oblimin.of(parameters.slopes).applied_to(parameters)
        population = parameters.population
        pattern = loadings_of(parameters.slopes, population.covariance)
        general = pattern @ _second_order_loadings(population.correlations)  # Schmid & Leiman.
    signs, common = np.where(general < 0, -1.0, 1.0), (loadings**2).sum()
    unique = len(loadings) - common
    total = ((signs @ loadings) ** 2).sum() + unique  # The variance of the items' sum.
    indices = {
        "ecv": general @ general / common if common else np.nan,
        "omega": 1 - unique / total,
        "omega_h": (signs @ general) ** 2 / total,
    }
    return pd.Series(indices, name="value").rename_axis("measure")


def _second_order_loadings(correlations: Floats) -> Floats:
    """One factor of the factors, by least squares. Two factors determine only the product, and share it."""
    between = correlations - np.eye(len(correlations))
    squares = np.abs(between).max(axis=1)
    for _ in range(500):
        values, vectors = np.linalg.eigh(between + np.diag(squares))
        loadings = np.clip(vectors[:, -1] * np.sqrt(max(values[-1], 0.0)), -1, 1)
        if np.abs(loadings**2 - squares).max() < 1e-8:
            break
        squares = loadings**2
    return np.asarray(loadings)
