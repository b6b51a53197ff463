"""Export labelled or cleaned point clouds and depth images, in the units and point order of their source."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.layer_types import ARTEFACTS, get_layer_type
from scanmend.app.core.parts import measure_parts
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud, find_valid_points
from scanmend.app.core.scan import Scan
from scanmend.app.io.cameras.calibration_fields import Calibration
from scanmend.app.io.images import encode_png
from scanmend.app.io.labels.entries import CloudEntry, ExportContext, ExportEntry
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.grids import encode_npy
from scanmend.app.io.scans.pcd import encode_pcd
from scanmend.app.io.scans.ply import encode_ply
from scanmend.app.io.scans.registry import CLOUD_READERS
from scanmend.app.utils.atomic_write import encode_json
from scanmend.inference.label_values import ARTEFACT


def _get_artefact_mask(entry: ExportEntry | CloudEntry) -> np.ndarray:
    if ARTEFACTS.name not in entry.layers:
        raise ScanmendError(f"{entry.item.name} has no artefact labels to clean it with.", path=entry.item.path)
    return entry.layers[ARTEFACTS.name][0] == ARTEFACT


def _sample_at_points(image: np.ndarray, scan: ScanOrCloud, occluded_value: int) -> np.ndarray:
    """Return the value in the layer `image` of each source point, or `occluded_value` for a point without a pixel."""
    pixels = None if isinstance(scan, PointCloud) else scan.source_pixels
    return image.ravel() if pixels is None else np.where(pixels >= 0, image.ravel()[pixels], occluded_value)


def _load_source_cloud(entry: ExportEntry | CloudEntry, suffix: str) -> RawCloud:
    scan, path = entry.scan, entry.item.path
    if path.suffix.lower() in CLOUD_READERS:
        with wrap_read_errors(path):
            return CLOUD_READERS[path.suffix.lower()](path)
    assert isinstance(scan, Scan)
    scan.require_camera("Exporting a point cloud")
    points = transform_points(scan.source_transform, scan.points.reshape(-1, 3)) * np.float32(
        1000 if scan.metres_per_unit == 0.001 else 1
    )
    points[~scan.valid.ravel()] = 0 if suffix == "ply" else np.nan
    columns = dict(zip("xyz", points.T, strict=True))
    if scan.picture is not None and scan.picture.ndim == 2:
        columns["intensity"] = scan.picture.ravel().astype(np.float32)
    elif scan.picture is not None:
        columns |= dict(zip(("red", "green", "blue"), scan.picture.reshape(-1, 3).T, strict=True))
    return RawCloud(build_records(columns), scan.shape)


def write_cloud(suffix: str, entry: ExportEntry | CloudEntry, output: ExportContext) -> None:
    """Write the source's points with a field for each layer. `suffix` is "ply" or "pcd"."""
    cloud = _load_source_cloud(entry, suffix)
    columns = {name: cloud.fields[name] for name in cloud.fields.dtype.names or ()}
    has_packed_colors, colors = columns.keys() & {"rgb", "rgba"}, cloud.colours
    # PCD packs a colour into one field, and PLY has a field for each channel.
    if colors is not None and colors.ndim == 2 and colors.max(initial=0) < 256:
        if suffix == "pcd" and not has_packed_colors:
            columns["rgb"] = (colors.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)).view(np.float32)
        elif suffix == "ply" and has_packed_colors:
            columns |= dict(zip(("red", "green", "blue"), colors.T, strict=True))
    for layer, (values, _) in entry.layers.items():
        layer_type = get_layer_type(layer)
        name, dtype = layer_type.point_field, np.uint32 if layer_type.has_instances else np.uint8  # PCL's label type
        columns[name] = _sample_at_points(values, entry.scan, layer_type.unknown_value).astype(dtype)
        if suffix == "ply":  # CloudCompare shows only the properties that have its prefix
            columns[f"scalar_{name}"] = columns[name].astype(np.float32)
    cloud = replace(cloud, fields=build_records(columns))
    del columns, colors  # They keep the source's records in memory.
    if suffix == "pcd" and cloud.pixels is not None:
        output.add_note_if(
            True, "PCD stores a grid only in raster order, so the point order was kept and the grid was not."
        )
        cloud = replace(cloud, shape=None, pixels=None)
    if output.clean:
        is_artefact = _sample_at_points(_get_artefact_mask(entry), entry.scan, 0) > 0
        if cloud.shape and cloud.pixels is None:
            for coordinates in (
                cloud.fields[name] for name in cloud.fields.dtype.names or () if name.lower() in ("x", "y", "z")
            ):
                coordinates[is_artefact] = np.nan if suffix == "pcd" and coordinates.dtype.kind == "f" else 0
        else:
            pixels = None if cloud.pixels is None else cloud.pixels[~is_artefact]
            cloud = replace(cloud, fields=cloud.fields[~is_artefact], pixels=pixels)
    if output.omit_invalid:
        cloud = replace(cloud, fields=cloud.fields[find_valid_points(cloud.xyz)], shape=None, pixels=None)
    output.add_note_if(
        cloud.pose is not None, "Points are in their scanner's frame; the pose in the source file is not written."
    )
    name = f"{entry.stem}.{'cleaned' if output.clean else 'labelled'}.{suffix}"
    output.write_file(name, encode_ply(cloud) if suffix == "ply" else encode_pcd(cloud))


def write_labelled_cloud(suffix: str, entry: CloudEntry, output: ExportContext) -> None:
    """Write a cloud without a grid as `write_cloud` does, with the table of each instance layer."""
    write_cloud(suffix, entry, output)
    for layer in () if output.clean else entry.layers:
        write_instance_table(entry, layer, {}, output)


def write_instance_table(entry: CloudEntry, layer: str, scores: Mapping[int, float], output: ExportContext) -> None:
    """Write `STEM.LAYER.json` if `layer` has instances. It stores their classes, for which a cloud has no field."""
    if get_layer_type(layer).has_instances:
        ids, metadata = entry.layers[layer]
        parts = measure_parts(entry.scan, ids, metadata.classes, scores)
        origin = entry.scan.source_transform[:3, 3]
        parts = [
            replace(part, box3d=part.box3d and replace(part.box3d, centre=part.box3d.centre + origin)) for part in parts
        ]
        output.write_file(f"{entry.stem}.{layer}.json", encode_json([part.to_json() for part in parts]))


def write_depth(entry: ExportEntry, output: ExportContext) -> None:
    """Write a 16-bit PNG if the source's depths are integers in that range, and otherwise a float NPY."""
    scan = entry.scan
    depth = (scan.depth * ~_get_artefact_mask(entry) / np.float64(scan.metres_per_unit)).astype(np.float32)
    rounded_depth = np.rint(depth)
    if (
        scan.metres_per_unit != 1
        and rounded_depth.max() < 65535
        and np.allclose(depth, rounded_depth, rtol=3e-7, atol=0)
    ):
        output.write_file(f"{entry.stem}.cleaned.png", encode_png(rounded_depth.astype(np.uint16)))
    else:
        output.write_file(f"{entry.stem}.cleaned.npy", encode_npy(depth))
    if scan.is_calibrated:
        calibration = Calibration(scan.camera, scan.shape, scan.metres_per_unit)
        output.write_file(f"{entry.stem}.cleaned.camera.json", encode_json(calibration.to_json()))
