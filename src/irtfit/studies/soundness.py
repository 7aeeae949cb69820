"""Whether stored rows can be a study's results. Checksums miss damage to headers, and old files have none."""

import numpy as np
import pandas as pd

from irtfit.studies.design import Design
from irtfit.studies.replication import blank_row

_LOG_PROBABILITIES = ["loglik", "elpl_mr", "elpl_mp"]


def is_sound(rows: pd.DataFrame, design: Design) -> bool:
    conditions, blank = pd.DataFrame(design.conditions), blank_row(design)
    if rows.empty or not {"condition", "replication", "model", *conditions, *design.drawn, *blank} <= {*rows}:
        return False
    flags = [name for name, value in blank.items() if isinstance(value, bool)]
    fitted = rows[rows["failure"] == ""]
    with_aic = fitted[fitted["aic"].notna()]
    return bool(
        _has_whole_replications(rows, len(design.models))
        and rows["replication"].between(0, design.replications - 1).all()
        and rows["condition"].between(0, len(conditions) - 1).all()
        and all(np.array_equal(rows[name], conditions[name].iloc[rows["condition"]]) for name in conditions)
        and (rows[flags].dtypes == np.dtype(bool)).all()
        and rows["failed"].equals(rows["failure"] != "")
        and not (fitted.filter(_LOG_PROBABILITIES) >= 0).any(axis=None)
        and not (fitted["bic"] <= 0).any()
        and np.allclose(with_aic["aic"], 2 * (with_aic["n_params"] - with_aic["loglik"]), rtol=1e-12)
    )


def _has_whole_replications(rows: pd.DataFrame, n_models: int) -> bool:
    """Each replication comes once, as a run of rows that names the same models in the same order."""
    if len(rows) % n_models or rows.duplicated(["condition", "replication", "model"]).any():
        return False
    models = rows["model"].to_numpy().reshape(-1, n_models)
    keys = rows[["condition", "replication"]].to_numpy().reshape(-1, n_models, 2)
    is_named = all(isinstance(name, str) and name and "\0" not in name for name in models[0])
    return bool(
        is_named and keys.dtype.kind == "i" and (models == models[0]).all() and (keys == keys[:, :1]).all()
    )
