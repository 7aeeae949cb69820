"""Abilities that solve an estimating equation: MAP, maximum likelihood and Warm's WLE."""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Floats, Ints, runs
from irtfit.data.matrix import ResponseMatrix
from irtfit.models.parameters import Parameters
from irtfit.parallel import map_tasks, stop_if_cancelled

_RESPONSES_AT_ONCE = 60_000
_PRECISION = 1e-8
_INFINITE = 1e3
_NUDGE = 1e-6


def find_modes(
    parameters: Parameters, cell_of_answer: Ints, matrix: ResponseMatrix, start: Floats, method: str
) -> tuple[Floats, Floats]:
    """Persons x factors: the estimates and their standard errors. Every answer must have a cell."""

    def solve(persons: slice) -> tuple[Floats, Floats]:
        part = matrix.run(persons)
        return _solve(_Equation(parameters, cell_of_answer, part, method), start[persons].copy())

    parts = map_tasks(solve, runs(matrix.starts, _RESPONSES_AT_ONCE))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


@dataclass(frozen=True)
class _Equation:
    parameters: Parameters
    cell_of_answer: Ints
    matrix: ResponseMatrix
    method: str

    def among(self, keep: np.ndarray) -> "_Equation":
        return _Equation(self.parameters, self.cell_of_answer, self.matrix.persons(keep), self.method)

    def __call__(self, theta: Floats, observed: bool = False) -> tuple[Floats, Floats]:
        """Each person's estimating function, and their expected or observed information."""
        layout, table = self.parameters.layout, self.parameters.table
        cells = self.cell_of_answer[self.matrix.answers]
        slopes, eta = self.parameters.at_responses(cells, theta, self.matrix.lengths)
        score, information, skew = np.empty((3, len(cells)))
        for group, chosen, shape, category in layout.by_group(table, cells):
            chances, scores = group.curves(eta[chosen], shape)
            given = np.arange(len(category)), category
            score[chosen] = scores[given]
            information[chosen] = np.einsum("rk,rk,rk->r", chances, scores, scores)
            if observed or self.method == "wle":
                bends = (group.curves(eta[chosen] + _NUDGE, shape)[1] - scores) / _NUDGE
                skew[chosen] = np.einsum("rk,rk,rk->r", chances, scores, bends + scores * scores)
                if observed:
                    information[chosen] = -bends[given]

        by_person = self.matrix.sum_by_person
        matrix = by_person(information[:, None, None] * slopes[:, :, None] * slopes[:, None])
        if self.method == "wle":  # Firth's correction, which with one factor is Warm's.
            inverse = np.repeat(_inverse(matrix), self.matrix.lengths, axis=0)
            score += 0.5 * skew * np.einsum("rv,rvw,rw->r", slopes, inverse, slopes)
        gradient = by_person(score[:, None] * slopes)
        if self.method == "map":
            precision = _inverse(self.parameters.covariance[None])[0]
            return gradient - (theta - self.parameters.mean) @ precision, matrix + precision
        return gradient, matrix


def _inverse(matrices: Floats) -> Floats:
    ridge = 1e-13 * np.abs(np.einsum("pii->p", matrices))[:, None, None] + 1e-280
    if matrices.shape[1] == 1:
        return 1 / (matrices + ridge)
    return np.linalg.inv(matrices + ridge * np.eye(matrices.shape[1]))


def _solve(equation: _Equation, theta: Floats) -> tuple[Floats, Floats]:
    """Fisher scoring, sped up by a secant, within a radius that shrinks at each change of direction."""
    active, remaining = np.arange(len(theta)), equation
    radius, last_step, last_rise = np.ones(len(theta)), np.zeros(theta.shape), np.ones(len(theta))
    for _ in range(300):
        stop_if_cancelled()
        gradient, information = remaining(theta[active])
        step = np.einsum("pvw,pw->pv", _inverse(information), gradient).clip(-1e6, 1e6)
        rise = (gradient * last_step).sum(axis=1)
        bend = np.einsum("pv,pvw,pw->p", last_step, information, last_step)
        with np.errstate(all="ignore"):
            step *= (
                np.where(last_rise > rise, bend / (last_rise - rise), 1.0).clip(0.2, 5)[:, None]
                ** (bend > 0)[:, None]
            )
        moved = np.linalg.norm(last_step, axis=1)
        radius = np.where(rise < 0, 0.7 * moved, np.maximum(radius, 2 * moved))
        length = np.linalg.norm(step, axis=1)
        step *= (radius / np.maximum(length, radius))[:, None]
        theta[active] += step
        going = (np.minimum(length, radius) > _PRECISION) & (np.abs(theta[active]).max(axis=1) < _INFINITE)
        if not going.any():
            break
        active, remaining = active[going], remaining if going.all() else remaining.among(going)
        radius, last_step, last_rise = (radius[going], step[going], (gradient * step).sum(axis=1)[going])

    information = equation(theta, observed=equation.method != "wle")[1]
    sizes = np.linalg.eigvalsh(information)
    errors = np.sqrt(np.abs(np.einsum("pii->pi", _inverse(information))))
    # Only plain maximum likelihood can run off, until the responses say nothing more.
    ran_off = (equation.method == "ml") & ((np.abs(theta).max(axis=1) >= _INFINITE) | (sizes[:, -1] < 1e-30))
    undetermined = ~ran_off & (sizes[:, 0] <= 1e-10 * sizes[:, -1])
    theta[ran_off], errors[ran_off] = np.copysign(np.inf, theta[ran_off]), np.inf
    theta[undetermined] = errors[undetermined] = np.nan
    return theta, errors
