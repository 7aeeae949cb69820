"""The integrator: EP climbs, and importance sampling checks the top and corrects the gradient."""

import math
from dataclasses import dataclass, replace

import numpy as np

from irtfit.arrays import Floats
from irtfit.integration.interface import Integral, Integrator, Quadrature, Tabulation, Verification
from irtfit.integration.propagation.persons import Persons, combined, runs_of
from irtfit.integration.propagation.sampling import population_rule
from irtfit.integration.propagation.splines import Curves, Knots, fitted
from irtfit.integration.propagation.sweeps import Sites
from irtfit.integration.sample import Sample
from irtfit.parallel import map_tasks, stop_if_cancelled, sum_tasks

_SPACING, _FINE_SPACING, _MOST_GROWTH = 0.6, 0.35, 1.4
_NEARLY_SETTLED = 1e-4
"""The sites are kept from pass to pass, so they settle further as the steps shrink."""
_FEWEST_POINTS, _MOST_POINTS, _MOST_SAMPLING_WORK = 64, 2048, 3e9
_GAIN_WORTH_A_CLIMB = 0.1
_PERSONS_PER_PARAMETER = 50


@dataclass(frozen=True)
class Propagation(Integrator):
    sample: Sample
    sites: Sites
    """Responses x 2. `integrate` starts from them and leaves them at rest."""
    knots: Knots | None = None
    points: int = _FEWEST_POINTS
    """In each of a person's two samples."""
    correction: Floats | None = None
    """The true gradient less EP's, near the top."""

    tolerance = 2e-3

    @classmethod
    def of(cls, sample: Sample) -> "Propagation":
        return cls(sample, np.zeros((len(sample.cells.answers), 2), dtype=np.float32))

    def prepared(self, table: Floats, rough: bool = False) -> "Propagation":
        return replace(self, knots=Knots.of(self.sample.layout, table, _SPACING))

    def on(self, sample: Sample) -> "Propagation":
        return Propagation.of(sample)

    def is_outgrown_by(self, table: Floats) -> bool:
        assert self.knots is not None
        needed = Knots.of(self.sample.layout, table, _SPACING * _MOST_GROWTH)
        return needed.points.size > self.knots.points.size

    def integrate(self, table: Floats) -> Integral:
        stop_if_cancelled()
        curves = self._curves(table)
        value, by_coefficients, by_slopes = self._pass(curves, self.sites)
        gradient, information = curves.derivatives(table, by_coefficients, by_slopes)
        if self.correction is not None:
            value, gradient = value + float(np.vdot(self.correction, table)), gradient + self.correction
        return Integral(value, gradient, information, noise=0.2 + 2e-5 * len(self.sample.weights))

    def _pass(self, curves: Curves, sites: Sites | None) -> tuple[float, Floats, Floats]:
        (n_cells, n_knots), weights = curves.probabilities.shape, self.sample.weights
        size = n_cells * (n_knots + self.sample.layout.factors) + 1

        def parts(sums: Floats) -> tuple[Floats, Floats]:
            return sums[: n_cells * n_knots].reshape(n_cells, -1), sums[n_cells * n_knots : -1].reshape(
                n_cells, -1
            )

        def sums_in(run: slice) -> Floats:
            sums = np.zeros(size)
            by_coefficients, by_slopes = parts(sums)
            persons = self._persons(curves, run, sites)
            sums[-1] = persons.propagate(
                weights[run], _NEARLY_SETTLED, by_coefficients=by_coefficients, by_slopes=by_slopes
            )
            return sums

        sums = sum_tasks(sums_in, runs_of(self.sample.cells), size)
        return float(sums[-1]), *parts(sums)

    def loglik(self, table: Floats) -> float:
        curves = self._curves(table)
        parts = map_tasks(
            lambda run: self._persons(curves, run, self.sites).sample(self.points)[0],
            runs_of(self.sample.cells),
        )
        return float(np.add.reduce(self.sample.weights * combined(np.hstack(parts))[0]))

    def verify(self, table: Floats, loglik: float) -> Verification:
        """Take more points while the sampling error matters, and correct the gradient while that gains."""
        curves = Knots.of(self.sample.layout, table, _FINE_SPACING).curves(self.sample.layout, table)
        own, wanted = self.integrate(table), 0.1 + 0.002 * math.sqrt(self.sample.persons)
        most = min(
            _MOST_POINTS, _MOST_SAMPLING_WORK / (len(self.sites) * (8 + self.sample.layout.factors)) * 4
        )
        points = self.points
        while True:
            loglik, error, gradients = self._sampled(curves, table, points)
            if error < wanted or 2 * points > most:
                break
            while error > wanted and 2 * points <= most:
                points, error = 2 * points, error / 1.6

        # The two samples' lacks share their signal and differ by their noise, here in standard errors.
        lacks = gradients - own.gradient
        ridge = (1 + 1e-9 * np.abs(own.information).max()) * np.eye(table.shape[1])
        steps = np.linalg.solve(own.information + ridge, lacks.transpose(1, 2, 0)).transpose(2, 0, 1)
        signal, noise = np.vdot(lacks[0], steps[1]), np.vdot(lacks[0] - lacks[1], steps[0] - steps[1]) / 4
        if signal < _GAIN_WORTH_A_CLIMB:
            return Verification(loglik, error, 2 * points, None)
        correction = lacks.mean(axis=0) * signal / (signal + noise) + (
            0 if self.correction is None else self.correction
        )
        return Verification(loglik, error, 2 * points, replace(self, points=points, correction=correction))

    def _sampled(self, curves: Curves, table: Floats, points: int) -> tuple[float, float, Floats]:
        """The log-likelihood, its standard error, and two independent estimates of its gradient."""
        weights, logliks = self.sample.weights, np.empty((2, len(self.sample.weights)))

        def sums_in(run: slice) -> Floats:
            logliks[:, run], *parts = self._persons(curves, run, self.sites).sample(points, weights[run])
            return np.concatenate(parts, axis=2)

        sums, n_knots = (
            sum_tasks(sums_in, runs_of(self.sample.cells), 2 * curves.probabilities.size),
            curves.knots.points.size,
        )
        gradients = [
            curves.derivatives(table, half[:, :n_knots].copy(), half[:, n_knots:])[0] for half in sums
        ]
        each, variances = combined(logliks)
        error = math.sqrt(np.add.reduce(weights * weights * variances))
        return float(np.add.reduce(weights * each)), error, np.array(gradients)

    def abilities(self, table: Floats) -> Floats:
        curves, of_person = self._curves(table), self.sample.pattern_of_person
        means = np.vstack(
            map_tasks(lambda run: self._persons(curves, run).gaussians()[0], runs_of(self.sample.cells))
        )
        return means if of_person is None else means[of_person]

    def residuals(self, table: Floats) -> Floats:
        curves = self._curves(table)
        parts = map_tasks(
            lambda run: self._persons(curves, run).responses(_NEARLY_SETTLED)[:, 3],
            runs_of(self.sample.cells),
        )
        return np.concatenate(parts)

    def gradients(self, table: Floats, patterns: slice) -> Floats:
        layout, items = self.sample.layout, self.sample.items_of(self.sample.cells.run(patterns))
        by_response = self._response_gradients(self._curves(table), patterns)
        if items.has_trials:
            items, by_response = items.attempts, items.sum_over_trials(by_response)
        tables = np.zeros((items.n_persons, layout.n_items, layout.width))
        tables[items.person_of_response(), items.answers] = by_response
        return tables[:, layout.is_parameter]

    def _response_gradients(self, curves: Curves, run: slice) -> Floats:
        """Responses x columns."""
        persons, knots = self._persons(curves, run), curves.knots
        found, by_shape = (
            persons.responses(1e-6),
            knots.layout.derivatives(curves.line, knots.points, curves.probabilities),
        )
        columns = [
            persons.smoothed(
                fitted(by_shape[:, column] * curves.probabilities, -np.inf),
                persons.cells.answers,
                found[:, 0],
                found[:, 1],
            )
            / found[:, 2]
            for column in range(1, knots.layout.width)
        ]
        return np.column_stack([found[:, 4:], *columns])

    def own_information(self, table: Floats) -> Floats:
        layout, cells, curves = self.sample.layout, self.sample.cells, self._curves(table)
        if (
            self.sample.cell_counts.sum() < _PERSONS_PER_PARAMETER * layout.width * layout.n_items
            and layout.n_items > 500
        ):
            # So long a test leaves no doubt about the abilities.
            return curves.derivatives(table, *self._pass(curves, None)[1:])[1]

        def sums_in(run: slice) -> Floats:
            own, gradients = cells.run(run), self._response_gradients(curves, run)
            items, blocks = (
                layout.item_of_cell[own.answers],
                np.empty((layout.n_items, layout.width, layout.width)),
            )
            weighted = gradients * np.repeat(self.sample.weights[run], own.lengths)[:, None]
            for row, column in zip(*np.tril_indices(layout.width), strict=True):
                sums = np.bincount(items, weighted[:, row] * gradients[:, column], layout.n_items)
                blocks[:, row, column] = blocks[:, column, row] = sums
            return blocks

        return sum_tasks(sums_in, runs_of(cells), layout.n_items * layout.width**2)

    def tabulate(self, table: Floats) -> Tabulation:
        curves = self._curves(table)
        points, counts = curves.knots.points, self._pass(curves, None)[1] * curves.probabilities
        weights = np.exp(-0.5 * points[0] ** 2)
        return Tabulation(curves.line[:, :1] * points, weights / weights.sum(), curves.probabilities, counts)

    def quadrature(self, table: Floats, finer: bool = False) -> Quadrature:
        return population_rule(self.sample.layout.factors, finer)

    def _curves(self, table: Floats) -> Curves:
        assert self.knots is not None
        return self.knots.curves(self.sample.layout, table)

    def _persons(self, curves: Curves, run: slice, sites: Sites | None = None) -> Persons:
        cells = self.sample.cells
        own = None if sites is None else sites[cells.starts[run.start] : cells.starts[run.stop]]
        return Persons(curves, cells.run(run), own)
