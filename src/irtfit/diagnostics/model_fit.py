"""`model_fit`: how well the model reproduces the relations between pairs of items."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from irtfit.diagnostics import m2
from irtfit.diagnostics.analysis import fitted_data
from irtfit.diagnostics.design import LEAST_PERSONS, NOT_FOR_TRIALS, Design
from irtfit.diagnostics.pairs import PairMoments, pair_moments
from irtfit.diagnostics.residuals import PAIR_COLUMNS, Residuals
from irtfit.display import Block, Displayed, decimals, p_value, table_of
from irtfit.errors import counted, listing
from irtfit.fitting.fit import Fit
from irtfit.parallel import using

_LEAST_PERSONS_FOR_M2 = 100
_MOST_ITEMS = 3000
_REPORTED = (
    "model",
    "reliability",
    "absent",
    "pairs",
    "srmsr",
    "m2",
    "df",
    "p",
    "rmsea",
    "rmsea_interval",
    "cfi",
    "tli",
)


@dataclass(frozen=True, repr=False, eq=False)
class ModelFit(Displayed):
    """A statistic that cannot be computed is NaN, and `absent` says why.

    Those that need the persons' scores are worked out on first use.
    """

    model: str
    absent: dict[str, str]
    _residuals: Residuals
    srmsr: float = math.nan
    m2: float = math.nan
    df: float = math.nan
    p: float = math.nan
    rmsea: float = math.nan
    rmsea_interval: tuple[float, float] = (math.nan, math.nan)
    """90%."""
    cfi: float = math.nan
    tli: float = math.nan
    """Both compare M2 with that of independent items."""

    @cached_property
    def reliability(self) -> list[float]:
        """Of each factor's EAP scores: their variance over that plus their mean squared error."""
        return self._residuals.reliability()

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Locally dependent pairs, worst first: `item_1`, `item_2`, `q3` (adjusted), `n`, `p_adjusted`."""
        return (
            pd.DataFrame(columns=PAIR_COLUMNS) if "Q3" in self.absent else self._residuals.dependent_pairs()
        )

    @cached_property
    def q3(self) -> pd.DataFrame:
        """Items x items: the residuals' correlations, less their mean."""
        names = self._residuals.names
        return pd.DataFrame() if "Q3" in self.absent else pd.DataFrame(self._residuals.q3, names, names)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _REPORTED}

    def blocks(self) -> list[Block]:
        sentences = [f"{name} is absent: {reason}." for name, reason in self.absent.items()]
        if not math.isnan(self.srmsr):
            sentences.insert(0, f"SRMSR is {self.srmsr:.3f}.")
        if not math.isnan(self.m2):
            low, high = self.rmsea_interval
            sentences.insert(
                0,
                f"M2 is {self.m2:,.1f} on {self.df:,.0f} degrees of freedom (p {p_value(self.p)}). "
                f"RMSEA is {self.rmsea:.3f} (90% interval {low:.3f} to {high:.3f})."
                + f" CFI is {self.cfi:.3f} and TLI {self.tli:.3f}."
                * (not math.isnan(self.cfi)),
            )
        sentences.append(f"The scores' reliability is {listing((f'{r:.2f}' for r in self.reliability), 30)}.")
        if self.pairs.empty:
            sentences += ["No pair of items is locally dependent."] * ("Q3" not in self.absent)
        text = f"Overall fit of {self.model}: {' '.join(sentences)}"
        if self.pairs.empty:
            return [text]
        title = f"{counted(len(self.pairs), 'pair')} of items share more than the model explains"
        formats = {"q3": decimals(2), "n": decimals(0), "p_adjusted": p_value}
        return [text, table_of(self.pairs, title, formats, most_rows=12)]


def model_fit(fit: Fit, *, jobs: int = -1) -> ModelFit:
    """M2, RMSEA, CFI, TLI, SRMSR, reliability, and the pairs of items that are locally dependent."""
    solution, calibration = fitted_data(fit)[1], fit.model.calibration
    design = Design.of(calibration, solution.sample.matrix)
    residuals = Residuals(calibration, solution.sample.matrix, design, jobs)

    def without_pairs(reason: str) -> ModelFit:
        return ModelFit(fit.name, dict.fromkeys(["M2", "SRMSR", "Q3"], reason), residuals)

    if design.has_enough.sum() > _MOST_ITEMS:
        return without_pairs(f"it takes at most {_MOST_ITEMS:,} items")
    with using(jobs):
        observed = pair_moments(design, design.has_enough)
        if not observed.has_enough.any():
            return without_pairs(f"no pair of items has {LEAST_PERSONS} persons")
        if design.matrix.has_trials:  # Q3 needs only residuals, and takes their means.
            return ModelFit(fit.name, dict.fromkeys(["M2", "SRMSR"], NOT_FOR_TRIALS), residuals)
        model = m2.AtPoints(design, solution)
        srmsr, (found, reason) = _srmsr(design, observed, model), _m2(design, observed, model)
    return ModelFit(fit.name, {"M2": reason} if reason else {}, residuals, srmsr, **found)


def _srmsr(design: Design, observed: PairMoments, model: m2.AtPoints) -> float:
    means, variances, rule = model.means[design.has_enough], model.variances[design.has_enough], model.rule
    centred = means - (means @ rule.weights)[:, None]
    covariance = (centred * rule.weights) @ centred.T
    scale = np.sqrt(covariance.diagonal() + variances @ rule.weights)
    gaps = (observed.correlations - covariance / np.outer(scale, scale))[observed.has_enough]
    return float(np.sqrt(np.nansum(gaps**2) / max(np.isfinite(gaps).sum(), 1)))


def _m2(design: Design, observed: PairMoments, model: m2.AtPoints) -> tuple[dict[str, Any], str]:
    from scipy.special import chdtrc, chndtr, chndtrinc

    moments = m2.Moments(design, *np.nonzero(observed.has_enough))
    if design.matrix.n_persons < _LEAST_PERSONS_FOR_M2 or not design.has_enough.all():
        return {}, f"too few persons; it needs {_LEAST_PERSONS_FOR_M2}, and {LEAST_PERSONS} for each item"
    if len(moments) > m2.MOST_MOMENTS:
        return {}, f"its matrix would have {len(moments):,} rows, and the limit is {m2.MOST_MOMENTS:,}"
    if len(moments) <= model.solution.map.count:
        return {}, "no degrees of freedom"
    try:
        value, df, persons = m2.m2(moments, model, observed.products)
    except np.linalg.LinAlgError:
        return {}, "its matrix is singular, as when an item repeats another"

    def rmsea(excess: float) -> float:
        return math.sqrt(max(excess, 0) / (df * (persons - 1)))

    ends = [
        float(chndtrinc(value, df, level)) if chndtr(value, df, 0) > level else 0.0 for level in (0.95, 0.05)
    ]
    found = {"m2": value, "df": df, "p": float(chdtrc(df, value)), "rmsea": rmsea(value - df)}
    found |= _comparative_fit(design, observed, value, df)
    return found | {"rmsea_interval": tuple(map(rmsea, ends))}, ""


def _comparative_fit(design: Design, observed: PairMoments, value: float, df: int) -> dict[str, float]:
    """CFI and TLI. The M2 of independent items is the pairs' sum of n r^2, each a degree of freedom."""
    effective_share = design.weights.sum() / (design.weights**2).sum()
    terms = (observed.persons * observed.correlations**2)[observed.has_enough]
    null, null_df = float(np.nansum(terms) * effective_share), len(terms)
    if null <= null_df:  # The items have nothing in common to explain.
        return {}
    return {
        "cfi": 1 - min(max(value - df, 0) / (null - null_df), 1),
        "tli": (null / null_df - value / df) / (null / null_df - 1),
    }
