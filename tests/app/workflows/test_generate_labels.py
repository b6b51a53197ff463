import numpy as np
from posed_views import write_wall_views
from scenes import (
    LEFT,
    OUTLIER,
    SHAPE,
    create_block_ids,
    create_blocks_depth,
    create_mask,
    load_stored_labels,
    read_png,
    write_labels,
    write_png,
)

from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.output import simulate_project


def test_label_simulated_turntable_matches_ground_truth(cli, tmp_path):
    simulation = SimulationConfig("turntable", 12, seed=33, sensor="industrial-binned", artefacts=(0.02, 0.03))
    simulate_project(simulation, tmp_path / "views")
    cli("label", tmp_path / "views", "--out", tmp_path / "out")
    predicted, expected = (
        np.array([read_png(path) for path in sorted(directory.glob("*.artefacts.png"))])
        for directory in (tmp_path / "out", tmp_path / "views/truth")
    )
    is_known = (predicted != 128) & (expected != 128)
    assert (predicted & expected)[is_known].sum() / (predicted | expected)[is_known].sum() > 0.8


def test_label_replaces_only_generated_drafts(cli, tmp_path):
    directory, empty = write_wall_views(tmp_path, 3), np.zeros(SHAPE, np.uint8)
    write_labels(directory, "v0", origin="drawn", status="draft", artefacts=empty)
    write_labels(directory, "v1", status="draft", artefacts=empty)
    write_labels(directory, "v2", status="approved", artefacts=empty)
    assert "Labelled 1 scan." in cli("label", directory, "--approve").out
    assert [load_stored_labels(directory, f"v{index}").get("artefacts")[OUTLIER].min() for index in range(3)] == [
        0,
        255,
        0,
    ]


def test_label_skips_view_with_wrong_pose(cli, tmp_path):
    directory = write_wall_views(tmp_path)
    pose = np.eye(4)
    pose[2, 3] = -0.3
    np.savetxt(directory / "v2.pose.txt", pose)
    assert "Labelled 4 scans. Skipped 1" in cli("label", directory, "--approve").out
    assert load_stored_labels(directory, "v2").get("artefacts") is None


def test_label_rejects_unposed_scans(cli, scan_directory):
    assert "--refine" in cli("label", scan_directory, status=1).err


def test_label_never_approves_rearranged_view(cli, scan_directory):
    for name in "abc":
        np.savetxt(scan_directory / f"{name}.pose.txt", np.eye(4))
    write_png(scan_directory / "c.png", np.where(create_mask(LEFT), np.uint16(1000), create_blocks_depth()))
    write_labels(scan_directory, "a", parts=create_block_ids())
    assert "c.png" in cli("label", scan_directory, "--task", "parts", "--approve").out
    unchanged, rearranged = (load_stored_labels(scan_directory, name).metadata["parts"] for name in "bc")
    assert (unchanged.status, list(unchanged.classes)) == ("approved", [1, 2])
    assert (rearranged.status, list(rearranged.classes)) == ("draft", [2])
