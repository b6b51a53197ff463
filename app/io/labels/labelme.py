"""labelme: one JSON file for each image."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.io.labels.entries import (
    IGNORED_CLASSES,
    Importer,
    Layers,
    Shape,
    enforce_limits,
    rasterize_shapes,
    require_scan_shape,
)
from scanmend.app.io.labels.polygons import fill_polygon, round_box
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.text import read_text
from scanmend.inference.label_values import UNKNOWN_PART

_BACKGROUND_CLASS = "_background_"
_AREA_TYPES = ("polygon", "circle", "rectangle", "oriented_rectangle", "mask")
"""The shape types that cover pixels. Points and lines do not."""


def create_labelme_importer(source: LabelSource, files: Sequence[Path], layer: str | None) -> Importer:
    """Return an importer of `layer` from the JSON `files`. If `layer` is None, the class names select it."""
    matches = source.match_files(".json", files)

    def import_layers(item: Item, scan: Scan) -> Layers:
        if not (path := matches.get(item.path)):
            return {}
        with wrap_read_errors(path):
            content = json.loads(read_text(path))
            if "shapes" not in content:
                return {}
            require_scan_shape(path, (int(content["imageHeight"]), int(content["imageWidth"])), item, scan)
            groups: dict[object, list[Shape]] = {}
            records = [record for record in content["shapes"] if _get_shape_type(record) in _AREA_TYPES]
            shapes = enforce_limits((_decode_shape(record, scan.shape) for record in records), scan.shape)
            for index, shape in enumerate(shapes):
                if shape.name == _BACKGROUND_CLASS:  # a hole in the shapes that precede it
                    for group in groups.values():
                        group[:] = (_subtract_hole(member, shape, scan.shape) for member in group)
                    continue
                group_id = records[index].get("group_id")
                groups.setdefault(index if group_id is None else (shape.name, group_id), []).append(shape)
            return rasterize_shapes(map(_merge_group, groups.values()), scan.shape, layer)

    return import_layers


def _get_shape_type(record: dict[str, Any]) -> str:
    return record.get("shape_type") or "polygon"


def _merge_group(group: list[Shape]) -> Shape:
    masks = [shape.pixels for shape in group if shape.pixels is not None]
    fill_value = UNKNOWN_PART if group[0].name.lower() in IGNORED_CLASSES else None
    return Shape(group[0].name, np.concatenate(masks) if masks else None, group[-1].box, fill_value=fill_value)


def _subtract_hole(shape: Shape, hole: Shape, image_shape: tuple[int, int]) -> Shape:
    if shape.pixels is None:
        return shape
    x, y, width, height = hole.box
    corners = np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])
    hole_pixels = fill_polygon(corners, image_shape) if hole.pixels is None else hole.pixels
    return replace(shape, pixels=np.setdiff1d(shape.pixels, hole_pixels))


def _decode_shape(record: dict[str, Any], image_shape: tuple[int, int]) -> Shape:
    points, shape_type = np.array(record["points"], float), _get_shape_type(record)
    name, box = str(record["label"]), round_box(*points.min(axis=0), *points.max(axis=0))
    if shape_type == "rectangle":
        return Shape(name, None, box)
    if shape_type == "mask":
        rows, columns = np.nonzero(np.array(Image.open(io.BytesIO(base64.b64decode(record["mask"]))).convert("L")))
        return Shape(name, np.ravel_multi_index((rows + box[1], columns + box[0]), image_shape, "clip"), box)
    if shape_type == "circle":
        angles = np.linspace(0, 2 * np.pi, 180)
        points = points[0] + np.linalg.norm(points[1] - points[0]) * np.column_stack([np.cos(angles), np.sin(angles)])
    return Shape(name, fill_polygon(points, image_shape), box)
