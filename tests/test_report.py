import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import plain
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import irtfit
from irtfit.cli import main

NAMES = ["<script>", "$x^$", "题目1", "a&b", "_q5", r"\alpha$", "q7", "q8"]
TITLES = [
    "Verdict",
    "The comparison",
    "What the choice changes",
    "The items",
    "Assumptions",
    "Data and fits",
    "Methods",
]


@pytest.fixture(scope="module")
def result():
    right = plain.binary(500, np.linspace(0.6, 2.4, 8)).set_axis(NAMES, axis=1)
    wrong = np.random.default_rng(0).choice(list("BCD"), right.shape)
    raw = pd.DataFrame(np.where(right, "A", wrong), [f"pupil{n}" for n in range(500)], NAMES)
    return irtfit.compare(irtfit.Responses(raw, key="A" * 8), ["rasch", "2pl"])


def test_the_page_in_a_browser(result, tmp_path):
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    result.report(tmp_path / "report.html")
    problems, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())

        def column(number):
            return page.locator(f".sortable td:nth-child({number})").all_text_contents()

        assert page.locator("h2").all_text_contents() == TITLES
        assert sorted(column(1)) == sorted(NAMES)
        slope = page.locator(".sortable th", has_text="slope")
        by_slope = result.fits["2pl"].items["slope"].sort_values().index.tolist()
        slope.click()
        assert column(1) == by_slope
        slope.click()
        assert column(1) == by_slope[::-1]
        in_plots = set(page.locator("svg text").all_text_contents())
        assert in_plots >= {f"{kind} of {name}" for name in NAMES for kind in ("Curve", "Options")}
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        browser.close()
    assert (problems, requests) == ([], [(tmp_path / "report.html").as_uri()])


def test_persons_are_named_only_on_request(result, tmp_path):
    for asked in (False, True):
        result.report(tmp_path / "report.html", name_persons=asked)
        assert ("pupil7" in (tmp_path / "report.html").read_text("utf-8")) == asked


def test_plots_take_and_return_axes_and_show_the_results(result):
    ax = Figure().add_subplot()
    assert irtfit.plots.differences(result, "persons", ax) is ax
    assert [line.get_xdata()[0] for line in ax.lines[1:]] == result.table["cvll_mp_diff"].tolist()

    fit = result.fits["2pl"]
    theta, information = irtfit.plots.information(fit, Figure().add_subplot()).lines[0].get_data()
    chance = plain.expit(np.outer(theta, fit.model.slopes) + fit.model.intercepts)
    assert_allclose(information, chance * (1 - chance) @ fit.model.slopes**2)

    curve = irtfit.item_fit(fit, replicates=0).curves.of("q7")
    assert_allclose(curve.fitted, plain.curves(fit.items.loc["q7"], curve.abilities[:, None])[1])
    assert np.average(curve.groups["observed"], weights=curve.groups["n"]) == pytest.approx(
        result.data.to_frame()["q7"].mean()
    )


def test_held_out_predictions_of_a_true_model_are_calibrated():
    bins = irtfit.compare(plain.ratings(3000, 8, missing=0.1), ["grm"], folds=4).calibration("grm")
    errors = np.sqrt(bins["predicted"] * (1 - bins["predicted"]) / bins["n"])
    assert ((bins["observed"] - bins["predicted"]).abs() < 4 * errors).all()


@pytest.mark.parametrize(
    ("data", "models"),
    [
        (plain.binary(25, 4), None),
        (plain.ratings(300, plain.simple_structure(2, 4), missing=0.2).assign(same=1), ["2f-grm"]),
        (plain.binary(60, 300), None),
    ],
    ids=["tiny", "two factors alone", "wide"],
)
def test_awkward_data_get_a_whole_page(data, models, tmp_path):
    irtfit.compare(data, models, folds=2).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(f"<h2>{title}</h2>" in page for title in TITLES)
    assert page.count("<article") == min((data.nunique() > 1).sum(), 60)


def test_each_command_writes_its_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = {
        "compare --example lsat7": "irtfit compare --example lsat7 --report page.html",
        "study predictive-1 --replications 1": "Share of replications won",
        "study predictive-2 --replications 3": "mean ability",
        "plan fit.json --models rasch,2pl --persons 100,400 --replications 3": "Chance of predicting best",
    }
    irtfit.fit(irtfit.example("lsat7")).save("fit.json")
    for command, expected in commands.items():
        assert main([*command.split(), "--report", "page.html", "--jobs=1"]) == 0
        assert expected in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    "command", ["", "check", "compare", "fit", "items", "score", "simulate", "study", "plan"]
)
def test_each_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    assert f"example:\n  irtfit {command}" in capsys.readouterr().out
