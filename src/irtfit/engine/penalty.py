"""Priors on item parameters, as a penalty on the likelihood.

A learned prior is normal. Its centre is the mean of the items' estimates, and its spread comes from
MacKay's evidence approximation, which allows for the noise in each estimate.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from irtfit.arrays import Flags, Floats, Ints
from irtfit.compiling import compiled
from irtfit.engine.frame import Frame
from irtfit.engine.likelihood import Point
from irtfit.errors import InputError
from irtfit.models.priors import Prior, parse_prior
from irtfit.models.unknowns import Unknowns

_USUAL_SPREAD, _USUAL_SPREAD_OF_EXTRAS = {"slope": 0.5, "intercept": 1.5}, 0.08
_USUAL_SPREAD_WEIGHT = 2.0
"""The usual spread counts as this many items, so that a short test cannot learn a spread of 0."""
_VARIATION_PER_ROOT_RESPONSE, _LEAST_SLOPE = 0.1, 0.01
"""The slopes' spread is at most this share of their size, times the root of the responses to an item.

With a dozen responses or fewer, slopes that fit noise widen the prior, which lets them fit more noise.
"""
_SETTLED = 0.02


def _usual_spread(kind: str) -> float:
    return _USUAL_SPREAD.get(kind, _USUAL_SPREAD_OF_EXTRAS)


@dataclass
class _Learned:
    """A normal prior on one number an item: a slope, the mean intercept, or an extra such as guessing."""

    kind: str
    rows: Ints
    weights: Floats
    """Rows x columns. An item's number is its row of `x` times these."""
    spread: float

    def values(self, x: Floats) -> Floats:
        return np.einsum("jv,jv->j", x.take(self.rows, axis=0), self.weights)


@compiled
def _add_normal(
    values: Floats, rows: Ints, weights: Floats, spread: float, gradient: Floats, information: Floats
) -> float:
    """Add the derivatives of a `_Learned` prior, centred on the mean of `values`. Returns its log-density."""
    centre = log_density = 0.0
    for at in range(len(rows)):
        centre += values[at] / len(rows)
    for at in range(len(rows)):
        gap = (values[at] - centre) / spread
        log_density -= 0.5 * gap * gap
        for i in range(weights.shape[1]):
            gradient[rows[at], i] -= gap * weights[at, i] / spread
            for j in range(weights.shape[1]):
                information[rows[at], i, j] += weights[at, i] * weights[at, j] / (spread * spread)
    return log_density


class Penalty:
    def __init__(
        self, priors: str | Mapping[str, str], unknowns: Unknowns, persons: float, counts: Floats
    ) -> None:
        """`counts` has the number of responses in each cell."""
        layout = unknowns.layout
        self._steps_per_item = float(counts @ (layout.categories - 1)[layout.item_of_cell]) / layout.n_items
        self._most_variation = _VARIATION_PER_ROOT_RESPONSE * math.sqrt(self._steps_per_item)
        self._persons = persons
        texts = dict.fromkeys(layout.kinds, priors) if isinstance(priors, str) else priors
        self.given: dict[str, tuple[Flags, Prior]] = {}
        self._learned: list[_Learned] = []
        for kind in (kind for kind in layout.kinds if kind in texts):
            entries = np.zeros_like(unknowns.free)
            entries[: layout.n_items] = layout.kinds[kind]
            if kind == "guessing" and unknowns.shared is not None:
                entries[-1, 0] = True
            entries &= unknowns.free
            if texts[kind] == "learned":
                self._add_learned(kind, entries, layout.factors)
            elif entries.any():
                self.given[kind] = entries, parse_prior(kind, texts[kind])

        lower = unknowns.lower.copy()
        for kind, (entries, prior) in self.given.items():
            if kind == "slope" and unknowns.rotatable and (prior.first or prior.needs_positive):
                raise InputError(
                    "Exploratory factors have no fixed directions, so a prior on their slopes "
                    "must be 'learned' or normal with a mean of 0."
                )
            if prior.needs_positive:
                lower[entries] = 1e-4
        self.unknowns = replace(unknowns, lower=lower)
        """With the bounds that keep each prior's density above zero."""
        self._frame: Frame

    def _add_learned(self, kind: str, entries: Flags, factors: int) -> None:
        columns, spread = np.arange(entries.shape[1]), _usual_spread(kind)
        if kind == "slope":  # They start near 1.
            spread = min(spread, self._most_variation)
        parts = [entries & (columns == k) for k in range(factors)] if kind == "slope" else [entries]
        for part in parts:
            if len(rows := np.flatnonzero(part.any(axis=1))) > 1:
                weights = part[rows] / part[rows].sum(axis=1, keepdims=True)
                self._learned.append(_Learned(kind, rows, weights, spread))

    def hold_frame(self, x: Floats) -> None:
        """Make the learned priors judge every later table as if it were on the scale of `x`.

        They then say nothing about the trait's origin and unit. With more items than persons they
        would otherwise shrink every slope and inflate the trait.
        """
        self._frame = Frame(self.unknowns, x, self._steps_per_item)

    def has_left_frame(self, x: Floats) -> bool:
        return bool(self._learned) and self._frame.is_unlike(x)

    def add_to(self, point: Point) -> Point:
        """The point with the log-prior added. Its arrays are changed in place."""
        value, gradient, information = point.value, point.gradient, point.information
        if self._learned:
            linked, chain = self._frame.link(point.x)
            pull = np.zeros(gradient.shape)
            for prior in self._learned:
                values = prior.values(linked)
                value += _add_normal(values, prior.rows, prior.weights, prior.spread, pull, information)
            gradient += chain(pull)
        for entries, given in self.given.values():
            densities, slopes, curvatures = given.log_density(point.x[entries])
            value += float(densities.sum())
            gradient[entries] += slopes
            rows, columns = np.nonzero(entries)
            information[rows, columns, columns] += curvatures
        return replace(point, value=value)

    def alone(self, x: Floats) -> Point:
        """The log-prior, with no data."""
        return self.add_to(Point(x, 0.0, np.zeros(x.shape), np.zeros((*x.shape, x.shape[1])), np.empty(0)))

    def learn(self, point: Point) -> bool:
        """Update the spreads from a penalised maximum. Returns whether they have settled."""
        if not self._learned:
            return True
        variances = self._variances(point)
        settled = True
        for kind in dict.fromkeys(prior.kind for prior in self._learned):
            priors = [prior for prior in self._learned if prior.kind == kind]
            # Rotatable factors have no identity, so their slopes share one spread.
            for sharing in [priors] if self.unknowns.rotatable else [[prior] for prior in priors]:
                squares = _USUAL_SPREAD_WEIGHT * _usual_spread(kind) ** 2
                determined = _USUAL_SPREAD_WEIGHT
                for prior in sharing:
                    noise = np.einsum("jv,jvw,jw->j", prior.weights, variances[prior.rows], prior.weights)
                    squares += len(noise) * prior.values(point.x).var()
                    determined += (len(noise) - 1) * (1 - noise / prior.spread**2).mean()
                spread = min(math.sqrt(squares / determined), self._widest(sharing, point.x))
                settled &= abs(spread / sharing[0].spread - 1) < _SETTLED
                for prior in sharing:
                    prior.spread = spread
        return settled

    def _widest(self, priors: list[_Learned], x: Floats) -> float:
        if priors[0].kind != "slope":
            return math.inf
        size = math.sqrt(np.mean([np.mean(prior.values(x) ** 2) for prior in priors]))
        return self._most_variation * max(size, _LEAST_SLOPE)

    def _variances(self, point: Point) -> Floats:
        """Each row's posterior covariance, roughly allowing for the abilities being unknown."""
        from_priors = self.alone(point.x).information
        from_data = point.information - from_priors
        layout = self.unknowns.layout
        slopes = self.unknowns.standard_table(point.x)[:, : layout.factors]
        by_eta = np.einsum(
            "jv,jvw,jw->j", layout.is_intercept, from_data[: layout.n_items], layout.is_intercept
        )
        test_information = by_eta @ (slopes**2).mean(axis=1) / self._persons
        free = self.unknowns.free[:, :, None] & self.unknowns.free[:, None]
        precision = from_data * test_information / (1 + test_information) + from_priors
        identity = np.eye(layout.width)
        return np.linalg.inv(np.where(free, precision + 1e-9 * identity, identity))

    def describe(self, x: Floats) -> dict[str, str]:
        """Each prior as it was used, by the name of its parameter."""
        described = {kind: str(prior) for kind, (_, prior) in self.given.items()}
        several = self.unknowns.layout.factors > 1
        for prior in self._learned:
            name = prior.kind
            if several and name == "slope":
                name += f"_{prior.weights[0].argmax() + 1}"
            described[name] = f"normal({prior.values(x).mean():.3g}, {prior.spread:.3g}), learned"
        return described
