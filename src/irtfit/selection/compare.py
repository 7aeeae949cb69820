"""`compare`: fit the candidates and cross-validate them on both prediction tasks."""

from typing import Any

import numpy as np
import pandas as pd

from irtfit.arrays import Floats
from irtfit.data.matrix import ResponseMatrix
from irtfit.data.responses import as_responses
from irtfit.errors import InputError, counted, listing, require_whole, warn
from irtfit.fitting.calibration import Calibration, parameter_map_for, with_standard_weights
from irtfit.fitting.fit import Fit, fit_quietly
from irtfit.models.spec import Spec
from irtfit.parallel import Progress, jobs_for_fits, map_tasks, using
from irtfit.selection import criteria
from irtfit.selection.candidates import default_candidates, named_candidates
from irtfit.selection.comparison import POINTWISE, Comparison
from irtfit.selection.cross_validation import TOTALS, FoldResult, Split, run_fold
from irtfit.selection.folds import split_persons, split_responses

_MOST_FOLDS = 10_000


def compare(
    data: Any,
    models: Any = None,
    folds: int = 8,
    seed: int = 0,
    jobs: int = -1,
    *,
    progress: Progress | None = None,
) -> Comparison:
    """Find the model that predicts best, for new persons and for missing responses.

    Args:
        data: `Responses`, a path, a table, or an array with NaN for no response.
        models: Names or `Spec`s. By default, those that suit the data.
        folds: The number of folds for each of the two tasks.
        seed: Sets the folds.
        jobs: The number of threads, or -1 for all cores. The result does not depend on it.
        progress: Called with the number of fits done and the number in all.
    """
    require_whole("folds", folds, 2)
    require_whole("seed", seed, 0)
    specs = None if models is None else named_candidates(models)
    responses = as_responses(data)
    matrix, codebook = with_standard_weights(responses.matrix), responses.codebook
    specs, left_out = default_candidates(matrix, codebook) if specs is None else (specs, {})
    sizes = {spec.name: parameter_map_for(matrix, codebook, spec).count for spec in specs}
    if folds > (most := min(int(np.count_nonzero(matrix.lengths)), _MOST_FOLDS)):
        raise InputError(f"folds is {folds}, but these data allow at most {most}. Use fewer.")

    rng = np.random.default_rng(seed)
    assigned = {
        "persons": split_persons(matrix, folds, rng),
        "responses": split_responses(matrix, folds, rng),
    }
    splits = [Split(task, assigned[task], fold) for task in assigned for fold in range(folds)]
    # The slowest go first, so that the threads finish together.
    slowest_first = sorted(specs, key=lambda spec: (-spec.n_factors, -sizes[spec.name]))
    tasks = [(spec, split) for spec in slowest_first for split in (None, *splits)]

    def run(task: tuple[Spec, Split | None]) -> Any:
        spec, split = task
        return (
            fit_quietly(responses, spec, jobs) if split is None else run_fold(matrix, codebook, spec, split)
        )

    with using(jobs_for_fits(jobs, len(matrix.answers), slowest_first[0].n_factors)):
        results = iter(map_tasks(run, tasks, progress))
    outcomes = {spec.name: (next(results), [next(results) for _ in splits]) for spec in slowest_first}
    fits = {spec.name: outcomes[spec.name][0] for spec in specs}
    by_fold = {spec.name: outcomes[spec.name][1] for spec in specs}

    sums = _sums_by_person(matrix, splits, by_fold)
    fold_table = _fold_table(splits, by_fold)
    result = Comparison(
        data=responses,
        fits=fits,
        table=_table(matrix, fits, sums, fold_table),
        folds=fold_table,
        left_out=left_out,
        seed=seed,
        warnings=_warnings(fits, fold_table),
        _sums=sums,
        _matrix=matrix,
        _assigned=assigned,
        _response_fits={name: _kept_fits(splits, results) for name, results in by_fold.items()},
    )
    warn(result.warnings)
    return result


def _fold_table(splits: list[Split], by_fold: dict[str, list[FoldResult]]) -> pd.DataFrame:
    rows = [
        (name, split.task, split.fold, result.converged, result.unseen, result.failure)
        for name, results in by_fold.items()
        for split, result in zip(splits, results, strict=True)
    ]
    return pd.DataFrame(rows, columns=["model", "task", "fold", "converged", "unseen", "failure"])


def _kept_fits(splits: list[Split], results: list[FoldResult]) -> list[tuple[Calibration, Split]]:
    pairs = zip(results, splits, strict=True)
    return [(result.calibration, split) for result, split in pairs if result.calibration]


def _sums_by_person(
    matrix: ResponseMatrix, splits: list[Split], by_fold: dict[str, list[FoldResult]]
) -> dict[str, Floats]:
    """Persons x models for each criterion, weighted. A failed fold makes its task's criteria NaN."""
    of_task = {"persons": ["cvll_mp"], "responses": ["cvll_mr", "cvll_mr_integrated", *TOTALS]}
    sums = {name: np.zeros((matrix.n_persons, len(by_fold))) for name in POINTWISE}
    sums |= {name: np.zeros((1, len(by_fold))) for name in TOTALS}
    for column, results in enumerate(by_fold.values()):
        for split, result in zip(splits, results, strict=True):
            rows = split.assigned == split.fold if split.task == "persons" and result.scores else slice(None)
            for name in of_task[split.task]:
                sums[name][rows, column] += result.scores.get(name, np.nan)
    return sums | {name: sums[name] * matrix.person_weights[:, None] for name in POINTWISE}


def _table(
    matrix: ResponseMatrix, fits: dict[str, Fit], sums: dict[str, Floats], fold_table: pd.DataFrame
) -> pd.DataFrame:
    columns: dict[str, Any] = {
        name: [getattr(fit, name) for fit in fits.values()] for name in ("n_params", "loglik", "aic", "bic")
    }
    columns["factors"] = [fit.model.n_factors for fit in fits.values()]
    tests = criteria.ratio_tests(fits)
    columns["lrt_p"] = [tests[name].p if name in tests else np.nan for name in fits]
    columns["lrt_against"] = [tests[name].against if name in tests else "" for name in fits]
    totals = {name: values.sum(axis=0) for name, values in sums.items()}
    for name in POINTWISE:
        best = np.nan_to_num(totals[name], nan=-np.inf).argmax()
        columns[name], columns[f"{name}_diff"] = totals[name], totals[name] - totals[name][best]
        columns[f"{name}_se"] = criteria.paired_error(
            (sums[name] - sums[name][:, [best]])[matrix.lengths > 0]
        )
    n_responses = len(matrix.answers) if matrix.weights is None else matrix.weights @ matrix.lengths
    columns["cvacc_mr"] = totals["hits"] / n_responses
    is_binary = np.count_nonzero(matrix.counts, axis=1).max() <= 2
    pairs = zip(totals["cvll_mr_integrated"] / n_responses, totals["baseline"] / n_responses, strict=True)
    columns["imv"] = [criteria.imv(*pair) if is_binary else np.nan for pair in pairs]
    folds_converged = fold_table.groupby("model")["converged"].all()
    columns["converged"] = [bool(fit.converged and folds_converged[name]) for name, fit in fits.items()]
    return pd.DataFrame(columns, pd.Index(list(fits), name="model"))


def _warnings(fits: dict[str, Fit], fold_table: pd.DataFrame) -> list[str]:
    models_of: dict[str, list[str]] = {}
    for name, fit in fits.items():
        for message in fit.warnings:
            models_of.setdefault(message, []).append(name)
    warnings = [
        message if len(names) == len(fits) else f"{listing(names, 12)}: {message}"
        for message, names in models_of.items()
    ]
    for model, faults in fold_table[~fold_table["converged"]].groupby("model", sort=False):
        failures = faults["failure"][faults["failure"] != ""]
        if len(failures):
            warnings.append(f"{model} failed in {counted(len(failures), 'fold')}. {failures.iloc[0]}")
        if unconverged := len(faults) - len(failures):
            warnings.append(
                f"{model} did not converge in {counted(unconverged, 'fold')}, whose scores are kept."
            )
    return warnings
