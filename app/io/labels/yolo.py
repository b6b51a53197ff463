"""YOLO: a text file of polygons or boxes for each image, and `data.yaml`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile
from pathlib import Path

import numpy as np
import yaml

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.io.labels.class_names import read_class_names
from scanmend.app.io.labels.entries import (
    ExportContext,
    ExportEntry,
    Importer,
    Layers,
    Shape,
    infer_layer,
    rasterize_shapes,
)
from scanmend.app.io.labels.polygons import fill_polygon, round_box, trace_polygon
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.text import normalise_numbers, read_text
from scanmend.app.io.yaml_files import parse_yaml

_CONFIG_FILES = ("data.yaml", "dataset.yaml")
_CLASS_ID = re.compile(r"\d+(\.0*)?")
_NUMBER_START = re.compile(r"[-+]?\.?\d")

type _Row = tuple[int, list[str]]
"""A line number and the line's cells."""


def write_labels(entry: ExportEntry, output: ExportContext) -> str:
    """Write a scan's image and label file, and return its subset."""
    subset, image_size, lines = entry.subset or "train", np.array(entry.scan.shape[::-1]), []
    for shape in entry.list_shapes(output):
        corner, box_size = np.array(shape.box[:2]), np.array(shape.box[2:])
        if output.boxes:
            points = np.array([corner + box_size / 2, box_size])
        elif shape.pixels is None:
            output.add_note_if(True, "Boxes with no mask were written as rectangles.")
            points = corner + 0.5 + np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (box_size - 1)
        else:
            points, component_count = trace_polygon(shape.pixels, shape.box, image_size[0])
            output.add_note_if(
                component_count > 1, "A YOLO polygon is connected, so thin lines join the components of split parts."
            )
        coordinates = " ".join(f"{value:.6f}" for value in (points / image_size).ravel())
        lines.append(f"{output.classes.index(shape.name)} {coordinates}\n")
    output.write_file(f"images/{subset}/{entry.item.stem}.png", entry.encode_color_image())
    output.write_file(f"labels/{subset}/{entry.item.stem}.txt", "".join(lines).encode())
    return subset


def write_index(subsets: Iterable[str], output: ExportContext) -> None:
    """Write `data.yaml` for the `subsets` that `write_labels` returned."""
    if names := set(subsets):
        content = {
            "train": "images/train",
            "val": "images/val" if "val" in names else "images/train",
            **({"test": "images/test"} if "test" in names else {}),
            "names": dict(enumerate(output.classes)),
        }
        output.write_file("data.yaml", yaml.safe_dump(content, allow_unicode=True, sort_keys=False).encode())


def _find_dataset_file(directory: Path, names: Sequence[str]) -> Path | None:
    paths = (parent / name for parent in (directory, *directory.parents[:2]) for name in names)
    return next(filter(Path.exists, paths), None)


def _read_keypoint_value_count(directory: Path) -> int:
    """Return the number of keypoint values that follow each box."""
    if not (path := _find_dataset_file(directory, _CONFIG_FILES)):
        return 0
    with wrap_read_errors(path):
        return int(np.prod(parse_yaml(read_text(path)).get("kpt_shape") or 0))


def create_yolo_importer(source: LabelSource, layer: str | None) -> Importer:
    """Return an importer of `layer` from the text files in `source`. If `layer` is None, the class names select it."""
    matches = source.match_files(".txt")
    names_path = _find_dataset_file(source.directory, (*_CONFIG_FILES, "classes.txt", "obj.names"))
    class_names = read_class_names(names_path) if names_path else {}
    keypoint_value_count = _read_keypoint_value_count(source.directory)

    def import_layers(item: Item, scan: Scan) -> Layers:
        if not (path := matches.get(item.path)):
            return {}
        with wrap_read_errors(path):
            rows = _split_rows(read_text(path))
            if rows is None:
                name = source.get_relative_path(path)
                source.add_note("not YOLO", f"{name} was not imported: its lines are not a class id and coordinates.")
                return {}
            shapes = _parse_shapes(rows, class_names, scan.shape, keypoint_value_count)
            return rasterize_shapes(shapes, scan.shape, infer_layer(layer, class_names.values()))

    return import_layers


def _split_rows(text: str) -> list[_Row] | None:
    """Return the rows after any title. None means another kind of file, such as a note, a pose or a camera matrix."""
    lines = (line.partition("#")[0].split() for line in normalise_numbers(text).splitlines())
    all_rows = [(line_number, cells) for line_number, cells in enumerate(lines, 1) if cells]
    # A row that has mostly numbers is data even if its first cell is invalid, so that it is never dropped silently.
    rows = list(
        dropwhile(lambda row: 2 * sum(bool(_NUMBER_START.match(cell)) for cell in row[1]) <= len(row[1]), all_rows)
    )
    is_matrix = len(rows) >= 3 and {len(cells) for _, cells in rows} in ({3}, {4})
    if is_matrix or (all_rows and not any(_CLASS_ID.fullmatch(cells[0]) for _, cells in rows)):
        return None
    return rows


def _parse_shapes(
    rows: list[_Row], class_names: dict[int, str], image_shape: tuple[int, int], keypoint_value_count: int
) -> Iterator[Shape]:
    """Parse `rows`: a class id, a box or a polygon, any keypoints, and optionally a confidence and a track id."""
    has_track_ids = _has_track_ids([cells for _, cells in rows], keypoint_value_count)
    for line_number, cells in rows:
        if not _CLASS_ID.fullmatch(cells[0]):
            raise ValueError(f"line {line_number} begins with {cells[0][:30]!r}, which is not a class id")
        try:
            class_id, values = int(cells[0].partition(".")[0]), np.array(cells[1:], float)
        except ValueError:
            raise ValueError(f"line {line_number} is not all numbers") from None
        attributes: dict[str, float] = {}
        if has_track_ids:
            attributes["track"], values = int(values[-1]), values[:-1]
        values = np.delete(values, np.s_[4 : 4 + keypoint_value_count])
        if len(values) % 2:
            attributes["score"], values = float(values[-1]), values[:-1]
        if len(values) < 4 or not (np.abs(values - 0.5) < 1).all():
            raise ValueError(f"line {line_number} is not a class id and coordinates from 0 to 1")
        points = values.reshape(-1, 2) * image_shape[::-1]
        name = class_names.get(class_id, f"class {class_id}")
        if len(points) == 2:
            box = round_box(*(points[0] - points[1] / 2), *(points[0] + points[1] / 2))
            yield Shape(name, None, box, attributes=attributes)
        else:
            yield Shape(name, fill_polygon(points, image_shape), (0, 0, 0, 0), attributes=attributes)


def _has_track_ids(rows: list[list[str]], keypoint_value_count: int) -> bool:
    """Return whether each row ends in a track id. A final 1 could also be a coordinate, except directly after a box."""
    if not all(len(cells) > 5 + keypoint_value_count and cells[-1].isdecimal() and int(cells[-1]) for cells in rows):
        return False
    return any(int(cells[-1]) > 1 for cells in rows) or all(len(cells) <= 7 + keypoint_value_count for cells in rows)
