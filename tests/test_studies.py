import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import irtfit
from irtfit import InputError
from irtfit.cli import main

DESIGN = """
replications = 60
models = ["rasch", "2pl"]

[crossed]
persons = [100, 600]

[drawn]
spread = "uniform(0.3, 0.5)"

[data]
persons = "$persons"
items = 8
slopes = "lognormal(0.2, $spread)"
"""


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "design.toml"
    path.write_text(DESIGN)
    return path


@pytest.fixture(scope="module")
def study(design):
    return irtfit.run_study(design, 250, jobs=1)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_summaries(study):
    results = study.results.query("persons == 600").pivot(index="replication", columns="model")
    wins = study.wins.query("persons == 600 and model == '2pl'").set_index("criterion")
    assert list(study.wins)[:4] == ["persons", "criterion", "model", "wins"]
    assert wins.loc["elpl_mp", "wins"] == (results["elpl_mp", "2pl"] > results["elpl_mp", "rasch"]).sum()
    assert wins.loc["bic", "wins"] == (results["bic", "2pl"] < results["bic", "rasch"]).sum()
    assert (
        wins.loc["lrt", "wins"]
        == (2 * (results["loglik", "2pl"] - results["loglik", "rasch"]) > 14.0671).sum()
    )
    assert wins["se"].to_numpy() == pytest.approx(np.sqrt(wins["share"] * (1 - wins["share"]) / 250))
    assert study.health["on_bound"].sum() == study.results["on_bound"].sum() > 0
    assert study.results["spread"].between(0.3, 0.5).all()


def test_processes_give_the_same_results(design, study):
    assert_frame_equal(irtfit.run_study(design, 250, jobs=2).results, study.results, check_exact=True)


def test_a_killed_study_resumes(design, study, tmp_path):
    command = [
        sys.executable,
        "-m",
        "irtfit",
        "study",
        design,
        "--replications=2000",
        "--jobs=1",
        "--out",
        tmp_path,
    ]
    with subprocess.Popen(command) as process:
        wait_until(lambda: list(tmp_path.glob("results/*.parquet")))
        process.kill()
    stored = len(irtfit.load_study(tmp_path).winners)
    done = []
    resumed = irtfit.run_study(
        design, 250, jobs=1, out=tmp_path, progress=lambda *counts: done.append(counts)
    )
    assert_frame_equal(resumed.results, study.results, check_exact=True)
    assert not done or done[0] == (stored + 1, 500)


def test_a_changed_design_is_refused(design, tmp_path, write):
    irtfit.run_study(design, 1, out=tmp_path)
    with pytest.raises(InputError, match="differs in data"):
        irtfit.run_study(write(DESIGN.replace("items = 8", "items = 9"), "new.toml"), 1, out=tmp_path)
    with pytest.raises(InputError, match="differs in seed"):
        irtfit.run_study(design, 1, seed=1, out=tmp_path)
    assert len(irtfit.run_study(write(f"# Renamed\n{DESIGN}", "same.toml"), 2, out=tmp_path).winners) == 4


def test_a_dask_cluster_that_loses_a_worker(design, study, tmp_path):
    dask = [sys.executable, "-m", "dask"]
    with ExitStack() as cleanup:

        def start(*arguments):
            options = [
                "--host=127.0.0.1",
                "--no-dashboard",
                "--dashboard-address=127.0.0.1:0",
                "--scheduler-file=at.json",
            ]
            process = cleanup.enter_context(
                subprocess.Popen([*dask, *arguments, *options], cwd=tmp_path, stderr=subprocess.DEVNULL)
            )
            cleanup.callback(process.kill)
            return process

        start("scheduler", "--port=0")
        found = tmp_path / "at.json"
        address = wait_until(
            lambda: found.exists() and re.search(r"tcp://127\.0\.0\.1:\d+", found.read_text())
        )[0]
        workers = [start("worker", "--nthreads=1", "--no-nanny") for _ in range(2)]
        with pytest.importorskip("distributed").Client(address, set_as_default=False) as client:
            client.wait_for_workers(2)

        def kill_one_midway(done, total):
            if done > total / 3:
                workers[0].kill()

        result = irtfit.run_study(design, 250, scheduler=address, progress=kill_one_midway)
        assert workers[0].wait(10) != 0
    assert_frame_equal(result.results, study.results, check_exact=True)


def test_failed_fits_are_counted_and_shown(write):
    with pytest.warns(irtfit.FitWarning, match="4 fits failed"):
        study = irtfit.run_study(write(DESIGN.replace("items = 8", "items = 2"), "short.toml"), 2)
    assert study.health["failed"].tolist() == [0, 2, 0, 2]
    assert "failed" in repr(study)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("slopes", "slope", "'data.slope'. Did you mean 'slopes'"),
        ("replications = 60", "replications = 0", "`replications`"),
        ("items = 8", "", "data.items is needed"),
        ("items = 8", "items = 8.5", "`data.items`"),
        ("$spread", "$spred", "data.slopes: there is no factor 'spred'"),
        ("uniform(", "gamma(", "drawn.spread: cannot read"),
        ("[100, 600]", "100", "crossed.persons must be a list"),
        ("[100, 600]", "[100, -5]", "data.persons must be a whole number"),
        ('"2pl"]', '"9pl"]', "models: Unknown model"),
        ("items = 8", "items = 8\nintercepts = [0, 1]", "data.intercepts must be one number, or 8"),
        ("[data]", "[data", "not valid TOML"),
    ],
)
def test_a_faulty_design_names_the_key(old, new, message, write):
    with pytest.raises(InputError, match=re.escape(message)):
        irtfit.run_study(write(DESIGN.replace(old, new), "faulty.toml"))


@pytest.mark.parametrize("name", ["predictive-1", "predictive-2", "predictive-3", "predictive-4"])
def test_the_built_in_studies_run(name):
    study = irtfit.run_study(name, 1, jobs=1)
    assert (study.wins.groupby([*study.factors, "criterion"])["wins"].sum() == 1).all()
    assert study.results["converged"].all()


def test_an_item_fit_study_from_a_changed_built_in_design(write, capsys):
    assert main(["study", "item-fit", "--show-design"]) == 0
    text = (
        capsys.readouterr()
        .out.replace("[500, 1000, 2000]", "[500]")
        .replace('"2pl", "3pl", "linear"', '"3pl"')
    )
    text = text.replace('["rasch", "2pl", "3pl"]', '["rasch", "2pl"]').replace(
        "replicates = 100", "replicates = 40"
    )
    study = irtfit.run_study(write(text, "mine.toml"), 1, jobs=1)
    shares = (
        study.misfit.query("level == 0.05 and p_value == 'calibrated' and model == 'rasch'")
        .groupby("truth")["share"]
        .mean()
    )
    assert shares["1pl"] < 0.1 < 0.25 < shares["3pl"]
    last = (
        study.misfit[study.misfit["level"] == study.design.item_fit.levels[0]]
        .query("model == 'rasch'")
        .tail(8)
    )
    printed = "  ".join(f"{a:.3f} / {b:.3f}" for a, b in last["share"].to_numpy().reshape(4, 2))
    assert f"rasch  {printed}" in repr(study)


def test_results_stored_in_format_1_still_open_and_resume(tmp_path):
    shutil.copytree(Path(__file__).parent / "stored" / "study-format-1", tmp_path, dirs_exist_ok=True)
    stored = irtfit.load_study(tmp_path)
    assert (len(stored.results), stored.design.title) == (18, "Stenhaug & Domingue (2022), Study 1")
    assert_frame_equal(irtfit.run_study("predictive-1", 1, out=tmp_path).results, stored.results)
