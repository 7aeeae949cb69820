"""The other programs. Each function gives a `Timing` for every setting that it tries."""

import os
import shutil
import subprocess
import tempfile
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")


class Timing(NamedTuple):
    program: str
    seconds: float
    loglik: float


def best_time(run, budget=1.0):
    """The shortest of several warm runs, and the last result."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < 50):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times[1:]), result


def run_r(script, responses, *arguments):
    """The numbers on each 'result' line that one of our R scripts prints."""
    if RSCRIPT is None:
        raise SystemExit("Rscript is not on PATH. Set RSCRIPT; see docs/benchmarks.md.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "responses.csv")
        pd.DataFrame(responses).to_csv(path, index=False)
        command = [RSCRIPT, Path(__file__).with_name(script), path, *map(str, arguments)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = (line.split()[1:] for line in output.splitlines() if line.startswith("result"))
    return [[float(word.replace("NA", "nan")) for word in words] for words in lines]


def r_packages(responses, model):
    for package, name in (("mirt", "R mirt"), ("tam", "TAM")):
        ((seconds, loglik),) = run_r("peers.R", responses, package, model, 3)
        if not np.isnan(loglik):
            yield Timing(name, seconds, loglik)


def pypi_mirt(responses, model):
    """Plain and accelerated EM, with the default 21 nodes and with more, and no standard errors."""
    import mirt

    codes = np.nan_to_num(responses, nan=-1).astype(int)
    factors, _, family = model.rpartition("f-")
    if family in ("rasch", "pcm") or (factors and family == "3pl"):
        return  # It holds the trait's variance at 1, and has no 3PL with several factors.
    for accelerate in ("none", "squarem"):
        for nodes in (21,) if factors else (21, 41, 61):
            options = {"n_factors": int(factors or 1), "n_quadpts": nodes, "accelerate": accelerate}
            with warnings.catch_warnings(action="ignore"):
                seconds, fit = best_time(
                    lambda o=options: mirt.fit_mirt(
                        codes, family.upper(), compute_standard_errors=False, **o
                    ),
                    budget=0.3,
                )
            yield Timing(f"PyPI mirt ({accelerate}, {nodes} nodes)", seconds, fit.log_likelihood)


def theta_irt(responses, model):
    import theta

    if model in ("2pl", "3pl"):
        floats = responses.astype(float)
        for nodes in (61, 101):
            seconds, fit = best_time(lambda n=nodes: theta.fit(floats, model.upper(), n_points=n), 0.3)
            yield Timing(f"theta-irt ({nodes} nodes)", seconds, fit.loglik)


def all_peers(responses, model):
    return [t for peer in (r_packages, pypi_mirt, theta_irt) for t in peer(responses, model)]


def python_features(responses):
    """For each feature of a 2PL, the seconds and the name of each Python peer that has it."""
    import mirt
    import theta

    codes, floats = responses.astype(int), responses.astype(float)
    options = {"model": "2PL", "accelerate": "squarem"}
    bare, fit = best_time(partial(mirt.fit_mirt, codes, compute_standard_errors=False, **options), 0.3)
    other = theta.fit(floats, "2PL")
    runs = {
        "PyPI mirt": {
            name: partial(mirt.fscores, fit, codes, name.upper()) for name in ("eap", "map", "wle", "ml")
        }
        | {
            "standard errors": partial(mirt.fit_mirt, codes, **options),
            "s_x2": partial(mirt.itemfit, fit, codes, ["S_X2"]),
            "m2": partial(mirt.compute_fit_indices, fit, codes),
        },
        "theta-irt": {name: partial(other.score, floats, name.upper()) for name in ("eap", "map", "ml")},
    }
    if len(responses) <= 10_000:  # Beyond that it takes many times as long as PyPI mirt.
        runs["theta-irt"]["standard errors"] = partial(other.standard_errors, floats)
    found = defaultdict(list)
    for program, features in runs.items():
        for name, run in features.items():
            includes_fit = (program, name) == ("PyPI mirt", "standard errors")
            found[name].append((best_time(run, 0.3)[0] - includes_fit * bare, program))
    return found
