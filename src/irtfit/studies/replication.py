"""One replication: simulate, fit each model, and measure. It depends on its seed and nothing else."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from irtfit.diagnostics.analysis import check_items
from irtfit.errors import InputError
from irtfit.fitting.fit import Fit, fit_quietly
from irtfit.fitting.model import Model
from irtfit.fitting.simulation import Simulation, simulate
from irtfit.parallel import using
from irtfit.selection import criteria, elpl
from irtfit.studies.design import Design, ItemFitDesign
from irtfit.studies.truth import Truth

Row = dict[str, Any]
P_VALUES = {"textbook": "p_chi2", "calibrated": "p"}


def misfit_column(statistic: str, kind: str, level: float) -> str:
    return f"{statistic}_{kind}_{level:g}"


@dataclass(frozen=True)
class Job:
    """All that a worker needs."""

    design: Design
    seed: int
    model: Model | None = None
    """A truth to use in place of the one that the design describes."""

    def run(self, batch: Sequence[tuple[int, int]]) -> tuple[float, list[Row]]:
        """The seconds taken, and a row for each model in each (condition, replication)."""
        conditions, start = self.design.conditions, time.perf_counter()
        with using(1):
            rows = [
                row for index, number in batch for row in self._replicate(index, conditions[index], number)
            ]
        return time.perf_counter() - start, rows

    def _replicate(self, index: int, condition: dict[str, Any], number: int) -> list[Row]:
        design = self.design
        key = (number,) if design.share_draws else (number, index)
        for_factors, for_truth, for_data, for_measures = np.random.SeedSequence(
            self.seed, spawn_key=key
        ).spawn(4)
        settings = design.settings(condition, for_factors)
        truth = Truth(design.data, settings, for_truth)
        simulation = simulate((self.model or truth.model).calibration, truth.persons, for_data, truth.missing)

        rows, fits = {}, {}
        for spec in design.specs:
            rows[spec.name] = {
                "condition": index,
                **settings,
                "replication": number,
                "model": spec.name,
            } | self._blank()
            try:
                fits[spec.name] = fit = fit_quietly(simulation.data, spec, jobs=1)
            except InputError as error:
                rows[spec.name] |= {"failed": True, "failure": str(error)}
                continue
            rows[spec.name] |= {
                name: getattr(fit, name) for name in ("n_params", "loglik", "aic", "bic", "converged")
            }
            rows[spec.name]["on_bound"] = any("slope at bound" in status for status in fit.statuses)
            if design.item_fit is not None:
                rows[spec.name] |= _misfit_shares(
                    fit, design.item_fit, int(for_measures.generate_state(1)[0])
                )
        for column, values in self._joint_measures(fits, simulation, for_measures).items() if fits else ():
            for name, value in zip(fits, values, strict=True):
                rows[name][column] = value
        return list(rows.values())

    def _blank(self) -> Row:
        """Every column with its type, so that all parts of the results agree even where fits fail."""
        numbers = [
            "n_params",
            "loglik",
            "aic",
            "bic",
            *(name for name in self.design.criteria if "elpl" in name),
        ]
        numbers += ["elpl_mp_error"] * ("elpl_mp" in numbers)
        if (wanted := self.design.item_fit) is not None:
            numbers += [
                misfit_column(s, kind, a)
                for s in wanted.statistics
                for kind in P_VALUES
                for a in wanted.levels
            ]
        flags = ["lrt"] * ("lrt" in self.design.criteria) + ["converged", "on_bound", "failed"]
        return (
            dict.fromkeys(numbers, math.nan) | {"n_params": 0} | dict.fromkeys(flags, False) | {"failure": ""}
        )

    def _joint_measures(
        self, fits: dict[str, Fit], simulation: Simulation, seed: np.random.SeedSequence
    ) -> dict[str, list[Any]]:
        wanted, calibrations = self.design.criteria, [fit.model.calibration for fit in fits.values()]
        measures: dict[str, list[Any]] = {}
        if "elpl_mr" in wanted:
            measures["elpl_mr"] = elpl.responses_elpls(calibrations, simulation)
        if "elpl_mp" in wanted:
            found = elpl.persons_elpls(calibrations, simulation.truth, elpl.SAMPLED_PATTERNS, seed)
            measures |= {
                "elpl_mp": list(map(float, found)),
                "elpl_mp_error": [value.error for value in found],
            }
        if "lrt" in wanted:
            choice = criteria.ratio_test_choice(fits)
            measures["lrt"] = [name == choice for name in fits]
        return measures


def _misfit_shares(fit: Fit, wanted: ItemFitDesign, seed: int) -> Row:
    table = check_items(fit, tuple(wanted.statistics), seed, wanted.replicates, wanted.method).table
    return {
        misfit_column(str(statistic), kind, level): float((rows[column].dropna() < level).mean())
        for statistic, rows in table.groupby("statistic")
        for kind, column in P_VALUES.items()
        for level in wanted.levels
    }
