"""Which items are parts of one question, by their names or by a harness's tasks."""

import re

from irtfit.data.codebook import Codebook

# A numbered question, and then its part: b8.1, M051031A, 4(b) or s415q07t. Without the question's
# number, as in Item.1 or reason.16, the ending only counts the items.
_PART = re.compile(r"(.*?\d)(?:[._-]\d{1,2}|[._ -]?[a-z]|\s?\([a-z]+\)|[._-]?q\d{1,2}[a-z]?)", re.IGNORECASE)
_LEAST_QUESTIONS = 3
"""With fewer, the general factor cannot be told from the questions' own."""


def suggested_testlets(codebook: Codebook, items: list[str]) -> dict[str, list[str]]:
    """Each question or task that has several of these items, and those items."""
    stems = {item: match[1] for item in items if (match := _PART.fullmatch(item))}
    # The prefix keeps a task apart from the general factor, and from an item of the same name.
    tasks = {item: f"task {task}" for item, task in codebook.tasks.items()}
    for question_of in (tasks, stems):
        parts: dict[str, list[str]] = {}
        for item in items:
            parts.setdefault(question_of.get(item, item), []).append(item)
        if _LEAST_QUESTIONS <= len(parts) < len(items):
            return {question: own for question, own in parts.items() if len(own) > 1}
    return {}
