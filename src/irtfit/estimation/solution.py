"""A maximum, frozen: all that standard errors, tests and the bootstrap start from."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from irtfit.arrays import Flags, Floats
from irtfit.estimation.bounds import Bounds
from irtfit.estimation.lbfgs import Stop
from irtfit.estimation.log_prior import LogPrior
from irtfit.estimation.objective import Evaluation, evaluate
from irtfit.estimation.search import Outcome, Search
from irtfit.integration.interface import Integrator
from irtfit.integration.sample import Sample
from irtfit.models.parameter_map import ParameterMap, slope_bound
from irtfit.models.parameters import Parameters


@dataclass(frozen=True)
class Convergence:
    """How a fit went."""

    converged: bool
    reason: str
    gradient: float
    """The gradient's length, in standard errors."""
    passes: int
    starts: int
    nodes: int
    grid_error: float
    """The numerical error of the log-likelihood: its change on a finer grid, or its sampling error."""


@dataclass(frozen=True, eq=False)
class Solution:
    map: ParameterMap
    x: Floats
    """The estimates, which cannot be written to."""
    loglik: float
    convergence: Convergence
    _integrator: Integrator
    _prior: LogPrior | None

    @classmethod
    def at_the_end_of(
        cls, search: Search, outcome: Outcome, x: Floats, passes: int, starts: int
    ) -> "Solution":
        """`x` is the search's own, or the same model in another basis."""
        x.flags.writeable = False
        gradient, stop = math.sqrt(max(search.optimiser.gradient_length, 0)), outcome.stop
        record = Convergence(
            stop is Stop.GRADIENT,
            stop.value,
            gradient,
            passes,
            starts,
            outcome.nodes,
            outcome.error,
        )
        return cls(search.map, x, outcome.loglik, record, search.integrator, search.prior)

    @property
    def sample(self) -> Sample:
        return self._integrator.sample

    @cached_property
    def parameters(self) -> Parameters:
        return self.map.parameters(self.x.copy())

    @cached_property
    def table(self) -> Floats:
        """The standard table, which is what `integrator` takes."""
        return self.map.standard_table(self.x.copy())

    @cached_property
    def integrator(self) -> Integrator:
        return self._integrator.prepared(self.table)

    @property
    def has_priors(self) -> bool:
        return self._prior is not None

    def describe_priors(self) -> dict[str, str]:
        """Each prior as it was used, by the name of its parameter."""
        return self._prior.describe(self.x) if self._prior else {}

    def log_prior(self, x: Floats) -> Evaluation:
        found = Evaluation(x, 0.0, np.zeros(x.shape), np.zeros((*x.shape, x.shape[1])), 0.0)
        return self._linked_prior.added_to(found) if self._linked_prior else found

    def objective(self, x: Floats) -> Evaluation:
        """What was maximised, at values near the estimates."""
        found = evaluate(self.integrator, self.map, x.copy())
        return self._linked_prior.added_to(found) if self._linked_prior else found

    @cached_property
    def _linked_prior(self) -> LogPrior | None:
        return self._prior and self._prior.linked_to(self.x)

    @cached_property
    def is_at_limit(self) -> Flags:
        """The entries of `x` that sit on a bound of their own."""
        return self.map.free & ((self.x <= self.map.lower) | (self.x >= self.map.upper))

    @cached_property
    def outward(self) -> Floats:
        """Like `x`: for each block whose slopes are at their bound, the direction that it forbids."""
        steep = Bounds(self.map, slope_bound(self.map.layout.factors)).at_slope_bound(self.x.copy())
        return np.zeros(self.x.shape) if steep is None else steep[0]

    def pattern_gradients(self, patterns: slice) -> Floats:
        """Some of `sample`'s patterns x the free entries of `x`: the gradients of their log-likelihoods."""
        is_parameter, gradients = (
            self.map.layout.is_parameter,
            self.integrator.gradients(self.table, patterns),
        )
        tables = np.zeros((len(gradients), *is_parameter.shape))
        tables[:, is_parameter] = gradients
        return self.map.chain_gradients(self.x, tables)[:, self.map.free]

    def on(self, sample: Sample) -> "Solution":
        """The same estimates, for other responses to the same items."""
        return self if sample is self.sample else replace(self, _integrator=self._integrator.on(sample))

    def refit(self, sample: Sample, tolerance: float) -> "Solution":
        """The maximum for other responses, from here, with the same priors and an unchecked integral."""
        search = Search(self._integrator.on(sample), self.map, self._prior, self.x)
        top, stop = search.climb(tolerance)
        found = Solution.at_the_end_of(
            search, Outcome(top.loglik, math.nan, 0, stop), search.x, search.optimiser.passes, 1
        )
        found.__dict__["integrator"] = search.integrator  # Nothing was rotated, so it still serves.
        return found
