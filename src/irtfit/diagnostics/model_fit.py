"""`model_fit`: how well the model reproduces the relations between pairs of items."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from irtfit.arrays import Flags, Floats
from irtfit.diagnostics import m2
from irtfit.diagnostics.analysis import FALSE_DISCOVERY_RATE, fitted_data
from irtfit.diagnostics.bootstrap import benjamini_hochberg
from irtfit.diagnostics.design import Design
from irtfit.diagnostics.pairs import PairMoments, pair_moments
from irtfit.display import Block, Displayed, decimals, p_value, table_of
from irtfit.engine.grid import Grid
from irtfit.engine.search import Search
from irtfit.errors import counted, listing
from irtfit.fitting.fit import Fit
from irtfit.models.parameters import Parameters
from irtfit.parallel import using

DEPENDENT_Q3 = 0.2
_LEAST_PERSONS = 30
"""Behind a pair."""
_LEAST_PERSONS_FOR_M2 = 100
_MOST_ITEMS = 3000


@dataclass(frozen=True, repr=False, eq=False)
class ModelFit(Displayed):
    """A statistic that cannot be computed is NaN, and `absent` says why."""

    model: str
    reliability: list[float]
    """Of each factor's EAP scores: their variance over that plus their mean squared error."""
    absent: dict[str, str]
    pairs: pd.DataFrame
    """The locally dependent pairs, worst first: `item_1`, `item_2`, `q3` (adjusted), `n` and `p_adjusted`."""
    q3: pd.DataFrame
    """Items x items: the residuals' correlations, less their mean."""
    srmsr: float = math.nan
    m2: float = math.nan
    df: float = math.nan
    p: float = math.nan
    rmsea: float = math.nan
    rmsea_interval: tuple[float, float] = (math.nan, math.nan)
    """90%."""

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "q3"}

    def blocks(self) -> list[Block]:
        sentences = [f"{name} is absent: {reason}." for name, reason in self.absent.items()]
        if not math.isnan(self.srmsr):
            sentences.insert(0, f"SRMSR is {self.srmsr:.3f}.")
        if not math.isnan(self.m2):
            low, high = self.rmsea_interval
            sentences.insert(
                0,
                f"M2 is {self.m2:,.1f} on {self.df:,.0f} degrees of freedom (p {p_value(self.p)}). "
                f"RMSEA is {self.rmsea:.3f} (90% interval {low:.3f} to {high:.3f}).",
            )
        sentences.append(f"The scores' reliability is {listing(f'{r:.2f}' for r in self.reliability)}.")
        if self.pairs.empty:
            sentences += ["No pair of items is locally dependent."] * ("Q3" not in self.absent)
        text = f"Overall fit of {self.model}: {' '.join(sentences)}"
        if self.pairs.empty:
            return [text]
        title = f"{counted(len(self.pairs), 'pair')} of items share more than the model explains"
        formats = {"q3": decimals(2), "n": decimals(0), "p_adjusted": p_value}
        return [text, table_of(self.pairs, title, formats, most_rows=12)]


def model_fit(fit: Fit, *, jobs: int = -1) -> ModelFit:
    """M2, RMSEA, SRMSR, reliability, and the pairs of items that are locally dependent."""
    search, calibration = fitted_data(fit)[1].search, fit.model.calibration
    design = Design.of(calibration, search.sample.matrix)
    is_used = design.answered >= _LEAST_PERSONS
    names = calibration.codebook.index[calibration.is_fitted][is_used]
    with using(jobs):
        theta, errors = calibration.abilities(search.sample.matrix, "eap")
        theta, errors = (values[np.isfinite(theta[:, 0])] for values in (theta, errors))
        spread = np.average((theta - np.average(theta, 0, design.weights)) ** 2, 0, design.weights)
        reliability = (spread / (spread + np.average(errors**2, 0, design.weights))).tolist()

        scores = (design.matrix.answers % design.matrix.n_levels).astype(float)
        reason = f"it takes at most {_MOST_ITEMS:,} items" if len(names) > _MOST_ITEMS else ""
        observed = None if reason else pair_moments(design, scores, is_used)
        if observed is None or not (is_pair := np.triu(observed.persons >= _LEAST_PERSONS, 1)).any():
            reason = reason or f"no pair of items has {_LEAST_PERSONS} persons"
            no_pairs = pd.DataFrame(columns=["item_1", "item_2", "q3", "n", "p_adjusted"])
            return ModelFit(
                fit.name, reliability, dict.fromkeys(["M2", "SRMSR", "Q3"], reason), no_pairs, pd.DataFrame()
            )
        residuals = scores - _expected_scores(design, calibration.parameters, theta)
        pairs, q3 = _local_dependence(pair_moments(design, residuals, is_used), is_pair, names)
        grid = search.grid_for_x(0.8 * search.spacing, search.radius + 0.5)
        tested = _Pairs(design, is_used, is_pair, observed)
        srmsr = _srmsr(tested, search, grid)
    # Outside `using`, so that the large factorisation may use BLAS's own threads.
    found, reason = _m2(tested, search, grid)
    return ModelFit(fit.name, reliability, {"M2": reason} if reason else {}, pairs, q3, srmsr, **found)


def _expected_scores(design: Design, parameters: Parameters, theta: Floats) -> Floats:
    cells = design.cell_of_answer[design.matrix.answers]
    eta = parameters.at_responses(cells, theta, design.matrix.lengths)[1]
    expected = np.empty(len(cells))
    for group, chosen, shape, _ in design.layout.by_group(parameters.table, cells):
        expected[chosen] = group.family.probabilities(eta[chosen, None], shape)[:, :, 0] @ np.arange(
            group.categories
        )
    return expected


def _local_dependence(
    residuals: PairMoments, is_pair: Flags, names: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Yen's Q3, less its mean, which estimating the abilities makes negative."""
    from scipy.special import ndtr

    q3 = np.where(is_pair | is_pair.T, residuals.correlations, np.nan)
    first, second = np.nonzero(is_pair & np.isfinite(q3))
    q3 -= q3[first, second].sum() / max(len(first), 1)
    values, persons = q3[first, second], residuals.persons[first, second]
    adjusted = benjamini_hochberg(ndtr(-values * np.sqrt(persons - 1)))
    chosen = np.flatnonzero((values > DEPENDENT_Q3) & (adjusted < FALSE_DISCOVERY_RATE))
    chosen = chosen[np.argsort(-values[chosen], kind="stable")]
    columns = {"item_1": names[first[chosen]], "item_2": names[second[chosen]], "q3": values[chosen]}
    return pd.DataFrame({**columns, "n": persons[chosen], "p_adjusted": adjusted[chosen]}), pd.DataFrame(
        q3, names, names
    )


@dataclass(frozen=True)
class _Pairs:
    """The pairs with enough persons, among the items with enough, and what was observed of them."""

    design: Design
    is_used: Flags
    is_pair: Flags
    observed: PairMoments


def _srmsr(pairs: _Pairs, search: Search, grid: Grid) -> float:
    design = pairs.design
    probabilities = search.unknowns.probabilities(search.x, grid.nodes)
    means, variances = (values[pairs.is_used] for values in m2.score_moments(design, probabilities))
    centred = means - (means @ grid.weights)[:, None]
    covariance = (centred * grid.weights) @ centred.T
    scale = np.sqrt(covariance.diagonal() + variances @ grid.weights)
    gaps = (pairs.observed.correlations - covariance / np.outer(scale, scale))[pairs.is_pair]
    return float(np.sqrt(np.nansum(gaps**2) / max(np.isfinite(gaps).sum(), 1)))


def _m2(pairs: _Pairs, search: Search, grid: Grid) -> tuple[dict[str, Any], str]:
    from scipy.special import chdtrc, chndtr, chndtrinc

    moments = m2.Moments(pairs.design, *np.nonzero(pairs.is_pair))
    if pairs.design.matrix.n_persons < _LEAST_PERSONS_FOR_M2 or not pairs.is_used.all():
        return {}, f"too few persons; it needs {_LEAST_PERSONS_FOR_M2}, and {_LEAST_PERSONS} for each item"
    if len(moments) > m2.MOST_MOMENTS:
        return {}, f"its matrix would have {len(moments):,} rows, and the limit is {m2.MOST_MOMENTS:,}"
    if len(moments) <= search.unknowns.count:
        return {}, "no degrees of freedom"
    try:
        value, df, persons = m2.m2(moments, search, grid, pairs.observed.products)
    except np.linalg.LinAlgError:
        return {}, "its matrix is singular, as when an item repeats another"

    def rmsea(excess: float) -> float:
        return math.sqrt(max(excess, 0) / (df * (persons - 1)))

    ends = [
        float(chndtrinc(value, df, level)) if chndtr(value, df, 0) > level else 0.0 for level in (0.95, 0.05)
    ]
    found = {"m2": value, "df": df, "p": float(chdtrc(df, value)), "rmsea": rmsea(value - df)}
    return found | {"rmsea_interval": tuple(map(rmsea, ends))}, ""
