"""A layer that another package registers is stored, exported and imported like a built-in one."""

import json

import h5py
import numpy as np
import pytest
from scenes import (
    OUTLIER,
    create_block_ids,
    create_mask,
    load_stored_labels,
    write_block_scans,
    write_labels,
    write_png,
)

from scanmend import Project
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import InstanceLayerType, MaskLayerType, register_layer_type, unregister_layer_type
from scanmend.app.workflows.export_labels import Export, export
from scanmend.app.workflows.import_labels import import_labels

LAYERS = {
    "rust": (create_mask(OUTLIER), LayerMetadata("drawn")),
    "welds": (create_block_ids(), LayerMetadata("drawn", classes={1: "fillet", 2: "butt"})),
}


@pytest.fixture
def layer_types():
    register_layer_type(MaskLayerType("rust"))
    register_layer_type(InstanceLayerType("welds"))
    yield
    for name in LAYERS:
        unregister_layer_type(name)


@pytest.fixture
def scan_directory(tmp_path):
    """One scan with the layers `LAYERS`."""
    with Project(write_block_scans(tmp_path / "scans", ["a"])) as project:
        project.replace_layers(project.items[0], LAYERS)
    return tmp_path / "scans"


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("format_name", ["png", "ply", "pcd", "coco", "yolo"])
def test_export_round_trip_keeps_custom_layer(layer_types, scan_directory, tmp_path, format_name, layer):
    assert not export(Project(scan_directory), Export(format_name, tmp_path / "out", [layer])).notes
    # An object format does not state which instance layer it contains.
    requested_layer = layer if format_name in ("coco", "yolo") and layer == "welds" else None
    with Project(write_block_scans(tmp_path / "copy", ["a"])) as project:
        import_labels(project, tmp_path / "out", layer=requested_layer)
    labels, (expected_values, expected_metadata) = load_stored_labels(tmp_path / "copy", "a"), LAYERS[layer]
    assert list(labels.metadata) == [layer]
    assert labels.get(layer).dtype == expected_values.dtype
    np.testing.assert_array_equal(labels.get(layer), expected_values)
    if format_name not in ("ply", "pcd"):
        assert labels.metadata[layer].classes == expected_metadata.classes


def test_export_hdf5_stores_custom_layers(layer_types, scan_directory, tmp_path):
    export(Project(scan_directory), Export("hdf5", tmp_path / "out"))
    with h5py.File(tmp_path / "out/training-set.h5") as file:
        for layer, (values, _) in LAYERS.items():
            np.testing.assert_array_equal(file["000000"][layer], values)
        assert json.loads(file["000000/welds_classes"][()]) == {"1": "fillet", "2": "butt"}


@pytest.mark.parametrize(
    ("format_name", "expected_note"),
    [("coco", "The rust layer was left out: coco stores one"), ("depth", "The rust layer was left out: depth cannot")],
)
def test_export_notes_omitted_layer(layer_types, scan_directory, tmp_path, format_name, expected_note):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    assert expected_note in " ".join(export(Project(scan_directory), Export(format_name, tmp_path / "out")).notes)


def test_list_items_omits_custom_layer_images(layer_types, tmp_path):
    write_block_scans(tmp_path, ["a"])
    for layer, (values, _) in LAYERS.items():
        write_png(tmp_path / f"results/a.{layer}.png", values)
    assert [item.name for item in Project(tmp_path).all_items] == ["a.png"]


def test_unregistered_layer_survives_save_and_is_noted_by_export(scan_directory, tmp_path):
    with Project(scan_directory) as project:
        project.update_metadata(project.items[0], "welds", dependencies={"mesh:seam": "hash"})
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    labels = load_stored_labels(scan_directory, "a")
    np.testing.assert_array_equal(labels.get("welds"), create_block_ids())
    assert labels.metadata["welds"].classes == {1: "fillet", 2: "butt"}
    assert labels.metadata["welds"].dependencies == {"mesh:seam": "hash"}
    notes = export(Project(scan_directory), Export("png", tmp_path / "out")).notes
    assert "The welds layer was left out: its layer type is not registered." in notes
