"""The columns that are not items, kept as they came until somebody wants them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from irtfit.arrays import Ints
from irtfit.data.cells import canonical
from irtfit.data.layout.decision import Decision
from irtfit.data.long import Long
from irtfit.data.raw import Coded, Column
from irtfit.data.wide import Wide


@dataclass(frozen=True)
class Background:
    columns: dict[str, Column]
    rows: Ints
    person_of: Ints | None
    """The person of each of those rows, in long form."""

    @classmethod
    def of(cls, decision: Decision, answers: Wide | Long) -> "Background | None":
        table, roles = decision.table, decision.columns
        if len(roles.responses) == len(table.names):
            return None
        used = {*roles.responses, roles.person, roles.item, roles.task}
        columns = {
            str(name): table.columns[at]
            for at, name in enumerate(table.names)
            if at not in used and name != ""
        }
        # A view would keep the user's whole table alive, and change with it.
        columns = {name: own if isinstance(own, Coded) else own.copy() for name, own in columns.items()}
        return (
            cls(columns, answers.rows, answers.person_of if isinstance(answers, Long) else None)
            if columns
            else None
        )

    def frame(self, persons: pd.Index) -> pd.DataFrame:
        table = pd.DataFrame({name: _typed(column)[self.rows] for name, column in self.columns.items()})
        if self.person_of is not None:
            by_person = table.groupby(self.person_of)
            table = by_person.first().loc[:, by_person.nunique().max() <= 1]
        return table.set_axis(persons)


def _typed(column: Column) -> np.ndarray:
    """Numbers where every cell is one. A code such as 007 stays text."""
    if not isinstance(column, Coded):
        return column
    column = column.tidied()
    meanings = list(map(canonical, column.values))
    is_code = [isinstance(cell, str) and cell[:1] == "0" and cell[1:2].isdigit() for cell in column.values]
    if any(is_code) or any(isinstance(meaning, str) for meaning in meanings):
        cells = [
            None if meaning is None else cell for cell, meaning in zip(column.values, meanings, strict=True)
        ]
        return Coded(column.codes, cells).cells()
    return pd.to_numeric(Coded(column.codes, meanings).cells())
