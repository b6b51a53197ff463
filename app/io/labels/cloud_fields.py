"""Import labels from the per-point fields of a copy of a scan."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import ARTEFACTS, MASK_VALUE, PARTS, get_layer_type, list_image_layer_types
from scanmend.app.core.parts import iterate_instance_pixels
from scanmend.app.core.point_cloud import CHUNK_SIZE, PointCloud, ScanOrCloud
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.io.labels.entries import Layers
from scanmend.app.io.labels.masks import add_part_table, decode_layer
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.scans.clouds import RawCloud
from scanmend.app.io.scans.registry import CLOUD_READERS
from scanmend.inference.label_values import ANY_PART, UNKNOWN

type CloudImporter = Callable[[Item, ScanOrCloud], Layers]

_EXPORT_MARKER = ".labelled"
_TOLERANCE_IN_SPACINGS = 0.4


def create_cloud_importer(source: LabelSource, files: Sequence[Path], layer: str | None) -> CloudImporter:
    """Return an importer of the clouds in `files`, for `layer` or with None for every layer that has a field."""
    cloud_files = [
        source.match_files(marker + suffix, files) for marker in (_EXPORT_MARKER, "") for suffix in CLOUD_READERS
    ]

    def import_layers(item: Item, scan: ScanOrCloud) -> Layers:
        if not (path := next(filter(None, (matches.get(item.path) for matches in cloud_files)), None)):
            return {}
        with wrap_read_errors(path):
            cloud = CLOUD_READERS[path.suffix.lower()](path)
        # An export keeps the source's fields, so its `instance` or `object` field predates its `label` field.
        is_export = path.stem.lower().endswith(_EXPORT_MARKER)
        fields = {
            layer_type: values
            for layer_type in list_image_layer_types()
            if (values := cloud.find_field(f"scalar_{layer_type.point_field}", layer_type.point_field)) is not None
        }
        ids, class_ids = fields.pop(PARTS, None), None
        if not is_export and (instance_ids := _read_instance_ids(cloud)) is not None:
            ids, class_ids = instance_ids, ids
        if ids is not None and fields:
            fields[PARTS] = ids
        elif ids is not None:
            if not is_export and not ids.any():
                name = source.get_relative_path(path)
                source.add_note("unlabelled cloud", f"{name} was not imported: its label field is 0 at every point.")
                return {}
            # Other programs write any kind of label to the `label` field.
            inferred_type = ARTEFACTS if np.isin(ids, (0, UNKNOWN, MASK_VALUE)).all() else PARTS
            fields[inferred_type if layer is None else get_layer_type(layer)] = ids
        if not fields:
            return {}
        if isinstance(scan, PointCloud):
            pixels, rows = _match_cloud_points(cloud, path, item, scan)
        else:
            row_pixels = _match_points(cloud, path, item, scan)
            pixels, rows = row_pixels[row_pixels >= 0], np.flatnonzero(row_pixels >= 0)

        def rasterize_field(values: np.ndarray) -> np.ndarray:
            image = np.zeros(scan.shape, np.int64)
            image.ravel()[pixels] = np.rint(np.nan_to_num(values[rows]))
            return image

        layers: Layers = {}
        for layer_type, values in fields.items():
            if layer_type.is_selected_by(layer):
                layers[layer_type.name] = decode_layer(layer_type, rasterize_field(values), scan, path)
                if values is ids and class_ids is not None and layer_type.has_instances:
                    layers[layer_type.name] = _assign_classes(*layers[layer_type.name], rasterize_field(class_ids))
                table_path = path.with_name(f"{path.stem[: -len(_EXPORT_MARKER)]}.{layer_type.name}.json")
                if is_export and isinstance(scan, PointCloud) and table_path.is_file():
                    labels, metadata = layers[layer_type.name]
                    layers[layer_type.name] = labels, add_part_table(metadata, table_path)
        return layers

    return import_layers


def _read_instance_ids(cloud: RawCloud) -> np.ndarray | None:
    """Return the `instance` or `object` field with 0 as background, or None if neither identifies any instance."""
    values = cloud.find_field("instance", "object")
    if values is None:
        return None
    # Semantic Segmentation Editor counts objects from 0, and writes -1 for no object.
    ids = values.astype(np.float64) + (values == -1).any()
    return ids if ids.any() else None


def _assign_classes(
    ids: np.ndarray, metadata: LayerMetadata, class_ids: np.ndarray
) -> tuple[np.ndarray, LayerMetadata]:
    """Name each part after its most frequent value in the H x W `class_ids`, in which 0 is background."""
    classes = {}
    for part_id, pixels in iterate_instance_pixels(ids):
        values, counts = np.unique(class_ids.ravel()[pixels], return_counts=True)
        classes[part_id] = f"class {values[counts.argmax()]}"
    ids[(ids == 0) & np.isin(class_ids, class_ids[(ids > 0) & (class_ids > 0)])] = ANY_PART
    return ids, replace(metadata, classes=classes)


def _match_points(cloud: RawCloud, path: Path, item: Item, scan: Scan) -> np.ndarray:
    """Return the flat pixel index in `scan` of each point of `cloud`, or -1. Points match by position, not by row."""
    from scipy.spatial import KDTree

    row_pixels = np.arange(scan.depth.size) if scan.source_pixels is None else scan.source_pixels
    has_same_size = len(cloud.fields) == len(row_pixels)
    valid_pixels = np.flatnonzero(scan.valid)
    valid_rows = np.flatnonzero(np.isfinite(cloud.xyz).all(axis=1) & cloud.xyz.any(axis=1))
    tolerance = _TOLERANCE_IN_SPACINGS * scan.point_spacing
    for unit in dict.fromkeys((scan.metres_per_unit, 1.0, 0.001)):
        points = transform_points(np.linalg.inv(scan.source_transform), cloud.xyz[valid_rows].astype(np.float64) * unit)
        if has_same_size:
            has_pixel = row_pixels[valid_rows] >= 0
            if (np.abs(scan.get_points_at(row_pixels[valid_rows][has_pixel]) - points[has_pixel]) < tolerance).all():
                return row_pixels
        tree = KDTree(scan.get_points_at(valid_pixels), balanced_tree=False)
        distances, neighbors = tree.query(points, distance_upper_bound=tolerance)
        is_matched = np.isfinite(distances)
        if is_matched.sum() > 0.5 * min(len(valid_rows), len(valid_pixels)):
            pixels = np.full(len(cloud.fields), -1)
            pixels[valid_rows[is_matched]] = valid_pixels[neighbors[is_matched]]
            return pixels
    if has_same_size and _is_affine_copy(cloud.xyz[valid_rows], scan.get_points_at(row_pixels[valid_rows].clip(0))):
        return row_pixels
    raise _create_mismatch_error(cloud, path, item, len(row_pixels))


def _match_cloud_points(copy: RawCloud, path: Path, item: Item, cloud: PointCloud) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the points of `cloud` that its `copy` at `path` has, and their rows in `copy`."""
    indices, tolerance = np.flatnonzero(cloud.valid), _TOLERANCE_IN_SPACINGS * cloud.point_spacing
    has_same_size = len(copy.fields) == len(cloud.points)
    if has_same_size:
        offset = cloud.source_transform[:3, 3]
        chunks = np.array_split(indices, len(indices) // CHUNK_SIZE + 1)
        errors = (copy.xyz[chunk] * cloud.metres_per_unit - offset - cloud.get_points_at(chunk) for chunk in chunks)
        if all((np.abs(error) < tolerance).all() for error in errors):
            return indices, indices
    for unit in dict.fromkeys((cloud.metres_per_unit, 1.0, 0.001)):
        other = PointCloud.from_points(copy.xyz, depth_scale=unit)
        offset = cloud.source_transform[:3, 3] - other.source_transform[:3, 3]
        # Each point looks for its row, so that all duplicates of a point get a label.
        distances, rows = other.neighbour_index.find_nearest(cloud.get_points_at(indices) + offset)
        is_matched = distances[:, 0] < tolerance
        if is_matched.sum() > 0.5 * min(len(indices), int(other.valid.sum())):
            matched, rows, distances = indices[is_matched], rows[is_matched, 0], distances[is_matched, 0]
            # A point that the copy omits does not take the row of its neighbour.
            min_distances = np.full(len(copy.fields), np.inf, np.float32)
            np.minimum.at(min_distances, rows, distances)
            is_nearest = distances <= min_distances[rows]
            return matched[is_nearest], rows[is_nearest]
    if has_same_size and _is_affine_copy(copy.xyz[indices], cloud.get_points_at(indices)):
        return indices, indices
    raise _create_mismatch_error(copy, path, item, len(cloud.points))


def _create_mismatch_error(cloud: RawCloud, path: Path, item: Item, point_count: int) -> ScanmendError:
    return ScanmendError(
        f"The {len(cloud.fields):,} points of {path} are not the {point_count:,} of {item.name}.", path=item.path
    )


def _is_affine_copy(points: np.ndarray, original_points: np.ndarray) -> bool:
    """Return whether the N x 3 `points` are an affine transform of `original_points`, in the same order."""
    sample = np.s_[:: len(points) // 3000 | 1]
    points, original_points = points[sample], original_points[sample]
    design_matrix = np.column_stack([points - points.mean(axis=0), np.ones(len(points))])
    residuals = design_matrix @ np.linalg.lstsq(design_matrix, original_points)[0] - original_points
    return bool(np.median(np.abs(residuals)) < 0.01 * original_points.std(axis=0).max())
