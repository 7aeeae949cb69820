"""Standard errors of the parameters that users see."""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Floats
from irtfit.engine.covariance import covariance
from irtfit.engine.estimate import Estimate
from irtfit.parallel import Progress


@dataclass(frozen=True)
class StandardErrors:
    """Laid out like the parameter table, with NaN where there is none."""

    parameters: Floats
    difficulties: Floats
    method: str


def standard_errors(result: Estimate, progress: Progress | None = None) -> StandardErrors:
    unknowns, parameters = result.search.unknowns, result.parameters
    found = covariance(result.search, progress)
    items, factors = unknowns.mean_row, unknowns.layout.factors
    variances = np.einsum("rii->ri", found.blocks[:items]).copy()
    if unknowns.shared is not None:
        variances[unknowns.shared] = found.blocks[-1, 0, 0]

    # The delta method, in which fixed entries have no variance and undetermined ones spread NaN.
    free = unknowns.free[:items]
    blocks = np.where(free[:, :, None] & free[:, None], found.blocks[:items], 0.0)
    divisor = parameters.signed_lengths()[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        direction, difficulty = parameters.slopes / divisor, parameters.difficulties()
        of_length = np.einsum("rv,rvw,rw->r", direction, blocks[:, :factors, :factors], direction)
        shared = np.einsum("rv,rvw->rw", direction, blocks[:, :factors])
        of_difficulty = (
            variances + 2 * difficulty * shared + difficulty**2 * of_length[:, None]
        ) / divisor**2
        return StandardErrors(np.sqrt(variances), np.sqrt(of_difficulty), found.method)
