"""Copy the layers of an item for a training run, so that later edits do not affect the run."""

import os
from contextlib import suppress
from pathlib import Path

from scanmend.app.io.items import Item
from scanmend.app.project.label_file import LabelFile
from scanmend.app.project.layer_version import LayerVersion
from scanmend.app.project.project import Project
from scanmend.app.project.record_writer import encode_layer
from scanmend.app.project.revisions import compute_digest, extend_ancestry
from scanmend.app.utils.atomic_write import write_bytes


def freeze_layers(project: Project, item: Item, directory: Path, stem: str) -> dict[str, LayerVersion]:
    """Copy the layers of `item` to files in `directory` whose names begin with `stem`, and return them by name."""
    # The mask layout of an image set is updated on loading, so its stored files cannot be used as they are.
    if not item.is_image_set and (record := project.find_record(item)):
        with suppress(OSError):  # the file system has no hard links
            return {
                layer: _link_version(record.versions[layer], directory / f"{stem}.{layer}.h5")
                for layer in record.metadata
            }
    labels, versions = project.labels(item), {}
    for layer, metadata in labels.metadata.items():
        path, ancestry = directory / f"{stem}.{layer}.h5", extend_ancestry(compute_digest(labels.get(layer), metadata))
        write_bytes(path, encode_layer(labels, layer, metadata, ancestry), sync=False)
        versions[layer] = LayerVersion(LabelFile.from_path(path), layer)
    return versions


def _link_version(version: LayerVersion, path: Path) -> LayerVersion:
    if version.file.span:  # a snapshot is immutable
        return version
    os.link(version.file.path, path)  # Safe: saving replaces a label file and never writes into it.
    return LayerVersion(LabelFile.from_path(path), version.layer)
