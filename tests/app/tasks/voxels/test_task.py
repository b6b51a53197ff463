import json
import shutil

import numpy as np
import pytest
from objects import CENTRE, GRID_EDGE_LENGTH, compute_iou, create_ground_truth_grid, write_binvox, write_image_set
from scenes import read_png, write_block_scans

from scanmend.app.core.voxel_grid import resample_grid
from scanmend.app.io.meshes.grids import read_voxel_grid
from scanmend.inference.voxels.views import GridBounds


def test_predict_with_views_reads_only_first_images(cli, set_directory, tmp_path):
    (set_directory / "7.png").write_bytes((set_directory / "7.png").read_bytes()[:200])
    cli("predict", set_directory, "--task", "voxels", "--views", 6, "--resolution", 64, "--out", tmp_path / "out")
    occupancy, bounds = read_voxel_grid(tmp_path / "out/thing.binvox")
    assert len(occupancy) == 64
    resampled = resample_grid(occupancy, bounds, GridBounds(CENTRE, GRID_EDGE_LENGTH), 32) > 0.5
    assert compute_iou(resampled, create_ground_truth_grid()) > 0.7
    assert "7.png" in cli("predict", set_directory, "--task", "voxels", "--out", tmp_path / "out", status=1).err


def test_predict_on_r2n2_layout_is_independent_of_ground_truth(cli, tmp_path):
    cli("synth", "shapes", "--out", dataset := tmp_path / "set", "--count", 2)
    image_directory = dataset / "ShapeNetRendering/chair/chair-0000/rendering"
    occupancy, bounds = read_voxel_grid(dataset / "ShapeNetVox32/chair/chair-0000/model.binvox")
    view_parameters = np.loadtxt(image_directory / "rendering_metadata.txt")[5]
    (azimuth, elevation), distance = np.radians(view_parameters[:2]), 1.75 * view_parameters[3]
    forward = -np.array([np.cos(azimuth) * np.cos(elevation), np.sin(elevation), np.sin(azimuth) * np.cos(elevation)])
    right = np.cross(forward, (0, 1, 0)) / np.cos(elevation)
    points = ((np.argwhere(occupancy) + 0.5) / 32 - 0.5) * bounds.side
    points_camera = (points + distance * forward) @ np.column_stack([right, np.cross(forward, right), forward])
    pixels = np.rint(149.8 * points_camera[:, :2] / points_camera[:, 2:] + 68).astype(int).clip(0, 136)
    assert (read_png(image_directory / "05.png")[pixels[:, 1], pixels[:, 0], 3] > 0).mean() > 0.8

    options = "--task", "voxels", "--json", "--by-views", "--html", tmp_path / "r.html"
    scores = json.loads(cli("evaluate", dataset, *options).out)
    assert scores["by_views"]["20"]["iou"] > max(scores["by_views"]["1"]["iou"], 0.7)
    assert (tmp_path / "r.html").read_text().count("<img") == 6
    shutil.rmtree(dataset / "ShapeNetVox32")
    shutil.rmtree(dataset / ".scanmend")
    cli("predict", dataset, "--task", "voxels", "--out", tmp_path / "out")
    prediction = read_voxel_grid(tmp_path / "out/chair-0000.binvox")[0]
    assert compute_iou(prediction, occupancy) == pytest.approx(scores["items"][0]["iou"])


def test_sidecar_ground_truth_is_evaluated_and_never_overwritten(cli, tmp_path):
    directory = write_image_set(tmp_path / "model")
    expected_content = write_binvox(directory / "model.binvox", create_ground_truth_grid()).read_bytes()
    assert json.loads(cli("evaluate", directory, "--task", "voxels", "--json").out)["mean"]["iou"] > 0.75
    assert "source" in cli("predict", directory, "--task", "voxels", "--out", directory, status=1).err
    assert (directory / "model.binvox").read_bytes() == expected_content


def test_predict_rejects_wrong_item_kind(cli, set_directory, tmp_path):
    scan_directory, output_options = write_block_scans(tmp_path / "scans"), ("--out", tmp_path / "out")
    assert "--task voxels" in cli("predict", set_directory, "--task", "parts", *output_options, status=1).err
    assert "no image sets" in cli("predict", scan_directory, "--task", "voxels", *output_options, status=1).err
    assert json.loads(cli("info", set_directory, "--json").out)["items"][0]["pictures"] == 8
