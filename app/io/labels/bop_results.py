"""BOP's results CSV, with the columns scene_id, im_id, obj_id, score, R, t and time. Lengths are millimetres."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.io.text import normalise_numbers, read_text

_COLUMNS = ("scene_id", "im_id", "obj_id", "score", "R", "t", "time")
_HEADER = re.compile(r"^.*(scene.?id.*im.?id|im.?id.*scene.?id).*$", re.IGNORECASE | re.MULTILINE)
_ROW = re.compile(r'^(?:[ "]*[\d.]+[ "]*[,;\t|]){3}.+?[,;\t|][ "]*(?:\S+ +){8}\S.*$', re.MULTILINE)
"""Three ids, a score and the nine values of a rotation."""
SNIFF_LENGTH = 4000
"""The number of leading characters that identify a results file."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """One row of a results file: the estimated pose of an object in an image."""

    scene_id: int
    image_id: int
    object_id: int
    score: float
    """Any finite number. BOP uses scores only to order the estimates."""
    rotation: np.ndarray
    """3 x 3, model to camera."""
    translation_mm: np.ndarray


def is_results_file(path: Path) -> bool:
    """Return whether `path` is a results CSV, with or without its header."""
    if path.suffix.lower() != ".csv":
        return False
    with wrap_read_errors(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return is_results_text(file.read(SNIFF_LENGTH))


def is_results_text(text: str) -> bool:
    """Return whether `text`, the start of a CSV file, has the results header or a results row."""
    return bool(_HEADER.search(text) or _find_first_row(text))


def _find_first_row(text: str) -> re.Match[str] | None:
    # A point cloud with integer coordinates and a space after each comma has many more cells.
    return next((row for row in _ROW.finditer(text) if not any(_split_row(row[0], _get_delimiter(row[0]))[7:])), None)


def _get_delimiter(line: str) -> str:
    return next((delimiter for delimiter in ";\t|" if delimiter in line), ",")


def _split_row(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def read_results(path: Path) -> list[Estimate]:
    """Read the estimates at `path`, for which `is_results_file` must be true."""
    with wrap_read_errors(path):
        text = read_text(path)
        header = _HEADER.search(text[:SNIFF_LENGTH])
        first_line = header or _find_first_row(text[:SNIFF_LENGTH])
        assert first_line
        delimiter = _get_delimiter(first_line[0])
        names = [_normalise_column(name) for name in (_split_row(header[0], delimiter) if header else _COLUMNS)]
        if missing := [name for name in _COLUMNS[:6] if _normalise_column(name) not in names]:
            raise ValueError(f"the header has no column {missing[0]}; expected {','.join(_COLUMNS)}")
        indices = [names.index(_normalise_column(name)) for name in _COLUMNS[:6]]
        skipped_count = text.count("\n", 0, header.end()) + 1 if header else 0
        estimates: list[Estimate] = []
        for line_number, line in enumerate(text.split("\n")[skipped_count:], skipped_count + 1):
            is_title = not header and not estimates and not re.match(r'[ "]*\d', line)
            # Concatenated results files repeat their header.
            if is_title or not line.strip(' \t",;|') or line.lstrip().startswith("#") or _HEADER.match(line):
                continue
            try:
                cells = _split_row(line, delimiter)
                if not max(indices) < len(cells) or any(cells[len(names) :]):
                    raise ValueError(f"the row has {len(cells)} cells, expected {len(names)}")
                estimates.append(_parse_estimate([cells[index] for index in indices]))
            except ValueError as error:
                raise ValueError(f"line {line_number}: {error}") from None
        return estimates


def _normalise_column(name: str) -> str:
    return re.sub(r"\(.*|\[.*|[\W_]", "", name.lower())


def _parse_estimate(cells: list[str]) -> Estimate:
    values = []
    for name, cell, expected_count in zip(_COLUMNS, cells, (1, 1, 1, 1, 9, 3), strict=False):
        numbers = np.array(normalise_numbers(cell.replace(",", ".") if expected_count == 1 else cell).split(), float)
        if len(numbers) != expected_count or not np.isfinite(numbers).all():
            raise ValueError(f"{name} is {cell[:40]!r}, expected {expected_count} finite number(s)")
        # 1.000 may be a thousand, so an id has at most two decimal places.
        if name.endswith("_id") and not re.fullmatch(r"\d+([.,]0{0,2})?", cell):
            raise ValueError(f"{name} is {cell!r}, expected a non-negative integer")
        values.append(numbers)
    scene_id, image_id, object_id, score = np.concatenate(values[:4]).tolist()
    return Estimate(int(scene_id), int(image_id), int(object_id), score, values[4].reshape(3, 3), values[5])


def encode_results(estimates: Iterable[Estimate]) -> bytes:
    """Return a results CSV with a header. The time column is -1, which means unknown."""
    lines = [",".join(_COLUMNS)]
    for estimate in estimates:
        rotation, translation = (
            " ".join(map(repr, array.ravel().tolist())) for array in (estimate.rotation, estimate.translation_mm)
        )
        ids = f"{estimate.scene_id},{estimate.image_id},{estimate.object_id}"
        lines.append(f"{ids},{estimate.score},{rotation},{translation},-1")
    return "\n".join([*lines, ""]).encode()


def format_results_stem(method: str, dataset: str, split_directory: str) -> str:
    """Return `METHOD_DATASET-SPLIT[-TYPE]`, from which the BOP toolkit parses what a results file is for."""
    method, dataset, *split = (re.sub(r"[\W_]", "", name) for name in (method, dataset, *split_directory.split("_", 1)))
    return "-".join([f"{method}_{dataset or 'dataset'}", *split])
