"""What irtfit understood of the data, and what in them needs a look."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from irtfit.data.codebook import Codebook
from irtfit.data.matrix import ResponseMatrix
from irtfit.display import Block, Displayed, Table
from irtfit.errors import counted, listing


@dataclass(frozen=True)
class Reading:
    """What the reader decided."""

    layout: str
    set_aside: dict[str, str]
    recodings: list[str]


@dataclass(frozen=True, repr=False)
class Audit(Displayed):
    """The layout that was read, the columns set aside, the recodings, and faults in the data."""

    layout: str
    persons: int
    items: int
    responses: int
    missing_share: float
    scale: list[Any]
    set_aside: dict[str, str]
    recodings: list[str]
    weighted: bool
    empty_rows: int
    repeated_ids: int
    empty_items: list[Hashable]
    constant_items: list[Hashable]
    duplicate_items: list[list[Hashable]]
    unlinked_groups: list[list[Hashable]]
    """Groups of items that no person connects; empty where all are linked."""

    def to_dict(self) -> dict[str, Any]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    def _findings(self) -> dict[str, str]:
        reasons = (f"{name} ({reason})" for name, reason in self.set_aside.items())
        return {
            "Set aside": listing(reasons, 12),
            "Recoded": "; ".join(self.recodings),
            "Empty rows": f"{self.empty_rows:,}" if self.empty_rows else "",
            "Repeated ids": f"{self.repeated_ids:,}" if self.repeated_ids else "",
            "Empty items": listing(self.empty_items),
            "Constant items": listing(self.constant_items),
            "Duplicate items": listing(" = ".join(map(str, same[:5])) for same in self.duplicate_items),
            "Unlinked groups": listing(f"[{listing(group, 3)}]" for group in self.unlinked_groups),
        }

    def _size(self) -> str:
        persons = counted(self.persons, "weighted person" if self.weighted else "person")
        scale = "/".join(map(str, self.scale))
        return f"{persons} x {counted(self.items, 'item')}, coded {scale}, {self.missing_share:.1%} missing"

    def summary(self) -> str:
        """The short form that every command prints."""
        found = "".join(f" {label}: {text}." for label, text in self._findings().items() if text)
        return f"Data: {self._size()}.{found}"

    def blocks(self) -> list[Block]:
        entries = {"Read as": self.layout, "Size": self._size(), "Responses": f"{self.responses:,}"}
        rows = [(label, text or "none") for label, text in (entries | self._findings()).items()]
        return [Table("Data audit", ["check", "finding"], rows, [False, False])]


def audit(matrix: ResponseMatrix, codebook: Codebook, reading: Reading, repeated_ids: int) -> Audit:
    kinds = np.count_nonzero(matrix.counts, axis=1)

    def names(items: Any) -> list[Hashable]:
        return [codebook.items[item] for item in items]

    closed_up = np.flatnonzero(_has_gaps(matrix.counts > 0))
    recodings = [f"unused categories closed up in {listing(names(closed_up))}"] * bool(len(closed_up))
    return Audit(
        layout=reading.layout,
        persons=matrix.n_persons,
        items=matrix.n_items,
        responses=len(matrix.answers),
        missing_share=1 - len(matrix.answers) / (matrix.n_persons * matrix.n_items),
        scale=list(codebook.values),
        set_aside=reading.set_aside,
        recodings=reading.recodings + recodings,
        weighted=matrix.weights is not None,
        empty_rows=int((matrix.lengths == 0).sum()),
        repeated_ids=repeated_ids,
        empty_items=names(np.flatnonzero(kinds == 0)),
        constant_items=names(np.flatnonzero(kinds == 1)),
        duplicate_items=list(map(names, matrix.duplicate_items())),
        unlinked_groups=list(map(names, matrix.unlinked_groups())),
    )


def _has_gaps(seen: np.ndarray) -> np.ndarray:
    runs = (np.diff(seen.astype(np.int8), axis=1, prepend=0) == 1).sum(axis=1)
    return runs > 1
