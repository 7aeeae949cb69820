"""How often the default comparison finds the number of scales. See docs/comparing.md.

Usage: python benchmarks/dimensions.py [samples] [--first N] [--folds N] [--jobs N]

The samples go through 1 to 8 scales, binary and rated, and correlations of 0.5, 0.25 and 0, so each 48
hold every design once. A scale has 4 to 8 items, with slopes from 1 to 2.2. There are 1,000 persons.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

import irtfit

PERSONS = 1000
CUTS = {"binary": [0.0], "rated": [-2.0, -0.7, 0.7, 2.0]}
DESIGNS = [(scales, kind, r) for r in (0.5, 0.25, 0.0) for kind in CUTS for scales in range(1, 9)]


def draw(seed, scales, kind, correlation):
    rng = np.random.default_rng(seed)
    scale_of_item = np.repeat(np.arange(scales), rng.integers(4, 9, scales))
    items = len(scale_of_item)
    theta = correlation**0.5 * rng.normal(size=(PERSONS, 1))
    theta = theta + (1 - correlation) ** 0.5 * rng.normal(size=(PERSONS, scales))
    latent = theta[:, scale_of_item] * rng.uniform(1, 2.2, items) + rng.normal(0, 0.8, items)
    latent += rng.logistic(size=latent.shape)
    return (latent[:, :, None] > CUTS[kind]).sum(axis=2)


def run(seed, folds, jobs):
    scales, kind, correlation = design = DESIGNS[seed % len(DESIGNS)]
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=irtfit.FitWarning):
        result = irtfit.compare(draw(seed, *design), folds=folds, jobs=jobs)
    found = result.fits[result.recommended()].model.n_factors
    shares = " ".join(f"{100 * share:.1f}" for share in result.dimensions["share"])
    print(
        f"{seed}: {scales} {kind} scales, correlation {correlation}: found {found} in "
        f"{time.perf_counter() - start:.0f} s. Shares {shares}",
        flush=True,
    )
    return {"scales": scales, "kind": kind, "correlation": correlation, "right": found == scales}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="?", type=int, default=len(DESIGNS))
    parser.add_argument("--first", type=int, default=0, help="the first sample's number, which is its seed")
    parser.add_argument("--folds", type=int, default=8)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    table = pd.DataFrame(run(options.first + n, options.folds, options.jobs) for n in range(options.samples))
    print(table.pivot_table("right", ["kind", "correlation"], "scales").round(2))
    print(f"Right in {table['right'].sum()} of {len(table)} samples.")
