import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from objects import (
    CENTRE,
    GRID_EDGE_LENGTH,
    compute_iou,
    create_camera_poses,
    create_ground_truth_grid,
    render_image,
    write_image_set,
    write_middlebury,
)
from PIL import Image

from scanmend import ScanmendError, load_model, read_image_set
from scanmend.app.core.voxel_grid import resample_grid
from scanmend.app.tasks.voxels.rendering import render_silhouettes
from scanmend.inference.voxels.alignment import detect_turntable
from scanmend.inference.voxels.views import GridBounds


@pytest.fixture(scope="module")
def model():
    return load_model("voxels")


@pytest.mark.parametrize(
    ("model_name", "resolution", "min_iou"), [("hull", 32, 0.65), ("voxels", 32, 0.75), ("voxels", 128, 0.8)]
)
def test_predict_locates_object_in_world_frame(set_directory, model_name, resolution, min_iou):
    prediction = load_model(model_name).predict(read_image_set(set_directory).but(resolution=resolution))
    assert prediction.values.shape == (resolution,) * 3
    bounds = GridBounds(prediction.cube.centre, prediction.cube.side)
    occupancy = resample_grid(prediction.probability, bounds, GridBounds(CENTRE, GRID_EDGE_LENGTH), 32) > 0.5
    assert compute_iou(occupancy, create_ground_truth_grid()) > min_iou


def test_predict_is_invariant_to_image_order(tmp_path, model, set_directory):
    reversed_directory = write_image_set(tmp_path / "b", create_camera_poses()[::-1])
    expected = model.predict(read_image_set(set_directory)).probability
    assert_allclose(expected, model.predict(read_image_set(reversed_directory)).probability, atol=1e-3)


def test_predict_is_equivariant_to_world_unit_and_up_axis(model, set_directory):
    original = model.predict(read_image_set(set_directory))
    to_z_down = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    poses = [np.column_stack([pose[:, :3] @ to_z_down.T, 1000 * pose[:, 3]]) for pose in create_camera_poses()]
    write_middlebury(set_directory, poses)
    transformed = model.predict(read_image_set(set_directory))
    assert_array_equal(transformed.up, (0, 0, -1))
    assert_allclose(transformed.cube.centre, 1000 * to_z_down @ original.cube.centre, atol=40)
    assert compute_iou(transformed.values, np.flip(original.values.transpose(0, 2, 1), 2)) > 0.85


def test_predict_on_turntable_matches_held_out_silhouette(tmp_path, model):
    poses = create_camera_poses(12, [0.4])
    image_set = read_image_set(write_image_set(tmp_path / "a", poses, with_cameras=False, with_background=True))
    prediction = model.predict(image_set.but(turntable=True, resolution=64, views=10))
    silhouettes = render_silhouettes(image_set, prediction.values, prediction.cube, prediction.cameras)
    assert compute_iou(silhouettes[11], render_image(poses[11])[..., 3]) > 0.88


def test_detect_turntable_requires_full_revolution():
    images = [render_image(pose) for pose in create_camera_poses(16, [0.4])]
    cameras = detect_turntable(images, np.arange(16) / 16)
    assert_allclose(np.arcsin(-cameras[:, 2, 1]), 0.4, atol=0.08)
    assert detect_turntable(images[:10], np.arange(10) / 10) is None


def test_predict_without_cameras_uses_frame_of_first_image(tmp_path, model):
    directory = write_image_set(tmp_path / "a", create_camera_poses(8, [0.45])[2:7], with_cameras=False)
    prediction, expected = model.predict(read_image_set(directory)), create_ground_truth_grid()
    assert_allclose(prediction.cameras[0][2, :3], (0, -np.sin(0.45), -np.cos(0.45)), atol=0.15)
    iou = compute_iou(prediction.values, expected)
    assert iou > 0.45
    assert iou > compute_iou(prediction.values, expected[::-1]) + 0.04


def test_predict_hull_rejects_set_without_cameras(tmp_path):
    with pytest.raises(ScanmendError, match="no cameras"):
        load_model("hull").predict(read_image_set(write_image_set(tmp_path / "a", with_cameras=False)))


def test_predict_rejects_uniform_image(tmp_path, model):
    Image.new("RGB", (50, 40), "grey").save(tmp_path / "blank.png")
    with pytest.raises(ScanmendError, match="No object"):
        model.predict(read_image_set(tmp_path / "blank.png"))
