"""Person fit: Snijders's lz*, in Sinharay's form for items of any number of categories."""

from typing import Any

import numpy as np
import pandas as pd

from irtfit.arrays import Floats, runs
from irtfit.data.matrix import ResponseMatrix
from irtfit.fitting.calibration import Calibration, require_scoring_method
from irtfit.fitting.fit import Fit
from irtfit.fitting.model import Model
from irtfit.parallel import map_tasks, using


def person_fit(fit: Fit | Model, data: Any = None, method: str = "wle", *, jobs: int = -1) -> pd.DataFrame:
    """A row a person: `lz_star`, its one-sided `p`, and `n_responses`.

    A clearly negative `lz_star` marks a pattern that is unlikely at the person's own ability. It is NaN
    for a person with too few responses, or with no finite estimate.
    """
    from scipy.special import ndtr

    model, data = (fit.model, fit.data_or(data)) if isinstance(fit, Fit) else (fit, data)
    responses, calibration = model.read(data), model.calibration
    matrix = calibration.modelled(responses.matrix)
    with using(jobs):
        theta = calibration.abilities(matrix, require_scoring_method(method))[0]
        usable = np.isfinite(theta).all(axis=1) & (matrix.lengths > model.n_factors + 1)
        theta[~usable] = 0.0
        parts = map_tasks(
            lambda run: _lz_star(calibration, matrix.run(run), theta[run]), runs(matrix.starts, 60_000)
        )
    values = np.where(usable, np.concatenate(parts), np.nan)
    return pd.DataFrame(
        {"lz_star": values, "p": ndtr(values), "n_responses": responses.matrix.lengths}, responses.persons
    )


def _lz_star(calibration: Calibration, matrix: ResponseMatrix, theta: Floats) -> Floats:
    """The log-likelihood's residual, less the part that estimating the ability takes up."""
    parameters = calibration.parameters
    cells = calibration.cell_of_answer[matrix.answers]
    slopes, eta = parameters.at_responses(cells, theta, matrix.lengths)
    residual, variance, score, information, shared = np.empty((5, len(cells)))
    for group, chosen, shape, category in parameters.layout.by_group(parameters.table, cells):
        chances, scores = (values[:, :, 0] for values in group.curves(eta[chosen, None], shape))
        logs, given = np.log(np.maximum(chances, 1e-300)), (np.arange(len(category)), category)
        logs -= np.einsum("rk,rk->r", chances, logs)[:, None]
        residual[chosen], score[chosen] = logs[given], scores[given]
        for total, first, second in (
            (variance, logs, logs),
            (information, scores, scores),
            (shared, logs, scores),
        ):
            total[chosen] = np.einsum("rk,rk,rk->r", chances, first, second)

    by_person = matrix.sum_by_person
    covariance = by_person(shared[:, None] * slopes)
    precision = by_person(information[:, None, None] * slopes[:, :, None] * slopes[:, None])
    regression = np.linalg.solve(precision + 1e-12 * np.eye(theta.shape[1]), covariance[:, :, None])[:, :, 0]
    left = by_person(variance) - (regression * covariance).sum(axis=1)
    unexplained = by_person(residual) - (regression * by_person(score[:, None] * slopes)).sum(axis=1)
    return unexplained / np.sqrt(np.where(left > 1e-9, left, np.nan))
