import json

import numpy as np
import pytest
from label_samples import AREA, create_coco_json, create_complex_parts, import_exported_labels
from scenes import SHAPE, create_blocks_depth, read_png, write_block_scans, write_labels

from scanmend import Project

FULL_FRAME_SHAPE = {"label": "x", "group_id": 1, "points": [[0, 0], [161, 0], [161, 121], [0, 121]]}


OVERSIZED_FILES = {
    "coco.json": lambda: create_coco_json([0, AREA], 60_000),
    "a.txt": lambda: "0 0 0 1 0 1 1 0 1\n" * 60_000,
    "a.json": lambda: json.dumps({"imageHeight": 121, "imageWidth": 161, "shapes": [FULL_FRAME_SHAPE] * 60_000}),
}


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_import_rejects_excessive_coverage(cli, scan_directory, tmp_path, name):
    (tmp_path / name).write_text(OVERSIZED_FILES[name]())
    assert "more than 20 times over" in cli("import", scan_directory, tmp_path / name, status=1).err


@pytest.mark.parametrize("export_format", ["png", "coco", "yolo", "ply"])
def test_export_round_trip_keeps_300_parts(cli, scan_directory, tmp_path, export_format):
    ids = np.zeros(SHAPE, np.uint16)
    ids[20:65, 20:80] = np.arange(1, 301).reshape(15, 20).repeat(3, axis=0).repeat(3, axis=1)
    write_labels(scan_directory, "a", parts=ids, classes=dict.fromkeys(range(1, 301), "part"))
    cli("export", scan_directory, "--format", export_format, "--out", tmp_path / "out")
    np.testing.assert_array_equal(import_exported_labels(cli, tmp_path).get("parts"), ids)


@pytest.mark.parametrize("export_format", ["png", "coco", "yolo", "hdf5", "ply", "pcd", "depth"])
def test_export_into_project_keeps_sources_and_item_list(cli, labelled_directory, export_format):
    before = {path: path.read_bytes() for path in labelled_directory.glob("*.png")}
    cli("export", labelled_directory, "--format", export_format, "--out", labelled_directory)
    assert {path: path.read_bytes() for path in before} == before
    assert [item.name for item in Project(labelled_directory)] == ["a.png", "b.png", "c.png"]


def test_export_does_not_overwrite_source(cli, tmp_path):
    scans = write_block_scans(tmp_path / "set" / "images")
    write_labels(scans, "a", parts=create_complex_parts())
    assert "source files" in cli("export", scans, "--format", "coco", "--out", tmp_path / "set", status=1).err
    np.testing.assert_array_equal(read_png(scans / "a.png"), create_blocks_depth())
