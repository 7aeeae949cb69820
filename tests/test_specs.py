"""Mixed formats, restrictions, priors, weights and long form."""

import numpy as np
import pandas as pd
import plain
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import irtfit
from irtfit import InputError, Spec


@pytest.mark.parametrize(("name", "twin"), [("PCM", "1PL"), ("gpcm", "2pl"), ("Grm", "2pl")])
def test_binary_items_reduce_to_rasch_or_2pl(name, twin):
    data = plain.binary(300, 6)
    assert irtfit.fit(data, name).loglik == irtfit.fit(data, twin).loglik


def test_a_family_for_each_item():
    data = plain.ratings(1500, 8)
    data[["q1", "q2"]] = data[["q1", "q2"]] > 1
    fit = irtfit.fit(data, Spec({"*": "grm", "q1": "3pl", "q2": "2pl", "q3": "gpcm"}))
    assert fit.items["family"].tolist() == ["3pl", "2pl", "gpcm", *["grm"] * 5]
    assert fit.n_params == 3 + 2 + 6 * 4
    assert fit.loglik == pytest.approx(plain.person_logliks(fit.model, data.astype(float)).sum(), abs=0.01)


def test_anchors_put_a_new_group_on_the_old_scale():
    slopes, intercepts = np.linspace(1, 2, 10), np.linspace(-1, 1, 10)
    abilities = np.random.default_rng(3).normal(0.8, 1.4, 6000)
    data = plain.binary(6000, slopes, intercepts, abilities=abilities)
    fixed = {f"q{j + 1}": {"slope": slopes[j], "difficulty": -intercepts[j] / slopes[j]} for j in range(5)}
    fit = irtfit.fit(data, Spec("2pl", fixed=fixed))
    assert fit.n_params == 12
    assert_allclose([fit.trait_mean[0], fit.trait_covariance[0, 0] ** 0.5], [0.8, 1.4], atol=0.06)
    assert_allclose(fit.model.intercepts[:5], intercepts[:5])
    assert_allclose(fit.model.slopes, slopes, atol=0.15)
    assert (fit.items["status"][:5] == "fixed").all()
    assert fit.items["se_slope"].isna().tolist() == [True] * 5 + [False] * 5


def test_shared_and_fixed_guessing():
    data = plain.binary(5000, 12, guessing=0.25)
    shared, held = (irtfit.fit(data, Spec("3pl", guessing=value)) for value in ("shared", 0.25))
    assert (shared.n_params, held.n_params) == (25, 24)
    assert shared.items["guessing"].nunique() == 1
    assert abs(shared.items["guessing"].iloc[0] - 0.25) < 3 * shared.items["se_guessing"].iloc[0]
    assert (held.items["guessing"] == 0.25).all()
    assert held.loglik <= shared.loglik <= irtfit.fit(data, "3pl").loglik


def test_a_spec_from_toml(write):
    path = write('family = "grm"\n[factors]\nA = "q[1-3]"\nB = ["q4", "q5", "q6"]\n', "scales.toml")
    fit = irtfit.fit(plain.ratings(400, plain.simple_structure(2, 3)), path)
    assert (fit.name, list(fit.loadings), fit.n_params) == ("scales", ["A", "B"], 25)
    with pytest.raises(InputError, match=r"Unknown key 'factor'. Did you mean 'factors'"):
        irtfit.fit(plain.binary(50, 5), write("factor = 2", "bad.toml"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "31f-2pl", "1 to 30 factors, not 31"),
        (lambda: Spec(factors=dict.fromkeys(map(str, range(31)), "q*")), "1 to 30 factors"),
        (lambda: "5pl", "The families are rasch"),
        (lambda: "2f-rasch", "cannot have exploratory factors"),
        (lambda: Spec(factors={"A": "q[1-3]", "B": "q[4-5]"}), "No factor has q6"),
        (lambda: Spec(factors={"A": "q*", "B": "q[4-6]"}), "Factor A cannot be told"),
        (lambda: Spec(fixed={"q77": {"slope": 1}}), "nothing is called 'q77'"),
        (lambda: Spec(fixed={"q1": {"slop": 1}}), "Did you mean 'slope'"),
        (lambda: Spec(guessing=0.2), "applies to 3PL items"),
        (lambda: Spec(priors={"slope": "gamma(1, 2)"}), "prior for slope must be"),
    ],
)
def test_a_faulty_spec_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        irtfit.fit(plain.binary(100, 6), make())


def test_a_binary_model_names_the_item_with_three_values():
    with pytest.raises(InputError, match=r"q1 has 0 .*, 1 .* and 3 .*use pcm"):
        irtfit.fit(plain.ratings(100, 5), "2pl")


@pytest.mark.parametrize("spread", [0.1, 0.6])
def test_a_learned_prior_finds_the_items_centre_and_spread(spread):
    slopes = np.random.default_rng(2).normal(1.6, spread, 120)
    fit = irtfit.fit(plain.binary(600, slopes), "2pl+prior")
    centre, learned = map(float, fit.priors["slope"].removeprefix("normal(").split(")")[0].split(","))
    assert centre == pytest.approx(1.6, abs=0.15)
    assert learned == pytest.approx(spread, abs=0.08)
    assert np.isnan([fit.aic, fit.bic]).all()
    assert fit.priors["slope"] in " ".join(repr(fit).split())
    assert fit.loglik == pytest.approx(fit.person_loglik().sum(), abs=0.05)


def test_a_learned_prior_leaves_the_traits_scale_alone_when_items_outnumber_persons():
    scores = irtfit.fit(plain.binary(60, 900), "2pl+prior").scores()["theta"]
    assert_allclose([scores.mean(), scores.std(ddof=0)], [0, 1], atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_learned_prior_leaves_two_real_factors_their_scales_when_items_outnumber_persons(seed):
    rng = np.random.default_rng(seed)
    slopes = np.column_stack(
        [rng.uniform(0.8, 1.6, 200), rng.choice([-1, 1], 200) * rng.uniform(0.6, 1.2, 200)]
    )
    fit = irtfit.fit(plain.binary(100, slopes, seed=seed + 10), "2f-2pl+prior")
    assert fit.converged
    assert_allclose(np.linalg.svd(fit.model.slopes)[1], np.linalg.svd(slopes)[1], rtol=0.3)
    assert_allclose(fit.scores()[["theta_1", "theta_2"]].std(), 1, atol=0.15)


@pytest.mark.parametrize("model", ["2f-2pl+prior", "3f-2pl+prior"])
def test_a_learned_prior_shrinks_factors_that_the_data_do_not_need(model):
    for seed in range(3):
        fit = irtfit.fit(plain.binary(60, 20, seed=seed), model)
        first, second = np.linalg.svd(fit.model.slopes)[1][:2]
        assert fit.converged
        assert second < 0.3 * first


@pytest.mark.parametrize("factors", [1, 2, 3, {"a": "q[1-6]", "b": ["q[5-9]", "q1?"]}])
def test_the_learned_priors_gradient_is_the_derivative_of_its_density(factors):
    slopes = np.column_stack([np.full(12, 1.5), np.repeat([1.2, -1.2], 6)])
    solution = irtfit.fit(plain.binary(400, slopes), Spec("2pl", factors, priors="learned")).solution
    offset, step = np.random.default_rng(0).normal(size=(2, *solution.x.shape)) * solution.map.free
    x, alone = solution.x + 0.1 * offset, solution.log_prior
    difference = (alone(x + 1e-6 * step).value - alone(x - 1e-6 * step).value) / 2e-6
    assert np.vdot(alone(x).gradient, step) == pytest.approx(difference, rel=1e-5)


def test_whole_weights_act_as_repeated_rows():
    data, weights = plain.binary(400, 8), np.tile([0, 1, 2, 5], 100)
    fit = irtfit.fit(irtfit.Responses(data.assign(w=weights * 7.5), weight="w"))
    assert_allclose(
        fit.model.slopes, irtfit.fit(data.loc[data.index.repeat(weights)]).model.slopes, atol=3e-3
    )
    assert fit.n_persons == 300
    assert np.isnan([fit.aic, fit.bic]).all()


def test_standard_errors_allow_for_weights():
    data = plain.binary(3000, 8)
    weights = np.random.default_rng(0).lognormal(0, 0.7, 3000)
    ratios = (
        irtfit.fit(irtfit.Responses(data, weight=weights)).items["se_slope"]
        / irtfit.fit(data).items["se_slope"]
    )
    assert ratios.mean() == pytest.approx(np.sqrt((weights**2).mean()) / weights.mean(), rel=0.08)


def test_long_form_gives_the_wide_result():
    wide = plain.ratings(200, 6, missing=0.3).dropna(how="all").rename_axis("id")
    long = wide.stack().dropna().rename_axis(["id", "item"]).rename("resp").reset_index()
    fit, expected = (irtfit.fit(long.sample(frac=1, random_state=0), "gpcm"), irtfit.fit(wide, "gpcm"))
    assert fit.loglik == pytest.approx(expected.loglik, abs=1e-3)
    assert_frame_equal(fit.scores().sort_index(), expected.scores(), atol=1e-3)
    assert_frame_equal(expected.scores(long), expected.scores())


def test_long_form_is_never_spread_out():
    rng = np.random.default_rng(0)
    persons = np.repeat(np.arange(30_000), 4)
    long = pd.DataFrame({"id": persons, "item": (persons + np.tile([0, 1, 7, 50], 30_000)) % 5_000})
    long["resp"] = rng.normal(size=30_000)[persons] + rng.logistic(size=len(long)) > 0
    fit = irtfit.fit(long, "rasch")
    assert fit.converged
    assert fit.scores(method="wle")["n_responses"].eq(4).all()


@pytest.mark.parametrize(
    ("simulate", "persons", "name"),
    [(plain.binary, 100, "2pl"), (plain.binary, 99, "2pl+prior"), (plain.ratings, 100, "grm")],
)
def test_the_default_model_suits_the_data(simulate, persons, name):
    assert irtfit.fit(simulate(persons, 10)).name == name
