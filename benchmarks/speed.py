"""Time irtfit beside its peers, in one run. See docs/benchmarks.md.

Usage: python benchmarks/speed.py [SECTION ...]
"""

import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import geometric_mean

import peers
import workloads
from peers import Timing, best_time

import irtfit

SAME_MAXIMUM = 0.5


def fits_beside_peers(fits):
    ratios = []
    for name, (model, make) in fits.items():
        responses = make()
        seconds, fit = best_time(lambda r=responses, m=model: irtfit.fit(r, m))
        others = peers.all_peers(responses, model)
        print(f"\n{name}")
        for program, took, loglik in [Timing("irtfit", seconds, fit.loglik), *others]:
            print(f"  {program:34}{took * 1e3:12,.1f} ms{loglik:18,.2f}")
        # A value far above the maximum is a coarse grid's error, not a better fit.
        rivals = [other for other in others if abs(other.loglik - fit.loglik) <= SAME_MAXIMUM]
        if not rivals:
            print("  No peer reached the maximum, so the fastest of them all stands in.")
        fastest = min(rivals or others, key=lambda other: other.seconds)
        ratios.append(fastest.seconds / seconds)
        print(f"  {ratios[-1]:.1f} times as fast as {fastest.program}", flush=True)
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}")
    return ratios


def binary():
    fits_beside_peers(workloads.BINARY_FITS)


def polytomous():
    fits_beside_peers(workloads.POLYTOMOUS_FITS)


def seven_models():
    responses = workloads.seven_model_data()
    irtfit.compare(responses[:300], ["2f-3pl"], folds=2)
    start = time.perf_counter()
    result = irtfit.compare(responses, workloads.SEVEN_MODELS)
    seconds = time.perf_counter() - start
    theirs = peers.run_r("peers.R", responses, "mirt", ",".join(workloads.SEVEN_MODELS), 1)
    for (model, ours), (took, loglik) in zip(result.table["loglik"].items(), theirs, strict=True):
        print(f"  {model:8} irtfit {ours:12,.2f}   R mirt {loglik:12,.2f} in {took:6.1f} s")
    total = sum(took for took, _ in theirs)
    print(f"irtfit's 119 fits {seconds:.1f} s, R mirt's 7 fits {total:.0f} s: 1/{total / seconds:.1f}")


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


SECTIONS = {section.__name__: section for section in (binary, polytomous, seven_models, scaling)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", irtfit.FitWarning)
    for section in sys.argv[1:] or SECTIONS:
        print(f"\n== {section}", flush=True)
        SECTIONS[section]()
