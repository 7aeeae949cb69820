"""What to do about each item, weighing the size of a misfit as well as its significance."""

from typing import Any

import numpy as np
import pandas as pd

from irtfit.arrays import Floats
from irtfit.diagnostics.classical import Classical
from irtfit.errors import listing
from irtfit.fitting.fit import Fit

LARGE_MISFIT = 0.10
"""The RMSD threshold of Joo et al. (2021)."""
TRIVIAL_MISFIT = 0.015
WEAK_SLOPE = 0.25
_CLEAR = 3.0
"""In standard errors of a correlation."""


def decide(fit: Fit, table: pd.DataFrame, sizes: Floats, classical: Classical) -> pd.DataFrame:
    calibration = fit.model.calibration
    names, parameters = calibration.codebook.index, calibration.parameters
    standard = parameters.standard_table()[:, : parameters.layout.factors]
    slopes = parameters.slopes[:, :1] if fit.spec.specific else parameters.slopes
    against = -slopes.min(axis=1) > slopes.max(axis=1)  # On the general factor, or the item's strongest.
    by_statistic = {column: table[column].to_numpy().reshape(len(names), -1) for column in ("flagged", "p")}
    statistics = table["statistic"].unique()
    facts = classical.items.assign(
        status=fit.statuses,
        size=sizes,
        strength=fit.model.for_all_items(np.linalg.norm(standard, axis=1) * np.where(against, -1, 1)),
        unit_slope=fit.model.for_all_items(parameters.layout.has_unit_slope.astype(float)) == 1,
        flags=[listing(statistics[flagged], 9) for flagged in by_statistic["flagged"]],
        tested=np.isfinite(by_statistic["p"]).any(axis=1),
        keyed=[str(name) in calibration.codebook.key for name in names],
    )
    better = _better_keys(classical.distractors)
    decisions = [_decide(item, better.get(item.Index)) for item in facts.itertuples()]
    actions = pd.DataFrame(decisions, names, ["action", "reason"]).assign(size=sizes)
    if calibration.codebook.key:
        actions["new_key"] = pd.Series(
            [better[n].option if n in better else None for n in names], names, object
        )
    return actions


def _better_keys(distractors: pd.DataFrame | None) -> dict[Any, Any]:
    """For each item whose abler persons clearly prefer an option other than the key, that option's row."""
    if distractors is None:
        return {}
    rows = distractors.reset_index()
    keyed = rows[rows["is_key"]].groupby("item")["rest_correlation"].max()
    rows["of_key"] = rows["item"].map(keyed).fillna(0.0)
    margin = np.maximum(_CLEAR / np.sqrt(rows.groupby("item")["n"].transform("sum").clip(lower=1)), 0.1)
    clear = rows[~rows["is_key"] & (rows["share"] >= 0.05) & (rows["rest_correlation"] > margin)]
    clear = clear[clear["rest_correlation"] > clear["of_key"] + 0.05]
    return {row.item: row for row in clear.sort_values("rest_correlation").itertuples()}


def _decide(item: Any, better_key: Any) -> tuple[str, str]:
    if better_key is not None:
        return "rekey", (
            f"Abler persons choose option {better_key.option}: it correlates "
            f"{better_key.rest_correlation:.2f} with the rest of the test, and the keyed answer "
            f"{better_key.of_key:.2f}. Check the key."
        )
    if item.status.startswith(("not fitted", "constant")):
        if item.n == 0:
            return "review", "Nobody answered it. Check the column."
        if item.n < 30:
            return "keep", f"Its {item.n} responses are all alike, which is too few to judge it by."
        return "drop", "Everyone gave the same response, so it tells nobody apart."
    if (verdict := _on_direction(item)) is not None:
        return verdict
    if "slope at bound" in item.status or "steep" in item.status:
        return (
            "review",
            "Its curve is almost a step. It may repeat another item, or the sample may be too small.",
        )
    gap = f"Its observed and fitted curves differ by about {item.size:.2f}"
    if item.flags and item.size >= LARGE_MISFIT:
        return (
            "drop",
            f"{gap} (flagged by {item.flags}). That distorts scores, unless a richer model fits it.",
        )
    if item.flags and not item.size < TRIVIAL_MISFIT:
        return "review", f"{gap} (flagged by {item.flags}). Check its wording and its scoring."
    if abs(item.strength) < WEAK_SLOPE and item.n >= 200:
        return (
            "review",
            f"It hardly tells persons apart (slope {item.strength:.2f}), so it adds little to scores.",
        )
    if item.flags:
        return (
            "keep",
            f"It is flagged by {item.flags}, but the gap is only {item.size:.3f}, too small to matter.",
        )
    return "keep", "No sign of misfit." if item.tested else "Its fit could not be tested."


def _on_direction(item: Any) -> tuple[str, str] | None:
    """An item that runs against the others. A slope held at 1 cannot show that, but a correlation can."""
    correlation = item.rest_correlation if item.unit_slope else item.strength / np.hypot(item.strength, 2.3)
    if not correlation * np.sqrt(item.n) < -_CLEAR or correlation > -0.1:
        return None
    sign = f"correlation {correlation:.2f} with the rest" if item.unit_slope else f"slope {item.strength:.2f}"
    if item.keyed:
        return (
            "drop",
            f"Abler persons get it wrong more often ({sign}), and no other option is clearly right.",
        )
    return (
        "reverse",
        f"It runs against the other items ({sign}). Reverse it if it is worded negatively, or check its key.",
    )
