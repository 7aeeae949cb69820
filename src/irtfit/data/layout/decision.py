"""The one decision about a table: its layout, and the role of each row and column, with the reasons."""

from dataclasses import dataclass, field

from irtfit.arrays import Ints
from irtfit.data.codebook import Key
from irtfit.data.raw import RawTable
from irtfit.data.tokens import Tokens


@dataclass(frozen=True)
class Rows:
    total: int
    kept: Ints | None = None
    """The positions of the rows that hold responses; `None` for all."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The others, and why."""
    key: Key = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    """What rows of headings say about the columns."""

    def number(self, row: int) -> int:
        """A kept row's number in the user's table, from 1 below the header."""
        return 1 + (row if self.kept is None else int(self.kept[row]))


@dataclass(frozen=True)
class Columns:
    person: int | None
    responses: list[int]
    """One for each item, or in long form the only one."""
    tokens: Tokens
    """Of those."""
    set_aside: dict[str, str]
    item: int | None = None
    """In long form."""
    task: int | None = None
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Decision:
    table: RawTable
    """Only the kept rows."""
    rows: Rows
    columns: Columns
    key: Key

    @property
    def is_long(self) -> bool:
        return self.columns.item is not None
