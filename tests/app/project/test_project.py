"""Opening a project, and reading its labels."""

import shutil

import h5py
import numpy as np
import pytest
from scenes import LEFT, OUTLIER, create_blocks_depth, create_mask, load_stored_labels, write_labels, write_png

from scanmend import Project, ScanmendError


def test_iterate_yields_scans_in_natural_order(tmp_path):
    for name in ("s10.png", "s2.PNG", "sub/s1.png", "s2.parts.png", "s2.cleaned.png", "mask/s2.png", ".hidden/s.png"):
        write_png(tmp_path / name, create_blocks_depth())
    write_png(tmp_path / "photo.png", np.zeros((4, 4, 3), np.uint8))
    np.save(tmp_path / "s10.npy", create_blocks_depth())
    assert [(item.name, item.stem) for item in Project(tmp_path)] == [
        ("s2.PNG", "s2"),
        ("s10.npy", "s10.npy"),
        ("s10.png", "s10.png"),
        ("sub/s1.png", "sub/s1"),
    ]


def test_read_labels_writes_nothing(scan_directory):
    before = sorted(scan_directory.rglob("*"))
    project = Project(scan_directory)
    assert project.labels(project.items[0]).metadata == {}
    assert sorted(scan_directory.rglob("*")) == before


def test_outdated_after_source_change_but_not_after_move(scan_directory, tmp_path):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    project = Project(shutil.move(scan_directory, tmp_path / "moved"))
    item = project.items[0]
    np.testing.assert_array_equal(project.labels(item).get("artefacts"), create_mask(OUTLIER))
    assert project.list_outdated_layers(item) == []
    write_png(item.path, create_blocks_depth() + 1)
    assert project.list_outdated_layers(item) == ["artefacts"]
    assert (project.labels(item).get("artefacts"), project.read_metadata(item)) == (None, {})
    assert list(project.read_stored_metadata(item)) == ["artefacts"]


def test_labels_found_from_parent_and_subdirectory(scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    assert load_stored_labels(scan_directory.parent, f"{scan_directory.name}/a").get("artefacts").sum() == 20 * 255
    write_png(scan_directory / "deeper" / "d.png", create_blocks_depth())
    write_labels(scan_directory, "deeper/d", artefacts=create_mask(LEFT))
    assert load_stored_labels(scan_directory / "deeper", "d").get("artefacts").sum() == 1600 * 255


def test_damaged_or_newer_label_file_is_reported_and_retained(scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    path = scan_directory / ".scanmend/labels/a.png.layers/artefacts.h5"
    content = path.read_bytes()
    with h5py.File(path, "r+") as file:
        np.testing.assert_array_equal(file["artefacts"], create_mask(OUTLIER))
        file.attrs["version"] = 5
    with pytest.raises(ScanmendError, match="newer Scanmend"):
        load_stored_labels(scan_directory, "a")
    for damaged in (content[:500], content[:-9], content.replace(b"approved", b"rejected"), b""):
        path.write_bytes(damaged)
        with pytest.raises(ScanmendError, match=r"artefacts\.h5"):
            write_labels(scan_directory, "a", artefacts=create_mask(LEFT))
        assert path.read_bytes() == damaged
