import numpy as np
import pytest
from scenes import (
    LEFT,
    OUTLIER,
    RIGHT,
    create_block_ids,
    create_blocks_depth,
    create_mask,
    load_stored_labels,
    write_block_scans,
    write_labels,
    write_png,
)


def test_import_continues_after_size_mismatch(cli, scan_directory, tmp_path):
    write_png(tmp_path / "in/a.artefacts.png", np.zeros((30, 40), np.uint8))
    write_png(tmp_path / "in/b.artefacts.png", create_mask(OUTLIER))
    output = cli("import", scan_directory, tmp_path / "in", status=1)
    assert "40 x 30" in output.err and "161 x 121" in output.err
    assert "artefacts" in load_stored_labels(scan_directory, "b").metadata


def test_import_replaces_drawn_labels_only_on_request(cli, scan_directory, tmp_path):
    write_labels(scan_directory, "a", origin="drawn", artefacts=create_mask(LEFT))
    write_png(tmp_path / "in/a.artefacts.png", create_mask(OUTLIER))
    assert "--replace" in cli("import", scan_directory, tmp_path / "in").out
    np.testing.assert_array_equal(load_stored_labels(scan_directory, "a").get("artefacts"), create_mask(LEFT))
    cli("import", scan_directory, tmp_path / "in", "--replace")
    labels = load_stored_labels(scan_directory, "a")
    np.testing.assert_array_equal(labels.get("artefacts"), create_mask(OUTLIER))
    labels.undo()
    np.testing.assert_array_equal(labels.get("artefacts"), create_mask(LEFT))


def test_import_pairs_same_named_scans_by_directory(cli, tmp_path):
    for day, region in (("monday", LEFT), ("tuesday", RIGHT)):
        write_block_scans(tmp_path / "scans" / day, "a")
        write_png(tmp_path / "in" / day / "a.artefacts.png", create_mask(region))
    write_block_scans(tmp_path / "scans" / "friday", "a")
    cli("import", tmp_path / "scans", tmp_path / "in")
    np.testing.assert_array_equal(
        load_stored_labels(tmp_path / "scans", "tuesday/a").get("artefacts"), create_mask(RIGHT)
    )
    assert load_stored_labels(tmp_path / "scans", "friday/a").metadata == {}


def test_import_rejects_source_without_match(cli, scan_directory, tmp_path):
    write_png(tmp_path / "in/other.parts.png", create_blocks_depth())
    assert "Nothing in" in cli("import", scan_directory, tmp_path / "in", status=1).err


@pytest.mark.parametrize("export_format", ["png", "coco", "yolo", "ply"])
def test_import_rejects_labels_of_unopened_directory(cli, tmp_path, export_format):
    for day in ("monday", "tuesday"):
        write_block_scans(tmp_path / "scans" / day, "a")
    write_labels(tmp_path / "scans", "monday/a", parts=create_block_ids())
    cli("export", tmp_path / "scans", "--format", export_format, "--out", tmp_path / "out")
    assert "another directory" in cli("import", tmp_path / "scans/tuesday", tmp_path / "out", status=1).err
    assert not load_stored_labels(tmp_path / "scans", "tuesday/a").metadata
