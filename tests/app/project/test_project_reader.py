"""An item's files are read once for each operation."""

import json

import numpy as np
import pytest
import trimesh
from scenes import write_block_scans, write_png

from scanmend import Project, ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.project import project_reader
from scanmend.app.workflows.import_labels import import_labels


@pytest.fixture
def record_calls(monkeypatch):
    """A function that records the first argument of each later call of the reader `name`, and returns that list."""

    def record_calls(name):
        paths, read_file = [], getattr(project_reader, name)

        def record_call(path, *arguments, **options):
            paths.append(path)
            return read_file(path, *arguments, **options)

        monkeypatch.setattr(project_reader, name, record_call)
        return paths

    return record_calls


@pytest.fixture
def image_set_directory(tmp_path):
    """Three images whose stored masks are all foreground."""
    for index in range(3):
        write_png(tmp_path / f"mug/{index}.png", np.full((40, 50, 3), 60 + index, np.uint8))
    with Project(tmp_path / "mug") as project:
        [item] = project.image_sets
        image_set = project.read_set(item)
        mosaic = image_set.assemble_mosaic([np.full((40, 50), 255, np.uint8)] * 3)
        project.replace_layers(item, {"foreground": (mosaic, LayerMetadata("drawn", tiles=image_set.tiles))})
    return tmp_path / "mug"


def test_load_item_reads_image_set_once(image_set_directory, record_calls):
    project, paths = Project(image_set_directory, views=2), record_calls("read_image_set")
    loaded = project.load_item(project.image_sets[0])
    assert paths == [image_set_directory]
    assert (len(loaded.data.photos), len(loaded.sample.photos)) == (3, 2)
    assert loaded.sample.get_mask(1).all()
    assert np.count_nonzero(loaded.labels.get("foreground")) == 3 * 40 * 50


def test_read_set_with_masks_reads_image_set_once(image_set_directory, record_calls):
    project, paths = Project(image_set_directory), record_calls("read_image_set")
    assert project.read_set(project.image_sets[0]).get_mask(0).all()
    assert paths == [image_set_directory]


def test_load_item_rejects_scan_written_during_read(tmp_path, monkeypatch):
    project, read_scan = Project(write_block_scans(tmp_path, ["a"])), project_reader.read_scan

    def read_and_overwrite(path, **options):
        scan = read_scan(path, **options)
        write_png(path, np.full(scan.shape, 500, np.uint16))
        return scan

    monkeypatch.setattr(project_reader, "read_scan", read_and_overwrite)
    with pytest.raises(ScanmendError, match=r"a\.png was being written"):
        project.load_item(project.items[0])


def test_import_poses_reads_each_scan_once(tmp_path, record_calls):
    directory = write_block_scans(tmp_path / "scans", ["a"])
    for name in ("cad", "poses"):
        (tmp_path / name).mkdir()
    trimesh.creation.box((40, 30, 20)).export(tmp_path / "cad/brick.stl")
    pose = np.eye(4)
    pose[2, 3] = 0.8
    (tmp_path / "poses/a.poses.json").write_text(json.dumps([{"object": "brick", "pose": pose.tolist()}]))
    paths = record_calls("read_scan")
    with Project(directory, cad=tmp_path / "cad") as project:
        assert import_labels(project, tmp_path / "poses", layer="poses").completed_count == 1
        assert paths == [directory / "a.png"]
        assert "calibration" in project.read_stored_metadata(project.items[0])["poses"].dependencies
