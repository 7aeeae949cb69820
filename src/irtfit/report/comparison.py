"""The report of a comparison: from the verdict for a manager to the methods for a paper."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from irtfit import plots
from irtfit.diagnostics.check import ItemCheck
from irtfit.diagnostics.item_fit import item_fit
from irtfit.diagnostics.model_fit import ModelFit, model_fit
from irtfit.display import Table, decimals, p_value, table_of
from irtfit.errors import counted, listing
from irtfit.files import PathLike, require_writable
from irtfit.parallel import Progress
from irtfit.report.methods import methods_section
from irtfit.report.page import Card, Part, Section, picture, text, write_page
from irtfit.selection.comparison import Comparison
from irtfit.selection.verdict import TASK_WORDS, simplest

MOST_ITEM_PLOTS = 60
_POOR_RMSEA = 0.08
_URGENCY = {"rekey": 0, "reverse": 1, "drop": 2, "review": 3, "keep": 4}
_CRITERION_WORDS = {
    "cvll_mp": "CVLL-MP", "cvll_mr_integrated": "CVLL-MR integrated", "cvll_mr": "CVLL-MR plug-in",
    "cvacc_mr": "accuracy", "aic": "AIC", "bic": "BIC", "lrt": "the likelihood-ratio tests",
}  # fmt: skip


@dataclass(frozen=True)
class Findings:
    """The analysis behind a report, for the model that the verdict recommends."""

    result: Comparison
    check: ItemCheck
    overall: ModelFit

    @classmethod
    def of(cls, result: Comparison, progress: Progress | None = None) -> "Findings":
        fit = result.fits[result.recommended(next(iter(result.rankings), "persons"))]
        check = item_fit(fit, seed=result.seed, jobs=fit.jobs, progress=progress)
        result.calibration(fit.name)
        return cls(result, check, model_fit(fit, jobs=fit.jobs))


def write_report(
    result: Comparison, path: PathLike, command: str | None, name_persons: bool, progress: Progress | None
) -> None:
    require_writable(path, result.data.path)
    draw_report(Findings.of(result, progress), path, command, name_persons)


def draw_report(
    found: Findings, path: PathLike, command: str | None = None, name_persons: bool = False
) -> None:
    result, audit = found.result, found.result.data.audit
    sections = [
        _verdict(found), _comparison(result), _consequences(found, name_persons), _items(found.check),
        _assumptions(found), _health(found), methods_section(result, found.check, command),
    ]  # fmt: skip
    name = "these responses" if result.data.path is None else result.data.path.name
    subtitle = (
        f"{counted(audit.persons, 'person')}, {counted(audit.items, 'item')}, "
        f"{counted(len(result.fits), 'model')} compared"
    )
    write_page(path, f"Item response models for {name}", subtitle, sections)


def _verdict(found: Findings) -> Section:
    result, check = found.result, found.check
    rows = [
        (
            TASK_WORDS[task].capitalize(),
            result.recommended(task),
            ranking.best,
            listing(ranking.ties, 12) or "none",
        )
        for task, ranking in result.rankings.items()
    ]
    table = Table("", ["To predict", "Use", "Best", "Ties with it"], rows, [False] * 4)
    headline = result.verdict.partition(". ")[0]
    precision = listing(f"{value:.2f}" for value in found.overall.reliability)
    precision += " for its separate factors" * (check.fit.model.n_factors > 1)
    explanation = (
        "Each model was fitted to part of the data and tested on the rest. Where models cannot be told "
        f"apart, the simplest is recommended. The reliability of its scores is {precision}, where 1 would "
        "be perfect."
    )
    if not result.table["converged"].all():
        explanation += " Some fits failed or did not converge: see Data and fits."
    caution = (
        f"Even so, it describes these data poorly (RMSEA {found.overall.rmsea:.2f}). The items may "
        "measure more things than any candidate allows: see Assumptions."
    ) * (found.overall.rmsea > _POOR_RMSEA)
    glossary = f"{check.fit.name} {check.fit.spec.description}."
    return Section(
        "Verdict",
        [
            text(headline.rstrip(".") + ".", glossary, check.summary, caution, kind="lead"),
            text(table, explanation),
        ],
    )


def _comparison(result: Comparison) -> Section:
    size = (4.6, 1.1 + 0.3 * len(result.table))
    by_model: dict[str, list[str]] = {}
    for criterion, model in result.choices.items():
        by_model.setdefault(model, []).append(_CRITERION_WORDS[criterion])
    picks = "; ".join(f"{model} by {listing(criteria, 9)}" for model, criteria in by_model.items())
    disagreement = (
        f"The criteria disagree. The winner is {picks}. The verdict rests on CVLL-MP and integrated "
        "CVLL-MR, which measure prediction directly. BIC leans to simple models, and plugging in one "
        "ability counts against extra factors."
        if len(by_model) > 1
        else "".join(f"Every criterion picks {model}." for model in by_model)
    )
    return Section(
        "The comparison",
        [
            text(
                "Further right is better. A bar is two standard errors: a model whose bar reaches 0 ties "
                "with the best."
            ),
            Part(
                "pictures", [picture(plots.differences, result, task, size=size) for task in result.rankings]
            ),
            text(*result.tables(), disagreement),
            text(*result.remarks(), kind="note"),
        ],
    )


def _consequences(found: Findings, name_persons: bool) -> Section:
    result, chosen, title = found.result, found.check.fit.name, "What the choice changes"
    leaders = [name for ranking in result.rankings.values() for name in ranking.leaders]
    ranked = result.table.sort_values("cvll_mp", ascending=False).index
    # The simplest model shows what is gained over, in effect, the sum score.
    rivals = [name for name in dict.fromkeys([*leaders, *ranked]) if name != chosen][:3]
    rivals = list(dict.fromkeys([*rivals, simplest(result.table)]))
    if not (rivals := [name for name in rivals if name != chosen]):
        return Section(title, [text("Only one model was fitted.")])
    scores = result.standings.dropna()
    ranks = 100 * scores.rank(pct=True)
    shifts = ranks[rivals].sub(ranks[chosen], axis=0).abs()
    is_top = ranks >= ranks.quantile(0.9)
    columns = {
        "score correlation": scores[rivals].corrwith(scores[chosen]),
        "typical rank shift": shifts.median(),
        "largest rank shift": shifts.max(),
        "top tenth kept": is_top.loc[is_top[chosen].to_numpy(), rivals].mean(),
    }
    formats = dict.fromkeys(("typical rank shift", "largest rank shift"), decimals(1)) | {
        "top tenth kept": "{:.0%}".format
    }
    note = (
        "Shifts are in percentile points. A model with several factors is scored along its strongest "
        "direction."
    )
    parts = [
        text(
            f"Using {rivals[0]} in place of {chosen} moves a typical person by "
            f"{shifts[rivals[0]].median():.1f} percentile points, and nobody by more than "
            f"{np.ceil(shifts[rivals[0]].max()):.0f}."
            if shifts[rivals[0]].any()
            else f"{rivals[0]} ranks every person as {chosen} does.",
            table_of(
                pd.DataFrame(columns).rename_axis("model"),
                f"Scores and ranks, against {chosen}",
                formats,
                note,
            ),
        ),
        Part(
            "pictures",
            [
                picture(plots.rank_agreement, result, chosen, rival)
                for rival in dict.fromkeys([rivals[0], rivals[-1]])
            ],
        ),
    ]
    if name_persons:
        places = (
            scores[[chosen, *rivals]].rank(ascending=False, method="min").astype(int).add_prefix("rank, ")
        )
        board = (
            scores[[chosen]]
            .add_prefix("score, ")
            .assign(**{name: places[name].to_numpy() for name in places})
        )
        board.index = board.index.to_flat_index().rename("person")
        board = board.sort_values(board.columns[0], ascending=False)
        parts.append(text(table_of(board, "Standard scores and ranks", most_rows=500), kind="sortable"))
    return Section(title, parts)


def _items(check: ItemCheck) -> Section:
    actions, by_item, model = check.actions, check.by_item(), check.fit.model
    estimates = model.items.filter(regex="^(slope|difficulty$|guessing)").dropna(axis=1, how="all")
    if "3pl" not in check.fit.spec.family_names:
        estimates = estimates.drop(columns="guessing")
    classical = check.classical.items[["n", "mean", "rest_correlation"]].rename(
        columns={"rest_correlation": "r"}
    )
    p_columns = [name for name in by_item if name.endswith(" p")]
    table = pd.concat([by_item.filter(["action", "size"]), by_item[p_columns], classical, estimates], axis=1)
    order = np.lexsort((-np.nan_to_num(check.sizes), actions["action"].map(_URGENCY)))
    formats = (
        dict.fromkeys([*estimates, "mean", "r"], decimals(2))
        | dict.fromkeys(p_columns, p_value)
        | {"n": "{:,}".format}
    )
    note = (
        "Click a heading to sort. size is the typical gap between the observed and fitted curves, beyond "
        "sampling noise. Each p is calibrated by the bootstrap. r is the correlation with the other "
        "items."
    )
    plotted = [at for at in order if model.calibration.is_fitted[at]][:MOST_ITEM_PLOTS]
    without_curve = actions[~model.calibration.is_fitted & (actions["action"] != "keep")]
    unplotted = [
        f"{listing(rows.index, 12)}: {action}. {reason}"
        for (action, reason), rows in without_curve.groupby(["action", "reason"])
    ]
    which = (
        ""
        if len(plotted) == model.calibration.is_fitted.sum()
        else f"The {len(plotted)} items that most need a look are plotted. "
    )
    reading = (
        f"{which}The line is the fitted curve. The points are what was observed in groups of ability, "
        "with 95% intervals."
    )
    return Section(
        "The items",
        [
            text(
                table_of(
                    table.iloc[order], f"All items under {check.fit.name}, most urgent first", formats, note
                ),
                kind="sortable",
            ),
            text(*unplotted, *check.absences(), reading),
            Part("cards", [_card(check, at) for at in plotted]),
        ],
    )


def _card(check: ItemCheck, position: int) -> Card:
    name, decision = check.actions.index[position], check.actions.iloc[position]
    size = len(check.statistics)
    facts = [
        f"{row.statistic} {row.value:.{3 if np.isnan(row.df) else 1}f}"
        + ("" if np.isnan(row.p) else f" (p {p_value(row.p)})")
        for row in check.table.iloc[position * size : (position + 1) * size]
        .dropna(subset="value")
        .itertuples()
    ]
    keyed = str(name) in check.fit.model.calibration.codebook.key
    pictures = [
        picture(plot, check, name, small=True)
        for plot in (plots.item_curve, plots.distractor_curves)[: 1 + keyed]
    ]
    return Card(str(name), decision["action"], decision["reason"], "; ".join(facts), pictures)


def _assumptions(found: Findings) -> Section:
    fit, overall = found.check.fit, found.overall
    pictures = [picture(plots.calibration, found.result, fit.name)]
    pictures += [picture(plots.local_dependence, overall)] if "Q3" not in overall.absent else []
    maps = [picture(plots.person_item_map, fit, factor + 1) for factor in range(fit.model.n_factors)]
    alpha = found.check.classical.alpha
    return Section(
        "Assumptions",
        [
            Part("heading", "Are the predictions right, and the items independent?"),
            text(
                "Points on the diagonal mean that the probabilities can be taken at face value. Pairs of "
                "items to the right of the dashed line share more than the model explains."
            ),
            Part("pictures", pictures),
            text(*overall.blocks()),
            Part("heading", "Where does the test measure well?"),
            text(
                "Scores are most precise where information is high, which is where the items' "
                "difficulties lie." + f" Cronbach's alpha is {alpha:.2f}." * bool(np.isfinite(alpha))
            ),
            Part("pictures", [picture(plots.information, fit), *maps]),
        ],
    )


def _health(found: Findings) -> Section:
    result = found.result
    faults = (~result.folds["converged"]).groupby(result.folds["model"]).sum()
    rows = {
        name: {
            "converged": fit.converged,
            "passes": fit.convergence.passes,
            "starts": fit.convergence.starts,
            "nodes": fit.convergence.nodes,
            "grid error": fit.convergence.grid_error,
            "items on a bound": sum("bound" in status for status in fit.statuses),
            "failed or unconverged folds": int(faults[name]),
        }
        for name, fit in result.fits.items()
    }
    table = table_of(pd.DataFrame.from_dict(rows, "index").rename_axis("model"), "The fits")
    warnings = [f"Warning: {message}" for message in result.warnings + found.check.warnings]
    return Section("Data and fits", [text(*result.data.audit.blocks(), table, *warnings)])
