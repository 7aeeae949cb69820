"""A study's results on disk: a folder of Parquet files, each whole and each carrying the design.

Every later release must open these whole; docs/formats.md describes them.
"""

import json
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from irtfit import __version__
from irtfit.errors import InputError, listing
from irtfit.files import PathLike, writing
from irtfit.studies.design import Design
from irtfit.studies.replication import Row

FORMAT_VERSION = 1
_KEY = b"irtfit"


class Store:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder, "results")

    def parts(self) -> Iterator[tuple[pq.ParquetFile, Design, int]]:
        """Each stored file, with its design and its seed."""
        for path in sorted(self.folder.glob("*.parquet")):
            try:
                part = pq.ParquetFile(path)
                about = json.loads(part.schema_arrow.metadata[_KEY])
                is_newer = about["format_version"] > FORMAT_VERSION
                found = None if is_newer else (part, msgspec.convert(about["design"], Design), about["seed"])
            except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError):
                raise InputError(
                    f"{path} is damaged, or is not part of a study. Move it away, and run the study "
                    "again to redo what it held."
                ) from None
            if found is None:
                raise InputError(f"{path} has format version {about['format_version']}. Upgrade irtfit.")
            with part:
                yield found

    def finished(self, design: Design, seed: int) -> Iterator[tuple[Any, Any]]:
        """The conditions and replications in each part. Results of any other design are refused."""
        wanted = design.identity() | {"seed": seed}
        for part, stored, stored_seed in self.parts():
            had = stored.identity() | {"seed": stored_seed}
            if changed := [key for key in wanted if wanted[key] != had[key]]:
                raise InputError(
                    f"{self.folder.parent} holds results of a study that differs in {listing(changed)}. "
                    "Give this one a folder of its own, or restore the design to resume."
                )
            keys = part.read(["condition", "replication"], use_threads=False)
            yield keys["condition"].to_numpy(), keys["replication"].to_numpy()

    def add(self, rows: list[Row], design: Design, seed: int) -> None:
        about = {
            "format_version": FORMAT_VERSION,
            "irtfit_version": __version__,
            "seed": seed,
            "design": design,
        }
        table = pa.Table.from_pylist(rows).replace_schema_metadata({_KEY: msgspec.json.encode(about)})
        with writing(self.folder / f"part-{secrets.token_hex(6)}.parquet") as partial:
            pq.write_table(table, partial)

    def load(self) -> tuple[pd.DataFrame, Design, int]:
        """All the results in a fixed order, with their design and seed."""
        found = [(part.read(use_threads=False), design, seed) for part, design, seed in self.parts()]
        if not found:
            raise InputError(f"There are no results of a study in {self.folder.parent}.")
        _, design, seed = max(found, key=lambda part: part[1].replications)
        if any((other.identity(), other_seed) != (design.identity(), seed) for _, other, other_seed in found):
            raise InputError(
                f"{self.folder} holds parts of different studies. Keep each in a folder of its own."
            )
        table = pa.concat_tables([part[0] for part in found], promote_options="permissive").to_pandas()
        table = table.drop_duplicates(["condition", "replication", "model"])
        return table.sort_values(["condition", "replication"], kind="stable", ignore_index=True), design, seed
