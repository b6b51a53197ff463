"""One HDF5 file that contains a whole training set. docs/formats.md gives the layout."""

import json
from collections.abc import Iterable

from scanmend.app.core.layer_types import PARTS, get_layer_type
from scanmend.app.io.hdf5_file import create_hdf5_file
from scanmend.app.io.labels.entries import ExportContext, ExportEntry

VERSION = 1
_VERSION_1_KEYS = {PARTS.name: ("part_classes", "boxes_without_mask")}
"""The released names of the class and box tables, which do not follow the pattern of other instance layers."""


def write_training_set(entries: Iterable[ExportEntry], output: ExportContext) -> None:
    """Write `training-set.h5`, with one group for each of `entries`."""
    with (
        output.transaction.stage_file("training-set.h5") as staging_path,
        create_hdf5_file(staging_path) as (file, check_for_write_error),
    ):
        file.attrs.update(version=VERSION, classes=json.dumps(output.classes))
        if output.snapshot_name:
            file.attrs["snapshot"] = output.snapshot_name
        for entry in entries:
            scan, group = entry.scan, file.create_group(f"{entry.index:06d}")
            scan_name = entry.item.name.encode(errors="backslashreplace").decode()  # HDF5 stores only UTF-8
            group.attrs.update(name=scan_name, subset=entry.subset or "train", **vars(scan.camera))
            group.attrs["camera_assumed"] = not scan.is_calibrated
            images = {
                "depth": scan.depth,
                "picture": scan.picture,
                **{name: layer[0] for name, layer in entry.layers.items()},
            }
            for name, image in images.items():
                if image is not None:
                    group.create_dataset(name, data=image, compression="gzip", compression_opts=1, shuffle=True)
            for name, (_, metadata) in entry.layers.items():
                if get_layer_type(name).has_instances:
                    default_keys = f"{name}_classes", f"{name}_boxes_without_mask"
                    classes_key, boxes_key = _VERSION_1_KEYS.get(name, default_keys)
                    group[classes_key], group[boxes_key] = json.dumps(metadata.classes), json.dumps(metadata.boxes)
            check_for_write_error()
