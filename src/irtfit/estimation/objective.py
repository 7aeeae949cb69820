"""What a fit maximises: the marginal log-likelihood, plus any log-prior."""

from dataclasses import dataclass

from irtfit.arrays import Floats
from irtfit.integration.interface import Integrator
from irtfit.models.parameter_map import ParameterMap


@dataclass(frozen=True)
class Evaluation:
    """The objective at `x`."""

    x: Floats
    value: float
    gradient: Floats
    information: Floats
    """Blocks x columns x columns: each block's own information, were the abilities known."""
    loglik: float
    noise: float = 0.0
    """Changes of `value` smaller than this are not to be trusted."""


def evaluate(integrator: Integrator, parameter_map: ParameterMap, x: Floats) -> Evaluation:
    """Without the log-prior."""
    found = integrator.integrate(parameter_map.standard_table(x))
    gradient = parameter_map.chain_gradients(x, found.gradient[None])[0]
    return Evaluation(
        x,
        found.loglik,
        gradient,
        parameter_map.chain_information(x, found.information),
        found.loglik,
        found.noise,
    )
