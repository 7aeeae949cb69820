"""SPSS's and Stata's value labels, which mean what the same words mean as text."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from irtfit.data.cells import TRUTH_WORDS, canonical
from irtfit.data.layout.names import NO_ANSWER
from irtfit.data.options import ReadOptions
from irtfit.data.raw import Coded, RawTable


def with_labels_as_words(table: RawTable, options: ReadOptions) -> RawTable:
    """A code becomes its label wherever the words say something that the code does not."""
    if not table.value_labels:
        return table
    columns = list(table.columns)
    for at, name in enumerate(table.names):
        if words := _telling_labels(table.value_labels.get(str(name), {}), options):
            column = table.coded(at)
            columns[at] = Coded(column.codes, [words.get(value, value) for value in column.values])
    return replace(table, columns=columns)


def _telling_labels(labels: Mapping[Any, str], options: ReadOptions) -> dict[Any, str]:
    scale = options.category_values
    meanings = {code: canonical(label) for code, label in labels.items() if code not in options.gap_values}
    gaps = {
        code
        for code, word in meanings.items()
        if word in (None, *options.gap_values) or (NO_ANSWER.fullmatch(str(word)) and code not in scale)
    }
    answers = {code: word for code, word in meanings.items() if code not in gaps}
    is_truth = len(answers) == 2 and {TRUTH_WORDS.get(word) for word in answers.values()} == {0, 1}
    is_declared = any(isinstance(word, str) and word in scale for word in answers.values())
    if is_declared or (
        is_truth and options.key is None and not (answers.keys() <= set(scale) and scale != (0, 1))
    ):
        gaps |= answers.keys()
    return {code: labels[code] for code in gaps}
