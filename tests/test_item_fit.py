import json
from dataclasses import replace

import numpy as np
import pandas as pd
import plain
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from plain import REFERENCE
from scipy import stats

import irtfit
from irtfit import InputError, Spec
from irtfit.cli import main

FOUR = ["bock", "yen", "wright_mead", "g2"]


def values(fit, names, column="value", **options):
    table = irtfit.item_fit(fit, names, replicates=0, **options).table
    return table.pivot(index="item", columns="statistic", values=column).loc[fit.items.index]


def by_hand(item, responses, theta, groups):
    """The four statistics of one item, and the number of groups that are not empty."""
    slopes = item.filter(regex="^slope").to_numpy(float)
    direction = slopes / np.linalg.norm(slopes) if len(slopes) > 1 else np.ones(1)
    answered = responses.notna().to_numpy() & np.isfinite(theta).all(axis=1)
    along, given = theta[answered] @ direction, responses.to_numpy()[answered]
    tied = along.round(9)
    labels = np.searchsorted(np.quantile(tied, np.arange(1, groups) / groups), tied)
    totals = np.zeros(4)
    for label in np.unique(labels):
        members = along[labels == label]
        chances = plain.curves(item, np.outer(members, direction)).T
        observed = np.bincount(given[labels == label].astype(int), minlength=chances.shape[1])
        expected = chances.sum(axis=0)
        at_median = len(members) * plain.curves(item, np.median(members) * direction[None])[:, 0]
        covariance, gaps = (np.diag(expected) - chances.T @ chances)[1:, 1:], (observed - expected)[1:]
        totals += [
            ((observed - at_median) ** 2 / at_median).sum(),
            ((observed - expected) ** 2 / expected).sum(),
            gaps @ np.linalg.solve(covariance, gaps),
            2 * sum(o * np.log(o / e) for o, e in zip(observed, expected, strict=True) if o),
        ]
    return totals, len(np.unique(labels))


@pytest.mark.parametrize(
    ("model", "items", "missing", "method", "groups"),
    [
        ("2pl", 12, 0, "eap", 10),
        ("rasch", 6, 0, "eap", 10),
        ("rasch", 9, 0.3, "ml", 10),
        ("3pl", 10, 0.2, "map", 7),
        ("grm", 6, 0.1, "wle", 10),
        ("2f-2pl", 10, 0.1, "eap", 10),
    ],
)
def test_the_four_statistics_by_hand_and_in_any_order(model, items, missing, method, groups):
    slopes = plain.simple_structure(2, 5) + 0.3 if "2f" in model else items
    data = (plain.ratings if model == "grm" else plain.binary)(1203, slopes, missing=missing)
    fit = irtfit.fit(data, model)
    found, dfs = (values(fit, FOUR, column, method=method, groups=groups) for column in ("value", "df"))
    theta = fit.scores(method=method).filter(like="theta").to_numpy()
    for name, item in fit.items.iterrows():
        expected, used = by_hand(item, data[name], theta, groups)
        if model == "rasch" and not missing:
            expected[2] = by_hand(item, data[name], theta, 6)[0][2]
        steps = data[name].nunique() - 1
        free = {"rasch": 1, "2pl": 2, "3pl": 3, "grm": 4, "2f-2pl": 3}[model]
        assert_allclose(found.loc[name, FOUR], expected, rtol=1e-9, atol=1e-8)
        assert dfs.loc[name, "yen"] == used * steps - free
    shuffled = irtfit.fit(data.sample(frac=1, random_state=1), model)
    assert_allclose(values(shuffled, FOUR, method=method, groups=groups), found, rtol=1e-8)


def test_wright_and_meads_formula_for_binary_items():
    data = plain.binary(1000, 15)
    fit = irtfit.fit(data, "2pl")
    theta = fit.scores()["theta"]
    chance = plain.expit(fit.model.slopes[0] * theta + fit.model.intercepts[0]).groupby(
        pd.qcut(theta, 10), observed=True
    )
    observed, expected = data["q1"].groupby(pd.qcut(theta, 10), observed=True).mean(), chance.mean()
    terms = chance.size() * (observed - expected) ** 2 / (expected * (1 - expected) - chance.var(ddof=0))
    check = irtfit.item_fit(fit, "wright_mead", replicates=0)
    assert check.table["value"][0] == pytest.approx(terms.sum(), abs=1e-8)
    assert check.table["p_chi2"][0] == pytest.approx(stats.chi2.sf(terms.sum(), 8))
    assert check.test.loc["wright_mead", "value"] == pytest.approx(check.table["value"].sum())
    assert_allclose(
        check.groups().query("item == 'q1' and category == 1")[["observed", "expected"]].T,
        [observed, expected],
    )


@pytest.mark.parametrize(
    ("file", "model", "case"),
    [("binary", "2pl", "2pl"), ("forty_items", "2pl", "long"), ("ratings", "grm", "grm")],
)
def test_against_mirt(in_r, file, model, case):
    fit, theirs = irtfit.fit(REFERENCE / f"{file}.csv", model), in_r["item_fit"][case]
    ours, overall = values(fit, "all"), irtfit.model_fit(fit)
    assert_allclose(ours["s_x2"], theirs["s_x2"]["S_X2"], rtol=2e-3)
    assert_allclose(values(fit, "s_x2", "df")["s_x2"], theirs["s_x2"]["df.S_X2"])
    assert_allclose(ours[["infit", "outfit"]], pd.DataFrame(theirs["infit"]), rtol=1e-3)
    assert (overall.m2, overall.df) == (pytest.approx(theirs["m2"]["M2"], rel=2e-3), theirs["m2"]["df"])
    assert overall.srmsr == pytest.approx(theirs["m2"]["SRMSR"], rel=0.01)
    if case == "long":  # On short tests mirt splits persons of equal ability.
        # With mirt's own abilities, since two persons at a group's edge are all but tied.
        evidence = irtfit.item_fit(fit, "bock", replicates=0)._evidence
        with_theirs = replace(evidence, abilities=lambda: np.array(theirs["theta"])[:, None])
        assert_allclose(with_theirs.statistic("bock")[0], theirs["bock"], rtol=2e-3)


def test_rmsd_against_cdm(in_r):
    ours = values(irtfit.fit(REFERENCE / "binary.csv", "2pl"), ["rmsd", "md"])
    # CDM weighs the nodes by the persons' mean posterior, and irtfit by the fitted normal.
    assert_allclose(ours[["rmsd", "md"]], pd.DataFrame(in_r["rmsd"]), atol=3e-4)


def test_s_x2_with_missing_responses_conditions_on_each_persons_own_total():
    data = plain.ratings(3000, 4, cuts=(-1, 1), missing=0.25)
    fit = irtfit.fit(data, "gpcm")
    patterns = (
        pd.MultiIndex.from_product([[0, 1, 2, -1]] * 4).to_frame(index=False).set_axis(list(data), axis=1)
    )
    patterns = patterns.where(patterns >= 0)

    def kind(table):
        return table.notna() @ [100, 200, 400, 800] + table.sum(axis=1)

    chance = np.exp(plain.person_logliks(fit.model, patterns))
    mean_given_kind = (chance * patterns["q1"]).groupby(kind(patterns)).sum() / pd.Series(chance).groupby(
        kind(patterns)
    ).sum()
    total, most = data.sum(axis=1), 2 * data.count(axis=1)
    informative = data[data["q1"].notna() & (total > 0) & (total < most) & (most > 2)]
    table = irtfit.item_fit(fit, "s_x2", replicates=0).groups().query("item == 'q1'")
    assert (table["n"] * table["expected"]) @ table["category"] == pytest.approx(
        kind(informative).map(mean_given_kind).sum(), rel=1e-4
    )


def test_calibrated_p_holds_its_level_where_the_textbook_fails():
    fits = (irtfit.fit(plain.binary(2000, 10, seed=seed), "2pl") for seed in range(30))
    table = pd.concat(irtfit.item_fit(fit, ["yen", "s_x2"], replicates=100).table for fit in fits)
    assert (table.query("statistic == 'yen'")["p_chi2"] < 0.05).mean() > 0.8
    assert (table["p"] < 0.05).groupby(table["statistic"]).mean().between(0.015, 0.09).all()
    assert table["flagged"].mean() < 0.03


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(1)
    theta = rng.normal(size=2000)
    data = plain.binary(2000, 20, abilities=theta)
    data["q1"] = rng.random(2000) < 0.15 + 0.7 * np.exp(-(theta**2))
    data["q2"] = rng.random(2000) < 0.35 + 0.65 * plain.expit(4 * (theta - 0.7))
    data["q3"], data["q4"], data["q5"] = 1 - data["q3"], 1.0, rng.random(2000) < 0.5
    return irtfit.fit(data, "2pl")


def test_actions(planted):
    check = irtfit.item_fit(planted)
    assert check.actions["action"].tolist() == ["drop", "review", "reverse", "drop", "review", *["keep"] * 15]
    assert "hardly tells persons apart" in check.actions.loc["q5", "reason"]
    assert check.table.query("item == 'q4'")["note"].str.startswith("not fitted").all()
    for _, rows in check.table.dropna(subset="p").groupby("statistic"):
        assert_allclose(rows["p_adjusted"], stats.false_discovery_control(rows["p"]))
    assert (check.test["p"] < 0.01).all()
    assert "reverse q3; drop q1 and q4; review q2 and q5" in check.summary


def test_a_reversed_item_is_found_under_rasch_too(planted):
    assert (
        irtfit.item_fit(irtfit.fit(planted.data, "rasch"), replicates=20).actions.loc["q3", "action"]
        == "reverse"
    )


@pytest.mark.usefixtures("threads_on_small_data")
def test_the_seed_matters_and_jobs_do_not(planted):
    one, three, other = (
        irtfit.item_fit(planted, "all", seed, jobs, replicates=20).table
        for seed, jobs in [(0, 1), (0, 3), (1, 1)]
    )
    assert_frame_equal(one, three, check_exact=True)
    assert not one["p"].equals(other["p"])


@pytest.mark.parametrize(
    "spec", ["3pl+prior", "2f-2pl", Spec("rasch", {"A": "q[1-4]", "B": "q[5-8]"})], ids=str
)
def test_the_bootstrap_serves_other_models_and_weights(spec):
    data = plain.binary(600, plain.simple_structure(2, 4) + 0.4, missing=0.1)
    fit = irtfit.fit(irtfit.Responses(data, weight=np.tile([1, 2], 300)), spec)
    table = irtfit.item_fit(fit, ["yen", "infit"], replicates=30, method="map").table
    assert table["p"].between(0, 1).all()
    assert table["p_chi2"].isna().all()


def test_md_is_tested_for_an_anchor_that_has_drifted():
    data = plain.binary(2000, np.ones(10), np.zeros(10))
    fixed = {f"q{n}": {"intercept": 0.6 * (n == 1)} for n in range(1, 9)}
    table = irtfit.item_fit(irtfit.fit(data, Spec("rasch", fixed=fixed)), "md").table
    assert table["value"][0] < -0.05
    assert table["flagged"][0]
    assert table["p"].isna().tolist() == [False] * 8 + [True] * 2


@pytest.mark.parametrize(
    ("data", "statistic", "reason"),
    [
        (plain.binary(25, 8), "yen", "too few persons"),
        (plain.binary(500, 3), "s_x2", "no degrees of freedom"),
    ],
)
def test_a_statistic_that_cannot_be_computed_is_absent_with_its_reason(data, statistic, reason):
    check = irtfit.item_fit(irtfit.fit(data, "2pl"), statistic)
    assert check.table[["value", "df", "p_chi2", "p"]].isna().all(axis=None)
    assert check.table["note"].str.contains(reason).all()
    assert reason in repr(check)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (plain.binary(300, 120), "rows, and the limit"),
        (plain.binary(300, 3), "no degrees"),
        (plain.binary(60, 8), "too few"),
    ],
)
def test_m2_is_absent_with_its_reason(data, reason):
    overall = irtfit.model_fit(irtfit.fit(data, "2pl"))
    assert np.isnan([overall.m2, overall.rmsea]).all()
    assert reason in overall.absent["M2"]


@pytest.mark.parametrize(("simulate", "model"), [(plain.binary, "2pl"), (plain.ratings, "grm")])
def test_m2_holds_its_level_with_missing_responses(simulate, model):
    p = [
        irtfit.model_fit(irtfit.fit(simulate(800, 8, seed=seed, missing=0.2), model)).p for seed in range(100)
    ]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_m2_is_the_same_through_sparse_products(monkeypatch):
    data = irtfit.Responses(plain.ratings(1500, 10, missing=0.6), weight=np.linspace(0.5, 2, 1500))
    fit = irtfit.fit(data, "grm")
    dense = irtfit.model_fit(fit).m2
    monkeypatch.setattr("irtfit.diagnostics.m2._SPARSE", 1)
    assert irtfit.model_fit(fit).m2 == pytest.approx(dense, rel=1e-10)


def test_a_dependent_pair_is_found():
    data = plain.binary(1000, 15)
    data["q9"] = data["q9"].where(np.arange(1000) % 2 == 0, data["q4"])
    fit = irtfit.fit(data, "2pl")
    overall = irtfit.model_fit(fit)
    assert overall.pairs[["item_1", "item_2"]].to_numpy().tolist() == [["q4", "q9"]]
    assert overall.p < 0.001
    assert overall.rmsea_interval[0] < overall.rmsea < overall.rmsea_interval[1]
    raw = np.corrcoef(
        data - plain.expit(np.outer(fit.scores()["theta"], fit.model.slopes) + fit.model.intercepts),
        rowvar=False,
    )
    assert overall.q3.loc["q4", "q9"] == pytest.approx(raw[3, 8] - raw[np.triu_indices(15, 1)].mean())


def test_lz_star_by_hand():
    data = plain.binary(300, 12)
    fit = irtfit.fit(data, "2pl")
    theta, slopes = fit.scores(method="map")["theta"].to_numpy(), fit.model.slopes
    logits = np.outer(theta, slopes) + fit.model.intercepts
    chance = plain.expit(logits)
    variance = chance * (1 - chance)
    c = (variance * logits) @ slopes / (variance @ slopes**2)
    top = ((data - chance) * logits).sum(axis=1) - c * theta
    expected = top / np.sqrt((variance * (logits - np.outer(c, slopes)) ** 2).sum(axis=1))
    assert_allclose(irtfit.person_fit(fit, method="map")["lz_star"], expected, atol=1e-6)


def test_lz_star_is_about_standard_normal():
    found = irtfit.person_fit(irtfit.fit(plain.ratings(2000, 25, missing=0.1), "grm"))["lz_star"]
    assert_allclose([found.mean(), found.std()], [0, 1], atol=0.15)


def test_classical_statistics():
    data = plain.ratings(200, 6) + 1
    found = irtfit.classical(data)
    assert_allclose(found.items[["mean", "sd"]].T, [data.mean(), data.std()])
    assert_allclose(found.items["rest_correlation"], data.corrwith(data.rsub(data.sum(axis=1), axis=0)))
    assert found.alpha == pytest.approx(6 / 5 * (1 - data.var().sum() / data.sum(axis=1).var()))


def test_faulty_requests_are_refused(planted, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'yen'"):
        irtfit.item_fit(planted, ["yenn"])
    planted.save(tmp_path / "fit.json")
    with pytest.raises(InputError, match="does not hold its responses"):
        irtfit.item_fit(irtfit.load(tmp_path / "fit.json"))


def test_the_command(capsys, tmp_path):
    assert (
        main(["items", "--example", "simulated-exam", "--model", "3pl", "--json", "--out", str(tmp_path)])
        == 0
    )
    actions = json.loads(capsys.readouterr().out)["actions"]
    assert [row["item"] for row in actions if row["action"] != "keep"] == ["q17"]
    assert set(pd.read_csv(tmp_path / "groups.csv")["statistic"]) == {"g2", "s_x2"}
