"""The 4PL and the rating scale model, through every feature."""

import json

import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.optimize import minimize

import irtfit
from irtfit import Model, Spec

TRUTHS = {
    "4pl": Model(np.linspace(2, 3, 14), np.linspace(-2, 2, 14), guessing=0.15, slipping=0.1),
    "rsm": Model(1, np.linspace(-1, 1, 8)[:, None] + [1.5, 0.2, -1.7], covariance=1.5, family="rsm"),
}


def test_the_rating_scale_model_has_mirts_maximum(in_r):
    fit = irtfit.fit(plain.REFERENCE / "ratings_missing.csv", "rsm")
    assert (fit.loglik, fit.n_params) == (
        pytest.approx(in_r["rsm"]["loglik"], abs=0.005),
        in_r["rsm"]["n_params"],
    )
    # mirt holds the first item's location at 0, so its steps are that item's difficulties.
    first = fit.items.iloc[0]
    assert_allclose(
        first.filter(regex="^difficulty").astype(float), in_r["rsm"]["estimates"][0][1:4], atol=2e-3
    )
    assert_allclose(
        first.filter(regex="^se_difficulty").astype(float), in_r["rsm"]["errors"][0][1:4], rtol=0.01
    )


def test_the_error_of_a_difficulty_is_mirts(in_r):
    items = irtfit.fit(plain.REFERENCE / "binary.csv", "2pl").items
    assert_allclose(items[["difficulty", "se_difficulty"]], in_r["difficulties"], rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_the_4pl_converges_where_nobody_slips(seed):
    data = plain.binary(2000, 12, guessing=0.15, seed=seed)
    fit = irtfit.fit(data, "4pl")
    assert fit.converged
    assert fit.loglik >= irtfit.fit(data, "3pl").loglik - 1e-3
    solution, free = fit.solution, fit.solution.map.free

    def loss(values):
        x = solution.x.copy()
        x[free] = values
        found = solution.objective(x)
        return -found.value, -found.gradient[free]

    lower, upper = solution.map.lower.copy(), solution.map.upper.copy()
    lower[:, 0], upper[:, 0] = -30, 30
    best = minimize(
        loss, solution.x[free], jac=True, method="L-BFGS-B", bounds=np.c_[lower[free], upper[free]]
    )
    assert loss(solution.x[free])[0] - best.fun < 0.01


@pytest.mark.parametrize("family", TRUTHS)
def test_a_family_works_in_every_feature(family, run, tmp_path):
    truth = TRUTHS[family]
    data = truth.simulate(5000, missing=0.05).responses
    fit, true = (
        irtfit.fit(data, family),
        truth.items.select_dtypes("number").drop(columns="trait_covariance", errors="ignore"),
    )
    assert fit.loglik == pytest.approx(plain.person_logliks(fit.model, data).sum(), abs=0.02)
    gaps = (
        ((fit.items[list(true)] - true) / fit.items[[f"se_{name}" for name in true]].to_numpy())
        .stack()
        .dropna()
    )
    assert 0.5 < np.sqrt((gaps**2).mean()) < 1.5

    theta, posterior = plain.posteriors(fit.model, data[:20])
    assert_allclose(fit.scores()[:20][["theta"]], posterior @ theta, atol=1e-5)
    assert fit.scores(method="wle")["theta"].corr(fit.scores()["theta"]) > 0.95
    fit.save(tmp_path / "fit.json")
    assert_frame_equal(irtfit.load(tmp_path / "fit.json").items, fit.items)
    assert_frame_equal(Model.from_items(fit.items).scores(data), fit.scores())

    small = irtfit.fit(data[:1500], f"{family}+prior")
    check = irtfit.item_fit(small, replicates=30)
    assert small.converged
    assert check.table["p"].notna().all()
    assert check.table["p"].median() > 0.2
    assert irtfit.model_fit(fit).p > 0.01
    rival = {"4pl": "3pl", "rsm": "pcm"}[family]
    result = irtfit.compare(data, [rival, family], folds=3)
    assert result.recommended() == family
    assert result.table["lrt_p"].notna().sum() == 1
    run("simulate", "--model", family, "--out", tmp_path / "drawn.csv")
    assert json.loads(run("fit", tmp_path / "drawn.csv", "--model", f"{family}+prior", "--json").out)[
        "converged"
    ]


def test_shared_steps_reach_unused_categories_other_families_factors_and_anchors():
    data = TRUTHS["rsm"].simulate(2000).responses
    fit = irtfit.fit(data.assign(Item_1=data["Item_1"].clip(upper=2)), "rsm")
    assert np.ptp(np.diff(fit.model.intercepts), axis=0) == pytest.approx([0, 0], abs=1e-12)
    assert irtfit.fit(data, Spec({"Item_[1-4]": "rsm", "*": "grm"})).n_params == 4 + 2 + 4 * 4 + 1
    assert irtfit.fit(data, Spec("rsm", {"A": "Item_[1-4]", "B": "Item_[5-8]"})).n_params == 8 + 2 + 3
    assert irtfit.fit(data > 1, "rsm").loglik == pytest.approx(irtfit.fit(data > 1, "rasch").loglik)

    old = irtfit.fit(data.iloc[:1000, :5], "rsm")
    new = irtfit.fit(data.iloc[1000:, 3:], anchors=old)
    assert new.n_params == 3 + 2
    assert_allclose(np.diff(new.model.intercepts), np.diff(old.model.intercepts))
