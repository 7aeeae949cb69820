"""Abilities that solve an estimating equation: MAP, maximum likelihood and Warm's WLE."""

import numpy as np

from irtfit.arrays import Flags, Floats, Ints, runs
from irtfit.compiling import compiled
from irtfit.data.matrix import ResponseMatrix
from irtfit.engine.lineup import NOBODY, Lineup
from irtfit.models.parameters import Parameters
from irtfit.parallel import map_tasks, stop_if_cancelled

_RESPONSES_AT_ONCE = 150_000
_LAST_STEP = 2e-6
"""Steps shrink faster than geometrically, so what is left after one this short is about 1e-9."""
_INFINITE = 1e3
_NUDGE = 1e-6


def find_modes(
    parameters: Parameters, cell_of_answer: Ints, matrix: ResponseMatrix, start: Floats, method: str
) -> tuple[Floats, Floats]:
    """Persons x factors: the estimates and their standard errors. Every answer must have a cell."""
    theta, errors = start.copy(), np.empty(start.shape)
    if method == "ml" and parameters.layout.factors == 1:
        theta[:, 0] += 2 * _INFINITE * _extreme_side(parameters, cell_of_answer, matrix)

    def solve(persons: slice) -> None:
        errors[persons] = _solve(
            _Equation(parameters, cell_of_answer, matrix.run(persons), method), theta[persons]
        )

    map_tasks(solve, runs(matrix.starts, _RESPONSES_AT_ONCE))
    return theta, errors


def _extreme_side(parameters: Parameters, cell_of_answer: Ints, matrix: ResponseMatrix) -> Floats:
    """1 for a perfect score, -1 for the lowest, and otherwise 0."""
    layout = parameters.layout
    items, categories = layout.item_of_cell, layout.category_of_cell
    sides = np.sign(parameters.slopes[items, 0]) * (
        (categories == layout.categories[items] - 1) * 1 - (categories == 0)
    )
    return np.trunc(
        matrix.sum_by_person(sides[cell_of_answer][matrix.answers]) / np.maximum(matrix.lengths, 1)
    )


class _Equation:
    def __init__(
        self, parameters: Parameters, cell_of_answer: Ints, matrix: ResponseMatrix, method: str
    ) -> None:
        self._parameters, self._cell_of_answer, self._matrix, self.method = (
            parameters,
            cell_of_answer,
            matrix,
            method,
        )
        layout = parameters.layout
        answered = np.bincount(layout.item_of_cell[cell_of_answer], matrix.counts.ravel(), layout.n_items)
        self._lineup = Lineup(layout, cell_of_answer, answered.astype(np.int64))
        self._lines = self._lineup.deal(matrix, np.arange(matrix.n_persons))

    def among(self, keep: Flags) -> "_Equation":
        return _Equation(self._parameters, self._cell_of_answer, self._matrix.persons(keep), self.method)

    def __call__(self, theta: Floats, observed: bool = False) -> tuple[Floats, Floats]:
        """Each person's estimating function, and their expected or observed information."""
        persons, factors = theta.shape
        gradient, information = np.zeros((persons, factors)), np.zeros((persons, factors, factors))
        skew = np.zeros((persons * (self.method == "wle" and not observed), factors, factors, factors))
        for slab in self._lineup.slabs:
            rows, who = self._parameters.table[slab.item_of_row], self._lines.persons[slab.rows]
            eta = np.empty(who.shape)
            _place(who, rows, theta, eta)
            chances, scores = slab.group.curves(eta, rows[:, slab.group.shape_columns])
            nudged = scores
            if observed or len(skew):
                nudged = slab.group.curves(eta + _NUDGE, rows[:, slab.group.shape_columns])[1]
            categories = self._lines.categories[slab.rows]
            _add_up(who, categories, rows, chances, scores, nudged, observed, gradient, information, skew)
        if len(skew):  # Firth's correction, which with one factor is Warm's.
            gradient += 0.5 * np.einsum("puvw,pvw->pu", skew, _inverse(information))
        if self.method == "map":
            precision = _inverse(self._parameters.covariance[None])[0]
            return gradient - (theta - self._parameters.mean) @ precision, information + precision
        return gradient, information


@compiled
def _place(persons: Ints, rows: Floats, theta: Floats, eta: Floats) -> None:
    for row in range(persons.shape[0]):
        for at in range(persons.shape[1]):
            eta[row, at] = rows[row, 0] * theta[persons[row, at], 0]
        for factor in range(1, theta.shape[1]):
            for at in range(persons.shape[1]):
                eta[row, at] += rows[row, factor] * theta[persons[row, at], factor]


@compiled
def _add_up(
    persons: Ints,
    categories: Ints,
    rows: Floats,
    chances: Floats,
    scores: Floats,
    nudged: Floats,
    observed: bool,
    gradient: Floats,
    information: Floats,
    skew: Floats,
) -> None:
    """Add each response's score, information and, if `skew` has rows, the sum of P' P'' / P."""
    for row in range(persons.shape[0]):
        for at in range(persons.shape[1]):
            if persons[row, at] == NOBODY:
                break
            person, given = np.uint32(persons[row, at]), categories[row, at]
            curvature = third = 0.0
            for k in range(chances.shape[1]):
                score = scores[row, k, at]
                curvature += chances[row, k, at] * score * score
                third += (
                    chances[row, k, at]
                    * score
                    * ((nudged[row, k, at] - score) * (1 / _NUDGE) + score * score)
                )
            if observed:
                curvature = (scores[row, given, at] - nudged[row, given, at]) * (1 / _NUDGE)
            if gradient.shape[1] == 1:  # Without the loops below, this is three times as fast.
                slope = rows[row, 0]
                gradient[person, 0] += scores[row, given, at] * slope
                information[person, 0, 0] += curvature * slope * slope
                if len(skew):
                    skew[person, 0, 0, 0] += third * slope * slope * slope
                continue
            for u in range(gradient.shape[1]):
                gradient[person, u] += scores[row, given, at] * rows[row, u]
                for v in range(gradient.shape[1]):
                    information[person, u, v] += curvature * rows[row, u] * rows[row, v]
                    for w in range(gradient.shape[1] if len(skew) else 0):
                        skew[person, u, v, w] += third * rows[row, u] * rows[row, v] * rows[row, w]


def _inverse(matrices: Floats) -> Floats:
    if matrices.shape[1] == 1:
        return 1 / (matrices + 1e-280)
    ridge = 1e-13 * np.abs(np.einsum("pii->p", matrices))[:, None, None] + 1e-280
    return np.linalg.inv(matrices + ridge * np.eye(matrices.shape[1]))


def _solve(equation: _Equation, theta: Floats) -> Floats:
    """Move `theta` to the solution, and return its standard errors."""
    active, remaining, current = np.arange(len(theta)), equation, theta.copy()
    steps, memory = np.zeros(theta.shape), np.ones((len(theta), 2))
    going = np.abs(theta).max(axis=1) < _INFINITE
    for _ in range(300):
        stop_if_cancelled()
        gradient, information = remaining(current)
        _step(
            gradient,
            information,
            _inverse(information),
            current,
            steps,
            memory,
            going,
            np.empty(theta.shape[1]),
        )
        theta[active] = current
        if not going.any():
            break
        if going.mean() < 0.4 and len(going) > 100:
            active, current, steps, memory = active[going], current[going], steps[going], memory[going]
            remaining, going = remaining.among(going), going[going]

    information = equation(theta, observed=equation.method != "wle")[1]
    sizes = information[:, 0] if theta.shape[1] == 1 else np.linalg.eigvalsh(information)
    errors = np.sqrt(np.abs(np.einsum("pii->pi", _inverse(information))))
    # Only plain maximum likelihood can run off, until the responses say nothing more.
    ran_off = (equation.method == "ml") & ((np.abs(theta).max(axis=1) >= _INFINITE) | (sizes[:, -1] < 1e-30))
    undetermined = ~ran_off & (sizes[:, 0] <= 1e-10 * sizes[:, -1])
    theta[ran_off], errors[ran_off] = np.copysign(np.inf, theta[ran_off]), np.inf
    theta[undetermined] = errors[undetermined] = np.nan
    return errors


@compiled
def _step(
    gradient: Floats,
    information: Floats,
    inverse: Floats,
    theta: Floats,
    steps: Floats,
    memory: Floats,
    going: Flags,
    step: Floats,
) -> None:
    """Fisher scoring, sped up by a secant, within a radius that shrinks at each change of direction.

    `steps` holds each person's last step, and `memory` their radius and the rise that it promised.
    """
    factors = theta.shape[1]
    for person in range(len(theta)):
        if not going[person]:
            continue
        rise = bend = moved = length = 0.0
        for u in range(factors):
            step[u] = 0.0
            rise += gradient[person, u] * steps[person, u]
            moved += steps[person, u] ** 2
            for v in range(factors):
                step[u] += inverse[person, u, v] * gradient[person, v]
                bend += steps[person, u] * information[person, u, v] * steps[person, v]
            step[u] = max(-1e6, min(step[u], 1e6))
            length += step[u] ** 2
        radius, promised = memory[person, 0], memory[person, 1]
        radius = 0.7 * moved**0.5 if rise < 0 else max(radius, 2 * moved**0.5)
        scale = max(0.2, min(bend / (promised - rise), 5.0)) if bend > 0 and promised > rise else 1.0
        if rise > 0 and length > 1e-4 and abs(theta[person, 0]) > 10:
            scale = np.inf  # Far out and still climbing: double the step until the end is found.
        scale = min(scale, radius / (length**0.5 + 1e-300))
        memory[person, 0], memory[person, 1], going[person] = radius, 0.0, scale * length**0.5 > _LAST_STEP
        for u in range(factors):
            steps[person, u] = scale * step[u]
            theta[person, u] += steps[person, u]
            memory[person, 1] += gradient[person, u] * steps[person, u]
            going[person] &= abs(theta[person, u]) < _INFINITE
