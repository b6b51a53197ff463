"""The types that importers and exporters share."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_metadata import Box, LayerMetadata
from scanmend.app.core.layer_types import (
    MASK_VALUE,
    PARTS,
    VOXELS,
    LayerType,
    MaskLayerType,
    get_layer_type,
    list_image_layer_types,
)
from scanmend.app.core.parts import DEFAULT_CLASS, compute_bounding_box, iterate_instance_pixels
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.core.scan import Scan
from scanmend.app.io.images import encode_png
from scanmend.app.io.items import Item
from scanmend.app.io.output_transaction import OutputTransaction
from scanmend.app.visualization.overlays import draw_depth, draw_image
from scanmend.inference.label_values import ANY_PART, UNKNOWN_PART

IGNORED_CLASSES = ("__ignore__", "_ignore_", "ignore", "void", "dontcare")
"""The classes that mark regions whose ground truth is unknown."""
_MAX_COVERAGE = 20
"""The limit on the total area of a scan's imported shapes, in scan areas. It bounds the import's time and memory."""
_UNKNOWN_PIXELS_NOTE = "This format has no unknown pixels; they count as background."

Layers = dict[str, tuple[np.ndarray, LayerMetadata]]
Importer = Callable[[Item, Scan], Layers]
"""Returns no layers for a scan that its source does not mention."""


@dataclass(frozen=True, eq=False)
class Shape:
    """One object annotation, as in COCO, YOLO and labelme."""

    name: str
    pixels: np.ndarray | None
    """Flat indices; None for a box without a mask."""
    box: Box
    id: int = 0
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Custom attributes, and `score` if a model predicted the shape."""
    fill_value: int | None = None
    """The label value of a region that is not an instance, such as a crowd."""


@dataclass(frozen=True, eq=False)
class ExportEntry:
    """A scan with the layers to export."""

    item: Item
    scan: Scan
    layers: Layers
    scores: Mapping[int, float] = field(default_factory=dict)
    index: int = 0
    """The scan's index in the export."""
    subset: str = ""
    """Either "train" or "val" if the export is split."""

    @property
    def stem(self) -> str:
        """The output path without a suffix, within the directory of `subset`."""
        return f"{self.subset}/{self.item.stem}" if self.subset else self.item.stem

    def encode_color_image(self) -> bytes:
        """Return an 8-bit PNG of the colour image or, if the scan has none, of its colour-mapped depth."""
        return encode_png((draw_depth if self.scan.picture is None else draw_image)(self.scan)[..., :3])

    def list_shapes(self, output: ExportContext) -> list[Shape]:
        """Return the shapes of the layer that `select_object_layer` selects. A mask is one shape."""
        width, layer_type = self.scan.shape[1], select_object_layer(self.layers)
        assert layer_type
        ids, metadata = self.layers[layer_type.name]
        if isinstance(layer_type, MaskLayerType):
            output.add_note_if((ids == layer_type.unknown_value).any(), _UNKNOWN_PIXELS_NOTE)
            pixels = np.flatnonzero(ids == MASK_VALUE)
            return [Shape(layer_type.class_name, pixels, compute_bounding_box(pixels, width))] if len(pixels) else []
        output.add_note_if((ids >= ANY_PART).any(), _UNKNOWN_PIXELS_NOTE)
        shapes = {part_id: Shape(DEFAULT_CLASS, None, box, part_id) for part_id, box in metadata.boxes.items()}
        for part_id, pixels in iterate_instance_pixels(ids):
            shapes[part_id] = Shape(DEFAULT_CLASS, pixels, compute_bounding_box(pixels, width), part_id)
        return [
            replace(
                shape, name=metadata.classes.get(part_id, shape.name), attributes=metadata.attributes.get(part_id, {})
            )
            for part_id, shape in sorted(shapes.items())
        ]


@dataclass(frozen=True, eq=False)
class CloudEntry:
    """A scan or a cloud with the layers to export, for a format that stores points."""

    item: Item
    scan: ScanOrCloud
    layers: Layers
    stem: str
    """The output path without a suffix."""


def select_object_layer(layer_names: Collection[str]) -> LayerType | None:
    """Select the layer for a format that stores only one: the first instance layer, or else the first mask."""
    layer_types = [layer_type for layer_type in list_image_layer_types() if layer_type.name in layer_names]
    return min(layer_types, key=lambda layer_type: not layer_type.has_instances, default=None)


def enforce_limits(shapes: Iterable[Shape], image_shape: tuple[int, int]) -> Iterator[Shape]:
    """Yield `shapes`, and raise as soon as their count or total area is too large. Pass a lazy iterable."""
    total_area = 0
    for count, shape in enumerate(shapes, 1):
        total_area += 0 if shape.pixels is None else len(shape.pixels)
        if count >= ANY_PART:
            raise ValueError(f"a scan can have at most {ANY_PART - 1:,} parts")
        if total_area > _MAX_COVERAGE * image_shape[0] * image_shape[1]:
            raise ValueError(f"the masks cover one scan more than {_MAX_COVERAGE} times over")
        yield shape


def rasterize_shapes(shapes: Iterable[Shape], image_shape: tuple[int, int], layer: str | None) -> Layers:
    """Draw `shapes` into one layer, smaller over larger. If `layer` is None, the class names select it."""
    all_shapes = list(enforce_limits(shapes, image_shape))
    instances = [shape for shape in all_shapes if shape.fill_value is None]
    regions = [shape for shape in all_shapes if shape.fill_value is not None]
    layer_type = get_layer_type(infer_layer(layer, {shape.name for shape in instances}) or PARTS.name)
    if not layer_type.has_instances:
        values = np.zeros(image_shape, layer_type.dtype)
        for shape in (*regions, *instances):
            _fill_shape(values, shape, layer_type.unknown_value if shape.fill_value == UNKNOWN_PART else MASK_VALUE)
        return {layer_type.name: (values, LayerMetadata("imported"))}
    shapes_by_id = {shape.id: shape for shape in instances if 0 < shape.id < ANY_PART}
    if len(shapes_by_id) != len(instances):
        shapes_by_id = dict(enumerate(instances, 1))
    ids, boxes = np.zeros(image_shape, np.uint16), {}
    for region in regions:
        _fill_shape(ids, region, region.fill_value or 0)
    largest_first = sorted(shapes_by_id.items(), key=lambda pair: 0 if pair[1].pixels is None else -len(pair[1].pixels))
    for part_id, shape in largest_first:
        if shape.pixels is not None:
            ids.ravel()[shape.pixels] = part_id
            continue
        x, y, width, height = shape.box
        left, top, right, bottom = np.clip((x, y, x + width, y + height), 0, image_shape[::-1] * 2).tolist()
        if right > left and bottom > top:
            boxes[part_id] = left, top, right - left, bottom - top
    classes = {part_id: shape.name for part_id, shape in shapes_by_id.items()}
    attributes = {part_id: shape.attributes for part_id, shape in shapes_by_id.items() if shape.attributes}
    return {layer_type.name: (ids, LayerMetadata("imported", classes=classes, boxes=boxes, attributes=attributes))}


def infer_layer(layer: str | None, class_names: Iterable[str]) -> str | None:
    """Return `layer` or, if that is None, the mask layer whose class is the only one in `class_names`."""
    names = [*class_names]
    masks = (layer_type for layer_type in list_image_layer_types() if isinstance(layer_type, MaskLayerType))
    return layer or next((mask.name for mask in masks if names == [mask.class_name]), None)


def _fill_shape(image: np.ndarray, shape: Shape, value: int) -> None:
    x, y, width, height = shape.box
    if shape.pixels is None:
        image[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)] = value
    else:
        image.ravel()[shape.pixels] = value


def compute_scale(path: Path, image_shape: tuple[int, int], item: Item, scan: Scan) -> float:
    """Return the factor from an image of `image_shape` to `scan`.

    Another aspect ratio is rejected, as stretching cannot be distinguished from padding.
    """
    scale = scan.shape[1] / max(image_shape[1], 1)
    if abs(image_shape[0] * scale - scan.shape[0]) > max(scale, 1):
        require_scan_shape(path, image_shape, item, scan)
    return scale


def require_scan_shape(path: Path, image_shape: tuple[int, ...], item: Item, scan: Scan) -> None:
    """Raise `ScanmendError` unless the labels at `path`, which have `image_shape`, fit `scan`."""
    if tuple(image_shape) != scan.shape:
        raise ScanmendError(
            f"{path} is for {image_shape[1]} x {image_shape[0]}, but {item.name} is {scan.shape[1]} x {scan.shape[0]}.",
            path=item.path,
        )


@dataclass(eq=False)
class ExportContext:
    """An output directory, the export options, and notes on what the format could not represent."""

    transaction: OutputTransaction
    classes: list[str] = field(default_factory=list)
    clean: bool = False
    preview: bool = False
    boxes: bool = False
    smooth: bool = False
    omit_invalid: bool = False
    snapshot_name: str | None = None
    """The snapshot that the labels are from."""
    notes: dict[str, None] = field(default_factory=dict)
    camera_to_robot: Sequence[Sequence[float]] | None = None
    """For a prediction: the 4 x 4 transform of its scan's workcell, in metres."""

    def write_file(self, name: str, content: bytes) -> None:
        """Stage `content` under the relative path `name`."""
        self.transaction.write_file(name, content)

    def add_note_if(self, condition: object, note: str) -> None:
        """Add `note` to the summary if `condition` is true. A repeated note appears once."""
        if condition:
            self.notes[note] = None


def _discard_results(results: Iterable[Any], _output: ExportContext) -> None:
    deque(results, maxlen=0)


@dataclass(frozen=True)
class ExportFormat:
    """The writers of an export format, and the layers that it can store."""

    title: str
    write_scan: Callable[[ExportEntry, ExportContext], Any] | None = None
    """Called for each scan, on several threads."""
    write_index: Callable[[Iterable[Any], ExportContext], None] = _discard_results
    """Receives the results of `write_scan`, in order."""
    stores_instances: bool = False
    """Whether the format stores a list of objects with classes, and so only one layer."""
    write_image_set: Callable[[Any, ExportContext], None] | None = None
    """Called for the `ImageSetEntry` of each image set."""
    layers: tuple[str, ...] | None = None
    """The scan layers that the format can store. None means every registered image layer."""
    image_set_layer: str | None = VOXELS.name
    """The image set layer that the format stores, or None if it needs no labels."""
    write_cloud: Callable[[CloudEntry, ExportContext], None] | None = None
    """Called for each cloud without a grid. None if the format stores only images."""

    def list_scan_layers(self) -> list[str]:
        """Return the names of the scan layers that the format can store."""
        if self.write_scan is None:
            return []
        return list(self.layers or (layer_type.name for layer_type in list_image_layer_types()))
