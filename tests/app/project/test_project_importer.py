import shutil

import numpy as np
import pytest
from scenes import (
    OUTLIER,
    create_block_ids,
    create_blocks_depth,
    create_mask,
    load_stored_labels,
    write_labels,
    write_png,
)


@pytest.fixture
def other_directory(scan_directory, tmp_path):
    return shutil.copytree(scan_directory, tmp_path / "colleague")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_import_copies_stored_labels(cli, scan_directory, other_directory):
    write_labels(other_directory, "a", origin="drawn", parts=create_block_ids(), classes={1: "nut", 2: "bolt"})
    write_labels(other_directory, "b", status="skipped", artefacts=create_mask(OUTLIER))
    files_before = read_files(other_directory)
    assert "b.png were not imported" in cli("import", scan_directory, other_directory).out
    labels = load_stored_labels(scan_directory, "a")
    np.testing.assert_array_equal(labels.get("parts"), create_block_ids())
    assert (labels.metadata["parts"].classes, labels.metadata["parts"].status) == ({1: "nut", 2: "bolt"}, "draft")
    assert not load_stored_labels(scan_directory, "b").metadata and not load_stored_labels(scan_directory, "c").metadata
    assert read_files(other_directory) == files_before


def test_import_rejects_labels_of_different_scan(cli, scan_directory, other_directory):
    write_png(other_directory / "a.png", create_blocks_depth()[::-1])
    write_labels(other_directory, "a", parts=create_block_ids())
    assert "differs from" in cli("import", scan_directory, other_directory, status=1).err
    assert not load_stored_labels(scan_directory, "a").metadata


def test_import_ignores_scans_and_sidecars_of_unlabelled_copy(cli, scan_directory, other_directory):
    write_png(other_directory / "b.color.png", np.dstack([create_block_ids() * 90] * 3).astype(np.uint8))
    np.savetxt(other_directory / "c.txt", np.eye(4))
    error = cli("import", scan_directory, other_directory, "--approve", status=1).err
    assert "a.png was not imported: it is a depth or colour image" in error
    assert not any(load_stored_labels(scan_directory, name).metadata for name in "abc")
