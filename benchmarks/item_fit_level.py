"""False alarms and power of the item-fit statistics. See docs/item-fit.md.

Usage: python benchmarks/item_fit_level.py [power] [m2] [level]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import irtfit
from irtfit.diagnostics.item_fit import DEFAULT_STATISTICS

CHI_SQUARES = ["bock", "yen", "wright_mead", "g2", "s_x2"]
SHAPES = [(10, 2000), (20, 500), (20, 10_000), (75, 1000)]
ITEMS_PER_CELL = 1000
REPLICATES = 100


def draw(rng, model, items, persons, missing=0.0):
    """Responses under the true model, and the abilities behind them."""
    theta = rng.normal(size=(persons, 1))
    slopes = np.ones(items) if model == "rasch" else rng.lognormal(0.2, 0.3, items)
    latent = theta * slopes + rng.normal(0, 0.9, items) + rng.logistic(size=(persons, items))
    responses = (latent[:, :, None] > ([-1.3, 0, 1.3] if model == "grm" else [0])).sum(axis=2).astype(float)
    if model == "3pl":
        responses[rng.random(responses.shape) < rng.uniform(0.1, 0.25, items)] = 1
    return np.where(rng.random(responses.shape) < missing, np.nan, responses), theta[:, 0]


def quiet_fit(responses, model):
    with warnings.catch_warnings(action="ignore", category=irtfit.FitWarning):
        return irtfit.fit(responses, model, jobs=1)


def _under_truth(model, items, persons, missing, seed):
    rng = np.random.default_rng([seed, items, persons, len(model), int(missing > 0)])
    fit = quiet_fit(draw(rng, model, items, persons, missing)[0], model)
    return irtfit.item_fit(fit, CHI_SQUARES, seed, jobs=1, replicates=REPLICATES).table


def level():
    """The share of items with p < .05 under the true model."""
    for missing in (0, 0.3):
        for items, persons in SHAPES:
            for model in ("rasch", "2pl", "3pl", "grm"):
                samples = range(-(-(ITEMS_PER_CELL if persons < 10_000 else 600) // items))
                tables = Parallel(-1)(
                    delayed(_under_truth)(model, items, persons, missing, s) for s in samples
                )
                p = pd.concat(tables).groupby("statistic")["p"].agg(lambda p: (p.dropna() < 0.05).mean())
                shares = " | ".join(f"{100 * p[name]:.1f}" for name in CHI_SQUARES)
                print(f"| {items} x {persons:,} | {missing:.0%} | {model} | {shares} |", flush=True)


def _with_planted_items(seed, planted):
    rng = np.random.default_rng(seed)
    responses, theta = draw(rng, "2pl", 20, 2000)
    if planted:
        responses[:, 0] = rng.random(2000) < 0.15 + 0.7 * np.exp(-((theta - 0.3) ** 2))
        responses[:, 1] = rng.random(2000) < 0.35 + 0.65 * special.expit(3.5 * (theta - 0.7))
    table = irtfit.item_fit(quiet_fit(responses, "2pl"), "all", seed, jobs=1).table
    kinds = {"Item_1": "non-monotone", "Item_2": "floor"} if planted else {}
    return table.assign(
        seed=seed, kind=[kinds.get(item, "good, beside" if planted else "all good") for item in table["item"]]
    )


def power():
    """Flags in 100 samples of 2,000 x 20 with two misshapen items, and in 50 without."""
    cases = [(seed, seed < 100) for seed in range(150)]
    table = pd.concat(Parallel(-1)(delayed(_with_planted_items)(*case) for case in cases))
    flags = table.pivot(index=["kind", "seed", "item"], columns="statistic", values="flagged")
    flags["default"] = flags[list(DEFAULT_STATISTICS)].any(axis=1)
    good = table[table["kind"] == "all good"]
    alarms = (
        (good[["p_chi2", "p"]] < 0.05).where(good[["p_chi2", "p"]].notna()).groupby(good["statistic"]).mean()
    )
    print((100 * flags.groupby("kind").mean().T.join(alarms.astype(float))).round(1).to_string())


def m2():
    """The share of 1,000 samples of 1,000 x 12 in which M2 rejects the true model, with 20% missing."""
    for model in ("rasch", "2pl", "3pl", "grm"):
        fits = (
            quiet_fit(draw(np.random.default_rng(s), model, 12, 1000, 0.2)[0], model) for s in range(1000)
        )
        print(model, np.mean([irtfit.model_fit(fit).p < 0.05 for fit in fits]))


if __name__ == "__main__":
    for section in sys.argv[1:] or ["power", "m2", "level"]:
        print(f"\n== {section}", flush=True)
        {"level": level, "power": power, "m2": m2}[section]()
