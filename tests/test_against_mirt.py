"""Our fits beside R mirt's."""

import numpy as np
import pandas as pd
import plain
import pytest
from numpy.testing import assert_allclose
from plain import REFERENCE

import irtfit

FILES = {"rasch": "binary", "2pl": "binary", "3pl": "guessing"}


def fitted(model):
    return irtfit.fit(REFERENCE / f"{FILES.get(model, 'ratings_missing')}.csv", model)


def floats(values):
    return np.array(values, dtype=float)


@pytest.mark.parametrize("model", ["rasch", "2pl", "3pl", "grm", "gpcm", "pcm"])
def test_maximum_and_parameters(in_r, model):
    fit, theirs = fitted(model), in_r[model]
    estimates = floats(theirs["estimates"])
    assert fit.converged
    assert fit.n_params == theirs["n_params"]
    assert fit.loglik == pytest.approx(theirs["loglik"], abs=0.005)
    assert_allclose(fit.items["slope"], estimates[:, 0], atol=3e-3)
    assert_allclose(fit.trait_covariance, theirs["covariance"], atol=2e-3)
    if model in ("gpcm", "pcm"):  # mirt adds the steps up.
        assert_allclose(fit.model.intercepts.cumsum(axis=1), estimates[:, -3:], atol=3e-3)
    elif model == "grm":
        assert_allclose(fit.model.intercepts, estimates[:, 1:], atol=3e-3)
    else:
        assert_allclose(fit.items["intercept"], estimates[:, 1], atol=5e-3)
        assert_allclose(fit.items["guessing"], plain.expit(estimates[:, 2]), atol=1e-3)


@pytest.mark.parametrize("model", ["2pl", "3pl", "grm", "gpcm"])
def test_standard_errors(in_r, model):
    items, errors = fitted(model).items, floats(in_r[model]["errors"])
    assert_allclose(items["se_slope"], errors[:, 0], rtol=0.01)
    first_step = errors[:, -3] if model == "gpcm" else errors[:, 1]
    assert_allclose(items.filter(like="se_intercept").iloc[:, 0], first_step, rtol=0.01)
    if model == "3pl":  # mirt's are on the logit scale.
        scale = items["guessing"] * (1 - items["guessing"])
        assert_allclose(items["se_guessing"], errors[:, 2] * scale, rtol=0.01)


@pytest.mark.parametrize("method", ["eap", "map", "wle", "ml"])
@pytest.mark.parametrize("model", ["rasch", "2pl", "grm", "gpcm"])
def test_scores(in_r, model, method):
    ours, theirs = fitted(model).scores(method=method).head(40), floats(in_r[model][method])
    finite = np.isfinite(theirs).all(axis=1)
    assert (np.isfinite(ours["theta"]) == finite).all()
    assert_allclose(ours["theta"][finite], theirs[finite, 0], atol=4e-3)
    if method != "wle":  # There mirt does not use Warm's 1 / sqrt(information).
        assert_allclose(ours["se"][finite], theirs[finite, 1], atol=4e-3)


@pytest.mark.parametrize("method", ["eap", "map"])
def test_scores_with_guessing(in_r, method):
    ours = fitted("3pl").scores(method=method).head(40)
    assert_allclose(ours[["theta", "se"]], floats(in_r["3pl"][method]), atol=3e-3)


def test_confirmatory(in_r):
    spec = irtfit.Spec("2pl", {"A": "q[1-5]", "B": ["q[6-9]", "q10"]})
    fit, theirs = irtfit.fit(REFERENCE / "two_factors.csv", spec), in_r["confirmatory"]
    assert fit.n_params == theirs["n_params"]
    assert fit.loglik == pytest.approx(theirs["loglik"], abs=0.005)
    assert_allclose(fit.trait_covariance, theirs["covariance"], atol=1e-3)
    assert_allclose(fit.items.iloc[:, :3], floats(theirs["estimates"])[:, :3], atol=3e-3)
    errors = fit.items[["se_slope_1", "se_slope_2", "se_intercept"]]
    assert_allclose(errors, floats(theirs["errors"])[:, :3], rtol=0.01)


def test_exploratory(in_r):
    fit, theirs = irtfit.fit(REFERENCE / "two_factors.csv", "2f-2pl"), in_r["exploratory"]
    slopes = floats(theirs["estimates"])[:, :2]
    assert fit.n_params == theirs["n_params"]
    assert fit.loglik == pytest.approx(theirs["loglik"], abs=0.005)
    assert_allclose(
        fit.model.slopes @ fit.trait_covariance @ fit.model.slopes.T, slopes @ slopes.T, atol=0.02
    )
    assert_allclose(fit.items["se_intercept"], floats(theirs["errors"])[:, 2], rtol=0.01)


def test_weighted(in_r):
    theirs = in_r["weighted"]
    fit = irtfit.fit(irtfit.read(REFERENCE / "binary.csv", weight=theirs["weights"]), "2pl")
    assert fit.loglik == pytest.approx(theirs["loglik"] / np.mean(theirs["weights"]), abs=0.005)
    assert_allclose(fit.items.iloc[:, :2], floats(theirs["estimates"])[:, :2], atol=2e-3)


def test_given_priors(in_r):
    spec = irtfit.Spec("2pl", priors={"slope": "lognormal(0, 0.3)", "intercept": "normal(0, 1)"})
    fit = irtfit.fit(REFERENCE / "binary.csv", spec)
    assert_allclose(fit.items.iloc[:, :2], floats(in_r["priors"]["estimates"])[:, :2], atol=2e-3)


def test_every_maximum_on_public_data(shared):
    rows = pd.read_csv(shared / "reference" / "mirt-logliks.csv").fillna(".")
    assert len(rows) > 30
    for row in rows.itertuples():
        table = pd.read_csv(shared / "data" / row.file)
        table = table.drop(columns=["id", "group", "weight"], errors="ignore")
        items = table.filter(regex=row.item_pattern)
        chosen = None if row.item_pattern == "." else list(items)
        fit = irtfit.fit(irtfit.read(shared / "data" / row.file, items=chosen), row.model)
        assert (fit.n_params, fit.converged) == (row.n_params, True), row
        assert fit.loglik > row.loglik - 0.05, row
        integral = plain.person_logliks(fit.model, plain.categories_of(items)).sum()
        assert fit.loglik == pytest.approx(integral, abs=0.05), row
