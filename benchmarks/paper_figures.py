"""Draw the figures of docs/papers.md, and print the numbers behind its claims.

Usage: python benchmarks/paper_figures.py FOLDER, where FOLDER holds each finished study under its name.
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import irtfit
from irtfit import plots

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
CRITERIA = ["elpl_mr", "elpl_mp", "bic", "aic", "lrt"]


def draw(name, plot, study, panels, columns):
    rows = -(-len(panels) // columns)
    figure = Figure((4.1 * columns, 2.6 * rows), layout="constrained")
    for number, panel in enumerate(panels, 1):
        ax = plot(study, *panel, ax=figure.add_subplot(rows, columns, number))
        ax.title.set_fontsize(9)
        if number != columns:
            ax.get_legend().remove()
    figure.savefig(FIGURES / f"{name}.png", dpi=75)


def shares(title, winners, model, by):
    print(f"\n{title}: % of replications in which {model} wins")
    print((100 * winners[CRITERIA].eq(model).groupby(by, observed=True).mean()).round().to_string())


def agreement(winners):
    table = {
        truth: {c: (winners[c] == winners[truth]).mean() for c in CRITERIA[2:]} for truth in CRITERIA[:2]
    }
    print(f"\n% agreement\n{(100 * pd.DataFrame(table)).round()}")


def predictive(folder):
    two, three, four = (irtfit.load_study(folder / f"predictive-{number}") for number in (2, 3, 4))
    for name, study in (("figure-2", two), ("figure-5", four)):
        draw(name, plots.study_winners, study, [(criterion, None) for criterion in CRITERIA], 3)
    for name, criteria in (("figure-3", CRITERIA[:2]), ("figure-4", CRITERIA[2:])):
        panels = [(criterion, condition) for criterion in criteria for condition in three.design.conditions]
        draw(name, plots.study_winners, three, panels, 3)

    won = irtfit.load_study(folder / "predictive-1").winners
    agreement(won[won["truth"] == "3pl"])
    won = two.winners
    sizes = pd.cut(won["persons"], [0, 500, 1000, 2000, 3000, 5000, 10_000])
    shares("Study 2", won, "3pl", [pd.cut(won["mean_ability"], [-2, 0, 1, 2]), sizes])
    shares("Study 2", won, "3pl", pd.cut(won["mean_ability"], [-2, 0, 1, 2]))
    agreement(won)
    won = three.winners
    for factor, edges in (("mean_easiness", [-2, -1, 0, 1, 2]), ("mean_log_slope", [-0.5, 0, 0.5, 1, 1.5])):
        shares("Study 3", won, "3pl", pd.cut(won[factor], edges))
    agreement(won)
    won = four.winners
    correlations = pd.cut(won["correlation"], [0, 0.5, 0.65, 0.75, 0.95])
    shares("Study 4", won, "2f-2pl", [correlations, pd.cut(won["persons"], [499, 2000, 8000, 10_000])])
    shares("Study 4", won, "2f-2pl", correlations)
    agreement(won)


def item_fit(folder):
    study = irtfit.load_study(folder / "item-fit")
    panels = [
        ("g2", {"truth": truth, "persons": size})
        for truth in ("1pl", "2pl", "3pl", "linear")
        for size in (500, 1000, 2000)
    ]
    draw("item-fit", plots.misfit_shares, study, panels, 3)
    rows = study.misfit
    fits = rows["model"].map({"rasch": "1pl", "2pl": "2pl", "3pl": "3pl"}) >= rows["truth"]
    rows = rows.assign(
        case=fits.map({True: "fits", False: "misfits"}).mask(rows["truth"] == "linear", "two factors")
    )
    for level, at_level in rows.groupby("level"):
        for index in (["case", "persons"], ["truth", "model"], ["case"], ["case", "ability"]):
            table = at_level.pivot_table("share", index, ["p_value", "statistic"], sort=False)
            print(f"\n% of items with p < {level}\n{(100 * table).round(1).sort_index().to_string()}")


if __name__ == "__main__":
    for section in sys.argv[2:] or ["predictive", "item_fit"]:
        {"predictive": predictive, "item_fit": item_fit}[section](Path(sys.argv[1]))
