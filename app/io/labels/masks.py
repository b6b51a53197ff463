"""Label images as PNG and TIFF files."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.hints import Hint
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import (
    FOREGROUND,
    MASK_VALUE,
    PARTS,
    InstanceLayerType,
    LayerType,
    get_layer_type,
    list_image_layer_types,
)
from scanmend.app.core.parts import DEFAULT_CLASS, is_part, measure_parts
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.core.scan import Scan, check_point_count
from scanmend.app.io.images import encode_png
from scanmend.app.io.items import Item
from scanmend.app.io.labels.entries import ExportContext, ExportEntry, Importer, Layers, require_scan_shape
from scanmend.app.io.labels.sensor_images import is_sensor_image
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.path_matching import Matches
from scanmend.app.io.text import read_text
from scanmend.app.utils.atomic_write import encode_json
from scanmend.app.visualization.overlays import draw_preview
from scanmend.inference.label_values import ANY_PART, UNKNOWN, UNKNOWN_PART

_IMAGE_SUFFIXES = (".png", ".tif", ".tiff")
_SENSOR_ROLES = r"rgb|colou?r|gray|intensity|texture|ir|normals?|confidence|depth|disp|disparity"
_SENSOR_DIRECTORY = re.compile(rf"images|({_SENSOR_ROLES})(_.*)?", re.IGNORECASE)
_LABEL_DIRECTORY = re.compile(r"(^|[._-])(masks?|labels?|truth|gt)($|[._-])", re.IGNORECASE)
_COLOR_IMAGE_STEM = re.compile(r".*[._-](colou?r|rgb|intensity)", re.IGNORECASE)


def write_masks(entry: ExportEntry, output: ExportContext) -> None:
    """Write each layer of `entry` as `STEM.LAYER.png`, and the instances of an instance layer as `STEM.LAYER.json`."""
    for name, (values, metadata) in entry.layers.items():
        layer_type = get_layer_type(name)
        output.write_file(f"{entry.stem}.{name}.png", encode_png(layer_type.encode_image(values, entry.scan.valid)))
        if isinstance(layer_type, InstanceLayerType):
            _write_instance_files(entry, layer_type, values, metadata, output)
        if output.preview:
            output.write_file(
                f"{entry.stem}.{name}.preview.png", encode_png(draw_preview(entry.scan, layer_type.palette, values))
            )


def _write_instance_files(
    entry: ExportEntry, layer_type: InstanceLayerType, ids: np.ndarray, metadata: LayerMetadata, output: ExportContext
) -> None:
    parts = measure_parts(entry.scan, ids, metadata.classes, entry.scores, metadata.boxes)
    if not entry.scan.is_calibrated:
        output.add_note_if(parts, "Scans with no calibration have no 3D boxes: their size would be wrong.")
        parts = [replace(part, box3d=None) for part in parts]
    if layer_type.foreground_name:
        foreground = (ids > 0) & (ids != layer_type.unknown_value)
        output.write_file(
            f"{entry.stem}.{layer_type.foreground_name}.png", encode_png(foreground * np.uint8(MASK_VALUE))
        )
    provenance = {"model": metadata.model} if entry.scores and metadata.model else {}  # only predictions have scores
    records = [part.to_json() | provenance for part in parts]
    output.write_file(f"{entry.stem}.{layer_type.name}.json", encode_json(records))


def read_mask(path: Path, item: Item, scan: Scan) -> np.ndarray:
    """Return H x W int64 values: grey levels, palette indices, or one id for each colour with black as 0."""
    if path.suffix.lower() in (".tif", ".tiff"):
        return _read_tiff(path, item, scan)
    with wrap_read_errors(path), Image.open(path) as stored_image:
        check_point_count(stored_image.width * stored_image.height)
        image = ImageOps.exif_transpose(stored_image)
        require_scan_shape(path, image.size[::-1], item, scan)
        if image.mode not in ("P", "RGB", "RGBA", "LA"):
            return np.array(image).astype(np.int64)
        colors = np.array(image.convert("RGBA")).astype(np.int64)
        colors[colors[..., 3] == 0] = 0
        if (colors[..., :3] == colors[..., :1]).all():
            return colors[..., 0] if colors[..., 0].any() or colors[..., 3].all() else colors[..., 3]
        if image.mode == "P":
            return np.array(image).astype(np.int64)
        packed_colors = colors[..., :3] @ (1 << 16, 1 << 8, 1)
        return np.unique(packed_colors, return_inverse=True)[1] + packed_colors.all()


def _read_tiff(path: Path, item: Item, scan: Scan) -> np.ndarray:
    import tifffile

    with wrap_read_errors(path), tifffile.TiffFile(path) as file:
        series = file.series[0]
        shape = tuple(size for size in series.shape if size > 1)
        if len(shape) != 2 or series.dtype.kind not in "biu":
            raise ValueError(f"a mask is one integer image, but the file has shape {shape} and type {series.dtype}")
        require_scan_shape(path, shape, item, scan)
        return file.asarray().reshape(shape).astype(np.int64)


def decode_layer(
    layer_type: LayerType, image: np.ndarray, scan: ScanOrCloud, path: Path
) -> tuple[np.ndarray, LayerMetadata]:
    """Convert the H x W integer `image` from `path` to an imported layer. Instances have the default class."""
    values = layer_type.decode_image(image, scan.valid, path)
    instance_ids = np.unique(values[is_part(values)]).tolist() if layer_type.has_instances else []
    return values, LayerMetadata("imported", classes=dict.fromkeys(instance_ids, DEFAULT_CLASS))


class _LayerFiles:
    """The files of one layer that `write_masks` writes, paired with the scans."""

    def __init__(self, layer_type: LayerType, source: LabelSource, files: Sequence[Path]) -> None:
        self.layer_type = layer_type
        self._images = source.match_files(f".{layer_type.name}.png", files)
        self._tables: Matches[Path] | None = None
        self._foregrounds: Matches[Path] | None = None
        if isinstance(layer_type, InstanceLayerType):
            self._tables = source.match_files(f".{layer_type.name}.json", files)
            if layer_type.foreground_name:
                self._foregrounds = source.match_files(f".{layer_type.foreground_name}.png", files)

    def has_layer(self, item: Item) -> bool:
        """Return whether `item` has an image of the layer."""
        return bool(self._images.get(item.path) or self._find_file(self._foregrounds, item))

    def read_layer(self, item: Item, scan: Scan) -> tuple[np.ndarray, LayerMetadata]:
        """Read the layer of `item`, for which `has_layer` must be true."""
        values, metadata = None, LayerMetadata("imported")
        if image_path := self._images.get(item.path):
            values, metadata = decode_layer(self.layer_type, read_mask(image_path, item, scan), scan, image_path)
            if table_path := self._find_file(self._tables, item):
                metadata = add_part_table(metadata, table_path)
        if foreground_path := self._find_file(self._foregrounds, item):
            values = _add_foreground(values, read_mask(foreground_path, item, scan), foreground_path)
        assert values is not None
        return values, metadata

    @staticmethod
    def _find_file(matches: Matches[Path] | None, item: Item) -> Path | None:
        return None if matches is None else matches.get(item.path)


def create_mask_importer(source: LabelSource, files: Iterable[Path], layer: str | None) -> Importer:
    """Import the files that `write_masks` writes or, for a scan that has none, an image of the scan's name."""
    files = list(files)
    layer_files = [_LayerFiles(layer_type, source, files) for layer_type in list_image_layer_types()]
    # A mask in a label directory takes precedence over a same-named image elsewhere, which may be the scan itself.
    label_images, other_images = list[Path](), list[Path]()
    for path in files:
        if path.suffix.lower() in _IMAGE_SUFFIXES and not _COLOR_IMAGE_STEM.fullmatch(path.stem):
            directories = source.get_relative_path(path).split("/")[:-1]
            if any(map(_LABEL_DIRECTORY.search, directories)):
                label_images.append(path)
            elif not any(map(_SENSOR_DIRECTORY.fullmatch, directories)):
                other_images.append(path)
    image_files = [
        (marker, source.match_files(marker + suffix, images))
        for marker in ("_mask", "_masks", "")
        for images in (label_images, other_images)
        for suffix in _IMAGE_SUFFIXES
    ]

    def import_image(item: Item, scan: Scan) -> Layers:
        for marker, matches in image_files:
            if not (path := matches.get(item.path)):
                continue
            mask = read_mask(path, item, scan)
            if marker or not is_sensor_image(mask, scan):
                return _convert_plain_mask(mask, path, scan, layer)
            source.add_note(
                "sensor image",
                f"{source.get_relative_path(path)} was not imported: it is a depth or colour image. "
                f"If it does contain part ids, name it {path.stem}_mask{path.suffix}.",
            )
        return {}

    def import_layers(item: Item, scan: Scan) -> Layers:
        available = [entry for entry in layer_files if entry.has_layer(item)]
        if not available:
            return import_image(item, scan)
        return {
            entry.layer_type.name: entry.read_layer(item, scan)
            for entry in available
            if entry.layer_type.is_selected_by(layer)
        }

    return import_layers


def _convert_plain_mask(mask: np.ndarray, path: Path, scan: Scan, layer: str | None) -> Layers:
    """Convert a mask whose name does not state its layer. With several ids and no `layer`, it contains parts."""
    layer_type = PARTS if layer is None else get_layer_type(layer)
    if not layer_type.has_instances or len(set(np.unique(mask).tolist()) - {0, UNKNOWN}) > 1:
        return {layer_type.name: decode_layer(layer_type, mask, scan, path)}
    if layer is None:
        names = " or ".join(candidate.name for candidate in list_image_layer_types())
        raise ScanmendError(f"{path} could mark {names}.", path=path, hint=Hint.SELECT_LAYER)
    return {layer_type.name: (_add_foreground(None, mask, path), LayerMetadata("imported"))}


def _add_foreground(ids: np.ndarray | None, mask: np.ndarray, path: Path) -> np.ndarray:
    """Return `ids` with `ANY_PART` where `mask` is set and the instance is unknown. With no `ids`, all are unknown."""
    foreground = FOREGROUND.decode_image(mask, np.ones(mask.shape, bool), path)
    is_unknown = True if ids is None else ids == UNKNOWN_PART
    ids = np.zeros(mask.shape, np.uint16) if ids is None else ids
    ids[(foreground == MASK_VALUE) & is_unknown] = ANY_PART
    ids[(foreground == UNKNOWN) & (ids == 0)] = UNKNOWN_PART
    return ids


def add_part_table(metadata: LayerMetadata, path: Path) -> LayerMetadata:
    """Return `metadata` with the classes, scores and mask-less boxes in the JSON file at `path`."""
    with wrap_read_errors(path):
        rows = {int(row["id"]): row for row in json.loads(read_text(path))}
        boxes, classes, attributes = {}, dict(metadata.classes), {}
        for part_id, row in rows.items():
            if part_id not in metadata.classes:
                if row.get("box3d") or row.get("pixel_count"):  # the part was erased from the mask
                    continue
                x, y, width, height = map(int, row["box"])
                boxes[part_id] = x, y, width, height
            classes[part_id] = str(row["class"])
            if row.get("score", 1) != 1:
                attributes[part_id] = {"score": float(row["score"])}
        return LayerMetadata("imported", classes=classes, boxes=boxes, attributes=attributes)
