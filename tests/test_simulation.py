"""Simulating, and the expected log predictive likelihoods."""

import json
from itertools import product

import numpy as np
import pandas as pd
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import irtfit
from irtfit import Model
from irtfit.cli import main

SLOPES, INTERCEPTS = np.linspace(0.7, 2.2, 8), np.linspace(1.2, -1.2, 8)
TRUTHS = {
    "3pl": Model(SLOPES, INTERCEPTS, 0.2, mean=-0.5, covariance=1.3),
    "2f": Model(plain.simple_structure(2, 4), INTERCEPTS, covariance=[[1, 0.5], [0.5, 1]]),
    "mixed": Model(
        SLOPES[:5], [[1, -1], [0.5], [0, 0.4, -1], [1, 0], [0]], family=["grm", "2pl", "gpcm", "grm", "2pl"]
    ),
}


def all_patterns(model):
    sizes = model.items.filter(like="intercept").count(axis=1) + 1
    return pd.DataFrame(product(*map(range, sizes)), columns=list(sizes.index))


@pytest.mark.parametrize("truth", TRUTHS.values(), ids=TRUTHS)
def test_simulated_patterns_have_the_models_frequencies(truth):
    patterns, simulation = all_patterns(truth), truth.simulate(100_000, seed=1)
    counts = simulation.responses.value_counts().reindex(pd.MultiIndex.from_frame(patterns), fill_value=0)
    assert (
        stats.chisquare(counts, 100_000 * special.softmax(plain.person_logliks(truth, patterns))).pvalue
        > 0.001
    )
    assert_allclose(simulation.abilities.cov(), truth.covariance, atol=0.02)
    first = plain.curves(truth.items.iloc[0], simulation.abilities.to_numpy())
    assert_allclose(np.column_stack([simulation.probabilities["Item_1"]])[:, -1], first[-1])


def test_a_larger_sample_extends_a_smaller_and_gaps_fall_at_random():
    small, large = (TRUTHS["2f"].simulate(persons, seed=3, missing=0.2).responses for persons in (50, 40_000))
    assert_array_equal(small, large.head(50))
    assert_allclose(large.isna().mean(), 0.2, atol=0.01)


def test_the_linear_generator_cuts_correlated_normal_variables():
    responses = Model.from_loadings([[0.7, 0.2], [0.2, 0.7]], [0.375, 0.625]).simulate(200_000).responses
    assert_allclose(responses.mean(), [0.375, 0.625], atol=0.004)
    both = stats.multivariate_normal([0, 0], [[1, 0.28], [0.28, 1]]).cdf(special.ndtri([0.375, 0.625]))
    assert responses.all(axis=1).mean() == pytest.approx(both, abs=0.004)


def test_the_papers_worked_example():
    truth, fit = Model([0], [special.logit(0.9)]), Model([0], [special.logit(0.8)])
    assert irtfit.elpl_mr(fit, truth.simulate(1)) == pytest.approx(-0.36, abs=0.005)
    assert irtfit.elpl_mp(fit, truth) == pytest.approx(0.9 * np.log(0.8) + 0.1 * np.log(0.2))


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("3pl", "rasch"),
        ("3pl", "3pl"),
        ("3pl", "2f-2pl+prior"),
        ("2f", "2pl"),
        ("2f", "2f-2pl"),
        ("mixed", "gpcm"),
    ],
)
def test_both_elpls_by_brute_force(kind, model):
    truth, patterns = TRUTHS[kind], all_patterns(TRUTHS[kind])
    simulation = truth.simulate(1500, seed=2)
    fit = irtfit.fit(simulation.responses, model)
    true, fitted = (
        plain.person_logliks(m, patterns, per_side=1601 // m.n_factors**3) for m in (truth, fit.model)
    )
    found = irtfit.elpl_mp(fit, truth)
    assert (found, found.error) == (pytest.approx(np.exp(true) @ fitted, abs=1e-9), 0)
    assert found < irtfit.elpl_mp(truth, truth)
    for method in ("eap", "map"):
        theta = fit.scores(method=method).filter(like="theta").to_numpy()
        expected = sum(
            (
                plain.curves(item, simulation.theta)
                * np.log(plain.curves(fit.items.loc[name], theta).clip(1e-10))
            ).sum()
            for name, item in truth.items.iterrows()
        )
        assert irtfit.elpl_mr(fit, simulation, method) == pytest.approx(expected)


def test_a_category_that_the_sample_missed_leaves_the_elpls_finite_and_proper():
    truth = Model(np.ones(5), [[1, -9], [9, 0], [0, -1], [1, 0], [12, 11]], family="grm")
    simulation = truth.simulate(100)
    fit = irtfit.fit(simulation.responses.to_numpy(), "grm")
    assert -0.2 < irtfit.elpl_mp(fit, truth) - irtfit.elpl_mp(truth, truth) < 0
    assert np.isfinite(irtfit.elpl_mr(fit, simulation))


def test_long_tests_are_sampled_with_an_error(monkeypatch):
    truth, other = TRUTHS["3pl"], Model(SLOPES, INTERCEPTS)
    exact = irtfit.elpl_mp(other, truth)
    monkeypatch.setattr("irtfit.selection.elpl.MOST_EXACT_PATTERNS", 4)
    sampled = irtfit.elpl_mp(other, truth)
    assert 0 < abs(sampled - exact) < 3 * sampled.error < 0.02


def test_simulate_and_plan_from_the_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        main(
            [
                "simulate",
                "--items",
                "10",
                "--persons",
                "20000",
                "--out",
                "sim.csv",
                "--parameters",
                "items.csv",
            ]
        )
        == 0
    )
    assert_allclose(irtfit.fit("sim.csv").model.slopes, pd.read_csv("items.csv")["slope"], atol=0.15)
    assert (
        main(
            [
                "plan",
                "items.csv",
                "--models",
                "rasch,2pl",
                "--persons",
                "50,3000",
                "--replications",
                "15",
                "--jobs",
                "1",
                "--json",
            ]
        )
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    chances = pd.DataFrame(found["table"]).query("model == '2pl' and task == 'persons'")["chance"]
    assert chances.tolist() == [pytest.approx(0, abs=0.2), 1]
    assert 50 < found["takeover"][0]["persons"] < 3000
    assert "For new persons, 2pl overtakes rasch at about" in found["verdict"]
