"""Write a prediction for a point cloud."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import LayerType, list_image_layer_types
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.prediction import Prediction
from scanmend.app.io.images import encode_png
from scanmend.app.io.items import Item
from scanmend.app.io.labels.entries import CloudEntry, Layers
from scanmend.app.io.labels.points import write_cloud, write_instance_table
from scanmend.app.io.scans.ply import read_ply
from scanmend.app.tasks.scan_renderer import ScanRenderer
from scanmend.app.utils.parallel import try_read
from scanmend.app.workflows.outputs import ResultDirectory

_CLOUD_KIND = "labelled"
"""All tasks share `STEM.labelled.ply`, so it is an output of its own kind."""


def write_cloud_prediction(
    results: ResultDirectory, item: Item, cloud: PointCloud, layer_type: LayerType, prediction: Prediction
) -> list[str]:
    """Write `STEM.labelled.ply`, in which the fields of other tasks' predictions remain. Return the notes."""
    path = results.directory / f"{item.stem}.labelled.ply"
    layers = (try_read(lambda _: _read_layers(path, cloud), None) or {}) if path.is_file() else {}
    entry = CloudEntry(item, cloud, layers | {layer_type.name: (prediction.values, prediction.metadata)}, item.stem)
    with replace(results, kind=_CLOUD_KIND).open_item_output(item) as cloud_output:
        write_cloud("ply", entry, cloud_output)
    with results.open_item_output(item) as output:
        write_instance_table(entry, layer_type.name, prediction.scores, output)
        if output.preview:
            preview = ScanRenderer(layer_type).render_layer(cloud, prediction.values)
            output.write_file(f"{item.stem}.{layer_type.name}.preview.png", encode_png(preview))
    return list(cloud_output.notes)


def _read_layers(path: Path, cloud: PointCloud) -> Layers:
    """Return the layers in the earlier output at `path`, or none if its points are not those of `cloud`."""
    with wrap_read_errors(path):
        earlier = read_ply(path)
    if not np.array_equal(PointCloud.from_points(earlier.xyz, depth_scale=cloud.metres_per_unit).points, cloud.points):
        return {}
    return {
        layer_type.name: (earlier.fields[layer_type.point_field].copy(), LayerMetadata("prediction"))
        for layer_type in list_image_layer_types()
        if {layer_type.point_field, f"scalar_{layer_type.point_field}"} <= set(earlier.fields.dtype.names or ())
    }
