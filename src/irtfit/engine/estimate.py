"""From responses to the highest maximum, with several starts where maxima may differ."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from irtfit.arrays import Floats
from irtfit.engine.likelihood import Sample
from irtfit.engine.search import TOLERANCE, Convergence, Priors, Search
from irtfit.engine.starts import plain_start, residual_factors, signed_start, with_further_factors
from irtfit.models import rotation
from irtfit.models.parameters import Parameters
from irtfit.models.unknowns import STEEP_SLOPE, Unknowns


@dataclass(frozen=True)
class Estimate:
    search: Search
    """At rest on the maximum, in the reported orientation."""
    loglik: float
    convergence: Convergence

    @property
    def parameters(self) -> Parameters:
        return self.search.unknowns.parameters(self.search.x)


def estimate(sample: Sample, unknowns: Unknowns, priors: Priors, tolerance: float = TOLERANCE) -> Estimate:
    def finished(search: Search) -> Estimate:
        return Estimate(search, *search.finish(tolerance))

    if unknowns.rotatable:
        searches = _exploratory_searches(sample, unknowns, priors)
        best = finished(_most_promising(searches))
    else:
        start = signed_start if priors == "learned" else plain_start
        searches = [_begin(sample, unknowns, priors, start(sample, unknowns))]
        best = finished(searches[0])
        for x in _rival_starts(best.search):
            searches.append(_begin(sample, unknowns, priors, x))
            rival = finished(searches[-1])
            best = rival if rival.loglik > best.loglik + 0.01 else best
    _orient(best.search)
    passes = sum(search.climber.passes for search in searches)
    return replace(best, convergence=replace(best.convergence, passes=passes, starts=len(searches)))


def _begin(sample: Sample, unknowns: Unknowns, priors: Priors, x: Floats) -> Search:
    search = Search(sample, unknowns, priors, x)
    if priors or unknowns.layout.factors > 1:
        search.approach()
    return search


def _exploratory_searches(sample: Sample, unknowns: Unknowns, priors: Priors) -> list[Search]:
    """Searches that add the further factors to a one-factor fit, in each promising way."""
    simple = unknowns.with_first_factor_only()
    first = Search(sample, simple, priors, plain_start(sample, simple))
    first.approach(tolerance=1.0)
    return [
        _begin(sample, unknowns, priors, with_further_factors(first.x, slopes, unknowns))
        for slopes in residual_factors(first, unknowns.layout.factors - 1)
    ]


def _most_promising(searches: list[Search]) -> Search:
    if len(searches) == 1:
        return searches[0]
    return max(searches, key=lambda s: s.loglik(s.grid_for_x(s.spacing, s.radius)))


def _rival_starts(search: Search) -> Iterator[Floats]:
    """Further starts, where a one-factor maximum shows signs of being only a local one."""
    unknowns, items = search.unknowns, search.unknowns.mean_row
    if unknowns.layout.factors > 1 or items < 5 or not unknowns.free[:items, 0].all():
        return
    sizes = np.sort(np.abs(search.x[:items, 0]))
    # One factor fitted to unrelated scales follows one of them, and leaves the other slopes flat.
    if sizes[items // 3] < 0.35 * min(sizes[-2], 1.5):
        x = plain_start(search.sample, unknowns)
        x[:items, :1] = residual_factors(search, 1)[0]
        yield x
    # With guessing, a sample in which one slope runs away has maxima where others do instead.
    if sizes[-1] > STEEP_SLOPE and "guessing" in unknowns.layout.kinds and items <= 100:
        for seed in range(3):
            x = plain_start(search.sample, unknowns)
            stretch = np.random.default_rng(seed).uniform(0.8, 3, (items, 1))
            x[:items] *= np.where(unknowns.free[:items], stretch, 1)
            x[:items, 0] *= np.sign(search.x[:items, 0])
            yield np.minimum(x, unknowns.upper)


def _orient(search: Search) -> None:
    """Rotate and reflect the factors into the reported basis, wherever that changes nothing else."""
    unknowns, x = search.unknowns, search.x
    items, factors = unknowns.mean_row, unknowns.layout.factors
    if unknowns.rotatable:
        x[:items, :factors] = rotation.rotate(x[:items, :factors])
    elif search.penalty is None or "slope" not in search.penalty.given:
        signs = np.where(unknowns.unit_variance, rotation.orientation(x[:items, :factors]), 1.0)
        x[:items, :factors] *= signs
        if unknowns.has_more_rows:
            x[items, :factors] *= signs
            root = x[unknowns.root_rows, :factors]
            root *= signs[:, None]
            root *= np.where(np.diag(root) < 0, -1.0, 1.0)
    x += 0.0  # Turns each -0.0 into 0.0.
