"""Small scans whose ground truth is known by construction."""

import json

import cv2
import numpy as np

from scanmend import Camera, Project, Scan
from scanmend.app.core.layer_metadata import LayerMetadata

SHAPE = (121, 161)
CAMERA = Camera(200.0, 200.0, 80.0, 60.0)
LEFT, RIGHT, OUTLIER = np.s_[30:70, 20:60], np.s_[50:90, 90:140], np.s_[100:104, 70:75]


def create_blocks_depth():
    """Return H x W depth in millimetres: a floor at 1 m, two blocks, an outlier patch and a hole."""
    depth = np.full(SHAPE, 1000, np.uint16)
    depth[LEFT], depth[RIGHT], depth[OUTLIER] = 900, 850, 600
    depth[5:10, 5:10] = 0
    return depth


def create_blocks_scan():
    """Return `create_blocks_depth` as a `Scan`."""
    return Scan.from_depth(create_blocks_depth(), CAMERA)


def create_mask(*regions, value=255, dtype=np.uint8):
    """Return an H x W array that is `value` in each of the index expressions `regions`, and 0 elsewhere."""
    image = np.zeros(SHAPE, dtype)
    for region in regions:
        image[region] = value
    return image


def create_block_ids():
    """Return H x W instance ids: 1 for the left block, and 2 for the right."""
    return create_mask(LEFT, value=1, dtype=np.uint16) + create_mask(RIGHT, value=2, dtype=np.uint16)


def write_png(path, image):
    """Write `image` as PNG, creating its directory, and return `path`, which may be non-ASCII."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
    return path


def read_png(path):
    """Return the image at `path` with its stored bit depth and channels."""
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)


def write_camera(directory, name="intrinsics.json"):
    """Write `CAMERA` as the calibration file `name` in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text(json.dumps({"width": 161, "height": 121, **vars(CAMERA)}))


def write_block_scans(directory, names=("a", "b", "c")):
    """Write one identical scan for each of `names` with their intrinsics, and return `directory`."""
    write_camera(directory)
    for name in names:
        write_png(directory / f"{name}.png", create_blocks_depth())
    return directory


def write_labels(directory, name, *, origin="imported", status="approved", classes=None, boxes=None, **layers):
    """Store `layers`, which are H x W values by layer name, as the labels of the scan `name`."""
    with Project(directory) as project:
        item = next(item for item in project if item.stem == name)
        classes_by_layer = {"parts": classes or {1: "part", 2: "part"}}
        metadata = {
            layer: LayerMetadata(
                origin, status, "", classes_by_layer.get(layer, {}), (boxes or {}) if layer == "parts" else {}
            )
            for layer in layers
        }
        project.replace_layers(
            item, {layer: (values, metadata[layer]) for layer, values in layers.items()}, overwrite=True
        )


def load_stored_labels(directory, name):
    """Return the labels on disk of the item `name`, including outdated layers."""
    project = Project(directory)
    return project.read_stored_labels(next(item for item in project if item.stem == name))
