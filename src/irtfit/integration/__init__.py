"""Integrals over the trait. Other layers choose no method, and see no node of a posterior."""

from irtfit.arrays import Ints
from irtfit.data.matrix import ResponseMatrix
from irtfit.integration.grid.integrator import GridIntegrator
from irtfit.integration.grid.posteriors import GridPosteriors, exact_quadrature
from irtfit.integration.interface import Integrator, Posteriors
from irtfit.integration.sample import Sample
from irtfit.models.parameters import Parameters

__all__ = ["exact_quadrature", "integrator_for", "posteriors_of"]


def integrator_for(sample: Sample) -> Integrator:
    """It is yet to be prepared."""
    return GridIntegrator.of(sample)


def posteriors_of(parameters: Parameters, cell_of_answer: Ints, matrix: ResponseMatrix) -> Posteriors:
    return GridPosteriors(parameters, cell_of_answer, matrix)
