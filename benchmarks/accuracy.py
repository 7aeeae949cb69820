"""Statistical checks that are too long for the tests. See docs/accuracy.md.

Usage: python benchmarks/accuracy.py [SECTION ...]
"""

import sys
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import spearmanr
from workloads import PUBLIC_DATA, binary, learning_log, with_gaps

import irtfit

KANG_COHEN = pd.read_csv(PUBLIC_DATA.parent / "reference" / "kang-cohen-2007-items.csv")


def respond(rng, theta, slopes, intercepts, guessing=0.0):
    chances = guessing + (1 - guessing) * expit(np.outer(theta, slopes) + intercepts)
    return (rng.random(chances.shape) < chances).astype(np.int8)


def coverage():
    """How often 95% intervals hold the true item parameters, in 400 samples."""
    slopes, intercepts = np.linspace(1, 2.2, 15), np.tile([-1.5, -1, -0.5, 0, 0.5], 3)
    cases = [
        ("rasch", 1000, 0, False),
        ("2pl", 1000, 0, False),
        ("2pl", 1000, 0, True),
        ("3pl", 10_000, 0.2, False),
    ]
    for model, persons, guessing, weighted in cases:
        truth = {
            "slope": slopes if model != "rasch" else np.ones(15),
            "intercept": intercepts,
            "guessing": guessing,
        }
        hits = []
        for seed in range(400):
            rng = np.random.default_rng(seed)
            responses = respond(rng, rng.normal(size=persons), *truth.values())
            weights = rng.lognormal(0, 0.6, persons) if weighted else None
            items = irtfit.fit(irtfit.Responses(responses, weight=weights), model).items
            hits.append(pd.DataFrame({n: abs(items[n] - t) / items[f"se_{n}"] for n, t in truth.items()}))
        errors = pd.concat(hits).dropna(axis=1, how="all")
        shares = ((errors < 1.96).sum() / errors.count()).round(3).to_dict()
        print(f"{model}, {persons:,} persons{', weighted' * weighted}: {shares}")


def priors():
    """In 100 samples of 500 from Kang & Cohen's 3PL, who best predicts 100,000 fresh persons?"""
    items = [KANG_COHEN[column].to_numpy() for column in "abc"]
    rng = np.random.default_rng(0)
    fresh = irtfit.Responses(respond(rng, rng.normal(size=100_000), *items))
    wins = 0
    for _ in range(100):
        sample = respond(rng, rng.normal(size=500), *items)
        scores = [irtfit.fit(sample, m).person_loglik(fresh).sum() for m in ("3pl+prior", "2pl", "3pl")]
        wins += np.argmax(scores) == 0
    print(f"3pl+prior beats both 2pl and 3pl in {wins} of 100 samples")


def wide():
    """Scores from 100 persons x 3,000 items, in 10 samples."""
    rows = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        theta = rng.normal(size=100)
        responses = respond(rng, theta, rng.lognormal(0, 0.5, 3000), rng.normal(0, 1.2, 3000))
        for model in ("2pl+prior", "2pl"):
            scores = irtfit.fit(responses, model).scores()
            stretch, shift = np.polyfit(scores["theta"], theta, 1)
            errors = (stretch * scores["theta"] + shift - theta) / (stretch * scores["se"])
            ranks = [spearmanr(score, theta)[0] for score in (scores["theta"], responses.sum(axis=1))]
            rows.append(
                (model, scores["theta"].nunique(), *ranks, ranks[0] >= ranks[1], (errors.abs() < 1.96).mean())
            )
    table = pd.DataFrame(rows, columns=["model", "distinct", "rank", "rank of sum", "as good", "coverage"])
    print(table.groupby("model").agg(["min", "mean"]).round(4).T)


def few():
    """A handful of responses to each of 500 items: a fresh response's log-likelihood, in 10 samples."""
    for persons, missing in ((6, 0), (12, 0), (30, 0.8), (40, 0)):
        scores = {"rasch+prior": [], "2pl+prior": [], "3pl+prior": []}
        for seed in range(10):
            rng = np.random.default_rng(seed)
            truth = irtfit.Model(rng.lognormal(0.1, 0.5, 500), rng.normal(0, 1.2, 500))
            sample = truth.simulate(persons, seed, missing)
            for model, found in scores.items():
                found.append(irtfit.elpl_mr(irtfit.fit(sample.data, model), sample) / (persons * 500))
        print(persons, missing, {model: round(float(np.mean(found)), 3) for model, found in scores.items()})


def many_parameters():
    """The standard errors that fits of over 1,500 parameters get, as a share of the exact ones."""
    cases = {
        "2pl, 6 responses a person": ("2pl", learning_log(30_000, 600, each=6)),
        "2pl+prior, 12 responses a person": ("2pl+prior", learning_log(6_000, 600, each=12)),
        "3pl+prior, 15 responses a person": ("3pl+prior", with_gaps(binary(8_000, 300, guessing=0.2), 0.95)),
        "2pl+prior, 100 x 700": ("2pl+prior", binary(100, 700)),
    }
    for name, (model, responses) in cases.items():
        exact = irtfit.fit(responses, model).items.filter(regex="se_(slope|intercept|guessing)")
        with patch("irtfit.inference.covariance.MOST_EXACT_PARAMETERS", 0):
            shares = irtfit.fit(responses, model).items[exact.columns] / exact
        print(name, shares.quantile([0.05, 0.95]).dropna(axis=1).round(3).to_dict("list"))


def sparse():
    """Held-out likelihood on the ASSISTments log."""
    data = irtfit.read(PUBLIC_DATA / "assistments09_long.csv.gz", repeats="first")
    print(irtfit.compare(data, ["rasch", "rasch+prior", "2pl+prior"]))


SECTIONS = {section.__name__: section for section in (coverage, priors, wide, few, many_parameters, sparse)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", irtfit.FitWarning)
    for section in sys.argv[1:] or SECTIONS:
        print(f"\n== {section}", flush=True)
        SECTIONS[section]()
