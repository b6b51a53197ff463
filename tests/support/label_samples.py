"""Labels with difficult shapes and names, for the tests of the label formats."""

import json

import numpy as np
from scenes import LEFT, OUTLIER, SHAPE, create_mask, load_stored_labels, write_block_scans

CORNERS = [np.s_[y, x] for y in (0, -1) for x in (0, -1)]


ARTEFACTS = create_mask(OUTLIER, *CORNERS) + create_mask(np.s_[20, 20:30], value=128)


CLASSES = {1: "=ring", 2: "split: 螺丝", 300: "=ring"}


def create_complex_parts():
    """Return ids with a ring, a part of two components, and a high id in a corner."""
    ids = create_mask(LEFT, value=1, dtype=np.uint16)
    ids[40:60, 30:50] = 0
    ids[50:90, 90:100] = ids[50:90, 120:140] = 2
    ids[-2:, -3:] = 300
    return ids


def import_exported_labels(cli, tmp_path, *options):
    """Import `tmp_path / "out"` into new unlabelled scans with `options`, and return the labels of scan `a`."""
    unlabelled_directory = write_block_scans(tmp_path / "unlabelled_directory")
    cli("import", unlabelled_directory, tmp_path / "out", *options)
    return load_stored_labels(unlabelled_directory, "a")


AREA = SHAPE[0] * SHAPE[1]


def create_coco_json(counts, copies=1):
    """Return COCO JSON for a.png, with `copies` annotations whose run-length encoding is `counts`."""
    annotation = {"image_id": 1, "category_id": 1, "segmentation": {"size": SHAPE, "counts": counts}}
    image = {"id": 1, "file_name": "a.png", "height": SHAPE[0], "width": SHAPE[1]}
    return json.dumps({"images": [image], "categories": [{"id": 1, "name": "x"}], "annotations": [annotation] * copies})
