"""Pascal VOC segmentation, as CVAT and labelme also write it: one image of instances and one of classes."""

from pathlib import Path

import numpy as np
from PIL import Image

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import PARTS
from scanmend.app.core.parts import DEFAULT_CLASS, iterate_instance_pixels
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.io.labels.class_names import read_class_names
from scanmend.app.io.labels.entries import Importer, Layers
from scanmend.app.io.labels.masks import read_mask
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.text import read_text
from scanmend.inference.label_values import UNKNOWN_PART

_VOID_COLOR = (224, 224, 192)
"""The colour of index 255, which marks boundaries and unlabelled pixels."""


def create_voc_importer(source: LabelSource) -> Importer | None:
    """Return an importer of parts, or None if `source` has no `SegmentationObject` directory."""

    def list_files(directory_name: str) -> list[Path]:
        return [path for path in source.files if directory_name in map(str.lower, path.parts[-4:-1])]

    if not (instance_paths := list_files("segmentationobject")):
        return None
    instance_images = source.match_files(".png", instance_paths)
    class_images = source.match_files(".png", list_files("segmentationclass"))
    paths = {path.name.lower(): path for path in source.files}
    names_by_color = _read_label_map(paths["labelmap.txt"]) if "labelmap.txt" in paths else {}
    names_by_index = read_class_names(paths["class_names.txt"]) if "class_names.txt" in paths else {}

    def import_layers(item: Item, scan: Scan) -> Layers:
        if not (path := instance_images.get(item.path)):
            return {}
        mask = read_mask(path, item, scan)
        is_void = (_read_colors(path) == _VOID_COLOR).all(axis=2)
        ids = PARTS.decode_image(np.where(is_void, UNKNOWN_PART, mask), scan.valid, path)
        classes = {part_id: DEFAULT_CLASS for part_id, _ in iterate_instance_pixels(ids)}
        if class_path := class_images.get(item.path):
            class_indices = read_mask(class_path, item, scan).ravel()
            colors = _read_colors(class_path).reshape(-1, 3)
            for part_id, pixels in iterate_instance_pixels(ids):
                index = int(np.bincount(class_indices[pixels]).argmax())
                color = tuple(colors[pixels[class_indices[pixels] == index][0]].tolist())
                classes[part_id] = names_by_color.get(color) or names_by_index.get(index, f"class {index}")
        return {PARTS.name: (ids, LayerMetadata("imported", classes=classes))}

    return import_layers


def _read_colors(path: Path) -> np.ndarray:
    with wrap_read_errors(path), Image.open(path) as image:
        return np.array(image.convert("RGB"))


def _read_label_map(path: Path) -> dict[tuple[int, ...], str]:
    """Return the class of each colour, from CVAT's lines of `name:red,green,blue:parts:actions`."""
    with wrap_read_errors(path):
        rows = (line.strip().rsplit(":", 3) for line in read_text(path).splitlines() if ":" in line and line[0] != "#")
        return {tuple(map(int, row[1].split(","))): row[0] for row in rows if row[1]}
