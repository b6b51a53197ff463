"""BOP scenes: their images and tables, and the import of their visible masks. Lengths are millimetres."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.scan import Scan
from scanmend.app.io.cameras.calibration_fields import encode_distortion
from scanmend.app.io.images import encode_png
from scanmend.app.io.items import Item
from scanmend.app.io.labels.bop_ids import NAME_MAP_FILE, FrameId, FrameResolver
from scanmend.app.io.labels.entries import (
    ExportContext,
    ExportEntry,
    Importer,
    Layers,
    Shape,
    rasterize_shapes,
    require_scan_shape,
)
from scanmend.app.io.labels.masks import read_mask
from scanmend.app.io.labels.simulated_parts import SimulatedSolid
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.path_matching import Reference
from scanmend.app.io.scans.registry import read_scan
from scanmend.app.io.text import read_text
from scanmend.app.utils.atomic_write import encode_json

CLASSES_FILE = "classes.json"
_CAMERA_FILE = "camera.json"
_DEPTH_TOLERANCE_M = 0.002
"""Exported depth is rounded to at most 1 mm."""
_MAX_DIFFERING_FRACTION = 0.001

type Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Frame:
    """One scan's rows in the tables of its scene."""

    item: Item
    id: FrameId
    camera: Record
    shape: tuple[int, int]
    ground_truth: list[Record] = field(default_factory=list)
    ground_truth_info: list[Record] = field(default_factory=list)
    simulated_solids: list[SimulatedSolid] | None = None
    """For a simulated scan without pose labels: the solid of each instance."""

    def write_mask(self, directory: str, mask: np.ndarray, output: ExportContext) -> None:
        """Write the H x W boolean `mask` of the instance that is appended to `ground_truth` next."""
        name = f"{self.id.scene_directory}/{directory}/{self.id.image_id:06d}_{len(self.ground_truth):06d}.png"
        output.write_file(name, encode_png(mask * np.uint8(255)))


def write_images(entry: ExportEntry, frame_id: FrameId, output: ExportContext) -> Record:
    """Write the depth and colour images of a frame, and return its row of `scene_camera.json`."""
    scan, camera = entry.scan, entry.scan.camera
    depth_scale = 0.1 if scan.depth.max() < 6.5 else 1.0
    depth = np.rint(scan.depth * 1000 / depth_scale).astype(np.uint16)
    output.write_file(f"{frame_id.scene_directory}/depth/{frame_id.image_id:06d}.png", encode_png(depth))
    output.write_file(f"{frame_id.scene_directory}/rgb/{frame_id.image_id:06d}.png", entry.encode_color_image())
    return {"cam_K": camera.matrix.ravel().tolist(), "depth_scale": depth_scale} | encode_distortion(camera)


def write_tables(frames: Sequence[Frame], output: ExportContext) -> None:
    """Write the camera and ground-truth JSON files of each scene in `frames`, and the dataset's `camera.json`."""
    tables: dict[str, dict[int, Any]] = defaultdict(dict)
    for frame in frames:
        for kind, row in (("camera", frame.camera), ("gt", frame.ground_truth), ("gt_info", frame.ground_truth_info)):
            tables[f"{frame.id.scene_directory}/scene_{kind}.json"][frame.id.image_id] = row
    for name, table in tables.items():
        output.write_file(name, encode_json(table))
    # The toolkit renders training images with this camera. Each image's own is in scene_camera.json.
    (height, width), (fx, _, cx, _, fy, cy, *_) = frames[0].shape, frames[0].camera["cam_K"]
    camera = {"width": width, "height": height, "fx": fx, "fy": fy, "cx": cx, "cy": cy}
    output.write_file(_CAMERA_FILE, encode_json(camera | {"depth_scale": frames[0].camera["depth_scale"]}))


def encode_pose(pose: np.ndarray) -> Record:
    """Convert a 4 x 4 model-to-camera `pose` in metres to the fields of `scene_gt.json`."""
    return {"cam_R_m2c": pose[:3, :3].ravel().tolist(), "cam_t_m2c": (1000 * pose[:3, 3]).tolist()}


def read_object_classes(table: Path) -> dict[int, str]:
    """Return the class of each object id, from the `classes.json` of the dataset that contains `table`."""
    for path in (directory / CLASSES_FILE for directory in table.parents[:3]):
        if path.exists():
            with wrap_read_errors(path):
                return {int(object_id): str(name) for object_id, name in json.loads(read_text(path)).items()}
    return {}


def require_same_frame(table: Path, image_id: int, item: Item, scan: Scan) -> None:
    """Raise if `table` is in an export that has no name map, and its image `image_id` does not show `scan`.

    Exports of Scanmend 0.3 numbered their images from 0, whatever the names of the scans.
    """
    dataset_directory, depth_path = table.parent.parent.parent, table.parent / f"depth/{image_id:06d}.png"
    is_unmapped = (dataset_directory / CLASSES_FILE).exists() and not (dataset_directory / NAME_MAP_FILE).exists()
    if not is_unmapped or depth_path == item.path or not depth_path.exists():
        return
    exported = read_scan(depth_path)
    assert isinstance(exported, Scan)
    require_scan_shape(depth_path, exported.shape, item, scan)
    differs = (np.abs(exported.depth - scan.depth) > _DEPTH_TOLERANCE_M) & exported.valid & scan.valid
    if differs.mean() > _MAX_DIFFERING_FRACTION:
        raise ScanmendError(
            f"{depth_path} is not the depth image of {item.name}, so its labels were not imported. "
            "If Scanmend 0.3 or earlier wrote this dataset, export it again.",
            path=item.path,
        )


def create_bop_importer(source: LabelSource, tables: Sequence[Path], layer: str | None) -> Importer:
    """Return an importer of the visible masks of `tables`: `scene_gt.json` files next to a `mask_visib` directory."""
    resolver = FrameResolver(source)
    references: list[Reference[tuple[Path, int, list[str]]]] = []
    for table in tables:
        class_names, frames = read_object_classes(table), {}
        with wrap_read_errors(table):
            for image_id, rows in json.loads(read_text(table)).items():
                object_ids = (int(row["obj_id"]) for row in rows)
                classes = [class_names.get(object_id, f"obj_{object_id:06d}") for object_id in object_ids]
                frames[int(image_id)] = table, int(image_id), classes
        references += resolver.resolve_table(table, frames)
    matches = source.match_references(references)

    def import_layers(item: Item, scan: Scan) -> Layers:
        if not (frame := matches.get(item.path)):
            return {}
        table, image_id, classes = frame
        require_same_frame(table, image_id, item, scan)
        directory = table.with_name("mask_visib")
        masks = (read_mask(directory / f"{image_id:06d}_{index:06d}.png", item, scan) for index in range(len(classes)))
        shapes = (Shape(name, np.flatnonzero(mask), (0, 0, 0, 0)) for name, mask in zip(classes, masks, strict=True))
        with wrap_read_errors(directory):
            return rasterize_shapes(shapes, scan.shape, layer)

    return import_layers
