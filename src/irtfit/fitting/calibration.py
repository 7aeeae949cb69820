"""Parameters together with the answers that they describe. It works on matrices, without labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from irtfit.arrays import Flags, Floats, Ints
from irtfit.data.codebook import Codebook
from irtfit.data.matrix import MISSING, ResponseMatrix
from irtfit.engine.estimate import Estimate, estimate
from irtfit.engine.likelihood import Sample
from irtfit.engine.modes import find_modes
from irtfit.engine.posterior import Posterior
from irtfit.errors import InputError, counted, listing
from irtfit.models.families import FAMILIES, UNIT_SLOPE
from irtfit.models.layout import Layout
from irtfit.models.parameters import Parameters
from irtfit.models.resolve import UnidentifiedError, families_of, resolve
from irtfit.models.spec import Spec
from irtfit.models.unknowns import Unknowns

SCORING_METHODS = ("eap", "map", "wle", "ml")


def require_scoring_method(method: object) -> str:
    if str(method).lower() not in SCORING_METHODS:
        raise InputError(f"Unknown scoring method '{method}'. The methods are {listing(SCORING_METHODS)}.")
    return str(method).lower()


@dataclass(frozen=True)
class Calibration:
    """Items with two or more kinds of answer have parameters, and each kind is one category."""

    codebook: Codebook
    counts: Ints
    """Items x levels: how often each answer was seen."""
    parameters: Parameters

    @cached_property
    def is_fitted(self) -> Flags:
        return np.count_nonzero(self.counts, axis=1) > 1

    @cached_property
    def cell_of_answer(self) -> Ints:
        return _cells_of(self.counts, self.parameters.layout)

    @cached_property
    def answer_of_cell(self) -> Ints:
        answers = np.flatnonzero(self.cell_of_answer >= 0)
        return answers[np.argsort(self.cell_of_answer[answers])]

    @cached_property
    def fallback(self) -> Floats:
        """The chance of each answer where parameters give none: half a response is added to each side."""
        return (self.counts + 0.5) / (self.counts.sum(axis=1, keepdims=True) + 1)

    @cached_property
    def is_possible(self) -> Flags:
        """Items x levels: the answers to which `level_chances` gives a chance."""
        is_open = ~self.is_fitted if self.counts.shape[1] == 2 else self.counts.sum(axis=1) == 0
        return (self.counts > 0) | is_open[:, None]

    @property
    def category_index(self) -> pd.MultiIndex:
        """The item and the category of each possible answer."""
        items, levels = np.nonzero(self.is_possible)
        labels = [self.codebook.index[items], pd.Index(self.codebook.labels)[levels]]
        return pd.MultiIndex.from_arrays(labels, names=["item", "category"])

    def posterior(self, matrix: ResponseMatrix) -> Posterior:
        return Posterior(self.parameters, self.cell_of_answer, matrix)

    def modelled(self, matrix: ResponseMatrix) -> ResponseMatrix:
        """Only the answers that have a cell. The others say nothing about ability."""
        if not matrix.counts.ravel()[self.cell_of_answer < 0].any():
            return matrix
        return matrix.responses(self.cell_of_answer[matrix.answers] >= 0)

    def count_unseen(self, matrix: ResponseMatrix) -> Ints:
        """For each item, the answers of a kind that the calibration never saw."""
        return (matrix.counts * (self.counts == 0)).sum(axis=1)

    def person_logliks(self, matrix: ResponseMatrix) -> Floats:
        logliks = self.posterior(matrix).means().logliks
        logliks[matrix.lengths == 0] = 0.0
        if self.count_unseen(matrix).any():
            losses = np.where(self.counts == 0, np.log(self.fallback), 0.0)
            logliks += matrix.sum_of_answers(losses.ravel())
        return logliks

    def abilities(self, matrix: ResponseMatrix, method: str) -> tuple[Floats, Floats]:
        """Persons x factors: estimates and standard errors; NaN for a person with nothing to go on."""
        matrix = self.modelled(matrix)
        theta, errors = self.posterior(matrix).eap()
        if method != "eap":
            persons, of_person = matrix.distinct_persons
            distinct = matrix if of_person is None else matrix.taken(persons)
            modes = find_modes(self.parameters, self.cell_of_answer, distinct, theta[persons], method)
            theta, errors = modes if of_person is None else (modes[0][of_person], modes[1][of_person])
        theta[matrix.lengths == 0] = errors[matrix.lengths == 0] = np.nan
        return theta, errors

    def level_chances(self, probabilities: Floats) -> Floats:
        """Items x levels x points, from cells x points. An item without parameters has a flat curve."""
        counts = self.counts
        if len(self.parameters.layout.groups) == 1 and len(probabilities) == counts.size:
            return probabilities.reshape(*counts.shape, -1)
        flat = (
            self.fallback
            if counts.shape[1] == 2
            else (counts + 1e-300) / (counts + 1e-300).sum(1, keepdims=True)
        )
        chances = np.repeat((flat * ~self.is_fitted[:, None])[:, :, None], probabilities.shape[1], axis=2)
        chances.reshape(counts.size, -1)[self.answer_of_cell] = probabilities
        return chances


def _cells_of(counts: Ints, layout: Layout) -> Ints:
    seen = counts > 0
    is_fitted = seen.sum(axis=1) > 1
    first_cell = np.zeros(len(counts), dtype=np.int64)
    first_cell[is_fitted] = layout.first_cell
    cells = first_cell[:, None] + seen.cumsum(axis=1) - 1
    return np.where(seen & is_fitted[:, None], cells, MISSING).ravel()


def with_standard_weights(matrix: ResponseMatrix) -> ResponseMatrix:
    """Weights that average 1 over those who responded. A person of weight 0 has no responses."""
    if matrix.weights is None:
        return matrix
    if not (weights := matrix.weights).all():
        matrix = matrix.responses(np.repeat(weights > 0, matrix.lengths))
    counted_weights = weights[matrix.lengths > 0]
    if len(counted_weights) == 0 or counted_weights.min() == counted_weights.max():
        return replace(matrix, weights=None)
    return replace(matrix, weights=weights * (matrix.lengths > 0) / counted_weights.mean())


def unknowns_for(matrix: ResponseMatrix, codebook: Codebook, spec: Spec) -> Unknowns:
    """What `spec` would estimate from these responses, or an error that says why it cannot."""
    categories = np.count_nonzero(matrix.counts, axis=1)
    if categories.max() > 2:
        _require_binary_where_needed(matrix.counts, codebook, spec)
    unknowns = resolve(spec, codebook.items, categories)
    if matrix.lengths.max() < 2:
        raise UnidentifiedError("No person has two responses, so nothing shows how the items are related.")
    return unknowns


def calibrate(matrix: ResponseMatrix, codebook: Codebook, spec: Spec) -> tuple[Calibration, Estimate]:
    """Fit `spec` to these responses alone. Whole fits, folds and replications all come through here."""
    matrix = with_standard_weights(matrix)
    unknowns = unknowns_for(matrix, codebook, spec)
    sample = Sample(matrix, unknowns.layout, _cells_of(matrix.counts, unknowns.layout))
    result = estimate(sample, unknowns, spec.priors)
    return Calibration(codebook, matrix.counts, result.parameters), result


def _require_binary_where_needed(counts: Ints, codebook: Codebook, spec: Spec) -> None:
    families = families_of(spec, codebook.items)
    faulty = [
        item
        for item in np.flatnonzero(np.count_nonzero(counts, axis=1) > 2).tolist()
        if not FAMILIES[UNIT_SLOPE.get(families[item], families[item])].polytomous
    ]
    if faulty:
        first = faulty[0]
        values = listing(
            (
                f"{value} ({counted(int(n), 'time')})"
                for value, n in zip(codebook.values, counts[first], strict=True)
                if n
            ),
            most=8,
        )
        others = f" So do {listing(codebook.items[item] for item in faulty[1:])}." if faulty[1:] else ""
        raise InputError(
            f"{families[first]} is for items with two responses, but {codebook.items[first]} has "
            f"{values}.{others} For partial credit or ratings use pcm, gpcm or grm. For raw "
            "multiple-choice answers give a `key`. For a code that means no response give `missing`."
        )
