"""COCO: `annotations.json` with RLE masks, and colour images under `images/`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.scan import Scan, check_point_count
from scanmend.app.io.items import Item
from scanmend.app.io.labels.entries import (
    IGNORED_CLASSES,
    ExportContext,
    ExportEntry,
    Importer,
    Layers,
    Shape,
    compute_scale,
    infer_layer,
    rasterize_shapes,
)
from scanmend.app.io.labels.polygons import resize_pixels, round_box
from scanmend.app.io.labels.rle import decode_rle, encode_rle
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.path_matching import Reference
from scanmend.app.io.text import read_text
from scanmend.app.utils.atomic_write import encode_json
from scanmend.inference.label_values import ANY_PART, UNKNOWN_PART

_ANNOTATIONS_FILE = "annotations.json"
_TEST_FILE = "annotations.test.json"

type Record = dict[str, Any]


def write_image(entry: ExportEntry, output: ExportContext) -> Record:
    """Write the colour image of `entry`, and return its record for `write_annotations`."""
    file_name = f"images/{entry.item.stem}.png"
    output.write_file(file_name, entry.encode_color_image())
    annotations = [
        {
            "category_id": output.classes.index(shape.name) + 1,
            "bbox": shape.box,
            "area": shape.box[2] * shape.box[3] if shape.pixels is None else len(shape.pixels),
            "segmentation": [] if shape.pixels is None else encode_rle(shape.pixels, entry.scan.shape),
            "iscrowd": 0,
            "part_id": shape.id,
            **({"attributes": dict(shape.attributes)} if shape.attributes else {}),
        }
        for shape in entry.list_shapes(output)
    ]
    height, width = entry.scan.shape
    image = {"file_name": file_name, "width": width, "height": height}
    return {"image": image, "annotations": annotations, "subset": entry.subset}


def write_annotations(records: Iterable[Record], output: ExportContext) -> None:
    """Write `annotations.json` from the `records` of `write_image`, and one more file for each subset.

    Test images are only in their own file, so that training on `annotations.json` never uses them.
    """
    info = {"version": output.snapshot_name} if output.snapshot_name else {}
    datasets: dict[str, Record] = {}
    categories = [{"id": category_id, "name": name} for category_id, name in enumerate(output.classes, 1)]
    annotation_count = 0
    for image_id, record in enumerate(records, 1):
        for subset in {"test"} if record["subset"] == "test" else {"", record["subset"]}:
            dataset = datasets.setdefault(
                subset, {"info": info, "images": [], "annotations": [], "categories": categories}
            )
            dataset["images"].append({"id": image_id, **record["image"]})
            dataset["annotations"] += [
                {"id": annotation_id, "image_id": image_id, **annotation}
                for annotation_id, annotation in enumerate(record["annotations"], annotation_count + 1)
            ]
        annotation_count += len(record["annotations"])
    for subset, dataset in datasets.items():
        output.write_file(f"annotations.{subset}.json" if subset else _ANNOTATIONS_FILE, encode_json(dataset))


def read_datasets(source: LabelSource) -> dict[Path, Record]:
    """Return the content of each COCO file in `source`."""
    scan_stems = {item.path.stem.lower() for item in source.items}
    datasets = {}
    for path in source.files:
        name = path.name.lower()
        if name.endswith(".json") and (path == source.path or name.split(".")[0] not in scan_stems):
            with wrap_read_errors(path):
                text = read_text(path)
                if (path == source.path or '"images"' in text) and "annotations" in (content := json.loads(text)):
                    datasets[path] = content
    # The train and val files of an export repeat the content of its annotations.json.
    if all(path.name != _ANNOTATIONS_FILE for path in datasets):
        return datasets
    return {path: content for path, content in datasets.items() if path.name in (_ANNOTATIONS_FILE, _TEST_FILE)}


def create_coco_importer(source: LabelSource, datasets: Mapping[Path, Record], layer: str | None) -> Importer:
    """Return an importer of `layer` from the COCO `datasets`. If `layer` is None, the class names select it."""
    references = []
    for path, dataset in datasets.items():
        relative_path = PurePosixPath(source.get_relative_path(path))
        with wrap_read_errors(path):
            class_names = {str(category["id"]): str(category["name"]) for category in dataset["categories"]}
            annotations = defaultdict(list)
            for annotation in dataset["annotations"]:
                annotations[str(annotation["image_id"])].append(annotation)
            for image in dataset["images"]:
                image_path = f"{relative_path.parent}/{image['file_name']}"
                record = path, image, annotations[str(image["id"])], class_names
                description = f"{image['file_name']} in {relative_path}"
                references.append(
                    Reference(image_path.removesuffix(PurePosixPath(image_path).suffix), record, description)
                )
    matches = source.match_references(references)

    def import_layers(item: Item, scan: Scan) -> Layers:
        if not (record := matches.get(item.path)):
            return {}
        path, image, annotations, class_names = record
        with wrap_read_errors(path):
            image_shape = int(float(image["height"])), int(float(image["width"]))
            scale = compute_scale(path, image_shape, item, scan)
            shapes = (
                _decode_annotation(row, class_names[str(row["category_id"])], image_shape, scan.shape, scale)
                for row in annotations
            )
            return rasterize_shapes(shapes, scan.shape, infer_layer(layer, class_names.values()))

    return import_layers


def _decode_annotation(
    annotation: Record, class_name: str, image_shape: tuple[int, int], scan_shape: tuple[int, int], scale: float
) -> Shape:
    """Convert an annotation of an image of `image_shape` to `scan_shape`, which is `scale` times as large."""
    from pycocotools import mask

    segmentation = annotation.get("segmentation")
    pixels = None
    if isinstance(segmentation, list):
        polygons = [np.array(polygon, float) * scale for polygon in segmentation if len(polygon) >= 6]
        if polygons:
            encoded = mask.frPyObjects([polygon.clip(-1e4, 1e5).tolist() for polygon in polygons], *scan_shape)
            pixels = decode_rle(mask.merge(encoded)["counts"], scan_shape)
    elif isinstance(segmentation, dict):
        if (mask_shape := tuple(map(int, segmentation["size"]))) != image_shape:
            raise ValueError(f"annotation {annotation.get('id')} has size {mask_shape}, but its image {image_shape}")
        check_point_count(image_shape[0] * image_shape[1])
        pixels = resize_pixels(decode_rle(segmentation["counts"], image_shape), image_shape, scan_shape)
    x, y, width, height = np.array(annotation.get("bbox") or (0, 0, 0, 0), float) * scale
    attributes = dict(annotation["attributes"]) if isinstance(annotation.get("attributes"), dict) else {}
    if "score" in annotation:
        attributes["score"] = float(annotation["score"])
    fill_value = UNKNOWN_PART if annotation.get("ignore") or class_name.lower() in IGNORED_CLASSES else None
    # CVAT sets iscrowd on every RLE mask, because COCO's files use RLE only for crowds.
    if annotation.get("iscrowd") and "occluded" not in attributes:
        fill_value = fill_value or ANY_PART
    box = round_box(x, y, x + width, y + height)
    return Shape(class_name, pixels, box, annotation.get("part_id", 0), attributes, fill_value)
