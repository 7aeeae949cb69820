"""Slow, obvious versions of irtfit's mathematics, which share no code with it."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp, softmax

REFERENCE = Path(__file__).parent / "reference"


def binary(persons, slopes, intercepts=None, guessing=0.0, seed=0, missing=0.0, abilities=None):
    """Simulated 0/1 responses. `slopes` may be a number of items, to draw usual ones."""
    rng = np.random.default_rng(seed)
    slopes = rng.uniform(0.8, 2, slopes) if np.isscalar(slopes) else np.asarray(slopes, float)
    slopes = slopes.reshape(len(slopes), -1)
    intercepts = rng.uniform(-1.5, 1.5, len(slopes)) if intercepts is None else intercepts
    theta = rng.normal(size=(persons, slopes.shape[1])) if abilities is None else abilities
    chances = guessing + (1 - guessing) * expit(theta.reshape(persons, -1) @ slopes.T + intercepts)
    return _labelled(rng.random(chances.shape) < chances, rng, missing)


def ratings(persons, slopes, cuts=(-1.5, 0, 1.5), seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    slopes = rng.uniform(1, 2, slopes) if np.isscalar(slopes) else np.asarray(slopes, float)
    slopes = slopes.reshape(len(slopes), -1)
    latent = rng.normal(size=(persons, slopes.shape[1])) @ slopes.T
    latent += rng.logistic(size=latent.shape)
    return _labelled((latent[:, :, None] > np.array(cuts)).sum(axis=2), rng, missing)


def _labelled(responses, rng, missing):
    responses = np.where(rng.random(responses.shape) < missing, np.nan, responses)
    return pd.DataFrame(responses, columns=[f"q{n + 1}" for n in range(responses.shape[1])])


def simple_structure(factors, items_each, slope=1.5):
    return np.kron(np.eye(factors), np.full((items_each, 1), slope))


def curves(item, theta):
    """Categories x points for one row of `fit.items`, at points x factors abilities."""
    eta = theta @ item.filter(regex="^slope").to_numpy(float)
    steps = item.filter(regex="^intercept").dropna().to_numpy(float)
    if item["family"] in ("pcm", "gpcm", "rsm"):
        return softmax(np.cumsum([0 * eta, *(eta + step for step in steps)], axis=0), axis=0)
    height = 1 - item["guessing"] - np.nan_to_num(item.get("slipping", 0))
    above = [item["guessing"] + height * expit(eta + step) for step in steps]
    return -np.diff([1 + 0 * eta, *above, 0 * eta], axis=0)


def grid(model, per_side=None, reach=8):
    """Points x factors, and their log-weights."""
    per_side = per_side or {1: 801, 2: 101, 3: 33}[model.n_factors]
    z = np.array(list(product(np.linspace(-reach, reach, per_side), repeat=model.n_factors)))
    log_weights = -0.5 * (z**2).sum(axis=1)
    theta = model.mean + z @ np.linalg.cholesky(model.covariance).T
    return theta, log_weights - logsumexp(log_weights)


def categories_of(frame):
    """Each item's responses as 0, 1, 2 and so on."""
    return frame.rank(method="dense") - 1


def log_likelihoods(model, codes, theta):
    """Persons x points."""
    total = np.zeros((len(codes), len(theta)))
    for name, item in model.items.dropna(subset=model.items.columns[0]).iterrows():
        logs = np.log(np.maximum(curves(item, theta), 1e-300))
        total += (codes[name].to_numpy()[:, None] == np.arange(len(logs))) @ logs
    return total


def person_logliks(model, codes, **grid_options):
    theta, log_weights = grid(model, **grid_options)
    return logsumexp(log_likelihoods(model, codes, theta) + log_weights, axis=1)


def posteriors(model, codes):
    theta, log_weights = grid(model)
    return theta, softmax(log_likelihoods(model, codes, theta) + log_weights, axis=1)
