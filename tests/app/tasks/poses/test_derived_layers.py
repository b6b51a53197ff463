import numpy as np
from brackets import POSES, render_brackets, write_poses, write_scan
from objects import compute_iou
from scenes import load_stored_labels


def test_label_from_poses_derives_parts_artefacts_and_deviation(tmp_path, cad_directory, cli):
    directory = write_scan(tmp_path / "scans", "a")
    depth, expected_ids = render_brackets(POSES)
    is_outlier = (expected_ids == 1) & (np.arange(320) % 9 == 0) & (np.arange(240) % 9 == 0)[:, None]
    np.save(directory / "a.npy", depth + 0.04 * is_outlier)
    cli("import", directory, write_poses(tmp_path / "ground_truth", "a"), "--cad", cad_directory, "--approve")
    cli("label", directory, "--from", "poses")
    labels = load_stored_labels(directory, "a")
    assert compute_iou(labels.values["parts"] == 2, expected_ids == 2) > 0.95
    assert labels.metadata["parts"].classes == {1: "bracket", 2: "bracket"}
    assert compute_iou(labels.values["artefacts"] == 255, is_outlier) > 0.5
    cli("export", directory, "--format", "deviation", "--out", tmp_path / "out")
    assert np.nanmedian(np.abs(np.load(tmp_path / "out/a.deviation.npy"))) < 0.15
