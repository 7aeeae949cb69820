"""The compiled arithmetic of a quasi-Newton step: whitening each row, and L-BFGS's recursion."""

import math

from irtfit.arrays import Floats
from irtfit.compiling import compiled, inlined

_RIDGE = 1e-7


@compiled
def factorise(information: Floats, damping: Floats, free: Floats, roots: Floats) -> None:
    """The Cholesky root of each row's information on its free entries, with `damping` added."""
    n_rows, width = free.shape
    for row in range(n_rows):
        for i in range(width):
            for j in range(i + 1):
                value = information[row, i, j] * free[row, i] * free[row, j]
                least = _RIDGE + 1e-12 * value
                for k in range(j):
                    value -= roots[row, i, k] * roots[row, j, k]
                if i == j:
                    value = (value if value > least else least) + damping[row, i]
                    roots[row, i, i] = math.sqrt(value) if free[row, i] else 1.0
                else:
                    roots[row, i, j] = value / roots[row, j, j]


@compiled
def whiten(roots: Floats, gradient: Floats, free: Floats, out: Floats) -> None:
    """Solve `roots @ out = gradient`, row by row."""
    n_rows, width = free.shape
    for row in range(n_rows):
        for i in range(width):
            value = gradient[row, i] * free[row, i]
            for j in range(i):
                value -= roots[row, i, j] * out[row, j]
            out[row, i] = value / roots[row, i, i]


@compiled
def whiten_steps(roots: Floats, steps: Floats, out: Floats) -> None:
    """`roots.T @ step` row by row, for each of a stack of steps."""
    n_steps, n_rows, width = steps.shape
    for step in range(n_steps):
        for row in range(n_rows):
            for i in range(width):
                value = 0.0
                for j in range(i, width):
                    value += roots[row, j, i] * steps[step, row, j]
                out[step, row * width + i] = value


@compiled
def unwhiten(roots: Floats, step: Floats, out: Floats) -> None:
    """Solve `roots.T @ out = step`, row by row."""
    n_rows, width = step.shape
    for row in range(n_rows):
        for i in range(width - 1, -1, -1):
            value = step[row, i]
            for j in range(i + 1, width):
                value -= roots[row, j, i] * out[row, j]
            out[row, i] = value / roots[row, i, i]


@inlined
def _dot(left: Floats, right: Floats) -> float:
    value = 0.0
    for at in range(len(left)):
        value += left[at] * right[at]
    return value


@inlined
def _add(target: Floats, scale: float, source: Floats) -> None:
    for at in range(len(target)):
        target[at] += scale * source[at]


@inlined
def _project(source: Floats, movable: Floats, normals: Floats, out: Floats) -> None:
    n_rows, width = movable.shape
    for row in range(n_rows):
        outward = 0.0
        for i in range(width):
            outward += normals[row, i] * source[row * width + i]
        for i in range(width):
            out[row * width + i] = (source[row * width + i] - outward * normals[row, i]) * movable[row, i]


@compiled
def ascent_direction(
    gradient: Floats,
    moves: Floats,
    movable: Floats,
    normals: Floats,
    steps: Floats,
    changes: Floats,
    newest: int,
    scratch: Floats,
    shares: Floats,
    direction: Floats,
) -> float:
    """The two-loop recursion on flattened, whitened tables. Returns the gradient's squared length.

    The first guess at the inverse Hessian is the identity plus the outer products of `moves`.
    `steps` and `changes` (falls in the gradient) are rings that correct that guess. Bounds that
    hold are out of play: entries where `movable` is 0, and each row's direction in `normals`.
    `scratch` has two rows for each remembered step and two more, and `shares` has two columns.
    """
    remembered, vector, guess = len(steps), scratch[-1], scratch[-2]
    _project(gradient, movable, normals, vector)
    squared_length = _dot(vector, vector)
    for move in range(len(moves)):
        squared_length += _dot(moves[move], vector) ** 2
    for age in range(remembered):
        slot, step, change = (newest - age) % remembered, scratch[2 * age], scratch[2 * age + 1]
        _project(steps[slot], movable, normals, step)
        _project(changes[slot], movable, normals, change)
        curvature, whole = _dot(step, change), _dot(steps[slot], changes[slot])
        # A step that went mostly where nothing may now move says little about the rest.
        shares[age, 0] = 1 / curvature if math.fabs(curvature - whole) < 0.5 * whole else 0.0
        shares[age, 1] = shares[age, 0] * _dot(step, vector)
        _add(vector, -shares[age, 1], change)
    _project(vector, movable, normals, guess)
    for move in range(len(moves)):
        _add(guess, _dot(moves[move], vector), moves[move])
    for age in range(remembered - 1, -1, -1):
        step, change = scratch[2 * age], scratch[2 * age + 1]
        _add(guess, shares[age, 1] - shares[age, 0] * _dot(change, guess), step)
    _project(guess, movable, normals, direction)
    return squared_length
