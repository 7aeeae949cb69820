"""The covariance of the estimates, from the observed information."""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Flags, Floats
from irtfit.engine.bounds import Bounds
from irtfit.engine.information import observed_information, own_information
from irtfit.engine.likelihood import Point
from irtfit.engine.search import Search
from irtfit.models.rotation import varimax_angles
from irtfit.models.unknowns import slope_bound
from irtfit.parallel import Progress

MOST_EXACT_PARAMETERS = 1500
_STEP = 1e-6
_FLAT = 1e-5
"""A direction with less than this share of the complete-data information is undetermined."""


@dataclass(frozen=True)
class Covariance:
    blocks: Floats
    """Rows x columns x columns, NaN for an entry that is fixed, on a bound or undetermined."""
    method: str


def covariance(search: Search, progress: Progress | None = None) -> Covariance:
    """For a search at rest on its maximum. Entries on a bound are taken as fixed there."""
    unknowns, x = search.unknowns, search.x
    search.settle()
    point = search.objective(x)
    bounds = Bounds(unknowns, slope_bound(unknowns.layout.factors))
    estimated = unknowns.free.copy()
    if (sides := bounds.at_limits(x)) is not None:
        estimated &= sides == 0
    steep = bounds.at_slope_bound(x)
    normals = np.zeros(x.shape) if steep is None else steep[0]

    weighted = search.sample.matrix.weights is not None
    if estimated.sum() <= MOST_EXACT_PARAMETERS:
        blocks = _exact(search, point, estimated, normals, progress)
        method = "sandwich, allowing for the weights" if weighted else "observed information"
    else:
        blocks = _approximate(search, point, estimated)
        method = "each item's own information, with the uncertainty of the scale"
    if search.penalty is not None:
        method += ", including the priors"
    estimated &= ~(normals.any(axis=1, keepdims=True) & np.isinf(unknowns.upper))
    return Covariance(np.where(estimated[:, :, None] & estimated[:, None], blocks, np.nan), method)


def _exact(
    search: Search, point: Point, estimated: Flags, normals: Floats, progress: Progress | None
) -> Floats:
    patterns = search.sample.patterns
    weights = search.sample.matrix.weights
    has_priors = search.penalty is not None
    spread_weights = None
    if weights is not None:
        # With priors, only the excess over equal weights is added to the posterior's own spread.
        squares = weights**2 if patterns.of_person is None else np.bincount(patterns.of_person, weights**2)
        spread_weights = squares - has_priors * patterns.weights
    information = observed_information(search, estimated, spread_weights, progress)

    scale = np.sqrt(np.einsum("rii->ri", point.information)[estimated] + 1e-6)
    scales = np.outer(scale, scale)
    inverse, undetermined = _inverse_within(
        information.observed / scales, _constraints(search, estimated, normals) / scale
    )
    inverse /= scales
    if information.spread is not None:
        inverse = inverse @ information.spread @ inverse + has_priors * inverse
    inverse[undetermined] = inverse[:, undetermined] = np.nan

    position = np.zeros(estimated.shape, dtype=int)
    position[estimated] = np.arange(len(scale))
    return inverse[position[:, :, None], position[:, None]]


def _constraints(search: Search, estimated: Flags, normals: Floats) -> Floats:
    """Directions in which the estimates cannot move: past the slope bound, and out of varimax."""
    unknowns = search.unknowns
    steep_rows = np.flatnonzero(normals.any(axis=1))
    constraints = [(normals * (np.arange(len(normals)) == row)[:, None])[estimated] for row in steep_rows]
    if unknowns.rotatable:
        slopes = search.x[: unknowns.mean_row, : unknowns.layout.factors]
        angles = varimax_angles(slopes)
        derivatives = np.zeros((*estimated.shape, len(angles)))
        for entry in np.ndindex(slopes.shape):
            moved = slopes.copy()
            moved[entry] += _STEP
            derivatives[entry] = (varimax_angles(moved) - angles) / _STEP
        constraints += list(derivatives[estimated].T)
    return np.reshape(constraints, (-1, estimated.sum()))


def _inverse_within(information: Floats, constraints: Floats) -> tuple[Floats, Flags]:
    """The inverse among the directions that the constraints leave, and the entries it cannot give."""
    if len(constraints):
        basis = np.linalg.svd(constraints)[2][len(constraints) :].T
        values, vectors = np.linalg.eigh(basis.T @ information @ basis)
        vectors = basis @ vectors
    elif _has_no_flat_direction(information):
        return np.asarray(np.linalg.inv(information)), np.zeros(len(information), dtype=bool)
    else:
        values, vectors = np.linalg.eigh(information)
    is_flat = values < _FLAT
    undetermined = (vectors[:, is_flat] ** 2).sum(axis=1) > 1e-2
    return (vectors[:, ~is_flat] / values[~is_flat]) @ vectors[:, ~is_flat].T, undetermined


def _has_no_flat_direction(information: Floats) -> bool:
    """Several times as quick as finding the eigenvalues."""
    try:
        np.linalg.cholesky(information - _FLAT * np.eye(len(information)))
    except np.linalg.LinAlgError:
        return False
    return True


def _approximate(search: Search, point: Point, estimated: Flags) -> Floats:
    """Among thousands of items, each shares little with the others but the trait's origin and unit."""
    identity = np.eye(estimated.shape[1])
    both = estimated[:, :, None] & estimated[:, None]
    blocks = np.linalg.inv(np.where(both, own_information(search) + 1e-9 * identity, identity))
    moves = search.unknowns.frame_moves(point.x)
    blocks += np.einsum("mri,mrj->rij", moves, moves) / search.sample.patterns.persons
    if (weights := search.sample.matrix.weights) is not None:
        blocks *= (weights**2).sum() / weights.sum()  # Kish's design effect.
    return blocks
