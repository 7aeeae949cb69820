"""JSON Lines: py-irt's, lm-evaluation-harness's logged samples, or a flat record a line."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from irtfit.data.limits import require_within
from irtfit.data.options import ReadOptions
from irtfit.data.raw import Coded, RawTable, from_pandas
from irtfit.data.readers.text import read_utf8
from irtfit.errors import InputError, counted, listing

_SAMPLES_FILE = re.compile(r"(?:samples_)?(.*?)(?:_\d{4}-\d\d-\d\dT[\d.-]+)?\.jsonl(?:\.gz)?")
_USUAL_METRICS = ("acc", "exact_match", "pass@1")
Record = dict[str, Any]


def read_json_lines(path: Path, options: ReadOptions) -> RawTable:
    records = _records(path, options)
    first = next(records, None)
    if first is None:
        raise InputError("The file is empty.")
    if "doc_id" in first[1]:
        return _read_samples([path], path.parent, options)
    if "subject_id" in first[1] and isinstance(first[1].get("responses"), dict):
        return _long_table(_py_irt_responses(chain([first], records)), "resp", "py-irt's JSON Lines")
    frame = pd.DataFrame([record for _, record in chain([first], records)], dtype=object)
    return replace(from_pandas(frame, "JSON Lines"), index=None)


def read_harness_folder(folder: Path, options: ReadOptions) -> RawTable:
    """The harness's `--output_path`, with a folder for each model and a file for each task."""
    if not (paths := sorted(folder.rglob("samples_*.jsonl*"))):
        raise InputError(
            "This is a folder with no samples_*.jsonl files, which lm-evaluation-harness writes with "
            "--log_samples. For other data, give the file."
        )
    return _read_samples(paths, folder, options)


def _records(path: Path, options: ReadOptions) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(read_utf8(path, options.encoding).splitlines(), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"Line {number:,} of {path.name} is not whole JSON ({error}). Mend or remove it."
            ) from None
        if not isinstance(record, dict):
            raise InputError(f"Line {number:,} of {path.name} is not a JSON object. Give one object a line.")
        yield number, record


def _py_irt_responses(records: Iterable[tuple[int, Record]]) -> Iterator[tuple[Any, Record]]:
    for number, record in records:
        if "subject_id" not in record or not isinstance(record.get("responses"), dict):
            raise InputError(
                f"Line {number:,} lacks the subject_id or the responses that the first line has."
            )
        yield record["subject_id"], record["responses"]


def _read_samples(paths: list[Path], folder: Path, options: ReadOptions) -> RawTable:
    """`response` picks the score as the harness names it: `acc`, or `exact_match,strict-match`."""
    wanted, _, wanted_filter = str(options.response or "").partition(",")
    metrics: set[str] = set()

    def scores(path: Path) -> Record:
        named = _SAMPLES_FILE.fullmatch(path.name)
        task, found, filters = named[1] if named else path.stem, {}, set()
        for number, record in _records(path, options):
            filters.add(name := str(record.get("filter", "none")))
            if wanted_filter in ("", name) or name == "none":
                metrics.add(metric := _metric_of(record, wanted, f"Line {number:,} of {path.name}"))
                found[f"{task}:{record['doc_id']}"] = record[metric]
        if (len(filters) > 1 and not wanted_filter) or not found:
            example = f"{min(metrics, default=wanted)},{min(filters, default='none')}"
            raise InputError(
                f"{path.name} scores its items under the filters {listing(sorted(filters))}. "
                f"Choose one, as in response='{example}' (--response {example})."
            )
        return found

    def model_of(path: Path) -> str:
        return "/".join(path.parent.relative_to(folder).parts) or path.resolve().parent.name

    table = _long_table(((model_of(path), scores(path)) for path in paths), options.response or "resp", "")
    return replace(
        table,
        form=f"{counted(len(paths), 'file')} of lm-evaluation-harness, scored by {listing(sorted(metrics))}",
    )


def _metric_of(record: Record, wanted: str, place: str) -> str:
    listed = list(map(str, record["metrics"])) if isinstance(record.get("metrics"), list) else []
    choices = [wanted] if wanted else [*_USUAL_METRICS, *listed[: len(listed) == 1]]
    metric = next((name for name in choices if name in record), None)
    if metric is None or "doc_id" not in record:
        has = f" Its metrics are {listing(listed)}." if listed else ""
        raise InputError(
            f"{place} lacks a doc_id or {' or '.join(choices)}.{has} Name the score with `response`."
        )
    return metric


def _long_table(by_person: Iterable[tuple[Any, Record]], response: str, form: str) -> RawTable:
    persons: list[Any] = []
    items: list[Any] = []
    responses: list[Any] = []
    for person, answers in by_person:
        persons += [str(person) if isinstance(person, list | dict) else person] * len(answers)
        items += answers
        responses += (str(value) if isinstance(value, list | dict) else value for value in answers.values())
        require_within("responses", len(responses))
    factorised = (pd.factorize(np.array(column, dtype=object)) for column in (persons, items, responses))
    columns = [Coded(codes, values.tolist()) for codes, values in factorised]
    return RawTable(["id", "item", response], columns, len(items), form=form)
