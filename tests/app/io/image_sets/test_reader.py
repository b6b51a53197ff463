import json

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from objects import (
    IMAGE_SIZE,
    INTRINSICS,
    composite_on_background,
    compute_iou,
    create_camera_poses,
    get_box_corners,
    render_image,
    write_image_set,
    write_middlebury,
)
from PIL import Image
from scenes import write_png
from scipy.spatial.transform import Rotation

from scanmend import Project, ScanmendError, read_image_set


def list_projections(images):
    return [photo.camera.projection for photo in images.photos]


def write_colmap(directory, camera="PINHOLE 160 120 210 210 83.5 57.5"):
    (directory / "sparse/0").mkdir(parents=True)
    (directory / "sparse/0/cameras.txt").write_text(f"# Camera list\n7 {camera}\n")
    lines = ["# Image list"]
    for index, pose in reversed(list(enumerate(create_camera_poses()))):
        pose_values = *Rotation.from_matrix(pose[:, :3]).as_quat(scalar_first=True), *pose[:, 3]
        lines += [f"{index + 1} {' '.join(map(str, pose_values))} 7 {index}.png", "1 2 -1 " * 4 * (index % 2)]
    (directory / "sparse/0/images.txt").write_text("\r\n".join(lines))


def write_nerf(directory):
    camera_poses = [
        np.linalg.inv(np.vstack([pose, (0, 0, 0, 1)])) @ np.diag([1, -1, -1, 1]) for pose in create_camera_poses()
    ]
    frames = [
        {"file_path": f"./images/{index}", "transform_matrix": matrix.tolist()}
        for index, matrix in enumerate(camera_poses)
    ]
    intrinsics = {"fl_x": 420, "fl_y": 420, "cx": 167, "cy": 115, "w": 320, "h": 240}
    (directory / "transforms.json").write_text(json.dumps({**intrinsics, "frames": frames}))


@pytest.mark.parametrize(
    "write_cameras", [write_colmap, write_nerf, lambda directory: write_middlebury(directory, create_camera_poses())]
)
def test_read_image_set_reads_each_camera_format(tmp_path, write_cameras):
    write_image_set(tmp_path / "物 a/images", with_cameras=False)
    write_cameras(tmp_path / "物 a")
    [item] = Project(tmp_path).image_sets
    assert item.name == "物 a"
    assert_allclose(
        list_projections(read_image_set(item.path)), [INTRINSICS @ pose for pose in create_camera_poses()], atol=1e-6
    )


def test_get_image_removes_lens_distortion(tmp_path):
    directory = write_image_set(tmp_path / "a", with_cameras=False)
    write_colmap(directory, "SIMPLE_RADIAL 160 120 210 83.5 57.5 2.0")
    pixels = np.indices(IMAGE_SIZE[::-1])[::-1].reshape(2, -1).T.astype(np.float32)
    undistorted_pixels = cv2.undistortPoints(pixels[None], INTRINSICS, np.array([2.0, 0, 0, 0]), P=INTRINSICS).reshape(
        *IMAGE_SIZE[::-1], 2
    )
    distorted_image = cv2.remap(render_image(create_camera_poses()[0]), undistorted_pixels, None, cv2.INTER_LINEAR)
    Image.fromarray(distorted_image).save(directory / "0.png")
    expected_mask = render_image(create_camera_poses()[0])[..., 3]
    assert (
        compute_iou(distorted_image[..., 3] > 127, expected_mask)
        < 0.93
        < 0.98
        < compute_iou(read_image_set(directory).get_image(0)[..., 3] > 127, expected_mask)
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_set_applies_exif_orientation_to_mask_and_camera(tmp_path, orientation):
    pose, exif = create_camera_poses()[1], Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(composite_on_background(render_image(pose))).save(tmp_path / "0.jpg", exif=exif, quality=95)
    write_middlebury(tmp_path, [pose], suffix=".jpg")
    images = read_image_set(tmp_path)
    assert images.photos[0].size == (IMAGE_SIZE[::-1] if orientation > 4 else IMAGE_SIZE)
    homogeneous_pixels = (
        np.column_stack([np.concatenate(get_box_corners()), np.ones(16)]) @ list_projections(images)[0].T
    )
    corner_pixels = homogeneous_pixels[:, :2] / homogeneous_pixels[:, 2:]
    x, y, width, height = cv2.boundingRect(images.get_mask(0))
    assert_allclose(
        [x, y, x + width - 1, y + height - 1], [*corner_pixels.min(axis=0), *corner_pixels.max(axis=0)], atol=2
    )
    corner = np.rint(corner_pixels[8:].mean(axis=0)).astype(int)
    assert images.get_mask(0)[corner[1], corner[0]]


def test_get_mask_prefers_file_then_alpha_then_segmentation(tmp_path):
    directory, expected_mask = (
        write_image_set(tmp_path / "a", with_background=True),
        [render_image(pose)[..., 3] for pose in create_camera_poses()],
    )
    write_png(directory / "masks/0.png", (expected_mask[3] > 0).astype(np.uint8))
    write_png(directory / "masks/1.png.png", 255 - expected_mask[3])
    Image.fromarray(render_image(create_camera_poses()[2])).save(directory / "2.png")
    images = read_image_set(directory)
    for index, expected_index in ((0, 3), (1, 3), (2, 2)):
        assert_array_equal(images.get_mask(index), expected_mask[expected_index])
    assert compute_iou(images.get_mask(4), expected_mask[4]) > 0.97


def test_read_image_set_downsamples_large_photo(tmp_path):
    Image.fromarray(composite_on_background(render_image(create_camera_poses()[0]))).resize((4000, 3000)).save(
        tmp_path / "a.JPG"
    )
    Image.fromarray(render_image(create_camera_poses()[1])).save(tmp_path / "b.png")
    images = read_image_set(tmp_path)
    assert [photo.size for photo in images.photos] == [(1024, 768), IMAGE_SIZE]
    assert (
        compute_iou(cv2.resize(images.get_mask(0), IMAGE_SIZE) > 127, render_image(create_camera_poses()[0])[..., 3])
        > 0.93
    )


@pytest.mark.parametrize(
    ("corrupt_files", "message"),
    [
        (
            lambda directory: write_png(directory / "masks/0.png", np.zeros((50, 50), np.uint8)),
            "50 x 50, but 0.png is 160 x 120",
        ),
        (lambda directory: (directory / "thing_par.txt").write_text("1\n0.png 1 2 3"), "line 2 has 3 numbers"),
        (lambda directory: write_middlebury(directory, [2 * pose for pose in create_camera_poses()]), "not a rotation"),
        (lambda directory: (directory / "thing_par.txt").write_text("0"), "a camera for none"),
        (lambda directory: (directory / "0.png").write_bytes((directory / "0.png").read_bytes()[:90]), "0.png"),
    ],
)
def test_read_image_set_reports_invalid_input(tmp_path, corrupt_files, message):
    corrupt_files(directory := write_image_set(tmp_path / "a"))
    with pytest.raises(ScanmendError, match=message):
        read_image_set(directory).get_image(0)
