from dataclasses import replace

import numpy as np
from objects import compute_iou, create_camera_poses, render_image, write_image_set, write_middlebury
from PIL import Image

from scanmend import read_image_set
from scanmend.app.photogrammetry.preprocessing import preprocess_image_set


def test_preprocess_repairs_incomplete_mask_unless_user_edited(tmp_path):
    directory = write_image_set(tmp_path / "thing", create_camera_poses(10))
    original = read_image_set(directory)
    masks = [original.get_mask(index) for index in original.active_indices]
    incomplete = render_image(create_camera_poses(10)[2])
    incomplete[:58] = 0
    assert compute_iou(incomplete[..., 3], masks[2]) < 0.85
    edited = replace(original, corrected_masks=original.assemble_mosaic([*masks[:2], incomplete[..., 3], *masks[3:]]))
    assert np.array_equal(preprocess_image_set(edited).get_mask(2), incomplete[..., 3])

    Image.fromarray(incomplete).save(directory / "2.png")
    preprocessed = preprocess_image_set(read_image_set(directory))
    assert preprocessed.notes == ("masks that were inconsistent with the other views, and were repaired: 2.png",)
    assert compute_iou(preprocessed.get_mask(2), masks[2]) > 0.93


def test_mesh_rejects_inconsistent_cameras(tmp_path, cli):
    directory = write_image_set(tmp_path / "thing", create_camera_poses(10))
    write_middlebury(
        directory,
        [
            pose + np.outer((n % 2 - 0.5, n % 3 - 1, 0), (0, 0, 0, 0.9))
            for n, pose in enumerate(create_camera_poses(10))
        ],
    )
    assert "No single solid" in cli("mesh", directory, "--out", tmp_path / "a.ply", "--detail", 6, status=1).err
    assert not (tmp_path / "a.ply").exists()
