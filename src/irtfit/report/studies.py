"""The pages of a study and of a plan."""

import json

import msgspec

from irtfit import plots
from irtfit.files import PathLike
from irtfit.report.methods import GOODNESS_OF_FIT, PREDICTIVE_FIT
from irtfit.report.page import Part, Section, picture, text, write_page
from irtfit.selection.verdict import TASK_WORDS
from irtfit.studies.planning import Plan
from irtfit.studies.study import Study

_MOST_PANELS = 12


def write_study_report(study: Study, path: PathLike) -> None:
    design, conditions = study.design, study.design.conditions
    headline, *tables = study.blocks()
    sections = [Section("Results", [text(*tables, *study.warnings)])]
    if design.criteria and design.drawn and len(conditions) <= _MOST_PANELS:
        parts = [text("Each point is one replication, marked by the model that the criterion picks.")]
        groups = [design.criteria] if len(conditions) == 1 else [[criterion] for criterion in design.criteria]
        for criteria in groups:
            panels = [(criterion, condition) for criterion in criteria for condition in conditions]
            parts.append(Part("pictures", [picture(plots.study_winners, study, *panel) for panel in panels]))
        sections.append(Section("Who wins where", parts))
    elif design.criteria:
        size = (4.6, 1.2 + 0.25 * min(len(conditions), 80))
        pictures = [picture(plots.study_wins, study, criterion, size=size) for criterion in design.criteria]
        sections.append(Section("Who wins", [Part("pictures", pictures)]))
    if design.item_fit is not None:
        first = study.factors[:1]
        levels = dict.fromkeys(tuple(condition[name] for name in first) for condition in conditions)
        panels = [
            (s, dict(zip(first, level, strict=True)))
            for level in list(levels)[:_MOST_PANELS]
            for s in design.item_fit.statistics
        ]
        pictures = [picture(plots.misfit_shares, study, *panel, size=(4.6, 2.6)) for panel in panels]
        sections.append(
            Section(
                "Items rejected",
                [text("Each bar averages over the other factors."), Part("pictures", pictures)],
            )
        )
    settings = msgspec.to_builtins(design)
    settings |= {f"data.{key}": value for key, value in settings.pop("data").items()}
    about = "\n".join(
        f"{key}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in settings.items()
        if value is not None
    )
    references = text(
        *[GOODNESS_OF_FIT] * bool(design.item_fit), *[PREDICTIVE_FIT] * bool(design.criteria), kind="note"
    )
    write_page(
        path,
        design.title,
        str(headline).removeprefix(f"{design.title}: "),
        [*sections, Section("The design", [Part("code", about), references])],
    )


def write_plan_report(plan: Plan, path: PathLike) -> None:
    *tables, _ = plan.blocks()
    pictures = Part("pictures", [picture(plots.plan_chances, plan, task) for task in TASK_WORDS])
    caution = (
        "These chances hold if the assumed model is true. Samples were drawn from it, and each candidate "
        "was fitted to each."
    )
    sections = [
        Section(
            "Verdict",
            [text("How many persons does the richer model need?", plan.verdict, kind="lead"), text(caution)],
        ),
        Section("The chances", [pictures, text(*tables), text(PREDICTIVE_FIT, kind="note")]),
    ]
    write_page(path, "Sample size plan", f"Seed {plan.study.seed}", sections)
