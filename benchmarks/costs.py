"""The sections of speed.py that need no peer: scaling, reading, the report, the command and the cores."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
import workloads
from peers import best_time

import irtfit


def in_new_process(function, *arguments):
    """The function's result, and the process's peak memory in GB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    warnings.simplefilter("ignore", irtfit.FitWarning)
    result = function(*arguments)
    with open("/proc/self/status") as status:  # noqa: PTH123
        return result, next(int(line.split()[1]) for line in status if "VmHWM" in line) / 1e6


def _time_tall(persons):
    responses = workloads.binary(persons, 100, seed=7).astype(float)
    return best_time(lambda: irtfit.fit(responses, "2pl") and None)[0]


def _time_sparse(persons, items):
    log = workloads.learning_log(persons, items)
    return best_time(lambda: irtfit.fit(log, "2pl+prior") and None)[0]


def _time_assistments():
    data = irtfit.read(workloads.PUBLIC_DATA / "assistments09_long.csv.gz", repeats="first")
    return best_time(lambda: irtfit.fit(data, "2pl+prior").items)[0]


def scaling():
    """Ten times the data, each in a new process. The peak includes the input."""
    pairs = {
        "2pl, persons x 100, as floats": (_time_tall, [100_000], [1_000_000]),
        "2pl+prior, long form, more persons": (_time_sparse, [3_000, 2_000], [30_000, 2_000]),
        "2pl+prior, long form, more persons and items": (_time_sparse, [3_000, 2_000], [30_000, 20_000]),
    }
    for name, (function, small, large) in pairs.items():
        (short, low), (long, high) = (in_new_process(function, *small), in_new_process(function, *large))
        print(
            f"{name}: {small} {short:.3f} s, {low:.2f} GB; {large} {long:.3f} s, {high:.2f} GB; "
            f"{long / short:.1f} times"
        )
    seconds, peak = in_new_process(_time_assistments)
    print(f"ASSISTments, 2pl+prior with standard errors: {seconds:.1f} s, {peak:.2f} GB")


def _time_reading(path, ours):
    from pyarrow import csv

    return best_time(lambda: (irtfit.read if ours else csv.read_csv)(path) and None, 3)[0]


def reading():
    import pyarrow as pa
    from pyarrow import csv

    with tempfile.TemporaryDirectory() as folder:
        path, responses = Path(folder, "large.csv"), workloads.binary(1_000_000, 100, seed=11)
        csv.write_csv(pa.table({f"q{n}": column for n, column in enumerate(responses.T)}), path)
        (ours, peak), (bare, _) = (in_new_process(_time_reading, path, flag) for flag in (True, False))
    print(
        f"1,000,000 x 100: {ours:.2f} s and {peak:.2f} GB; PyArrow alone {bare:.2f} s: {ours / bare:.2f} "
        "times"
    )


def report():
    from irtfit.report.comparison import Findings, draw_report

    for shape in ((10_000, 40), (100, 3_000)):
        start = time.perf_counter()
        found = Findings.of(irtfit.compare(workloads.binary(*shape, seed=12)))
        middle = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            draw_report(found, path := Path(folder, "report.html"))
            drawing, size = time.perf_counter() - middle, path.stat().st_size / 1e6
        print(f"{shape}: analysis {middle - start:.1f} s, drawing {drawing:.1f} s, {size:.1f} MB")


_COMMAND_SIZES = ((1_000, 20), (10_000, 40), (100_000, 40))
_COMMANDS = (
    "check {persons}.csv",
    "fit {persons}.csv --save {persons}.json",
    "score {persons}.json {persons}.csv --out scores.csv",
    "simulate --persons {persons} --items {items} --out simulated.csv",
    "items {persons}.csv",
    "compare {persons}.csv",
    "compare {persons}.csv --report report.html",
    "plan {persons}.json --models rasch,2pl --replications 20",
)


def command():
    """Whole processes."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}

        def run(*arguments):
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
            )
            return time.perf_counter() - start

        def best(*arguments):
            first = run(*arguments)
            return min(first, *(run(*arguments) for _ in range(3 if first < 5 else 1)))

        for persons, items in _COMMAND_SIZES:
            table = pd.DataFrame(workloads.binary(persons, items, seed=13)).add_prefix("q")
            table.to_csv(Path(folder, f"{persons}.csv"), index=False)
        print(f"first compare, compiling: {run('-m', 'irtfit', 'compare', '1000.csv'):.2f} s")
        for code in ("import numpy", "import numba, pandas, scipy.special"):
            print(f"{code}: {best('-c', code):.3f} s")
        for words in ("--help", "study predictive-1 --replications 100"):
            print(f"irtfit {words}: {best('-m', 'irtfit', *words.split()):.3f} s")
        for words in _COMMANDS:
            lines = (words.format(persons=persons, items=items).split() for persons, items in _COMMAND_SIZES)
            print(
                f"| {words} | {' | '.join(format(best('-m', 'irtfit', *line), '.2f') for line in lines)} |",
                flush=True,
            )


def cores():
    large, usual = (
        irtfit.Responses(workloads.binary(*shape, seed=14)) for shape in ((500_000, 80), (20_000, 40))
    )

    def first_fit(jobs):
        large.matrix.kept.clear()
        return irtfit.fit(large, "2pl", jobs=jobs)

    runs = {
        "2pl 500,000 x 80": first_fit,
        "compare 20,000 x 40": lambda jobs: irtfit.compare(usual, jobs=jobs),
        "predictive-1, 60 replications": lambda jobs: irtfit.run_study("predictive-1", 60, jobs=jobs),
    }
    for name, run in runs.items():
        one, two = (best_time(lambda r=run, j=jobs: r(j))[0] for jobs in (1, 2))
        print(f"{name}: {one:.2f} s on one core, {two:.2f} s on two: {one / two:.2f} times", flush=True)


SECTIONS = (scaling, reading, report, command, cores)
