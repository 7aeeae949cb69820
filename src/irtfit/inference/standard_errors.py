"""Standard errors of the parameters that users see."""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Floats
from irtfit.estimation.solution import Solution
from irtfit.inference.covariance import covariance
from irtfit.parallel import Progress


@dataclass(frozen=True)
class StandardErrors:
    """Laid out like the parameter table, with NaN where there is none."""

    parameters: Floats
    difficulties: Floats
    method: str


def standard_errors(solution: Solution, progress: Progress | None = None) -> StandardErrors:
    parameters, found = solution.parameters, covariance(solution, progress)
    factors, blocks, variances = parameters.layout.factors, found.items, np.einsum("rii->ri", found.items)

    # The delta method: b = -d / |a| has the variance (var d + 2 b cov(d, |a|) + b^2 var |a|) / |a|^2.
    length = parameters.signed_lengths()[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        direction, difficulty = parameters.slopes / length, parameters.difficulties()
        of_length = np.einsum("rv,rvw,rw->r", direction, blocks[:, :factors, :factors], direction)
        shared = np.einsum("rv,rvw->rw", direction, blocks[:, :factors])
        of_difficulty = (variances + 2 * difficulty * shared + difficulty**2 * of_length[:, None]) / length**2
        has_difficulty = found.is_known & ~found.is_undetermined[:, :factors].any(axis=1, keepdims=True)
        return StandardErrors(
            np.sqrt(np.where(found.is_known, variances, np.nan)),
            np.sqrt(np.where(has_difficulty, of_difficulty, np.nan)),
            found.method,
        )
