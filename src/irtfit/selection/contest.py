"""Models fitted and cross-validated on the same folds. More may enter once the first are known."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from irtfit.arrays import Floats
from irtfit.data.matrix import ResponseMatrix
from irtfit.data.responses import Responses
from irtfit.fitting.calibration import Calibration, parameter_map_for
from irtfit.fitting.fit import Fit, fit_quietly
from irtfit.models.spec import Spec
from irtfit.parallel import Progress, jobs_for_fits, map_tasks, using
from irtfit.selection.cross_validation import POINTWISE, TOTALS, FoldResult, Split, baseline_logliks, run_fold
from irtfit.selection.folds import split_persons, split_responses


class Contest:
    def __init__(
        self,
        data: Responses,
        matrix: ResponseMatrix,
        folds: int,
        seed: int,
        jobs: int,
        progress: Progress | None,
    ) -> None:
        self.data, self.matrix, self._jobs, self._progress = data, matrix, jobs, progress
        rng = np.random.default_rng(seed)
        self.assigned = {
            "persons": split_persons(matrix, folds, rng),
            "responses": split_responses(matrix, folds, rng),
        }
        self._splits = [Split(task, of, fold) for task, of in self.assigned.items() for fold in range(folds)]
        self.fits: dict[str, Fit] = {}
        self._results: dict[str, list[FoldResult]] = {}

    def enter(self, specs: list[Spec]) -> None:
        """Fit each model to all the data and to every training set."""
        matrix, codebook = self.matrix, self.data.codebook
        sizes = {spec.name: parameter_map_for(matrix, codebook, spec).count for spec in specs}
        # The slowest go first, so that the threads finish together.
        slowest_first = sorted(specs, key=lambda spec: (-spec.n_factors, -sizes[spec.name]))
        tasks = [(spec, split) for spec in slowest_first for split in (None, *self._splits)]
        earlier = len(self.fits) * (1 + len(self._splits))

        def run(task: tuple[Spec, Split | None]) -> Any:
            spec, split = task
            if split is None:
                return fit_quietly(self.data, spec, self._jobs)
            return run_fold(matrix, codebook, spec, split)

        def report(done: int, total: int) -> None:
            if self._progress is not None:
                self._progress(earlier + done, earlier + total)

        with using(jobs_for_fits(self._jobs, len(matrix.answers), slowest_first[0].n_factors)):
            results = iter(map_tasks(run, tasks, report))
        outcomes = {
            spec.name: (next(results), [next(results) for _ in self._splits]) for spec in slowest_first
        }
        for spec in specs:
            self.fits[spec.name], self._results[spec.name] = outcomes[spec.name]

    def sums(self) -> dict[str, Floats]:
        """Persons x models for each criterion, weighted. A failed fold makes its task's criteria NaN."""
        of_task = {"persons": ["cvll_mp"], "responses": ["cvll_mr", "cvll_mr_integrated", *TOTALS]}
        sums = {name: np.zeros((self.matrix.n_persons, len(self.fits))) for name in POINTWISE}
        sums |= {name: np.zeros((1, len(self.fits))) for name in TOTALS}
        for column, results in enumerate(self._results.values()):
            for split, result in zip(self._splits, results, strict=True):
                is_of_persons = split.task == "persons" and result.scores
                rows = split.assigned == split.fold if is_of_persons else slice(None)
                for name in of_task[split.task]:
                    sums[name][rows, column] += result.scores.get(name, np.nan)
        return sums | {name: sums[name] * self.matrix.person_weights[:, None] for name in POINTWISE}

    def gains(self) -> pd.DataFrame:
        """Respondents x models: a new person's log-likelihood, less that by the items' proportions."""
        gains = self.sums()["cvll_mp"] - self._baseline[:, None]
        return pd.DataFrame(gains[self.matrix.lengths > 0], columns=list(self.fits))

    @cached_property
    def _baseline(self) -> Floats:
        logliks = np.zeros(self.matrix.n_persons)
        for split in self._splits:
            if split.task == "persons":
                logliks[split.assigned == split.fold] = baseline_logliks(*split.sets(self.matrix))
        return logliks * self.matrix.person_weights

    def fold_table(self) -> pd.DataFrame:
        rows = [
            (name, split.task, split.fold, result.converged, result.unseen, result.failure)
            for name, results in self._results.items()
            for split, result in zip(self._splits, results, strict=True)
        ]
        return pd.DataFrame(rows, columns=["model", "task", "fold", "converged", "unseen", "failure"])

    def response_fits(self, model: str) -> list[tuple[Calibration, Split]]:
        """The folds of responses that this model could be fitted to."""
        pairs = zip(self._results[model], self._splits, strict=True)
        return [(result.calibration, split) for result, split in pairs if result.calibration]
