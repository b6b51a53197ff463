import numpy as np
import pytest
from bin_scans import write_bin_scan
from objects import compute_iou
from scenes import (
    CAMERA,
    LEFT,
    RIGHT,
    SHAPE,
    create_blocks_depth,
    create_mask,
    read_png,
    write_block_scans,
    write_camera,
    write_png,
)

from scanmend import Scan, ScanmendError
from scanmend.app.tasks.workcell_filter import WorkcellFilter

BEHIND_FLOOR = np.s_[10:16, 120:130]
WORKCELL = WorkcellFilter(reference=np.ones(SHAPE, np.float32))


def test_compare_with_reference_rejects_moved_camera():
    depth = np.full(SHAPE, 1.05, np.float32)
    depth[:, :100] = 0.95
    with pytest.raises(ScanmendError, match=r"39% .* has moved"):
        WORKCELL.compare_with_reference(Scan.from_depth(depth, CAMERA))


def test_compare_with_reference_keeps_parts_when_only_outliers_are_behind():
    depth = np.full(SHAPE, 0.9, np.float32)
    depth[:12, :12] = 1.2
    is_background, is_behind = WORKCELL.compare_with_reference(Scan.from_depth(depth, CAMERA))
    assert np.array_equal(is_background, depth > 1) and np.array_equal(is_behind, depth > 1)


def test_predict_with_reference_removes_fixture_and_flags_points_behind_it(tmp_path, cli):
    empty, filled = np.full_like(create_blocks_depth(), 1000), create_blocks_depth()
    empty[LEFT] = 900
    filled[BEHIND_FLOOR] = 1200
    write_camera(tmp_path / "empty")
    write_png(tmp_path / "empty/cell.png", empty)
    directory = write_block_scans(tmp_path / "scans", ())
    write_png(directory / "a.png", filled)
    cli("cell", directory, "--empty", tmp_path / "empty/cell.png")
    for task in ("parts", "artefacts"):
        cli("predict", directory, "--task", task, "--out", tmp_path / task)
    parts = read_png(tmp_path / "parts/a.parts.png")
    assert not parts[LEFT].any() and parts[RIGHT].astype(bool).mean() > 0.9
    assert read_png(tmp_path / "artefacts/a.artefacts.png")[BEHIND_FLOOR].all()


def test_predict_with_work_area_removes_parts_outside_it(tmp_path, cli):
    bin_directory = write_bin_scan(tmp_path / "scans")
    cli("cell", bin_directory, "--find-area")
    cli("predict", bin_directory, "--task", "parts", "--out", tmp_path / "out")
    assert compute_iou(read_png(tmp_path / "out/a.parts.png"), create_mask(np.s_[50:75, 90:120])) > 0.9
