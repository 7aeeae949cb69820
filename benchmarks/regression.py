"""Check that a change to the engine leaves its results and its speed as they were.

Usage: python benchmarks/regression.py save FILE   (before the change)
       python benchmarks/regression.py check FILE  (after it)
       python benchmarks/regression.py time        (the 14 benchmark fits, without their peers)
"""

import pickle
import sys
import warnings
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
import workloads
from peers import best_time

import irtfit
from irtfit import Spec

HALVES = {"A": "q*[02468]", "B": "q*[13579]"}
ANCHORS = {"q0": {"slope": 1.2, "intercept": 0.3}, "q1": {"slope": 0.9, "intercept": -0.4}}
BINARY = [
    "rasch", "2pl", "3pl", "ogive", "rasch+prior", "2pl+prior", "3pl+prior", "2f-2pl", "2f-3pl", "3f-2pl",
    "2f-2pl+prior", Spec("2pl", HALVES), Spec("rasch", HALVES), Spec("2pl", fixed=ANCHORS),
    Spec("2pl", fixed=ANCHORS, priors="learned"), Spec("3pl", guessing="shared"), Spec("3pl", guessing=0.15),
    Spec("3pl", priors={"slope": "lognormal(0, 0.5)", "guessing": "beta(5, 17)"}),
]  # fmt: skip
RATED = ["pcm", "gpcm", "grm", "grm+prior", "gpcm+prior", "2f-grm", "3f-gpcm", Spec("grm", HALVES)]


def cases():
    for seed, (persons, items, gaps) in enumerate([(1500, 14, 0), (4000, 20, 0.3), (600, 30, 0.05)]):
        weights = np.random.default_rng(seed).lognormal(0, 0.5, persons)
        binary = workloads.binary(persons, items, guessing=0.12, factors=2, seed=seed)
        for responses, models in ((binary, BINARY), (workloads.graded(persons, items, seed=seed), RATED)):
            table = pd.DataFrame(workloads.with_gaps(responses, gaps)).add_prefix("q")
            for model, weight in product(models, (None, weights)):
                name = f"{persons} x {items}, {getattr(model, 'name', model)}"
                name += ", weighted" * (weight is not None)
                yield name, irtfit.Responses(table, weight=weight), model
    for model in ("rasch+prior", "2pl+prior", "3pl+prior"):
        yield f"100 x 1500, {model}", workloads.binary(100, 1500, seed=3), model


def results():
    found = {}
    for name, data, model in cases():
        fit = irtfit.fit(data, model)
        found[name] = fit.loglik, fit.items.select_dtypes("number"), fit.scores(), fit.converged
    return found


def check(before):
    gaps = {}
    for name, (loglik, items, scores, converged) in results().items():
        old_loglik, old_items, old_scores, was_converged = before[name]
        estimates = [column for column in items if f"se_{column}" in items and "difficulty" not in column]
        errors = [f"se_{column}" for column in estimates]
        gaps[name] = {
            "loglik": abs(loglik - old_loglik),
            "estimates, in errors": np.nanmax(
                abs(items[estimates] - old_items[estimates]) / old_items[errors].values
            ),
            "errors, as a share": np.nanmax(abs(items[errors] / old_items[errors] - 1)),
            "errors lost or gained": (items[errors].isna() != old_items[errors].isna()).sum().sum(),
            "scores": np.nanmax(abs(scores - old_scores)),
            "convergence lost": int(was_converged and not converged),
        }
    table = pd.DataFrame(gaps).T
    print(f"{len(table)} fits. The largest gaps:\n{pd.DataFrame({'gap': table.max(), 'in': table.idxmax()})}")
    print(table[(table > [0.01, 0.05, 0.02, 0, 0.01, 0]).any(axis=1)].round(3).to_string())


def time():
    fits = workloads.BINARY_FITS | workloads.POLYTOMOUS_FITS | workloads.FURTHER_FITS
    seconds = [
        best_time(lambda r=make(), m=model: irtfit.fit(r, m), 0.6)[0]  # noqa: B008
        for model, make in fits.values()
    ]
    print(
        *(f"{1e3 * each:.2f}" for each in seconds), f"ms; geometric mean {1e3 * geometric_mean(seconds):.3f}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "time":
        time()
    elif sys.argv[1] == "save":
        Path(sys.argv[2]).write_bytes(pickle.dumps(results()))
    else:
        check(pickle.loads(Path(sys.argv[2]).read_bytes()))
