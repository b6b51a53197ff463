"""Move the labels that versions up to 0.3 stored for a cloud without a grid to its points.

Those versions projected the cloud into an image, and labelled the pixels. The projection is repeated here exactly.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scanmend.app.core.camera import Camera, compute_look_at_pose, transform_points
from scanmend.app.core.edit import Edit
from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.labels import Labels, get_ground_truth
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import InstanceLayerType, MaskLayerType, find_layer_type
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.scan import scale_translation
from scanmend.app.io.scans.cloud_conversion import convert_organized_cloud, find_cloud_camera, has_stated_grid
from scanmend.app.io.scans.registry import CLOUD_READERS, load_user_calibration
from scanmend.app.io.scans.regrid import GridAssignment, rasterize_points, restore_grid
from scanmend.app.project.revisions import compute_digest

_BOUNDS_SAMPLE_SIZE = 20_000
_CAMERA_DISTANCE_IN_RADII = 4
_MAX_PROJECTION_SIZE = 2048
_MIN_PROJECTION_SIZE = 24
_PROJECTION_SCALE_STEP = 1.25
_MIN_DENSE_FRACTION = 0.6
"""A projection is dense if this fraction of its occupied pixels have occupied right and lower neighbours."""
_MIN_OCCUPIED_FRACTION = 0.65
"""The search stops once the occupied pixel count falls below this fraction of its maximum."""


def find_image_shape(labels: Labels) -> tuple[int, ...] | None:
    """Return the H x W shape that `labels` has, or that any of its layers has after a merge, or else None."""
    shapes = (*(labels.values[layer].shape for layer in labels.metadata), labels.shape)
    return next((shape for shape in shapes if len(shape) == 2), None)


def migrate_projected_labels(labels: Labels, cloud: PointCloud, intrinsics: Camera | Path | None) -> Labels:
    """Return the H x W `labels` of `cloud` as labels of its points, with their metadata and undo history.

    Points that had no pixel are unknown. If the projection does not have the shape of `labels`, they are returned
    unchanged. `intrinsics` is as for `read_scan`.
    """
    assert cloud.path
    grid = _project_cloud(cloud.path, cloud.valid, intrinsics)
    if grid.shape != find_image_shape(labels):
        return labels
    camera_to_local = np.linalg.inv(cloud.source_transform) @ scale_translation(grid.pose, cloud.metres_per_unit)
    hidden_points = np.flatnonzero(grid.pixels < 0).astype(np.uint32)
    point_by_pixel = np.full(np.prod(grid.shape), -1)
    point_by_pixel[grid.pixels[grid.pixels >= 0]] = np.flatnonzero(grid.pixels >= 0)

    def convert_edit(edit: Edit) -> Edit:
        points = point_by_pixel[edit.indices]
        has_point = points >= 0
        indices, values = points[has_point].astype(np.uint32), [edit.old_values[has_point], edit.new_values[has_point]]
        metadata = edit.old_metadata, edit.new_metadata
        if None in metadata:  # The hidden points are unknown only while the layer exists.
            indices = np.concatenate([indices, hidden_points])
            values = [
                np.pad(side, (0, len(hidden_points)), constant_values=_get_unknown_value(side) if entry else 0)
                for side, entry in zip(values, metadata, strict=True)
            ]
        old_metadata, new_metadata = (
            entry and _convert_metadata(edit.layer, entry, camera_to_local) for entry in metadata
        )
        return Edit(edit.layer, indices, values[0], values[1], old_metadata, new_metadata)

    images = {layer: get_ground_truth(labels, layer) for layer in labels.metadata if labels.values[layer].ndim == 2}
    point_layers = labels.metadata.keys() - images.keys()

    def convert_stack(stack: list[Edit]) -> list[Edit]:
        # Without any image layer, it is not known whether the steps of deleted layers have already been converted.
        return [
            edit if edit.layer in point_layers else convert_edit(edit)
            for edit in stack
            if images or edit.layer in point_layers
        ]

    converted = replace(
        labels,
        shape=cloud.shape,
        values={layer: labels.values[layer] for layer in point_layers}
        | {
            layer: np.where(grid.pixels >= 0, image.take(grid.pixels), _get_unknown_value(image))
            for layer, image in images.items()
        },
        metadata=labels.metadata
        | {layer: _convert_metadata(layer, labels.metadata[layer], camera_to_local) for layer in images},
        undo_stack=convert_stack(labels.undo_stack),
        redo_stack=convert_stack(labels.redo_stack),
    )
    converted.saved_layers = labels.saved_layers | {
        layer: replace(saved, converted_digest=compute_digest(converted.values[layer], converted.metadata[layer]))
        for layer, saved in labels.saved_layers.items()
        if layer in images
    }
    return converted


def _get_unknown_value(values: np.ndarray) -> int:
    return (MaskLayerType if values.dtype == MaskLayerType.dtype else InstanceLayerType).unknown_value


def _convert_metadata(layer: str, metadata: LayerMetadata, camera_to_local: np.ndarray) -> LayerMetadata:
    """Remove the image boxes, whose points become unknown, and move any poses to the cloud's local frame."""
    metadata = metadata.remove_instances(metadata.boxes)
    if not (layer_type := find_layer_type(layer)) or not layer_type.uses_meshes:
        return metadata
    attributes = {
        instance_id: {**entry, "pose": (camera_to_local @ entry["pose"]).tolist()}
        for instance_id, entry in metadata.attributes.items()
    }
    return replace(metadata, attributes=attributes)


def _project_cloud(path: Path, valid: np.ndarray, intrinsics: Camera | Path | None) -> GridAssignment:
    """Return the grid that earlier versions gave to the `valid` points of the cloud at `path`."""
    with wrap_read_errors(path), np.errstate(all="ignore"):
        cloud = CLOUD_READERS[path.suffix.lower()](path)
        if has_stated_grid(cloud):
            assert cloud.pixels is not None
            scan = convert_organized_cloud(cloud, 1.0)
            return GridAssignment(scan.shape, cloud.pixels, scan.camera, scan.source_transform)
        points = cloud.xyz
        if grid := restore_grid(points, valid, find_cloud_camera(path, cloud, load_user_calibration(intrinsics))):
            return grid
        viewpoint = _choose_virtual_camera(points[valid].astype(np.float64))
        return rasterize_points(points, valid, *viewpoint, is_sensor=False, has_true_centre=False)


def _choose_virtual_camera(points: np.ndarray) -> tuple[np.ndarray, Camera]:
    """Return a pose and camera that view `points` along their thinnest axis, at about one pixel per point."""
    lower_bounds, upper_bounds = np.percentile(points[:: len(points) // _BOUNDS_SAMPLE_SIZE | 1], (1, 99), axis=0)
    centre, axis = (lower_bounds + upper_bounds) / 2, int(np.argmin(upper_bounds - lower_bounds))
    radius = float(np.linalg.norm(points - centre, axis=1).max()) or 1.0
    forward = np.eye(3)[axis] * (1 if centre[axis] > (upper_bounds - lower_bounds)[axis] else -1)
    down = np.array([0, forward[2], 0]) if axis == 2 else np.array([0, 0, -1.0])
    pose = compute_look_at_pose(centre - _CAMERA_DISTANCE_IN_RADII * radius * forward, centre, down)
    points_camera = transform_points(np.linalg.inv(pose), points)
    slopes = points_camera[:, :2] / points_camera[:, 2:]
    span = max(float(np.ptp(slopes, axis=0).max()), 1e-9)
    focal_length = _MAX_PROJECTION_SIZE / span
    # Select the finest grid that the cloud fills densely, or else one that occludes few additional points.
    max_occupied_count = 0
    while focal_length * span > _MIN_PROJECTION_SIZE:
        pixels = np.floor((slopes - slopes.min(axis=0)) * focal_length).astype(np.int64)
        is_occupied = np.zeros(pixels.max(axis=0) + 2, bool)
        is_occupied[pixels[:, 0], pixels[:, 1]] = True
        max_occupied_count = max(max_occupied_count, int(is_occupied.sum()))
        is_dense = (
            is_occupied[:-1, :-1] & is_occupied[1:, :-1] & is_occupied[:-1, 1:]
        ).sum() > _MIN_DENSE_FRACTION * is_occupied.sum()
        if is_dense or is_occupied.sum() < _MIN_OCCUPIED_FRACTION * max_occupied_count:
            break
        focal_length /= _PROJECTION_SCALE_STEP
    return pose, Camera(focal_length, focal_length, 0, 0)
