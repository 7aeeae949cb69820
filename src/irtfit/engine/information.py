"""The covariance of the estimates, from the observed information."""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Flags, Floats
from irtfit.engine.bounds import Bounds
from irtfit.engine.likelihood import Point
from irtfit.engine.search import Search
from irtfit.models.rotation import varimax_angles
from irtfit.models.unknowns import slope_bound
from irtfit.parallel import Progress, map_tasks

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
    """Differences of the exact gradient give the Hessian, and each pattern's own gradient too."""
    weights = search.sample.matrix.weights
    rows, columns = np.nonzero(estimated)
    scale = np.sqrt(np.einsum("rii->ri", point.information)[estimated] + 1e-6)
    steps = _STEP * np.minimum(
        np.sqrt(search.sample.patterns.persons) / scale, 1 + np.abs(point.x[estimated])
    )
    by_pattern = np.empty((len(rows), 0 if weights is None else len(point.logliks)))

    def difference(entry: int) -> Floats:
        x = point.x.copy()
        x[rows[entry], columns[entry]] += steps[entry]
        moved = search.objective(x)
        if weights is not None:
            by_pattern[entry] = (moved.logliks - point.logliks) / steps[entry]
        return (point.gradient - moved.gradient)[estimated] / steps[entry]

    information = np.array(map_tasks(difference, range(len(rows)), progress))
    information = (information + information.T) / (2 * np.outer(scale, scale))
    inverse, undetermined = _inverse_within(information, _constraints(search, estimated, normals) / scale)
    inverse /= np.outer(scale, scale)
    if weights is not None:
        of_person = search.sample.patterns.of_person
        squares = weights**2 if of_person is None else np.bincount(of_person, weights**2)
        extra = (
            by_pattern * (squares - (search.penalty is not None) * search.sample.patterns.weights)
        ) @ by_pattern.T
        # With priors, only the excess over equal weights is added to the posterior's own spread.
        inverse = inverse @ extra @ inverse + (search.penalty is not None) * inverse
    inverse[undetermined] = inverse[:, undetermined] = np.nan

    position = np.zeros(estimated.shape, dtype=int)
    position[estimated] = np.arange(len(rows))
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
    else:
        values, vectors = np.linalg.eigh(information)
    is_flat = values < _FLAT
    undetermined = (vectors[:, is_flat] ** 2).sum(axis=1) > 1e-2
    return (vectors[:, ~is_flat] / values[~is_flat]) @ vectors[:, ~is_flat].T, undetermined


def _approximate(search: Search, point: Point, estimated: Flags) -> Floats:
    """With thousands of items the abilities are nearly known, apart from their origin and unit."""
    identity = np.eye(estimated.shape[1])
    both = estimated[:, :, None] & estimated[:, None]
    blocks = np.linalg.inv(np.where(both, point.information + 1e-9 * identity, identity))
    moves = search.unknowns.frame_moves(point.x)
    blocks += np.einsum("mri,mrj->rij", moves, moves) / search.sample.patterns.persons
    if (weights := search.sample.matrix.weights) is not None:
        blocks *= (weights**2).sum() / weights.sum()  # Kish's design effect.
    return blocks
